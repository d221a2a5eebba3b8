"""What a tree's files say about its Go modules, packages and tests."""

import posixpath
import re
from dataclasses import dataclass

from mendline.values.tree import Tree

TEST_FUNCTION = re.compile(r"^func\s+((?:Test|Example|Fuzz)(?![a-z])\w*)\s*\(", re.MULTILINE)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_USE = re.compile(r"^\s*use\s*(?:\(([^)]*)\)|(\S+))", re.MULTILINE)
_UNSEEN_BY_GO = re.compile(r"(^|/)(vendor/|testdata/|[._])")


@dataclass(frozen=True)
class Module:
    folder: str
    """The root of the repository is the empty string."""
    path: str
    """The import path that its `go.mod` declares."""
    outside_workspace: bool = False
    """A `go.work` above it does not list it, so Go refuses to work in it until GOWORK is off."""

    def folder_of(self, package: str) -> str:
        return posixpath.join(self.folder, package.removeprefix(self.path).lstrip("/")).rstrip("/")


def go_files(tree: Tree) -> list[str]:
    """The files that `./...` reaches, sorted."""
    return sorted(path for path in tree.files if path.endswith(".go") and not _UNSEEN_BY_GO.search(path))


def modules(tree: Tree) -> tuple[Module, ...]:
    """The shallowest comes first."""
    found = []
    for path in tree.files:
        folder, name = posixpath.split(path)
        if name == "go.mod" and not _UNSEEN_BY_GO.search(path):
            declared = re.search(r'^\s*module[\s("]+([^\s")]+)', _code(tree, path), re.MULTILINE)
            found.append(Module(folder, declared[1] if declared else "", _outside_workspace(folder, tree)))
    return tuple(sorted(found, key=lambda module: (len(module.folder), module.folder)))


def module_of(path: str, among: tuple[Module, ...]) -> Module | None:
    return next((each for each in reversed(among) if path.startswith(posixpath.join(each.folder, ""))), None)


def tested_modules(tree: Tree) -> tuple[Module, ...]:
    """The modules that hold tests, and the shallowest that holds any code. One that only pins tools is left out."""
    every, files = modules(tree), go_files(tree)
    with_code = {module_of(path, every) for path in files}
    with_tests = {module_of(path, every) for path in files if path.endswith("_test.go")}
    first = next((module for module in every if module in with_code), None)
    return tuple(module for module in every if module in with_tests or module == first)


def tests_in(path: str, tree: Tree) -> list[str]:
    return [name for name in TEST_FUNCTION.findall(tree.text(path) or "") if name != "TestMain"]


def package_name(folder: str, tree: Tree) -> str:
    """The name that a test file must declare to join the package in `folder`."""
    files = [path for path in go_files(tree) if posixpath.dirname(path) == folder]
    for path in sorted(files, key=lambda path: path.endswith("_test.go")):
        # A generator that is kept out of the build may be `package main` beside a library.
        if not re.search(r"(?m)^//(go:build| \+build) (ignore|tools)\b", tree.text(path) or "") and (
            clause := re.search(r"\bpackage\s+(\w+)", _code(tree, path))
        ):
            return clause[1]
    return "main"


def _outside_workspace(folder: str, tree: Tree) -> bool:
    above = folder
    while (work := posixpath.join(above, "go.work")) not in tree.files:
        if not above:
            return False
        above = posixpath.dirname(above)
    used = (word.strip('"') for block, one in _USE.findall(_code(tree, work)) for word in (block or one).split())
    return (folder or ".") not in {posixpath.normpath(posixpath.join(above, word)) for word in used}


def _code(tree: Tree, path: str) -> str:
    return _COMMENT.sub("", tree.text(path) or "")
