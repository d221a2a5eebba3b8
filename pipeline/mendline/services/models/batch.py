"""`batch:DIR`: requests and results as files in OpenAI's Batch format."""

import threading

from mendline.services.models.calls import Call, Completion, Overflow
from mendline.services.models.catalog import Facts, batch_model, listed_facts, without_provider
from mendline.services.models.failures import Failure, FailureKind, Parameter
from mendline.services.models.requests import custom_id, openai_request, read_results
from mendline.services.models.responses import read_completion
from mendline.services.models.tokens import offline_bound
from mendline.services.store.files import json_bytes, read_if_present, write_atomic
from mendline.services.store.model_names import REQUESTS_FILE, RESULTS_FILE, ModelName
from mendline.services.store.task import Exchange, TaskFolder
from mendline.values.errors import ProviderError, Waiting
from mendline.values.formats import dig
from mendline.values.text import plural

_MOST_REQUESTS = 50_000
_MOST_BYTES = 200_000_000


class Batch:
    """A model that answers from `results.jsonl`, and queues in `requests.jsonl` what that file lacks."""

    takes_n = False
    marks_cache = False

    def __init__(self, name: ModelName, facts: Facts) -> None:
        self.name = name
        self.facts = facts
        self._folder = name.folder.absolute()
        self._answers: dict[str, object] = {}
        self._failures: dict[str, Failure] = {}
        self._requests: dict[str, bytes] = {}
        self._lock = threading.Lock()
        self._unread: list[int] = []
        self._rejected: set[Parameter] = set()
        for number, result in read_results(read_if_present(self._folder / RESULTS_FILE) or b""):
            if result is None:
                self._unread.append(number)
            elif result.failure:
                self._failures[result.id] = result.failure
                if result.failure.parameter:
                    self._rejected.add(result.failure.parameter)
            else:
                self._answers.setdefault(result.id, result.body)

    def warm_up(self) -> None:
        pass

    def most_tokens(self, prompt: str) -> int:
        return offline_bound(prompt, self.facts)

    def complete(self, call: Call) -> Completion:
        (record,) = call.records
        id = custom_id(call.folder.task_id, record)
        if id in self._answers:
            return self._completion(id, call.prompt.text)
        if failure := self._failures.get(id):
            self._check_worth_repeating(id, failure)
            call.note(f"Batch request {id} failed and is asked again: {failure.safe_words()}.")
        call.folder.pending.save(Exchange(record, call.prompt.text, reply=""))
        request = openai_request(id, without_provider(batch_model(self.name)), call, self._rejected)
        with self._lock:
            self._requests[id] = json_bytes(request) + b"\n"
        raise Waiting(self._why_waiting())

    def is_current(self, task_id: str, stored: Exchange) -> bool:
        return True

    def collect(self, folder: TaskFolder) -> None:
        """Store the task's results now. They are paid for, and the file may be replaced before the task next runs."""
        for record in folder.pending.records():
            id = custom_id(folder.task_id, record)
            if id in self._answers and (asked := folder.pending.load(record.name)):
                (exchange,) = self._completion(id, asked.prompt).exchanges(asked.prompt, (record,))
                folder.replies.save(exchange)
                folder.pending.remove(record.name)

    def flush(self) -> None:
        """What exceeds the limits of one file stays pending, and goes into the next round's."""
        with self._lock:
            lines = [self._requests[id] for id in sorted(self._requests)[:_MOST_REQUESTS]]
            size = sum(map(len, lines))
            while size > _MOST_BYTES:
                size -= len(lines.pop())
            write_atomic(self._folder / REQUESTS_FILE, b"".join(lines))

    def _check_worth_repeating(self, id: str, failure: Failure) -> None:
        """A bad key or an empty account is worth it: the user mends those outside Mendline."""
        if failure.kind is FailureKind.OVERFLOW:
            raise Overflow
        if failure.kind in (FailureKind.REFUSED, FailureKind.UNKNOWN_MODEL):
            raise ProviderError(
                f"Batch request {id} was refused ({failure.safe_words()}), and would be again. "
                f"Give another #MODEL, or remove its line from {self._folder / RESULTS_FILE} to ask once more."
            )

    def _why_waiting(self) -> str:
        """A line that cannot be read may hold a reply that is paid for, so it is not passed over in silence."""
        waiting = f"Waiting for {self._folder / RESULTS_FILE} to answer {self._folder / REQUESTS_FILE}."
        if not self._unread:
            return waiting
        return (
            f"{waiting} {plural(len(self._unread), 'line')} of the results could not be read, starting at line "
            f"{self._unread[0]}. Before you submit again, check that each line is one JSON object with a custom_id."
        )

    def _completion(self, id: str, prompt: str) -> Completion:
        """Priced by the model that answered, unless the user has given a price."""
        body = self._answers[id]
        is_listed = self.facts.price == listed_facts(batch_model(self.name)).batch_price
        price = listed_facts(str(dig(body, "model"))).batch_price if is_listed else self.facts.price
        return read_completion(body, prompt, price)
