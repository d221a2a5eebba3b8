"""What preflight remembers between commands, in the user's cache: which environment served, and which failed."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from mendline.services.store.files import cache_folder, read_if_present, write_atomic
from mendline.values.errors import SetupError
from mendline.values.formats import digest
from mendline.values.recipe import Recipe
from mendline.values.settings import Settings, Trait, settings_with
from mendline.values.tree import Tree
from mendline.version import __version__

_FOLDER = "preflight"
_SECONDS_BEFORE_ANOTHER_BUILD = 24 * 3600


@dataclass(frozen=True)
class Choice:
    """The recipe that served, after its repairs. None means that building did no better than what was found."""

    recipe: Recipe | None
    at: float
    tree: str
    """The digest of the tree on which it was proven."""


@dataclass(frozen=True)
class ChoiceFile:
    """One choice, which holds until the plan, the files behind it, the settings or the found environment change."""

    key: str

    @classmethod
    def of(cls, planned: Recipe, tree: Tree, settings: Settings, found_python: Path | None) -> "ChoiceFile":
        deciding = {path: tree.files[path] for path in planned.deciding(tree.files)}
        installs = [tree.root / "node_modules"]
        installs += sorted(found_python.parent.parent.glob("lib/python*/*-packages")) if found_python else []
        found = [(str(folder), folder.stat().st_mtime_ns) for folder in installs if folder.is_dir()]
        chosen = {name: getattr(settings, name) for name in settings_with(Trait.ENVIRONMENT)}
        return cls(digest(__version__, planned, planned.inputs, deciding, chosen, found_python, found))

    def read(self) -> Choice | None:
        with suppress(ValidationError):
            choice = _adapter().validate_json(_read(f"{self.key}.json"))
            # The build may have failed for a passing reason, such as a network that was down.
            if choice.recipe or time.time() - choice.at < _SECONDS_BEFORE_ANOTHER_BUILD:
                return choice
        return None

    def write(self, recipe: Recipe | None, tree: Tree) -> None:
        _write(f"{self.key}.json", _adapter().dump_json(Choice(recipe, time.time(), tree.digest)))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Of the tasks that need one environment, one searches for it and the others wait for its choice."""
        with ExitStack() as held:
            with suppress(OSError, SetupError):
                held.enter_context(FileLock(cache_folder(_FOLDER) / f"{self.key}.lock"))
            yield


def results_key(environment_key: str, tree: Tree) -> str:
    """The key for stored test results, which changes each time that `abandon_results` is called."""
    salt = _read(digest(environment_key, tree.digest))
    return digest(environment_key, salt.hex()) if salt else environment_key


def abandon_results(environment_key: str, tree: Tree) -> None:
    """After a failed proof the user mends the machine, in ways that no key sees. The next proof must really run."""
    _write(digest(environment_key, tree.digest), secrets.token_bytes(8))


@cache
def _adapter() -> TypeAdapter[Choice]:
    return TypeAdapter(Choice)


def _read(name: str) -> bytes:
    with suppress(SetupError):
        return read_if_present(cache_folder(_FOLDER) / name) or b""
    return b""


def _write(name: str, data: bytes) -> None:
    with suppress(SetupError):
        write_atomic(cache_folder(_FOLDER) / name, data)
