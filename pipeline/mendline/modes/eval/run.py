"""Runs a benchmark: checks out each instance, solves it unless predictions are given, grades it and sums up."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mendline.modes.driver import solve_all, task_threads
from mendline.modes.eval.checkouts import check_source, with_checkout
from mendline.modes.eval.dataset import Instance
from mendline.modes.eval.grader import Grader
from mendline.modes.eval.history import with_proven_history
from mendline.modes.eval.patches import paths_in
from mendline.modes.eval.predictions import Predictions, harness_command, predictions_file
from mendline.modes.eval.pulls import Puller
from mendline.modes.solve import amend, announce_stored, explain_failure
from mendline.report.analysis import analyse, analysis_markdown, finished
from mendline.report.markdown import summary_markdown
from mendline.report.runs import ROSTER, Evaluation, Preset, Roster
from mendline.report.summary import totals
from mendline.services.models.problems import NO_MODEL
from mendline.services.session import Session
from mendline.services.store.files import json_bytes, text_bytes, write_atomic
from mendline.services.store.model_names import ModelName
from mendline.stages.intake.submission import Submission
from mendline.values.errors import MendlineError, SetupError, UsageError
from mendline.values.receipt import Grade, GradeRecord, Receipt, ReplySource, Verdict
from mendline.values.settings import Settings
from mendline.values.steps import PART_OF, Step

_GRADED_INPUT = "graded-input"


@dataclass(frozen=True, repr=False)
class Benchmark:
    """What an `eval` run is asked to do."""

    dataset: str
    instances: Sequence[Instance]
    git_base: str
    predictions: Predictions | None = None
    """With these, the run only grades."""
    preset: Preset | None = None
    grade_candidates: bool = False
    pull: bool = False
    max_image_gb: float | None = None
    clones: Sequence[Path] = ()
    """Repositories on this machine to take commits from, before `git_base`."""

    @property
    def mode(self) -> str:
        """Two modes, so that grading can never overwrite the receipts of a run that solved."""
        return "eval --predictions" if self.predictions else "eval"

    @property
    def roster(self) -> Roster:
        repos = {instance.id: instance.repository for instance in self.instances}
        source = self.predictions.source if self.predictions else None
        marks = {instance.id: instance.marks for instance in self.instances if instance.marks is not None}
        return Roster(dataset=self.dataset, repos=repos, preset=self.preset, predictions=source, marks=marks)

    @property
    def missing_clones(self) -> list[Path]:
        """Where mined rows say that their clone lies and none does, as after the dataset has moved."""
        named = {each.clone for each in self.instances if each.clone and not (each.laid_out or self.clones)}
        return sorted(clone for clone in named if not clone.is_dir())

    def check(self, settings: Settings) -> None:
        for instance in self.instances:
            check_source(instance, settings)
        if self.predictions and (self.preset or self.grade_candidates):
            raise UsageError("--predictions only grades. Leave out --preset and --grade-candidates.")
        for clone in self.clones:
            if not clone.is_dir():
                raise UsageError(f"--repo {clone} is not a folder. Give the path of a clone.")
        if self.max_image_gb is not None and not (self.pull and self.max_image_gb >= 0):
            raise UsageError("--max-image-gb bounds the images that --pull fetches. Give --pull, and 0 or more.")
        if not (self.predictions or settings.has_replies):
            raise UsageError(NO_MODEL)


def prompt_only(settings: Settings) -> Settings:
    """One repair prompt on the model-free context, and nothing else."""
    signals = (part for part in settings.off if not isinstance(part, Step))
    steps = (step for step in Step if step not in PART_OF)
    return settings.model_copy(update={"candidates": 1, "off": (*steps, *signals)})


def evaluate(benchmark: Benchmark, session: Session) -> Evaluation:
    session.run.write(ROSTER, json_bytes(benchmark.roster.model_dump(), indent=2))
    if benchmark.pull:
        return Evaluation.of(benchmark.roster, _pull_and_run(benchmark, session))
    return Evaluation.of(benchmark.roster, _run(benchmark.instances, benchmark, session))


def _pull_and_run(benchmark: Benchmark, session: Session) -> list[Receipt]:
    """A row that an earlier process graded is left as it is, since its image may have been removed since."""
    inputs = {
        each.id: _input_digest(each, benchmark, session.settings) for each in benchmark.instances if not each.laid_out
    }
    earlier = {id: receipt for id, digest in inputs.items() if (receipt := _graded_earlier(id, digest, session))}
    receipts = [announce_stored(receipt, session) for receipt in earlier.values()]
    pending = [instance for instance in benchmark.instances if instance.id not in earlier]
    for group in Puller(session, benchmark.max_image_gb).groups(pending):
        receipts += (_not_started(id, reason, session) for id, reason in group.failures.items())
        for receipt in _run(group.instances, benchmark, session):
            session.run.task(receipt.task_id).write(_GRADED_INPUT, _stamp(inputs.get(receipt.task_id, ""), receipt))
            receipts.append(receipt)
    return receipts


def _input_digest(instance: Instance, benchmark: Benchmark, settings: Settings) -> str:
    submission, given = instance.submission, benchmark.predictions
    row = (submission.text, submission.commit, submission.accept_diff, submission.settings, instance.gold)
    tests = (instance.fail_to_pass, instance.pass_to_pass, instance.harness.commands, instance.harness.image)
    limits = settings.model_fields_set & {"timeout", "memory_mb"}
    return ascii((row, tests, given and given.diffs.get(instance.id), benchmark.grade_candidates, sorted(limits)))


def _stamp(inputs: str, receipt: Receipt) -> bytes:
    return hashlib.sha256(ascii((inputs, receipt.patch, receipt.resolved)).encode()).hexdigest().encode()


def _graded_earlier(id: str, inputs: str, session: Session) -> Receipt | None:
    folder = session.run.task(id)
    receipt = folder.receipt()
    if not (receipt and receipt.grading and finished(receipt)) or receipt.capped:
        return None
    return receipt if folder.read(_GRADED_INPUT) == _stamp(inputs, receipt) else None


def _run(instances: Sequence[Instance], benchmark: Benchmark, session: Session) -> list[Receipt]:
    with task_threads(session, session.settings.workers) as threads:
        fetched = list(threads.map(partial(_check_out, benchmark, session), instances))
        ready = [each for each in fetched if isinstance(each, Instance)]
        receipts = [each for each in fetched if isinstance(each, Receipt)]
        if benchmark.predictions:
            receipts += threads.map(partial(_grade_prediction, benchmark.predictions, session), ready)
    if not benchmark.predictions:
        receipts += _solve(ready, benchmark.grade_candidates, session)
    return receipts


def _check_out(benchmark: Benchmark, session: Session, instance: Instance) -> Instance | Receipt:
    try:
        return with_checkout(instance, session.settings, benchmark.git_base, benchmark.clones)
    except MendlineError as error:
        return _not_started(instance.id, str(error), session)


def _not_started(id: str, reason: str, session: Session) -> Receipt:
    return amend(_failed(Receipt(task_id=id, verdict=None, summary=""), reason), session)


def _solve(instances: Sequence[Instance], grade_candidates: bool, session: Session) -> list[Receipt]:
    by_id = {instance.id: instance for instance in instances}

    def after(submission: Submission, receipt: Receipt) -> Receipt:
        if not finished(receipt):
            return amend(receipt.model_copy(update={"resolved": False}), session)
        try:
            receipt = with_proven_history(receipt, session.run.task(submission.id), submission.repo)
        except SetupError as error:
            return amend(_failed(receipt, str(error)), session)
        return amend(_graded(by_id[submission.id], receipt, receipt.patch, session, grade_candidates), session)

    return solve_all([instance.submission for instance in instances], session, after)


def _grade_prediction(predictions: Predictions, session: Session, instance: Instance) -> Receipt:
    started, diff = time.monotonic(), predictions.diff_for(instance)
    blank = Receipt(task_id=instance.id, verdict=None, summary="", patch=diff or None, changed=paths_in(diff or ""))
    receipt = _graded(instance, blank, diff, session)
    summary = receipt.grading.reason if receipt.grading else ""
    seconds = round(time.monotonic() - started, 2)
    return amend(receipt.model_copy(update={"summary": summary, "seconds": seconds}), session)


def _graded(
    instance: Instance, receipt: Receipt, diff: str | None, session: Session, candidates_too: bool = False
) -> Receipt:
    """A failure to grade ends this task alone."""
    folder = session.run.task(instance.id)
    try:
        grader = Grader(instance, session.settings, folder, session.slots, session.builds)
        grading = grader.grade(diff)
        candidates = tuple(
            each.model_copy(update={"resolved": grader.grade(each.patch).grade is Grade.RESOLVED})
            if candidates_too and each.patch
            else each
            for each in receipt.candidates
        )
    except Exception as error:
        return _failed(receipt, explain_failure(error, folder))
    update: dict[str, object] = {
        "resolved": grading.grade is Grade.RESOLVED,
        "grading": grading,
        "candidates": candidates,
    }
    if grading.grade is Grade.ERROR:
        update |= {"verdict": Verdict.ERROR, "summary": grading.reason}
    return receipt.model_copy(update=update)


def _failed(receipt: Receipt, reason: str) -> Receipt:
    grading = GradeRecord(grade=Grade.ERROR, reason=reason)
    return receipt.model_copy(
        update={"verdict": Verdict.ERROR, "summary": reason, "resolved": False, "grading": grading}
    )


def write_outputs(evaluation: Evaluation, model: str | None, out: Path) -> Mapping[str, object]:
    """Write the predictions and the summaries beside the receipts, and return the content of summary.json."""
    roster, receipts, analysis = evaluation.roster, evaluation.receipts, analyse(evaluation)
    predictions = out.absolute() / "predictions.jsonl"
    write_atomic(predictions, predictions_file(receipts, _system_name(evaluation, model)))
    summary = {
        "tasks": [receipt.model_dump(mode="json") for receipt in receipts],
        **totals(receipts),
        "resolved": analysis.resolved.count,
        "dataset": roster.dataset,
        "preset": roster.preset,
        "analysis": analysis.model_dump(mode="json"),
        "harness_command": harness_command(roster.dataset, predictions),
    }
    write_atomic(out / "summary.json", json_bytes(summary, indent=2) + b"\n")
    write_atomic(out / "summary.md", text_bytes(summary_markdown(receipts, analysis_markdown(analysis))))
    return summary


def _system_name(evaluation: Evaluation, model: str | None) -> str:
    """The harness makes a folder of this name, so `batch:DIR` and `replay:DIR` lose their paths."""
    roster = evaluation.roster
    if roster.predictions:
        return Path(roster.predictions).stem
    name = model.partition(":")[0] if model and ModelName(model).source is not ReplySource.LIVE else model
    return "-".join(filter(None, ["mendline", roster.preset, name]))
