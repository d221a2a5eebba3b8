"""Recognises patches that make the same change, so that they are tested once and share their votes."""

import ast
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from ast_grep_py import SgNode

from mendline.stages.validate.source import function_edit, language_of, outer_functions, syntax_tree
from mendline.values.formats import FormatError, format_of, load
from mendline.values.python import Function, python_tree
from mendline.values.tree import Blob, FileChange, Patch, text_of

_EITHER_QUOTE = ("javascript", "typescript", "tsx", "python")
# Comments that a compiler obeys.
_DIRECTIVES = ("//go:", "// +build", "#!", "# frozen_string_literal", "// @ts-", "/// <reference")


@dataclass(frozen=True)
class _Digests:
    """Hashes of a file's code. Each Python function has its own, so an edit to one rehashes only that one."""

    rest: str
    functions: tuple[str, ...] = ()


def fingerprint(patch: Patch) -> str:
    """Equal for patches that differ only in comments, docstrings, spacing or quoting."""
    digests = ((c.path, _digests(c.path, c.before), _digests_after(c)) for c in patch.changes)
    return _digest(sorted((path, _digest(after)) for path, before, after in digests if before != after))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _digests_after(change: FileChange) -> _Digests:
    before = _digests(change.path, change.before)
    same_mode = change.before and change.after and change.before.mode is change.after.mode
    if same_mode and before.functions and (edit := function_edit(change)):
        with suppress(RecursionError):
            edited = map(_take_function, outer_functions(edit.tree))
            functions = (*before.functions[: edit.index], *edited, *before.functions[edit.index + 1 :])
            return replace(before, functions=functions)
    return _digests(change.path, change.after)


@lru_cache(maxsize=64)
def _digests(path: str, blob: Blob | None) -> _Digests:
    if blob is None:
        return _Digests("")
    try:
        if language_of(path) == "python" and text_of(blob) is not None and (tree := python_tree(blob.data)):
            functions = tuple(map(_take_function, outer_functions(tree)))
            return _Digests(_digest((blob.mode, _dump_without_docstrings(tree))), functions)
        return _Digests(_digest((blob.mode, _content(path, blob))))
    except (FormatError, RecursionError):
        return _Digests(_digest((blob.mode, blob.data)))


def _content(path: str, blob: Blob) -> object:
    text, language = text_of(blob), language_of(path)
    if text is None:
        return blob.data
    if format := format_of(path):
        return load(text, format)
    if language and not (root := syntax_tree(text, language)).find(kind="ERROR"):
        return list(_tokens(root, language))
    # In a format that we do not know, any space may matter.
    return blob.data


def _take_function(function: Function) -> str:
    """Returns the function's digest, and strips it down to its name and decorators in the tree."""
    decorators, function.decorator_list = function.decorator_list, []
    digest = _digest(_dump_without_docstrings(function))
    function.decorator_list, function.body, function.returns = decorators, [], None
    del function.args
    return digest


def _dump_without_docstrings(tree: ast.AST) -> str:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.kind = None
        elif isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_docstring(statement)]
    return ast.dump(tree, annotate_fields=False)


def _is_docstring(node: ast.AST) -> bool:
    value = node.value.value if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) else None
    return isinstance(value, str)


def _tokens(node: SgNode, language: str) -> Iterator[str]:
    """The tokens with their nesting, since in some languages a line break changes the nesting."""
    kind, children = node.kind(), node.children()
    if "comment" in kind:
        yield from [node.text()] if node.text().startswith(_DIRECTIVES) else []
    elif kind == "string" and language in _EITHER_QUOTE and node.text()[:1] in "'\"":
        yield f'"{node.text()[1:-1]}"'
    elif not children or "string" in kind or "heredoc" in kind:
        yield node.text()
    else:
        yield f"<{kind}"
        for child in children:
            yield from _tokens(child, language)
        yield ">"
