"""`apply` and `publish` on a backlog: duplicates, replies, confidence and revisions."""

import re

import pytest

from mendline.modes.publish.publisher import Options
from mendline.modes.publish.run import publish, review_comments
from mendline.services.store.run import read_run
from mendline.values.receipt import Confidence
from mendline.values.triage import duplicate
from tests.github_server import point_at
from tests.modes.test_apply import NUMBERS, apply, edited, statuses, stored
from tests.pulls_server import PullsServer, bare_remote
from tests.report.receipts import receipt
from tests.report.runs import NO_PATCH, write_run
from tests.repos import commit, run_git

ANSWER = "That is by design, @ada.\n\n```python\nprint('<b>')\n```\n\nIt fixes #1."


@pytest.fixture
def repo(make_repo):
    return make_repo({"n.txt": NUMBERS})


@pytest.fixture
def server(repo, tmp_path, monkeypatch):
    with PullsServer(bare_remote(repo, tmp_path / "remote.git")) as server:
        point_at(server, monkeypatch)
        monkeypatch.setenv("GITHUB_REPOSITORY", "acme/shop")
        for title in ("Five is wrong", "Also five, @ada: closes #9", "Why?"):
            server.add_issue(title)
        yield server


@pytest.fixture
def backlog(repo, tmp_path):
    question = {"kind": "question", "reason": "It asks why.", "reply": ANSWER}
    same = {"duplicate_of": "1", "triage": duplicate("1")}
    receipts = [
        stored(repo, "1", edited(5, "five"), title="Five is wrong", issue={"number": 1}, confidence="medium"),
        receipt(task_id="2", title="Also five, @ada: closes #9", issue={"number": 2}, **same, **NO_PATCH),
        receipt(task_id="3", title="Why?", triage=question, **NO_PATCH),
    ]
    return write_run(tmp_path / "run", receipts)


def actions(run, repo, **options):
    return {each.task_id: each.action for each in publish(run, Options(repo, **options))}


def references(text):
    return re.findall(r"\S+ #\d+|@\w+", text)


def test_duplicates_share_a_branch_whose_commit_closes_both(repo, backlog):
    done = apply(backlog, only=["2"])
    assert [(each.status, each.branch) for each in done.values()] == [
        ("created", "mendline/1"),
        ("duplicate", "mendline/1"),
    ]
    assert references(run_git(repo, "log", "-1", "--format=%B", "mendline/1")) == ["Fixes #1", "Fixes #2"]


def test_duplicates_share_a_pull_request_and_a_reply_is_posted_when_asked_and_once(repo, backlog, server):
    assert actions(backlog, repo) == {"1": "opened", "2": "duplicate", "3": "skipped"}
    [pull] = server.pulls
    assert (pull["title"], references(pull["body"])) == ("Fix: Five is wrong", ["Fixes #1", "Fixes #2"])
    assert actions(backlog, repo, replies=True) == {"1": "unchanged", "2": "duplicate", "3": "replied"}
    assert actions(backlog, repo, replies=True)["3"] == "unchanged"
    [comment] = server.comments[3]
    assert (len(server.writes), references(comment["body"])) == (3, [])
    assert references(server.comments[2][0]["body"]) == ["as #1"]
    assert "```python\nprint('<b>')\n```" in comment["body"]


def test_a_row_number_closes_no_issue_and_two_reports_with_one_id_get_two_pull_requests(repo, tmp_path, server):
    for title in ("Six", "Seven", "Six", "Seven"):
        actions(write_run(tmp_path / title, [stored(repo, "1", edited(6, title), title=title)], "fix"), repo)
    assert [(pull["title"], references(pull["body"])) for pull in server.pulls] == [
        ("Fix: Six", []),
        ("Fix: Seven", []),
    ]
    assert len(server.writes) == 2


def test_a_level_of_confidence_can_be_required(repo, backlog, server):
    assert statuses(backlog, min_confidence=Confidence.HIGH)["1"] == "left_out"
    assert actions(backlog, repo, min_confidence=Confidence.HIGH)["1"] == "skipped"
    assert statuses(backlog, min_confidence=Confidence.MEDIUM)["1"] == "created"


@pytest.mark.parametrize("is_private", [False, True])
def test_a_dry_run_needs_no_token(repo, backlog, server, monkeypatch, is_private):
    monkeypatch.delenv("GITHUB_TOKEN")
    server.token = server.token if is_private else None
    assert actions(backlog, repo, dry_run=True)["1"] == "opened"
    assert (server.writes, run_git(server.remote, "branch")) == ([], "* main")


def test_a_revision_adds_one_commit_to_the_branch_and_to_its_pull_request(repo, backlog, server):
    apply(backlog)
    actions(backlog, repo)
    server.add_review(server.pulls[0]["number"], "keeper", "Use capitals")
    [comment] = review_comments(read_run(backlog), "2", Options(repo))
    revisions = [{"feedback": comment.body, "previous_patch": read_run(backlog).receipts[0].patch}]
    revised = stored(repo, "1", edited(5, "FIVE"), title="Five is wrong", issue={"number": 1}, revisions=revisions)
    write_run(backlog, [revised])
    firsts = [run_git(place, "rev-parse", "mendline/1") for place in (repo, server.remote)]
    run_git(repo, "checkout", "-q", "mendline/1")
    assert "is checked out" in apply(backlog)["1"].reason
    run_git(repo, "checkout", "-q", "main")
    commit(repo, {"README": "Moved on.\n"})

    assert [statuses(backlog)["1"] for _ in range(2)] == ["updated", "exists"]
    assert [actions(backlog, repo)["1"] for _ in range(2)] == ["updated", "unchanged"]

    for place, first in zip((repo, server.remote), firsts, strict=True):
        assert run_git(place, "log", "-1", "--format=%P %s", "mendline/1") == f"{first} Address review: Use capitals"
        assert "FIVE" in run_git(place, "show", "mendline/1:n.txt")
    assert len(server.pulls) == 1
