"""Decides which failures a dependency's release may explain, and where the search for it starts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from mendline.modes.nightly.causes import WORKING_TREE, Cause, changed_packages, tree_at
from mendline.modes.nightly.failures import Rerunner, own_result
from mendline.modes.nightly.releases import ReleaseSearch, Trial
from mendline.modes.nightly.scratch import Scratch
from mendline.services.dependencies.ecosystem import Versions
from mendline.services.git.git import git_text
from mendline.values.receipt import FailureKind, ReleaseRecord
from mendline.values.results import Outcome, TestResult
from mendline.values.text import some

_TOO_RECENT = timedelta(days=1)
Start = Callable[[ReleaseSearch], Trial | None]
"""Looks for versions with which some of the failing tests pass."""


@dataclass(frozen=True)
class Upgrades:
    """Traces failures to releases. `recorded` holds the versions of the last green night, if there was one."""

    scratch: Scratch
    rerunner: Rerunner
    recorded: Versions

    def before_bisection(self, failures: Sequence[TestResult], has_green_commit: bool) -> list[Cause]:
        """A search back through commits would blame the one that first used what a release has since taken away."""
        starts: list[Start] = []
        rebuilt = self.rerunner.executor.environment is not self.scratch.usual.environment
        if self.scratch.upgrade or (rebuilt and not self.recorded):
            starts.append(lambda search: search.with_versions(self.scratch.versions(self.scratch.usual)))
        if not has_green_commit:
            starts += self._day_of(self.scratch.today.head)
        cause = Cause(FailureKind.ENVIRONMENTAL, tuple(failures), "")
        return [each for each in self._traced(cause, starts) if each.breakage]

    def after_bisection(self, causes: Sequence[Cause], has_green_commit: bool) -> Iterator[Cause]:
        """Failures that no commit explains are searched for together, since one release often breaks many tests."""
        open_ = [cause for cause in causes if not cause.blame or cause.blame.added_the_test]
        open_ = [cause for cause in open_ if cause.kind in (FailureKind.REAL, FailureKind.ENVIRONMENTAL)]
        yield from self._unexplained(open_)
        for cause in (cause for cause in causes if cause not in open_):
            starts = self._before_bump(cause) if cause.blame else []
            if cause.blame and not starts and not has_green_commit and cause.blame.culprit != WORKING_TREE:
                # If the culprit passed with the releases of its day, it only began to use what was later changed.
                suspect = replace(cause, kind=FailureKind.ENVIRONMENTAL, blame=None, explanation="")
                yield from _parted([cause], self._traced(suspect, self._day_of(cause.blame.culprit)))
            else:
                yield from self._traced(cause, starts)

    def _unexplained(self, causes: Sequence[Cause]) -> Iterator[Cause]:
        recorded, starts = self.recorded, list[Start]()
        green = next((cause.green for cause in causes if cause.green), None)
        if recorded:
            starts.append(lambda search: search.with_versions(recorded))
        elif self._declares_packages:
            days = [self._date(green)] if green else []
            starts += [lambda search: search.back_in_time(days), ReleaseSearch.back_by_release]
        failures = tuple(failure for cause in causes for failure in cause.failures)
        traced = list(self._traced(Cause(FailureKind.ENVIRONMENTAL, failures, "", green=green), starts))
        if obstacle := next((each.explanation for each in traced if not each.breakage), ""):
            causes = [replace(cause, explanation=cause.explanation + obstacle) for cause in causes]
        yield from _parted(causes, traced)

    def _before_bump(self, cause: Cause) -> list[Start]:
        assert cause.blame
        if not (self.scratch.can_choose and cause.blame.dependency_files):
            return []
        before = self.scratch.for_commit(tree_at(self.scratch.today, cause.blame.before))
        return [lambda search: search.with_versions(self.scratch.versions(before))] if before else []

    def _day_of(self, commit: str) -> list[Start]:
        moment = self._date(commit)
        worthwhile = datetime.now(UTC) - moment > _TOO_RECENT and self._declares_packages
        return [lambda search: search.on_day(moment)] if worthwhile else []

    def _date(self, commit: str) -> datetime:
        options = ("--no-patch", "--no-show-signature", "--format=%ct")
        return datetime.fromtimestamp(int(git_text(self.scratch.today.root, "show", *options, commit)), UTC)

    @property
    def _declares_packages(self) -> bool:
        ecosystem = self.scratch.ecosystem
        return bool(self.scratch.can_choose and ecosystem and ecosystem.direct)

    def _traced(self, cause: Cause, starts: Sequence[Start]) -> Iterator[Cause]:
        """The failures that a release explains, as one cause, and then the others as they were."""
        if not (starts and cause.failures and self.scratch.can_choose):
            yield cause
            return
        self.rerunner.executor.trace.stage("find the release")
        search = ReleaseSearch(self.scratch, self.rerunner, cause.failures)
        green = next(filter(None, (start(search) for start in starts)), None)
        if not green or not (breakage := search.trace(green)):
            failed = f" Earlier versions could not be installed: {search.obstacle}" if search.obstacle else ""
            passes = " The tests pass in a fresh environment with the same versions, so install the packages again."
            yield replace(cause, explanation=cause.explanation + (passes if green and not failed else failed))
            return
        cured = [each for each in cause.failures if _is_cured(each, green) or each.id in breakage.skipped]
        if cause.blame and len(cured) < len(cause.failures):  # the commit's code is at fault as well
            yield cause
            return
        relevant = {name: search.installed[name] for name in green.versions if name in search.installed}
        start = "The newest releases that the project allows break tests." if self.scratch.upgrade else ""
        start = cause.explanation or start or "A dependency's release broke tests, and no commit did."
        yield replace(
            cause,
            failures=tuple(cured),
            explanation=" ".join([start, *map(describe, breakage.releases)]),
            breakage=breakage,
            changed_packages=changed_packages(green.versions, relevant),
        )
        if len(cured) < len(cause.failures):
            yield replace(cause, failures=tuple(each for each in cause.failures if each not in cured))


def describe(release: ReleaseRecord) -> str:
    """What the search showed about one package."""
    name = release.package
    sentences = [f"The tests pass with {name} {release.last_good} and fail with {release.first_bad}"]
    sentences[0] += f", but only beside the new {some(release.together_with)}." if release.together_with else "."
    if release.untested:
        sentences.append(f"{some(release.untested)} could not be installed, and may be the first bad release.")
    if not release.listed:
        sentences.append("The releases between them could not be listed, so an earlier one may be the first bad one.")
    if release.required_by:
        sentences.append(f"The project gets {name} through {some(release.required_by)}.")
    return " ".join(sentences)


def _is_cured(failure: TestResult, green: Trial) -> bool:
    return own_result(failure.id, green.run).outcome is Outcome.PASSED


def _parted(causes: Sequence[Cause], traced: Iterable[Cause]) -> Iterator[Cause]:
    """The cause that was traced to a release, if there is one, and what is left of the others."""
    found = [cause for cause in traced if cause.breakage]
    yield from found
    taken = {test for cause in found for test in cause.tests}
    for cause in causes:
        if rest := tuple(failure for failure in cause.failures if failure.id not in taken):
            yield replace(cause, failures=rest)
