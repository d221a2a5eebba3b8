import json
import sys

import pytest

from mendline.modes.mine.clone import open_clone
from mendline.modes.mine.rows import check_replaceable
from mendline.modes.mine.run import Progress, Request, mine
from mendline.services.git.clones import copy_commit
from mendline.services.git.snapshot import snapshot
from mendline.services.sandbox.history import source_of_base
from mendline.values.errors import UsageError
from mendline.values.settings import Settings
from tests.command import mendline
from tests.repos import commit, run_git, write_files

OPTIONS = ("--python", sys.executable, "--runner", "unittest")
SETTINGS = Settings(python=sys.executable, runner="unittest")
HEAD = "import os, pathlib, unittest\nimport shop\n\nclass T(unittest.TestCase):\n"
# Mendline sets the hash seed to 0 for a first run, and to another number for each later one.
FIRST_RUN = "os.environ['PYTHONHASHSEED'] == '0'"
READS_SAMPLES = "all(shop.size(f.read_bytes()) == int(f.stem) for f in pathlib.Path('tests/samples').iterdir())"


def suite(**checks):
    return HEAD + "".join(f"    def test_{name}(self):\n        assert {check}\n" for name, check in checks.items())


def shop(half="n // 3", size="len(data.strip(b'\\0'))"):
    return f"def half(n):\n    return {half}\n\ndef size(data):\n    return {size}\n"


@pytest.fixture
def repo(make_repo):
    tests = {"tests/test_half.py": suite(zero="shop.half(0) == 0"), "tests/test_size.py": suite(all=READS_SAMPLES)}
    return make_repo({"shop.py": shop(), "tests/__init__.py": "", "tests/samples/1.bin": b"\xff", **tests})


def test_mined_tasks_are_graded_on_another_machine(repo, tmp_path):
    halves = suite(zero="shop.half(0) == 0", four="shop.half(4) == 2", flaky=FIRST_RUN)
    halves += "setattr(T, 'test_' + os.urandom(4).hex(), T.test_four)\n"
    commit(repo, {"shop.py": shop("n // 2"), "tests/test_half.py": halves, "CHANGES.md": "Halve"}, "Fix #7")
    commit(repo, {"README.md": "A shop"})
    commit(repo, {"shop.py": shop("n // 2", "len(data)"), "tests/samples/2.bin": b"\xff\0"}, "Count zero bytes")
    write_files(repo, {"shop.py": "work in progress", "tests/test_new.py": "more of it"})
    write_files(tmp_path, {"issues.json": '[{"number": 7, "title": "Half of 4 is 1", "state": "closed"}]'})

    done = mendline("mine", "--repo", repo, "--issues", "issues.json", *OPTIONS, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Wrote 2 tasks from 4 changes to tasks.jsonl." in done.stdout
    assert "1  no-test-change" in done.stdout
    assert (repo / "shop.py").read_text() == "work in progress"
    data, half = map(json.loads, (tmp_path / "tasks.jsonl").read_text().splitlines())
    assert (half["problem_statement"], half["marks"]) == ("# Half of 4 is 1", [])
    assert half["FAIL_TO_PASS"] == ["tests/test_half.py::T::test_four"]
    assert half["PASS_TO_PASS"] == ["tests/test_half.py::T::test_zero"]
    assert "CHANGES.md" not in half["patch"] + half["test_patch"]
    assert (data["problem_statement"], data["marks"]) == ("Count zero bytes", ["commit-message"])
    assert data["FAIL_TO_PASS"] == ["tests/test_size.py::T::test_all"]

    again = mine(Request(open_clone(repo), SETTINGS, tmp_path / "one.jsonl", limit=1), Progress())
    assert ([(each.row.fix_commit, each.stored) for each in again.outcomes], again.unread) == (
        [(data["fix_commit"], True)],
        3,
    )

    moved = repo.rename(tmp_path / "else where")
    for predictions, resolved in (("gold", 1), ("empty", 0)):
        options = ("--repo", moved, "--predictions", predictions, "--python", sys.executable)
        graded = mendline("eval", "tasks.jsonl", *options, cwd=tmp_path).stdout
        assert f"Resolved, unmarked: {resolved} of 1" in graded
        assert f"Resolved, marked commit-message: {resolved} of 1" in graded


def test_the_checkouts_of_one_clone_share_their_builds_with_no_others(repo, tmp_path):
    def source(clone, name):
        return source_of_base(snapshot(copy_commit(clone, open_clone(clone).head, tmp_path / name)), tagged=False)

    first = source(repo, "first")
    commit(repo, {"README.md": "A shop"})
    assert source(repo, "second") == first != source(tmp_path / "first", "other")


def test_a_change_is_dropped_after_as_few_runs_as_show_why(repo, tmp_path):
    commit(repo, {"shop.py": shop("n // 4"), "tests/test_half.py": suite(a="True")})
    commit(repo, {"shop.py": shop("n // 5"), "tests/test_half.py": suite(a="shop.half(4) == 2")})
    commit(repo, {"shop.py": shop("n // 2"), "tests/test_half.py": suite(a=f"shop.half(4) == 2 and {FIRST_RUN}")})
    runs = []
    progress = Progress(on_event=lambda event: runs.append(event.task_id) if " the fix:" in event.message else None)
    mined = mine(Request(open_clone(repo), SETTINGS, tmp_path / "tasks.jsonl"), progress)
    counts = [(each.reason, sum(id.endswith(each.change.last.id[:10]) for id in runs)) for each in mined.outcomes]
    assert counts == [("flaky", 4), ("fails-after", 2), ("passes-before", 1), ("no-parent", 0)]


def test_a_shallow_clone_is_explained(repo, tmp_path):
    commit(repo, {"shop.py": shop("n // 2")})
    run_git(tmp_path, "clone", "-q", "--bare", "--depth=1", f"file://{repo}", "shallow")
    done = mendline("mine", "--repo", "shallow", *OPTIONS, cwd=tmp_path)
    assert done.returncode == 1
    assert "git fetch --unshallow" in done.stdout
    assert not (tmp_path / "tasks.jsonl").exists()


def test_another_dataset_is_never_written_over(tmp_path):
    out = write_files(tmp_path, {"tasks.jsonl": '{"repo": "acme/shop", "fix_commit": "1"}\n'}) / "tasks.jsonl"
    check_replaceable(out, "acme/shop")
    with pytest.raises(UsageError, match="Give another --out"):
        check_replaceable(out, "acme/till")
