"""Model-free localization: files, functions and context, with each signal off, and the choice of nearest tests."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path

from benchmarks.common import RELEASE_NOTE, Row, percent, read_rows, table, write_result
from benchmarks.localization_tasks import TUNED_ON, Case, cases, checkout_of, hits, reciprocal_ranks
from mendline.services.git.diffs import diff_paths
from mendline.services.git.patches import changed_spans
from mendline.services.models.embeddings import DEFAULT_MODEL, open_embedder
from mendline.services.repomap.bm25 import query_of
from mendline.services.repomap.context import code_context
from mendline.services.repomap.example import example_test
from mendline.services.repomap.languages import language_of
from mendline.services.repomap.nearest import nearest_tests
from mendline.services.repomap.outline import path_of
from mendline.stages.localize.ranking import fuse
from mendline.stages.localize.signals import LONGEST_REPORT
from mendline.values.layout import is_test_file
from mendline.values.layout import language_of as main_language
from mendline.values.settings import Settings
from mendline.values.suspects import FileSuspect, Signal, Suspects, SymbolSuspect
from mendline.values.text import clip

CONTEXT_TOKENS = 16_000
BEYOND_THE_CODE = (Signal.MEANING, Signal.HISTORY, Signal.CO_CHANGE)
"""The signals that need an embedding model or the repository's past."""
DEFINITIONS = """\
- **File top k**: every source file that the true fix changes is among the first k files.
- **Functions top 10**: every function or method that the fix changes is among the first 10 symbols, of any kind. \
A nested function counts as the one around it. A fix that changes no existing function (it adds one, or changes only \
imports, constants or attributes) is left out of this column, and counts as a miss in the column "of all tasks".
- **Context**: 16,000 tokens of context, at 4 characters a token, hold each changed function or variable whole, and \
each other changed line. For a new definition or import, that is the line before it. All tasks count."""
MINED_NOTE = "Tasks were mined from their projects' histories. Their reports are real issues, restated by a model."

Hits = Mapping[str, float | None]


def baseline(case: Case) -> Suspects:
    """Source files by BM25 over files, and symbols by BM25 over definitions."""
    query = query_of(clip(case.row["problem_statement"], LONGEST_REPORT))
    by_file, by_definition = case.repomap.corpora(case.repomap.product, query.keys())
    files = [path for path in map(path_of, by_file.search(query, 200)) if language_of(path)]
    symbols = [each for each in by_definition.search(query, 200) if not isinstance(each, str)]
    return Suspects(
        tuple(FileSuspect(path, 0) for path in files),
        tuple(SymbolSuspect(each.path, each.name, each.start, each.end, 0) for each in symbols),
    )


def measure(case: Case, suspects: Suspects) -> Hits:
    shown = code_context(case.repomap, suspects, CONTEXT_TOKENS, objective=case.row["problem_statement"]).spans
    covered = (
        any(span.path == each.path and span.start <= each.start and each.end <= span.end for span in shown)
        for each in case.truth.spans
    )
    found = hits(case.truth, suspects)
    return {**found, "... of all tasks": bool(found["Functions top 10"]), "Context": all(covered)}


def measure_tests(case: Case, suspects: Suspects) -> Hits | None:
    """None unless the fix's own tests are in a file that already exists."""
    among = [path for path in sorted(case.repomap.tree.files) if is_test_file(path) and language_of(path)]
    true = set(among).intersection(diff_paths(case.row["test_patch"].encode()) if case.row.get("test_patch") else ())
    if not true:
        return None
    nearest = nearest_tests(case.repomap, changed_spans(case.patch), among)
    example = example_test(case.repomap, suspects, among, case.row["problem_statement"], 2000)
    return {
        **{f"Top {k}": not true.isdisjoint(nearest[:k]) for k in (1, 3, 6, 12)},
        "Example test is from it": example is not None and example.path in true,
    }


def measure_all(rows: Sequence[Row], kept: Path | None, model: str, off: Sequence[Signal]) -> list[Row]:
    embedder, measured = open_embedder(Settings(embedding_model=model), sys.exit), []
    for case in cases(rows):
        evidence = case.all_evidence(case.evidence(kept), embedder)
        full = fuse(evidence, case.repomap)
        variants = {"All signals": full, "Baseline: plain BM25": baseline(case)}
        for signal in off:
            rest = {**evidence, signal: {}}
            variants[f"Without {signal}"] = fuse(rest, case.repomap) if evidence[signal] else full
        if Signal.HISTORY in off:
            rest = {signal: clues for signal, clues in evidence.items() if signal not in BEYOND_THE_CODE}
            variants[f"Without {', '.join(BEYOND_THE_CODE)}"] = fuse(rest, case.repomap)
        measured.append(
            {
                "task": case.row["instance_id"],
                "repo": case.row["repo"],
                "language": main_language(case.truth.files),
                "ranking": measure(case, full),
                "variants": {n: hits(case.truth, s) | reciprocal_ranks(case.truth, s) for n, s in variants.items()},
                "tests": measure_tests(case, full),
            }
        )
        print(case.row["instance_id"], file=sys.stderr)
    return measured


def rates(title: str, groups: Mapping[str, Sequence[Hits]]) -> str:
    columns = list(next(iter(groups.values()))[0])

    def rate(results: Sequence[Hits], column: str) -> str:
        counted = [value for result in results if (value := result[column]) is not None]
        return percent(sum(counted), len(counted))

    rows = ([name, len(results), *(rate(results, column) for column in columns)] for name, results in groups.items())
    return table([title, "Tasks", *columns], rows)


def splits(measured: Sequence[Row], part: str, mined: bool) -> dict[str, list[Hits]]:
    """All tasks, then by language if they were mined, and else by repository."""

    def groups_of(row: Row) -> list[str]:
        if mined:
            return ["All", row["language"]]
        tuned = row["repo"] in TUNED_ON
        return ["All", "Tuned on" if tuned else "Not tuned on", row["repo"] + " (tuned on)" * tuned]

    groups = sorted({(depth, name) for row in measured for depth, name in enumerate(groups_of(row))})
    found = {name: [row[part] for row in measured if row[part] and name in groups_of(row)] for _, name in groups}
    return {name: results for name, results in found.items() if results}


def by_variant(measured: Sequence[Row]) -> str:
    return rates("Ranking", {name: [row["variants"][name] for row in measured] for name in measured[0]["variants"]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, help="tasks.jsonl, with repo_path in each row, or a dataset from `mine`")
    parser.add_argument("--keep", type=Path, help="a folder that keeps each task's evidence between runs")
    parser.add_argument("--jobs", type=int, help="processes at once")
    parser.add_argument("--embedding-model", default=DEFAULT_MODEL)
    parser.add_argument("--without", type=Signal, nargs="+", help="the signals to switch off in turn. Default: all")
    arguments = parser.parse_args()
    rows = read_rows(arguments.tasks)
    mined = not any(row.get("repo_path") for row in rows)
    for row in rows if mined else ():
        row["clone"] = str(arguments.tasks.parent / row["clone"])
    rows.sort(key=checkout_of)
    idle = {Signal.OCHIAI} if mined else {Signal.OCHIAI, Signal.HISTORY, Signal.CO_CHANGE}
    off = arguments.without or [signal for signal in Signal if signal not in idle]
    checkouts = sorted((list(group) for _, group in groupby(rows, checkout_of)), key=len, reverse=True)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        job = partial(measure_all, kept=arguments.keep, model=arguments.embedding_model, off=off)
        measured = [row for some in pool.map(job, checkouts) for row in some]
    with_functions = sum(row["ranking"]["Functions top 10"] is not None for row in measured)
    untuned = [row for row in measured if row["repo"] not in TUNED_ON]
    write_result(
        "localization_mined" if mined else "localization",
        "Localization with no model" + ", on mined tasks" * mined,
        " ".join(["python -m benchmarks.localization TASKS", *(["--without", *off] if arguments.without else [])]),
        f"{MINED_NOTE if mined else RELEASE_NOTE} Embeddings are from `{arguments.embedding_model}`. Figures are "
        f"percentages. {with_functions} of {len(measured)} fixes change a function.",
        DEFINITIONS,
        "## Ranking and context",
        "No weight was fitted on these tasks, but the totals of the `working` ones were in view when some were set."
        if mined
        else "Weights were fitted on the repositories marked so. The others were never fitted on, but their totals "
        "were in view when signals were chosen, so they are not a blind test.",
        rates("Group", splits(measured, "ranking", mined)),
        "## With each signal off\n\nThe other weights, and the second round's seeds, stay as they are. MRR is the mean "
        "of 100 over the rank of the last true file or function, and shows changes too small for the other columns.",
        by_variant(measured),
        *(["On the repositories that were not tuned on:", by_variant(untuned)] if 0 < len(untuned) < len(rows) else []),
        "## Nearest tests\n\nGiven the true fix's lines, how often a file with the fix's own tests is among "
        "the nearest. The last column starts from the model-free suspects instead.",
        rates("Group", splits(measured, "tests", mined)),
        rows=measured,
    )


if __name__ == "__main__":
    main()
