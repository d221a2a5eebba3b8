"""Reads the settings. Options override MENDLINE_* variables, which override mendline.toml or [tool.mendline]."""

import difflib
import json
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import get_origin

from pydantic import ValidationError

from mendline.services.git.git import find_root
from mendline.values.errors import UsageError
from mendline.values.formats import dig
from mendline.values.settings import OPTIONS, Settings, Trait, flag_for, settings_with, takes_several
from mendline.values.steps import RETIRED_STEPS, Step
from mendline.values.suspects import Signal
from mendline.values.text import to_text

FILE_NAME = "mendline.toml"
NO_MODEL_NAME = "none"
"""`--model none` means no model, even if a variable or the settings file names one."""

_PREFIX = "MENDLINE_"
_SET_BY_SANDBOX = ("MENDLINE_ROOT", "MENDLINE_EXCHANGE")


def load_settings(repo: Path | None, flags: Mapping[str, object]) -> Settings:
    """Combine the three sources. With no `repo`, no settings file is read."""
    settings = Settings()
    if repo and (found := settings_file(find_root(repo))):
        file, values = found
        settings = override(settings, values, file.name)
        _refuse_unsafe(settings, file)
        settings = _with_absolute_paths(settings, file.parent)
    settings = override(settings, _variables(), "the MENDLINE_* variables")
    return _with_absolute_paths(override(settings, flags, "the options"), Path.cwd())


def override(settings: Settings, values: Mapping[str, object], source: str) -> Settings:
    """Check `values` and lay them over `settings`. An error message says that they came from `source`."""
    named = {key.replace("-", "_"): value for key, value in values.items()}
    for key in sorted(named.keys() - Settings.model_fields.keys()):
        raise UsageError(f"Unknown setting {key!r} in {source}. Did you mean {_nearest(key, Settings.model_fields)!r}?")
    parsed = {key: _parse(key, value, source) for key, value in named.items()}
    try:
        return Settings.model_validate({**settings.model_dump(exclude_unset=True), **parsed})
    except ValidationError as error:
        raise UsageError(_explain(error, source)) from None


def settings_file(root: Path) -> tuple[Path, Mapping[str, object]] | None:
    """The repository's settings file and the settings in it, or None if it has neither kind of file."""
    for file in (root / FILE_NAME, root / "pyproject.toml"):
        if not file.is_file():
            continue
        text = to_text(file.read_bytes(), str(file))
        if file.name != FILE_NAME and "mendline" not in text:
            continue
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{file} is not valid TOML: {error}. Correct that line.") from None
        if isinstance(table := dig(document, "tool", "mendline"), dict):
            return file, table
        if file.name == FILE_NAME:
            return file, document
    return None


def _variables() -> dict[str, str]:
    return {
        name.removeprefix(_PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.startswith(_PREFIX) and name not in _SET_BY_SANDBOX and value
    }


def _parse(key: str, value: object, source: str) -> object:
    """Turn the text of an option or a variable into the list or table that the setting takes."""
    if key == "model" and value == NO_MODEL_NAME:
        return None
    commas = key in settings_with(Trait.COMMAS)
    if not (commas or takes_several(key)) or not isinstance(value, str | Path | list | tuple):
        return value
    items = _items(value)
    if commas:
        return [part.strip() for item in items for part in str(item).split(",")]
    if get_origin(Settings.model_fields[key].annotation) is tuple:
        return items
    if not all("=" in str(item) for item in items):
        raise UsageError(f"Bad value for {key} in {source}. Write each entry as NAME=VALUE.")
    return dict(str(item).split("=", 1) for item in items)


def _items(value: str | Path | Iterable[object]) -> list[object]:
    if not isinstance(value, str | Path):
        return list(value)
    try:
        listed = json.loads(str(value))
    except ValueError:
        listed = None
    return listed if isinstance(listed, list) else [value]


def _explain(error: ValidationError, source: str) -> str:
    problem = error.errors()[0]
    key, value = problem["loc"][0], problem["input"]
    if key == "off":
        parts = [str(part) for part in (*Step, *Signal) if part not in RETIRED_STEPS]
        remedy = f"Did you mean {_nearest(str(value), parts)!r}?"
    elif key == "price":
        remedy = "Give two amounts, IN,OUT, in dollars per million tokens."
    elif key == "temperature":
        remedy = "Give a number from 0 to 2, or default."
    else:
        remedy = f"{problem['msg'].removeprefix('Value error, ')}."
    return f"Bad value {value!r} for {key} in {source}. {remedy}"


def _nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0)[0]


def _refuse_unsafe(settings: Settings, file: Path) -> None:
    """A repository may be a stranger's. Its file can neither switch off isolation nor send keys or code elsewhere."""
    for key, option in OPTIONS.items():
        if (value := getattr(settings, key)) and option.unsafe(value):
            remedy = f"Remove it, and pass {flag_for(key)} or set {_PREFIX}{key.upper()}."
            raise UsageError(f"{file.name} sets {key} to {value}, which only you may choose. {remedy}")


def _with_absolute_paths(settings: Settings, folder: Path) -> Settings:
    """Makes paths absolute without resolving links: a venv's Python is a link that must keep its place."""

    def absolute(path: Path | str) -> Path:
        try:
            return Path(os.path.normpath(folder / Path(path).expanduser()))
        except RuntimeError:
            raise UsageError(f"{path} starts with the home folder of an unknown user. Give the full path.") from None

    paths: dict[str, object] = {
        key: tuple(map(absolute, value)) if takes_several(key) else absolute(value)
        for key in settings_with(Trait.PATH)
        if (value := getattr(settings, key))
    }
    # A bare name is looked up on PATH, and with an image the path is inside the container.
    if settings.python and os.sep in settings.python and not settings.image:
        paths["python"] = str(absolute(settings.python))
    return settings.model_copy(update=paths)
