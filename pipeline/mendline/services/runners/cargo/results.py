"""Reading Cargo's JSON messages, and the log files of Rust's test harness, into results.

An outcome comes only from a log file, which nothing that a test prints can reach. Printed text gives the details.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from mendline.values.formats import json_object
from mendline.values.results import Frame, Outcome, TestResult
from mendline.values.tree import Tree

COMPILE_ERROR = "compile error"
_OUTCOMES = {"ok": Outcome.PASSED, "failed": Outcome.FAILED, "ignored": Outcome.SKIPPED}
_LOGGED_DOCTEST = re.compile(r"^(ok|failed|ignored):? (?:.*? )??((\S+) - (.*?) ?\(line (\d+)\).*)$", re.MULTILINE)
_PANICKED_AT = re.compile(r"panicked at (?:'.*', )?(\S+\.rs):(\d+)")
_FIRST_ERROR_AT = re.compile(r"^ *--> (\S+\.rs):(\d+)", re.MULTILINE)
_VARYING = re.compile(
    r" \(\d+\)(?= panicked| has overflowed)|(?<=/rustdoctest)\w+"
    r"|note: run with `RUST_BACKTRACE.*|warning: `--logfile`.*"
)


@dataclass
class Build:
    """What Cargo said while it compiled. Targets are named by the path of their root file."""

    programs: dict[str, str] = field(default_factory=dict)
    """The target of each test program, by the program's file name."""
    errors: dict[str, str] = field(default_factory=dict)
    printed: str = ""
    """All else that Cargo and the doctests printed."""


def read_build(stream: bytes, root: str) -> Build:
    build, lines = Build(), iter(stream.decode(errors="replace").splitlines(keepends=True))
    for line in lines:
        message = json_object(line) or {}
        target = posixpath.normpath(message.get("target", {}).get("src_path", "")).removeprefix(f"{root}/")
        if not message:
            build.printed += line
        elif message.get("reason") == "build-finished":
            break  # what follows comes from tests
        elif message.get("executable"):
            build.programs[posixpath.basename(message["executable"])] = target
        elif message.get("reason") == "compiler-message" and message["message"]["level"].startswith("error"):
            rendered = message["message"]["rendered"]
            # A library is compiled twice, with its tests and without.
            if rendered not in build.errors.get(target, ""):
                build.errors[target] = build.errors.get(target, "") + rendered
                build.printed += rendered
    build.printed += "".join(lines)
    return build


@dataclass(frozen=True)
class Reader:
    """`workspace` is the folder that the compiler's paths are relative to."""

    tree: Tree
    workspace: str
    timed_out: bool

    def program(self, root: str, outputs: Mapping[str, str]) -> Iterator[TestResult]:
        """The results of the test program that was built from `root`, given the files that the probe left for it."""
        printed, code = outputs.get("printed", ""), outputs.get("exit", "").strip()
        cut_short = Outcome.TIMED_OUT if self.timed_out and not code else None
        if "names" not in outputs:  # it has a harness of its own, so it is one test
            outcome = cut_short or (Outcome.PASSED if code == "0" else Outcome.FAILED)
            yield self._result(f"{root}::main", outcome, printed)
            return
        messages = filter(None, map(json_object, outputs.get("places", "").splitlines()))
        places = {each["name"]: self._path(each["source_path"]) for each in messages if "source_path" in each}
        logs = "".join(text for name, text in outputs.items() if name.endswith("log"))
        logged = list(_logged(logs))
        outcomes = dict(sorted(logged, key=lambda each: (each[1].is_failure, each[1] is not Outcome.PASSED)))
        alone = {
            text.strip(): outputs.get(name.replace(".name", ".printed"), "")
            for name, text in outputs.items()
            if name.endswith(".name")
        }
        results, started = [], False
        for name in outputs["names"].splitlines():
            id = f"{places[name] if places.get(name) in self.tree.files else root}::{name}"
            if name in outcomes:
                results.append(self._result(id, outcomes[name], _section(alone.get(name, printed), name)))
            elif name in alone and not (cut_short and name == list(alone)[-1]):
                results.append(self._result(id, Outcome.ERROR, f"The test ended its process.\n{alone[name]}"))
            elif cut_short and not started:  # tests start in this order, so only the first is known to have started
                started = True
                results.append(self._result(id, cut_short, "It was still running at the time limit."))
        yield from results
        if code != "0" and not any(result.outcome.is_failure for result in results):
            yield self._result(root, cut_short or Outcome.ERROR, f"The test program did not end well.\n{printed}")

    def doctests(self, log: str, printed: str) -> Iterator[TestResult]:
        """Rustdoc names a doctest by its line, which any patch moves. Its id counts the examples of its item."""
        seen = Counter[str]()
        for word, name, path, item, _ in sorted(_LOGGED_DOCTEST.findall(log), key=lambda each: (each[2], int(each[4]))):
            owner = f"{self._path(path)}::{item}".rstrip()
            seen[owner] += 1
            id = f"{owner}{' ' if item else ''}(doctest {seen[owner]})"
            yield self._result(id, _OUTCOMES[word], _section(printed, re.sub(r"(?<=\)) - [a-z ]+$", "", name)), (name,))

    def compile_error(self, path: str, errors: str) -> TestResult:
        return TestResult(path, Outcome.ERROR, COMPILE_ERROR, errors.strip(), self._frames(_FIRST_ERROR_AT, errors))

    def _result(self, id: str, outcome: Outcome, text: str, aliases: tuple[str, ...] = ()) -> TestResult:
        if not outcome.is_failure:
            return TestResult(id, outcome, aliases=aliases)
        if aliases and "Couldn't compile the test." in text:
            return TestResult(id, Outcome.ERROR, COMPILE_ERROR, steady(text), aliases=aliases)
        frames = self._frames(_PANICKED_AT, text)
        exception = "panic" if frames and not re.search(r"\bassertion\b.*failed", text) else ""
        return TestResult(id, outcome, exception, steady(text), frames, aliases=aliases)

    def _frames(self, pattern: re.Pattern[str], text: str) -> tuple[Frame, ...]:
        return (Frame(self._path(place[1]), int(place[2])),) if (place := pattern.search(text)) else ()

    def _path(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.workspace, path))


def steady(text: str) -> str:
    """Without the harness's advice, and the numbers and names that differ between two runs of the same code."""
    return _VARYING.sub("", text).strip()


def _logged(log: str) -> Iterator[tuple[str, Outcome]]:
    """An entry is the outcome, perhaps a message of several lines, and the test's name."""
    for entry in re.split(r"(?m)^(?=(?:ok|failed|ignored):? )", log):
        if (words := entry.split()) and (outcome := _OUTCOMES.get(words[0].rstrip(":"))):
            yield words[-1], outcome


def _section(printed: str, name: str) -> str:
    pattern = rf"^---- {re.escape(name)}(?: - [a-z ]+)? stdout ----\n(.*?)(?=^---- [^\n]* stdout ----$|^failures:$|\Z)"
    return found[1] if f"---- {name}" in printed and (found := re.search(pattern, printed, re.M | re.S)) else ""
