"""Tries the patch of an earlier task with a similar report, before any repair is paid for."""

from collections.abc import Callable
from dataclasses import replace

from mendline.services.session import TaskContext
from mendline.services.store.files import text_bytes
from mendline.stages.repair.given import given_candidate
from mendline.values.evidence import Pool, Trial
from mendline.values.receipt import Receipt
from mendline.values.task import GivenPatch, Origin

BORROWED = "borrowed"
"""The id of such a candidate."""


def lent_patch(receipt: Receipt) -> GivenPatch | None:
    """The task's patch for another task to try, if it is a fix."""
    if not (receipt.patch and receipt.is_fix):
        return None
    return GivenPatch(receipt.task_id, text_bytes(receipt.patch), Origin.GENERATED, f"the patch of {receipt.task_id}")


def try_borrowed(
    pool: Pool, borrow: Callable[[], GivenPatch | None] | None, test: Callable[[Pool], Pool], ctx: TaskContext
) -> Pool | None:
    """The pool with that patch as its leader, or None unless it fixes every reproduction and breaks nothing."""
    if not (borrow and any(each.tests for each in pool.kept) and (patch := borrow())):
        return None
    candidate = given_candidate(BORROWED, patch, ctx.base, ctx.task.scope, ctx.executor.runner.inline_tests)
    tried = test(replace(pool, candidates=(candidate,)))
    leader = tried.leader
    fixes = leader and not leader.regression.broke and _passes_all(leader, tried)
    ctx.trace.note(f"{patch.note} {'fixes this too' if fixes else 'does not fix this'}")
    return tried if fixes else None


def _passes_all(leader: Trial, pool: Pool) -> bool:
    return all(leader.passes(each, test) for each in pool.kept for test in (*each.tests, *each.passing_on_base))
