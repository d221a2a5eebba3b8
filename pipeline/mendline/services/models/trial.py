"""One small real call to a model, made as a repair would be, to see what takes effect."""

from dataclasses import dataclass

from mendline.services.models.budget import Account, CapReached, Ledger
from mendline.services.models.calls import Call, CallLimiter, Completion, OutOfTime, Overflow, Prompt
from mendline.services.models.catalog import Facts, facts_for
from mendline.services.models.live import Live
from mendline.services.models.tuning import reasoning_for, temperature_for
from mendline.services.store.model_names import ModelName
from mendline.services.store.task import ReplyRecord, TaskFolder
from mendline.values.errors import ProviderError
from mendline.values.reasoning import Reasoning
from mendline.values.settings import Settings
from mendline.values.steps import Request
from mendline.values.task import Budget

# The same on every run, so that a second run can read it from the cache.
_FILLER = "This line only makes the prompt long enough to be cached.\n"
_FILLER_TOKENS = 10
# A model that chooses when to think does not think about a question that is too easy.
_QUESTION = "How many primes lie between 100 and 150? Answer with the number alone."
_REPLY_TOKENS = 16
_THINKING_TOKENS = 5000


@dataclass(frozen=True)
class TrialCall:
    facts: Facts
    reasoning: Reasoning | None
    """The level that was asked for."""
    completion: Completion
    notes: tuple[str, ...]
    """What went wrong on the way, such as a parameter that was rejected."""


def try_model(name: ModelName, settings: Settings, folder: TaskFolder) -> TrialCall:
    """The call is live even with --batch-api, and keeps to the run's caps. Raises ProviderError."""
    settings = settings.model_copy(update={"batch_api": False})
    limiter = CallLimiter(1)
    model = Live(name, facts_for(name, settings), settings, limiter)
    ledger = Ledger(Budget(settings.max_cost, settings.max_tokens, settings.max_time), limiter)
    account = Account(ledger, folder, "doctor", Budget())
    facts, notes = model.facts, list[str]()
    stage = next((stage for stage, text in settings.stage_models.items() if text == name.text), Request.REPAIR)
    level = reasoning_for(stage, facts, settings)
    share = facts.window // 4 if facts.window else _THINKING_TOKENS
    room = min(_THINKING_TOKENS if facts.reasons or level else _REPLY_TOKENS, settings.reply_tokens or share, share)
    call = Call(
        model,
        Prompt((_FILLER * (min(facts.shortest_cached, share) // _FILLER_TOKENS + 1), _QUESTION)),
        (ReplyRecord(stage, 0, key="doctor", prompt_hash="", issue_hash="doctor", model=name.text),),
        max_tokens=room,
        min_tokens=room,
        folder=folder,
        seconds_left=lambda: account.seconds_left,
        note=notes.append,
        reasoning=level,
        temperature=temperature_for(0, level, facts, settings),
    )
    try:
        completion = model.complete(account.reserve(call))
    except (CapReached, OutOfTime) as cap:
        raise ProviderError(f"The call did not fit {str(cap) or account.out_of_time}. Raise the cap.") from None
    except Overflow:
        raise ProviderError(f"{name.text} cannot take even a short prompt. Give it a larger window.") from None
    return TrialCall(model.facts, level, completion, tuple(notes))
