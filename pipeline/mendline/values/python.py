"""Parses Python source, from any thread and without printing its warnings. Nothing in it is run."""

import ast
import symtable
import threading
import warnings
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import decode_source

_FILENAME = "<candidate>"
# Some Python 3.11 and 3.12 releases keep the parser's depth count in state that threads share.
_PARSING = threading.Lock()
Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef


def python_tree(source: bytes | str) -> ast.Module | None:
    """A new tree that the caller may change, or None if this Python cannot parse the source."""
    try:
        return _parse(source)
    except SyntaxError:
        return None


def python_error(source: bytes, version: tuple[int, int] | None = None) -> SyntaxError | None:
    """Compiling finds more than parsing does, such as a `return` outside a function."""
    try:
        compile(_parse(source, version), _FILENAME, "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    except RecursionError:
        return SyntaxError("too deeply nested")
    return None


@lru_cache(maxsize=64)
def top_level_names(source: bytes) -> frozenset[str]:
    """What the source assigns or imports outside its functions and classes. Empty if this Python cannot read it."""
    with _PARSING:
        warnings.filterwarnings("ignore", module=_FILENAME)
        try:
            symbols = symtable.symtable(decode_source(source), _FILENAME, "exec").get_symbols()
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return frozenset()
    return frozenset(symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported())


def _parse(source: bytes | str, version: tuple[int, int] | None = None) -> ast.Module:
    with _PARSING:
        warnings.filterwarnings("ignore", module=_FILENAME)
        try:
            return ast.parse(source, _FILENAME, feature_version=version)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "too deeply nested") from None


def lines_of(node: ast.stmt) -> range:
    """With its decorators, as Python counts a function's first line."""
    first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
    return range(first, (node.end_lineno or first) + 1)


def find_definition(scope: ast.Module | Definition, name: Sequence[str]) -> Definition | None:
    """The function or class at this path of names. Of two with one name, the later counts, as in Python."""
    for node in reversed(scope.body):
        if isinstance(node, Definition) and node.name == name[0]:
            return find_definition(node, name[1:]) if name[1:] else node
    return None
