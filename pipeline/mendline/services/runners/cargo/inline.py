"""Finding the tests inside a Rust source file: test modules, test functions and doctests."""

import re
from collections.abc import Iterable, Iterator

import tree_sitter
import tree_sitter_rust

Lines = tuple[int, int]
"""The first and the last, counted from 1."""

TEST_ATTRIBUTE = re.compile(r"#\[\s*(?:\w+::)*(?:\w+_)?(?:test|rstest|test_case|quickcheck|proptest)\s*[(\]]")
_ONLY_IN_TESTS = re.compile(r"#!?\[cfg\((?:(?:doc)?test|all\((?:.*,)?(?:doc)?test(?:,.*)?\)),?\)\]")
_NESTED_CONDITION = re.compile(r"\b(?:any|not)\([^()]*\)")
# A macro of this name takes the place of the one that the tests assert with.
_ASSERTING_MACRO = re.compile(r"macro_rules!\s*(?:debug_)?(?:assert(?:_eq|_ne)?|panic)\b")
_COMMENTS = ("line_comment", "block_comment")
_DOC_MARK = re.compile(r"^\s*(?:///|//!|/\*[*!]|\*(?!/))?")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})(.*)")
_RUST_WORD = re.compile(r"rust|ignore.*|should_panic|no_run|compile_fail|edition\d+|test_harness|standalone_crate|E\d+")


def inline_tests(text: str) -> list[Lines]:
    """In order, and with none inside another. An item's lines include its attributes."""
    found: list[Lines] = []
    pending = [_parse(text)]
    while pending:
        parent, attributes = pending.pop(), list[tree_sitter.Node]()
        for node in parent.named_children:
            if node.type == "attribute_item":
                attributes.append(node)
            elif node.type not in _COMMENTS:
                if node.type == "inner_attribute_item" and _marks_tests(node):
                    found.append(_lines(parent, parent))
                elif any(map(_marks_tests, attributes)) or _is_macro_for_tests(node):
                    found.append(_lines(attributes[0] if attributes else node, node))
                else:
                    pending.append(node)
                attributes = []
    return _joined(found)


def doc_lines(text: str) -> list[tuple[int, str]]:
    """The numbered lines of the doc comments, without their marks."""
    docs: dict[int, str] = {}
    pending = [_parse(text)]
    while pending:
        if (node := pending.pop()).type not in _COMMENTS:
            pending += node.named_children
        elif (comment := _text(node)).startswith(("///", "//!", "/**", "/*!")):
            lines = enumerate(comment.rstrip("\n").split("\n"), node.start_point[0] + 1)
            docs.update((number, _DOC_MARK.sub("", line)) for number, line in lines)
    return sorted(docs.items())


def doctests(lines: Iterable[tuple[int, str]]) -> Iterator[Lines]:
    """The fenced blocks of Rust among numbered lines of Markdown. A gap in the numbers ends a block."""
    fence, is_rust, start, last = "", False, 0, 0
    for number, line in lines:
        if fence and number != last + 1:
            yield from [(start, last)] if is_rust else []
            fence = ""
        last, mark = number, _FENCE.fullmatch(line.rstrip())
        if mark and not fence:
            words = re.findall(r"[\w-]+", mark[2])
            fence, start, is_rust = mark[1], number, "rust" in words or all(map(_RUST_WORD.fullmatch, words))
        elif mark and mark[1].startswith(fence) and not mark[2]:
            yield from [(start, number)] if is_rust else []
            fence = ""
    if fence and is_rust:
        yield start, last


def _parse(text: str) -> tree_sitter.Node:
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_rust.language()))
    return parser.parse(text.encode(errors="replace")).root_node


def _marks_tests(attribute: tree_sitter.Node) -> bool:
    text = "".join(_text(attribute).split())
    return bool(TEST_ATTRIBUTE.match(text) or _ONLY_IN_TESTS.fullmatch(_NESTED_CONDITION.sub("other", text)))


def _is_macro_for_tests(node: tree_sitter.Node) -> bool:
    """The grammar does not look inside a macro, such as `proptest!` or one of the project's that writes tests."""
    if node.type not in ("macro_invocation", "macro_definition"):
        return False
    text = _text(node)
    return bool(_ASSERTING_MACRO.match(text) or TEST_ATTRIBUTE.search(re.sub(r'//.*|"(?:[^"\\]|\\.)*"', "", text)))


def _joined(spans: Iterable[Lines]) -> list[Lines]:
    joined: list[Lines] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _lines(first: tree_sitter.Node, last: tree_sitter.Node) -> Lines:
    row, column = last.end_point
    return first.start_point[0] + 1, row + bool(column)


def _text(node: tree_sitter.Node) -> str:
    return (node.text or b"").decode(errors="replace")
