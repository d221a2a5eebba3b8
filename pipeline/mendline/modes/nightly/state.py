"""What nightly remembers from night to night, and when that lets it skip a cause.

The records are a stored format, so fields are only ever added. Every decision here rests on ranking alone: a winner
that was rejected is treated like one that was accepted.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from mendline.modes.nightly.causes import Blame, Breakage, Cause, signature
from mendline.modes.nightly.failures import Rerunner, Unsteady
from mendline.services.dependencies.ranges import Edit
from mendline.services.git.commits import is_ancestor
from mendline.services.git.diffs import DiffError, apply_diff
from mendline.services.git.snapshot import RUN_MARKER
from mendline.services.runners.compare import result_for
from mendline.services.store.files import (
    folder_name,
    ignore_in_git,
    json_bytes,
    read_if_present,
    state_folder,
    write_atomic,
    writing,
)
from mendline.services.store.manifest import added_but_unused
from mendline.values.errors import UsageError
from mendline.values.formats import digest, json_object
from mendline.values.receipt import CandidateRecord, FailureKind, Fate, Receipt, Record, Verdict
from mendline.values.results import Outcome, TestResult, file_of
from mendline.values.settings import Settings, Trait, settings_with
from mendline.values.task import Origin
from mendline.values.text import some
from mendline.values.tree import Tree

STATE_FORMAT = 1
_COPIES = ("state.json", "state.copy.json")
_ATTEMPTS_KEPT = 6
_SUSPECTS_WATCHED = 3


class Green(Record):
    """The last run in which nothing failed for a reason in the code or the environment."""

    commit: str
    packages: dict[str, str]
    test_command: str
    checks: tuple[str, ...] = ()


class Attempt(Record):
    """A candidate that failed in ranking."""

    patch: str
    reason: str


class Tried(Record):
    """A cause that went through the workflow."""

    signatures: tuple[str, ...]
    shown: tuple[str, ...]
    watched: dict[str, str | None]
    """The blob ids of the files that the outcome rests on."""
    search: str
    """A digest of the settings that decide which patches can be found."""
    attempts: tuple[Attempt, ...] = ()
    receipt: Receipt
    """For the user and for `publish`. Its acceptance results reach no prompt and no ranking."""
    upgrade: bool = False
    """It was found by `--upgrade`, so an ordinary night says nothing about it."""


class ProposedBound(Record):
    """A bound that a night's patch added. Once the project holds its text, later nights try to lift it."""

    first_bad: str
    edits: tuple[Edit, ...]
    still_needed: str = ""
    """A digest of the code and the newest release with which lifting it last failed."""


class Memory(BaseModel):
    """The content of `state.json`."""

    format: int = STATE_FORMAT
    green: Green | None = None
    unsteady: dict[str, Unsteady] = {}
    """By test id."""
    tried: dict[str, Tried] = {}
    """By the cause's fingerprint."""
    bounds: dict[str, ProposedBound] = {}
    """By package."""


@dataclass(frozen=True)
class State:
    """An open state folder."""

    folder: Path
    memory: Memory
    damage: str | None
    """What the user should be told about a file that could not be read."""

    def save(self) -> None:
        data = json_bytes(self.memory.model_dump(mode="json"), indent=1)
        for name in _COPIES:
            write_atomic(self.folder / name, data)


def default_state(root: Path) -> Path:
    return state_folder() / "nightly" / folder_name(f"{root.name}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:8]}")


@contextmanager
def open_state(folder: Path) -> Iterator[State]:
    """Locks and reads the state folder, creating it if need be."""
    folder = folder.absolute()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give --state a folder.")
    lock = FileLock(folder / "state.lock", blocking=False, thread_local=False)
    with writing(folder):
        if not folder.exists():
            # It holds receipts, which name sealed tests, so like a run folder it must stay out of every tree.
            ignore_in_git(folder)
            (folder / RUN_MARKER).touch()
        try:
            lock.acquire()
        except Timeout:
            raise UsageError(f"Another nightly is using {folder}. Wait for it, or give another --state.") from None
    try:
        yield _read_state(folder)
    finally:
        lock.release()


def to_remember(
    cause: Cause, receipt: Receipt, shown: Sequence[str], today: Tree, settings: Settings, last: Tried | None
) -> Tried | None:
    """What the state keeps of a repair. None if an error or a cap cut the repair short."""
    if not receipt.ranking_verdict or (receipt.capped and receipt.ranking_verdict is not Verdict.PLAUSIBLE):
        return None
    suspects = [] if receipt.patch else [file.path for file in receipt.suspects.files[:_SUSPECTS_WATCHED]]
    attempts = dict.fromkeys([*(last.attempts if last else ()), *filter(None, map(_attempt, receipt.candidates))])
    return Tried(
        signatures=tuple(sorted(map(signature, cause.failures))),
        shown=tuple(shown),
        watched={path: today.files.get(path) for path in (*receipt.changed, *suspects, *map(file_of, shown))},
        search=_search_digest(settings),
        attempts=tuple(attempts)[-_ATTEMPTS_KEPT:],
        receipt=receipt,
    )


def unchanged_tries(
    tried: Mapping[str, Tried], failures: Sequence[TestResult], today: Tree, settings: Settings, rerunner: Rerunner
) -> dict[str, Tried]:
    """The earlier tries whose failures, settings and code are unchanged, so that a new try would only repeat them."""
    signatures = set(map(signature, failures))
    return {
        fingerprint: each
        for fingerprint, each in tried.items()
        if signatures.issuperset(each.signatures)
        and (each.search == _search_digest(settings) or _fixed_forward(each.receipt))
        and _is_valid_today(each, today, rerunner)
    }


def remembered_causes(
    unchanged: Mapping[str, Tried], failures: Sequence[TestResult], today: Tree, rerunner: Rerunner
) -> Iterator[Cause]:
    """Rebuilds the causes whose culprit or release is on record, which spares a second search."""
    for each in unchanged.values():
        record = each.receipt.cause
        own = tuple(failure for failure in failures if signature(failure) in each.signatures)
        if record and record.culprit and record.good and is_ancestor(today.root, record.culprit, today.head):
            blame = Blame(record.good, record.culprit, record.culprit_subject or "", runs=0)
            check = own[0].id if own[0].id in rerunner.checks else None
            yield Cause(FailureKind.REAL, own, record.explanation, blame, check)
        elif record and record.releases and not record.culprit:
            yield Cause(record.kind, own, record.explanation, breakage=Breakage({}, (), record.releases))


def already_tried(cause: Cause, tried: Tried) -> Receipt:
    """The `skipped` receipt of a cause that an earlier night tried."""
    earlier = tried.receipt
    record = earlier.cause or cause.record
    what = "already proposed a fix" if earlier.verdict and not earlier.verdict.exit_code else "already tried it"
    return Receipt(
        task_id=cause.task_id,
        title=earlier.title,
        verdict=Verdict.SKIPPED,
        summary=f"The failure is unchanged, and an earlier night {what} ({earlier.verdict}). Use --retry to try again.",
        patch=earlier.patch,
        changed=earlier.changed,
        base=earlier.base,
        cause=record.model_copy(update={"earlier_verdict": earlier.verdict, "bisect_runs": cause.record.bisect_runs}),
    )


def _read_state(folder: Path) -> State:
    damaged = None
    for file in (folder / name for name in _COPIES):
        if (data := read_if_present(file)) is None:
            continue
        fields = json_object(data) or {}
        if isinstance(version := fields.get("format"), int) and version > STATE_FORMAT:
            raise UsageError(f"{file} was written by a newer Mendline. Upgrade Mendline, or give another --state.")
        try:
            if version == STATE_FORMAT:
                return State(folder, Memory.model_validate(fields), damaged and f"{damaged} Its copy is used.")
        except ValidationError:
            pass
        write_atomic(file.with_suffix(".damaged"), data)
        damaged = damaged or f"{file} is damaged, and is kept as {file.with_suffix('.damaged').name}."
    return State(folder, Memory(), damaged and f"{damaged} This night starts with no memory.")


def _is_valid_today(tried: Tried, today: Tree, rerunner: Rerunner) -> bool:
    if all(today.files.get(path) == id for path, id in tried.watched.items()):
        return True
    if not tried.receipt.patch:
        return False
    try:
        patched = today.changed(apply_diff(tried.receipt.patch.encode(), today).overlay)
    except DiffError:
        return False
    run = rerunner.run(patched, tried.shown, "the earlier patch on today's code")
    return all(result_for(test, run).outcome is Outcome.PASSED for test in tried.shown)


def _fixed_forward(receipt: Receipt) -> bool:
    forward = any(each.fate is Fate.WINNER and each.origin is Origin.GENERATED for each in receipt.candidates)
    return forward and receipt.ranking_verdict is Verdict.PLAUSIBLE


def _attempt(candidate: CandidateRecord) -> Attempt | None:
    if not candidate.patch or candidate.origin is not Origin.GENERATED:
        return None
    if candidate.broke:
        return Attempt(patch=candidate.patch, reason=f"breaks {some(candidate.broke)}")
    failed = candidate.fate in (Fate.NOT_FIXED, Fate.GUARDED, Fate.DEMOTED)
    return Attempt(patch=candidate.patch, reason=candidate.reason) if failed else None


def _search_digest(settings: Settings) -> str:
    return digest(settings.model_dump(mode="json", include=settings_with(Trait.SEARCH) - added_but_unused(settings)))
