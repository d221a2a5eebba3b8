"""Reads a test run as a benchmark's harness would read its log.

A harness parses what the test command printed, and a row lists its tests as that parser spelt them. Mendline reads no
log. So each `Log` here says how such a parser spells a test, and which outcomes it never sees.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mendline.services.runners.ids import matching
from mendline.values.results import Outcome, TestResult, TestRun

FIXED = frozenset({Outcome.PASSED, Outcome.XFAILED})
_SKIPS = frozenset({Outcome.SKIPPED})
_PATH_PARAMETER = re.compile(r"([^[]*\[)/(?!/)(?:[^*]*/)?([^*/]*\]).*")
_MOUSE_BUTTONS = {"MouseButton.LEFT": "1", "MouseButton.RIGHT": "3"}
_VITEST_FILE = re.compile(r"(?:\|?[\w-]+\|? +)?(\S+\.[cm]?[jt]sx?) > (.+)")
_GRADLE = re.compile(r"([\w.$]+) > (\w+)(?:\(\))?")


@dataclass(frozen=True)
class Log:
    spellings: Callable[[TestResult], Iterable[str]] = lambda _: ()
    """What the parser calls a test, if that is neither its id nor one of its aliases."""
    unnamed: frozenset[Outcome] = frozenset()
    """A test with one of these outcomes is absent from what the parser returns."""
    names_xpass: bool = True

    def names(self, result: TestResult) -> bool:
        return result.outcome not in self.unnamed and (self.names_xpass or not result.xpassed)


def _first_words(result: TestResult) -> list[str]:
    return [word for name in (result.id, *result.aliases) for word in name.split()[:1]]


def _short_paths(result: TestResult) -> list[str]:
    """A parameter that is an absolute path keeps only its last part."""
    return [_PATH_PARAMETER.sub(r"\1/\2", word) for word in _first_words(result)]


def _numbered_buttons(result: TestResult) -> list[str]:
    return [re.sub("|".join(_MOUSE_BUTTONS), lambda name: _MOUSE_BUTTONS[name[0]], w) for w in _first_words(result)]


def _whole_lines(result: TestResult) -> list[str]:
    """Newer versions of pytest put the reason for an expected failure on the test's line."""
    reason = f" - {result.detail}" if result.outcome is Outcome.XFAILED else ""
    return [" ".join(f"{name}{end}".split()) for name in (result.id, *result.aliases) for end in {"", reason}]


def _without_file(separator: str) -> Callable[[TestResult], list[str]]:
    return lambda result: [separator.join(result.id.split("::")[1:])]


def _last_name(result: TestResult) -> list[str]:
    return [name.rpartition("::")[2] for name in (result.id, *result.aliases) if "::" in name]


COMPLETE = Log()
"""Names every test by its id, as Mendline's own runners do."""
# The summary of `pytest -rA` gives a skip as a file and a line, and no parser knows the word XPASS.
PYTEST = Log(_first_words, _SKIPS, names_xpass=False)
PYTEST_SHORT_PATHS = Log(_short_paths, _SKIPS, names_xpass=False)
PYTEST_WHOLE_LINES = Log(_whole_lines, _SKIPS, names_xpass=False)
PYTEST_VERBOSE = Log(_whole_lines, names_xpass=False)
UNITTEST = Log(unnamed=frozenset({Outcome.XFAILED}), names_xpass=False)

_PARSERS = {
    "pytest astroid flask marshmallow pvlib pyvista sqlfluff xarray seaborn": PYTEST,
    "pytest_options pydicom requests pylint": PYTEST_SHORT_PATHS,
    "pytest_v2 astropy scikit scikit-learn sphinx": PYTEST_WHOLE_LINES,
    "matplotlib": Log(_numbered_buttons, _SKIPS, names_xpass=False),
    "django": UNITTEST,
    # No patch can mark a test of sympy's, so a listed one xpasses only on another commit, and for the true fix too.
    "sympy": Log(_last_name, _SKIPS | {Outcome.XFAILED}),
    "gotest": Log(_without_file("/")),
    "cargo": Log(_without_file("::"), _SKIPS),
    "jest": Log(_last_name, _SKIPS),
    "jest_json tap": Log(unnamed=_SKIPS),
    "immutable_js": Log(_last_name, _SKIPS),
    "vitest maven": COMPLETE,
    "gradle_custom": Log(unnamed=_SKIPS),
}
_BY_PARSER = {name: log for names, log in _PARSERS.items() for name in names.split()}
_USUAL_PARSERS = {"unittest": "django", "go": "gotest", "mocha": "tap", "gradle": "gradle_custom"}


def log_of_parser(parser: str) -> Log | None:
    """None for a parser that Mendline does not know."""
    return _BY_PARSER.get(parser.removeprefix("parse_log_"))


def log_of_runner(runner: str) -> Log:
    """For a row that names no parser: the one that SWE-bench uses for this runner."""
    return log_of_parser(_USUAL_PARSERS.get(runner, runner)) or COMPLETE


def own_spelling(listed: str) -> str:
    """A listed id in a form that `ids.matching` reads. Most are in one already."""
    if match := _VITEST_FILE.fullmatch(listed):
        return "::".join([match[1], *match[2].split(" > ")])
    if match := _GRADLE.fullmatch(listed):
        return f"{match[1]}#{match[2]}"
    if re.match(r"\S+\.[cm]?[jt]sx? \| ", listed):  # SWE-bench Pro's FILE | SUITE | TITLE
        return " ".join(listed.split(" | ")[1:])
    # unittest ends no line after a test whose subtests failed, so the next test's name follows on it.
    return listed.rpartition(") ... ")[2]


class Reading:
    """The outcome that a harness would find for each listed id, had the run printed this kind of log."""

    def __init__(self, run: TestRun, log: Log = COMPLETE) -> None:
        self._run, self._log = run, log
        self._spelt = defaultdict[str, list[TestResult]](list)
        for result in run.results:
            for spelling in {result.id, *result.aliases, *log.spellings(result)}:
                self._spelt[spelling].append(result)

    def results(self, listed: str) -> Sequence[TestResult]:
        """The tests that the id stands for. A row that names no parser may come from any of pytest's."""
        results = self._run.results
        return (
            self._spelt.get(listed)
            or matching(own_spelling(listed), results)
            or [each for each in results if "[" in listed and listed in _any_pytest_spelling(each)]
        )

    def outcome(self, listed: str) -> Outcome:
        """Of several tests with one spelling, a harness keeps the last in its log. Pytest's log ends with failures."""
        results = self.results(listed)
        # A file that was skipped whole names none of its tests.
        named = [r for r in results if self._log.names(r) and ("::" in r.id or r.outcome is not Outcome.SKIPPED)]
        if failures := [each for each in named if each.outcome.is_failure]:
            last_counts = listed in self._spelt and not any("[" in each.id for each in failures)
            return (named if last_counts else failures)[-1].outcome
        # An id that was cut at a space stands for all the tests that it starts, so they have to agree.
        if "[" in listed and len({each.outcome in FIXED for each in named}) > 1:
            return Outcome.MISSING
        if named and listed not in self._spelt:  # a class passes although some of its tests are skipped
            return min(named, key=lambda each: each.outcome not in FIXED).outcome
        return named[-1].outcome if named else Outcome.MISSING

    def unnamed_as(self, listed: str) -> Outcome | None:
        """What became of a test that ran, but that the log would not name."""
        ran = [each for each in self.results(listed) if "::" in each.id and not self._log.names(each)]
        return ran[-1].outcome if ran else None


def _any_pytest_spelling(result: TestResult) -> list[str]:
    """The last is for a parameter that holds the repository's path, which a result's id leaves out."""
    return [*_short_paths(result), *_numbered_buttons(result), result.id.replace("[", "[/testbed/", 1)]
