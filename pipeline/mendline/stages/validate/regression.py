"""Chooses which of the repository's test files to run on a candidate during ranking."""

from functools import partial

from mendline.services.git.patches import changed_spans
from mendline.services.repomap.nearest import nearest_tests
from mendline.services.session import TaskContext
from mendline.services.threads import each
from mendline.values.results import TestRun
from mendline.values.steps import Step
from mendline.values.tree import Patch, Span, Tree

FILES_PER_CANDIDATE = 4
TASKS_FOR_COVERAGE = 10
_FILES_CONSIDERED = 8
_BYTES_PER_CANDIDATE = 100_000


def regression_files(patch: Patch, ctx: TaskContext) -> list[str]:
    """The nearest file is first in case time runs out. The rest are sorted, so that candidates share base runs."""
    if not ctx.settings.on(Step.REGRESSION):
        return []
    spans, tests = changed_spans(patch), ctx.executor.test_files(ctx.base)
    if not ctx.executor.selects:
        return list(tests)
    nearest = nearest_tests(ctx.repomap, spans, tests)[:_FILES_CONSIDERED]
    shared = ctx.tasks_on_repo >= TASKS_FOR_COVERAGE and ctx.settings.on(Step.COVERAGE)
    if shared and ctx.executor.python_version and len(nearest) > FILES_PER_CANDIDATE:
        nearest = _by_coverage(nearest, spans, ctx)
    named = [file for file in ctx.task.regression if file in ctx.base.files]
    return list(dict.fromkeys([*named, *nearest[:1], *sorted(_within_size_limit(nearest, ctx.base))]))


def _within_size_limit(nearest: list[str], base: Tree) -> list[str]:
    """Size stands in for time, which is not known yet. A large file that is passed over runs after the freeze."""
    chosen: list[str] = []
    total = 0
    for file in nearest:
        size = len(base.text(file) or "")
        if not chosen or (len(chosen) < FILES_PER_CANDIDATE and total + size <= _BYTES_PER_CANDIDATE):
            chosen.append(file)
            total += size
    return chosen


def _by_coverage(files: list[str], spans: tuple[Span, ...], ctx: TaskContext) -> list[str]:
    """Files whose tests run the changed lines come first. Each file is traced once per tree, for all its tasks."""
    trace = partial(ctx.executor.run, ctx.base, label="coverage", timeout=ctx.settings.ranking_seconds, lines=True)
    runs = each(lambda file: trace([file], shared=True), files)
    covering = {file for file, run in zip(files, runs, strict=True) if _covers(run, spans)}
    return sorted(files, key=lambda file: file not in covering)


def _covers(run: TestRun, spans: tuple[Span, ...]) -> bool:
    lines = ((span, line) for result in run.results for span in spans for line in result.lines.get(span.path, ()))
    return any(span.start - 1 <= line <= span.end + 1 for span, line in lines)
