import json
import sys

from mendline.modes.triage.duplicates import close_reports, oldest_first
from mendline.services.store.trace import TRACE_FILE
from mendline.stages.intake.submission import Submission
from mendline.values.receipt import Receipt
from tests.command import mendline
from tests.project import BUGGY, ISSUE, REPRODUCTION, RIGHT, SHALLOW, UNSORTED, Project, checks, edit, fenced
from tests.repos import write_files

REWORDED = "median gives the wrong value for an even number of values\n\nmedian([9, 1, 7, 3]) should give 5."
UNLIKE = "Dashboard shows 7 where 5 belongs"
ALSO_RIGHT = edit("ordered, half = sorted(values), len(values) // 2\nreturn (ordered[half] + ordered[~half]) / 2")
EMPTY = "median is wrong for an empty list of values\n\nmedian([]) raises IndexError, and should give None."
EMPTY_FIX = edit(f"if not values:\n    return None\n{BUGGY.strip()}")


def run_batch(project, tasks, *options, model=None):
    rows = [{"id": id, "body": text} for id, (text, _, _) in tasks.items()]
    for id, (_, test, repair) in tasks.items():
        files = {"reproduce/0.md": fenced(test).encode(), "repair/0.md": repair.encode()}
        write_files(project.folder / "replies" / id, files)
    done = mendline(
        *("batch", project.file("bugs.json", json.dumps(rows)), "--repo", project.repo, "--json", "--out", "run"),
        *("--model", model or "replay:replies", "--python", sys.executable, "--runner", "unittest"),
        *("--effort", "low", "--off", "accept,regression", *options),
        cwd=project.folder,
    )
    return {task["task_id"]: task for task in json.loads(done.stdout)["tasks"]}


def test_a_duplicate_is_proved_by_its_reproduction_and_never_by_its_wording(tmp_path):
    tasks = {
        "1": (ISSUE, REPRODUCTION, RIGHT),
        "2": (REWORDED, UNSORTED, ALSO_RIGHT),
        "3": (UNLIKE, UNSORTED, ALSO_RIGHT),
        "4": (EMPTY, checks("median([]) is None"), EMPTY_FIX),
    }
    project = Project(tmp_path)
    found = run_batch(project, tasks)

    assert {id: task["duplicate_of"] for id, task in found.items()} == {"1": None, "2": "1", "3": "1", "4": None}
    assert {task["verdict"] for task in found.values()} == {"plausible"}
    assert [found[id]["triage"]["kind"] for id in "1234"] == ["bug", "duplicate", "duplicate", "bug"]
    assert "#1" in found["2"]["triage"]["reply"]
    assert "repair" not in found["2"]["cost_by_stage"]
    assert found["2"]["patch"] == found["1"]["patch"] != found["3"]["patch"]
    assert "return None" in found["4"]["patch"]

    traces = {path: path.read_bytes() for path in tmp_path.glob(f"run/*/{TRACE_FILE}")}
    assert run_batch(project, tasks) == found
    assert traces and traces == {path: path.read_bytes() for path in traces}


def test_the_oldest_report_is_the_original_and_takes_the_patch_that_fixes_both(tmp_path):
    project = Project(tmp_path)
    tasks = {"20": (UNLIKE, UNSORTED, f"{RIGHT}CAUSE: It took one value."), "3": (ISSUE, REPRODUCTION, SHALLOW)}
    found = run_batch(project, tasks)

    assert {id: task["duplicate_of"] for id, task in found.items()} == {"3": None, "20": "3"}
    assert (found["3"]["patch"], found["3"]["explanation"]) == (found["20"]["patch"], "Cause: It took one value.")
    assert (found["3"]["verdict"], found["3"]["cost_by_stage"]["repair"]["calls"]) == ("plausible", 1)


def test_a_fix_does_not_give_way_to_a_newer_patch_elsewhere_that_mends_its_example_in_passing(tmp_path):
    padded = f"def median(values):\n    values = list(values)\n    assert values is not None\n{BUGGY}\n"
    project = Project(tmp_path, {"stats.py": f"{padded}\n\ndef total(values):\n    return sum(values)\n"})
    listed = "    values = list(values)"
    in_passing = edit(f"{listed}\n    if len(values) % 2 == 0:\n        return sum(values) / len(values)", listed)
    found = run_batch(project, {"1": (ISSUE, REPRODUCTION, SHALLOW), "2": (UNLIKE, UNSORTED, in_passing)})

    assert [(task["verdict"], task["duplicate_of"]) for task in found.values()] == [("plausible", None)] * 2


def test_age_goes_by_the_trackers_number_and_otherwise_by_the_backlogs_order():
    receipts = [Receipt(task_id=id, verdict="no_patch", summary="") for id in ("tax", "SHOP-10", "SHOP-9", "cart")]
    assert oldest_first(receipts) == ["SHOP-9", "SHOP-10", "tax", "cart"]


def test_only_reports_on_the_same_code_and_without_sealed_tests_borrow_a_patch(tmp_path):
    submissions = [
        Submission("first", ISSUE, tmp_path),
        Submission("unlike", UNLIKE, tmp_path),
        Submission("reworded", REWORDED, tmp_path),
        Submission("again", REWORDED, tmp_path),
        Submission("older", ISSUE, tmp_path, commit="v1"),
        Submission("sealed", ISSUE, tmp_path, accept=("test_sealed.py",)),
    ]
    assert close_reports(submissions) == {"reworded": "first", "again": "first"}
