"""Parses a candidate's files for the guards and for finding equivalent patches. Nothing in them is run."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from ast_grep_py import SgNode, SgRoot

from mendline.values.evidence import Refusal
from mendline.values.python import Function, python_tree
from mendline.values.receipt import Fate
from mendline.values.text import split_lines
from mendline.values.tree import Blob, FileChange, text_of

_SUFFIXES = {
    "python": "py pyi pyw",
    "javascript": "js mjs cjs jsx",
    "typescript": "ts mts cts",
    "tsx": "tsx",
    "go": "go",
    "rust": "rs",
    "java": "java",
    "kotlin": "kt kts",
    "scala": "scala",
    "swift": "swift",
    "ruby": "rb",
    "php": "php",
    "lua": "lua",
    "c": "c",
    "cpp": "cc cpp cxx h hh hpp",
    "csharp": "cs",
    "bash": "sh bash",
    "css": "css",
}
LANGUAGES = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


_AROUND = 3
_LONGEST_LINE = 300


def language_of(path: str) -> str | None:
    """The file's language, as ast-grep names it."""
    return LANGUAGES.get(path.rpartition(".")[2]) if "." in path else None


@lru_cache(maxsize=8)
def syntax_tree(text: str, language: str) -> SgNode:
    return SgRoot(text, language).root()


@dataclass(frozen=True)
class FunctionEdit:
    """A change within one Python function. Most patches are, and a function is far quicker to analyse than a file."""

    index: int
    """Among the file's `outer_functions`."""
    old_text: bytes
    tree: ast.Module
    """Holds only the new function, without its decorators."""


def outer_functions(tree: ast.AST) -> Iterator[Function]:
    """Functions and methods, but not those inside them."""
    for node in getattr(tree, "body", ()):
        yield from [node] if isinstance(node, Function) else outer_functions(node)


def function_edit(change: FileChange) -> FunctionEdit | None:
    """None unless the whole change lies in one function, below its `def` line."""
    if not (change.before and change.after and change.path.endswith(".py")):
        return None
    old, new = (blob.data.splitlines(keepends=True) for blob in (change.before, change.after))
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    for index, (start, stop) in enumerate(_line_ranges(change.before)):
        new_stop = stop + len(new) - len(old)
        if start < same <= stop and start < new_stop and old[stop:] == new[new_stop:]:
            tree = _alone(b"".join(new[start:new_stop]))
            return FunctionEdit(index, b"".join(old[start:stop]), tree) if tree else None
    return None


@lru_cache(maxsize=64)
def _line_ranges(blob: Blob) -> tuple[tuple[int, int], ...]:
    tree = python_tree(blob.data)
    return tuple((each.lineno - 1, each.end_lineno or 0) for each in outer_functions(tree)) if tree else ()


def _alone(text: bytes) -> ast.Module | None:
    """Parses the text on its own. None if it is no longer just one function."""
    tree = python_tree(b"class Enclosing:\n" + text if text[:1].isspace() else text)
    if not tree or len(tree.body) != 1 or (isinstance(tree.body[0], ast.ClassDef) and len(tree.body[0].body) != 1):
        return None
    return tree


@dataclass(frozen=True)
class Finding:
    """A fault at one line of a patched file."""

    line: int
    message: str

    def refusal(self, change: FileChange, remedy: str) -> Refusal:
        lines = split_lines(text_of(change.after) or "")[max(0, self.line - 1 - _AROUND) : self.line + _AROUND]
        excerpt = "\n".join(line.rstrip()[:_LONGEST_LINE] for line in lines)
        reason = f"{change.path}, line {self.line}: {' '.join(self.message.split()).rstrip('.')}."
        return Refusal(Fate.GUARDED, reason, f"{remedy} With your edit, the lines there read:\n```\n{excerpt}\n```")
