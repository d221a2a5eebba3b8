"""A night's outcome, and its files in the run folder."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mendline.modes.nightly.causes import Cause
from mendline.report.markdown import summary_markdown
from mendline.report.summary import totals
from mendline.services.session import default_out
from mendline.services.store.files import json_bytes, read_if_present, text_bytes, write_atomic
from mendline.values.formats import json_object
from mendline.values.receipt import BaseRecord, FailureKind, Receipt, Verdict
from mendline.values.results import describe_failures
from mendline.values.settings import Settings
from mendline.values.text import plural, some
from mendline.values.tree import Tree

NIGHT_FILE = "night.json"
EARLIER_RECEIPT = "earlier.json"
"""Beside the receipt of a cause that was already tried: the receipt of that try."""
GREEN = "The suite is green."
SUITE = "suite"
"""The id of the receipt for what concerns no single cause."""
LIFT = "lift-"
"""Starts the id of a task that lifts a bound, and so stands for no failure."""


@dataclass(frozen=True)
class Night:
    """The outcome of a night: one receipt for each cause, and one for each bound that can be lifted."""

    folder: Path
    receipts: Sequence[Receipt]
    finished: bool
    """False while the same command has work left: a batch to wait for, or what an error or the deadline cut off."""
    warning: str | None = None
    strict: bool = False

    @property
    def is_green(self) -> bool:
        return all(receipt.task_id.startswith(LIFT) for receipt in self.receipts)

    @property
    def unrepaired(self) -> list[Receipt]:
        """The failures of any kind that have no patch which exits 0, from tonight or from before."""
        failures = (receipt for receipt in self.receipts if not receipt.task_id.startswith(LIFT))
        return [receipt for receipt in failures if _standing_verdict(receipt).exit_code]

    @property
    def exit_code(self) -> int:
        if not (self.unrepaired if self.strict else any(map(_needs_action, self.unrepaired))):
            return 0
        return max(receipt.verdict.exit_code for receipt in self.receipts if receipt.verdict)

    @property
    def headline(self) -> str:
        if self.is_green:
            return GREEN
        if any(receipt.task_id == SUITE for receipt in self.receipts):
            return "The suite gave no full result, so it is not known to be green."
        if not self.unrepaired:
            return "The suite is red, and there is a patch for every failure."
        left = f"The suite is red, with no tested repair for {plural(len(self.unrepaired), 'cause')}."
        return left if self.exit_code else f"{left} The exit code is 0, as no commit is to blame. --strict makes it 1."

    def as_json(self) -> bytes:
        tasks = [receipt.model_dump(mode="json") for receipt in self.receipts]
        facts = {
            "green": self.is_green,
            "unrepaired": [receipt.task_id for receipt in self.unrepaired],
            "finished": self.finished,
            "run": str(self.folder),
            "warning": self.warning,
        }
        return json_bytes({"tasks": tasks, **totals(self.receipts), **facts}, indent=2) + b"\n"

    def save(self) -> None:
        summary = summary_markdown(self.receipts, self.headline) if self.receipts else f"# Mendline run\n\n{GREEN}\n"
        write_atomic(self.folder / "summary.md", text_bytes(summary))
        write_atomic(self.folder / NIGHT_FILE, self.as_json())


def is_finished(folder: Path) -> bool:
    return bool((json_object(read_if_present(folder / NIGHT_FILE)) or {}).get("finished"))


def default_folder(settings: Settings, *identity: object) -> Path:
    """A new folder each night, unless the last night with the same inputs has work left."""
    stem = default_out("nightly", settings, *identity)
    digest = stem.name.rpartition("-")[2]
    earlier = sorted(stem.parent.glob(f"nightly-*-{digest}"))
    if earlier and not is_finished(earlier[-1]):
        return earlier[-1]
    now = int(time.time())
    while (folder := stem.with_name(f"nightly-{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{digest}")).exists():
        now += 1
    return folder


def bare_receipt(cause: Cause | None, today: Tree, verdict: Verdict, summary: str) -> Receipt:
    """The receipt of a cause, or of the suite, that does not go through the workflow."""
    return Receipt(
        task_id=cause.task_id if cause else SUITE,
        title=some(cause.tests, 1) if cause else "The suite",
        objective=describe_failures(cause.failures) if cause else "",
        verdict=verdict,
        summary=summary,
        base=BaseRecord(repo=str(today.root), commit=today.head, uncommitted=today.uncommitted, digest=today.digest),
        cause=cause.record if cause else None,
    )


def _standing_verdict(receipt: Receipt) -> Verdict:
    return (receipt.cause and receipt.cause.earlier_verdict) or receipt.verdict or Verdict.ERROR


def _needs_action(unrepaired: Receipt) -> bool:
    """A failure that is not a real one does so only if its repair was cut off."""
    real = not unrepaired.cause or unrepaired.cause.kind is FailureKind.REAL
    return real or unrepaired.verdict in (Verdict.WAITING, Verdict.ERROR)
