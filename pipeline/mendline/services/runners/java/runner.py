"""What the Maven and Gradle runners share: reading a run, writing a new test, and explaining an unfit JDK."""

import posixpath
import re
import shlex
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mendline.services.runners.ids import asked_for
from mendline.services.runners.java.project import FRAMEWORKS, Framework, TestRoot, package_of
from mendline.services.runners.java.results import (
    COMPILE_ERROR,
    Classes,
    Report,
    compile_errors,
    compile_symptom,
    read_report,
    uncompiled,
)
from mendline.services.runners.records import RUNNER_ID, merged, unfinished
from mendline.services.runners.runner import Cause, Project, Runner, Symptom, TestSelection, reason_of
from mendline.services.sandbox.jobs import JobResult
from mendline.values.layout import language_of, within
from mendline.values.results import Ending, Outcome, TestResult, TestRun, file_of
from mendline.values.task import TestFile
from mendline.values.tree import Tree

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

_A_TEST = re.compile(
    r"@(?:[\w.]+\.)?(?:Test|ParameterizedTest|RepeatedTest|TestFactory|TestTemplate|Theory)\b|\bextends TestCase\b"
)
_TIMINGS = re.compile(
    r",? +Time elapsed: [\d.,]+ s(?:ec)?| \[ *[\d.:]+ (?:s|min)\]|(?:(?<=^BUILD SUCCESSFUL)|(?<=^BUILD FAILED)) in .*"
    r"|^\[INFO\] Total time: .*\n",
    re.MULTILINE,
)
_ASSERTIONS = re.compile(r"Assert|Comparison|MultipleFailures|^(?:Wanted|Argument|TooMany|TooFew|NeverWanted)")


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

    def read(self, selection: TestSelection, key: str, finished: JobResult) -> TestRun:
        """Printed text can only add a failure. A pass comes from a report."""
        tree, ending = selection.tree, Ending.COMPLETE
        classes, reports = Classes(tree), list(self.reports(finished, tree))
        parsed = [read_report(report, classes) for report in reports]
        results = list(asked_for(merged(each for some in parsed for each in some or ()), selection.targets))
        problem = self.breakdown(finished) or ("A test report is not valid XML." if None in parsed else None)
        asked = list(dict.fromkeys(map(file_of, selection.targets or self.test_files(tree))))
        if finished.timed_out:
            ending = Ending.TIMED_OUT
            results.append(unfinished(asked[0] if len(asked) == 1 and not results else RUNNER_ID, finished))
        elif problem:
            ran = {report.module for report in reports}
            unrun = [path for path in asked if (root := self.root_of(path)) and root.module not in ran]
            if unrun and (errors := compile_errors(finished.output, tree)):
                results += (uncompiled(path, errors) for path in unrun)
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
        symptoms = [compile_symptom(error, own_class) for error in failure.detail.split("\n\n")]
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
