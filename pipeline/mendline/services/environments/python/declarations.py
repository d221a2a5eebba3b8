"""Reads what a Python project declares: its name, its Python versions, and each list of requirements that it keeps.

No code of the project runs here. `setup.py` and `noxfile.py` are read as syntax, and only their literals count. A file
that does not parse declares nothing, because the tool that it belongs to will say what is wrong with it.
"""

import ast
import configparser
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from mendline.values.formats import dig, toml_table
from mendline.values.python import python_tree
from mendline.values.tree import Tree

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_REQUIREMENTS_FILE = re.compile(
    r"((tests?|testing|ci|dev|\.ci|\.github|tools)/)?([\w.-]*(requirements?|reqs)[\w.-]*|requirements[\w.-]*/[\w.-]+)"
    r"\.(txt|in|pip)"
)
_LOCAL = re.compile(r"(?:file:)?(\.[^\[]*|[\w-]+/[^\[:@]*)(?:\[(.*)\])?")
# A sandbox has no database server, so a project's run with SQLite counts as its usual one.
_USUAL_FACTORS = frozenset({"py", "py3", "test", "tests", "unit", "sqlite", "sqlite3"})
_PIPFILE_SECTIONS = {"packages": "", "dev-packages": "dev"}


class Kind(StrEnum):
    EXTRA = "extra"
    GROUP = "dependency group"
    FILE = "file"
    TOOL = "tool"
    """What tox, nox, hatch or `tests_require` installs for a usual test run."""
    VARIANT = "variant"
    """What those tools install for their other runs."""


@dataclass
class Listing:
    """One list of requirements. It may also ask for the project's extras, for other lists and for local folders."""

    kind: Kind
    name: str
    requirements: list[Requirement] = field(default_factory=list)
    includes: list[tuple[Kind, str]] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.requirements or self.includes or self.folders)

    def __str__(self) -> str:
        if self.kind in (Kind.EXTRA, Kind.GROUP):
            return f"the `{self.name}` {self.kind}"
        return self.name if self.kind is Kind.FILE else f"{self.name}'s test requirements"


class Declarations:
    """The declarations of the project in `folder`, which is the empty string for the repository's root."""

    def __init__(self, tree: Tree, folder: str = "") -> None:
        self.tree = tree
        self.folder = folder
        self.listings: dict[tuple[Kind, str], Listing] = {}
        self.variables: dict[str, str] = {}
        """What tox sets for a usual test run."""
        self.pyproject = self.toml("pyproject.toml")
        self._cfg = self._ini("setup.cfg")
        self._setup = _setup_arguments(self.text("setup.py"))
        name = self._metadata("name", "metadata", "name") or dig(self.pyproject, "tool", "flit", "metadata", "module")
        self.name = canonicalize_name(str(name or ""))
        self.runtime = Listing(Kind.GROUP, "")
        for read in (self._standard, self._poetry, self._setuptools, self._pipfile, self._tox, self._nox, self._hatch):
            read()
        for path in sorted(tree.files):
            if path.startswith(prefix := self.path("")) and _REQUIREMENTS_FILE.fullmatch(path.removeprefix(prefix)):
                self._requirements_file(path)

    def path(self, name: str) -> str:
        return posixpath.join(self.folder, name)

    def text(self, name: str) -> str:
        return self.tree.text(self.path(name)) or ""

    def toml(self, name: str) -> dict[str, Any]:
        return toml_table(self.text(name))

    @property
    def installable(self) -> bool:
        """Whether it is a package. An application may have a pyproject.toml only for its tools and requirements."""
        tool = self.pyproject.get("tool", {})
        refusals = (("uv", "package"), ("poetry", "package-mode"), ("pdm", "distribution"))
        if any(dig(tool, *keys) is False for keys in refusals):
            return False
        return "build-system" in self.pyproject or bool(self.name) or self.path("setup.py") in self.tree.files

    @property
    def build_requirements(self) -> list[Requirement]:
        declared = _strings(dig(self.pyproject, "build-system", "requires")) or ["setuptools", "wheel"]
        older = _strings(self._setup.get("setup_requires") or dig(self._cfg, "options", "setup_requires"))
        return list(_parsed([*declared, *older]))

    @property
    def backend(self) -> str:
        return str(dig(self.pyproject, "build-system", "build-backend") or "setuptools.build_meta:__legacy__")

    @property
    def pytest_settings(self) -> str:
        """pytest's settings from every file that may hold them, as `key = value` lines."""
        in_pyproject = _table(self.pyproject, "tool", "pytest")
        tables = [in_pyproject.get("ini_options", in_pyproject), self._cfg.get("tool:pytest")]
        tables += [self._ini(name).get("pytest") for name in ("pytest.ini", ".pytest.ini", "tox.ini")]
        tables += [self.toml(name).get("pytest") for name in ("pytest.toml", ".pytest.toml")]
        items = (item for table in tables for item in _table(table).items())
        return "\n".join(f"{key} = {' '.join(_strings(value))}" for key, value in items)

    @property
    def requires_python(self) -> SpecifierSet:
        poetry = dig(self.pyproject, "tool", "poetry", "dependencies", "python")
        declared = self._metadata("requires-python", "options", "python_requires") or _poetry_range(str(poetry or ""))
        try:
            return SpecifierSet(re.sub(r"(>=?\s*[\d.]+)\.\*", r"\1", str(declared)))
        except InvalidSpecifier:
            return SpecifierSet()

    @property
    def classified_pythons(self) -> list[int]:
        """The minor versions of Python 3 that its classifiers name."""
        text = "\n".join(map(self.text, PROJECT_FILES))
        return [int(minor) for minor in re.findall(r"Programming Language :: Python :: 3\.(\d+)", text)]

    @property
    def members(self) -> list[str]:
        """The folders of the other packages of its uv workspace."""
        workspace = dig(self.pyproject, "tool", "uv", "workspace")
        folders = sorted(posixpath.dirname(path) for path in self.tree.files if path.endswith("/pyproject.toml"))

        def listed(folder: str, key: str) -> bool:
            patterns = [posixpath.normpath(self.path(pattern)) for pattern in _strings(dig(workspace, key))]
            return any(fnmatchcase(folder, each) and folder.count("/") == each.count("/") for each in patterns)

        return [folder for folder in folders if listed(folder, "members") and not listed(folder, "exclude")]

    def with_included(self, listings: Iterable[Listing]) -> list[Listing]:
        """The lists, followed by all that they include."""
        found = list(listings)
        for listing in found:
            included = (self.listings.get(key) for key in listing.includes)
            found += [each for each in included if each and not any(each is known for known in found)]
        return found

    def _ini(self, name: str) -> dict[str, dict[str, str]]:
        parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#",))
        with suppress(configparser.Error):
            parser.read_string(self.text(name))
        return {section: dict(parser[section]) for section in parser.sections()}

    def _metadata(self, key: str, section: str, setup_key: str) -> object:
        return (
            dig(self.pyproject, "project", key)
            or dig(self.pyproject, "tool", "poetry", key)
            or dig(self._cfg, section, setup_key)
            or self._setup.get(setup_key)
        )

    def _listing(self, kind: Kind, name: str) -> Listing:
        name = canonicalize_name(name) if kind in (Kind.EXTRA, Kind.GROUP) else name
        return self.listings.setdefault((kind, name), Listing(kind, name)) if name else self.runtime

    def _add(self, listing: Listing, lines: Iterable[str], beside: str | None = None) -> None:
        """Adds lines in pip's syntax. Options that choose an index are dropped, so that the user's index is used."""
        folder = self.folder if beside is None else posixpath.dirname(beside)
        for written in lines:
            line = re.sub(r"(^|\s)#.*|\s--hash.*|^\s*(-e|--editable)[ =]*", "", written).strip()
            if option := re.fullmatch(r"(-r|--requirement|-c|--constraint)[ =]*(\S+)", line):
                path = posixpath.normpath(posixpath.join(folder, option[2]))
                if option[1].lstrip("-").startswith("r"):
                    listing.includes.append((Kind.FILE, self._requirements_file(path)))
                else:
                    listing.constraints += self.listings[Kind.FILE, self._requirements_file(path)].requirements
            elif local := _LOCAL.fullmatch(line):
                self._add_folder(listing, local[1], (local[2] or "").split(","))
            else:
                for requirement in _parsed([re.sub(r"^(\S+://\S+)#egg=([\w.-]+).*", r"\2 @ \1", line)]):
                    if canonicalize_name(requirement.name) == self.name:
                        self._add_folder(listing, ".", sorted(requirement.extras))
                    else:
                        listing.requirements.append(requirement)

    def _add_folder(self, listing: Listing, path: str, extras: Iterable[str]) -> None:
        folder = posixpath.normpath(self.path(path.strip()))
        if folder == (self.folder or "."):
            listing.includes += [(Kind.EXTRA, canonicalize_name(extra.strip())) for extra in extras]
        elif any(f"{folder}/{name}" in self.tree.files for name in PROJECT_FILES):
            listing.folders.append(folder)

    def _requirements_file(self, path: str) -> str:
        """Reads the file if that has not happened yet, and returns the name of its list."""
        name = posixpath.relpath(f"/{path}", f"/{self.folder}")
        if (Kind.FILE, name) not in self.listings:
            self._add(
                self._listing(Kind.FILE, name), re.sub(r"\\\r?\n", " ", self.tree.text(path) or "").splitlines(), path
            )
        return name

    def _standard(self) -> None:
        """The tables of the packaging standards, and those that uv, PDM and flit used before them."""
        project, tool = self.pyproject.get("project"), self.pyproject.get("tool")
        self._add(self.runtime, _strings(dig(project, "dependencies") or dig(tool, "flit", "metadata", "requires")))
        extras = _table(project, "optional-dependencies") | _table(tool, "flit", "metadata", "requires-extra")
        for name, lines in extras.items():
            self._add(self._listing(Kind.EXTRA, name), _strings(lines))
        for name, source in _table(tool, "setuptools", "dynamic", "optional-dependencies").items():
            self._add(self._listing(Kind.EXTRA, name), [f"-r {file}" for file in _strings(dig(source, "file"))])
        groups = [
            *_table(self.pyproject, "dependency-groups").items(),
            *_table(tool, "pdm", "dev-dependencies").items(),
        ]
        if older := dig(tool, "uv", "dev-dependencies") or dig(tool, "rye", "dev-dependencies"):
            groups.append(("dev", older))
        for name, entries in groups:
            group = self._listing(Kind.GROUP, name)
            self._add(group, _strings(entries))
            included = (dig(entry, "include-group") for entry in (entries if isinstance(entries, list) else ()))
            group.includes += [(Kind.GROUP, canonicalize_name(str(other))) for other in included if other]

    def _poetry(self) -> None:
        poetry = dig(self.pyproject, "tool", "poetry")
        main = {canonicalize_name(name): spec for name, spec in _table(poetry, "dependencies").items()}
        self._add(self.runtime, _poetry_lines({n: spec for n, spec in main.items() if not dig(spec, "optional")}))
        for extra, listed in _table(poetry, "extras").items():
            names = map(canonicalize_name, _strings(listed))
            self._add(self._listing(Kind.EXTRA, extra), _poetry_lines({name: main.get(name, "*") for name in names}))
        groups = [(name, _table(group, "dependencies")) for name, group in _table(poetry, "group").items()]
        for name, table in [*groups, ("dev", _table(poetry, "dev-dependencies"))]:
            if table:
                self._add(self._listing(Kind.GROUP, name), _poetry_lines(table))

    def _setuptools(self) -> None:
        options = {**self._cfg.get("options", {}), **self._setup}
        self._add(self.runtime, _strings(options.get("install_requires")))
        if lines := _strings(options.get("tests_require")):
            self._add(self._listing(Kind.TOOL, "setuptools"), lines)
        for name, listed in (_table(self._cfg, "options.extras_require") | _table(options, "extras_require")).items():
            if ":" not in name:  # setuptools' old way to write a marker, which the build itself reads
                self._add(self._listing(Kind.EXTRA, name), _strings(listed))

    def _pipfile(self) -> None:
        pipfile = self.toml("Pipfile")
        for section, name in _PIPFILE_SECTIONS.items():
            if table := _table(pipfile, section):
                self._add(self._listing(Kind.GROUP, name), _poetry_lines(table))

    def _tox(self) -> None:
        sections = self._ini("tox.ini") or self._cfg
        for section, settings in sections.items():
            if section.partition(":")[0] != "testenv":
                continue
            for key in ("deps", "extras", "dependency_groups", "setenv", "set_env"):
                for line in _tox_lines(settings.get(key, ""), sections):
                    condition, _, value = match.groups() if (match := _TOX_CONDITION.match(line)) else ("", "", line)
                    usual = _is_usual(condition) and _is_usual(section.partition(":")[2])
                    self._add_tox(key, value.strip(), usual)
        tox = self.toml("tox.toml") or dig(self.pyproject, "tool", "tox")
        for name, settings in {"": dig(tox, "env_run_base"), **_table(tox, "env")}.items():
            for key in ("deps", "extras", "dependency_groups"):
                for line in _strings(dig(settings, key)):
                    self._add_tox(key, line, _is_usual(name))
            for variable, value in _table(settings, "set_env").items():
                self._add_tox("set_env", f"{variable}={value}", _is_usual(name))

    def _add_tox(self, key: str, line: str, usual: bool) -> None:
        listing = self._listing(Kind.TOOL if usual else Kind.VARIANT, "tox")
        if key == "deps":
            self._add(listing, [re.sub(r"\{tox(inidir|_root)\}", ".", line)])
        elif key in ("extras", "dependency_groups"):
            kind = Kind.EXTRA if key == "extras" else Kind.GROUP
            listing.includes += [(kind, canonicalize_name(name)) for name in line.replace(",", " ").split()]
        elif (usual or "sqlite" in line.lower()) and (setting := re.fullmatch(r"(\w+)\s*=\s*([^{}]*)", line)):
            self.variables[setting[1]] = setting[2]

    def _nox(self) -> None:
        for function in _syntax(self.text("noxfile.py")).body:
            if isinstance(function, ast.FunctionDef) and re.fullmatch(r"(py|unit_?)?tests?|unit", function.name):
                for call in ast.walk(function):
                    if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "install":
                        words = shlex.join(
                            word for word in (_literal(a, {}) for a in call.args) if isinstance(word, str)
                        )
                        lines = shlex.split(re.sub(r"(^| )(-[rce]) ", r"\1\2", words))
                        self._add(self._listing(Kind.TOOL, "nox"), lines)

    def _hatch(self) -> None:
        environments = _table(self.toml("hatch.toml"), "envs") | _table(self.pyproject, "tool", "hatch", "envs")
        for name, settings in environments.items():
            listing = self._listing(Kind.TOOL if name == "default" or "test" in name else Kind.VARIANT, "hatch")
            self._add(listing, _strings(dig(settings, "dependencies")) + _strings(dig(settings, "extra-dependencies")))
            for kind, key in ((Kind.EXTRA, "features"), (Kind.GROUP, "dependency-groups")):
                listing.includes += [(kind, canonicalize_name(other)) for other in _strings(dig(settings, key))]


def _table(value: Any, *keys: str) -> dict[str, Any]:
    found = dig(value, *keys)
    return {str(key): item for key, item in found.items()} if isinstance(found, dict) else {}


def _strings(value: object) -> list[str]:
    if isinstance(value, str):
        return [line.strip() for line in value.splitlines() if line.strip()]
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _parsed(lines: Iterable[str]) -> Iterator[Requirement]:
    """Older tools took a version without quotes in a marker, which today's reject."""
    for line in lines:
        with suppress(InvalidRequirement):
            yield Requirement(re.sub(r"(python_version\s*[<>=!]+\s*)([\d.]+)", r'\1"\2"', line))


# Poetry's notation, of which Pipfile's is a part


def _poetry_lines(table: Mapping[str, Any]) -> Iterator[str]:
    for name, given in table.items():
        for spec in given if isinstance(given, list) else [given]:
            if name == "python":
                continue
            if not isinstance(spec, dict):
                yield name + _poetry_range(str(spec))
            elif "path" in spec:
                yield f"./{spec['path']}"
            else:
                extras = f"[{','.join(_strings(spec.get('extras')))}]"
                revision = spec.get("rev") or spec.get("tag") or spec.get("branch") or spec.get("ref") or "HEAD"
                url = f"git+{spec['git']}@{revision}" if "git" in spec else spec.get("url")
                version = f" @ {url} " if url else _poetry_range(str(spec.get("version", "*")))
                marker = poetry_marker(spec.get("python"), spec.get("markers"), spec.get("platform"))
                yield name + extras + version + (f"; {marker}" if marker else "")


def poetry_marker(python: object, markers: object = None, platform: object = None) -> str:
    """A standard marker for Poetry's range of Pythons and its other conditions."""
    clauses = re.findall(r"([<>=!~]+)([^,]+)", _poetry_range(str(python or "")))
    parts = [f'python{"_full" if v.count(".") > 1 else ""}_version {operator} "{v}"' for operator, v in clauses]
    parts += [f"({markers})"] if markers else []
    parts += [f'sys_platform == "{platform}"'] if platform else []
    return " and ".join(parts)


def _poetry_range(text: str) -> str:
    """Standard specifiers have no "or", so of several alternatives this keeps the last, which is the newest."""
    clauses = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+!]*)", text.rpartition("|")[2]):
        if operator in ("^", "~"):
            version = version.removesuffix(".*")
            parts = [int(part) for part in re.findall(r"(?:^|\.)(\d+)", version)][:3]
            first = next((place for place, part in enumerate(parts) if part), len(parts) - 1)
            raised = first if operator == "^" else min(1, len(parts) - 1)
            clauses += [f">={version}", "<" + ".".join(map(str, [*parts[:raised], parts[raised] + 1]))]
        else:
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(clauses)


# tox's notation

_TOX_CONDITION = re.compile(r"([\w!{},. -]+)(:\s)(.*)")


def _tox_lines(value: str, sections: Mapping[str, Mapping[str, str]]) -> list[str]:
    for _ in range(3):  # a reference may hold a reference, or itself
        value = re.sub(r"\{\[([^]]+)\](\w+)\}", lambda match: sections.get(match[1], {}).get(match[2], ""), value)
    return _strings(value)


def _is_usual(condition: str) -> bool:
    """Whether a condition or an environment's name fits a plain test run, on no particular Python."""
    alternatives = re.sub(r"(py)?3?\.?\{[^}]*\}", "py", condition).split(",")
    return not condition or any(
        all(factor in _USUAL_FACTORS or factor.startswith("!") for factor in alternative.strip().split("-"))
        for alternative in alternatives
    )


# Literals in Python files


def _syntax(source: str) -> ast.Module:
    return python_tree(source) or ast.Module([], [])


def _setup_arguments(source: str) -> dict[str, Any]:
    """The keyword arguments of `setup(...)` that are literals, or names and sums of literals."""
    nodes = list(ast.walk(_syntax(source)))
    names: dict[str, Any] = {}
    for node in sorted((node for node in nodes if isinstance(node, ast.Assign)), key=lambda node: node.lineno):
        match node.targets[0]:
            case ast.Name(name):
                names[name] = _literal(node.value, names) or names.get(name)
            case ast.Subscript(ast.Name(name), ast.Constant(key)) if isinstance(names.get(name) or {}, dict):
                names[name] = {**(names.get(name) or {}), key: _literal(node.value, names)}
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup")]
    return {key: value for call in calls for key, value in _keywords(call.keywords, names).items()}


def _keywords(keywords: Sequence[ast.keyword], names: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for keyword in keywords:
        if value := _literal(keyword.value, names):
            found |= {keyword.arg: value} if keyword.arg else _table(value)
    return found


def _literal(node: ast.expr, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(str(value)):
            return value
        case ast.Name(name):
            return names.get(name)
        case ast.Starred(inner):
            return _literal(inner, names)
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [line for item in items for line in _strings(_literal(item, names))]
        case ast.BinOp(left, ast.Add(), right):
            return [line for side in (left, right) if isinstance(part := _literal(side, names), list) for line in part]
        case ast.Dict(keys, values):
            return {
                k.value: _literal(v, names) for k, v in zip(keys, values, strict=True) if isinstance(k, ast.Constant)
            }
        case ast.Subscript(table, ast.Constant(str(key))):
            return dig(_literal(table, names), key)
        case ast.Call(ast.Name("dict"), _, keywords):
            return _keywords(keywords, names)
    return None
