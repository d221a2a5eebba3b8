"""Chooses, from all that a Python project declares, the packages that its tests need.

Lists that are meant for tests are taken whole, but for tools that only lint, document or release. From every other
list, a package is taken only if the tests use it.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mendline.services.environments.python.declarations import Declarations, Kind, Listing
from mendline.values.layout import belongs_to_tests

_MOST_FILES_READ = 400
_FOR_TESTS = frozenset({"test", "tests", "testing", "unit", "unittest", "unittests", "pytest"})
_FOR_DEVELOPMENT = frozenset({"dev", "devel", "develop", "development", "ci", "local"})
_FOR_RUNNING = frozenset({"base", "common", "main", "default", "runtime"})
_SAYS_NOTHING = frozenset({"requirements", "requirement", "reqs", "txt", "in", "pip", "deps", "tools", "github", ""})
_OTHER_WORK = re.compile(r"doc|lint|style|format|typ(e|ing)|mypy|release|publish|bench|perf|example|^(all|full|dev)")
_TOOLING = re.compile(
    r"(sphinx|mkdoc|flake8|pylint|mypy|tox|nox|pre-commit|types|poetry|pdm|hatch|jupyter|myst|towncrier|bump)[\w-]*"
    r"|[\w-]*-(sphinx[\w-]*|stubs|theme)|pytest-(enabler|checkdocs|ruff|mypy|black|flake8|pylint|isort|watch(er)?)"
    r"|ruff|black|isort|yapf|autopep8|autoflake|pyupgrade|pep8|pycodestyle|pydocstyle|pyflakes|bandit|safety|pip-audit"
    r"|(based)?pyright|pyrefly|ty|pytype|prek|codespell|doc8|furo|pdoc3?|mkautodoc|reno|scriv|twine|check-manifest|uv"
    r"|codecov|coveralls|python-coveralls|pip-tools|poethepoet|invoke|commitizen|cibuildwheel|ipdb|pudb|notebook"
)
# Hundreds of megabytes each. They are installed if a test list names them, or if tests cannot be loaded without them.
_HEAVY = re.compile(r"(torch|tensorflow|jax|cupy|nvidia|paddle|mxnet|pyspark|ray|vllm|pyqt|pyside|keras)[\w-]*")
_PACKAGE_OF = {
    "attr": "attrs", "bs4": "beautifulsoup4", "crypto": "pycryptodome", "cv2": "opencv-python", "dns": "dnspython",
    "pil": "pillow", "pkg-resources": "setuptools", "distutils": "setuptools", "sklearn": "scikit-learn",
    "skimage": "scikit-image", "rest-framework": "djangorestframework", "mysqldb": "mysqlclient", "bson": "pymongo",
    "xdist": "pytest-xdist", "grpc": "grpcio", "google": "protobuf", "socks": "pysocks",
}  # fmt: skip
_SPELLINGS = ("{}", "python-{}", "py{}", "{}-python", "{}-py", "django-{}", "{}-binary", "{}-headless")
_PLUGIN_OF_SETTING = {
    "pytest-cov": r"--(no-)?cov\b",
    "pytest-xdist": r"\s-n\s*(\d|auto|logical)|--numprocesses|--dist\b",
    "pytest-timeout": r"--timeout\b|^timeout =",
    "pytest-asyncio": r"--asyncio-mode|^asyncio_\w+ =",
    "pytest-django": r"--ds\b|--(reuse-db|no-?migrations)|^django_settings_module =",
    "pytest-benchmark": r"--benchmark-",
    "pytest-rerunfailures": r"--reruns\b",
    "pytest-doctestplus": r"--doctest-(plus|rst)|^doctest_plus =",
    "pytest-socket": r"--(disable-socket|allow-hosts)",
    "pytest-env": r"^env =",
    "pytest-html": r"--html\b",
    "pytest-instafail": r"--instafail",
    "pytest-mock": r"^mock_\w+ =",
    "pytest-trio": r"^trio_mode =",
    **{f"pytest-{tool}": rf"--{tool}(\s|$)" for tool in ("flake8", "mypy", "black", "ruff", "isort", "pylint")},
}
# A venv used to come with these, so projects use them without saying so.
SEEDED = ("setuptools", "pip")
_IMPORT = re.compile(r"^[ \t]*(?:>>> )?(?:from|import) +(\w+)|(?:importorskip|find_spec)\(\s*[\"'](\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Needs:
    required: tuple[Requirement, ...]
    optional: tuple[Requirement, ...]
    """What some tests use, although no list for tests has it. The environment is worth having without these."""
    listings: tuple[Listing, ...]
    """The lists that were taken whole."""


class Chooser:
    """Holds a project's declarations against what its tests and pytest's settings use."""

    def __init__(self, project: Declarations, test_cmd: str | None = None) -> None:
        self.project = project
        self._settings = f"{project.pytest_settings}\n {test_cmd or ''}"

    def needs(self) -> Needs:
        listings = self.project.with_included([self.project.runtime, *self._chosen_listings()])
        required = list(self.project.runtime.requirements)
        required += [each for listing in listings[1:] for each in listing.requirements if self._serves_tests(each)]
        required += _beyond(required, (self.declared.get(name) or Requirement(name) for name in self._for_pytest()))
        optional = [each for each in self._used_elsewhere() if not _HEAVY.fullmatch(name_of(each))]
        return Needs(tuple(required), tuple(_beyond(required, optional)), tuple(listings))

    @cached_property
    def declared(self) -> dict[str, Requirement]:
        """One requirement for each package that the project names. Variants contradict each other, so lose versions."""
        found: dict[str, Requirement] = {}
        for listing in sorted(self.project.listings.values(), key=lambda each: list(Kind).index(each.kind)):
            for each in listing.requirements:
                found.setdefault(name_of(each), Requirement(each.name) if listing.kind is Kind.VARIANT else each)
        return found | {name_of(each): each for each in self.project.runtime.requirements}

    def tests_import(self, package: str) -> bool:
        return any(package_for(module, [package]) for module in self._imported)

    def _chosen_listings(self) -> list[Listing]:
        """The lists for tests, or where they do not hold the test tool, those for development as well."""
        listings = [each for each in self.project.listings.values() if not self._is_superseded(each)]
        running = [each for each in listings if each.kind is Kind.FILE and _words(each) <= _FOR_RUNNING]
        chosen = [each for each in listings if each.kind is Kind.TOOL or _is_for(each, _FOR_TESTS)]
        names = {name_of(each) for listing in self.project.with_included(chosen) for each in listing.requirements}
        if not any(name.startswith("pytest") for name in names):
            return [*running, *chosen, *(each for each in listings if _is_for(each, _FOR_DEVELOPMENT))]
        # A package says what it needs to run. Its requirements.txt is then for those who work on it.
        return chosen if self.project.installable else [*running, *chosen]

    def _is_superseded(self, listing: Listing) -> bool:
        """pip-compile's input is, when its output is there."""
        return listing.name.endswith(".in") and (Kind.FILE, f"{listing.name[:-3]}.txt") in self.project.listings

    def _serves_tests(self, requirement: Requirement) -> bool:
        return not _TOOLING.fullmatch(name := name_of(requirement)) or self.tests_import(name)

    def _for_pytest(self) -> Iterator[str]:
        """pytest, unless the tests are unittest's alone, and the plugins and modules that its settings name."""
        plain_tests = re.search(r"(?m)^(async )?def test|^class Test\w*(\(object\)|\(\))?:", self._tests)
        if self.project.pytest_settings or plain_tests or "pytest" in self._imported or "pytest" in self._settings:
            yield "pytest"
        settings = self._settings
        yield from (name for name, sign in _PLUGIN_OF_SETTING.items() if re.search(f"(?im){sign}", settings))
        for listed in re.findall(r"(?m)^required_plugins = (.*)", settings):
            yield from map(canonicalize_name, re.findall(r"(?:^|\s)([A-Za-z][\w.-]*)", listed))
        for module in re.findall(r"\s-p\s*(\w+)(?![\w:])", settings) + re.findall(
            r":([a-z]\w*)\.[\w.]*[A-Z]", settings
        ):
            if name := package_for(module, [*self.declared, *_PLUGIN_OF_SETTING, "coverage"]):
                yield name

    def _used_elsewhere(self) -> Iterator[Requirement]:
        for module in sorted(self._imported):
            if name := package_for(module, [*self.declared, *SEEDED]):
                yield self.declared.get(name) or Requirement(name)
        for name, requirement in self.declared.items():
            if name.startswith("pytest-") and not _TOOLING.fullmatch(name):
                word = name.removeprefix("pytest-").replace("-", "_")
                if re.search(rf"mark\.{word}\b|def test\w*\([^)]*\b{word}(er|_mock)?\b", self._tests):
                    yield requirement
        variants = [each for each in self.project.listings.values() if each.kind is Kind.VARIANT]
        tested = {name for each in variants for kind, name in each.includes if kind is Kind.EXTRA}
        tested |= {word for path in self._test_files for word in re.split(r"[/_.]", path)[1:]}
        for (kind, name), listing in self.project.listings.items():
            if kind is Kind.EXTRA and name in tested and not _OTHER_WORK.search(name):
                yield from filter(self._serves_tests, listing.requirements)

    @cached_property
    def _test_files(self) -> list[str]:
        files = self.project.tree.files
        return sorted(path for path in files if path.endswith(".py") and belongs_to_tests(path))

    @cached_property
    def _tests(self) -> str:
        """The text of the tests. Of a large suite, that of each conftest.py and of files from all over it."""
        paths = self._test_files[:: len(self._test_files) // _MOST_FILES_READ + 1]
        paths += [path for path in self._test_files if path.endswith("conftest.py")]
        return "\n".join(self.project.tree.text(path) or "" for path in dict.fromkeys(paths))

    @cached_property
    def _imported(self) -> set[str]:
        return {plain or asked for plain, asked in _IMPORT.findall(self._tests)} - sys.stdlib_module_names


def name_of(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def package_for(module: str, packages: Iterable[str]) -> str | None:
    """The one of these packages that provides a module, going by its name."""
    name, known = canonicalize_name(module), set(packages)
    spelled = (form.format(stem) for stem in (_PACKAGE_OF.get(name, name), name) for form in _SPELLINGS)
    return next((each for each in spelled if each in known), None)


def _beyond(known: Iterable[Requirement], more: Iterable[Requirement]) -> list[Requirement]:
    names = {name_of(each) for each in known}
    return list({name_of(each): each for each in more if name_of(each) not in names}.values())


def _words(listing: Listing) -> set[str]:
    return set(re.split(r"[/_.-]", listing.name.lower())) - _SAYS_NOTHING


def _is_for(listing: Listing, purposes: frozenset[str]) -> bool:
    """`tests` and `requirements/test.txt` are for tests. `tests-random` and `test-min` are for special runs."""
    words = _words(listing)
    return (
        listing.kind is not Kind.VARIANT and bool(words & purposes) and words <= purposes | _FOR_DEVELOPMENT | {"core"}
    )
