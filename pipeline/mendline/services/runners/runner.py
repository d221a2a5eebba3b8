"""The `Runner` protocol: all that Mendline needs to know about one tool that runs tests.

To support another tool, write one frozen dataclass that inherits from `Runner`, and list it in `registry.RUNNERS`.
No other code asks which runner it has. It asks the runner what it can do.
"""

import posixpath
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar, Protocol

from mendline.services.runners.commands import Command, parse_command, programs_in
from mendline.services.sandbox.jobs import JobResult
from mendline.values.errors import SetupError
from mendline.values.results import Outcome, TestResult, TestRun
from mendline.values.settings import RunnerKind
from mendline.values.task import TestFile
from mendline.values.tree import Span, Tree

_HOLDS_A_TEST = re.compile(
    r"^\s*(?:(?:async )?def test"
    r"|(?:await )?(?:RSpec\.|Deno\.)?(?:test|it|describe|suite|specify|context)(?:\.\w+)*(?:\(|`| +[\"'A-Z].* do\b)"
    r"|func (?:\(.*\) )?(?:Test|Example|Fuzz)"
    r"|#\[(?:\w+::)*(?:\w+_)?(?:test|rstest|test_case|quickcheck)\b"
    r"|@(?:[\w.]+\.)?(?:Parameterized|Repeated)?Test|public (?:void|function) test"
    r"|(?:TYPED_|BOOST_AUTO_)?TEST(?:_F|_P|_CASE)?\s*\(|SCENARIO\(|\[(?:Fact|Theory|Test)\b|@test )",
    re.MULTILINE,
)
_DOCTESTS = (".rst", ".txt", ".md")
_SUFFIX = re.compile(r"(?:[._](?:unittest|test|spec)|Tests?)?\.\w+$")


@dataclass(frozen=True)
class Project:
    """What a runner may look at to decide whether it fits a repository."""

    tree: Tree
    python: str = "python"
    """The interpreter that Python tests would run in."""
    has_pytest: bool = False
    is_python: bool = False
    """Whether the tests are Python's, by the files or by the user's settings."""
    requested: str = RunnerKind.AUTO
    """The `runner` setting."""


@dataclass(frozen=True)
class TestSelection:
    """The tests to run on a tree. `targets` are files or test ids, and None is the whole suite."""

    tree: Tree
    targets: Sequence[str] | None
    lines: bool = False
    """Whether to record the lines that each test runs."""
    slowest: float | None = None
    """The seconds after which a runner that is able to stops one test, and goes on with the next."""


@dataclass(frozen=True)
class Launch:
    """A command for the sandbox. `inputs` are files for the exchange folder, which lies outside the repository."""

    argv: tuple[str, ...]
    inputs: Mapping[str, bytes] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)


class Cause(Enum):
    """Why a test failed, in terms that every language shares."""

    ASSERTION = auto()
    MISSING_NAME = auto()
    """It used a function, attribute or argument that does not exist, which the fix may be meant to add."""
    MISSING_MODULE = auto()
    INVALID_CODE = auto()
    """It does not parse or compile, or it uses a variable that it never defined."""
    OTHER = auto()


@dataclass(frozen=True)
class Symptom:
    cause: Cause
    name: str = ""
    """What is missing, for the two causes that concern a name."""


class Runner(Protocol):
    """A member that has a body here is a default, which a runner overrides where its tool differs.

    A runner's `repr` is part of the key of stored results, so its fields hold all that affects a run.
    """

    name: ClassVar[str]
    """For messages. The `runner` setting is matched against it."""
    language: ClassVar[str | None] = None
    """The language whose planner builds its environment, as `layout.language_of` names it. None leaves it to that."""
    shares_process: ClassVar[bool] = False
    """Whether new test files may run together: each result names its file, and a broken file spares the others."""
    builds_sources: ClassVar[bool] = True
    """Whether a run compiles the project's sources first."""

    # Choosing the runner

    @classmethod
    @abstractmethod
    def detect(cls, project: Project) -> "Runner | None":
        """The runner for a repository whose files point to this tool, when no command is given."""

    @classmethod
    @abstractmethod
    def from_command(cls, command: Command, project: Project) -> "Runner | None":
        """The runner for a `--test-cmd` that starts this tool."""

    @property
    @abstractmethod
    def command(self) -> str:
        """What a person would type to run the suite."""

    # Listing and running tests

    @property
    def selects(self) -> bool:
        """Whether it can run a part of the suite. If not, targets are ignored."""
        return True

    @abstractmethod
    def test_files(self, tree: Tree) -> tuple[str, ...]:
        """The files that hold the suite's tests, sorted."""

    def suite(self, tree: Tree) -> Sequence[str] | None:
        """The targets that make up the whole suite, or None if the tool finds them itself."""
        return self.test_files(tree) if self.selects else None

    @abstractmethod
    def launch(self, selection: TestSelection, key: str) -> Launch:
        """The command that runs the selection. `key` is a secret with which this one job may sign its results."""

    @abstractmethod
    def read(self, selection: TestSelection, key: str, finished: JobResult) -> TestRun:
        """The results of the finished job. The caller scrubs their text."""

    def inline_tests(self, path: str, text: str) -> Sequence[Span]:
        """The parts of a source file that are tests, such as Rust's `#[cfg(test)]` modules, in order."""
        return ()

    def doctests(self, path: str, text: str) -> Sequence[Span]:
        """The examples in a file's documentation that run as tests. A patch may change them, unlike inline tests."""
        return ()

    # Writing a new test

    def new_test_path(self, stem: str, neighbour: str | None, suspect: str | None, tree: Tree) -> str:
        """Where a new test file goes so that the tool finds it. By default it is beside `neighbour`, and named alike.

        `stem` is a unique snake_case name, `neighbour` the nearest test file, and `suspect` the likeliest source file.
        """
        return named_like(neighbour or "test_.py", stem)

    @abstractmethod
    def style(self, path: str) -> str:
        """One sentence that tells the model how to write the test file at `path`."""

    def instructions(self, path: str, tree: Tree) -> str:
        """All that the prompt says about the new file. Outside Python its name can decide what it must declare."""
        style, name = self.style(path), posixpath.basename(path)
        return style if name.endswith(".py") or name in style else f"{style} The file is named `{name}`."

    def holds_test(self, code: str) -> bool:
        """Whether a block of a reply defines a test."""
        return bool(_HOLDS_A_TEST.search(code))

    @abstractmethod
    def symptom(self, failure: TestResult) -> Symptom:
        """Tells a failed assertion from a compile error or another mistake in the test itself."""

    # Proving that tests run

    @property
    def programs(self) -> tuple[str, ...]:
        """The host's programs that a run starts, directly or not. The sandbox is asked to show them."""
        return programs_in(self.command)

    def check_tools(self, project: Project, succeeds: Callable[[Launch], bool]) -> None:
        """Raises SetupError, with the remedy, if the sandbox lacks the tool. `succeeds` tries a command there."""
        if (command := parse_command(self.command)) is None:
            return
        program = command.words[0]
        if not succeeds(Launch(("/bin/sh", "-c", 'command -v "$1"', "sh", program), env=dict(command.env))):
            raise SetupError(
                f"The sandbox has no program `{program}`. Install it, or give another command with --test-cmd."
            )

    def planted_test(self, tree: Tree, modules: Sequence[str]) -> TestFile | None:
        """A test of ours that passes if tests can run, and take the project's `modules` from the checkout."""
        return None

    def failing_test(self, tree: Tree, neighbour: str | None) -> TestFile | None:
        """A test of ours that must fail. If it passes, the code under test has tampered with the test framework.

        `neighbour` is a test file that it will run with. It loads what that file loads, where the tool needs it to.
        """
        return None

    def load_targets(self, tree: Tree) -> Sequence[str]:
        """For each test file, a target that loads the file and runs none of its tests. Empty if there is no way."""
        return ()

    def explain(self, problem: str, failure: TestResult) -> str:
        """The message for a failed proof: `problem`, then its reason and the remedy in this tool's terms."""
        return f"{problem} ({reason_of(failure)}). {self.usual_remedy}"

    @property
    def usual_remedy(self) -> str:
        return f"Check that `{self.command}` works, or give the right command with --test-cmd."


def named_like(neighbour: str, stem: str) -> str:
    """A path beside a test file, with the same prefix or suffix that marks it as a test."""
    folder, name = posixpath.split(neighbour)
    suffix = match[0] if (match := _SUFFIX.search(name)) and not name.endswith(_DOCTESTS) else ".py"
    suffix = f"Test{suffix}" if suffix in (".java", ".kt") else suffix
    prefix = "test_" if suffix.rfind(".") == 0 else ""
    return posixpath.join(folder, f"{prefix}{stem}{suffix}")


def symptom_at_run_time(failure: TestResult) -> Symptom:
    """For a test that compiled, in a language where a failed assertion has no exception class."""
    return Symptom(Cause.ASSERTION if failure.outcome is Outcome.FAILED and not failure.exception else Cause.OTHER)


def reason_of(failure: TestResult) -> str:
    """The one line of a failure that says most."""
    lines = failure.detail.partition("\nRaised while handling:")[0].splitlines()
    telling = [line for line in lines if line.startswith(failure.exception or "\n") or "error:" in line.lower()]
    return last_line(telling[-1] if telling else failure.detail).rstrip(".")


def last_line(text: str) -> str:
    return " ".join(text.strip().rpartition("\n")[2].split())[:300]
