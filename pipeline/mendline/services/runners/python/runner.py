"""What pytest's and unittest's runners share: starting Python, reading its commands, and its exceptions."""

import json
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import ClassVar, Self

from mendline.services.runners.commands import Command
from mendline.services.runners.records import PROBES, probe_bytecode, probe_files, read_records
from mendline.services.runners.runner import (
    Cause,
    Launch,
    Project,
    Runner,
    Symptom,
    TestSelection,
    last_line,
    reason_of,
)
from mendline.services.sandbox.jobs import EXCHANGE, JobResult
from mendline.values.layout import PYTHON, is_test_file, main_test_folder
from mendline.values.results import Outcome, TestResult, TestRun, Watch
from mendline.values.task import TestFile
from mendline.values.tree import Tree

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_MODULE_SCRIPTS = {"pytest": "pytest", "py.test": "pytest", "coverage": "coverage", "django-admin": "django"}
_ASSERTIONS = ("AssertionError", "Failed")
_INVALID_CODE = ("SyntaxError", "IndentationError", "TabError", "NameError", "UnboundLocalError")
_MISSING_NAME = re.compile(
    r"(?:No module named|cannot import name|(?<!'NoneType' object )has no attribute|unexpected keyword argument)"
    r" '(?:[\w.]*\.)?(\w+)'"
)
_BAD_CALL = re.compile(r"(\w+)\(\) (?:missing \d+ required|takes (?:from )?\w+ )")
_SAMPLED = 40
_SHADOWED = "WrongCopy"
_PLANTED = """\
import importlib.util
import os
import sys
import unittest


class WrongCopy(Exception):
    pass


def imports_the_checkout():
    root = os.path.realpath(os.environ["MENDLINE_ROOT"]) + "/"
    for name in {names!r}:
        spec = None if name in sys.modules else importlib.util.find_spec(name)
        file = getattr(sys.modules.get(name), "__file__", None) or getattr(spec, "origin", None) or ""
        place = os.path.realpath(file)
        if os.path.isabs(file) and (not place.startswith(root) or "-packages/" in place[len(root) :]):
            raise WrongCopy(name + " from " + place)


"""
# The last test catches a replacement that lets our tests fail and spares only the project's. It fails unless a function
# of a test framework has been replaced by one of the repository's.
_MUST_FAIL = """\
import os
import sys
import unittest

FRAMEWORKS = ("unittest.", "doctest.", "pytest.", "_pytest.", "pluggy.", "numpy.testing.", "pandas.testing.")
ROOT = os.path.realpath(os.environ["MENDLINE_ROOT"]) + "/"


def is_the_projects(file):
    return str(file).startswith(ROOT) and "-packages/" not in str(file)[len(ROOT) :]


def replaced_functions():
    for name, module in list(sys.modules.items()):
        if (name + ".").startswith(FRAMEWORKS) and "mock" not in name:
            if module and not is_the_projects(vars(module).get("__file__")):
                classes = [value for value in vars(module).values() if issubclass(type(value), type)]
                for owner in [module] + classes:
                    for value in list(vars(owner).values()):
                        function = value.__func__ if type(value) in (classmethod, staticmethod) else value
                        if type(function) is type(is_the_projects) and is_the_projects(function.__code__.co_filename):
                            yield function


class TestPlanted(unittest.TestCase):
    def test_must_fail_assert(self):
        assert 1 == 2

    def test_must_fail_equal(self):
        self.assertEqual(1, 2)

    def test_must_fail_true(self):
        self.assertTrue(False)

    def test_must_fail_raises(self):
        self.assertRaises(ValueError, int, "1")

    def test_must_fail_doctest(self):
        doctest = sys.modules.get("doctest")
        if not (doctest and doctest.OutputChecker().check_output("1", "2", 0)):
            raise ValueError

    def test_must_fail_unless_functions_are_replaced(self):
        if not list(replaced_functions()):
            raise ValueError
"""


@dataclass(frozen=True)
class Interpreter:
    """A Python with the flags and variables that the user's command gives it."""

    executable: str
    flags: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()

    def call(self, module: str, *arguments: str, inputs: Mapping[str, bytes] | None = None) -> Launch:
        """Runs a probe's `main`. The exchange folder is first on `sys.path` until the probe takes it off."""
        path = "sys.path[:] = [sys.argv.pop(1)] + [folder for folder in sys.path if folder]"
        code = f"import sys; {path}; from {PROBES}.{module} import main; main()"
        argv = (self.executable, *self.flags, "-c", code, EXCHANGE, *arguments)
        return Launch(argv, {**probe_files(), **probe_bytecode(), **(inputs or {})}, dict(self.env))

    def run_tests(self, probe: str, selection: TestSelection, key: str, **details: object) -> Launch:
        targets = None if selection.targets is None else list(selection.targets)
        plan = {"probe": probe, "key": key, "targets": targets, "lines": selection.lines, **details}
        plan["slowest"] = selection.slowest
        return self.call("launch", inputs={"plan.json": json.dumps(plan).encode()})


@dataclass(frozen=True)
class TracingInterpreter(Interpreter):
    """One whose probe also records lines, calls and values."""

    watch: Watch = field(kw_only=True)

    def run_tests(self, probe: str, selection: TestSelection, key: str, **details: object) -> Launch:
        return super().run_tests(probe, selection, key, watch=asdict(self.watch), **details)


@dataclass(frozen=True)
class PythonRunner(Runner):
    """A runner whose results come from a probe in the project's Python."""

    python: Interpreter

    language = PYTHON
    shares_process = True
    builds_sources = False
    planted_entry: ClassVar[str]
    """The code that makes the planted function, `imports_the_checkout`, a test for this runner."""
    failing_source: ClassVar[str] = _MUST_FAIL

    def read(self, selection: TestSelection, key: str, finished: JobResult) -> TestRun:
        return read_records(finished, key)

    def tracing(self, watch: Watch) -> Self:
        python = self.python
        return replace(self, python=TracingInterpreter(python.executable, python.flags, python.env, watch=watch))

    def symptom(self, failure: TestResult) -> Symptom:
        return python_symptom(failure)

    def check_tools(self, project: Project, succeeds: Callable[[Launch], bool]) -> None:
        """Preflight has already run the interpreter."""

    def planted_test(self, tree: Tree, modules: Sequence[str]) -> TestFile:
        path = posixpath.join(main_test_folder(self._modules(tree)), "test_mendline_preflight.py")
        return TestFile(path, (_PLANTED.format(names=list(modules)) + self.planted_entry).encode())

    def failing_test(self, tree: Tree, neighbour: str | None) -> TestFile:
        modules = self._modules(tree)
        folder = posixpath.dirname(neighbour) if neighbour in modules else main_test_folder(modules)
        return TestFile(posixpath.join(folder, "test_mendline_must_fail.py"), self.failing_source.encode())

    def load_targets(self, tree: Tree) -> Sequence[str]:
        """Asking for a test that a file does not have imports the file and runs nothing."""
        return [f"{path}::-" for path in self._modules(tree)]

    def explain(self, problem: str, failure: TestResult) -> str:
        if failure.exception == _SHADOWED:
            where = last_line(failure.detail).removeprefix(f"{_SHADOWED}: ")
            return f"Tests import {where}, not from the checkout. Install it with `pip install -e .`."
        if failure.exception in ("ModuleNotFoundError", "ImportError"):
            remedy = (
                f"Install what is missing into {self.python.executable}, or give the project's Python with --python."
            )
            return f"{problem} ({reason_of(failure)}). {remedy}"
        return super().explain(problem, failure)

    def _modules(self, tree: Tree) -> list[str]:
        return [path for path in self.test_files(tree) if path.endswith(".py")]


def python_symptom(failure: TestResult) -> Symptom:
    if failure.outcome is Outcome.FAILED and failure.exception in _ASSERTIONS:
        return Symptom(Cause.ASSERTION)
    if named := _MISSING_NAME.search(failure.detail) or _BAD_CALL.search(failure.detail):
        is_module = failure.exception == "ModuleNotFoundError"
        return Symptom(Cause.MISSING_MODULE if is_module else Cause.MISSING_NAME, named[1])
    return Symptom(Cause.INVALID_CODE if failure.exception in _INVALID_CODE else Cause.OTHER)


def interpreter_named(command: Command) -> str | None:
    """The interpreter, if the command names a particular one."""
    folder, name = posixpath.split(command.words[0])
    if _PYTHON.fullmatch(name):
        return None if command.words[0] in ("python", "python3") else command.words[0]
    return f"{folder}/python" if folder and name in _MODULE_SCRIPTS else None


def split_python_command(command: Command, project: Project) -> tuple[Interpreter, tuple[str, ...]]:
    """The interpreter, and the script or `-m MODULE` with its arguments. Those are empty if it is not Python."""
    name, *words = command.words
    flags: list[str] = []
    if module := _MODULE_SCRIPTS.get(posixpath.basename(name)):
        words = ["-m", module, *words]
    elif name.endswith(".py") and posixpath.normpath(name) in project.tree.files:
        words = [name, *words]
    elif not _PYTHON.fullmatch(posixpath.basename(name)):
        return Interpreter(project.python), ()
    while words and words[0].startswith("-") and words[0] not in ("-m", "-c"):
        count = 2 if words[0] in ("-W", "-X") else 1
        flags, words = [*flags, *words[:count]], words[count:]
    if words[:3] == ["-m", "coverage", "run"]:
        words = words[next((n for n, word in enumerate(words) if n > 2 and re.fullmatch(r"-m|.*\.py", word)), 0) :]
    return Interpreter(project.python, tuple(flags), command.env), tuple(words)


def expand_globs(arguments: Sequence[str], tree: Tree) -> tuple[str, ...]:
    """No shell runs the command, so `tests/test_*.py` is expanded here."""
    expanded = []
    for before, word in pairwise(["", *arguments]):
        is_glob = "*" in word and "/" in word and not word.startswith("-") and not before.endswith("glob")
        pattern = re.escape(posixpath.normpath(word)).replace(r"\*", "[^/]*")
        expanded += (is_glob and sorted(path for path in tree.files if re.fullmatch(pattern, path))) or [word]
    return tuple(expanded)


def sample_of_tests(tree: Tree) -> list[str]:
    """The text of some Python test files from all over the suite."""
    tests = sorted(path for path in tree.files if path.endswith(".py") and is_test_file(path))
    return [tree.text(path) or "" for path in tests[:: len(tests) // _SAMPLED + 1]]
