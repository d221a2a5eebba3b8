"""Whether one task's patch fixes another's reproductions. Answers are stored, so nothing is proved twice."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from mendline.modes.solve import open_tests
from mendline.services.git.diffs import apply_diff
from mendline.services.git.patches import changed_spans
from mendline.services.runners.executor import TestExecutor
from mendline.services.runners.reproductions import run_reproductions
from mendline.services.session import Session
from mendline.services.store.files import json_bytes, text_bytes
from mendline.stages.intake.contract import Contract, intake
from mendline.stages.intake.submission import Submission
from mendline.values.evidence import Reproduction
from mendline.values.formats import json_object
from mendline.values.receipt import Receipt, ReproductionFate
from mendline.values.task import TestFile
from mendline.values.tree import Patch, Span

_FILE = "duplicate-proofs.json"
_FORMAT = 1
_NEARBY_LINES = 10


class Proofs:
    """One task's side of it. It is opened only for an answer that is not stored, which may raise `MendlineError`."""

    def __init__(self, submission: Submission, receipt: Receipt, session: Session) -> None:
        self._submission, self._receipt, self._session = submission, receipt, session
        self._folder = session.run.task(submission.id)
        self.tests = _reproductions(receipt)

    @cached_property
    def contract(self) -> Contract:
        return intake(self._submission, self._session.settings)

    def is_near(self, other: Receipt) -> bool:
        """Whether the other's patch changes lines near this task's own patch, or inside its first suspect."""

        def find() -> bool:
            places = [Span(each.path, each.start, each.end) for each in self._receipt.suspects.symbols[:1]]
            places += changed_spans(self._patch(self._receipt)) if self._receipt.patch else ()
            return any(_are_near(span, place) for span in changed_spans(self._patch(other)) for place in places)

        return self.remembered("near", other, find)

    def is_fixed_by(self, other: Receipt) -> bool:
        def run() -> bool:
            base, label = self.contract.base, f"reproductions with the patch of {other.task_id}"
            tree, limit = base.changed(self._patch(other).overlay), self.contract.settings.timeout
            runs = run_reproductions(self._executor, tree, list(self.tests), label, limit, base=base)
            return all(set(ids) <= runs[e.id].passed and not runs[e.id].failures for e, ids in self.tests.items())

        return bool(self.tests) and self.remembered("fixed", other, run)

    def remembered(self, question: str, other: Receipt, answer: Callable[[], bool]) -> bool:
        """The stored answer to a question about the other's patch, for as long as this task stays as it is."""
        own = (self._folder.fingerprint(), self._receipt.patch, [(e.code, ids) for e, ids in self.tests.items()])
        key = hashlib.sha256(ascii((_FORMAT, question, own, other.patch)).encode()).hexdigest()[:16]
        stored = json_object(self._folder.read(_FILE)) or {}
        if key not in stored:
            stored |= {"format": _FORMAT, key: answer()}
            self._folder.write(_FILE, json_bytes(stored))
        return stored[key] is True

    @cached_property
    def _executor(self) -> TestExecutor:
        return open_tests(self.contract, self._session)

    def _patch(self, receipt: Receipt) -> Patch:
        return apply_diff(text_bytes(receipt.patch or ""), self.contract.base)


def _are_near(one: Span, other: Span) -> bool:
    return one.path == other.path and max(one.start, other.start) - min(one.end, other.end) <= _NEARBY_LINES


def _reproductions(receipt: Receipt) -> Mapping[Reproduction, Sequence[str]]:
    """Each reproduction that failed on the base, with the tests in it that did."""
    kept = (each for each in receipt.reproductions if each.fate is ReproductionFate.KEPT and each.tests and each.code)
    return {Reproduction(e.id, e.origin, TestFile(e.path, text_bytes(e.code))): e.tests for e in kept}
