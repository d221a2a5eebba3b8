"""Shrinks a list to the items that matter. Running the tests is left to the caller."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def minimize(items: Sequence[T], holds: Callable[[tuple[T, ...]], bool], tries: int) -> tuple[T, ...]:
    """Delta debugging: shrinks `items` to a part of which `holds` is still true.

    Unless `tries` run out, no single item can be removed from the answer.
    """
    best, parts = tuple(items), 2
    failed: set[tuple[T, ...]] = set()
    while len(best) > 1:
        cuts = [(len(best) * n // parts, len(best) * (n + 1) // parts) for n in range(parts)]
        for part in [*(best[a:b] for a, b in cuts), *(best[:a] + best[b:] for a, b in cuts)]:
            if part in failed:
                continue
            if (tries := tries - 1) < 0:
                return best
            if holds(part):
                best, parts = part, (2 if 2 * len(part) <= len(best) + 1 else min(max(parts - 1, 2), len(part)))
                break
            failed.add(part)
        else:
            if parts >= len(best):
                break
            parts = min(2 * parts, len(best))
    return best


def necessary(items: Sequence[T], holds: Callable[[Sequence[T]], bool]) -> tuple[T, ...]:
    """Items of which `holds` is true together, and of no fewer. None if it is not true of them all.

    Each costs one bisection of the list, so put the likeliest first. That one is first tried alone.
    """
    if items and holds(items[:1]):
        return tuple(items[:1])
    found: list[T] = []
    while items and not (found and holds(found)):
        place = bisect_left(range(len(items) - 1), True, key=lambda last: holds([*found, *items[: last + 1]]))
        if not found and place == len(items) - 1 and not holds(items):
            return ()
        found.append(items[place])
        items = items[:place]
    return tuple(reversed(found))
