"""Run folders: opening one to work in, and reading one back."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from mendline.services.git.snapshot import RUN_MARKER
from mendline.services.store.files import (
    folder_name,
    hashed_name,
    ignore_in_git,
    json_bytes,
    read_if_present,
    write_atomic,
    writing,
)
from mendline.services.store.manifest import Manifest, changes, describe_run
from mendline.services.store.model_names import REQUESTS_FILE, RESULTS_FILE, reply_folders
from mendline.services.store.task import TaskFolder
from mendline.values.errors import UsageError
from mendline.values.formats import json_object
from mendline.values.receipt import FORMAT_VERSION, Receipt, Verdict
from mendline.values.settings import Settings
from mendline.values.steps import Request

_MANIFEST = "run.json"
_TASK_ID = "task.json"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._tasks = {task.task_id: task for task in _task_folders(path)}
        self._taken = {entry.name.lower() for entry in path.glob("*")}
        self._lock = threading.Lock()

    @property
    def tasks(self) -> list[TaskFolder]:
        """Those of earlier processes too."""
        with self._lock:
            return list(self._tasks.values())

    def task(self, task_id: str) -> TaskFolder:
        with self._lock:
            if task_id not in self._tasks:
                name = folder_name(task_id)
                folder = TaskFolder(self.path / (hashed_name(task_id) if self._is_taken(name) else name), task_id)
                folder.write(_TASK_ID, json_bytes({"task_id": task_id}))
                self._taken.add(folder.path.name.lower())
                self._tasks[task_id] = folder
            return self._tasks[task_id]

    def write(self, name: str, data: bytes) -> None:
        write_atomic(self.path / name, data)

    def _is_taken(self, name: str) -> bool:
        """A kill between making a task's folder and naming its owner leaves a folder that is still free."""
        place = self.path / name
        abandoned = place.is_dir() and all(entry.suffix == ".tmp" for entry in place.iterdir())
        return name.lower() in self._taken and not abandoned


@dataclass(frozen=True)
class StoredRun:
    path: Path
    mode: str
    settings: Mapping[str, object]
    tasks: list[TaskFolder]

    @cached_property
    def receipts(self) -> list[Receipt]:
        return [receipt for task in self.tasks if (receipt := task.receipt())]


@contextmanager
def open_run(path: Path, settings: Settings, mode: str, prompts: Mapping[str, str] = {}) -> Iterator[RunFolder]:
    """Start a run or continue it, and keep other processes out meanwhile. `prompts` holds the templates' hashes."""
    path = path.absolute()
    lock = FileLock(path / ".lock", blocking=False, thread_local=False)
    with writing(path):
        _check_place(path, settings)
        path.mkdir(parents=True, exist_ok=True)
        (path / RUN_MARKER).touch()
        try:
            lock.acquire()
        except Timeout:
            raise UsageError(f"Another Mendline process is using {path}. Wait for it, or give another --out.") from None
    try:
        ignore_in_git(path)
        run, manifest = RunFolder(path), describe_run(settings, mode, prompts)
        if (path / _MANIFEST).exists():
            _check_continues(run, _read_manifest(path), manifest)
        run.write(_MANIFEST, json_bytes(manifest.model_dump(), indent=2) + b"\n")
        yield run
    finally:
        lock.release()


def read_run(path: Path) -> StoredRun:
    """Takes no lock, so a run can be read while it is going."""
    if read_if_present(path / _MANIFEST) is None:
        above = path.absolute().parent
        remedy = f"Give {above}" if (above / RUN_MARKER).exists() else "Give the folder that a command wrote to (--out)"
        raise UsageError(f"{path} is not a run folder: it has no {_MANIFEST}. {remedy}.")
    manifest = _read_manifest(path)
    return StoredRun(path, manifest.mode, manifest.settings, _task_folders(path))


def _check_place(path: Path, settings: Settings) -> None:
    if file := next((place for place in (path, *path.parents) if place.exists() and not place.is_dir()), None):
        raise UsageError(f"{file} is a file. Give --out a new or empty folder.")
    if path.exists() and not (path / RUN_MARKER).exists() and not _holds_only_replies(path.resolve(), settings):
        raise UsageError(f"{path} holds other files and is not a run folder. Give --out a new or empty folder.")


def _holds_only_replies(path: Path, settings: Settings) -> bool:
    folders = [folder.resolve() for folder in reply_folders(settings)]
    allowed = {folder.relative_to(path).parts[0] for folder in folders if path in folder.parents}
    if path in folders:
        allowed |= {REQUESTS_FILE, RESULTS_FILE, *Request}
    return all(entry.name in allowed for entry in path.iterdir())


def _check_continues(run: RunFolder, before: Manifest, now: Manifest) -> None:
    if before.mode != now.mode:
        raise UsageError(f"{run.path} holds a `{before.mode}` run, not a `{now.mode}` run. Give another --out.")
    if (changed := changes(before, now)) and any(map(_has_results, run.tasks)):
        raise UsageError(
            f"{run.path} was started with other settings: {'; '.join(changed)}. "
            "Change them back to continue it, or give another --out (--reuse borrows this run's replies)."
        )


def _has_results(task: TaskFolder) -> bool:
    """A run that only met errors has nothing to mix, and a changed setting is the usual cure."""
    receipt = task.receipt()
    return bool(task.replies.records()) or (receipt is not None and receipt.verdict is not Verdict.ERROR)


def _read_manifest(path: Path) -> Manifest:
    fields = json_object(read_if_present(path / _MANIFEST)) or {}
    if isinstance(version := fields.get("format"), int) and version > FORMAT_VERSION:
        raise UsageError(f"{path} was written by a newer Mendline (format {version}). Upgrade Mendline to use it.")
    try:
        return Manifest.model_validate(fields)
    except ValidationError:
        raise UsageError(f"{path / _MANIFEST} is damaged. Restore it, or use another run folder.") from None


def _task_folders(path: Path) -> list[TaskFolder]:
    owners = {file.parent: json_object(read_if_present(file)) or {} for file in path.glob(f"*/{_TASK_ID}")}
    tasks = (TaskFolder(place, str(owner["task_id"])) for place, owner in owners.items() if "task_id" in owner)
    return sorted(tasks, key=lambda task: task.task_id)
