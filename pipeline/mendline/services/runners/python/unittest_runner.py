"""Running tests with unittest or a command built on it, such as Django's, and plain test functions without pytest."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fnmatch import fnmatchcase
from itertools import pairwise

from mendline.services.runners.commands import Command
from mendline.services.runners.python.runner import (
    Interpreter,
    PythonRunner,
    expand_globs,
    sample_of_tests,
    split_python_command,
)
from mendline.services.runners.runner import Launch, Project, Runner, TestSelection
from mendline.values.layout import is_test_file
from mendline.values.results import file_of
from mendline.values.tree import Tree

_TAKES_A_VALUE = re.compile(
    r"-[vkpts]|--(settings|pythonpath|parallel|verbosity|pattern|tag|exclude-tag|testrunner|durations|selenium"
    r"|top-level-directory|start-directory|start-at|start-after|configuration|bisect|pair)"
)
_DEFINES_CASES = re.compile(r"^def load_tests\(|^class \w+\(.*Test.*\):(?s:.*)^\s+def test", re.MULTILINE)
_DJANGO_SCRIPTS = ("manage.py", "runtests.py")


class Dialect(Enum):
    """How a command is told which tests to run."""

    FILES = auto()
    """There is no command: the probe loads each test file itself."""
    MODULE = auto()
    """`python -m unittest`."""
    DJANGO = auto()
    """Takes dotted labels and sets up apps and databases for them: `manage.py test`, `runtests.py`."""
    SCRIPT = auto()
    """Any other program. It runs as it is, and the probe swaps the suite that it was about to run."""


@dataclass(frozen=True)
class UnittestRunner(PythonRunner):
    dialect: Dialect = Dialect.FILES
    program: tuple[str, ...] = ()
    """A script or `-m MODULE`, with the sub-command if it has one."""
    arguments: tuple[str, ...] = ()

    name = "unittest"
    planted_entry = (
        "class TestPreflight(unittest.TestCase):\n"
        "    def test_imports_the_checkout(self):\n"
        "        imports_the_checkout()\n"
    )

    @classmethod
    def detect(cls, project: Project) -> Runner | None:
        return (django_runner(project) or cls(Interpreter(project.python))) if project.is_python else None

    @classmethod
    def from_command(cls, command: Command, project: Project) -> Runner | None:
        python, words = split_python_command(command, project)
        tree, insisted = project.tree, project.requested == cls.name
        match words:
            case ("-m", "pytest" | "py.test", *_):
                return None
            case ("-m", "unittest"):
                # Discovery runs nothing outside packages, and no plain function. `mendline init` writes this command.
                runner = cls(python, Dialect.MODULE, words)
                discovers = runner.test_files(tree) and any("TestCase" in text for text in sample_of_tests(tree))
                return runner if discovers else cls(python)
            case ("-m", "unittest", *arguments):
                return cls(python, Dialect.MODULE, words[:2], expand_globs(arguments, tree))
            case ("-m", "django", "test", *arguments):
                return cls(python, Dialect.DJANGO, words[:3], tuple(arguments))
            case ("-m", _, *arguments) if insisted:
                return cls(python, Dialect.SCRIPT, words[:2], tuple(arguments))
            case (path, *arguments) if (script := posixpath.normpath(path)) in tree.files:
                return _script_runner(cls(python, Dialect.SCRIPT, (script,), tuple(arguments)), insisted, tree)
        return None

    @property
    def command(self) -> str:
        return shlex.join(["python", *self.python.flags, *(self.program or ("-m", "unittest")), *self.arguments])

    def style(self, path: str) -> str:
        if self.dialect is Dialect.DJANGO:
            return (
                f"Tests run with `{self.command}`, which sets up settings and databases: write `django.test` "
                "`SimpleTestCase` or `TestCase` classes, never pytest; only the models of an installed app have tables."
            )
        return (
            "Tests run under unittest, without pytest: write `unittest.TestCase` classes, "
            "or plain `test_*` functions that take no arguments."
        )

    def test_files(self, tree: Tree) -> tuple[str, ...]:
        files = sorted(path for path in tree.files if path.endswith(".py") and "/site-packages/" not in path)
        if self.dialect in (Dialect.FILES, Dialect.SCRIPT):
            named = (path for path in files if is_test_file(path) or _discovery_finds_tests(path, tree))
            return tuple(path for path in named if path not in self.program)
        starts = self._starts()
        pattern = self._option("-p", "--pattern", position=1) or "test*.py"
        return tuple(path for path in files if any(_is_found(path, start, pattern, tree) for start in starts))

    def suite(self, tree: Tree) -> Sequence[str] | None:
        return self.test_files(tree) if self.dialect is Dialect.FILES else None

    def launch(self, selection: TestSelection, key: str) -> Launch:
        program, labels = [*self.program, *self.arguments], {}
        if self.dialect is Dialect.DJANGO:
            labels = {self._label(file_of(target)): file_of(target) for target in selection.targets or ()}
            kept = self._split()[0] if labels else [*self._default_label(), *self.arguments]
            program = [*self.program, *labels, *kept, "--parallel=1", "--noinput"]
        elif self.dialect is Dialect.MODULE and selection.targets is not None:
            program = []
        return self.python.run_tests("under_unittest", selection, key, program=program, labels=labels, top=self._top())

    def _split(self) -> tuple[list[str], list[str]]:
        """The options with their values, and the labels."""
        options: list[str] = []
        labels: list[str] = []
        for before, word in pairwise(["", *self.arguments]):
            is_flag = before == "-v" and self.dialect is Dialect.MODULE
            is_value = _TAKES_A_VALUE.fullmatch(before) and not is_flag
            (options if word.startswith("-") or is_value else labels).append(word)
        return options, labels

    def _option(self, short: str, long: str, position: int) -> str | None:
        """`unittest discover` also takes its three options by position."""
        for before, word in pairwise(["", *self.arguments]):
            if before in (short, long):
                return word
            if word.startswith(f"{long}="):
                return word.partition("=")[2]
        labels = self._split()[1]
        return labels[position + 1] if labels[:1] == ["discover"] and len(labels) > position + 1 else None

    def _top(self) -> str | None:
        """The folder that test modules are named from."""
        if self.dialect is Dialect.DJANGO:
            return "." if self.program[0] == "-m" else posixpath.dirname(self.program[0]) or "."
        if self.dialect is Dialect.MODULE:
            start = self._option("-s", "--start-directory", position=0)
            return self._option("-t", "--top-level-directory", position=2) or start
        return None

    def _starts(self) -> Sequence[str]:
        """The folders, modules or files that the command looks in, as paths with no suffix."""
        labels = self._split()[1]
        if self.dialect is Dialect.MODULE and labels[:1] in ([], ["discover"]):
            return [posixpath.normpath(self._option("-s", "--start-directory", position=0) or ".")]
        top = self._top() or "."
        dotted = [posixpath.join(top, label.removesuffix(".py").replace(".", "/")) for label in labels]
        return [posixpath.normpath(path.removesuffix(".py")) for path in (*labels, *dotted)] or [top]

    def _default_label(self) -> list[str]:
        """`manage.py test` looks in the working folder, which need not be its own."""
        top = self._top() or "."
        return [top] if self.program[-1] == "test" and top != "." and not self._split()[1] else []

    def _label(self, path: str) -> str:
        return path.removeprefix(f"{self._top()}/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def django_runner(project: Project) -> Runner | None:
    """The runner for the project's own `manage.py` or `runtests.py`, if it has one that uses Django."""
    tree, python = project.tree, Interpreter(project.python)
    scripts = [path for path in tree.files if path.count("/") <= 1 and posixpath.basename(path) in _DJANGO_SCRIPTS]
    for path in sorted(scripts, key=lambda path: (path.count("/"), path)):
        text, dialect = tree.text(path) or "", _script_dialect(path, tree)
        if not dialect or "django" not in text or path.startswith(("example", "demo", "doc", "sample")):
            continue
        if path.endswith("manage.py"):
            return UnittestRunner(python, dialect, (path, "test"))
        return UnittestRunner(python, dialect, (path,))
    return None


def _script_runner(runner: UnittestRunner, insisted: bool, tree: Tree) -> Runner | None:
    dialect = _script_dialect(runner.program[0], tree)
    if dialect is Dialect.DJANGO and runner.arguments[:1] == ("test",):
        return replace(runner, dialect=dialect, program=(*runner.program, "test"), arguments=runner.arguments[1:])
    if dialect is Dialect.DJANGO and "get_runner" in (tree.text(runner.program[0]) or ""):
        return replace(runner, dialect=dialect)
    return runner if dialect or insisted else None


def _script_dialect(path: str, tree: Tree) -> Dialect | None:
    text = tree.text(path) or ""
    takes_labels = "get_runner" in text and "--parallel" in text and "--noinput" in text
    if "django" in text and ("execute_from_command_line" in text or takes_labels):
        return Dialect.DJANGO
    in_process = re.search(r"\b(unittest|get_runner|DiscoverRunner)\b", text) and "subprocess" not in text
    return Dialect.SCRIPT if in_process and not re.search(r"\bpytest\b", text) else None


def _discovery_finds_tests(path: str, tree: Tree) -> bool:
    """`python -m unittest` also loads each package's `__init__.py`, and names such as `testmath.py`."""
    loaded = any(_is_found(path, ".", pattern, tree) for pattern in ("test*.py", "__init__.py"))
    return loaded and path != "__init__.py" and bool(_DEFINES_CASES.search(tree.text(path) or ""))


def _is_found(path: str, start: str, pattern: str, tree: Tree) -> bool:
    """Discovery goes down from `start` through packages only."""
    if f"{start}/".startswith(f"{path.removesuffix('.py')}/") and start != ".":
        return True
    folder, _, name = path.rpartition("/")
    if not fnmatchcase(name, pattern) or not (start == "." or path.startswith(f"{start}/")):
        return False
    while folder not in ("", start):
        if f"{folder}/__init__.py" not in tree.files:
            return False
        folder = folder.rpartition("/")[0]
    return True
