"""Nightly on real regressions, beside `git bisect run`. It resumes: each finished case is kept in SCRATCH."""

import argparse
import csv
import json
import os
import re
import shlex
import shutil
import statistics
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.common import Row, table, write_result
from benchmarks.nightly_reference import PythonProject, check_out, kept, run, share, tuned_on
from mendline.modes.nightly.run import Options, nightly
from mendline.values.events import Event
from mendline.values.layout import belongs_to_tests
from mendline.values.settings import Settings

CASES = Path(__file__).with_suffix(".csv")
# `git bisect run` needs a script. This one lays the fix's tests over each commit, and skips one that cannot load them.
_BISECT = (
    'echo >> "$0.runs"; git checkout -q {fix} -- {files}; {test}; s=$?; git reset -q --hard; exit $((s > 1 ? 125 : s))'
)


def measure(case: Row, clones: Path, scratch: Path) -> Row:
    work = scratch / case["fix"]
    shutil.rmtree(work, ignore_errors=True)
    repo = check_out(clones, case["repo"], case["fix"], work / "repo")
    project = PythonProject(repo, scratch / re.sub(r"\W+", "-", f"venv {case['python']} {case['also']}"))
    if not project.venv.exists():
        project.create(case["python"], "pytest", *case["also"].split())

    def git(*arguments: object) -> str:
        return run(repo, "git", *arguments).stdout.strip()

    def lay_tests_over(commit: str) -> None:
        git("checkout", "-qf", "--detach", commit)
        git("checkout", "-q", case["fix"], "--", *files)

    def passing(commit: str, *targets: str) -> set[str]:
        lay_tests_over(commit)
        output = run(repo, *pytest, "-rp", *targets, check=False).stdout
        return set(re.findall(r"(?m)^PASSED (\S+::.*)$", output))

    files = [*filter(belongs_to_tests, git("show", "--format=", "--name-only", "--diff-filter=d", case["fix"]).split())]
    pytest = ("env", "PYTHONPATH=.:src", str(project.python), "-m", "pytest", "-q", "--tb=no", "-pno:cacheprovider")
    culprit, head = git("rev-parse", case["culprit"], f"{case['fix']}^").split()
    modules = [path for path in files if path.endswith(".py")]
    shown = sorted(passing(case["fix"], *modules) - passing(head, *modules))
    if not (tests := shown and sorted(passing(f"{culprit}^", *shown) - passing(culprit, *shown))):
        return {"left_out": "no test of the fix starts to fail at the named commit"}
    test, release = tests[0], run(repo, "git", "describe", "--tags", "--abbrev=0", f"{culprit}^", check=False).stdout
    starts = (*release.split(), f"{culprit}~8", f"{culprit}^")
    good = git("rev-parse", f"{next(start for start in starts if passing(start, test))}^{{commit}}")

    script = work / "bisect.sh"
    script.write_text(_BISECT.format(fix=case["fix"], files=shlex.join(files), test=shlex.join([*pytest, test])))
    Path(f"{script}.runs").touch()
    git("checkout", "-qf", "--detach", head)
    said = run(repo, "git", "bisect", "start", head, good, check=False).stdout
    said += run(repo, "git", "bisect", "run", "sh", script, check=False).stdout
    git("bisect", "reset", head)

    lay_tests_over(head)
    events: list[Event] = []
    # The scope allows no edit, so that the time is that of finding the culprit.
    settings = Settings(python=str(project.python), test_cmd=f"python -m pytest {shlex.quote(test)}", allow=("/none",))
    started = time.monotonic()
    night = nightly(Options(repo, work / "night", work / "state", good), settings, events.append)
    causes = [receipt.cause for receipt in night.receipts if receipt.cause and test in receipt.cause.tests]
    labels = [str(event.data.get("label")) for event in events if event.data.get("stored") is False]
    return {
        "commits": int(git("rev-list", "--count", f"{good}..{head}")),
        "right": any(cause.culprit == culprit for cause in causes),
        "runs": sum(label.startswith(("failures at ", "whole files at ")) for label in labels),
        "builds": len([*Path(os.environ["XDG_CACHE_HOME"]).glob("mendline/environments/*/record.json")]),
        "seconds": round(time.monotonic() - started),
        "git_right": f"{culprit} is the first bad commit" in said,
        "git_runs": len(Path(f"{script}.runs").read_text()),
    }


def report(rows: Sequence[Row], listed: int) -> list[str]:
    used = [row for row in rows if "left_out" not in row]
    figures = [
        ("The culprit is right", share(used, "right"), share(used, "git_right"), "90%"),
        (
            "... in no more test runs than git",
            share([{"ok": row["right"] and row["runs"] <= row["git_runs"]} for row in used], "ok"),
            "",
            "90%",
        ),
        ("Test runs in all", *(sum(row[key] for row in used) for key in ("runs", "git_runs")), ""),
        ("Median seconds", statistics.median(row["seconds"] for row in used), "", ""),
    ]
    columns = ("repo", "fix", "commits", "right", "runs", "git_right", "git_runs", "builds", "seconds")
    header = ("Project", "Fix", "Commits", "Right", "Runs", "git right", "git's runs", "Builds", "Seconds")
    return [
        f"**{len(rows)} of the {listed} listed cases were run, and {len(used)} count.** The target is for 15.",
        "Each case is a real fix whose message names the commit that caused the bug, and which brings a test. The "
        "checkout is the fix's parent with that test, uncommitted, as the whole suite. `--good` is the last release "
        "before the named commit, or if the test does not pass there, the commit 8 before it, or else its parent. "
        "No model is set.",
        f"A model chose {listed} fixes, listed in `{CASES.name}`, from a search of commit messages. "
        f"Of those run, {len(rows) - len(used)} are left out, because under plain pytest none of their tests passes "
        "before the named "
        "commit and fails at it. Many listed fixes revert that commit, and so lie close to it.",
        table(("Measure", "Mendline", "`git bisect run`", "Target"), figures),
        *tuned_on(rows),
        "Runs are those at earlier commits. Mendline also runs the failure 4 to 9 times on today's code, to tell it "
        "from a flaky one, which git does not. Seconds are wall time for the whole night, on a machine with other "
        "work.",
        table(header, ([row[column] for column in columns] for row in used)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, metavar="CLONES", help="a folder of clones, each named owner+name")
    parser.add_argument("scratch", type=Path, metavar="SCRATCH")
    parser.add_argument("--count", type=int, default=15, help="stop after this many usable cases")
    parser.add_argument("--finished", action="store_true", help="run nothing, and report the cases that are done")
    args = parser.parse_args()
    scratch, rows = args.scratch.resolve(), list[Row]()
    listed = list(csv.DictReader(CASES.read_text().splitlines()))
    for case in listed:
        done = (scratch / f"{case['fix']}.json").exists()
        if done if args.finished else sum("left_out" not in row for row in rows) < args.count:
            os.environ["XDG_CACHE_HOME"] = str(scratch / case["fix"] / "cache")
            found = kept(scratch / f"{case['fix']}.json", partial(measure, case, args.clones, scratch))
            rows.append({**case, **found})
            print(json.dumps(rows[-1]), flush=True)
    command = f"python -m benchmarks.nightly_regressions CLONES SCRATCH --count {args.count}"
    write_result("nightly-regressions", "Nightly on real regressions", command, *report(rows, len(listed)), rows=rows)


if __name__ == "__main__":
    main()
