"""`mendline batch`, and what it prints before and after its run."""

import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mendline.cli.options import GROUPS, Flags, Json, Out, Repo, Texts, with_settings

if TYPE_CHECKING:
    from mendline.modes.batch import BatchPlan, PlannedTask
    from mendline.modes.estimate import Estimate
    from mendline.services.session import Session
    from mendline.values.receipt import Receipt

_ISSUES = "A folder, a JSON, JSON Lines, CSV or Parquet file, -, or a GitHub repository or issue."


@with_settings(*GROUPS)
def batch(
    flags: Flags,
    issues: Annotated[str, typer.Argument(metavar="ISSUES", help=_ISSUES)],
    repo: Repo = Path(),
    out: Out = None,
    label: Annotated[Texts, typer.Option(metavar="NAME", help="Only issues with this label. Repeatable.")] = None,
    closed: Annotated[bool, typer.Option("--closed", help="Take the closed issues of an export too.")] = False,
    only: Annotated[Texts, typer.Option(metavar="ID", help="Only this task. Repeatable.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first N tasks.")] = None,
    retry_errors: Annotated[bool, typer.Option("--retry-errors", help="Redo the tasks that ended in error.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the input, and estimate tokens and cost.")] = False,
    as_json: Json = False,
) -> None:
    """Repair a backlog of issues. The same command continues an interrupted run."""
    from mendline.cli.progress import run_progress
    from mendline.modes.batch import (
        MODE,
        default_folder,
        other_run_note,
        plan_batch,
        require_model,
        run_batch,
        still_to_do,
    )
    from mendline.modes.driver import exit_code
    from mendline.services.session import open_session
    from mendline.stages.intake.backlog.read import read_backlog

    backlog = read_backlog(issues, repo, label=label or (), closed=closed)
    plan = plan_batch(backlog, repo, flags, only or (), limit)
    folder = out or default_folder(issues, repo, plan.settings)
    if not dry_run:
        require_model(plan)
    _print_input(plan, None if out else other_run_note(folder, plan.settings))
    if dry_run:
        _print_estimate(plan, still_to_do(plan, folder, retry_errors), as_json)
        return
    with open_session(plan.settings, folder, MODE) as session, run_progress(session, plan.chosen):
        receipts = run_batch(plan, session, retry_errors)
    _print_outcome(plan, receipts, session, as_json)
    raise typer.Exit(exit_code(receipts))


def _print_input(plan: "BatchPlan", note: str | None) -> None:
    from mendline.values.text import plural

    backlog = plan.backlog
    _say(
        f"Read {plural(len(backlog.submissions), 'issue')}; {len(backlog.skipped)} skipped; {plan.chosen} chosen.",
        *(f"Skipped {skipped}" for skipped in backlog.skipped),
        *(f"{task.submission.id} cannot run: {task.cause}" for task in plan.faulty),
        *backlog.notes,
        *filter(None, [note]),
    )


def _print_estimate(plan: "BatchPlan", to_do: Sequence["PlannedTask"], as_json: bool) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from mendline.modes.batch import input_summary
    from mendline.modes.estimate import Estimate
    from mendline.report.wording import dollars, one_line, spending
    from mendline.services.models.problems import model_problems
    from mendline.values.text import plural

    total, finished = sum((task.estimate for task in to_do), Estimate()), len(plan.tasks) - len(to_do)
    _say(*model_problems(plan.settings))
    if as_json:
        tasks = [{"task_id": t.submission.id, "title": _title(t), "estimate": _as_json(t.estimate)} for t in to_do]
        counts = {"total": len(to_do), "finished": finished}
        print(json.dumps({"tasks": tasks, **counts, "estimate": _as_json(total), "input": input_summary(plan)}))
        return
    table = Table("Task", "Title", "Tokens", "Cost", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for task in to_do:
        usual = task.estimate.usual
        cells = (task.submission.id, _title(task), f"{usual.tokens:,}", dollars(usual.usd))
        table.add_row(*(Text(one_line(cell), overflow="fold") for cell in cells))
    if to_do:
        Console(highlight=False).print(table, "")
    print(
        f"Estimate for {plural(len(to_do), 'task')}" + (f", without {finished} finished earlier:" if finished else ":")
    )
    print(f"  if one round is enough    {spending(total.usual)}")
    print(f"  if every round is needed  {spending(total.most)}")
    print("This was a dry run: no model was called and no test was run.")


def _print_outcome(plan: "BatchPlan", receipts: Sequence["Receipt"], session: "Session", as_json: bool) -> None:
    from rich.console import Console

    from mendline.modes.batch import summary
    from mendline.report.summary import waits_apart
    from mendline.report.terminal import print_table

    listed, waits = waits_apart(receipts)
    if as_json:
        print(json.dumps(summary(plan, receipts, session.run.path)), flush=True)
    else:
        print_table(listed, Console(highlight=False))
        print(f"Run folder: {session.run.path}", flush=True)
    _say(*waits, *_next_steps(plan, receipts, session))


def _next_steps(plan: "BatchPlan", receipts: Sequence["Receipt"], session: "Session") -> Iterator[str]:
    from mendline.values.receipt import Verdict
    from mendline.values.text import plural

    verdicts = [receipt.verdict for receipt in receipts]
    if plan.backlog.skipped:
        yield f"Not run: {plural(len(plan.backlog.skipped), 'skipped input')}. summary.md gives the reasons."
    if session.halted:
        yield f"The run stopped. {session.halted} The same command then continues it."
    elif errors := verdicts.count(Verdict.ERROR):
        yield f"{plural(errors, 'task')} ended in error. Fix the cause, then add --retry-errors."
    if capped := [receipt.capped for receipt in receipts if receipt.capped]:
        yield f"{plural(len(capped), 'task')} met {capped[0]}. The same command with a higher cap continues them."
    if any(receipt.patch for receipt in receipts):
        folder = shlex.quote(str(session.run.path))
        yield f"Read the patches with: mendline report {folder}"
        yield f"Make a branch for each with: mendline apply {folder}"


def _title(task: "PlannedTask") -> str:
    from mendline.values.task import Task

    return Task(task.submission.id, task.submission.text).title


def _as_json(estimate: "Estimate") -> dict[str, object]:
    spends = {"usual": estimate.usual, "most": estimate.most}
    return {name: {**spend.model_dump(), "tokens": spend.tokens} for name, spend in spends.items()}


def _say(*lines: str) -> None:
    from mendline.report.wording import one_line

    for line in lines:
        print(one_line(line), file=sys.stderr)
