"""Edits a project's declarations and lock files, and tests the edit in an environment that is built from it.

Only this code writes what such an environment is built from. A model's patch is laid over it afterwards, offline.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mendline.modes.nightly.causes import Breakage, differing
from mendline.modes.nightly.failures import Rerunner, from_suite, with_checks
from mendline.modes.nightly.releases import ReleaseSearch
from mendline.modes.nightly.scratch import Scratch, why_not_built
from mendline.services.dependencies.ecosystem import Versions, Wanted
from mendline.services.dependencies.ranges import Bound, Clause, Edit, edited, order
from mendline.services.git.bisection import CommitResult, bisect_line
from mendline.services.runners.compare import result_for
from mendline.services.runners.executor import TestExecutor
from mendline.stages.validate.guards import check_scope
from mendline.values.errors import SetupError, TransientError
from mendline.values.receipt import ReleaseRecord
from mendline.values.results import Outcome, TestRun
from mendline.values.task import Scope
from mendline.values.text import some
from mendline.values.tree import Blob, Overlay, Patch, Tree

_MOST_ROUNDS = 6
_MOST_SKIPPED = 6


class NoEdit(Exception):
    """The declarations cannot be edited, or the result cannot be installed, for the reason given."""


@dataclass(frozen=True)
class Tested:
    """A change to the declarations, and what the suite showed with it."""

    patch: Patch
    executor: TestExecutor
    run: TestRun
    unfixed: tuple[str, ...]
    broke: tuple[str, ...]
    stale_locks: tuple[str, ...] = ()
    """A sentence for each lock file that could not be written anew."""

    @property
    def is_green(self) -> bool:
        return not (self.unfixed or self.broke or self.stale_locks)


@dataclass(frozen=True)
class Bounded:
    """How the search for bounds ended. Each round may have found one more release."""

    releases: tuple[ReleaseRecord, ...]
    edits: dict[str, Sequence[Edit]]
    """By package."""
    tested: Tested | None
    obstacle: str = ""


@dataclass(frozen=True)
class Editor:
    """Makes and tests edits of today's tree. `passing` are the tests that pass tonight."""

    scratch: Scratch
    rerunner: Rerunner
    passing: frozenset[str]

    def with_bounds(self, bounds: Iterable[Bound]) -> tuple[Tree, dict[str, Sequence[Edit]]]:
        assert self.scratch.ecosystem
        tree, made = self.scratch.today, {}
        for bound in bounds:
            edits = self.scratch.ecosystem.edits(tree, bound)
            if edits is None:
                raise NoEdit(f"The project has no list of dependencies in which to write {bound}. Add one.")
            tree, made[bound.package] = edited(tree, edits), edits
        return tree, made

    def test(
        self,
        tree: Tree,
        packages: Sequence[str],
        expected: Sequence[str],
        *,
        unlocked: bool,
        newest: bool = False,
        code: Overlay | None = None,
    ) -> Tested:
        """Updates the locks for `packages`, to their `newest` if asked, builds, and runs the suite with `code`.

        `unlocked` builds without the locks, for an edit that they would keep from having any effect.
        """
        tree, stale = self._relocked(tree, packages, newest)
        self._check_scope(tree)
        try:
            executor = self.scratch.declared(tree, upgrade=unlocked or bool(stale))
        except TransientError:
            raise
        except SetupError as error:
            raise NoEdit(f"With the change, the project cannot be installed: {why_not_built(error)}") from None
        return replace(self.run_suite(tree.changed(code or {}), executor, expected), stale_locks=stale)

    def run_suite(self, tree: Tree, executor: TestExecutor, expected: Sequence[str]) -> Tested:
        own = self.rerunner.executor
        executor = replace(executor, folder=own.folder, trace=own.trace)
        suite = with_checks(from_suite(executor, tree, self.scratch.settings), executor, tree, self.rerunner.checks)
        run, watched = TestRun(suite.results), sorted({*expected, *self.passing})
        doubted = [test for test in watched if result_for(test, run).outcome not in (Outcome.PASSED, Outcome.SKIPPED)]
        # A test that is missing runs again too, since the suite may have stopped before it.
        again = replace(self.rerunner, executor=executor).run(tree, doubted, "failures again", attempt=1)
        failing = {test for test in doubted if result_for(test, again).outcome.is_failure}
        passed = {
            test for test in expected if Outcome.PASSED in (result_for(test, each).outcome for each in (run, again))
        }
        unfixed = tuple(test for test in expected if test not in passed)
        return Tested(self._patch(tree), executor, run, unfixed, tuple(sorted(failing.difference(expected))))

    def _patch(self, tree: Tree) -> Patch:
        today = self.scratch.today
        return Patch.onto(today, {path: tree.read(path) for path in differing(today, tree)})

    def _check_scope(self, tree: Tree) -> None:
        """The user's globs hold. Limits that are meant for a model's edits, on tests and on size, do not."""
        settings = self.scratch.settings
        scope = Scope(settings.allow, settings.deny, allow_tests=True, max_changed_lines=10**9)
        if refusal := check_scope(self._patch(tree), self.scratch.today, scope):
            raise NoEdit(f"The scope keeps the declarations from being changed: {refusal.reason}")

    def _relocked(self, tree: Tree, packages: Sequence[str], newest: bool) -> tuple[Tree, tuple[str, ...]]:
        assert self.scratch.ecosystem
        stale = []
        for path, recipe in self.scratch.ecosystem.relock(tree, packages, upgrade=newest).items():
            try:
                lock = self.scratch.look_up(recipe, tree).get("lock") if recipe else None
                why = "Mendline knows no command that writes it."
            except TransientError:
                raise
            except SetupError as error:
                lock, why = None, why_not_built(error)
            if lock is None:
                stale.append(f"{path} is not updated, so lock the project again before you merge. {why}")
            else:
                crlf = "\r\n" in (tree.text(path) or "")
                tree = tree.changed(
                    {path: Blob(lock.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") if crlf else lock)}
                )
        return tree, tuple(stale)


def find_bounds(breakage: Breakage, search: ReleaseSearch, editor: Editor) -> Bounded:
    """Bounds the bad release, and while the tests still fail in the result, finds and bounds the next."""
    found: dict[str, ReleaseRecord] = {}
    bounds: dict[str, Bound] = {}
    new, red = breakage.releases, search.installed
    edits: dict[str, Sequence[Edit]] = {}
    tested, locked = None, search.ecosystem.locked(search.scratch.today)
    for _ in range(_MOST_ROUNDS):
        found |= {release.package: release for release in new}
        # Of releases that are bad only together, one is enough: the first that the project declares itself.
        release, bound = _loosest(min(new, key=lambda each: bool(each.required_by)), breakage, search, red)
        if bounds.get(bound.package) == bound:
            break
        bounds[bound.package] = bound
        found[bound.package] = release.model_copy(update={"bound": str(bound)})
        binds = all(name in locked and not each.admits(locked[name]) for name, each in bounds.items())
        try:
            tree, edits = editor.with_bounds(bounds.values())
            if not any(edits.values()) and not binds:
                raise NoEdit(f"The project already keeps to {bound}. Install its dependencies again.")
            unlocked = search.scratch.upgrade or (search.ecosystem.has_lock(tree) and not binds)
            tested = editor.test(tree, list(bounds), breakage.tests, unlocked=unlocked)
        except NoEdit as refusal:
            return Bounded(tuple(found.values()), {}, None, str(refusal))
        red = search.scratch.versions(tested.executor)
        if not tested.unfixed or not (new := search.culprits(breakage, red)):
            break
    assert tested
    obstacle = f"With {some([*map(str, bounds.values())])}, {some(tested.unfixed)} still fails." * bool(tested.unfixed)
    return Bounded(tuple(found.values()), edits, tested, obstacle)


def _loosest(
    release: ReleaseRecord, breakage: Breakage, search: ReleaseSearch, red: Versions
) -> tuple[ReleaseRecord, Bound]:
    """Everything from the first bad release on is left out, unless a later release works again."""
    name, bad = release.package, release.untested[0] if release.untested else release.first_bad
    if order(bad) < order(release.last_good):
        return release, Bound(name, (Clause(">", bad),), release.last_good)
    known = search.releases(name, release.green)
    later = [each for each in known if order(each) > order(red[name])]
    held = {other: red[other] for other in release.together_with}

    def mends(version: str) -> CommitResult:
        trial = search.attempt(Wanted(breakage.green, {**held, name: version}), f"with {name} {version}")
        return CommitResult.BAD if trial and not trial.failures(breakage.tests) else CommitResult.GOOD

    # The project's own cap may lie before the newest release, so the one after today's gets a try as well.
    last = next((each for each in dict.fromkeys([*later[-1:], *later[:1]]) if mends(each) is CommitResult.BAD), None)
    if not last:
        return release, Bound(name, (Clause("<", bad),), release.last_good)
    fixed = bisect_line(later[: later.index(last) + 1], mends)[1][-1]
    skipped = [each for each in known if order(bad) <= order(each) < order(fixed)]
    clauses = [Clause("!=", each) for each in skipped] if 0 < len(skipped) <= _MOST_SKIPPED else [Clause(">=", fixed)]
    return release.model_copy(update={"fixed_in": fixed}), Bound(name, tuple(clauses), fixed)
