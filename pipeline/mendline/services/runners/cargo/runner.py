"""Running a Rust project's unit tests, integration tests and doctests with `cargo test`."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.resources import files

from mendline.services.runners.cargo.inline import TEST_ATTRIBUTE, doc_lines, doctests, inline_tests
from mendline.services.runners.cargo.project import (
    Package,
    Target,
    included_docs,
    manifest,
    members,
    package_of,
    top_folder,
    workspace_folder,
)
from mendline.services.runners.cargo.results import COMPILE_ERROR, Build, Reader, read_build, steady
from mendline.services.runners.commands import Command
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
from mendline.values.tree import Span, Tree

_SHORT_OPTIONS = {"-p": "--package=", "-F": "--features=", "-j": "--jobs=", "-Z": "-Z"}
_TAKES_A_VALUE = re.compile(
    r"--(package|exclude|features|jobs|profile|target|target-dir|manifest-path|config|color|message-format"
    r"|test|bin|example|bench|skip|test-threads|format|logfile|shuffle-seed)"
)
_PICKS_TARGETS = re.compile(r"--(lib|doc|bins|tests|examples|benches|all-targets|(test|bin|example|bench)=.*)")
_SET_BY_US = re.compile(
    r"-q|-v+|--(quiet|verbose|no-fail-fast|fail-fast|no-run|no-?capture|shuffle.*"
    r"|(color|message-format|format|logfile|target-dir|manifest-path)=.*)"
)
_PLURALS = {"lib": "--lib", "bin": "--bins", "test": "--tests", "example": "--examples", "bench": "--benches"}
_MAY_HOLD_TESTS = re.compile(rf"{TEST_ATTRIBUTE.pattern}|cfg\((?:all\()?test\b")
_MAY_HOLD_DOCTESTS = re.compile(r"(?m)^\s*(?://[/!]|\*)?\s*(?:```|~~~)")
_ERROR = re.compile(r"^error(?:\[(E\d+)\])?: (?!aborting due to)(.*)", re.MULTILINE)
_MISSING_NAME = ("E0412", "E0422", "E0425", "E0432", "E0433", "E0531", "E0559", "E0560", "E0599", "E0609")
_MISSING_CRATE = re.compile(r"(?:unlinked crate|undeclared crate or module|missing crate|find crate for) `(\w+)`")
_PLANTED = b"#![allow(warnings)]\n#[test]\nfn planted() {}\nfn main() {}\n"
_MUST_FAIL = b"\n#[test]\nfn mendline_must_fail() { assert_eq!(1, 2); }\n"
# Rustdoc starts the log afresh for each package, so the log is a pipe. Test programs get logs of their own.
_SCRIPT = """
exchange=$MENDLINE_EXCHANGE worst=0
unset MENDLINE_EXCHANGE
pwd > "$exchange/out/root"
mkfifo "$exchange/doctests"
cat "$exchange/doctests" > "$exchange/out/doctests" &
exec 3> "$exchange/doctests"
probe="target.'cfg(all())'.runner = ['/bin/sh', '''$exchange/cargo_test.sh''', '''$exchange''']"
cd {folder} || exit
{calls}
exec 3>&-
wait
exit $worst
"""


@dataclass(frozen=True)
class CargoRunner(Runner):
    folder: str = ""
    program: tuple[str, ...] = ("cargo",)
    """With its `+toolchain`, if it has one."""
    options: tuple[str, ...] = ()
    """Those that apply to every run, such as packages and features. Each is one word."""
    picks: tuple[str, ...] = ()
    """The options that choose the suite's targets, such as `--lib`."""
    arguments: tuple[str, ...] = ()
    """For the test harness: name filters, and what follows `--`."""
    env: tuple[tuple[str, str], ...] = ()

    name = "cargo"
    language = "Rust"

    @classmethod
    def detect(cls, project: Project) -> Runner | None:
        is_rust = project.requested == cls.name or language_of(project.tree.files) == cls.language
        return cls.for_tree(project.tree) if is_rust else None

    @classmethod
    def for_tree(cls, tree: Tree) -> "CargoRunner | None":
        """It tests every member of a workspace, unless the workspace names its default members."""
        if (folder := top_folder(tree)) is None:
            return None
        workspace = manifest(folder, tree).get("workspace")
        return cls(folder, options=("--workspace",) if workspace and "default-members" not in workspace else ())

    @classmethod
    def from_command(cls, command: Command, project: Project) -> "CargoRunner | None":
        length = 2 if command.words[1:] and command.words[1].startswith("+") else 1
        program, words = command.words[:length], list(_joined_with_values(command.words[length:]))
        if posixpath.basename(program[0]) != "cargo" or words[:1] not in (["test"], ["t"]):
            return None
        end = words.index("--") if "--" in words else len(words)
        own = [word for word in words[1:end] if not _SET_BY_US.fullmatch(word)]
        arguments = [word for word in own if not word.startswith("-")]
        arguments += (word for word in words[end + 1 :] if not _SET_BY_US.fullmatch(word))
        picks = tuple(filter(_PICKS_TARGETS.fullmatch, own))
        options = tuple(word for word in own if word.startswith("-") and word not in picks)
        folder = posixpath.dirname(posixpath.normpath(next(iter(_values(words, "--manifest-path")), "Cargo.toml")))
        return cls(folder, program, options, picks, tuple(arguments), command.env)

    @property
    def command(self) -> str:
        return shlex.join([*self.compile_command, *(("--", *self.arguments) if self.arguments else ())])

    @property
    def compile_command(self) -> tuple[str, ...]:
        """The command without the harness's arguments, to be run at the root of the repository."""
        where = (f"--manifest-path={self.folder}/Cargo.toml",) if self.folder else ()
        return (*self.program, "test", *where, *self.options, *self.picks)

    @property
    def programs(self) -> tuple[str, ...]:
        return (self.program[0], "rustc", "rustdoc", "cc")

    def test_files(self, tree: Tree) -> tuple[str, ...]:
        """Source files count too, if they hold unit tests or doctests."""
        packages, manifests = self._packages(tree), [path for path in tree.files if path.endswith("/Cargo.toml")]
        own = {package.folder for package in packages}
        foreign = tuple(f"{folder}/" for path in manifests if (folder := posixpath.dirname(path)) not in own)
        found = {path for package in packages if self._runs_doctests for path in included_docs(package, tree)}
        for path in (path for path in tree.files if path.endswith(".rs")):
            package = package_of(path, packages)
            if not package or any(path.startswith(each) and len(each) > len(package.folder) + 1 for each in foreign):
                continue
            targets = [target for target in self._targets(path, package, tree) if self._in_suite(target)]
            if targets or (self._runs_doctests and _has_doctests(path, package, tree)):
                found.add(path)
        return tuple(sorted(found))

    def suite(self, tree: Tree) -> None:
        return None

    def launch(self, selection: TestSelection, key: str) -> Launch:
        packages = self._packages(selection.tree)
        inputs = {"cargo_test.sh": files("mendline.services.runners.probes").joinpath("cargo_test.sh").read_bytes()}
        running = [target for package in packages for target in package.targets if self._in_suite(target)]
        calls: list[tuple[Sequence[str], Sequence[str]]] = [(self.picks, self.arguments)]
        # With no packages the manifest is damaged, and a plain run has Cargo say how.
        if selection.targets is not None and packages:
            wanted, documented = self._wanted(selection, packages)
            running = list(wanted)
            inputs["wanted"] = _listing(running)
            # The user's name filters define the suite. They must not hide a test that is asked for.
            kept = [word for word in self.arguments if word.startswith("-") and word != "--exact"]
            names = [target.partition("::")[2] for target in selection.targets if "(doctest " not in target]
            exact = ["--exact", *names] if all(names) and all(target.harness for target in wanted) else []
            calls = [(sorted({target.option for target in wanted}), [*kept, *exact])] if wanted else []
            calls += [(["--doc"], [*kept, *sorted(set(map(posixpath.basename, documented)))])] if documented else []
        inputs["own-harness"] = _listing([target for target in running if not target.harness])
        start = shlex.join([*self.program, "test", "--no-fail-fast", "--message-format=json", *self.options])
        lines = (
            f'{start} --config "$probe" {shlex.join([*picks, "--", *arguments])} --logfile="$exchange/doctests"'
            f' > "$exchange/out/cargo-{number}" 2>&1 3>&- || worst=$?'
            for number, (picks, arguments) in enumerate(calls)
        )
        script = _SCRIPT.format(folder=shlex.quote(f"./{self.folder}"), calls="\n".join(lines))
        inputs["run.sh"] = script.encode(errors="surrogateescape")
        return Launch(("/bin/sh", f"{EXCHANGE}/run.sh"), inputs, {"CARGO_NET_OFFLINE": "true", **dict(self.env)})

    def read(self, selection: TestSelection, key: str, finished: JobResult) -> TestRun:
        tree = selection.tree
        folders = defaultdict[str, dict[str, str]](dict)
        for name, data in finished.outputs.items():
            folders[posixpath.dirname(name)][posixpath.basename(name)] = data.decode(errors="replace")
        root = folders[""].get("root", "").strip()
        builds = [
            read_build(data, root)
            for name, data in finished.outputs.items()
            if name.startswith("cargo-") and "/" not in name
        ]
        reader = Reader(tree, workspace_folder(self.folder, tree), finished.timed_out)
        printed = "".join(build.printed for build in builds)
        found = list(reader.doctests(folders[""].get("doctests", ""), printed))
        results = [each for each in found if _is_asked_for(each.id, selection.targets)]
        for program, target in (item for build in builds for item in sorted(build.programs.items())):
            if program in folders:
                printed += folders[program].get("printed", "")
                own = list(reader.program(target, folders[program]))
                found += own
                results += (each for each in own if "::" not in each.id or _is_asked_for(each.id, selection.targets))
        ending, output = Ending.COMPLETE, steady(printed + finished.output)
        if broken := [each for build in builds for each in self._not_compiled(build, selection, reader)]:
            ending, results = Ending.CRASHED, [*results, *broken]
        elif finished.exit_code and not finished.timed_out and not self._explained(printed, found):
            detail = f"`cargo test` failed, and no test says why.\n{output[-3000:]}"
            ending, results = Ending.CRASHED, [*results, TestResult(RUNNER_ID, Outcome.ERROR, detail=detail)]
        if finished.timed_out:
            ending = Ending.TIMED_OUT
            if not any(each.outcome is Outcome.TIMED_OUT for each in results):
                results.append(unfinished(RUNNER_ID, finished))
        return TestRun(merged(results), ending, finished.exit_code, output, finished.seconds)

    def inline_tests(self, path: str, text: str) -> Sequence[Span]:
        return [Span(path, start, end) for start, end in inline_tests(text)] if path.endswith(".rs") else ()

    def doctests(self, path: str, text: str) -> Sequence[Span]:
        if not path.endswith((".rs", ".md")):
            return ()
        lines = doc_lines(text) if path.endswith(".rs") else enumerate(text.split("\n"), 1)
        return [Span(path, start, end) for start, end in doctests(lines)]

    def new_test_path(self, stem: str, neighbour: str | None, suspect: str | None, tree: Tree) -> str:
        """Where Cargo does not search `tests/`, the file is an example, whose tests run when it is named."""
        packages = self._packages(tree)
        near = (package for path in (suspect, neighbour) if path and (package := package_of(path, packages)))
        package = next(near, None) or next(iter(packages), None)
        folder = "examples" if package and not package.finds_tests else "tests"
        return posixpath.join(package.folder if package else self.folder, folder, f"{stem}.rs")

    def style(self, path: str) -> str:
        return f"Tests run with `cargo test`. The file is `{path}`, a crate of its own with `#[test]` functions."

    def instructions(self, path: str, tree: Tree) -> str:
        package = package_of(path, self._packages(tree))
        advice = [self.style(path)]
        if package and package.library:
            advice.append(
                f"It sees only the public items of the library, as `{package.library.crate}::`, never `crate::`."
            )
        elif package:
            advice.append(
                'There is no library. Include a module that stands alone with `#[path = "../src/NAME.rs"] mod NAME;`.'
            )
        if package and (binaries := [target.name for target in package.targets if target.kind == "bin"]):
            advice.append(f'Run the program with `std::process::Command::new(env!("CARGO_BIN_EXE_{binaries[0]}"))`.')
        if package and not package.finds_tests:
            advice.append("End the file with an empty `fn main() {}`.")
        return " ".join([*advice, "Use no crate that Cargo.toml does not list."])

    def holds_test(self, code: str) -> bool:
        return bool(TEST_ATTRIBUTE.search(code))

    def symptom(self, failure: TestResult) -> Symptom:
        if failure.exception != COMPILE_ERROR:
            return symptom_at_run_time(failure)
        if crate := _MISSING_CRATE.search(failure.detail):
            return Symptom(Cause.MISSING_MODULE, crate[1])
        errors = _ERROR.findall(failure.detail)
        if errors and all(code in _MISSING_NAME for code, _ in errors):
            message = errors[0][1]
            if name := re.search(r"(?:named|field) `(\w+)`", message) or re.search(r"`(?:\w+::)*(\w+)`", message):
                return Symptom(Cause.MISSING_NAME, name[1])
        return Symptom(Cause.INVALID_CODE)

    def planted_test(self, tree: Tree, modules: Sequence[str]) -> TestFile | None:
        """Only where there are no tests: the project's own prove more, and are compiled already."""
        path = self.new_test_path("mendline_planted", None, None, tree)
        return None if self.test_files(tree) else TestFile(path, _PLANTED)

    def failing_test(self, tree: Tree, neighbour: str | None) -> TestFile | None:
        """Each target is a program of its own, so the test joins its neighbour's file wherever that has a harness."""
        if neighbour and neighbour.endswith(".rs") and (blob := tree.read(neighbour)):
            targets, _ = self._wanted(TestSelection(tree, [neighbour]), self._packages(tree))
            if targets and all(target.harness for target in targets):
                return TestFile(neighbour, blob.data + _MUST_FAIL)
        return TestFile(self.new_test_path("mendline_planted", neighbour, None, tree), _PLANTED + _MUST_FAIL)

    def explain(self, problem: str, failure: TestResult) -> str:
        reason = error[2] if (error := _ERROR.search(failure.detail)) else reason_of(failure)
        return f"{problem} ({reason}). {self.usual_remedy}"

    def _packages(self, tree: Tree) -> list[Package]:
        named, excluded = _values(self.options, "--package"), _values(self.options, "--exclude")
        whole = not {"--workspace", "--all"}.isdisjoint(self.options)
        return [
            package
            for package in members(self.folder, tree, by_default=not (whole or named))
            if (whole or not named or any(fnmatchcase(package.name, glob) for glob in named))
            and not any(fnmatchcase(package.name, glob) for glob in excluded)
        ]

    def _targets(self, path: str, package: Package, tree: Tree) -> list[Target]:
        """The targets that run this file's tests, leaving out those that need a feature which is off."""
        features = re.split(r"[ ,]+", " ".join(_values(self.options, "--features")))
        enabled = package.enabled([*features, *([] if "--no-default-features" in self.options else ["default"])])
        holds_tests = _MAY_HOLD_TESTS.search(tree.text(path) or "") or re.search(r"(^|/)tests?(\.rs|/)", path)
        return [
            target
            for target in package.targets_of(path, tree)
            if (holds_tests or (target.root == path and (target.kind == "test" or not target.harness)))
            and ("--all-features" in self.options or enabled.issuperset(target.required_features))
        ]

    def _in_suite(self, target: Target) -> bool:
        if not self.picks or ("--tests" in self.picks and target.tested):
            return target.tested
        return not {target.option, _PLURALS[target.kind], "--all-targets"}.isdisjoint(self.picks)

    @property
    def _runs_doctests(self) -> bool:
        return not self.picks or "--doc" in self.picks

    def _wanted(
        self, selection: TestSelection, packages: Sequence[Package]
    ) -> tuple[dict[Target, list[str]], list[str]]:
        """The targets to run, each with the selected files that it holds, and the files whose doctests are to run."""
        tree, wanted, documented = selection.tree, defaultdict[Target, list[str]](list), []
        for selected in selection.targets or ():
            path, _, name = selected.partition("::")
            package, is_doctest = package_of(path, packages), "(doctest " in name
            if package and path.endswith(".rs") and not is_doctest:
                for target in self._targets(path, package, tree):
                    wanted[target].append(path)
            if is_doctest or (
                not name
                and self._runs_doctests
                and (not path.endswith(".rs") or (package and _has_doctests(path, package, tree)))
            ):
                documented.append(path)
        return wanted, documented

    def _not_compiled(self, build: Build, selection: TestSelection, reader: Reader) -> Iterator[TestResult]:
        """Cargo runs nothing once a target fails to compile. The files of other targets can then be tried again."""
        if not build.errors:
            return
        tree = selection.tree
        paths = dict.fromkeys(self.test_files(tree) if selection.targets is None else map(file_of, selection.targets))
        wanted, _ = self._wanted(TestSelection(tree, list(paths)), self._packages(tree))
        own = {path: build.errors[each.root] for each in wanted if each.root in build.errors for path in wanted[each]}
        if not own or selection.targets is None:
            own = dict.fromkeys(paths or [RUNNER_ID], "".join(build.errors.values())) | own
        yield from (reader.compile_error(path, errors) for path, errors in own.items())

    def _explained(self, printed: str, results: Sequence[TestResult]) -> bool:
        """Whether a failing result stands behind Cargo's exit code. Rustdoc may also fail before any doctest runs."""
        failed = [each.id for each in results if each.outcome.is_failure]
        rustdoc_failed = re.search(r"(?m)^error: doctest failed", printed)
        return any("(doctest " in id for id in failed) if rustdoc_failed else bool(failed)


def _has_doctests(path: str, package: Package, tree: Tree) -> bool:
    text = tree.text(path) or ""
    return (
        package.has_doctests
        and bool(_MAY_HOLD_DOCTESTS.search(text))
        and package.library in package.targets_of(path, tree)
    )


def _is_asked_for(id: str, targets: Sequence[str] | None) -> bool:
    return targets is None or any(id == target or id.startswith(f"{target}::") for target in targets)


def _listing(targets: Sequence[Target]) -> bytes:
    return "".join(f"{target.package} {target.crate}\n" for target in targets).encode()


def _joined_with_values(words: Sequence[str]) -> Iterator[str]:
    """Each option as one word, in its long form if it has one."""
    rest = iter(words)
    for word in rest:
        if word[:2] in _SHORT_OPTIONS:
            yield _SHORT_OPTIONS[word[:2]] + (word[2:].removeprefix("=") or next(rest, ""))
        else:
            yield f"{word}={next(rest, '')}" if _TAKES_A_VALUE.fullmatch(word) else word


def _values(words: Sequence[str], option: str) -> list[str]:
    return [word.removeprefix(f"{option}=") for word in words if word.startswith(f"{option}=")]
