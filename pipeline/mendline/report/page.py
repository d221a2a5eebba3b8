"""`mendline report`: one HTML file that loads nothing else and, for several runs, their comparison beside it."""

import base64
import hashlib
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mendline.report import findings, wording
from mendline.report.analysis import analyse, headline_facts
from mendline.report.comparison import Comparison, FailureMode, compare, comparison_facts, failure_modes
from mendline.report.next_steps import Todo, next_steps
from mendline.report.runs import ReportedRun, read_runs
from mendline.report.summary import spend_by_stage, strongest_first
from mendline.report.wording import diff_lines
from mendline.services.store.files import json_bytes, text_bytes, write_atomic
from mendline.services.store.task import Exchange, TaskFolder
from mendline.values.errors import UsageError
from mendline.values.events import Event, EventKind
from mendline.values.receipt import Receipt
from mendline.values.text import clip, printable
from mendline.version import __version__

_PACKAGE = "mendline.report"
_PAGE_TOKENS = 5_000_000
"""The allowance for all prompts and replies, about 20 MB. Beyond it a browser crawls, so each is cut."""
_TICKS = 5
_LONGEST_IDLE = 30.0
"""A longer gap is a wait for a batch file or a resumed run, and would squeeze all the work into a sliver."""


@dataclass(frozen=True)
class Report:
    files: list[Path]
    comparisons: list[Comparison]


@dataclass(frozen=True)
class Bar:
    """A timeline row. `start` and `seconds` are on the task's own clock; `left` and `width` are percentages."""

    kind: EventKind
    message: str
    start: float
    seconds: float
    left: float
    width: float


@dataclass(frozen=True)
class TaskView:
    receipt: Receipt
    exchanges: list[Exchange]
    timeline: list[Bar]

    @property
    def matrix_tests(self) -> list[str]:
        return list(dict.fromkeys(test for candidate in self.receipt.candidates for test in candidate.tests))


@dataclass(frozen=True)
class Plot:
    """How many tasks each run resolves if no task may spend more than an amount. Positions are fractions of 1."""

    unit: str
    ticks: list[tuple[float, str]]
    curves: dict[str, list[tuple[float, float]]]


def write_report(paths: Sequence[Path], out: Path | None) -> Report:
    if out and out.is_dir():
        raise UsageError(f"{out} is a folder. Give --out a file, such as {out / 'report.html'}.")
    runs = read_runs(paths)
    baseline, *others = runs
    comparisons = [compare(baseline, run) for run in others]
    workflows = [run for run in others if baseline.is_prompt_only and run.evaluation and not run.is_prompt_only]
    modes = [mode for run in workflows for mode in failure_modes(baseline, run)]

    page = out or runs[-1].stored.path / ("comparison.html" if others else "report.html")
    contents = {page: text_bytes(_render_page(runs, comparisons, modes))}
    if others:
        contents[page.with_name("comparison.json")] = json_bytes([c.model_dump() for c in comparisons], indent=2)
    if workflows:
        contents[page.with_name("failure_modes.json")] = json_bytes([mode.model_dump() for mode in modes], indent=2)
    for path, data in contents.items():
        write_atomic(path, data)
    return Report(list(contents), comparisons)


def _render_page(runs: Sequence[ReportedRun], comparisons: Sequence[Comparison], modes: Sequence[FailureMode]) -> str:
    tokens = _PAGE_TOKENS // max(sum(len(run.receipts) for run in runs), 1)
    style, script = ((files(_PACKAGE) / "templates" / name).read_text("utf-8") for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    template = _environment().get_template("page.html")
    return template.render(
        runs=[(run, _tasks(run, tokens)) for run in runs],
        comparisons=comparisons,
        command_for=_command_for,
        modes=modes,
        plot=_resolved_against_cost(runs),
        style=Markup(style),
        script=Markup(script),
        policy=f"{policy}; base-uri 'none'; form-action 'none'",
        version=__version__,
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    functions = (analyse, comparison_facts, diff_lines, headline_facts, next_steps, spend_by_stage)
    environment.globals.update(
        {function.__name__: function for function in functions}, findings=findings, wording=wording
    )
    return environment


def _command_for(todo: Todo, run: ReportedRun) -> str:
    """The command that acts on a group of tasks."""
    words = {
        Todo.MERGE: "apply {} --with-tests",
        Todo.REVIEW: "apply {} --with-tests --only ID",
        Todo.ANSWER: "publish {} --replies",
    }.get(todo)
    return f"mendline {words.format(shlex.quote(str(run.stored.path)))}" if words else ""


def _tasks(run: ReportedRun, tokens: int) -> list[TaskView]:
    folders = {folder.task_id: folder for folder in run.stored.tasks}
    return [_task(receipt, folders.get(receipt.task_id), tokens) for receipt in strongest_first(run.receipts)]


def _task(receipt: Receipt, folder: TaskFolder | None, tokens: int) -> TaskView:
    if not folder:
        return TaskView(receipt, [], [])
    exchanges = folder.exchanges()
    share = tokens // max(2 * len(exchanges), 1)
    cut = [Exchange(each.record, clip(each.prompt, share), clip(each.reply, share)) for each in exchanges]
    return TaskView(receipt, cut, bars(folder.events()))


def _digest(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _resolved_against_cost(runs: Sequence[ReportedRun]) -> Plot | None:
    """Cost is in dollars if every price is known, and otherwise in tokens. None if nothing was spent."""
    solved = [run for run in runs if run.evaluation and not run.evaluation.roster.predictions]
    receipts = [receipt for run in solved for receipt in run.receipts]
    priced = all(r.cost.usd is not None for r in receipts) and any(r.cost.usd for r in receipts)

    def cost(receipt: Receipt) -> float:
        return (receipt.cost.usd or 0.0) if priced else receipt.cost.tokens

    if not (most := max(map(cost, receipts), default=0)):
        return None
    step = _round_step(most / _TICKS)
    count = math.ceil(most / step)
    ticks = [(n / count, wording.dollars(n * step) if priced else f"{n * step:,.0f}") for n in range(count + 1)]
    curves = {
        run.name: _steps(sorted(cost(r) / (count * step) for r in run.receipts if r.resolved), len(run.receipts))
        for run in solved
    }
    return Plot("dollars" if priced else "tokens", ticks, curves)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _steps(costs: Sequence[float], tasks: int) -> list[tuple[float, float]]:
    rises = [(cost, (done + rise) / tasks) for done, cost in enumerate(costs) for rise in (0, 1)]
    return [(0.0, 0.0), *rises, (1.0, len(costs) / tasks)]


def bars(events: Sequence[Event]) -> list[Bar]:
    """A task's trace as the rows of a timeline."""
    ends = _clock(events)
    spans = [(end - _seconds(event), end) for event, end in zip(events, ends, strict=True)]
    stages = [index for index, event in enumerate(events) if event.kind is EventKind.STAGE]
    for index, following in zip(stages, [*stages[1:], len(events) - 1], strict=False):
        spans[index] = (ends[index], ends[following])
    origin = min((start for start, _ in spans), default=0.0)
    scale = 100 / (max(ends, default=0.0) - origin or 1.0)
    return [
        Bar(event.kind, _message(event), start - origin, end - start, (start - origin) * scale, (end - start) * scale)
        for event, (start, end) in zip(events, spans, strict=True)
    ]


def _message(event: Event) -> str:
    return f"{event.data.get('candidate')}: {event.message}" if event.kind is EventKind.CANDIDATE else event.message


def _clock(events: Sequence[Event]) -> list[float]:
    times: list[float] = []
    for previous, event in zip([*events[:1], *events], events, strict=False):
        gap = max(event.at - previous.at, 0.0)
        idle = gap > _seconds(event) + _LONGEST_IDLE
        times.append((times[-1] if times else 0.0) + (_seconds(event) if idle else gap))
    return times


def _seconds(event: Event) -> float:
    seconds = event.data.get("seconds")
    return float(seconds) if isinstance(seconds, int | float) and not event.data.get("stored") else 0.0
