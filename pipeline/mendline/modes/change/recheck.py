"""Reopens a stored task on one commit, to run its tests again with another patch."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from mendline.modes.change.proposal import Proposal
from mendline.modes.fix import fix
from mendline.report.repeat import read_repeat
from mendline.services.config import NO_MODEL_NAME, load_settings
from mendline.services.git.patches import render_diff
from mendline.services.git.submodules import changed_submodules
from mendline.services.store.files import text_bytes
from mendline.stages.intake.submission import Submission
from mendline.values.errors import MendlineError
from mendline.values.receipt import Verdict
from mendline.values.settings import Settings
from mendline.values.task import GivenPatch, Origin
from mendline.values.text import some
from mendline.values.tree import Blob, Patch, Tree

NO_MODEL: Mapping[str, object] = {"model": NO_MODEL_NAME, "stage_models": {}, "reuse": None}


class FailedCheck(MendlineError):
    """The tests do not agree with the change, or could not be run."""


@dataclass(frozen=True)
class Reopened:
    """A task as its receipt's repeat command gives it, on the commit that `base` shows. `flags` come first."""

    proposal: Proposal
    base: Tree
    flags: Mapping[str, object]

    def inputs(self, overrides: Mapping[str, object]) -> tuple[Submission, Settings]:
        receipt = self.proposal.receipt
        command = read_repeat(receipt.repeat_command or "", self.proposal.folder.path)
        submission = Submission(
            receipt.task_id,
            receipt.objective or receipt.task_id,
            self.base.root,
            self.base.head,
            accept=command.inputs["accept"],
            accept_tests=command.inputs["accept_test"],
            accept_cmds=command.inputs["accept_cmd"],
            failing=command.inputs["failing"],
            failing_checks=command.inputs["failing_check"],
            repro=command.inputs["repro"],
        )
        settings = load_settings(self.base.root, {**command.settings, **self.flags, **overrides})
        return replace(submission, hide=self._sealed_originals() if settings.has_replies else ()), settings

    def _sealed_originals(self) -> tuple[Path, ...]:
        """The command names copies of the sealed files, so any originals in the repository must be hidden too."""
        copies = (path.read_bytes() for path in (self.proposal.folder.path / "acceptance").rglob("*") if path.is_file())
        sealed = {Blob(data).id for data in copies if data.strip()}
        return tuple(self.base.root / path for path, id in self.base.files.items() if id in sealed)

    def run_folder(self, name: str, settings: Settings) -> Path:
        digest = hashlib.sha256(ascii((self.base.head, settings)).encode()).hexdigest()
        return self.proposal.folder.path / f"{name}-{digest[:10]}"

    def recheck(self, patch: Patch, also_good: Collection[Verdict] = ()) -> str:
        """Sends the patch through the workflow with no model, and says how it ended. Raises `FailedCheck`."""
        if changed := changed_submodules(self.base):
            raise FailedCheck(
                f"It cannot be checked again, because {some(changed)} is not the submodule commit that HEAD records. "
                "Commit that change, or undo it with git submodule update."
            )
        diff = text_bytes(render_diff(patch))
        try:
            submission, settings = self.inputs(NO_MODEL)
            # A GIVEN patch would have its scratch files left out, and what is checked must be what is committed.
            submission = replace(submission, patches=(GivenPatch("patch.diff", diff, Origin.GENERATED),))
            again, place = fix(submission, settings, self.run_folder("recheck", settings), None)
        except MendlineError as error:
            raise FailedCheck(f"It cannot be checked again: {error}") from None
        if again.patch and text_bytes(again.patch) != diff:
            raise FailedCheck(f"Only a part of it could be checked again. See {place / 'receipt.md'}")
        good_enough = (Verdict.ACCEPTED, Verdict.PLAUSIBLE, self.proposal.receipt.verdict, *also_good)
        if not again.patch or again.verdict not in good_enough:
            raise FailedCheck(f"Checked again, it is {again.verdict}: {again.summary} See {place / 'receipt.md'}")
        return f"Checked again, it is {again.verdict}."
