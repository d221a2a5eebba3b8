import base64
import json
import shutil

import pytest
from typer.testing import CliRunner

from mendline.cli.app import build_app
from mendline.modes.publish.publisher import Action, Options
from mendline.modes.publish.remote import Remote
from mendline.modes.publish.run import publish
from mendline.services.git.git import git
from mendline.services.github.pulls import fitted
from mendline.values.errors import UsageError
from tests.github_server import Answer, point_at
from tests.modes.nightly.shop import Shop
from tests.pulls_server import PullsServer, bare_remote
from tests.repos import commit, run_git, write_files


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """A repaired failure, the night after it, and a new try on a later commit."""
    shop = Shop.at(tmp_path_factory.mktemp("nights"))
    shop.edit(("0.9", "0.8"))
    first, unchanged = shop.night(), shop.night()
    commit(shop.repo, {"NOTES": "Later.\n"})
    return shop, first.folder, unchanged.folder, shop.night(retry=True).folder


@pytest.fixture
def repo(nights, tmp_path):
    return shutil.copytree(nights[0].repo, tmp_path / "checkout")


@pytest.fixture
def server(repo, tmp_path, monkeypatch):
    with PullsServer(bare_remote(repo, tmp_path / "remote.git")) as server:
        point_at(server, monkeypatch)
        monkeypatch.setenv("GITHUB_REPOSITORY", "acme/shop")
        yield server


def published(run, repo, **options):
    [only] = publish(run, Options(repo, **options))
    return only


def test_one_draft_pull_request_holds_the_patch_and_the_receipt(nights, repo, server):
    (repo / ".git/hooks").mkdir(exist_ok=True)
    (repo / ".git/hooks/pre-push").write_text("#!/bin/sh\nexit 1\n")
    (repo / ".git/hooks/pre-push").chmod(0o755)
    done = CliRunner().invoke(build_app(["publish"]), ["publish", str(nights[1]), "--repo", str(repo), "--json"])
    [task], [pull] = json.loads(done.stdout)["tasks"], server.pulls
    assert (done.exit_code, task["action"], task["url"]) == (0, "opened", pull["html_url"])
    assert (pull["draft"], pull["base"]["ref"]) == (True, "main")
    assert pull["body"] == next(nights[1].glob("*/receipt.md")).read_text()
    assert "0.9" in run_git(server.remote, "show", f"{task['branch']}:prices.py")
    assert (run_git(repo, "status", "--porcelain"), run_git(repo, "branch")) == ("", "* main")


def test_later_nights_leave_it_or_update_it_and_never_open_another(nights, repo, server):
    _, first, unchanged, retried = nights
    actions = [published(run, repo).action for run in (first, first, unchanged, retried)]
    assert actions == [Action.OPENED, Action.UNCHANGED, Action.UNCHANGED, Action.UPDATED]
    assert [call.method for call in server.writes] == ["POST", "PATCH"]
    assert run_git(server.remote, "rev-parse", f"{server.pulls[0]['head']['ref']}^") == run_git(
        repo, "rev-parse", "main"
    )


def test_a_fix_whose_publishing_failed_is_published_the_next_night(nights, repo, server):
    server.next_answers = [None, Answer(403, {"message": "Resource not accessible by integration"})]
    failed = published(nights[1], repo)
    assert failed.action is Action.FAILED and "permissions" in failed.reason
    assert published(nights[2], repo).action is Action.OPENED
    assert "**plausible" in server.pulls[0]["body"]


def test_a_repository_without_drafts_gets_an_ordinary_pull_request(nights, repo, server):
    refusal = {"message": "Draft pull requests are not supported in this repository."}
    server.next_answers = [None, Answer(422, {"message": "Validation Failed", "errors": [refusal]})]
    opened = published(nights[1], repo)
    assert (opened.action, [pull["draft"] for pull in server.pulls]) == (Action.OPENED, [False])
    assert "ordinary pull request" in opened.reason


@pytest.mark.parametrize(
    ("status", "message", "remedy"),
    [
        (403, "GitHub Actions is not permitted to create or approve pull requests.", "under Actions, General"),
        (422, "Validation Failed", "Check the request"),
    ],
)
def test_any_other_refusal_fails_with_its_remedy(nights, repo, server, status, message, remedy):
    server.next_answers = [None, Answer(status, {"message": message})]
    failed = published(nights[1], repo)
    assert (failed.action, remedy in failed.reason, server.pulls) == (Action.FAILED, True, [])


def test_a_closed_pull_request_stays_closed(nights, repo, server):
    branch = published(nights[1], repo).branch
    server.pulls[0]["state"] = "closed"
    run_git(server.remote, "branch", "-D", branch)
    assert published(nights[3], repo).action is Action.LEFT_ALONE
    assert (len(server.writes), run_git(server.remote, "branch")) == (1, "* main")


@pytest.mark.parametrize("how", [("-m", "Polish"), ("--amend", "--no-edit")], ids=["added", "amended"])
def test_a_persons_commits_are_never_overwritten(nights, repo, server, tmp_path, how):
    branch, theirs = published(nights[1], repo).branch, tmp_path / "theirs"
    run_git(tmp_path, "clone", "-q", "-b", branch, str(server.remote), str(theirs))
    (theirs / "prices.py").write_text("# Mine.\n")
    run_git(theirs, "commit", "-qa", *how)
    run_git(theirs, "push", "-qf")
    assert published(nights[3], repo).action is Action.LEFT_ALONE
    assert run_git(server.remote, "rev-parse", branch) == run_git(theirs, "rev-parse", "HEAD")


def test_commits_that_were_never_pushed_are_not_published_on_the_way(nights, repo, server):
    run_git(server.remote, "update-ref", "refs/heads/main", nights[0].start)
    refused = published(nights[1], repo)
    assert refused.action is Action.FAILED and "is not on origin's main" in refused.reason
    assert run_git(server.remote, "branch") == "* main"


def test_a_dry_run_and_a_missing_token_write_nothing(nights, repo, server, monkeypatch):
    assert published(nights[1], repo, dry_run=True).action is Action.OPENED
    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(UsageError, match="Set GITHUB_TOKEN"):
        published(nights[1], repo)
    assert (server.writes, run_git(server.remote, "branch")) == ([], "* main")


@pytest.mark.parametrize("url", ["git@github.com:other/name.git", "https://github.com/other/name"])
def test_the_repository_is_read_from_the_remotes_address(repo, url):
    run_git(repo, "remote", "add", "upstream", url)
    assert Remote(repo, "upstream", "token").address(None).path == "/repos/other/name"


def test_a_long_receipt_is_cut_to_githubs_limit():
    assert 60_000 < len(fitted("a line\n" * 20_000)) <= 65_536


def test_git_offers_the_token_to_githubs_host_alone(repo, monkeypatch):
    monkeypatch.delenv("GITHUB_API_URL", raising=False)
    env = Remote(repo, "origin", "secret").credentials()

    def header(url):
        return git(repo, "config", "--get-urlmatch", "http.extraheader", url, env=env, ok=1).split()

    assert base64.b64decode(header("https://github.com/acme/shop")[-1]) == b"x-access-token:secret"
    assert header("https://example.invalid/acme/shop") == []


def test_a_file_in_git_lfs_is_not_pushed_without_its_content(nights, repo, server):
    write_files(repo, {".git/info/attributes": "prices.py filter=lfs\n"})
    refused = published(nights[1], repo)
    assert (refused.action, server.pulls, run_git(server.remote, "branch", "--list", "mendline/*")) == (
        "failed",
        [],
        "",
    )
    assert "Git LFS" in refused.reason
    assert "patch.diff" in refused.reason
