"""How often Mendline picks a correct patch from a pool of published ones, with no model and no hidden test."""

import math
import re
import sys
from collections import Counter
from statistics import mean

from unidiff import PatchSet, UnidiffParseError

from benchmarks.common import RELEASE_NOTE, Row, percent, table, write_result
from benchmarks.pools import PatchPool, pool_arguments, read_pools
from mendline import Receipt
from mendline.values.suspects import Signal

SIGNALS = ("regression", "vote", "guards")
MENDLINE = "Mendline"
_OFF = ("checks", *Signal)
"""These take time, and with no model they decide neither the winner nor its verdict."""


def plain_votes(pool: PatchPool) -> list[int]:
    """Candidates agree when their changed lines do, ignoring comments, spaces and new files."""

    def lines(diff: str) -> frozenset[tuple[str, str, str]] | str:
        try:
            files = [file for file in PatchSet(diff) if not file.is_added_file]
        except UnidiffParseError:
            return diff
        changed = [(file.path, line) for file in files for hunk in file for line in hunk if not line.is_context]
        bare = [(path, line.line_type, re.sub(r"#.*|\s", "", line.value)) for path, line in changed]
        return frozenset(entry for entry in bare if entry[2])

    keys = [lines(candidate["patch"]) for candidate in pool.candidates]
    return [keys.count(key) for key in keys]


def reproductions_fixed(receipt: Receipt) -> list[int]:
    rows = {candidate.id: candidate.tests for candidate in receipt.candidates}
    twins = {c.id: re.search(r"patch-\d+", c.reason)[0] if c.fate == "merged" else c.id for c in receipt.candidates}
    files = [each.tests for each in receipt.reproductions if each.tests and each.path]
    return [sum(all(rows[twins[id]].get(test) == "passed" for test in tests) for tests in files) for id in rows]


def chance(pool: PatchPool, scores: list) -> float:
    """That the best-scored candidate is correct, with ties split evenly."""
    return mean(row["resolved"] for row, score in zip(pool.candidates, scores, strict=True) if score == max(scores))


def row_of(pool: PatchPool) -> Row:
    """For each rule, the chance that it picks a correct patch."""
    receipt = pool.fix("all", off=_OFF)
    without = {signal: pool.fix(signal, off=[signal, *_OFF]) for signal in SIGNALS}
    bare = PatchPool(pool.task, pool.candidates, [], pool.folder).fix("no-repro", off=_OFF)
    # The baseline has no guards, so it needs the test results of the candidates that ours refuse.
    fixed, votes = reproductions_fixed(without["guards"]), plain_votes(pool)
    picks = {
        MENDLINE: pool.is_correct(receipt.winner),
        **{f"with `--off {signal}`": pool.is_correct(each.winner) for signal, each in without.items()},
        "with no `--repro`": pool.is_correct(bare.winner),
        "Baseline: random": chance(pool, [0] * len(pool.candidates)),
        "Baseline: vote": chance(pool, votes),
        "Baseline: most reproductions fixed, then vote": chance(pool, list(zip(fixed, votes, strict=True))),
    }
    print(pool.id, picks[MENDLINE], receipt.verdict, receipt.seconds, receipt.summary, file=sys.stderr)
    return {"task": pool.id, "verdict": str(receipt.verdict), "picks": picks}


def main() -> None:
    pools = read_pools(pool_arguments(__doc__).parse_args())
    rows = [row_of(pool) for pool in pools]
    correct = {rule: sum(row["picks"][rule] for row in rows) for rule in rows[0]["picks"]}
    given = Counter(row["verdict"] for row in rows)
    right = Counter(row["verdict"] for row in rows if row["picks"][MENDLINE])
    rate = correct[MENDLINE] / len(pools)
    write_result(
        "selection",
        "Picking a correct patch",
        "python -m benchmarks.selection TASKS POOLS --work DIR",
        f"{RELEASE_NOTE} {len(pools)} pools hold {sum(len(pool.candidates) for pool in pools)} patches from published "
        "SWE-agent, Moatless and Aider runs, and most have reproductions from AssertFlip. Each pool goes through `fix` "
        "with `--patch`, `--repro` and `--suite-budget 0`, with no model and no hidden test. A pick is correct if its "
        f"published verdict is resolved. One pool is {100 / len(pools):.1f} points, and the standard error is "
        f"{100 * math.sqrt(rate * (1 - rate) / len(pools)):.1f}, so most differences below are within noise.",
        table(("Rule", "Correct pick, %"), [(name, percent(count, len(pools))) for name, count in correct.items()]),
        table(
            ("Verdict", "Pools", "Correct", "%"),
            [(v, n, right[v], percent(right[v], n)) for v, n in given.most_common()],
        ),
        rows=rows,
    )


if __name__ == "__main__":
    main()
