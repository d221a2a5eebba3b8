"""The statements that a patch adds or changes in Python files, and that no traced test ran."""

import ast
from collections.abc import Collection, Iterable, Iterator

from mendline.services.git.patches import blob_lines
from mendline.services.runners.watch import Side, python_sides
from mendline.values.checks import Lines
from mendline.values.python import lines_of
from mendline.values.results import TestRun
from mendline.values.tree import Patch

# Some Pythons compile these to nothing, or jump over them, and then report no line.
_SILENT = (ast.Pass, ast.Global, ast.Nonlocal, ast.Try, ast.While, ast.Continue, ast.Break)


def unrun_lines(patch: Patch, runs: Iterable[TestRun], fixes_a_test: bool) -> tuple[Lines, ...] | None:
    """None if it fixes a test that was not seen to reach it: that test starts a process, which is not traced."""
    results = [result for run in runs for result in run.results]
    sides = [side for _, side in python_sides(patch) if side.blob]
    ran = {side.path: {line for result in results for line in result.lines.get(side.path, ())} for side in sides}
    if not all(side.module for side in sides):
        return None
    found = tuple(lines for side in sides for lines in _unrun_in(side, ran[side.path]))
    is_called = any(call.path in ran for result in results for call in result.calls)
    is_reached = is_called or any(side.changed & ran[side.path] for side in sides)
    return found if is_reached or not fixes_a_test else None


def _unrun_in(side: Side, ran: Collection[int]) -> Iterator[Lines]:
    """Unrun statements with no run one between them are joined."""
    assert side.module
    stretches: list[list[range]] = [[]]
    for own in _statements(side.module):
        if side.changed.intersection(own) and not any(line in ran for line in own):
            stretches[-1].append(own)
        else:
            stretches.append([])
    source = blob_lines(side.blob)
    for stretch in filter(None, stretches):
        changed = sorted(side.changed.intersection(line for own in stretch for line in own))
        code = source[changed[0] - 1].decode(errors="replace").strip()
        yield Lines(path=side.path, start=changed[0], end=changed[-1], code=code)


def _statements(node: ast.AST) -> Iterator[range]:
    """Each statement's own lines, in order: for one that has a body, those above the body."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and not _is_silent(child):
            body, lines = getattr(child, "body", None), lines_of(child)
            yield range(lines.start, max(lines_of(body[0]).start, lines.start + 1)) if body else lines
        is_for_types = isinstance(child, ast.If) and ast.unparse(child.test).endswith("TYPE_CHECKING")
        if not isinstance(child, ast.expr) and not is_for_types:
            yield from _statements(child)


def _is_silent(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return isinstance(node, _SILENT) or is_docstring or (isinstance(node, ast.AnnAssign) and not node.value)
