"""Splits a change into its fix, its tests and its documentation, and drops it if that shows it to be no task."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from mendline.modes.mine.drops import Dropped, Reason
from mendline.modes.mine.history import Change
from mendline.services.git.git import SUBMODULE, git_records, read_objects
from mendline.services.git.patches import changed_lines
from mendline.services.runners.inline import holds_tests, swap_tests
from mendline.values.layout import belongs_to_tests, is_private
from mendline.values.scope import InlineTests, Protected, protected_change
from mendline.values.tree import Blob, FileChange, Mode, Patch, Tree

_TEST_DATA = re.compile(
    r"(.*/)?(__(snapshots|fixtures|mocks|testfixtures)__|snapshots|test[-_]?(data|cases|fixtures|files)|goldens?)/.*"
    r"|(.*/)?_(tests?|fixtures|testdata)/.*"  # Go does not compile a folder whose name starts so
    r"|fixtures/.*|.*\.(snap|golden|ambr)|.*\.(test|spec)-d\.ts|tests?\.[cm]?[jt]s",
    re.IGNORECASE,
)
_DOCUMENTATION = re.compile(
    r"(docs?|documentation|website|news|changes|changelogs?(\.d)?|\.changeset|(release-?)?notes)/.*"
    r"|(.*/)?newsfragments/.*|[^/]*\.(md|mdx|rst|adoc)|(authors|changes|changelog|contributors|history|license|news)"
    r"|(.*/)?(readme|change(s|log)|history|news|release[-_]?notes|authors|contribut\w+)[^/]*\.(md|rst|txt|adoc)",
    re.IGNORECASE,
)
_BUILD_FILE = re.compile(
    r"(.*/)?(\.[^/]*|[^/]*\.lock|[^/]*-lock\.\w+|pyproject\.toml|setup\.(py|cfg)|MANIFEST\.in|package\.json"
    r"|tsconfig[^/]*\.json|go\.(mod|sum)|Cargo\.toml|pom\.xml|[^/]*\.gradle(\.kts)?|Makefile)|.*requirements.*\.(txt|in)"
)
_MOST_FILES = 500


@dataclass(frozen=True)
class Split:
    """Both patches apply to the base. A source file that holds tests may be in both."""

    patch: Patch
    tests: Patch
    documentation: Patch
    """It is in neither: a changelog is no part of a fix, and would count as a file that a solver must find."""

    @property
    def source(self) -> Patch:
        """The patch without manifests and lock files."""
        return Patch(tuple(change for change in self.patch.changes if not _BUILD_FILE.fullmatch(change.path)))


def split_change(clone: Path, change: Change, head: Tree, inline_tests: InlineTests, most_lines: int) -> Split:
    """Raises `Dropped`. `head` is the project's newest tree."""
    if not change.base:
        raise Dropped(Reason.NO_PARENT)
    patch, tests, documentation = [], [], []
    for file in _changed_files(clone, change.base, change.last.id):
        path, kind = file.path, protected_change(file, head)
        if belongs_to_tests(path) or _TEST_DATA.fullmatch(path) or kind is Protected.TEST_SETTING:
            tests.append(file)
        elif _DOCUMENTATION.fullmatch(path) or kind is Protected.CI:
            documentation.append(file)
        elif file.before and file.after and any(holds_tests(path, b, inline_tests) for b in (file.before, file.after)):
            patch.append(FileChange(path, file.before, swap_tests(path, file.after, file.before, inline_tests)))
            tests.append(FileChange(path, file.before, swap_tests(path, file.before, file.after, inline_tests)))
        else:
            patch.append(file)
    split = Split(*(Patch(tuple(c for c in part if c.before != c.after)) for part in (patch, tests, documentation)))
    if not any(c.after and protected_change(c, head) is not Protected.TEST_SETTING for c in split.tests.changes):
        raise Dropped(Reason.NO_TESTS)
    if not split.source.changes:
        raise Dropped(Reason.NO_SOURCE)
    if len(changed_lines(split.source)) > most_lines:
        raise Dropped(Reason.TOO_LARGE)
    return split


def stem_of(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _changed_files(clone: Path, base: str, commit: str) -> list[FileChange]:
    """A renamed file is one that goes and one that comes. No tree holds submodules or private files."""
    records = git_records(clone, "diff-tree", "-r", "-z", "--no-renames", base, commit)
    files = [
        (path, *meta.removeprefix(":").split()[:4])
        for meta, path in zip(records[::2], records[1::2], strict=True)
        if SUBMODULE not in meta.removeprefix(":").split()[:2] and not any(map(is_private, path.split("/")))
    ]
    if len(files) > _MOST_FILES:
        raise Dropped(Reason.TOO_LARGE)
    ids = [id for file in files for id in file[3:] if id.strip("0")]
    contents = read_objects(clone, ids)
    if not contents.keys() >= set(ids):
        raise Dropped(Reason.NO_PARENT, "The clone lacks the content of a file. Run git fetch --refetch.")

    def blob(mode: str, id: str) -> Blob | None:
        return Blob(contents[id], Mode(mode)) if id.strip("0") else None

    return [FileChange(path, blob(old_mode, old), blob(new_mode, new)) for path, old_mode, new_mode, old, new in files]
