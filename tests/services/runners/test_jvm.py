"""What the Java runners and their planner decide without starting a JVM."""

import pytest

from mendline.services.environments.java import JavaPlanner
from mendline.services.environments.planner import Failure, Source
from mendline.services.git.snapshot import snapshot
from mendline.services.runners.java.pom import read_modules, source_digests
from mendline.services.runners.registry import choose_runner
from mendline.services.runners.runner import Cause, Project, TestSelection
from mendline.services.sandbox.jobs import JobResult
from mendline.values.results import Ending
from tests.repos import write_repo
from tests.services.runners.executors import outcomes, with_files
from tests.services.runners.java_projects import APP_TEST, GRADLE, MAVEN, SEALED_TEST, STATS, STATS_TEST

APP = "app/src/main/java/acme/app/App.java"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return snapshot(write_repo(tmp_path_factory.mktemp("jvm") / "repo", MAVEN))


@pytest.fixture(scope="module")
def gradle_tree(tree):
    return with_files(tree.without(["pom.xml", "core/pom.xml", "app/pom.xml"]), GRADLE)


def read(tree, cases="", output="", code=0, targets=None, timed_out=False):
    report = f'\0./core/target/surefire-reports/TEST-x.xml\0<testsuite name="acme.StatsTest">{cases}</testsuite>'
    finished = JobResult(code, output, timed_out, 1, {"reports": report.encode()} if cases else {})
    return choose_runner(Project(tree), None).read(TestSelection(tree, targets), "", finished)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("./mvnw -q -Pfast verify", "maven"),
        ("TZ=UTC /opt/maven/bin/mvn clean test", "maven"),
        ("./gradlew :core:test", "gradle"),
        ("mvn exec:java", "command"),
        ("cd core && mvn test", "command"),
    ],
)
def test_a_test_command_picks_its_runner(tree, command, name):
    assert choose_runner(Project(tree), command).name == name


def test_the_wrapper_and_a_pom_below_the_root_are_found(tree, gradle_tree):
    assert choose_runner(Project(with_files(tree, {"mvnw": ""})), None).command == "./mvnw test"
    assert choose_runner(Project(tree.without(["pom.xml", "app"])), None).command == "mvn -f core/pom.xml test"
    assert choose_runner(Project(gradle_tree), None).command == "gradle test"


def test_surefires_includes_and_excludes_decide_the_test_files(tree):
    plugin = """<build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId><configuration>
        <includes><include>**/*Test.java</include><include>acme/**/*Check.java</include></includes>
        <excludes><exclude>**/Sealed*</exclude></excludes></configuration></plugin></plugins></build></project>"""
    check = "core/src/test/java/acme/deep/SizeCheck.java"
    files = {"pom.xml": MAVEN["pom.xml"].replace("</project>", plugin), check: "", "core/src/test/java/Data.java": ""}
    changed = with_files(tree, files)
    assert choose_runner(Project(changed), None).test_files(changed) == (APP_TEST, STATS_TEST, check)


@pytest.mark.parametrize("without", [[], [APP_TEST]])
def test_the_model_is_told_the_file_package_class_and_framework(tree, gradle_tree, without):
    for each in (tree.without(without), gradle_tree.without(without)):
        runner = choose_runner(Project(each), None)
        path = runner.new_test_path("bug_1f_reproduce_0", None, APP, each)
        assert path == "app/src/test/java/acme/app/Bug1FReproduce0Test.java"
        for told in (path, "`package acme.app;`", "`public class Bug1FReproduce0Test`", "JUnit 4"):
            assert told in runner.instructions(path, each)
        assert "JUnit 5" in runner.style(runner.new_test_path("bug", STATS_TEST, STATS, each))


def test_a_module_is_warm_until_it_or_what_it_depends_on_changes(tree):
    def stale(changed):
        before, after = (source_digests(read_modules(each), each) for each in (tree, changed))
        return {module for module in before if before[module] != after[module]}

    assert stale(tree.without([SEALED_TEST])) == set()
    assert stale(with_files(tree, {APP: "changed"})) == {"app"}
    assert stale(tree.without([STATS])) == stale(with_files(tree, {"lombok.config": ""})) == {"core", "app"}


def test_each_way_of_naming_a_case_gives_one_id(tree):
    cases = """
        <testcase classname="acme.StatsTest" name="even(int)[1]"/>
        <testcase classname="acme.StatsTest" name="odd{int, String[]}[1]"/>
        <testcase classname="acme.StatsTest$Zero" name="halves()"/>
        <testcase classname="acme.StatsTest" name="[1] 2"/>
        <testcase classname="acme.StatsTest" name="[1] 2"><failure type="a.B">a.B: \x1b</failure></testcase>
        <testcase classname="acme.SealedTest" name=""><error type="a.B">in set-up</error></testcase>"""
    assert outcomes(read(tree, cases), f"{STATS_TEST}::") == {
        "even[1]": "passed",
        "odd[1]": "passed",
        "Zero::halves": "passed",
        "[1] 2": "passed",
        "[1] 2[2]": "failed",
        SEALED_TEST: "error",
    }


@pytest.mark.parametrize(
    ("more", "output", "code"),
    [
        ("", "[ERROR] The forked VM terminated without properly saying goodbye.\n[INFO] BUILD SUCCESS", 0),
        ("", "[ERROR] Failed to execute goal org.jacoco:check on project app: Coverage is too low", 1),
        ("<testcase", "", 0),
    ],
)
def test_a_run_that_broke_down_is_not_green(tree, more, output, code):
    run = read(tree, f'<testcase classname="acme.StatsTest" name="halves"/>{more}', output, code)
    assert (run.ending, run.outcome("."), run.exit_code) == (Ending.CRASHED, "error", 1)


def test_printed_text_is_no_result_and_a_hang_is_its_files(tree):
    assert not read(tree, output="[INFO] Tests run: 3, Failures: 0\n[INFO] BUILD SUCCESS").results
    assert outcomes(read(tree, targets=[APP_TEST], code=137, timed_out=True)) == {APP_TEST: "timed_out"}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("cannot find symbol\n  symbol:   method third(int)\n  location: class acme.Stats", Cause.MISSING_NAME),
        ("cannot find symbol\n  symbol:   class List\n  location: class acme.StatsTest", Cause.INVALID_CODE),
        ("package org.mockito does not exist", Cause.MISSING_MODULE),
        ("';' expected", Cause.INVALID_CODE),
    ],
)
@pytest.mark.parametrize("form", ["[ERROR] /work/{}:[3,9] {}\n", "/work/{}:3: error: {}\n"])
def test_compile_errors_are_told_apart(tree, message, cause, form):
    [failure] = read(tree, output=form.format(STATS_TEST, message), code=1, targets=[STATS_TEST]).results
    assert (failure.id, failure.outcome) == (STATS_TEST, "error")
    assert choose_runner(Project(tree), None).symptom(failure).cause is cause


@pytest.mark.parametrize(
    ("output", "advice"),
    [
        ("error: release version 21 not supported", "Install JDK 21"),
        ("Source option 5 is no longer supported. Use 7 or later.", "Install JDK 8"),
        ("(class file version 65.0), this version of the Java Runtime only", "Install JDK 21"),
        ("No compiler is provided in this environment.", "apt install default-jdk"),
        ("The plugin a:b:1 requires Maven version 3.9.6", "3.9.6"),
        ("Could not transfer artifact a:b:1", "settings.xml"),
    ],
)
def test_a_failed_build_names_what_to_get(tree, output, advice):
    planner, source, failure = JavaPlanner(), Source(tree), Failure(False, output)
    recipe = planner.plan(source)
    assert advice in planner.explain(source, recipe, failure)
    assert planner.repair(source, recipe, failure) is None


def test_a_module_that_cannot_be_built_is_left_out_once(tree):
    planner, source, failure = JavaPlanner(), Source(tree), Failure(False, "Failed to execute goal a:b on project app")
    partial = planner.repair(source, planner.plan(source), failure)
    assert "Not every module" in partial.summary
    assert planner.repair(source, partial, failure) is None
