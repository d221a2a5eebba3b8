"""Asking a server of the user's own what it is, how large its window is, and whether its model thinks."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from mendline.services.models.catalog import Facts, own_address, provider_of
from mendline.services.models.client import route_to
from mendline.services.models.endpoint import Endpoint, bearer, variable
from mendline.services.models.failures import Failure, FailureKind
from mendline.services.models.tuning import window_needed
from mendline.services.store.model_names import ModelName
from mendline.values.formats import dig
from mendline.values.reasoning import Reasoning
from mendline.values.settings import Settings

_OLLAMA_ADDRESS = "http://localhost:11434"
_OLLAMA_PROVIDERS = ("ollama", "ollama_chat")
_OPENAI_STYLE_PROVIDERS = ("openai", "hosted_vllm", "lm_studio", "llamafile")
_THINKING_TEMPLATE = re.compile(r"<think>|\[THINK\]|enable_thinking|reasoning_effort")
_LEVELS = (Reasoning.NONE, Reasoning.LOW, Reasoning.MEDIUM, Reasoning.HIGH)
_SECONDS = 5


class ServerKind(StrEnum):
    OLLAMA = "Ollama"
    LLAMA_CPP = "llama.cpp"
    VLLM = "vLLM"


@dataclass(frozen=True)
class Server:
    kind: ServerKind
    root: str
    """Its address, without /v1."""
    model: str
    key: str | None = None
    window: int | None = None
    """The largest that a request can have."""
    usual_window: int | None = None
    """The one that the model was set up with, where a request may choose another."""
    thinks: bool | None = None

    def describe(self, facts: Facts, settings: Settings) -> Facts:
        """The facts, corrected by what the server said. The user's --context-window can only lower the window."""
        window = self.window or facts.window
        chosen = settings.context_window if settings.context_window == facts.window else None
        if self.kind is ServerKind.OLLAMA:
            chosen = chosen or self.usual_window or window_needed(settings)
        facts = replace(facts, window=min(filter(None, (window, chosen)), default=None))
        if self.thinks is not None:
            facts = replace(facts, reasons=self.thinks, levels=_LEVELS if self.thinks else ())
        return replace(facts, longest_reply=None) if self.window else facts

    def count_tokens(self, text: str) -> int | None:
        """None from Ollama, which has no counter."""
        if self.kind is ServerKind.OLLAMA:
            return None
        body = {"content": text} if self.kind is ServerKind.LLAMA_CPP else {"model": self.model, "prompt": text}
        tokens = (_ask(self.root, "tokenize", self.key, body) or {}).get("tokens")
        return len(tokens) if isinstance(tokens, list) else None


def find_server(name: ModelName, settings: Settings) -> Server | None:
    """None for a hosted provider, and for a server that is of no known kind or does not answer."""
    provider, address = provider_of(name), own_address(name, settings)
    root = re.sub(r"(/v1|/api(/chat|/generate)?)?/*$", "", address or _OLLAMA_ADDRESS, count=1)
    if provider in _OLLAMA_PROVIDERS:
        return _ollama(root, name.text.removeprefix(f"{provider}/"), variable("OLLAMA_API_KEY") or None)
    if not address:
        return None
    routed = ModelName(str(route_to(name.text, settings.api_base)["model"]))
    if (provider := provider_of(routed)) not in _OPENAI_STYLE_PROVIDERS:
        return None
    model, key = routed.text.removeprefix(f"{provider}/"), variable(f"{provider.upper()}_API_KEY") or None
    if (listing := _ask(address, "models", key)) is None:
        return None
    entries = listing["data"] if isinstance(listing.get("data"), list) else []
    entry = next((each for each in entries if dig(each, "id") in (model, f"{model}:latest")), None)
    if window := _number(dig(entry, "max_model_len")):
        return Server(ServerKind.VLLM, root, model, key, window)
    props = _ask(root, "props", key) or {}
    if window := _number(dig(props, "default_generation_settings", "n_ctx") or props.get("n_ctx")):
        thinks = bool(_THINKING_TEMPLATE.search(str(props.get("chat_template")))) or None
        return Server(ServerKind.LLAMA_CPP, root, model, key, window, thinks=thinks)
    if dig(entry, "owned_by") == "library" or dig(_ask(root, "api/version", key), "version"):
        return _ollama(root, model, key)
    return None


def _ollama(root: str, model: str, key: str | None) -> Server:
    shown = _ask(root, "api/show", key, {"model": model}) or {}
    details = shown["model_info"] if isinstance(shown.get("model_info"), dict) else {}
    window = next((_number(value) for name, value in details.items() if name.endswith(".context_length")), None)
    usual = re.search(r"^num_ctx\s+(\d+)", str(shown.get("parameters")), re.MULTILINE)
    thinks = "thinking" in shown["capabilities"] if isinstance(shown.get("capabilities"), list) else None
    return Server(ServerKind.OLLAMA, root, model, key, window, int(usual[1]) if usual else None, thinks)


def _ask(address: str, path: str, key: str | None, body: object = None) -> dict[str, Any] | None:
    """None if the server cannot be reached, and empty if it does not know the question."""
    try:
        return Endpoint(address, bearer(key)).ask("POST" if body else "GET", path, _SECONDS, json=body)
    except Failure as failure:
        return None if failure.kind in (FailureKind.UNREACHABLE, FailureKind.TIMED_OUT) else {}


def _number(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
