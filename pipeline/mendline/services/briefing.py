"""Fills in the part of a prompt that all stages share, and asks for a new test file after it."""

import hashlib
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from mendline.services.models.calls import Finish, Question, Reply
from mendline.services.repomap.build import RepoMap
from mendline.services.repomap.context import NAMED_BY_MODEL, Context, code_context
from mendline.services.repomap.example import example_test
from mendline.services.repomap.search import Hit, Search
from mendline.services.runners.runner import Runner
from mendline.services.runners.tracing import describe_trace
from mendline.services.session import TaskContext
from mendline.values.evidence import Briefing, Reproduction
from mendline.values.fences import fenced_blocks, strip_thinking
from mendline.values.receipt import ReproductionFate
from mendline.values.steps import Request
from mendline.values.suspects import SymbolSuspect
from mendline.values.task import Origin, TestFile
from mendline.values.text import clip
from mendline.values.tree import Span

# Each part's size is the allowance for code, divided by its number.
_CODE_WITHOUT_REPAIR = 4
_FAILURES = 16
_REPRODUCTION = 20
_CODE_RUN = 16
_CODE_RUN_ELSEWHERE = 5
_LOOKUP = 5
_EXAMPLE = 12


@dataclass(frozen=True)
class Prefix:
    """A briefing at one size."""

    values: Mapping[str, object]
    """The variables of `_briefing.jinja`."""
    spans: tuple[Span, ...]
    """The code that it shows."""


def prefix(briefing: Briefing, tokens: int, ctx: TaskContext) -> Prefix:
    for_code = tokens if ctx.settings.most_candidates else tokens // _CODE_WITHOUT_REPAIR
    code = code_context(ctx.repomap, briefing.suspects, for_code, objective=ctx.task.objective)
    named = [each for each in briefing.suspects.symbols if NAMED_BY_MODEL in each.reasons]
    # If the failure ran nothing that the model named, the fault may well lie elsewhere.
    missed = named and not {(each.path, each.name) for each in named} & {(e.path, e.name) for e in briefing.code_run}
    room = tokens // (_CODE_RUN_ELSEWHERE if missed else _CODE_RUN)
    run = code_beyond(code.spans, hits_of(briefing.code_run, ctx.repomap), room, ctx.repomap)
    failures = [failure for each in briefing.reproductions for failure in each.failures]
    focus = {word for each in named for word in (each.path, each.name)}
    values = {
        "context": code.text,
        "python_version": ctx.executor.python_version,
        "reproduction": clip(shown_test(briefing), tokens // _REPRODUCTION).strip(),
        "failing": describe_trace(failures, focus, tokens // _FAILURES) if failures else "",
        "code_run": run.text,
        "lookups": [clip(answer, tokens // _LOOKUP) for answer in briefing.lookups],
    }
    return Prefix(values, code.spans + run.spans)


def shown_test(briefing: Briefing) -> str:
    """The code of the one reproduction that the briefing holds in full."""
    return next((each.code for each in briefing.reproductions if each.file), "")


def code_beyond(shown: Sequence[Span], hits: Iterable[Hit], tokens: int, repomap: RepoMap) -> Context:
    """The code of those hits that a prompt does not show yet. The first few get their whole definitions."""

    def is_new(span: Span) -> bool:
        return not any(each.path == span.path and each.start <= span.start and span.end <= each.end for each in shown)

    new = [hit for hit in dict.fromkeys(hits) if is_new(hit.span)]
    return Search(repomap).show(new[: max(tokens // 250, 1)], tokens)


def hits_of(suspects: Iterable[SymbolSuspect], repomap: RepoMap) -> list[Hit]:
    return [
        Hit(Span(each.path, each.start, each.end), repomap.outline(each.path).by_name.get(each.name), "", each.start)
        for each in suspects
    ]


def write_tests(
    stage: Request,
    samples: Iterable[int],
    own_values: Callable[[int, Prefix, int], Mapping[str, object]],
    briefing: Briefing,
    ctx: TaskContext,
) -> list[tuple[Reproduction, Reply]]:
    """Asks for one test file per sample. `own_values` is given the sample, its prefix and the token allowance."""
    tests, objective, runner = ctx.executor.test_files(ctx.base), ctx.task.objective, ctx.executor.runner
    suspects = briefing.suspects
    example = cache(lambda tokens: example_test(ctx.repomap, suspects, tests, objective, tokens // _EXAMPLE))
    nearest = example(ctx.settings.plan.context_tokens)
    neighbour = nearest.path if nearest else next(iter(tests), None)
    suspect = suspects.files[0].path if suspects.files else None
    paths = {n: runner.new_test_path(_stem(stage, n, objective), neighbour, suspect, ctx.base) for n in samples}
    # A generated reproduction lies in the same folder and is known to run, so it is the better example.
    has_example = any(each.origin is Origin.GENERATED for each in briefing.reproductions)

    def question(sample: int) -> Question:
        def values(tokens: int) -> Mapping[str, object]:
            shared = prefix(briefing, tokens, ctx)
            return {
                **shared.values,
                "example": None if has_example else example(tokens),
                "folder": posixpath.dirname(paths[sample]) or ".",
                "style": runner.instructions(paths[sample], ctx.base),
                **own_values(sample, shared, tokens),
            }

        return Question(stage, sample, values)

    replies = zip(paths, ctx.asker.ask([question(sample) for sample in paths]), strict=True)
    return [(from_reply(f"{stage}-{sample}", reply, paths[sample], runner), reply) for sample, reply in replies]


def _stem(stage: Request, sample: int, objective: str) -> str:
    """The core of a new file's name, which differs from any other task's."""
    return f"bug_{hashlib.sha256(objective.encode(errors='replace')).hexdigest()[:6]}_{stage}_{sample}"


def from_reply(id: str, reply: Reply, path: str, runner: Runner) -> Reproduction:
    """The test file is the longest block of the reply that holds a test."""
    text = strip_thinking(reply.text)
    fences = fenced_blocks(text)
    bodies = [fence.body for fence in fences if fence.closed] if fences else [text]
    tests = [body for body in bodies if runner.holds_test(body)]
    if tests and (fences or reply.finish is Finish.COMPLETE):
        code = max(tests, key=len).replace("\r\n", "\n").strip("\n") + "\n"
        return Reproduction(id, Origin.GENERATED, TestFile(path, code.encode(errors="replace")))
    reason = {
        Finish.CAPPED: "not asked for: a cap was reached",
        Finish.CUT_OFF: "the reply was cut off",
        Finish.COMPLETE: "the reply held no test file" if text.strip() else "the reply was empty",
    }[reply.finish]
    return Reproduction(id, Origin.GENERATED, fate=ReproductionFate.EMPTY, reason=reason)
