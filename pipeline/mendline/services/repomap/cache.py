"""The map's cache on disk: one SQLite file that any number of processes use.

It only saves time, so it never fails a command: a damaged entry is a miss, a damaged file is replaced, and a cache
that cannot be opened or written is left unused.
"""

import hashlib
import sqlite3
import sys
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from mendline.services.store.files import cache_folder
from mendline.values.errors import SetupError

LARGEST_CACHE = 2**30
_IDLE_SECONDS = 14 * 24 * 3600
_KEYS_PER_QUERY = 900
_BUSY_SECONDS = 20
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_ENTRY_MAKERS = ("bm25.py", "index.py", "languages.py", "outline.py", "skips.py")


def load_cached(keys: Sequence[str]) -> dict[str, bytes]:
    found = {}
    with _ignoring_failures(), _database() as database:
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            query = f"SELECT key, crc, data FROM entries WHERE key IN ({','.join('?' * len(some))})"
            for key, crc, data in database.execute(query, some):
                if isinstance(data, bytes) and crc == _checksum(key, data):
                    found[key] = data
    return found


def save_cached(entries: Mapping[str, bytes]) -> None:
    rows = ((key, _checksum(key, data), data) for key, data in entries.items())
    with _ignoring_failures(), _database() as database, database:
        database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
        _make_room(database)


def _make_room(database: sqlite3.Connection) -> None:
    """Drops the older half of a cache that is past its limit, and other versions' caches that have long been idle."""
    pragmas = ("page_count", "freelist_count", "page_size")
    pages, free, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas)
    if (pages - free) * size > LARGEST_CACHE:
        database.execute("DELETE FROM entries WHERE rowid < (SELECT (min(rowid) + max(rowid)) / 2 FROM entries)")
    own = _file()
    for file in own.parent.glob("*.sqlite"):
        with suppress(OSError):
            if file != own and time.time() - file.stat().st_mtime > _IDLE_SECONDS:
                file.unlink()


def _checksum(key: str, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key.encode()))


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(_file(), timeout=_BUSY_SECONDS)) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, crc INTEGER, data BLOB)")
        yield database


@contextmanager
def _ignoring_failures() -> Iterator[None]:
    """Swallows any failure of the cache, and deletes a damaged file so that the next use starts a new one."""
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            with suppress(OSError):
                _file().unlink()
    except (OSError, SetupError):
        pass


def _file() -> Path:
    return cache_folder("index") / f"{_format()}.sqlite"


@cache
def _format() -> str:
    """A hash of the code and queries that make entries, so that entries made by other code are never read."""
    return f"{sys.implementation.cache_tag}-{source_digest(*_ENTRY_MAKERS, 'queries/*.scm')}"


def source_digest(*patterns: str) -> str:
    """A hash of these files of this package."""
    files = (file for pattern in patterns for file in sorted(Path(__file__).parent.glob(pattern)))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
