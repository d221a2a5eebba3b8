"""A project's submodules: which are missing or changed, and each as another commit of the project records it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mendline.services.git.git import SUBMODULE, tree_entries
from mendline.services.git.snapshot import at_commit, snapshot
from mendline.values.errors import UsageError
from mendline.values.tree import Tree


def recorded_submodules(root: Path, commit: str) -> Mapping[str, str]:
    """The commit of each submodule, by its folder."""
    return {path: entry.id for path, entry in tree_entries(root, commit).items() if entry.mode == SUBMODULE}


def with_own_submodules(tree: Tree, commit: str) -> Tree:
    """Like `at_commit`. A submodule stays as it is only if it is not checked out, or its clone lacks that commit."""
    then = at_commit(tree, commit)
    for folder, id in recorded_submodules(tree.root, commit).items() if ".gitmodules" in then.files else ():
        if (tree.root / folder / ".git").exists():
            with suppress(UsageError):
                now = snapshot(tree.root / folder)
                overlay = with_own_submodules(now, id).overlay
                then = then.changed({f"{folder}/{path}": blob for path, blob in overlay.items()})
    return then


def changed_submodules(tree: Tree) -> list[str]:
    """The checked-out submodules whose visible files are not those that the tree's commit records for them."""
    changed = []
    for folder, id in recorded_submodules(tree.root, tree.head).items():
        if (tree.root / folder / ".git").exists():
            inner = snapshot(tree.root / folder)
            if inner.uncommitted or inner.head != id:
                changed.append(folder)
    return changed


def missing_submodules(tree: Tree) -> list[str]:
    """The submodules that are not checked out, as after a plain `git clone`."""
    folders = recorded_submodules(tree.root, tree.head)
    return [folder for folder in folders if not (tree.root / folder / ".git").exists()]
