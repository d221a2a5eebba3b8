"""The packages of a JavaScript repository: its `package.json` files, its workspaces, and the globs that they use."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from graphlib import CycleError, TopologicalSorter

from mendline.values.formats import json_object
from mendline.values.tree import Tree

MANIFEST = "package.json"
_DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_LOCKS = (
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("package-lock.json", "npm"),
    ("npm-shrinkwrap.json", "npm"),
)
_PNPM_PACKAGES = re.compile(r"^packages:(.*(?:\n[ \t#-].*|\n$)*)", re.MULTILINE)
_GLOB_TOKEN = re.compile(r"\*\*/|[?*+@!]?\(|\*\*|\[[^\]]+\]|.")


@dataclass(frozen=True)
class Package:
    """`folder` is empty for the root. A manifest that is missing or damaged has no fields."""

    folder: str
    fields: Mapping[str, object]

    @classmethod
    def at(cls, tree: Tree, folder: str = "") -> "Package":
        return cls(folder, json_object(tree.text(posixpath.join(folder, MANIFEST))) or {})

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        return value if isinstance(value, str) else ""

    def table(self, name: str) -> Mapping[str, str]:
        value = self.fields.get(name)
        return {key: each for key, each in value.items() if isinstance(each, str)} if isinstance(value, dict) else {}

    @property
    def scripts(self) -> Mapping[str, str]:
        """Without the placeholder that `npm init` writes."""
        return {name: text for name, text in self.table("scripts").items() if "no test specified" not in text}

    @property
    def dependencies(self) -> Mapping[str, str]:
        return {name: version for kind in _DEPENDENCIES for name, version in self.table(kind).items()}


def package_manager(tree: Tree) -> str:
    """npm, pnpm or yarn: the one that `packageManager` names, or else the one whose files are there."""
    root = Package.at(tree)
    if (named := root.text("packageManager").partition("@")[0]) in ("npm", "pnpm", "yarn"):
        return named
    signs = (*_LOCKS, ("pnpm-workspace.yaml", "pnpm"), (".yarnrc.yml", "yarn"))
    return next((manager for name, manager in signs if name in tree.files), "npm")


def lock_file(tree: Tree, manager: str) -> str | None:
    return next((name for name, owner in _LOCKS if owner == manager and name in tree.files), None)


def workspaces(tree: Tree) -> tuple[Package, ...]:
    """The member packages, each after those that it depends on."""
    declared = Package.at(tree).fields.get("workspaces")
    globs = strings(declared.get("packages") if isinstance(declared, dict) else declared)
    if listed := _PNPM_PACKAGES.search(tree.text("pnpm-workspace.yaml") or ""):
        globs += re.findall(r"[!\w.*@][^\s'\",\]]*", re.sub(r"#.*", "", listed[1]))
    folders = sorted(posixpath.dirname(path) for path in tree.files if path.endswith(f"/{MANIFEST}"))
    members = {folder: Package.at(tree, folder) for folder in folders if matches(folder, globs)}
    named = {member.text("name"): folder for folder, member in members.items()}
    needs = {folder: [named[name] for name in each.dependencies if name in named] for folder, each in members.items()}
    try:
        return tuple(members[folder] for folder in TopologicalSorter(needs).static_order())
    except CycleError:
        return tuple(members.values())


def strings(value: object) -> list[str]:
    """A setting that is one string or a list of them."""
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def matches(path: str, globs: Sequence[str]) -> bool:
    """Whether one of the globs matches, and none of those that start with `!`."""
    hits = [glob for glob in globs if _compiled(glob.removeprefix("!")).fullmatch(path)]
    return bool(hits) and not any(glob.startswith("!") for glob in hits)


@cache
def _compiled(glob: str) -> re.Pattern[str]:
    """JavaScript's dialect, with `**`, `{a,b}` and groups such as `?(x)`. An unbalanced glob matches only itself."""
    plain = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    closers: list[str] = []
    parts = []
    for token in _GLOB_TOKEN.findall(posixpath.normpath(glob)):
        if token == "{" or token.endswith("("):
            parts.append("(?!" if token == "!(" else "(?:")
            closers.append({"?(": ")?", "*(": ")*", "+(": ")+", "!(": ")[^/]*"}.get(token, ")"))
        elif closers and token in (")", "}"):
            parts.append(closers.pop())
        elif closers and token in (",", "|"):
            parts.append("|")
        elif len(token) > 2 and token.startswith("["):
            parts.append(token.replace("[!", "[^"))
        else:
            parts.append(plain.get(token) or re.escape(token))
    try:
        return re.compile("".join(parts))
    except re.error:
        return re.compile(re.escape(glob))
