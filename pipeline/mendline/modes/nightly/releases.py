"""Finds the releases that break tests: from a set of versions with which they pass, to the package, to its release."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import pairwise

from mendline.modes.nightly.causes import Breakage
from mendline.modes.nightly.failures import Rerunner
from mendline.modes.nightly.scratch import Scratch, why_not_built
from mendline.modes.nightly.search import necessary
from mendline.services.dependencies.ecosystem import Ecosystem, Versions, Wanted, brought_by
from mendline.services.dependencies.ranges import order
from mendline.services.git.bisection import CommitResult, bisect_line
from mendline.services.runners.compare import result_for
from mendline.services.runners.executor import TestExecutor
from mendline.values.errors import SetupError, TransientError
from mendline.values.receipt import ReleaseRecord
from mendline.values.results import Ending, Outcome, TestResult, TestRun, describe_failures
from mendline.values.text import plural, some

_DAYS_BACK = (7, 28, 112, 448, 1792, 3584)
_MOST_DATES_BETWEEN = 6
_NARROWEST_GAP = timedelta(60)
_MOST_STEPPED_BACK = 3
_VERSION = re.compile(r"\d[\w.!+-]*")


@dataclass(frozen=True)
class Trial:
    """The tests, run in one scratch environment."""

    executor: TestExecutor
    versions: Versions
    run: TestRun

    def failures(self, expected: Sequence[str]) -> list[TestResult]:
        results = (result_for(test, self.run) for test in expected)
        return [result for result in results if result.outcome is not Outcome.PASSED]


@dataclass
class ReleaseSearch:
    """The search for one group of failures, whose tests run on today's code throughout."""

    scratch: Scratch
    rerunner: Rerunner
    failures: Sequence[TestResult]
    obstacle: str | None = None
    """Why the last environment that could not be built was not."""
    _has_dates: bool = False
    _trials: dict[str, Trial | None] = field(default_factory=dict)
    _releases: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    @property
    def ecosystem(self) -> Ecosystem:
        assert self.scratch.ecosystem
        return self.scratch.ecosystem

    @cached_property
    def installed(self) -> Versions:
        return self.ecosystem.versions(self.rerunner.executor)

    def attempt(self, wanted: Wanted, label: str) -> Trial | None:
        """None if the versions cannot be installed."""
        if repr(wanted) not in self._trials:
            self._trials[repr(wanted)] = self._attempt(wanted, label)
        return self._trials[repr(wanted)]

    def _attempt(self, wanted: Wanted, label: str) -> Trial | None:
        try:
            executor = replace(self.scratch.trial(wanted), timeout=self.rerunner.executor.timeout)
        except TransientError:
            raise
        except SetupError as error:
            self.obstacle = why_not_built(error)
            self.rerunner.executor.trace.note(f"Nothing runs {label}. {self.obstacle}")
            return None
        versions = self.ecosystem.versions(executor)
        if twin := next((each for each in self._trials.values() if each and each.versions == versions), None):
            return twin
        ids = [failure.id for failure in self.failures]
        run = replace(self.rerunner, executor=executor).run(self.scratch.today, ids, f"failures {label}")
        return Trial(executor, versions, run)

    def with_versions(self, versions: Versions) -> Trial | None:
        """A start for the search, if the versions differ from today's and some test passes with them."""
        if all(versions.get(name) == version for name, version in self.installed.items() if name in versions):
            return None
        return _if_green(self.attempt(Wanted(versions), "with the last green versions"))

    def on_day(self, moment: datetime) -> Trial | None:
        return _if_green(self._as_of(moment))

    def back_in_time(self, also: Iterable[datetime] = ()) -> Trial | None:
        """Goes back in growing steps, to the day on which the most tests pass."""
        now = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        trials: dict[datetime, Trial | None] = {}
        for moment in (*also, *(now - timedelta(days) for days in _DAYS_BACK)):
            trials[moment] = trial = self._as_of(moment)
            if trial and _if_green(trial) and not trial.run.failures:
                return trial
            if moment not in also and not trial:
                break
        # A step may have gone past the green days, to releases that are too old, or that break tests in another way.
        for _ in range(_MOST_DATES_BETWEEN):
            if any(map(_if_green, trials.values())) or not (middle := _in_widest_gap(trials)):
                break
            trials[middle] = self._as_of(middle)
        green = filter(None, map(_if_green, trials.values()))
        return max(green, key=lambda trial: len(trial.run.passed), default=None)

    def back_by_release(self) -> Trial | None:
        """For an index that gives no dates: the likeliest packages go back, one at a time, in doubling steps."""
        likely = self._likeliest_first([name for name in self.installed if self._is_named(name)] + self._declared)
        for name in [] if self._has_dates else likely[:_MOST_STEPPED_BACK]:
            older = [each for each in self.releases(name, "0") if order(each) < order(self.installed[name])][::-1]
            steps = dict.fromkeys(min(2**power, len(older)) - 1 for power in range(len(older).bit_length() + 1))
            for version in (older[step] for step in steps if older):
                wanted = Wanted(self.installed, {name: version}, self.installed)
                if trial := _if_green(self.attempt(wanted, f"with {name} {version}")):
                    return trial
        return None

    def trace(self, green: Trial) -> Breakage | None:
        """None if the tests also pass in a scratch environment with today's versions."""
        breakage = Breakage(green.versions, tuple(sorted(green.run.passed)))
        culprits = self.culprits(breakage, self.installed)
        # A scratch environment may skip a test for want of a package, so another one must show it failing.
        failed = {each.id for trial in self._trials.values() if trial for each in trial.run.failures}
        idle = (Outcome.SKIPPED, Outcome.MISSING) if green.run.ending is Ending.COMPLETE else (Outcome.SKIPPED,)
        skipped = (id for id in sorted(failed) if result_for(id, green.run).outcome in idle)
        return replace(breakage, releases=culprits, skipped=tuple(skipped)) if culprits else None

    def culprits(self, breakage: Breakage, red: Versions) -> tuple[ReleaseRecord, ...]:
        """One release that breaks tests on the way from the green versions to `red`, or several that do so together."""
        bisection = _Bisection(self, breakage, red)
        changed = self._likeliest_first(name for name, old in breakage.green.items() if red.get(name, old) != old)
        self.rerunner.executor.trace.note(f"{plural(len(changed), 'package')} changed: {some(changed, 8)}")
        names = necessary(changed, bisection.breaks)
        if len(names) == 1:
            return tuple(bisection.alone(names[0]))
        return tuple(filter(None, (bisection.first_bad(name, names) for name in names)))

    def releases(self, package: str, oldest: str) -> list[str]:
        """Those that are no pre-releases, oldest first. Empty if the index cannot be asked."""
        if (package, oldest) not in self._releases:
            self._releases[package, oldest] = list_releases(self.scratch, package, oldest)
        return self._releases[package, oldest]

    def _as_of(self, moment: datetime) -> Trial | None:
        trial = self.attempt(Wanted(newest=self.installed, as_of=moment), f"with the releases of {moment:%Y-%m-%d}")
        self._has_dates |= bool(trial and trial.versions.items() - self.installed.items())
        return trial

    @property
    def _declared(self) -> list[str]:
        return [name for name in self.ecosystem.direct if name in self.installed]

    def _likeliest_first(self, names: Iterable[str]) -> list[str]:
        """Those that the errors name, the last named first, then the declared ones."""
        direct = {name: place for place, name in enumerate(self.ecosystem.direct)}
        return sorted(set(names), key=lambda name: (-self._last_mention(name), direct.get(name, len(direct)), name))

    def _is_named(self, name: str) -> bool:
        return self._last_mention(name) >= 0

    def _last_mention(self, name: str) -> int:
        package = self.ecosystem.packages.get(name)
        spellings = "|".join(map(re.escape, [name, *(package.modules if package else ())]))
        pattern = re.compile(rf"(?:-packages>?/|node_modules/|['\"]|import |from )(?:{spellings})\b")
        return max((found.start() for each in self.failures[:3] for found in pattern.finditer(each.detail)), default=-1)


def list_releases(scratch: Scratch, package: str, oldest: str) -> list[str]:
    assert scratch.ecosystem
    try:
        answer = scratch.look_up(scratch.ecosystem.releases(package, oldest), scratch.today)
    except TransientError:
        raise
    except SetupError as error:
        scratch.usual.trace.note(f"The releases of {package} cannot be listed. {why_not_built(error)}", lasting=True)
        return []
    listed = _VERSION.findall(answer.get("releases", b"").decode())
    return sorted({each for each in listed if "-" not in each and not order(each).is_prerelease}, key=order)


@dataclass(frozen=True)
class _Bisection:
    """Trials that start from the green versions, and take some packages towards the red ones."""

    search: ReleaseSearch
    breakage: Breakage
    red: Versions

    def trial(self, chosen: Mapping[str, str]) -> Trial | None:
        label = some([f"{name} {version}" for name, version in chosen.items()], 2)
        wanted = Wanted(self.breakage.green, chosen, self.red) if chosen else Wanted(self.breakage.green)
        return self.search.attempt(wanted, f"with {label or 'the last green versions'}")

    def breaks(self, names: Sequence[str]) -> bool:
        trial = self.trial({name: self.red[name] for name in sorted(names)})
        return bool(trial and trial.failures(self.breakage.tests))

    def alone(self, name: str) -> Iterator[ReleaseRecord]:
        """A release may be bad only for what it brings along, as when it raises its own floor on another package."""
        seen, record = {name}, self.first_bad(name, [name])
        while record and (brought := self._brought(record, seen)):
            seen.add(brought)
            record = self.first_bad(brought, [brought]) or record
        yield from filter(None, [record])

    def first_bad(self, name: str, group: Sequence[str]) -> ReleaseRecord | None:
        old, new = self.breakage.green[name], self.red[name]
        held = {other: self.red[other] for other in sorted(group) if other != name}
        low, high = sorted((old, new), key=order)
        known = self.search.releases(name, low)
        between = [each for each in known if order(low) < order(each) < order(high)]
        line = [*(between if old == low else reversed(between)), new]
        last_good, bad = bisect_line(line, lambda version: self._judge({**held, name: version}))
        trial = self.trial(dict(sorted({**held, name: bad[-1]}.items())))
        if not trial or not (failures := trial.failures(self.breakage.tests)):
            return None
        ecosystem = self.search.ecosystem
        return ReleaseRecord(
            package=name,
            last_good=last_good or old,
            first_bad=bad[-1],
            green=old,
            installed=self.search.installed.get(name),
            traceback=describe_failures(_distinct(failures), most=1),
            untested=tuple(bad[:-1]),
            listed=bool(known),
            together_with=tuple(held),
            required_by=tuple(brought_by(name, ecosystem.direct, ecosystem.packages)),
        )

    def _judge(self, chosen: Mapping[str, str]) -> CommitResult:
        trial = self.trial(dict(sorted(chosen.items())))
        if not trial:
            return CommitResult.BROKEN
        return CommitResult.BAD if trial.failures(self.breakage.tests) else CommitResult.GOOD

    def _brought(self, record: ReleaseRecord, seen: set[str]) -> str | None:
        """A package that the bad release moved, and that breaks the tests without that release."""
        trial, green = self.trial({record.package: record.first_bad}), self.breakage.green
        assert trial
        moved = {name: new for name, new in trial.versions.items() if name not in seen and green.get(name, new) != new}

        def breaks_without_it(names: Sequence[str]) -> bool:
            other = self.trial({name: moved[name] for name in sorted(names)})
            version = other.versions.get(record.package, record.green) if other else record.first_bad
            return bool(other and order(version) < order(record.first_bad) and other.failures(self.breakage.tests))

        found = necessary(sorted(moved), breaks_without_it) if moved and breaks_without_it(list(moved)) else ()
        return found[0] if len(found) == 1 and found[0] in self.red else None


def _if_green(trial: Trial | None) -> Trial | None:
    return trial if trial and trial.run.passed else None


def _in_widest_gap(trials: Mapping[datetime, Trial | None]) -> datetime | None:
    """The middle of the longest time between two days on which the tests fail in different ways."""
    ways = {day: trial and {(each.id, each.exception) for each in trial.run.failures} for day, trial in trials.items()}
    gaps = [(late - early, early) for early, late in pairwise(sorted(ways)) if ways[early] != ways[late]]
    length, start = max(gaps, default=(timedelta(), None))
    return start + length / 2 if start and length > _NARROWEST_GAP else None


def _distinct(failures: Sequence[TestResult]) -> list[TestResult]:
    return list({failure.detail: failure for failure in reversed(failures)}.values())[::-1]
