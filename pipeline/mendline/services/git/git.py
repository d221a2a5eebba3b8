"""Running git, and finding a repository and its commits. No other module starts git."""

import io
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mendline.values.errors import SetupError, UsageError

# A repository's own config can name programs for git to run. Its code runs only in a sandbox.
_SAFE = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}", "-c", "core.quotePath=false")
# Set when Mendline is called from a git hook; they would point every command at the caller's repository.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")


SUBMODULE = "160000"
"""The mode of a submodule's entry."""


class Entry(NamedTuple):
    """A file or submodule as a commit records it."""

    mode: str
    id: str


class GitError(SetupError):
    def __init__(self, command: str, stderr: str) -> None:
        self.stderr = stderr
        super().__init__(f"git {command} failed: {' '.join(stderr.split()) or 'it gave no reason'}")


def git(cwd: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, ok: int = 0) -> bytes:
    """Runs git and returns its standard output. Exit codes above `ok` raise `GitError`."""
    environment = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **(env or {})}
    command = ["git", "-C", str(cwd), *_SAFE, *args]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, env=environment, check=False)
    except FileNotFoundError:
        raise SetupError("git is not on PATH. Install git and try again.") from None
    if not 0 <= done.returncode <= ok:
        command_name = next(arg for arg in args if arg != "-c" and "=" not in arg)
        raise GitError(command_name, done.stderr.decode(errors="replace"))
    return done.stdout


def git_text(cwd: Path, *args: str, env: Mapping[str, str] | None = None) -> str:
    return git(cwd, *args, env=env).decode(errors="replace").strip()


def git_records(cwd: Path, *args: str) -> list[str]:
    """Runs a git command that was given `-z`, and splits its output at the NUL bytes."""
    return [os.fsdecode(record) for record in git(cwd, *args).split(b"\0") if record]


def tree_entries(root: Path, commit: str) -> dict[str, Entry]:
    records = (record.partition("\t") for record in git_records(root, "ls-tree", "-rz", "--full-tree", commit))
    return {path: Entry(*meta.split()[::2]) for meta, _, path in records}


def read_objects(root: Path, ids: Sequence[str]) -> dict[str, bytes]:
    """Each object's content by its id. One that the repository lacks is left out."""
    stream = io.BytesIO(git(root, "cat-file", "--batch", stdin="".join(f"{id}\n" for id in ids).encode()))
    contents = {}
    for id in ids:
        if (size := stream.readline().split()[-1]).isdigit():
            contents[id] = stream.read(int(size))
            stream.readline()
    return contents


def is_on(root: Path, setting: str, *, default: bool = False) -> bool:
    return git_text(root, "config", "--type=bool", f"--default={default}", setting) == "true"


def find_root(folder: Path) -> Path:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Give the repository with --repo DIR.")
    try:
        return Path(os.fsdecode(git(folder, "rev-parse", "--show-toplevel").rstrip(b"\n"))).resolve()
    except GitError as error:
        if "dubious ownership" in error.stderr:
            raise UsageError(f"{folder} belongs to another user. Add it to git's safe.directory setting.") from None
        raise UsageError(f"{folder} is not in a git repository. Give one with --repo DIR, or run git init.") from None


def resolve_commit(root: Path, name: str = "HEAD") -> str:
    try:
        return git_text(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    except GitError:
        if name == "HEAD":
            raise UsageError(f"{root} has no commits. Commit its files first.") from None
        raise UsageError(f"{root} has no commit {name!r}. Check the name, or run git fetch.") from None
