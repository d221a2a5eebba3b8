"""What kind of item a report is, by the model's first reply and then by running the report's example."""

import re
from collections.abc import Sequence

from mendline.services.session import TaskContext
from mendline.values.evidence import Reproduction
from mendline.values.fences import fence_for, labelled, strip_thinking
from mendline.values.receipt import ReproductionFate
from mendline.values.settings import Settings
from mendline.values.steps import Step
from mendline.values.task import Origin, Task
from mendline.values.triage import Kind, Triage

ASSUMED_BUG = Triage(kind=Kind.BUG, reason="Nothing says that it is anything else.")

_KINDS = {
    r"bug": Kind.BUG,
    r"feature( request)?": Kind.FEATURE,
    r"question": Kind.QUESTION,
    r"needs[ _-](more )?info(rmation)?": Kind.NEEDS_INFORMATION,
}
_REPLY = re.compile(r"^[^\w\n]*reply\**:\**(.*)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
_ASKS = re.compile(r"\A\W*(?:how|why|what|question)\b|[\w`)]\?(?!\S)", re.IGNORECASE)
_LONGEST_REASON = 500
_LONGEST_REPLY = 3000


def read_triage(reply: str) -> Triage:
    """A reply that does not name exactly one kind means a bug."""
    word = "".join(labelled(reply, "kind")[:1]).strip("*`. ").lower()
    kind = next((kind for pattern, kind in _KINDS.items() if re.fullmatch(pattern, word)), None)
    if kind is None:
        return ASSUMED_BUG
    reason = "".join(labelled(reply, "reason")[:1])[:_LONGEST_REASON] or "The model gave no reason."
    draft = _REPLY.search(strip_thinking(reply)) if not kind.asks_for_change else None
    return Triage(kind=kind, reason=reason, reply=draft[1].strip()[:_LONGEST_REPLY] if draft else "")


def may_need_no_tests(task: Task, settings: Settings) -> bool:
    """Whether a call is worth its cost when the tests cannot run. For a report that asks nothing, it seldom is."""
    has_code = task.failing or task.failing_checks or task.reproductions or task.patches
    return settings.on(Step.TRIAGE) and not has_code and bool(settings.triage_only or _ASKS.search(task.objective))


def without_doubt(triage: Triage, given: Sequence[Reproduction], ctx: TaskContext) -> Triage:
    """Overrules a reply that would end the task, where more than the report says that the code must change."""
    if triage.kind.asks_for_change or _may_end(given, ctx):
        return triage
    return Triage(kind=Kind.BUG, reason=f"It is taken as a bug, although the model said: {triage.reason}")


def after_running(triage: Triage, reproductions: Sequence[Reproduction], ctx: TaskContext) -> Triage:
    """Not reproduced, if the report's example passes on the base and nothing shows the bug."""
    generated = [each for each in reproductions if each.origin is Origin.GENERATED]
    passing = [each for each in generated if each.fate is ReproductionFate.PASSES_ON_BASE]
    in_doubt = any(each.untestable or each.fate is ReproductionFate.FLAKY for each in reproductions)
    if not passing or in_doubt or not _may_end(reproductions, ctx):
        return triage
    fence = fence_for(passing[-1].code)
    reply = (
        f"Thank you for the report. This test follows it, and passes at commit {ctx.base.head[:10]}:\n\n"
        f"{fence}\n{passing[-1].code}{fence}\n\n"
        "If you still see the problem with the current code, please say which version you run and what you do "
        "differently."
    )
    return Triage(kind=Kind.NOT_REPRODUCED, reason="A test of the report's example passes on the base.", reply=reply)


def is_attempted(triage: Triage, given: Sequence[Reproduction], ctx: TaskContext) -> bool:
    if triage.kind is Kind.FEATURE and ctx.settings.only_bugs:
        return any(each.tests for each in given)
    return triage.kind.asks_for_change


def _may_end(reproductions: Sequence[Reproduction], ctx: TaskContext) -> bool:
    """Not when a test fails, a benchmark vouches for the bug, or the user wants patches judged."""
    has_patches = any(patch.origin in (Origin.GIVEN, Origin.HISTORY) for patch in ctx.task.patches)
    shown = any(each.tests for each in reproductions)
    return ctx.settings.on(Step.TRIAGE) and not (shown or ctx.needs_change or has_patches)
