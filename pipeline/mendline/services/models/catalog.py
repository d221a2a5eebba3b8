"""What is known about a model without calling it: its price, its window, its provider and its key.

The figures come from litellm's list, which is read without importing litellm.
"""

import functools
import importlib.util
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mendline.services.store.model_names import ModelName, models_named
from mendline.values.formats import json_object
from mendline.values.reasoning import Reasoning
from mendline.values.receipt import ReplySource
from mendline.values.settings import Settings

DEFAULT_BATCH_MODEL = "gpt-5.4"
_BATCH_SHARE = 0.5
_MILLION = 1e6
# Any one variable will do. Providers that sign in by other means are left to litellm.
_KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "openrouter": ("OPENROUTER_API_KEY", "OR_API_KEY"),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "groq": ("GROQ_API_KEY",),
    "mistral": ("MISTRAL_API_KEY",),
    "xai": ("XAI_API_KEY",),
}
BATCH_SERVICES = ("openai", "anthropic")
# For a model that is not listed.
_THINKS_BY_NAME = re.compile(
    r"gemini-([3-9]|\d\d)|gpt-([5-9]|oss)|qwen-?3(?!.*(coder|instruct))|qwq|\br1\b|magistral|think|reason",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Price:
    """Dollars per token."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    def of(self, input_tokens: int, output_tokens: int, cached: int = 0, written: int = 0) -> float:
        """`cached` and `written` are the parts of the input that were read from the prompt cache and put in it."""
        plain = max(input_tokens - cached - written, 0)
        return plain * self.input + cached * self.cache_read + written * self.cache_write + output_tokens * self.output

    def times(self, share: float) -> "Price":
        return Price(self.input * share, self.output * share, self.cache_read * share, self.cache_write * share)


FREE = Price(0, 0, 0, 0)


@dataclass(frozen=True)
class Facts:
    price: Price | None = None
    window: int | None = None
    longest_reply: int | None = None
    provider: str | None = None
    reasons: bool = False
    """It may think before it answers, and the thinking counts towards the reply's length."""
    at_openai: str | None = None
    """Its name, if OpenAI itself answers. Another server may put any model behind that name."""
    levels: tuple[Reasoning, ...] | None = None
    """The reasoning levels that a request can ask for. None if they are not known."""
    thinks_by_budget: bool = False
    """A level becomes a fixed number of tokens, which must be less than the reply's limit."""
    batch_price: Price | None = None
    responses_only: bool = False
    """It answers at OpenAI's /v1/responses, and not at /v1/chat/completions."""
    cache_breakpoints: bool = False
    """It takes OpenAI's marks for the end of a prefix to cache."""
    shortest_cached: int = 1024


def facts_for(name: ModelName, settings: Settings) -> Facts:
    """The listed facts, overridden by the user's --price and --context-window."""
    if name.source is ReplySource.REPLAYED:
        return Facts(FREE, settings.context_window)
    in_files = name.source is ReplySource.BATCH
    model = batch_model(name) if in_files else name.text
    facts = listed_facts(model)
    if in_files or settings.batch_api:
        facts = replace(facts, price=facts.batch_price)
    if facts.provider == "openai" and (in_files or not own_address(name, settings)):
        facts = replace(facts, at_openai=without_provider(model))
    is_main = name == models_named(settings)[0]
    if settings.price and (is_main or facts.price is None):
        per_input, per_output = (dollars / _MILLION for dollars in settings.price)
        facts = replace(facts, price=Price(per_input, per_output, per_input, per_input))
    if settings.context_window and (is_main or facts.window is None):
        facts = replace(facts, window=settings.context_window)
    return facts


def missing_key(name: ModelName, settings: Settings) -> str | None:
    if name.source is not ReplySource.LIVE or own_address(name, settings):
        return None
    provider = provider_of(name)
    variables = _KEY_VARIABLES.get(provider, ())
    if not variables or has_key(provider):
        return None
    return f"There is no key for {name.text}. Set {variables[0]}, or give --api-base URL for a server of your own."


def provider_of(name: ModelName) -> str:
    prefix, slash, _ = name.text.partition("/")
    return prefix if slash else listed_facts(name.text).provider or ""


def key_variable(provider: str) -> str | None:
    return _KEY_VARIABLES[provider][0] if provider in _KEY_VARIABLES else None


def has_key(provider: str) -> bool:
    return any(os.environ.get(variable, "").strip() for variable in _KEY_VARIABLES.get(provider, ()))


def own_address(name: ModelName, settings: Settings) -> str | None:
    """The user's server for the model: --api-base, or a variable such as OPENAI_BASE_URL."""
    provider = provider_of(name).removesuffix("_chat").upper()
    return settings.api_base or os.environ.get(f"{provider}_BASE_URL") or os.environ.get(f"{provider}_API_BASE")


def batch_service_of(name: ModelName, settings: Settings) -> str | None:
    """Whose batch protocol --batch-api speaks for the model. At an address of the user's, OpenAI's is the default."""
    if name.source is not ReplySource.LIVE:
        return None
    if (provider := provider_of(name)) in BATCH_SERVICES:
        return provider
    return "openai" if settings.api_base else None


def batch_model(name: ModelName) -> str:
    return name.batch_model or DEFAULT_BATCH_MODEL


@functools.cache
def without_provider(model: str) -> str:
    """The name that the provider itself knows: `gpt-5.4` for `openai/gpt-5.4`. `Qwen/Qwen3-8B` stays whole."""
    prefix, _, bare = model.partition("/")
    is_provider = prefix == "hosted_vllm" or any(
        entry.get("litellm_provider") == prefix for entry in _catalog().values()
    )
    return bare if bare and is_provider else model


@functools.cache
def listed_facts(model: str) -> Facts:
    model = re.sub(r"^ollama_chat/", "ollama/", model)
    prefix, _, bare = model.partition("/")
    if model in _catalog():
        return _facts(model, _catalog()[model])
    facts = _facts(bare, _catalog().get(bare, {}))
    if facts.provider and facts.provider.startswith(prefix):
        return facts
    return Facts(reasons=bool(_THINKS_BY_NAME.search(model)))


def litellm_file(name: str) -> Path | None:
    """A data file that the installed litellm ships."""
    package = importlib.util.find_spec("litellm")
    file = Path(package.origin).parent / name if package and package.origin else None
    return file if file and file.is_file() else None


@functools.cache
def _catalog() -> dict[str, dict[str, Any]]:
    file = litellm_file("model_prices_and_context_window_backup.json")
    entries = json_object(file.read_bytes()) if file else None
    return {name: entry for name, entry in (entries or {}).items() if isinstance(entry, dict)}


def _facts(name: str, entry: dict[str, Any]) -> Facts:
    numbers = {key: value for key, value in entry.items() if isinstance(value, int | float)}
    price = _price(numbers, "")
    return Facts(
        price,
        window=int(numbers.get("max_input_tokens", 0)) or None,
        longest_reply=int(numbers.get("max_output_tokens", 0)) or None,
        provider=entry.get("litellm_provider"),
        reasons=bool(entry.get("supports_reasoning")),
        levels=_levels(entry) if entry.get("supports_reasoning") else (),
        thinks_by_budget="claude" in name and not entry.get("supports_adaptive_thinking"),
        batch_price=price and (_price(numbers, "_batches", price) or price.times(_BATCH_SHARE)),
        responses_only=entry.get("mode") == "responses",
        cache_breakpoints=bool(entry.get("supports_prompt_cache_breakpoint")),
        shortest_cached=int(numbers.get("prompt_cache_min_tokens", Facts.shortest_cached)),
    )


def _price(numbers: dict[str, float], suffix: str, full: Price | None = None) -> Price | None:
    """Cache rates that a discounted price lacks are those of the `full` price, with the same discount."""
    plain, output = numbers.get(f"input_cost_per_token{suffix}"), numbers.get(f"output_cost_per_token{suffix}")
    if plain is None or output is None:
        return None
    usual = full.times(plain / full.input) if full and full.input else Price(plain, output, plain, plain)
    cache_read = numbers.get(f"cache_read_input_token_cost{suffix}", usual.cache_read)
    cache_write = numbers.get(f"cache_creation_input_token_cost{suffix}") or usual.cache_write
    return Price(plain, output, cache_read, cache_write)


def _levels(entry: dict[str, Any]) -> tuple[Reasoning, ...]:
    if isinstance(listed := entry.get("reasoning_effort_levels"), list):
        return tuple(level for level in Reasoning if level in listed)
    usual = {Reasoning.LOW, Reasoning.MEDIUM, Reasoning.HIGH}
    if not entry.get("thinking_always_on"):
        usual.add(Reasoning.NONE)
    return tuple(level for level in Reasoning if entry.get(f"supports_{level}_reasoning_effort", level in usual))
