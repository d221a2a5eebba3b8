"""Writing a call as a request of OpenAI's or Anthropic's batch format, and reading the line that answers it."""

import hashlib
import json
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass

from mendline.services.models.calls import Call
from mendline.services.models.catalog import Facts
from mendline.services.models.client import anthropic_options
from mendline.services.models.failures import Failure, FailureKind, Parameter, read_failure
from mendline.services.models.responses import read_choices
from mendline.services.store.files import text_bytes
from mendline.services.store.task import ReplyRecord
from mendline.values.formats import dig, json_object

CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_DROPPABLE = frozenset(Parameter) - {Parameter.N, Parameter.MAX_TOKENS}
# An error in a result line may come without a status.
_STATUS_OF_CODE = {
    re.compile(r"authentication|permission|invalid_api_key"): 401,
    re.compile(r"not_found"): 404,
    re.compile(r"invalid|unsupported|mismatched|content_policy|too_large"): 400,
}


@dataclass(frozen=True)
class Result:
    """One line of a batch's results: a reply's body, or else a failure."""

    id: str
    body: object
    failure: Failure | None


def custom_id(task_id: str, record: ReplyRecord) -> str:
    """At most 64 letters, digits, `_` and `-`, which every provider takes."""
    tail = f"-{record.stage}-{record.sample}-{hashlib.sha256(text_bytes(f'{task_id} {record.key}')).hexdigest()[:12]}"
    return re.sub(r"[^A-Za-z0-9_-]+", "_", task_id)[: 64 - len(tail)] + tail


def openai_cache_options(call: Call, facts: Facts) -> dict[str, object]:
    """The key sends a task's calls to one cache. Without the mode, newer models charge for caching whole prompts."""
    marks = {Parameter.CACHE_MARKS.value: {"mode": "explicit"}} if facts.cache_breakpoints else {}
    return {Parameter.CACHE_KEY.value: f"mendline-{call.records[0].issue_hash}", **marks}


def openai_request(id: str, model: str, call: Call, rejected: Set[Parameter]) -> dict[str, object]:
    facts = call.model.facts
    options = _options(call, rejected, openai_cache_options(call, facts) if facts.cache_breakpoints else {})
    kind = "input_text" if facts.responses_only else "text"
    content = call.prompt.blocks(_BREAKPOINT, kind) if Parameter.CACHE_MARKS in options else call.prompt.text
    messages = [{"role": "user", "content": content}]
    if facts.responses_only:
        if effort := options.pop(Parameter.REASONING, None):
            options["reasoning"] = {"effort": effort}
        url, body = "/v1/responses", {"input": messages, "max_output_tokens": call.max_tokens, "store": False}
    else:
        url, body = "/v1/chat/completions", {"messages": messages, "max_completion_tokens": call.max_tokens}
    return {"custom_id": id, "method": "POST", "url": url, "body": {"model": model, **body, **options}}


def anthropic_request(id: str, model: str, call: Call, rejected: Set[Parameter]) -> dict[str, object]:
    options = anthropic_options(model, {"max_tokens": call.max_tokens, **_options(call, rejected, {})})
    messages = [{"role": "user", "content": call.prompt.blocks(CACHE_CONTROL)}]
    return {"custom_id": id, "params": {"model": model, "messages": messages, **options}}


def read_results(data: bytes) -> Iterator[tuple[int, Result | None]]:
    """Each line's number and its result, in either provider's format. None for a line that cannot be read."""
    # Read as JSON is, not by `to_text`: one line torn inside a character must not garble every other reply.
    text = data.decode(json.detect_encoding(data), errors="replace")
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            yield number, _result(json_object(line))


def read_error(error: object, status: object = None) -> Failure:
    """Classifies the error object of a result or of a whole job."""
    code = dig(error, "code") or dig(error, "type")
    words = ": ".join(map(str, filter(None, (code, dig(error, "message"))))) or str(error)
    if status in (200, None):
        status = next((number for codes, number in _STATUS_OF_CODE.items() if codes.search(str(code))), None)
    return read_failure(status, words, _DROPPABLE)


def _options(call: Call, rejected: Set[Parameter], more: dict[str, object]) -> dict[str, object]:
    effort = call.reasoning and call.reasoning.value
    wanted = {Parameter.TEMPERATURE.value: call.temperature, Parameter.REASONING.value: effort, **more}
    return {name: value for name, value in wanted.items() if value is not None and name not in rejected}


def _result(line: object) -> Result | None:
    if not isinstance(id := dig(line, "custom_id"), str):
        return None
    body = dig(line, "response", "body") or dig(line, "result", "message")
    given = str(dig(line, "response", "status_code"))
    status = int(given) if given.isdecimal() else None
    if error := dig(line, "error") or dig(body, "error") or dig(line, "result", "error", "error"):
        return Result(id, None, read_error(error, status))
    if status not in (200, None):
        return Result(id, None, read_error(f"status {status}", status))
    if not read_choices(body):
        why = dig(line, "result", "type") or "the result holds no reply"
        return Result(id, None, Failure(FailureKind.TRANSIENT, str(why)))
    return Result(id, body, None)
