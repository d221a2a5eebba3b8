"""Shows a task's or a run's progress: a live display on a terminal, and plain lines anywhere else.

A note that is marked `lasting` stays on the screen when the live display goes. It may carry a tool's `output`.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.text import Text

from mendline.report.wording import dollars, duration, one_line
from mendline.services.session import Session
from mendline.values.events import Event, EventKind, Listener
from mendline.values.receipt import Spend, Verdict
from mendline.values.text import printable

_STEPS = (EventKind.STAGE, EventKind.NOTE, EventKind.CANDIDATE)
_MOST_ROWS = 12


@contextmanager
def task_progress() -> Iterator[Listener]:
    """Yields a listener that shows one task's events on standard error."""
    console = Console(stderr=True, highlight=False)
    if not console.is_terminal:
        yield lambda event: console.out(_line(event)) if event.kind in _STEPS else None
        return
    display = _TaskDisplay()

    def on_event(event: Event) -> None:
        display.on_event(event)
        if event.data.get("lasting"):
            console.out(_line(event))

    with Live(console=console, get_renderable=display.render, transient=True, redirect_stdout=False):
        yield on_event


@contextmanager
def run_progress(session: Session, total: int) -> Iterator[None]:
    """Shows the session's progress on standard error: a line per task and, on a terminal, a live display."""
    console = Console(stderr=True, highlight=False)
    display, earlier = _RunDisplay(session, total, console), session.listener
    session.listener = display.on_event
    try:
        if console.is_terminal:
            with Live(console=console, get_renderable=display.render, transient=True, redirect_stdout=False):
                yield
        else:
            yield
    finally:
        session.listener = earlier
    if display.finished_earlier:
        console.out(f"{display.finished_earlier} of {total} were finished earlier, and were not run again.")


def lasting_notes(event: Event) -> None:
    """A listener for a command that has no display, and shows in its own report why it failed."""
    if event.data.get("lasting") and not event.data.get("fatal"):
        Console(stderr=True, highlight=False).out(_line(event).lstrip())


def _line(event: Event) -> str:
    if event.kind is EventKind.STAGE:
        return str(event.data["stage"])
    subject = f"{event.data['candidate']}: " if event.kind is EventKind.CANDIDATE else ""
    output = "".join(f"\n    {printable(line)}" for line in str(event.data.get("output", "")).splitlines())
    return f"  {subject}{one_line(event.message)}{output}"


class _TaskDisplay:
    """The stages so far with their notes, and the latest state of each candidate."""

    def __init__(self) -> None:
        self._stages: dict[str, str] = {}
        self._current = ""
        self._candidates: dict[str, str] = {}
        self._activity = ""
        self._spinner = Spinner("dots")
        self._lock = threading.Lock()

    def on_event(self, event: Event) -> None:
        with self._lock:
            if event.kind is EventKind.STAGE:
                self._current = str(event.data["stage"])
                self._stages.setdefault(self._current, "")
            elif event.kind is EventKind.CANDIDATE:
                self._candidates[str(event.data["candidate"])] = event.message
            elif event.kind is EventKind.NOTE:
                self._stages[self._current] = event.message
            else:
                self._activity = event.message

    def render(self) -> Group:
        with self._lock:
            stages = [
                _row(name, note, "bold" if name == self._current else "green") for name, note in self._stages.items()
            ]
            candidates = [_row(f"  {id}", state, "cyan") for id, state in self._candidates.items()]
            self._spinner.update(text=Text(one_line(self._activity), "dim", no_wrap=True, overflow="ellipsis"))
            return Group(*stages, *candidates, self._spinner)


class _RunDisplay:
    """The tasks under way with their stages, and the run's verdicts, spend and time left."""

    def __init__(self, session: Session, total: int, console: Console) -> None:
        self.finished_earlier = 0
        self._session = session
        self._total = total
        self._console = console
        self._started = time.monotonic()
        self._spent_before = session.gateway.spend
        self._stages: dict[str, str] = {}
        self._verdicts: dict[str, str] = {}
        self._said: set[str] = set()
        self._lock = threading.Lock()

    def on_event(self, event: Event) -> None:
        if event.data.get("lasting") and (note := _line(event)) not in self._said:
            self._said.add(note)
            self._console.out(f"{one_line(event.task_id)}: {note.lstrip()}")
        with self._lock:
            if event.task_id in self._verdicts or event.kind not in (EventKind.STAGE, EventKind.VERDICT):
                return
            if event.kind is EventKind.STAGE:
                self._stages[event.task_id] = str(event.data["stage"])
                return
            self._stages.pop(event.task_id, None)
            if event.data["verdict"] == Verdict.WAITING and self._session.settings.batch_api:
                return  # it runs again in the next round
            verdict = self._verdicts[event.task_id] = str(event.data.get("label") or event.data["verdict"] or "graded")
            if event.data.get("stored"):
                self.finished_earlier += 1
                return
            line = f"[{len(self._verdicts)}/{self._total}] {one_line(event.task_id)}: {verdict} ({self._status()})"
        # Outside the lock: printing under a live display renders the display.
        self._console.out(line)

    def render(self) -> Group:
        with self._lock:
            done = len(self._verdicts)
            counts = "".join(f", {count} {verdict}" for verdict, count in Counter(self._verdicts.values()).items())
            rows = [_row(f"  {stage}", id, "cyan") for id, stage in list(self._stages.items())[:_MOST_ROWS]]
            headline = Text(f" {done} of {self._total} done{counts}; {self._status()}")
            return Group(*rows, ProgressBar(self._total, done, width=20), headline)

    def _status(self) -> str:
        spend, settings = self._session.gateway.spend, self._session.settings
        cap = "" if settings.max_cost is None else f" of {dollars(settings.max_cost)}"
        cost = "cost unknown" if spend.usd is None else f"spent {dollars(spend.usd)}{cap}"
        status = f"{cost}, {spend.tokens:,} tokens"
        known = self.finished_earlier < len(self._verdicts) < self._total
        return f"{status}, about {duration(self._seconds_left(spend))} left" if known else status

    def _seconds_left(self, spend: Spend) -> float:
        """The time until the tasks are done or one of the run's caps is reached, at the pace so far."""
        settings, elapsed, before = self._session.settings, time.monotonic() - self._started, self._spent_before
        # A task under way is half done, on average.
        done = len(self._verdicts) + len(self._stages) / 2
        gauges = (
            (self.finished_earlier, done, self._total),
            (before.usd or 0, spend.usd or 0, settings.max_cost),
            (before.tokens, spend.tokens, settings.max_tokens),
            (0, elapsed, settings.max_time),
        )
        shares = (max(end - now, 0) / (now - start) for start, now, end in gauges if end is not None and now > start)
        return elapsed * min(shares)


def _row(name: str, note: str, style: str) -> Text:
    return Text.assemble((f"{name:<18}", style), one_line(note), no_wrap=True, overflow="ellipsis")
