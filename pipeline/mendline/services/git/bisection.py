"""Bisects a graph of commits, or a line of releases. Running the tests is left to the caller."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from mendline.services.git.commits import Graph

_MOST_BROKEN = 24


class CommitResult(Enum):
    """What a commit says about a test that fails today."""

    GOOD = auto()
    BAD = auto()
    ABSENT = auto()
    """The test is not there yet, or is skipped. It does not turn that commit red."""
    BROKEN = auto()
    """The commit cannot run it."""


Judge = Callable[[str, Sequence[str]], Mapping[str, CommitResult]]


@dataclass(frozen=True)
class Bisected:
    """Tests that start to fail at the same commit."""

    tests: tuple[str, ...]
    commits: tuple[str, ...]
    """The first bad commit comes last. Any before it cannot run, so they may be to blame instead."""


def bisect(graph: Graph, tests: Sequence[str], judge: Judge) -> Iterator[Bisected]:
    """Finds the first bad commit of each test. Tests share each run until their results differ.

    The graph's last commit must be bad, and every parent outside the graph good.
    """
    ids = list(graph)
    reach: dict[str, int] = {}  # a bit for the commit and for each of its ancestors
    for index, id in enumerate(ids):
        reach[id] = 1 << index
        for parent in graph[id]:
            reach[id] |= reach.get(parent, 0)
    pending = [(tuple(tests), reach[ids[-1]], frozenset[str]())]
    while pending:
        group, suspects, broken = pending.pop()
        weights = {id: (reach[id] & suspects).bit_count() for index, id in enumerate(ids) if suspects >> index & 1}
        commit = _best_split(weights, broken) if len(broken) < _MOST_BROKEN else None
        if commit is None:
            yield Bisected(group, tuple(weights))
            continue
        parted: dict[CommitResult, list[str]] = defaultdict(list)
        for test, mark in judge(commit, group).items():
            parted[CommitResult.GOOD if mark is CommitResult.ABSENT else mark].append(test)
        left = {
            CommitResult.GOOD: suspects & ~reach[commit],
            CommitResult.BAD: suspects & reach[commit],
            CommitResult.BROKEN: suspects,
        }
        for mark, part in parted.items():
            pending.append((tuple(part), left[mark], broken | {commit} if mark is CommitResult.BROKEN else broken))


def bisect_line(line: Sequence[str], judge: Callable[[str], CommitResult]) -> tuple[str | None, tuple[str, ...]]:
    """The last good item, if one is, and the first bad one with those before it that cannot run. The last is bad."""
    graph = {item: tuple(line[max(place - 1, 0) : place]) for place, item in enumerate(line)}
    [found] = bisect(graph, [""], lambda item, _: {"": judge(item)})
    return next(iter(graph[found.commits[0]]), None), found.commits


def _best_split(weights: Mapping[str, int], broken: frozenset[str]) -> str | None:
    """The commit furthest from both ends, and from those that cannot run, since their neighbours seldom can."""
    ends = {0, len(weights), *(weights[id] for id in broken if id in weights)}
    untried = [id for id, weight in weights.items() if id not in broken and weight < len(weights)]
    return max(untried, key=lambda id: min(abs(weights[id] - end) for end in ends), default=None)
