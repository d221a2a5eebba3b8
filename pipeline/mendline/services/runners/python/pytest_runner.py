"""Running tests with pytest, and working out from its settings which files it would collect."""

import configparser
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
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
from mendline.services.runners.python.unittest_runner import UnittestRunner, django_runner
from mendline.services.runners.runner import Launch, Project, Runner, TestSelection
from mendline.values.errors import SetupError
from mendline.values.formats import dig
from mendline.values.tree import Tree

Options = Mapping[str, Sequence[str]]
_SECTIONS = {
    "pytest.toml": ("pytest",),
    ".pytest.toml": ("pytest",),
    "pytest.ini": ("pytest",),
    ".pytest.ini": ("pytest",),
    "pyproject.toml": ("tool", "pytest"),
    "tox.ini": ("pytest",),
    "setup.cfg": ("tool:pytest",),
}
_PYTHON_FILES = ("test_*.py", "*_test.py")
_NORECURSEDIRS = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")
_TAKES_A_PATH = re.compile(r"-[cpkmo]|--(ignore|ignore-glob|deselect|cov|cov-config|rootdir|confcutdir|basetemp)")
_COLLECT_IGNORE = re.compile(r"^collect_ignore(?:_glob)?\s*\+?=\s*\[([^]]*)\]", re.MULTILINE)
_IMPORTS_PYTEST = re.compile(r"^(?:import|from) pytest\b", re.MULTILINE)
_MUST_FAIL = """

import pytest


def must_fail_assert():
    assert [1] == [2]


def must_fail_approx():
    assert 1.0 == pytest.approx(2.0)


def must_fail_raises():
    with pytest.raises(ValueError):
        pass


must_fail_assert.__test__ = must_fail_approx.__test__ = must_fail_raises.__test__ = True
"""


@dataclass(frozen=True)
class PytestRunner(PythonRunner):
    arguments: tuple[str, ...] = ()

    name = "pytest"
    # pytest fails every TestCase beneath an autouse fixture that has parameters. The mark outranks `python_functions`.
    planted_entry = "imports_the_checkout.__test__ = True\n"
    failing_source = PythonRunner.failing_source + _MUST_FAIL

    @classmethod
    def detect(cls, project: Project) -> Runner | None:
        tree, runner = project.tree, cls(Interpreter(project.python))
        if project.requested == cls.name:
            return runner
        if not project.is_python:
            return None
        configured = _options(tree) is not None or any(path.endswith("conftest.py") for path in tree.files)
        if django_runner(project) and not (configured and project.has_pytest):
            return None
        # Names such as tests.py mean nothing to pytest unless it is told of them.
        finds_tests = runner.test_files(tree) or not UnittestRunner(runner.python).test_files(tree)
        return runner if (project.has_pytest and finds_tests) or _needs_pytest(tree) else None

    @classmethod
    def from_command(cls, command: Command, project: Project) -> Runner | None:
        python, words = split_python_command(command, project)
        is_pytest = words[:2] in (("-m", "pytest"), ("-m", "py.test"))
        return cls(python, expand_globs(words[2:], project.tree)) if is_pytest else None

    @property
    def command(self) -> str:
        return shlex.join(["python", *self.python.flags, "-m", "pytest", *self.arguments])

    def test_files(self, tree: Tree) -> tuple[str, ...]:
        return _collected_files(tree, self.arguments)

    def suite(self, tree: Tree) -> None:
        return None

    def launch(self, selection: TestSelection, key: str) -> Launch:
        return self.python.run_tests("under_pytest", selection, key, arguments=self.arguments)

    def style(self, path: str) -> str:
        return (
            "Tests run under pytest: write `test_*` functions with plain `assert`; "
            "the project's fixtures are available."
        )

    def check_tools(self, project: Project, succeeds: Callable[[Launch], bool]) -> None:
        if not project.has_pytest:
            raise SetupError(
                f"The tests need pytest, which {project.python} lacks. Install it there, or give another --python."
            )


def _needs_pytest(tree: Tree) -> bool:
    """A project may be set up for pytest and still have tests that are plain functions."""
    texts = sample_of_tests(tree)
    needing = [text for text in texts if _IMPORTS_PYTEST.search(text) or re.search(r"(?m)^def test\w*\(\w+[,:)]", text)]
    return len(needing) * 4 > len(texts)


def _collected_files(tree: Tree, arguments: Sequence[str]) -> tuple[str, ...]:
    options = _options(tree) or {}
    words = [*options.get("addopts", ()), *arguments]
    starts = _named_paths(words, tree) or [p for p in options.get("testpaths", ()) if _exists(p, tree)] or ["."]
    ignored = [*_values(words, "--ignore"), *_values(words, "--ignore-glob"), *_ignored_by_conftests(tree)]
    names = options.get("python_files", _PYTHON_FILES)
    closed = [*options.get("norecursedirs", _NORECURSEDIRS), "site-packages"]
    doctests = _values(words, "--doctest-glob") + (["*.py"] if "--doctest-modules" in words else [])

    def holds_tests(path: str) -> bool:
        if path.endswith(".py") and (path in starts or _fits(path, names)):
            return True
        return _fits(path, doctests) and path != "setup.py" and ">>> " in (tree.text(path) or "")

    def is_reached(path: str) -> bool:
        folders = list(_ancestors(path))
        start = next((n for n, place in enumerate(folders) if any(_is(place, s) for s in starts)), None)
        if start is None or any(_is(place, pattern) for place in folders for pattern in ignored):
            return False
        return not any(_fits(folder, closed) for folder in folders[1:start])

    return tuple(sorted(path for path in tree.files if holds_tests(path) and is_reached(path)))


def _options(tree: Tree) -> Options | None:
    """The settings of the first file that configures pytest, each as a list of words."""
    for name, section in _SECTIONS.items():
        if (text := tree.text(name)) is None:
            continue
        try:
            table = _toml_table(text, section) if name.endswith(".toml") else _ini_table(text, section[0])
            if table is not None or "pytest" in name:
                return {key: _words(value) for key, value in (table or {}).items()}
        except (ValueError, configparser.Error):
            continue  # pytest will say what is wrong with it
    return None


def _toml_table(text: str, section: Sequence[str]) -> Mapping[str, object] | None:
    table = dig(tomllib.loads(text), *section)
    return dict(table.get("ini_options", table)) if isinstance(table, dict) else None


def _ini_table(text: str, section: str) -> Mapping[str, object] | None:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return dict(parser[section]) if parser.has_section(section) else None


def _words(value: object) -> list[str]:
    if isinstance(value, list):
        return [str(word) for word in value]
    try:
        return shlex.split(str(value))
    except ValueError:
        return str(value).split()


def _values(words: Sequence[str], option: str) -> list[str]:
    joined = [word.partition("=")[2] for word in words if word.startswith(f"{option}=")]
    return joined + [value for word, value in pairwise(words) if word == option]


def _named_paths(words: Sequence[str], tree: Tree) -> list[str]:
    free = [word for before, word in pairwise(["", *words]) if not _TAKES_A_PATH.fullmatch(before)]
    paths = [posixpath.normpath(word.partition("::")[0]) for word in free if not word.startswith("-")]
    return [path for path in paths if _exists(path, tree)]


def _exists(pattern: str, tree: Tree) -> bool:
    pattern = posixpath.normpath(pattern)
    return pattern == "." or any(fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*") for path in tree.files)


def _ignored_by_conftests(tree: Tree) -> Iterator[str]:
    for path in tree.files:
        if posixpath.basename(path) == "conftest.py":
            for listed in _COLLECT_IGNORE.findall(tree.text(path) or ""):
                names = re.findall(r"(?:^|,)\s*[\"']([^\"']+)[\"'](?=\s*(?:,|$))", listed)
                yield from (posixpath.join(posixpath.dirname(path), name) for name in names)


def _ancestors(path: str) -> Iterator[str]:
    """The path itself, then each folder above it, and last the root."""
    while path:
        yield path
        path = posixpath.dirname(path)
    yield "."


def _is(path: str, pattern: str) -> bool:
    return fnmatchcase(path, posixpath.normpath(pattern))


def _fits(path: str, patterns: Sequence[str]) -> bool:
    """As in pytest, a pattern with a slash is held against the end of the path, and any other against the name."""
    name = path.rpartition("/")[2]
    return any(fnmatchcase(f"/{path}", f"*/{p}") if "/" in p else fnmatchcase(name, p) for p in patterns)
