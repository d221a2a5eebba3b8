"""One task's folder in a run: its receipt, and each prompt with its reply and what that cost."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from mendline.services.store.files import json_bytes, read_if_present, remove_file, text_bytes, write_atomic
from mendline.services.store.trace import TRACE_FILE, timeline
from mendline.values.events import Event
from mendline.values.formats import json_object
from mendline.values.receipt import Receipt, Spend

COMMITS_READ = "commits-read.txt"
_RECEIPT = "receipt.json"
_FINGERPRINT = "receipt.fingerprint"


@dataclass(frozen=True)
class TaskFolder:
    path: Path
    task_id: str

    def read(self, name: str) -> bytes | None:
        return read_if_present(self.path / name)

    def write(self, name: str, data: bytes) -> None:
        write_atomic(self.path / name, data)

    def receipt(self) -> Receipt | None:
        """None also for a damaged one: the task can be run again from what is stored."""
        try:
            return Receipt.model_validate(json_object(self.read(_RECEIPT)))
        except ValidationError:
            return None

    def receipt_for(self, fingerprint: str) -> Receipt | None:
        """The saved receipt, if it is for the inputs with this hash."""
        return self.receipt() if self.fingerprint() == fingerprint else None

    def save_receipt(self, receipt: Receipt, markdown: str, fingerprint: str) -> None:
        """The fingerprint is removed first and written last, so half-written files never count as finished work."""
        remove_file(self.path / _FINGERPRINT)
        for name, diff in (("patch.diff", receipt.patch), ("test.diff", receipt.test_patch)):
            if diff:
                self.write(name, text_bytes(diff))
            else:
                remove_file(self.path / name)
        self.write("receipt.md", text_bytes(markdown))
        self.write(_RECEIPT, json_bytes(receipt.model_dump(mode="json"), indent=2) + b"\n")
        self.write(_FINGERPRINT, fingerprint.encode())

    def fingerprint(self) -> str | None:
        """The hash of the inputs that the saved receipt is for."""
        saved = self.read(_FINGERPRINT)
        return None if saved is None else saved.decode(errors="replace")

    @property
    def finished_at(self) -> float:
        """When the receipt was saved."""
        return (self.path / _FINGERPRINT).stat().st_mtime

    def events(self) -> list[Event]:
        """One timeline over all passes. What a resumed task merely repeated is left out."""
        return timeline(self.task_id, self.read(TRACE_FILE) or b"")

    @property
    def replies(self) -> ExchangeFolder:
        return ExchangeFolder(self.path / "replies")

    @property
    def pending(self) -> ExchangeFolder:
        """Prompts that went to a batch file. Their replies are still empty."""
        return ExchangeFolder(self.path / "pending")

    def exchanges(self) -> list[Exchange]:
        """Oldest first."""
        return [exchange for record in self.replies.records() if (exchange := self.replies.load(record.name))]


@dataclass(frozen=True)
class ReplyRecord:
    """What is known about one reply. It is written after the texts, so a reply counts as stored once this is."""

    stage: str
    sample: int
    key: str
    """A hash of the model and the prompt."""
    prompt_hash: str
    issue_hash: str
    """Tells the replies for this wording of the issue from those for an earlier one."""
    model: str
    shrunk_to: int | None = None
    """The allowance for code that the prompt was built with, where that was less than the plan's."""
    cut_off: bool = False
    spend: Spend = field(default_factory=Spend)
    at: float = field(default_factory=time.time)
    thought_out: bool = False
    """It was cut off because thinking took most of the room."""

    @property
    def name(self) -> str:
        return f"{self.stage}-{self.sample}-{self.key}"


_RECORD = TypeAdapter(ReplyRecord)


@dataclass(frozen=True)
class Exchange:
    record: ReplyRecord
    prompt: str
    reply: str

    @property
    def stage(self) -> str:
        return self.record.stage

    @property
    def sample(self) -> int:
        return self.record.sample


@dataclass(frozen=True)
class ExchangeFolder:
    path: Path

    def save(self, exchange: Exchange) -> None:
        name = exchange.record.name
        write_atomic(self.path / f"{name}.prompt.md", text_bytes(exchange.prompt))
        write_atomic(self.path / f"{name}.reply.md", text_bytes(exchange.reply))
        write_atomic(self.path / f"{name}.json", _RECORD.dump_json(exchange.record, indent=2))

    def load(self, name: str) -> Exchange | None:
        record = _read_record(self.path / f"{name}.json")
        if record is None or (reply := read_if_present(self.path / f"{name}.reply.md")) is None:
            return None
        prompt = read_if_present(self.path / f"{name}.prompt.md") or b""
        return Exchange(record, prompt.decode(errors="replace"), reply.decode(errors="replace"))

    def remove(self, name: str) -> None:
        for suffix in ("json", "reply.md", "prompt.md"):
            remove_file(self.path / f"{name}.{suffix}")

    def mark_overflow(self, key: str, max_tokens: int) -> None:
        write_atomic(self.path / f"{key}-{max_tokens}.overflow", b"")

    def overflowed(self, key: str, max_tokens: int) -> bool:
        """Whether the model has refused this prompt, with room for such a reply, as too long."""
        return (self.path / f"{key}-{max_tokens}.overflow").exists()

    def records(self) -> list[ReplyRecord]:
        """Oldest first."""
        records = filter(None, map(_read_record, self.path.glob("*.json")))
        return sorted(records, key=lambda record: (record.at, record.name))


def _read_record(path: Path) -> ReplyRecord | None:
    try:
        return _RECORD.validate_json(read_if_present(path) or b"")
    except ValidationError:
        return None
