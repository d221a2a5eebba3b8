"""Test runs on disk: in the task's folder, so that it resumes, and in the user's cache, so that tasks share them."""

import hashlib
import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from mendline.services.store.files import cache_folder, read_if_present, write_atomic
from mendline.services.store.task import TaskFolder
from mendline.values.errors import SetupError
from mendline.values.results import Ending, TestRun


def from_task(folder: TaskFolder, key: str, limit: float) -> TestRun | None:
    return _load(folder.read(_name(key, limit))) or _load(folder.read(_name(key)))


def to_task(folder: TaskFolder, key: str, limit: float, run: TestRun) -> None:
    """A time-out says nothing about a run that is given longer."""
    folder.write(_name(key, limit if run.ending is Ending.TIMED_OUT else None), _dump(run))


def through_cache(key: str, produce: Callable[[], TestRun]) -> TestRun:
    """Of all threads and processes that want this key, one produces it and the others wait.

    Only complete runs are kept, since a crash may be the machine's. A cache that cannot be used is done without.
    """
    with ExitStack() as held:
        entry = None
        with suppress(OSError, SetupError):
            entry = cache_folder("test-runs") / key[:2] / f"{key}.json"
            entry.parent.mkdir(exist_ok=True)
            held.enter_context(FileLock(entry.with_suffix(".lock")))
            if run := _load(read_if_present(entry)):
                return run
        run = produce()
        if entry and run.ending is Ending.COMPLETE:
            with suppress(SetupError):
                write_atomic(entry, _dump(run))
        return run


def _name(key: str, limit: float | None = None) -> str:
    return f"test-runs/{key}.json" if limit is None else f"test-runs/{key}-within-{limit:g}s.json"


@cache
def _adapter() -> TypeAdapter[TestRun]:
    return TypeAdapter(TestRun)


def _dump(run: TestRun) -> bytes:
    """A checksum leads, because a damaged entry that still parses could turn a failure into a pass."""
    body = json.dumps(_adapter().dump_python(run, exclude_defaults=True)).encode()
    return b'{"sha256": "%s", "run":\n%s\n}' % (hashlib.sha256(body).hexdigest().encode(), body)


def _load(data: bytes | None) -> TestRun | None:
    head, _, rest = (data or b"").partition(b"\n")
    body = rest.removesuffix(b"\n}")
    if hashlib.sha256(body).hexdigest().encode() not in head:
        return None
    try:
        return _adapter().validate_json(body)
    except ValidationError:
        return None
