"""Applies a prediction as the official harness does, and sets aside what could decide how it is judged."""

import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from mendline.services.git.diffs import DiffError, diff_paths
from mendline.services.git.git import GitError, git
from mendline.values.errors import SetupError
from mendline.values.scope import Protected, escape_problem, protected_change, write_problem
from mendline.values.tree import FileChange, Mode, Patch, Tree, read_blob


def apply_prediction(diff: str, tree: Tree) -> Patch:
    """Apply it as the official harness does: with `git apply`, or else a fuzzy `patch`. Raises `DiffError`.

    The tools work on copies of the files that the diff names, never on the checkout.
    """
    data = diff.encode(errors="replace")
    if not (paths := diff_paths(data)):
        return Patch()
    for path in paths:
        if problem := escape_problem(path):
            raise DiffError(f"It changes {path!r}, which {problem}.")
    try:
        return _on_copies(_git_apply, data, paths, tree)
    except DiffError:
        return _on_copies(_fuzzy_patch, data, paths, tree)


def paths_in(diff: str) -> tuple[str, ...]:
    """Empty for a diff that cannot be read."""
    try:
        return diff_paths(diff.encode(errors="replace"))
    except DiffError:
        return ()


def without_tampering(patch: Patch, tree: Tree, graded: Sequence[str]) -> Patch:
    """The harness lets a patch decide how it is judged, through `conftest.py` for one. Here it cannot."""
    overlay = patch.overlay

    def tampers(change: FileChange) -> bool:
        judges = change.path in graded or change.path.rpartition("/")[2] == "conftest.py"
        return judges or protected_change(change, tree) is Protected.TEST_SETTING

    return Patch(tuple(c for c in patch.changes if not tampers(c) and not write_problem(c.path, tree, overlay)))


def _on_copies(tool: Callable[[Path, bytes], None], diff: bytes, paths: Sequence[str], tree: Tree) -> Patch:
    """Links are not copied, so that no tool can write through one."""
    blobs = {path: tree.read(path) for path in paths}
    files = {path: blob for path, blob in blobs.items() if not blob or blob.mode is not Mode.LINK}
    with TemporaryDirectory(prefix="mendline-patch-") as scratch:
        folder = Path(scratch).resolve() / "files"
        folder.mkdir()
        for path, blob in files.items():
            if blob:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(blob.data)
                (folder / path).chmod(int(blob.mode, 8) & 0o755)
        tool(folder, diff)
        direct = [path for path in files if (folder / path).parent.resolve() == (folder / path).parent]
        return Patch.onto(tree, {path: read_blob(folder / path) for path in direct})


def _git_apply(folder: Path, diff: bytes) -> None:
    alone = {"GIT_CEILING_DIRECTORIES": str(folder.parent), "GIT_CONFIG_GLOBAL": "/dev/null"}
    try:
        git(folder, "apply", stdin=diff, env=alone)
    except GitError as error:
        raise DiffError(str(error)) from None


def _fuzzy_patch(folder: Path, diff: bytes) -> None:
    if not (program := shutil.which("patch")):
        raise SetupError("A prediction needs the patch program, as git apply refuses it. Install patch.")
    # --unified stops patch from taking the input for an ed script.
    command = [program, "--batch", "--forward", "--unified", "--fuzz=5", "-p1"]
    done = subprocess.run(command, input=diff, cwd=folder, capture_output=True, env={"LC_ALL": "C"}, check=False)
    if done.returncode:
        last_line = (done.stdout + done.stderr).decode(errors="replace").strip().rpartition("\n")[2]
        raise DiffError(f"Neither git apply nor patch takes it ({last_line}).")
