"""What `mendline doctor` finds out about the models: from the settings, from their servers and from a real call."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from mendline.modes.doctor.checks import Check, Status, advisory, required
from mendline.report.wording import dollars
from mendline.services.models.catalog import Facts, facts_for, missing_key
from mendline.services.models.problems import NO_MODEL, usage_problems
from mendline.services.models.servers import ServerKind, find_server
from mendline.services.models.trial import TrialCall, try_model
from mendline.services.store.model_names import ModelName, models_named
from mendline.services.store.task import TaskFolder
from mendline.values.errors import ProviderError
from mendline.values.reasoning import Reasoning
from mendline.values.receipt import ReplySource
from mendline.values.settings import Settings

_SMALL_WINDOW = 16_000


def check_models(settings: Settings, *, call: bool) -> Iterator[Check]:
    names = models_named(settings)
    if not names:
        yield advisory("model", False, "", NO_MODEL, "Until then, only `fix --patch` and `nightly` can repair.")
        return
    problems = usage_problems(settings)
    unpriced = [name.text for name in names if facts_for(name, settings).price is None]
    keyless = [problem for name in names if (problem := missing_key(name, settings))]
    prices = "; ".join(_price(name, facts_for(name, settings)) for name in names if name.text not in unpriced)
    yield required("model", problems, ", ".join(name.text for name in names))
    yield required("key", keyless, "none is missing" + ("" if call else " (--call tries it)"))
    yield advisory("price", not unpriced, prices, f"Unknown for {', '.join(unpriced)}.", "Give --price IN,OUT.")
    live = [] if problems else [name for name in names if name.source is ReplySource.LIVE]
    for name in live:
        yield _window(name, settings)
        if call and not missing_key(name, settings):
            yield from _call(name, settings)
    if call and not live and not problems:
        yield advisory("call", False, "", "No model here can be called.", "Give --model a provider's model.")


def _price(name: ModelName, facts: Facts) -> str:
    assert facts.price
    return f"{name.text}: ${facts.price.input * 1e6:g} in and ${facts.price.output * 1e6:g} out, per million tokens"


def _window(name: ModelName, settings: Settings) -> Check:
    facts, source = facts_for(name, settings), "by litellm's list or --context-window"
    remedy = "Start the server with a larger one, or choose another model."
    if server := find_server(name, settings):
        if not server.window:
            lacking = f"{server.kind} does not answer for {name.text}."
            return advisory("window", False, "", lacking, f"Start it, and run `ollama pull {server.model}`.")
        facts, source = server.describe(facts, settings), f"says {server.kind}"
        if server.kind is ServerKind.OLLAMA:
            source = f"asked of Ollama, which allows {server.window:,}"
            remedy = "Raise --context-window, or choose another model."
    if facts.window is None:
        return advisory("window", False, "", f"Unknown for {name.text}.", "Give --context-window TOKENS.")
    found = f"{name.text}: {facts.window:,} tokens, {source}"
    return advisory("window", facts.window >= _SMALL_WINDOW, found, f"{found}. Prompts will hold little code.", remedy)


def _call(name: ModelName, settings: Settings) -> Iterator[Check]:
    try:
        with tempfile.TemporaryDirectory(prefix="mendline-doctor-") as scratch:
            trial = try_model(name, settings, TaskFolder(Path(scratch), "doctor"))
    except ProviderError as error:
        yield Check(name="call", status=Status.FAIL, found="It failed.", remedy=str(error))
        return
    spend = trial.completion.spend
    cost = "an unknown price" if spend.usd is None else dollars(spend.usd)
    found = f"{name.text} read {spend.input_tokens:,} tokens and wrote {spend.output_tokens:,}, for {cost}"
    yield advisory("call", not trial.notes, found, f"{found}.", " ".join(trial.notes))
    yield _reasoning(name, trial)
    yield _caching(name, trial)


def _reasoning(name: ModelName, trial: TrialCall) -> Check:
    tokens = trial.completion.thinking_tokens
    thought = any(choice.thought for choice in trial.completion.choices)
    did = f"thought for {tokens:,} tokens" if tokens else "thought" if thought else "showed no thinking"
    if trial.reasoning is None:
        return Check(name="reasoning", status=Status.OK, found=f"{name.text} {did}; no level was asked for")
    found = f"{name.text} {did} at level {trial.reasoning}"
    took_effect = thought != (trial.reasoning is Reasoning.NONE)
    return advisory(
        "reasoning", took_effect, found, f"{found}.", "The server may ignore --reasoning; try another level."
    )


def _caching(name: ModelName, trial: TrialCall) -> Check:
    read, written = trial.completion.spend.cached_tokens, trial.completion.cache_writes
    found = f"{name.text} read {read:,} tokens from its cache and wrote {written:,} to it"
    again = "Most show it only when a prompt is repeated: run this again within five minutes."
    return advisory("caching", read or written, found, f"{name.text} reported no use of a cache.", again)
