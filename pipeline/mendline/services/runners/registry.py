"""The list of runners, and the choice of one for a project."""

from mendline.services.runners.cargo.runner import CargoRunner
from mendline.services.runners.command_runner import CommandRunner
from mendline.services.runners.commands import parse_command
from mendline.services.runners.go.runner import GoRunner
from mendline.services.runners.java.gradle import GradleRunner
from mendline.services.runners.java.maven import MavenRunner
from mendline.services.runners.node.runner import JestRunner, MochaRunner, NodeRunner, VitestRunner
from mendline.services.runners.python.pytest_runner import PytestRunner
from mendline.services.runners.python.unittest_runner import UnittestRunner
from mendline.services.runners.runner import Project, Runner
from mendline.values.errors import UsageError
from mendline.values.settings import RunnerKind

RUNNERS: tuple[type[Runner], ...] = (
    PytestRunner,
    UnittestRunner,
    # JavaScript and TypeScript
    JestRunner,
    VitestRunner,
    MochaRunner,
    NodeRunner,
    # Go and Rust
    GoRunner,
    CargoRunner,
    # Java
    MavenRunner,
    GradleRunner,
    # Any other command
    CommandRunner,
)
"""The first that fits is chosen. `CommandRunner` takes what the others leave, so it stays last."""


def choose_runner(project: Project, test_cmd: str | None) -> Runner:
    """The runner for the user's command, or with no command, the one that the repository's files point to."""
    if test_cmd and test_cmd.strip():
        return _for_command(project, test_cmd)
    for runner in RUNNERS:
        if project.requested in (RunnerKind.AUTO, RunnerKind.COMMAND, runner.name) and (
            found := runner.detect(project)
        ):
            return found
    raise UsageError("No way to run this repository's tests was found. Give the command with --test-cmd.")


def _for_command(project: Project, text: str) -> Runner:
    allowed = [runner for runner in RUNNERS if project.requested in (RunnerKind.AUTO, runner.name)]
    if command := parse_command(text):
        for runner in allowed:
            if found := runner.from_command(command, project):
                return found
    elif CommandRunner in allowed:
        return CommandRunner(text)
    raise UsageError(
        f"The {project.requested} runner cannot run this test command. Name the program itself, with no shell syntax."
    )
