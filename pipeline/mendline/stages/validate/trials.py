"""Tests the candidates. A trial is a distinct candidate that passed the guards, together with its results.

Every trial runs the reproductions and the challenges. Regression tests are slower, so they run only on trials
that can still win.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mendline.services.git.patches import render_diff
from mendline.services.runners.compare import TreePair, patched_timeout, result_for, suite_files
from mendline.services.runners.expectations import base_expectations
from mendline.services.runners.planted import TAMPERING
from mendline.services.runners.reproductions import run_reproductions
from mendline.services.session import TaskContext
from mendline.services.threads import each
from mendline.stages.validate.equivalence import fingerprint
from mendline.stages.validate.guards import Guards
from mendline.stages.validate.regression import regression_files
from mendline.values.events import EventKind
from mendline.values.evidence import Candidate, Pool, Refusal, Reproduction, Trial
from mendline.values.receipt import Fate
from mendline.values.results import Outcome, TestResult, file_of
from mendline.values.steps import Step
from mendline.values.task import Origin
from mendline.values.text import plural
from mendline.values.tree import Patch, Tree

Ranker = Callable[[Pool], Pool]
"""Sorts the trials, counting the regression tests that have not run yet as passed."""
Results = dict[str, dict[str, TestResult]]
"""By reproduction, then by test."""
_EXISTING = "existing"
_MOST_ADOPTED = 20
_RUNS_OF_ADOPTED = 5


def validate(pool: Pool, ctx: TaskContext, rank: Ranker, leaders: int = 1) -> Pool:
    """Returns with the best `leaders` trials fully tested. More tests could only lower the rank of the others."""
    if not pool.candidates:
        return pool
    ctx.trace.stage("validate")
    earlier = _progress(pool) if pool.trials else {}
    pool = _test_leaders(_reproduce_on_all(_admit(pool, ctx), ctx), ctx, rank, leaders)
    pool = _test_leaders(_adopt_failing_tests(pool, ctx), ctx, rank, leaders)
    for id, state in _progress(pool).items():
        if state != earlier.get(id):
            ctx.trace.emit(EventKind.CANDIDATE, state, candidate=id)
    return pool


def confirm(pool: Pool, ctx: TaskContext) -> Pool | None:
    """Runs the leader's new tests again, beside tests that must fail. Returns None once that has been done.

    The verdict rests on a reproduction passing twice. It comes last, so that one process also repeats the challenges.
    """
    trial = pool.leader
    if not trial or trial.confirmed:
        return None
    tests = [*(each for each in pool.kept if trial.fixed([each])), *pool.challenge_files]
    again = _run_reproductions(trial, _patched(trial, ctx), tests, ctx, confirming=True)
    tampers = any(result.exception == TAMPERING for own in again.values() for result in own.values())
    varying = {
        test
        for each in pool.challenge_files
        for test, result in again[each.id].items()
        if (result.outcome is Outcome.PASSED) != trial.passes(each, test)
    }
    # A test that held has been steady three times. A patch that passes it only at times has not repaired it.
    flaky = varying - {test for each in pool.challenges for test in each.held}
    checked = _with_failures(trial, again)
    return pool.updating(replace(checked, confirmed=True, flaky=trial.flaky | flaky, tampers=trial.tampers or tampers))


def _admit(pool: Pool, ctx: TaskContext) -> Pool:
    """Runs the guards on new candidates. One that passes becomes a trial, or a vote for an equivalent trial."""
    trials = {trial.fingerprint: trial for trial in pool.trials}
    admitted = {trial.candidate.id for trial in pool.trials}
    new = [candidate for candidate in pool.candidates if not candidate.refusal and candidate.id not in admitted]
    guards = Guards(ctx.base, ctx.task.scope, ctx.settings, ctx.executor)
    decided: dict[str, Candidate] = {}
    for candidate, refusal in zip(new, each(guards.check, new), strict=True):
        if refusal:
            decided[candidate.id] = replace(candidate, refusal=refusal)
            continue
        expectations = base_expectations(candidate.patch, ctx.base, ctx.executor.runner)
        key = render_diff(candidate.patch) if expectations else _identity(candidate.patch, pool)
        if key in trials:
            twin = trials[key]
            # A refinement that repeats its parent is not independent of it, so it adds no vote.
            trials[key] = replace(twin, votes=twin.votes + (candidate.parent != twin.candidate.id))
            decided[candidate.id] = replace(candidate, refusal=Refusal(Fate.MERGED, _same_as(twin)))
        else:
            trials[key] = Trial(candidate, key, expectations=expectations)
    candidates = tuple(decided.get(candidate.id, candidate) for candidate in pool.candidates)
    return replace(pool, candidates=candidates, trials=tuple(trials.values()))


def _identity(patch: Patch, pool: Pool) -> str:
    """A key that equivalent patches share. Spacing and comments count only if a linter or a doctest must pass."""
    required = [each for each in pool.kept if each.required]
    reads_text = any(each.command or file_of(test) in patch.paths for each in required for test in each.tests)
    return render_diff(patch) if reads_text else fingerprint(patch)


def _same_as(twin: Trial) -> str:
    undoing = ", which undoes history" if twin.candidate.origin is Origin.HISTORY else ""
    return f"the same change as {twin.candidate.id}{undoing}"


def _reproduce_on_all(pool: Pool, ctx: TaskContext) -> Pool:
    def measure(trial: Trial) -> Trial:
        pending = [each for each in (*pool.kept, *pool.challenge_files) if each.id not in trial.results]
        if not pending:
            return trial
        results = _run_reproductions(trial, _patched(trial, ctx), pending, ctx)
        measured = replace(trial, results={**trial.results, **results}, confirmed=False)
        return _with_base_expectations(measured, pending, ctx) if trial.expectations else measured

    return pool.updating(*each(measure, pool.trials))


def _with_base_expectations(trial: Trial, tests: Sequence[Reproduction], ctx: TaskContext) -> Trial:
    """Withdraws the passes that do not hold once the base's expectations are put back."""
    restored = _patched(trial, ctx).changed(trial.expectations)
    shown = [each for each in tests if trial.fixed([each])]
    checked = _with_failures(trial, _run_reproductions(trial, restored, shown, ctx))
    lost = {test for each, test in trial.fixed(shown) if not checked.passes(each, test)}
    return replace(checked, rewritten=trial.rewritten | lost)


def _with_failures(trial: Trial, again: Results) -> Trial:
    """A test passes only if it passed before and does so `again`."""
    results = dict(trial.results)
    for id, own in again.items():
        results[id] = {**own, **{test: r for test, r in results[id].items() if r.outcome is not Outcome.PASSED}}
    return replace(trial, results=results)


def _run_reproductions(
    trial: Trial, tree: Tree, tests: Sequence[Reproduction], ctx: TaskContext, confirming: bool = False
) -> Results:
    limit = patched_timeout(sum(each.seconds for each in tests), ctx.settings.timeout)
    label, base = f"reproductions on {trial.candidate.id}", ctx.base if confirming else None
    runs = run_reproductions(ctx.executor, tree, tests, label, limit, attempt=int(confirming), base=base)
    return {
        each.id: {test: result_for(test, runs[each.id]) for test in (*each.tests, *each.passing_on_base)}
        for each in tests
    }


def _test_leaders(pool: Pool, ctx: TaskContext, rank: Ranker, leaders: int) -> Pool:
    """Runs regression tests on the best trials and ranks again, until the best ones are fully tested."""
    pool = rank(pool)
    while untested := [trial for trial in pool.contenders[:leaders] if not trial.fully_tested]:
        pool = rank(pool.updating(*each(partial(_run_regression_step, pool, ctx), untested)))
    return pool


def _run_regression_step(pool: Pool, ctx: TaskContext, trial: Trial) -> Trial:
    """Runs the files that another candidate broke first, since this one is most likely to break them too."""
    known = {result.path for other in pool.trials for result in other.regression.broke}
    chosen = dict.fromkeys([*_regression_files(trial, ctx), *sorted(known & ctx.base.files.keys())])
    done = trial.regression.files
    likely = sorted(known.intersection(chosen)) if not done and ctx.executor.selects else []
    files = likely or [file for file in chosen if file not in done]
    if files:
        label = f"regression tests of {trial.candidate.id}"
        pair = TreePair(ctx.executor, ctx.base, _patched(trial, ctx), label, ctx.settings.timeout)
        found = pair.compare(files, ctx.settings.ranking_seconds, trial.expectations)
        trial = replace(trial, regression=trial.regression + found)
        if likely and found.files:
            return trial
    return replace(trial, fully_tested=True)


def _regression_files(trial: Trial, ctx: TaskContext) -> Sequence[str]:
    everything = ctx.settings.on(Step.REGRESSION) and not ctx.executor.selects
    return regression_files(trial.candidate.patch, ctx) or (suite_files(ctx.executor, ctx.base) if everything else ())


def _adopt_failing_tests(pool: Pool, ctx: TaskContext) -> Pool:
    """Adds as a reproduction the nearby tests that fail on the base and that some candidate fixes.

    This is skipped when the task names the tests that must pass.
    """
    if not pool.leader or any(each.required or each.id == _EXISTING for each in pool.reproductions):
        return pool
    failures = [each for each in pool.leader.regression.failing_on_base if each.outcome is not Outcome.TIMED_OUT]
    adopted = Reproduction(_EXISTING, Origin.GIVEN, reason="repository tests that already fail")
    adopted = _still_failing(replace(adopted, failures=tuple(failures[:_MOST_ADOPTED])), ctx, attempt=1)
    if not adopted.failures:
        return pool
    measured = _reproduce_on_all(pool.adding(adopted), ctx)
    fixed = {test for trial in measured.trials for _, test in trial.fixed([adopted])}
    adopted = replace(adopted, failures=tuple(failure for failure in adopted.failures if failure.id in fixed))
    # Nobody vouched for these tests, and a flaky one looks just like one that a candidate fixed.
    for attempt in range(2, _RUNS_OF_ADOPTED):
        adopted = _still_failing(adopted, ctx, attempt)
    return replace(pool, trials=measured.trials).adding(adopted) if adopted.failures else pool


def _still_failing(adopted: Reproduction, ctx: TaskContext, attempt: int) -> Reproduction:
    if not adopted.failures:
        return adopted
    label = "tests red on the base"
    run = run_reproductions(ctx.executor, ctx.base, [adopted], label, ctx.settings.timeout, attempt)[adopted.id]
    steady = tuple(failure for failure in adopted.failures if result_for(failure.id, run).outcome.is_failure)
    return replace(adopted, failures=steady, seconds=run.seconds)


def _patched(trial: Trial, ctx: TaskContext) -> Tree:
    return ctx.base.changed(trial.candidate.patch.overlay)


def _progress(pool: Pool) -> dict[str, str]:
    """By candidate id, a line for the trace that says how it stands."""
    states = {each.id: each.refusal.reason if each.refusal else "" for each in pool.candidates}
    for trial in pool.trials:
        fixed, broke = len(trial.fixed(pool.kept)), len(trial.regression.broke)
        total = fixed + len(trial.unfixed(pool.kept))
        parts = [f"fixes {fixed} of {plural(total, 'failing test')}" if total else "passes the guards"]
        if broke or trial.regression.passed:
            parts.append(f"breaks {broke} of {plural(broke + len(trial.regression.passed), 'existing test')}")
        states[trial.candidate.id] = ", ".join(parts)
    return states
