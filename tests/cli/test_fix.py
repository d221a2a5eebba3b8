import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.command import mendline
from tests.model_server import ModelServer
from tests.project import ISSUE, REPRODUCTION, RIGHT, edit, fenced
from tests.repos import commit, run_git, write_files, write_repo


def fix(project, *arguments, issue="issue.md", **options):
    common = ("--repo", project.repo, "--python", sys.executable, "--runner", "unittest")
    return mendline("fix", issue, *common, *arguments, cwd=project.folder, **options)


def test_issue_from_standard_input_gives_one_json_value_and_plain_progress(project):
    model = project.replies(repair=[RIGHT], reproduce=[fenced(REPRODUCTION)])

    done = fix(project, "--json", issue="-", stdin=ISSUE, env={"MENDLINE_MODEL": model})

    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "plausible")
    assert "repair-0: fixes 1 of 1 failing test" in done.stderr
    assert "\x1b" not in done.stderr
    [folder] = project.folder.glob(".mendline/*/*/receipt.json")
    assert {"receipt.md", "patch.diff", "trace.jsonl"} <= {path.name for path in folder.parent.iterdir()}


def test_live_model_is_paid_once_and_its_key_is_stored_nowhere(project):
    def answer(asked):
        return RIGHT if "Fix the bug." in asked.prompt else fenced(REPRODUCTION) if "test file" in asked.prompt else "?"

    with ModelServer(answer, key="sk-very-secret") as server:
        options = ("--model", "local", "--api-base", server.url, "--effort", "low", "--json")
        first = fix(project, *options, env={"OPENAI_API_KEY": "sk-very-secret"})
        calls = len(server.log)
        second = fix(project, *options, env={"OPENAI_API_KEY": "sk-very-secret"})
        assert len(server.log) == calls
        refused = fix(project, *options, "--out", "other", env={"OPENAI_API_KEY": "sk-wrong"})

    receipt = json.loads(first.stdout)
    assert (receipt["verdict"], receipt["cost"]["usd"]) == ("plausible", None)
    assert receipt["cost"]["input_tokens"] + receipt["cost"]["output_tokens"] == server.tokens
    assert json.loads(second.stdout)["cost"] == receipt["cost"]
    assert (refused.returncode, json.loads(refused.stdout)["verdict"]) == (3, "error")
    stored = b"".join(path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
    assert b"sk-very-secret" not in stored
    assert b"sk-wrong" not in stored


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "No model is set"),
        (("--repo", "."), "not in a git repository"),
        (("--repo", "unborn"), "has no commits"),
        (("--patch", "absent.diff"), "absent.diff"),
        (("--accept", "absent.py"), "no such file"),
        (("--accept", "issue.md:../out.py"), "no place for a test"),
        (("--accept-test", "tests/test_absent.py::test_a"), "no test file holds it"),
        (("--timeout", "soon"), "Bad value 'soon' for timeout"),
        (("--model", "replay:.", "--python", "/no/such/python"), "no Python at"),
    ],
)
def test_bad_usage_gets_one_line_and_exit_2(project, arguments, words):
    run_git(project.folder, "init", "-q", "unborn")

    done = fix(project, *arguments)

    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("content", [b" \n", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"])
def test_empty_or_binary_issue(project, content):
    project.issue.write_bytes(content)

    done = fix(project, "--model", "replay:.")

    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_broken_environment_is_an_error_before_any_spending(project):
    model = project.replies(repair=[RIGHT])
    broken = write_files(project.folder, {"python": "#!/bin/sh\nexit 7\n"}) / "python"
    broken.chmod(0o755)
    no_python = fix(project, "--model", model, "--python", broken, "--json")
    commit(project.repo, {"tests/test_stats.py": "import a_missing_dependency\n"})
    no_suite = fix(project, "--model", model, "--json")

    for done in (no_python, no_suite):
        receipt = json.loads(done.stdout)
        assert (done.returncode, receipt["verdict"], receipt["cost"]["calls"]) == (3, "error", 0)
    assert "a_missing_dependency" in receipt["summary"]


def processes_named(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] * (word.encode() in path.read_bytes())
        except OSError:
            continue
    return found


def test_ctrl_c_exits_130_and_leaves_nothing_behind(project):
    word = f"3600.{os.getpid()}"
    sleeper = project.file("test_wait.py", f"import subprocess\nsubprocess.run(['sleep', '{word}'])\n")
    scratch = project.folder / "scratch"
    scratch.mkdir()
    command = ["fix", "issue.md", "--repo", "repo", "--repro", sleeper, "--model", "replay:."]
    command += ["--python", sys.executable, "--runner", "unittest"]
    running = subprocess.Popen(
        [sys.executable, "-m", "mendline", *command],
        cwd=project.folder,
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
    )
    while not processes_named(word) and running.poll() is None:
        time.sleep(0.05)

    running.send_signal(signal.SIGINT)
    _, errors = running.communicate(timeout=120)

    assert (running.returncode, "Traceback" in errors) == (130, False)
    assert not processes_named(word)
    assert str(project.repo) not in Path("/proc/mounts").read_text()
    assert not [path for path in scratch.rglob("*") if path.is_file()]


def test_javascript_project_is_repaired_with_nodes_test_runner(project):
    if subprocess.run("node --test-reporter=junit -e 0", shell=True, capture_output=True).returncode:
        pytest.skip("needs Node 20 or newer")
    head = "const { test } = require('node:test');\nconst assert = require('node:assert');\n"
    head += "const { slug } = require('../slug.js');\n"
    files = {
        "package.json": '{"scripts": {"test": "node --test"}}',
        "slug.js": "exports.slug = (text) => text.toLowerCase().replace(' ', '-');\n",
        "test/slug.test.js": head + "test('lower case', () => assert.equal(slug('A b'), 'a-b'));\n",
    }
    repo, line = write_repo(project.folder / "js", files), files["slug.js"].strip()
    loud = edit(line.replace(".toLowerCase().replace(", ".replaceAll("), old=line, path="slug.js")
    right = edit(line.replace("replace(", "replaceAll("), old=line, path="slug.js")
    test = head + "test('every space', () => assert.equal(slug('a b c'), 'a-b-c'));\n"
    model = project.replies(repair=[loud, right], reproduce=[f"```js\n{test}```"])
    sealed = project.file("sealed.test.js", test.replace("a b c", "x y z").replace("a-b-c", "x-y-z"))

    done = mendline(
        *("fix", "-", "--repo", repo, "--model", model, "--accept", sealed, "--json"),
        *("--effort", "low", "--candidates", "2", "--off", "checks"),
        cwd=project.folder,
        stdin="slug replaces only the first space",
    )

    receipt = json.loads(done.stdout)
    assert (receipt["verdict"], receipt["ranking_verdict"], receipt["winner"]) == ("accepted", "plausible", "repair-1")
    assert receipt["candidates"][0]["broke"] == ["test/slug.test.js::lower case"]


def test_command_with_only_an_exit_code_is_marked_as_weaker(project):
    write_files(project.repo, {"check.sh": "python -c 'import stats; assert stats.median([1, 2]) == 1.5'\n"})

    done = fix(
        project, "--model", project.replies(repair=[RIGHT]), "--runner", "auto", "--test-cmd", "sh check.sh", "--json"
    )

    receipt = json.loads(done.stdout)
    assert (receipt["verdict"], receipt["evidence"]) == ("plausible", "given")
    assert any("exit code" in line for line in receipt["not_verified"])
