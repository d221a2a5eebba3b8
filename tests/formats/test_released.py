"""What released versions wrote must keep opening, whole. The files under v1/ are never regenerated."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mendline.cli.app import build_app
from mendline.services.store.manifest import stable_repr
from mendline.services.store.run import read_run
from mendline.values.task import GivenPatch
from tests.command import mendline
from tests.formats.record import HOME, answer, arguments, requests, surface
from tests.github_server import point_at
from tests.project import RIGHT, USELESS
from tests.pulls_server import PullsServer, bare_remote
from tests.repos import run_git

ROOT = Path(__file__).parents[2]
V1 = Path(__file__).parent / "v1"
RUN = V1 / "run"


@pytest.fixture(autouse=True, scope="module")
def this_python_first():
    """The recorded commands ask for `python3`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The folder in which the first release ran the commands of `record.py`, moved to a new place."""
    home = tmp_path.resolve() / "home"
    home.mkdir()
    subprocess.run(["tar", "--no-same-owner", "-xzf", V1 / "runs.tar.gz"], cwd=home, check=True)
    for file in home.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(bytes(HOME), bytes(home)))
    monkeypatch.chdir(home)
    return home


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """Runs a command in a copy of Mendline that has one more setting, and other words in every bundled prompt."""
    copy = tmp_path_factory.mktemp("later")
    for part in ("pipeline", "prompts"):
        shutil.copytree(ROOT / part, copy / part)
    for template in (copy / "prompts").glob("[!_]*.jinja"):
        template.write_text(f"Reworded.\n{template.read_text()}")
    settings = copy / "pipeline/mendline/values/settings.py"
    added = r"\1    added_later: Annotated[Count, Option('Search', 'N', 'A new setting.')] = 7\n"
    text, count = re.subn(r"(class Settings\(.*?    model_config = .*?\n)", added, settings.read_text(), flags=re.S)
    assert count == 1
    settings.write_text(text)
    env = {**os.environ, "PYTHONPATH": f"{copy / 'pipeline'}:{ROOT}", "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", "tests.formats.later_release"]

    def run(name, code):
        print(json.dumps([arguments(name), str(Path.cwd())]), file=later.stdin, flush=True)
        assert later.stdout.readline() == f"{code}\n", Path("stderr").read_text()
        return json.loads(Path("stdout").read_text() or "null")

    with subprocess.Popen(
        command, cwd=copy, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as later:
        yield run


def run_folders(home):
    return sorted(file.parent for file in home.glob(".mendline/*/run.json"))


def folder_of(home, name):
    [folder] = [each for each in run_folders(home) if f"/{name}#" in read_run(each).settings["model"]]
    return folder


def printed(home, name):
    return json.loads((home / "printed" / f"{name}.json").read_text())


def keys(value, path=""):
    if isinstance(value, dict):
        return {found for key, inner in value.items() for found in (f"{path}.{key}", *keys(inner, f"{path}.{key}"))}
    return {found for inner in value for found in keys(inner, path)} if isinstance(value, list) else set()


def invoke(*words):
    done = CliRunner().invoke(build_app([words[0]]), list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_run_folder_of_format_1_opens_whole():
    [task] = read_run(RUN).tasks

    assert holds(task.receipt().model_dump(mode="json"), json.loads((task.path / "receipt.json").read_text()))
    assert [(each.stage, each.sample, "divmod" in each.reply) for each in task.exchanges()] == [("repair", 2, True)]
    assert task.events()[-1].kind == "verdict"


def test_run_folder_of_format_1_can_be_reported(tmp_path):
    done = mendline("report", shutil.copytree(RUN, tmp_path / "run"), "--out", "page.html", cwd=tmp_path)

    assert done.returncode == 0
    assert "divmod(cents, people)" in (tmp_path / "page.html").read_text()


def test_all_that_was_released_still_exists():
    released = json.loads((V1 / "surface.json").read_text())

    assert {"flag fix --out", "setting.model", "receipt.verdict = accepted", "name fix"} <= set(released)
    assert set(released) - set(surface()) == set()


@pytest.mark.parametrize("name", ["fix", "batch", "eval"])
def test_a_finished_run_returns_its_receipt_with_no_call_after_an_upgrade(home, upgraded, name):
    folders, before = run_folders(home), printed(home, name)

    now = upgraded(name, code=0)

    assert (run_folders(home), requests(home, name)) == (folders, [])
    assert read_run(folder_of(home, name)).settings["added_later"] == 7
    assert holds(now.get("tasks", now), before.get("tasks", before))
    assert keys(before) <= keys(now)


def test_a_released_nightly_state_remembers_what_was_tried(home, upgraded):
    before = printed(home, "nightly")

    now = upgraded("nightly", code=0)

    assert requests(home, "nightly") == []
    assert [task["cause"]["earlier_verdict"] for task in now["tasks"]] == ["plausible"]
    assert before.keys() <= now.keys()


@pytest.mark.parametrize("name", ["batch-waiting", "eval-waiting", "nightly-waiting", "locate-waiting"])
def test_an_unfinished_run_is_found_and_continues_after_an_upgrade(home, upgraded, name):
    folders = run_folders(home)

    upgraded(name, code=4)

    assert run_folders(home) == folders
    assert {request["body"]["messages"][0]["content"][:9] for request in requests(home, name)} == {"Reworded."}


def test_an_unfinished_fix_keeps_the_reply_whose_prompt_is_unchanged(home, upgraded):
    folder = folder_of(home, "fix-waiting")

    upgraded("fix-waiting", code=4)
    assert [request["custom_id"].split("-")[1] for request in requests(home, "fix-waiting")] == ["repair"]
    answer(home, "fix-waiting")
    upgraded("fix-waiting", code=0)

    [receipt] = read_run(folder).receipts
    assert (receipt.verdict, receipt.cost_by_stage["reproduce"].calls) == ("plausible", 1)


def test_reuse_borrows_a_released_runs_replies(home):
    lender = folder_of(home, "fix-waiting")
    command = [*arguments("fix-waiting"), "--reuse", str(lender), "--out", "again"]

    assert CliRunner().invoke(build_app(["fix"]), command).exit_code == 4
    assert [each.stage for each in read_run(home / "again").tasks[0].exchanges()] == ["reproduce"]


@pytest.mark.parametrize("name", ["fix", "batch", "eval", "nightly"])
def test_a_released_run_can_be_reported(home, name):
    invoke("report", folder_of(home, name), "--out", "page.html")

    assert "(len(s) - 1) // 2" in (home / "page.html").read_text()


@pytest.mark.parametrize("name", ["fix", "batch"])
def test_a_released_run_can_be_applied(home, name):
    invoke("apply", folder_of(home, name))

    branch = run_git(home / "repo", "branch", "--list", "mendline/*").strip()
    assert "(len(s) - 1) // 2" in run_git(home / "repo", "show", f"{branch}:stats.py")


def test_a_released_night_can_be_published(home, tmp_path, monkeypatch):
    with PullsServer(bare_remote(home / "red", tmp_path / "remote.git")) as server:
        point_at(server, monkeypatch)
        monkeypatch.setenv("GITHUB_REPOSITORY", "acme/shop")
        output = invoke("publish", folder_of(home, "nightly"), "--repo", "red", "--dry-run", "--json")

    assert ([task["action"] for task in json.loads(output)["tasks"]], server.writes) == (["opened"], [])


def test_a_field_added_later_changes_a_fingerprint_only_when_it_is_used():
    later = dataclasses.make_dataclass("GivenPatch", [("author", str, "")], bases=(GivenPatch,), frozen=True)
    released = "([GivenPatch(name='Zo\\xeb', diff=b'd', origin=<Origin.GIVEN: 'given'>, note='')],)"

    assert stable_repr(([GivenPatch("Zoë", b"d")],)) == stable_repr(([later("Zoë", b"d")],)) == released
    assert stable_repr(([later("Zoë", b"d", author="me")],)) != released


def test_a_finished_fix_follows_a_new_commit_and_an_edited_replay(project):
    model = project.replies(repair=[USELESS])
    options = {"model": model, "out": project.folder / "run", "off": ["localize", "reproduce"], "candidates": 1}
    first = project.fix(**options)
    run_git(project.repo, "commit", "--allow-empty", "-m", "The same files")

    moved = project.fix(**options)
    assert (moved.base.commit, moved.seconds) == (run_git(project.repo, "rev-parse", "HEAD"), first.seconds)
    Path(model.removeprefix("replay:"), "repair", "0.md").write_text(RIGHT)
    assert "(len(s) - 1) // 2" in project.fix(**options).patch
