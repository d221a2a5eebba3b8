"""Takes one task through the workflow to a stored receipt, whatever fails on the way."""

import time
import traceback
from collections.abc import Mapping
from functools import partial

from mendline import workflow
from mendline.modes.triage.history import with_fixing_commit
from mendline.report.markdown import receipt_markdown
from mendline.report.receipt import ended_by
from mendline.report.wording import outcome, progress_label
from mendline.services.models.asker import Asker
from mendline.services.models.calls import Question
from mendline.services.runners.executor import TestExecutor
from mendline.services.session import Session, TaskContext
from mendline.services.store.files import text_bytes
from mendline.services.store.task import TaskFolder
from mendline.services.store.trace import Trace
from mendline.services.threads import both
from mendline.stages.intake.contract import Contract, intake
from mendline.stages.intake.submission import Submission
from mendline.stages.localize.stage import localize, triage_without_tests
from mendline.stages.localize.triage import may_need_no_tests
from mendline.stages.preflight.check import preflight
from mendline.stages.reproduce.required import required_reproductions
from mendline.values.errors import (
    FatalProviderError,
    MendlineError,
    SetupError,
    Skipped,
    TransientError,
    UsageError,
    Waiting,
)
from mendline.values.events import Event, EventKind
from mendline.values.receipt import BaseRecord, Receipt, Spend, Verdict
from mendline.values.steps import Request
from mendline.values.suspects import Suspects


def solve(contract: Contract, session: Session) -> Receipt:
    """Every failure becomes a receipt, except a `UsageError`: what bad input means is up to the mode."""
    started, task, base = time.monotonic(), contract.task, contract.base
    folder = session.run.task(task.id)
    trace = Trace(folder, session.listener)
    asker = session.asker(task, base, folder, trace)
    try:
        receipt, fingerprint = _attempt(contract, session, asker, folder, trace), contract.fingerprint
    except TransientError as error:
        receipt, fingerprint = Receipt(task_id=task.id, verdict=Verdict.ERROR, summary=str(error)), ""
    receipt = receipt.model_copy(
        update={
            "title": task.title,
            "objective": task.objective,
            "issue": task.issue,
            "base": base_record(contract),
            "model": session.settings.model,
            "replies": session.gateway.source,
            "cost": sum(asker.spend_by_stage.values(), Spend()),
            "cost_by_stage": asker.spend_by_stage,
            "capped": asker.capped,
            "seconds": round(time.monotonic() - started, 2),
        }
    )
    return record(receipt, session, fingerprint)


def record(receipt: Receipt, session: Session, fingerprint: str = "") -> Receipt:
    """Store a receipt and announce it. With no fingerprint, a later run never takes it for finished work."""
    folder = session.run.task(receipt.task_id)
    folder.save_receipt(receipt, receipt_markdown(receipt), fingerprint)
    Trace(folder, session.listener).emit(
        EventKind.VERDICT, receipt.summary, verdict=receipt.verdict or outcome(receipt), label=progress_label(receipt)
    )
    return receipt


def amend(receipt: Receipt, session: Session) -> Receipt:
    """Replace a task's stored receipt with a fuller one for the same input."""
    return record(receipt, session, session.run.task(receipt.task_id).fingerprint() or "")


def announce_stored(receipt: Receipt, session: Session) -> Receipt:
    """Tell the display of a receipt from an earlier process. The task's folder stays as it is."""
    if session.listener:
        data = {"verdict": receipt.verdict, "label": progress_label(receipt), "stored": True}
        session.listener(Event(receipt.task_id, time.time(), EventKind.VERDICT, receipt.summary, data))
    return receipt


def finished_receipt(folder: TaskFolder, fingerprint: str, retry_errors: bool) -> Receipt | None:
    """The stored receipt, if it is for this input and running again could not improve on it."""
    receipt = folder.receipt_for(fingerprint)
    if receipt is None or receipt.capped or receipt.verdict in (Verdict.WAITING, Verdict.SKIPPED):
        return None
    if receipt.verdict is Verdict.ERROR and retry_errors:
        return None
    return receipt


def explain_failure(error: Exception, folder: TaskFolder) -> str:
    """The summary for an `error` receipt. A bug of our own also leaves its traceback in the task's folder."""
    if isinstance(error, MendlineError):
        return str(error)
    folder.write("crash.log", text_bytes("".join(traceback.format_exception(error))))
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    return f"Mendline itself failed ({cause}). Report it with {folder.path}/crash.log."


def base_record(contract: Contract) -> BaseRecord:
    base = contract.base
    return BaseRecord(repo=str(base.root), commit=base.head, uncommitted=base.uncommitted, digest=base.digest)


def locate(submission: Submission, session: Session) -> Suspects:
    """Run the workflow only until it has ranked the suspects."""
    ctx = open_task(intake(submission, session.settings), session)
    try:
        return localize(required_reproductions(ctx), ctx).suspects
    except Skipped as skipped:
        raise UsageError(f"{skipped} Name another test.") from None


def open_task(contract: Contract, session: Session) -> TaskContext:
    """The task with its services, for work outside the workflow."""
    folder = session.run.task(contract.task.id)
    trace = Trace(folder, session.listener)
    return _prepare(contract, session, session.asker(contract.task, contract.base, folder, trace), folder, trace)


def open_tests(contract: Contract, session: Session) -> TestExecutor:
    """For work outside the workflow that only runs tests, and so needs no map."""
    folder = session.run.task(contract.task.id)
    trace = Trace(folder, session.listener)
    return _preflight(contract, session, session.asker(contract.task, contract.base, folder, trace), folder, trace)


def ask_for_plan(asker: Asker, values: Mapping[str, object]) -> str:
    [reply] = asker.ask([Question(Request.SETUP, 0, lambda _: values)])
    return reply.text


def _attempt(contract: Contract, session: Session, asker: Asker, folder: TaskFolder, trace: Trace) -> Receipt:
    try:
        if session.halted:
            raise Skipped(f"The run stopped before this task. {session.halted}")
        receipt = _through_workflow(contract, session, asker, folder, trace)
        if asker.capped and not receipt.candidates:
            summary = f"Not attempted, because of {asker.capped}."
            return receipt.model_copy(update={"verdict": Verdict.SKIPPED, "summary": summary})
    except (UsageError, TransientError):
        raise
    except Skipped as skipped:
        verdict, summary = Verdict.SKIPPED, str(skipped)
    except Waiting as waiting:
        verdict, summary = Verdict.WAITING, str(waiting)
    except Exception as error:
        verdict, summary = Verdict.ERROR, explain_failure(error, folder)
        if isinstance(error, FatalProviderError):
            session.halted = summary
    else:
        return receipt
    return Receipt(task_id=contract.task.id, verdict=verdict, summary=summary)


def _through_workflow(contract: Contract, session: Session, asker: Asker, folder: TaskFolder, trace: Trace) -> Receipt:
    try:
        ctx = _prepare(contract, session, asker, folder, trace)
    except SetupError as error:
        task, settings = contract.task, contract.settings
        if isinstance(error, TransientError) or session.mode == "eval" or not may_need_no_tests(task, settings):
            raise
        triage = triage_without_tests(task, session.repomap(contract.base), settings, asker, folder, trace)
        if triage.kind.asks_for_change:
            raise
        return ended_by(triage, Receipt(task_id=task.id, verdict=Verdict.NO_PATCH, summary=""))
    return with_fixing_commit(workflow.run(contract, ctx), ctx)


def _prepare(contract: Contract, session: Session, asker: Asker, folder: TaskFolder, trace: Trace) -> TaskContext:
    task, base, settings = contract.task, contract.base, contract.settings
    executor, repomap = both(lambda: _preflight(contract, session, asker, folder, trace), lambda: session.repomap(base))
    on_repo = session.tasks_by_repo[base.root]
    return TaskContext(task, base, settings, repomap, executor, asker, folder, trace, on_repo, session.mode == "eval")


def _preflight(contract: Contract, session: Session, asker: Asker, folder: TaskFolder, trace: Trace) -> TestExecutor:
    task, settings = contract.task, contract.settings
    trace.stage("preflight")
    red = bool(task.failing or task.failing_checks)
    ask = partial(ask_for_plan, asker) if asker.available and settings.most_calls(Request.SETUP) else None
    prove = partial(preflight, red=red, ask=ask, recipe=contract.recipe, builds=session.builds)
    return prove(contract.base, settings, folder, trace, session.slots)
