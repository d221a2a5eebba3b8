"""JSON, YAML and TOML: parsing them, and reading data whose shape cannot be trusted."""

import hashlib
import json
import re
import tomllib
from collections.abc import Mapping
from enum import StrEnum
from typing import Any


class Format(StrEnum):
    JSON = "JSON"
    YAML = "YAML"
    TOML = "TOML"


class FormatError(ValueError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


_BY_SUFFIX = {"json": Format.JSON, "ipynb": Format.JSON, "yaml": Format.YAML, "yml": Format.YAML, "toml": Format.TOML}


def format_of(path: str) -> Format | None:
    return _BY_SUFFIX.get(path.rpartition(".")[2].lower())


def json_object(data: bytes | str | None) -> dict[str, Any] | None:
    """None for anything else, such as a torn line."""
    try:
        value = json.loads(data or b"")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def toml_table(text: str | None) -> dict[str, Any]:
    """Empty for a file that is missing or damaged. The tool that it belongs to will say what is wrong with it."""
    try:
        return tomllib.loads(text or "")
    except (ValueError, RecursionError):
        return {}


def dig(value: object, *keys: str) -> Any:
    """The value under nested keys, or None wherever the shape is another."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def digest(*parts: object) -> str:
    """A hash of the parts as JSON, with `repr` for what JSON lacks. Stored test runs are named by it."""
    return hashlib.sha256(json.dumps(parts, default=repr, sort_keys=True).encode()).hexdigest()[:32]


def load(text: str, format: Format) -> object:
    """The data, for comparing. YAML gives its parser's events, so that no tag is run and no alias expanded."""
    import yaml  # most commands parse none

    try:
        if format is Format.YAML:
            return _yaml_events(text)
        return json.loads(text) if format is Format.JSON else tomllib.loads(text)
    except FormatError:
        raise
    except json.JSONDecodeError as error:
        raise FormatError(error.msg, error.lineno) from None
    except yaml.MarkedYAMLError as error:
        raise FormatError(
            error.problem or "not valid", error.problem_mark.line + 1 if error.problem_mark else 1
        ) from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        message, _, place = str(error).partition("\n")[0].partition(" (at ")
        line = re.match(r"line (\d+)", place)
        raise FormatError(message, int(line[1]) if line else max(1, len(text.splitlines()))) from None


def _yaml_events(text: str) -> list[object]:
    import yaml

    def scalar(event: yaml.ScalarEvent) -> tuple[str, str]:
        """Its tag tells `1` from `"1"`, and not `a` from `"a"`."""
        resolvers = yaml.SafeLoader.yaml_implicit_resolvers.get(event.value[:1], []) if not event.style else []
        return event.value, next((tag for tag, pattern in resolvers if pattern.match(event.value)), "")

    anchors: set[str | None] = set()
    events: list[object] = []
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        anchor = getattr(event, "anchor", None)
        if isinstance(event, yaml.AliasEvent) and anchor not in anchors:
            raise FormatError(f"undefined alias {anchor}", event.start_mark.line + 1 if event.start_mark else 1)
        anchors.add(anchor)
        value = scalar(event) if isinstance(event, yaml.ScalarEvent) else None
        events.append((type(event).__name__, anchor, getattr(event, "tag", None), value))
    return events
