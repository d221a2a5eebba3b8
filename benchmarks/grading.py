"""Mendline's grades must be the expected ones, and those that the `swebench` package gives the same test runs.

    python -m benchmarks.grading TASKS POOLS --work DIR

A stopped run continues from the rows in DIR. Give a new DIR after changing the grader.
"""

import argparse
import hashlib
import json
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from benchmarks.common import RELEASE_NOTE, Row, read_rows, table, write_result
from benchmarks.official import INSTALL, grade_twice
from mendline.modes.eval.dataset import Dataset, load_dataset
from mendline.values.errors import MendlineError
from mendline.values.receipt import Grade

_INCOMPLETE = "**The run is incomplete.** The rows name the patches that were graded, and most are django's."
_KINDS = {"gold": "`gold`", "empty": "`empty`", "candidate": "Real candidates"}


@dataclass(frozen=True)
class Case:
    task: str
    patch: str
    """`gold`, `empty` or `candidate-N`."""
    diff: str
    expected: bool

    @property
    def key(self) -> str:
        """Equal patches of one task share a run."""
        return f"{self.task}-{hashlib.sha256(self.diff.encode(errors='replace')).hexdigest()[:12]}"


def all_cases(dataset: Dataset, pools: Sequence[Row]) -> Iterator[Case]:
    candidates = {pool["instance_id"]: pool["candidates"] for pool in pools}
    for id in dataset.rows:
        yield Case(id, "gold", dataset.instance(id).gold, True)
        yield Case(id, "empty", "", False)
        for number, candidate in enumerate(candidates.get(id, ())):
            yield Case(id, f"candidate-{number}", candidate["patch"], candidate["resolved"])


def graded(case: Case, dataset: Dataset, work: Path, runs_tests: bool) -> Row | None:
    """The case's row. An error is not stored, so the next run tries it again."""
    folder = work / case.key
    stored = folder / "grades.json"
    if stored.exists():
        grades = json.loads(stored.read_text(encoding="utf-8"))
    elif not runs_tests:
        return None
    else:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            grades = grade_twice(dataset.instance(case.task), dataset.rows[case.task], case.diff, folder)
        except MendlineError as error:
            grades = {"grade": Grade.ERROR, "reason": str(error), "set_aside": [], "official": None}
        if grades["grade"] != Grade.ERROR:
            (draft := folder / "draft.json").write_text(json.dumps(grades), encoding="utf-8")
            draft.replace(stored)
    resolved = None if grades["grade"] == Grade.ERROR else grades["grade"] == Grade.RESOLVED
    return {"task": case.task, "patch": case.patch, "expected": case.expected, "resolved": resolved, **grades}


def agrees(row: Row, other: str) -> bool:
    """An error shows nothing about the grader, so it agrees with nothing."""
    return row["resolved"] is not None and row["resolved"] == row[other]


def counts(kind: str, cases: Sequence[Case], every_row: Sequence[Row]) -> tuple[object, ...]:
    rows = [row for row in every_row if row["patch"].startswith(kind)]
    return (
        _KINDS[kind],
        f"{len(rows)} of {sum(case.patch.startswith(kind) for case in cases)}",
        sum(row["expected"] for row in rows),
        sum(bool(row["resolved"]) for row in rows),
        sum(agrees(row, "expected") for row in rows),
        sum(agrees(row, "official") for row in rows),
        ", ".join(f"{count} {grade}" for grade, count in Counter(row["grade"] for row in rows).most_common()),
    )


def differences(rows: Sequence[Row]) -> str:
    differing = [row for row in rows if not (agrees(row, "expected") and agrees(row, "official"))]
    if not differing:
        return "No grade differs from the expected one, or from the package's."
    header = ("Task", "Patch", "Should resolve", "`swebench` resolves", "Mendline's reason")
    return table(
        header, ([row[key] for key in ("task", "patch", "expected", "official", "reason")] for row in differing)
    )


def single_tests(rows: Sequence[Row]) -> str:
    compared = [row for row in rows if row.get("tests_differing") is not None]
    differing = [row for row in compared if row["tests_differing"]]
    return (
        f"The package found tests in {len(compared)} of the {len(rows)} logs. Of the "
        f"{sum(row['tests'] for row in compared):,} listed tests of those runs, the two graders judge "
        f"{sum(len(row['tests_differing']) for row in differing):,} differently, in {len(differing)} runs. "
        "The rows name them. Two causes are known. After a failed subtest, unittest prints the next test on the same "
        "line, where the package's parser misses it. And sympy 1.3 marks a listed test as expected to fail, which the "
        "official commits do not. It passes, and the package reads that as missing, even for the true fix."
    )


def write_page(cases: Sequence[Case], rows: Sequence[Row], version: str) -> None:
    trimmed = sum(bool(row["set_aside"]) for row in rows)
    write_result(
        "grading",
        "Grading",
        "python -m benchmarks.grading TASKS POOLS --work DIR",
        f"{RELEASE_NOTE} Each patch is graded as by `mendline eval --predictions`. "
        "`empty` runs the tests with no patch. "
        "The candidates come from SWE-agent, Moatless and Aider runs, and are held against their published verdicts. "
        "An error never counts as agreeing.",
        f"The tests of each patch run once. Mendline grades the runner's records, and `swebench` {version} grades what "
        "the same run printed, with its own parsers and `get_eval_report`. So this compares how results are read and "
        "judged, and not images, scripts or the applying of patches. sympy's tests run under pytest here, so they go "
        "through the package's parser for pytest, and are then matched by name. django's run on another Python than "
        "in its images, so their names and docstrings are first rewritten as that Python prints them.",
        *([] if len(rows) == len(cases) else [_INCOMPLETE]),
        table(
            ("Patches", "Graded", "Should resolve", "Resolved", "Agree with that", "Agree with `swebench`", "Grades"),
            (counts(kind, cases, rows) for kind in _KINDS),
        ),
        differences(rows),
        single_tests(rows),
        f"Patches with files set aside because they decide how tests are run: {trimmed}.",
        "[grading.jsonl](grading.jsonl) has a row for each patch.",
        rows=({key: value for key, value in row.items() if key != "reason"} for row in rows),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", help="rows with repo_path, python and environment")
    parser.add_argument("pools", type=Path, help="rows with instance_id and candidates, each with patch and resolved")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--only", nargs="+", metavar="ID", help="grade these tasks, and write no page")
    parser.add_argument("--so-far", action="store_true", help="run nothing; write the page from the stored rows")
    args = parser.parse_args()
    try:
        version = metadata.version("swebench")
    except metadata.PackageNotFoundError:
        sys.exit(f"This benchmark needs the official harness. Run: {INSTALL}")

    dataset = load_dataset(args.tasks)
    cases = [case for case in all_cases(dataset, read_rows(args.pools)) if not args.only or case.task in args.only]
    rows = []
    for number, case in enumerate(cases, start=1):
        started = time.monotonic()
        if row := graded(case, dataset, args.work.resolve(), not args.so_far):
            rows.append(row)
            grades = f"{row['grade']}, swebench {row['official']}, {time.monotonic() - started:.0f} s"
            print(f"[{number}/{len(cases)}] {case.task} {case.patch}: {grades}", file=sys.stderr)
    if args.only:
        print(differences(rows), single_tests(rows), sep="\n")
    else:
        write_page(cases, rows, version)


if __name__ == "__main__":
    main()
