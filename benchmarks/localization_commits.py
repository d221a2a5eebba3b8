"""What meaning and history add to localization, on projects' past fixes.

No test is run, so any language serves, and fixes that change several files are plentiful.
"""

import argparse
import random
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.common import Row, write_result
from benchmarks.localization import BEYOND_THE_CODE, by_variant, measure_all, rates, splits
from mendline.services.git.git import git, git_records
from mendline.services.models.embeddings import DEFAULT_MODEL
from mendline.services.repomap.languages import language_of
from mendline.values.layout import belongs_to_tests

SEED = 1
RECENT = 600
MOST_FILES = 4
FEWEST_WORDS = 8
_FIXES = re.compile(r"\b(?:fix|bug)", re.IGNORECASE)


def fixes(clone: Path) -> Iterator[Row]:
    """In random order, the recent commits that say they fix something, and edit tests and a few source files."""
    log = [
        each.split("\n", 1) for each in git_records(clone, "log", "-z", "--no-merges", f"-{RECENT}", "--format=%H\n%B")
    ]
    for commit, message in random.Random(SEED).sample(log, len(log)):
        if _FIXES.search(message) and len(message.split()) >= FEWEST_WORDS:
            edited = git_records(clone, "show", "-z", "--format=", "--name-only", "--diff-filter=M", commit)
            source = [path for path in edited if language_of(path) and not belongs_to_tests(path)]
            if 0 < len(source) <= MOST_FILES and any(map(belongs_to_tests, edited)):
                yield {
                    "instance_id": f"{clone.name}-{commit[:10]}",
                    "repo": clone.name,
                    "clone": str(clone),
                    "base_commit": f"{commit}^",
                    "problem_statement": message,
                    "patch": git(clone, "diff", f"{commit}^", commit, "--", *source).decode(errors="replace"),
                    "files": len(source),
                }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument("--each", type=int, default=12, help="how many fixes of each clone")
    parser.add_argument("--tuned", nargs="+", default=[], metavar="NAME", help="the clones that weights were set on")
    args = parser.parse_args()
    tasks = {row["instance_id"]: row for clone in args.clones for row in islice(fixes(clone.resolve()), args.each)}
    measured = measure_all(list(tasks.values()), None, DEFAULT_MODEL, BEYOND_THE_CODE)
    rows = [{**row, "files": tasks[row["task"]]["files"]} for row in measured]
    write_result(
        "localization_commits",
        "Localization with no model, on past fixes of other projects",
        f"python -m benchmarks.localization_commits CLONE... --each {args.each} --tuned {' '.join(args.tuned)}",
        f"{len(rows)} fixes, drawn with seed {SEED} from the last {RECENT} commits of "
        f"{', '.join(sorted({row['repo'] for row in rows}))}. Each says that it fixes something, and edits tests and "
        f"at most {MOST_FILES} source files. Its commit message stands for the report. That is shorter than an issue "
        "and often names the code, so these figures compare signals and do not predict the accuracy on issues. They "
        "are percentages, defined in [localization.md](localization.md).",
        rates("Group", splits(rows, "ranking", mined=True)),
        "## With each signal off",
        by_variant(rows),
        "On the projects that are not named after `--tuned`. No weight was set on them, but their totals were in view:",
        by_variant([row for row in rows if row["repo"] not in args.tuned]),
        "On all fixes that change several files:",
        by_variant([row for row in rows if row["files"] > 1]),
        rows=rows,
    )


if __name__ == "__main__":
    main()
