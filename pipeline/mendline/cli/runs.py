"""`mendline report`, `apply` and `publish`, which work on a finished run's folder."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mendline.cli.options import Flags, Json, Repo, Texts, with_settings
from mendline.values.errors import UsageError

if TYPE_CHECKING:
    from mendline.values.receipt import Confidence

UpdateTests = Annotated[
    bool,
    typer.Option("--update-tests", help="Have the model update outdated tests, in a second commit."),
]
MinConfidence = Annotated[
    str | None,
    typer.Option(metavar="LEVEL", help="Take only patches with this confidence or more: low, medium or high."),
]


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders. The first is the baseline.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The page. Default: in the run folder.")] = None,
    as_json: Json = False,
) -> None:
    """Write a run as one HTML page. Several runs are compared, task by task."""
    from mendline.report.comparison import comparison_facts
    from mendline.report.page import write_report
    from mendline.report.wording import one_line

    report = write_report(runs, out)
    if as_json:
        comparisons = [comparison.model_dump() for comparison in report.comparisons]
        print(json.dumps({"files": list(map(str, report.files)), "comparisons": comparisons}, indent=2))
        return
    for comparison in report.comparisons:
        print(one_line(f"{comparison.run} against {comparison.baseline}"))
        for label, fact in comparison_facts(comparison).items():
            print(f"  {label}: {one_line(fact)}")
    for file in report.files:
        print(f"Wrote {file}")


@with_settings("Branches", "Tests", "Model", "suite_budget", "max_cost")
def apply(
    flags: Flags,
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    repo: Annotated[Path | None, typer.Option(metavar="DIR", help="The git repository. Default: the run's.")] = None,
    only: Annotated[Texts, typer.Option(metavar="ID", help="Only this task, whatever its verdict. Repeatable.")] = None,
    verdict: Annotated[
        Texts, typer.Option(metavar="NAME", help="Also take patches with this verdict. Repeatable.")
    ] = None,
    skip_tests: Annotated[
        bool, typer.Option("--skip-tests", help="Do not run the tests again if HEAD has moved.")
    ] = False,
    update_tests: UpdateTests = False,
    min_confidence: MinConfidence = None,
    as_json: Json = False,
) -> None:
    """Make a branch for each accepted or plausible patch of a run. The working tree is left alone."""
    from mendline.modes.apply import Choice, Status, apply_run
    from mendline.report.wording import one_line
    from mendline.services.store.run import read_run
    from mendline.values.receipt import Verdict

    if unknown := [name for name in verdict or () if name not in tuple(Verdict)]:
        raise UsageError(f"There is no verdict {unknown[0]!r}. Give needs_review, unverified or rejected.")
    _check_update(update_tests, skip_tests)
    verdicts = [Verdict(name) for name in verdict or ()]
    choice = Choice(repo, only or (), verdicts, skip_tests, flags, update_tests, _level(min_confidence))
    applications = apply_run(read_run(run), choice, _say_checking)
    if as_json:
        print(json.dumps({"tasks": [asdict(each) for each in applications]}, indent=2))
    else:
        for each in applications:
            rivals = f" It conflicts with {', '.join(each.conflicts_with)}." if each.conflicts_with else ""
            name = each.task_id if each.status is Status.DUPLICATE else each.branch or each.task_id
            line = one_line(f"{name}: {each.reason}{rivals}")
            print(f"{each.status.replace('_', ' '):<13}{line}")
        made = sum(each.status is Status.CREATED for each in applications)
        print(f"New branches: {made} of {len(applications)}.")
    raise typer.Exit(max((each.status.exit_code for each in applications), default=0))


@with_settings("Tests", "Model", "suite_budget", "max_cost")
def publish(
    flags: Flags,
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The run folder of a fix, batch or nightly.")],
    repo: Repo = Path(),
    remote: Annotated[str, typer.Option(metavar="NAME", help="The git remote to push to.")] = "origin",
    github: Annotated[
        str | None, typer.Option(metavar="OWNER/NAME", help="The repository. Default: from the remote's address.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="The branch to merge into. Default: the one checked out.")
    ] = None,
    needs_review: Annotated[
        bool, typer.Option("--needs-review", help="Also publish patches that break other tests.")
    ] = False,
    replies: Annotated[bool, typer.Option("--replies", help="Also post each draft reply on its issue, once.")] = False,
    skip_tests: Annotated[
        bool, typer.Option("--skip-tests", help="Run no repository code: add only what an earlier apply has tested.")
    ] = False,
    update_tests: UpdateTests = False,
    min_confidence: MinConfidence = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and push nothing. It needs no token.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Open or update a draft pull request for each accepted or plausible patch of a run."""
    from mendline.modes.publish.publisher import Action, Options
    from mendline.modes.publish.run import publish as run_publish
    from mendline.report.wording import one_line
    from mendline.values.receipt import Verdict

    _check_update(update_tests, skip_tests)
    choices = (needs_review, dry_run, replies, skip_tests, update_tests, _level(min_confidence))
    done = []
    for each in run_publish(run, Options(repo, remote, github, base, *choices, flags, _say_checking)):
        done.append(each)
        typer.echo(one_line(f"{each.task_id}: {each.action} {each.url or ''} {each.reason}"), err=as_json)
    if as_json:
        print(json.dumps({"tasks": list(map(asdict, done))}, indent=2))
    elif not done:
        print("There is nothing to publish.")
    codes = {Action.FAILED: Verdict.ERROR.exit_code, Action.WAITING: Verdict.WAITING.exit_code}
    raise typer.Exit(max((codes.get(each.action, 0) for each in done), default=0))


def _say_checking(task_id: str) -> None:
    from mendline.report.wording import one_line

    typer.echo(one_line(f"Checking {task_id} again"), err=True)


def _level(name: str | None) -> "Confidence | None":
    from mendline.values.receipt import Confidence

    if name is not None and name.lower() not in tuple(Confidence):
        raise UsageError(f"There is no confidence {name!r}. Give low, medium or high.")
    return Confidence(name.lower()) if name else None


def _check_update(update_tests: bool, skip_tests: bool) -> None:
    if update_tests and skip_tests:
        raise UsageError("Updated tests have to be run. Give --update-tests or --skip-tests, not both.")
