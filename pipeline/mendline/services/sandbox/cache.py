"""Folders in Mendline's cache that are filled once, shared by all threads and processes, and cleared when old.

An entry counts only once it holds its record, which is written last and removed first. So whatever a kill leaves
behind is never used. Whoever uses an entry holds a shared lock on it, and clearing needs the exclusive one.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from mendline.services.sandbox.processes import StopSignal
from mendline.services.sandbox.workspace import remove_folder
from mendline.values.errors import DiskError
from mendline.values.formats import digest

KEPT_ENTRIES = 40
KEPT_SECONDS = 30 * 24 * 3600
RECENT_SECONDS = 600
"""A task holds no lock between two of its jobs, so an entry that was used this recently stays too."""

_RECORD = "record.json"
Record = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    folder: Path
    record: Record
    is_new: bool


@contextmanager
def cached(kind: str, identity: tuple[object, ...], fill: Callable[[Path], Record]) -> Iterator[Entry]:
    """The entry for `identity`, which stays until the block ends. If it is missing, `fill` gets its empty folder."""
    folder = user_cache_path("mendline").resolve() / kind / digest(*identity)
    with ExitStack() as held:
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(_lock(folder.with_suffix(".use"), shared=True))
            entry = _read(folder) or _fill(folder, fill)
            os.utime(folder.with_suffix(".use"))
            if entry.is_new:
                _clear_old(folder.parent)
        except OSError as error:
            remedy = "Free some space, or set XDG_CACHE_HOME to another folder."
            raise DiskError(f"Mendline cannot write its cache at {folder.parent} ({error}). {remedy}") from None
        yield entry


def _read(folder: Path) -> Entry | None:
    with suppress(FileNotFoundError, ValueError):
        return Entry(folder, json.loads((folder / _RECORD).read_bytes()), is_new=False)
    return None


def _fill(folder: Path, fill: Callable[[Path], Record]) -> Entry:
    """Fills the folder where it will stay, because what is built there may hold its own path."""
    with _lock(folder.with_suffix(".fill"), shared=False):
        if entry := _read(folder):
            return entry
        _remove(folder)
        folder.mkdir()
        try:
            record = fill(folder)
            (folder / _RECORD).write_text(json.dumps(record))  # a torn record does not parse
        except BaseException:
            _remove(folder)
            raise
        return Entry(folder, record, is_new=True)


def _remove(folder: Path) -> None:
    if folder.exists():
        (folder / _RECORD).unlink(missing_ok=True)
        remove_folder(folder)


def _clear_old(entries: Path) -> None:
    ages = {}
    for lock in entries.glob("*.use"):
        with suppress(FileNotFoundError):
            ages[lock] = time.time() - lock.stat().st_mtime
    whole = [lock for lock in sorted(ages, key=ages.__getitem__) if (lock.with_suffix("") / _RECORD).exists()]
    for lock, age in ages.items():
        if age > RECENT_SECONDS and (age > KEPT_SECONDS or lock not in whole[:KEPT_ENTRIES]):
            with suppress(BlockingIOError), _lock(lock, shared=False, wait=False):
                _remove(lock.with_suffix(""))
                lock.with_suffix(".fill").unlink(missing_ok=True)
                lock.unlink()


@contextmanager
def _lock(path: Path, shared: bool, wait: bool = True) -> Iterator[None]:
    """Waits in short sleeps, so that Ctrl-C reaches a thread that waits for another's build."""
    import fcntl  # Windows lacks it, and can import this module

    stop = StopSignal()
    while True:
        with path.open("a") as file:
            try:
                fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                if not wait:
                    raise
            else:
                if os.fstat(file.fileno()).st_nlink:  # else the entry was cleared, lock and all, since the open
                    yield
                    return
        stop.check()
        time.sleep(0.05)
