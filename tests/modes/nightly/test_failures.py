import json
import sys

import pytest

from mendline.modes.nightly.failures import from_suite
from mendline.values.errors import UsageError
from mendline.values.receipt import FailureKind, Verdict
from mendline.values.results import Ending, Outcome, TestResult, TestRun
from mendline.values.settings import Settings
from tests.command import mendline
from tests.modes.nightly.shop import PYTEST
from tests.repos import commit

HANGS = "import time\n\n\ndef test_hangs():\n    time.sleep(600)\n"


def report(folder, *cases):
    body = "".join(
        f'<testcase classname="{owner}" name="{name}"><failure message="x"/></testcase>' for owner, name in cases
    )
    (folder / "junit.xml").write_text(f"<testsuite>{body}</testsuite>")
    return (folder / "junit.xml",)


def test_a_report_is_confirmed_here_before_anything_is_repaired(shop, tmp_path):
    shop.edit(("0.9", "0.8"))
    cases = [("tests.test_discount", "test_discount"), ("tests.test_label", "test_label"), ("nowhere", "test_it")]
    night = shop.night(junit=report(tmp_path, *cases))
    real, flaky, unknown = night.receipts
    assert (real.verdict, flaky.cause.kind, unknown.verdict) == (Verdict.PLAUSIBLE, FailureKind.FLAKY, Verdict.ERROR)
    assert "nowhere::test_it" in unknown.summary and night.exit_code == 3


def test_bad_input_is_refused_with_its_remedy(shop, tmp_path):
    with pytest.raises(UsageError, match="Give the XML file"):
        shop.night(junit=(tmp_path / "absent.xml",))
    with pytest.raises(UsageError, match="no commit 'nope'"):
        shop.night(good="nope")


def test_a_suite_in_which_no_test_ran_is_not_green(shop, tmp_path):
    assert shop.night(junit=report(tmp_path)).exit_code == 3
    commit(shop.repo, {f"tests/test_{name}.py": "" for name in ("total", "discount", "label")})
    night = shop.night()
    assert night.exit_code == 3 and "ran no test" in night.receipts[0].summary


def test_a_test_that_kills_the_suite_hides_no_failure_behind_it(shop):
    commit(shop.repo, {"tests/test_a.py": "import os\n\n\ndef test_dies():\n    os._exit(0)\n"})
    shop.edit(("0.9", "0.8"))
    night = shop.night(good=shop.start)
    assert {r.cause.tests[0].rpartition("::")[2]: bool(r.patch) for r in night.receipts} == {
        "test_dies": False,
        "test_discount": True,
    }


def test_a_check_that_cannot_run_is_an_error(shop):
    night = shop.night(settings={"check": ["no-such-linter ."]})
    assert night.exit_code == 3 and "no-such-linter" in night.receipts[0].summary


def test_a_command_that_gives_only_an_exit_code_is_bisected_too(shop):
    culprit = shop.edit(("0.9", "0.8"))
    command = "python -c 'import prices; assert prices.discount(10) == 9'"
    [receipt] = shop.night(settings={"runner": "command", "test_cmd": command}).receipts
    assert (receipt.verdict, receipt.cause.culprit) == (Verdict.PLAUSIBLE, culprit)


def test_the_deadline_saves_a_night_that_is_not_green_and_the_command_continues_it(shop, tmp_path, no_plugins):
    commit(shop.repo, {"tests/test_hangs.py": HANGS})

    def run():
        options = ("--repo", shop.repo, "--python", sys.executable, "--json", "--deadline", "1")
        done = mendline("nightly", *options, cwd=tmp_path)
        return done.returncode, json.loads(done.stdout)

    code, night = run()
    [task] = night["tasks"]
    assert (code, night["green"], night["finished"], task["verdict"]) == (1, False, False, "skipped")
    assert "deadline" in task["summary"]
    assert run()[1]["run"] == night["run"]


class SlowLab:
    """A run has time for three tests, and each file has two. The clock is the only thing that is made up."""

    selects, test_command = True, "pytest"

    def __init__(self, hanging=None):
        self.hanging = hanging

    def test_files(self, tree):
        return ("a.py", "b.py", "c.py")

    def run_suite(self, tree, **options):
        return self.run(tree, self.test_files(tree))

    def run(self, tree, files, **options):
        results = []
        for id in (f"{file}::{name}" for file in files for name in ("one", "two")):
            if len(results) == 3 or id == self.hanging:
                return TestRun((*results, TestResult(id, Outcome.TIMED_OUT)), Ending.TIMED_OUT, seconds=9)
            results.append(TestResult(id, Outcome.PASSED))
        return TestRun(tuple(results), seconds=1)


def test_a_suite_that_outlasts_the_limit_goes_on_and_blames_no_test_for_it():
    survey = from_suite(SlowLab(), None, Settings())
    assert (len(survey.results), survey.failures, survey.cut_short) == (6, (), None)


@pytest.mark.parametrize("hanging", ["a.py::one", "b.py::two", "c.py::one"])
def test_a_test_that_hangs_is_a_failure_and_the_other_files_still_run(hanging):
    survey = from_suite(SlowLab(hanging), None, Settings())
    assert [failure.id for failure in survey.failures] == [hanging]
    assert {result.path for result in survey.results} == {"a.py", "b.py", "c.py"}
    assert "Raise --timeout" in survey.cut_short


def test_a_conftest_that_cannot_be_imported_is_traced_and_repaired(shop):
    others = dict.fromkeys(["tests/test_total.py", "tests/test_discount.py"])
    commit(shop.repo, {"tests/conftest.py": "from prices import label\n", **others})
    culprit = shop.edit(("def label():", "def label(:"))
    night = shop.night(settings=PYTEST)
    [receipt] = night.receipts
    assert (night.exit_code, receipt.cause.culprit) == (0, culprit)
