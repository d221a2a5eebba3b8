"""Runs one night within its deadline: find the failures, confirm, explain and repair them, and remember the result."""

import math
import re
import shutil
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field, replace
from pathlib import Path

from mendline.modes.driver import task_threads
from mendline.modes.nightly.causes import Cause, signature
from mendline.modes.nightly.explain import DEEPEN, History, explain
from mendline.modes.nightly.failures import (
    Confirmed,
    Rerunner,
    SuiteResults,
    Unsteady,
    confirm,
    from_report,
    from_suite,
    later_timeout,
    with_checks,
)
from mendline.modes.nightly.lifts import try_lifting
from mendline.modes.nightly.outcome import (
    EARLIER_RECEIPT,
    LIFT,
    NIGHT_FILE,
    SUITE,
    Night,
    bare_receipt,
    default_folder,
    is_finished,
)
from mendline.modes.nightly.remedies import repair_breakage, undo_bump
from mendline.modes.nightly.repair import RepairContext, repair
from mendline.modes.nightly.scratch import Scratch
from mendline.modes.nightly.state import (
    Green,
    ProposedBound,
    State,
    Tried,
    already_tried,
    default_state,
    open_state,
    remembered_causes,
    to_remember,
    unchanged_tries,
)
from mendline.modes.nightly.upgrades import Upgrades
from mendline.modes.solve import record
from mendline.services.git.commits import is_ancestor, is_shallow
from mendline.services.git.git import find_root, resolve_commit
from mendline.services.git.snapshot import snapshot
from mendline.services.runners.compare import patched_timeout
from mendline.services.runners.executor import TestExecutor
from mendline.services.runners.junit import read_junit
from mendline.services.sandbox.processes import stop_all
from mendline.services.session import Session, open_session
from mendline.services.store.files import json_bytes, remove_file
from mendline.services.store.model_names import reply_folders
from mendline.services.store.task import TaskFolder
from mendline.services.store.trace import Trace
from mendline.services.threads import each
from mendline.stages.preflight.check import open_executor, preflight
from mendline.stages.preflight.plan import plan_setup
from mendline.stages.preflight.proof import ProofError
from mendline.values.errors import MendlineError, SetupError, UsageError
from mendline.values.events import Event, Listener
from mendline.values.receipt import FailureKind, Receipt, Verdict
from mendline.values.results import Outcome, TestResult, TestRun
from mendline.values.settings import Settings
from mendline.values.text import plural, some
from mendline.values.tree import Tree

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}
_SEARCH_SHARE_OF_DEADLINE = 0.85
_LOGS = "survey"
_NIGHT_ID = "night-id"


@dataclass(frozen=True)
class Options:
    """The options that only `mendline nightly` has."""

    repo: Path
    out: Path | None = None
    state: Path | None = None
    good: str | None = None
    junit: tuple[Path, ...] = ()
    deadline: float | None = None
    """Seconds from the start."""
    retry: bool = False
    upgrade: bool = False
    strict: bool = False


def nightly(options: Options, settings: Settings, listener: Listener | None = None) -> Night:
    """Runs one night on the repository, and saves its outcome in the run folder."""
    started, root = time.monotonic(), find_root(options.repo)
    if options.deadline:
        # The search for a forward fix ends a little earlier, so that its best candidate still gets a verdict.
        cap = min(settings.max_time or math.inf, options.deadline * _SEARCH_SHARE_OF_DEADLINE)
        settings = settings.model_copy(update={"max_time": cap})
    state_folder = options.state or default_state(root)
    hide = (state_folder, *options.junit, *reply_folders(settings))
    today = snapshot(root, hide)
    good = _good_commit(options.good, today) if options.good else None
    report = [result for file in options.junit for result in _read_report(file, today)] if options.junit else None
    with open_state(state_folder) as state:
        identity = (root, today.digest, good, report, options.retry, *["upgrade"] * options.upgrade)
        out = options.out or default_folder(settings, *identity)
        with open_session(settings, out, "nightly", listener) as session:
            inputs = NightInputs(
                today, good, report, hide, options.retry, options.upgrade, continuing=not is_finished(out)
            )
            remove_file(out / NIGHT_FILE)
            night_run = NightRun(inputs, session, state)
            in_time = _run_until_deadline(
                night_run, options.deadline and options.deadline - (time.monotonic() - started)
            )
            order = [*(cause.task_id for cause in night_run.causes or ()), SUITE]
            receipts = [night_run.receipts[id] for id in order if id in night_run.receipts]
            receipts += [receipt for id, receipt in night_run.receipts.items() if id.startswith(LIFT)]
            open_ended = any(each.cause and each.verdict in (Verdict.WAITING, Verdict.ERROR) for each in receipts)
            night = Night(session.run.path, receipts, in_time and not open_ended, state.damage, options.strict)
            night.save()
    return night


def parse_deadline(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smh]?)", text.strip())
    if not match or not 0 < float(match[1]) < 1e6:
        raise UsageError(f"--deadline {text!r} is not a length of time. Give seconds, or a form such as 50m or 2h.")
    return float(match[1]) * _UNITS[match[2]]


@dataclass(frozen=True)
class NightInputs:
    """The options of a night, checked and read: the tree to test, the green commit and the JUnit results."""

    today: Tree
    good: str | None
    report: Sequence[TestResult] | None
    hide: tuple[Path, ...]
    retry: bool
    upgrade: bool
    continuing: bool
    """The run folder holds this night's own unfinished work, not an earlier night's."""


@dataclass
class NightRun:
    """Runs the steps of one night. Its causes and receipts can be read at any moment, for when the deadline passes."""

    inputs: NightInputs
    session: Session
    state: State
    causes: list[Cause] | None = None
    receipts: dict[str, Receipt] = field(default_factory=dict)
    _unproven: ProofError | None = None
    _saving: threading.Lock = field(default_factory=threading.Lock)

    def work(self) -> None:
        folder = TaskFolder(self.session.run.path / _LOGS, SUITE)
        if not self.inputs.continuing:
            shutil.rmtree(folder.path, ignore_errors=True)
        if not (night := folder.read(_NIGHT_ID)):
            folder.write(_NIGHT_ID, night := str(time.time_ns()).encode())
        today, settings, builds = self.inputs.today, self.session.settings, list[Event]()

        def on_event(event: Event) -> None:
            builds.extend([event] if event.data.get("built") else [])
            if self.session.listener:
                self.session.listener(event)

        trace = Trace(folder, on_event)
        try:
            trace.stage("preflight")
            usual = self._usual_executor(folder, trace)
            scratch = Scratch(today, settings, usual, night.decode(), self.inputs.upgrade)
            self._work(scratch, scratch.tonight(usual_is_new=bool(builds)))
        except SetupError as error:
            self.close(None, Verdict.ERROR, str(error))

    def _usual_executor(self, folder: TaskFolder, trace: Trace) -> TestExecutor:
        """A release can keep the runner from starting, so a failed proof ends the night only if none is to blame."""
        today, settings, slots = self.inputs.today, self.session.settings, self.session.slots
        try:
            return preflight(today, settings, folder, trace, slots, red=True, insist=True)
        except ProofError as error:
            plan = plan_setup(today, settings)
            if settings.no_setup or self.inputs.report is not None or "--timeout" in str(error):
                raise
            self._unproven = error
            return open_executor(today, settings, plan.recipe if plan else None, folder, trace, slots)

    def close(self, cause: Cause | None, verdict: Verdict, summary: str) -> None:
        """Records a receipt for a cause, or for the suite, that does not go through the workflow."""
        self._record(bare_receipt(cause, self.inputs.today, verdict, summary))

    def _work(self, scratch: Scratch, executor: TestExecutor) -> None:
        today, settings, memory = self.inputs.today, self.session.settings, self.state.memory
        if self._unproven and not (scratch.ecosystem and (memory.green or scratch.ecosystem.direct)):
            raise self._unproven
        executor.trace.stage("find")
        suite = self._run_suite(executor)
        timeout = later_timeout(suite, executor, settings)
        executor.trace.note(f"{plural(len(suite.failures), 'failure')} in {plural(len(suite.results), 'result')}")
        executor.trace.stage("confirm")
        confirmed = confirm(suite, today, Rerunner(replace(executor, timeout=timeout), settings.check), memory.unsteady)
        rerunner = Rerunner(replace(executor, timeout=patched_timeout(confirmed.seconds, timeout)), settings.check)
        unchanged = (
            {} if self.inputs.retry else unchanged_tries(memory.tried, confirmed.steady, today, settings, rerunner)
        )
        explained = self._explained(confirmed.steady, unchanged, rerunner, scratch)
        if self._unproven and not (explained and all(cause.breakage for cause in explained)):
            raise self._unproven
        self.causes = _merge_causes([*confirmed.unsteady, *explained])
        for cause in self.causes:
            executor.trace.note(f"{some(cause.tests, 1)}: {cause.explanation}")
        if problems := _suite_problems(suite, confirmed, self.causes):
            self.close(None, Verdict.ERROR, " ".join(problems))
        else:
            self._update_memory(self.causes, executor, scratch)
        passing = TestRun(suite.results).passed
        ctx = RepairContext(self.session, today, rerunner, self.inputs.hide, timeout, scratch, passing)
        each(lambda cause: self._handle(cause, unchanged.get(cause.fingerprint), ctx), self.causes)
        if not (problems or confirmed.steady):
            self._lift_bounds(ctx)

    def _run_suite(self, executor: TestExecutor) -> SuiteResults:
        today, settings = self.inputs.today, self.session.settings
        if self.inputs.report is not None:
            suite = from_report(self.inputs.report)
        else:
            suite = from_suite(executor, today, settings)
        return with_checks(suite, executor, today, settings.check)

    def _explained(
        self, steady: Sequence[TestResult], unchanged: Mapping[str, Tried], rerunner: Rerunner, scratch: Scratch
    ) -> list[Cause]:
        today, last = self.inputs.today, self.state.memory.green
        known = list(remembered_causes(unchanged, steady, today, rerunner))
        accounted = {test for cause in known for test in cause.tests}
        if not (fresh := {failure.id: failure for failure in steady if failure.id not in accounted}):
            return known
        rerunner.executor.trace.stage("explain")
        usable = (
            last
            and last.test_command == rerunner.executor.test_command
            and is_ancestor(today.root, last.commit, today.head)
        )
        good = self.inputs.good or (last.commit if last and usable else None)
        recorded = {name: each for name, each in last.packages.items() if each and name != "python"} if last else {}
        upgrades = Upgrades(scratch, rerunner, recorded)
        known += upgrades.before_bisection(list(fresh.values()), bool(good))
        fresh = {id: failure for id, failure in fresh.items() if not any(id in cause.tests for cause in known)}
        history = History(today, rerunner, fresh, scratch, tuple(self.state.memory.unsteady))
        if self._unproven:
            causes = [Cause(FailureKind.ENVIRONMENTAL, tuple(fresh.values()), "")] if fresh else []
        else:
            causes = explain(history, good, last, _packages(rerunner.executor, scratch)) if fresh else []
        known += [cause for cause in causes if cause.fingerprint in unchanged]
        return [*known, *upgrades.after_bisection([cause for cause in causes if cause not in known], bool(good))]

    def _update_memory(self, causes: Sequence[Cause], executor: TestExecutor, scratch: Scratch) -> None:
        """Notes the unsteady tests, forgets what no longer fails, and records a green night."""
        today, memory = self.inputs.today, self.state.memory
        unsteady = [cause for cause in causes if cause.kind in (FailureKind.FLAKY, FailureKind.ORDER_DEPENDENT)]
        for cause in unsteady:
            memory.unsteady |= dict.fromkeys(cause.tests, Unsteady(kind=cause.kind, explanation=cause.explanation))
        current = {cause.fingerprint for cause in causes}
        memory.tried = {
            fingerprint: tried
            for fingerprint, tried in memory.tried.items()
            if fingerprint in current or tried.upgrade != scratch.upgrade
        }
        if len(unsteady) == len(causes) and not (today.uncommitted or scratch.upgrade):
            checks, packages = self.session.settings.check, _packages(executor, scratch)
            memory.green = Green(
                commit=today.head, packages=packages, test_command=executor.test_command, checks=checks
            )
        self.state.save()

    def _handle(self, cause: Cause, unchanged: Tried | None, ctx: RepairContext) -> None:
        # With changed packages and no release to name, only a model can help.
        for_model = cause.changed_packages and self.session.settings.has_replies
        if cause.kind is not FailureKind.REAL and not (cause.breakage or for_model):
            self.close(cause, Verdict.SKIPPED, cause.explanation)
            return
        tried = self.state.memory.tried.get(cause.fingerprint)
        same = tried and set(tried.signatures) == set(map(signature, cause.failures))
        folder = self.session.run.task(cause.task_id)
        if tried and same and self.inputs.continuing and folder.receipt() == tried.receipt:
            self._record(tried.receipt)
        elif unchanged and same:
            folder.write(EARLIER_RECEIPT, json_bytes(unchanged.receipt.model_dump(mode="json"), indent=2))
            self._record(already_tried(cause, unchanged))
        else:
            self._repair(cause, tried, ctx)

    def _repair(self, cause: Cause, last: Tried | None, ctx: RepairContext) -> None:
        attempts, shown, bounds = last.attempts if last else (), cause.tests, dict[str, ProposedBound]()
        try:
            if cause.breakage:
                receipt, bounds = repair_breakage(cause, attempts, ctx)
            elif undone := undo_bump(cause, ctx):
                receipt = undone
            else:
                receipt, tests = repair(cause, attempts, ctx)
                shown = tests.shown
        except MendlineError as error:
            self.close(cause, Verdict.ERROR, str(error))
            return
        self._record(receipt)
        with self._saving:
            self.state.memory.bounds |= bounds
            if tried := to_remember(cause, receipt, shown, ctx.today, self.session.settings, last):
                self.state.memory.tried[cause.fingerprint] = tried.model_copy(update={"upgrade": self.inputs.upgrade})
            self.state.save()

    def _lift_bounds(self, ctx: RepairContext) -> None:
        for package, bound in list(self.state.memory.bounds.items()):
            outcome = try_lifting(package, bound, ctx)
            if isinstance(outcome, Receipt):
                self._record(outcome)
            else:
                self.state.memory.bounds[package] = outcome
                self.state.save()

    def _record(self, receipt: Receipt) -> None:
        self.receipts[receipt.task_id] = record(receipt, self.session)


def _run_until_deadline(night_run: NightRun, seconds: float | None) -> bool:
    """False if the deadline passed first. Each task that it cut off then gets a receipt that says so."""
    with task_threads(night_run.session, 1) as threads:
        work = threads.submit(night_run.work)
        if late := bool(wait([work], seconds).not_done):
            night_run.session.gateway.stop()
            stop_all()
        if not (late and isinstance(work.exception(), KeyboardInterrupt)):
            work.result()
            return True
    reason = "The deadline passed before {}. Run the same command again to continue."
    for cause in night_run.causes or ():
        if cause.task_id not in night_run.receipts:
            night_run.close(cause, Verdict.SKIPPED, reason.format("this failure was repaired"))
    if night_run.causes is None:
        night_run.close(None, Verdict.SKIPPED, reason.format("the suite was run and its failures were explained"))
    return False


def _good_commit(name: str, today: Tree) -> str:
    shallow = is_shallow(today.root)
    try:
        commit = resolve_commit(today.root, name)
    except UsageError:
        if shallow:
            raise UsageError(f"--good {name} is not in this clone. {DEEPEN}") from None
        raise
    if not is_ancestor(today.root, commit, today.head):
        remedy = DEEPEN if shallow else "Give an earlier commit of this branch."
        raise UsageError(f"--good {name} is not an ancestor of HEAD. {remedy}")
    return commit


def _read_report(file: Path, today: Tree) -> tuple[TestResult, ...]:
    try:
        return read_junit(file.read_bytes(), today)
    except OSError as error:
        raise UsageError(f"--junit {file}: {error.strerror}. Give the XML file that the test runner wrote.") from None


def _suite_problems(suite: SuiteResults, confirmed: Confirmed, causes: Sequence[Cause]) -> list[str]:
    problems = list(suite.problems)
    explained = (cause for cause in causes if cause.kind is FailureKind.REAL or cause.breakage)
    outcomes = {failure.outcome for cause in explained for failure in cause.failures}
    if suite.cut_short and outcomes.isdisjoint((Outcome.TIMED_OUT, Outcome.ERROR)):
        problems.append(suite.cut_short)
    if confirmed.missing:
        problems.append(
            f"These failures gave no result when run again: {some(confirmed.missing)}. "
            "Check that --test-cmd runs the same tests, on the same commit."
        )
    return problems


def _merge_causes(causes: Iterable[Cause]) -> list[Cause]:
    """Tests that came to one culprit by different ways are still one cause."""
    by_id: dict[str, Cause] = {}
    for cause in causes:
        twin = by_id.get(cause.task_id)
        if twin:
            breakage = cause.breakage if cause.breakage and cause.breakage.green else twin.breakage
            cause = replace(cause, failures=twin.failures + cause.failures, breakage=breakage)
        by_id[cause.task_id] = cause
    return sorted(by_id.values(), key=lambda cause: (cause.kind is not FailureKind.REAL, cause.tests))


def _packages(executor: TestExecutor, scratch: Scratch) -> dict[str, str]:
    return {
        **(executor.packages or scratch.versions(executor)),
        **({"python": "{}.{}".format(*executor.python_version)} if executor.python_version else {}),
    }
