"""Mines a history: takes each change through the checks, cheapest first, and makes a row of each that passes them."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from mendline.modes.mine.clone import Clone
from mendline.modes.mine.drops import Dropped, Reason
from mendline.modes.mine.history import Change, read_changes
from mendline.modes.mine.lists import Lists, find_lists
from mendline.modes.mine.rows import Mark, Row
from mendline.modes.mine.split import Split, split_change
from mendline.modes.mine.statements import Export, GitHubTracker, Source, Tracker, find_statement
from mendline.modes.mine.unstated import Needs, find_needs
from mendline.services.environments.attempts import Attempts
from mendline.services.git.clones import copy_commit
from mendline.services.git.git import resolve_commit
from mendline.services.git.patches import changed_lines, render_diff
from mendline.services.git.snapshot import snapshot
from mendline.services.github.client import connect
from mendline.services.runners.registry import choose_runner
from mendline.services.sandbox.processes import job_threads
from mendline.services.store.files import cache_folder, folder_name
from mendline.services.store.task import TaskFolder
from mendline.services.store.trace import Trace
from mendline.stages.preflight.check import preflight
from mendline.stages.preflight.plan import describe_project
from mendline.values.errors import SetupError, TransientError, UsageError
from mendline.values.events import Listener
from mendline.values.formats import digest
from mendline.values.receipt import Record
from mendline.values.settings import Settings
from mendline.values.tree import Tree
from mendline.version import __version__

_RESULT = "result.json"
_IN_ROWS = ("test_cmd", "runner", "timeout", "image")
_AFFECT_RESULTS = (*_IN_ROWS, "python", "setup_cmd", "no_setup", "allow_package", "env", "sandbox", "memory_mb")


@dataclass(frozen=True)
class Request:
    clone: Clone
    settings: Settings
    out: Path
    since: datetime | None = None
    limit: int | None = None
    commits: Sequence[str] = ()
    """If any are given, only the changes that hold them are mined."""
    issues: str | None = None
    github: bool = True


@dataclass(frozen=True)
class Outcome:
    """What became of one change: a row, or the reason that it gives none."""

    change: Change
    row: Row | None = None
    reason: Reason | None = None
    detail: str = ""
    logs: Path | None = None
    """Set if its tests were tried."""
    stored: bool = False
    """An earlier command ran them."""


@dataclass(frozen=True)
class Mined:
    outcomes: Sequence[Outcome]
    """Newest first."""
    unread: int
    """The changes that lie beyond the limit."""

    @property
    def rows(self) -> list[Row]:
        return [outcome.row for outcome in self.outcomes if outcome.row]

    @property
    def dropped(self) -> dict[Reason, int]:
        counts = Counter(outcome.reason for outcome in self.outcomes)
        return {reason: counts[reason] for reason in Reason if counts[reason]}


@dataclass(frozen=True)
class Progress:
    """Whom to tell what happens."""

    on_outcome: Callable[[Outcome, int], None] = lambda outcome, total: None
    on_event: Listener | None = None
    notify: Callable[[str], None] = lambda message: None


class _Result(Record):
    """What running a change's tests showed. It is stored, so that a later command does not run them again."""

    lists: Lists | None = None
    needs: Needs = Needs()
    reason: Reason | None = None
    detail: str = ""


def mine(request: Request, progress: Progress) -> Mined:
    changes = _chosen_changes(request)
    with _tracker(request, progress) as tracker, _checkout(request.clone, request.clone.head) as head:
        outcomes = _Miner(request, progress, tracker, head).mine(changes)
    return Mined(outcomes, len(changes) - len(outcomes))


def _chosen_changes(request: Request) -> list[Change]:
    clone = request.clone
    wanted = {resolve_commit(clone.root, name): name for name in request.commits}
    changes = read_changes(clone.root, clone.head, request.since)
    holders = {commit.id: change for change in changes for commit in change.commits}
    for id in sorted(wanted.keys() - holders.keys()):
        raise UsageError(f"--commit {wanted[id]} is in no change of HEAD's history. Check it, and any --since.")
    return [change for change in changes if not wanted or any(holders[id] is change for id in wanted)]


class _Miner:
    def __init__(self, request: Request, progress: Progress, tracker: Tracker, head: Tree) -> None:
        self._request = request
        self._progress = progress
        self._tracker = tracker
        self._head = head
        settings = request.settings
        self._runner = choose_runner(describe_project(head, settings, "python", has_pytest=True), settings.test_cmd)
        self._slots = threading.Semaphore(settings.workers)
        self._builds = Attempts()
        self._seen: set[str] = set()

    def mine(self, changes: Sequence[Change]) -> list[Outcome]:
        """No more changes are under way than tasks are lacking, so a limit gives the newest and wastes no run."""
        limit, workers = self._request.limit or len(changes), self._request.settings.workers
        outcomes: dict[str, Outcome] = {}
        running: set[Future[Outcome]] = set()

        def finish(outcome: Outcome) -> None:
            nonlocal limit
            outcomes[outcome.change.last.id] = outcome
            limit -= bool(outcome.row)
            self._progress.on_outcome(outcome, len(changes))

        def wait_for_one() -> None:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                running.remove(future)
                finish(future.result())

        with job_threads(workers) as threads:
            for change in changes:
                while running and len(running) >= min(workers, limit):
                    wait_for_one()
                if not limit:
                    break
                try:
                    running.add(threads.submit(self._try, change, self._screened(change)))
                except Dropped as dropped:
                    finish(Outcome(change, reason=dropped.reason, detail=dropped.detail))
            while running:
                wait_for_one()
        return [outcomes[change.last.id] for change in changes if change.last.id in outcomes]

    def _screened(self, change: Change) -> Split:
        root, most_lines = self._request.clone.root, self._request.settings.max_changed_lines
        split = split_change(root, change, self._head, self._runner.inline_tests, most_lines)
        # A cherry-pick, or a fix that lands again after a revert, changes the same lines.
        if (key := digest(changed_lines(split.source) or render_diff(split.source))) in self._seen:
            raise Dropped(Reason.DUPLICATE)
        self._seen.add(key)
        return split

    def _try(self, change: Change, split: Split) -> Outcome:
        clone, settings = self._request.clone, self._request.settings
        chosen = [getattr(settings, name) for name in _AFFECT_RESULTS]
        key = digest(__version__, change.base, render_diff(split.patch), render_diff(split.tests), chosen)
        id = f"{clone.repository.replace('/', '__')}-{change.last.id[:10]}"
        folder = TaskFolder(cache_folder("mined") / f"{change.last.id[:10]}-{key[:12]}", id)
        stored = None
        with suppress(ValidationError):
            stored = _Result.model_validate_json(folder.read(_RESULT) or b"")
        result = stored or self._run(change, split, folder)
        row = self._row(id, change, split, result.lists, result.needs) if result.lists else None
        return Outcome(change, row, result.reason, result.detail, folder.path, stored=bool(stored))

    def _run(self, change: Change, split: Split, folder: TaskFolder) -> _Result:
        """A failure to set up is not stored: the user may mend the machine."""
        trace = Trace(folder, self._progress.on_event)
        try:
            with _checkout(self._request.clone, change.base or "") as base:
                executor = preflight(base, self._request.settings, folder, trace, self._slots, builds=self._builds)
                lists = find_lists(base, split, executor)
                result = _Result(lists=lists, needs=find_needs(base, split, lists.failures))
        except Dropped as dropped:
            result = _Result(reason=dropped.reason, detail=dropped.detail)
        except TransientError:
            raise
        except (SetupError, UsageError) as error:
            return _Result(reason=Reason.NO_ENVIRONMENT, detail=str(error))
        folder.write(_RESULT, result.model_dump_json().encode())
        return result

    def _row(self, id: str, change: Change, split: Split, lists: Lists, needs: Needs) -> Row:
        clone, settings = self._request.clone, self._request.settings
        statement = find_statement(change, split, clone.repository, self._tracker)
        unstated = needs.unstated(statement.text)
        marks = {
            Mark.COMMIT_MESSAGE: statement.source is Source.COMMIT,
            Mark.WRITTEN_REPORT: statement.source is Source.WRITTEN,
            Mark.UNSTATED_NAME: bool(unstated.names),
            Mark.UNSTATED_MESSAGE: bool(unstated.phrases),
        }
        return Row(
            instance_id=id,
            repo=clone.repository,
            base_commit=change.base or "",
            created_at=change.last.date.isoformat(),
            problem_statement=statement.text,
            patch=render_diff(split.patch),
            test_patch=render_diff(split.tests),
            fail_to_pass=lists.fail_to_pass,
            pass_to_pass=lists.pass_to_pass,
            fix_commit=change.last.id,
            clone=os.path.relpath(clone.root, self._request.out.resolve().parent),
            statement_source=statement.source,
            issues=statement.issues,
            marks=tuple(mark for mark, holds in marks.items() if holds),
            unstated=(*unstated.names, *unstated.phrases),
            **settings.model_dump(mode="json", include=set(_IN_ROWS), exclude_defaults=True),
        )


@contextmanager
def _tracker(request: Request, progress: Progress) -> Iterator[Tracker]:
    address = request.clone.address
    if request.issues:
        yield Export.read(request.issues, request.clone.root)
    elif address and request.github:
        folder = cache_folder("issues") / folder_name(f"{address.api}{address.path}")
        with connect(address.api, progress.notify) as github:
            yield GitHubTracker(github, address, folder, progress.notify)
    else:
        yield Export({})


@contextmanager
def _checkout(clone: Clone, commit: str) -> Iterator[Tree]:
    """The same kind of checkout as `eval` makes, so that no test passes here for a file that only the user has."""
    with TemporaryDirectory(dir=cache_folder("clones")) as scratch:
        yield snapshot(copy_commit(clone.root, commit, Path(scratch, "checkout")))
