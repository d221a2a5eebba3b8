"""`mendline batch`: checks a backlog's tasks before anything is spent, then runs them and writes a summary."""

import difflib
import glob
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mendline.modes.driver import end_in_error, met_only_errors, solve_all, task_threads
from mendline.modes.estimate import Estimate, estimate_task
from mendline.modes.solve import finished_receipt
from mendline.modes.triage.duplicates import close_reports, mark_duplicates
from mendline.report import markup
from mendline.report.markdown import summary_markdown
from mendline.report.summary import strongest_first, totals
from mendline.services.config import load_settings, override
from mendline.services.git.git import find_root
from mendline.services.models.problems import NO_MODEL
from mendline.services.session import Session, default_out
from mendline.services.store.files import json_bytes, text_bytes
from mendline.services.store.manifest import Manifest, changes, describe_run
from mendline.services.store.run import StoredRun, read_run
from mendline.stages.intake.backlog.read import Backlog
from mendline.stages.intake.backlog.tables import Skipped
from mendline.stages.intake.contract import intake
from mendline.stages.intake.submission import Submission
from mendline.stages.preflight.python import project_python
from mendline.values.errors import MendlineError, UsageError
from mendline.values.receipt import Receipt
from mendline.values.settings import Settings, Trait, settings_with
from mendline.values.steps import Step

MODE = "batch"


@dataclass(frozen=True)
class PlannedTask:
    """A task that passed the check. It keeps no tree, because a thousand of those would not fit in memory."""

    submission: Submission
    fingerprint: str
    estimate: Estimate


@dataclass(frozen=True)
class FaultyTask:
    """A task whose input failed the check. It ends in `error` and is not attempted."""

    submission: Submission
    cause: str


@dataclass(frozen=True)
class BatchPlan:
    settings: Settings
    backlog: Backlog
    """All that was read, chosen or not."""
    tasks: tuple[PlannedTask, ...]
    faulty: tuple[FaultyTask, ...]

    @property
    def chosen(self) -> int:
        return len(self.tasks) + len(self.faulty)


def plan_batch(
    backlog: Backlog, repo: Path, flags: Mapping[str, object], only: Sequence[str] = (), limit: int | None = None
) -> BatchPlan:
    """A fault in a row is that task's alone. A fault in the command, such as a bad `repo`, is a `UsageError`."""
    if not (chosen := _chosen(backlog, only)[:limit]):
        raise UsageError(_nothing_to_run(backlog.skipped))
    needs_repo = all(each.repo == repo and each.id not in backlog.faults for each in chosen)
    settings = load_settings(find_root(repo) if needs_repo else _root_if_any(repo), flags)

    def check(submission: Submission) -> PlannedTask | FaultyTask:
        if fault := backlog.faults.get(submission.id):
            return FaultyTask(submission, fault)
        try:
            own = settings if submission.repo == repo else load_settings(submission.repo, flags)
            submission = _with_repository_settings(own, submission, settings)
            contract = intake(submission, settings)
            if "python" in submission.settings:
                project_python(contract.base, contract.settings, os.environ)
        except (MendlineError, OSError, ValueError) as error:
            return FaultyTask(submission, str(error))
        estimate = estimate_task(contract.task.objective, contract.settings, contract.base)
        return PlannedTask(submission, contract.fingerprint, estimate)

    threads = ThreadPoolExecutor(settings.workers)
    try:
        checked = list(threads.map(check, chosen))
    finally:
        threads.shutdown(cancel_futures=True)
    tasks = tuple(each for each in checked if isinstance(each, PlannedTask))
    return BatchPlan(settings, backlog, tasks, tuple(each for each in checked if isinstance(each, FaultyTask)))


def _root_if_any(repo: Path) -> Path | None:
    """When every row names its own repository, the command may be run from anywhere."""
    with suppress(UsageError):
        return find_root(repo)
    return None


def _with_repository_settings(own: Settings, submission: Submission, run: Settings) -> Submission:
    """A row's settings come first, then those of its repository. A row cannot lift a `deny`."""
    names = sorted(settings_with(Trait.PER_REPOSITORY))
    values = {name: getattr(own, name) for name in names if getattr(own, name) != getattr(run, name)}
    values |= submission.settings
    if "deny" in submission.settings:
        values["deny"] = (*override(own, submission.settings, f"task {submission.id!r}").deny, *own.deny)
    return replace(submission, settings=values)


def _chosen(backlog: Backlog, only: Sequence[str]) -> Sequence[Submission]:
    known = {submission.id for submission in backlog.submissions}
    wanted = {
        id if id in known else id.strip().removeprefix("#")
        for ids in only
        for id in ([ids] if ids in known else ids.split(","))
    }
    for id in sorted(wanted - known - {""}):
        if skipped := next((each for each in backlog.skipped if each.id == id), None):
            raise UsageError(f"--only names a task that cannot run. {skipped}")
        near = difflib.get_close_matches(id, known, n=1, cutoff=0)
        raise UsageError(f"--only {id}: there is no such task." + (f" Did you mean {near[0]}?" if near else ""))
    return [submission for submission in backlog.submissions if submission.id in wanted or not only]


def _nothing_to_run(skipped: Sequence[Skipped]) -> str:
    if not skipped:
        return "The backlog holds no issues. Check the file, the folder or the label."
    count = "The one issue was skipped" if len(skipped) == 1 else f"All {len(skipped)} issues were skipped, first"
    return f"There is nothing to run. {count}: {skipped[0]}"


def default_folder(source: str, repo: Path, settings: Settings) -> Path:
    """Named after where the backlog is and not what it holds, so that an edited backlog resumes."""
    place = os.path.abspath(source) if os.path.lexists(source) else source  # noqa: PTH100 - a pipe's link changes
    digest = hashlib.sha256(os.fsencode(f"{place} {repo.resolve()}")).hexdigest()[:6]
    name = re.sub(r"[^A-Za-z0-9]+", "-", Path(place).stem)[:40].strip("-") or MODE
    return default_out(f"{name}-{digest}", settings)


def other_run_note(folder: Path, settings: Settings) -> str | None:
    """Why a default folder starts afresh, if the same backlog was run before."""
    siblings = folder.parent.glob(f"{glob.escape(folder.name.rpartition('-')[0])}-*")
    latest = max(siblings, key=lambda path: path.stat().st_mtime, default=None)
    if folder.exists() or latest is None or (run := _stored_run(latest)) is None:
        return None
    changed = changes(Manifest(mode=run.mode, settings=dict(run.settings)), describe_run(settings, MODE, {}))
    reason = "; ".join(changed) or "a prompt template or a setting has changed"
    return f"This is a new run, apart from {latest}: {reason}."


def still_to_do(plan: BatchPlan, folder: Path, retry_errors: bool) -> list[PlannedTask]:
    run = _stored_run(folder)
    stored = {task.task_id: task for task in run.tasks} if run else {}
    retry_errors = retry_errors or met_only_errors(stored.values())
    return [
        task
        for task in plan.tasks
        if task.submission.id not in stored
        or not finished_receipt(stored[task.submission.id], task.fingerprint, retry_errors)
    ]


def require_model(plan: BatchPlan) -> None:
    settings = plan.settings
    if plan.tasks and not (settings.has_replies or any(task.submission.patches for task in plan.tasks)):
        raise UsageError(NO_MODEL)


def run_batch(plan: BatchPlan, session: Session, retry_errors: bool) -> list[Receipt]:
    """The chosen tasks' receipts. The folder's summary also has those of the backlog's tasks that ran earlier."""
    receipts = [end_in_error(task.submission, task.cause, session) for task in plan.faulty]
    submissions, finds_duplicates = [task.submission for task in plan.tasks], session.settings.on(Step.DUPLICATES)
    similar = close_reports(submissions) if finds_duplicates else {}
    solved = solve_all(submissions, session, retry_errors=retry_errors, similar=similar)
    others = {each.id for each in plan.backlog.submissions} - {each.task_id for each in (*receipts, *solved)}
    earlier = [receipt for task in session.run.tasks if task.task_id in others and (receipt := task.receipt())]
    if finds_duplicates:
        with task_threads(session, 1) as threads:
            solved = threads.submit(mark_duplicates, submissions, solved, earlier, session).result()
    receipts += solved
    everything = [*receipts, *earlier]
    session.run.write("summary.json", json_bytes(summary(plan, everything, session.run.path)) + b"\n")
    session.run.write("summary.md", text_bytes(summary_markdown(everything) + _skipped_section(plan)))
    return receipts


def summary(plan: BatchPlan, receipts: Sequence[Receipt], folder: Path) -> dict[str, object]:
    tasks = [receipt.model_dump(mode="json") for receipt in strongest_first(receipts)]
    return {"tasks": tasks, **totals(receipts), "run": str(folder), "input": input_summary(plan)}


def input_summary(plan: BatchPlan) -> dict[str, object]:
    backlog = plan.backlog
    return {
        "read": len(backlog.submissions),
        "skipped": list(map(asdict, backlog.skipped)),
        "errors": [{"id": task.submission.id, "reason": task.cause} for task in plan.faulty],
        "notes": backlog.notes,
    }


def _skipped_section(plan: BatchPlan) -> str:
    rows = [(skipped.id or "", skipped.place, skipped.reason) for skipped in plan.backlog.skipped]
    return f"\n{markup.section('Skipped input', markup.table(('Task', 'Where', 'Why'), rows))}\n" if rows else ""


def _stored_run(folder: Path) -> StoredRun | None:
    try:
        return read_run(folder)
    except UsageError:
        return None
