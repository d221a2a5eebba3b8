"""Every setting, declared once: its type, its default, its command-line option and its traits.

To add a setting, add a field to `Settings`. Its option, variable, file key and line in the reference follow from the
field. Code that treats some settings specially asks `settings_with(trait)` and keeps no list of names.
"""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from mendline.values import steps
from mendline.values.cores import usable_cores
from mendline.values.reasoning import checked_entries
from mendline.values.suspects import Signal


class Trait(Enum):
    """A way in which some part of Mendline treats a setting specially."""

    MAY_CHANGE = auto()
    """It does not affect results, so a run may resume with another value."""
    SEARCH = auto()
    """It decides which patches can be found, so nightly tries a failure again when it changes."""
    REPEATED = auto()
    """A receipt's repeat command gives it, unless it has its default."""
    NOT_FROM_RUN = auto()
    """A run folder may come from anywhere, so `apply` ignores this setting in a stored command."""
    PER_REPOSITORY = auto()
    """In a batch over several repositories, each task takes it from its own repository's settings file."""
    SANDBOX = auto()
    """A cluster's workers need it to build their sandbox."""
    ENVIRONMENT = auto()
    """It decides which environment can run the tests, so preflight chooses again when it changes."""
    ADDRESS = auto()
    """It is a URL that may hold a key, which must not be stored."""
    PATH = auto()
    """It holds paths, which are made absolute when they are read."""
    COMMAS = auto()
    """Commas may separate its items."""


class Option:
    """A setting's command-line option and traits. `group` is its heading in the reference; a switch has no `metavar`.

    `unsafe` picks out the values that a repository's settings file may not choose.
    """

    def __init__(
        self,
        group: Literal["Model", "Search", "Tests", "Caps", "Branches"],
        metavar: str | None,
        help: str,
        *traits: Trait,
        unsafe: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        self.group, self.metavar, self.help, self.traits, self.unsafe = group, metavar, help, traits, unsafe


class SandboxKind(StrEnum):
    AUTO = "auto"
    BUBBLEWRAP = "bubblewrap"
    UNSHARE = "unshare"
    DOCKER = "docker"
    PODMAN = "podman"
    PROCESS = "process"


class RunnerKind(StrEnum):
    AUTO = "auto"
    PYTEST = "pytest"
    UNITTEST = "unittest"
    JEST = "jest"
    VITEST = "vitest"
    MOCHA = "mocha"
    NODE = "node"
    GO = "go"
    CARGO = "cargo"
    MAVEN = "maven"
    GRADLE = "gradle"
    COMMAND = "command"


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]

_CORES = min(usable_cores(), 8)

# `--off` accepts the name of every signal that was ever released, including those that localization no longer has.
_ReleasedSignal = Literal[
    "traceback", "paths", "path-words", "names", "name-words", "messages", "bm25-files", "bm25-definitions",
    "title", "prose", "calls", "pagerank", "ochiai",
]  # fmt: skip
_Part = Annotated[steps.Step | Signal | _ReleasedSignal, Field(union_mode="left_to_right")]


def _is_remote(address: str) -> bool:
    try:
        return urlsplit(address).hostname not in ("localhost", "127.0.0.1", "::1")
    except ValueError:
        return True


class Settings(BaseModel):
    """What the user chose for a run. Run folders store these, so a released name or default must not change."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: Annotated[
        str | None,
        Option("Model", "NAME", "A litellm model name, replay:DIR or batch:DIR.", Trait.SEARCH, Trait.NOT_FROM_RUN),
    ] = None
    stage_models: Annotated[
        dict[steps.Request, str],
        Option("Model", "STAGE=NAME", "Use another model for one stage.", Trait.SEARCH, Trait.NOT_FROM_RUN),
    ] = {}
    api_base: Annotated[
        str | None,
        Option(
            "Model",
            "URL",
            "The address of your own OpenAI-style server.",
            Trait.ADDRESS,
            Trait.NOT_FROM_RUN,
            unsafe=_is_remote,
        ),
    ] = None
    price: Annotated[
        tuple[Amount, Amount] | None,
        Option(
            "Model",
            "IN,OUT",
            "Dollars per million input and output tokens, if litellm knows no price.",
            Trait.MAY_CHANGE,
            Trait.COMMAS,
        ),
    ] = None
    context_window: Annotated[
        Count | None, Option("Model", "TOKENS", "The model's context window, if litellm does not know it.")
    ] = None
    embedding_model: Annotated[
        str | None,
        Option(
            "Model",
            "NAME",
            "For search by meaning: a litellm embedding model, or onnx: and a folder or a Hugging Face model.",
            Trait.NOT_FROM_RUN,
            unsafe=lambda name: name.startswith("onnx:"),
        ),
    ] = None
    reasoning: Annotated[
        tuple[str, ...],
        BeforeValidator(checked_entries),
        Option(
            "Model",
            "[STAGE=]LEVEL",
            "How long the model thinks: none, minimal, low, medium, high, xhigh, max, or default for the maker's.",
            Trait.SEARCH,
            Trait.COMMAS,
        ),
    ] = ()
    temperature: Annotated[
        Annotated[float, Field(ge=0, le=2)] | Literal["default"] | None,
        Option("Model", "T", "The temperature of every sample, or default for the maker's.", Trait.SEARCH),
    ] = None
    reply_tokens: Annotated[
        Count | None, Option("Model", "TOKENS", "The room for one reply, thinking included.", Trait.SEARCH)
    ] = None
    batch_api: Annotated[
        bool,
        Option(
            "Model",
            None,
            "Ask through OpenAI's or Anthropic's batch service: half the price, and up to a day for each round.",
            Trait.MAY_CHANGE,
            Trait.NOT_FROM_RUN,
        ),
    ] = False
    prompts: Annotated[
        Path | None, Option("Model", "DIR", "Templates that override the bundled prompts.", Trait.PATH)
    ] = None
    reuse: Annotated[
        Path | None,
        Option("Model", "RUN", "Use the replies stored in another run folder.", Trait.PATH, Trait.NOT_FROM_RUN),
    ] = None

    effort: Annotated[
        steps.Effort,
        Option("Search", "LEVEL", "low, normal or high: how many samples and how much context.", Trait.SEARCH),
    ] = steps.Effort.NORMAL
    candidates: Annotated[
        Annotated[int, Field(ge=0)] | None, Option("Search", "N", "Sample at most N repairs.", Trait.SEARCH)
    ] = None
    only_bugs: Annotated[bool, Option("Search", None, "Do not attempt feature requests.")] = False
    triage_only: Annotated[
        bool,
        Option("Search", None, "Say what each report is and run its example, but repair nothing.", Trait.MAY_CHANGE),
    ] = False
    off: Annotated[
        tuple[_Part, ...],
        Option("Search", "PART", "Switch off a step or a localization signal.", Trait.SEARCH, Trait.COMMAS),
    ] = ()

    allow: Annotated[
        tuple[str, ...],
        Option(
            "Search",
            "GLOB",
            "Patches may change only these paths.",
            Trait.SEARCH,
            Trait.REPEATED,
            Trait.COMMAS,
            Trait.PER_REPOSITORY,
        ),
    ] = ()
    deny: Annotated[
        tuple[str, ...],
        Option(
            "Search",
            "GLOB",
            "Patches may not change these paths.",
            Trait.SEARCH,
            Trait.REPEATED,
            Trait.COMMAS,
            Trait.PER_REPOSITORY,
        ),
    ] = ()
    allow_tests: Annotated[
        bool,
        Option(
            "Search",
            None,
            "Patches may change tests, their settings and CI files.",
            Trait.SEARCH,
            Trait.REPEATED,
            Trait.PER_REPOSITORY,
        ),
    ] = False
    max_changed_lines: Annotated[
        Count,
        Option(
            "Search",
            "N",
            "Refuse patches that change more than N lines.",
            Trait.SEARCH,
            Trait.REPEATED,
            Trait.PER_REPOSITORY,
        ),
    ] = 1000
    check: Annotated[
        tuple[str, ...],
        Option(
            "Search",
            "CMD",
            "A lint or type command. Only new findings count against a patch.",
            Trait.REPEATED,
            Trait.PER_REPOSITORY,
        ),
    ] = ()
    rules: Annotated[
        tuple[Path, ...],
        Option(
            "Search",
            "FILE",
            "More ast-grep rules that patches may not match.",
            Trait.REPEATED,
            Trait.PATH,
            Trait.PER_REPOSITORY,
        ),
    ] = ()

    python: Annotated[
        str | None,
        Option("Tests", "EXE", "The project's Python. Default: a local or active venv.", Trait.PER_REPOSITORY),
    ] = None
    test_cmd: Annotated[
        str | None,
        Option(
            "Tests",
            "CMD",
            "The command that runs the tests. Default: detected.",
            Trait.ENVIRONMENT,
            Trait.REPEATED,
            Trait.PER_REPOSITORY,
        ),
    ] = None
    runner: Annotated[
        RunnerKind,
        Option(
            "Tests",
            "KIND",
            f"How to read the test results: {', '.join(RunnerKind)}.",
            Trait.ENVIRONMENT,
            Trait.REPEATED,
            Trait.PER_REPOSITORY,
        ),
    ] = RunnerKind.AUTO
    setup_cmd: Annotated[
        str | None,
        Option(
            "Tests",
            "CMD",
            "The command that builds the test environment. Default: planned from the project's files.",
            Trait.REPEATED,
            Trait.NOT_FROM_RUN,
            Trait.PER_REPOSITORY,
        ),
    ] = None
    no_setup: Annotated[
        bool,
        Option(
            "Tests",
            None,
            "Never build an environment: use the one that is found.",
            Trait.REPEATED,
            Trait.PER_REPOSITORY,
        ),
    ] = False
    allow_package: Annotated[
        tuple[str, ...],
        Option(
            "Tests",
            "GLOB",
            "A package that may be installed although the project does not name it.",
            Trait.ENVIRONMENT,
            Trait.REPEATED,
            Trait.NOT_FROM_RUN,
            Trait.COMMAS,
            unsafe=bool,
        ),
    ] = ()
    env: Annotated[
        dict[str, str],
        Option(
            "Tests",
            "NAME=VALUE",
            "An environment variable that the tests need.",
            Trait.ENVIRONMENT,
            Trait.SANDBOX,
            Trait.NOT_FROM_RUN,
            Trait.PER_REPOSITORY,
        ),
    ] = {}
    sandbox: Annotated[
        SandboxKind,
        Option(
            "Tests",
            "KIND",
            "auto, bubblewrap, unshare, docker, podman or process (no isolation).",
            Trait.ENVIRONMENT,
            Trait.SANDBOX,
            Trait.REPEATED,
            Trait.NOT_FROM_RUN,
            unsafe=lambda kind: kind is SandboxKind.PROCESS,
        ),
    ] = SandboxKind.AUTO
    image: Annotated[
        str | None,
        Option(
            "Tests",
            "NAME",
            "Run the tests in this container image.",
            Trait.ENVIRONMENT,
            Trait.SANDBOX,
            Trait.REPEATED,
            Trait.PER_REPOSITORY,
        ),
    ] = None
    timeout: Annotated[
        Positive, Option("Tests", "SECONDS", "The time allowed for one test run.", Trait.REPEATED, Trait.PER_REPOSITORY)
    ] = 300.0
    memory_mb: Annotated[
        Count,
        Option(
            "Tests",
            "MB",
            "The memory allowed for one test process.",
            Trait.SANDBOX,
            Trait.REPEATED,
            Trait.PER_REPOSITORY,
        ),
    ] = 4096
    suite_budget: Annotated[
        Amount | Literal["all"],
        Option(
            "Search",
            "SECONDS",
            "Time to run the whole suite on the chosen patch; 0 skips it, 'all' sets no limit.",
            Trait.REPEATED,
            Trait.PER_REPOSITORY,
        ),
    ] = 300.0

    max_cost: Annotated[Amount | None, Option("Caps", "USD", "The most that the run may cost.", Trait.MAY_CHANGE)] = (
        None
    )
    max_tokens: Annotated[
        Count | None, Option("Caps", "N", "The most tokens that the run may use.", Trait.MAY_CHANGE)
    ] = None
    max_time: Annotated[
        Positive | None, Option("Caps", "SECONDS", "The longest that the run may take.", Trait.MAY_CHANGE)
    ] = None
    max_task_cost: Annotated[
        Amount | None, Option("Caps", "USD", "The most that one task may cost.", Trait.MAY_CHANGE)
    ] = None
    max_task_tokens: Annotated[
        Count | None, Option("Caps", "N", "The most tokens that one task may use.", Trait.MAY_CHANGE)
    ] = None
    max_task_time: Annotated[
        Positive | None, Option("Caps", "SECONDS", "The longest that one task may take.", Trait.MAY_CHANGE)
    ] = None

    with_tests: Annotated[
        bool,
        Option(
            "Branches",
            None,
            "Commit the regression test with the patch, formatted and with a changelog fragment.",
            Trait.MAY_CHANGE,
        ),
    ] = False

    workers: Annotated[Count, Option("Tests", "N", "How many test runs may go at once.", Trait.MAY_CHANGE)] = _CORES
    max_calls: Annotated[Count, Option("Model", "N", "How many model calls may go at once.", Trait.MAY_CHANGE)] = 8
    call_timeout: Annotated[
        Positive, Option("Model", "SECONDS", "The time allowed for one model call.", Trait.MAY_CHANGE)
    ] = 600.0
    scheduler: Annotated[
        str | None,
        Option(
            "Tests",
            "ADDRESS",
            "Run the tests on this Dask cluster.",
            Trait.ENVIRONMENT,
            Trait.MAY_CHANGE,
            Trait.ADDRESS,
            Trait.NOT_FROM_RUN,
            unsafe=bool,
        ),
    ] = None

    @property
    def plan(self) -> steps.Plan:
        """The effort level's plan, with `--candidates` applied."""
        plan = steps.PLANS[self.effort]
        if self.candidates is None:
            return plan
        return replace(plan, candidates=self.candidates, first_round=min(plan.first_round, self.candidates))

    @property
    def has_replies(self) -> bool:
        return bool(self.model or self.stage_models or self.reuse)

    @property
    def most_candidates(self) -> int:
        return self.plan.candidates

    @property
    def ranking_seconds(self) -> float:
        """How long a run may take that only ranks suspects or candidates. What is cut off runs after the freeze."""
        return min(self.timeout, max(self.timeout / 5, 45))

    def on(self, part: steps.Step | Signal) -> bool:
        served = steps.PART_OF.get(part, ()) if isinstance(part, steps.Step) else ()
        return part not in self.off and (not served or any(map(self.on, served)))

    def model_for(self, request: steps.Request) -> str | None:
        """A look-up continues a repair, so it has that stage's model unless it is given its own."""
        default = self.model_for(steps.Request.REPAIR) if request is steps.Request.LOOKUP else self.model
        return self.stage_models.get(request, default)

    def most_calls(self, request: steps.Request) -> int:
        """How many samples a model step may ask for in one task: none if the step is switched off."""
        return request.calls.most(self.plan) if all(map(self.on, request.calls.needs)) else 0


OPTIONS = {
    name: next(each for each in field.metadata if isinstance(each, Option))
    for name, field in Settings.model_fields.items()
}


def settings_with(trait: Trait) -> set[str]:
    """The names of the settings that have this trait."""
    return {name for name, option in OPTIONS.items() if trait in option.traits}


def takes_several(name: str) -> bool:
    """Whether the setting is a list or a table, so that its option may be given more than once."""
    return get_origin(Settings.model_fields[name].annotation) in (tuple, dict)


def flag_for(name: str) -> str:
    return f"--{name.replace('_', '-')}"
