"""`mendline eval`, which solves and grades a benchmark."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mendline.cli.options import GROUPS, Flags, Json, Out, Texts, with_settings
from mendline.values.errors import UsageError

if TYPE_CHECKING:
    from mendline.report.runs import Evaluation

Text = str | None


@with_settings(*GROUPS)
def evaluate(
    flags: Flags,
    source: Annotated[str, typer.Argument(metavar="DATASET", help="A file of SWE-bench rows, lite or verified.")],
    out: Out = None,
    predictions: Annotated[
        Text, typer.Option(metavar="FILE|gold|empty", help="Grade these patches, and solve nothing.")
    ] = None,
    preset: Annotated[Text, typer.Option(metavar="NAME", help="prompt-only: one prompt and no checks.")] = None,
    grade_candidates: Annotated[
        bool, typer.Option("--grade-candidates", help="Also grade the candidates that were not chosen.")
    ] = False,
    only: Annotated[Texts, typer.Option(metavar="ID", help="Only this row. Repeatable.")] = None,
    filter: Annotated[str, typer.Option(metavar="REGEX", help="Only the rows whose id matches.")] = "",
    slice: Annotated[str, typer.Option(metavar="START:STOP", help="Only this slice of the rows, as in Python.")] = ":",
    shard: Annotated[str, typer.Option(metavar="K/N", help="Every N-th row, starting with the K-th.")] = "1/1",
    git_base: Annotated[str, typer.Option(metavar="URL", help="Where to clone from.")] = "https://github.com",
    repo: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="A clone that holds the rows' commits. Repeatable.")
    ] = None,
    pull: Annotated[bool, typer.Option("--pull", help="Pull the images that this machine lacks.")] = False,
    max_image_gb: Annotated[
        float | None,
        typer.Option(metavar="GB", help="Pull about this much at a time, and remove it once its rows are done."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Solve a benchmark and grade it by SWE-bench's rules, or grade given predictions."""
    from mendline.cli.progress import run_progress
    from mendline.modes.driver import exit_code
    from mendline.modes.eval.dataset import Subset, load_dataset
    from mendline.modes.eval.harnesses import MULTILINGUAL, SWE_BENCH
    from mendline.modes.eval.predictions import read_predictions
    from mendline.modes.eval.run import Benchmark, prompt_only, write_outputs
    from mendline.modes.eval.run import evaluate as run_benchmark
    from mendline.report.runs import Preset
    from mendline.services.config import load_settings
    from mendline.services.session import default_out, open_session

    if preset not in (None, *Preset):
        raise UsageError(f"There is no preset {preset!r}. Give {' or '.join(Preset)}.")
    # The rest of the suite costs minutes a task and cannot change a grade.
    settings = load_settings(None, {"suite_budget": os.environ.get("MENDLINE_SUITE_BUDGET") or "0", **flags})
    settings = prompt_only(settings) if preset else settings
    dataset = load_dataset(source)
    instances = Subset(only or (), filter, slice, shard).of(dataset)
    given = None if predictions is None else read_predictions(predictions, instances)
    chosen = Preset(preset) if preset else None
    benchmark = Benchmark(
        dataset.name, instances, git_base, given, chosen, grade_candidates, pull, max_image_gb, repo or ()
    )
    benchmark.check(settings)
    out = out or default_out(f"eval-{Path(source).stem}", settings, benchmark.roster.model_dump_json())

    ungradable = f"; {len(dataset.ungradable)} more list no tests and are left out" if dataset.ungradable else ""
    typer.echo(f"Running {len(instances)} of {len(dataset.rows)} rows{ungradable}.", err=True)
    for clone in benchmark.missing_clones:
        others = "the cache, the current folder or --git-base"
        typer.echo(f"The rows' clone is not at {clone}, so commits come from {others}. --repo DIR names it.", err=True)
    with open_session(settings, out, benchmark.mode) as session, run_progress(session, len(instances)):
        evaluation = run_benchmark(benchmark, session)
        summary = write_outputs(evaluation, settings.model, out)
    if as_json:
        print(json.dumps(summary, indent=2))
    is_official = all(instance.harness.name in (SWE_BENCH, MULTILINGUAL) for instance in instances)
    _print_result(evaluation, summary["harness_command"] if is_official else None, out, as_json)
    raise typer.Exit(exit_code(evaluation.receipts))


def _print_result(evaluation: "Evaluation", harness_command: object, out: Path, as_json: bool) -> None:
    from rich.console import Console

    from mendline.report.analysis import analyse, headline_facts
    from mendline.report.summary import verdict_counts, waits_apart
    from mendline.report.terminal import print_table
    from mendline.values.receipt import Verdict

    console = Console(stderr=as_json, highlight=False)
    listed, waits = waits_apart(evaluation.receipts)
    if not as_json:
        print_table(listed, console)
    if waiting := verdict_counts(listed).get(Verdict.WAITING):
        console.out(f"{waiting} of {len(listed)} are waiting, so no figure is final.", *waits, sep="\n")
        return
    for label, fact in headline_facts(analyse(evaluation)).items():
        console.out(f"{label}: {fact}")
    console.out(f"Run folder: {out}")
    if harness_command:
        console.out(f"To grade with the official harness: {harness_command}")
