"""Reading a test command into words that a runner can recognise."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass

from mendline.values.errors import UsageError

TESTS = "{tests}"
JUNIT = "{junit}"

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)
_QUOTED = re.compile(r"'[^']*'|\"[^\"$`]*\"")
_SHELL_SYNTAX = re.compile(r"[|&;<>$`(\n]|\{junit\}")
# These only pick the environment, which the sandbox has done already.
_WRAPPERS = ("uv", "poetry", "pipenv", "pdm")
_SEPARATORS = ("&&", "||", ";", "|", "&", "(", ");")
_PREFIXES = ("env", "exec", "time", "command", "!", "{", "if", "then", "else", "do", "while")
_BUILT_INS = ("cd", "export", "set", "unset", "exit", ".", "source", "for", "fi", "done", "}", ":", "[", "test", "echo")


@dataclass(frozen=True)
class Command:
    """A command with no shell syntax but leading variables."""

    text: str
    env: tuple[tuple[str, str], ...]
    words: tuple[str, ...]
    """The program and its arguments, without `{tests}` and without a wrapper such as `uv run`."""


def parse_command(text: str) -> Command | None:
    """None if it takes a shell to run it."""
    try:
        words = [word for word in shlex.split(text) if word != TESTS]
    except ValueError as error:
        raise UsageError(f"The test command cannot be read: {str(error).lower()}. Check --test-cmd.") from None
    if _SHELL_SYNTAX.search(_QUOTED.sub("", text)) or JUNIT in text:
        return None
    env = []
    while words and (words[0] == "env" or _ASSIGNMENT.fullmatch(words[0])):
        name, equals, value = words.pop(0).partition("=")
        env += [(name, value)] if equals else []
    if len(words) > 2 and words[0] in _WRAPPERS and words[1] == "run" and not words[2].startswith("-"):
        words = words[2:]
    return Command(text, tuple(env), tuple(words)) if words else None


def programs_in(text: str) -> tuple[str, ...]:
    """The program of each simple command in a line of shell, such as `go` in `cd api && CI=1 go test`."""
    lexer = shlex.shlex(text.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    programs, at_start = [], True
    with suppress(ValueError):
        for word in lexer:
            if word in _SEPARATORS:
                at_start = True
            elif at_start and word not in _PREFIXES and not _ASSIGNMENT.fullmatch(word):
                at_start = False
                programs.append(word)
    return tuple(dict.fromkeys(program for program in programs if program not in _BUILT_INS))
