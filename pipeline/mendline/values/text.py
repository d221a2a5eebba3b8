"""Turning a file's bytes into text and back without losing any."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_DECLARED = re.compile(rb"\A(?:.*\n)?[ \t]*#.*?coding[:=][ \t]*([-\w.]+)")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
CHARS_PER_TOKEN = 4


@dataclass(frozen=True)
class Decoded:
    """A file's text, line ends untouched, with what it takes to write it back as it was."""

    text: str
    encoding: str
    bom: bytes = b""

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.encoding)


def decode(data: bytes) -> Decoded | None:
    """None for binary data. Tries the BOM, UTF-8, a `coding:` comment, cp1252 and last Latin-1, which never fails."""
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return _decode_as(data[len(bom) :], encoding, bom)
    if b"\0" in data:
        return None
    declared = [match[1].decode()] if (match := _DECLARED.match(data[:400])) else []
    for encoding in (*declared, "utf-8", "cp1252"):
        if decoded := _decode_as(data, encoding, b""):
            return decoded
    return Decoded(data.decode("latin-1"), "latin-1")


def _decode_as(data: bytes, encoding: str, bom: bytes) -> Decoded | None:
    try:
        return Decoded(data.decode(encoding), encoding, bom)
    except (UnicodeError, LookupError):
        return None


def split_lines(text: str) -> list[str]:
    """Lines with their ends, counted as git and the parsers count them: a form feed does not end one."""
    return _LINE.findall(text)


def estimate_tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


def clip(text: str, tokens: int) -> str:
    """Fit text to a token allowance by dropping its middle: logs and reports matter most at both ends."""
    limit = tokens * CHARS_PER_TOKEN
    if len(text) <= limit:
        return text
    head = limit // 2
    return f"{text[:head]}\n[... cut ...]\n{text[len(text) - (limit - head) :]}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
