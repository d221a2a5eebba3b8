"""Grades one run of a patch's tests twice: by Mendline, and by the `swebench` package's own parsers and grading.

Mendline reads the runner's records. The package reads what the same processes printed.
"""

import re
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.common import Row
from mendline.modes.eval.dataset import Instance
from mendline.modes.eval.grader import Grader
from mendline.services.sandbox.jobs import Job, JobResult, Sandbox
from mendline.services.store.task import TaskFolder
from mendline.values.settings import Settings

INSTALL = "pip install 'swebench>=5.0.2'"
# These print as the harness's own commands do.
_COMMANDS = {
    "pytest": "pytest -rA",
    "django": "python tests/runtests.py --verbosity 2 --settings=test_sqlite --parallel 1",
}
_DESCRIBED = re.compile(r"^(\w+ \([\w.]+\))\n.*? \.\.\. ", re.MULTILINE)
_NAMED = re.compile(r"\b(\w+) \(([\w.]+)\)(?=\n| \.\.\. )")
_BY_BARE_NAME = "pytest_by_bare_name"


@dataclass
class Recording:
    """A sandbox that keeps what each job printed, before Mendline takes paths and times out of it."""

    sandbox: Sandbox
    finished: list[JobResult] = field(default_factory=list)

    @property
    def kind(self):
        return self.sandbox.kind

    def run(self, job: Job) -> JobResult:
        self.finished.append(result := self.sandbox.run(job))
        return result


def grade_twice(instance: Instance, row: Row, diff: str, folder: Path) -> Row:
    """`folder` must be new: a stored test run would print nothing."""
    settings = Settings(test_cmd=_COMMANDS[row["environment"]["runner"]], workers=1)
    grader = Grader(instance, settings, TaskFolder(folder, instance.id), threading.Semaphore())
    environment = grader.executor.environment
    recording = Recording(environment.sandbox)
    grader.executor = replace(grader.executor, environment=replace(environment, sandbox=recording))
    ours = grader.grade(diff)
    report = official_report(row, diff, recording.finished, folder / "test_output.txt")
    unmet = {test for listed in report.get("tests_status", {}).values() for test in listed["failure"]}
    return {
        "grade": ours.grade,
        "reason": ours.reason,
        "set_aside": ours.set_aside,
        "official": report["resolved"],
        "tests": len(row["FAIL_TO_PASS"]) + len(row["PASS_TO_PASS"]),
        # The package gives no account of a log in which it finds no test.
        "tests_differing": sorted(unmet ^ ours.unmet.keys()) if "tests_status" in report else None,
    }


def official_report(row: Row, diff: str, jobs: list[JobResult], log: Path) -> Row:
    from swebench.harness import constants
    from swebench.harness.grading import get_eval_report
    from swebench.types import TestSpec

    lines = [constants.START_TEST_OUTPUT, *(_as_listed(job.output, row) for job in jobs), constants.END_TEST_OUTPUT]
    lines.append(f"{constants.TEST_EXIT_CODE}: {max((job.exit_code for job in jobs), default=0)}")
    lines += [constants.TESTS_TIMEOUT] if any(job.timed_out for job in jobs) else []
    log.write_text("\n".join(lines), encoding="utf-8", errors="replace")
    id, lists = row["instance_id"], (row["FAIL_TO_PASS"], row["PASS_TO_PASS"])
    spec = TestSpec(id, "", [], row["repo"], row["version"], *lists, _parser(row["repo"]), "pass_and_fail")
    return get_eval_report(spec, {"instance_id": id, "model_patch": diff}, str(log), include_tests_status=True)[id]


def _as_listed(output: str, row: Row) -> str:
    """Prints django's tests as the Python of its images does, where the tasks' Python 3.9 differs.

    Python 3.6 passes over a docstring that starts with a line end, so the row lists such a test by name. Python 3.11
    repeats a test's name after its class.
    """
    listed = {*row["FAIL_TO_PASS"], *row["PASS_TO_PASS"]}
    output = _NAMED.sub(lambda test: long if (long := test.expand(r"\1 (\2.\1)")) in listed else test[0], output)
    return _DESCRIBED.sub(lambda test: f"{test[1]} ... " if test[1] in listed else test[0], output)


def _parser(repository: str) -> str:
    """The name of the package's parser for the repository.

    sympy's own runner does not run here, so its tests go through the parser for pytest and then lose their paths.
    """
    from swebench.harness.log_parsers import PARSER_REGISTRY
    from swebench.harness.log_parsers.python import MAP_REPO_TO_PARSER_PY, parse_log_pytest

    def by_bare_name(log: str, spec: object) -> dict[str, str]:
        return {test.rpartition("::")[2]: status for test, status in parse_log_pytest(log, spec).items()}

    PARSER_REGISTRY[_BY_BARE_NAME] = by_bare_name
    return _BY_BARE_NAME if repository == "sympy/sympy" else MAP_REPO_TO_PARSER_PY[repository].__name__
