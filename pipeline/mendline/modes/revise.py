"""`mendline revise`: a new round of repair, from a task's winner, its evidence and the maintainer's feedback.

The round is a run of its own inside the task's folder. The task's receipt is replaced only if the round ends well.
"""

import hashlib
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mendline.modes.change.proposal import Proposal
from mendline.modes.change.recheck import Reopened
from mendline.modes.fix import fix
from mendline.report.markdown import receipt_markdown
from mendline.report.wording import outcome
from mendline.services.git.snapshot import at_commit, snapshot
from mendline.services.github.pulls import ReviewComment
from mendline.services.models.problems import NO_MODEL
from mendline.services.store.files import text_bytes
from mendline.services.store.run import StoredRun
from mendline.stages.intake.issue import checked
from mendline.stages.intake.submission import Submission
from mendline.values.errors import UsageError
from mendline.values.events import Listener
from mendline.values.receipt import Receipt, Revision, Spend, Verdict
from mendline.values.settings import Settings
from mendline.values.task import Origin
from mendline.values.text import clip, some

_REPORT_TOKENS, _PATCH_TOKENS, _FEEDBACK_TOKENS = 3500, 2500, 1800
_HUNK_LINES = 4


@dataclass(frozen=True)
class Revised:
    receipt: Receipt
    folder: Path
    refusal: str = ""
    """Why the earlier patch stands. If empty, `receipt` is now the task's own."""


def task_to_revise(run: StoredRun, task_id: str | None) -> Proposal:
    """The task with this id, or the one that it duplicates. A run with one patch needs no id."""
    tasks = {each.task_id: Proposal(receipt, each) for each in run.tasks if (receipt := each.receipt())}
    patched = [id for id, each in tasks.items() if each.receipt.patch and not each.receipt.duplicate_of]
    if not patched:
        raise UsageError(f"{run.path} holds no patch to revise. Make one with mendline fix.")
    if run.mode not in ("fix", "batch"):
        raise UsageError(f"{run.path} is a run of {run.mode}. Only the patches of fix and batch can be revised.")
    if task_id is None and len(patched) > 1:
        raise UsageError(f"{run.path} holds several patches. Choose one with --task: {some(patched, 10)}.")
    chosen = tasks.get(task_id or patched[0])
    if not chosen or (id := chosen.receipt.duplicate_of or chosen.receipt.task_id) not in patched:
        raise UsageError(f"{run.path} has no patch for {task_id!r}. Give --task one of: {some(patched, 10)}.")
    return tasks[id]


def new_comments(comments: Iterable[ReviewComment], receipt: Receipt) -> str:
    """The review comments that no earlier revision has answered, as one text."""
    texts = (_comment_text(comment) for comment in comments)
    return "\n\n".join(text for text in texts if not any(text in each.feedback for each in receipt.revisions))


def revise(
    task: Proposal, feedback: str, repo: Path | None, flags: Mapping[str, object], listener: Listener | None
) -> Revised:
    """Giving the latest feedback again changes nothing, so the command is safe to repeat."""
    before, feedback = task.receipt, checked(feedback, "The feedback")
    if before.revisions and before.revisions[-1].feedback == feedback:
        return Revised(before, task.folder.path)
    revisions = (*before.revisions, Revision(feedback=feedback, previous_patch=before.patch or ""))
    submission, settings = _reopened(task, repo, flags)
    generated = tuple(each.path for each in before.reproductions if each.origin is Origin.GENERATED)
    submission = replace(submission, text=_objective(before, revisions), generated=generated)
    digest = hashlib.sha256(text_bytes(ascii((revisions, settings.model)))).hexdigest()[:8]
    after, folder = fix(submission, settings, task.folder.path / f"revision-{len(revisions)}-{digest}", listener)
    if refusal := _refusal(after, before):
        return Revised(after, folder, refusal)
    return Revised(_adopt(task, after.model_copy(update={"revisions": revisions}), folder), task.folder.path)


def _adopt(task: Proposal, after: Receipt, folder: Path) -> Receipt:
    """Makes the receipt of the round in `folder` the task's own, with the cost of all rounds."""
    before = task.receipt
    stages = sorted({*before.cost_by_stage, *after.cost_by_stage})
    spent = {s: before.cost_by_stage.get(s, Spend()) + after.cost_by_stage.get(s, Spend()) for s in stages}
    if (folder / "reproductions").is_dir():
        shutil.copytree(folder / "reproductions", task.folder.path / "reproductions", dirs_exist_ok=True)
    command = (after.repeat_command or "").replace(f"/{folder.parent.name}/{folder.name}/", "/")
    kept = {name: getattr(before, name) for name in ("title", "objective", "issue", "base")}
    # A draft reply speaks of the patch, so it is this round's.
    reply = after.triage.reply if after.triage else ""
    kept["triage"] = before.triage and before.triage.model_copy(update={"reply": reply})
    total = {"cost": before.cost + after.cost, "cost_by_stage": spent}
    receipt = after.model_copy(update={**kept, **total, "repeat_command": command})
    # With the old fingerprint, running the first command again keeps the revision.
    task.folder.save_receipt(receipt, receipt_markdown(receipt), task.folder.fingerprint() or "")
    return receipt


def _objective(receipt: Receipt, revisions: Sequence[Revision]) -> str:
    """The report with the review, which every step then reads as a part of what is asked. It holds no test result."""
    asked = "\n\n".join(each.feedback for each in revisions)
    return (
        f"{clip(receipt.objective, _REPORT_TOKENS)}\n\n## The patch under review\n\n"
        f"This patch was proposed. It is not applied to the code.\n\n{clip(receipt.patch or '', _PATCH_TOKENS)}\n"
        "## The maintainer's review\n\n"
        "The fix must also do what the maintainer asks here, and should otherwise stay like that patch. Where the "
        f"requests differ from the report or from each other, the last one holds.\n\n{clip(asked, _FEEDBACK_TOKENS)}"
    )


def _refusal(after: Receipt, before: Receipt) -> str:
    """Why the round does not replace the earlier patch, or nothing if it does."""
    if after.patch == before.patch:
        return "The model gave the same patch again."
    is_as_good = after.is_fix or (after.verdict is before.verdict and after.verdict is not Verdict.REJECTED)
    return "" if after.patch and is_as_good else f"The revision is {outcome(after)}, so the earlier patch stands."


def _reopened(task: Proposal, repo: Path | None, flags: Mapping[str, object]) -> tuple[Submission, Settings]:
    """The task on the code that its run saw."""
    base = task.receipt.base
    if not (base and task.receipt.repeat_command):
        raise UsageError(f"The receipt in {task.folder.path} does not say how it was tested. Run the task again.")
    checkout = snapshot(repo or Path(base.repo))
    if base.uncommitted and checkout.head != base.commit:
        raise UsageError("The run saw uncommitted changes, and HEAD has moved since. Run the task again.")
    tree = checkout if base.uncommitted else at_commit(checkout, base.commit)
    submission, settings = Reopened(task, tree, flags).inputs({})
    if not settings.has_replies:
        earlier = f" The run used {task.receipt.model}." if task.receipt.model else ""
        raise UsageError(f"{NO_MODEL}{earlier}")
    return replace(submission, commit=None if base.uncommitted else base.commit), settings


def _comment_text(comment: ReviewComment) -> str:
    if not comment.path:
        return comment.body.strip()
    quoted = "".join(f"> {line}\n" for line in comment.hunk.splitlines()[-_HUNK_LINES:])
    return f"{comment.body.strip()}\n\nThat is about {comment.path}:\n{quoted}".strip()
