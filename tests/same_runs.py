"""Lets end-to-end tests reuse a test run that another of them has already made in this session.

Most scenarios share one tiny project and a few patches, so most of their test runs are the same: the same files,
targets, attempt and Python. Each distinct run happens once, where possible through `warm_runs.py`. Mendline cannot
tell the difference, since this sits below its own stores. `conftest.py` says which tests take part.
"""

import os
import pickle
import sys
from functools import cache
from pathlib import Path

from mendline.services.runners.environment import Environment
from mendline.services.runners.executor import TestExecutor
from mendline.services.sandbox.namespaces import NamespaceSandbox
from mendline.services.sandbox.unisolated import ProcessSandbox
from mendline.services.store.files import write_atomic
from mendline.stages.preflight import python
from mendline.values.formats import digest
from mendline.values.results import Ending
from tests import warm_runs

FOLDER = "TESTS_SAME_RUNS"
"""The variable that switches this on, and names the folder that all workers share."""
SESSION = "TESTS_SESSION"
"""The variable for the id of the process that started the workers."""
_THIS_PYTHON = [str(Path(sys.executable).with_name(name)) for name in ("python", "python3")]


@cache
def install():
    execute, take_survey, start = TestExecutor._execute, python._take_survey, Environment.start

    def execute_once(self, runner, selection, attempt, limit):
        return _once(
            _entry(self.environment, self.python, self.key_of(runner, selection, attempt)),
            lambda: execute(self, runner, selection, attempt, limit),
            holds=lambda run: run.ending is Ending.COMPLETE and run.seconds < limit,
        )

    def survey_once(environment, tree, executable, names):
        """Unless PYTHONPATH leads into the project, this Python's answer does not depend on the tree."""
        entry = None if "PYTHONPATH" in environment.variables else _entry(environment, executable, names)
        return _once(entry, lambda: take_survey(environment, tree, executable, names))

    def start_warm(self, tree, launch, timeout, attempt=0):
        if not (_is_usual(self, launch.argv[0]) and warm_runs.can_run(self, launch)):
            return start(self, tree, launch, timeout, attempt)
        return warm_runs.run(Path(os.environ[FOLDER]), os.environ[SESSION], self, tree, launch, timeout, attempt)

    TestExecutor._execute, python._take_survey, Environment.start = execute_once, survey_once, start_warm


def _is_usual(environment, executable):
    """Whether this test takes part, and uses the one environment that no test changes."""
    is_local = isinstance(environment.sandbox, NamespaceSandbox | ProcessSandbox) and sys.platform == "linux"
    return is_local and executable in _THIS_PYTHON and FOLDER in os.environ and not environment.recipe


def _entry(environment, executable, parts):
    if _is_usual(environment, executable):
        return Path(os.environ[FOLDER], digest(environment.variables, parts))
    return None


def _once(entry, produce, holds=bool):
    if entry and entry.exists() and holds(known := pickle.loads(entry.read_bytes())):
        return known
    made = produce()
    if entry and holds(made):
        write_atomic(entry, pickle.dumps(made))
    return made
