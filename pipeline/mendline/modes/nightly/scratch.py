"""The environments that a night builds beside the usual one, in Mendline's cache."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from mendline.services.dependencies.ecosystem import ANSWER, Ecosystem, Versions, Wanted
from mendline.services.dependencies.npm import NpmEcosystem
from mendline.services.dependencies.python import PythonEcosystem
from mendline.services.environments.node import NodePlanner
from mendline.services.runners.environment import Environment
from mendline.services.runners.executor import TestExecutor
from mendline.services.runners.node.packages import MANIFEST
from mendline.services.runners.runner import Launch
from mendline.services.sandbox.choose import open_sandbox
from mendline.services.sandbox.jobs import EXCHANGE
from mendline.services.store.trace import Trace
from mendline.stages.preflight.check import open_executor
from mendline.stages.preflight.plan import plan_setup
from mendline.values.errors import SetupError, TransientError, UsageError
from mendline.values.layout import language_of
from mendline.values.recipe import BuildError, Recipe
from mendline.values.settings import Settings
from mendline.values.tree import Tree

_COPY_SECONDS = 60


@dataclass
class Scratch:
    """Builds environments for today's project. `usual` is the one that preflight chose."""

    today: Tree
    settings: Settings
    usual: TestExecutor
    night: str
    """Goes into each recipe whose result depends on the day, so that a later night builds it again."""
    upgrade: bool = False
    _opened: dict[Hashable, TestExecutor | SetupError] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    @cached_property
    def ecosystem(self) -> Ecosystem | None:
        """None for a language whose releases Mendline cannot choose."""
        language = self.usual.runner.language or language_of(self.today.files)
        if language in NodePlanner.languages:
            return NpmEcosystem(self.today, self.usual) if MANIFEST in self.today.files else None
        commands = (self.usual.test_command, *self.settings.check)
        return PythonEcosystem(self.today, self.usual, commands) if self.usual.python else None

    @property
    def can_choose(self) -> bool:
        return self.ecosystem is not None and not self.settings.no_setup

    @property
    def builds(self) -> int:
        """How many environments were asked for so far, whether or not the cache had them."""
        return len(self._opened)

    def versions(self, executor: TestExecutor) -> Versions:
        return self.ecosystem.versions(executor) if self.ecosystem else {}

    def tonight(self, usual_is_new: bool) -> TestExecutor:
        """The environment for the suite. One that Mendline builds gets tonight's releases, as a fresh install would."""
        if self.upgrade and not self.can_choose:
            raise UsageError(
                "--upgrade builds a Python or npm project's environment. Leave out --upgrade or --no-setup."
            )
        recipe = self.usual.environment.recipe
        plan = plan_setup(self.today, self.settings) if recipe else None
        is_old = bool(plan and plan.planner and plan.source.as_of)
        floats = recipe and self.ecosystem and not self.ecosystem.has_lock(self.today)
        if not (self.upgrade or (floats and (is_old or not usual_is_new))):
            return self.usual
        self.usual.trace.note("Building an environment with tonight's releases.", lasting=True)
        try:
            if recipe and not (self.upgrade or is_old):  # it holds the repairs that preflight found it to need
                return self._open([self._dated(recipe)], self.today)
            return self.declared(self.today, upgrade=self.upgrade, once=False)
        except BuildError as error:
            finding = f"Tonight's releases cannot be installed: {why_not_built(error)}"
        if self.upgrade:
            raise SetupError(f"{finding} Bound the package that this names.")
        self.usual.trace.note(f"{finding} Going on with the earlier ones.", lasting=True)
        return self.usual

    def trial(self, wanted: Wanted) -> TestExecutor:
        """Today's project with these versions. Raises `SetupError` if they cannot be installed."""
        assert self.ecosystem
        return self._open([self.ecosystem.trial(wanted)], self.today)

    def declared(self, tree: Tree, *, upgrade: bool, once: bool = True) -> TestExecutor:
        """What a fresh install of the tree gives tonight. No model may have had a hand in that tree."""
        assert self.ecosystem
        plan = plan_setup(tree, self.settings) if self.settings.setup_cmd and not upgrade else None
        recipes = [plan.recipe] if plan else self.ecosystem.declared(tree, upgrade=upgrade, once=once)
        return self._open([self._dated(recipe) for recipe in recipes], tree)

    def for_commit(self, tree: Tree) -> TestExecutor | None:
        """An environment with a commit's own dependencies. None if they are today's, or cannot be built."""
        if self.settings.no_setup or not (own := self._own_dependencies(tree)):
            return None
        try:
            return self._open([own[1]], tree, key=own[0])
        except TransientError:
            raise
        except SetupError as error:
            self.usual.trace.note(f"{tree.head[:12]} runs with today's dependencies. {error}")
            return None

    def dependency_files(self, tree: Tree) -> Sequence[str]:
        if self.ecosystem:
            return self.ecosystem.declaration_files(tree)
        with suppress(SetupError):
            if plan := plan_setup(tree, self.settings.model_copy(update={"setup_cmd": None})):
                return plan.recipe.deciding(tree.files)
        return ()

    def look_up(self, recipe: Recipe, tree: Tree) -> Mapping[str, bytes]:
        """Builds the recipe, and returns the files of its answer. Raises `BuildError`."""
        environment = Environment(open_sandbox(self.settings, None), base=tree, recipe=self._dated(recipe))
        with self.usual.slots:
            return environment.start(
                tree, Launch(("cp", "-R", f"{ANSWER}/.", f"{EXCHANGE}/out")), _COPY_SECONDS
            ).outputs

    def _own_dependencies(self, tree: Tree) -> tuple[Hashable, Recipe] | None:
        paths = sorted({*self.dependency_files(tree), *self._todays_files})
        key = tuple(tree.files.get(path) for path in paths)
        if key == tuple(self.today.files.get(path) for path in paths):
            return None
        if self.ecosystem:
            return self.ecosystem.for_commit(tree)
        with suppress(SetupError):
            if plan := plan_setup(tree, self.settings):
                return key, plan.recipe
        return None

    @cached_property
    def _todays_files(self) -> Sequence[str]:
        return self.dependency_files(self.today)

    def _dated(self, recipe: Recipe) -> Recipe:
        return replace(recipe, inputs={**recipe.inputs, "night": self.night})

    def _open(self, recipes: Sequence[Recipe], tree: Tree, key: Hashable = None) -> TestExecutor:
        key = key or (repr(recipes[0]), *recipes[0].inputs.items(), tree.cache_key)
        with self._lock:
            if key not in self._opened:
                self._opened[key] = self._first_built(recipes, tree)
        if isinstance(outcome := self._opened[key], SetupError):
            raise outcome
        return outcome

    def _first_built(self, recipes: Sequence[Recipe], tree: Tree) -> TestExecutor | SetupError:
        usual, errors = self.usual, list[SetupError]()
        for recipe in recipes:
            try:
                executor = open_executor(tree, self.settings, recipe, usual.folder, Trace(usual.folder), usual.slots)
                return replace(executor, trace=usual.trace)
            except TransientError:
                raise
            except SetupError as error:
                errors.append(error)
        return errors[0]


def why_not_built(error: SetupError) -> str:
    """The installer's own last words before its hints, which name the package, in place of the command that failed."""
    output = error.output.strip().partition("hint: ")[0] if isinstance(error, BuildError) else ""
    lines = [line for line in output.strip().splitlines() if "A complete log" not in line]
    words = " ".join(lines[-4:]).split()
    return " ".join(words[-60:])[-600:].rstrip(".") + "." if words else str(error)
