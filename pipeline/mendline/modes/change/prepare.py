"""Makes a patch ready to merge: its regression test in place, the project's formatting, and a changelog fragment.

All of that comes after the freeze, so it is tested again. The result is stored in the task's folder, from where
`publish` can take it without running any of the repository's code.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto

from pydantic import ValidationError

from mendline.modes.change.fragments import News, fragment
from mendline.modes.change.outdated import Update, Updater
from mendline.modes.change.placement import hosts_for, is_generated, placements
from mendline.modes.change.proposal import Proposal
from mendline.modes.change.recheck import NO_MODEL, FailedCheck, Reopened
from mendline.modes.change.tidy import formatted, lint
from mendline.modes.change.tools import declared_tools
from mendline.modes.solve import open_task
from mendline.services.git.diffs import apply_diff
from mendline.services.git.patches import MergeConflict, merged_onto, render_diff
from mendline.services.repomap.build import build_map
from mendline.services.runners.compare import TreePair, regressions, result_for
from mendline.services.runners.executor import TestExecutor
from mendline.services.session import TaskContext, open_session
from mendline.services.store.files import json_bytes, text_bytes
from mendline.stages.intake.contract import intake
from mendline.values.errors import MendlineError, UsageError
from mendline.values.receipt import Record, ReproductionFate
from mendline.values.results import Ending, Outcome
from mendline.values.task import Origin, TestFile
from mendline.values.text import plural, some
from mendline.values.tree import Overlay, Patch, Tree

_NO_TEST = "The run has no regression test to add."


class Extras(Flag):
    """What a branch holds besides the patch."""

    TESTS = auto()
    """The regression test, and with it the project's formatting and a changelog fragment."""
    UPDATED_TESTS = auto()

    @classmethod
    def asked(cls, proposal: Proposal, *, with_tests: bool, update_tests: bool) -> "Extras":
        extras = cls.TESTS if with_tests else cls(0)
        return extras | cls.UPDATED_TESTS if update_tests and proposal.receipt.broken_tests else extras


class Change(Record):
    """What goes on a branch. This is a stored format; fields are only ever added."""

    format: int = 1
    diff: str
    """The first commit, against the base."""
    with_tests: bool = False
    notes: tuple[str, ...] = ()
    """What was added to the patch, and what the checks of that showed."""
    update_diff: str = ""
    """A second commit, which updates the tests that the fix outdates."""
    updated_tests: tuple[str, ...] = ()
    update_reason: str = ""
    """The model's words."""

    @property
    def extras(self) -> Extras:
        return (Extras.TESTS if self.with_tests else Extras(0)) | (
            Extras.UPDATED_TESTS if self.update_diff else Extras(0)
        )

    def whole(self, base: Tree) -> Patch:
        return Patch.onto(base, {path: blob for patch in self.patches(base) for path, blob in patch.overlay.items()})

    def patches(self, base: Tree) -> list[Patch]:
        first = apply_diff(text_bytes(self.diff), base)
        second = [apply_diff(text_bytes(self.update_diff), base.changed(first.overlay))] if self.update_diff else []
        return [first, *second]


def stored_change(proposal: Proposal, commit: str) -> Change | None:
    try:
        return Change.model_validate_json(proposal.folder.read(_file_name(proposal, commit)) or b"")
    except ValidationError:
        return None


def change_for(task: Reopened, fix: Patch, extras: Extras, *, skip_tests: bool) -> Change:
    """Raises `FailedCheck`, and `Waiting` for a batch model. With `skip_tests`, only what is stored can be added."""
    alone = Change(diff=render_diff(fix))
    if not extras:
        return alone
    if skip_tests:
        note = "The patch stands alone, because its regression test and formatting were not tested in place."
        return stored_change(task.proposal, task.base.head) or alone.model_copy(update={"notes": (note,)})
    has_work = any(_regression_tests(task.proposal)) or any(declared_tools(task.base, fix.paths))
    if extras is Extras.TESTS and not (has_work or _fragment(task.proposal, task.base)):
        change = alone.model_copy(update={"with_tests": True, "notes": (_NO_TEST,)})
    else:
        change = _prepared(task, fix, extras)
    task.proposal.folder.write(_file_name(task.proposal, task.base.head), json_bytes(change.model_dump(), indent=2))
    return change


def _prepared(task: Reopened, fix: Patch, extras: Extras) -> Change:
    update_tests = Extras.UPDATED_TESTS in extras
    try:
        submission, settings = task.inputs({} if update_tests else NO_MODEL)
        if update_tests and not settings.has_replies:
            raise UsageError("Updating tests needs a model. Give one with --model.")
        contract = intake(submission, settings)
        with open_session(settings, task.run_folder("change", settings), "apply") as session:
            return _Preparation(task, fix, open_task(contract, session)).run(Extras.TESTS in extras, update_tests)
    except FailedCheck:
        raise
    except MendlineError as error:
        raise FailedCheck(f"It cannot be made ready to merge: {error}") from None


def _file_name(proposal: Proposal, commit: str) -> str:
    return f"change-{commit[:12]}-{proposal.digest}.json"


@dataclass(frozen=True)
class _Preparation:
    """Tests run on `ctx.base`, which lacks the sealed ones. No file that it hides or cuts is changed."""

    task: Reopened
    fix: Patch
    ctx: TaskContext

    @property
    def base(self) -> Tree:
        return self.ctx.base

    @property
    def executor(self) -> TestExecutor:
        return self.ctx.executor

    def run(self, with_tests: bool, update_tests: bool) -> Change:
        notes: list[str] = []
        first = self._completed(notes) if with_tests else self.fix
        update = self._update(first) if update_tests else None
        whole = self._plus(first, update.patch) if update else first
        if whole != self.fix:
            notes.append(self._check_suite(whole, update.tests if update else ()))
        if with_tests:
            notes += lint(whole, self.base, self.executor, self.ctx.settings.check)
        change = Change(diff=render_diff(first), with_tests=with_tests, notes=tuple(notes))
        if not update:
            return change
        second = {"update_diff": render_diff(update.patch), "updated_tests": update.tests}
        return change.model_copy(update={**second, "update_reason": update.reason})

    def _completed(self, notes: list[str]) -> Patch:
        """The fix with all that goes into its commit. A sentence on each addition goes into `notes`."""
        fix = self._formatted_fix(notes)
        patch, tests = fix, list(_regression_tests(self.task.proposal))
        for test in tests:
            patch, note = self._with_test(test, patch, fix)
            notes.append(note)
        if not tests:
            notes.append(_NO_TEST)
        news = _fragment(self.task.proposal, self.task.base)
        notes += (f"{path} is its changelog fragment." for path in news)
        return Patch.onto(self.task.base, {**patch.overlay, **news})

    def _formatted_fix(self, notes: list[str]) -> Patch:
        tidied = formatted(self.fix, self.task.base if self._hides(self.fix.paths) else self.base, self.executor)
        notes += (f"{name} is declared, but could not be run." for name in tidied.missing)
        if tidied.patch == self.fix:
            return self.fix
        try:
            finding = self.task.recheck(tidied.patch)
        except FailedCheck:
            notes.append("The fix is not formatted, because the tests did not pass once it was.")
            return self.fix
        notes.append(f"The fix was formatted with {some(tidied.used)}. {finding}")
        return tidied.patch

    def _with_test(self, test: TestFile, patch: Patch, fix: Patch) -> tuple[Patch, str]:
        """Tries each place in turn, formatted and then as it is, until the test is red before and green after."""
        tree = self.base.changed(patch.overlay)
        among = [path for path in self.executor.test_files(self.base) if not self._hides([path])]
        hosts = hosts_for(test, fix, self.ctx.repomap, among) if is_generated(test.path) else []
        for path, blob in placements(test, self.task.proposal.topic, tree, fix, hosts):
            plain = Patch.onto(tree, {path: blob})
            if not plain.changes:
                return patch, f"The regression test is in {path} already."
            if self._hides([path]):
                continue
            for placed in dict.fromkeys([formatted(plain, tree, self.executor).patch, plain]):
                if self._shows_fix(placed, tree):
                    note = f"The regression test in {path} fails without the fix and passes with it."
                    return self._plus(patch, placed), note
        raise FailedCheck(f"The regression test {test.path} does not fail without the fix and pass with it.")

    def _shows_fix(self, placed: Patch, fixed: Tree) -> bool:
        """Whether every added test passes with the fix, one fails without it, and the file's others are as before."""
        before = self.executor.run(fixed, placed.paths, label="test file, without the new test")
        green = self.executor.run(fixed.changed(placed.overlay), placed.paths, label="test in place")
        added = green.results if green.exit_code_only else [r for r in green.results if r.id not in before.by_id]
        if not added or any(each.outcome is not Outcome.PASSED for each in added) or regressions(before, green):
            return False
        red = self.executor.run(self.base.changed(placed.overlay), placed.paths, label="test in place, base")
        return any(result_for(each.id, red).outcome.is_failure for each in added)

    def _update(self, first: Patch) -> Update:
        receipt, fixed = self.task.proposal.receipt, self.base.changed(first.overlay)
        sealed = {test.id for test in receipt.acceptance}
        broken = [test for test in receipt.broken_tests if test not in sealed]
        updater = Updater(fixed, self.fix, build_map(fixed), self.executor, self.ctx.asker)
        update = updater.update(broken, receipt.explanation)
        patch = formatted(update.patch, fixed, self.executor).patch
        try:
            return replace(update, patch=merged_onto(patch, self.task.base.changed(first.overlay)))
        except MergeConflict as conflict:
            raise FailedCheck(f"The update of {conflict} meets a sealed test. Update that file by hand.") from None

    def _check_suite(self, whole: Patch, updated: Sequence[str]) -> str:
        """A new test can disturb others, and a test may read any file. Raises `FailedCheck` if more break than did."""
        settings = self.ctx.settings
        pair = TreePair(self.executor, self.base, self.base.changed(whole.overlay), "branch", settings.timeout)
        seconds = settings.timeout if settings.suite_budget == "all" else settings.suite_budget
        files: list[str] | None = None
        before = pair.run_base(None, timeout=seconds) if seconds else None
        if not before or before.ending is not Ending.COMPLETE:
            files = [path for path in self.executor.test_files(pair.patched) if path in whole.paths]
            before = pair.run_base(files)
        found = pair.confirm(files, before, pair.run_patched(files, before))
        known = set(self.task.proposal.receipt.broken_tests) - set(updated)
        if broke := [result.id for result in found.broke if result.id not in known]:
            raise FailedCheck(f"With what was added to the patch, {some(broke)} fails.")
        still = f", and {plural(len(found.broke), 'test')} that the fix breaks did not" if found.broke else ""
        extent = "" if files is None else " in the changed test files"
        return f"On the finished branch, {plural(len(found.passed), 'existing test')}{extent} passed{still}."

    def _hides(self, paths: Sequence[str]) -> bool:
        return any(self.base.files.get(path) != self.task.base.files.get(path) for path in paths)

    def _plus(self, patch: Patch, more: Patch) -> Patch:
        return Patch.onto(self.task.base, {**patch.overlay, **more.overlay})


def _fragment(proposal: Proposal, base: Tree) -> Overlay:
    text = f"{'' if proposal.is_feature else 'Fixed: '}{proposal.topic.rstrip('.')}."
    issue = proposal.receipt.issue
    return fragment(News(text, proposal.is_feature, issue.number if issue else None, proposal.receipt.changed), base)


def _regression_tests(proposal: Proposal) -> Iterator[TestFile]:
    """The reproductions that the user gave, or else the best generated one, of the task or of a duplicate."""
    receipt = proposal.receipt
    kept = [each for each in receipt.reproductions if each.fate is ReproductionFate.KEPT and each.path and each.tests]
    if given := [each for each in kept if each.origin is Origin.GIVEN and each.code]:
        yield from (TestFile(each.path, text_bytes(each.code)) for each in given)
    elif diff := next(filter(None, (each.test_patch for each in proposal.receipts)), None):
        added = apply_diff(text_bytes(diff), Tree(proposal.folder.path, "", {}))
        yield from (TestFile(change.path, change.after.data) for change in added.changes if change.after)
