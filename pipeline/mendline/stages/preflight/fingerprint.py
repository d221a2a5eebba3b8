"""The environment's part of the key of stored test results: all that they depend on beside the tracked files."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from mendline.services.git.git import git_records
from mendline.services.runners.environment import Environment
from mendline.services.runners.records import probe_files
from mendline.values.formats import digest
from mendline.values.settings import Settings
from mendline.values.tree import Tree
from mendline.version import __version__

# Logs, reports and databases are ignored too, and would change the key after every run of the user's own.
_BUILT = (
    ".so",
    ".pyd",
    ".dylib",
    ".dll",
    ".a",
    ".py",
    ".js",
    ".mjs",
    ".cjs",
    ".node",
    ".wasm",
    ".jar",
    ".class",
    ".mo",
)
_INSTALL_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-state.yml", ".yarn-integrity")


def environment_key(environment: Environment, tree: Tree, settings: Settings) -> str:
    sandbox = (environment.sandbox.kind, settings.image, settings.memory_mb)
    python = (environment.python, environment.import_first, sorted(_install_times(environment)))
    built = (environment.recipe, environment.installed()) if environment.recipe else sorted(_artefacts(tree))
    return digest(__version__, probe_files(), sandbox, python, environment.variables, built)


def _install_times(environment: Environment) -> Iterator[tuple[str, int]]:
    """Catches a package that was installed again under the same version."""
    for prefix in environment.python.prefixes if environment.python else ():
        for record in Path(prefix).glob("lib/python*/*-packages/*.dist-info"):
            yield record.name, record.lstat().st_mtime_ns


def _artefacts(tree: Tree) -> Iterator[tuple[str, int, int]]:
    """What git ignores and tests may load, such as compiled extensions and generated modules."""
    listing = git_records(tree.root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    pending = [path.rstrip("/") for path in listing]
    while pending:
        path = pending.pop()
        name, place = path.rpartition("/")[2], tree.root / path
        if name == "__pycache__" or path in tree.overlay or path in tree.files:
            continue
        try:
            status = place.lstat()
            if stat.S_ISDIR(status.st_mode):
                pending += [f"{path}/{entry}" for entry in _worth_a_look(place)]
            elif name.endswith(_BUILT) or name in _INSTALL_RECORDS or status.st_mode & stat.S_IXUSR:
                yield path, status.st_size, status.st_mtime_ns
        except OSError:
            continue


def _worth_a_look(folder: Path) -> list[str]:
    if folder.name == "node_modules":
        return list(_INSTALL_RECORDS)
    if folder.name.startswith(".") or folder.name == "htmlcov" or (folder / "pyvenv.cfg").exists():
        return []
    return [entry.name for entry in os.scandir(folder)]
