"""The workflow beside a single prompt, on mined tasks, with one model for both.

The first file's tasks also run with steps switched off, and their winners are challenged a second time.

With `--model batch:DIR` it exits 4 while requests wait. Run it again as results arrive.
"""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from benchmarks.attack import Target, attack, tests_with
from benchmarks.common import Row, read_rows
from benchmarks.end_to_end_page import ONE_PROMPT, WITHOUT, WORKFLOW, write_page
from mendline import Receipt, Verdict
from mendline.modes.eval.checkouts import with_checkout
from mendline.modes.eval.dataset import load_dataset
from mendline.services.store.run import read_run
from mendline.services.store.task import TaskFolder
from mendline.values.receipt import ChallengeFate
from mendline.values.settings import Settings
from mendline.values.text import CHARS_PER_TOKEN

SHORTEST_CACHED = 1024
"""Providers cache no prefix of fewer tokens."""
AFTER_THE_FREEZE = "accept,checks"
"""These steps take time, and cannot change the winner or its grade."""
OPTIONS = {
    WORKFLOW: ("--grade-candidates", "--off", AFTER_THE_FREEZE),
    ONE_PROMPT: ("--preset", ONE_PROMPT),
    **{arm: ("--off", f"{step},review,{AFTER_THE_FREEZE}") for step, arm in WITHOUT.items()},
}


def model_for(args: argparse.Namespace, run: Path) -> str:
    return f"{args.model}/{run.parent.name}-{run.name}" if args.model.startswith("batch:") else args.model


def evaluate(tasks: Path, out: Path, args: argparse.Namespace, *options: str) -> None:
    command = [sys.executable, "-m", "mendline", "eval", tasks, "--model", model_for(args, out), "--out", out]
    code = subprocess.run([*command, "--workers", str(args.workers), *options], stdout=subprocess.DEVNULL).returncode
    if code not in (0, Verdict.ERROR.exit_code, Verdict.WAITING.exit_code):
        sys.exit(code)


def cache_reads(prompts: Sequence[str]) -> int:
    """The tokens that a prompt shares from its start with an earlier one. The sum does not depend on their order."""
    lengths = (
        next((at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), len(one))
        for one, other in pairwise(sorted(prompts))
    )
    return sum(tokens for length in lengths if (tokens := length // CHARS_PER_TOKEN) >= SHORTEST_CACHED)


def row_of(folder: TaskFolder, receipt: Receipt) -> Row:
    resolved = {candidate.id: bool(candidate.resolved) for candidate in receipt.candidates}
    challenged = receipt.challenges[0].candidate if receipt.challenges else receipt.winner
    return {
        "task": receipt.task_id,
        "resolved": bool(receipt.resolved),
        "verdict": receipt.ranking_verdict or receipt.verdict,
        "confidence": receipt.ranking_confidence,
        "first_candidate": resolved.get("repair-0", False),
        "before_challenge": resolved.get(challenged or "", False),
        "calls": {stage: spend.calls for stage, spend in receipt.cost_by_stage.items()},
        "tokens": receipt.cost.tokens,
        "cache_reads": cache_reads([exchange.prompt for exchange in folder.exchanges()]),
        "challenge": {fate.value: count for fate in ChallengeFate if (count := len(tests_with(receipt, fate)))},
    }


def second_challenge(
    tasks: Path, receipts: Sequence[Receipt], work: Path, args: argparse.Namespace
) -> list[Row] | None:
    """For each receipt's patch, what a new review's tests show. None while replies are awaited."""
    dataset = load_dataset(str(tasks))
    instances = (with_checkout(dataset.instance(receipt.task_id), Settings(), "") for receipt in receipts)
    targets = [Target(each.submission, r.patch, each.gold) for each, r in zip(instances, receipts, strict=True)]
    return attack(targets, model_for(args, work / "second"), work / "second", args.workers)


def measure(tasks: Path, args: argparse.Namespace, *, is_first: bool) -> list[Row] | None:
    """A row for each task in each arm. None while replies are awaited."""
    work, marks = args.work.resolve() / tasks.stem, {row["instance_id"]: row["marks"] for row in read_rows(tasks)}
    done = []
    for arm in OPTIONS if is_first else (WORKFLOW, ONE_PROMPT):
        evaluate(tasks, work / arm, args, *OPTIONS[arm])
        done += [(arm, folder, folder.receipt()) for folder in read_run(work / arm).tasks]
    if any(receipt.verdict is Verdict.WAITING for _, _, receipt in done):
        return None
    patched = {(arm, r.task_id): r for arm, _, r in done if is_first and r.patch and arm in (WORKFLOW, ONE_PROMPT)}
    if (found := second_challenge(tasks, list(patched.values()), work, args)) is None:
        return None
    second = dict(zip(patched, found, strict=True))
    return [
        {"set": tasks.stem, "arm": arm, **row_of(folder, receipt), "marks": marks[receipt.task_id]}
        | {"second": second.get((arm, receipt.task_id))}
        for arm, folder, receipt in done
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+", help="files from `mendline mine`, each reported by itself")
    parser.add_argument("--model", required=True)
    parser.add_argument("--work", type=Path, required=True, help="keeps the runs, so that the benchmark resumes")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    sets = [measure(tasks, args, is_first=tasks == args.tasks[0]) for tasks in args.tasks]
    if None in sets:
        sys.exit(Verdict.WAITING.exit_code)
    write_page([row for rows in sets for row in rows], args.model)


if __name__ == "__main__":
    main()
