"""Nights on which a dependency is to blame. Every package comes from a registry on loopback."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from mendline.values.receipt import FailureKind, Remedy, Verdict
from tests.modes.nightly.shop import Shop, changes, prompts
from tests.registry import serving, uv
from tests.repos import commit, run_git, write_files, write_repo

OLD, NEW = "def rate():\n    return 0.9\n", "def current_rate():\n    return 0.9\n"
BOTH = f"{NEW}\n\nrate = current_rate\n"
PRICES = "import rates\n\n\ndef discount(price):\n    return price * rates.rate()\n"
TEST = """
    import unittest

    from prices import discount


    class DiscountTest(unittest.TestCase):
        def test_discount(self):
            self.assertEqual(discount(10), 9)
"""
PROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.8"\ndependencies = [\n    "{}",\n]\n\n'
PROJECT += "[tool.uv]\npackage = false\n"
ON_BOTH = ("    return price * rates.rate()", "    return price * getattr(rates, 'current_rate', lambda: 0.9)()")
NEW_ONLY = ("    return price * rates.rate()", "    return price * rates.current_rate()")
QUICK = {"effort": "low", "off": ["checks", "review"]}


@pytest.fixture
def registry(monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path) as registry:
        yield registry


def shop_with(folder, files):
    repo = write_repo(folder / "shop", {"prices.py": PRICES, "tests/test_discount.py": TEST, **files})
    return Shop(repo, run_git(repo, "rev-parse", "HEAD"))


def release_rates(registry):
    registry.wheel("rates", "1.1", OLD)
    notes = "## 2.0\n\n- `rate` is now `current_rate`.\n\n## 1.1\n\n- Faster.\n"
    registry.wheel("rates", "2.0", NEW, days_ago=3, notes=notes)


def save_wheels(registry, folder):
    wheels = {path[1:]: page for path, page in registry.pages.items() if path.endswith(".whl")}
    return write_files(folder / "wheels", wheels)


def own_venv(folder, *packages):
    uv(folder, "venv", "--allow-existing", "--python", sys.executable, "env")
    wheels = ("--no-index", "--find-links", "wheels") if (folder / "wheels").exists() else ()
    uv(folder, "pip", "install", "--python", "env", *wheels, *packages)
    return {"python": str(folder / "env/bin/python")}


def apply(shop, receipt):
    subprocess.run(["git", "apply"], cwd=shop.repo, input=receipt.patch, text=True, check=True)
    commit(shop.repo, {})


def found(receipt):
    return [(each.package, each.last_good, each.first_bad) for each in receipt.cause.releases]


def test_an_upgrade_gets_a_bound_then_a_forward_fix_and_the_bound_is_lifted(registry, tmp_path, monkeypatch):
    """The releases lie in a folder that only pip's settings name."""
    release_rates(registry)
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", f"{registry.address}/empty")
    monkeypatch.setenv("PIP_FIND_LINKS", str(save_wheels(registry, tmp_path)))
    shop = shop_with(tmp_path, {"requirements.txt": "rates >= 1.0  # for discounts\n"})
    settings = own_venv(tmp_path, "rates==1.1")
    assert shop.night(settings=settings).receipts == []
    own_venv(tmp_path, "rates==2.0")

    night = shop.night(settings=settings, strict=True)
    [bound] = night.receipts
    assert (found(bound), bound.cause.kind) == ([("rates", "1.1", "2.0")], FailureKind.ENVIRONMENTAL)
    assert (bound.verdict, bound.cause.remedy, night.exit_code) == (Verdict.PLAUSIBLE, Remedy.BOUND, 0)
    assert changes(bound.patch)[1] == "+rates >= 1.0, < 2.0  # for discounts"
    assert "has no attribute 'rate'" in (night.folder / bound.task_id / "receipt.md").read_text()
    assert list(tmp_path.glob("env/lib/*/site-packages/rates-2.0.dist-info"))

    registry.asked.clear()
    [again] = shop.night(settings=settings).receipts
    assert (again.task_id, again.cause.earlier_verdict, registry.asked) == (bound.task_id, Verdict.PLAUSIBLE, [])

    night = shop.night(settings={**settings, "model": shop.replies(ON_BOTH), **QUICK})
    [fix] = night.receipts
    assert (fix.cause.remedy, fix.changed) == (Remedy.FORWARD_FIX, ("prices.py",))
    assert fix.cause.releases[0].fix_works_on_both and "both rates 1.1 and 2.0" in fix.summary
    asked = prompts(night)
    assert "-def rate():" in asked and "`rate` is now `current_rate`" in asked and "Faster" not in asked

    apply(shop, bound)
    own_venv(tmp_path, "rates==1.1")
    assert shop.night(settings=settings).receipts == []
    registry.wheel("rates", "2.2", BOTH)
    save_wheels(registry, tmp_path)
    night = shop.night(settings=settings)
    [lift] = night.receipts
    assert changes(lift.patch)[1] == "+rates >= 1.0  # for discounts"
    assert (lift.verdict, night.exit_code, json.loads(night.as_json())["green"]) == (Verdict.PLAUSIBLE, 0, True)


def test_with_no_green_night_a_release_that_keeps_the_runner_from_starting_is_found_by_date(registry, tmp_path):
    registry.wheel("rates", "1.1", OLD)
    registry.wheel("rates", "2.0", OLD, days_ago=2, files={"plugin.pth": "import sys; sys.modules['unittest'] = None"})
    python = "{}.{}".format(*sys.version_info)
    shop = shop_with(tmp_path, {"pyproject.toml": PROJECT.format("rates"), ".python-version": python})
    night = shop.night(settings={"python": None})
    [receipt] = night.receipts
    assert (found(receipt), receipt.verdict, night.exit_code) == ([("rates", "1.1", "2.0")], Verdict.PLAUSIBLE, 0)
    assert changes(receipt.patch)[1] == '+    "rates<2.0",'


def test_a_release_whose_own_requirement_has_left_the_index_is_not_blamed(registry, tmp_path):
    release_rates(registry)
    registry.wheel("rates", "1.5", f"import gone\n\n\n{OLD}", requires=["gone"])
    shop = shop_with(tmp_path, {"requirements.txt": "rates\n"})
    settings = own_venv(tmp_path, "rates==1.1")
    shop.night(settings=settings)
    [receipt] = shop.night(settings=own_venv(tmp_path, "rates==2.0")).receipts
    assert (found(receipt), receipt.cause.releases[0].untested) == ([("rates", "1.1", "2.0")], ("1.5",))


def test_a_locked_project_learns_of_a_break_and_a_commit_that_bumps_the_lock_is_blamed(registry, tmp_path):
    release_rates(registry)
    shop = shop_with(tmp_path, {"pyproject.toml": PROJECT.format("rates>=1.0")})
    uv(shop.repo, "lock", "--python", sys.executable, "--upgrade-package", "rates==1.1")
    green = commit(shop.repo, {})
    asking = {**own_venv(tmp_path, "rates==1.1"), "model": shop.replies(NEW_ONLY), **QUICK}
    [fix] = shop.night(settings=asking, upgrade=True).receipts
    assert (found(fix), fix.cause.releases[0].fix_works_on_both) == ([("rates", "1.1", "2.0")], False)
    assert (fix.verdict, fix.changed) == (Verdict.PLAUSIBLE, ("prices.py", "pyproject.toml", "uv.lock"))
    assert {'+    "rates>=2.0",', '+version = "2.0"'} <= set(changes(fix.patch))

    uv(shop.repo, "lock", "--python", sys.executable, "--upgrade")
    bump = commit(shop.repo, {}, "Bump rates")
    [receipt] = shop.night(settings=own_venv(tmp_path, "rates==2.0"), good=green).receipts
    assert (receipt.cause.kind, receipt.cause.culprit, found(receipt)) == ("real", bump, [("rates", "1.1", "2.0")])
    assert receipt.verdict is Verdict.PLAUSIBLE
    assert {'+    "rates>=1.0,<2.0",', '+version = "1.1"'} <= set(changes(receipt.patch))


def test_a_release_that_the_index_lacks_is_red_and_says_so_and_still_goes_to_the_model(registry, tmp_path):
    release_rates(registry)
    shop = shop_with(tmp_path, {"requirements.txt": "rates\n"})
    settings = own_venv(tmp_path, "rates==1.1")
    shop.night(settings=settings)
    own_venv(tmp_path, "rates==2.0")
    registry.pages.clear()
    quiet = shop.night(settings=settings)
    [receipt] = quiet.receipts
    assert (receipt.verdict, receipt.cause.changed_packages) == (Verdict.SKIPPED, ("rates 1.1 -> 2.0",))
    assert "could not be installed" in receipt.summary and "--strict" in quiet.headline
    assert (quiet.exit_code, replace(quiet, strict=True).exit_code) == (0, 1)
    asking = {**settings, "no_setup": True, "model": shop.replies(NEW_ONLY), **QUICK}
    assert shop.night(settings=asking, strict=True).exit_code == 0


@pytest.mark.skipif(not shutil.which("npm"), reason="Node is not installed")
def test_a_transitive_npm_package_is_overridden_and_the_lock_follows(registry, tmp_path):
    registry.tarball("rates", "1.0.0", 'module.exports = require("tax");', {"tax": "^1.0.0"})
    registry.tarball("tax", "1.0.0", "exports.rate = 0.9;")
    manifest = {"name": "shop", "scripts": {"test": "node --test"}, "dependencies": {"rates": "^1.0.0"}}
    test = 'require("node:test")("rate", () => require("assert").equal(require("rates").rate, 0.9));\n'
    repo = write_repo(tmp_path / "shop", {"package.json": json.dumps(manifest, indent=2), "test/rate.test.js": test})
    subprocess.run(["npm", "install", "--package-lock-only", "--no-audit"], cwd=repo, check=True, capture_output=True)
    shop = Shop(repo, commit(repo, {}))
    registry.tarball("tax", "1.1.0", "exports.rate = 1;", days_ago=1)
    [receipt] = shop.night(settings={"python": None, "runner": "auto"}, upgrade=True).receipts
    assert (found(receipt), receipt.verdict) == ([("tax", "1.0.0", "1.1.0")], Verdict.PLAUSIBLE)
    apply(shop, receipt)
    assert json.loads((repo / "package.json").read_text())["overrides"] == {"tax": "<1.1.0"}
    assert json.loads((repo / "package-lock.json").read_text())["packages"]["node_modules/tax"]["version"] == "1.0.0"
