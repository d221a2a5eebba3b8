import json
from collections import UserList

from mendline.report.markdown import receipt_markdown
from mendline.services.git.patches import render_diff
from mendline.services.git.snapshot import snapshot
from mendline.services.runners.probes.values import Value
from mendline.services.runners.python.pytest_runner import PytestRunner
from mendline.services.runners.python.runner import Interpreter
from mendline.services.runners.watch import watch_of
from mendline.stages.checks.behaviour import paired_calls, sample_changes
from mendline.stages.checks.hunks import omissions
from mendline.stages.checks.unrun import unrun_lines
from mendline.values.checks import Source
from mendline.values.results import Outcome, TestResult, TestRun, TracedCall
from mendline.values.tree import Blob, FileChange, Patch
from tests.project import Project, checks

STATS = """\
import random


def median(values):
    return sorted(values)[len(values) // 2]


def upper(scores):
    return sorted(scores)[len(scores) // 2]


def total(values):
    return sum(values)


def pick(values):
    return random.random()
"""
FIXED = (
    STATS.replace("    return sorted(values)[len(values) // 2]", "    if not values:\n        raise ValueError\n@")
    .replace("@", "    return sorted(values)[(len(values) - 1) // 2]")
    .replace("return sum(values)", "return sum(values, 0)")
    .replace("def upper", "\n\ndef upper")
    .replace("random.random()", "random.random() / 2")
)


def patch(before, after, path="a.py"):
    return Patch((FileChange(path, Blob(before.encode()), Blob(after.encode())),))


def run(*calls, lines=()):
    return TestRun((TestResult("test_a.py::test", Outcome.PASSED, calls=calls, lines={"a.py": lines}),))


def test_the_receipt_shows_what_the_tests_say_of_a_patch_and_nothing_of_the_sealed_ones(tmp_path):
    loose = checks("median([5, 7]) > 0", "median([1]) == 1", "pick([]) < 1")
    project = Project(tmp_path, {"stats.py": STATS.encode(), "tests/test_stats.py": loose + "    test_3 = test_0\n"})
    fix = render_diff(Patch.onto(snapshot(project.repo), {"stats.py": Blob(FIXED.encode())}))
    receipt = project.fix(
        checks=True,
        patch=[project.file("fix.diff", fix)],
        repro=[project.file("test_bug.py", checks("median([1, 2, 3, 4]) == 2", "total([1]) == 1"))],
        accept=[project.file("test_sealed.py", checks("median([404, 505]) == 404"))],
        off=[],
    )

    found = receipt.checks
    assert receipt.verdict == "accepted"
    assert [(each.call, each.before, each.after, each.source) for each in found.behaviour] == [
        ("median(values=[5, 7])", "7", "5", "existing"),
        ("median(values=[1, 2, 3, 4])", "3", "2", "reproduction"),
    ]
    assert [(each.place, each.code) for each in found.unrun_lines] == [("stats.py:6", "raise ValueError")]
    assert (found.hunks_tried, [each.code for each in found.unneeded_hunks]) == (2, ["return sum(values, 0)"])
    assert [each.symbol for each in found.siblings] == ["upper"]
    assert "404" not in json.dumps(found.model_dump(mode="json"))
    assert "## Changed lines that no test ran\n\n- stats.py:6: `raise ValueError`" in receipt_markdown(receipt)


def test_calls_are_paired_though_the_patch_adds_a_parameter_and_long_results_show_their_difference():
    before = run(
        TracedCall("a.py", 1, "f", (("x", "1"),), "a" * 200 + "old"), TracedCall("a.py", 1, "f", (("x", "2"),), "2")
    )
    after = run(TracedCall("a.py", 3, "f", (("x", "1"), ("strict", "False")), "a" * 200 + "new"))
    [change] = sample_changes([(Source.EXISTING, pair) for pair in paired_calls(before, after)])
    assert (change.call, change.before[-4:], change.after[-4:]) == ("f(x=1)", "aold", "anew")


def test_only_the_tests_own_calls_are_paired_when_the_object_differs():
    before, after = (
        run(*(TracedCall("a.py", 1, f"f{depth}", (("self", f"A({side})"),), side, depth) for depth in (0, 1)))
        for side in ("old", "new")
    )
    assert [(pair.call.function, pair.before) for pair in paired_calls(before, after)] == [("f0", "old")]


def test_a_result_that_only_one_side_changes_later_is_no_change():
    kept, changed = UserList([1]), UserList([1])
    values = Value(kept), Value(changed)
    changed.append(2)
    assert [str(value) for value in values] == ["[1]", "≈UserList(data=[1])"]
    assert paired_calls(*(run(TracedCall("a.py", 1, "f", result=str(value))) for value in values)) == []


def test_a_changed_constant_is_watched_through_its_users():
    code = "LIMIT = 1\nclass A:\n    @property\n    def full(self):\n        return LIMIT\ndef other():\n    pass\n"
    watch = watch_of(patch(code, code.replace("= 1", "= (\n2)")))
    assert watch.functions == (("a.py", "A.full", 3), ("a.py", "A.full", 4))


def test_lines_are_called_unrun_only_when_the_trace_can_tell():
    change = patch("def f(x):\n    pass\n", 'def f(x):\n    """Doc."""\n    if (\n  x):\n        g()\n        h()\n')
    assert [each.place for each in unrun_lines(change, [run(lines=(1, 4))], fixes_a_test=True)] == ["a.py:5-6"]
    assert [each.place for each in unrun_lines(change, [run(lines=(1,))], fixes_a_test=False)] == ["a.py:3-6"]
    assert unrun_lines(change, [run(lines=(1,))], fixes_a_test=True) is None


def test_comments_imports_and_docstrings_are_no_hunks_to_leave_out():
    gap = "a = 0\nb = 0\nc = 0\nd = 0\n"
    before = gap.join(["import a\n", "# one\n", '"""One."""\n', "x = 1\n", "if x:\n    y = 1\n    z = 1\n"])
    after = gap.join(["import a, b\n", "# two\n", '"""Two."""\n', "x = 2\n", "if x:\n    y = 1\nz = 1\n"])
    found = omissions(patch(before, after), PytestRunner(Interpreter("python")))
    assert [each.lines.code for each in found] == ["x = 2", "z = 1"]
    assert omissions(patch(before, before.replace("x = 1", "x = 2")), PytestRunner(Interpreter("python"))) == []
