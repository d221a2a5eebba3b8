import pytest

from mendline.modes.mine.statements import Export, GitHubTracker, find_statement
from mendline.services.github.addresses import parse_address
from mendline.services.github.client import connect
from tests.github_server import Answer, GitHubServer, point_at, primary_limit
from tests.modes.mine.histories import changes, newest_split
from tests.repos import commit, run_git

OPENED = "2020-01-01T00:00:00Z"


@pytest.fixture
def statement(make_repo):
    repo = make_repo({"a.py": ""})

    def of(message, tracker, files=None):
        commit(repo, {"a.py": message, "tests/test_a.py": str(len(changes(repo))), **(files or {})}, message)
        return find_statement(changes(repo)[0], newest_split(repo), "acme/shop", tracker)

    return of


@pytest.fixture
def github(tmp_path, monkeypatch):
    """Issue 1 was renamed, edited and commented on. Pull request 2 closes it."""
    with GitHubServer(token="secret", prefix="/api/v3") as server:
        point_at(server, monkeypatch)
        server.add_issue("Round in total()", "Edit: use round()", comments=["Here is the fix"], created_at=OPENED)
        server.add_issue("Round the total", "Fixes #1", pull_request={}, created_at=OPENED)
        renames = [{"event": "renamed", "rename": {"from": title}} for title in ("Total is off", "Rounding")]
        edits = [{"editedAt": "2020-02", "diff": "Edit: use round()"}, {"editedAt": "2020-01", "diff": "It is 0.299"}]
        server.routes.append(("GET", rf"{server.base}/issues/\d+/events", lambda call: server.page(call, renames)))
        rest = server.answer

        def answer(call):
            if (call.method, call.path) != ("POST", "/api/graphql"):
                return rest(call)
            return Answer(200, {"data": {"repository": {"issue": {"userContentEdits": {"nodes": edits}}}}})

        server.answer, server.said = answer, []
        with connect() as client:
            server.tracker = GitHubTracker(client, parse_address("acme/shop"), tmp_path / "kept", server.said.append)
            yield server


def test_a_pull_request_leads_to_its_issue_as_it_was_opened(statement, github):
    found = statement("Round the total (#2)", github.tracker)
    assert (found.text, found.source, found.issues) == ("# Total is off\n\nIt is 0.299", "issue-as-opened", ("1",))


def test_without_a_token_the_row_says_that_edits_may_remain(statement, github, monkeypatch):
    github.token = None
    monkeypatch.setenv("GITHUB_TOKEN", "")
    found = statement("Fix #1", github.tracker)
    assert (found.text, found.source) == ("# Total is off\n\nEdit: use round()", "issue-as-it-stands")


def test_an_open_later_or_absent_issue_is_no_statement(statement, github):
    late = github.add_issue("Written afterwards", created_at="2999-01-01T00:00:00Z")
    for message in ("Prepare for #1", f"Fixes #{late}", "Fixes #99", "Fixes other/shop#1"):
        assert statement(message, github.tracker).source == "commit-message"
    assert github.said == []


def test_a_rate_limit_is_reported_once_and_stops_nothing(statement, github):
    github.next_answers.append(primary_limit(3000))
    assert [statement(f"Fix #1, try {n}", github.tracker).source for n in (1, 2)] == ["commit-message"] * 2
    assert len(github.calls) == 1
    assert ["Try again in" in line for line in github.said] == [True]


def test_a_report_under_the_commits_id_stands_in_only_for_a_missing_issue(make_repo):
    repo = make_repo({"a.py": ""})
    commit(repo, {"a.py": "round", "tests/test_a.py": "round"}, "Round the total. Fixes #7")
    change, split = changes(repo)[0], newest_split(repo)
    written = {change.last.id: "# Total is off"}
    found = find_statement(change, split, "acme/shop", Export(written))
    assert (found.text, found.source, found.issues) == ("# Total is off", "written-report", ())
    assert find_statement(change, split, "acme/shop", Export({**written, "7": "# Wrong"})).text == "# Wrong"


def test_a_report_may_be_filed_under_any_commit_of_a_pull_request(make_repo):
    repo = make_repo({"a.py": ""})
    run_git(repo, "checkout", "-q", "-b", "topic")
    commit(repo, {"a.py": "round", "tests/test_a.py": "round"}, "Round the total")
    written = Export({run_git(repo, "rev-parse", "HEAD"): "# Total is off"})
    run_git(repo, "checkout", "-q", "-")
    run_git(repo, "merge", "-q", "--no-ff", "-m", "Merge pull request #4 from ada/topic", "topic")
    assert find_statement(changes(repo)[0], newest_split(repo), "acme/shop", written).text == "# Total is off"


def test_an_export_gives_issues_without_their_comments(statement, tmp_path):
    file = tmp_path / "export.csv"
    file.write_text("Issue key,Summary,Status,Comment\nSHOP-5,Slow,Done,Add a cache\n7,Wrong,Done,\n8,Late,Done,\n")
    export = Export.read(str(file), tmp_path)
    assert statement("SHOP-5 Cache prices", export).text == "# Slow"
    assert statement("Round, as #5 asks\n\nCloses #7 and #8", export).text == "# Wrong\n\n# Late"
    assert statement("Round up", export, {"CHANGES.rst": "- Round up. :issue:`8`"}).issues == ("8",)
    assert statement("Round down", export, {"changelog.d/7.fix.md": "Round"}).issues == ("7",)
    aside = statement("Round well\n\nSee #7\n\nSigned-off-by: Ada <ada@example.invalid>", export)
    assert (aside.text, aside.source) == ("Round well\n\nSee #7", "commit-message")
