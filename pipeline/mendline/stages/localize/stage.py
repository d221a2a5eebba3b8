"""The workflow's localize step: the model-free ranking, sharpened by failing tests, then narrowed by the model.

Once a reproduction has run, `brief` ranks again with what it showed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mendline.services.git.patches import changed_spans
from mendline.services.models.asker import Asker
from mendline.services.repomap.build import RepoMap
from mendline.services.session import TaskContext
from mendline.services.store.task import TaskFolder
from mendline.services.store.trace import Trace
from mendline.stages.localize.choices import Choice, Choices
from mendline.stages.localize.narrow import ask_where, narrow, promoted
from mendline.stages.localize.stored import rank_once
from mendline.stages.localize.triage import ASSUMED_BUG, is_attempted, read_triage, without_doubt
from mendline.values.evidence import Briefing, Candidate, Pool, Reproduction
from mendline.values.results import TestRun, file_of
from mendline.values.settings import Settings
from mendline.values.steps import Request, Step
from mendline.values.suspects import Signal, Suspects
from mendline.values.task import Origin, Task
from mendline.values.tree import Blob, Span
from mendline.values.triage import Triage

_MOST_FILES_TRACED = 4


class Located(NamedTuple):
    suspects: Suspects
    triage: Triage


def localize(given: Sequence[Reproduction], ctx: TaskContext) -> Located:
    ctx.trace.stage("localize")
    suspects, triage = _rank(_traced_tests(given, ctx), ctx), ASSUMED_BUG
    if _asks_model(ctx.asker, ctx.settings):
        reply = ask_where(suspects, ctx.repomap, ctx.asker, ctx.task.objective)
        triage = without_doubt(read_triage(reply), given, ctx)
        if is_attempted(triage, given, ctx):
            suspects = narrow(suspects, ctx.repomap, ctx.asker, ctx.trace, ctx.task.objective, reply)
    if suspects.symbols:
        names = dict.fromkeys(f"{each.name} ({each.path})" for each in suspects.symbols[:3])
        ctx.trace.note(f"suspects: {', '.join(names)}")
    return Located(suspects, triage)


def triage_without_tests(
    task: Task, repomap: RepoMap, settings: Settings, asker: Asker, folder: TaskFolder, trace: Trace
) -> Triage:
    """The first call of `localize` alone, for a task whose tests cannot run."""
    if not _asks_model(asker, settings):
        return ASSUMED_BUG
    trace.stage("localize")
    suspects = rank_once(task.objective, repomap, settings, folder, trace.note, task.leads, None)
    return read_triage(ask_where(suspects, repomap, asker, task.objective))


def brief(suspects: Suspects, pool: Pool, ctx: TaskContext) -> Pool:
    """Gives the pool its briefing: the suspects, the reproductions' failures, and the likeliest code that they ran."""
    if ctx.asker.available and not ctx.settings.most_candidates:
        suspects = _led_by_patches(suspects, pool.candidates, ctx.repomap)
    return replace(pool, briefing=_with_evidence(suspects, [each for each in pool.kept if each.tests], ctx))


def _asks_model(asker: Asker, settings: Settings) -> bool:
    return bool(asker.available and settings.most_calls(Request.LOCALIZE) and settings.most_candidates)


def _led_by_patches(suspects: Suspects, candidates: Sequence[Candidate], repomap: RepoMap) -> Suspects:
    """Where the model only judges given patches, the code that matters is the code that they change."""
    spans = [span for each in candidates for span in changed_spans(each.patch)]
    places = [
        Choice(Span(s.path, s.start, s.end), s.name) for span in spans for s in repomap.outline(span.path).holding(span)
    ]
    choices = Choices(list(dict.fromkeys(span.path for span in spans)), list(dict.fromkeys(places)))
    return promoted(suspects, choices, "changed by a given patch")


def _with_evidence(suspects: Suspects, failing: Sequence[Reproduction], ctx: TaskContext) -> Briefing:
    if not ctx.settings.on(Step.EVIDENCE):
        return Briefing(suspects, tuple(each for each in failing if each.origin is Origin.GIVEN))
    failures = tuple(failure for each in failing for failure in each.failures)
    run = {(path, line) for each in failures for path, lines in each.lines.items() for line in lines}
    run |= {(frame.path, frame.line) for each in failures for frame in each.frames}
    if not (run and ctx.asker.available and ctx.settings.most_candidates):
        return Briefing(suspects, tuple(failing))
    ranked = _rank(TestRun(failures), ctx).symbols
    reached = (each for each in ranked if any((each.path, n) in run for n in range(each.start + 1, each.end + 1)))
    return Briefing(suspects, tuple(failing), tuple(reached))


def _rank(run: TestRun | None, ctx: TaskContext) -> Suspects:
    return rank_once(ctx.task.objective, ctx.repomap, ctx.settings, ctx.folder, ctx.trace.note, ctx.task.leads, run)


def _traced_tests(given: Sequence[Reproduction], ctx: TaskContext) -> TestRun | None:
    """The given tests' failures. Where it is worth a run, also the lines that they and the tests beside them run."""
    failing = [each for each in given if each.tests]
    if not failing:
        return None
    failures = tuple(failure for each in failing for failure in each.failures)
    # With candidates in hand and no model, the suspects lead to nothing that would repay a slow, traced run.
    idle = ctx.task.patches and not (ctx.asker.available and ctx.settings.most_candidates)
    homes = dict.fromkeys(file_of(test) for each in failing if not each.command for test in each.tests)
    if idle or not homes or not ctx.executor.python_version or not ctx.settings.on(Signal.OCHIAI):
        return TestRun(failures)
    tree = ctx.base.changed({each.file.path: Blob(each.file.content) for each in failing if each.file})
    files, limit = list(homes)[:_MOST_FILES_TRACED], ctx.settings.ranking_seconds
    run = ctx.executor.run(tree, files, label="lines run by the failing tests", timeout=limit, lines=True)
    wanted = run.passed | {failure.id for failure in failures}
    traced = TestRun(tuple(result for result in run.results if result.id in wanted))
    return traced if traced.failures else TestRun(failures)
