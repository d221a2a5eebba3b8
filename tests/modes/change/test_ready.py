"""A real run, made ready to merge by `apply` and `publish`."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mendline.modes.apply import Choice, apply_run
from mendline.modes.publish.publisher import Options
from mendline.modes.publish.run import publish
from mendline.services.store.run import read_run
from tests.command import mendline
from tests.github_server import point_at
from tests.project import FILES, REPRODUCTION, Project, checks, edit
from tests.pulls_server import PullsServer, bare_remote
from tests.repos import run_git, write_files

UNTIDY = edit("s=sorted(values)\nreturn (s[len(s)//2]+s[(len(s)-1)//2])/2")
RUFF = Path(sys.executable).with_name("ruff")
QUICK = {"off": ["localize", "review"], "candidates": 1}


@pytest.mark.skipif(not RUFF.exists(), reason="ruff is not installed")
def test_the_branch_holds_the_test_the_formatting_and_a_fragment_and_is_published_as_it_is(tmp_path, monkeypatch):
    files = {
        "stats.py": FILES["stats.py"].replace("sum(values)", "sum( values )"),
        "pyproject.toml": "[tool.ruff.format]\n[tool.ruff.lint]\nselect = ['E9']\n",
        "news/1.bugfix.md": "Old.\n",
        "mendline.toml": "with_tests = true\n",
    }
    project = Project(tmp_path, files)
    write_files(project.repo, {"stats.egg-info/PKG-INFO": "Name: stats\n"})
    project.repair(UNTIDY, reproduce=[REPRODUCTION.replace("import *", "import median")], **QUICK)

    [task] = json.loads(mendline("apply", project.out, "--json").stdout)["tasks"]

    assert task["status"] == "created" and "ruff finds nothing new" in task["reason"], task
    changed = run_git(project.repo, "diff", "--name-only", "main", task["branch"]).split()
    assert [re.sub(r"\+[\w-]+", "+", path) for path in changed] == [
        "news/+.bugfix.md",
        "stats.py",
        "tests/test_stats.py",
    ]
    assert " ".join(run_git(project.repo, "log", "-1", task["branch"]).split()).count("whole suite") == 1
    code = run_git(project.repo, "show", f"{task['branch']}:stats.py")
    assert "s = sorted(values)" in code and "sum( values )" in code
    run_git(tmp_path, "clone", "-q", "-b", task["branch"], str(project.repo), "branch")
    done = subprocess.run([sys.executable, "-m", "unittest"], cwd=tmp_path / "branch", capture_output=True, text=True)
    assert (done.returncode, "Ran 3 tests" in done.stderr) == (0, True)

    elsewhere = shutil.copytree(project.out, tmp_path / "artifact")
    with PullsServer(bare_remote(project.repo, tmp_path / "remote.git")) as server:
        point_at(server, monkeypatch)
        options = Options(project.repo, github="acme/shop", skip_tests=True)
        assert [each.action for _ in range(2) for each in publish(elsewhere, options)] == ["opened", "unchanged"]
    tree = f"{task['branch']}^{{tree}}"
    assert run_git(server.remote, "rev-parse", tree) == run_git(project.repo, "rev-parse", tree)
    assert "tests/test_stats.py fails without the fix" in server.pulls[0]["body"].replace("\\", "")


def test_an_outdated_test_is_updated_on_request_in_a_commit_of_its_own(tmp_path):
    old, new = "self.assertEqual(median([1, 2]), 2)", "self.assertEqual(median([1, 2]), 1.5)"
    outdated = checks("ONE").replace("test_0", "test_two").replace("assert ONE", old)
    project = Project(tmp_path, {"tests/test_even.py": outdated})
    assert project.repair(UNTIDY, **QUICK).verdict == "needs_review"
    skipping, right = (
        edit(f"        {line}", f"        {old}", "tests/test_even.py") for line in ("self.skipTest('')", new)
    )

    def applied(*replies):
        flags = {"model": project.replies(update_tests=replies)}
        [only] = apply_run(read_run(project.out), Choice(update_tests=True, flags=flags), lambda _: None)
        return only

    refused = applied(skipping, skipping)
    assert (refused.status, "test_two does not pass" in refused.reason) == ("failed_check", True)
    branch = applied(skipping, f"It pinned the upper middle.\n\n{right}").branch

    assert run_git(project.repo, "log", "--format=", "--name-only", f"main..{branch}").split() == [
        "tests/test_even.py",
        "stats.py",
    ]
    assert "In the model's words: It pinned the upper middle." in run_git(project.repo, "log", "-1", branch)
    assert read_run(project.out).receipts[0].verdict == "needs_review"
