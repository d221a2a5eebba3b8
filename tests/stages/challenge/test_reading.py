import pytest

from mendline.services.runners.python.pytest_runner import PytestRunner
from mendline.services.runners.python.runner import Interpreter
from mendline.stages.challenge.reading import read_review, why_not_counted
from mendline.values.results import Frame, Outcome, TestResult


@pytest.mark.parametrize("label", ["CONCERN:", "- **Concern:**", "**CONCERN**:", "1. CONCERN:", "Concern 2:"])
@pytest.mark.parametrize("concern", ["-1 gives 0.", "`median([])` raises."])
def test_a_concern_is_kept_as_it_was_written(label, concern):
    assert read_review(f"{label} {concern}\n\n**VERDICT:** REFUTED") == (True, (concern,))


@pytest.mark.parametrize(
    "reply",
    [
        "CONCERN:\nVERDICT: REFUTED",
        "CONCERN: None found.\nVERDICT: REFUTED",
        "Concern for style does not count.\nVERDICT: REFUTED",
        "CONCERN: <one sentence>\nVERDICT: REFUTED or STANDS",
        "<think>CONCERN: it may be slow\nVERDICT: REFUTED</think>VERDICT: STANDS",
    ],
)
def test_a_reply_that_names_no_fault_refutes_nothing(reply):
    assert read_review(reply) == (False, ())


def test_the_last_verdict_counts():
    assert read_review("VERDICT: REFUTED\nCONCERN: It is slow.\nVERDICT: STANDS") == (False, ("It is slow.",))


def result(outcome, exception="", *paths):
    return TestResult("t.py::test_a", Outcome(outcome), exception, frames=tuple(Frame(path, 1) for path in paths))


@pytest.mark.parametrize(
    ("before", "after", "counts"),
    [
        (("passed",), ("failed", "NameError", "t.py"), True),
        (("passed",), ("error",), True),
        (("error", "ImportError"), ("passed",), True),
        (("timed_out",), ("passed",), True),
        (("failed",), ("failed", "AssertionError", "t.py"), True),
        (("failed",), ("failed", "KeyError", "t.py", "stats.py"), True),
        (("failed",), ("failed", "KeyError", "t.py"), False),
        (("error",), ("error", "ImportError", "t.py"), False),
        (("passed",), ("timed_out",), True),
        (("failed",), ("timed_out",), False),
        (("timed_out",), ("timed_out",), False),
        (("passed",), ("skipped",), False),
        (("missing",), ("failed", "AssertionError"), False),
    ],
)
def test_only_a_test_that_ran_soundly_on_both_sides_counts(before, after, counts):
    assert (not why_not_counted(result(*before), result(*after), PytestRunner(Interpreter("python")), "")) is counts
