"""Repairs one issue, for `mendline fix` and `mendline.fix`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mendline.modes.driver import task_threads
from mendline.modes.rounds import solve_through_rounds
from mendline.modes.solve import amend, announce_stored, base_record, finished_receipt
from mendline.services.models.problems import NO_MODEL
from mendline.services.session import Session, default_out, open_session
from mendline.services.store.model_names import models_named
from mendline.stages.intake.contract import Contract, intake
from mendline.stages.intake.issue import Issue, checked, read_issue
from mendline.stages.intake.submission import Submission
from mendline.values.errors import UsageError
from mendline.values.events import Listener
from mendline.values.receipt import Receipt, ReplySource
from mendline.values.settings import Settings
from mendline.values.task import GivenPatch


def fix(
    submission: Submission, settings: Settings, out: Path | None, listener: Listener | None
) -> tuple[Receipt, Path]:
    """Return the receipt and the task's folder."""
    # The run folder does not exist yet, so the snapshot cannot find it by its marker.
    contract = intake(replace(submission, hide=(*submission.hide, out or Path(".mendline"))), settings)
    if not (settings.has_replies or submission.patches):
        raise UsageError(NO_MODEL)
    with open_session(settings, out or _run_folder(submission, settings), "fix", listener) as session:
        with task_threads(session, 1) as threads:
            receipt = threads.submit(_stored_or_solved, contract, session).result()
        return receipt, session.run.task(receipt.task_id).path


def _stored_or_solved(contract: Contract, session: Session) -> Receipt:
    """A finished run keeps its receipt: after an upgrade its prompts may differ, and would be paid for again.

    A run with no model costs nothing, so it is always checked afresh.
    """
    folder = session.run.task(contract.task.id)
    receipt = finished_receipt(folder, contract.fingerprint, retry_errors=True)
    if not (receipt and session.settings.has_replies) or _edited_since(folder.finished_at, session.settings):
        return solve_through_rounds(contract, session)
    if receipt.base != (base := base_record(contract)):
        # The same files may have been committed since.
        return amend(receipt.model_copy(update={"base": base}), session)
    return announce_stored(receipt, session)


def _edited_since(moment: float, settings: Settings) -> bool:
    """Whether a rule file or a replayed reply is newer. They decide the result, and no fingerprint covers them."""
    replays = [name.folder for name in models_named(settings) if name.source is ReplySource.REPLAYED]
    places = [*settings.rules, *replays]
    paths = (path for place in places for path in (place, *place.rglob("*")))
    return any(path.exists() and path.stat().st_mtime > moment for path in paths)


def _run_folder(submission: Submission, settings: Settings) -> Path:
    return default_out(submission.id, settings, submission.repo.resolve(), submission.commit, submission.text)


def submission_for(
    source: str | None,
    *,
    text: str | None = None,
    repo: Path,
    commit: str | None,
    accept: Sequence[str],
    accept_tests: Sequence[str],
    accept_cmds: Sequence[str],
    failing: Sequence[str],
    failing_checks: Sequence[str],
    repro: Sequence[str],
    patches: Sequence[Path],
) -> Submission:
    issue = _issue(source, text, [*failing, *failing_checks])
    return Submission(
        issue.id,
        issue.text,
        repo,
        commit,
        accept=tuple(accept),
        accept_tests=tuple(accept_tests),
        accept_cmds=tuple(accept_cmds),
        hide=(*filter(None, [issue.path]), *patches),
        failing=tuple(failing),
        failing_checks=tuple(failing_checks),
        repro=tuple(repro),
        patches=tuple(map(_read_patch, patches)),
        issue=issue.ref,
    )


def _issue(source: str | None, text: str | None, failures: Sequence[str]) -> Issue:
    if source is not None and text is not None:
        raise UsageError("Both an issue and its text were given. Give one of them.")
    if source is not None:
        return read_issue(source)
    if text is None and not failures:
        raise UsageError("There is nothing to fix. Give an issue (a file, - or a GitHub URL), or --failing TEST.")
    listed = "".join(f"\n- {name}" for name in failures)
    return Issue(
        "issue", checked(f"Change the code so that these pass:\n{listed}" if text is None else text, "The issue")
    )


def _read_patch(path: Path) -> GivenPatch:
    try:
        return GivenPatch(path.name, path.read_bytes(), note=f"from {path.name}")
    except OSError as error:
        raise UsageError(f"--patch {path}: {error.strerror}. Give a file that holds a unified diff.") from None
