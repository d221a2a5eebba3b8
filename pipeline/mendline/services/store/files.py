"""Where Mendline keeps files, and how it writes them so that a kill or a full disk never leaves half a record."""

import errno
import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from mendline.values.errors import DiskError

_SAFE = re.compile(r"[A-Za-z0-9_]([A-Za-z0-9_.-]{0,98}[A-Za-z0-9_-])?")
# The files that lie beside the tasks in a run folder, and the devices of Windows.
_RESERVED = re.compile(r".*\.(jsonl?|md|html|csv)|(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write into a line that the user can act on."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskError(f"The disk is full at {path}. Free some space and run the same command again.") from error
        reason = error.strerror or error
        raise DiskError(f"Cannot write {path}: {reason}. Fix that and run the same command again.") from error


def write_atomic(path: Path, data: bytes) -> None:
    """Readers see the old content or the new, never a part. Missing folders are made."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(data)
            draft.replace(path)
        except BaseException:
            with suppress(OSError):
                draft.unlink()
            raise


def append_line(path: Path, line: bytes) -> None:
    """Starts on a new line if the last writer was killed in the middle of its own."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    file.write(b"\n")
            file.write(line + b"\n")


def remove_file(path: Path) -> None:
    with writing(path):
        path.unlink(missing_ok=True)


def read_if_present(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except OSError as error:
        raise DiskError(f"Cannot read {path}: {error.strerror}. Fix that and run the same command again.") from error


def text_bytes(text: str) -> bytes:
    """UTF-8, with an escape for each lone surrogate, as an undecodable file name leaves them."""
    return text.encode(errors="backslashreplace")


def json_bytes(value: object, indent: int | None = None) -> bytes:
    return text_bytes(json.dumps(value, indent=indent, ensure_ascii=False, default=str))


def cache_folder(name: str) -> Path:
    return _made(platformdirs.user_cache_path("mendline", appauthor=False) / name)


def state_folder() -> Path:
    return _made(platformdirs.user_state_path("mendline", appauthor=False))


def default_run_folder(name: str) -> Path:
    """The run folder itself is left for `open_run` to make."""
    runs = Path.cwd() / ".mendline"
    ignore_in_git(runs)
    return runs / folder_name(name)


def ignore_in_git(folder: Path) -> None:
    if not (folder / ".gitignore").exists():
        write_atomic(folder / ".gitignore", b"*\n")


def _made(folder: Path) -> Path:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def folder_name(id: str) -> str:
    """The id itself where that is safe."""
    return id if _SAFE.fullmatch(id) and not _RESERVED.fullmatch(id) else hashed_name(id)


def hashed_name(id: str) -> str:
    """A name that no other id gets, whatever the file system makes of letter case. No safe id holds a `+`."""
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", id)[:48].strip("-") or "task"
    return f"{readable}+{hashlib.sha256(text_bytes(id)).hexdigest()[:12]}"
