"""How many wrong patches one challenge exposes, and how many right ones it marks, on published patches.

With `--model batch:DIR` it exits 4 while requests wait. Run it again as results arrive.
"""

import random
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.attack import Target, attack, failing, fair
from benchmarks.common import RELEASE_NOTE, Row, share, table, write_result
from benchmarks.pools import PatchPool, pool_arguments, read_pools
from mendline import Verdict
from mendline.stages.intake.submission import Submission

SEED = 1
RULES: dict[str, Callable[[Row], object]] = {
    "A test fails with the patch": failing,
    "... and the project's own fix passes it: a real fault": fair,
    "... and the project's own fix fails each such test too": lambda row: failing(row) and not fair(row),
    "A counterexample: a test that passes on the base and fails with the patch": lambda row: row["counterexample"],
    "... and the project's own fix passes it": lambda row: row["fair_counterexample"],
    "... and the project's own fix fails each one too": lambda row: (
        row["counterexample"] and not row["fair_counterexample"]
    ),
    "No test could be counted": lambda row: not (failing(row) or row["survived"]),
    "Baseline: the reviewer names a fault in words": lambda row: row["claims"],
}


def draw(pool: PatchPool) -> list[int]:
    """One wrong patch and one right one."""
    chance = random.Random(f"{SEED} {pool.id}")
    groups = ([n for n, row in enumerate(pool.candidates) if row["resolved"] is right] for right in (False, True))
    return [chance.choice(group) for group in groups]


def target_of(pool: PatchPool, number: int) -> Target:
    task = pool.task
    report = Submission(
        pool.id, task["problem_statement"], Path(task["repo_path"]), settings={"python": task["python"]}
    )
    return Target(report, pool.candidates[number]["patch"], task["patch"])


def main() -> None:
    parser = pool_arguments(__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--count", type=int, default=45, help="how many pools")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    pools = read_pools(args)
    random.Random(SEED).shuffle(pools)
    drawn = [(pool, number) for pool in sorted(pools[: args.count], key=lambda each: each.id) for number in draw(pool)]
    found = attack([target_of(*each) for each in drawn], args.model, args.work, args.workers)
    if found is None:
        sys.exit(Verdict.WAITING.exit_code)
    rows = [
        {"task": pool.id, "patch": number, "right": pool.candidates[number]["resolved"], **counts}
        for (pool, number), counts in zip(drawn, found, strict=True)
    ]
    sides = [[row for row in rows if row["right"] is right] for right in (False, True)]
    source = (
        "model-written replies supplied through batch files" if "batch:" in args.model else f"replies of {args.model}"
    )
    write_result(
        "challenge",
        "Challenging published patches",
        f"python -m benchmarks.challenge TASKS POOLS --work DIR --model batch:DIR --count {args.count}",
        f"{RELEASE_NOTE} One wrong and one right patch, by their published verdicts, are drawn with seed {SEED} from "
        f"each of {len(sides[0])} pools. Each is challenged alone, once, with no reproduction, regression test or "
        f"refinement. The figures rest on {sum(row['calls'] for row in rows)} {source}. A model may know these public "
        "tasks. A right patch is one that passes the hidden tests, so it may still have a fault. To tell, each test "
        "that fails with a patch is also run with the project's own fix.",
        table(
            ("", "Wrong patches", "Right patches"),
            [(name, *(share(side, rule) for side in sides)) for name, rule in RULES.items()],
        ),
        rows=rows,
    )


if __name__ == "__main__":
    main()
