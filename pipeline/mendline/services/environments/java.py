"""Planning a Java project's environment: Maven's or Gradle's downloads, and the base's compiled classes."""

import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace

from mendline.services.environments.planner import Failure, Planner, Source
from mendline.services.runners.commands import parse_command
from mendline.services.runners.java import gradle, maven
from mendline.services.runners.java.pom import Module, source_digests
from mendline.services.runners.java.project import is_disposable
from mendline.services.runners.java.runner import GET_JDK, MAVEN_OPTIONS, NO_WRAPPER, TUNE_JVM, WARM_CLASSES, unfit_jdk
from mendline.values.recipe import BUILD_CACHE, ENVIRONMENT, Recipe, Step, Tool
from mendline.values.tree import Tree

_REPOSITORY = f"{ENVIRONMENT}/repository"
_MAVEN_SCRIPT, _GRADLE_SCRIPT, _WRAPPER_SCRIPT = "fetch-with-maven.sh", "fetch-with-gradle.sh", "try-wrapper.sh"
_UNREACHABLE = re.compile(r"Could not (?:transfer|resolve|find artifact|GET)|could not be resolved|Non-resolvable")
# Java takes the home folder from the user database, which names one that the sandbox does not have.
_START = TUNE_JVM + 'export JAVA_TOOL_OPTIONS="-Duser.home=$HOME $JAVA_TOOL_OPTIONS"\n'
_TRY_WRAPPER = f'sh "$1" --version || {{ command -v "$2" && : > "${NO_WRAPPER}"; }}'
# Surefire downloads its provider for the project's framework only once it has found a test class. So it is given the
# project's classes and a method that none has. If that fails, as when the base does not compile, it is given an empty
# class in place of all sources.
_FETCH_WITH_MAVEN = """\
repository="${{0%/*}}/repository"
has_provider() {{ ls "$repository"/org/apache/maven/surefire/surefire-[jt][ue]*/*/*.jar >/dev/null 2>&1; }}
if ! {{ tool "$@" '-Dtest=*#mendlineRunsNoTest' && has_provider; }}; then
  find . -type f -name '*.java' -path '*src/*' -exec rm -f {{}} +
  for folder in {test_folders}; do
    mkdir -p "$folder" && echo 'public class MendlineEmptyTest {{}}' > "$folder/MendlineEmptyTest.java"
  done
  tool "$@" -Dtest=MendlineEmptyTest {skip_linters} || {otherwise}
  find . -name MendlineEmptyTest.java -exec rm -f {{}} +
fi
# Maven notes which server each file came from, and offline it refuses those of servers that it is not told about.
find "$repository" \\( -name _remote.repositories -o -name '*.lastUpdated' \\) -exec rm -f {{}} +
find "$repository" -name 'maven-metadata-*.xml' ! -name '*-local.xml' \\
  -exec sh -c 'for f; do cp "$f" "${{f%/*}}/maven-metadata-local.xml"; done' sh {{}} +
"""
_FETCH_WITH_GRADLE = """\
allprojects {
    tasks.register('mendlineFetch') { task ->
        def wanted = ~/(?i).*(classpath|annotationProcessor)|jacocoAgent/
        def project = task.project
        task.doLast {
            project.configurations.findAll { it.canBeResolved && it.name ==~ wanted }.each { configuration ->
                def isNeeded = configuration.name ==~ /(testC|c)ompileClasspath|testRuntimeClasspath/
                configuration.incoming.artifactView { lenient(!isNeeded) }.files.files
            }
        }
    }
}
"""


class JavaPlanner(Planner):
    languages = ("Java",)
    builds_first = True

    def plan(self, source: Source) -> Recipe | None:
        if not (words := _command(source)):
            return None
        return _maven_recipe(source, words) if maven.runs_maven_tests(words) else _gradle_recipe(source, words)

    def repair(self, source: Source, recipe: Recipe, failure: Failure) -> Recipe | None:
        """A module that cannot be built need not stop the others' tests. A failed download may work next time."""
        words = _command(source)
        if failure.built or not words or not maven.runs_maven_tests(words) or self.explain(source, recipe, failure):
            return None
        partial = _maven_recipe(source, words, partial=True)
        return partial if partial != recipe and len(maven.modules_of(words, source.tree)) > 1 else None

    def explain(self, source: Source, recipe: Recipe, failure: Failure) -> str | None:
        if remedy := unfit_jdk(failure.output):
            return remedy
        if old := re.search(r"requires Maven version ([\w.]+)|Maven Version: \S+ is not in the (.*)", failure.output):
            return f"This Maven does not fit the project, which asks for {old[1] or old[2]}. {maven.GET_MAVEN}"
        if failure.built or not _UNREACHABLE.search(failure.output):
            return None
        if maven.runs_maven_tests(_command(source) or ("",)):
            return "Maven could not download something. Check the network, and the mirrors in ~/.m2/settings.xml."
        return "Gradle could not download something. Check the network, and the repositories that the build declares."


def _command(source: Source) -> tuple[str, ...] | None:
    """The user's own command where it can be read, since its profiles and goals decide what is downloaded."""
    tree, given = source.tree, parse_command(source.test_cmd or "")
    if given and (maven.runs_maven_tests(given.words) or gradle.runs_gradle_tests(given.words)):
        return tuple(word for word in given.words if word not in ("clean", "-o", "--offline", "-q", "--quiet"))
    if maven.top_pom(tree) and not (gradle.uses_gradle(tree) and "gradle" in (source.test_cmd or "")):
        return maven.default_command(tree)
    return gradle.default_command(tree) if gradle.uses_gradle(tree) else None


def _maven_recipe(source: Source, words: Sequence[str], partial: bool = False) -> Recipe:
    tree, modules = source.tree, maven.modules_of(words, source.tree)
    options = [*(word for word in words[1:] if not word.startswith("-Dtest=")), "--batch-mode", "--fail-at-end"]
    fetch = _FETCH_WITH_MAVEN.format(
        test_folders=shlex.join(module.test_folder for module in modules if module.has_code),
        skip_linters=shlex.join(maven.SKIP_LINTERS),
        otherwise="has_provider || exit" if partial else "exit",
    )
    compiling = ["compile" if maven.runs_maven_tests(("mvn", option)) else option for option in options]
    summary = "Maven downloads the dependencies and plugins that pom.xml declares, and compiles the base."
    recipe = Recipe(
        summary + (" Not every module can be built, so only the others' tests will run." if partial else ""),
        steps=(_step(_MAVEN_SCRIPT, *options, *maven.ALLOW_NO_TESTS, "-DforkCount=0"),),
        files=("pom.xml", "*/pom.xml", ".mvn/*", "mvnw", *(word for word in words if word.endswith(".xml"))),
        variables={
            # MAVEN_OPTS is the user's, for a proxy. Java's own variable also reaches a Maven that a script starts.
            **dict.fromkeys((MAVEN_OPTIONS, "JAVA_TOOL_OPTIONS"), f"-Dmaven.repo.local={_REPOSITORY}"),
            "MAVEN_USER_HOME": f"{ENVIRONMENT}/maven",
        },
        warm=(_warm(_script(words[0], "mvn", _keeping(modules, tree)), *compiling),),
        inputs={_MAVEN_SCRIPT: _script(words[0], "mvn", fetch)},
        discard=tuple(sorted({posixpath.basename(module.target) for module in modules})),
    )
    return _with_tools(recipe, source, words[0], Tool("mvn", maven.GET_MAVEN))


def _keeping(modules: list[Module], tree: Tree) -> str:
    """A script that compiles the base, and moves each module's classes to where the runner looks for them."""
    digests = source_digests(modules, tree)
    targets = {each.target: digests.get(each.folder) for each in modules if is_disposable(each.target, tree)}
    moves = [f'mv {shlex.quote(target)} "${WARM_CLASSES}/{digest}"' for target, digest in targets.items() if digest]
    return "\n".join(['if tool "$@"; then :', *moves, "fi", f"rm -rf -- {shlex.join(targets)}"])


def _gradle_recipe(source: Source, words: Sequence[str]) -> Recipe:
    properties = [word for word in words[1:] if word.startswith(("-P", "-D"))]
    options, outputs = (*properties, *gradle.OPTIONS), shlex.join(gradle.output_folders(source.tree))
    keep = f'tool "$@" && mkdir -p {outputs} && tar -cf "${WARM_CLASSES}/gradle.tar" {outputs}; rm -rf -- {outputs}'
    fetch = ("--init-script", f"{ENVIRONMENT}/fetch.gradle", "mendlineFetch")
    recipe = Recipe(
        "Gradle downloads the dependencies and plugins that the build scripts declare, and compiles the base.",
        steps=(_step(_GRADLE_SCRIPT, *options, *fetch),),
        files=("*.gradle", "*.gradle.kts", "*gradle.properties", "*.lockfile", "gradle/*", "buildSrc/*", "gradlew"),
        variables={"GRADLE_USER_HOME": f"{ENVIRONMENT}/gradle"},
        warm=(_warm(_script(words[0], "gradle", keep), *options, "classes"),),
        inputs={_GRADLE_SCRIPT: _script(words[0], "gradle", 'tool "$@"'), "fetch.gradle": _FETCH_WITH_GRADLE},
        discard=("build", ".gradle"),
    )
    return _with_tools(recipe, source, words[0], Tool("gradle", gradle.GET_GRADLE))


def _is_wrapper(program: str) -> bool:
    return program.endswith(("mvnw", "gradlew"))


def _script(program: str, installed: str, body: str) -> str:
    """A script in which `tool` is the project's wrapper, or the installed program if the wrapper does not work."""
    call = f'{shlex.quote(program)} "$@"'
    if _is_wrapper(program):
        call = f'if [ -e "${NO_WRAPPER}" ]; then {installed} "$@"; else sh {call}; fi'
    return f"{_START}tool() {{ {call}; }}\n{body}"


def _step(script_name: str, *arguments: str) -> Step:
    """The script is a file, so that plans and errors show its name and not its text."""
    return Step(("sh", f"{ENVIRONMENT}/{script_name}", *arguments))


def _warm(script: str, *arguments: str) -> Step:
    """This script differs from base to base, so it cannot be a file of the environment that they share."""
    return Step(("sh", "-c", script, "sh", *arguments, "--offline"), optional=True)


def _with_tools(recipe: Recipe, source: Source, program: str, installed: Tool) -> Recipe:
    """Adds the JDK, which is the one at JAVA_HOME if that is set, and the build tool unless a wrapper brings it."""
    home = None if source.image else os.environ.get("JAVA_HOME")
    tools = [Tool(posixpath.join(home, "bin", name) if home else name, GET_JDK) for name in ("java", "javac")]
    variables = {WARM_CLASSES: BUILD_CACHE, NO_WRAPPER: f"{ENVIRONMENT}/no-wrapper"}
    steps, inputs = recipe.steps, dict(recipe.inputs)
    if _is_wrapper(program):
        steps = (_step(_WRAPPER_SCRIPT, program, installed.program), *steps)
        inputs[_WRAPPER_SCRIPT] = _START + _TRY_WRAPPER
        tools += [installed] if not source.image and shutil.which(installed.program) else []
    else:
        tools.append(replace(installed, program=program))
    variables |= {**recipe.variables, **({"JAVA_HOME": home} if home else {})}
    return replace(recipe, steps=steps, tools=tuple(tools), variables=variables, inputs=inputs)
