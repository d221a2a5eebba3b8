"""Speaking to OpenAI's and Anthropic's batch services. litellm cannot create Anthropic's jobs, so this is plain HTTP.

Nothing here retries: a second try at creating a job could pay for it twice. Each method raises `Failure`.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Protocol

from mendline.services.models.calls import Call
from mendline.services.models.endpoint import Endpoint, bearer, variable
from mendline.services.models.failures import Failure, FailureKind, Parameter
from mendline.services.models.requests import anthropic_request, openai_request, read_error
from mendline.services.store.files import json_bytes
from mendline.values.formats import dig

_SECONDS = 300


@dataclass(frozen=True)
class Status:
    """What a service says of one job."""

    id: str
    state: str
    ended: bool
    answered: int
    total: int
    label: str | None = None
    """The one that it was created with, where the service keeps labels."""
    cancelled: bool = False
    failure: Failure | None = None
    """Why the job failed as a whole."""
    files: tuple[str, ...] = ()
    """The paths of its results."""


class BatchService(Protocol):
    most_requests: int
    most_bytes: int

    def request(self, id: str, model: str, call: Call, rejected: Set[Parameter]) -> dict[str, object]:
        """The call in the form that `create` takes."""

    def count_tokens(self, model: str, prompt: str) -> int | None:
        """The provider's count of a prompt, if it is needed and can be had."""

    def create(self, requests: Sequence[Mapping[str, object]], label: str) -> str:
        """Submits a job, and returns its id."""

    def status(self, id: str) -> Status: ...

    def jobs(self) -> Iterator[Status]:
        """The account's jobs, newest first."""

    def results(self, status: Status) -> bytes:
        """The result lines of a job that has ended."""


class OpenAIBatches:
    most_requests = 50_000
    most_bytes = 190_000_000

    def __init__(self, address: str | None) -> None:
        headers = {
            **bearer(variable("OPENAI_API_KEY")),
            "OpenAI-Organization": variable("OPENAI_ORGANIZATION") or variable("OPENAI_ORG_ID"),
            "OpenAI-Project": variable("OPENAI_PROJECT_ID"),
        }
        self._endpoint = Endpoint(address or "https://api.openai.com/v1", headers)

    def request(self, id: str, model: str, call: Call, rejected: Set[Parameter]) -> dict[str, object]:
        return openai_request(id, model, call, rejected)

    def count_tokens(self, model: str, prompt: str) -> int | None:
        return None

    def create(self, requests: Sequence[Mapping[str, object]], label: str) -> str:
        lines = b"".join(json_bytes(request) + b"\n" for request in requests)
        file = _record(
            self._endpoint, "POST", "files", data={"purpose": "batch"}, files={"file": (f"{label}.jsonl", lines)}
        )
        job = {"input_file_id": file["id"], "endpoint": requests[0]["url"], "completion_window": "24h"}
        return str(_record(self._endpoint, "POST", "batches", json={**job, "metadata": {"mendline": label}})["id"])

    def status(self, id: str) -> Status:
        return self._status(_record(self._endpoint, "GET", f"batches/{id}"))

    def jobs(self) -> Iterator[Status]:
        return map(self._status, _listed_jobs(self._endpoint, "after"))

    def results(self, status: Status) -> bytes:
        return b"\n".join(self._endpoint.send("GET", path, _SECONDS) for path in status.files)

    def _status(self, job: dict[str, Any]) -> Status:
        state, counts = str(job.get("status")), job.get("request_counts") or {}
        errors = (job.get("errors") or {}).get("data") or ["the job failed"]
        label = dig(job, "metadata", "mendline")
        return Status(
            job["id"],
            state,
            ended=state in ("completed", "failed", "expired", "cancelled"),
            answered=counts.get("completed", 0) + counts.get("failed", 0),
            total=counts.get("total", 0),
            label=str(label or ""),
            cancelled=state == "cancelled",
            failure=read_error(errors[0]) if state == "failed" else None,
            files=tuple(f"files/{job[key]}/content" for key in ("output_file_id", "error_file_id") if job.get(key)),
        )


class AnthropicBatches:
    most_requests = 100_000
    most_bytes = 240_000_000

    def __init__(self, address: str | None) -> None:
        headers = {
            "anthropic-version": "2023-06-01",
            "x-api-key": variable("ANTHROPIC_API_KEY"),
            **bearer(variable("ANTHROPIC_AUTH_TOKEN")),
        }
        root = (address or "https://api.anthropic.com").rstrip("/").removesuffix("/messages").removesuffix("/v1")
        self._endpoint = Endpoint(f"{root}/v1/messages", headers)

    def request(self, id: str, model: str, call: Call, rejected: Set[Parameter]) -> dict[str, object]:
        return anthropic_request(id, model, call, rejected)

    def count_tokens(self, model: str, prompt: str) -> int | None:
        body = {"model": model, "messages": [{"role": "user", "content": prompt}]}
        count = self._endpoint.ask("POST", "count_tokens", _SECONDS, json=body).get("input_tokens")
        return count if isinstance(count, int) else None

    def create(self, requests: Sequence[Mapping[str, object]], label: str) -> str:
        return str(_record(self._endpoint, "POST", "batches", json={"requests": requests})["id"])

    def status(self, id: str) -> Status:
        return self._status(_record(self._endpoint, "GET", f"batches/{id}"))

    def jobs(self) -> Iterator[Status]:
        return map(self._status, _listed_jobs(self._endpoint, "after_id"))

    def results(self, status: Status) -> bytes:
        return self._endpoint.send("GET", f"batches/{status.id}/results", _SECONDS)

    def _status(self, job: dict[str, Any]) -> Status:
        state, counts = str(job.get("processing_status")), job.get("request_counts") or {}
        total = sum(counts.values())
        cancelled = bool(job.get("cancel_initiated_at"))
        return Status(job["id"], state, state == "ended", total - counts.get("processing", 0), total, None, cancelled)


def _record(endpoint: Endpoint, method: str, path: str, **content: Any) -> dict[str, Any]:
    """A file or a job."""
    answer = endpoint.ask(method, path, _SECONDS, **content)
    if not isinstance(answer.get("id"), str):
        raise Failure(FailureKind.TRANSIENT, "The answer holds no id.")
    return answer


def _listed_jobs(endpoint: Endpoint, cursor: str) -> Iterator[dict[str, Any]]:
    position: dict[str, str] = {}
    while True:
        page = endpoint.ask("GET", "batches", _SECONDS, params={"limit": 100, **position})
        if not isinstance(entries := page.get("data"), list):
            raise Failure(FailureKind.TRANSIENT, "The answer holds no list of jobs.")
        yield from entries
        if not (entries and page.get("has_more")):
            return
        position = {cursor: entries[-1]["id"]}
