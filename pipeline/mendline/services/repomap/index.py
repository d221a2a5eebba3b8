"""The index: each file's outline and search terms, taken from the cache or made on all cores.

Entries are keyed by a file's content, so commits and clones share them.
"""

import gc
import pickle
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from enum import StrEnum

from mendline.services.repomap.bm25 import file_terms
from mendline.services.repomap.cache import load_cached, save_cached
from mendline.services.repomap.languages import language_of
from mendline.services.repomap.outline import Outline, parse
from mendline.services.repomap.skips import Skip, read_small, text_to_index
from mendline.values.cores import usable_cores
from mendline.values.tree import Blob, Tree

_FILES_PER_WORKER = 150
_MOST_WORKERS = 16
_SKIPS = {f"!{skip.name}".encode(): skip for skip in Skip}
_SKIP_ENTRIES = {skip: entry for entry, skip in _SKIPS.items()}
_LONGEST_SKIP = max(map(len, _SKIPS))

_Made = dict[str, tuple[bytes, bool]]
"""For each path: its entry, and whether the entry may be cached under the file's blob id."""


class Part(StrEnum):
    """The kinds of entry that a file has."""

    UNPARSED = "unparsed"
    """An empty outline, which only tells that the file is not skipped."""
    OUTLINE = "outline"
    TERMS = "terms"


def entries(tree: Tree, paths: Iterable[str], part: Part) -> dict[str, bytes | Skip]:
    """The packed `Outline` or `FileTerms` of each path, or why it has none."""
    keys = {path: _key(path, tree.files[path], part) for path in paths}
    known = load_cached(list(keys.values()))
    found = {path: known[key] for path, key in keys.items() if key in known}
    if missing := [path for path in keys if path not in found]:
        made = _make_on_all_cores(_only(tree, missing), part)
        if lasting := {keys[path]: entry for path, (entry, lasts) in made.items() if lasts}:
            save_cached(lasting)
        found |= {path: entry for path, (entry, _) in made.items()}
    return {path: _or_skip(found[path]) for path in keys}


def _or_skip(entry: bytes) -> bytes | Skip:
    return _SKIPS.get(entry, entry) if len(entry) <= _LONGEST_SKIP else entry


def _key(path: str, blob_id: str, part: Part) -> str:
    language = language_of(path)
    return f"{part} {language.name if language else 'text'} {blob_id}"


def _only(tree: Tree, paths: list[str]) -> Tree:
    overlay = {path: tree.overlay[path] for path in paths if path in tree.overlay}
    return replace(tree, files={path: tree.files[path] for path in paths}, overlay=overlay)


def _make_on_all_cores(tree: Tree, part: Part) -> _Made:
    count = min(usable_cores(), _MOST_WORKERS, len(tree.files) // _FILES_PER_WORKER)
    if count < 2:
        return _make(tree, part)
    # Sorted by suffix, so that each share gets as much source code as the others.
    paths = sorted(tree.files, key=lambda path: (path.rpartition(".")[2], tree.files[path]))
    own, *others = (_only(tree, paths[start::count]) for start in range(count))
    with ThreadPoolExecutor(len(others)) as pool:
        shares = [pool.submit(_make_in_worker, share, part) for share in others]
        made = _make(own, part)
        for share in shares:
            made |= share.result()
    return made


def _make_in_worker(tree: Tree, part: Part) -> _Made:
    """Runs this module in a fresh interpreter.

    Forking is unsafe in a process with threads, and `multiprocessing` would import the caller's script again.
    """
    # -P keeps the working folder, which may be the user's repository, off the worker's import path.
    command = [sys.executable, "-P", "-m", __name__, part]
    try:
        done = subprocess.run(command, input=pickle.dumps(tree), capture_output=True, check=True)
        made: _Made = pickle.loads(done.stdout)
    except (OSError, subprocess.CalledProcessError, pickle.UnpicklingError):
        return _make(tree, part)
    return made


def _make(tree: Tree, part: Part) -> _Made:
    outlines = entries(tree, tree.files, Part.OUTLINE) if part is Part.TERMS else {}
    made = {}
    for path, blob_id in tree.files.items():
        blob = read_small(tree, path)
        if isinstance(blob, Skip):
            made[path] = (_SKIP_ENTRIES[blob], False)
        else:
            # A file that was edited after the tree was taken must not be stored under the id that it had then.
            unchanged = blob.id == blob_id or Blob(blob.data.replace(b"\r\n", b"\n")).id == blob_id
            made[path] = (_entry(path, blob.data, part, outlines.get(path)), unchanged)
    return made


def _entry(path: str, data: bytes, part: Part, outline: bytes | Skip | None) -> bytes:
    """Terms need the `outline`."""
    text = outline if isinstance(outline, Skip) else text_to_index(data)
    if isinstance(text, Skip):
        return _SKIP_ENTRIES[text]
    if isinstance(outline, bytes):
        return file_terms(text, Outline.unpack(path, outline)).pack()
    language = language_of(path) if part is Part.OUTLINE else None
    return (parse(path, text, language) if language else Outline()).pack()


if __name__ == "__main__":
    gc.set_threshold(50_000)  # as in the command itself
    pickle.dump(_make(pickle.load(sys.stdin.buffer), Part(sys.argv[1])), sys.stdout.buffer)
