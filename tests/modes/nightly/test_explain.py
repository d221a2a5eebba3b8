import pytest

from mendline.values.errors import UsageError
from mendline.values.receipt import FailureKind, Verdict
from tests.modes.nightly.shop import DISCOUNT_TESTS, Shop
from tests.repos import commit, run_git, write_files, write_repo

# The sandbox gives each further attempt another hash seed, and is otherwise the same every time.
FLAKY = "import os\n\n\ndef test_luck():\n    assert int(os.environ['PYTHONHASHSEED']) % 2\n"


def test_a_culprit_is_found_on_a_side_branch_past_a_commit_that_cannot_run(shop):
    run_git(shop.repo, "checkout", "-qb", "side")
    shop.edit(("def label():", "def label(:"))
    shop.edit(("def label(:", "def label():"))
    culprit = shop.edit(("0.9", "0.8"))
    run_git(shop.repo, "checkout", "-q", "main")
    commit(shop.repo, {"NOTES": "Meanwhile.\n"})
    run_git(shop.repo, "merge", "-q", "--no-edit", "side")
    [receipt] = shop.night(good=shop.start).receipts
    assert (receipt.cause.culprit, receipt.verdict) == (culprit, Verdict.PLAUSIBLE)


def test_a_test_that_is_newer_than_the_bug_leads_to_the_bug(shop):
    commit(shop.repo, {"tests/test_discount.py": None})
    culprit = shop.edit(("0.9", "0.8"))
    commit(shop.repo, {"tests/test_discount.py": DISCOUNT_TESTS})
    [receipt] = shop.night().receipts
    assert (receipt.cause.culprit, receipt.verdict) == (culprit, Verdict.PLAUSIBLE)


def test_a_product_module_that_is_named_like_a_test_stays_as_each_commit_has_it(shop):
    predicates = {"lib/__init__.py": "from lib import tests\n", "lib/tests.py": "", "tests/test_discount.py": None}
    good = commit(shop.repo, predicates)
    culprit = shop.edit(("0.9", "0.8"))
    commit(shop.repo, {"lib/tests.py": "from lib.words import ODD\n", "lib/words.py": "ODD = 'odd'\n"})
    commit(shop.repo, {"tests/test_discount.py": f"import lib\n{DISCOUNT_TESTS}"})
    [receipt] = shop.night(good=good).receipts
    assert receipt.cause.culprit == culprit


def test_a_test_that_never_passed_is_traced_to_its_commit_and_gets_no_patch(shop):
    added = commit(shop.repo, {"tests/test_wish.py": DISCOUNT_TESTS.replace("== 9", "== 5")})
    night = shop.night(good=shop.start)
    [receipt] = night.receipts
    assert (receipt.cause.culprit, receipt.verdict, night.exit_code) == (added, Verdict.NO_PATCH, 1)
    assert "fails from the start" in receipt.cause.explanation and "--model" in receipt.summary


def test_a_shallow_clone_is_told_how_to_deepen(shop, tmp_path):
    shop.edit(("0.9", "0.8"))
    shop.pad(2)
    clone = Shop(tmp_path / "other" / "clone", shop.start)
    run_git(tmp_path, "clone", "-q", "--depth=2", shop.repo.as_uri(), str(clone.repo))
    [receipt] = clone.night().receipts
    assert receipt.cause.culprit is None and "git fetch --unshallow" in receipt.cause.explanation
    with pytest.raises(UsageError, match="git fetch --unshallow"):
        clone.night(good=shop.start)


def test_a_commit_that_only_moves_a_submodule_is_the_culprit(shop, tmp_path):
    library = write_repo(tmp_path / "library", {"rates.py": "RATE = 0.9\n"})
    run_git(shop.repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "vendored")
    green = shop.edit(("0.9", "RATE"), ("def total", "from vendored.rates import RATE\n\n\ndef total"))
    commit(shop.repo / "vendored", {"rates.py": "RATE = 0.75\n"})
    bump = commit(shop.repo, {}, "Bump the library")
    shop.pad(2)
    [receipt] = shop.night(good=green).receipts
    assert (receipt.cause.kind, receipt.cause.culprit, receipt.cause.submodules) == ("real", bump, ("vendored",))
    assert "moves the submodule vendored" in receipt.cause.explanation
    assert (receipt.verdict, receipt.changed) == (Verdict.PLAUSIBLE, ("vendored/rates.py",))


@pytest.mark.parametrize("mode", [0o644, 0o755])
def test_a_commit_that_only_changes_a_mode_is_the_culprit(shop, mode):
    test = f"import os\n\n\ndef test_mode():\n    assert os.access('run.sh', os.X_OK) == {mode == 0o644}\n"
    script = write_files(shop.repo, {"run.sh": "true\n", "tests/test_mode.py": test}) / "run.sh"
    script.chmod(mode ^ 0o111)
    green = commit(shop.repo, {})
    script.chmod(mode)
    culprit = commit(shop.repo, {})
    shop.pad(1)
    [receipt] = shop.night(good=green).receipts
    assert (receipt.cause.culprit, receipt.verdict) == (culprit, Verdict.PLAUSIBLE)
    assert "mode of run.sh" in receipt.cause.explanation and f"old mode 100{mode:o}" in receipt.patch


def test_flaky_and_order_dependent_tests_are_reported_with_evidence_and_remembered(shop):
    polluter = "import prices\n\n\ndef test_pollutes():\n    prices.dirty = True\n"
    victim = "import prices\n\n\ndef test_clean():\n    assert not hasattr(prices, 'dirty')\n"
    commit(shop.repo, {"tests/test_luck.py": FLAKY, "tests/test_a.py": polluter, "tests/test_z.py": victim})
    night = shop.night()
    flaky, ordered = night.receipts
    assert (flaky.verdict, flaky.cause.kind) == (Verdict.SKIPPED, FailureKind.FLAKY)
    assert "failed in 2 of 4 runs" in flaky.summary
    assert (ordered.verdict, ordered.cause.kind) == (Verdict.SKIPPED, FailureKind.ORDER_DEPENDENT)
    assert ordered.summary.endswith("with tests/test_a.py.")
    assert night.exit_code == 0

    again = shop.night()
    assert "earlier night" in again.receipts[0].summary and again.receipts[1].summary == ordered.summary
    assert not list(again.folder.glob("survey/**/*suite-again*"))


def test_a_bug_in_an_extension_is_not_put_down_to_the_environment(shop):
    test = "import fast\n\n\ndef test_rate():\n    assert fast.RATE == 1\n"
    green = commit(shop.repo, {".gitignore": "fast.py\n", "fast.c": "int rate = 1;\n", "tests/test_fast.py": test})
    commit(shop.repo, {"fast.c": "int rate = 2;\n"})
    (shop.repo / "fast.py").write_text("RATE = 2\n")  # stands for today's build, which git ignores
    night = shop.night(good=green)
    [receipt] = night.receipts
    assert (receipt.cause.kind, receipt.cause.culprit, night.exit_code) == (FailureKind.REAL, None, 1)
    assert "fast.c" in receipt.cause.explanation
