"""The sandbox, variables and interpreter that a project's tests run with, and starting one job in them."""

import os
import secrets
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from mendline.services.runners.runner import Launch, Runner, TestSelection
from mendline.services.runners.scrub import Scrubber
from mendline.services.sandbox.history import source_of_base
from mendline.services.sandbox.jobs import Job, JobResult, Sandbox, Source
from mendline.values.recipe import Recipe
from mendline.values.results import TestRun
from mendline.values.tree import Tree

_EMPTY_JOB_SECONDS = 120
_PLACES = "places"
_TELL_PLACES = (
    f'printf "%s\\n" "$MENDLINE_ROOT" "$MENDLINE_EXCHANGE" "$TMPDIR" "$HOME" > "$MENDLINE_EXCHANGE/out/{_PLACES}"'
)


@dataclass(frozen=True)
class Python:
    executable: str
    version: tuple[int, int]
    build: str
    prefixes: tuple[str, ...]
    packages: Mapping[str, str]


@dataclass(frozen=True)
class Environment:
    sandbox: Sandbox
    variables: Mapping[str, str] = field(default_factory=dict)
    python: Python | None = None
    import_first: tuple[str, ...] = ()
    """Folders of the repository that lead PYTHONPATH, also in the processes that tests start."""
    base: Tree | None = None
    """The task's tree, with sealed tests hidden and no candidate's change. Jobs get it as a one-commit history."""
    recipe: Recipe | None = None
    """What the sandbox builds from `base` for the jobs to run in. Open that sandbox with no Python of the host's."""
    programs: tuple[str, ...] = ()
    """Programs of the host that jobs get, beside those that their commands name."""

    def build(self) -> bool:
        """Builds the recipe now, and returns False if the cache had it already. Raises `BuildError`."""
        return self._empty_job().built

    def installed(self) -> str:
        """Stands for what the recipe installed, and changes if a new build gets other packages."""
        return self._empty_job().environment if self.recipe else ""

    def start(self, tree: Tree, launch: Launch, timeout: float, attempt: int = 0) -> JobResult:
        # A fixed seed makes a run repeatable, and a new one for each attempt shows tests that depend on set order.
        env = {"PYTHONHASHSEED": str(attempt), **self.variables, **launch.env}
        argv = ("/bin/sh", "-c", self._preamble(), "sh", *launch.argv)
        job = Job(tree, argv, timeout, env, launch.inputs, base=self.base, recipe=self.recipe, programs=self.programs)
        return self.sandbox.run(replace(job, source=self._source))

    def execute(self, runner: Runner, selection: TestSelection, timeout: float, attempt: int) -> TestRun:
        key = secrets.token_hex(16)
        finished = self.start(selection.tree, runner.launch(selection, key), timeout, attempt)
        return self.scrubber(selection.tree, finished).run(runner.read(selection, key, finished))

    def scrubber(self, tree: Tree, finished: JobResult) -> Scrubber:
        root, *scratch = os.fsdecode(finished.outputs.get(_PLACES, b"")).split("\n")[:4]
        prefixes = self.python.prefixes if self.python else ()
        return Scrubber((root, str(tree.root)), scratch, prefixes)

    @cached_property
    def _source(self) -> Source | None:
        return source_of_base(self.base, self.recipe.tagged) if self.base and self.recipe else None

    def _empty_job(self) -> JobResult:
        assert self.base
        return self.start(self.base, Launch(("true",)), _EMPTY_JOB_SECONDS)

    def _preamble(self) -> str:
        """Only the job knows where the repository lies: some sandboxes copy it."""
        folders = ":".join(f'"$MENDLINE_ROOT"{shlex.quote(f"/{f}") if f else ""}' for f in self.import_first)
        lead = [f'export PYTHONPATH={folders}"${{PYTHONPATH:+:$PYTHONPATH}}"'] if folders else []
        return "; ".join([_TELL_PLACES, *lead, 'exec "$@"'])
