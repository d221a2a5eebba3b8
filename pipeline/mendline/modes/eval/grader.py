"""Grades a patch by its benchmark's rules: applies it, runs the instance's hidden tests and judges their outcomes.

This happens only after the winner is frozen.
"""

import os
import posixpath
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Literal

from mendline.modes.eval.dataset import Instance
from mendline.modes.eval.harnesses import MINED, SWE_BENCH, Harness
from mendline.modes.eval.logs import COMPLETE, Log, Reading, log_of_runner, own_spelling
from mendline.modes.eval.patches import apply_prediction, paths_in, without_tampering
from mendline.services.environments.attempts import Attempts
from mendline.services.git.diffs import DiffError
from mendline.services.runners.command_runner import CommandRunner
from mendline.services.runners.executor import TestExecutor
from mendline.services.runners.ids import file_for
from mendline.services.runners.inline import holds_tests, with_tests
from mendline.services.runners.registry import choose_runner
from mendline.services.store.task import TaskFolder
from mendline.services.store.trace import Trace
from mendline.stages.intake.contract import intake
from mendline.stages.preflight.check import preflight
from mendline.stages.preflight.plan import describe_project
from mendline.values.errors import SetupError, UsageError
from mendline.values.layout import PYTHON, belongs_to_tests
from mendline.values.receipt import Grade, GradeRecord
from mendline.values.results import Ending, Outcome, TestResult, TestRun, file_of
from mendline.values.settings import Settings
from mendline.values.text import plural
from mendline.values.tree import Tree

_TEST_DEFINITION = re.compile(r"^([ \t]*)(?:async )?def (\w+)", re.MULTILINE)
_RUNS_PYTEST = re.compile(r"\b(?:testdir|pytester)\b")
_NO_NETWORK = re.compile(
    r"(?i)failure in name resolution|name or service not known|network is unreachable|could not resolve host"
    r"|getaddrinfo E[A-Z_]+|UnknownHostException|dial tcp: lookup|failed to lookup address"
)
_NO_MEMORY = re.compile(r"MemoryError|Cannot allocate memory|out of memory|memory allocation of|exit code 137\b")
_USUAL = Harness(SWE_BENCH, None)

Limit = Literal["time", "memory", "network"]


class Grader:
    def __init__(
        self,
        instance: Instance,
        settings: Settings,
        folder: TaskFolder,
        slots: threading.Semaphore,
        builds: Attempts | None = None,
    ) -> None:
        self._instance = instance
        self._harness = instance.harness
        self._contract = intake(instance.submission, settings)
        self._folder = folder
        self._slots = slots
        self._builds = builds
        # Before Python 3.12, a cached_property has one lock for all instances, so tasks would wait for each other.
        self._executor: TestExecutor | None = None
        self._doubt = cache(self._find_doubt)
        self._fixed_files = paths_in(instance.gold)
        self._to_fix = instance.fail_to_pass
        self._to_keep = tuple(test for test in instance.pass_to_pass if not self._is_from_inner_run(test))
        self._listed = (*self._to_fix, *self._to_keep)

    @property
    def base(self) -> Tree:
        return self._contract.base

    @cached_property
    def settings(self) -> Settings:
        """The harness's time, and all the machine's memory, unless the user or the row set a limit."""
        given = self._contract.settings
        memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20
        theirs = {"timeout": self._harness.timeout, "memory_mb": max(memory_mb, given.memory_mb)}
        return given.model_copy(update={name: theirs[name] for name in theirs.keys() - given.model_fields_set})

    @property
    def executor(self) -> TestExecutor:
        """The tests that the harness's commands name need not exist yet, so the proof does without them."""
        if self._executor is None:
            trace = Trace(self._folder)
            self._executor = preflight(self.base, self.settings, self._folder, trace, self._slots, builds=self._builds)
        return self._executor

    @executor.setter
    def executor(self, executor: TestExecutor) -> None:
        self._executor = executor

    def grade(self, diff: str | None) -> GradeRecord:
        """None is no patch, which is unresolved unseen. An empty diff runs the tests on the base."""
        record = GradeRecord(grade=Grade.NO_PATCH, reason="There is no patch.") if diff is None else self._grade(diff)
        if record.grade in (Grade.NOT_FIXED, Grade.BROKE_TESTS) and (doubt := self._doubt()):
            record = record.model_copy(update={"grade": Grade.ERROR, "reason": doubt})
        true_files = tuple(path for path in self._fixed_files if path in self.base.files)
        return record.model_copy(update={"true_files": true_files})

    def run_tests(self, tree: Tree) -> TestRun:
        """The hidden files are written last, so that no patch can stand in for one of them. Raises `DiffError`."""
        targets = self._contract.sealed.targets
        tree = self._with_hidden_tests(self._with_own_tests(tree, targets))
        executors = self._executors(tree)
        if executors and executors[0].runner.language != PYTHON:
            return _joined([each.run_suite(tree, label="grading") for each in executors])
        executor = executors[0] if executors else self.executor
        run = self._run(executor, tree, targets)
        if run.ending is Ending.COMPLETE and (others := self._other_files(run, tree)):
            # A listed test may lie in a file that the test patch leaves alone, where a patch must not rewrite it.
            return _joined([run, self._run(executor, self._with_own_tests(tree, others), others)])
        return run

    def _grade(self, diff: str) -> GradeRecord:
        base, sealed = self.base, self._contract.sealed
        try:
            whole = apply_prediction(diff, base)
            patch = without_tampering(whole, base, list(filter(belongs_to_tests, sealed.targets)))
            run = self.run_tests(base.changed(patch.overlay))
        except DiffError as error:
            return GradeRecord(grade=Grade.NOT_APPLIED, reason=f"The patch does not apply. {error}")
        record = judge(self._to_fix, self._to_keep, run, self._log, self._harness)
        if record.grade is not Grade.RESOLVED and (limit := self._limit_met(record, run)):
            record = record.model_copy(update={"grade": Grade.ERROR, "limit": limit, "reason": self._explain(limit)})
        set_aside = tuple(path for path in whole.paths if path not in patch.paths and path not in sealed.files)
        note = f" Its changes to {', '.join(set_aside)} were set aside." if set_aside else ""
        return record.model_copy(update={"set_aside": set_aside, "reason": record.reason + note})

    def _find_doubt(self) -> str | None:
        """Other harnesses do set-up that their rows do not record. Where the true fix fails, a failure says nothing."""
        if self._harness.name in (SWE_BENCH, MINED) or not self._instance.gold.strip():
            return None
        true = self._grade(self._instance.gold)
        if true.grade is Grade.RESOLVED:
            return None
        return (
            f"This row cannot be graded, because its own true fix does not resolve it here. {true.reason} "
            "Give what its tests need with --env or --test-cmd, or grade it with its own harness."
        )

    @property
    def _log(self) -> Log:
        return self._harness.log or log_of_runner(self.executor.runner.name)

    def _with_hidden_tests(self, tree: Tree) -> Tree:
        """A source file that the true fix and the test patch both change, as in Rust, keeps the patch's code."""
        files, diff = dict(self._contract.sealed.files), self._instance.submission.accept_diff
        inline_tests = self.executor.runner.inline_tests
        shared = [path for path in paths_in(diff) if path in self._fixed_files]
        inline = {path: files.pop(path) for path in shared if holds_tests(path, files.get(path), inline_tests)}
        if others := [path for path in shared if path not in inline]:
            patched = self.base.changed({path: tree.read(path) for path in others})
            merged = patched.changed(apply_prediction(diff, patched).overlay)
            files |= {path: merged.read(path) for path in others}
        return with_tests(tree.changed(files), inline, inline_tests)

    def _with_own_tests(self, tree: Tree, files: Sequence[str]) -> Tree:
        """Puts back the base's tests in these files, and leaves the code of a source file as the patch has it."""
        inline_tests = self.executor.runner.inline_tests
        own = {path: self.base.read(path) for path in files if path not in self._contract.sealed.files}
        tests = {
            path: blob
            for path, blob in own.items()
            if holds_tests(path, blob, inline_tests) or (belongs_to_tests(path) and path not in self._fixed_files)
        }
        return with_tests(tree, tests, inline_tests)

    def _executors(self, tree: Tree) -> list[TestExecutor]:
        """One for each of the harness's commands, unless the user gave one or no runner reads them all."""
        if self.settings.test_cmd or not self._harness.commands:
            return []
        found = self.executor
        project = describe_project(tree, self.settings, found.python or "python", has_pytest=True)
        with suppress(UsageError):
            runners = [choose_runner(project, command) for command in self._harness.commands]
            if not any(isinstance(runner, CommandRunner) for runner in runners):
                return [replace(found, runner=runner) for runner in runners]
        return []

    def _run(self, executor: TestExecutor, tree: Tree, files: Sequence[str]) -> TestRun:
        """Whole files, because tests depend on their neighbours, except where the harness does otherwise."""
        targets = files
        if self._harness.listed_only:
            targets = [test for test in self._listed if file_of(test) in files]
        elif executor.runner.language == PYTHON and all(test.isidentifier() for test in self._listed):
            targets = _listed_functions(files, self._listed, tree)
        run = executor.run(tree, targets, label="grading")
        if run.exit_code_only:
            raise SetupError("Grading needs a result for each test, not an exit code. Give another --test-cmd.")
        return run

    def _other_files(self, run: TestRun, tree: Tree) -> list[str]:
        """The files of the listed tests that gave no result. Those beside the hidden tests are searched first."""
        reading, targets, runner = Reading(run, self._log), self._contract.sealed.targets, self.executor.runner
        absent = [test for test in self._listed if not reading.results(test)]
        among = list(targets)
        if runner.language == PYTHON:
            absent = [test for test in absent if not test.isidentifier()]
        elif absent:
            folders = {posixpath.dirname(path) for path in (*targets, *self._fixed_files)}
            among += sorted(runner.test_files(tree), key=lambda path: posixpath.dirname(path) not in folders)
        names = {test.partition(" | ")[0] if " | " in test else own_spelling(test) for test in absent}
        return sorted(filter(None, {file_for(name, tree, among) for name in names} - set(targets)))

    def _is_from_inner_run(self, test: str) -> bool:
        """The tests of pytest and its plugins print whole test runs, whose lines the parser also took for tests."""
        path, hidden = file_of(test), self._contract.sealed.files
        if "::" not in test or "/" in path or not path.endswith(".py"):
            return False
        exists = any(f"/{file}".endswith(f"/{path}") for file in (*self.base.files, *hidden, *self._fixed_files))
        texts = (blob.data.decode(errors="replace") for blob in hidden.values() if blob)
        return not exists and any(map(_RUNS_PYTEST.search, texts))

    def _limit_met(self, record: GradeRecord, run: TestRun) -> Limit | None:
        """A limit that the harness does not have, if no listed test failed for any other reason."""
        reading = Reading(run, self._log)
        failures = [each for test in record.unmet for each in reading.results(test) if each.outcome.is_failure]
        if run.ending is not Ending.COMPLETE:
            failures = failures or list(run.failures[-1:])
        limits = [self._limit_of(failure) for failure in failures]
        if run.ending is Ending.TIMED_OUT and self.settings.timeout < self._harness.timeout:
            limits.insert(0, "time")
        unexplained = run.ending is Ending.COMPLETE and Outcome.MISSING in record.unmet.values()
        return limits[0] if limits and all(limits) and not unexplained else None

    def _limit_of(self, failure: TestResult) -> Limit | None:
        text = f"{failure.exception}\n{failure.detail}"
        if failure.outcome is Outcome.TIMED_OUT:
            return "time" if self.settings.timeout < self._harness.timeout else None
        if "memory_mb" in self._contract.settings.model_fields_set and _NO_MEMORY.search(text):
            return "memory"
        return "network" if _NO_NETWORK.search(text) else None

    def _explain(self, limit: Limit) -> str:
        settings, harness = self.settings, self._harness
        return {
            "time": f"The tests timed out at --timeout {settings.timeout:g}, and the harness allows "
            f"{harness.timeout:g} seconds. To get a grade, raise --timeout or leave it out.",
            "memory": f"The tests ran out of memory at --memory-mb {settings.memory_mb}, a limit that the harness does "
            "not have. To get a grade, raise --memory-mb or leave it out.",
            "network": "The listed tests that failed need the network, which the harness gives them and Mendline does "
            "not. To get a grade, use the official harness.",
        }[limit]


def _joined(runs: Sequence[TestRun]) -> TestRun:
    worst = next((run for run in runs if run.ending is not Ending.COMPLETE), runs[-1])
    return replace(worst, results=tuple(result for run in runs for result in run.results))


def _listed_functions(files: Sequence[str], listed: Sequence[str], tree: Tree) -> Sequence[str]:
    """Bare names come from sympy's own runner, which leaves out tests that take minutes. There, the listed ones run."""
    found = ((file, *match) for file in files for match in _TEST_DEFINITION.findall(tree.text(file) or ""))
    defined = [(f"{file}::{name}", indent) for file, indent, name in found if name in listed]
    return [id for id, _ in defined] if defined and not any(indent for _, indent in defined) else files


def judge(
    fail_to_pass: Sequence[str],
    pass_to_pass: Sequence[str],
    run: TestRun,
    log: Log = COMPLETE,
    harness: Harness = _USUAL,
) -> GradeRecord:
    """A task is resolved when a complete run fixes every FAIL_TO_PASS test and keeps every PASS_TO_PASS test."""
    reading = Reading(run, log)
    unfixed = {test: got for test in fail_to_pass if (got := reading.outcome(test)) not in harness.fixed}
    broken = {test: got for test in pass_to_pass if (got := reading.outcome(test)) not in harness.kept}
    ending = "" if run.ending is Ending.COMPLETE else f" The run {run.ending.replace('_', ' ')}."
    if unfixed:
        grade, reason = Grade.NOT_FIXED, _shortfall("FAIL_TO_PASS", unfixed, len(fail_to_pass), reading)
    elif broken:
        grade, reason = Grade.BROKE_TESTS, _shortfall("PASS_TO_PASS", broken, len(pass_to_pass), reading)
    else:
        grade = Grade.BROKE_TESTS if ending else Grade.RESOLVED
        reason = f"Every listed test holds ({len(fail_to_pass)} to fix, {len(pass_to_pass)} to keep)."
    return GradeRecord(grade=grade, reason=reason + ending, unmet=unfixed | broken)


def _shortfall(listed: str, unmet: dict[str, Outcome], total: int, reading: Reading) -> str:
    test, outcome = next(iter(unmet.items()))
    fate = str(outcome)
    if outcome is Outcome.MISSING and (unnamed := reading.unnamed_as(test)):
        fate = f"{'xpassed' if unnamed is Outcome.PASSED else unnamed}, which the harness counts as missing"
    return f"{len(unmet)} of {plural(total, f'{listed} test')} did not pass, such as {test} ({fate})."
