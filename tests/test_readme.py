"""The README's commands, read from the file and run as they are written."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from mendline.cli.app import build_app
from tests.model_server import ModelServer
from tests.project import BUGGY, ISSUE, REPRODUCTION, RIGHT, fenced
from tests.repos import commit, run_git, write_files

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


def block(language, holding):
    [body] = [body for body in re.findall(rf"(?ms)^```{language}\n(.*?)^```", README) if holding in body]
    return body


def quoted(command):
    return re.search(rf"`(mendline {command}\b[^`]*)`", README)[1]


def install(venv):
    """Stands for an installation: `mendline` runs this checkout."""
    launcher = venv / "bin" / "mendline"
    write_files(venv, {"bin/mendline": f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m mendline "$@"\n'})
    launcher.chmod(0o755)
    return launcher.parent


def shell(script, cwd, **env):
    done = subprocess.run(["sh", "-ec", script], cwd=cwd, env={**os.environ, **env}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def reply(asked):
    return RIGHT if "Fix the bug." in asked.prompt else fenced(REPRODUCTION) if "test file" in asked.prompt else "?"


@pytest.fixture
def user(project, tmp_path, no_plugins):
    """Runs a script in the project, with Mendline on PATH and OpenAI's address on loopback."""
    path = os.pathsep.join([str(install(tmp_path / "tools")), str(Path(sys.executable).parent), os.environ["PATH"]])
    write_files(project.repo, {"issue.md": ISSUE, "issues/median.md": ISSUE})
    with ModelServer(reply) as server:
        env = {"PATH": path, "OPENAI_BASE_URL": server.url, "OPENAI_API_BASE": server.url}
        # The demo takes every step for real, so these commands take the fewest.
        yield lambda script: shell(script, project.repo, MENDLINE_EFFORT="low", MENDLINE_OFF="checks", **env).stdout


def test_the_demo_script_prints_the_sample_and_never_imports_litellm(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    # Set-up is done. Were it to start again, this Python would fail it before anything was downloaded.
    (install(tmp_path / ".venv") / "python").symlink_to(shutil.which("false"))
    shell("cat pyproject.toml constraints.txt | cksum > .venv/.installed-base", tmp_path)

    [command] = [line for line in block("sh", "scripts/demo").splitlines() if line.startswith("scripts/demo")]
    done = shell(command, tmp_path, COLUMNS="120", PYTHONPROFILEIMPORTTIME="1")

    printed = iter(line.rstrip() for line in done.stdout.splitlines())
    for line in filter(None, block("text", "accepted").splitlines()):
        assert line in printed, "The demo does not print this line, or not in this order."
    imported = done.stderr.split()
    assert ("mendline.workflow" in imported, "litellm" in imported) == (True, False)


def test_fixing_your_own_bug(project, user):
    user(block("sh", "mendline fix").replace("KEY=...", "KEY=sk-very-secret"))
    assert not [file for file in project.repo.rglob("*") if file.is_file() and b"sk-very-secret" in file.read_bytes()]
    assert run_git(project.repo, "diff", "--name-only").split() == ["stats.py"]
    assert user("python -B -c 'import stats; print(stats.median([1, 2, 3, 4]))'") == "2.5\n"


@pytest.fixture
def quick_tests(monkeypatch):
    """The test above finds pytest, which takes several times as long to start."""
    monkeypatch.setenv("MENDLINE_RUNNER", "unittest")


def test_a_backlog_becomes_branches(project, user, quick_tests):
    # A server of one's own spares the seconds that litellm takes to import.
    user(f'export MENDLINE_MODEL=own MENDLINE_API_BASE="$OPENAI_BASE_URL" MENDLINE_PRICE=1,1\n{quoted("batch")}')
    [run] = (project.repo / ".mendline").glob("*/run.json")
    user(quoted("apply").replace("RUN", shlex.quote(str(run.parent))))
    assert BUGGY not in run_git(project.repo, "show", "mendline/median:stats.py")


def test_a_red_suite_is_repaired_with_no_model(project, user, quick_tests):
    source = (project.repo / "stats.py").read_text()
    commit(project.repo, {"stats.py": source.replace("sum(values)", "max(values)")})
    user(quoted("nightly"))
    user("git apply .mendline/*/*/patch.diff")
    assert (project.repo / "stats.py").read_text() == source


@pytest.mark.parametrize("command", ["locate", "map"])
def test_questions_of_where_need_no_model(user, command):
    assert "median" in user(quoted(command))


def test_every_quoted_command_parses():
    """This covers those that cannot run offline."""
    commands = get_command(build_app()).commands
    lines = re.findall(r"`mendline (\w+ [^`]+)`", README)
    assert lines
    for name, *arguments in map(shlex.split, lines):
        commands[name].make_context(name, arguments)
