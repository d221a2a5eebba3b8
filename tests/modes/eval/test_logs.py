import pytest

from mendline.modes.eval.logs import Reading, log_of_parser
from mendline.values.results import Outcome, TestResult, TestRun


def result(id, outcome="passed", *aliases):
    if outcome == "xpassed":
        return TestResult(id, Outcome.PASSED, xpassed=True)
    return TestResult(id, Outcome(outcome), detail="flaky", aliases=aliases)


def outcome(parser, listed, *results):
    return Reading(TestRun(results), log_of_parser(parser)).outcome(listed)


JS = result("src/a.test.ts::Cart::adds tax", "passed", "Cart adds tax", "Cart > adds tax")
JAVA = result("src/test/java/shop/CartTest.java::adds", "passed", "shop.CartTest#adds", "CartTest#adds")


@pytest.mark.parametrize(
    ("parser", "listed", "found"),
    [
        ("pylint", "t.py::a[/m.py]", result("t.py::a[tests/m.py]", "passed", "t.py::a[/testbed/tests/m.py]")),
        ("pytest", "t.py::a[/m.py]", result("t.py::a[/usr/m.py]")),
        ("pylint", "t.py::a[/x/*/m.py]", result("t.py::a[/x/*/m.py]")),
        ("pylint", "t.py::a[//x/m.py]", result("t.py::a[//x/m.py]")),
        ("pytest", "t.py::a[/testbed/m.py]", result("t.py::a[m.py]")),
        ("matplotlib", "t.py::a[1-3]", result("t.py::a[MouseButton.LEFT-MouseButton.RIGHT]")),
        ("sphinx", "t.py::a[x y]", result("t.py::a[x   y]")),
        ("django", "test_a (m.C) ... test_b (m.C)", result("m.py::C::test_b")),
        ("gotest", "TestHalf/rounds_up", result("a_test.go::TestHalf/rounds_up")),
        ("cargo", "cart::tests::adds", result("src/cart.rs::cart::tests::adds")),
        ("jest", "adds tax", JS),
        ("jest_json", "Cart > adds tax", JS),
        ("tap", "Cart adds tax", JS),
        ("vitest", "src/a.test.ts > Cart > adds tax", JS),
        ("vitest", "|unit| src/a.test.ts > Cart > adds tax", JS),
        ("jest", "src/a.test.ts | Cart | adds tax", JS),
        ("maven", "shop.CartTest#adds", JAVA),
        ("maven", "CartTest", JAVA),
        ("gradle_custom", "CartTest > adds()", JAVA),
    ],
)
def test_each_parsers_spelling_finds_its_test_and_no_other(parser, listed, found):
    other = result("other.py::other", "failed")
    assert outcome(parser, listed, found, other) == "passed"
    assert outcome(parser, listed, result("other.py::other")) == "missing"


@pytest.mark.parametrize(
    ("parser", "was", "counts_as"),
    [
        ("pytest", "skipped", "missing"),
        ("pytest", "xpassed", "missing"),
        ("pytest", "xfailed", "xfailed"),
        ("django", "skipped", "skipped"),
        ("django", "xfailed", "missing"),
        ("sympy", "skipped", "missing"),
        ("sympy", "xpassed", "passed"),
        ("cargo", "skipped", "missing"),
        ("gotest", "skipped", "skipped"),
    ],
)
def test_an_outcome_that_the_log_does_not_name_is_missing(parser, was, counts_as):
    assert outcome(parser, "t.py::a", result("t.py::a", was)) == counts_as


@pytest.mark.parametrize("parser", ["pytest", "pytest_v2", "pytest_options"])
@pytest.mark.parametrize(("sibling", "both"), [("skipped", "passed"), ("xpassed", "passed"), ("failed", "failed")])
def test_a_cut_id_stands_for_those_of_its_tests_that_the_log_names(parser, sibling, both):
    pair = result("t.py::a[x y]"), result("t.py::a[x z]", sibling)
    assert outcome(parser, "t.py::a[x", *pair) == outcome(parser, "t.py::a[x", *reversed(pair)) == both


def test_tests_that_share_a_shortened_path_fail_together():
    assert (
        outcome("pylint", "t.py::a[/m.py]", result("t.py::a[/x/m.py]", "failed"), result("t.py::a[/m.py]")) == "failed"
    )


def test_a_class_fails_with_any_of_its_tests_and_passes_despite_a_skip():
    failed, skipped = (result("src/test/java/shop/CartTest.java::b", each) for each in ("failed", "skipped"))
    assert outcome("maven", "CartTest", failed, JAVA) == "failed"
    assert outcome("maven", "CartTest", JAVA, skipped) == "passed"
