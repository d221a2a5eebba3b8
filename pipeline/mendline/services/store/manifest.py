"""A run's identity: its default folder's name, its run.json, and whether another command may continue it.

An upgrade must not change that identity, or the user would pay for every reply again. So the hashes here are taken as
format 1 took them, and what was added since counts only where it differs from its default. The `_FORMAT_1` tables
record that format and are never edited.
"""

import dataclasses
import hashlib
import json
import platform
import re
from collections.abc import Mapping
from functools import cache
from importlib import metadata

from pydantic import BaseModel

from mendline.services.store.files import text_bytes
from mendline.values.receipt import FORMAT_VERSION
from mendline.values.settings import Settings, Trait, flag_for, settings_with
from mendline.version import __version__

_PACKAGES = ("litellm", "tree-sitter", "ast-grep-py", "networkx")
_SHOWN_LENGTH = 60

_FORMAT_1_SETTINGS = (
    *("model", "stage_models", "api_base", "context_window", "prompts", "reuse", "effort", "candidates", "off"),
    *("allow", "deny", "allow_tests", "max_changed_lines", "check", "rules", "python", "test_cmd", "runner", "env"),
    *("sandbox", "image", "timeout", "memory_mb", "suite_budget"),
)
_FORMAT_1_FIELDS = {
    "Blob": ("data", "mode"),
    "Frame": ("path", "line", "function"),
    "GivenPatch": ("name", "diff", "origin", "note"),
    "TestFile": ("path", "content"),
    "TestResult": ("id", "outcome", "exception", "detail", "frames", "seconds", "aliases", "lines"),
}
_FORMAT_1_PROMPTS = {
    "_attempt.jinja": "d584be9588dc16f3",
    "_code.jinja": "b474e0f6bfd2e2be",
    "_edit_format.jinja": "e2eff72ba37a7aa0",
    "_task.jinja": "ad707504f3c0eb80",
    "_test.jinja": "e364f3970ac71ea0",
    "localize.jinja": "ec38ab29125b4654",
    "narrow.jinja": "51c5a1e5516d6ac3",
    "refine.jinja": "856137d99b63606f",
    "repair.jinja": "991c39638b0afea3",
    "repair_retry.jinja": "f959120975099a1d",
    "reproduce.jinja": "ca2aaff77fe561f9",
    "reproduce_retry.jinja": "adf1ccae5412c944",
    "review.jinja": "636c907afdde2932",
    "tiebreak.jinja": "193e4c8bcca84d78",
}


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT_VERSION
    mode: str
    settings: dict[str, object]
    versions: dict[str, str] = {}
    prompts: dict[str, str] = {}
    """The hash of each template in effect, by file name."""
    own_prompts: list[str] | None = None
    """Which of those came from `--prompts`. The first release did not record this."""


def describe_run(settings: Settings, mode: str, prompts: Mapping[str, str]) -> Manifest:
    return Manifest(
        mode=mode,
        settings=_without_secrets(settings),
        versions=_versions(),
        prompts=dict(prompts),
        own_prompts=list(_own_prompts(settings, prompts)),
    )


def changes(before: Manifest, now: Manifest) -> list[str]:
    """A phrase for each change by the user that would change results. A new bundled template is not one."""
    old = _affecting_results({**_without_secrets(Settings()), **before.settings})
    found = [
        f"{flag_for(name)} was {_shown(old[name])} and is now {_shown(value)}"
        for name, value in _affecting_results(now.settings).items()
        if old[name] != value
    ]
    own = _own_names(before) | _own_names(now)
    edited = [name for name, new in now.prompts.items() if name in own and before.prompts.get(name, new) != new]
    return found + [f"the prompt template {name} has changed" for name in edited]


def run_digest(identity: tuple[object, ...], settings: Settings, prompts: Mapping[str, str]) -> str:
    """Hashes a command's inputs, its settings that affect results, and the user's own templates."""
    values = _affecting_results(settings.model_dump(mode="json"))
    added = sorted(values.keys() - _FORMAT_1_SETTINGS - added_but_unused(settings))
    chosen = {name: values[name] for name in (*_FORMAT_1_SETTINGS, *added)}
    templates = dict(sorted((_FORMAT_1_PROMPTS | _own_prompts(settings, prompts)).items()))
    return hashlib.sha256(stable_repr((identity, chosen, templates)).encode()).hexdigest()[:8]


def added_but_unused(settings: Settings) -> set[str]:
    """The settings that a stored hash leaves out: those added since format 1, while they have their defaults."""
    added = Settings.model_fields.keys() - _FORMAT_1_SETTINGS
    return {name for name in added if getattr(settings, name) == Settings.model_fields[name].default}


def stable_repr(value: object) -> str:
    """`ascii(value)` for stored hashes: a field that a dataclass gained later is left out while it has its default."""
    if isinstance(value, list):
        return f"[{', '.join(map(stable_repr, value))}]"
    if type(value) is tuple:
        return f"({', '.join(map(stable_repr, value))}{',' if len(value) == 1 else ''})"
    name = type(value).__name__
    if not (dataclasses.is_dataclass(value) and name in _FORMAT_1_FIELDS):
        return ascii(value)
    first = _FORMAT_1_FIELDS[name]
    added = [f.name for f in dataclasses.fields(value) if f.name not in first and getattr(value, f.name) != _default(f)]
    return f"{name}({', '.join(f'{field}={stable_repr(getattr(value, field))}' for field in (*first, *added))})"


def public_address(url: str) -> str:
    """Without the user, password and query, which are where addresses carry keys."""
    return re.sub(r"^(\w+://)?[^/]*@", r"\1", url).partition("?")[0]


def _default(field: "dataclasses.Field[object]") -> object:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _own_prompts(settings: Settings, prompts: Mapping[str, str]) -> dict[str, str]:
    folder = settings.prompts
    return {name: digest for name, digest in prompts.items() if folder and (folder / name).is_file()}


def _own_names(manifest: Manifest) -> set[str]:
    if manifest.own_prompts is not None:
        return set(manifest.own_prompts)
    return {name for name, digest in manifest.prompts.items() if digest != _FORMAT_1_PROMPTS.get(name)}


def _affecting_results(settings: Mapping[str, object]) -> dict[str, object]:
    """Those of the dumped settings that must stay the same for a run to continue."""
    may_change = settings_with(Trait.MAY_CHANGE)
    return {name: _comparable(name, value) for name, value in settings.items() if name not in may_change}


def _without_secrets(settings: Settings) -> dict[str, object]:
    return {
        **settings.model_dump(mode="json", warnings=False),
        **{name: public_address(url) for name in settings_with(Trait.ADDRESS) if (url := getattr(settings, name))},
        "env": {
            name: f"sha256:{hashlib.sha256(text_bytes(f'{name}={value}')).hexdigest()[:12]}"
            for name, value in settings.env.items()
        },
    }


def _comparable(name: str, value: object) -> object:
    return sorted(set(value)) if name == "off" and isinstance(value, list) else value


def _shown(value: object) -> str:
    text = "unset" if value in (None, [], {}) else json.dumps(value)
    return text if len(text) <= _SHOWN_LENGTH else f"...{text[-_SHOWN_LENGTH:]}"


@cache
def _versions() -> dict[str, str]:
    installed = {name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)}
    return {"mendline": __version__, "python": platform.python_version(), **installed}
