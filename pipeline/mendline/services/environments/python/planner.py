"""Python's planner: the first recipe, its repairs, a model's proposal, and what to say when all of them fail."""

import re
import sys
from collections.abc import Container, Iterable, Mapping

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import BaseModel, ValidationError

from mendline.services.environments.planner import Failure, Planner, Source
from mendline.services.environments.python.declarations import PROJECT_FILES, Kind
from mendline.services.environments.python.needs import SEEDED, Chooser, name_of, package_for
from mendline.services.environments.python.plan import (
    NO_PYTHON,
    Install,
    Plan,
    first_plan,
    installs,
    read_project,
    recipe_for,
)
from mendline.values.errors import SetupError
from mendline.values.layout import PYTHON
from mendline.values.recipe import Recipe

_MISSING_MODULE = re.compile(r"(?:No module named|could not import) '?(\w+)")
_FAILED_BUILD = re.compile(r"Failed to (?:download and )?build\s+`([\w.-]+)==")
_FAILED_PROJECT = re.compile(r"Failed to build\s+`(?:[\w.-]+\s+@\s+)?file:|setup\.py|setup command")
_UNRESOLVED = re.compile(r"No solution found|conflicting URLs|Failed to (?:download and build|resolve)\s+`[\w.-]+\s+@")
# What a project's code meets on a Python that is too new for it, and the last version on which it does not.
_LAST_PYTHON_WITH = {
    r"cannot import name '\w+' from 'collections'|module 'collections' has no attribute": 9,
    r'required field "lineno" missing from alias': 9,
    r"has no attribute '(getargspec|coroutine)'|longintrepr\.h": 10,
    r"No module named '(imp|asyncore|asynchat|smtpd|distutils)'|'(ImpImporter|SafeConfigParser)'": 11,
    r"No module named '(cgi|cgitb|crypt|imghdr|pipes|telnetlib|audioop|lib2to3|nntplib|sndhdr|uu|xdrlib)'": 12,
    r"module 'ast' has no attribute '(Str|Num|Bytes|NameConstant)'": 13,
}
_NO_PROGRAM = (
    r"(?:command|execute|find|compiler\(s\):) \W*(?:\S*[/-])?({0})\W[^\n]*(?:No such file|not found)"
    r"|(?:No such file or directory: '|\s)(?:\S*[/-])?({0})(?:'$|: (?:command )?not found| executable not found)"
)
# What the output says is missing, and the packages that hold it on Debian and on Fedora.
_SYSTEM_PACKAGES = (
    (_NO_PROGRAM.format(r"gcc|cc|clang"), "a C compiler", "build-essential", "gcc"),
    (_NO_PROGRAM.format(r"g\+\+|c\+\+"), "a C++ compiler", "build-essential", "gcc-c++"),
    (_NO_PROGRAM.format("gfortran"), "a Fortran compiler", "gfortran", "gcc-gfortran"),
    (_NO_PROGRAM.format("cargo|rustc") + "|can't find Rust compiler", "a Rust compiler", "cargo", "cargo"),
    (_NO_PROGRAM.format("pkg-config"), "pkg-config", "pkg-config", "pkgconf"),
    (_NO_PROGRAM.format("cmake"), "CMake", "cmake", "cmake"),
    (_NO_PROGRAM.format("git") + "|Git executable not found", "git", "git", "git"),
    (r"Python\.h\W+(No such file|file not found)", "Python's headers", "python3-dev", "python3-devel"),
    (r"pg_config executable not found|libpq-fe\.h: No", "PostgreSQL's client library", "libpq-dev", "libpq-devel"),
    (r"mysql_config.*not found|MYSQLCLIENT_CFLAGS", "MySQL's client library", "libmariadb-dev", "mariadb-devel"),
    (r"\bffi\.h: No such", "libffi", "libffi-dev", "libffi-devel"),
    (r"openssl/\w+\.h: No such", "OpenSSL's headers", "libssl-dev", "openssl-devel"),
    (r"libxml/\w+\.h: No such|libxml2 and libxslt development", "libxml2 and libxslt", "libxslt1-dev", "libxslt-devel"),
)
_MISSING_FILES = (
    (r"fatal error: '?([\w./+-]+\.h(?:pp)?)\W+(?:No such file|file not found)", "the header {}"),
    (r"cannot find -l([\w+.-]+)", "lib{}.so"),
    (r"\b(lib[\w+.-]+\.so[\d.]*): cannot open shared object file", "{}"),
)
_MOST_OUTPUT = 6000
_MOST_OF_A_FILE = 6000


class Proposal(BaseModel):
    """All that a model may say about an environment."""

    python: str | None = None
    extras: list[str] = []
    packages: list[str] = []


class PythonPlanner(Planner):
    languages = (PYTHON,)

    def plan(self, source: Source) -> Recipe | None:
        project = read_project(source.tree)
        plan = first_plan(project, source)
        is_empty = plan.install is Install.NONE and not (plan.required or plan.optional or plan.folders)
        return None if is_empty else recipe_for(plan, project)

    def repair(self, source: Source, recipe: Recipe, failure: Failure) -> Recipe | None:
        if (plan := Plan.of(recipe)) is None:
            return None
        chooser = Chooser(read_project(source.tree), source.test_cmd)
        if failure.built:
            repaired = _older_python(plan, failure.output) or _with_missing(plan, chooser, source, failure.output)
        else:
            repaired = _after_failed_build(plan, chooser, failure.output)
        return recipe_for(repaired, chooser.project) if repaired else None

    def question(self, source: Source, recipe: Recipe, failure: Failure) -> Mapping[str, object] | None:
        if (plan := Plan.of(recipe)) is None or _missing_from_system(failure.output) or NO_PYTHON in failure.output:
            return None
        project = read_project(source.tree)
        names = [*PROJECT_FILES, "tox.ini", *(name for kind, name in project.listings if kind is Kind.FILE)]
        return {
            "files": {name: text[:_MOST_OF_A_FILE] for name in names[:10] if (text := project.text(name))},
            "pythons": [f"3.{minor}" for minor in (*plan.pythons, *plan.other_pythons)],
            "installed": [*plan.required, *plan.optional],
            "built": failure.built,
            "output": failure.output[-_MOST_OUTPUT:],
        }

    def adopt(self, source: Source, recipe: Recipe, reply: str) -> Recipe | None:
        try:
            proposal = Proposal.model_validate_json(reply[reply.find("{") : reply.rfind("}") + 1])
            asked = [Requirement(line) for line in proposal.packages]
        except (ValidationError, InvalidRequirement):
            return None
        if (plan := Plan.of(recipe)) is None or any(each.url for each in asked):
            return None
        chooser = Chooser(read_project(source.tree), source.test_cmd)
        named = _named_packages(plan, chooser)
        if strangers := [name for name in map(name_of, asked) if name not in named and not source.allows(name)]:
            options = " ".join(f"--allow-package {name}" for name in strangers)
            raise SetupError(
                f"The model proposes to install {', '.join(strangers)}, which the project does not name. "
                f"If you trust that, run the same command with {options}."
            )
        keys = [(kind, canonicalize_name(name)) for name in proposal.extras for kind in (Kind.EXTRA, Kind.GROUP)]
        listings = [listing for key in keys if (listing := chooser.project.listings.get(key))]
        added = [*asked, *(each for one in chooser.project.with_included(listings) for each in one.requirements)]
        python = [minor for minor in (*plan.pythons, *plan.other_pythons) if f"3.{minor}" == proposal.python]
        if not (added or python):
            return None
        replaced = {name_of(each) for each in asked}
        changes = [*(f"Python 3.{minor}" for minor in python), *map(str, asked), *map(str, listings)]
        adopted = plan.changed(
            f"A model proposed {', '.join(changes)}.",
            pythons=tuple(dict.fromkeys([*python, *plan.pythons])),
            required=(*_without(plan.required, replaced), *map(str, added)),
            optional=_without(plan.optional, replaced),
            pins=_without(plan.pins, replaced),
        )
        return recipe_for(adopted, chooser.project)

    def explain(self, source: Source, recipe: Recipe, failure: Failure) -> str | None:
        if (plan := Plan.of(recipe)) and NO_PYTHON in failure.output:
            version = f"3.{plan.pythons[0]}"
            how = "Name an image that has it" if source.image else f"Install it, as with `uv python install {version}`"
            return f"The project needs Python {version}, which is not installed and could not be downloaded. {how}."
        if missing := _missing_from_system(failure.output):
            return missing
        if not (plan and failure.built):
            return None
        named = _named_packages(plan, Chooser(read_project(source.tree)))
        if strangers := [module for module in _missing_modules(failure.output) if not package_for(module, named)]:
            return (
                f"Tests import {strangers[0]}, and the project names no package for it. Add one to its test "
                "requirements, or consent to one with --allow-package NAME."
            )
        return None


def _after_failed_build(plan: Plan, chooser: Chooser, output: str) -> Plan | None:
    if NO_PYTHON in output:
        return None
    if plan.uv_settings and re.search(r"Required uv version|Failed to parse:? `uv\.toml", output):
        return plan.changed(
            "uv's settings are left out, because they are for another version of it.", uv_settings=False
        )
    if plan.as_of and "has no publish time" in output and _UNRESOLVED.search(output):
        return plan.changed("The index gives no dates, so today's versions are used.", as_of=None)
    if failed := _FAILED_BUILD.search(output):
        return _around_package(plan, chooser, canonicalize_name(failed[1]), output)
    if _UNRESOLVED.search(output) and "build-system.requires" not in output:
        return _loosened(plan, chooser, output)
    if _missing_from_system(output) or not _FAILED_PROJECT.search(output):
        return None
    ways = installs(chooser.project, plan.as_of)
    if later := [way for way in ways if list(Install).index(way) > list(Install).index(plan.install)]:
        instead = {
            Install.DEVELOP: "`setup.py develop` installs it",
            Install.COPY: "a copy of it is installed",
            Install.NONE: "only its requirements are installed",
        }
        sentence = f"The project itself could not be installed that way, so {instead[later[0]]}."
        return _older_python(plan, output) or plan.changed(sentence, install=later[0])
    return _older_python(plan, output)


def _around_package(plan: Plan, chooser: Chooser, package: str, output: str) -> Plan | None:
    """A dependency has no wheel for this Python and does not build, usually because it is older than the Python."""
    if package in _names(plan.optional):
        return plan.changed(f"{package} is left out: it does not build.", optional=_without(plan.optional, {package}))
    needed = chooser.tests_import(package) or package in map(name_of, chooser.project.runtime.requirements)
    if package in _names(plan.required) and not needed:
        return plan.changed(f"{package} is left out: it does not build.", required=_without(plan.required, {package}))
    if package in _names(plan.pins):
        return plan.changed(
            f"The locked {package} does not build, so it is freed.", pins=_without(plan.pins, {package})
        )
    if _missing_from_system(output):
        return None
    used = re.search(r"Using Python 3\.(\d+)", output)
    return _older_python(plan, output) or _capped(plan, (int(used[1]) if used else plan.pythons[0]) - 1)


def _loosened(plan: Plan, chooser: Chooser, output: str) -> Plan | None:
    """The requirements cannot all be met, so those that the resolver names give way, the least important first."""
    reasons = output.rpartition("No solution found")[2].partition("hint:")[0]
    named = set(map(canonicalize_name, re.findall(r"[A-Za-z][\w.-]*\w", reasons)))
    if blamed := named & _names(plan.optional):
        return plan.changed(f"Left out for a conflict: {_listed(blamed)}.", optional=_without(plan.optional, blamed))
    too_new = set(re.findall(r"`([\w.-]+)` was filtered by `exclude-newer`", output)) - set(plan.undated)
    if plan.as_of and too_new:
        sentence = f"The index has no release of that time for {_listed(too_new)}, so a later one is used."
        return plan.changed(sentence, undated=(*plan.undated, *sorted(too_new)))
    if blamed := named & _names(plan.pins):
        return plan.changed(f"Freed from the lock for a conflict: {_listed(blamed)}.", pins=_without(plan.pins, blamed))
    if plan.as_of:
        return plan.changed(f"Nothing fits as of {plan.as_of}, so today's versions are used.", as_of=None)
    runtime = {str(each) for each in chooser.project.runtime.requirements}
    tight = [each for each in map(Requirement, plan.required) if each.specifier and str(each) not in runtime]
    if blamed := named & set(map(name_of, tight)):
        required = (*_without(plan.required, blamed), *sorted(blamed))
        return plan.changed(f"Any version will do, after a conflict, of {_listed(blamed)}.", required=required)
    return plan.changed("Optional packages are left out for a conflict.", optional=()) if plan.optional else None


def _older_python(plan: Plan, output: str) -> Plan | None:
    last = min((minor for sign, minor in _LAST_PYTHON_WITH.items() if re.search(sign, output)), default=None)
    return _capped(plan, last) if last else None


def _capped(plan: Plan, last: int) -> Plan | None:
    older = tuple(minor for minor in plan.pythons if minor <= last)
    if not older or (older == plan.pythons and not plan.other_pythons):
        return None
    return plan.changed(f"That did not work on a Python after 3.{last}.", pythons=older, other_pythons=())


def _with_missing(plan: Plan, chooser: Chooser, source: Source, output: str) -> Plan | None:
    """Adds the packages for the modules that tests lack, or failing that, the declared plugins if pytest lacks one."""
    have, named = _names([*plan.required, *plan.optional]), _named_packages(plan, chooser)
    consented = [canonicalize_name(glob) for glob in source.allowed_packages if re.fullmatch(r"\w[\w.-]*", glob)]
    missing = _missing_modules(output)
    found = {package_for(module, [*named, *consented]) for module in missing}
    if missing and not any(found):
        found = set(consented)
    if re.search(
        r"unrecognized arguments|Unknown config option|not found in `markers`|fixture '\w+' not found", output
    ):
        found |= {name for name in chooser.declared if name.startswith("pytest-")}
    if not (added := sorted(name for name in found if name and name not in have)):
        return None
    # setuptools dropped pkg_resources after version 80.
    usual = {"setuptools": "setuptools<81"}
    lines = [str(chooser.declared.get(name) or usual.get(name, name)) for name in added]
    return plan.changed(f"Tests also need {_listed(added)}.", required=(*plan.required, *lines))


def _named_packages(plan: Plan, chooser: Chooser) -> set[str]:
    """The packages that can be installed without the user's consent."""
    built_with = map(name_of, chooser.project.build_requirements)
    return {*chooser.declared, *_names([*plan.required, *plan.optional, *plan.pins]), *built_with, *SEEDED, "pytest"}


def _missing_modules(output: str) -> list[str]:
    return [name for name in dict.fromkeys(_MISSING_MODULE.findall(output)) if name not in sys.builtin_module_names]


def _missing_from_system(output: str) -> str | None:
    for sign, what, debian, fedora in _SYSTEM_PACKAGES:
        if re.search(sign, output, re.MULTILINE):
            return f"The build needs {what}. Install it with `apt install {debian}` or `dnf install {fedora}`."
    for sign, what in _MISSING_FILES:
        if found := re.search(sign, output):
            file = (missing := what.format(found[1])).split()[-1]
            return (
                f"The system lacks {missing}. Install the package that holds it, which `apt-file search {file}` "
                f"or `dnf provides '*/{file}'` names."
            )
    return None


def _names(lines: Iterable[str]) -> set[str]:
    return {_name(line) for line in lines}


def _name(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line, maxsplit=1)[0])


def _without(lines: Iterable[str], names: Container[str]) -> tuple[str, ...]:
    return tuple(line for line in lines if _name(line) not in names)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))
