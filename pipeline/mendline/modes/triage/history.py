"""Finds the commit that fixed an already fixed bug, by running the report's example on older commits."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from mendline.services.git.bisection import CommitResult, bisect
from mendline.services.git.commits import commits_between, read_commit
from mendline.services.git.git import git_text
from mendline.services.git.snapshot import at_commit, snapshot
from mendline.services.runners.new_files import LONGEST_NEW_TEST, run_new_file
from mendline.services.session import TaskContext
from mendline.stages.reproduce.new_tests import judge
from mendline.values.evidence import Reproduction
from mendline.values.receipt import Receipt, ReproductionFate
from mendline.values.task import Origin, TestFile
from mendline.values.triage import Commit, Kind

_MOST_COMMITS = 256
_MOST_VERSIONS = 2
_SUSPECT_FILES = 3
_VERSION = re.compile(r"(?<![\d.])\d{1,4}(?:\.\d{1,4}){1,2}(?!\.?\d)")

Example = Callable[[str, int], ReproductionFate]
"""How the report's example ends on a commit. A second number runs it again."""


def with_fixing_commit(receipt: Receipt, ctx: TaskContext) -> Receipt:
    """Adds the fixing commit to a receipt that says "not reproduced", if the history shows one."""
    passing = [each for each in receipt.reproductions if each.fate is ReproductionFate.PASSES_ON_BASE and each.code]
    if not (receipt.triage and receipt.triage.kind is Kind.NOT_REPRODUCED and passing):
        return receipt
    ctx.trace.stage("history")
    checkout = snapshot(ctx.base.root)
    test = Reproduction(passing[-1].id, Origin.GENERATED, TestFile(passing[-1].path, passing[-1].code.encode()))

    @cache
    def example(commit: str, attempt: int) -> ReproductionFate:
        tree, limit = at_commit(checkout, commit), min(ctx.settings.timeout, LONGEST_NEW_TEST)
        run = run_new_file(test, ctx.executor, ctx.base, tree, f"the example at {commit[:8]}", limit, attempt)
        # With no report to name them, the things that an old commit lacks do not count as the bug.
        return judge(test, run, "", ctx.executor.runner).fate

    earlier = _likely_faulty(ctx, [suspect.path for suspect in receipt.suspects.files[:_SUSPECT_FILES]])
    faulty = next((commit for commit in earlier if example(commit, 0) is ReproductionFate.KEPT), None)
    if not (faulty and (fix := _first_to_pass(faulty, example, ctx))):
        return receipt
    name = f"{fix.id[:10]} ({fix.subject})"
    found = f"The example fails just before commit {name}, and passes with it."
    reply = f"Thank you for the report. This seems to be fixed: your example fails before commit {name}, and passes "
    reply += "with it and on the current code. Please tell us if it still fails with a version that has that commit."
    triage = receipt.triage.model_copy(
        update={"fixed_by": fix, "reason": f"{receipt.triage.reason} {found}", "reply": reply}
    )
    return receipt.model_copy(update={"triage": triage, "summary": f"{receipt.summary} {found}"})


def _likely_faulty(ctx: TaskContext, suspects: Sequence[str]) -> Iterator[str]:
    """The releases that the report names, then the code before ever older changes to the suspect files."""
    root, head = ctx.base.root, ctx.base.head
    tags = {found[0]: tag for tag in git_text(root, "tag", "--merged", head).split() if (found := _release(tag))}
    named = [tags[version] for version in dict.fromkeys(_VERSION.findall(ctx.task.objective)) if version in tags]
    yield from (git_text(root, "rev-parse", f"refs/tags/{tag}^{{commit}}") for tag in named[:_MOST_VERSIONS])
    options = ("--first-parent", f"--max-count={_MOST_COMMITS}", "--format=%P")
    changes = git_text(root, "--literal-pathspecs", "log", *options, head, "--", *suspects).splitlines()
    before = [parents.split()[0] for parents in changes if parents]
    yield from (commit for count, commit in enumerate(before, 1) if count.bit_count() == 1 or count == len(before))


def _release(tag: str) -> re.Match[str] | None:
    return re.search(rf"{_VERSION.pattern}$", tag)


def _first_to_pass(faulty: str, example: Example, ctx: TaskContext) -> Commit | None:
    """None unless one commit is the turning point, and a second run on each side of it agrees."""
    root = ctx.base.root
    if not (graph := commits_between(root, faulty, ctx.base.head)):
        return None
    # Bisection looks for the first bad commit, so passing is what counts as bad here.
    marks = {ReproductionFate.PASSES_ON_BASE: CommitResult.BAD, ReproductionFate.KEPT: CommitResult.GOOD}
    [found] = bisect(graph, [""], lambda commit, _: {"": marks.get(example(commit, 0), CommitResult.BROKEN)})
    commit = read_commit(root, found.commits[-1])
    fails_before = all(example(parent, 1) is ReproductionFate.KEPT for parent in commit.parents)
    if len(found.commits) > 1 or not fails_before or example(commit.id, 1) is not ReproductionFate.PASSES_ON_BASE:
        return None
    return Commit(id=commit.id, subject=commit.subject)
