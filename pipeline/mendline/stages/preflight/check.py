"""Preflight: finding or building an environment in which a project's tests are proven to run.

The environment that is found comes first. If it cannot run the tests, the planner's recipe is built and tried, and
repaired a few times. What served is remembered, so that the next command goes straight to it.
"""

import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mendline.services.environments.attempts import Attempts
from mendline.services.environments.planner import Failure
from mendline.services.git.submodules import missing_submodules
from mendline.services.runners.environment import Environment
from mendline.services.runners.executor import TestExecutor
from mendline.services.runners.registry import choose_runner
from mendline.services.sandbox.choose import open_sandbox
from mendline.services.store.task import TaskFolder
from mendline.services.store.trace import Trace
from mendline.stages.preflight.fingerprint import environment_key
from mendline.stages.preflight.memory import Choice, ChoiceFile, abandon_results, results_key
from mendline.stages.preflight.plan import SetupPlan, describe_project, plan_setup
from mendline.stages.preflight.proof import Proof, ProofError, output_of, prove
from mendline.stages.preflight.python import (
    inspect_python,
    is_made_for,
    project_python,
    unmet_declarations,
    uses_python,
)
from mendline.values.errors import SetupError, TransientError
from mendline.values.layout import secrets_among_tests
from mendline.values.recipe import BuildError, MissingToolError, Recipe
from mendline.values.settings import Settings
from mendline.values.text import plural, some
from mendline.values.tree import Tree

_MOST_REPAIRS = 4
# The share of test files that must lack a package before Mendline builds, although some tests run in what it found.
_LACKING_IN_OWN = 1.0
_LACKING_IN_SYSTEM = 0.1
_OWN_ENVIRONMENT = "Give the command that builds it with --setup-cmd, or build it yourself and give --no-setup."

Ask = Callable[[Mapping[str, object]], str]
"""Sends the `setup` prompt with these values, and returns the model's reply."""


@dataclass(frozen=True)
class Ready:
    """An environment in which tests are proven to run."""

    executor: TestExecutor
    proof: Proof


def preflight(
    tree: Tree,
    settings: Settings,
    folder: TaskFolder,
    trace: Trace,
    slots: threading.Semaphore,
    *,
    red: bool = False,
    insist: bool = False,
    ask: Ask | None = None,
    retry_build: bool = False,
    recipe: Recipe | None = None,
    builds: Attempts | None = None,
) -> TestExecutor:
    """Returns an executor whose tests are known to run, or raises SetupError with the remedy.

    With `red`, the suite is known to fail, so files that cannot be collected are failures to repair. With `insist`,
    an environment that lacks declared packages does not stand in for a built one whose runner cannot start. With
    `retry_build`, a build that lately did no better than the environment that was found is tried again. With
    `recipe`, that environment is used and no other is looked for. Tasks that share `builds` do not repeat one that
    has failed.
    """
    if hidden := secrets_among_tests(tree.overlay):
        why = "Files with such names often hold secrets, so no test can read them. Rename those that tests need."
        trace.note(f"Hidden from the tests: {some(hidden)}. {why}", lasting=True)
    search = _Search(tree, settings, folder, trace, slots, red, insist, ask, builds or Attempts())
    try:
        executor = (search.prove(recipe) if recipe else search.run(retry_build)).executor
    except SetupError as error:
        if output := output_of(error):
            trace.note("The last lines of output:", lasting=True, fatal=True, output=output)
        if isinstance(error, ProofError) and (named := [each for each in missing_submodules(tree) if each in output]):
            remedy = f"The submodule {named[0]} is not checked out. Run `git submodule update --init --recursive`."
            raise ProofError(f"{error.finding} {remedy}", error.finding, error.output) from None
        raise
    python = " on Python {}.{}".format(*executor.python_version) if executor.python_version else ""
    files = plural(len(executor.test_files(tree)), "test file")
    built = ", with Mendline's own environment" if executor.environment.recipe else ""
    trace.note(f"{files}, run by {executor.runner.name}{python} in the {executor.sandbox} sandbox{built}")
    return executor


def open_executor(
    tree: Tree, settings: Settings, recipe: Recipe | None, folder: TaskFolder, trace: Trace, slots: threading.Semaphore
) -> TestExecutor:
    """The recipe's environment, or the one that is found, unproven: for a caller to whom a crash is evidence."""
    return _open(tree, settings, recipe, folder, trace, slots, Attempts())[0]


def remembered_recipe(plan: SetupPlan, tree: Tree, settings: Settings) -> Recipe:
    """The plan's recipe, with the repairs that an earlier command found it to need."""
    choice = ChoiceFile.of(plan.recipe, tree, settings, _found_python(tree, settings)).read()
    return (choice and choice.recipe) or plan.recipe


@dataclass(frozen=True)
class _Search:
    """One search for an environment."""

    tree: Tree
    settings: Settings
    folder: TaskFolder
    trace: Trace
    slots: threading.Semaphore
    red: bool
    insist: bool
    ask: Ask | None
    builds: Attempts

    def run(self, retry_build: bool) -> Ready:
        try:
            plan = plan_setup(self.tree, self.settings)
        except SetupError:
            # That nothing can be built is no error while the environment that is found works.
            if not self.settings.setup_cmd and isinstance(outcome := self._attempt(None), Ready):
                return outcome
            raise
        if plan is None:
            return self.prove(None)
        if plan.planner is None:
            return self._build(plan, plan.recipe)
        memory = ChoiceFile.of(plan.recipe, self.tree, self.settings, _found_python(self.tree, self.settings))
        choice = memory.read()
        if choice and (choice.recipe or not retry_build) and (ready := self._again(choice)):
            return ready
        found = None if plan.builds_first else self._attempt(None, thorough=not self._found_is_own())
        if isinstance(found, Ready) and self._is_enough(found):
            return found
        with memory.locked():
            if (made := memory.read()) and made != choice and (ready := self._again(made)):
                return ready
            ready = self._build_or_keep(plan, found)
            memory.write(ready.executor.environment.recipe, self.tree)
            return ready

    def _again(self, choice: Choice) -> Ready | None:
        """On the tree that it was chosen for, the thorough proof is the one that is stored."""
        outcome = self._attempt(choice.recipe, thorough=bool(choice.recipe) and choice.tree == self.tree.digest)
        return outcome if isinstance(outcome, Ready) else None

    def _build_or_keep(self, plan: SetupPlan, found: Ready | SetupError | None) -> Ready:
        """The built environment, unless it is no better than the one that was found."""
        unmet = self._unmet(found) if isinstance(found, Ready) else []
        if isinstance(found, Ready):
            lacks = some(unmet) if unmet else f"packages for {found.proof.share_lacking:.0%} of the test files tried"
            self.trace.note(f"The environment that was found lacks {lacks}.", lasting=True)
        elif found:
            self.trace.note(f"The environment that was found cannot run the tests. {_finding(found)}", lasting=True)
        try:
            built = self._build(plan, plan.recipe)
        except TransientError:
            raise
        except SetupError as error:
            if self.insist and unmet and isinstance(error, ProofError):
                raise
            if not isinstance(found := found or self._attempt(None), Ready):
                raise
            self.trace.note(_finding(error), lasting=True, output=output_of(error))
            self.trace.note("Going on with the environment that was found.", lasting=True)
            return found
        # A test that skips for want of a declared package shows in no proof, so such a lack breaks a tie.
        if isinstance(found, Ready) and (found.proof.share_lacking, bool(unmet)) <= (built.proof.share_lacking, False):
            self.trace.note("It lacks as much. Going on with the environment that was found.", lasting=True)
            return found
        return built

    def _build(self, plan: SetupPlan, recipe: Recipe) -> Ready:
        """Builds the recipe, and repairs it while something is lacking. Returns the best of those that ran tests."""
        tried: list[Recipe] = []
        best: Ready | None = None
        may_ask = bool(self.ask)
        while True:
            doing = "Repairing the plan" if tried else "Setting up the test environment"
            self.trace.note(f"{doing}. {recipe.summary}", lasting=plan.planner is not None)
            tried.append(recipe)
            outcome = self._attempt(recipe, thorough=plan.planner is not None)
            if isinstance(outcome, Ready) and (not best or outcome.proof.share_lacking < best.proof.share_lacking):
                best = outcome
            if (best and not best.proof.lacking) or not plan.planner or isinstance(outcome, MissingToolError):
                break
            failure = _failure(outcome)
            repaired = plan.planner.repair(plan.source, recipe, failure) if len(tried) <= _MOST_REPAIRS else None
            if repaired in (None, *tried) and may_ask and not best:
                may_ask, repaired = False, self._proposed(plan, recipe, failure)
            if repaired is None or repaired in tried:
                break
            recipe = repaired
        if best:
            return best
        assert isinstance(outcome, SetupError)
        raise _explained(outcome, plan, recipe)

    def _proposed(self, plan: SetupPlan, recipe: Recipe, failure: Failure) -> Recipe | None:
        assert self.ask and plan.planner
        values = plan.planner.question(plan.source, recipe, failure)
        return plan.planner.adopt(plan.source, recipe, self.ask(values)) if values else None

    def _attempt(self, recipe: Recipe | None, thorough: bool = False) -> Ready | SetupError:
        try:
            return self.prove(recipe, thorough)
        except TransientError:
            raise
        except SetupError as error:
            return error

    def prove(self, recipe: Recipe | None, thorough: bool = False) -> Ready:
        """Proves the environment that the recipe builds, or with None, the one that is found."""
        tree = self.tree
        executor, modules, key = _open(tree, self.settings, recipe, self.folder, self.trace, self.slots, self.builds)
        try:
            return Ready(executor, prove(executor, tree, modules, red=self.red, thorough=thorough))
        except ProofError:
            abandon_results(key, tree)
            raise

    def _is_enough(self, found: Ready) -> bool:
        most = _LACKING_IN_OWN if self._found_is_own() else _LACKING_IN_SYSTEM
        return found.proof.share_lacking < most and not self._unmet(found)

    def _unmet(self, found: Ready) -> list[str]:
        """What the project declares for its tests, and an environment that nobody chose for it lacks."""
        return [] if self._found_is_own() else unmet_declarations(found.executor.environment, self.tree, self.settings)

    def _found_is_own(self) -> bool:
        """Whether the user made or activated it for the project, as against its being whatever the machine has."""
        if python := _found_python(self.tree, self.settings):
            active = os.environ.get("VIRTUAL_ENV")
            return is_made_for(python, self.tree) or (active == str(python.parent.parent) and active != sys.prefix)
        return (self.tree.root / "node_modules").is_dir()


def _open(
    tree: Tree,
    settings: Settings,
    recipe: Recipe | None,
    folder: TaskFolder,
    trace: Trace,
    slots: threading.Semaphore,
    builds: Attempts,
) -> tuple[TestExecutor, Sequence[str], str]:
    """The executor, the project's top-level modules and the environment's key."""
    host_python = None if recipe and recipe.python else project_python(tree, settings, os.environ)
    sandbox = open_sandbox(settings, host_python)
    environment = Environment(sandbox, settings.env, base=tree, recipe=recipe)

    def build() -> None:
        with slots:
            built = environment.build()
        if built:
            trace.note("The test environment is built, in Mendline's cache.", lasting=True, built=True)

    if recipe:
        builds.build(recipe, tree, settings, build)
    executable = (settings.python or "python") if settings.image else str(host_python or "python3")
    executable = (recipe and recipe.python) or executable
    modules: Sequence[str] = ()
    has_pytest = False
    if uses_python(tree, settings):
        with slots:
            environment, modules, has_pytest = inspect_python(environment, tree, executable)
    project = describe_project(tree, settings, executable, has_pytest)
    runner = choose_runner(project, settings.test_cmd)
    environment = replace(environment, programs=runner.programs)
    runner.check_tools(project, lambda launch: not environment.start(tree, launch, settings.timeout).exit_code)
    key = environment_key(environment, tree, settings)
    executor = TestExecutor(environment, runner, results_key(key, tree), settings.timeout, folder, trace, slots)
    return executor, modules, key


def _found_python(tree: Tree, settings: Settings) -> Path | None:
    with suppress(SetupError):
        return project_python(tree, settings, os.environ)
    return None


def _failure(outcome: Ready | SetupError) -> Failure:
    if isinstance(outcome, Ready):
        return Failure(True, "\n".join(dict.fromkeys(failure.detail for failure in outcome.proof.lacking)))
    output = outcome.output if isinstance(outcome, BuildError | ProofError) else ""
    return Failure(not isinstance(outcome, BuildError), output or str(outcome))


def _finding(error: SetupError) -> str:
    """The message without its remedy, which is its last sentence."""
    return error.finding if isinstance(error, ProofError) else f"{str(error).rsplit('. ', 1)[0].rstrip('.')}."


def _explained(error: SetupError, plan: SetupPlan, recipe: Recipe) -> SetupError:
    """The remedies for a found environment, such as installing into it, do not apply to a built one."""
    if isinstance(error, MissingToolError):
        return error
    failure = _failure(error)
    known = plan.planner.explain(plan.source, recipe, failure) if plan.planner else None
    remedy = known or (_OWN_ENVIRONMENT if plan.planner else "Correct setup_cmd.")
    if isinstance(error, BuildError):
        return BuildError(f"{_finding(error)} {remedy}", error.step, error.output)
    if not isinstance(error, ProofError):
        return error
    finding = f"The test environment was built, but is not enough. {error.finding}"
    return ProofError(f"{finding} {remedy}", finding, error.output)
