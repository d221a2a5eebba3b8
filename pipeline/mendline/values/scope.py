"""Decides which paths a patch may change.

The user's globs set the scope. Tests, their settings and CI files are protected unless the user unlocks them. Some
paths, such as those outside the repository, may never be written.
"""

import configparser
import json
import os
import posixpath
import re
import sys
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from itertools import accumulate

from pathspec import GitIgnoreSpec

from mendline.values.errors import UsageError
from mendline.values.formats import dig
from mendline.values.layout import belongs_to_tests, is_private
from mendline.values.task import Scope
from mendline.values.text import decode, split_lines
from mendline.values.tree import Blob, FileChange, Mode, Overlay, Patch, Span, Tree, text_of

InlineTests = Callable[[str, str], Sequence[Span]]
"""Given a source file's path and text, the parts of it that are tests."""

_LONGEST_NAME = 255
_LONGEST_PATH = 1024
_MOST_LINKS = 16
_LEAVES = "is outside the repository"


class Protected(StrEnum):
    TEST = "a test file"
    INLINE_TEST = "the tests inside a source file"
    TEST_SETTING = "a test setting"
    CI = "a CI file"


_SETTING = re.compile(
    r"(.*/)?(\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|run_?tests?\.(py|sh)|\.coveragerc|\.rspec"
    r"|\.cargo/config(\.toml)?"
    r"|(site|user)customize(\.py|/.*)|[^/]*\.pth|[^/]*\.py[co]|[^/]*\.(egg|dist)-info/entry_points\.txt"
    r"|(jest|vitest|playwright|cypress)\.(config|setup|workspace)\.\w+|karma\.conf\.\w+|\.mocharc(\.\w+)?)"
)


_CI = re.compile(
    r"\.(github|gitlab|gitea|forgejo|circleci|buildkite|woodpecker|ci)/.*|Jenkinsfile"
    r"|\.?(gitlab-ci|travis|drone|cirrus|appveyor|azure-pipelines|bitbucket-pipelines|pre-commit-config)\.ya?ml"
)


_TOP_MODULE = re.compile(r"(?P<stem>(?:src/|lib/)?(?P<name>\w+))(?:\.py|/__init__\.py|/__main__\.py|(?:\.[\w-]+)?\.so)")


_RUNNER_MODULES = frozenset({"pytest", "_pytest", "pluggy", "iniconfig", "py", "nose", "nose2", "coverage", "xdist"})


_WILDCARD = re.compile(r"\*+|\?|\[[^]]*\]")


def protected_path(path: str, tree: Tree) -> Protected | None:
    """What a path is protected as, whatever it holds."""
    return _by_name(path) or (Protected.TEST_SETTING if _shadows_runner(path, tree) else None)


def protected_change(change: FileChange, tree: Tree) -> Protected | None:
    """Also counts the test sections of a file that holds other settings too."""
    if kind := protected_path(change.path, tree):
        return kind
    read = _TEST_SECTIONS.get(change.path.rpartition("/")[2])
    return Protected.TEST_SETTING if read and _section(read, change.before) != _section(read, change.after) else None


def changed_inline_tests(patch: Patch, inline_tests: InlineTests) -> list[str]:
    """The source files whose own tests the patch adds to, alters or removes. Tests that only move do not count."""

    def tests(path: str, blob: Blob | None) -> Counter[tuple[str, ...]]:
        text = text_of(blob) or ""
        lines = [line.strip() for line in split_lines(text)]
        return Counter(tuple(lines[span.start - 1 : span.end]) for span in inline_tests(path, text))

    sides = {c.path: (tests(c.path, c.before), tests(c.path, c.after)) for c in patch.changes}
    before, after = (sum((both[side] for both in sides.values()), Counter[tuple[str, ...]]()) for side in (0, 1))
    changed = (before - after) + (after - before)
    return [path for path, (old, new) in sides.items() if old != new and changed & (old + new)]


def no_inline_tests(path: str, text: str) -> Sequence[Span]:
    return ()


def unlocked(path: str, scope: Scope) -> bool:
    """Whether the user lets a protected path change. `src/**` does not say so; `tests/**` does."""
    if scope.allow_tests:
        return True
    naming = (glob for glob in scope.allow if glob.startswith("!") or _names_protected_paths(glob))
    return matches(naming, path)


def matches(globs: Iterable[str], path: str) -> bool:
    try:
        return GitIgnoreSpec.from_lines(re.sub(r"^(!?)\./", r"\1/", glob) for glob in globs).match_file(path)
    except (ValueError, re.error) as error:
        raise UsageError(f"A glob is not valid ({error}). Write it as in a .gitignore file.") from None


def _names_protected_paths(glob: str) -> bool:
    sample = _WILDCARD.sub("x", glob).removeprefix("./").strip("/")
    return any(_by_name(path) for path in (sample, f"{sample}/x", f"{sample}.py"))


def _by_name(path: str) -> Protected | None:
    if belongs_to_tests(path):
        return Protected.TEST
    if _SETTING.fullmatch(path):
        return Protected.TEST_SETTING
    return Protected.CI if _CI.fullmatch(path) else None


def _shadows_runner(path: str, tree: Tree) -> bool:
    """A new top-level module that Python would import in place of the runner, or of one that the runner needs."""
    module = _TOP_MODULE.fullmatch(path)
    if not module or not (module["name"] in _RUNNER_MODULES or module["name"] in sys.stdlib_module_names):
        return False
    stem = module["stem"]
    own = {f"{stem}.py", f"{stem}/__init__.py", f"{stem.partition('/')[0]}/__init__.py"}
    return own.isdisjoint(tree.files)


def _section(read: Callable[[str], list[object]], blob: Blob | None) -> list[object]:
    decoded = decode(blob.data) if blob else None
    try:
        return [part for part in read(decoded.text) if part] if decoded else []
    except (ValueError, RecursionError, configparser.Error):
        # What cannot be parsed is compared by the lines that mention tests.
        return list(re.findall(r".*test.*", decoded.text)) if decoded else []


def _pyproject(text: str) -> list[object]:
    data = tomllib.loads(text)
    return [dig(data, "tool", "pytest"), dig(data, "project", "entry-points", "pytest11")]


def _setup_cfg(text: str) -> list[object]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return [dict(parser[name]) for name in ("tool:pytest", "pytest") if name in parser]


def _package_json(text: str) -> list[object]:
    data = json.loads(text)
    scripts = dig(data, "scripts")
    named = scripts.items() if isinstance(scripts, dict) else ()
    tests = {name: script for name, script in named if re.match(r"(pre|post)?test(:|$)", name)}
    return [tests, *(dig(data, runner) for runner in ("jest", "mocha", "ava"))]


_TEST_SECTIONS = {"pyproject.toml": _pyproject, "setup.cfg": _setup_cfg, "package.json": _package_json}


def escape_problem(path: str) -> str | None:
    """Why the path's spelling alone rules it out, in words that complete a sentence starting with the path."""
    names = path.split("/")
    if re.match(r"[/\\]|~/|[A-Za-z]:[/\\]", path) or ".." in re.split(r"[/\\]", path):
        return _LEAVES
    too_long = len(path) > _LONGEST_PATH or any(len(name.encode(errors="replace")) > _LONGEST_NAME for name in names)
    if too_long or "" in names or "." in names or re.search(r"[\x00-\x1f\x7f\ud800-\udc7f\udd00-\udfff]", path):
        return "is not a valid path"
    return "is git's own" if ".git" in path.lower().split("/") else None


def write_problem(path: str, tree: Tree, overlay: Overlay) -> str | None:
    """Why a patch with this overlay may not write `path`. The answer never depends on a file that the tree hides."""
    if problem := escape_problem(path):
        return problem
    if _has_private_name(path):
        return "is a private path"
    steps = list(accumulate(path.split("/"), lambda folder, name: f"{folder}/{name}"))
    for folder in steps[:-1]:
        if blob := _after(folder, tree, overlay):
            return "goes through a link" if blob.mode is Mode.LINK else f"needs {folder} to be a folder"
    if (blob := overlay.get(path)) and blob.mode is Mode.LINK and not _stays_inside(path, blob, tree, overlay):
        return "links to a private path or out of the repository"
    if path in tree.files:
        return None
    if under := [file for file in tree.files if file.startswith(f"{path}/")]:
        return None if all(file in overlay and not overlay[file] for file in under) else "is a folder"
    return _disk_problem(steps, tree)


def _has_private_name(path: str) -> bool:
    # In lower case, because some file systems ignore case.
    return any(map(is_private, path.lower().split("/")))


def _after(path: str, tree: Tree, overlay: Overlay) -> Blob | None:
    return overlay[path] if path in overlay else tree.read(path)


def _disk_problem(steps: list[str], tree: Tree) -> str | None:
    """What git ignores is on disk but not in the tree. Below a hidden or deleted path, the disk is not consulted."""
    for step in steps:
        if step in tree.overlay or step in tree.files:
            return None
        place = tree.root / step
        if not os.path.lexists(place):
            return None
        if place.is_symlink() and step != steps[-1]:
            return "goes through a link"
        if not place.is_dir():
            break
    return "is ignored by git"


def real_path(path: str, tree: Tree, overlay: Overlay, *, follow_last: bool = True) -> str | None:
    """Where a path leads in the patched tree, following links as the kernel would.

    None if it leaves the repository, reaches a private path or goes round in a circle. With `follow_last` off, only
    linked folders are followed, as when the link itself is deleted or renamed.
    """
    done, pending, followed = "", path.split("/"), 0
    while pending:
        step = posixpath.normpath(posixpath.join(done, pending.pop(0)))
        if step.partition("/")[0] == ".." or _has_private_name(step):
            return None
        blob = _after(step, tree, overlay) if pending or follow_last else None
        if blob and blob.mode is Mode.LINK:
            followed += 1
            target = os.fsdecode(blob.data)
            if target.startswith(f"{tree.root}/"):
                done, target = "", target.removeprefix(f"{tree.root}/")
            if target.startswith("/") or followed > _MOST_LINKS:
                return None
            pending[:0] = target.split("/")
        else:
            done = step
    return done


def _stays_inside(link: str, blob: Blob, tree: Tree, overlay: Overlay) -> bool:
    """An absolute link would leave every other copy of the repository."""
    return not blob.data.startswith(b"/") and real_path(link, tree, overlay) is not None
