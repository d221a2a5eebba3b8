"""Builds the receipt of a task that ran to its end."""

from mendline.report import challenges, claims
from mendline.report.repeat import write_repeat
from mendline.services.git.patches import render_diff
from mendline.services.session import TaskContext
from mendline.values.checks import PatchChecks
from mendline.values.evidence import Candidate, Findings, Pool, Reproduction, Selection, Trial
from mendline.values.receipt import CandidateRecord, Fate, Receipt, ReproductionRecord, Verdict
from mendline.values.results import Outcome
from mendline.values.suspects import Suspects
from mendline.values.task import Origin
from mendline.values.tree import Blob, Patch
from mendline.values.triage import Kind, Triage

_SUSPECTS_KEPT = 10
_RESTATED = ("Cause:", "Remedy:", "Choice:")
_ENDINGS = {
    Kind.QUESTION: (Verdict.NO_PATCH, "This is a question, so no fix was attempted."),
    Kind.NEEDS_INFORMATION: (Verdict.NO_PATCH, "The report needs more information, so no fix was attempted."),
    Kind.NOT_REPRODUCED: (Verdict.NO_PATCH, "Not reproduced, so no fix was attempted."),
    Kind.FEATURE: (Verdict.SKIPPED, "This is a feature request, and --only-bugs is set."),
}
_NOT_PROPOSED = {
    Verdict.NO_PATCH: "An automatic attempt found no fix.",
    Verdict.UNVERIFIED: "An automatic attempt drafted a fix, but no test could show that it works.",
    Verdict.REJECTED: "An automatic attempt drafted a fix, but it did not pass the tests.",
}


def unattempted(triage: Triage, pool: Pool, ctx: TaskContext) -> Receipt:
    """The receipt of a task that triage ended before any repair."""
    receipt = build_receipt(Selection(pool, None, {}), Findings(), None, triage, ctx)
    if not (ctx.settings.triage_only and triage.kind.asks_for_change):
        return ended_by(triage, receipt)
    opening = f"This is taken as a {triage.kind}, and --triage-only is set. {_seen(pool)}."
    return ended_by(triage, receipt, (Verdict.SKIPPED, opening))


def ended_by(triage: Triage, receipt: Receipt, ending: tuple[Verdict, str] | None = None) -> Receipt:
    """The receipt with the triage, and with the verdict and summary that go with its kind."""
    verdict, opening = ending or _ENDINGS[triage.kind]
    summary = f"{opening} {triage.reason}"
    return receipt.model_copy(
        update={"triage": triage, "verdict": verdict, "ranking_verdict": verdict, "summary": summary}
    )


def build_receipt(
    selection: Selection, findings: Findings, checks: PatchChecks | None, triage: Triage, ctx: TaskContext
) -> Receipt:
    pool, winner = selection.pool, selection.winner
    verdict, evidence = claims.decide_verdict(selection, findings)
    at_freeze, suspects = Findings.at_freeze(winner) if winner else Findings(), pool.briefing.suspects
    receipt = Receipt(
        task_id=ctx.task.id,
        verdict=verdict,
        evidence=evidence,
        confidence=claims.decide_confidence(selection, findings),
        ranking_verdict=claims.decide_verdict(selection, at_freeze)[0],
        ranking_confidence=claims.decide_confidence(selection, at_freeze),
        triage=_with_reply(triage, verdict, pool),
        checks=checks,
        explanation=_explanation(winner, pool),
        summary=claims.no_patch_summary(pool),
        candidates=tuple(_candidate_record(candidate, selection) for candidate in pool.candidates),
        reproductions=tuple(map(_reproduction_record, pool.reproductions)),
        suspects=Suspects(suspects.files[:_SUSPECTS_KEPT], suspects.symbols[:_SUSPECTS_KEPT]),
        files_shown=tuple(dict.fromkeys(path for candidate in pool.candidates for path in candidate.shown)),
        sandbox=ctx.executor.sandbox,
        test_patch=_best_test(selection, ctx),
    )
    if not winner:
        return receipt
    return receipt.model_copy(
        update={
            "summary": claims.summary(verdict, evidence, winner, pool, findings),
            "patch": render_diff(winner.candidate.patch),
            "changed": winner.candidate.patch.paths,
            "winner": winner.candidate.id,
            "why": f"{winner.candidate.id} won: {selection.reasons[winner.candidate.id]}.",
            "verified": tuple(claims.verified(winner, pool, findings)),
            "not_verified": tuple(claims.not_verified(winner, pool, findings)),
            "concerns": tuple(claims.concerns(winner, pool, findings)),
            "broken_tests": tuple(claims.broken_tests(findings)),
            "stopped_tests": tuple(claims.stopped_tests(findings)),
            "changed_expectations": tuple(claims.rewritten_tests(winner, findings)),
            "untested_files": findings.untested,
            "challenges": tuple(challenges.record(each, winner) for each in pool.challenges),
            "acceptance": findings.sealed,
            "repeat_command": write_repeat(pool, findings, ctx),
            "suite": claims.suite_record(findings),
        }
    )


def _with_reply(triage: Triage, verdict: Verdict, pool: Pool) -> Triage:
    """Gives a draft reply to a report for which a fix was sought, and none can be proposed."""
    if not (triage.kind.asks_for_change and pool.candidates and verdict in _NOT_PROPOSED):
        return triage
    reply = f"Thank you for the report. {_seen(pool)}. {_NOT_PROPOSED[verdict]} It needs a closer look."
    return triage.model_copy(update={"reply": reply})


def _seen(pool: Pool) -> str:
    return (
        f"{'A test shows' if any(each.tests for each in pool.kept) else 'No test has shown'} what the report describes"
    )


def _explanation(winner: Trial | None, pool: Pool) -> str:
    """The winner's words, or else those of the candidate that it corrects, then any answer that defends it."""
    if not winner:
        return next((each.explanation for each in pool.candidates if each.explanation and _is_answer(each)), "")
    by_id = {each.id: each for each in pool.candidates}
    author = winner.candidate
    while not author.explanation and author.parent in by_id:
        author = by_id[author.parent]
    defences = (each for each in pool.candidates if each.parent == winner.candidate.id and _is_answer(each))
    added = [part for each in defences for part in each.explanation.split("\n\n") if not part.startswith(_RESTATED)]
    return "\n\n".join(dict.fromkeys(filter(None, [author.explanation, *added])))


def _is_answer(candidate: Candidate) -> bool:
    return candidate.refusal is not None and candidate.refusal.fate is Fate.EMPTY


def _candidate_record(candidate: Candidate, selection: Selection) -> CandidateRecord:
    trial = next((trial for trial in selection.pool.trials if trial.candidate.id == candidate.id), None)
    if candidate.refusal:
        fate, reason = candidate.refusal.fate, candidate.refusal.reason
    else:
        fate, reason = _fate(trial, selection), selection.reasons[candidate.id]
    return CandidateRecord(
        id=candidate.id,
        origin=candidate.origin,
        fate=fate,
        reason=reason,
        votes=trial.votes if trial else 0,
        patch=render_diff(candidate.patch) or None,
        note=candidate.note,
        set_aside=candidate.set_aside,
        tests=_test_outcomes(trial, selection.pool) if trial else {},
        broke=tuple(result.id for result in trial.regression.broke) if trial else (),
    )


def _fate(trial: Trial | None, selection: Selection) -> Fate:
    if trial is selection.winner:
        return Fate.WINNER
    if not trial or trial not in selection.pool.contenders:
        return Fate.NOT_FIXED
    led = any(each.candidate == trial.candidate.id and each.held for each in selection.pool.challenges)
    return Fate.DEMOTED if trial.refuted or led else Fate.OUTRANKED


def _test_outcomes(trial: Trial, pool: Pool) -> dict[str, Outcome]:
    """The trial's outcome for each reproduction test, and for each regression test that any candidate broke."""
    row = {
        test: trial.results[each.id][test].outcome
        for each in pool.kept
        for test in (*each.tests, *each.passing_on_base)
    }
    contested = {result.id for other in pool.trials for result in other.regression.broke}
    row.update(dict.fromkeys(sorted(contested & trial.regression.passed), Outcome.PASSED))
    row.update((result.id, result.outcome) for result in trial.regression.broke)
    return row


def _reproduction_record(reproduction: Reproduction) -> ReproductionRecord:
    return ReproductionRecord(
        id=reproduction.id,
        origin=reproduction.origin,
        path=reproduction.file.path if reproduction.file else "",
        fate=reproduction.fate,
        reason=reproduction.reason,
        tests=reproduction.tests,
        code=reproduction.code,
    )


def _best_test(selection: Selection, ctx: TaskContext) -> str | None:
    """A diff that adds the generated test file with the most fixed tests, of those that the winner fully passes."""
    winner = selection.winner
    passed = [
        each
        for each in selection.pool.kept
        if winner and each.tests and all(winner.passes(each, test) for test in (*each.tests, *each.passing_on_base))
    ]
    best = max((each for each in passed if each.origin is Origin.GENERATED), key=lambda e: len(e.tests), default=None)
    return render_diff(Patch.onto(ctx.base, {best.file.path: Blob(best.file.content)})) if best and best.file else None
