"""`mendline publish`: one draft pull request for each task that has a patch. Running it twice changes nothing."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from mendline.modes.change.proposal import Proposal, proposals
from mendline.modes.nightly.outcome import EARLIER_RECEIPT, NIGHT_FILE
from mendline.modes.publish.issues import Issues
from mendline.modes.publish.publisher import Action, Options, Published, Publisher, usual_branch
from mendline.modes.publish.remote import Remote
from mendline.report.summary import strongest_first
from mendline.services.git.commits import NotCommittable
from mendline.services.git.git import GitError, find_root
from mendline.services.github.client import GitHubError, connect, find_token
from mendline.services.github.pulls import Pulls, ReviewComment
from mendline.services.store.files import read_if_present
from mendline.services.store.run import StoredRun, read_run
from mendline.services.store.task import TaskFolder
from mendline.values.errors import MendlineError, UsageError, Waiting
from mendline.values.formats import json_object
from mendline.values.receipt import Receipt, Verdict

_NIGHTLY = "nightly"
_UNSEEN = "A dry run with no token, which could not see what GitHub has already."


def publish(path: Path, options: Options) -> Iterator[Published]:
    """A task that cannot be published does not stop the others. With nothing to publish, no token is needed."""
    run = read_run(path)
    every = _read_proposals(run)
    has_work = any(not _why_skipped(each, options) or _replies(each, options) for each in every)
    if has_work and not options.dry_run and not find_token():
        raise UsageError("Publishing needs a token that may write contents and pull requests. Set GITHUB_TOKEN.")
    with ExitStack() as stack:
        publisher = cache(lambda: stack.enter_context(_publisher(run, options)))
        if has_work and find_token():
            publisher()  # a wrong remote or address is the command's fault, and no task's
        for proposal in every:
            first = _pull_request(proposal, publisher, options)
            shared = replace(first, action=Action.DUPLICATE, reason=f"It duplicates {first.task_id}.")
            results = [first, *(replace(shared, task_id=each.task_id) for each in proposal.duplicates)]
            for receipt, result in zip(proposal.receipts, results, strict=True):
                is_due = receipt in _replies(proposal, options)
                yield _reply(receipt, proposal.receipt, result, publisher, options) if is_due else result


def review_comments(run: StoredRun, task_id: str, options: Options) -> list[ReviewComment]:
    """What people with write access said on the task's pull request."""
    owners = (each for each in _read_proposals(run) if any(r.task_id == task_id for r in each.receipts))
    with _publisher(run, options) as publisher:
        proposal = next(owners, None)
        if not proposal or not (pull := publisher.find(proposal)[1]):
            raise UsageError(f"Task {task_id} has no pull request. Publish it first, or give the feedback as text.")
        return publisher.pulls.review_comments(pull.number)


@contextmanager
def _publisher(run: StoredRun, options: Options) -> Iterator[Publisher]:
    remote = Remote(find_root(options.repo), options.remote, find_token())
    address = remote.address(options.github)
    with connect() as github:
        yield Publisher(remote, Pulls(github, address), Issues(github, address), options, run.mode == _NIGHTLY)


def _pull_request(proposal: Proposal, publisher: Callable[[], Publisher], options: Options) -> Published:
    id, branch = proposal.receipt.task_id, usual_branch(proposal)
    if reason := _why_skipped(proposal, options):
        return Published(id, Action.SKIPPED, reason)
    opened = None
    try:
        opened = publisher()
        return opened.publish(proposal)
    except Waiting as waiting:
        return Published(id, Action.WAITING, str(waiting), branch)
    except NotCommittable as error:
        return Published(id, Action.FAILED, _by_hand(error, find_root(options.repo), proposal), branch)
    except MendlineError as error:
        if not find_token() and (not opened or isinstance(error, GitHubError | GitError)):
            return Published(id, Action.OPENED, f"{_UNSEEN} {error}", branch)
        return Published(id, Action.FAILED, str(error), branch)


def _replies(proposal: Proposal, options: Options) -> list[Receipt]:
    return [each for each in proposal.receipts if options.replies and each.triage and each.triage.reply]


def _reply(
    receipt: Receipt, first: Receipt, result: Published, publisher: Callable[[], Publisher], options: Options
) -> Published:
    """`result` with what became of the draft reply. A task that has a pull request keeps its action.

    `first` is the task itself, or the one whose branch it shares.
    """

    def noted(sentence: str, action: Action = result.action, url: str | None = None) -> Published:
        if result.action is Action.SKIPPED or action is Action.FAILED:
            return replace(result, action=action, reason=sentence, url=url)
        return replace(result, reason=f"{result.reason} {sentence}".strip())

    assert receipt.triage
    try:
        issues = publisher().issues
        if not (number := issues.number_of(receipt)):
            return noted("Its reply is not posted, because the task is not known to be an issue of this repository.")
        if reason := issues.why_no_reply(number, receipt.triage):
            return noted(reason, Action.UNCHANGED)
        if options.dry_run:
            return noted("A dry run: its reply was not posted.", Action.REPLIED)
        original = issues.number_of(first) if receipt.duplicate_of == first.task_id else None
        return noted("Its reply was posted.", Action.REPLIED, issues.reply(number, receipt.triage, original))
    except MendlineError as error:
        return noted(str(error), Action.FAILED) if find_token() else noted(_UNSEEN, Action.REPLIED)


def _by_hand(error: NotCommittable, root: Path, proposal: Proposal) -> str:
    if proposal.is_carried:
        return f"{error} Apply the `patch` of {proposal.folder.path / EARLIER_RECEIPT} by hand, with git apply."
    return error.explained(root, proposal.folder.path / "patch.diff")


def _why_skipped(proposal: Proposal, options: Options) -> str:
    receipt = proposal.receipt
    if not receipt.patch:
        hint = " --replies posts its draft reply." if receipt.triage and receipt.triage.reply else ""
        return f"There is no patch to publish. {receipt.summary}{hint}"
    reviewed = options.needs_review or (options.update_tests and receipt.broken_tests)
    if not (receipt.is_fix or (reviewed and receipt.verdict is Verdict.NEEDS_REVIEW)):
        return f"Only accepted and plausible patches are published by default, and this one is {receipt.verdict}."
    return proposal.lacks_confidence(options.min_confidence)


class _Listed(BaseModel):
    tasks: list[Receipt]


def _read_proposals(run: StoredRun) -> list[Proposal]:
    """Of a nightly run, the tasks of the last night only: a folder that was used before may hold older ones as well."""
    folders = {task.task_id: task for task in run.tasks}
    if run.mode in ("fix", "batch"):
        return proposals(strongest_first(run.receipts), folders)
    if run.mode != _NIGHTLY:
        raise UsageError(f"{run.path} holds a `{run.mode}` run. Give the folder of a fix, batch or nightly run.")
    try:
        receipts = _Listed.model_validate(json_object(read_if_present(run.path / NIGHT_FILE))).tasks
        return [_of_night(each, folders.get(each.task_id) or TaskFolder(run.path, each.task_id)) for each in receipts]
    except ValidationError:
        raise UsageError(
            f"{run.path} is unfinished or damaged. Run the same `mendline nightly` command again."
        ) from None


def _of_night(receipt: Receipt, folder: TaskFolder) -> Proposal:
    if receipt.cause and receipt.cause.earlier_verdict:
        return Proposal(Receipt.model_validate(json_object(folder.read(EARLIER_RECEIPT))), folder, is_carried=True)
    return Proposal(receipt, folder)
