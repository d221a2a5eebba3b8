"""What a tree's `Cargo.toml` files say about its packages, and about the programs that Cargo builds from them."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from mendline.values.formats import toml_table
from mendline.values.tree import Tree

_FOLDERS = {"bin": "src/bin", "test": "tests", "example": "examples", "bench": "benches"}
_INCLUDED_DOC = re.compile(r'doc\s*=\s*include_str!\(\s*"([^"]+)"')
_MODULE = re.compile(r"\bmod\s+(\w+)\s*;")


@dataclass(frozen=True)
class Target:
    """One crate of a package: its library, a binary, an integration test, an example or a benchmark."""

    package: str
    kind: str
    name: str
    root: str
    tested: bool = True
    """Whether a plain `cargo test` runs it."""
    harness: bool = True
    required_features: tuple[str, ...] = ()

    @property
    def crate(self) -> str:
        return self.name.replace("-", "_")

    @property
    def option(self) -> str:
        return "--lib" if self.kind == "lib" else f"--{self.kind}={self.name}"


@dataclass(frozen=True)
class Package:
    name: str
    folder: str
    targets: tuple[Target, ...]
    features: Mapping[str, list[str]]
    has_doctests: bool
    finds_tests: bool
    """Whether a new file under `tests/` becomes a target with no entry in the manifest."""

    @property
    def library(self) -> Target | None:
        return next((target for target in self.targets if target.kind == "lib"), None)

    def targets_of(self, path: str, tree: Tree) -> list[Target]:
        """The targets that a file may be a module of: those whose root lies in the nearest folder above it."""
        if own := [target for target in self.targets if target.root == path]:
            return own
        above = [target for target in self.targets if path.startswith(_as_prefix(posixpath.dirname(target.root)))]
        depth = max((target.root.count("/") for target in above), default=0)
        nearest = [target for target in above if target.root.count("/") == depth]
        declaring = [
            target
            for target in nearest
            if path.removeprefix(_as_prefix(posixpath.dirname(target.root))).partition("/")[0].removesuffix(".rs")
            in _MODULE.findall(tree.text(target.root) or "")
        ]
        return declaring or nearest

    def enabled(self, features: Iterable[str]) -> set[str]:
        """These features and all that they turn on."""
        pending, enabled = [feature.removeprefix(f"{self.name}/") for feature in features], set[str]()
        while pending:
            if (feature := pending.pop()) not in enabled:
                enabled.add(feature)
                pending += self.features.get(feature, [])
        return enabled


def top_folder(tree: Tree) -> str | None:
    """The folder of the shallowest manifest."""
    manifests = [path for path in tree.files if posixpath.basename(path) == "Cargo.toml"]
    return posixpath.dirname(min(manifests, key=lambda path: (path.count("/"), path))) if manifests else None


def manifest(folder: str, tree: Tree) -> dict[str, Any]:
    """Empty if it is missing or damaged, which Cargo itself then reports."""
    data = toml_table(tree.text(posixpath.join(folder, "Cargo.toml")))
    tables = [data.get(name, {}) for name in ("package", "workspace", "features", "lib")]
    tables += (entry for kind in _FOLDERS for entry in data.get(kind, []))
    return data if all(isinstance(table, dict) for table in tables) else {}


def workspace_folder(folder: str, tree: Tree) -> str:
    """The folder that the compiler's paths are relative to."""
    above = folder
    while "workspace" not in (found := manifest(above, tree)):
        if not above:
            return folder
        above = posixpath.dirname(above)
    return folder if _listed(folder, above, found["workspace"].get("exclude", [])) else above


def members(folder: str, tree: Tree, by_default: bool = False) -> list[Package]:
    """The packages of the workspace that `folder` lies in, or only those that Cargo takes there `by_default`."""
    top = workspace_folder(folder, tree)
    workspace = manifest(top, tree).get("workspace", {})
    own = "package" in manifest(folder, tree)
    defaults = by_default and folder == top and workspace.get("default-members")
    if not defaults and ((by_default and own) or "workspace" not in manifest(top, tree)):
        return [_package(folder, tree)] if own else []
    every = sorted(posixpath.dirname(path) for path in tree.files if posixpath.basename(path) == "Cargo.toml")
    chosen = [each for each in every if _listed(each, top, defaults or [".", *workspace.get("members", [])])]
    for each in () if defaults else chosen:  # a path dependency is a member too
        paths = re.findall(r'\bpath\s*=\s*"([^"]+)"', tree.text(posixpath.join(each, "Cargo.toml")) or "")
        chosen += [other for other in every if other not in chosen and _listed(other, each, paths)]
    kept = (each for each in chosen if not _listed(each, top, workspace.get("exclude", [])))
    return [_package(each, tree) for each in kept if "package" in manifest(each, tree)]


def package_of(path: str, packages: Iterable[Package]) -> Package | None:
    holders = (package for package in packages if path.startswith(_as_prefix(package.folder)))
    return max(holders, key=lambda package: len(package.folder), default=None)


def included_docs(package: Package, tree: Tree) -> set[str]:
    """Files, such as the README, that the library's root takes in as documentation, so that their examples run."""
    if not (package.library and package.has_doctests):
        return set()
    root = package.library.root
    named = _INCLUDED_DOC.findall(tree.text(root) or "")
    return {posixpath.normpath(posixpath.join(posixpath.dirname(root), path)) for path in named} & tree.files.keys()


def _package(folder: str, tree: Tree) -> Package:
    data = manifest(folder, tree)
    targets = tuple(_targets(folder, data, tree))
    doctests = data.get("lib", {}).get("doctest", True) and any(target.kind == "lib" for target in targets)
    return Package(
        data["package"].get("name", ""), folder, targets, data.get("features", {}), doctests, _discovers("test", data)
    )


def _targets(folder: str, data: Mapping[str, Any], tree: Tree) -> Iterator[Target]:
    package, prefix = data["package"].get("name", ""), _as_prefix(folder)
    sources = sorted(
        path.removeprefix(prefix) for path in tree.files if path.startswith(prefix) and path.endswith(".rs")
    )
    for kind in ("lib", *_FOLDERS):
        if kind == "lib":
            found, declared = {}, [{"name": package, "path": "src/lib.rs", **data.get("lib", {})}]
        else:
            usual = re.compile(rf"{_FOLDERS[kind]}/([^/]+)(?:/main)?\.rs")
            found = {match[1]: path for path in sources if (match := usual.fullmatch(path))}
            found |= {package: "src/main.rs"} if kind == "bin" else {}
            declared = [{"path": found.get(entry.get("name"), ""), **entry} for entry in data.get(kind, [])]
        taken = {posixpath.normpath(entry["path"]) for entry in declared} | {entry.get("name") for entry in declared}
        if _discovers(kind, data):
            declared += [{"name": name, "path": path} for name, path in found.items() if not taken & {name, path}]
        for entry in declared:
            if (root := posixpath.normpath(prefix + entry["path"])) in tree.files:
                tested = entry.get("test", kind in ("lib", "bin", "test"))
                features = tuple(entry.get("required-features", ()))
                yield Target(package, kind, entry.get("name", ""), root, tested, entry.get("harness", True), features)


def _discovers(kind: str, data: Mapping[str, Any]) -> bool:
    """In the 2015 edition, declaring one target of a kind turns off the search for others."""
    default = data["package"].get("edition", "2015") != "2015" or kind not in data
    return bool(data["package"].get("autobenches" if kind == "bench" else f"auto{kind}s", default))


def _listed(folder: str, top: str, globs: Iterable[str]) -> bool:
    patterns = (posixpath.normpath(posixpath.join(top, glob)) for glob in globs)
    return any(fnmatchcase(folder or ".", each) and folder.count("/") == each.count("/") for each in patterns)


def _as_prefix(folder: str) -> str:
    return posixpath.join(folder, "")
