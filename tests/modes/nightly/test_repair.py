import math

from mendline.values.receipt import FailureKind, SuiteExtent, Verdict
from tests.modes.nightly.shop import BUG, LABEL_TESTS, PRICES, changes, prompts
from tests.repos import commit, run_git, write_files

FORWARD = ("    return sum(prices[1:])", "    return sum(list(prices))")


def test_history_alone_gives_an_accepted_fix_that_keeps_the_wanted_change(shop):
    shop.pad(5)
    culprit = shop.break_total()
    shop.edit(("def total(prices):\n", '# Prices.\n\n\ndef total(prices):\n    """Add them up."""\n'))
    shop.pad(5)
    before = {file: file.read_bytes() for file in shop.repo.rglob("*") if file.is_file()}
    night = shop.night(good=shop.start)
    [receipt] = night.receipts
    assert (receipt.verdict, night.exit_code, receipt.cost.calls) == (Verdict.ACCEPTED, 0, 0)
    assert changes(receipt.patch) == ["-    return sum(prices[1:])", "+    return sum(prices)"]
    assert receipt.cause.culprit == culprit
    assert receipt.cause.bisect_runs <= math.ceil(math.log2(12))
    assert changes(receipt.cause.hunks) == ["-    return sum(prices)", "+    return sum(prices[1:])"]
    assert "undoes 1 of the 2 code hunks" in receipt.summary
    assert receipt.suite.extent is SuiteExtent.WHOLE
    assert before == {file: file.read_bytes() for file in shop.repo.rglob("*") if file.is_file()}


def test_a_forward_fix_wins_and_nothing_before_the_freeze_sees_the_sealed_test(shop):
    shop.break_total("Rename the label\n\nSee test_zebra.")
    night = shop.night(settings={"model": shop.replies(FORWARD)})
    [receipt] = night.receipts
    assert (receipt.verdict, receipt.winner) == (Verdict.ACCEPTED, "repair-0")
    assert [test.id for test in receipt.acceptance] == ["tests/test_total.py::test_zebra"]
    assert "Rename the label" in prompts(night) and "test_two" in prompts(night)
    undo_logs = [log.read_text() for log in night.folder.glob("red-*/**/*undo*.log")]
    assert undo_logs
    assert not any(secret in text for secret in ("zebra", "[40, 2]") for text in (prompts(night), *undo_logs))


def test_two_causes_are_two_tasks_and_neither_fix_is_blamed_for_the_other(shop):
    first = shop.break_total()
    shop.pad(2)
    second = shop.edit(("0.9", "0.8"))
    shop.pad(1)
    night = shop.night(good=shop.start)
    assert {r.cause.culprit: r.verdict for r in night.receipts} == {first: "accepted", second: "plausible"}
    assert night.exit_code == 0


def test_one_commit_that_breaks_two_things_is_mended_whole(shop):
    write_files(
        shop.repo, {"tests/test_total.py": "import prices\n\n\ndef test_two():\n    assert prices.total([1, 2]) == 3\n"}
    )
    commit(shop.repo, {})
    shop.edit(BUG, ("0.9", "0.8"))
    [receipt] = shop.night().receipts
    assert receipt.verdict is Verdict.PLAUSIBLE
    assert len(changes(receipt.patch)) == 4


def test_a_bug_on_the_line_beside_the_wanted_change_is_undone_alone(shop):
    shop.edit(("    return price * 0.9\n", "    rate = 0.9\n    digits = 2\n    return round(price * rate, digits)\n"))
    own = "from prices import discount\n\n\ndef test_digits():\n    assert str(discount(1 / 7))[::-1].index('.') == 3\n"
    shop.edit(("rate = 0.9", "rate = 0.8"), ("digits = 2", "digits = 3"), also={"tests/test_digits.py": own})
    [receipt] = shop.night().receipts
    assert receipt.verdict is Verdict.PLAUSIBLE
    assert changes(receipt.patch) == ["-    rate = 0.8", "+    rate = 0.9"]


def test_a_change_made_on_purpose_makes_the_old_test_look_outdated(shop):
    shop.edit(('"old"', '"new"'), also={"tests/test_new_label.py": LABEL_TESTS.replace("old", "new")})
    night = shop.night(settings={"allow_tests": True})
    [receipt] = night.receipts
    assert (receipt.verdict, receipt.cause.outdated, night.exit_code) == (Verdict.NEEDS_REVIEW, True, 1)
    assert "outdated" in receipt.summary and "test_new_label.py" in receipt.cause.explanation
    assert receipt.changed == ("prices.py",)


def test_files_that_cannot_be_imported_are_one_cause(shop):
    culprit = shop.edit(("def total", "import prices_helper\n\n\ndef total"))
    [receipt] = shop.night().receipts
    assert (receipt.verdict, receipt.cause.culprit, len(receipt.cause.tests)) == (Verdict.ACCEPTED, culprit, 3)


def test_a_failing_check_is_a_task_of_its_own(shop):
    culprit = shop.edit(("    return sum(prices)", "    print(prices)\n    return sum(prices)"))
    shop.pad(1)
    [receipt] = shop.night(settings={"check": ["! grep -n 'print(' prices.py"]}).receipts
    assert (receipt.verdict, receipt.cause.culprit) == (Verdict.PLAUSIBLE, culprit)
    assert changes(receipt.patch) == ["-    print(prices)"]


def test_uncommitted_changes_can_be_the_culprit(shop):
    write_files(shop.repo, {"prices.py": PRICES.replace("0.9", "0.8")})
    [receipt] = shop.night().receipts
    assert (receipt.verdict, receipt.cause.kind, receipt.cause.culprit) == (Verdict.PLAUSIBLE, FailureKind.REAL, None)
    assert "uncommitted" in receipt.cause.explanation


def test_an_undo_follows_a_file_that_was_renamed_later(shop):
    shop.edit(("0.9", "0.8"))
    run_git(shop.repo, "mv", "prices.py", "pricing.py")
    commit(shop.repo, {"prices.py": "from pricing import discount, label, total\n"})
    [receipt] = shop.night().receipts
    assert (receipt.verdict, receipt.changed) == (Verdict.PLAUSIBLE, ("pricing.py",))


def test_a_scope_that_bars_the_undo_is_named(shop):
    shop.edit(BUG)
    [barred] = shop.night(settings={"allow": ["/lib/"]}).receipts
    assert barred.verdict is Verdict.NO_PATCH
    assert "prices.py is not an allowed path." in barred.summary

    [widened] = shop.night().receipts
    assert "It undoes the only code hunk of" in widened.summary
