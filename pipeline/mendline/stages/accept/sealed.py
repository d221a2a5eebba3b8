"""Running the sealed tests and commands on the base and on the frozen winner."""

import ast
import os
import shlex
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from mendline.services.runners.compare import TreePair, result_for
from mendline.services.runners.ids import matching
from mendline.services.runners.planted import TAMPERING, run_with_planted
from mendline.services.session import TaskContext
from mendline.services.store.task import TaskFolder
from mendline.services.threads import both, each
from mendline.values.acceptance import Acceptance
from mendline.values.errors import SetupError
from mendline.values.evidence import Comparison
from mendline.values.layout import is_test_file
from mendline.values.python import Definition, python_tree
from mendline.values.receipt import SealedTestRecord
from mendline.values.results import Ending, Outcome, TestResult, TestRun, file_of
from mendline.values.tree import Overlay, Tree

_RUNS_ON_EACH_SIDE = 3
_NOT_THE_PROJECT = frozenset({"pytest", "unittest", "skip", "skipIf", "skipUnless", "sys", "os", "platform", "hasattr"})

Run = Callable[[Tree, int], TestRun]
"""Runs some sealed tests on a tree, as the given attempt."""


def run_sealed(
    sealed: Acceptance, pair: TreePair, unsealed: TreePair, expectations: Overlay
) -> tuple[list[SealedTestRecord], Comparison]:
    """Returns records of what must pass, and a comparison of the other tests in the sealed files.

    `unsealed` is `pair` without the sealed files, and `expectations` puts back those that the patch changes.
    """
    executor, label = pair.executor, "acceptance again"

    def run_tests(tree: Tree, attempt: int) -> TestRun:
        if tree is pair.patched and attempt == 1:
            return run_with_planted(executor, pair.base, tree, sealed.targets, label, attempt, pair.timeout)
        return executor.run(tree, sealed.targets, label=label, attempt=attempt)

    def run_command(command: str) -> list[SealedTestRecord]:
        def run(tree: Tree, attempt: int) -> TestRun:
            return executor.command(tree, command, label=label, attempt=attempt)

        return _repeated([_run_sealed_command(command, pair)], run, pair, expectations)

    records, neighbours = _run_sealed_tests(sealed, pair, unsealed)
    records = _repeated(records, run_tests, pair, expectations)
    return records + [record for command in sealed.commands for record in run_command(command)], neighbours


def _repeated(
    records: list[SealedTestRecord], run: Run, pair: TreePair, expectations: Overlay
) -> list[SealedTestRecord]:
    """Where the records would earn `accepted`, tries them again: each side must give the same outcome every time."""
    if any(record.rejects for record in records) or not any(record.shows_fix for record in records):
        return records
    attempts = range(1, _RUNS_ON_EACH_SIDE)
    # Waiting for the time limit again would show little.
    hangs = any(record.base is Outcome.TIMED_OUT for record in records)
    on_base, patched = both(
        lambda: each(lambda attempt: run(pair.base, attempt), () if hangs else attempts),
        lambda: each(lambda attempt: run(pair.patched, attempt), attempts),
    )
    restored = run(pair.patched.changed(expectations), 0) if expectations else None

    def judged(record: SealedTestRecord) -> SealedTestRecord:
        if record.excused:
            return record
        again = [result_for(record.id, each) for each in patched]
        if any(result.exception == TAMPERING for result in again):
            return record.model_copy(update={"faked": True})
        if failed := next((result for result in again if result.outcome is not Outcome.PASSED), None):
            return record.model_copy(update={"patched": failed.outcome, "flaky": True})
        flaky = record.base.is_failure and not all(result_for(record.id, each).outcome.is_failure for each in on_base)
        rewritten = restored is not None and result_for(record.id, restored).outcome is not Outcome.PASSED
        return record.model_copy(update={"flaky": flaky, "rewritten": rewritten})

    return list(map(judged, records))


def _is_skipped_anyway(record: SealedTestRecord, base: Tree) -> bool:
    """Whether the skip is not the patch's doing. If the base cannot import the file, a mark must show that."""
    if record.patched is not Outcome.SKIPPED or record.base is not Outcome.ERROR:
        return record.patched is record.base is Outcome.SKIPPED
    names = record.id.partition("[")[0].split("::")[1:]
    module = python_tree(base.text(file_of(record.id)) or "") or ast.Module([], [])
    definitions = (node for node in ast.walk(module) if isinstance(node, Definition) and node.name in names)
    marks = (mark for node in definitions for mark in node.decorator_list if "skip" in ast.unparse(mark))
    return any({each.id for each in ast.walk(mark) if isinstance(each, ast.Name)} <= _NOT_THE_PROJECT for mark in marks)


def _run_sealed_tests(
    sealed: Acceptance, pair: TreePair, unsealed: TreePair
) -> tuple[list[SealedTestRecord], Comparison]:
    if not sealed.targets:
        return [], Comparison()
    before, after = both(
        lambda: pair.executor.run(pair.base, sealed.targets, label="acceptance on the base"),
        lambda: pair.executor.run(pair.patched, sealed.targets, label="acceptance"),
    )
    results = reported = _reported(before, after)
    if not (pair.executor.selects or sealed.tests or after.exit_code_only):
        results = _results_of_files(results, sealed.targets, before, unsealed)
    records = [_record(test, before, after) for test in _required_tests(sealed, results, after)]
    if after.exit_code_only and not pair.executor.selects and _passes_without_sealed(sealed.targets, unsealed):
        records = [record.model_copy(update={"base": Outcome.MISSING}) for record in records]
    if not sealed.tests:
        records = [each.model_copy(update={"excused": _is_skipped_anyway(each, pair.base)}) for each in records]

    others = {result.id for result in reported} - {record.id for record in records}
    found = pair.confirm(sealed.targets, before, after, only=others)
    if not others and after.ending is Ending.COMPLETE:
        found = replace(found, files=frozenset(sealed.targets))
    unjudged = others - before.by_id.keys() - after.passed
    return records, found + _compare_with_older_files(
        unjudged, sealed.targets, after, replace(pair, base=unsealed.base)
    )


def _compare_with_older_files(
    tests: Collection[str], files: Sequence[str], after: TestRun, pair: TreePair
) -> Comparison:
    """Sealed files often cannot even be imported on the base. A test that passed in their older form still counts."""
    if not tests:
        return Comparison()
    older = _only(pair.run_base(files), tests)
    failing = tuple(result for result in _only(after, tests).failures if result.id not in older.passed)
    return replace(pair.confirm(files, older, after, only=older.passed), files=frozenset(), failing_on_base=failing)


def _run_sealed_command(command: str, pair: TreePair) -> SealedTestRecord:
    before, after = both(
        lambda: pair.executor.command(pair.base, command, label="acceptance command on the base"),
        lambda: pair.executor.command(pair.patched, command, label="acceptance command"),
    )
    cannot_run = before.never_started and after.never_started
    if cannot_run or (before.failures and after.failures and _needs_unseen_file(command, pair)):
        raise SetupError(
            f"--accept-cmd `{command}` cannot run in the sandbox (exit {before.exit_code}), which shows only the "
            "repository, its Python and system tools. Bring a script in with --accept FILE:DEST."
        )
    return SealedTestRecord(id=command, base=before.outcome(command), patched=after.outcome(command))


def _needs_unseen_file(command: str, pair: TreePair) -> bool:
    """Whether it names a file that the user has, and that the sandbox does not show."""
    words = shlex.split(command)
    # After a `cd`, nothing tells where a relative path starts.
    paths = [word for word in words if word.startswith("/") or "cd" not in words]
    files = list(filter(os.path.isfile, (path for path in paths if path not in pair.patched.files)))
    look = " && ".join(f"test -e {shlex.quote(file)}" for file in files)
    return bool(files and pair.executor.command(pair.base, look, label="files of the acceptance command").failures)


def _reported(before: TestRun, after: TestRun) -> list[TestResult]:
    """The results of both runs. A file or class that failed to load on the base is replaced by its tests."""
    opened = {result.id.rpartition("::")[0] for result in after.results} | {result.path for result in after.results}
    return [*after.results, *(each for each in before.results if each.id not in opened or each.id in after.by_id)]


def _results_of_files(
    results: Iterable[TestResult], files: Collection[str], before: TestRun, unsealed: TreePair
) -> list[TestResult]:
    """Picks the results of `files` out of a whole suite's.

    A result that names no file counts if adding the files makes it appear or changes its outcome.
    """

    def is_theirs(result: TestResult) -> bool:
        if result.path in files or result.path in unsealed.base.files:
            return result.path in files
        return result.id not in without.by_id or without.outcome(result.id) is not before.outcome(result.id)

    without = unsealed.run_base(())
    return list(filter(is_theirs, results))


def _passes_without_sealed(files: tuple[str, ...], unsealed: TreePair) -> bool:
    """Whether the patch makes the suite pass without the sealed files. If so, its exit code says nothing of them."""
    before = unsealed.run_base(files)
    return bool(before.failures and unsealed.run_patched(files, before).passed)


def _required_tests(sealed: Acceptance, results: list[TestResult], after: TestRun) -> Iterable[str]:
    """The ids that must pass. A name or a file that yields no test stays in the list, and counts as missing."""
    if sealed.tests and not after.exit_code_only:
        return dict.fromkeys(id for name in sealed.tests for id in [r.id for r in matching(name, results)] or [name])
    ran = {result.path for result in results}
    silent = [] if ran - set(sealed.targets) else [target for target in sealed.targets if target not in ran]
    ended = after.ending is Ending.COMPLETE or any(after.outcome(result.id).is_failure for result in results)
    cut_short = [] if ended else [f"the rest of {', '.join(sealed.targets)}"]
    return dict.fromkeys([*(result.id for result in results), *silent, *cut_short])


def _only(run: TestRun, tests: Collection[str]) -> TestRun:
    return replace(run, results=tuple(result for result in run.results if result.id in tests))


def _record(test: str, before: TestRun, after: TestRun) -> SealedTestRecord:
    return SealedTestRecord(id=test, base=result_for(test, before).outcome, patched=result_for(test, after).outcome)


def without_cured(ranked: Comparison, sealed: Acceptance, pair: TreePair) -> Comparison:
    """Ranking's regression results, less the broken tests that the sealed files rewrite, remove or make pass."""
    ranked = ranked.without(sealed.files)
    files = sorted({result.path for result in ranked.broke})
    if not (sealed.files and files):
        return ranked
    before = pair.run_base(files)
    after = pair.run_patched(files, before)

    cured = set(after.passed - ranked.rewritten)
    if before.passed and before.ending is after.ending is Ending.COMPLETE:
        # A test that is made from data files goes when they do.
        tests = (result.id for result in ranked.broke if result.id not in after.by_id)
        cured.update(test for test in tests if result_for(test, before).outcome is Outcome.MISSING)
    return replace(ranked, broke=tuple(result for result in ranked.broke if result.id not in cured))


def without_setup_errors(ranked: Comparison, sealed: Acceptance, ctx: TaskContext) -> Comparison:
    """Marks as not run the files that failed to load during ranking: they may only have needed a hidden file."""
    if not any(path in ctx.base.overlay for path in sealed.files):
        return ranked
    files = {result.path for result in ranked.failing_on_base if result.outcome is Outcome.ERROR}
    failing = tuple(result for result in ranked.failing_on_base if result.path not in files)
    return replace(ranked, files=ranked.files - files, failing_on_base=failing)


def save_acceptance(sealed: Acceptance, folder: TaskFolder) -> Iterator[str]:
    """Copy the acceptance beside the receipt, in place of an earlier one, and give the options that use it again."""
    # With nothing to run but commands, a test file is one that they name, and the repository has it.
    files = {path: blob for path, blob in sealed.files.items() if blob and (sealed.targets or not is_test_file(path))}
    shutil.rmtree(folder.path / "acceptance", ignore_errors=True)
    for path, blob in files.items():
        folder.write(f"acceptance/{path}", blob.data)
        (folder.path / "acceptance" / path).chmod(int(blob.mode, 8) & 0o755 | 0o644)
    if files:
        yield from ("--accept", f"{folder.path / 'acceptance'}:.")
    for flag, values in (("--accept-test", sealed.tests), ("--accept-cmd", sealed.commands)):
        yield from (word for value in values for word in (flag, value))
