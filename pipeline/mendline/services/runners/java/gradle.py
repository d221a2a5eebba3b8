"""Running tests with Gradle, and reading the result of each from its JUnit reports."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mendline.services.runners.commands import Command
from mendline.services.runners.java.project import SOURCES, TestRoot, classes_in, find_test_roots, is_disposable
from mendline.services.runners.java.results import Report
from mendline.services.runners.java.runner import NO_WRAPPER, TUNE_JVM, WARM_CLASSES, JvmRunner
from mendline.services.runners.runner import Launch, Project, Runner, TestSelection
from mendline.services.sandbox.jobs import EXCHANGE, JobResult
from mendline.values.results import file_of
from mendline.values.tree import Tree

GET_GRADLE = "Install Gradle, such as with `sdk install gradle` or `brew install gradle`, or commit its wrapper."
OPTIONS = ("--no-daemon", "--console=plain", "-Dorg.gradle.configuration-cache=false", "-Dorg.gradle.vfs.watch=false")

_BUILD_FILES = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
_RUNS_TESTS = re.compile(r"(?:\S*:)?(?:test|check|build|\w+Test)")
_MODULE = re.compile(r"(?:(.*?)/)??src/(?:main|test)/")
_NAMED_AS_TEST = re.compile(r"(?:Tests?|Spec|Suite)\.\w+$")
_WENT_WRONG = re.compile(r"^\* What went wrong:\n(.*?)(?=^\* |\Z)", re.MULTILINE | re.DOTALL)
_INIT_SCRIPT = """\
def exchange = System.getenv('MENDLINE_EXCHANGE')
def plan = new groovy.json.JsonSlurper().parse(new File(exchange, 'plan.json'))
def root = new File(System.getenv('MENDLINE_ROOT')).canonicalFile.toPath()
def folder = { project -> root.relativize(project.projectDir.canonicalFile.toPath()).toString() }
gradle.projectsEvaluated {
    if (gradle.parent != null) return
    gradle.rootProject.allprojects { project ->
        project.tasks.withType(Test).configureEach { task ->
            def xml = task.reports.junitXml
            def place = new File(exchange, "out/reports/${folder(project)}/${task.name}")
            xml.required.set(true)
            xml.outputLocation.set(place)
            task.reports.html.required.set(false)
            task.ignoreFailures = true
            task.outputs.upToDateWhen { false }
            task.outputs.cacheIf { false }
            if (plan.classes) {
                task.filter.failOnNoMatchingTests = false
                plan.classes.each { task.filter.includeTestsMatching(it) }
            }
        }
    }
    def homes = gradle.rootProject.allprojects.findAll { folder(it) in plan.modules && it.tasks.findByName('test') }
    if (homes && gradle.startParameter.taskNames == ['test']) {
        gradle.startParameter.taskNames = homes.collect { it.tasks.getByName('test').path }
    }
}
"""
# Gradle tells what is out of date by content, so the base's folders are right for any tree.
_SCRIPT = """\
{tune_jvm}
rm -rf -- {outputs}
[ -n "${warm}" ] && [ -f "${warm}/gradle.tar" ] && tar -xf "${warm}/gradle.tar"
case "$1" in *gradlew) if [ -e "${no_wrapper}" ]; then shift; set -- gradle "$@"; else set -- sh "$@"; fi ;; esac
exec "$@"
"""


@dataclass(frozen=True)
class GradleRunner(JvmRunner):
    name = "gradle"

    @classmethod
    def detect(cls, project: Project) -> Runner | None:
        tree = project.tree
        return cls.of(default_command(tree), (), tree) if cls.may_run(project) and uses_gradle(tree) else None

    @classmethod
    def from_command(cls, command: Command, project: Project) -> Runner | None:
        return cls.of(command.words, command.env, project.tree) if runs_gradle_tests(command.words) else None

    @classmethod
    def of(cls, words: tuple[str, ...], env: tuple[tuple[str, str], ...], tree: Tree) -> "GradleRunner":
        roots: list[TestRoot] = []
        for module in _modules(tree):
            scripts = [posixpath.join(folder, name) for folder in (module, "") for name in _BUILD_FILES]
            text = "\n".join(tree.text(path) or "" for path in (*scripts, "gradle/libs.versions.toml"))
            roots += find_test_roots(module, posixpath.join(module, "src/test/java"), text, tree)
        return cls(words, env, tuple(roots))

    @property
    def programs(self) -> tuple[str, ...]:
        return (*super().programs, "gradle")

    def test_files(self, tree: Tree) -> tuple[str, ...]:
        """Gradle goes by what a class holds, whatever it is called."""
        sources = (path for path in sorted(tree.files) if path.endswith(SOURCES) and self.root_of(path))
        return tuple(path for path in sources if _NAMED_AS_TEST.search(path) or self.holds_test(tree.text(path) or ""))

    def launch(self, selection: TestSelection, key: str) -> Launch:
        tree, files = selection.tree, list(dict.fromkeys(map(file_of, selection.targets or ())))
        homes = [self.root_of(path) for path in files]
        plan = {
            "classes": [name + inner for path in files for name in classes_in(path, tree) for inner in ("", "$*")],
            "modules": [root.module for root in homes if root] if all(homes) else [],
        }
        outputs = shlex.join(output_folders(tree))
        script = _SCRIPT.format(tune_jvm=TUNE_JVM, outputs=outputs, warm=WARM_CLASSES, no_wrapper=NO_WRAPPER)
        words = [word for word in self.words if word != "clean"]
        options = (*OPTIONS, "--offline", "--continue", "--init-script", f"{EXCHANGE}/mendline.gradle")
        inputs = {"mendline.gradle": _INIT_SCRIPT.encode(), "plan.json": json.dumps(plan).encode()}
        return Launch(("/bin/sh", "-c", script, "sh", *words, *options), inputs, dict(self.env))

    def reports(self, finished: JobResult, tree: Tree) -> Iterator[Report]:
        for name, data in sorted(finished.outputs.items()):
            if name.startswith("reports/") and name.endswith(".xml"):
                yield Report("/".join(name.split("/")[1:-2]), data)

    def breakdown(self, finished: JobResult) -> str | None:
        if not finished.exit_code:
            return None
        said = "".join(_WENT_WRONG.findall(finished.output)) or finished.output[-1500:]
        return said.strip() or f"Gradle ended with exit code {finished.exit_code}."


def uses_gradle(tree: Tree) -> bool:
    return any(name in tree.files for name in _BUILD_FILES)


def default_command(tree: Tree) -> tuple[str, ...]:
    return ("./gradlew" if "gradlew" in tree.files else "gradle", "test")


def runs_gradle_tests(words: Sequence[str]) -> bool:
    return posixpath.basename(words[0]) in ("gradle", "gradlew") and any(map(_RUNS_TESTS.fullmatch, words[1:]))


def output_folders(tree: Tree) -> list[str]:
    """Where Gradle keeps what it built, unless the project says otherwise."""
    folders = [".gradle", *(posixpath.join(module, "build") for module in sorted({"", *_modules(tree)}))]
    return [folder for folder in folders if is_disposable(folder, tree)]


def _modules(tree: Tree) -> list[str]:
    """A build script is a program, so modules are told by their folders of sources."""
    found = {match[1] or "" for path in tree.files if path.endswith(SOURCES) and (match := _MODULE.match(path))}
    return sorted(found - {"buildSrc"}) or [""]
