"""The search for a release, in a made-up index where a build costs nothing."""

import math
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

from mendline.modes.nightly.bounds import _loosest
from mendline.modes.nightly.failures import Rerunner
from mendline.modes.nightly.releases import ReleaseSearch, Trial
from mendline.modes.nightly.scratch import why_not_built
from mendline.services.dependencies.ecosystem import Package, Wanted
from mendline.values.recipe import BuildError
from mendline.values.results import Outcome, TestResult, TestRun

FAILURE = TestResult("test_a.py::test_a", Outcome.FAILED, exception="TypeError")


class MadeUpSearch(ReleaseSearch):
    """Each package has had a release every 100 days, from 1 to `newest`. `error` says what some versions raise."""

    def __init__(self, names, newest, error, dated=True, brings=lambda versions: {}):
        packages = {name: Package(str(newest), requires=names[1:] if name == names[0] else ()) for name in names}
        ecosystem = SimpleNamespace(packages=packages, direct=names[:1])
        rerunner = Rerunner(SimpleNamespace(trace=SimpleNamespace(note=lambda message: None)), ())
        super().__init__(SimpleNamespace(ecosystem=ecosystem), rerunner, [FAILURE])
        self.installed = dict.fromkeys(names, str(newest))
        self.newest, self.error, self.dated, self.brings, self.builds = newest, error, dated, brings, 0

    def releases(self, package, oldest):
        return [str(number) for number in range(1, self.newest + 1)]

    def _attempt(self, wanted, label):
        self.builds += 1
        versions = {name: int(version) for name, version in {**wanted.preferred, **wanted.chosen}.items()}
        if wanted.as_of:
            number = self.newest - (datetime.now(UTC) - wanted.as_of).days // 100
            if number < 1 or not self.dated:
                return None
            versions = dict.fromkeys(self.installed, number)
        versions |= self.brings(versions)
        error = self.error(SimpleNamespace(**versions))
        result = TestResult(FAILURE.id, Outcome.FAILED if error else Outcome.PASSED, exception=error or None)
        return Trial(None, {name: str(number) for name, number in versions.items()}, TestRun((result,)))

    def from_the_first(self):
        return self.trace(self.attempt(Wanted(dict.fromkeys(self.installed, "1")), ""))


def found(breakage):
    return [(each.package, each.last_good, each.first_bad) for each in breakage.releases]


def test_builds_grow_with_the_logarithm_of_packages_and_releases():
    search = MadeUpSearch([f"p{number:02}" for number in range(64)], 256, lambda v: v.p41 >= 77 and "TypeError")
    assert found(search.from_the_first()) == [("p41", "76", "77")]
    assert search.builds <= math.log2(64) + math.log2(256) + 3


def test_a_pair_is_named_with_what_brings_it():
    search = MadeUpSearch(["rates", "other", "tax"], 9, lambda v: v.rates >= 4 and v.tax >= 7 and "TypeError")
    breakage = search.from_the_first()
    assert found(breakage) == [("rates", "3", "4"), ("tax", "6", "7")]
    assert (breakage.releases[1].required_by, breakage.releases[1].together_with) == (("rates",), ("rates",))


def test_a_release_is_not_blamed_for_the_package_that_it_brings_along():
    def brings(versions):
        return {"tax": 9} if versions["rates"] >= 5 else {}

    search = MadeUpSearch(["rates", "tax"], 9, lambda v: v.tax >= 3 and "TypeError", brings=brings)
    assert found(search.from_the_first()) == [("tax", "2", "3")]


def test_the_green_days_are_found_behind_an_earlier_break_of_another_kind():
    def error(versions):
        return (
            "TypeError" if versions.rates > 22 else "KeyError" if versions.rates > 9 else versions.rates < 7 and "Old"
        )

    assert MadeUpSearch(["rates"], 30, error).back_in_time().versions["rates"] in ("7", "8", "9")


def test_a_test_that_fails_the_same_way_on_every_day_costs_few_builds():
    search = MadeUpSearch(["rates"], 99, lambda versions: "TypeError")
    assert (search.back_in_time(), search.builds) == (None, 6)


def test_with_no_dates_the_package_goes_back_release_by_release():
    search = MadeUpSearch(["rates"], 20, lambda v: v.rates >= 15 and "TypeError", dated=False)
    assert search.back_in_time() is None
    assert found(search.trace(search.back_by_release())) == [("rates", "14", "15")]


def test_only_the_bad_releases_are_left_out_when_a_later_one_works_again():
    search = MadeUpSearch(["rates"], 9, lambda v: v.rates in (4, 5) and "TypeError")
    search.installed = {"rates": "4"}
    breakage = search.from_the_first()
    release, bound = _loosest(breakage.releases[0], breakage, search, search.installed)
    assert (str(bound), release.fixed_in) == ("rates!=4,!=5", "6")


def test_a_file_that_was_skipped_or_empty_and_now_cannot_be_imported_goes_with_the_release():
    class WithOptionalFiles(MadeUpSearch):
        def _attempt(self, wanted, label):
            trial = super()._attempt(wanted, label)
            optional = TestResult("optional.py", Outcome.ERROR if trial.run.failures else Outcome.SKIPPED)
            results = (*trial.run.results, optional, TestResult("lacks_a_package.py", Outcome.SKIPPED))
            empty = [TestResult("empty.py", Outcome.ERROR)] if trial.run.failures else []
            return replace(trial, run=TestRun((*results, *empty)))

    search = WithOptionalFiles(["rates"], 2, lambda v: v.rates == 2 and "TypeError")
    assert search.from_the_first().skipped == ("empty.py", "optional.py")


def test_a_failed_build_is_told_by_its_cause_and_not_by_the_installers_hints():
    output = "No solution: rates needs gone\n\n" + "hint: Try another index.\n" * 5
    assert why_not_built(BuildError("sh failed", output=output)) == "No solution: rates needs gone."
