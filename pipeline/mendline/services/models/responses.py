"""Reading a model's answer. litellm gives every provider's as a chat completion; batch services use their own forms."""

import re
from collections.abc import Mapping

from mendline.services.models.calls import Choice, Completion
from mendline.services.models.catalog import Price
from mendline.services.store.files import text_bytes
from mendline.values.formats import dig
from mendline.values.receipt import Spend
from mendline.values.text import estimate_tokens

_OUT_OF_ROOM = re.compile(r"length|max_(output_)?tokens|context_window", re.IGNORECASE)
_BROKEN_OFF = re.compile(r"filter|refusal|resource|error|abort|cancel|malformed|pause|incomplete", re.IGNORECASE)
# A server that does not parse thinking leaves it in the text.
_INLINE_THINKING = re.compile(r"\A\s*<think>(.*?)(</think>\s*|\Z)", re.DOTALL)


def read_completion(body: object, prompt: str, price: Price | None) -> Completion:
    body = _as_chat_completion(body)
    choices, usage = read_choices(body), dig(body, "usage")
    counted_in = _count(usage, "prompt_tokens")
    # Some providers bill thinking, and count it only in the total.
    counted_out = max(_count(usage, "completion_tokens"), counted_in and _count(usage, "total_tokens") - counted_in)
    input_tokens = counted_in or estimate_tokens(prompt)
    output_tokens = counted_out or sum(estimate_tokens(choice.text) for choice in choices)
    cached = min(_count(usage, "prompt_tokens_details", "cached_tokens"), input_tokens)
    written = _count(usage, "prompt_tokens_details", "cache_write_tokens") or _count(
        usage, "cache_creation_input_tokens"
    )
    spend = Spend(
        calls=1,
        input_tokens=input_tokens,
        cached_tokens=cached,
        output_tokens=output_tokens,
        usd=price and price.of(input_tokens, output_tokens, cached, written),
        estimated=(input_tokens, output_tokens) != (counted_in, counted_out),
    )
    return Completion(choices, spend, written, _count(usage, "completion_tokens_details", "reasoning_tokens"))


def read_choices(body: object) -> tuple[Choice, ...]:
    """Empty when the body is no completion. A message with no content, such as a refusal, is an empty reply."""
    body = _as_chat_completion(body)
    choices = [choice for choice in _items(body, "choices") if isinstance(dig(choice, "message"), Mapping)]
    unseen = _count(body, "usage", "completion_tokens_details", "reasoning_tokens") // max(len(choices), 1)
    return tuple(_choice(choice, unseen) for choice in choices)


def _choice(choice: object, unseen_thinking: int) -> Choice:
    text, thinking = _text(dig(choice, "message", "content")), _text(dig(choice, "message", "reasoning_content"))
    if inline := _INLINE_THINKING.match(text):
        text, thinking = text[inline.end() :], inline[1]
    # litellm turns a reason that it does not know into "stop", and keeps the provider's word beside it.
    reasons = f"{dig(choice, 'finish_reason')} {dig(choice, 'provider_specific_fields', 'native_finish_reason')}"
    out_of_room = bool(_OUT_OF_ROOM.search(reasons))
    thought = max(unseen_thinking, estimate_tokens(thinking.strip()))
    return Choice(
        text,
        cut_off=out_of_room or bool(_BROKEN_OFF.search(reasons)),
        thought=thought > 0,
        thought_out=out_of_room and thought >= estimate_tokens(text.strip()),
    )


def _as_chat_completion(body: object) -> object:
    if dig(body, "type") == "message":
        return _from_anthropic(body)
    return _from_responses(body) if isinstance(dig(body, "output"), list) else body


def _from_anthropic(body: object) -> object:
    usage = dig(body, "usage")
    cached, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
    thinking = "".join(_text(dig(block, "thinking")) for block in _items(body, "content"))
    message = {"content": dig(body, "content"), "reasoning_content": thinking}
    return {
        "choices": [{"message": message, "finish_reason": dig(body, "stop_reason")}],
        "usage": {
            "prompt_tokens": _count(usage, "input_tokens") + cached + written,
            "completion_tokens": dig(usage, "output_tokens"),
            "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
            "completion_tokens_details": {"reasoning_tokens": dig(usage, "output_tokens_details", "thinking_tokens")},
        },
    }


def _from_responses(body: object) -> object:
    usage = dig(body, "usage")
    parts = [
        part for item in _items(body, "output") if dig(item, "type") == "message" for part in _items(item, "content")
    ]
    reason = dig(body, "incomplete_details", "reason") or dig(body, "status")
    return {
        "choices": [{"message": {"content": parts}, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": dig(usage, "input_tokens"),
            "completion_tokens": dig(usage, "output_tokens"),
            "prompt_tokens_details": dig(usage, "input_tokens_details"),
            "completion_tokens_details": dig(usage, "output_tokens_details"),
        },
    }


def _items(value: object, key: str) -> list[object]:
    items = dig(value, key)
    return items if isinstance(items, list) else []


def _count(usage: object, *keys: str) -> int:
    count = dig(usage, *keys)
    return max(count, 0) if isinstance(count, int) else 0


def _text(content: object) -> str:
    """As it will read back from disk, so that a resumed task sees the same text."""
    if isinstance(content, list):
        return "".join(_text(dig(part, "text")) for part in content)
    return text_bytes(content).decode() if isinstance(content, str) else ""
