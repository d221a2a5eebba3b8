"""Cached clones that hold one commit and its latest ancestors, so that a later fix cannot be read from history."""

import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from mendline.services.git.git import GitError, git, git_text
from mendline.services.git.log import MOST_COMMITS
from mendline.values.errors import UsageError

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_COMMIT = re.compile(r"[0-9a-f]{40}")


def check_clonable(repository: str, commit: str) -> None:
    if not _REPOSITORY.fullmatch(repository):
        raise UsageError(f"Its repo {repository!r} is not OWNER/NAME. Correct it, or give the checkout in repo_path.")
    if not _COMMIT.fullmatch(commit):
        raise UsageError(
            f"Its base_commit {commit!r} is not a full commit id. Correct it, or give the checkout in repo_path."
        )


def clone_at(repository: str, commit: str, nearby: Iterable[Path], base_url: str, cache: Path) -> Path:
    """The cached clone. It is made from the first of the `nearby` clones that has the commit, or else fetched.

    `base_url` is the address or folder above OWNER/NAME. Raises `GitError` if the commit cannot be had.
    """
    check_clonable(repository, commit)
    clone = cache / f"{repository.replace('/', '__')}-{commit}"
    with FileLock(f"{clone}.lock"):
        if not clone.exists():
            # Made aside and renamed, so that a killed fetch leaves nothing that looks like a clone.
            with TemporaryDirectory(dir=cache) as scratch:
                draft = Path(scratch, "clone")
                if local := next((folder for folder in nearby if _has(folder, commit)), None):
                    copy_commit(local, commit, draft, MOST_COMMITS)
                else:
                    _fetch(_address(base_url, repository), commit, draft, MOST_COMMITS)
                draft.rename(clone)
    return clone


def copy_commit(clone: Path, commit: str, folder: Path, depth: int = 1) -> Path:
    """Makes `folder` a checkout with no later commit, and with none of the clone's uncommitted or ignored files."""
    source = git_text(clone, "rev-parse", "--absolute-git-dir")
    _fetch(source, commit, folder, depth)
    # Only checkouts of one origin share built environments and downloads.
    git(folder, "config", "remote.origin.url", source)
    return folder


def _has(folder: Path, commit: str) -> bool:
    try:
        git(folder, "cat-file", "-e", f"{commit}^{{commit}}")
    except GitError:
        return False
    return True


def _address(base_url: str, repository: str) -> str:
    base = str(Path(base_url).resolve()) if Path(base_url).is_dir() else base_url
    return f"{base}{'' if base.endswith((':', '/')) else '/'}{repository}"


def _fetch(address: str, commit: str, folder: Path, depth: int) -> None:
    folder.mkdir()
    git(folder, "init", "-q", "--template=")
    git(folder, "config", "core.autocrlf", "false")
    git(folder, "fetch", "-q", f"--depth={depth}", "--no-tags", "--no-write-fetch-head", "--", address, commit)
    git(folder, "checkout", "-q", "--detach", commit)
