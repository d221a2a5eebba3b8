"""Traces each steady failure to a commit or to the environment. The failures of one commit form one cause."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

from mendline.modes.nightly.causes import (
    WORKING_TREE,
    Blame,
    Cause,
    changed_packages,
    differing,
    lacks_external_resource,
    tree_at,
)
from mendline.modes.nightly.failures import Rerunner, own_result
from mendline.modes.nightly.scratch import Scratch
from mendline.modes.nightly.state import Green
from mendline.services.git.bisection import Bisected, CommitResult, bisect
from mendline.services.git.commits import Graph, commits_between, first_parents, is_shallow, read_commit
from mendline.services.git.git import git_records
from mendline.services.git.submodules import changed_submodules, recorded_submodules
from mendline.values.layout import belongs_to_tests, in_test_folder, is_test_file
from mendline.values.receipt import FailureKind
from mendline.values.results import Ending, Outcome, TestResult, TestRun, file_of
from mendline.values.text import plural, some
from mendline.values.tree import Tree

DEEPEN = "This clone is shallow: run `git fetch --unshallow`, or check out with `fetch-depth: 0`."
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".f90")
_FURTHEST_BACK = 1024
_CANNOT_LOAD = frozenset({"SyntaxError", "IndentationError", "TabError", "ImportError", "ModuleNotFoundError"})


class TestsFrom(Enum):
    """Whose test files run against a commit's code."""

    ITS_OWN = auto()
    TODAYS = auto()
    """For a test that is newer than the bug which it shows."""


@dataclass(frozen=True)
class CommitRange:
    """The commits to bisect between, and whose test files to run."""

    good: str
    bad: str
    tests: TestsFrom


@dataclass(frozen=True)
class History:
    """Runs today's failures at earlier commits, which are laid over the checkout and never checked out.

    Each commit has its own submodules, and its own dependencies where they differ from today's.
    """

    today: Tree
    rerunner: Rerunner
    failures: Mapping[str, TestResult]
    scratch: Scratch
    once_flaky: Collection[str] = ()
    _results: dict[tuple[str, str, TestsFrom, int], CommitResult] = field(default_factory=dict)

    @property
    def newest(self) -> str:
        return WORKING_TREE if self.today.uncommitted else self.today.head

    def graph(self, good: str, bad: str) -> Graph:
        if bad != WORKING_TREE:
            return commits_between(self.today.root, good, bad)
        return {**commits_between(self.today.root, good, self.today.head), WORKING_TREE: (self.today.head,)}

    def judge(self, commit: str, ids: Sequence[str], tests: TestsFrom, attempt: int = 0) -> dict[str, CommitResult]:
        if new := [id for id in ids if (id, commit, tests, attempt) not in self._results]:
            tree = tree_at(self.today, commit)
            rerunner = self.rerunner_for(tree)
            if tests is TestsFrom.TODAYS:
                newer = [path for path in differing(self.today, tree) if _serves(path, new)]
                tree = tree.changed({path: blob for path in newer if (blob := self.today.read(path))})
            run = rerunner.run(tree, new, f"failures at {commit[:12]}", attempt)
            if rerunner is not self.rerunner and all(self._result(id, run) is CommitResult.BROKEN for id in new):
                # A scratch environment lacks what the user installed by hand.
                run = self.rerunner.run(tree, new, f"failures at {commit[:12]}", attempt)
            self._results.update({(id, commit, tests, attempt): self._result(id, run) for id in new})
        return {id: self._results[id, commit, tests, attempt] for id in ids}

    def rerunner_for(self, tree: Tree) -> Rerunner:
        if not (own := self.scratch.for_commit(tree)):
            return self.rerunner
        return replace(self.rerunner, executor=replace(own, timeout=self.rerunner.executor.timeout))

    def _result(self, test: str, run: TestRun) -> CommitResult:
        return _commit_result(self.failures[test], run)

    def runs(self, test: str) -> int:
        return sum(id == test for id, *_ in self._results)


def _serves(path: str, tests: Sequence[str]) -> bool:
    """Whether the tests may stand on the file. A `tests.py` elsewhere may be the product's, and fit no older commit."""
    if is_test_file(path) and not in_test_folder(path):
        return posixpath.dirname(path) in {posixpath.dirname(file_of(test)) for test in tests}
    return belongs_to_tests(path)


def explain(history: History, good: str | None, last: Green | None, packages: Mapping[str, str]) -> list[Cause]:
    """Groups the failures into causes.

    `good` is a commit that is known to have been green, and `last` what the last green run recorded.
    """
    ids, causes = list(history.failures), list[Cause]()
    if good and good != history.newest and not (last and changed_packages(last.packages, packages)):
        causes += _straight_bisection(history, good, ids)
        ids = [id for id in ids if not any(id in cause.tests for cause in causes)]
    seen = _results_at(history, good, ids) if good and ids else {}
    ranges = {
        id: CommitRange(good, history.newest, tests)
        for id, (mark, tests) in seen.items()
        if good and good != history.newest and mark in (CommitResult.GOOD, CommitResult.ABSENT)
    }
    # A check that is new since then was never green there, so its failing says nothing about the environment.
    unproven = set(history.rerunner.checks) - set(last.checks if last else ())
    relapsed = [id for id, (mark, _) in seen.items() if mark is CommitResult.BAD and id not in unproven]
    causes += _failing_at_green(history, good, relapsed, last, packages) if good and relapsed else []
    ranges |= _search_back(history, [id for id in ids if id not in ranges and id not in relapsed])
    groups: dict[CommitRange | None, list[str]] = defaultdict(list)
    for id in ids:
        if id not in relapsed:
            groups[ranges.get(id)].append(id)
    for range, group in groups.items():
        causes += _bisected(history, range, group) if range else _without_culprit(history, group)
    return causes


def _straight_bisection(history: History, good: str, ids: Sequence[str]) -> Iterator[Cause]:
    """Takes the green commit on trust, as `git bisect` does, and keeps each culprit whose parent was seen to pass."""
    groups: dict[TestsFrom, list[str]] = defaultdict(list)
    for id in ids:
        groups[TestsFrom.TODAYS if _came_without_code(history, good, id) else TestsFrom.ITS_OWN].append(id)
    for tests, group in groups.items():
        yield from _bisected(history, CommitRange(good, history.newest, tests), group, on_trust=True)


def _came_without_code(history: History, good: str, test: str) -> bool:
    """Whether the test's file last changed with no code beside it, as when a test is written for a known bug."""
    today, path = history.today, file_of(test)
    if path not in today.files:
        return False
    changed = differing(today, tree_at(today, today.head)) if today.uncommitted else []
    if path not in changed:
        options = ("-1", "-z", "--format=", "--name-only", "--full-diff", "--no-show-signature")
        changed = git_records(today.root, "--literal-pathspecs", "log", *options, f"{good}..{today.head}", "--", path)
    return bool(changed) and all(map(belongs_to_tests, changed))


def _results_at(history: History, commit: str, ids: Sequence[str]) -> dict[str, tuple[CommitResult, TestsFrom]]:
    """Runs the tests at a commit. One that it lacks runs from today's files, and counts as absent if it fails."""
    marks = history.judge(commit, ids, TestsFrom.ITS_OWN)
    absent = [id for id in ids if marks[id] is CommitResult.ABSENT]
    brought = history.judge(commit, absent, TestsFrom.TODAYS) if absent else {}
    return {
        id: (CommitResult.GOOD, TestsFrom.TODAYS)
        if brought.get(id) is CommitResult.GOOD
        else (marks[id], TestsFrom.ITS_OWN)
        for id in ids
    }


def _search_back(history: History, ids: Sequence[str]) -> dict[str, CommitRange]:
    """Steps back, doubling, to where each test passes, or else to the newest commit that lacks it."""
    line = first_parents(history.today.root, history.today.head, _FURTHEST_BACK + 1)
    steps = sorted({0, *(min(2**power, len(line) - 1) for power in range(_FURTHEST_BACK.bit_length()))})
    bad = dict.fromkeys(ids, history.newest)
    ranges: dict[str, CommitRange] = {}
    pending = list(ids)
    for commit in (line[step] for step in steps if line[step] != history.newest):
        if not pending:
            break
        for id, (mark, tests) in _results_at(history, commit, pending).items():
            if mark is CommitResult.GOOD:
                ranges[id] = CommitRange(commit, bad[id], tests)
                pending.remove(id)
            elif mark is CommitResult.ABSENT:
                ranges.setdefault(id, CommitRange(commit, bad[id], tests))
            elif mark is CommitResult.BAD:
                bad[id] = commit
    return ranges


def _failing_at_green(
    history: History, good: str, ids: list[str], last: Green | None, packages: Mapping[str, str]
) -> Iterator[Cause]:
    """Before the environment is blamed, the tests get one more run there, with the rest of their files."""
    homes = dict.fromkeys(id if id in history.rerunner.checks else file_of(id) for id in ids)
    tree = tree_at(history.today, good)
    run = history.rerunner_for(tree).run(tree, list(homes), f"whole files at {good[:12]}", attempt=1)
    if helped := [id for id in ids if own_result(id, run).outcome is Outcome.PASSED]:
        why = f"Depends on the order of tests: at the green commit {good[:12]} it passes in its file and fails alone."
        yield _cause(history, FailureKind.ORDER_DEPENDENT, helped, why)
    rest = [id for id in ids if id not in helped]
    if rest and (sources := _not_rebuilt(history, good)):
        why = (
            f"Compiled code changed since the green commit {good[:12]}: {some(sources)}. "
            "Earlier commits run against today's build, so no culprit can be named."
        )
        yield _cause(history, FailureKind.REAL, rest, why)
    elif rest:
        changed = changed_packages(last.packages, packages) if last else ()
        if changed:
            hint = f"Since the last green run: {some(changed, 8)}."
        elif last:
            hint = "No package version differs from the last green run: look at services, data, variables and the date."
        else:
            hint = "No green run is on record to compare package versions with."
        why = f"The environment changed: the green commit {good[:12]} fails today as well. {hint}"
        yield replace(_cause(history, FailureKind.ENVIRONMENTAL, rest, why), green=good, changed_packages=changed)


def _not_rebuilt(history: History, commit: str) -> list[str]:
    """Compiled sources that differ at the commit. Unless the runner builds them, they look like the environment."""
    if history.rerunner.executor.builds_sources:
        return []
    return [path for path in differing(history.today, tree_at(history.today, commit)) if path.endswith(_COMPILED)]


def _without_culprit(history: History, ids: list[str]) -> Iterator[Cause]:
    """With no commit to group them by, failures go together when they end in the same place."""
    if is_shallow(history.today.root):
        why = f"The test passes at no commit in this clone, so no culprit can be named. {DEEPEN}"
    else:
        why = "The test fails at every earlier commit that was tried: it never passed, or the environment changed."
    groups: dict[object, list[str]] = defaultdict(list)
    for id in ids:
        failure = history.failures[id]
        own = [frame for frame in failure.frames if frame.path in history.today.files][-1:]
        places = [(frame.path, "" if belongs_to_tests(frame.path) else frame.function) for frame in own]
        groups[id if id in history.rerunner.checks else (failure.exception, *(places or [(failure.path, "")]))].append(
            id
        )
    for group in groups.values():
        yield _check_external_need(_cause(history, FailureKind.REAL, group, why))


def _bisected(history: History, range: CommitRange, ids: list[str], on_trust: bool = False) -> Iterator[Cause]:
    graph = history.graph(range.good, range.bad)
    for found in bisect(graph, ids, partial(history.judge, tests=range.tests)):
        before = _before(found, graph) or range.good
        marks = history.judge(before, found.tests, range.tests)
        passing = [id for id in found.tests if marks[id] is CommitResult.GOOD]
        again = history.judge(before, [id for id in passing if id in history.once_flaky], range.tests, attempt=1)
        if varying := [id for id, mark in again.items() if mark is CommitResult.BAD]:
            why = f"Flaky: it fails on one run of {before[:12]}, which the bisection had found good."
            yield _cause(history, FailureKind.FLAKY, varying, why)
        steady = [id for id in (passing if on_trust else found.tests) if id not in varying]
        older = _older_than_the_test(history, range, found, before, steady)
        if older:
            yield from _bisected(history, replace(range, bad=found.commits[-1], tests=TestsFrom.TODAYS), older)
        for group in _separate_checks(history, (id for id in steady if id not in older)):
            new = all(marks[id] is CommitResult.ABSENT for id in group)
            cause = _blamed(history, group, found, before, range.tests, new)
            yield _check_external_need(cause) if new else cause


def _before(found: Bisected, graph: Graph) -> str | None:
    commit: str | None = found.commits[-1]
    while commit in found.commits:
        commit = next(iter(graph[commit]), None)
    return commit


def _older_than_the_test(
    history: History, range: CommitRange, found: Bisected, before: str, ids: list[str]
) -> list[str]:
    """A commit that only sharpens a test may uncover a bug which an earlier one brought in."""
    tests = [id for id in ids if id not in history.rerunner.checks]
    if range.tests is TestsFrom.TODAYS or not tests or before == range.good:
        return []
    if not all(
        map(belongs_to_tests, differing(tree_at(history.today, before), tree_at(history.today, found.commits[-1])))
    ):
        return []
    return [id for id, mark in history.judge(range.good, tests, TestsFrom.TODAYS).items() if mark is CommitResult.GOOD]


def _separate_checks(history: History, ids: Iterable[str]) -> Iterable[list[str]]:
    groups: dict[str | None, list[str]] = defaultdict(list)
    for id in ids:
        groups[id if id in history.rerunner.checks else None].append(id)
    return groups.values()


def _blamed(history: History, ids: list[str], found: Bisected, before: str, tests: TestsFrom, new: bool) -> Cause:
    culprit = found.commits[-1]
    if culprit == WORKING_TREE:
        subject, why = "uncommitted changes", ["The failure starts with the uncommitted changes."]
    else:
        commit = read_commit(history.today.root, culprit)
        subject = commit.subject
        why = [f'The failure starts at commit {culprit[:12]}, "{subject}".']
        if len(commit.parents) > 1 and len(found.commits) == 1:
            why.append("That is a merge, and neither of its sides fails alone.")
    today = history.today
    then, now = tree_at(today, before), tree_at(today, culprit)
    changed = differing(then, now)
    moves = _submodule_moves(today, before, culprit)
    why += moves.values()
    if modes := [path for path in changed if then.files.get(path) == now.files.get(path)]:
        why.append(f"It changes the mode of {some(modes)}.")
    declaring = tuple(path for path in history.scratch.dependency_files(now) if path in changed)
    if doubtful := [id[:12] for id in found.commits[:-1]]:
        why.append(f"{plural(len(doubtful), 'commit')} before it cannot run and may be to blame: {some(doubtful)}.")
    if tests is TestsFrom.TODAYS:
        why.append("The test is newer than the bug, so today's test files ran against the earlier code.")
    if new:
        why.append(
            "That commit added the test, which fails from the start. If it once passed, the environment changed."
        )
    blame = Blame(before, culprit, subject, history.runs(ids[0]), new, declaring, tuple(moves))
    return replace(_cause(history, FailureKind.REAL, ids, " ".join(why)), blame=blame)


def _submodule_moves(today: Tree, before: str, culprit: str) -> dict[str, str]:
    """A sentence for each submodule that the culprit moves, by its folder."""
    old = recorded_submodules(today.root, before)
    if culprit == WORKING_TREE:
        return {folder: f"They change the submodule {folder}." for folder in changed_submodules(today)}
    return {
        folder: f"It moves the submodule {folder} from {old[folder][:12]} to {id[:12]}."
        for folder, id in recorded_submodules(today.root, culprit).items()
        if old.get(folder, id) != id
    }


def _check_external_need(cause: Cause) -> Cause:
    if not lacks_external_resource(cause.failures):
        return cause
    why = "The test passes at no commit, because this environment lacks a package, a network or a disk."
    return replace(cause, kind=FailureKind.ENVIRONMENTAL, explanation=why, blame=None)


def _cause(history: History, kind: FailureKind, ids: Sequence[str], explanation: str) -> Cause:
    check = ids[0] if len(ids) == 1 and ids[0] in history.rerunner.checks else None
    return Cause(kind, tuple(history.failures[id] for id in ids), explanation, check=check)


def _commit_result(today: TestResult, run: TestRun) -> CommitResult:
    then = own_result(today.id, run)
    if then.outcome is Outcome.PASSED:
        return CommitResult.GOOD
    if not then.outcome.is_failure:
        return CommitResult.ABSENT if run.ending is Ending.COMPLETE else CommitResult.BROKEN
    if (then.outcome is Outcome.TIMED_OUT) != (today.outcome is Outcome.TIMED_OUT):
        return CommitResult.BROKEN
    never_started = today.id not in run.by_id or "::" not in today.id or then.exception in _CANNOT_LOAD
    same = then.exception == today.exception and then.outcome is today.outcome
    return CommitResult.BROKEN if never_started and not same else CommitResult.BAD
