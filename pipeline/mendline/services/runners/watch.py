"""Which Python functions a patch changes, so that a traced run can watch them on both sides."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from mendline.services.git.patches import blob_lines, replacements
from mendline.values.layout import belongs_to_tests
from mendline.values.python import Function, lines_of, python_tree
from mendline.values.results import Watch
from mendline.values.tree import Blob, Patch

_MOST_USERS = 6


@dataclass(frozen=True)
class Side:
    """A Python file before or after a patch, with the numbers of the lines that differ."""

    path: str
    blob: Blob | None
    changed: frozenset[int]

    @cached_property
    def module(self) -> ast.Module | None:
        """None for a file that is missing, or in a syntax that this Python does not know."""
        return python_tree(self.blob.data) if self.blob else None

    @cached_property
    def functions(self) -> list[tuple[str, Function]]:
        return list(_functions(self.module, "")) if self.module else []

    def affected(self) -> set[str]:
        """The functions that hold a changed line, and some that use a constant whose value changes."""
        names = {name for name, node in self.functions if not self.changed.isdisjoint(lines_of(node))}
        inside = {line for _, node in self.functions for line in lines_of(node)}
        assignments = (
            node for node in ast.walk(self.module or ast.Pass()) if isinstance(node, ast.Assign | ast.AnnAssign)
        )
        changed = (node for node in assignments if (self.changed - inside).intersection(lines_of(node)))
        constants = {name for node in changed for name in _names(node, ast.Store)}
        users = [
            name for name, node in self.functions if constants and not constants.isdisjoint(_names(node, ast.Load))
        ]
        return names.union(users[:_MOST_USERS])


def python_sides(patch: Patch) -> Iterator[tuple[Side, Side]]:
    """Each changed Python file of the product, before and after."""
    for change in patch.changes:
        if change.path.endswith(".py") and not belongs_to_tests(change.path):
            parts = replacements(blob_lines(change.before), blob_lines(change.after))
            yield (
                Side(change.path, change.before, frozenset(line + 1 for part in parts for line in part.old)),
                Side(change.path, change.after, frozenset(line + 1 for part in parts for line in part.new)),
            )


def watch_of(patch: Patch) -> Watch:
    """The same for both sides: it knows each function by its first line on either."""
    paths, functions = [], set()
    for sides in python_sides(patch):
        names = sides[0].affected() | sides[1].affected()
        paths.append(sides[0].path)
        for side in sides:
            functions |= {(side.path, name, lines_of(node).start) for name, node in side.functions if name in names}
    return Watch(tuple(paths), tuple(sorted(functions)))


def _functions(node: ast.AST, owner: str) -> Iterator[tuple[str, Function]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            yield owner + child.name, child
        if not isinstance(child, ast.expr):
            yield from _functions(
                child, f"{owner}{child.name}." if isinstance(child, Function | ast.ClassDef) else owner
            )


def _names(node: ast.AST, use: type[ast.expr_context]) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Name | ast.Attribute) and isinstance(each.ctx, use):
            yield each.id if isinstance(each, ast.Name) else each.attr
