"""Running tests with Maven, and reading the result of each from Surefire's reports."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from mendline.services.runners.commands import Command
from mendline.services.runners.java.pom import POM, Module, pom_at, read_modules, source_digests
from mendline.services.runners.java.project import SOURCES, TestRoot, classes_in, find_test_roots, is_disposable
from mendline.services.runners.java.results import Report
from mendline.services.runners.java.runner import NO_WRAPPER, TUNE_JVM, WARM_CLASSES, JvmRunner
from mendline.services.runners.runner import Launch, Project, Runner, TestSelection
from mendline.services.sandbox.jobs import JobResult
from mendline.values.layout import within
from mendline.values.results import file_of
from mendline.values.tree import Tree

GET_MAVEN = "Install Maven, such as with `apt install maven`, `brew install maven` or `sdk install maven`."
ALLOW_NO_TESTS = ("-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false")
SKIP_LINTERS = tuple(
    f"-D{name}.skip=true" for name in ("checkstyle", "spotless.check", "rat", "license", "formatter", "fmt", "pmd")
)

_RUNS_TESTS = re.compile(r"test|package|integration-test|verify|install|surefire:test")
_OPTIONS = ("--batch-mode", "--offline", "--fail-at-end", "-Dmaven.test.failure.ignore=true", "-DtrimStackTrace=false")
_CHOOSES_MODULES = ("-pl", "--projects", "-rf", "--resume-from", "-N", "--non-recursive")
_REPORTS = "reports"
_FAILED_GOAL = re.compile(r"^\[ERROR\] Failed to execute goal .*", re.MULTILINE)
# Told to ignore failed tests, Surefire 2 also ignores that their process died, and exits with 0.
_FORK_DIED = re.compile(
    r"^\[ERROR\].*(?:forked VM terminated|There was (?:a timeout|an error in the forked)|Error occurred in starting).*",
    re.MULTILINE,
)
_ADVICE = re.compile(r"^\[ERROR\] (?:To see the full|Re-run Maven|For more information|\[Help|After correcting|\s*at )")
# Reports are gathered while Maven runs too, so that a run which is killed at its time limit keeps those so far.
_SCRIPT = """\
{tune_jvm}
out="$MENDLINE_EXCHANGE/out/{name}"
reports() {{ find . -type f \\( {reports} \\) ! -path '*classes/*' "$@" 2>/dev/null; }}
gather() {{
  reports -exec sh -c 'for f; do printf "\\0%s\\0" "$f"; cat "$f"; done' sh {{}} + > "$out$1"; mv "$out$1" "$out"
}}
warm() {{ [ -n "${warm}" ] && [ -d "${warm}/$1" ] && cp -R "${warm}/$1" "$2"; }}
{prepare}
reports -exec rm -f {{}} +
case "$1" in *mvnw) if [ -e "${no_wrapper}" ]; then shift; set -- mvn "$@"; else set -- sh "$@"; fi ;; esac
(while sleep 5; do gather .part; done) >/dev/null 2>&1 &
"$@"; code=$?
kill $!; gather .all
exit $code
"""


@dataclass(frozen=True)
class MavenRunner(JvmRunner):
    name = "maven"

    @classmethod
    def detect(cls, project: Project) -> Runner | None:
        tree = project.tree
        return cls.of(default_command(tree), (), tree) if cls.may_run(project) and top_pom(tree) else None

    @classmethod
    def from_command(cls, command: Command, project: Project) -> Runner | None:
        return cls.of(command.words, command.env, project.tree) if runs_maven_tests(command.words) else None

    @classmethod
    def of(cls, words: tuple[str, ...], env: tuple[tuple[str, str], ...], tree: Tree) -> "MavenRunner":
        roots: list[TestRoot] = []
        for module in modules_of(words, tree):
            if module.has_code:
                libraries = (each.text for pom in module.poms for each in pom.iterfind(".//{*}dependency/*"))
                roots += find_test_roots(module.folder, module.test_folder, ">".join(f"{x}<" for x in libraries), tree)
        return cls(words, env, tuple(roots))

    @property
    def programs(self) -> tuple[str, ...]:
        return (*super().programs, "mvn")

    def test_files(self, tree: Tree) -> tuple[str, ...]:
        modules = {module.folder: module for module in modules_of(self.words, tree)}
        return tuple(
            path
            for path in sorted(tree.files)
            if path.endswith(SOURCES)
            and (root := self.root_of(path))
            and root.module in modules
            and modules[root.module].runs(path.removeprefix(f"{root.folder}/"))
        )

    def launch(self, selection: TestSelection, key: str) -> Launch:
        """Every `target` folder starts empty, or as the base's if the module's sources are the base's.

        Maven would otherwise keep the classes of deleted and hidden files, and trust modification times.
        """
        tree = selection.tree
        modules = modules_of(self.words, tree)
        digests, prepare = source_digests(modules, tree), []
        for module in modules:
            if is_disposable(module.target, tree):
                prepare.append(f"rm -rf -- {shlex.quote(module.target)}")
                if module.folder in digests:
                    prepare.append(f"warm {digests[module.folder]} {shlex.quote(module.target)}")
        folders = {"surefire-reports", "failsafe-reports", *(name for each in modules for name in each.report_folders)}
        script = _SCRIPT.format(
            tune_jvm=TUNE_JVM,
            name=_REPORTS,
            reports=" -o ".join(f"-path {shlex.quote(f'*/{name}/TEST-*.xml')}" for name in sorted(folders)),
            warm=WARM_CLASSES,
            no_wrapper=NO_WRAPPER,
            prepare="\n".join(prepare),
        )
        # `clean` would only remove the warm classes.
        words = [word for word in self.words if word != "clean"]
        if selection.targets is not None:
            words = [word for word in words if not word.startswith("-Dtest=")]
            words += self._selecting(selection.targets, modules, tree)
        return Launch(("/bin/sh", "-c", script, "sh", *words, *_OPTIONS), env=dict(self.env))

    def _selecting(self, targets: Sequence[str], modules: Sequence[Module], tree: Tree) -> list[str]:
        """Whole classes run, in their own modules. Linters are off, since a new test need not be in their style."""
        files = list(dict.fromkeys(map(file_of, targets)))
        classes = ",".join(name.replace(".", "/") for path in files for name in classes_in(path, tree))
        options = [*ALLOW_NO_TESTS, *SKIP_LINTERS]
        if set(files) != set(self.test_files(tree)):
            options.append(f"-Dtest={classes}")
        homes = {root.module if (root := self.root_of(path)) else None for path in files}
        chosen = [module for module in modules if module.folder in homes and module.always_built]
        if len(chosen) == len(homes) < len(modules) and not any(w.startswith(_CHOOSES_MODULES) for w in self.words):
            top = modules[0].folder or "."
            options += ["-am", "-pl", ",".join(posixpath.relpath(module.folder or ".", top) for module in chosen)]
        return options

    def reports(self, finished: JobResult, tree: Tree) -> Iterator[Report]:
        parts = finished.outputs.get(_REPORTS, b"").split(b"\0")[1:]
        for name, data in sorted(zip(parts[::2], parts[1::2], strict=False)):
            path = name.decode(errors="replace").removeprefix("./")
            homes = (root.module for root in self.roots if within(path, root.module))
            yield Report(max(homes, key=len, default=""), data)

    def breakdown(self, finished: JobResult) -> str | None:
        if died := _FORK_DIED.search(finished.output):
            return died[0]
        goals = _FAILED_GOAL.findall(finished.output)
        if not finished.exit_code or (goals and all("There are test failures" in goal for goal in goals)):
            return None
        lines = finished.output.strip().splitlines()
        errors = [
            line for line in lines if line.startswith("[ERROR] ") and line[8:].strip() and not _ADVICE.match(line)
        ]
        return "\n".join((errors or lines)[-15:]) or f"Maven ended with exit code {finished.exit_code}."


def top_pom(tree: Tree) -> str | None:
    """The POM at the root, or else the only one that lies just below it."""
    below = [path for path in tree.files if path.endswith(f"/{POM}") and path.count("/") == 1]
    return POM if POM in tree.files else below[0] if len(below) == 1 else None


def default_command(tree: Tree) -> tuple[str, ...]:
    top = top_pom(tree) or POM
    return ("./mvnw" if "mvnw" in tree.files else "mvn", *(() if top == POM else ("-f", top)), "test")


def runs_maven_tests(words: Sequence[str]) -> bool:
    return posixpath.basename(words[0]) in ("mvn", "mvnw") and any(map(_RUNS_TESTS.fullmatch, words[1:]))


def modules_of(words: Sequence[str], tree: Tree) -> list[Module]:
    """The modules of the POM that a command names."""
    split = [part for word in words for part in (word.split("=", 1) if word.startswith("--file=") else [word])]
    return read_modules(tree, next((pom_at(b) for a, b in pairwise(split) if a in ("-f", "--file")), POM))
