"""Putting back what the base's tests expect, so that a patch cannot pass a test by changing its expectation.

An expectation is a test or its settings, a doctest, a test inside a source file, a snapshot, or a file or constant
that only tests use. This module only finds them. Running the tests on the result shows whether a change mattered.
"""

import ast
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property

from mendline.services.runners.runner import Runner
from mendline.values.layout import belongs_to_tests, language_of
from mendline.values.python import Definition, lines_of, python_tree
from mendline.values.scope import protected_change
from mendline.values.text import decode, split_lines
from mendline.values.tree import Blob, FileChange, Overlay, Patch, Span, Tree

_SNAPSHOT = re.compile(
    r"(?i)(^|/)(_*snapshots?_*|test[-_]?data|__fixtures__|goldens?|expected|baselines?|cassettes)/"
    r"|(^|[/._-])(golden|expected|approved)[^/]*$|\.(snap|ambr|snapshot)$"
)
_NAMED_AS_EXPECTED = re.compile(r"(?i)expect|golden|snapshot|fixture|test_?(data|cases)|reference_|oracle")
_EXAMPLE = re.compile(r"^[ \t]*>>>.*(?:\n[ \t]*\S.*)*", re.MULTILINE)
_DECLARATION = re.compile(
    r"(?:(?:export |const |var |let |pub |static )*(?P<top>\w+)"
    r"|\s+(?:(?:public|pub|static|final|const) +(?:[\w<>\[\], ]+ )?)?(?P<constant>[A-Z][A-Z0-9_]+))"
    r"(?::[^=]+| [\w.\[\]]+)? *=(?!=)"
    r"|(?:export )?(?:def|function|func) (?P<function>\w+)"
)
_CALLED = re.compile(r"\b(\w+)\(")
_DEFINED = re.compile(r"\b(?:def|class|func|fn|function)\b(?: \([^)]*\))? +(\w+)|(\w+)(?: = )?\([^()]*\) *(?:\{|=>)")
_NAMED_AS_SETTINGS = re.compile(r"(?i)conf|settings|defaults|locale|i18n|template|schema|rules")
_HOLDS_CODE = re.compile(r"=>|\) *\{|\b(?:lambda|function|func|class)\b[ (:*]")
_READS_DATA = "items|keys|values|entries|get|map|forEach|iter|copy|split|splitlines|strip|trim|read_text|format"
_LITERAL = r"""(?:-?\d[\w.]*|"[^"\n]*"|'[^'\n]*'|[Tt]rue|[Ff]alse|None|null|[\[({][-\d\s.,]*[])}])"""
_OPEN_CALL = re.compile(r"(\w+)\([^()]*$")
_COMMENT = re.compile(r"^[ \t]*(?:# |//(?!go:)).*", re.MULTILINE)
_NOT_A_USE = re.compile(
    r"^[ \t]*(?:#|//|>>>|import |from \S+ import (?:\([^)]*\))?|__all__[^])]*|export \{|module\.exports).*",
    re.MULTILINE,
)


def base_expectations(patch: Patch, base: Tree, runner: Runner) -> Overlay:
    """The files to lay over the patched tree. Empty if the patch changes no expectation."""
    usage = _Usage(base, base.changed(patch.overlay))
    restored = ((change, _restored(change, base, runner, usage)) for change in patch.changes)
    return {change.path: blob for change, blob in restored if blob != change.after}


def _restored(change: FileChange, base: Tree, runner: Runner, usage: "_Usage") -> Blob | None:
    path = change.path
    old, new = (decode(blob.data) if blob else None for blob in (change.before, change.after))
    if protected_change(change, base):
        return change.before
    if not language_of([path]) and not (old and runner.doctests(path, old.text)):
        doctests_differ = old and _examples(old.text) and _examples(old.text) != _examples(new.text if new else "")
        return change.before if doctests_differ or _SNAPSHOT.search(path) or usage.is_test_data(path) else change.after
    if not (old and new and change.after):
        return change.after
    text = _with_spans(new.text, runner.inline_tests(path, new.text), old.text, runner.inline_tests(path, old.text))
    text = _with_spans(text, runner.doctests(path, text), old.text, runner.doctests(path, old.text))
    text = _with_constants(path, text, old.text, usage)
    text = _with_doctests(text, old.text) if path.endswith(".py") and ">>>" in old.text else text
    if text == new.text:
        return change.after
    return Blob(new.bom + text.encode(new.encoding, "replace"), change.after.mode)


class _Usage:
    """Tells by their text whether the tests or the code under test use a file or a name. Files are read on demand."""

    def __init__(self, base: Tree, patched: Tree) -> None:
        self._base, self._patched = base, patched

    @cached_property
    def _tests(self) -> Mapping[str, str]:
        files = (path for path in self._base.files if belongs_to_tests(path) and language_of([path]))
        return {path: self._base.text(path) or "" for path in files}

    @cached_property
    def _sources(self) -> Mapping[str, str]:
        files = (path for path in self._patched.files if language_of([path]) and not belongs_to_tests(path))
        return {path: _COMMENT.sub("", self._patched.text(path) or "") for path in files}

    @cached_property
    def _functions(self) -> frozenset[str]:
        return frozenset(one or other for text in self._sources.values() for one, other in _DEFINED.findall(text))

    def is_test_data(self, path: str) -> bool:
        """The most exact mention decides: the file's name, its stem, its folder, then a glob for its suffix."""
        folder, name = posixpath.split(path)
        stem, suffix = posixpath.splitext(name)
        by_name, by_stem = re.compile(rf"\b{re.escape(name)}\b"), _quoted(stem)
        by_folder = _quoted(posixpath.basename(folder) or name)
        for mention in (by_name, by_stem, by_folder, re.compile(rf"[\"'`*}}]{re.escape(suffix or name)}[\"'`]")):
            if self._code_has(mention):
                return False
            if readers := [text for text in self._tests.values() if mention.search(text)]:
                # A test may only tell the code which of its own files to read, as `translate("de")` does.
                in_codes_folder = self._code_has(by_folder)
                is_codes_own = in_codes_folder or bool(_NAMED_AS_SETTINGS.search(path))
                chosen = (mention is by_stem and in_codes_folder) or self._only_passed_to_code(mention, readers)
                return not (is_codes_own and chosen) and any(map(self._runs_project_code, readers))
        return False

    def _code_has(self, mention: re.Pattern[str]) -> bool:
        return any(map(mention.search, self._sources.values()))

    def _only_passed_to_code(self, mention: re.Pattern[str], tests: Sequence[str]) -> bool:
        lines = (text[: match.start()].rpartition("\n")[2] for text in tests for match in mention.finditer(text))
        return all((call := _OPEN_CALL.search(line)) and call[1] in self._functions for line in lines)

    def is_test_value(self, name: str, path: str, declaration: str) -> bool:
        word = re.compile(rf"\b{re.escape(name)}\b")
        own = (self._patched.text(path) or "").replace(declaration, "")
        # Python itself uses a name such as `__all__`.
        if name.startswith("__") or word.search(_NOT_A_USE.sub("", own)):
            return False
        users = [_NOT_A_USE.sub("", text) for text in self._tests.values() if name in text]
        blocks = [block for text in users for block in re.split(r"\n\s*\n(?=\s*(?:def|func|@|it\(|test\())", text)]
        blocks = [block for block in blocks if word.search(block)]
        if not blocks:
            return False
        if not _NAMED_AS_EXPECTED.search(f"{path} {name}") and (
            _is_under_test(name, declaration, "\n".join(blocks)) or not any(map(self._runs_project_code, blocks))
        ):
            return False
        others = (text for other, text in self._sources.items() if other != path and name in text)
        return not any(word.search(_NOT_A_USE.sub("", text)) for text in others)

    def _runs_project_code(self, test: str) -> bool:
        """If a test calls none of the project's functions, then the value that it reads is the thing under test."""
        return not self._functions.isdisjoint(_CALLED.findall(test))


def _quoted(word: str) -> re.Pattern[str]:
    return re.compile(rf"[\"'`/]{re.escape(word)}[\"'`/]")


def _is_under_test(name: str, declaration: str, tests: str) -> bool:
    """Whether the value holds code, or the tests call it, or they compare it with a value that they spell out."""
    called = rf"\b{name}(?:\.(?!(?:{_READS_DATA})\()\w+)?\("
    part = rf"(?:\w+(?:\.|::))*{name}(?:\.\w+|\[[^]\n]*\])*"
    compared = (
        rf"(?:assert|if) {part} (?:[=!]==?|is) {_LITERAL}|assert {_LITERAL} (?:not )?in {part}"
        rf"|(?:[eE]qual|assert_eq!)\({part}, {_LITERAL}|expect\({part}\)[.\w]+\({_LITERAL}"
    )
    return bool(_HOLDS_CODE.search(re.sub(_LITERAL, "", declaration)) or re.search(f"{called}|{compared}", tests))


def _with_constants(path: str, text: str, old: str, usage: _Usage) -> str:
    """Puts back the constants that only tests use, and such functions if they are named as expectations."""
    before = dict(_declarations(path, old))
    for name, declaration in _declarations(path, text):
        if before.get(name, declaration) != declaration and usage.is_test_value(name, path, declaration):
            text = text.replace(declaration, before[name], 1)
    return text


def _declarations(path: str, text: str) -> Iterator[tuple[str, str]]:
    """Each name with its lines: the first, those indented further, and a closing bracket."""
    lines = split_lines(text)
    for start, line in enumerate(lines):
        match = _DECLARATION.match(line)
        if not match or (match["function"] and not _NAMED_AS_EXPECTED.search(f"{path} {match['function']}")):
            continue
        inside = re.compile(rf"\s{{{len(line) - len(line.lstrip()) + 1}}}|\s*$|\s*[])}}]")
        end = next((n for n in range(start + 1, len(lines)) if not inside.match(lines[n])), len(lines))
        whole = "".join(lines[start:end])
        for quotes in ('"""', "'''", "`"):
            while whole.count(quotes) % 2 and end < len(lines):
                whole, end = whole + lines[end], end + 1
        yield match["top"] or match["constant"] or match["function"], whole.rstrip()


def _with_spans(text: str, spans: Sequence[Span], old: str, old_spans: Sequence[Span]) -> str:
    """Replaces each test inside a source file by the base's test that is most like it."""
    lines, old_lines = split_lines(text), split_lines(old)
    now = {span: lines[span.start - 1 : span.end] for span in spans}
    before = [old_lines[span.start - 1 : span.end] for span in old_spans]
    changed = [span for span in spans if now[span] not in before]
    pairs = {}
    for test in (test for test in before if test not in now.values()):
        likeness = {span: SequenceMatcher(None, now[span], test).ratio() for span in changed if span not in pairs}
        if likeness:
            pairs[max(likeness, key=likeness.__getitem__)] = test
    for span in sorted(pairs, key=lambda span: -span.start):
        lines[span.start - 1 : span.end] = pairs[span]
    return "".join(lines)


def _with_doctests(text: str, old: str) -> str:
    old_module, module = python_tree(old), python_tree(text)
    if not (old_module and module):
        return text
    before, now = dict(_first_statements(old_module)), dict(_first_statements(module))
    lines = text.encode().splitlines(keepends=True)  # columns count bytes
    for name, node in reversed(now.items()):
        examples = _examples(_docstring(before[name]) or "") if name in before else []
        if not examples or examples == _examples(_docstring(node) or ""):
            continue
        source = (ast.get_source_segment(old, before[name]) or "").encode()
        first, last = lines_of(node)[0] - 1, lines_of(node)[-1] - 1
        start = lines[first][: node.col_offset]
        if _docstring(node) is not None:
            lines[first : last + 1] = [start + source + lines[last][node.end_col_offset :]]
        elif not start.strip():
            lines.insert(first, start + source + b"\n")
    return b"".join(lines).decode()


def _docstring(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Expr(ast.Constant(str(text))):
            return text
    return None


def _first_statements(node: ast.AST, name: str = "") -> Iterator[tuple[str, ast.stmt]]:
    """Where docstrings go, in order, by qualified name. Decorators tell a property's getter from its setter."""
    if isinstance(node, Definition):
        setter = any(isinstance(each, ast.Attribute) and each.attr == "setter" for each in node.decorator_list)
        name = f"{name}.{node.name}{'=' if setter else ''}"
    if isinstance(node, ast.Module | Definition) and node.body:
        yield name, node.body[0]
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield from _first_statements(child, name)


def _examples(text: str) -> list[str]:
    """A doctest's prompts with their expected output, without the prose around them."""
    return [line.strip() for example in _EXAMPLE.findall(text) for line in example.splitlines()]
