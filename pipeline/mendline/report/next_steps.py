"""What a maintainer should do about each task of a run, and which patches cannot both be merged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from mendline.report.summary import strongest_first, with_duplicates
from mendline.services.git.diffs import DiffEdit, DiffError, diff_edits
from mendline.services.store.files import text_bytes
from mendline.values.receipt import Confidence, Receipt, Verdict


class Todo(StrEnum):
    """In the order in which they are shown. The value is the heading."""

    MERGE = "Merge"
    REVIEW = "Review"
    ANSWER = "Answer"
    CLOSE = "Close as a duplicate"
    BY_HAND = "Look at by hand"
    RUN_AGAIN = "Run again"


@dataclass(frozen=True)
class Item:
    receipt: Receipt
    duplicates: tuple[str, ...] = ()
    conflicts_with: tuple[str, ...] = ()


def next_steps(receipts: Sequence[Receipt]) -> dict[Todo, list[Item]]:
    """Only what has tasks is listed, the strongest evidence first."""
    groups = with_duplicates(strongest_first(receipts))
    mergeable = [first for first, *_ in groups if todo(first) in (Todo.MERGE, Todo.REVIEW)]
    steps: dict[Todo, list[Item]] = {each: [] for each in Todo}
    for first, *rest in groups:
        rivals = mergeable if todo(first) in (Todo.MERGE, Todo.REVIEW) else []
        conflicts = tuple(other.task_id for other in rivals if other is not first and _conflict(first, other))
        steps[todo(first)].append(Item(first, tuple(each.task_id for each in rest), conflicts))
        steps[Todo.CLOSE] += map(Item, rest)
    return {each: items for each, items in steps.items() if items}


def todo(receipt: Receipt) -> Todo:
    if receipt.duplicate_of:
        return Todo.CLOSE
    if receipt.verdict in (Verdict.WAITING, Verdict.ERROR) or (receipt.capped and not receipt.patch):
        return Todo.RUN_AGAIN
    if not receipt.patch or receipt.verdict is Verdict.REJECTED:
        return Todo.ANSWER if receipt.triage and not receipt.triage.kind.asks_for_change else Todo.BY_HAND
    is_shown = receipt.is_fix and receipt.confidence is not Confidence.LOW
    return Todo.MERGE if is_shown else Todo.REVIEW


def _conflict(one: Receipt, other: Receipt) -> bool:
    """As in a merge by git: different edits that meet."""
    if one.base and other.base and (one.base.repo, one.base.commit) != (other.base.repo, other.base.commit):
        return False
    return any(a != b for a, b in meeting_edits(one.patch or "", other.patch or ""))


def meeting_edits(one: str, other: str) -> Iterator[tuple[DiffEdit, DiffEdit]]:
    """The pairs of edits in two diffs that are on the same lines, or on lines with none between them."""
    ours, theirs = _edits(one), _edits(other)
    pairs = ((a, b) for path in ours.keys() & theirs.keys() for a in ours[path] for b in theirs[path])
    return ((a, b) for a, b in pairs if a.lines.start <= b.lines.stop and b.lines.start <= a.lines.stop)


@cache
def _edits(diff: str) -> dict[str, list[DiffEdit]]:
    try:
        return diff_edits(text_bytes(diff))
    except DiffError:
        return {}
