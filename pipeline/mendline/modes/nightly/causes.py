"""Causes: failures that belong together, and the commit or the release that is to blame for them."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from mendline.services.git.submodules import with_own_submodules
from mendline.values.receipt import CauseRecord, FailureKind, ReleaseRecord
from mendline.values.results import TestResult
from mendline.values.tree import Mode, Tree

WORKING_TREE = "uncommitted"
"""Stands in for a commit id: the changes on top of HEAD."""
_OUTSIDE_WORLD = re.compile(
    r"ModuleNotFoundError|gaierror|URLError|Connect(ion)?(Refused|Reset)?Error|Network is unreachable"
    r"|No space left on device|Read-only file system|cannot open shared object file"
)


@dataclass(frozen=True)
class Blame:
    """The result of a bisection: the failures show at `culprit`, and not at `before`."""

    before: str
    culprit: str
    subject: str
    runs: int
    """The test runs at earlier commits that it took."""
    added_the_test: bool = False
    dependency_files: tuple[str, ...] = ()
    """Those that the culprit changes."""
    submodules: tuple[str, ...] = ()


@dataclass(frozen=True)
class Breakage:
    """The result of a search through releases: today's code passes `tests` with the `green` versions."""

    green: Mapping[str, str]
    tests: tuple[str, ...]
    releases: tuple[ReleaseRecord, ...] = ()
    skipped: tuple[str, ...] = ()
    """With the green versions these are skipped or hold no test. The releases make them fail before that shows."""


@dataclass(frozen=True)
class Cause:
    """Failures that belong together. Each cause becomes one task."""

    kind: FailureKind
    failures: tuple[TestResult, ...]
    explanation: str
    blame: Blame | None = None
    check: str | None = None
    """The command, when that is what fails."""
    green: str | None = None
    """The commit that was green once and fails today."""
    changed_packages: tuple[str, ...] = ()
    breakage: Breakage | None = None

    @property
    def tests(self) -> tuple[str, ...]:
        return tuple(sorted(failure.id for failure in self.failures))

    @property
    def fingerprint(self) -> str:
        """By the culprit where there is one: more tests may join a cause, and a bug that returns is a new one."""
        if self.blame and self.blame.culprit != WORKING_TREE:
            return _digest(self.blame.culprit, self.check)
        if self.breakage:
            return _digest(self.breakage.releases[0].package, self.breakage.releases[0].first_bad)
        return _digest(self.kind.value, self.tests)

    @property
    def task_id(self) -> str:
        word = "check" if self.check else "red" if self.kind is FailureKind.REAL else self.kind.replace("_", "-")
        return f"{word}-{self.fingerprint}"

    @property
    def record(self) -> CauseRecord:
        blame = self.blame
        return CauseRecord(
            kind=self.kind,
            fingerprint=self.fingerprint,
            tests=self.tests,
            explanation=self.explanation,
            good=blame.before if blame else self.green,
            culprit=blame.culprit if blame and blame.culprit != WORKING_TREE else None,
            culprit_subject=blame and blame.subject,
            bisect_runs=blame.runs if blame else None,
            changed_packages=self.changed_packages,
            releases=self.breakage.releases if self.breakage else (),
            submodules=blame.submodules if blame else (),
        )


def signature(failure: TestResult) -> str:
    """Equal for a failure that is the same on another night, whatever lines have moved or values were drawn."""
    if not failure.exception:  # a command: only its output tells one finding from another
        return _digest(failure.id, sorted(re.sub(r"\d+", "", failure.detail).split()))
    return _digest(failure.id, failure.exception, [frame.function for frame in failure.frames[-1:]])


def lacks_external_resource(failures: Iterable[TestResult]) -> bool:
    """Whether each one fails for want of a package, a network or a disk."""
    return all(_OUTSIDE_WORLD.search(f"{failure.exception} {failure.detail[-600:]}") for failure in failures)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def tree_at(today: Tree, commit: str) -> Tree:
    return today if commit == WORKING_TREE else with_own_submodules(today, commit)


def differing(one: Tree, other: Tree) -> list[str]:
    """The paths whose content or mode differs. Both trees lie over the same checkout."""
    laid_over = (path for path in {*one.overlay, *other.overlay} if path in one.files and path in other.files)
    modes = {path for path in laid_over if _is_executable(one, path) != _is_executable(other, path)}
    return sorted(modes.union(path for path, _ in one.files.items() ^ other.files.items()))


def _is_executable(tree: Tree, path: str) -> bool:
    return blob.mode is Mode.EXECUTABLE if (blob := tree.overlay.get(path)) else path in tree.executable


def changed_packages(then: Mapping[str, str], now: Mapping[str, str]) -> tuple[str, ...]:
    names = sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))
    return tuple(f"{name} {then.get(name, 'absent')} -> {now.get(name, 'absent')}" for name in names)
