"""Runs many tasks through the workflow at once, and picks up where an earlier process stopped."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from mendline.modes.estimate import estimate_task
from mendline.modes.rounds import through_rounds
from mendline.modes.solve import amend, announce_stored, explain_failure, finished_receipt, record, solve
from mendline.services.sandbox.processes import job_threads
from mendline.services.session import Session
from mendline.services.store.task import TaskFolder
from mendline.stages.intake.contract import Contract, intake
from mendline.stages.intake.submission import Submission
from mendline.stages.repair.borrowed import lent_patch
from mendline.values.errors import Waiting
from mendline.values.receipt import Receipt, Spend, Verdict
from mendline.values.settings import Settings
from mendline.values.task import GivenPatch, Task

After = Callable[[Submission, Receipt], Receipt]
"""Runs on a task's thread once its receipt is stored, and may store and return a fuller one."""
Earlier = Mapping[str, Future[Receipt]]
"""By id, the tasks that have been started."""


def solve_all(
    submissions: Sequence[Submission],
    session: Session,
    after: After | None = None,
    *,
    retry_errors: bool = True,
    similar: Mapping[str, str] = {},
) -> list[Receipt]:
    """A receipt for each submission, in the same order. Tasks that an earlier process finished are not run again.

    `similar` names, for a task, an earlier one whose patch it tries before it pays for its own.
    """
    session.tasks_by_repo.update(submission.repo.resolve() for submission in submissions)
    retry_errors = retry_errors or met_only_errors(session.run.tasks)

    def one(submission: Submission, earlier: Earlier) -> Receipt:
        borrow = partial(_patch_of, first, earlier, session) if (first := similar.get(submission.id)) else None
        receipt = _stored_or_solved(submission, session, retry_errors, borrow)
        return after(submission, receipt) if after else receipt

    receipts: dict[int, Receipt] = {}

    def unfinished() -> list[int]:
        return [n for n in range(len(submissions)) if n not in receipts or receipts[n].verdict is Verdict.WAITING]

    def one_round() -> None:
        places = unfinished()
        receipts.update(zip(places, _run_in_order(one, [submissions[n] for n in places], session), strict=True))

    through_rounds(session, one_round, lambda _: bool(unfinished()))
    return list(receipts.values())


def end_in_error(submission: Submission, cause: str, session: Session) -> Receipt:
    """For a task that the workflow could not take. The next run tries it again."""
    return record(_bare_receipt(Task(submission.id, submission.text), Verdict.ERROR, cause), session)


def met_only_errors(folders: Iterable[TaskFolder]) -> bool:
    """Whether every receipt is an error. Such a run may go on with other settings, so its errors are tried again."""
    return all(receipt.verdict is Verdict.ERROR for folder in folders if (receipt := folder.receipt()))


def task_threads(session: Session, count: int) -> AbstractContextManager[ThreadPoolExecutor]:
    """Threads whose test runs and model calls all end on Ctrl-C."""
    return job_threads(count, session.gateway.stop)


def _run_in_order(
    work: Callable[[Submission, Earlier], Receipt], submissions: Sequence[Submission], session: Session
) -> list[Receipt]:
    """Tasks start in the backlog's order, so a cap goes to the first. What no receipt could record ends the run."""
    settings, pacer = session.settings, Pacer(session.settings)
    # Enough tasks to fill both the call slots and the test slots. Only these hold a tree and a map in memory.
    most = settings.workers + settings.max_calls
    futures: list[Future[Receipt]] = []
    started: dict[str, Future[Receipt]] = {}
    running: set[Future[Receipt]] = set()

    def is_full(guess: Spend) -> bool:
        return len(running) >= most or not pacer.has_room(len(running) + 1, session.gateway.spend, guess)

    def wait_for_one() -> None:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            running.remove(future)
            pacer.learn(future.result())

    with task_threads(session, most) as threads:
        for submission in submissions:
            guess = estimate_task(submission.text, settings).usual
            while running and is_full(guess):
                wait_for_one()
            futures.append(threads.submit(work, submission, started))
            started[submission.id] = futures[-1]
            running.add(futures[-1])
        while running:
            wait_for_one()
    return [future.result() for future in futures]


def _patch_of(id: str, earlier: Earlier, session: Session) -> GivenPatch | None:
    """The task's patch once it has ended, if that is a fix."""
    receipt = earlier[id].result() if id in earlier else session.run.task(id).receipt()
    if receipt and receipt.verdict is Verdict.WAITING:
        raise Waiting(f"It will first try the patch of {id}, whose report is similar. {receipt.summary}")
    return lent_patch(receipt) if receipt else None


def _stored_or_solved(
    submission: Submission, session: Session, retry_errors: bool, borrow: Callable[[], GivenPatch | None] | None
) -> Receipt:
    folder = session.run.task(submission.id)
    try:
        contract = intake(submission, session.settings)
        if receipt := finished_receipt(folder, contract.fingerprint, retry_errors):
            return announce_stored(receipt, session)
        return _attempt(replace(contract, borrow=borrow), folder, session)
    except Exception as error:
        return end_in_error(submission, explain_failure(error, folder), session)


def _attempt(contract: Contract, folder: TaskFolder, session: Session) -> Receipt:
    if session.halted:
        return _skip(contract, folder, session, f"The run stopped before this task. {session.halted}")
    # Stored replies and given patches cost nothing, so a task that has some can finish with the evidence in hand.
    if (cap := session.gateway.capped) and not (contract.task.patches or folder.replies.records()):
        return _skip(contract, folder, session, f"Not attempted: {cap} was reached.", cap)
    earlier = folder.receipt_for(contract.fingerprint)
    receipt = solve(contract, session)
    if earlier:
        # A resumed task repeats its stored work in no time, so the last pass alone would make it look fast.
        receipt = receipt.model_copy(update={"seconds": round(earlier.seconds + receipt.seconds, 2)})
        amend(receipt, session)
    if session.halted and receipt.verdict is Verdict.ERROR:
        return record(receipt, session)  # with no fingerprint: once the key is mended, the same command goes on
    return receipt


def _skip(contract: Contract, folder: TaskFolder, session: Session, why: str, cap: str | None = None) -> Receipt:
    earlier = folder.receipt_for(contract.fingerprint)
    if earlier and earlier.patch:
        return announce_stored(earlier, session)
    return record(_bare_receipt(contract.task, Verdict.SKIPPED, why, cap), session)


def _bare_receipt(task: Task, verdict: Verdict, summary: str, cap: str | None = None) -> Receipt:
    return Receipt(
        task_id=task.id, title=task.title, objective=task.objective, verdict=verdict, summary=summary, capped=cap
    )


def exit_code(receipts: Iterable[Receipt]) -> int:
    """For `batch` and `eval`: an error counts before a wait, and every other verdict is a run that did its job."""
    verdicts = {receipt.verdict for receipt in receipts}
    return next((verdict.exit_code for verdict in (Verdict.ERROR, Verdict.WAITING) if verdict in verdicts), 0)


class Pacer:
    """Starts no more tasks at once than the run's caps can finish, so a cap is not spent on half-finished tasks."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._finished = 0
        self._their_cost = Spend()

    def learn(self, receipt: Receipt) -> None:
        if receipt.cost.calls and receipt.verdict not in (Verdict.WAITING, Verdict.ERROR) and not receipt.capped:
            self._finished += 1
            self._their_cost += receipt.cost

    def has_room(self, tasks: int, spent: Spend, guess: Spend) -> bool:
        """Whether so many more tasks fit. `guess` is one task's cost, until a finished one has shown the true cost."""
        sample, size = (self._their_cost, self._finished) if self._finished else (guess, 1)
        needs = (
            ((spent.usd or 0) + tasks * (sample.usd or 0) / size, self._settings.max_cost),
            (spent.tokens + tasks * sample.tokens / size, self._settings.max_tokens),
        )
        return all(cap is None or needed <= cap for needed, cap in needs)
