"""Reading the events of `go test -json` into results."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from mendline.values.formats import json_object
from mendline.values.results import Frame, Outcome, TestResult

BUILD_ERROR = "build failed"
_OUTCOMES = {"pass": Outcome.PASSED, "fail": Outcome.FAILED, "skip": Outcome.SKIPPED}
_FRAMING = re.compile(r"\s*(?:=== (?:RUN|PAUSE|CONT|NAME)|--- (?:PASS|FAIL|SKIP):) ")
_NOT_BUILT = re.compile(r"FAIL\t(\S+) \[(?:build|setup) failed\]")
_PANIC = re.compile(r"^(?:panic|fatal error): ", re.MULTILINE)
_STACK_FRAME = re.compile(r"^(\S+?)(?:\([^()]*\))?\n\t(/.+\.go):(\d+)", re.MULTILINE)
_LOGGED_AT = re.compile(r"^\s*([\w./-]+\.go):(\d+):", re.MULTILINE)
_VARYING = re.compile(r"(?m)(?<=goroutine )\d+| \+0x[0-9a-f]+$|(?<=\()[{}, ?.]*0x[0-9a-fx{}, ?.]*(?=\)$)| pc=0x\w+")


@dataclass
class _Test:
    state: str = "run"
    outcome: Outcome | None = None
    seconds: float = 0.0
    output: list[str] = field(default_factory=list)


@dataclass
class Package:
    """What the events say of one package."""

    tests: dict[str, _Test] = field(default_factory=lambda: defaultdict(_Test))
    output: list[str] = field(default_factory=list)
    failed: bool = False
    build_errors: str | None = None

    def results(self, homes: Mapping[str, str], path: str, root: str, timed_out: bool) -> Iterator[TestResult]:
        """`homes` gives the file of each test function. A name that no file declares was merely printed."""
        for name, test in self.tests.items():
            if not (home := homes.get(name.partition("/")[0])) or (test.state == "pause" and not test.outcome):
                continue
            outcome = test.outcome or (Outcome.TIMED_OUT if timed_out and not self.failed else Outcome.ERROR)
            detail = self._detail(name) if outcome.is_failure else ""
            exception = "panic" if _PANIC.search(detail) else ""
            frames = frames_in(detail, posixpath.dirname(home), root)
            yield TestResult(f"{home}::{name}", outcome, exception, detail, frames, test.seconds, (f"{path}.{name}",))

    def _detail(self, name: str) -> str:
        """Go prints a subtest's failure under the subtest alone, and its panic under the parent alone."""
        test = self.tests[name]
        related = (
            line
            for other, each in self.tests.items()
            if each.outcome is Outcome.FAILED and (other.startswith(f"{name}/") or name.startswith(f"{other}/"))
            for line in each.output
        )
        ending = "" if test.outcome else "The test process ended before this test did."
        return steady("".join(test.output or related) + ending)


@dataclass
class Events:
    packages: dict[str, Package] = field(default_factory=lambda: defaultdict(Package))
    printed: list[str] = field(default_factory=list)
    """What `go test` would have shown without -json or -v."""


def read_events(streams: Sequence[bytes]) -> Events:
    """Lines that are no events come from the go command itself, which before 1.24 prints compile errors that way."""
    events, builds = Events(), defaultdict[str, str](str)
    for line in (line for stream in streams for line in stream.splitlines()):
        event = json_object(line) or {"Output": line.decode(errors="replace") + "\n"}
        action, text = event.get("Action", "build-output"), event.get("Output", "")
        if action == "build-output":
            builds[event.get("ImportPath", "")] += text
        if "Test" not in event:
            events.printed.append(text)
            if not_built := _NOT_BUILT.match(text):
                events.packages[not_built[1]].failed = True
                events.packages[not_built[1]].build_errors = builds[""]
        if "Package" not in event:
            continue
        package = events.packages[event["Package"]]
        if "Test" in event:
            _note(package.tests[event["Test"]], action, text, float(event.get("Elapsed", 0)))
            if action == "fail":
                events.printed += [f"--- FAIL: {event['Test']}\n", *package.tests[event["Test"]].output]
        elif action == "fail":
            package.failed = True
            package.build_errors = builds[event["FailedBuild"]] if "FailedBuild" in event else package.build_errors
        else:
            package.output.append(text)
    return events


def frames_in(detail: str, folder: str, root: str) -> tuple[Frame, ...]:
    """A panic's stack, or else the first place that a message names, which is relative to `folder`."""
    if stack := _STACK_FRAME.findall(detail):
        return tuple(Frame(path.removeprefix(f"{root}/"), int(line), name) for name, path, line in reversed(stack))
    place = _LOGGED_AT.search(detail)
    return (Frame(posixpath.normpath(posixpath.join(folder, place[1])), int(place[2])),) if place else ()


def steady(text: str) -> str:
    """Without the addresses and goroutine numbers that differ between two runs of the same code."""
    return _VARYING.sub("", text).strip()


def _note(test: _Test, action: str, text: str, seconds: float) -> None:
    if action in _OUTCOMES:
        # No later event undoes a failure or a skip.
        if test.outcome in (None, Outcome.PASSED) or action == "fail":
            test.outcome, test.seconds = _OUTCOMES[action], seconds
    elif action in ("run", "pause", "cont"):
        test.state = action
    elif text and not _FRAMING.match(text):
        test.output.append(text)
