"""Challenges finished patches, each in a task of its own that knows only the report and that patch.

A test that fails with a patch is then run with the project's own fix, which tells a real fault from an unfair test.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.common import Row
from mendline import Receipt, Verdict
from mendline.modes.driver import solve_all
from mendline.services.session import open_session
from mendline.stages.intake.submission import Submission
from mendline.values.receipt import ChallengeFate
from mendline.values.settings import Settings
from mendline.values.suspects import Signal
from mendline.values.task import GivenPatch

_OFF = ("reproduce", "regression", "guards", "accept", "checks", *Signal)
_HELD = (ChallengeFate.COUNTEREXAMPLE, ChallengeFate.STILL_FAILING)


@dataclass(frozen=True)
class Target:
    task: Submission
    diff: str
    true_fix: str
    tag: str = ""
    """Keeps apart two challenges of one patch."""

    @property
    def id(self) -> str:
        """It does not tell a reviewer whose patch this is, or whether it is right."""
        return f"{self.task.id[:28]}-{hashlib.sha256((self.task.id + self.diff + self.tag).encode()).hexdigest()[:6]}"

    @property
    def submission(self) -> Submission:
        task, patch = self.task, GivenPatch("patch", self.diff.encode())
        return Submission(self.id, task.text, task.repo, task.commit, task.settings, hide=task.hide, patches=(patch,))


def attack(targets: Sequence[Target], model: str, work: Path, workers: int) -> list[Row] | None:
    """For each target, its challenge's tests by fate, and how many of those the true fix passes. None while waiting."""
    receipts = _challenge(targets, model, work / "challenge", workers)
    if any(receipt.verdict is Verdict.WAITING for receipt in receipts.values()):
        return None
    marked = [target for target in targets if tests_with(receipts[target.id], *_HELD)]
    controls = {target.id: replace(target, diff=target.true_fix, tag=target.id) for target in marked}
    for id, control in controls.items():
        file = work / "replies" / control.id / "review" / "0.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"``````\n{receipts[id].challenges[0].code}``````\n", encoding="utf-8")
    checked = _challenge(list(controls.values()), f"replay:{work / 'replies'}", work / "true-fix", workers)
    passed = {id: tests_with(checked[control.id], ChallengeFate.SURVIVED) for id, control in controls.items()}
    return [_counts(receipts[target.id], passed.get(target.id, set())) for target in targets]


def _challenge(targets: Sequence[Target], model: str, out: Path, workers: int) -> dict[str, Receipt]:
    """One challenge for each distinct target, with no refinement. The receipts are by the targets' ids."""
    if not (submissions := {target.id: target.submission for target in targets}):
        return {}
    settings = Settings(model=model, candidates=0, off=_OFF, workers=workers, max_calls=1)
    with open_session(settings, out, "batch") as session:
        return {receipt.task_id: receipt for receipt in solve_all(list(submissions.values()), session)}


def _counts(receipt: Receipt, passed_by_true_fix: set[str]) -> Row:
    return {
        **{fate.value: len(tests_with(receipt, fate)) for fate in ChallengeFate},
        **{f"fair_{fate}": len(tests_with(receipt, fate) & passed_by_true_fix) for fate in _HELD},
        "claims": sum(len(challenge.claims) for challenge in receipt.challenges),
        "calls": receipt.cost.calls,
    }


def tests_with(receipt: Receipt, *fates: ChallengeFate) -> set[str]:
    """The names leave out the file, which is named after its task."""
    tests = (test for challenge in receipt.challenges for test in challenge.tests)
    return {test.id.partition("::")[2] for test in tests if test.fate in fates}


def failing(counts: Row) -> int:
    return sum(counts[fate] for fate in _HELD)


def fair(counts: Row) -> int:
    """The tests that fail with the patch and pass with the true fix."""
    return sum(counts[f"fair_{fate}"] for fate in _HELD)
