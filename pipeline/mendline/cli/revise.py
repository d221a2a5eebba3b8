"""`mendline revise`, which reworks a run's patch after a review."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mendline.cli.options import GROUPS, Flags, Json, with_settings
from mendline.values.errors import UsageError


@with_settings(*GROUPS, "Branches")
def revise(
    flags: Flags,
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The run folder of a fix or batch.")],
    feedback: Annotated[
        str | None, typer.Argument(metavar="FEEDBACK", help="What to change. Default: the pull request's review.")
    ] = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="The task, if the run has several patches.")] = None,
    repo: Annotated[Path | None, typer.Option(metavar="DIR", help="The git repository. Default: the run's.")] = None,
    remote: Annotated[str, typer.Option(metavar="NAME", help="The git remote of the pull request.")] = "origin",
    github: Annotated[
        str | None, typer.Option(metavar="OWNER/NAME", help="Its repository. Default: from the remote's address.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Rework a patch as a review asks, test it again, and add a commit to its branch."""
    from rich.console import Console

    from mendline.cli.progress import task_progress
    from mendline.modes.apply import Choice, apply_run
    from mendline.modes.publish.publisher import Options
    from mendline.modes.publish.run import review_comments
    from mendline.modes.revise import new_comments, task_to_revise
    from mendline.modes.revise import revise as run_revise
    from mendline.report.terminal import print_receipt
    from mendline.report.wording import one_line
    from mendline.services.store.run import read_run
    from mendline.values.receipt import Verdict

    chosen = task_to_revise(read_run(run), task)
    id, base = chosen.receipt.task_id, chosen.receipt.base
    if feedback is None:
        options = Options(repo or Path(base.repo if base else "."), remote, github)
        if not (feedback := new_comments(review_comments(read_run(run), id, options), chosen.receipt)):
            raise UsageError("The pull request has no new comment from anyone with write access. Give the feedback.")
    choice = Choice(repo, only=[id], flags=flags)
    with task_progress() as listener:
        revised = run_revise(chosen, feedback, repo, flags, listener)
    receipt = revised.receipt
    applied = None if revised.refusal else apply_run(read_run(run), choice, lambda _: None)[0]
    if as_json:
        result = {"revised": not revised.refusal, "receipt": receipt.model_dump(mode="json")}
        print(json.dumps({**result, "branch": applied and asdict(applied)}, indent=2))
    if not as_json or receipt.verdict in (Verdict.ERROR, Verdict.WAITING):
        print_receipt(receipt, revised.folder, Console(stderr=as_json, highlight=False))
    if applied:
        typer.echo(one_line(f"{applied.branch or id}: {applied.reason}"), err=as_json)
    elif receipt.verdict is not Verdict.WAITING:
        typer.echo(revised.refusal, err=as_json)
    codes = (receipt.verdict.exit_code if receipt.verdict else 0, applied.status.exit_code if applied else 1)
    raise typer.Exit(max(codes))
