"""What the settings alone show would keep a model from working, each as a line with its remedy."""

import re
from collections.abc import Iterator

from mendline.services.models.catalog import (
    BATCH_SERVICES,
    batch_model,
    batch_service_of,
    facts_for,
    missing_key,
    provider_of,
)
from mendline.services.store.model_names import ModelName, models_named
from mendline.values.receipt import ReplySource
from mendline.values.settings import Settings

NO_MODEL = (
    "No model is set. Give --model NAME (any litellm name, with its key in the environment), "
    "or set MENDLINE_MODEL; add --api-base URL for a server of your own."
)
_TAKES_NO_BATCH_FILES = re.compile(r"anthropic|deepseek|(bedrock|vertex_ai|ollama).*")


def model_problems(settings: Settings) -> list[str]:
    """A line for each problem, with its remedy. An unknown price comes last, and stops only a run with a cost cap."""
    names = models_named(settings)
    if not names:
        return [] if settings.reuse else [NO_MODEL]
    problems = [*filter(None, (missing_key(name, settings) for name in names)), *usage_problems(settings)]
    if not _caps_cost_alone(settings):
        problems += [
            f"The price of {name.text} is unknown, so costs will show as unknown. Give --price IN,OUT."
            for name in _unpriced(settings)
        ]
    return problems


def usage_problems(settings: Settings) -> list[str]:
    """The problems that the settings alone show, so that a run can refuse to start."""
    problems = list(_folder_problems(models_named(settings)))
    if settings.batch_api:
        problems += [
            f"--batch-api cannot serve {name.text}. Give a model of OpenAI's or Anthropic's, or leave --batch-api out."
            for name in models_named(settings)
            if name.source is not ReplySource.REPLAYED and not batch_service_of(name, settings)
        ]
    if settings.api_base and not re.match(r"https?://[^/\s]", settings.api_base, re.IGNORECASE):
        problems.append("--api-base is not an HTTP address. Give one such as http://127.0.0.1:8080/v1.")
    if _caps_cost_alone(settings):
        problems += [
            f"The price of {name.text} is unknown, so a cost cap cannot hold. "
            "Give --price IN,OUT (dollars per million tokens), or a token cap (--max-tokens)."
            for name in _unpriced(settings)
        ]
    return problems


def _caps_cost_alone(settings: Settings) -> bool:
    caps_cost = settings.max_cost is not None or settings.max_task_cost is not None
    return caps_cost and not (settings.max_tokens or settings.max_task_tokens)


def _unpriced(settings: Settings) -> list[ModelName]:
    return [name for name in models_named(settings) if facts_for(name, settings).price is None]


def _folder_problems(names: list[ModelName]) -> Iterator[str]:
    batches = [name.folder.resolve() for name in names if name.source is ReplySource.BATCH]
    for name in names:
        if name.source is ReplySource.LIVE:
            continue
        if name.text.partition("#")[0] in ("replay:", "batch:"):
            yield f"--model {name.text} names no folder. Write it after the colon."
        elif name.source is ReplySource.REPLAYED and not name.folder.is_dir():
            yield f"There is no folder {name.folder} to replay. Give replay:DIR a folder that holds <stage>/<n>.md."
        elif name.folder.is_file():
            yield f"{name.folder} is a file. Give batch:DIR a folder for requests.jsonl and results.jsonl."
        elif name.source is ReplySource.BATCH and (problem := _batch_file_problem(batch_model(name))):
            yield problem
        elif name.source is ReplySource.BATCH and batches.count(name.folder.resolve()) > 1:
            yield f"A batch file can name only one model. Give {name.text} a folder of its own."


def _batch_file_problem(model: str) -> str | None:
    provider = provider_of(ModelName(model))
    if not _TAKES_NO_BATCH_FILES.fullmatch(provider):
        return None
    remedy = f"Give --model {model}" + (" --batch-api" if provider in BATCH_SERVICES else "")
    return f"Batch files are in OpenAI's format, which {provider} does not take. {remedy}."
