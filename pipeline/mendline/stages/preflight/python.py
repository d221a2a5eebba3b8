"""Preflight for Python only: finding the interpreter, and making sure that it imports the checkout's code.

The survey is one short job that asks the interpreter, inside the sandbox, what it is and what it can import.
"""

import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, ValidationError

from mendline.services.environments.python.declarations import PROJECT_FILES
from mendline.services.environments.python.needs import Chooser, name_of
from mendline.services.environments.python.plan import compiled_sources, read_project
from mendline.services.runners.commands import parse_command
from mendline.services.runners.environment import Environment, Python
from mendline.services.runners.python.runner import Interpreter, interpreter_named, sample_of_tests
from mendline.services.runners.runner import last_line
from mendline.services.sandbox.host import read_interpreter
from mendline.values.errors import SetupError, UsageError
from mendline.values.layout import PYTHON, belongs_to_tests, language_of
from mendline.values.settings import RunnerKind, Settings
from mendline.values.tree import Tree, read_blob

_LOCAL_VENVS = (".venv", "venv", "env", ".env", ".conda")
_ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX")
_SOURCE_FOLDERS = ("src", "lib", "Lib", "python", "source")
_NOT_THE_PRODUCT = re.compile(
    r"(^|/)(docs?|examples?|samples?|demos?|benchmarks?|asv_bench|scripts|tools|bin|ci|build|test|testing|fixtures"
    r"|setup|noxfile|fabfile|tasks|manage|runtests|versioneer|_?vendor|third_party|\.[^/]*)(/|\.py$)"
)
_VERSION_VARIABLES = ("PYENV_VERSION", "ASDF_PYTHON_VERSION", "MISE_PYTHON_VERSION")
_DEEPEST_PROJECT = 2
_SURVEY_TIMEOUT = 120


@dataclass(frozen=True)
class Package:
    """A top-level package or module of the project. `folder` must be on the import path for it to be found."""

    name: str
    folder: str
    path: str


class Import(BaseModel):
    place: str
    """The package's folder or the module's file."""
    standard: bool
    compiled: tuple[str, ...]


class Survey(BaseModel):
    version: tuple[Literal[3], int, int]
    build: str
    prefixes: tuple[str, ...]
    root: str
    packages: dict[str, str]
    imports: dict[str, Import | None]

    def is_standard(self, name: str) -> bool:
        found = self.imports[name]
        return found is not None and found.standard

    def python(self, executable: str) -> Python:
        return Python(executable, self.version[:2], self.build, self.prefixes, self.packages)


def uses_python(tree: Tree, settings: Settings) -> bool:
    return (
        bool(settings.python)
        or settings.runner in (RunnerKind.PYTEST, RunnerKind.UNITTEST)
        or bool(re.search(r"\b(python[\d.]*|py\.?test)\b|\.py\b", settings.test_cmd or ""))
        or language_of(tree.files) == PYTHON
        or (language_of(tree.files) is None and not settings.test_cmd)
    )


def project_python(tree: Tree, settings: Settings, environ: Mapping[str, str]) -> Path | None:
    if settings.image or not uses_python(tree, settings):
        return None
    command = parse_command(settings.test_cmd) if settings.test_cmd else None
    return find_python(tree.root, settings.python or (interpreter_named(command) if command else None), environ)


def inspect_python(environment: Environment, tree: Tree, executable: str) -> tuple[Environment, list[str], bool]:
    """The environment set up to import the checkout, the project's top-level modules, and whether pytest is there."""
    packages = _project_packages(tree)
    names = [package.name for package in packages]
    survey = _take_survey(environment, tree, executable, ["pytest", *names])
    first = _folders_to_put_first(packages, survey, tree)
    return (
        replace(environment, python=survey.python(executable), import_first=first),
        [name for name in names if not survey.is_standard(name)],
        survey.imports["pytest"] is not None or "pytest" in names,
    )


def find_python(root: Path, asked: str | None, environ: Mapping[str, str]) -> Path | None:
    """Links are not followed, because a venv's `python` is a link out of the venv."""
    if asked:
        return _asked_for(root, asked, environ)
    others = sorted(config.parent for config in root.glob("*/pyvenv.cfg"))
    active = [Path(environ[name]) for name in _ACTIVE if environ.get(name)]
    for folder in [*(root / name for name in _LOCAL_VENVS), *others, *active]:
        if os.path.lexists(python := folder / "bin" / "python"):
            return _runnable(python)
    found = shutil.which("python3", path=environ.get("PATH")) or shutil.which("python", path=environ.get("PATH"))
    return _behind_shim(Path(found).absolute(), root, environ) if found else None


def is_made_for(python: Path, tree: Tree) -> bool:
    """Whether a Python is this project's own: a venv inside the checkout, or one with the checkout installed in it."""
    interpreter = read_interpreter(python)
    return bool(interpreter.installs_in(tree.root)) or any(
        path.resolve().is_relative_to(tree.root) for path in interpreter.editable
    )


def unmet_declarations(environment: Environment, tree: Tree, settings: Settings) -> list[str]:
    """What the project declares for its tests and a found Python lacks. Tests may then skip without any error.

    Empty for the project's own Python, in which its owner has installed what they wanted.
    """
    python = environment.python
    if python is None or environment.recipe or (not settings.image and is_made_for(Path(python.executable), tree)):
        return []
    project = read_project(tree)
    version = ".".join(map(str, python.version))
    markers = {"python_version": version, "python_full_version": python.build.split()[0].rstrip("+"), "extra": ""}
    needs = Chooser(project, settings.test_cmd).needs()
    unmet = [
        f"{each.name}{each.specifier}"
        for each in (*needs.required, *needs.optional)
        if (not each.marker or each.marker.evaluate(markers)) and not _is_met(each, python.packages)
    ]
    if not project.requires_python.contains(markers["python_full_version"], prereleases=True):
        unmet.insert(0, f"Python {project.requires_python}")
    if project.installable and compiled_sources(project) and not settings.image:
        unmet.append("the project's compiled extensions")
    return list(dict.fromkeys(unmet))


def _is_met(requirement: Requirement, installed: Mapping[str, str]) -> bool:
    if (version := installed.get(name_of(requirement))) is None:
        return False
    try:
        return requirement.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return True


def _behind_shim(python: Path, root: Path, environ: Mapping[str, str]) -> Path:
    """A version manager's shim needs the home folder, so no sandbox can run it. Its Python is asked where it lives.

    A version file can also name a path, and so make the shim start a program of the repository's. The question is
    therefore asked outside the checkout, and only a plain version number is passed on from `.python-version`. If that
    version is not installed, the manager's default answers.
    """
    if python.parent.name != "shims":
        return python
    command = (python, "-I", "-S", "-c", "import sys; print(sys.executable)")
    file = read_blob(root / ".python-version")
    pinned = re.match(rb"\s*(\d+(?:\.\d+)+)(\s|$)", file.data) if file else None
    choices = [dict.fromkeys(_VERSION_VARIABLES, pinned[1].decode())] if pinned else []
    for choice in (*choices, {}):
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(
                command, cwd="/", env={**choice, **environ}, capture_output=True, check=True, timeout=30
            )
            return Path(os.fsdecode(done.stdout.strip()))
    return python


def _asked_for(root: Path, asked: str, environ: Mapping[str, str]) -> Path:
    if "/" not in asked and (found := shutil.which(asked, path=environ.get("PATH"))):
        return _behind_shim(Path(found).absolute(), root, environ)
    given = Path(os.path.expanduser(asked))  # noqa: PTH111 - unlike Path's, it does not raise for an unknown user
    for path in (root / given, given.absolute()):
        python = path / "bin" / "python" if os.path.isdir(path) else path  # noqa: PTH112
        if os.path.lexists(python):
            return _behind_shim(_runnable(Path(os.path.normpath(python))), root, environ)
    raise UsageError(f"There is no Python at {asked}. Give the project's interpreter with --python.")


def _runnable(python: Path) -> Path:
    if not (python.is_file() and os.access(python, os.X_OK)):
        problem = "is not executable" if python.exists() else "is a link to a Python that is gone"
        raise SetupError(f"{python} {problem}. Make the environment again, or give another with --python.")
    return python


def _take_survey(environment: Environment, tree: Tree, executable: str, names: Iterable[str]) -> Survey:
    finished = environment.start(tree, Interpreter(executable).call("survey", *names), _SURVEY_TIMEOUT)
    try:
        return Survey.model_validate_json(finished.outputs.get("survey.json", b""))
    except ValidationError:
        said = last_line(environment.scrubber(tree, finished).text(finished.output))
    if said.startswith("SyntaxError"):
        raise SetupError(f"{executable} is older than Python 3.5. Give a newer one with --python.")
    reason = "it did not finish" if finished.timed_out else said or f"exit code {finished.exit_code} and no answer"
    raise SetupError(f"{executable} does not run in the sandbox ({reason}). Give a working Python with --python.")


def _project_packages(tree: Tree) -> tuple[Package, ...]:
    """Of two with one name, the one in a source folder, or else the shallower."""
    sources = [path for path in tree.files if path.endswith(".py") and not belongs_to_tests(path)]
    found: dict[str, Package] = {}
    folders = _import_folders(tree)
    for folder in folders:
        prefix = f"{folder}/" if folder else ""
        for path in sorted(path for path in sources if path.startswith(prefix)):
            top, _, rest = path.removeprefix(prefix).partition("/")
            name = top.removesuffix(".py")
            is_namespace = bool(folder) and not any(prefix + file in tree.files for file in PROJECT_FILES)
            if (rest in ("", "__init__.py") or is_namespace) and _is_product(name, path):
                found.setdefault(name, Package(name, folder, prefix + top))
    return tuple(package for _, package in sorted(found.items()) if package.path not in folders)


def _folders_to_put_first(packages: Sequence[Package], survey: Survey, tree: Tree) -> tuple[str, ...]:
    """The folders whose packages this Python would not find, or would find somewhere else.

    One that holds a namesake of a standard module is left out: first on the path, it would break Python itself.
    """
    unsafe = {package.folder for package in packages if survey.is_standard(package.name)}
    folders = set()
    for package in packages:
        found = survey.imports[package.name]
        if package.folder not in unsafe and (found is None or found.place != f"{survey.root}/{package.path}"):
            _refuse_unbuilt(package, found, tree)
            folders.add(package.folder)
    return tuple(sorted(folders, reverse=True))


def _is_product(name: str, path: str) -> bool:
    return name.isidentifier() and not name.startswith("__") and not _NOT_THE_PRODUCT.search(path)


def _import_folders(tree: Tree) -> list[str]:
    """Each project's own folder, its usual source folders, and any that its build settings name."""
    projects = {""} | {
        posixpath.dirname(path)
        for path in tree.files
        if posixpath.basename(path) in PROJECT_FILES and path.count("/") <= _DEEPEST_PROJECT
    }
    folders = []
    for project in sorted(projects, key=lambda project: (len(project), project)):
        settings = "\n".join(tree.text(posixpath.join(project, name)) or "" for name in PROJECT_FILES)
        named = re.findall(r"\b(?:where|from|package[-_]dir|python-source|sources)\b\W{1,16}(\w[\w/-]*)", settings)
        named += re.findall(r"packages\s*=\s*\[\s*[\"']([\w-]+)/", settings)
        folders += [posixpath.join(project, name).rstrip("/") for name in (*_SOURCE_FOLDERS, *named, "")]
    imported = {name for text in sample_of_tests(tree) for name in re.findall(r"(?m)^(?:from|import) (\w+)", text)}

    def is_package(folder: str) -> bool:
        """Some projects write `from src.app import ...`, and others leave a stray `__init__.py` in `src`."""
        return folder in imported or (f"{folder}/__init__.py" in tree.files and not folder.endswith("src"))

    return [folder for folder in dict.fromkeys(folders) if not is_package(folder)]


def _refuse_unbuilt(package: Package, installed: Import | None, tree: Tree) -> None:
    missing = (
        [name for name in installed.compiled if not (tree.root / package.path / name).exists()] if installed else []
    )
    if missing:
        raise SetupError(
            f"Tests would import the installed {package.name} and not the checkout, which lacks its compiled "
            f"{missing[0]}. Build it in place with `pip install -e .`."
        )
