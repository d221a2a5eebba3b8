"""Running JavaScript and TypeScript tests with Jest, Vitest, Mocha or Node's own runner.

The project's `test` script is unfolded into commands, and each has one of three roles. A *test* command starts one of
those tools, and gets our reporter. A *build* comes before a test command, and runs whenever that does, so that a patch
takes effect. A *check*, such as a linter, runs only with the whole suite, and is one result: `package.json::COMMAND`.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import ClassVar

from mendline.services.runners.command_runner import CommandRunner
from mendline.services.runners.commands import TESTS, Command
from mendline.services.runners.ids import asked_for
from mendline.services.runners.node.packages import MANIFEST, Package, package_manager, workspaces
from mendline.services.runners.node.scripts import Step, unfold, unquoted
from mendline.services.runners.node.tools import SCRIPT, Invocation, NodeTest, block_end, invocation_of
from mendline.services.runners.records import PROBES, RECORDS, RUNNER_ID, merged, read_records, unfinished
from mendline.services.runners.runner import Cause, Launch, Project, Runner, Symptom, TestSelection, reason_of
from mendline.services.sandbox.jobs import JobResult
from mendline.values.errors import SetupError
from mendline.values.layout import is_test_file, language_of, within
from mendline.values.results import Ending, Outcome, TestResult, TestRun, file_of
from mendline.values.task import TestFile
from mendline.values.tree import Span, Tree

_EXCHANGE = '"$MENDLINE_EXCHANGE"'
_LAST_WORDS = 3000
_CHECKER = re.compile(
    r"(es|ts|ox|style|ec|publ|markdown)?lint|js(hint|cs)|prettier|oxfmt|biome|dprint|(semi|ts-)?standard|xo|tsd|flow"
    r"|knip|attw|size-limit|cspell"
)
_CHECK_SCRIPT = re.compile(r"(.*[:_-])?((es)?lint|format|fmt|style|type-?check|check|audit)s?([:_-].*)?|test:types?")
_ONLY_REPORTS = re.compile(r"\b(codecov|coveralls|nyc|c8|istanbul)\b")
_HOLDS_A_TEST = re.compile(r"^\s*(?:await )?(?:test|it|describe|suite|context|specify)(?:\.\w+)*\s*[(`]", re.MULTILINE)
_RELATIVE_IMPORT = re.compile(
    r"""^(?!import type)(?:\S.*)?\b(?:from|import|require)[ (]*["'](\.[^"']*)["']""", re.MULTILINE
)
_OUTPUT_FOLDERS = frozenset({"dist", "lib", "build", "out", "es", "esm", "cjs"})
_IN_SOURCE = re.compile(r"\bif\s*\(\s*import\.meta\.vitest\b")
_MISSING_MODULE = re.compile(
    r"(?:Cannot find (?:module|package)|Failed to (?:resolve import|load url)) ['\"]?([^\s'\"]+)"
)
_MISSING_NAME = re.compile(
    r"([\w$]+)\)? is not a (?:function|constructor)|(?:export named|Named export|exported member(?: named)?) '([\w$]+)'"
    r"|Property '([\w$]+)' does not exist|and '([\w$]+)' does not exist in type"
)
_FALSE_CLAIMS = (
    *((f").{name}(", f"expect(1).{name}(2)") for name in ("toBe", "toEqual", "toStrictEqual", "to.equal", "to.eql")),
    *((f"assert.{name}(", f"assert.{name}(1, 2)") for name in ("equal", "strictEqual", "deepEqual", "deepStrictEqual")),
    ("assert.ok(", "assert.ok(false)"),
    (".should.", "(1).should.equal(2)"),
)
_COVERAGE_GATE = re.compile(r"check-?coverage(?!\W+false)|c8 .*--100", re.IGNORECASE)
_INVALID_CODE = re.compile(r"\bTS\d{4,5}\b|Transform failed|Parse failure|Failed to parse|PARSE_ERROR|SyntaxError")


@dataclass(frozen=True, repr=False)
class NodeRunner(Runner):
    """The runner for `node --test`. The other three differ in name only: a script may well mix the tools."""

    steps: tuple[Step | Invocation, ...]
    """The builds and the test commands, in order."""
    checks: tuple[Step, ...] = ()
    typed: str = ""
    """The command that leads to the steps, if it is not just their own text."""

    name: ClassVar[str] = "node"
    language = "JavaScript"

    def __repr__(self) -> str:
        first = self.steps[0]
        if len(self.steps) == 1 and isinstance(first, NodeTest) and not (self.checks or first.step.folder):
            # Runs of a lone `node --test` have been stored under this spelling since the first release.
            program, paths = tuple(map(unquoted, first.program)), tuple(map(unquoted, first.paths))
            env = tuple(tuple(unquoted(each).split("=", 1)) for each in first.step.env)
            return f"NodeRunner({program=}, {paths=}, {env=})"
        return f"{type(self).__name__}({self.steps!r}, {self.checks!r})"

    # Choosing the runner

    @classmethod
    def detect(cls, project: Project) -> Runner | None:
        tree = project.tree
        if project.requested != cls.name and language_of(tree.files) in ("Go", "Rust", "Java"):
            return None  # its package.json is for a front end or for tooling
        root, manager = Package.at(tree), package_manager(tree)
        if script := next((name for name in ("test", "test:unit", "tests") if name in root.scripts), None):
            return cls._for(f"{manager} test" if script == "test" else f"{manager} run {script}", tree)
        if any("test" in member.scripts for member in workspaces(tree)):
            everywhere = {"npm": "npm test --workspaces --if-present", "pnpm": "pnpm -r test"}
            return cls._for(everywhere.get(manager, "yarn workspaces run test"), tree)
        if tool := next((name for name in ("vitest", "jest", "mocha") if name in root.dependencies), None):
            return cls._for("npx vitest run" if tool == "vitest" else f"npx {tool}", tree)
        # Node's own runner needs no install, so it is also the choice for JavaScript with no test command of any kind.
        own = cls._for("node --test", tree)
        has_no_command = language_of(tree.files) == "JavaScript" and not CommandRunner.detect(project)
        in_use = own and any("node:test" in (tree.text(path) or "") for path in own.test_files(tree))
        return own if has_no_command or in_use else None

    @classmethod
    def from_command(cls, command: Command, project: Project) -> Runner | None:
        return cls._for(re.sub(rf"\s*([\"']?){re.escape(TESTS)}\1", "", command.text).strip(), project.tree)

    @classmethod
    def _for(cls, text: str, tree: Tree) -> "NodeRunner | None":
        commands = [invocation_of(step) or step for step in unfold(text, tree)]
        tests = [index for index, each in enumerate(commands) if isinstance(each, Invocation)]
        steps: list[Step | Invocation] = []
        checks = []
        for index, each in enumerate(commands if tests else ()):
            if isinstance(each, Invocation) or (index < tests[-1] and not _is_check(each)):
                steps.append(each)
            elif not _ONLY_REPORTS.search(each.text):
                checks.append(each)
        first = next((each for each in steps if isinstance(each, Invocation)), None)
        if first is None or first.name != cls.name:
            return None
        direct = isinstance(first, NodeTest) and first.step.text == text
        runner = cls(tuple(steps), tuple(dict.fromkeys(checks)), "" if direct else text)
        if len(steps) == len(tests) and _needs_a_build(runner.test_files(tree), tree):
            return replace(runner, steps=(*unfold("npm run build", tree), *steps))
        return runner

    @property
    def command(self) -> str:
        first = self._tests[0]
        return self.typed or " ".join((*first.step.env, *first.program, *first.paths))

    @property
    def programs(self) -> tuple[str, ...]:
        others = (step.program for step in (*self.steps, *self.checks) if isinstance(step, Step))
        return tuple(dict.fromkeys(("node", *others)))

    @property
    def _tests(self) -> tuple[Invocation, ...]:
        return tuple(step for step in self.steps if isinstance(step, Invocation))

    # Listing and running tests

    def test_files(self, tree: Tree) -> tuple[str, ...]:
        return tuple(sorted({path for test in self._tests for path in _files_of(test, tree)}))

    def suite(self, tree: Tree) -> None:
        return None

    def launch(self, selection: TestSelection, key: str) -> Launch:
        """Command number N leaves its exit code in `out/N.exit`, and its records or its output beside that."""
        inputs, lines, tree = dict(_reporters()), ["failed=0"], selection.tree
        for index, step, files in self._chosen(selection):
            out = f"{_EXCHANGE}/out/{index}"
            keep_code = f"code=$?; echo $code > {out}.exit; [ $code = 0 ] || failed=$code"
            if isinstance(step, Invocation):
                inputs[f"plan-{index}.json"] = json.dumps({"key": key, **self._plan(step, files, tree)}).encode()
                given = None if files is None or _runs_compiled_tests(step, tree) else _relative(files, step)
                words = step.words(tree, f"{_EXCHANGE}/{PROBES}", given)
                lines += [_in_shell(replace(step.step, words=words), f"MENDLINE_STEP={index}"), keep_code]
                continue
            if index >= len(self.steps):
                # A linter has no say over the tests that we wrote.
                ours = [path for path in tree.overlay if "mendline" in posixpath.basename(path)]
                lines += [f"rm -f -- {shlex.join(ours)}"] if ours else []
            lines += [f"{_in_shell(step)} > {out}.log 2>&1", keep_code, f"tail -n 40 {out}.log"]
            lines += ["[ $code = 0 ] || exit $code"] if index < len(self.steps) else []
        # In CI mode no tool writes a snapshot that is missing, which would make its test pass.
        return Launch(("/bin/sh", "-c", "\n".join([*lines, "exit $failed"])), inputs, {"CI": "true"})

    def read(self, selection: TestSelection, key: str, finished: JobResult) -> TestRun:
        results: list[TestResult] = []
        ending = Ending.TIMED_OUT if finished.timed_out else Ending.COMPLETE
        as_a_whole = False
        for index, step, _ in self._chosen(selection):
            code = finished.outputs.get(f"{index}.exit", b"").strip()
            ended = code.isdigit()
            own = replace(finished, exit_code=int(code), timed_out=False) if ended else finished
            log = finished.outputs.get(f"{index}.log", b"").decode(errors="replace")[-_LAST_WORDS:].strip()
            crashed = not ended
            if isinstance(step, Invocation):
                records = {RECORDS: finished.outputs.get(f"{index}.records", b"")}
                run = read_records(replace(own, outputs=records), key)
                results += [_at_its_source(result, selection.tree) for result in run.results]
                crashed |= run.ending is Ending.CRASHED
                if (own.exit_code or not ended) and not run.failures:
                    # The whole suite can fail by a rule of its own, such as a threshold for coverage.
                    as_a_whole |= selection.targets is None and not crashed
                    results += [] if selection.targets is None and not crashed else [unfinished(RUNNER_ID, own)]
            elif not ended:
                results.append(unfinished(_check_id(step) if index >= len(self.steps) else RUNNER_ID, own))
            elif index >= len(self.steps):
                # A linter that passes is no sign that tests run.
                if selection.targets or any("::" in result.id for result in results):
                    outcome = Outcome.FAILED if own.exit_code else Outcome.PASSED
                    results.append(TestResult(_check_id(step), outcome, detail=log if own.exit_code else ""))
            elif own.exit_code:
                results.append(TestResult(RUNNER_ID, Outcome.ERROR, detail=f"The build `{step.text}` failed.\n{log}"))
                crashed, ended = True, False
            if crashed and not finished.timed_out:
                ending = Ending.CRASHED
            if not ended:
                break
        kept = _only(merged(results), selection.targets)
        run = TestRun(kept, ending, finished.exit_code, finished.output, finished.seconds, failed_as_a_whole=as_a_whole)
        settings = (selection.tree.text(name) or "" for name in (MANIFEST, ".nycrc", ".nycrc.json", ".c8rc.json"))
        return replace(run, switched_off=("--check-coverage",)) if any(map(_COVERAGE_GATE.search, settings)) else run

    def _chosen(self, selection: TestSelection) -> list[tuple[int, Step | Invocation, Sequence[str] | None]]:
        """The commands that a selection needs, by number, each with the files that it is to run."""
        everything = list(enumerate((*self.steps, *self.checks)))
        if selection.targets is None:
            return [(index, step, None) for index, step in everything]
        files = [path for path in dict.fromkeys(map(file_of, selection.targets)) if path != MANIFEST]
        shares = {test: set(files) & _files_of(test, selection.tree) for test in self._tests}
        for path in set(files).difference(*shares.values()):
            shares[self._nearest(path)].add(path)
        wanted: dict[int, Sequence[str]] = {}
        for index, step in everything:
            if isinstance(step, Invocation):
                wanted |= {index: sorted(shares[step], key=files.index)} if shares[step] else {}
            elif index >= len(self.steps) and {MANIFEST, _check_id(step)}.intersection(selection.targets):
                wanted[index] = ()
        builds = {index for index, step in enumerate(self.steps[: max(wanted, default=0)]) if isinstance(step, Step)}
        return [(index, step, wanted.get(index)) for index, step in everything if index in wanted or index in builds]

    def _nearest(self, path: str) -> Invocation:
        """The first test command of the innermost package that holds the path."""
        return max(self._tests, key=lambda test: len(test.step.folder) if within(path, test.step.folder) else -1)

    def _plan(self, test: Invocation, files: Sequence[str] | None, tree: Tree) -> dict[str, object]:
        """What the reporter is told. A file that defines no test may hold hooks for all, so it is never left out."""
        earlier = self._tests[: self._tests.index(test)]
        own = _files_of(test, tree)
        again = sum(not own.isdisjoint(_files_of(other, tree)) for other in earlier)
        plan: dict[str, object] = {"suffix": f"[run {again + 1}]" if again else ""}
        if files is not None and test.name == "mocha" and not _runs_compiled_tests(test, tree):
            plan["add"] = list(files)
            plan["omit"] = [path for path in own.difference(files) if _HOLDS_A_TEST.search(tree.text(path) or "")]
        return plan

    def inline_tests(self, path: str, text: str) -> Sequence[Span]:
        """Vitest's in-source tests."""
        starts = [match.start() for match in _IN_SOURCE.finditer(text)] if SCRIPT.fullmatch(path) else []
        lines = [(text.count("\n", 0, start), text.count("\n", 0, block_end(text, start) - 1)) for start in starts]
        return [Span(path, first + 1, last + 1) for first, last in lines]

    # Writing a new test

    def new_test_path(self, stem: str, neighbour: str | None, suspect: str | None, tree: Tree) -> str:
        """The first of the usual names that the tool's own patterns find, in the neighbour's folder and language."""
        model = next((path for path in (neighbour, suspect) if path and SCRIPT.fullmatch(path)), "any.js")
        test, ending = self._nearest(model), posixpath.splitext(model)[1]
        marker = re.search(r"(?:\.\w+)?([._-](?:test|spec)s?)(?=\.\w+$)", posixpath.basename(model))
        marks = [*(marker.group(1, 0) if marker else ()), ".test", ".spec", "_test", "-test", ""]
        names = [*(f"{stem}{mark}{ending}" for mark in marks), f"test-{stem}{ending}", f"test_{stem}{ending}"]
        usual = [posixpath.join(test.step.folder, name).rstrip("/") for name in ("", "test", "tests", "src")]
        folders = [posixpath.dirname(neighbour)] if neighbour else usual
        paths = [posixpath.join(folder, name) for folder in folders for name in names]
        found = test.finder(tree)
        return next((path for path in paths if found(posixpath.relpath(path, test.step.folder or "."))), paths[0])

    def style(self, path: str) -> str:
        language = "TypeScript that passes the type checker" if re.search(r"tsx?$", path) else "JavaScript"
        modules = {"m": "Use `import`", "c": "Use `require`"}.get(
            path.rpartition(".")[2][:1], "Use `import` or `require` as the project's other files do"
        )
        return (
            f"Tests run with `{self.command}`. Write the file `{path}` in {language}. {self._nearest(path).style} "
            f"{modules}, with paths relative to that file."
        )

    def holds_test(self, code: str) -> bool:
        return bool(_HOLDS_A_TEST.search(code))

    def symptom(self, failure: TestResult) -> Symptom:
        failed = failure.outcome is Outcome.FAILED
        if failed and failure.exception == "AssertionError":
            return Symptom(Cause.ASSERTION)
        if module := _MISSING_MODULE.search(failure.detail):
            return Symptom(Cause.MISSING_MODULE, module[1])
        # Where the project's own code raised, that may be the very bug.
        in_project = bool(failure.frames) and failed and failure.frames[-1].path != failure.path
        if not in_project and (name := _MISSING_NAME.search(failure.detail)):
            return Symptom(Cause.MISSING_NAME, next(filter(None, name.groups())))
        mistaken = failure.exception in ("SyntaxError", "ReferenceError") and not in_project
        return Symptom(
            Cause.INVALID_CODE if mistaken or (not failed and _INVALID_CODE.search(failure.detail)) else Cause.OTHER
        )

    # Proving that tests run

    def check_tools(self, project: Project, succeeds: Callable[[Launch], bool]) -> None:
        def lacks(*steps: Step) -> bool:
            probes = [_in_shell(Step(("command", "-v", step.words[0]), folder=step.folder)) for step in steps]
            # Once packages are installed, a build or a check that is still missing is a result like any other.
            lines = (
                probe if step in tools else f"{{ [ -d node_modules ] || {probe}; }}"
                for step, probe in zip(steps, probes, strict=True)
            )
            return not succeeds(Launch(("/bin/sh", "-c", " && ".join(lines))))

        tools = [Step(("node",)), *(test.step for test in self._tests)]
        others = [step for step in (*self.steps, *self.checks) if isinstance(step, Step) and "/" not in step.words[0]]
        if not lacks(*tools, *others):
            return
        missing = next(filter(lacks, (*tools, *others)), tools[0]).program
        if missing == "node":
            raise SetupError("The sandbox has no program `node`. Install Node.js from https://nodejs.org/en/download.")
        raise SetupError(
            f"The project's packages are not installed: the sandbox has no program `{missing}`. "
            f"Run `mendline setup`, or `{package_manager(project.tree)} install` in the checkout."
        )

    def planted_test(self, tree: Tree, modules: Sequence[str]) -> TestFile | None:
        neighbour = next((path for path in self.test_files(tree) if self.holds_test(tree.text(path) or "")), None)
        path = self.new_test_path("mendline_preflight", neighbour, None, tree)
        test, example = self._nearest(path), tree.text(neighbour or "") or ""
        is_module = path.endswith((".mjs", ".mts")) or Package.at(tree, test.step.folder).text("type") == "module"
        imports = bool(re.search(r"(?m)^import\b", example)) or (is_module and not path.endswith(".cjs"))
        return TestFile(path, f"// @ts-nocheck\n{test.test_source(example, imports)}".encode())

    def failing_test(self, tree: Tree, neighbour: str | None) -> TestFile | None:
        """Each file has its own copy of the framework, so the tests are added to the neighbour itself."""
        code = tree.text(neighbour or "") or ""
        function = re.search(r"(?m)^\s*(?:await )?(it|test|specify)[.(]", code)
        if neighbour is None or function is None:
            return None
        bodies = ['throw new Error("planted")', *(body for sign, body in _FALSE_CLAIMS if sign in code)]
        tests = "".join(
            f'{function[1]}("must_fail {n}", function () {{ {body}; }});\n' for n, body in enumerate(bodies)
        )
        # Mocha runs a file's loose tests before its groups.
        if group := re.search(r"(?m)^(describe|suite)\(", code):
            tests = f'{group[1]}("mendline", function () {{\n{tests}}});\n'
        return TestFile(neighbour, f"{code}\n;{tests}".encode())

    def explain(self, problem: str, failure: TestResult) -> str:
        remedy = self.usual_remedy
        if _MISSING_MODULE.search(failure.detail):
            remedy = "Install the project's packages, with `mendline setup` or with its package manager."
        return f"{problem} ({reason_of(failure)}). {remedy}"


class JestRunner(NodeRunner):
    name = "jest"


class VitestRunner(NodeRunner):
    name = "vitest"


class MochaRunner(NodeRunner):
    name = "mocha"


def warm_up(tree: Tree) -> str:
    """Shell commands that fill the test tools' caches from the tree. Empty if they keep none."""
    found = (kind.detect(Project(tree)) for kind in (JestRunner, MochaRunner))
    steps = next((runner.steps for runner in found if isinstance(runner, NodeRunner)), ())
    commands = [step if isinstance(step, Step) else replace(step.step, words=step.warm_up()) for step in steps]
    if not any(step.warm_up() for step in steps if isinstance(step, Invocation)):
        return ""
    return "\n".join(['MENDLINE_ROOT="$PWD"', *(_in_shell(step) for step in commands if step.words)])


@cache
def _reporters() -> Mapping[str, bytes]:
    entries = resources.files("mendline.services.runners.probes").iterdir()
    files = {entry.name: entry.read_bytes() for entry in entries if entry.name.endswith("js")}
    # Vite may refuse to load a file from outside the project, but it leaves one in node_modules to Node.
    files["node_modules/vitest_reporter.mjs"] = files.pop("vitest_reporter.mjs")
    return {f"{PROBES}/{name}": content for name, content in files.items()}


def _is_check(step: Step) -> bool:
    return bool(_CHECKER.fullmatch(step.program) or _CHECK_SCRIPT.fullmatch(step.script) or "--noEmit" in step.words)


def _check_id(step: Step) -> str:
    return f"{MANIFEST}::{step.text}"


def _in_shell(step: Step, *env: str) -> str:
    """The command as a package manager would start it: in its folder, with the installed programs on PATH."""
    folders = step.folder.split("/") if step.folder else []
    bins = [posixpath.join("/", *folders[:depth], "node_modules/.bin") for depth in range(len(folders), -1, -1)]
    path = ":".join(f'"$MENDLINE_ROOT"{shlex.quote(folder)}' for folder in bins)
    line = " ".join((*env, *step.env, *step.words))
    return f'(cd {shlex.quote(f"./{step.folder}")} && export PATH={path}:"$PATH" && {line})'


def _relative(files: Sequence[str], test: Invocation) -> list[str]:
    return [shlex.quote(f"./{posixpath.relpath(path, test.step.folder or '.')}") for path in files]


def _scripts(test: Invocation, tree: Tree) -> Iterator[str]:
    for path in tree.files:
        if within(path, test.step.folder) and "node_modules/" not in path and SCRIPT.fullmatch(path):
            yield path


def _found(test: Invocation, tree: Tree) -> frozenset[str]:
    found, prefix = test.finder(tree), f"{test.step.folder}/"
    return frozenset(path for path in _scripts(test, tree) if found(path.removeprefix(prefix)))


def _files_of(test: Invocation, tree: Tree) -> frozenset[str]:
    return _found(test, tree) or frozenset(filter(is_test_file, _scripts(test, tree)))


def _runs_compiled_tests(test: Invocation, tree: Tree) -> bool:
    """Whether the command names a build's output, as in `tsc && mocha dist/test`. Then it always runs all of it."""
    return any(_OUTPUT_FOLDERS.intersection(unquoted(path).split("/")) for path in test.paths) and not _found(
        test, tree
    )


def _at_its_source(result: TestResult, tree: Tree) -> TestResult:
    """A compiled test, such as `dist/test/a.js`, goes by the name of the file that it came from."""
    parts = posixpath.splitext(result.path)[0].split("/")
    if result.path in tree.files or _OUTPUT_FOLDERS.isdisjoint(parts):
        return result
    at = next(index for index, part in enumerate(parts) if part in _OUTPUT_FOLDERS)
    stems = ["/".join([*parts[:at], *folder, *parts[at + 1 :]]) for folder in ((), ("src",), ("test",), ("tests",))]
    paths = (stem + ending for stem in stems for ending in (".ts", ".tsx", ".mts", ".cts", ".js"))
    source = next((path for path in paths if path in tree.files), result.path)
    aliases = tuple(alias.replace(result.path, source, 1) for alias in result.aliases)
    return replace(result, id=source + result.id.removeprefix(result.path), aliases=aliases)


def _only(results: Sequence[TestResult], targets: Sequence[str] | None) -> tuple[TestResult, ...]:
    """A tool may run more files than it was asked to. A file that could not load is kept if it stopped the rest."""
    if targets is None:
        return tuple(results)
    files = {*map(file_of, targets), RUNNER_ID}
    own = [result for result in results if result.path in files]
    if not own:
        return tuple(replace(result, id=RUNNER_ID) for result in results if "::" not in result.id)[:1]
    wanted = asked_for(own, targets)
    return tuple(result for result in own if result in wanted or ("::" not in result.id and result.outcome.is_failure))


def _needs_a_build(tests: Sequence[str], tree: Tree) -> bool:
    """Whether tests, or workspaces that use each other, import what the `build` script writes."""
    root = Package.at(tree)
    if "build" not in root.scripts:
        return False
    members = workspaces(tree)
    used = {name for member in members for name in member.dependencies}
    for member in members:
        entry = posixpath.normpath(posixpath.join(member.folder, member.text("main")))
        if member.text("name") in used and _OUTPUT_FOLDERS.intersection(entry.split("/")) and entry not in tree.files:
            return True
    tracked = {path.partition("/")[0] for path in tree.files}
    for path in tests:
        for name in _RELATIVE_IMPORT.findall(tree.text(path) or ""):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            target = posixpath.normpath(root.text("main")) if target == "." else target
            if target.partition("/")[0] in _OUTPUT_FOLDERS - tracked:
                return True
    return False
