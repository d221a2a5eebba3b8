"""Unfolding a `package.json` script into the plain commands that it would run, in order.

A real `test` script calls other scripts, in this package or in its workspaces, and wraps its tools in `npx`,
`cross-env` or `nyc`. Once those layers are gone, a runner can tell which command is the test tool's.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from mendline.services.runners.node.packages import Package, matches, workspaces
from mendline.values.tree import Tree

_TOKEN = re.compile(r"""&&|\|\||[;\n|]|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\([^)]*\)|`[^`]*`|[<>]&|[^\s'"\\;&|])+|\S""")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)
# What follows these is not a list of commands, or needs a package manager to set its variables.
_BEYOND_US = re.compile(r"""if|for|while|case|export|source|[&'"{]|\(.*|.*\$\{?npm_.*""", re.DOTALL)
_MANAGERS = ("npm", "pnpm", "yarn")
_MONOREPO_TOOLS = ("lerna", "turbo")
_CHAINERS = ("run-s", "run-p", "npm-run-all", "npm-run-all2", "concurrently")
_COVERAGE = ("nyc", "c8", "istanbul")
_WRAPPERS = ("env", "cross-env", "npx", "pnpx", "corepack")
_TEST_PROGRAMS = re.compile(r"_?mocha|jest|vitest|node|tsx|npm|pnpm|yarn|cross-env|run-[sp]")
_ALL_MEMBERS = ("-r", "--recursive", "recursive", "-ws", "--ws", "--workspaces", "workspaces")
_SOME_MEMBERS = ("--filter", "-F", "--workspace", "-w", "workspace", "--scope")
_FOLDER_OPTIONS = ("--prefix", "--cwd", "--dir", "-C")
_DEEPEST = 12


class TooComplexError(Exception):
    """The script takes more of the shell than a list of commands."""


@dataclass(frozen=True)
class Step:
    """One command. `words` and `env` are spelt for the shell, which still expands their globs and variables."""

    words: tuple[str, ...]
    env: tuple[str, ...] = ()
    folder: str = ""
    script: str = ""
    """The name of the script that holds it."""

    @property
    def plain(self) -> tuple[str, ...]:
        """The words without their quotes."""
        return tuple(map(unquoted, self.words))

    @property
    def program(self) -> str:
        return program_name(self.words[0])

    @property
    def text(self) -> str:
        line = " ".join((*self.env, *self.words))
        return f"(cd {shlex.quote(self.folder)} && {line})" if self.folder else line


def unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def program_name(word: str) -> str:
    """`jest` for `./node_modules/.bin/jest` and for `node_modules/jest/bin/jest.js`."""
    return re.sub(r"\.[cm]?js$", "", posixpath.basename(unquoted(word)))


def unfold(text: str, tree: Tree) -> tuple[Step, ...]:
    """The commands that a line of shell comes to. Empty if it cannot be read as a list of commands."""
    try:
        return tuple(_Unfolder(tree).line(text, Step(()), depth=0))
    except TooComplexError:
        return ()


@dataclass(frozen=True)
class _Unfolder:
    """In each method, `within` gives the variables, the folder and the script that a command inherits."""

    tree: Tree

    def line(self, text: str, within: Step, depth: int) -> Iterator[Step]:
        tokens = _TOKEN.findall(text)
        if depth > _DEEPEST or any(map(_BEYOND_US.fullmatch, tokens)):
            raise TooComplexError
        words: list[str] = []
        for token in [*tokens, ";"]:
            if token not in ("&&", ";", "\n"):
                words.append(token)
                continue
            if words[:1] == ["cd"] and len(words) == 2:
                within = replace(within, folder=_joined(within.folder, unquoted(words[1])))
            elif "|" in words or "||" in words:
                yield replace(within, words=("sh", "-c", shlex.quote(" ".join(words))))
            elif words:
                yield from self._command(replace(within, words=tuple(words)), depth)
            words = []

    def _command(self, step: Step, depth: int) -> Iterator[Step]:
        step = _unwrapped(step)
        if not step.words:
            return
        if step.program in _CHAINERS:
            yield from self._chain(step, depth)
        elif step.program in (*_MANAGERS, *_MONOREPO_TOOLS):
            yield from self._managed(step, depth)
        else:
            yield step

    def _script(
        self, package: Package, name: str, arguments: Sequence[str], within: Step, depth: int
    ) -> Iterator[Step]:
        for each, extra in ((f"pre{name}", ()), (name, arguments), (f"post{name}", ())):
            if text := package.scripts.get(each):
                inner = replace(within, folder=package.folder, script=each)
                yield from self.line(" ".join((text, *extra)), inner, depth + 1)

    def _chain(self, step: Step, depth: int) -> Iterator[Step]:
        package = Package.at(self.tree, step.folder)
        for before, word in pairwise(step.plain):
            if word.startswith("-") or before in ("--max-parallel", "--names", "--prefix-colors"):
                continue
            task = re.sub(r"^(npm|pnpm|yarn):", "", word)
            if step.program == "concurrently" and task == word:
                yield from self.line(word, step, depth + 1)
                continue
            pattern, *arguments = task.split() or [""]
            for name in package.scripts:
                if matches(name.replace(":", "/"), [pattern.replace(":", "/")]):
                    yield from self._script(package, name, [each for each in arguments if each != "--"], step, depth)

    def _managed(self, step: Step, depth: int) -> Iterator[Step]:
        """A package manager runs a script, or a program that the project installed, or a command of its own."""
        call = _read_call(step)
        packages = [Package.at(self.tree, call.folder)]
        if call.members:
            packages = [member for member in workspaces(self.tree) if _is_among(member, call.members)]
        name = unquoted(call.words[0]) if call.words else ""
        name = "test" if name == "t" else name
        if not call.executes and (having := [package for package in packages if name in package.scripts]):
            if step.program == "turbo" and name != "build" and self._turbo_builds_first():
                yield from self.line("turbo run build", step, depth + 1)
            for package in having:
                yield from self._script(package, name, call.words[1:], step, depth)
        elif call.executes or (step.program in ("pnpm", "yarn") and _is_installed(name, packages)):
            for package in packages:
                yield from self._command(replace(step, words=call.words, folder=package.folder), depth)
        elif "--if-present" not in step.words:
            yield step

    def _turbo_builds_first(self) -> bool:
        return bool(re.search(r'"test"\s*:\s*\{[^}]*"\^?build"', self.tree.text("turbo.json") or ""))


@dataclass(frozen=True)
class _Call:
    words: tuple[str, ...]
    """The script or program, and the arguments that it gets."""
    folder: str
    members: tuple[str, ...]
    """Globs for the names or folders of the workspaces to run it in."""
    executes: bool


def _read_call(step: Step) -> _Call:
    folder, executes = step.folder, False
    members: list[str] = []
    words: list[str] = []
    rest = list(step.words[1:])
    # npm and the monorepo tools read options after the script's name too. The others pass them on.
    while rest and not (words and (executes or step.program in ("pnpm", "yarn"))):
        word = rest.pop(0)
        option, equals, value = unquoted(word).partition("=")
        if option == "--":
            break
        if option in _ALL_MEMBERS:
            members.append("**")
        elif (step.program, option) == ("pnpm", "-w"):
            folder = ""
        elif option in (*_SOME_MEMBERS, *_FOLDER_OPTIONS) and (equals or rest):
            value = value if equals else unquoted(rest.pop(0))
            if option in _FOLDER_OPTIONS:
                folder = _joined(folder, value)
            else:
                members = [*(each for each in members if each != "**"), value.removesuffix("...")]
        elif not words and option in ("run", "run-script", "foreach", "exec"):
            executes = option == "exec"
        elif not option.startswith("-"):
            words.append(word)
    if all(glob.startswith("!") for glob in members) and (members or step.program in _MONOREPO_TOOLS):
        members.append("**")
    return _Call((*words, *(word for word in rest if word != "--")), folder, tuple(members), executes)


def _unwrapped(step: Step) -> Step:
    """Without the programs that only set variables, find a program or measure coverage."""
    words, env = step.words, step.env
    while words:
        if _ASSIGNMENT.fullmatch(words[0]):
            words, env = words[1:], (*env, words[0])
        elif program_name(words[0]) in _WRAPPERS:
            words = words[1 + len(list(takewhile(lambda word: word.startswith("-"), words[1:]))) :]
        elif program_name(words[0]) in _COVERAGE and (inner := _covered(words)):
            words = inner
        else:
            break
    return replace(step, words=words, env=env)


def _covered(words: tuple[str, ...]) -> tuple[str, ...]:
    """The command under a coverage tool. A module that the tool preloads goes to Mocha, which takes the same option."""
    start = next((n for n, word in enumerate(words) if _TEST_PROGRAMS.fullmatch(program_name(word))), len(words))
    own = [part for word in words[:start] for part in word.split("=", 1)]
    preloads = [f"--require={value}" for option, value in pairwise(own) if option in ("--require", "-i")]
    inner = words[start:]
    if inner and program_name(inner[0]).endswith("mocha"):
        return (inner[0], *preloads, *(word for word in inner[1:] if word != "--"))
    return inner


def _is_installed(name: str, packages: Sequence[Package]) -> bool:
    known = _TEST_PROGRAMS.fullmatch(name) or name in (*_COVERAGE, *_CHAINERS, *_MONOREPO_TOOLS, "tsc", "flow")
    return bool(known) or any(name in package.dependencies for package in packages)


def _is_among(member: Package, globs: Sequence[str]) -> bool:
    wanted = [glob for glob in globs if not glob.startswith("!")]
    unwanted = [glob[1:] for glob in globs if glob.startswith("!")]
    names = (member.text("name"), member.folder)
    return any(matches(name, wanted) for name in names) and not any(matches(name, unwanted) for name in names)


def _joined(folder: str, other: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, other))
    return "" if path == "." else path
