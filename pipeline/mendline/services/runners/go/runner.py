"""Running tests with `go test -json`."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files

from mendline.services.runners.commands import Command
from mendline.services.runners.go.events import BUILD_ERROR, Events, frames_in, read_events, steady
from mendline.services.runners.go.project import (
    TEST_FUNCTION,
    Module,
    go_files,
    module_of,
    modules,
    package_name,
    tested_modules,
    tests_in,
)
from mendline.services.runners.records import RUNNER_ID, merged, unfinished
from mendline.services.runners.runner import (
    Cause,
    Launch,
    Project,
    Runner,
    Symptom,
    TestSelection,
    reason_of,
    symptom_at_run_time,
)
from mendline.services.sandbox.jobs import EXCHANGE, JobResult
from mendline.values.layout import language_of
from mendline.values.results import Ending, Outcome, TestResult, TestRun, file_of
from mendline.values.task import TestFile
from mendline.values.tree import Tree

_SWITCHES = re.compile(r"[anxvc]|race|[ma]san|cover|work|trimpath|modcacherw|buildvcs|json|short|failfast|fullpath")
_SET_BY_US = re.compile(r"[vc]|json|count|failfast|shuffle|list|cover.*|fuzz.*|bench.*|.*profile")
_COMPILE_ERROR = re.compile(r"^\S+\.go:\d+:\d+: (.*)", re.MULTILINE)
_MISSING_NAME = re.compile(
    r"(?:undefined: (?:\w+\.)?|has no field or method |unknown field |arguments in call to (?:\S+\.)?)(\w+)"
)
_MISSING_MODULE = re.compile(r"(?:provides package|providing package|find package|: package) \"?([^\s;:\"]+)")
_OTHER_SYSTEM = re.compile(r"_(windows|darwin|plan9|js|wasip1|\w+bsd|solaris|aix|android|ios)(_\w+)?_test\.go$")


@dataclass(frozen=True)
class GoRunner(Runner):
    program: str = "go"
    options: tuple[str, ...] = ()
    """Each is one word, `-name` or `-name=value`."""
    patterns: tuple[str, ...] | None = None
    """The packages that the user's command names. None is every package of every module."""
    folder: str = ""
    arguments: tuple[str, ...] = ()
    """`-args` and what follows it."""
    env: tuple[tuple[str, str], ...] = ()
    switched_off: tuple[str, ...] = ()
    """The user's options that are left out, although they could turn a run red."""

    name = "go"
    language = "Go"

    @classmethod
    def detect(cls, project: Project) -> Runner | None:
        tree = project.tree
        is_go = project.requested == cls.name or language_of(tree.files) == cls.language
        return cls() if is_go and tested_modules(tree) else None

    @classmethod
    def from_command(cls, command: Command, project: Project) -> "GoRunner | None":
        program, *words = command.words
        if words[:1] == ["-C"] and words[2:3] == ["test"]:
            words = ["test", *words[:2], *words[3:]]
        if posixpath.basename(program) != "go" or words[:1] != ["test"]:
            return None
        options, patterns, dropped, folder = [], [], [], ""
        words.pop(0)
        while words and words[0] not in ("-args", "--args"):
            word = words.pop(0)
            if not word.startswith("-"):
                patterns.append(word)
                continue
            name, equals, value = word.lstrip("-").removeprefix("test.").partition("=")
            if (
                not equals
                and not _SWITCHES.fullmatch(name)
                and name != "benchmem"
                and words[:1]
                and words[0][:1] != "-"
            ):
                equals, value = "=", words.pop(0)
            if name == "C":
                folder = _folder(value)
            elif not _SET_BY_US.fullmatch(name):
                options.append(f"-{name}{equals}{value}")
            elif name in ("shuffle", "fuzz", "bench", "count") and value not in ("off", "1"):
                dropped.append(f"-{name}")
        if any(pattern.endswith(".go") for pattern in patterns) or not module_of(f"{folder}/", modules(project.tree)):
            return None
        named = tuple(patterns) or ("./..." if "{tests}" in command.text else ".",)
        return cls(program, tuple(options), named, folder, tuple(words), command.env, tuple(dropped))

    @property
    def command(self) -> str:
        where = ("-C", self.folder) if self.folder else ()
        return shlex.join([self.program, "test", *where, *self.options, *(self.patterns or ["./..."]), *self.arguments])

    def test_files(self, tree: Tree) -> tuple[str, ...]:
        every = modules(tree)
        tests = (path for path in go_files(tree) if path.endswith("_test.go"))
        return tuple(path for path in tests if self._in_suite(path, module_of(path, every)))

    def suite(self, tree: Tree) -> None:
        return None

    def invocations(self, selection: TestSelection) -> list[tuple[Module, str, Sequence[str]]]:
        """For each time that `go test` starts: the module, the folder that it starts in, and the packages."""
        every = modules(selection.tree)
        if selection.targets is None:
            if self.patterns and (module := module_of(f"{self.folder}/", every)):
                return [(module, self.folder, self.patterns)]
            return [(module, module.folder, ["./..."]) for module in tested_modules(selection.tree)]
        packages = defaultdict[Module, set[str]](set)
        for path in map(file_of, selection.targets):
            if module := module_of(path, every):
                packages[module].add("./" + posixpath.dirname(path).removeprefix(module.folder).lstrip("/"))
        return [(module, module.folder, sorted(named)) for module, named in packages.items()]

    def launch(self, selection: TestSelection, key: str) -> Launch:
        words = [self.program, "test", "-json", "-count=1", *self.options, *self._filter(selection)]
        skipped = next((option.partition("=")[2] for option in self.options if option.startswith("-skip=")), "")
        lines = [
            files("mendline.services.runners.probes").joinpath("go_test.sh").read_text(encoding="utf-8"),
            f'go_test() {{ {shlex.join(words)} "$@" {shlex.join(self.arguments)}; }}',
            f"skipped={shlex.quote(skipped)}",
            *(
                shlex.join(["module", str(number), folder, "off" if module.outside_workspace else "", *packages])
                for number, (module, folder, packages) in enumerate(self.invocations(selection))
            ),
            "exit $worst",
        ]
        script = "\n".join(lines).encode(errors="surrogateescape")
        return Launch(
            ("/bin/sh", f"{EXCHANGE}/go_test.sh"), {"go_test.sh": script}, {"GOPROXY": "off", **dict(self.env)}
        )

    def read(self, selection: TestSelection, key: str, finished: JobResult) -> TestRun:
        results: list[TestResult] = []
        printed, ending = [], Ending.COMPLETE
        for number, (module, _, _) in enumerate(self.invocations(selection)):
            events = read_events(
                [data for name, data in sorted(finished.outputs.items()) if name.startswith(f"{number}-")]
            )
            found = list(_results(events, module, selection, finished))
            printed += events.printed
            if finished.outputs.get(f"{number}.exit") != b"0\n" and not any(each.outcome.is_failure for each in found):
                ending = Ending.CRASHED
                if not finished.timed_out:
                    detail = f"`go test` failed, and no test says why.\n{''.join(events.printed)}{finished.output}"
                    results.append(TestResult(RUNNER_ID, Outcome.ERROR, detail=steady(detail)))
            results += (each for each in found if _is_asked_for(each.id, selection.targets))
        if finished.timed_out:
            ending = Ending.TIMED_OUT
            if not any(each.outcome is Outcome.TIMED_OUT for each in results):
                results.append(unfinished(RUNNER_ID, finished))
        output = steady("".join(printed) + finished.output)
        return TestRun(
            merged(results), ending, finished.exit_code, output, finished.seconds, switched_off=self.switched_off
        )

    def new_test_path(self, stem: str, neighbour: str | None, suspect: str | None, tree: Tree) -> str:
        """In the suspect's package, where a test can reach what is not exported."""
        every = modules(tree)
        code = [path for path in go_files(tree) if module_of(path, every)]
        beside = next((path for path in (suspect, neighbour) if path in code), None) or min(code, key=len, default="")
        return posixpath.join(posixpath.dirname(beside), f"{stem}_test.go")

    def style(self, path: str) -> str:
        return "Tests run with `go test`."

    def instructions(self, path: str, tree: Tree) -> str:
        folder, name = posixpath.split(path)
        unique = name.removesuffix("_test.go").title().replace("_", "")
        return (
            f"{self.style(path)} Begin `{name}` with `package {package_name(folder, tree)}`. "
            f"It is compiled with the package's other files, so start each test's name with `Test{unique}`, put "
            f"`{unique}` in every other top-level name, and define no TestMain. An unused import or variable, or a "
            "complaint of `go vet`, stops it from compiling."
        )

    def holds_test(self, code: str) -> bool:
        return bool(TEST_FUNCTION.search(code))

    def symptom(self, failure: TestResult) -> Symptom:
        if failure.exception != BUILD_ERROR:
            return symptom_at_run_time(failure)
        if module := _MISSING_MODULE.search(failure.detail):
            return Symptom(Cause.MISSING_MODULE, module[1])
        errors = [error for error in _COMPILE_ERROR.findall(failure.detail) if error != "too many errors"]
        names = [missing[1] for error in errors if (missing := _MISSING_NAME.search(error))]
        return (
            Symptom(Cause.MISSING_NAME, names[0])
            if names and len(names) == len(errors)
            else Symptom(Cause.INVALID_CODE)
        )

    def planted_test(self, tree: Tree, modules: Sequence[str]) -> TestFile | None:
        """Only where there are no tests: the project's own prove more, since they need its dependencies."""
        return None if self.test_files(tree) else self._test_of_ours(tree, None, "Runs", "")

    def failing_test(self, tree: Tree, neighbour: str | None) -> TestFile | None:
        return self._test_of_ours(tree, neighbour, "MustFail", 't.Error("This test must fail.")')

    def explain(self, problem: str, failure: TestResult) -> str:
        error = _COMPILE_ERROR.search(failure.detail)
        reason = error[0] if error else reason_of(failure)
        if _MISSING_MODULE.search(failure.detail) or "go.sum" in failure.detail or "go mod " in failure.detail:
            return f"{problem} ({reason}). Run `go mod tidy`, and `go mod vendor` if the project has a vendor folder."
        return f"{problem} ({reason}). {self.usual_remedy}"

    def _test_of_ours(self, tree: Tree, neighbour: str | None, name: str, body: str) -> TestFile:
        # Go runs a package's files in the order of their names, and this one is to come last.
        path = self.new_test_path("zz_mendline", neighbour, None, tree)
        package = package_name(posixpath.dirname(path), tree)
        code = f'package {package}\n\nimport "testing"\n\nfunc TestMendline{name}(t *testing.T) {{ {body} }}\n'
        return TestFile(path, code.encode())

    def _in_suite(self, path: str, module: Module | None) -> bool:
        if not module or self.patterns is None:
            return bool(module)
        folder = posixpath.dirname(path)
        for pattern in self.patterns:
            if pattern.startswith("."):
                named, own = _folder(posixpath.join(self.folder, pattern)), folder
                if (
                    pattern.endswith("...")
                    and len(module.folder) > len(named) - len("/...")
                    and module.folder != self.folder
                ):
                    continue  # `...` stops at a nested module
            else:
                named, own = pattern, posixpath.join(module.path, folder.removeprefix(module.folder).lstrip("/"))
            wildcard = re.escape(named).replace(r"/\.\.\.", "(/.*)?").replace(r"\.\.\.", ".*")
            if re.fullmatch(wildcard, own.rstrip("/")):
                return True
        return False

    def _filter(self, selection: TestSelection) -> list[str]:
        """Go selects by package and by name, and knows nothing of files."""
        if selection.targets is None:
            return []
        tree, targets = selection.tree, selection.targets
        folders = {posixpath.dirname(file_of(target)) for target in targets}
        whole = {path for path in tree.files if path.endswith("_test.go") and posixpath.dirname(path) in folders}
        if whole <= set(targets):
            return ["-run=."]
        names: list[str] = []
        for target in targets:
            path, _, test = target.partition("::")
            names += [re.escape(test.partition("/")[0])] if test else tests_in(path, tree)
        return [f"-run=^({'|'.join(dict.fromkeys(names))})$"]


def _results(events: Events, module: Module, selection: TestSelection, finished: JobResult) -> Iterator[TestResult]:
    """A package that fails with no failing test, as when it does not compile, fails each of its test files."""
    tree, root = selection.tree, finished.outputs.get("root", b"").decode(errors="replace").strip()
    every, by_folder = modules(tree), defaultdict[str, list[str]](list)
    for path in sorted(path for path in tree.files if path.endswith(".go")):
        by_folder[posixpath.dirname(path)].append(path)
    for import_path, package in events.packages.items():
        # In a workspace, one command may reach several modules.
        owners = [each for each in (module, *every) if f"{import_path}/".startswith(f"{each.path}/")]
        code = by_folder[max(owners, key=lambda each: len(each.path), default=module).folder_of(import_path)]
        tests = sorted(
            (path for path in code if path.endswith("_test.go")), key=lambda path: not _OTHER_SYSTEM.search(path)
        )
        homes = {name: path for path in tests for name in tests_in(path, tree)}
        own = list(package.results(homes, import_path, root, finished.timed_out))
        yield from own
        if package.failed and not any(each.outcome.is_failure for each in own):
            built = package.build_errors is None
            detail = steady("".join(package.output) if built else package.build_errors or "")
            frames = frames_in(detail, module.folder, root)
            for path in tests or code[:1] or [RUNNER_ID]:
                yield TestResult(path, Outcome.ERROR, "" if built else BUILD_ERROR, detail, frames)


def _is_asked_for(id: str, targets: Sequence[str] | None) -> bool:
    if targets is None or id == RUNNER_ID:
        return True
    return any(id in (target, file_of(target)) or id.startswith((f"{target}::", f"{target}/")) for target in targets)


def _folder(path: str) -> str:
    return "" if (normal := posixpath.normpath(path)) == "." else normal
