"""Intake: a submission becomes a task, the tree that the task may see, and a sealed acceptance."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from mendline.services.config import override
from mendline.services.git.snapshot import at_commit, snapshot
from mendline.services.runners.ids import file_for
from mendline.services.store.manifest import stable_repr
from mendline.services.store.model_names import reply_folders
from mendline.stages.intake.sealing import seal
from mendline.stages.intake.submission import Submission
from mendline.stages.intake.testfiles import normalize_test_id, place
from mendline.values.acceptance import Acceptance
from mendline.values.errors import UsageError
from mendline.values.recipe import Recipe
from mendline.values.settings import Settings
from mendline.values.task import Budget, GivenPatch, Scope, Task, TestFile
from mendline.values.text import clip
from mendline.values.tree import Tree

_OBJECTIVE_TOKENS = 8000


@dataclass(frozen=True, repr=False)
class Contract:
    """A checked submission: what the stages may see, and the acceptance that they may not."""

    task: Task
    base: Tree
    sealed: Acceptance
    settings: Settings
    """The run's settings, overridden by the task's own."""
    fingerprint: str
    """Changes when anything that was handed in changes, the repository's files included."""
    recipe: Recipe | None = None
    """The environment that the task must run in. With None, preflight finds or builds one."""
    borrow: Callable[[], GivenPatch | None] | None = None
    """Waits for an earlier task with a similar report, and gives its patch. It may raise `Waiting`."""


def intake(submission: Submission, settings: Settings) -> Contract:
    """Runs no repository code and spends nothing, so it also serves to check input. Raises `UsageError`."""
    if not submission.text.strip():
        raise UsageError(f"The issue {submission.id!r} is empty. Describe the bug.")
    settings = override(settings, submission.settings, f"task {submission.id!r}")
    # Reply folders inside the repository would join the map, and the prompts would change from one round to the next.
    tree = snapshot(submission.repo, hide=[*submission.hide, *reply_folders(settings)])
    if submission.commit:
        tree = at_commit(tree, submission.commit)
    submission = replace(
        submission, failing=tuple(normalize_test_id(test, tree, submission.repo) for test in submission.failing)
    )
    acceptance = [each for spec in submission.accept for each in place(spec, tree, "--accept", replaces=True)]
    base, sealed = seal(submission, acceptance, tree)
    placed = [each for spec in submission.repro for each in place(spec, base, "--repro", replaces=False)]
    for each in placed:
        is_hidden = each.source and base.files.get(each.source) != tree.files.get(each.source)
        if is_hidden or any(each.file == other.file for other in acceptance):
            raise UsageError(f"{each.file} is given both as --repro and as acceptance. Give it as one of them.")
    for test in submission.failing:
        if "::" in test and not file_for(test, base):
            raise UsageError(f"--failing {test}: no test file holds it. Spell it as path/to/test_file.py::test_name.")
    task = Task(
        id=submission.id,
        objective=clip(submission.text.strip().replace("\r\n", "\n"), _OBJECTIVE_TOKENS),
        scope=Scope(settings.allow, settings.deny, settings.allow_tests, settings.max_changed_lines),
        budget=Budget(settings.max_task_cost, settings.max_task_tokens, settings.max_task_time),
        failing=submission.failing,
        failing_checks=submission.failing_checks,
        reproductions=tuple(TestFile(each.path, each.blob.data, each.path in submission.generated) for each in placed),
        patches=submission.patches,
        regression=submission.regression,
        commit=tree.head if submission.commit else None,
        leads=submission.leads,
        issue=submission.issue,
    )
    return Contract(task, base, sealed, settings, _fingerprint(submission, task, tree, sealed))


def _fingerprint(submission: Submission, task: Task, tree: Tree, sealed: Acceptance) -> str:
    """Run folders store this digest, so the text that it hashes is a stored format."""
    given = (task.objective, task.failing, task.failing_checks, task.reproductions, task.patches, task.regression)
    secret = (sorted(sealed.files.items()), sealed.targets, sealed.tests, sealed.commands)
    settings = sorted(submission.settings.items())
    return hashlib.sha256(stable_repr((given, secret, settings, tree.digest)).encode()).hexdigest()
