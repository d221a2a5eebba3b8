"""`TestExecutor`, through which a task runs all of the project's code.

It looks for a stored run first. Otherwise the `Runner` turns the `TestSelection` into a command, the `Environment` runs
that in the sandbox, and the runner reads the output into a `TestRun`, which is logged and stored.
"""

import posixpath
import re
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from mendline.services.runners import stored
from mendline.services.runners.command_runner import ExitCodeRunner
from mendline.services.runners.environment import Environment
from mendline.services.runners.records import RUNNER_ID, merged
from mendline.services.runners.runner import Runner, TestSelection
from mendline.services.store.files import text_bytes
from mendline.services.store.task import TaskFolder
from mendline.services.store.trace import Trace
from mendline.values.events import EventKind
from mendline.values.formats import digest
from mendline.values.results import Ending, TestRun, file_of
from mendline.values.settings import SandboxKind
from mendline.values.tree import Tree

_OUTPUT_KEPT = 6000
_MOST_TRIED_SINGLY = 4

Execute = Callable[[Sequence[str], float], TestRun]


@dataclass(frozen=True)
class TestExecutor:
    """Runs are stored by what went into them, so asking again costs nothing. A true re-run has a new `attempt`.

    `shared=True` is for runs of the base, which other tasks on the same tree may want as well.
    """

    environment: Environment
    runner: Runner
    environment_key: str
    timeout: float
    folder: TaskFolder
    trace: Trace
    slots: threading.Semaphore

    @property
    def sandbox(self) -> SandboxKind:
        return self.environment.sandbox.kind

    @property
    def test_command(self) -> str:
        return self.runner.command

    @property
    def selects(self) -> bool:
        """False when the command can only run everything, and targets are ignored."""
        return self.runner.selects

    @property
    def builds_sources(self) -> bool:
        """Whether a test run compiles the project's sources first."""
        return self.runner.builds_sources

    @property
    def python(self) -> str | None:
        return self.environment.python.executable if self.environment.python else None

    @property
    def python_version(self) -> tuple[int, int] | None:
        return self.environment.python.version if self.environment.python else None

    @property
    def packages(self) -> Mapping[str, str]:
        return self.environment.python.packages if self.environment.python else {}

    def has_room_for_two(self) -> bool:
        """Whether two runs could start now. It is only a hint: another task may take a slot first."""
        taken = sum(self.slots.acquire(blocking=False) for _ in range(2))
        for _ in range(taken):
            self.slots.release()
        return taken == 2

    def test_files(self, tree: Tree) -> tuple[str, ...]:
        return self.runner.test_files(tree)

    def run(
        self,
        tree: Tree,
        targets: Sequence[str],
        *,
        label: str,
        attempt: int = 0,
        timeout: float | None = None,
        lines: bool = False,
        slowest: float | None = None,
        shared: bool = False,
    ) -> TestRun:
        """Runs test files or test ids, in the order given. One that the tree lacks has no result."""
        present = tuple(dict.fromkeys(target for target in targets if file_of(target) in tree.files))
        if self.selects and not present:
            return TestRun(())
        selection = TestSelection(tree, present if self.selects else None, lines, slowest)
        return self._stored_or_run(self.runner, selection, label, attempt, timeout, shared)

    def run_suite(
        self, tree: Tree, *, label: str, attempt: int = 0, timeout: float | None = None, shared: bool = False
    ) -> TestRun:
        """Runs whatever the project's own command collects on this tree."""
        selection = TestSelection(tree, self.runner.suite(tree))
        return self._stored_or_run(self.runner, selection, label, attempt, timeout, shared)

    def command(self, tree: Tree, command: str, *, label: str, attempt: int = 0, shared: bool = False) -> TestRun:
        """Runs a shell command and keeps all its output. The one result has the command as its id."""
        return self._stored_or_run(ExitCodeRunner(command), TestSelection(tree, None), label, attempt, None, shared)

    def key_of(self, runner: Runner, selection: TestSelection, attempt: int) -> str:
        """Equal for runs that must give the same results, given time."""
        tests = (selection.targets, selection.lines, selection.slowest)
        return digest(self.environment_key, runner, selection.tree.cache_key, *tests, attempt)

    def _stored_or_run(
        self, runner: Runner, selection: TestSelection, label: str, attempt: int, timeout: float | None, shared: bool
    ) -> TestRun:
        limit = self.timeout if timeout is None else timeout
        key = self.key_of(runner, selection, attempt)
        log = _log_name(label, key)
        fresh = False

        def record(run: TestRun) -> None:
            self.folder.write(log, text_bytes(_render_log(label, runner.command, selection.targets, run)))

        def produce() -> TestRun:
            nonlocal fresh
            fresh, run = True, self._execute(runner, selection, attempt, limit)
            record(run)
            return run if runner is not self.runner else replace(run, output=run.output[-_OUTPUT_KEPT:])

        run = stored.from_task(self.folder, key, limit)
        if run is None:
            run = stored.through_cache(key, produce) if shared else produce()
            stored.to_task(self.folder, key, limit, run)
        if not (self.folder.path / log).exists():
            record(run)
        message = f"{label}: {_summary(run)}"
        self.trace.emit(EventKind.TEST_RUN, message, label=label, seconds=run.seconds, stored=not fresh, log=log)
        return run

    def _execute(self, runner: Runner, selection: TestSelection, attempt: int, limit: float) -> TestRun:
        def execute(targets: Sequence[str] | None, seconds: float) -> TestRun:
            return self.environment.execute(runner, replace(selection, targets=targets), seconds, attempt)

        with self.slots:
            if selection.targets is not None:
                return run_targets(execute, selection.targets, limit)
            run = execute(None, limit)
        return _blame_files(run, runner.test_files(selection.tree)) if run.ending is Ending.CRASHED else run


def run_targets(execute: Execute, targets: Sequence[str], timeout: float) -> TestRun:
    """Runs the targets in one process. If it crashes, those not reached get another, within the same time limit."""
    runs: list[TestRun] = []
    pending = [list(targets)]
    while pending and (left := timeout - sum(run.seconds for run in runs)) > 0:
        group = pending.pop(0)
        run = execute(group, left)
        again = _unreached(group, run)
        runs.append(_without_runner(run) if again else _blame_files(run, group))
        pending = again + pending
    return _joined(runs, cut_short=bool(pending))


def _unreached(targets: list[str], run: TestRun) -> list[list[str]]:
    if run.ending is not Ending.CRASHED and not run.exit_code_only:
        return []
    rest = [target for target in targets if not any(_answers(result.id, target) for result in run.results)]
    if len(rest) < len(targets):
        return [rest] if rest else []
    # It died before any of them. A folder's conftest.py or app can do that to every other folder.
    folders: dict[str, list[str]] = {}
    for target in targets:
        folders.setdefault(posixpath.dirname(file_of(target)), []).append(target)
    groups = list(folders.values())
    if len(groups) > _MOST_TRIED_SINGLY:
        return [list(chain(*groups[: len(groups) // 2])), list(chain(*groups[len(groups) // 2 :]))]
    return groups if len(groups) > 1 else []


def _answers(id: str, target: str) -> bool:
    return id in (target, file_of(target)) or id.startswith((f"{target}::", f"{target}["))


def _without_runner(run: TestRun) -> TestRun:
    return replace(run, results=tuple(result for result in run.results if result.id != RUNNER_ID))


def _blame_files(run: TestRun, targets: Sequence[str]) -> TestRun:
    """When the runner failed before it gave any result, each file asked for gets that failure."""
    if not targets or [result.id for result in run.results] != [RUNNER_ID]:
        return run
    return replace(
        run, results=tuple(replace(run.results[0], id=path) for path in dict.fromkeys(map(file_of, targets)))
    )


def _joined(runs: Sequence[TestRun], cut_short: bool) -> TestRun:
    endings = {run.ending for run in runs} | ({Ending.TIMED_OUT} if cut_short else set())
    return TestRun(
        merged(result for run in runs for result in run.results),
        next((ending for ending in (Ending.TIMED_OUT, Ending.CRASHED) if ending in endings), Ending.COMPLETE),
        next((run.exit_code for run in runs if run.exit_code), 0),
        "\n".join(run.output for run in runs),
        sum(run.seconds for run in runs),
        any(run.exit_code_only for run in runs),
        any(run.failed_as_a_whole for run in runs),
        tuple(dict.fromkeys(option for run in runs for option in run.switched_off)),
    )


def _log_name(label: str, key: str) -> str:
    return f"logs/{re.sub(r'[^a-z0-9]+', '-', label.lower())[:60].strip('-') or 'run'}-{key[:8]}.log"


def _summary(run: TestRun) -> str:
    counts = Counter(result.outcome for result in run.results)
    text = ", ".join(f"{count} {outcome.replace('_', ' ')}" for outcome, count in sorted(counts.items()))
    ending = "" if run.ending is Ending.COMPLETE else f" (the run {run.ending.replace('_', ' ')})"
    return (text or "no tests ran") + ending


def _render_log(label: str, command: str, targets: Sequence[str] | None, run: TestRun) -> str:
    lines = [
        f"{label}: {_summary(run)}",
        f"Command: {command}",
        *([f"Targets: {' '.join(targets)}"] if targets else []),
        f"Exit code {run.exit_code} after {run.seconds:.1f} s",
        "",
        *(f"{result.outcome.upper():9} {result.id}" for result in run.results),
        *(f"\n--- {result.id}\n{result.detail}" for result in run.failures if not run.exit_code_only),
        "\n--- Output",
        run.output,
    ]
    return "\n".join(lines).rstrip() + "\n"
