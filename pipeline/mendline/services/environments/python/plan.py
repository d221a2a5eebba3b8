"""A plan for a Python environment as plain data: the first plan for a project, and the recipe that carries one out."""

import json
import posixpath
import re
from datetime import date
from enum import StrEnum

from packaging.requirements import Requirement
from packaging.version import Version
from pydantic import BaseModel, ConfigDict

from mendline.services.environments.planner import Source
from mendline.services.environments.python.declarations import PROJECT_FILES, Declarations, Kind
from mendline.services.environments.python.locks import read_lock
from mendline.services.environments.python.needs import Chooser, name_of
from mendline.values.formats import dig
from mendline.values.layout import belongs_to_tests
from mendline.values.recipe import ENVIRONMENT, Recipe, Step, Tool
from mendline.values.tree import Tree

VENV = f"{ENVIRONMENT}/venv"
PYTHON = f"{VENV}/bin/python"
_BUILD_TOOLS = f"{ENVIRONMENT}/build-tools"
_PLAN_FILE = "plan.json"
OLDEST_PYTHON = 6
# Python 3.9 came out in October 2020, and one has followed each October. Packages take until the spring to catch up.
_USABLE_SINCE = {6: date(2017, 6, 1), 7: date(2019, 1, 1)} | {n: date(2012 + n, 4, 1) for n in range(8, 40)}
# setuptools was the last of the usual build backends to learn the editable installs that uv asks for.
_EDITABLE_SINCE = date(2022, 9, 1)
# uv cannot build with a setuptools from before this.
_BACKEND_SINCE = date(2019, 5, 1)
_VERSION_FROM_GIT = re.compile(
    r"(setuptools|flit)[-_]scm|use_scm_version|hatch-vcs|versioneer|versioningit|dynamic-versioning|git-versioning"
    r"|\bpbr\b|dunamai|source\s*=\s*[\"']scm"
)
_COMPILES = re.compile(r"Extension\b|cythonize|ext[-_]modules|cffi_modules|maturin|mesonpy|scikit.build|backend-path")
_COMPILED_SOURCES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".pyx", ".pxd", ".pxi", ".rs", ".f", ".f90")
_NOT_FOR_TESTS = re.compile(r"(PYTHON|COVERAGE|PIP_|UV_|VIRTUALENV|SETUPTOOLS).*|PATH|HOME|TMPDIR")
_NOT_A_PROJECT = re.compile(r"(^|/)(docs?|examples?|samples?|benchmarks?|tests?|testing|tools|scripts|\.[^/]*)/")
NO_PYTHON = "No fitting Python is installed, and uv could not download one."
# uv takes the first Python on PATH that fits a range, so the versions are tried one by one.
_MAKE_VENV = f"""\
venv=$1 fitting=$2 others=$3
make() {{ uv venv --no-project --no-config "$@" "$venv"; }}
for version in $fitting; do make --no-python-downloads --python "$version" 2>/dev/null && exit; done
UV_HTTP_RETRIES=0 make --python "${{fitting%% *}}" && exit
for version in $others; do make --no-python-downloads --python "$version" 2>/dev/null && exit; done
echo "{NO_PYTHON}"; exit 1
"""
# A project may treat its extension as optional and build on after an error, so the old one is removed first.
# A build also writes the version from git again, and a test job has no tag, so the base's version is put back.
_REBUILD = """\
import functools, glob, importlib, os, pathlib, subprocess, sys, sysconfig, tempfile
folder, backend, *backend_path = sys.argv[1:]
os.chdir(folder)
suffixes = (sysconfig.get_config_var("EXT_SUFFIX"), ".abi3.so")
built = [path for suffix in suffixes for path in glob.glob("**/*" + suffix, recursive=True)]
for path in built:
    os.remove(path)
versions = glob.glob("**/*version*.py", recursive=True) + glob.glob("**/*.egg-info/PKG-INFO", recursive=True)
versions = {pathlib.Path(path): pathlib.Path(path).read_bytes() for path in versions}
if backend == "setup.py":
    subprocess.check_call([sys.executable, "setup.py", "build_ext", "--inplace"])
else:
    sys.path[:1] = [os.path.abspath(path) for path in backend_path]
    module, _, inner = backend.partition(":")
    hooks = functools.reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module))
    hooks.build_editable(tempfile.mkdtemp())
for path, content in versions.items():
    if path.exists() and path.read_bytes() != content:
        path.write_bytes(content)
lost = [path for path in built if not path.startswith("build/") and not os.path.exists(path)]
sys.exit("error: the changed sources do not compile to " + lost[0] if lost else 0)
"""
# Bytecode that a test job makes ends with the job. Collecting the tests once compiles just what they import: in the
# first stage the packages, and in the second the project.
_COLLECT = Step(("timeout", "45", PYTHON, "-m", "pytest", "--collect-only", "-qq"), optional=True)
# An environment is shared by tasks, and one task may seal a test file that this list of setuptools would name.
_FORGET_FILE_NAMES = Step(("find", ".", "-path", "*.egg-info/SOURCES.txt", "-delete"), optional=True)


class Install(StrEnum):
    """How the project itself is installed. Each is the fallback for the one before."""

    EDITABLE = "editable"
    DEVELOP = "develop"
    """`setup.py develop`, for a setuptools from before editable installs were standard."""
    COPY = "copy"
    """For its dependencies and metadata. Preflight then puts the checkout first on the import path."""
    NONE = "none"


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True)

    pythons: tuple[int, ...]
    """The minor versions of Python 3 that fit, best first."""
    other_pythons: tuple[int, ...]
    """Those that the project allows but that came after its time, for when no fitting one can be had."""
    required: tuple[str, ...]
    optional: tuple[str, ...]
    pins: tuple[str, ...]
    extras: tuple[str, ...]
    folders: tuple[str, ...]
    """The repository's other packages that are installed."""
    install: Install
    as_of: date | None
    origins: tuple[str, ...]
    lock: str | None
    undated: tuple[str, ...] = ()
    """The packages that `as_of` does not apply to."""
    uv_settings: bool = True
    """Whether uv reads its settings files."""
    changes: tuple[str, ...] = ()
    """A sentence for each repair."""

    @classmethod
    def of(cls, recipe: Recipe) -> "Plan | None":
        """None for a recipe that was not made here, such as that of `setup_cmd`."""
        return cls.model_validate_json(recipe.inputs[_PLAN_FILE]) if _PLAN_FILE in recipe.inputs else None

    def changed(self, sentence: str, **fields: object) -> "Plan":
        return self.model_copy(update={**fields, "changes": (*self.changes, sentence)})


def read_project(tree: Tree) -> Declarations:
    """The project at the root, or if there is none, the one in the folder that holds the most Python."""
    marks = (*PROJECT_FILES, "requirements.txt", "Pipfile")
    found = {posixpath.dirname(path) for path in tree.files if posixpath.basename(path) in marks}
    folders = sorted(folder for folder in found if folder.count("/") < 2 and not _NOT_A_PROJECT.search(f"{folder}/"))
    if "" in folders or not folders:
        return Declarations(tree)
    python = [path for path in tree.files if path.endswith(".py")]
    return Declarations(tree, max(folders, key=lambda folder: sum(path.startswith(f"{folder}/") for path in python)))


def first_plan(project: Declarations, source: Source) -> Plan:
    needs, lock = Chooser(project, source.test_cmd).needs(), read_lock(project)
    as_of = source.as_of.date() if source.as_of else None
    fitting, others = _pythons(project, as_of or date.today())
    folders = dict.fromkeys([*project.members, *(folder for each in needs.listings for folder in each.folders)])
    local = {project.name, *(Declarations(project.tree, folder).name for folder in folders)}
    constraints = [each for listing in needs.listings for each in listing.constraints if not each.url]
    pins = [f"{c.name}{c.specifier}" + (f"; {c.marker}" if c.marker else "") for c in constraints]

    def lines(requirements: tuple[Requirement, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(str(each) for each in requirements if name_of(each) not in local))

    # An extra that could not be read is left to the build backend, which can run setup.py.
    asked = {name for listing in needs.listings for kind, name in listing.includes if kind is Kind.EXTRA and name}
    if "extras_require" in project.text("setup.py"):
        asked |= set(re.findall(r"[\"'](tests?|testing)[\"']\s*(?::|\]\s*=)", project.text("setup.py")))
    known = {name for (kind, name), each in project.listings.items() if kind is Kind.EXTRA and not each.is_empty}
    return Plan(
        pythons=fitting,
        other_pythons=others,
        required=lines(needs.required),
        optional=lines(needs.optional),
        pins=(*(lock.pins if lock else ()), *pins),
        extras=tuple(sorted(asked - known)),
        folders=tuple(folders),
        install=installs(project, as_of)[0],
        as_of=as_of,
        origins=tuple(str(each) for each in needs.listings[1:] if each.requirements),
        lock=lock.path if lock and lock.pins else None,
    )


def installs(project: Declarations, as_of: date | None) -> list[Install]:
    """The ways to install this project, in the order in which to try them."""
    if not project.installable:
        return [Install.NONE]
    develop = [Install.DEVELOP] if project.text("setup.py") and project.backend.startswith("setuptools") else []
    others = [] if compiled_sources(project) else [Install.COPY, Install.NONE]
    if as_of and as_of < _EDITABLE_SINCE and develop + others:
        return develop + others
    return [Install.EDITABLE, *develop, *others]


def compiled_sources(project: Declarations) -> tuple[str, ...]:
    """Patterns for the sources of the project's extension modules. Empty if it is pure Python."""
    if not _COMPILES.search("\n".join(map(project.text, PROJECT_FILES))):
        return ()
    suffixes = {posixpath.splitext(path)[1] for path in project.tree.files if not belongs_to_tests(path)}
    return tuple(f"*{suffix}" for suffix in _COMPILED_SOURCES) if suffixes & set(_COMPILED_SOURCES) else ()


def takes_version_from_git(project: Declarations) -> bool:
    return bool(_VERSION_FROM_GIT.search("\n".join(map(project.text, PROJECT_FILES))))


def recipe_for(plan: Plan, project: Declarations) -> Recipe:
    sources = compiled_sources(project)
    is_rust = bool(sources) and any(name_of(r) in ("maturin", "setuptools-rust") for r in project.build_requirements)
    # meson-python compiles again on every import, with the tools that built it, so those go into the venv.
    is_meson = project.backend == "mesonpy"
    build_tools = [str(each) for each in project.build_requirements] + ["ninja"] * is_meson
    if any(path.endswith(".pyx") for path in project.tree.files):
        build_tools.append("cython")
    in_venv = build_tools if is_meson or plan.install is Install.DEVELOP else []
    requirements = [*plan.required, *plan.optional, *in_venv]
    versions = [" ".join(f"3.{minor}" for minor in minors) for minors in (plan.pythons, plan.other_pythons)]
    steps = [Step(("sh", f"{ENVIRONMENT}/make-venv.sh", VENV, *versions))]
    if requirements:
        steps.append(_uv_install(plan, "-r", f"{ENVIRONMENT}/requirements.txt"))
    steps += _install_project(plan, project, isolated=not is_meson)
    rebuilds = bool(sources) and not (is_rust or is_meson)
    if rebuilds and not in_venv:
        unpinned = plan.model_copy(update={"pins": ()})
        steps.append(Step(_uv_install(unpinned, "--target", _BUILD_TOOLS, *build_tools).argv, optional=True))
    has_pytest = any(name_of(Requirement(line)).startswith("pytest") for line in plan.required)
    steps += [_COLLECT if has_pytest else _compile(VENV), _FORGET_FILE_NAMES]
    variables = {name: value for name, value in project.variables.items() if not _NOT_FOR_TESTS.fullmatch(name)}
    return Recipe(
        summary=_summary(plan, project),
        steps=tuple(steps),
        files=tuple(posixpath.join(f, name) for f in (project.folder, *plan.folders) for name in PROJECT_FILES),
        tools=(Tool("uv"), *[Tool("cargo", "Install Rust with rustup.")] * is_rust),
        variables={**variables, "VIRTUAL_ENV": VENV},
        path=(f"{VENV}/bin",),
        inputs={
            _PLAN_FILE: json.dumps(plan.model_dump(mode="json"), indent=1),
            "make-venv.sh": _MAKE_VENV,
            "requirements.txt": "".join(f"{line}\n" for line in requirements),
            "constraints.txt": "".join(f"{line}\n" for line in plan.pins),
        },
        warm=(_COLLECT, _compile(".")) if has_pytest else (_compile("."),),
        discard=(".pytest_cache", ".hypothesis", ".coverage"),
        sources=sources,
        rebuild=(_rebuild(plan, project),) if rebuilds else (),
        python=PYTHON,
        tagged=takes_version_from_git(project),
    )


def _pythons(project: Declarations, day: date) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Newest first among those that the project allows, that it says it supports, and that were in use on the day."""
    newest = max(minor for minor, since in _USABLE_SINCE.items() if since <= date.today()) + 1
    wanted = project.requires_python
    minors = range(OLDEST_PYTHON, newest + 1)
    allowed = [m for m in minors if any(Version(f"3.{m}.{micro}") in wanted for micro in range(30))] or list(minors)
    in_use = max((minor for minor, since in _USABLE_SINCE.items() if since <= day), default=OLDEST_PYTHON)
    # Classifiers are often forgotten, so they hold the choice back by three versions at most.
    supported = max(max(project.classified_pythons, default=in_use), in_use - 3)
    ceiling = max(min(in_use, supported), allowed[0])
    fitting = [minor for minor in reversed(allowed) if minor <= ceiling]
    if (pinned := re.match(r"\s*3\.(\d+)", project.text(".python-version"))) and int(pinned[1]) in allowed:
        fitting.insert(0, int(pinned[1]))
    return tuple(dict.fromkeys(fitting)), tuple(minor for minor in allowed if minor not in fitting)


def _uv_install(plan: Plan, *arguments: str) -> Step:
    options = ["--python", PYTHON]
    options += ["--constraint", f"{ENVIRONMENT}/constraints.txt"] if plan.pins else []
    options += ["--exclude-newer", f"{plan.as_of}T23:59:59Z"] if plan.as_of else []
    if plan.as_of and plan.as_of < _BACKEND_SINCE:
        options += ["--exclude-newer-package", f"setuptools={_BACKEND_SINCE}T00:00:00Z"]
    options += [f"--exclude-newer-package={name}=2999-01-01T00:00:00Z" for name in plan.undated]
    options += [] if plan.uv_settings else ["--no-config"]
    return Step(("uv", "pip", "install", *options, *arguments))


def _install_project(plan: Plan, project: Declarations, isolated: bool) -> list[Step]:
    """It goes last, to replace a release of itself that a requirement brought, as pytest brings pluggy."""
    target = f"./{project.folder}" + (f"[{','.join(plan.extras)}]" if plan.extras else "")
    others = [word for folder in plan.folders for word in ("--editable", f"./{folder}")]
    if plan.install is Install.EDITABLE:
        return [_uv_install(plan, *others, "--editable", target, *([] if isolated else ["--no-build-isolation"]))]
    if plan.install is Install.COPY:
        return [_uv_install(plan, *others, target)]
    steps = [_uv_install(plan, *others)] if others else []
    if plan.install is Install.DEVELOP:
        develop = 'uv pip uninstall --no-config --python "$2" "$3"; cd "./$1" && "$2" setup.py develop --no-deps'
        dependencies = _uv_install(plan, "-r", project.path("setup.py"))
        steps.append(dependencies)
        steps += [Step((*dependencies.argv, f"--extra={name}"), optional=True) for name in plan.extras]
        steps.append(Step(("sh", "-c", develop, "sh", project.folder, PYTHON, project.name)))
    return steps


def _compile(folder: str) -> Step:
    return Step(("timeout", "30", PYTHON, "-m", "compileall", "-qq", folder), optional=True)


def _rebuild(plan: Plan, project: Declarations) -> Step:
    backend_path = map(str, dig(project.pyproject, "build-system", "backend-path") or ())
    how = ("setup.py",) if plan.install is Install.DEVELOP else (project.backend, *backend_path)
    return Step((PYTHON, "-c", _REBUILD, project.folder or ".", *how), {"PYTHONPATH": _BUILD_TOOLS})


def _summary(plan: Plan, project: Declarations) -> str:
    parts = [] if plan.install is Install.NONE else [f"{project.name or 'the project'} itself"]
    parts += plan.origins or sorted({name_of(Requirement(line)) for line in plan.required})
    parts += sorted({name_of(Requirement(line)) for line in plan.optional})
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "nothing more"
    versions = f", at the versions in {plan.lock}" if plan.lock else f", as of {plan.as_of}" if plan.as_of else ""
    python = f"Python 3.{plan.pythons[0]}" + (" or the nearest that is installed" if len(plan.pythons) > 1 else "")
    return " ".join([f"uv makes a venv of {python}, and installs {listed}{versions}.", *plan.changes])
