from fnmatch import fnmatch
from pathlib import Path

import pytest

from mendline.services.briefing import from_reply
from mendline.services.models.calls import Finish, Reply
from mendline.services.runners.command_runner import CommandRunner
from mendline.services.runners.python.pytest_runner import PytestRunner
from mendline.services.runners.python.runner import Interpreter
from mendline.services.runners.registry import choose_runner
from mendline.services.runners.runner import Project
from mendline.stages.reproduce.new_tests import judge
from mendline.values.evidence import Reproduction
from mendline.values.results import Frame, Outcome, TestResult, TestRun
from mendline.values.task import Origin
from mendline.values.tree import Tree

EMPTY = Tree(Path("/absent"), "", {})
PYTEST = PytestRunner(Interpreter("python"))
NODE = choose_runner(Project(EMPTY), "node --test")
IN_TEST = (Frame("tests/test_new.py", 3),)
IN_CODE = (*IN_TEST, Frame("stats.py", 9))
NO_MEAN = "cannot import name 'mean' from 'stats'"


def fate(origin, outcome, exception, detail, frames, objective="median is wrong", runner=PYTEST):
    run = TestRun((TestResult("tests/test_new.py::test_a", outcome, exception, detail, frames),))
    return judge(Reproduction("new", origin), run, objective, runner).fate


@pytest.mark.parametrize(
    ("failure", "generated", "given"),
    [
        ((Outcome.FAILED, "AssertionError", "3 != 2.5", IN_TEST), "kept", "kept"),
        ((Outcome.FAILED, "Failed", "raises(match=\"has no attribute 'x'\")", IN_TEST), "kept", "kept"),
        ((Outcome.FAILED, "NameError", "name 'x' is not defined", IN_CODE), "kept", "kept"),
        ((Outcome.TIMED_OUT, "", "", ()), "kept", "kept"),
        ((Outcome.FAILED, "NameError", "name 'medain' is not defined", IN_TEST), "own_mistake", "own_mistake"),
        ((Outcome.ERROR, "ModuleNotFoundError", "No module named 'nose'", IN_TEST), "own_mistake", "own_mistake"),
        ((Outcome.ERROR, "ImportError", NO_MEAN, IN_TEST), "own_mistake", "kept"),
        ((Outcome.ERROR, "KeyError", "'debug'", IN_CODE), "own_mistake", "kept"),
    ],
)
def test_a_users_test_is_trusted_further_than_a_generated_one(failure, generated, given):
    assert (fate(Origin.GENERATED, *failure), fate(Origin.GIVEN, *failure)) == (generated, given)


def test_a_missing_name_is_the_bug_when_the_report_asks_for_it():
    assert fate(Origin.GENERATED, Outcome.ERROR, "ImportError", NO_MEAN, IN_TEST, "Add mean()") == "kept"


@pytest.mark.parametrize(
    ("outcome", "expected"), [(Outcome.PASSED, "passes_on_base"), (Outcome.SKIPPED, "own_mistake")]
)
def test_a_file_with_no_failure_shows_no_bug(outcome, expected):
    assert fate(Origin.GENERATED, outcome, "", "", ()) == expected


CODE = "def test_a():\n    assert False\n"


@pytest.mark.parametrize(
    ("neighbour", "pattern"),
    [
        ("tests/test_stats.py", "tests/test_bug_*_0.py"),
        ("app/tests.py", "app/test_bug_*_0.py"),
        ("tests/unittest_lint.py", "tests/test_bug_*_0.py"),
        ("docs/usage.rst", "docs/test_bug_*_0.py"),
        ("pkg/stats_test.py", "pkg/bug_*_0_test.py"),
        ("src/slug.spec.ts", "src/bug_*_0.spec.ts"),
    ],
)
def test_a_new_file_is_named_so_that_the_runner_finds_it(neighbour, pattern):
    assert fnmatch(CommandRunner("make test").new_test_path("bug_a_0", neighbour, None, None), pattern)


@pytest.mark.parametrize(("runner", "path"), [(PYTEST, "test_bug.py"), (NODE, "bug.test.js")])
def test_a_projects_first_test_is_in_the_runners_language(runner, path):
    assert runner.new_test_path("bug", None, None, EMPTY) == path


@pytest.mark.parametrize("runner", [NODE, CommandRunner("npx jest")])
@pytest.mark.parametrize(("exception", "expected"), [("ReferenceError", "own_mistake"), ("AssertionError", "kept")])
def test_the_runner_knows_its_languages_mistakes(runner, exception, expected):
    assert fate(Origin.GENERATED, Outcome.FAILED, exception, "", IN_TEST, runner=runner) == expected


@pytest.mark.parametrize("text", [CODE, f"Run:\n```sh\npytest\n```\n```python\n{CODE}```".replace("\n", "\r\n")])
def test_the_test_file_is_found_in_a_reply(text):
    assert from_reply("r", Reply(text), "test_a.py", PYTEST).code == CODE


@pytest.mark.parametrize("text", [CODE, f"```python\n{CODE}"])
def test_a_file_that_was_cut_off_is_not_used(text):
    draft = from_reply("r", Reply(text, Finish.CUT_OFF), "test_a.py", PYTEST)

    assert (draft.file, draft.reason) == (None, "the reply was cut off")


@pytest.mark.parametrize(
    "code",
    [
        "#[tokio::test]\nasync fn adds() {}",
        '#[tokio::test(flavor = "multi_thread")]\nasync fn adds() {}',
        "RSpec.describe Cart do\nend",
        "describe 'cart' do\n  it 'adds' do\n  end\nend",
        "TEST(Cart, Adds) {}",
        "TEST_F(CartTest, Adds) {}",
        "it.each([1])('adds', () => {})",
        "class A {\n  @ParameterizedTest\n  void adds() {}\n}",
        "func (s *Suite) TestAdds() {}",
    ],
)
def test_a_test_is_recognised_in_any_framework(code):
    longer = "test -f Makefile && make test\n" * 4
    reply = Reply(f"```sh\n{longer}```\n```\n{code}\n```")
    assert from_reply("r", reply, "path", CommandRunner("make test")).code == f"{code}\n"


def test_the_model_is_told_the_files_name_where_it_can_matter():
    runner = CommandRunner("make test")
    path = runner.new_test_path("bug_0", "src/test/java/TestCart.java", None, None)
    assert "`bug_0Test.java`" in runner.instructions(path, None)
    assert PYTEST.instructions("test_bug.py", None) == PYTEST.style("test_bug.py")
