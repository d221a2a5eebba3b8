"""Repairs a failure that a dependency caused: with a forward fix if a model finds one, and otherwise with a bound."""

from collections.abc import Sequence
from dataclasses import dataclass

from mendline.modes.nightly.bounds import Bounded, Editor, NoEdit, Tested, find_bounds
from mendline.modes.nightly.causes import Breakage, Cause, differing
from mendline.modes.nightly.outcome import bare_receipt
from mendline.modes.nightly.releases import ReleaseSearch
from mendline.modes.nightly.repair import RepairContext, earlier_attempts, run_workflow, task_rerunner, task_settings
from mendline.modes.nightly.scratch import why_not_built
from mendline.modes.nightly.state import Attempt, ProposedBound
from mendline.modes.nightly.undo import Culprit
from mendline.modes.nightly.upgrades import describe
from mendline.report.markup import block, paragraphs
from mendline.services.dependencies.changes import changed_definitions, changelog_entries, touched_names
from mendline.services.dependencies.ecosystem import Wanted
from mendline.services.dependencies.ranges import Bound, Clause, order
from mendline.services.git.diffs import apply_diff
from mendline.services.git.patches import render_diff
from mendline.services.runners.compare import result_for
from mendline.stages.intake.submission import Submission
from mendline.values.errors import SetupError, TransientError
from mendline.values.receipt import (
    CandidateRecord,
    Evidence,
    Fate,
    Receipt,
    ReleaseRecord,
    Remedy,
    SuiteExtent,
    SuiteRecord,
    Verdict,
)
from mendline.values.results import Outcome, describe_failures, file_of
from mendline.values.task import Origin
from mendline.values.text import plural, some
from mendline.values.tree import Overlay, Patch

_DEFINITION_TOKENS = 2800
_CHANGELOG_TOKENS = 2000


def repair_breakage(
    cause: Cause, attempts: Sequence[Attempt], ctx: RepairContext
) -> tuple[Receipt, dict[str, ProposedBound]]:
    """Returns the receipt, and the bounds that its patch adds.

    No test is sealed. If one were, falling back on the bound after a rejected fix would turn acceptance into ranking.
    """
    assert cause.breakage
    rerunner = task_rerunner(cause.task_id, ctx)
    search = ReleaseSearch(ctx.scratch, ctx.rerunner, cause.failures)
    editor = Editor(ctx.scratch, rerunner, ctx.passing)
    rerunner.executor.trace.stage("bound")
    bounded = find_bounds(cause.breakage, search, editor)
    releases, receipt = bounded.releases, _bound_receipt(cause, bounded, ctx)
    remedy = Remedy.BOUND if receipt.patch else None
    if ctx.session.settings.has_replies and (met := [each for each in releases if _is_met(each)]):
        forward = _ForwardFix(cause, cause.breakage, met, search, editor, ctx)
        fix = forward.ask(attempts)
        if fix.verdict and not fix.verdict.exit_code:
            fix, met = forward.across_versions(fix)
        if fix.verdict is Verdict.WAITING or _rank(fix) <= _rank(receipt):
            by_name = {each.package: each for each in met if each.fix_works_on_both is not None}
            releases = tuple(by_name.get(each.package) or each.model_copy(update={"bound": None}) for each in releases)
            if not fix.patch and bounded.obstacle:
                fix = fix.model_copy(update={"summary": f"{fix.summary} There is no bound either. {bounded.obstacle}"})
            receipt, remedy = fix, Remedy.FORWARD_FIX if fix.patch else None
        else:
            receipt = _beside(receipt, fix)
    later = (describe(each) for each in releases[len(cause.breakage.releases) :])
    explanation = " ".join([cause.explanation, *later])
    facts = {"explanation": explanation, "releases": releases, "remedy": remedy, "builds": ctx.scratch.builds}
    proposed = {
        each.package: ProposedBound(first_bad=each.first_bad, edits=tuple(bounded.edits[each.package]))
        for each in releases
        if remedy is Remedy.BOUND and "<" in (each.bound or "") and bounded.edits.get(each.package)
    }
    return receipt.model_copy(update={"cause": cause.record.model_copy(update=facts)}), proposed


def undo_bump(cause: Cause, ctx: RepairContext) -> Receipt | None:
    """Where no release can be named: takes back the culprit's change of the dependency files, if that is a fix."""
    if not (cause.blame and cause.blame.dependency_files):
        return None
    culprit = Culprit.of(cause.blame, ctx.today)
    changes = (each for each in culprit.undone_in(ctx.today).changes if each.path in cause.blame.dependency_files)
    tree = ctx.today.changed(Patch(tuple(changes)).overlay)
    if not (executor := ctx.scratch.for_commit(tree)):
        return None
    tested = Editor(ctx.scratch, task_rerunner(cause.task_id, ctx), ctx.passing).run_suite(tree, executor, cause.tests)
    if tested.unfixed:
        return None
    files = some(differing(ctx.today, tree))
    receipt = edit_receipt(
        bare_receipt(cause, ctx.today, Verdict.NO_PATCH, ""),
        "undo",
        f"undoes {culprit.name} in {files}",
        tested,
        cause.tests,
    )
    record = cause.record.model_copy(update={"remedy": Remedy.UNDO, "builds": ctx.scratch.builds})
    return receipt.model_copy(update={"title": f"Undo {culprit.name} in {files}", "cause": record})


def edit_receipt(bare: Receipt, candidate: str, does: str, tested: Tested, fixed: Sequence[str]) -> Receipt:
    """The receipt of a change to the declarations. `does` completes "The patch ..."."""
    verdict = Verdict.PLAUSIBLE if tested.is_green else Verdict.NEEDS_REVIEW
    diff, executor, run = render_diff(tested.patch), tested.executor, tested.run
    assert executor.environment.base
    files = executor.test_files(executor.environment.base)
    ran = len({result.path for result in run.results}.intersection(files)) if executor.selects else len(files)
    extent = "the whole suite" if ran == len(files) else f"the {plural(ran, 'test file')} that ran"
    fixes = f"fixes {plural(len(fixed), 'failing test')}, and " if fixed else ""
    breaks = f"breaks {some(tested.broke)}" if tested.broke else f"breaks nothing in {extent}"
    shown = f"In an environment built from the patched files, it {fixes}{breaks}."
    still = [result.id for result in run.failures if result.id not in tested.broke]
    winner = CandidateRecord(id=candidate, origin=Origin.HISTORY, fate=Fate.WINNER, reason=does, patch=diff)
    suite = SuiteRecord(
        extent=SuiteExtent.WHOLE if ran == len(files) else SuiteExtent.PARTIAL,
        files_run=ran,
        files_total=len(files),
        tests_passed=len(run.passed),
        failing_on_base=tuple(still),
    )
    facts = {
        "verdict": verdict,
        "ranking_verdict": verdict,
        "evidence": Evidence.GIVEN if fixed else None,
        "summary": " ".join([f"The patch {does}.", shown, *tested.stale_locks]),
        "patch": diff,
        "changed": tested.patch.paths,
        "winner": candidate,
        "candidates": (winner,),
        "verified": (shown,),
        "not_verified": (f"These tests fail with the patch as they do without it: {some(still)}",) * bool(still),
        "concerns": tested.stale_locks,
        "broken_tests": tested.broke,
        "suite": suite,
        "sandbox": str(executor.sandbox),
    }
    return bare.model_copy(update=facts)


def _bound_receipt(cause: Cause, bounded: Bounded, ctx: RepairContext) -> Receipt:
    assert cause.breakage
    bad = some([f"{each.package} {each.first_bad}" for each in bounded.releases])
    if bounded.obstacle or not bounded.tested:
        receipt = bare_receipt(cause, ctx.today, Verdict.NO_PATCH, f"Tests fail since {bad}. {bounded.obstacle}")
        return receipt.model_copy(update={"title": f"Tests fail since {bad}"})
    bounds = some([each.bound for each in bounded.releases if each.bound], 6)
    does = f"adds the bound {bounds}, because tests fail since {bad}"
    bare = bare_receipt(cause, ctx.today, Verdict.NO_PATCH, "").model_copy(update={"title": f"Require {bounds}"})
    return edit_receipt(bare, "bound", does, bounded.tested, cause.breakage.tests)


def _is_met(release: ReleaseRecord) -> bool:
    """Whether tonight's environment has the bad release. A bound's fresh install may have found a newer one."""
    ends = sorted(map(order, (release.last_good, release.installed or release.last_good)))
    return ends[0] <= order(release.first_bad) <= ends[1]


def _rank(receipt: Receipt) -> int:
    """Lower is better. With no patch on either side, the model's receipt has more to say."""
    return list(Verdict).index(receipt.verdict if receipt.patch and receipt.verdict else Verdict.NO_PATCH)


def _beside(bound: Receipt, fix: Receipt) -> Receipt:
    """The bound's receipt, with what the model tried and what that cost."""
    lost = {"fate": Fate.OUTRANKED, "reason": f"would be {fix.verdict}"}
    tried = (each.model_copy(update=lost) if each.fate is Fate.WINNER else each for each in fix.candidates)
    spent = {name: getattr(fix, name) for name in ("objective", "model", "replies", "cost", "cost_by_stage", "capped")}
    return bound.model_copy(
        update={
            **spent,
            "candidates": (*bound.candidates, *tried),
            "concerns": (*bound.concerns, f"There is no forward fix. {fix.summary}"),
            # After an error, a later night should ask again.
            "ranking_verdict": fix.ranking_verdict and bound.ranking_verdict,
        }
    )


@dataclass(frozen=True)
class _ForwardFix:
    cause: Cause
    breakage: Breakage
    releases: Sequence[ReleaseRecord]
    search: ReleaseSearch
    editor: Editor
    ctx: RepairContext

    def ask(self, attempts: Sequence[Attempt]) -> Receipt:
        """Runs the workflow in tonight's environment. The declarations are out of the model's scope."""
        ctx, cause, new = self.ctx, self.cause, some([f"{each.package} {each.installed}" for each in self.releases])
        text = paragraphs(
            f"# Make the code work with {new}",
            "The tests passed until a dependency changed. Change the code so that it works with the new release, and "
            "where that is simple, with the old one too. Do not change the tests or the declared versions. This fails:",
            block(describe_failures(sorted(cause.failures, key=lambda each: each.id))),
            *map(self._what_changed, self.releases),
            *earlier_attempts(attempts),
        )
        declarations = [f"/{path}" for path in self.search.ecosystem.declaration_files(ctx.today)]
        checks = [test for test in cause.tests if test in ctx.rerunner.checks]
        submission = Submission(
            cause.task_id,
            text,
            ctx.today.root,
            settings={**task_settings(ctx), "deny": [*ctx.session.settings.deny, *declarations]},
            hide=ctx.hide,
            failing=tuple(target for test in cause.tests if test not in checks for target in self._targets(test)),
            failing_checks=tuple(checks),
        )
        return run_workflow(submission, ctx)

    def across_versions(self, fix: Receipt) -> tuple[Receipt, list[ReleaseRecord]]:
        """Tests the candidates on the old releases too. If the winner needs the new ones, the patch says so."""
        winner = apply_diff((fix.patch or "").encode(), self.ctx.today).overlay
        releases, floors, verified = [], [], []
        for each in self.releases:
            versions = dict.fromkeys([each.green, each.last_good, each.first_bad])
            oldest = next((version for version in versions if self._works(winner, each, version)), each.installed)
            both = oldest == each.green
            floor = Bound(each.package, (Clause(">=", oldest or ""),), each.installed or "")
            floors += [] if both else [floor]
            releases.append(each.model_copy(update={"fix_works_on_both": both, "bound": None if both else str(floor)}))
            verified.append(
                f"It works with both {each.package} {each.green} and {each.installed}."
                if both
                else f"It does not work with {each.package} {each.green}, so it needs the lower bound {floor}."
            )
        candidates = tuple(map(self._with_old_result, fix.candidates))
        update: dict[str, object] = {"candidates": candidates, "verified": (*fix.verified, *verified)}
        summary = " ".join([fix.summary, *verified])
        if floors:
            added = "The patch adds that, and passes in an environment built with it."
            try:
                tree, edits = self.editor.with_bounds(floors)
                added = added if any(edits.values()) else "The project requires that already."
                names = [each.package for each in floors]
                tested = self.editor.test(tree, names, self.breakage.tests, unlocked=False, code=winner)
                update |= {"patch": render_diff(tested.patch), "changed": tested.patch.paths}
                failing = [*tested.unfixed, *tested.broke]
                faults = [*tested.stale_locks, *[f"With the lower bound, {some(failing)} fails."] * bool(failing)]
            except NoEdit as obstacle:
                faults = [str(obstacle)]
            summary = " ".join([summary, *(faults or [added])])
            if faults:
                verdicts = dict.fromkeys(("verdict", "ranking_verdict"), Verdict.NEEDS_REVIEW)
                update |= {**verdicts, "concerns": (*fix.concerns, *faults)}
        return fix.model_copy(update={**update, "summary": summary}), releases

    def _with_old_result(self, candidate: CandidateRecord) -> CandidateRecord:
        if not candidate.patch or candidate.fate not in (Fate.WINNER, Fate.OUTRANKED):
            return candidate
        code = apply_diff(candidate.patch.encode(), self.ctx.today).overlay
        said = (
            f"{'passes' if self._works(code, each, each.green) else 'fails'} with {each.package} {each.green}"
            for each in self.releases
        )
        return candidate.model_copy(update={"note": "; ".join(filter(None, [candidate.note, *said]))})

    def _works(self, code: Overlay, release: ReleaseRecord, version: str) -> bool:
        """Whether the suite passes with the code, and with this one package taken back from tonight's versions."""
        installed, scratch = self.search.installed, self.ctx.scratch
        try:
            executor = scratch.trial(Wanted(installed, {release.package: version}, installed))
        except TransientError:
            raise
        except SetupError as error:
            self.editor.rerunner.executor.trace.note(f"{release.package} {version}: {why_not_built(error)}")
            return False
        return self.editor.run_suite(self.ctx.today.changed(code), executor, self.breakage.tests).is_green

    def _targets(self, test: str) -> list[str]:
        """A file that cannot be imported stands for its tests that passed before, if others failed even then."""
        if test in self.breakage.skipped:
            return []
        inner = [each for each in self.breakage.tests if file_of(each) == test]
        green = inner and self.search.attempt(Wanted(self.breakage.green), "with the last green versions")
        return inner if green and result_for(test, green.run).outcome is not Outcome.PASSED else [test]

    def _what_changed(self, release: ReleaseRecord) -> str:
        name, ecosystem, green = release.package, self.search.ecosystem, self.breakage.green
        old, new = (
            self.search.attempt(Wanted(green, {name: version}, self.search.installed), f"with {name} {version}")
            for version in (release.last_good, release.first_bad)
        )
        heading = f"## What changed in {name}\n\n{describe(release)} The tests now run with {release.installed}."
        if not (old and new):
            return heading
        failures = [*new.failures(self.breakage.tests)[:3], *self.cause.failures[:3]]
        names, share = touched_names(failures, self.ctx.today), len(self.releases)
        before, after = (ecosystem.files_of(name, trial.executor) for trial in (old, new))
        definitions = changed_definitions(before, after, names, _DEFINITION_TOKENS // share)
        notes = {**after, **self._changelog(release)}
        entries = changelog_entries(notes, release.last_good, release.first_bad, names, _CHANGELOG_TOKENS // share)
        is_new = all(each.detail not in release.traceback for each in self.cause.failures)
        return paragraphs(
            heading,
            f"With {release.first_bad}, this fails:\n\n{block(release.traceback)}" if is_new and share > 1 else "",
            definitions and f"The definitions that the failure touches:\n\n{block(definitions, 'diff')}",
            entries and f"From its changelog:\n\n{block(entries)}",
        )

    def _changelog(self, release: ReleaseRecord) -> dict[str, str]:
        recipe = self.search.ecosystem.changelog(release.package, release.first_bad)
        files = self.ctx.scratch.look_up(recipe, self.ctx.today) if recipe else {}
        return {path: data.decode(errors="replace") for path, data in files.items()}
