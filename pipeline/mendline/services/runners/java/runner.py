"""What the Maven and Gradle runners share: Java's test files, new tests, reports, stack traces and compile errors."""

import posixpath
import re
import shlex
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from xml.etree.ElementTree import Element, ParseError, fromstring

from mendline.services.runners.ids import asked_for
from mendline.services.runners.records import RUNNER_ID, merged, unfinished
from mendline.services.runners.runner import Cause, Project, Runner, Selection, Symptom, reason_of
from mendline.services.sandbox.jobs import JobResult
from mendline.values.layout import language_of
from mendline.values.results import Ending, Frame, Outcome, TestResult, TestRun, file_of
from mendline.values.task import TestFile
from mendline.values.tree import Tree

SOURCES = (".java", ".kt", ".groovy", ".scala")
COMPILE_ERROR = "CompilationError"
GET_JDK = "Install a JDK, such as with `apt install default-jdk` or `sdk install java`, and set JAVA_HOME to it."
WARM_CLASSES = "MENDLINE_CLASSES"
"""The variable for the folder that holds what was compiled from the base."""
NO_WRAPPER = "MENDLINE_NO_WRAPPER"
"""The variable for a file that exists if the project's wrapper script could not get its own copy of the tool."""
MAVEN_OPTIONS = "MENDLINE_MAVEN_OPTIONS"
"""The variable for options that Maven needs even if the user sets Java's own variables."""
TUNE_JVM = """\
export MAVEN_OPTS="-XX:TieredStopAtLevel=1 $MENDLINE_MAVEN_OPTIONS $MAVEN_OPTS"
limit=$(ulimit -d)
fit="-XX:+IgnoreUnrecognizedVMOptions -XX:MaxRAM=${limit}k -XX:MaxRAMPercentage=50"
[ "$limit" = unlimited ] || export JAVA_TOOL_OPTIONS="$fit $JAVA_TOOL_OPTIONS"
"""
"""Shell lines that come before any JVM starts.

Maven's own process is short-lived, so the optimizing compiler costs it more than it saves. A JVM sizes its heap from
the machine's memory, and on a large machine it could not start within the sandbox's limit.
"""

_PACKAGE = re.compile(r"^\s*package\s+([\w.]+)", re.MULTILINE)
_TOP_CLASS = re.compile(r"^(?:(?:public|final|internal|open)\s+)*class\s+(\w+)", re.MULTILINE)
_A_TEST = re.compile(
    r"@(?:[\w.]+\.)?(?:Test|ParameterizedTest|RepeatedTest|TestFactory|TestTemplate|Theory)\b|\bextends TestCase\b"
)
_FRAME = re.compile(r"\s*at (?:\S*/)?(?P<owner>[\w.$]+)\.(?P<method>[^.(]+)\((?P<file>[^:)]*):?(?P<line>\d+)?\).*")
_MACHINERY = re.compile(
    r"\s*(?:at (?:\S*/)?(?:org\.(?:junit|testng|gradle|apache\.maven\.surefire)|junit|worker\.org|"
    r"(?:sun|jdk\.internal|java\.lang)\.reflect|jdk\.proxy\d*|java\.util\.(?:stream|\S*(?:[sS]pliterator|forEach)))\b"
    r"|\.\.\. \d+ more)"
)
_IN_SET_UP = re.compile(r"intercept(?:Before|After)(?:Each|All)Method|Run(?:Befores|Afters)\.invokeMethod")
_WHOLE_CLASS = ("", "initializationError", "classMethod", "executionError")
_ARGUMENT_TYPES = re.compile(r"^([\w$]+)[({][\w$.,\[\] ]*[)}](?=\[|$)")
_IDENTITY_HASH = re.compile(r"(?<=[\w;]@)[0-9a-f]{6,8}\b|(?<=\$\$Lambda)[$\d]*/0x[0-9a-f]+")
# XML forbids them, yet reporters copy them from a test's message.
_CONTROLS = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:[0-8]|1[124-9]|2\d|3[01]);")
_COMPILER_SAYS = re.compile(
    r"^(?:\[ERROR\] |e: (?:file://)?)(?P<a>[^\n:]+\.(?:java|kt)):(?:\[| ?\(|)(?P<b>\d+)[,: \d]*[\])]?:? ?(?P<c>.*)"
    r"(?P<d>(?:\n(?:\[ERROR\])? {2,}\S.*)*)"
    r"|^(?P<e>[^\s:][^\n:]*\.java):(?P<f>\d+): error: (?P<g>.*)(?P<h>(?:\n.*\n *\^)?(?:\n {2,}\S.*)*)",
    re.MULTILINE,
)
_MISSING_SYMBOL = re.compile(r"symbol: +\w+ (\w+).*\n\s*location: (.*)")
_MISSING_PACKAGE = re.compile(r"package ([\w.]+) does not exist")
_TIMINGS = re.compile(
    r",? +Time elapsed: [\d.,]+ s(?:ec)?| \[ *[\d.:]+ (?:s|min)\]|(?:(?<=^BUILD SUCCESSFUL)|(?<=^BUILD FAILED)) in .*"
    r"|^\[INFO\] Total time: .*\n",
    re.MULTILINE,
)
_ASSERTIONS = re.compile(r"Assert|Comparison|MultipleFailures|^(?:Wanted|Argument|TooMany|TooFew|NeverWanted)")


@dataclass(frozen=True)
class Framework:
    """A test framework. `sign` matches its name in a test's imports or in a build file."""

    name: str
    sign: str
    annotation: str
    assertions: str


FRAMEWORKS = (
    Framework("JUnit 5", r"junit[.-]jupiter", "org.junit.jupiter.api.Test", "org.junit.jupiter.api.Assertions"),
    Framework("TestNG", r"org\.testng", "org.testng.annotations.Test", "org.testng.Assert"),
    Framework(
        "JUnit 4", r"org\.junit\.Test\b|org\.junit\.\*|>junit<|junit:junit", "org.junit.Test", "org.junit.Assert"
    ),
)


@dataclass(frozen=True)
class TestRoot:
    """A folder of test sources, whose subfolders are packages. `module` is the folder of its build file."""

    module: str
    folder: str
    framework: Framework


@dataclass(frozen=True)
class Report:
    """One JUnit XML file, and the module whose tests wrote it."""

    module: str
    data: bytes


@dataclass(frozen=True)
class JvmRunner(Runner):
    """A build tool that compiles a module's tests together, runs them by class, and writes JUnit XML."""

    words: tuple[str, ...] = ()
    """The project's own command."""
    env: tuple[tuple[str, str], ...] = ()
    roots: tuple[TestRoot, ...] = ()

    language = "Java"

    @classmethod
    def may_run(cls, project: Project) -> bool:
        """A build file does not count where the tests are in another language, unless the user named this runner."""
        return language_of(project.tree.files) in (cls.language, None) or project.requested == cls.name

    @property
    def command(self) -> str:
        return shlex.join(self.words)

    @property
    def programs(self) -> tuple[str, ...]:
        return (self.words[0], "java")

    def suite(self, tree: Tree) -> None:
        return None

    @abstractmethod
    def reports(self, finished: JobResult, tree: Tree) -> Iterable[Report]:
        """The reports that this job wrote."""

    @abstractmethod
    def breakdown(self, finished: JobResult) -> str | None:
        """What the tool said if anything but a test went wrong, and otherwise None."""

    def read(self, selection: Selection, key: str, finished: JobResult) -> TestRun:
        """Printed text can only add a failure. A pass comes from a report."""
        tree, ending = selection.tree, Ending.COMPLETE
        classes, reports = _Classes(tree), list(self.reports(finished, tree))
        parsed = [_read_report(report, classes) for report in reports]
        results = list(asked_for(merged(each for some in parsed for each in some or ()), selection.targets))
        problem = self.breakdown(finished) or ("A test report is not valid XML." if None in parsed else None)
        asked = list(dict.fromkeys(map(file_of, selection.targets or self.test_files(tree))))
        if finished.timed_out:
            ending = Ending.TIMED_OUT
            results.append(unfinished(asked[0] if len(asked) == 1 and not results else RUNNER_ID, finished))
        elif problem:
            ran = {report.module for report in reports}
            unrun = [path for path in asked if (root := self.root_of(path)) and root.module not in ran]
            if unrun and (errors := _compile_errors(finished.output, tree)):
                results += (_uncompiled(path, errors) for path in unrun)
            else:
                ending = Ending.CRASHED
                results.append(TestResult(RUNNER_ID, Outcome.ERROR, detail=problem))
        # The tool was told to go on after a failed test, so it exits with 0 where the project's command would not.
        code = finished.exit_code or int(any(result.outcome.is_failure for result in results))
        return TestRun(tuple(results), ending, code, _TIMINGS.sub("", finished.output), finished.seconds)

    def root_of(self, path: str) -> TestRoot | None:
        holders = (root for root in self.roots if path.startswith(f"{root.folder}/"))
        return max(holders, key=lambda root: len(root.folder), default=None)

    def new_test_path(self, stem: str, neighbour: str | None, suspect: str | None, tree: Tree) -> str:
        """In the suspect's module and package if it can be, so that the test may use what is private to the package."""
        name = f"{stem.title().replace('_', '')}Test.java"
        roots = [root for root in self.roots if root.folder.endswith("java")] or self.roots
        homes = [root for root in roots if suspect and within(suspect, root.module)]
        home = max(homes, key=lambda root: len(root.module), default=None)
        beside = self.root_of(neighbour or "")
        if home and suspect and (not beside or any(within(path, home.folder) for path in tree.files)):
            return posixpath.join(home.folder, *package_of(suspect, tree).split("."), name)
        if neighbour and beside in roots:
            return posixpath.join(posixpath.dirname(neighbour), name)
        return posixpath.join(roots[0].folder if roots else "src/test/java", name)

    def style(self, path: str) -> str:
        package, name, framework = self._declarations(path)
        first_line = f"starts with `package {package};`" if package else "has no package line"
        return (
            f"Tests run with `{self.command}`: write the Java file `{path}`, which {first_line}, declares "
            f"`public class {name}`, imports all that it uses, and has public test methods for {framework.name} "
            f"(`{framework.annotation}` and `{framework.assertions}`)."
        )

    def holds_test(self, code: str) -> bool:
        return bool(_A_TEST.search(code))

    def symptom(self, failure: TestResult) -> Symptom:
        if failure.exception != COMPILE_ERROR:
            asserted = failure.outcome is Outcome.FAILED and _ASSERTIONS.search(failure.exception)
            return Symptom(Cause.ASSERTION if asserted else Cause.OTHER)
        own_class = posixpath.basename(failure.path).partition(".")[0]
        symptoms = [_compile_symptom(error, own_class) for error in failure.detail.split("\n\n")]
        return next((each for each in symptoms if each.cause is Cause.INVALID_CODE), symptoms[0])

    def planted_test(self, tree: Tree, modules: Sequence[str]) -> TestFile | None:
        """Only for a project with no tests. Its own tests prove more, and a new one would cost a second run."""
        return None if self.test_files(tree) else self._plant("mendline_probe", None, tree, "")

    def failing_test(self, tree: Tree, neighbour: str | None) -> TestFile | None:
        return self._plant("mendline_must_fail", neighbour, tree, "{assertions}.assertEquals(1L, 2L);")

    def explain(self, problem: str, failure: TestResult) -> str:
        if not (remedy := unfit_jdk(failure.detail)) and "offline mode" in failure.detail:
            remedy = "Tests run offline, and a download is missing. Run `mendline setup` with the same --test-cmd."
        return f"{problem} ({reason_of(failure)}). {remedy}" if remedy else super().explain(problem, failure)

    def _plant(self, stem: str, neighbour: str | None, tree: Tree, body: str) -> TestFile:
        path = self.new_test_path(stem, neighbour, None, tree)
        package, name, framework = self._declarations(path)
        lines = [
            *([f"package {package};", ""] if package else []),
            f"public class {name} {{",
            f"    @{framework.annotation}",
            f"    public void test{name.removesuffix('Test')}() {{",
            f"        {body.format(assertions=framework.assertions)}",
            "    }",
            "}\n",
        ]
        return TestFile(path, "\n".join(lines).encode())

    def _declarations(self, path: str) -> tuple[str, str, Framework]:
        """The package, class and framework of a new file."""
        root = self.root_of(path) or TestRoot("", "src/test/java", FRAMEWORKS[0])
        *package, name = path.removeprefix(f"{root.folder}/").removesuffix(".java").split("/")
        return ".".join(package), name, root.framework


def within(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def is_disposable(folder: str, tree: Tree) -> bool:
    """Whether a folder lies in the repository and holds none of its files."""
    return not folder.startswith(("..", "/")) and folder != "." and not any(within(p, folder) for p in tree.files)


def package_of(path: str, tree: Tree) -> str:
    return match[1] if (match := _PACKAGE.search(tree.text(path) or "")) else ""


def classes_in(path: str, tree: Tree) -> list[str]:
    """The full names of a file's top-level classes."""
    names = [posixpath.basename(path).partition(".")[0], *_TOP_CLASS.findall(tree.text(path) or "")]
    package = package_of(path, tree)
    return [f"{package}.{name}".lstrip(".") for name in dict.fromkeys(names)]


def find_test_roots(module: str, folder: str, build_text: str, tree: Tree) -> Iterator[TestRoot]:
    """A module's folder of tests, and the folders for other JVM languages beside it.

    The framework is the one that most of a sample of its tests import, or else the one that `build_text` names.
    """
    folders = [folder]
    if folder.endswith("/java"):
        folders += (folder.removesuffix("java") + language for language in ("kotlin", "groovy", "scala"))
    prefixes = tuple(f"{each}/" for each in folders)
    files = sorted(path for path in tree.files if path.startswith(prefixes) and path.endswith(SOURCES))
    used = Counter(filter(None, (_framework(tree.text(path) or "") for path in files[:: len(files) // 20 + 1])))
    framework = used.most_common(1)[0][0] if used else _framework(build_text) or FRAMEWORKS[0]
    for each in folders:
        if each == folder or any(within(path, each) for path in files):
            yield TestRoot(module, each, framework)


def _framework(text: str) -> Framework | None:
    return next((framework for framework in FRAMEWORKS if re.search(framework.sign, text)), None)


def unfit_jdk(output: str) -> str | None:
    """The remedy, if a build tool's output shows that the JDK is missing, too old or too new."""
    if re.search(r"JAVA_HOME (?:environment variable )?is (?:not|set to an invalid)|No compiler is provided", output):
        return f"There is no JDK here, or only a Java runtime with no compiler. {GET_JDK}"
    if old := re.search(r"(?:Source|Target) option (?:1\.)?(\d+) is no longer supported", output):
        return f"The project is written for Java {old[1]}, which this JDK no longer compiles. {_get_jdk('8')}"
    needs = (
        r"release version (\d+) not supported|invalid (?:target|source) release: (?:1\.)?(\d+)"
        r"|languageVersion=(\d+)|requires (?:at least )?JVM (?:runtime version )?(\d+)"
        r"|JDK [^\n]*not in the allowed range \[?(?:1\.)?(\d+)"
    )
    version = next(filter(None, match.groups())) if (match := re.search(needs, output)) else None
    if not version and (compiled := re.search(r"class file version (\d+)\.0\), this version", output)):
        version = str(int(compiled[1]) - 44)
    return version and f"The project needs Java {version}, and this JDK does not fit. {_get_jdk(version)}"


def _get_jdk(version: str) -> str:
    return f"Install JDK {max(int(version), 8)}, such as with `sdk install java`, and set JAVA_HOME to it."


# Reading reports


class _Classes:
    """Finds the file that defines a class. Two modules may each have a class of one name."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for path in sorted(tree.files):
            if path.endswith(SOURCES):
                self._by_stem[posixpath.basename(path).partition(".")[0]].append(path)
        self._packages: dict[str, str] = {}

    def by_file(self, package: str, stem: str, module: str) -> str | None:
        return _nearest([path for path in self._by_stem.get(stem, ()) if self._package(path) == package], module)

    def by_name(self, name: str, module: str) -> str | None:
        top = name.partition("$")[0]
        package, _, stem = top.rpartition(".")
        return self.by_file(package, stem, module) or _nearest(self._declared.get(top, ()), module)

    def _package(self, path: str) -> str:
        if path not in self._packages:
            self._packages[path] = package_of(path, self._tree)
        return self._packages[path]

    @cached_property
    def _declared(self) -> Mapping[str, Sequence[str]]:
        """This reads every test, so it is only for a class that is not named like its file."""
        declared = defaultdict(list)
        for path in (path for paths in self._by_stem.values() for path in paths if "test" in path.lower()):
            for name in classes_in(path, self._tree):
                declared[name].append(path)
        return declared


def _nearest(paths: Sequence[str], module: str) -> str | None:
    return min(paths, key=lambda path: (not within(path, module), path.count("/")), default=None)


def _read_report(report: Report, classes: _Classes) -> list[TestResult] | None:
    try:
        root = fromstring(_CONTROLS.sub(b"", report.data))
    except (ParseError, ValueError, LookupError):
        return None
    results, seen = [], Counter[str]()
    for case in root.iter("testcase"):
        result = _result(case, root.get("name", ""), report.module, classes)
        # Gradle gives only display names, such as `[1] 2`, which the cases of two methods may share.
        seen[result.id] += "::" in result.id
        results.append(replace(result, id=f"{result.id}[{seen[result.id]}]") if seen[result.id] > 1 else result)
    return results


def _result(case: Element, suite: str, module: str, classes: _Classes) -> TestResult:
    owner, written = case.get("classname") or suite, case.get("name", "")
    if not (path := classes.by_name(owner, module)) and (path := classes.by_name(suite, module)):
        owner, written = suite, written if written in _WHOLE_CLASS else f"{written}[{owner}]"  # a display name
    name = "" if written in (*_WHOLE_CLASS, owner) else _ARGUMENT_TYPES.sub(r"\1", written)
    short = owner.rpartition(".")[2]
    nesting = short.split("$")
    if path and nesting[0] == posixpath.basename(path).partition(".")[0]:
        nesting = nesting[1:]
    id = "::".join(filter(None, [path, *nesting, name] if path else [owner, name]))
    aliases = tuple(dict.fromkeys([f"{owner}#{name}", f"{short}#{name}", f"{owner}.{name}", f"{owner}.{written}"]))
    time = case.get("time", "").replace(",", "")
    result = TestResult(id, Outcome.PASSED, seconds=float(time) if re.fullmatch(r"\d+\.?\d*", time) else 0.0)
    result = replace(result, aliases=aliases if name else (owner, short))
    problem = next((child for child in case if child.tag in ("failure", "error")), None)
    if problem is None:
        return result if case.find("skipped") is None else replace(result, outcome=Outcome.SKIPPED)
    trace = problem.text or problem.get("message", "")
    outcome = Outcome.FAILED if name and not _IN_SET_UP.search(trace) else Outcome.ERROR
    exception = re.split(r"[.$]", problem.get("type", "").partition(":")[0])[-1]
    detail, frames = _read_trace(trace, module, classes)
    return replace(result, outcome=outcome, exception=exception, detail=detail, frames=frames)


def _read_trace(trace: str, module: str, classes: _Classes) -> tuple[str, tuple[Frame, ...]]:
    """The trace with repository paths and without the framework's own calls, and its frames, outermost first."""
    lines: list[str] = []
    stacks: list[list[Frame]] = [[]]
    for line in trace.strip().splitlines():
        at = _FRAME.fullmatch(line)
        path = at and classes.by_file(at["owner"].rpartition(".")[0], at["file"].partition(".")[0], module)
        if at and path and at["line"]:
            stacks[-1].append(Frame(path, int(at["line"]), at["method"]))
            lines.append(f"\tat {at['owner']}.{at['method']}({path}:{at['line']})")
        elif not _MACHINERY.match(line):
            lines.append(_IDENTITY_HASH.sub("...", line))
            if line.startswith("Caused by:"):
                stacks.append([])
    return "\n".join(lines), tuple(dict.fromkeys(frame for stack in stacks for frame in reversed(stack)))


# Reading compile errors


def _compile_errors(output: str, tree: Tree) -> dict[Frame, str]:
    """The first message for each line that the compiler refused. Build tools print them twice."""
    errors: dict[Frame, str] = {}
    for match in _COMPILER_SAYS.finditer(output):
        written, line, message, more = (group for group in match.groups() if group is not None)
        endings = (written.split("/", depth)[-1] for depth in range(written.count("/") + 1))
        path = next((ending for ending in endings if ending in tree.files), written)
        errors.setdefault(Frame(path, int(line)), f"{path}:{line}: error: {message}{more.replace('[ERROR]', '')}")
    return errors


def _uncompiled(path: str, errors: Mapping[Frame, str]) -> TestResult:
    """A file's own errors, or if it has none, those that kept its module from being compiled."""
    own = {frame: message for frame, message in errors.items() if frame.path == path} or errors
    return TestResult(path, Outcome.ERROR, COMPILE_ERROR, "\n\n".join(own.values()), tuple(own)[:1])


def _compile_symptom(error: str, own_class: str) -> Symptom:
    """A name that the compiler looked for in the test's own class is a forgotten import or variable."""
    if (symbol := _MISSING_SYMBOL.search(error)) and not re.search(rf"\b{re.escape(own_class)}\b", symbol[2]):
        return Symptom(Cause.MISSING_NAME, symbol[1])
    if (package := _MISSING_PACKAGE.search(error)) and package[1].islower():
        return Symptom(Cause.MISSING_MODULE, package[1])
    return Symptom(Cause.INVALID_CODE)
