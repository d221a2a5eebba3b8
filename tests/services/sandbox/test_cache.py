import os

import pytest

from mendline.services.sandbox.cache import cached
from mendline.values.errors import DiskError


def made(name):
    with cached("things", (name,), lambda folder: {}) as entry:
        return entry.folder


def age(folder, days):
    then = folder.stat().st_mtime - days * 24 * 3600
    os.utime(folder.with_suffix(".use"), (then, then))


def test_old_and_surplus_entries_are_cleared_but_never_one_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("mendline.services.sandbox.cache.KEPT_ENTRIES", 2)
    with cached("things", ("in use",), lambda folder: {}) as used:
        folders = {days: made(days) for days in (1, 2, 40)}
        for days, folder in {**folders, 50: used.folder}.items():
            age(folder, days)
        newest = made("new")
        assert {path.with_suffix("") for path in newest.parent.iterdir()} == {newest, folders[1], used.folder}
        assert used.folder.is_dir()


def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(DiskError, match="set XDG_CACHE_HOME"):
        made("any")
