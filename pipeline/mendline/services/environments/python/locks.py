"""Reads the lock files of uv, Poetry, PDM and Pipenv as constraints: a version for each package, and nothing else.

A lock also records where each file was downloaded from. Leaving that out is what lets the user's own index serve it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name

from mendline.services.environments.python.declarations import Declarations, poetry_marker
from mendline.values.formats import dig, json_object

_TOML_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")


@dataclass(frozen=True)
class Lock:
    path: str
    pins: tuple[str, ...]
    """Lines of a constraints file."""


def read_lock(project: Declarations) -> Lock | None:
    for name in _TOML_LOCKS:
        content = project.toml(name)
        if pins := tuple(sorted(set(_pins(content.get("package") or content.get("packages"), project.name)))):
            return Lock(project.path(name), pins)
    if (pipenv := json_object(project.text("Pipfile.lock"))) is None:
        return None
    entries = {**(pipenv.get("develop") or {}), **(pipenv.get("default") or {})}
    pins = tuple(name + version for name, entry in sorted(entries.items()) if (version := dig(entry, "version")))
    return Lock(project.path("Pipfile.lock"), pins)


def _pins(listed: object, own_name: str) -> Iterator[str]:
    packages = (
        [each for each in listed if dig(each, "name") and dig(each, "version")] if isinstance(listed, list) else []
    )
    versions = Counter(name for name, _ in {(canonicalize_name(each["name"]), each["version"]) for each in packages})
    for package in packages:
        name = canonicalize_name(package["name"])
        if name == own_name or not _is_from_an_index(package):
            continue
        # A local label such as +cpu names a build that only the lock's own index has.
        pin = f"{name}=={package['version'].partition('+')[0]}"
        if versions[name] == 1:
            # On a Python that the lock was not made for, the package is better resolved afresh than refused.
            marker = poetry_marker(package.get("python-versions") or package.get("requires_python"))
            yield f"{pin}; {marker}" if marker else pin
        elif marker := _fork_marker(package):
            yield f"{pin}; {marker}"


def _is_from_an_index(package: Mapping[str, Any]) -> bool:
    source = package.get("source") or {}
    elsewhere = not {"git", "path", "url", "vcs", "directory", "archive"}.isdisjoint(package)
    return not elsewhere and (not source or "registry" in source or dig(source, "type") == "legacy")


def _fork_marker(package: Mapping[str, Any]) -> str:
    """When a lock holds several versions of a package, the condition under which this one is meant."""
    written = package.get("resolution-markers") or package.get("markers") or package.get("marker") or []
    markers = (
        [written] if isinstance(written, str) else list(written.values() if isinstance(written, dict) else written)
    )
    return " or ".join(f"({marker})" for marker in markers if "extra" not in marker)
