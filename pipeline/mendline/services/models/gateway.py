"""Opening a run's models, and giving each task an `Asker` that uses them."""

import time
from collections.abc import Mapping
from contextlib import ExitStack

from mendline.services.models.asker import Asker
from mendline.services.models.batch import Batch
from mendline.services.models.batch_api import BatchApi, Report
from mendline.services.models.budget import Account, Ledger
from mendline.services.models.calls import CallLimiter, Model
from mendline.services.models.catalog import Price, facts_for
from mendline.services.models.problems import usage_problems
from mendline.services.models.prompts import PromptBuilder
from mendline.services.models.replay import Replay
from mendline.services.store.jobs import JobFolder
from mendline.services.store.model_names import ModelName, models_named
from mendline.services.store.run import RunFolder, read_run
from mendline.services.store.task import TaskFolder
from mendline.services.store.trace import Trace
from mendline.values.errors import UsageError
from mendline.values.receipt import ReplySource, Spend
from mendline.values.settings import Settings
from mendline.values.steps import Request
from mendline.values.task import Budget

_FIRST_POLL = 0.5
_LONGEST_POLL = 60


class Gateway:
    """Holds what tasks share: the models, the slots for calls, and the run's spend. The run's clock starts here."""

    def __init__(self, settings: Settings, run: RunFolder) -> None:
        if problems := usage_problems(settings):
            raise UsageError(problems[0])
        self._settings = settings
        self._limiter = CallLimiter(settings.max_calls)
        budget = Budget(settings.max_cost, settings.max_tokens, settings.max_time)
        self._ledger = Ledger(budget, self._limiter)
        self._reused = {task.task_id: task for task in read_run(settings.reuse).tasks} if settings.reuse else {}
        models = {name.text: self._open(name, run) for name in models_named(settings)}
        names = {stage: settings.model_for(stage) for stage in Request}
        self._models = {stage: models[name] for stage, name in names.items() if name}
        self._batches = [model for model in models.values() if isinstance(model, Batch)]
        self._services = [model for model in models.values() if isinstance(model, BatchApi)]
        self._refuse_to_abandon_jobs(JobFolder(run.path))
        prices = {name.text: facts_for(name, settings).price for name in models_named(settings)}
        for folder in run.tasks:
            self._book_stored_replies(folder, prices)

    @property
    def spend(self) -> Spend:
        """The cost of every stored reply, those of earlier processes included."""
        return self._ledger.spend

    @property
    def capped(self) -> str | None:
        """The run-wide cap that has refused a call or run out."""
        return self._ledger.capped

    @property
    def source(self) -> ReplySource | None:
        """Where the patches' text comes from."""
        if model := self._models.get(Request.REPAIR) or next(iter(self._models.values()), None):
            return model.name.source
        return ReplySource.REPLAYED if self._settings.reuse else None

    @property
    def has_inherited_jobs(self) -> bool:
        """Whether an earlier process left jobs at a batch service."""
        return any(service.has_inherited_jobs for service in self._services)

    def warm_up(self) -> None:
        """Starts the slow work that the first call would otherwise wait for."""
        for model in self._models.values():
            model.warm_up()

    def asker(self, budget: Budget, folder: TaskFolder, trace: Trace, shared: Mapping[str, object]) -> Asker:
        """Makes a task's asker, which starts the task's clock. `shared` is given to every template."""
        self.warm_up()
        prompts = PromptBuilder(self._settings, shared)
        account = Account(self._ledger, folder, prompts.issue_hash, budget)
        reused = self._reused.get(folder.task_id)
        return Asker(self._models, self._settings, prompts, account, self._limiter, trace, reused)

    def await_jobs(self, report: Report) -> bool:
        """Submits the requests that --batch-api has queued, and waits until every job's replies are stored.

        Returns False if there is no batch service, or if the run's time ran out first.
        """
        started = time.monotonic()
        while self._services and not self._ledger.caps.out_of_time:
            with ExitStack() as locks:
                for service in self._services:
                    locks.enter_context(service.lock)
                told = max(service.advance(report) for service in self._services)
                if all(service.is_idle for service in self._services):
                    self._ledger.release_queued()
                    return True
            seconds = max(told, min(_FIRST_POLL + (time.monotonic() - started) / 4, _LONGEST_POLL))
            left = self._ledger.caps.seconds_left
            self._limiter.pause(seconds if left is None else min(seconds, left))
        return False

    def flush(self) -> None:
        """Write each batch folder's requests: those that tasks have made in this process and no result answers."""
        for batch in self._batches:
            batch.flush()

    def stop(self) -> None:
        """Every `ask`, waiting or new, raises KeyboardInterrupt. A reply that still arrives is stored."""
        self._limiter.stop()

    def _open(self, name: ModelName, run: RunFolder) -> Model:
        facts = facts_for(name, self._settings)
        match name.source:
            case ReplySource.REPLAYED:
                return Replay(name, facts)
            case ReplySource.BATCH:
                return Batch(name, facts)
            case ReplySource.LIVE if self._settings.batch_api:
                return BatchApi(name, facts, self._settings, run, self._ledger)
            case ReplySource.LIVE:
                from mendline.services.models.live import Live  # what it retries with takes a moment to import

                return Live(name, facts, self._settings, self._limiter)

    def _refuse_to_abandon_jobs(self, folder: JobFolder) -> None:
        served = {service.name.text for service in self._services}
        if job := next((job for job in folder.jobs() if job.model not in served), None):
            raise UsageError(
                f"This run has a batch job of {job.model} whose replies are not collected. "
                f"Give that model and --batch-api to collect them, or remove {folder.path} to do without."
            )

    def _book_stored_replies(self, folder: TaskFolder, prices: Mapping[str, Price | None]) -> None:
        for batch in self._batches:
            batch.collect(folder)
        for record in folder.replies.records():
            self._ledger.book(folder.task_id, record, prices.get(record.model))
