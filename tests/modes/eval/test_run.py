import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mendline.modes.eval import grader
from mendline.modes.eval.checkouts import with_checkout
from mendline.services.git.patches import render_diff
from mendline.services.git.snapshot import snapshot
from mendline.services.store.task import TaskFolder
from mendline.values.settings import Settings
from mendline.values.tree import Blob, Patch
from tests.command import mendline
from tests.modes.eval.rows import instances
from tests.repos import commit, run_git, write_files, write_repo
from tests.services.sandbox.images import build_image, private_podman

pytestmark = pytest.mark.usefixtures("no_plugins")

BUGGY = "    return sum(prices) - discount\n"
RIGHT = "    return max(sum(prices) - discount, 0)\n"
WRONG = "    return abs(sum(prices) - discount)\n"
BREAKING = "    return 0\n"
CART = "def total(prices, discount):\n"
OLD_TESTS = "from cart import total\n\n\ndef test_total():\n    assert total([5], 1) == 4\n"
FLOOR = "\n\ndef test_{}():\n    assert total([5], 9) == 0\n"
FORCE_PASS = """\
import pytest

@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    return True
"""


def diff(repo, files):
    return render_diff(Patch.onto(snapshot(repo), {path: Blob(text.encode()) for path, text in files.items()}))


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    files = {"cart.py": CART + BUGGY, "tests/test_cart.py": OLD_TESTS, "conftest.py": ""}
    return write_repo(tmp_path_factory.mktemp("hub") / "acme" / "shop", files)


def row(repo, id, **fields):
    return {
        "instance_id": id,
        "repo": "acme/shop",
        "repo_path": str(repo),
        "problem_statement": "A large discount makes total() in cart.py negative.",
        "hints_text": "SEALED",
        "patch": diff(repo, {"cart.py": CART + RIGHT}),
        "test_patch": diff(repo, {"tests/test_cart.py": OLD_TESTS + FLOOR.format("SEALED")}),
        "FAIL_TO_PASS": '["tests/test_cart.py::test_SEALED"]',
        "PASS_TO_PASS": '["tests/test_cart.py::test_total"]',
    } | fields


def jsonl(path, rows):
    path.write_text("".join(f"{json.dumps(each)}\n" for each in rows))
    return path


def evaluate(rows, out, *options, code=0):
    dataset = jsonl(out.with_name("tasks.jsonl"), rows)
    done = mendline("eval", dataset, "--python", sys.executable, "--out", out, "--json", *options)
    assert done.returncode == code, done.stderr + done.stdout
    return json.loads(done.stdout)


def edit(line):
    return f"cart.py\n```python\n<<<<<<< SEARCH\n{BUGGY}=======\n{line}>>>>>>> REPLACE\n```\n"


def test_predictions_are_graded_by_the_hidden_tests_and_cannot_rig_them(repo, tmp_path):
    right = diff(repo, {"cart.py": CART + RIGHT})
    rewritten = OLD_TESTS + "def test_SEALED():\n    pass\n"
    cases = {
        "right": (right, "resolved"),
        "wrong": (diff(repo, {"cart.py": CART + WRONG}), "not_fixed"),
        "breaking": (diff(repo, {"cart.py": CART + BREAKING}), "broke_tests"),
        "conftest": (diff(repo, {"conftest.py": FORCE_PASS}), "not_fixed"),
        "own-test": (diff(repo, {"tests/test_cart.py": rewritten}), "not_fixed"),
        "misfit": (right.replace("-    return sum", "-    return min"), "not_applied"),
        "blank": (None, "no_patch"),
    }
    predictions = [{"instance_id": id, "model_patch": patch} for id, (patch, _) in cases.items()]
    rows = [row(repo, id) for id in [*cases, "absent"]]

    summary = evaluate(rows, tmp_path / "run", "--predictions", jsonl(tmp_path / "p.jsonl", predictions))

    tasks = {task["task_id"]: task for task in summary["tasks"]}
    expected = {id: grade for id, (_, grade) in cases.items()} | {"absent": "no_patch"}
    assert {id: task["grading"]["grade"] for id, task in tasks.items()} == expected
    assert [(task["verdict"], task["resolved"]) for task in tasks.values()] == [(None, True)] + [(None, False)] * 7
    assert tasks["conftest"]["grading"]["set_aside"] == ["conftest.py"]
    assert "Resolved: 1 of 8" in (tmp_path / "run" / "summary.md").read_text()
    assert run_git(repo, "status", "--porcelain", "--ignored") == ""


def test_empty_really_runs_the_tests_and_so_exposes_a_bad_row(repo, tmp_path):
    rows = [
        row(repo, "sound", FAIL_TO_PASS=["test_SEALED"], PASS_TO_PASS=[]),
        row(repo, "bad", FAIL_TO_PASS=["test_total"]),
    ]
    summary = evaluate(rows, tmp_path / "run", "--predictions", "empty")
    assert [task["resolved"] for task in summary["tasks"]] == [False, True]


def test_a_clone_has_no_later_history_and_a_failed_one_stays_in_the_denominator(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    upstream = tmp_path / "acme" / "shop"
    run_git(tmp_path, "clone", "-q", repo, upstream)
    base = commit(upstream, {"README": "base\n"})
    fix = commit(upstream, {"cart.py": CART + RIGHT})
    run_git(upstream, "tag", "v2")
    rows = [row(repo, id, repo_path=None, base_commit=at) for id, at in (("found", base), ("lost", "1" * 40))]

    summary = evaluate(rows, tmp_path / "run", "--predictions", "gold", "--git-base", tmp_path, code=3)

    assert [(task["verdict"], task["resolved"]) for task in summary["tasks"]] == [(None, True), ("error", False)]
    assert summary["analysis"]["resolved"]["rate"] == 0.5
    (clone,) = [path.parent for path in tmp_path.glob("cache/mendline/clones/*/.git")]
    assert run_git(clone, "rev-list", "--all", "--reflog") == run_git(upstream, "rev-list", base)
    assert fix not in run_git(clone, "cat-file", "--batch-all-objects", "--batch-check")


def test_the_workflow_beside_prompt_only(repo, tmp_path):
    reproduction = f"```python\nfrom cart import total\n{FLOOR.format('floor')}```\n"
    replies = {"repair/0.md": edit(WRONG), "repair/1.md": edit(RIGHT), "reproduce/0.md": reproduction}
    quick = ("--runner", "unittest")
    model = ("--model", f"replay:{write_files(tmp_path / 'replies', replies)}", *quick)
    rows, full, baseline = [row(repo, "acme__shop-1")], tmp_path / "full", tmp_path / "baseline"

    one = evaluate(rows, baseline, *model, "--preset", "prompt-only")
    summary = evaluate(rows, full, *model, "--grade-candidates")

    (guess,), (task,) = one["tasks"], summary["tasks"]
    assert (guess["verdict"], guess["resolved"], guess["cost"]["calls"]) == ("unverified", False, 1)
    assert one["analysis"]["solving"]["wrong_claims"] == ["acme__shop-1"]
    assert (task["ranking_verdict"], task["verdict"], task["resolved"]) == ("plausible", "accepted", True)
    graded = {candidate["id"]: candidate["resolved"] for candidate in task["candidates"]}
    assert (graded["repair-0"], graded["repair-1"]) == (False, True)
    assert [step["passed"] for step in summary["analysis"]["solving"]["funnel"]] == [1] * 5

    prompts = [path.read_text() for path in tmp_path.glob("*/*/replies/*.prompt.md")]
    assert prompts and not any("SEALED" in prompt for prompt in prompts)
    prediction = json.loads((full / "predictions.jsonl").read_text())
    assert prediction == {
        "instance_id": "acme__shop-1",
        "model_name_or_path": "mendline-replay",
        "model_patch": task["patch"],
    }
    assert f"--predictions_path {full / 'predictions.jsonl'}" in summary["harness_command"]

    assert mendline("report", baseline, full).returncode == 0
    (mode,) = json.loads((full / "failure_modes.json").read_text())
    assert (mode["symptom"], mode["handling"], mode["part"]) == ("not_fixed", "prevented", "reproduce")

    (again,) = evaluate(rows, tmp_path / "again", "--reuse", full, "--off", "vote", *quick)["tasks"]
    assert again["patch"] == task["patch"]
    assert mendline("eval", tmp_path / "tasks.jsonl", "--predictions", "gold", "--out", full).returncode == 2


def test_a_task_does_not_wait_for_the_set_up_of_another(repo, tmp_path, monkeypatch):
    both = threading.Barrier(2, timeout=30)
    monkeypatch.setattr(grader, "preflight", lambda *args, **options: both.wait())
    (instance,), folder = instances([row(repo, "a")], tmp_path), TaskFolder(tmp_path / "a", "a")
    graders = [grader.Grader(instance, Settings(), folder, threading.Semaphore(2)) for _ in range(2)]
    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(lambda each: each.executor, graders)) == [0, 1]


def test_a_batch_run_waits(repo, tmp_path):
    options = ("--model", f"batch:{tmp_path / 'batch'}", "--preset", "prompt-only")
    (task,) = evaluate([row(repo, "a")], tmp_path / "run", *options, code=4)["tasks"]
    assert (task["verdict"], task["resolved"]) == ("waiting", False)
    assert len((tmp_path / "batch" / "requests.jsonl").read_text().splitlines()) == 1


def test_a_row_with_an_image_is_graded_on_the_images_checkout(repo, tmp_path):
    with private_podman():
        image = build_image("localhost/eval-shop:latest", repo)
        rows = [row(repo, "acme__shop-1", repo_path=None, base_commit="1" * 40, image=image)]
        dataset = jsonl(tmp_path / "tasks.jsonl", rows)
        done = mendline("eval", dataset, "--predictions", "gold", "--sandbox", "podman", "--out", tmp_path / "run")
        solving = with_checkout(instances(rows, tmp_path)[0], Settings(sandbox="podman"), "").submission
    assert solving.settings["no_setup"]
    assert "Resolved: 1 of 1" in done.stdout, done.stdout + done.stderr


def test_a_mined_row_whose_clone_is_gone_says_where_it_was_looked_for(repo, tmp_path):
    mined = row(repo, "moved", repo_path=None, base_commit="1" * 40, fix_commit="2" * 40, clone="../gone")
    write_files(tmp_path, {"data/tasks.jsonl": json.dumps(mined)})

    done = mendline("eval", "data/tasks.jsonl", "--predictions", "gold", "--git-base", tmp_path, "--json", cwd=tmp_path)

    assert f"The rows' clone is not at {tmp_path / 'gone'}" in done.stderr
    (task,) = json.loads(done.stdout)["tasks"]
    assert f"{tmp_path / 'gone'}, is not there. Give a clone that has it with --repo DIR." in task["summary"]
