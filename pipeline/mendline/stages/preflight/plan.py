"""Deciding whether Mendline may build a project's environment, and asking that language's planner for a recipe."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from mendline.services.environments.given import python_start, with_command
from mendline.services.environments.planner import Planner, Source
from mendline.services.environments.registry import planner_for
from mendline.services.git.git import git_text
from mendline.services.runners.commands import parse_command
from mendline.services.runners.python.runner import interpreter_named
from mendline.services.runners.registry import choose_runner
from mendline.services.runners.runner import Project
from mendline.stages.preflight.python import uses_python
from mendline.values.layout import PYTHON, language_of
from mendline.values.recipe import Recipe
from mendline.values.settings import RunnerKind, Settings
from mendline.values.tree import Tree

_OLD = timedelta(days=90)


@dataclass(frozen=True)
class SetupPlan:
    recipe: Recipe
    source: Source
    planner: Planner | None
    """None for the user's `setup_cmd`, which is built whatever is found, and never repaired."""
    builds_first: bool = False


def plan_setup(tree: Tree, settings: Settings) -> SetupPlan | None:
    """None if building is switched off, the user named the environment, or the project's files give no plan."""
    if settings.no_setup or (names_environment(settings) and not settings.setup_cmd):
        return None
    runner = choose_runner(describe_project(tree, settings, "python", has_pytest=True), settings.test_cmd)
    language = runner.language or (PYTHON if uses_python(tree, settings) else language_of(tree.files))
    planner = planner_for(language)
    source = Source(tree, _resolving_date(tree), settings.allow_package, settings.test_cmd, settings.image)
    if settings.setup_cmd:
        if language == PYTHON and language_of(tree.files):
            start: Recipe | None = python_start(_interpreter(settings))
        else:
            start = planner.plan(source) if planner and language != PYTHON else None
        return SetupPlan(with_command(start, settings.setup_cmd, settings.image), source, None)
    if not planner or not (recipe := planner.plan(source)):
        return None
    # An image or a shell command of the user's own may well bring all that it needs.
    return SetupPlan(recipe, source, planner, planner.builds_first and bool(runner.language) and not settings.image)


def names_environment(settings: Settings) -> bool:
    command = parse_command(settings.test_cmd) if settings.test_cmd else None
    return bool(settings.python or (command and interpreter_named(command)))


def describe_project(tree: Tree, settings: Settings, python: str, has_pytest: bool) -> Project:
    """The facts from which a runner is chosen. Naming another language's runner rules out Python's."""
    may_be_python = settings.runner in (RunnerKind.AUTO, RunnerKind.PYTEST, RunnerKind.UNITTEST)
    return Project(tree, python, has_pytest, may_be_python and uses_python(tree, settings), settings.runner)


def _interpreter(settings: Settings) -> str | None:
    """The `python` setting may name a venv that only `setup_cmd` makes."""
    python = settings.python
    return python if python and (settings.image or os.sep not in python or os.path.lexists(python)) else None


def _resolving_date(tree: Tree) -> datetime | None:
    """The end of an old commit's day, so that the commits of one day share an environment."""
    seconds = git_text(tree.root, "show", "--no-patch", "--no-show-signature", "--format=%ct", tree.head)
    committed = datetime.fromtimestamp(int(seconds), UTC)
    return committed.replace(hour=23, minute=59, second=59) if datetime.now(UTC) - committed > _OLD else None
