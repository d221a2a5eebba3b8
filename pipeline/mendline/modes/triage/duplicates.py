"""Finds a backlog's duplicates. One task duplicates another if the other's patch fixes its reproductions.

Where two reports are close in wording, the later task tries the earlier one's patch before it pays for its own
(`stages/repair/borrowed.py`). The rest are found once all tasks have ended, among those that change the same code.
The oldest report of a group is its original. If only a newer report's patch fixes them all, the oldest takes it.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mendline.modes.solve import amend, record, solve
from mendline.modes.triage.proofs import Proofs
from mendline.report.next_steps import meeting_edits
from mendline.services.repomap.meaning import closeness
from mendline.services.session import Session
from mendline.stages.intake.submission import Submission
from mendline.stages.repair.borrowed import BORROWED, lent_patch
from mendline.values.errors import MendlineError
from mendline.values.receipt import Receipt, Verdict
from mendline.values.triage import Kind, Triage, duplicate

_CLOSE = 0.3
_COMPARED_AT_ONCE = 200
_MOST_TRIED = 3
_NUMBERED = re.compile(r"(?:[A-Za-z]+-)?([0-9]{1,18})")


def close_reports(submissions: Sequence[Submission]) -> dict[str, str]:
    """For each task whose text is close to an earlier one's on the same code, the id of that earlier task."""
    groups = defaultdict[object, list[Submission]](list)
    for each in submissions:
        groups[each.repo.resolve(), each.commit].append(each)
    earlier: dict[str, str] = {}
    for group in groups.values():
        for start in range(0, len(group), _COMPARED_AT_ONCE):
            part = group[start : start + _COMPARED_AT_ONCE]
            for index, row in enumerate(closeness([each.text for each in part])):
                firsts = [n for n in range(index) if row[n] >= _CLOSE and part[n].id not in earlier]
                if firsts and not _has_own_judges(part[index]):
                    earlier[part[index].id] = part[max(firsts, key=row.__getitem__)].id
    return earlier


def mark_duplicates(
    submissions: Sequence[Submission], receipts: Sequence[Receipt], others: Sequence[Receipt], session: Session
) -> list[Receipt]:
    """The submissions' receipts, with each duplicate marked and stored. `others` are from the rest of the backlog."""
    backlog = _Backlog(submissions, [*others, *receipts], session)
    ended = oldest_first([each for each in receipts if each.verdict is not Verdict.WAITING])
    # Groups form first, so that a wider patch must fix all of one. An original whose duplicates then move to an
    # older task can follow them only in a second pass.
    steps = (
        (partial(backlog.mark, among_older=True), ended[::-1]),
        (backlog.take_wider_patch, ended),
        (backlog.mark, 2 * ended[::-1]),
    )
    for step, ids in steps:
        for id in ids:
            # A task that cannot be opened or tested again keeps the receipt that it has.
            with suppress(MendlineError):
                step(id)
    return [backlog.receipts[submission.id] for submission in submissions]


def oldest_first(receipts: Sequence[Receipt]) -> list[str]:
    """The tasks' ids by their trackers' numbers, since many exports start with the newest. Any others follow."""

    def age(receipt: Receipt) -> tuple[bool, int]:
        numbered = _NUMBERED.fullmatch(str(receipt.issue.number) if receipt.issue else receipt.task_id)
        return not numbered, int(numbered[1]) if numbered else 0

    return [receipt.task_id for receipt in sorted(receipts, key=age)]


class _Backlog:
    """The receipts as they stand, with the tasks whose patches change each file, and each task's duplicates."""

    def __init__(self, submissions: Sequence[Submission], receipts: Sequence[Receipt], session: Session) -> None:
        self.receipts: dict[str, Receipt] = {}
        self._session = session
        self._submissions = {each.id: each for each in submissions}
        self._place = {id: place for place, id in enumerate(oldest_first(receipts))}
        self._changing = defaultdict[str, set[str]](set)
        self._duplicates = defaultdict[str | None, set[str]](set)
        for receipt in receipts:
            self._keep(receipt)

    def take_wider_patch(self, id: str) -> None:
        """Gives the task a newer report's patch, if that fixes both reports and its own patch does not."""
        receipt = self.receipts[id]
        if receipt.capped or receipt.duplicate_of:
            return
        newer = (each for each in self._rivals(receipt) if self._is_newer(each, receipt))
        usable = (e for e in newer if e.is_fix and e.patch != receipt.patch and e.task_id in self._submissions)
        proofs = self._proofs(id)
        for other in self._fixing(id, proofs, usable):
            if receipt.is_fix and self._proofs(other.task_id).is_fixed_by(receipt):
                continue
            serves_all = all(
                e in self._submissions and self._proofs(e).is_fixed_by(other) for e in self._duplicates[id]
            )
            if serves_all and proofs.remembered("taken", other, partial(self._take, id, other, proofs)):
                return

    def mark(self, id: str, among_older: bool = False) -> None:
        """Call it for the newest task first, so that of several that fix each other, the oldest is left."""
        receipt = self.receipts[id]
        if self._duplicates[id] or (among_older and receipt.duplicate_of):
            return
        rivals = [each for each in self._rivals(receipt) if not (among_older and self._is_newer(each, receipt))]
        same = (other for other in rivals if other.patch == receipt.patch and receipt.evidence)
        original = next(itertools.chain(same, self._fixing(id, self._proofs(id), rivals)), None)
        if (original and original.task_id) == receipt.duplicate_of:
            return
        self._keep(amend(_marked(receipt, original), self._session))
        if original and original.patch == receipt.patch and original.winner == BORROWED and not original.explanation:
            self._keep(amend(_with_account(original, receipt), self._session))

    def _rivals(self, receipt: Receipt) -> list[Receipt]:
        """The other tasks that have a fix in the files that this task is about, oldest first.

        A task with a fix of its own gives way to a newer one only if both change the same lines. A patch for another
        cause can mend its example in passing.
        """
        files = {*receipt.changed, *(symbol.path for symbol in receipt.suspects.symbols[:1])}
        ids = sorted({id for file in files for id in self._changing[file]}, key=self._place.__getitem__)
        others = (self.receipts[id] for id in ids if id != receipt.task_id and _could_serve(self.receipts[id], receipt))
        return [e for e in others if not (receipt.is_fix and self._is_newer(e, receipt)) or _share_lines(e, receipt)]

    def _is_newer(self, one: Receipt, other: Receipt) -> bool:
        return self._place[one.task_id] > self._place[other.task_id]

    def _fixing(self, id: str, proofs: Proofs, others: Iterable[Receipt]) -> Iterator[Receipt]:
        if proofs.tests and not (self.receipts[id].revisions or _has_own_judges(self._submissions[id])):
            yield from filter(proofs.is_fixed_by, itertools.islice(filter(proofs.is_near, others), _MOST_TRIED))

    def _take(self, id: str, other: Receipt, proofs: Proofs) -> bool:
        """Runs the task again from its stored replies, with the other's patch to try first. No reply is paid for."""
        before = self.receipts[id]
        after = solve(replace(proofs.contract, borrow=lambda: lent_patch(other)), self._session)
        is_taken = after.winner == BORROWED and after.is_fix
        spent = {"cost": before.cost, "cost_by_stage": before.cost_by_stage, "seconds": before.seconds + after.seconds}
        kept = _with_account(after, other).model_copy(update=spent) if is_taken else before
        self._keep(record(kept, self._session, proofs.contract.fingerprint))
        return is_taken

    def _proofs(self, id: str) -> Proofs:
        return Proofs(self._submissions[id], self.receipts[id], self._session)

    def _keep(self, receipt: Receipt) -> None:
        id = receipt.task_id
        if before := self.receipts.get(id):
            self._duplicates[before.duplicate_of].discard(id)
        self.receipts[id] = receipt
        self._duplicates[receipt.duplicate_of].add(id)
        for file in receipt.changed:
            self._changing[file].add(id)


def _has_own_judges(submission: Submission) -> bool:
    """Sealed tests judge one patch, once, and a given patch or test was meant for this task alone."""
    sealed = submission.accept or submission.accept_diff or submission.accept_tests or submission.accept_cmds
    return bool(sealed or submission.patches or submission.failing or submission.failing_checks)


def _could_serve(other: Receipt, receipt: Receipt) -> bool:
    same_code = other.base and receipt.base and other.base.digest == receipt.base.digest
    # A fix that is ready to merge does not give way to one that needs review.
    as_good = other.is_fix or (other.verdict is Verdict.NEEDS_REVIEW and not receipt.is_fix)
    return bool(same_code and as_good and not other.duplicate_of)


def _share_lines(one: Receipt, other: Receipt) -> bool:
    return one.patch == other.patch or any(meeting_edits(one.patch or "", other.patch or ""))


def _with_account(borrower: Receipt, author: Receipt) -> Receipt:
    """The explanation of a patch, and any doubt about it, come from the task that wrote and challenged it."""
    update = {
        "explanation": author.explanation,
        "concerns": tuple(dict.fromkeys([*borrower.concerns, *author.concerns])),
        "confidence": min(filter(None, [borrower.confidence, author.confidence]), default=None),
    }
    return borrower.model_copy(update=update)


def _marked(receipt: Receipt, original: Receipt | None) -> Receipt:
    if original:
        return receipt.model_copy(update={"duplicate_of": original.task_id, "triage": duplicate(original.task_id)})
    alone = Triage(kind=Kind.BUG, reason=f"The patch of {receipt.duplicate_of} no longer fixes it.")
    return receipt.model_copy(update={"duplicate_of": None, "triage": alone})
