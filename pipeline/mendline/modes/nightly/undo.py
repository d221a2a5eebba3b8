"""Finds the candidates that history offers: the fewest hunks of the culprit to undo for the failing tests to pass."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice

from mendline.modes.nightly.causes import WORKING_TREE, Blame, differing, tree_at
from mendline.modes.nightly.failures import Rerunner
from mendline.modes.nightly.search import minimize
from mendline.modes.nightly.transplant import transplant
from mendline.services.git.commits import read_commit, renames
from mendline.services.git.patches import (
    Hunk,
    Replacement,
    blob_lines,
    changed_lines,
    changed_spans,
    hunks,
    patch_of,
    render_diff,
)
from mendline.services.runners.compare import result_for
from mendline.stages.intake.contract import Contract
from mendline.stages.validate.guards import Guards, check_scope
from mendline.values.evidence import Candidate
from mendline.values.layout import is_test_file
from mendline.values.python import find_definition, python_tree
from mendline.values.results import Outcome, file_of
from mendline.values.scope import protected_path
from mendline.values.task import GivenPatch, Origin
from mendline.values.text import some
from mendline.values.tree import FileChange, Patch, Span, Tree

_MOST_STARTS = 24
_MOST_TRIES = 60
_ALIKE = 0.6
_DEFINES = re.compile(r"\s*(?:(?:export|pub|async) )*(?:def|class|function|func|fn|import|from)\s|\w+\s*[:=]")
Part = tuple[Hunk, ...]


@dataclass(frozen=True)
class Culprit:
    """The change that broke the tests. Its code may be undone, and its tests say what it was for."""

    name: str
    message: str
    before: Tree
    after: Tree

    @classmethod
    def of(cls, blame: Blame, today: Tree) -> "Culprit":
        before, after = tree_at(today, blame.before), tree_at(today, blame.culprit)
        if blame.culprit == WORKING_TREE:
            return cls("the uncommitted changes", "", before, after)
        return cls(f"commit {blame.culprit[:12]}", read_commit(today.root, blame.culprit).message, before, after)

    @cached_property
    def code(self) -> Patch:
        """Its changes to anything but tests, their settings and CI files."""
        paths = (path for path in differing(self.before, self.after) if not protected_path(path, self.after))
        return Patch.onto(self.before, {path: self.after.read(path) for path in paths})

    @cached_property
    def test_files(self) -> tuple[str, ...]:
        return tuple(p for p in differing(self.before, self.after) if is_test_file(p) and p in self.after.files)

    def wrote(self, test: str) -> bool:
        """Whether it added or changed this test. Outside Python, any change to the file counts."""
        if file_of(test) not in self.test_files:
            return False
        then, now = definition(test, self.before), definition(test, self.after)
        return not (then and now) or ast.dump(then) != ast.dump(now)

    def undone_in(self, today: Tree) -> Patch:
        """All of its code changes that can still be taken back."""
        overlay = {change.path: change.before for change in self.code.changes}
        # A file that it moved is undone where it is now. Bringing back the old path is a hunk of its own.
        for old, new in renames(today.root, self.before.head, self.after.head).items():
            if old in overlay and new in overlay:
                overlay[new] = overlay[old]
        changed = [path for path in differing(self.after, today) if not protected_path(path, today)]
        moved = renames(today.root, self.after.head, today.head)
        patch = transplant(Patch.onto(self.after, overlay), today, moved, changed)
        return Patch(tuple(change for change in patch.changes if not protected_path(change.path, today)))


@dataclass(frozen=True)
class Undos:
    """The patches that undo part of the culprit, and what the search for them showed."""

    patches: tuple[GivenPatch, ...] = ()
    """The narrowest first."""
    hunks: str = ""
    """The change that breaks the tests, as a diff. Where it could not be narrowed, all of the culprit's code."""
    leads: tuple[Span, ...] = ()
    contradicted: tuple[str, ...] = ()
    """The culprit's own tests that no undo which was found leaves passing."""
    barred: tuple[str, ...] = ()
    """Where no undo was found, why the scope kept some of the culprit's files from being tried."""


def undo(culprit: Culprit, contract: Contract, rerunner: Rerunner) -> Undos:
    """Finds the fewest hunks to undo. It reads only the task and its base, so sealed tests cannot sway the choice."""
    task, base = contract.task, contract.base
    refusals = {change: check_scope(Patch((change,)), base, task.scope) for change in culprit.undone_in(base).changes}
    whole = Patch(tuple(change for change, refusal in refusals.items() if not refusal))
    search = _Search(whole, culprit, contract, rerunner)
    fewest = search.least(hunks(whole), search.fixes)
    if not fewest:
        barred = tuple(refusal.reason for refusal in refusals.values() if refusal)
        return Undos(hunks=render_diff(culprit.code, context=1), leads=changed_spans(whole), barred=barred)
    sparing = None
    if search.breaks(fewest):
        sparing = search.least(tuple(_line_by_line(whole)), lambda part: search.fixes(part) and not search.breaks(part))
    best = patch_of(whole, sparing or fewest)
    # A narrow undo may leave the code at odds with itself, which only the regression tests will show.
    wider = [patch_of(whole, [hunk for hunk in hunks(whole) if hunk.path in best.paths]), whole]
    return Undos(
        tuple(_as_candidate(patch, whole, culprit) for patch in dict.fromkeys([best, *wider])),
        render_diff(Patch(tuple(FileChange(c.path, c.after, c.before) for c in best.changes)), context=0),
        changed_spans(best),
        () if sparing else search.breaks(fewest),
    )


def function_of(test: str) -> str:
    """The id without its parameters."""
    path, separator, name = test.partition("::")
    return path + separator + name.partition("[")[0]


def definition(test: str, tree: Tree) -> ast.AST | None:
    """None unless the test's own file defines it, under the class that its id names."""
    path, *names = function_of(test).split("::")
    blob = tree.read(path) if path.endswith(".py") and names else None
    module = python_tree(blob.data) if blob else None
    return find_definition(module, names) if module else None


@dataclass(frozen=True)
class _Search:
    whole: Patch
    culprit: Culprit
    contract: Contract
    rerunner: Rerunner
    fixing: dict[Part, bool] = field(default_factory=dict)

    def least(self, pieces: Part, holds: Callable[[Part], bool]) -> Part | None:
        starts = dict.fromkeys(islice(filter(None, _starts(pieces, self.whole)), _MOST_STARTS))
        start = next(filter(holds, starts), None)
        return start and minimize(start, holds, _MOST_TRIES)

    def fixes(self, part: Part) -> bool:
        if part not in self.fixing:
            self.fixing[part] = self._fixes(patch_of(self.whole, part))
        return self.fixing[part]

    def breaks(self, part: Part) -> tuple[str, ...]:
        """The culprit's own tests that this undo breaks. Whole files run, since a test may need its neighbours."""
        if not self._wanted:
            return ()
        tree = self.contract.base.changed(patch_of(self.whole, part).overlay)
        passed = self.rerunner.run(tree, self.contract.task.regression, "the culprit's tests on an undo").passed
        return tuple(test for test in self._wanted if test not in passed)

    @cached_property
    def _wanted(self) -> list[str]:
        run = self.rerunner.run(self.contract.base, self.contract.task.regression, "the culprit's tests")
        return [result.id for result in run.results if result.id in run.passed and self.culprit.wrote(result.id)]

    @cached_property
    def _guards(self) -> Guards:
        return Guards(self.contract.base, self.contract.task.scope, self.contract.settings, None)

    def _fixes(self, patch: Patch) -> bool:
        if self._guards.check(Candidate("undo", Origin.HISTORY, patch)):
            return False
        failing = (*self.contract.task.failing, *self.contract.task.failing_checks)
        run = self.rerunner.run(self.contract.base.changed(patch.overlay), failing, "failing tests on an undo")
        return all(result_for(test, run).outcome is Outcome.PASSED for test in failing)


def _starts(pieces: Part, whole: Patch) -> Iterator[Part]:
    """Undoing everything often fails, since today's tests import what the culprit added."""
    yield tuple(piece for piece in pieces if not _only_takes_away_names(patch_of(whole, [piece])))
    yield pieces
    if len(whole.paths) > 1:
        yield from (tuple(piece for piece in pieces if piece.path == path) for path in whole.paths)
    for index, piece in enumerate(pieces):
        yield (piece,)
        yield pieces[:index] + pieces[index + 1 :]


def _only_takes_away_names(patch: Patch) -> bool:
    lines = changed_lines(patch)
    return all(sign == "-" for _, sign, _ in lines) and any(_DEFINES.match(text) for _, _, text in lines)


def _line_by_line(whole: Patch) -> Iterator[Hunk]:
    """Hunks cut at each line that was edited in place, for a bug that touches the change which was wanted."""
    for change in whole.changes:
        old, new = blob_lines(change.before), blob_lines(change.after)
        for hunk in hunks(Patch((change,))):
            yield from (Hunk(hunk.path, part) for part in _cut(hunk.lines, old, new)) if hunk.lines else [hunk]


def _cut(part: Replacement, old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[Replacement]:
    a, b = part.old.start, part.new.start
    for i in part.old:
        near = range(b, min(b + _MOST_STARTS, part.new.stop))
        j = next((j for j in near if SequenceMatcher(None, old[i].strip(), new[j].strip()).ratio() > _ALIKE), None)
        if j is not None:
            if a < i:
                yield Replacement(range(a, i), range(b, j))
                b = j
            yield Replacement(range(i, i + 1), range(b, j + 1))
            a, b = i + 1, j + 1
    if a < part.old.stop or b < part.new.stop:
        yield Replacement(range(a, part.old.stop), range(b, part.new.stop))


def _as_candidate(patch: Patch, whole: Patch, culprit: Culprit) -> GivenPatch:
    places = [f"{span.path}:{span.start}" for span in changed_spans(patch)] or list(patch.paths)
    total = max(len(hunks(whole)), len(hunks(culprit.code)))
    count = min(len(hunks(patch)), total)
    share = "the only code hunk" if total == 1 else f"{count} of the {total} code hunks"
    note = f"undoes {share} of {culprit.name}, at {some(places)}"
    return GivenPatch("undo", render_diff(patch).encode(), Origin.HISTORY, note)
