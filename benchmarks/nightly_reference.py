"""A project's tests at chosen versions of its packages, run with the ordinary tools and with none of Mendline's code.

The nightly benchmarks use this to set up a user's environment, and to check what Mendline says about it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from junitparser import JUnitXml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from benchmarks.common import Row, percent

Versions = Mapping[str, str]
_TEST_EXTRAS = ("", "test", "tests", "testing")


def run(cwd: Path, *argv: object, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([*map(str, argv)], cwd=cwd, input=stdin, capture_output=True, text=True, check=False)
    if check and done.returncode:
        raise RuntimeError(f"{argv[0]} {argv[1]} failed: {done.stderr[-800:]}")
    return done


def kept(file: Path, produce: Callable[[], Row | None]) -> Row:
    """The file's content, produced if need be. None stands for work that is not finished, and is not kept."""
    if not file.exists() and (result := produce()) is not None:
        file.write_text(json.dumps(result))
    return dict(json.loads(file.read_text())) if file.exists() else {}


def share(rows: Sequence[Row], key: str) -> str:
    count = sum(bool(row[key]) for row in rows)
    return f"{count} of {len(rows)} ({percent(count, len(rows))}%)" if rows else "not measured"


def tuned_on(rows: Sequence[Row]) -> list[str]:
    said = "showed a fault, and was run again after its fix, so it is tuned on"
    return [f"{row['repo']} {said}: {row['prompted']}." for row in rows if row["prompted"]]


def check_out(clones: Path, name: str, commit: str, folder: Path) -> Path:
    """`clones` holds each repository under `owner+name`, as a clone or in a folder `repo`."""
    place = clones / name.replace("/", "+")
    shutil.rmtree(folder, ignore_errors=True)
    run(clones, "git", "clone", "-q", "--shared", "-n", place / "repo" if (place / "repo").exists() else place, folder)
    run(folder, "git", "checkout", "-q", "--detach", commit)
    return folder


@dataclass(frozen=True)
class PythonProject:
    repo: Path
    venv: Path
    also: tuple[str, ...] = ()
    """The names of test packages that the project's metadata does not list."""

    @property
    def python(self) -> Path:
        return self.venv / "bin" / "python"

    def create(self, version: str, *packages: str) -> None:
        pythons = sorted(Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser().glob(f"versions/{version}.*"))
        chosen = pythons[-1] / "bin" / "python" if pythons else version
        run(self.venv.parent, find_uv_bin(), "venv", "-q", "--clear", "--python", chosen, self.venv)
        if packages:
            self._pip("install", *packages)

    def install_project(self) -> None:
        self._pip("install", "--no-deps", "--reinstall", "--editable", self.repo)

    def install_as_of(self, day: str, bounds: Iterable[str] = ()) -> None:
        """Leaves exactly what a fresh install on that day would have given."""
        lines = [*self._declared(), "pytest", *self.also, *bounds]
        options = ("--no-header", "--no-annotate", "--exclude-newer", f"{day}T23:59:59Z")
        pins = self._pip("compile", "-", *options, stdin="\n".join(lines)).split()
        self.restore(dict(pin.split("==") for pin in pins))

    def restore(self, versions: Versions) -> None:
        if extra := self.installed().keys() - versions.keys():
            self._pip("uninstall", *extra)
        self._pip("install", "--no-deps", *(f"{name}=={version}" for name, version in versions.items()))

    def upgrade(self, versions: Versions, newest: Versions) -> None:
        """Installs these releases. Other packages move only as far as these require, and never beyond `newest`."""
        caps = "\n".join(f"{name}<={version}" for name, version in newest.items() if name not in versions)
        self._pip("install", "--constraint", "-", *(f"{n}=={v}" for n, v in versions.items()), stdin=caps)

    def installed(self) -> dict[str, str]:
        listed = json.loads(self._pip("list", "--exclude-editable", "--format=json", quiet=False))
        return {canonicalize_name(each["name"]): each["version"] for each in listed}

    def releases(self, name: str, after: str, until: str) -> list[str]:
        minor = next(self.venv.glob("lib/python*")).name.removeprefix("python")
        said = run(self.venv, sys.executable, "-m", "pip", "index", "versions", name, "--python-version", minor).stdout
        listed = said.partition("Available versions:")[2].splitlines()[0].replace(",", " ").split()
        return sorted((each for each in listed if Version(after) < Version(each) <= Version(until)), key=Version)

    def passing(self, *targets: str) -> set[str]:
        report = self.venv / "report.xml"
        report.unlink(missing_ok=True)
        options = ("-q", "-p", "no:cacheprovider", "--tb=no", "--continue-on-collection-errors", f"--junitxml={report}")
        run(self.repo, self.python, "-m", "pytest", *options, *targets, check=False)
        cases = [case for suite in JUnitXml.fromfile(str(report)) for case in suite] if report.exists() else []
        return {f"{case.classname}::{case.name}" for case in cases if case.is_passed}

    def _declared(self) -> list[str]:
        site = [str(path) for path in self.venv.glob("lib/python*/site-packages")]
        own = next(each for each in distributions(path=site) if each.read_text("direct_url.json"))
        version = Path(site[0]).parent.name.removeprefix("python")

        def needs(extra: str) -> Iterator[str]:
            """An extra may name another of the project's own, which must not bring the index's copy of the project."""
            facts = {"extra": extra, "python_version": version, "python_full_version": version}
            for each in (r for r in map(Requirement, own.requires or ()) if not r.marker or r.marker.evaluate(facts)):
                if canonicalize_name(each.name) == canonicalize_name(own.name):
                    yield from (line for other in each.extras for line in needs(other))
                else:
                    yield str(each).partition(";")[0]

        return sorted({line for extra in _TEST_EXTRAS for line in needs(extra)})

    def _pip(self, command: str, *arguments: object, stdin: str = "", quiet: bool = True) -> str:
        options = ("--python", self.python, *(["-q"] if quiet else []))
        return run(self.venv, find_uv_bin(), "pip", command, *options, *arguments, stdin=stdin).stdout


@dataclass(frozen=True)
class NodeProject:
    """Its whole `npm test` counts as one test."""

    repo: Path

    def install_project(self) -> None:
        """Each install reads `package.json` anew."""

    def install_as_of(self, day: str, bounds: Iterable[str] = ()) -> None:
        shutil.rmtree(self.repo / "node_modules", ignore_errors=True)
        self._install(f"--before={day}T23:59:59Z")

    def restore(self, versions: Versions) -> None:
        self._install(*(f"{name}@{version}" for name, version in versions.items()))

    def upgrade(self, versions: Versions, newest: Versions) -> None:
        self.restore({**self.installed(), **versions})

    def installed(self) -> dict[str, str]:
        listed = json.loads(run(self.repo, "npm", "ls", "--json", check=False).stdout)["dependencies"]
        return {name: each["version"] for name, each in listed.items() if "version" in each}

    def releases(self, name: str, after: str, until: str) -> list[str]:
        listed = json.loads(run(self.repo, "npm", "view", name, "versions", "--json").stdout)
        final = (each for each in listed if re.fullmatch(r"[\d.]+", each))
        return sorted((each for each in final if Version(after) < Version(each) <= Version(until)), key=Version)

    def passing(self) -> set[str]:
        return set() if run(self.repo, "npm", "test", check=False).returncode else {"npm test"}

    def _install(self, *arguments: str) -> None:
        options = ("--no-save", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts")
        run(self.repo, "npm", "install", *options, *arguments)
