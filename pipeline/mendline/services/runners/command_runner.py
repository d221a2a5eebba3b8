"""Running any other test command, and judging it by the JUnit XML that it writes, or else by its exit code."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import pairwise

from mendline.services.runners.commands import JUNIT, TESTS, Command
from mendline.services.runners.ids import asked_for
from mendline.services.runners.junit import read_junit
from mendline.services.runners.node.packages import Package
from mendline.services.runners.printed import load_symptom
from mendline.services.runners.python.runner import python_symptom
from mendline.services.runners.records import RUNNER_ID, merged, unfinished
from mendline.services.runners.runner import Cause, Launch, Project, Runner, Symptom, TestSelection, reason_of
from mendline.services.sandbox.jobs import JobResult
from mendline.values.errors import UsageError
from mendline.values.layout import is_test_file
from mendline.values.results import Ending, Outcome, TestResult, TestRun, file_of
from mendline.values.tree import Tree

_BUILD_FILES = (
    ("Cargo.toml", "cargo test --offline"),
    ("go.mod", "go test ./..."),
    ("pom.xml", "mvn --offline test"),
    ("gradlew", "./gradlew --offline test"),
    (".rspec", "bundle exec rspec"),
    ("Rakefile", "rake test"),
)
_OUT = '"$MENDLINE_EXCHANGE"/out'
_PRINTED = "printed"
_XML_START = re.compile(rb"^\s*<(?:\?xml|testsuites?\b)", re.MULTILINE)
_JUNIT_REPORTER = re.compile(
    r"(?i)(?:report|format|logger|-R|-f)\S*[= ]\s*['\"]?[jx]unit\b|junit-report\b|tap-[jx]unit"
)
_REPORT_FOLDER_OPTION = re.compile(r"(?i)-\S*(?:junit|xml|report)\S*(?:dir|folder|directory|path)")
# Jest's `--reporters` takes every word that follows it.
_LIST_BEFORE_TESTS = re.compile(r"""(\bjest\b.* --reporters[= ]\S+) +(?=["']?\{tests\})""")
_LAST_WORDS = 3000


@dataclass(frozen=True)
class CommandRunner(Runner):
    """`{tests}` in the command stands for the test files to run, and `{junit}` for the report to write."""

    command: str = ""  # without a default here, the inherited property would hide the field

    name = "command"

    @classmethod
    def detect(cls, project: Project) -> Runner | None:
        tree = project.tree
        if Package.at(tree).scripts.get("test"):
            return cls("npm test")
        for name, command in _BUILD_FILES:
            if name in tree.files:
                return cls(command)
        return cls("make test") if re.search(r"(?m)^test\s*:", tree.text("Makefile") or "") else None

    @classmethod
    def from_command(cls, command: Command, project: Project) -> Runner:
        return cls(command.text)

    @property
    def selects(self) -> bool:
        return TESTS in self.command

    def style(self, path: str) -> str:
        return f"Tests run with `{self.command}`: write them as the project's other tests are, where it finds them."

    def test_files(self, tree: Tree) -> tuple[str, ...]:
        return tuple(sorted(filter(is_test_file, tree.files)))

    def launch(self, selection: TestSelection, key: str) -> Launch:
        words = shlex.join(f"./{path}" if path.startswith("-") else path for path in self._files(selection))
        command = _LIST_BEFORE_TESTS.sub(r"\1 -- ", self.command)
        command = _fill(_fill(command, JUNIT, f"{_OUT}/report.xml"), TESTS, words)
        before, run, after = [], '/bin/sh -c "$1"', []
        if reports := " ".join(_report_globs(self.command, selection.tree)):
            before = [f"rm -f -- {reports}"]  # a report left from an earlier run would be believed
            after = [f'for f in {reports}; do n=$((n+1)); [ -f "$f" ] && cp -- "$f" {_OUT}/report-$n.xml; done']
        elif self._prints_report:
            run, after = f"{run} > {_OUT}/{_PRINTED}", [f"cat {_OUT}/{_PRINTED}"]
        script = "\n".join([*before, run, "code=$? n=0", *after, "exit $code"])
        return Launch(("/bin/sh", "-c", script, "sh", command))

    def read(self, selection: TestSelection, key: str, finished: JobResult) -> TestRun:
        if not self._promises_report(selection.tree):
            run = _by_exit_code(next(iter(self._files(selection)), self.command), finished)
            if not run.never_started:
                return run
            return replace(run, results=(replace(run.results[0], outcome=Outcome.ERROR),), ending=Ending.CRASHED)
        results = _reported(selection, finished)
        unexplained = finished.exit_code and not any(result.outcome.is_failure for result in results or ())
        if results is not None and not (finished.timed_out or unexplained):
            return TestRun(results, Ending.COMPLETE, finished.exit_code, finished.output, finished.seconds)
        ending = Ending.TIMED_OUT if finished.timed_out else Ending.CRASHED
        results = (*(results or ()), unfinished(RUNNER_ID, finished))
        return TestRun(results, ending, finished.exit_code, finished.output, finished.seconds)

    def symptom(self, failure: TestResult) -> Symptom:
        """The language is unknown. JUnit reports from Python and JavaScript name an exception, so those are read."""
        symptom = Symptom(Cause.INVALID_CODE) if failure.exception == "ReferenceError" else python_symptom(failure)
        if failure.exception == "AssertionError" and symptom.cause is Cause.ASSERTION:
            return symptom
        return load_symptom(f"{failure.id}\n{failure.detail}") or symptom

    def explain(self, problem: str, failure: TestResult) -> str:
        reason = reason_of(failure)
        if "no program" in reason:
            return f"{problem} ({reason}). Install it, or give another command with --test-cmd."
        if self.symptom(failure).cause is Cause.MISSING_MODULE:
            remedy = "Tests have no network: install what is missing, or give the command that does with --setup-cmd."
            return f"{problem} ({reason}). {remedy}"
        return Runner.explain(self, problem, failure)

    def _files(self, selection: TestSelection) -> list[str]:
        """An exit code can speak for only one file, so the others wait for jobs of their own."""
        files = list(dict.fromkeys(map(file_of, selection.targets or ())))
        return files if self._promises_report(selection.tree) else files[:1]

    def _promises_report(self, tree: Tree) -> bool:
        return JUNIT in self.command or self._prints_report or any(_report_globs(self.command, tree))

    @property
    def _prints_report(self) -> bool:
        return JUNIT not in self.command and bool(_JUNIT_REPORTER.search(self.command))


@dataclass(frozen=True)
class ExitCodeRunner(CommandRunner):
    """A linter or an acceptance command: it runs as written, and only its exit code counts."""

    def launch(self, selection: TestSelection, key: str) -> Launch:
        return Launch(("/bin/sh", "-c", self.command))

    def read(self, selection: TestSelection, key: str, finished: JobResult) -> TestRun:
        return _by_exit_code(self.command, finished)


def _reported(selection: TestSelection, finished: JobResult) -> tuple[TestResult, ...] | None:
    """None if the report that the command promises is missing or damaged."""
    reports = [data for name, data in sorted(finished.outputs.items()) if name.endswith(".xml")]
    if start := _XML_START.search(finished.outputs.get(_PRINTED, b"")):
        reports.append(finished.outputs[_PRINTED][start.start() :].strip())
    try:
        results = merged(result for report in reports for result in read_junit(report, selection.tree))
    except UsageError:
        return None
    return asked_for(results, selection.targets) if reports else None


def _by_exit_code(id: str, finished: JobResult) -> TestRun:
    if finished.timed_out:
        result = unfinished(id, finished)
    elif finished.exit_code:
        result = TestResult(id, Outcome.FAILED, detail=finished.output[-_LAST_WORDS:].strip())
    else:
        result = TestResult(id, Outcome.PASSED)
    ending = Ending.TIMED_OUT if finished.timed_out else Ending.COMPLETE
    timed = replace(result, seconds=finished.seconds)
    return TestRun((timed,), ending, finished.exit_code, finished.output, finished.seconds, exit_code_only=True)


def _fill(command: str, placeholder: str, words: str) -> str:
    """`words` are quoted already, so quotes that the user put round the placeholder go."""
    return re.sub(rf"([\"']?){re.escape(placeholder)}\1", lambda _: words, command)


def _report_globs(command: str, tree: Tree) -> Iterator[str]:
    """Shell words for the reports that the arguments name. An XML file of the repository is usually a setting."""
    for before, word in pairwise(["", *_words(command)]):
        option, _, value = word.rpartition("=")
        option, value = option or before, value.rpartition(":")[2].lstrip(">")
        if JUNIT in word or "cov" in option or value.startswith("-"):
            continue
        if value.endswith(".xml") and ("junit" in option.lower() or not _names_a_file(value, tree)):
            yield _shell_pattern(value)
        elif _REPORT_FOLDER_OPTION.fullmatch(option) and "=" not in option:
            yield f"{shlex.quote(value)}/*.xml"


def _shell_pattern(word: str) -> str:
    """What it matches is removed before the run, so `*` works only inside the repository."""
    if posixpath.normpath(word).startswith(("/", "../")):
        return shlex.quote(word)
    return "*".join(shlex.quote(part) if part else "" for part in word.split("*"))


def _names_a_file(word: str, tree: Tree) -> bool:
    pattern = posixpath.normpath(word)
    if "*" not in pattern:
        return pattern in tree.files
    return any(fnmatchcase(path, pattern) and path.count("/") == pattern.count("/") for path in tree.files)


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()
