"""What differs between JavaScript's test tools: their options, where they look for tests, and how a test is written.

The tool itself decides what a whole-suite run holds. The patterns here only list the test files and place new ones, so
a configuration file that is a program is read for its literal values, and never run.
"""

import json
import posixpath
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from mendline.services.runners.node.packages import Package, matches
from mendline.services.runners.node.scripts import Step, program_name, unquoted
from mendline.values.tree import Tree

SCRIPT = re.compile(r".*(?<!\.d)\.[cm]?[jt]sx?")
JEST_CACHE = "MENDLINE_JEST_CACHE"
"""The variable through which a built environment offers Jest a warm cache."""
_CACHE_OPTION = f'${{{JEST_CACHE}:+--cacheDirectory="${JEST_CACHE}"}}'
_NO_TEST = "mendline-matches-no-test"
_PASSES = '("runs", function () {});\n'
_COVERAGE_SWITCH = re.compile(r"--(no-)?(collect-?[cC]|c)overage(\.enabled)?(=.*)?")
_EXTENSION = "?([cm])[jt]s?(x)"
_STRING = r"""(?:'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|`[^`]*`)"""
_FOUND_BY_NODE = re.compile(r"(.*/)?(test/.*|test|test-[^/]*|[^/]*[._-]test)\.[cm]?[jt]sx?")
_OTHER_BLOCKS = re.compile(r"\b(?:coverage|optimizeDeps|deps|typecheck|benchmark|optimizer)\s*:\s*\{")

Finder = Callable[[str], bool]


@dataclass(frozen=True)
class Invocation(ABC):
    """A command that starts a test tool. Its words are spelt for the shell."""

    step: Step
    program: tuple[str, ...]
    """With the project's options, but for those that would hide results or change files."""
    paths: tuple[str, ...]
    """The files, folders, globs or filters that the command names."""

    name: ClassVar[str]
    style: ClassVar[str]
    """How to write a test, for the model."""
    takes_a_value: ClassVar[re.Pattern[str]]
    dropped: ClassVar[re.Pattern[str]]
    """Options for reporters, watching, stopping early and updating snapshots."""

    @classmethod
    def parse(cls, step: Step) -> "Invocation | None":
        start = cls._arguments_start(step)
        if start is None:
            return None
        program, paths = list(step.words[:start]), []
        option = ""
        for word in step.words[start:]:
            text = unquoted(word)
            if text.startswith("-") and text != "--":
                option = text
            elif not (cls.takes_a_value.fullmatch(option) or (option and text in ("true", "false"))):
                paths += [word] if text != "--" else []
                continue
            if not cls.dropped.fullmatch(option.partition("=")[0]):
                program.append(word)
            option = option if text.startswith("-") else ""
        return cls(step, tuple(program), tuple(paths))

    @classmethod
    def _arguments_start(cls, step: Step) -> int | None:
        """The tool is the program, or the script that `node` runs."""
        for index, word in enumerate(step.words if step.program == "node" else step.words[:1]):
            if program_name(word).lstrip("_") == cls.name and (index == 0 or "node_modules" in word or "$(" in word):
                return index + 1
        return None

    @abstractmethod
    def words(self, tree: Tree, probes: str, files: Sequence[str] | None) -> tuple[str, ...]:
        """The command with our reporter, from the folder `probes`. `files` are quoted; None is the whole suite."""

    @abstractmethod
    def finder(self, tree: Tree) -> Finder:
        """Tells whether the tool would take a script, given relative to the command's folder, for a test file."""

    @abstractmethod
    def test_source(self, example: str, imports: bool) -> str:
        """A file with one test that passes. `example` is another test file, and `imports` rules out `require`."""

    def warm_up(self) -> tuple[str, ...]:
        """A command that fills the tool's cache of compiled files, and runs no test. Empty if it keeps none."""
        return ()

    def values(self, *options: str) -> list[str]:
        words = [part for word in map(unquoted, self.program) for part in word.split("=", 1)]
        return [words[index + 1] for index, word in enumerate(words[:-1]) if word in options]

    def _config(self, tree: Tree, *names: str) -> str:
        """The text of the file that `--config` names, or else of the first of the usual ones."""
        endings = ("", ".ts", ".mts", ".cts", ".js", ".mjs", ".cjs", ".json", ".jsonc", ".yml", ".yaml")
        files = self.values("--config") or [name + ending for name in names for ending in endings]
        texts = (tree.text(posixpath.normpath(posixpath.join(self.step.folder, file))) for file in files)
        return next(filter(None, texts), None) or json.dumps(Package.at(tree, self.step.folder).fields.get(self.name))


class NodeTest(Invocation):
    name = "node"
    style = "Use `node:test` and `node:assert`."
    takes_a_value = re.compile(
        r"-[rC]|--(import|require|(experimental-)?loader|conditions|env-file)|--test-(?!only|force|update)[\w-]+"
    )
    dropped = re.compile(r"--(test-reporter|test-concurrency|watch|(experimental-)?test-coverage|test-update).*")

    @classmethod
    def _arguments_start(cls, step: Step) -> int | None:
        return 1 if step.program in ("node", "tsx") and "--test" in step.words else None

    def words(self, tree: Tree, probes: str, files: Sequence[str] | None) -> tuple[str, ...]:
        ours = ("--test-concurrency=1", f"--test-reporter={probes}/node_reporter.mjs")
        return (*self.program, *ours, *(self.paths if files is None else files))

    def finder(self, tree: Tree) -> Finder:
        named = [posixpath.normpath(unquoted(path)) for path in self.paths] or ["."]
        folders = tuple("" if folder == "." else f"{folder}/" for folder in named)
        return lambda path: matches(path, named) or (path.startswith(folders) and bool(_FOUND_BY_NODE.fullmatch(path)))

    def test_source(self, example: str, imports: bool) -> str:
        load = 'import test from "node:test";' if imports else 'const test = require("node:test");'
        return f"{load}\ntest{_PASSES}"


class Jest(Invocation):
    name = "jest"
    style = "Use Jest's `test` and `expect`, and no snapshots."
    takes_a_value = re.compile(
        r"-[ctw]|--(config|env|(test-?)?environment(-?options)?|max-?(workers|concurrency)|preset|projects|reporters"
        r"|(select|ignore)-?projects|root-?dir|roots|runner|seed|shard|setup-?files.*|global-?(setup|teardown)|filter"
        r"|test-?(match|regex|runner|sequencer|timeout|results-?processor)|.*patterns?|module.*|transform|resolver"
        r"|.*directory|coverage-?(reporters|provider|threshold)|collect-?coverage-?from|output-?file|changed-?since"
        r"|worker-?idle-?memory-?limit)",
        re.IGNORECASE,
    )
    dropped = re.compile(
        r"-[ubo]|--(no-)?(cache-?directory|reporters|watch(-?all)?|bail|update-?snapshot|ci|json|output-?file"
        r"|only-?changed|changed-?since|last-?commit|test-?results-?processor)",
        re.IGNORECASE,
    )

    @classmethod
    def _arguments_start(cls, step: Step) -> int | None:
        passes_options_on = step.program in ("react-scripts", "craco", "react-app-rewired", "tsdx", "dts")
        return 2 if passes_options_on and step.words[1:2] == ("test",) else super()._arguments_start(step)

    def words(self, tree: Tree, probes: str, files: Sequence[str] | None) -> tuple[str, ...]:
        # Options that take a list swallow the words after them, so the paths come after a plain switch.
        reporters = ("--reporters=default", f"--reporters={probes}/jest_reporter.cjs")
        ours = (*reporters, _CACHE_OPTION, "--bail=0", "--watchman=false", "--ci")
        if files is None:
            return (*self.program, *ours, *self.paths)
        return (*_without_coverage(self.program), *ours, "--passWithNoTests", "--runTestsByPath", *files)

    def finder(self, tree: Tree) -> Finder:
        config = self._config(tree, "jest.config")
        root = next(iter(_literals(config, "rootDir")), ".")

        def setting(name: str) -> list[str]:
            return [each.replace("<rootDir>", root) for each in self.values(f"--{name}") or _literals(config, name)]

        usual = [f"**/__tests__/**/*.{_EXTENSION}", f"**/?(*.)+(spec|test).{_EXTENSION}"]
        regexes, globs = setting("testRegex"), setting("testMatch") or usual
        ignored = [
            each.removeprefix(".") if each.startswith("./") else each for each in setting("testPathIgnorePatterns")
        ]
        roots = [f"{folder}/**" for folder in setting("roots") or [root]]
        filters = list(map(unquoted, self.paths))
        return lambda path: (
            (_searched(path, regexes) if regexes else matches(path, globs))
            and matches(path, roots)
            and not _searched(path, ignored)
            and (not filters or _searched(path, filters) or matches(path, filters))
        )

    def test_source(self, example: str, imports: bool) -> str:
        load = 'import { test } from "@jest/globals";\n' if imports and "@jest/globals" in example else ""
        return f"{load}test{_PASSES}"

    def warm_up(self) -> tuple[str, ...]:
        return (*_without_coverage(self.program), _CACHE_OPTION, f"--testNamePattern={_NO_TEST}", "--ci", *self.paths)


class Vitest(Invocation):
    name = "vitest"
    style = 'Import `test` and `expect` from "vitest", and use no snapshots.'
    takes_a_value = re.compile(
        r"-[crt]|--(config|root|dir|mode|environment|pool|project|workspace|reporter|output-?file.*|shard|exclude|bail"
        r"|retry|.*timeout|(max|min)-?(workers|concurrency)|test-?name-?pattern|browser\.name|sequence\.seed"
        r"|typecheck\.(tsconfig|checker)|coverage\.(reporter|provider|include|exclude|reportsDirectory))",
        re.IGNORECASE,
    )
    dropped = re.compile(r"-[uw]|--(no-)?(reporter|output-?[fF]ile.*|watch|run|ui|bail|update|changed)")

    @classmethod
    def parse(cls, step: Step) -> Invocation | None:
        found = super().parse(step)
        if found is None or found.paths[:1] in (("bench",), ("list",), ("typecheck",)):
            return None
        return cls(step, found.program, found.paths[found.paths[:1] in (("run",), ("watch",), ("dev",)) :])

    def words(self, tree: Tree, probes: str, files: Sequence[str] | None) -> tuple[str, ...]:
        reporters = ("--reporter=dot", f"--reporter={probes}/node_modules/vitest_reporter.mjs")
        ours = (*reporters, "--bail=0", "--no-update")
        chosen = (*self.paths, "--run") if files is None else (*files, "--run", "--passWithNoTests")
        start = self._arguments_start(self.step)
        program = self.program if files is None else _without_coverage(self.program, "--coverage.enabled=false")
        return (*program[:start], *chosen, *program[start:], *ours)

    def finder(self, tree: Tree) -> Finder:
        config = self._config(tree, "vitest.config", "vite.config")
        while block := _OTHER_BLOCKS.search(config):
            config = config[: block.start()] + config[block_end(config, block.end() - 1) :]
        globs = _literals(config, "include") or [f"**/*.{{test,spec}}.{_EXTENSION}"]
        globs += [f"**/*.{{test,spec}}-d.{_EXTENSION}"] if "--typecheck" in self.program else []
        globs += [f"!{glob}" for glob in (*_literals(config, "exclude"), *self.values("--exclude"))]
        sources, folder = _literals(config, "includeSource"), self.step.folder
        filters = [unquoted(path).removeprefix("./") for path in self.paths] or [""]
        return lambda path: (
            any(part in path for part in filters)
            and (
                matches(path, globs)
                or (matches(path, sources) and "import.meta.vitest" in (tree.text(posixpath.join(folder, path)) or ""))
            )
        )

    def test_source(self, example: str, imports: bool) -> str:
        return f'import {{ test }} from "vitest";\ntest{_PASSES}'


class Mocha(Invocation):
    name = "mocha"
    style = "Use Mocha's globals, and the assertion library that the project's other tests use."
    takes_a_value = re.compile(
        r"-[rRtsugfjOn]|--(require|reporter(-options?)?|timeouts?|slow|ui|f?grep|jobs|config|package|opts|extension"
        r"|file|ignore|exclude|spec|globals?|retries|compilers|loader|experimental-loader|import|node-option"
        r"|watch-(files|ignore|extensions))"
    )
    dropped = re.compile(r"-[ROwbpj]|--(no-)?(reporter.*|watch.*|bail|parallel|jobs)")

    def words(self, tree: Tree, probes: str, files: Sequence[str] | None) -> tuple[str, ...]:
        """Mocha adds the files that it is given to those of its settings, so the reporter does the selecting."""
        # Before version 6, Mocha reads no such settings, and refuses the options that undo them.
        undoing = () if self._config(tree, ".mocharc") == "null" else ("--no-bail", "--no-parallel", "--no-watch")
        return (*self.program, *self.paths, *undoing, f"--reporter={probes}/mocha_reporter.cjs")

    def finder(self, tree: Tree) -> Finder:
        config = self._config(tree, ".mocharc")
        opts = tree.text(posixpath.join(self.step.folder, "test/mocha.opts")) or ""
        old = Mocha.parse(Step(("mocha", *map(shlex.quote, opts.split())))) or self

        def setting(*names: str) -> list[str]:
            given = [each for name in names for each in (*self.values(f"--{name}"), *old.values(f"--{name}"))]
            return given + [each for name in names for each in _literals(config, name)]

        recursive = "--recursive" in (*self.program, *old.program) or re.search(r"recursive\W+true", config)
        endings = ",".join(each.lstrip(".") for each in setting("extension")) or "js,cjs,mjs"
        inside = f"{'**/' if recursive else ''}*.{{{endings}}}"
        named = [*map(unquoted, (*self.paths, *old.paths)), *setting("spec")] or ["test"]
        globs = [glob for spec in named for glob in (spec, f"{spec}.{{{endings}}}", f"{spec}/{inside}")]
        globs += [f"!{glob}" for glob in setting("ignore", "exclude")]
        return lambda path: matches(path, globs)

    def test_source(self, example: str, imports: bool) -> str:
        return f"(global.it || global.test){_PASSES}"

    def warm_up(self) -> tuple[str, ...]:
        uses_babel = any("babel" in word for word in self.program)
        return (*self.program, *self.paths, f"--grep={_NO_TEST}", "--exit") if uses_babel else ()


def invocation_of(step: Step) -> Invocation | None:
    return next(filter(None, (tool.parse(step) for tool in (Jest, Vitest, Mocha, NodeTest))), None)


def block_end(code: str, start: int) -> int:
    """The offset just after the brace that closes the first one from `start` on, or else the end of the code."""
    depth = 0
    for token in re.compile(rf"{_STRING}|//.*|/\*(?s:.*?)\*/|\\.|[{{}}]").finditer(code, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0 and token[0] == "}":
            return token.end()
    return len(code)


def _without_coverage(program: Sequence[str], switch: str = "--coverage=false") -> tuple[str, ...]:
    """A part of the suite could never reach a threshold that is set for the whole."""
    return (*(word for word in program if not _COVERAGE_SWITCH.fullmatch(word)), switch)


def _literals(config: str, key: str) -> list[str]:
    """The strings that a setting is given in JavaScript, JSON or YAML."""

    def found() -> Iterator[str]:
        start = rf"(?<![\w.-]){key}[\"']?\s*:"
        for value in re.findall(rf"{start}\s*({_STRING}|\[(?:{_STRING}|[^\]'\"`])*\])", config):
            yield from (re.sub(r"\\(.)", r"\1", text[1:-1]) for text in re.findall(_STRING, value))
        if not re.search(r"[{]\s*$|^\s*[{]", config, re.MULTILINE):
            for value in re.findall(rf"{start}( +[^\s'\"\[].*|(?:\s*\n\s*- .*)+)", config):
                yield from (line.strip().removeprefix("- ").strip("'\" ") for line in value.strip().splitlines())

    return list(found())


def _searched(path: str, regexes: Sequence[str]) -> bool:
    for regex in regexes:
        with suppress(re.error):
            if re.search(regex, f"/{path}"):
                return True
    return False
