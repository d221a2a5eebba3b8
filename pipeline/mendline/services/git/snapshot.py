"""Taking a `Tree` from a checkout: the working tree as it stands, or any of its commits."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from mendline.services.git.git import (
    SUBMODULE,
    Entry,
    find_root,
    git,
    git_records,
    is_on,
    read_objects,
    resolve_commit,
    tree_entries,
)
from mendline.values.errors import SetupError
from mendline.values.layout import is_private
from mendline.values.litter import litter_among
from mendline.values.tree import Blob, Mode, Tree, read_blob

RUN_MARKER = ".mendline-run"
"""A folder that holds this file is a run folder. Its receipts name sealed tests, so no tree shows it."""

# `mendline init` writes these, and no test depends on them.
_OWN_FILES = re.compile(r"mendline\.toml|\.github/workflows/mendline[^/]*\.ya?ml")
_LARGEST_HASHED = 32 * 2**20
_UNSEARCHED = frozenset({"node_modules", "__pycache__", "site-packages"})


def snapshot(folder: Path, hide: Iterable[Path] = ()) -> Tree:
    """The working tree, uncommitted changes included, without `hide`, secrets, `.git` and run folders."""
    root = find_root(folder)
    head = resolve_commit(root)
    files, uncommitted, executable = _listing(root)
    hidden = {*_private_paths(root), *_unsearched_secrets(files), *_names_of(root, hide)}
    tree = Tree(root, head, files, executable=frozenset(executable)).without(sorted(hidden))
    touched = {
        path for path in uncommitted if (path in tree.files or path not in files) and not _OWN_FILES.fullmatch(path)
    }
    return replace(tree, uncommitted=bool(touched - _untracked_litter(tree, touched)))


def _untracked_litter(tree: Tree, paths: Collection[str]) -> set[str]:
    """Those that builds and test runs left, such as an `.egg-info` folder. They count as if git ignored them."""
    if not paths:
        return set()
    tracked = {path: entry.id for path, entry in tree_entries(tree.root, tree.head).items()}
    return litter_among((path for path in paths if path not in tracked), Tree(tree.root, tree.head, tracked))


def at_commit(tree: Tree, commit: str) -> Tree:
    """The same checkout showing another commit's files. What was hidden stays hidden, and submodules stay put.

    Pass the tree from `snapshot`, not an earlier result of this function: files that the first commit lacks would
    count as hidden, and be missing from the second commit too.
    """
    commit = resolve_commit(tree.root, commit)
    entries = tree_entries(tree.root, commit)
    submodules = tuple(f"{path}/" for path, entry in entries.items() if entry.mode == SUBMODULE)
    modes_count = is_on(tree.root, "core.fileMode", default=True)
    wanted = {
        path: entry
        for path, entry in entries.items()
        if entry.mode != SUBMODULE
        and (
            tree.files.get(path) != entry.id
            or (modes_count and _is_executable(tree, path) != (entry.mode == Mode.EXECUTABLE))
        )
        and not _is_hidden(tree, path)
    }
    extra = [path for path in tree.files if path not in entries and not path.startswith(submodules)]
    litter = _untracked_litter(tree, [path for path in extra if path not in tree.overlay])
    shown = tree.changed({**{path: None for path in extra if path not in litter}, **_read_blobs(tree.root, wanted)})
    files = {path: id for path, id in shown.files.items() if path not in litter}
    return replace(shown, head=commit, files=files, uncommitted=False)


def _is_executable(tree: Tree, path: str) -> bool:
    if blob := tree.overlay.get(path):
        return blob.mode is Mode.EXECUTABLE
    try:
        mode = os.lstat(f"{tree.root}/{path}").st_mode
    except OSError:
        return False
    return stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR)


def inside(root: Path, path: Path) -> str | None:
    """The path relative to the repository, or None if it lies elsewhere or is the root itself."""
    resolved = path.resolve()
    return resolved.relative_to(root).as_posix() if root in resolved.parents else None


def _names_of(root: Path, paths: Iterable[Path]) -> Iterator[str]:
    """A link is hidden as well as its target: its name alone can tell of a sealed test."""
    for path in paths:
        if target := inside(root, path):
            yield target
        if path.is_symlink() and (link := path.parent.resolve() / path.name).is_relative_to(root):
            yield link.relative_to(root).as_posix()


def _is_hidden(tree: Tree, path: str) -> bool:
    parts = path.split("/")
    prefixes = ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    return any(map(is_private, parts)) or any(p in tree.overlay and tree.overlay[p] is None for p in prefixes)


def _read_blobs(root: Path, entries: Mapping[str, Entry]) -> dict[str, Blob]:
    contents, blobs = read_objects(root, [entry.id for entry in entries.values()]), {}
    for path, (mode, id) in entries.items():
        if id not in contents:
            raise SetupError(f"{root} lacks an old version of {path!r}. Run git fetch --refetch, or clone it again.")
        blobs[path] = Blob(contents[id], Mode(mode) if mode in tuple(Mode) else Mode.REGULAR)
    return blobs


def _listing(root: Path) -> tuple[dict[str, str], set[str], set[str]]:
    """Blob ids by path, the paths that differ from HEAD, and the executable ones.

    Only those that differ are read: the index knows the rest.
    """
    files: dict[str, str] = {}
    nested, stale, executable = [], set(), set()
    for record in git_records(root, "ls-files", "-zsv"):
        meta, _, path = record.partition("\t")
        flag, mode, id, _ = meta.split()
        if mode == SUBMODULE:
            nested.append(path)
        else:
            files[path] = id
            if mode == Mode.EXECUTABLE:
                executable.add(path)
            if flag != "H":  # assume-unchanged and skip-worktree entries, which `status` passes over
                stale.add(path)
    uncommitted = _status(root)
    for path in sorted(uncommitted | stale):
        id_in_index = files.pop(path, None)
        executable.discard(path)
        if id_on_disk := _identify(root, path):
            files[path] = id_on_disk
            if os.access(root / path, os.X_OK):
                executable.add(path)
            if id_on_disk != id_in_index:
                uncommitted.add(path)
    for folder in nested:
        if (root / folder / ".git").exists():
            inner, inner_uncommitted, inner_executable = _listing(root / folder)
            executable.update(f"{folder}/{path}" for path in inner_executable)
            files.update((f"{folder}/{path}", id) for path, id in inner.items())
            uncommitted.update(f"{folder}/{path}" for path in inner_uncommitted)
            recorded = git(root, "rev-parse", "--verify", "--quiet", f"HEAD:{folder}", ok=1)
            if recorded != git(root / folder, "rev-parse", "--verify", "--quiet", "HEAD", ok=1):
                uncommitted.add(folder)
    return files, uncommitted, executable


def _status(root: Path) -> set[str]:
    """The changed paths. Content filters are off: they are programs, and Git LFS's filter writes under `.git`."""
    names = git(root, "config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.(clean|process|required)$", ok=1)
    no_filters = [part for name in os.fsdecode(names).split("\0") if name for part in ("-c", f"{name}=")]
    options = ("--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all")
    return {record[3:] for record in git_records(root, *no_filters, "status", *options) if not record.endswith("/")}


def _identify(root: Path, path: str) -> str | None:
    file = root / path
    if os.path.realpath(file.parent) != str(file.parent):  # a tracked folder was replaced by a link
        return None
    if file.is_file() and (status := file.lstat()).st_size > _LARGEST_HASHED:
        return Blob(f"{status.st_size} {status.st_mtime_ns}".encode()).id
    blob = read_blob(file)
    return blob.id if blob else None


def _unsearched_secrets(files: Iterable[str]) -> Iterator[str]:
    """Tracked private files in the folders that `_private_paths` skips."""
    for path in files:
        names = path.split("/")
        if not _UNSEARCHED.isdisjoint(names) and any(map(is_private, names)):
            yield path


def _private_paths(root: Path) -> Iterator[str]:
    """Walks the disk, because secrets are usually files that git ignores."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            with os.scandir(f"{root}/{prefix}") as scan:
                entries = list(scan)
        except OSError:
            continue
        for entry in entries:
            if prefix and entry.name == RUN_MARKER:
                yield prefix.rstrip("/")
            elif is_private(entry.name) and not Path(entry.path, "pyvenv.cfg").exists():
                yield prefix + entry.name
            elif entry.name not in _UNSEARCHED and entry.is_dir(follow_symlinks=False):
                pending.append(f"{prefix}{entry.name}/")
