"""Records a task's events in trace.jsonl, and reads them back as one timeline.

A resumed task starts again from the top. Each such start is a pass, and the timeline leaves out what a pass repeats.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from mendline.services.store.files import append_line, json_bytes
from mendline.values.events import Event, EventKind, Listener
from mendline.values.formats import json_object

if TYPE_CHECKING:
    from mendline.services.store.task import TaskFolder

TRACE_FILE = "trace.jsonl"


class Trace:
    """One pass over a task. Each event is appended to trace.jsonl, then given to the listener."""

    def __init__(self, folder: "TaskFolder", listener: Listener | None = None) -> None:
        self._folder = folder
        self._listener = listener
        self._started = time.time()
        self._lock = threading.Lock()

    def emit(self, kind: EventKind, message: str, /, **data: object) -> None:
        with self._lock:
            event = Event(self._folder.task_id, time.time(), kind, message, data)
            line = {"at": event.at, "pass": self._started, "kind": kind, "message": message, "data": data}
            append_line(self._folder.path / TRACE_FILE, json_bytes(line))
        if self._listener:
            self._listener(event)

    def note(self, message: str, /, **data: object) -> None:
        self.emit(EventKind.NOTE, message, **data)

    def stage(self, name: str) -> None:
        self.emit(EventKind.STAGE, name, stage=name)


def timeline(task_id: str, trace: bytes) -> list[Event]:
    """The events in order, without those that only repeat an earlier pass."""
    kept: list[Event] = []
    earlier: Counter[str] = Counter()
    for _, lines in groupby(_parse(task_id, trace), key=lambda line: line[0]):
        events = [event for _, event in lines]
        stage = next((event.message for event in reversed(kept) if event.kind is EventKind.STAGE), None)
        for event in _new_events(events, earlier.copy(), stage):
            if event.kind is EventKind.VERDICT and kept and _identity(kept[-1]) == _identity(event):
                continue
            kept.append(event)
        earlier |= Counter(map(_identity, events))
    return kept


def _new_events(events: list[Event], earlier: Counter[str], stage: str | None) -> Iterator[Event]:
    """A repeated stage is shown again only as the heading of something new. `stage` is the last one shown."""
    heading: Event | None = None
    for event in events:
        repeat = earlier[_identity(event)] > 0 and event.data.get("stored", True)
        earlier[_identity(event)] -= 1
        if event.kind is EventKind.VERDICT:
            yield event
        elif event.kind is EventKind.STAGE and repeat:
            heading = event
        elif event.kind is EventKind.STAGE:
            heading, stage = None, event.message
            yield event
        elif not repeat:
            if heading and heading.message != stage:
                stage = heading.message
                yield heading
            yield event


def _identity(event: Event) -> str:
    match event.kind:
        case EventKind.MODEL_CALL:
            return f"{event.kind} {event.data.get('stage')} {event.data.get('sample')}"
        case EventKind.TEST_RUN:
            return f"{event.kind} {event.data.get('label')}"
        case _:
            return f"{event.kind} {event.message}"


def _parse(task_id: str, trace: bytes) -> Iterator[tuple[object, Event]]:
    for line in filter(None, map(json_object, trace.split(b"\n"))):
        try:
            event = Event(task_id, float(line["at"]), EventKind(line["kind"]), str(line["message"]), dict(line["data"]))
        except (KeyError, TypeError, ValueError):
            continue
        yield line.get("pass"), event
