"""Markdown pieces in which users' text stays text, on GitHub too."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from mendline.report.wording import one_line
from mendline.values.fences import fence_for
from mendline.values.text import printable

# Only where a word starts: a URL's automatic link would swallow the opening backtick and bare what follows.
_CODE_SPAN = re.compile(r"(?:(?<!\S)|(?<= \())(`[^`|]+`)(?!`)")
# Code spans are matched too, so that asterisks inside one are passed over.
_BOLD = re.compile(rf"{_CODE_SPAN.pattern}|(?<!\S)\*\*(?P<bold>[^*\s](?:[^*]*[^*\s])?)\*\*(?![^\s.,:;!?)])")
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?: |$))")
# GitHub notifies `@name` and closes "fixes #1" even when they are escaped. A zero-width space stops both.
_REFERENCE = re.compile(r"@(?=\w)|(?:#|\bGH-|/issues/|/pull/)(?=\d)", re.IGNORECASE)
# In a commit message, these switch CI off or name another author.
_DIRECTIVE = re.compile(
    r"\[(?=(?:skip|no|ci) \w+\])|\b(?:skip-checks|co-authored-by|signed-off-by)(?=:)", re.IGNORECASE
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_CODE_BLOCK = re.compile(
    r"^ *(?P<fence>`{3,})(?P<language>\w*)[ \t]*\n(?P<fenced>(?s:.*?))^ *(?P=fence)[ \t]*$"
    r"|(?<=\n\n)(?P<indented> {4}(?![ ]*```).*(?:\n+ {4}.*)*)",
    re.MULTILINE,
)
_MOST_ITEMS = 30
_MOST_BLOCK_CHARS = 12_000


def text(value: str) -> str:
    """One line of prose. Plain `code spans` are kept, since nothing acts inside them."""
    return _spans_kept(one_line(value))


def inert(value: str) -> str:
    """For a commit message or a title, where no Markdown applies: it notifies nobody and closes nothing."""
    return _DIRECTIVE.sub("\\g<0>\u200b", _REFERENCE.sub("\\g<0>\u200b", value))


def prose(value: str) -> str:
    """Text of several paragraphs. Its line breaks, its bold words and its code, fenced or indented, are kept."""
    whole, parts, start = printable(value).strip(), [], 0
    for found in _CODE_BLOCK.finditer(whole):
        body = textwrap.dedent(found["indented"] or found["fenced"])
        parts += [_lines(whole[start : found.start()]), block(body, found["language"] or "")]
        start = found.end()
    return paragraphs(*parts, _lines(whole[start:]))


def linked(markdown: str, number: int) -> str:
    """Lets one `#number` in our own words be a link again."""
    return re.sub(rf"#\u200b{number}\b", f"#{number}", markdown)


def _lines(value: str) -> str:
    return "\n".join(_with_bold(one_line(line)) for line in value.strip().split("\n"))


def _with_bold(line: str) -> str:
    parts, start = [], 0
    for found in _BOLD.finditer(line):
        if found["bold"]:
            parts += [_spans_kept(line[start : found.start()]), f"**{_spans_kept(found['bold'])}**"]
            start = found.end()
    return "".join([*parts, _spans_kept(line[start:])])


def _spans_kept(line: str) -> str:
    return "".join(piece if index % 2 else _escape(piece) for index, piece in enumerate(_CODE_SPAN.split(line)))


def _escape(value: str) -> str:
    escaped = _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", value))
    return _REFERENCE.sub("\\g<0>\u200b", escaped.translate(_ENTITIES))


def code(value: str) -> str:
    """A code span for use outside tables, where a `|` would end it."""
    line = one_line(value)
    ticks = fence_for(line, least=1)
    padding = " " if "`" in line else ""
    return f"{ticks}{padding}{line}{padding}{ticks}" if line else ""


def block(value: str, language: str = "") -> str:
    """A fenced block, cut to leave room in a pull request's body."""
    body = printable(value).rstrip("\n")
    if len(body) > _MOST_BLOCK_CHARS:
        body = f"{body[:_MOST_BLOCK_CHARS]}\n[... cut; the run folder has all of it ...]"
    fence = fence_for(body)
    return f"{fence}{language}\n{body}\n{fence}"


def bullets(items: Iterable[str]) -> str:
    """`items` are Markdown already."""
    lines = [f"- {item}" for item in items]
    if len(lines) > _MOST_ITEMS:
        lines[_MOST_ITEMS:] = [f"- and {len(lines) - _MOST_ITEMS} more, in `receipt.json`"]
    return "\n".join(lines)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Cells are escaped here. With no rows there is no table."""
    body = [[text(str(cell)) for cell in row] for row in rows]
    lines = [[text(name) for name in header], ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if body else ""


def section(title: str, *parts: str) -> str:
    """Empty when all of its parts are."""
    return paragraphs(f"## {title}", *parts) if any(parts) else ""


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
