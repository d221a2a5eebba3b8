"""Takes real closed issues from backlog to pull request, and compares the triage with the maintainers' resolution.

The list, triage.csv, holds only names and ids. With `--model batch:`, each backlog's requests are in WORK/*/rounds:
answer them, and run the same command until it no longer exits 4.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.common import Row
from benchmarks.fresh import read_list
from benchmarks.triage_backlogs import Backlog, backlogs_of
from benchmarks.triage_branches import deliver, read_delivered
from benchmarks.triage_page import write_page
from mendline.values.receipt import Verdict

LIST = Path(__file__).with_suffix(".csv")


def run_batch(backlog: Backlog, model: str, python: Path, options: Sequence[str]) -> None:
    model = f"batch:{backlog.folder / 'rounds'}" if model == "batch:" else model
    backlog.mendline("batch", backlog.export, "--out", backlog.run, "--model", model, "--python", python, *options)


def rows_of(backlog: Backlog) -> Iterator[Row]:
    receipts, delivered = backlog.receipts, read_delivered(backlog)
    for issue in backlog.issues:
        receipt = receipts[issue["number"]]
        triage, cost = receipt["triage"] or {}, receipt["cost"]
        yield {
            **issue,
            "kind": triage.get("kind"),
            "found_duplicate_of": receipt["duplicate_of"] or "",
            "found_fixed_by": (triage.get("fixed_by") or {}).get("id", ""),
            "verdict": receipt["verdict"],
            "source": receipt["replies"],
            "calls": cost["calls"],
            "tokens": cost["input_tokens"] + cost["output_tokens"],
            **delivered[issue["number"]],
        }


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to mendline batch.")
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE", help="The projects and their submodules.")
    parser.add_argument("--exports", type=Path, required=True, help="Holds issue exports, named OWNER__NAME.json.")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--python", type=Path, required=True, help="Has the projects' test and lint tools.")
    parser.add_argument("--model", required=True, help="As for mendline, but batch: takes no folder.")
    parser.add_argument("--restated", action="store_true", help="Say on the page that a model restated the texts.")
    parser.add_argument("--list", type=Path, default=LIST)
    given, options = parser.parse_known_args(arguments)

    python = given.python.absolute()
    backlogs = backlogs_of(read_list(given.list), given.work, given.clones)
    for backlog in backlogs:
        if not backlog.export.exists():
            backlog.lay_out(given.exports)
        if not backlog.is_finished:
            run_batch(backlog, given.model, python, options)
    if not all(backlog.is_finished for backlog in backlogs):
        return Verdict.WAITING.exit_code
    for backlog in backlogs:
        if not read_delivered(backlog):
            deliver(backlog, python)
    rows = [row for backlog in backlogs for row in rows_of(backlog)]
    write_page(rows, ["--model", given.model, *options, *["--restated"] * given.restated], given.restated)
    return 0


if __name__ == "__main__":
    sys.exit(main())
