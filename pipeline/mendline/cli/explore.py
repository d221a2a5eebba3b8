"""`mendline map` and `mendline locate`, which show the code and where a fix may go, and change nothing."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mendline.cli.options import Flags, Json, Out, Repo, with_settings
from mendline.values.errors import UsageError, Waiting
from mendline.values.suspects import Signal, Suspects

if TYPE_CHECKING:
    from mendline.services.repomap.build import RepoMap
    from mendline.stages.intake.submission import Submission
    from mendline.values.settings import Settings


def repo_map(
    focus: Annotated[
        list[str] | None, typer.Argument(metavar="[FOCUS]...", help="Files, folders or symbols to centre the map on.")
    ] = None,
    repo: Repo = Path(),
    tokens: Annotated[int, typer.Option(metavar="N", min=1, help="The size of the map.")] = 2000,
    as_json: Json = False,
) -> None:
    """Print the repo map: the definitions that the code depends on most. Needs no model."""
    from mendline.services.git.snapshot import inside, snapshot
    from mendline.services.repomap.build import build_map
    from mendline.services.repomap.overview import overview
    from mendline.values.text import printable

    repomap = build_map(snapshot(repo), tests=bool(focus))
    wanted = [(Path(each).exists() and inside(repomap.tree.root, Path(each))) or each for each in focus or ()]
    files = overview(repomap, tokens, wanted)
    if as_json:
        mapped = [
            {
                "path": file.path,
                "symbols": [
                    {"name": s.name, "kind": s.kind, "start": s.start, "end": s.end, "signature": text.strip()}
                    for s, text in file.signatures.items()
                ],
            }
            for file in files
        ]
        print(json.dumps({"files": mapped, "indexed": len(repomap.outlines), "skipped": repomap.skipped}, indent=2))
    else:
        for file in files:
            print(printable(file.text))
        typer.echo(repomap.summary, err=True)


@with_settings("off", "Model", "Tests", off=("SIGNAL", f"Switch off one of {', '.join(Signal)}."))
def locate(
    flags: Flags,
    issue: Annotated[
        str | None, typer.Argument(metavar="ISSUE", help="A file, - for standard input, or a GitHub URL.")
    ] = None,
    repo: Repo = Path(),
    top: Annotated[int, typer.Option(metavar="N", min=1, help="List N files and twice as many symbols.")] = 10,
    failing: Annotated[
        list[str] | None, typer.Option(metavar="TEST", help="A failing test, whose lines are traced. Repeatable.")
    ] = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Rank the files and symbols where an issue's fix most likely goes. Asks a model only with --model."""
    from mendline.services.config import load_settings
    from mendline.services.git.snapshot import snapshot
    from mendline.services.repomap.build import build_map
    from mendline.stages.localize.stored import rank_afresh

    submission = _submission(issue, repo, failing or ())
    settings = load_settings(repo, flags)
    if "model" not in flags:
        settings = settings.model_copy(update={"model": None, "stage_models": {}})
    repomap = build_map(snapshot(repo, submission.hide))
    if failing or settings.model:
        found = _locate_in_run(submission, repomap, settings, out)
    else:
        found = rank_afresh(submission.text, repomap, settings, lambda note: typer.echo(note, err=True))
    suspects = Suspects(found.files[:top], found.symbols[: 2 * top])
    print(
        json.dumps({**asdict(suspects), "skipped": repomap.skip_counts}, indent=2)
        if as_json
        else _suspects_text(suspects)
    )
    typer.echo(repomap.summary, err=True)


def _submission(source: str | None, repo: Path, failing: Sequence[str]) -> "Submission":
    from mendline.stages.intake.issue import Issue, read_issue
    from mendline.stages.intake.submission import Submission

    if source is None and not failing:
        raise UsageError("There is nothing to locate. Give an issue (a file, - or a GitHub URL), or --failing TEST.")
    issue = Issue("failing", "\n".join(failing)) if source is None else read_issue(source)
    return Submission(issue.id, issue.text, repo, hide=(issue.path,) if issue.path else (), failing=tuple(failing))


def _locate_in_run(submission: "Submission", repomap: "RepoMap", settings: "Settings", out: Path | None) -> Suspects:
    """Locate inside a run folder, which stores replies and test logs. Only failing tests need the environment."""
    from mendline.cli.progress import task_progress
    from mendline.modes.driver import task_threads
    from mendline.modes.rounds import through_rounds
    from mendline.modes.solve import locate as locate_with_tests
    from mendline.services.session import default_out, open_session
    from mendline.services.store.trace import Trace
    from mendline.stages.localize.narrow import narrow
    from mendline.stages.localize.stored import rank_once
    from mendline.values.receipt import Verdict
    from mendline.values.task import Task

    out = out or default_out(f"locate-{submission.id}", settings, repomap.tree.root, submission.text)
    try:
        with task_progress() as listener, open_session(settings, out, "locate", listener) as session:
            if submission.failing:
                with task_threads(session, 1) as threads:
                    return threads.submit(
                        through_rounds, session, lambda: locate_with_tests(submission, session)
                    ).result()
            folder = session.run.task(submission.id)
            trace = Trace(folder, listener)
            asker = session.asker(Task(submission.id, submission.text), repomap.tree, folder, trace)
            ranked = rank_once(submission.text, repomap, settings, folder, trace.note)
            return through_rounds(session, lambda: narrow(ranked, repomap, asker, trace, submission.text))
    except Waiting as waiting:
        typer.echo(str(waiting), err=True)
        raise typer.Exit(Verdict.WAITING.exit_code) from None


def _suspects_text(suspects: Suspects) -> str:
    files = [(file.score, file.path, file.reasons) for file in suspects.files]
    symbols = [(s.score, f"{s.path}:{s.start}-{s.end}  {s.name}", s.reasons) for s in suspects.symbols]
    if not files:
        return "No suspects: the repository has no source files outside its tests, and no file matches the issue."
    return "\n\n".join(_section(title, rows) for title, rows in (("Files", files), ("Symbols", symbols)) if rows)


def _section(title: str, rows: Sequence[tuple[float, str, Sequence[str]]]) -> str:
    from mendline.values.text import printable

    lines = [title]
    for score, place, reasons in rows:
        lines += [f"{score:6.1f}  {place}", *(f"{'':10}{reason}" for reason in reasons)]
    return printable("\n".join(lines))
