"""A repository's files at one moment, and the changes that can be laid over them."""

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from mendline.values.text import decode


class Mode(StrEnum):
    """A file's kind, as git writes it."""

    REGULAR = "100644"
    EXECUTABLE = "100755"
    LINK = "120000"


@dataclass(frozen=True)
class Blob:
    """A file's content. For a link, that is its target."""

    data: bytes
    mode: Mode = Mode.REGULAR

    @property
    def id(self) -> str:
        return hashlib.sha1(b"blob %d\0" % len(self.data) + self.data, usedforsecurity=False).hexdigest()


Overlay = Mapping[str, Blob | None]
"""New content by repository path. None removes the file or folder."""


def text_of(blob: Blob | None) -> str | None:
    """None for a file that is absent, binary or a link."""
    decoded = decode(blob.data) if blob and blob.mode is not Mode.LINK else None
    return decoded.text if decoded else None


def read_blob(path: Path) -> Blob | None:
    """None for anything but a readable file or link. A link is never followed."""
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return Blob(os.fsencode(path.readlink()), Mode.LINK)
        if stat.S_ISREG(mode):
            return Blob(path.read_bytes(), Mode.EXECUTABLE if mode & stat.S_IXUSR else Mode.REGULAR)
    except OSError:
        pass
    return None


@dataclass(frozen=True)
class Tree:
    """What a stage or a sandbox may see of a repository: the folder at `root`, under `overlay`.

    `files` maps each visible path that git tracks or would track to its blob id. Ignored files, such as compiled
    extensions, are not listed, but a sandbox shows them unless the overlay removes them.
    """

    root: Path
    head: str
    files: Mapping[str, str] = field(repr=False)
    overlay: Overlay = field(default_factory=dict, repr=False)
    uncommitted: bool = False
    executable: frozenset[str] = field(default=frozenset(), repr=False)
    """The files under `root` that may be executed. An overlay's blobs carry their own mode."""

    def read(self, path: str) -> Blob | None:
        if path not in self.files:
            return None
        return self.overlay[path] if path in self.overlay else read_blob(self.root / path)

    def text(self, path: str) -> str | None:
        return text_of(self.read(path))

    def changed(self, overlay: Overlay) -> "Tree":
        folders = tuple(f"{path}/" for path, blob in overlay.items() if blob is None and path not in self.files)
        files = {path: id for path, id in self.files.items() if path not in overlay and not path.startswith(folders)}
        files.update((path, blob.id) for path, blob in overlay.items() if blob)
        return replace(self, files=files, overlay={**self.overlay, **overlay})

    def without(self, paths: Iterable[str]) -> "Tree":
        return self.changed(dict.fromkeys(paths))

    @cached_property
    def digest(self) -> str:
        """Equal for trees whose visible files are equal, wherever they lie."""
        lines = [f"{id} {path}" for path, id in sorted(self.files.items())]
        lines += sorted(f"{b.mode} {path}" for path, b in self.overlay.items() if b and b.mode is not Mode.REGULAR)
        return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest()

    @cached_property
    def cache_key(self) -> str:
        """Like `digest`, which run folders store, but it also tells trees apart that differ in a file's mode alone."""
        paths = sorted(path for path in self.executable if path in self.files and path not in self.overlay)
        return hashlib.sha256(os.fsencode("\0".join([self.digest, *paths]))).hexdigest() if paths else self.digest


@dataclass(frozen=True)
class FileChange:
    """`before` is None for a new file and `after` for a deleted one. A rename is one of each."""

    path: str
    before: Blob | None
    after: Blob | None


@dataclass(frozen=True)
class Patch:
    """A change to a tree, as each changed file's whole content before and after."""

    changes: tuple[FileChange, ...] = ()

    @classmethod
    def onto(cls, tree: Tree, overlay: Overlay) -> "Patch":
        """The patch that lays `overlay` over `tree`. Files that would stay the same are left out."""
        changes = (FileChange(path, tree.read(path), overlay[path]) for path in sorted(overlay))
        return cls(tuple(change for change in changes if change.before != change.after))

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(change.path for change in self.changes)

    @property
    def overlay(self) -> Overlay:
        return {change.path: change.after for change in self.changes}


@dataclass(frozen=True)
class Span:
    """Lines of a file, counted from 1, both ends included."""

    path: str
    start: int
    end: int
