import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from mendline.services.git.snapshot import snapshot
from mendline.services.repomap import index
from mendline.services.repomap.build import build_map
from mendline.services.repomap.cache import load_cached, save_cached
from mendline.services.repomap.skips import LARGEST_FILE, Skip
from mendline.stages.localize.ranking import rank
from mendline.values.tree import Blob
from tests.repos import commit, run_git, write_files
from tests.services.repomap.maps import SHOP, map_of


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def parsed(monkeypatch):
    paths, parse = [], index.parse
    monkeypatch.setattr(index, "parse", lambda path, *rest: paths.append(path) or parse(path, *rest))
    return paths


def test_clones_share_the_cache_and_one_change_costs_one_parse(make_repo, parsed):
    map_of(make_repo(SHOP))
    clone = make_repo(SHOP, "clone")
    write_files(clone, {"src/shop/mail.py": "def post(): ...\n"})
    parsed.clear()

    assert list(map_of(clone).outlines["src/shop/mail.py"].by_name) == ["post"]
    assert parsed == ["src/shop/mail.py"]


def test_a_hidden_file_does_not_come_back_from_the_cache(make_repo):
    repo = make_repo({**SHOP, "src/shop/sealed.py": "def zanzibar(): ...\n"})
    assert rank("zanzibar", map_of(repo)).files[0].path == "src/shop/sealed.py"
    assert "sealed" not in repr(rank("zanzibar", map_of(repo, hide=[repo / "src/shop/sealed.py"])))


def test_a_patched_tree_is_mapped_as_patched(make_repo):
    tree = snapshot(make_repo(SHOP)).changed({"new.py": Blob(b"def fresh(): ...\n")})
    assert list(build_map(tree).outlines["new.py"].by_name) == ["fresh"]


def test_an_edit_after_the_snapshot_is_not_cached_as_the_old_content(make_repo):
    repo = make_repo({"a.py": "def old(): ...\n"})
    tree = snapshot(repo)
    write_files(repo, {"a.py": "def new(): ...\n"})
    build_map(tree)
    write_files(repo, {"a.py": "def old(): ...\n"})
    assert list(map_of(repo).outlines["a.py"].by_name) == ["old"]


def overwrite(file):
    file.write_bytes(b"rubbish" * 999)


def truncate(file):
    file.write_bytes(file.read_bytes()[:5000])


def alter_entries(file):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE entries SET data = substr(data, 2)")


@pytest.mark.parametrize("damage", [overwrite, truncate, alter_entries])
def test_a_damaged_cache_is_rebuilt(make_repo, cache, parsed, damage):
    repo = make_repo(SHOP)
    before = dict(map_of(repo).outlines)
    damage(next(cache.rglob("*.sqlite")))

    assert dict(map_of(repo).outlines) == before
    parsed.clear()
    map_of(repo)
    assert parsed == []


def test_a_full_cache_drops_its_older_entries(monkeypatch):
    save_cached({"old": b"1", "older": b"2"})
    monkeypatch.setattr("mendline.services.repomap.cache.LARGEST_CACHE", 1)
    save_cached({f"new {number}": b"3" for number in range(4)})
    assert load_cached(["old", "older", "new 3"]) == {"new 3": b"3"}


def test_a_cache_that_cannot_be_made_is_done_without(make_repo, cache):
    cache.write_text("a file where the folder should be")
    assert rank("send_receipt fails", map_of(make_repo(SHOP))).symbols[0].name == "send_receipt"


def test_unguarded_scripts_parse_on_workers_at_once_and_agree(make_repo, parsed):
    files = {f"m{number}.py": f"def f{number}(): ...\n" for number in range(400)}
    repo = make_repo({**files, "pickle.py": "open('ran', 'w')\n"})
    script = repo.parent / "script.py"
    script.write_text(
        "from pathlib import Path\n"
        "from mendline.services.git.snapshot import snapshot\n"
        "from mendline.services.repomap.build import build_map\n"
        "print(dict(build_map(snapshot(Path())).outlines))\n"
    )
    with ThreadPoolExecutor() as pool:
        outputs = set(pool.map(lambda _: subprocess.check_output([sys.executable, script], cwd=repo), range(2)))

    assert outputs == {f"{dict(map_of(repo).outlines)}\n".encode()}
    assert parsed == []
    assert not (repo / "ran").exists()


def test_threads_that_share_a_map_get_the_same_ranking(make_repo):
    repomap = map_of(make_repo(SHOP))
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: rank("Cart.total() ignores the coupon", repomap), range(4)))) == 1


def test_odd_files_are_read_or_counted(make_repo, tmp_path):
    repo = make_repo(
        {
            "broken.py": "def fine():\n    pass\n\ndef broken(:\n",
            "latin.py": "def café(): ...\n".encode("latin-1"),
            "wide.py": "\r\ndef wide():\r\n    pass\r\n".encode("utf-16"),
            "dé jà/a b.py": "def spaced(): ...\n",
            "deep.py": "x = " + "[\n" * 20_000,
            "bundle.js": "var a=1;" * 2000,
            "made.go": "// Code generated by protoc. DO NOT EDIT.\npackage made\n",
            "huge.py": "x = 1\n" * (LARGEST_FILE // 5),
            "image.png": b"\x89PNG\0",
        }
    )
    (tmp_path / "outside.py").write_text("def outside(): ...\n")
    (repo / "out.py").symlink_to(tmp_path / "outside.py")
    (repo / "loop").symlink_to("loop")
    (repo / os.fsdecode(b"bad\xff.py")).write_text("def undecodable(): ...\n")
    inner = make_repo({"inner.py": "def inner(): ...\n"}, "inner")
    run_git(repo, "-c", "protocol.file.allow=always", "submodule", "add", inner, "sub")
    commit(repo, {})
    repomap = map_of(repo)

    assert {"fine", "café", "wide", "spaced", "inner", "undecodable"} <= set(repomap.links.named)
    assert repomap.outlines["wide.py"].by_name["wide"].start == 2
    assert repomap.skipped == {
        "bundle.js": Skip.MINIFIED,
        "huge.py": Skip.HUGE,
        "image.png": Skip.BINARY,
        "loop": Skip.LINK,
        "made.go": Skip.GENERATED,
        "out.py": Skip.LINK,
    }
    assert "skipped 6 (1 binary, 1 generated, 1 huge, 2 link, 1 minified)" in repomap.summary
    assert rank("It fails in dé jà/a b.py", repomap).files[0].path == "dé jà/a b.py"


def test_a_map_without_tests_parses_none_but_lists_the_same_files(make_repo, parsed):
    tree = snapshot(make_repo({**SHOP, "tests/data.bin": b"\0"}))
    lean = build_map(tree, tests=False)
    assert "src/shop/cart.py" in parsed
    assert "tests/test_cart.py" not in parsed
    whole = build_map(tree)
    assert (list(lean.outlines), lean.skipped) == (list(whole.outlines), whole.skipped)
    only_tests = tree.without(path for path in tree.files if not path.startswith("tests/"))
    assert build_map(only_tests, tests=False).outline("tests/test_cart.py").symbols
