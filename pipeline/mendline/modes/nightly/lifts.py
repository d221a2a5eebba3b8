"""Proposes lifting a bound that an earlier night added, once a later release or a fix has made it needless."""

from dataclasses import replace

from mendline.modes.nightly.bounds import Editor, NoEdit
from mendline.modes.nightly.outcome import LIFT, bare_receipt
from mendline.modes.nightly.releases import list_releases
from mendline.modes.nightly.remedies import edit_receipt
from mendline.modes.nightly.repair import RepairContext, task_rerunner
from mendline.modes.nightly.state import ProposedBound
from mendline.services.dependencies.ranges import clauses_of, order, reverted
from mendline.services.git.commits import branch_name
from mendline.values.formats import digest
from mendline.values.receipt import Receipt, Verdict
from mendline.values.results import Outcome


def try_lifting(package: str, bound: ProposedBound, ctx: RepairContext) -> Receipt | ProposedBound:
    """The receipt of a patch that lifts the bound, or else what to remember of it. It must have been merged."""
    scratch, today = ctx.scratch, ctx.today
    if not scratch.can_choose or reverted(today, bound.edits).files == today.files:
        return bound
    newest = list_releases(scratch, package, bound.first_bad)[-1:]
    if not newest or bound.still_needed == (inputs := digest(today.cache_key, newest)):
        return bound
    # A pin that was moved back is not restored to the bad release, but moved on to the newest.
    pins = ((edit, [each for each in clauses_of(edit.old) if each.is_pin]) for edit in bound.edits)
    edits = [replace(edit, old=edit.old.replace(pin[-1].version, newest[0])) if pin else edit for edit, pin in pins]
    task_id = f"{LIFT}{branch_name(package)}-{branch_name(bound.first_bad)}"
    rerunner = task_rerunner(task_id, ctx)
    rerunner.executor.trace.stage("lift")
    try:
        editor = Editor(scratch, rerunner, ctx.passing)
        tested = editor.test(reverted(today, edits), [package], (), unlocked=scratch.upgrade, newest=True)
    except NoEdit as obstacle:
        rerunner.executor.trace.note(f"The bound on {package} stays. {obstacle}")
        return bound
    version = scratch.versions(tested.executor).get(package, "0")
    silent = [test for test in ctx.passing if tested.run.outcome(test) is not Outcome.PASSED]
    if order(version) < order(bound.first_bad) or tested.broke or silent or not tested.run.passed:
        rerunner.executor.trace.note(f"The bound on {package} is still needed.")
        return bound.model_copy(update={"still_needed": inputs})
    bare = bare_receipt(None, ctx.today, Verdict.NO_PATCH, "")
    bare = bare.model_copy(update={"task_id": task_id, "title": f"Lift the bound on {package}"})
    return edit_receipt(bare, "lift", f"lifts the bound on {package}, since the tests pass with {version}", tested, ())
