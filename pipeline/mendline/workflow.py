"""The one workflow that every command drives.

It is deterministic, and every reply and test run is stored. So a task resumes by running again from the top.
"""

from functools import partial

from mendline.report.receipt import build_receipt, unattempted
from mendline.services.session import TaskContext
from mendline.stages.accept.stage import accept
from mendline.stages.challenge.stage import challenge
from mendline.stages.checks.siblings import find_siblings
from mendline.stages.checks.stage import check_winner
from mendline.stages.intake.contract import Contract
from mendline.stages.localize.stage import brief, localize
from mendline.stages.localize.triage import after_running, is_attempted
from mendline.stages.repair.borrowed import try_borrowed
from mendline.stages.repair.given import given_candidates
from mendline.stages.repair.propose import repair
from mendline.stages.reproduce.new_tests import add_tiebreak, generated_reproductions, given_reproductions
from mendline.stages.reproduce.required import required_reproductions
from mendline.stages.select import MOST_TIED, freeze, rank, tied_leaders
from mendline.stages.validate.trials import confirm, validate
from mendline.values.evidence import Briefing, Pool
from mendline.values.receipt import Receipt


def run(contract: Contract, ctx: TaskContext) -> Receipt:
    """From a task that has passed intake and preflight to its receipt. Only `accept` is handed the sealed half."""
    reproductions = (*required_reproductions(ctx), *given_reproductions(ctx))
    suspects, triage = localize(reproductions, ctx)
    if is_attempted(triage, reproductions, ctx):
        reproductions += generated_reproductions(suspects, ctx)
        triage = after_running(triage, reproductions, ctx)
    if not is_attempted(triage, reproductions, ctx) or (ctx.settings.triage_only and not ctx.task.patches):
        return unattempted(triage, Pool(reproductions, briefing=Briefing(suspects)), ctx)
    pool = brief(suspects, Pool(reproductions, given_candidates(ctx)), ctx)
    pool = try_borrowed(pool, contract.borrow, partial(_test_only, ctx=ctx), ctx) or search(pool, ctx)
    selection = freeze(pool, ctx)
    findings = accept(selection, contract.sealed, ctx)
    checks = check_winner(selection, findings, [each.file for each in pool.challenge_files if each.file], ctx)
    return build_receipt(selection, findings, checks, triage, ctx)


def search(pool: Pool, ctx: TaskContext) -> Pool:
    """Validates what is new, then takes the first step that the evidence asks for. Each has a bound of its own."""
    while True:
        pool = _validate(pool, ctx)
        changed = (
            repair(pool, ctx) or _break_tie(pool, ctx) or challenge(pool, find_siblings, ctx) or confirm(pool, ctx)
        )
        if not changed:
            return pool
        pool = changed


def _break_tie(pool: Pool, ctx: TaskContext) -> Pool | None:
    if not (ctx.asker.available and tied_leaders(pool, ctx.settings)):
        return None
    tested = _validate(pool, ctx, leaders=MOST_TIED)
    tied = tied_leaders(tested, ctx.settings)
    return add_tiebreak(tested, tied, ctx) if tied else tested


def _test_only(pool: Pool, ctx: TaskContext) -> Pool:
    tested = _validate(pool, ctx)
    return confirm(tested, ctx) or tested


def _validate(pool: Pool, ctx: TaskContext, leaders: int = 1) -> Pool:
    return validate(pool, ctx, partial(rank, settings=ctx.settings), leaders)
