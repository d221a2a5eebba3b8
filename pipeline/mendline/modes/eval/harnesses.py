"""What each benchmark's own harness does with a row: its image, its test commands, its log and its rules.

A row's columns tell which benchmark it is from.
"""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from mendline.modes.eval import logs
from mendline.modes.eval.logs import FIXED, Log, log_of_parser
from mendline.modes.eval.patches import paths_in
from mendline.services.sandbox.images import swebench_image
from mendline.stages.intake.backlog.tables import Row
from mendline.values.formats import json_object
from mendline.values.results import Outcome

SWE_BENCH = "SWE-bench"
MULTILINGUAL = "SWE-bench Multilingual"
SWE_SMITH = "SWE-smith"
PRO = "SWE-bench Pro"
MINED = "mendline mine"

_GYM_REPOSITORIES = {
    *("python/mypy", "getmoto/moto", "conan-io/conan", "modin-project/modin", "project-monai/monai", "iterative/dvc"),
    *("dask/dask", "bokeh/bokeh", "pydantic/pydantic", "pandas-dev/pandas", "facebookresearch/hydra"),
}
_REFUSED = {
    "nodebb/nodebb": "Its tests need a Redis server, which only the harness's own script starts.",
    "tutao/tutanota": "Its test ids count the assertions that the project's own runner prints.",
}
_WITH_RUNNER = {".py", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".go", ".rs", ".java", ".kt"}
_WITHOUT_RUNNER = {".c": "C", ".cc": "C++", ".cpp": "C++", ".hpp": "C++", ".php": "PHP", ".rb": "Ruby", ".cs": "C#"}
_VERBOSE_ASTROPY = re.compile(r"0\.[1-4]|1\.[1-3]")
_SMITH_IMAGE = re.compile(r"(?:[\w.:-]+/)*swesmith\.\w+\..+")
_TEST_LINES = re.compile(r">>>>> Start Test Output'?\n(.*?)\n[^\n]*>>>>> End Test Output", re.DOTALL)
_BUILD_LINES = re.compile(r".*\nEOF_\w+\n(.*?)[^\n]*>>>>> Start Test Output", re.DOTALL)
_ONLY_FOR_THE_LOG = re.compile(r"^timeout \d\S* |\s+(?:2>&1|\|\| true|\| (?:tee|jq) .*|>\s*\S+)(?=\s|$)")
_PYTEST = re.compile(r"(?:\w+=\S* +)*(?:\w+ run +)?(?:python[\d.]* -m +)?pytest\b[^;&|]*")
_TESTS_OR_BUILDS = re.compile(r"\b(?:go test|cargo (?:\+\S+ )?test|jest|vitest|mocha|npm|yarn|pnpm|make)\b")


@dataclass(frozen=True, repr=False)
class Harness:
    """The defaults are those of SWE-bench. Commands can name hidden tests, so only grading may see them."""

    name: str
    image: str | None
    """The benchmark's published image for the row."""
    needs_image: bool = False
    """Whether the image is used although the user asks for no container."""
    log: Log | None = None
    """None leaves it to the runner that is found."""
    commands: tuple[str, ...] = ()
    """With none, the runner is detected."""
    fixed: frozenset[Outcome] = FIXED
    """The outcomes that satisfy FAIL_TO_PASS."""
    kept: frozenset[Outcome] = FIXED | {Outcome.SKIPPED}
    """The outcomes that satisfy PASS_TO_PASS."""
    timeout: float = 1800
    listed_only: bool = False
    """Whether it runs just the listed tests, where others run whole files."""
    refusal: str = ""
    """Why Mendline cannot grade the row, unless the user gives a test command."""


def harness_of(row: Row, id: str) -> Harness:
    repository, install = _text(row, "repo").lower(), _table(row.get("install_config"))
    parser = _text(row, "log_parser") or _text(install, "log_parser")
    if row.get("fix_commit"):
        return Harness(MINED, None, log=logs.COMPLETE)
    harness = _benchmark(row, id, repository, install)
    log = log_of_parser(parser) if parser else harness.log
    if repository == "astropy/astropy" and _VERBOSE_ASTROPY.fullmatch(_text(row, "version")):
        log = logs.PYTEST_VERBOSE  # their pytest is older than -rA
    return replace(harness, log=log, refusal=harness.refusal or _refusal(row, parser))


def _benchmark(row: Row, id: str, repository: str, install: Row) -> Harness:
    usual, named = swebench_image(id).removeprefix("swebench/"), _text(row, "image_name")
    if tag := _text(row, "dockerhub_tag"):
        image, refusal = f"jefzda/sweap-images:{tag}", _REFUSED.get(repository, "")
        return Harness(PRO, image, True, kept=FIXED, timeout=3600, refusal=refusal)
    if row.get("before_repo_set_cmd"):
        return Harness(PRO, None, refusal="It has no dockerhub_tag, which newer copies of SWE-bench Pro add.")
    if _SMITH_IMAGE.fullmatch(named) or repository.startswith("swesmith/"):
        # Older rows give the name that the harness's download script puts on the image afterwards.
        image = named if "/" in named else f"jyangballin/{named.replace('__', '_1776_')}"
        is_python = any(path.endswith(".py") for path in _paths(row))
        return Harness(SWE_SMITH, image if named else None, bool(named), logs.PYTEST_VERBOSE if is_python else None)
    if row.get("test_cmds"):
        passed = frozenset({Outcome.PASSED})
        return Harness(
            "SWE-bench-Live",
            f"starryzhang/{usual}",
            True,
            commands=_commands(_lines(row["test_cmds"])),
            fixed=passed,
            kept=passed | {Outcome.SKIPPED, Outcome.MISSING},
            timeout=9000,
        )
    if install:
        return Harness("SWE-rebench", f"swerebench/{usual}", True, commands=_commands(_lines(install.get("test_cmd"))))
    if repository in _GYM_REPOSITORIES and row.get("version"):
        image = f"xingyaoww/{usual.replace('_1776_', '_s_')}"
        return Harness("SWE-Gym", image, log=logs.PYTEST, listed_only=repository == "python/mypy")
    suffixes = {PurePosixPath(path).suffix for path in _paths(row)}
    if suffixes & _WITH_RUNNER and ".py" not in suffixes:
        return Harness(MULTILINGUAL, swebench_image(id), commands=_script_commands(row))
    # The parsers of SWE-bench's Python projects are named after them.
    return Harness(SWE_BENCH, swebench_image(id), log=log_of_parser(repository.partition("/")[2]))


def _refusal(row: Row, parser: str) -> str:
    if _text(row, "eval_type") not in ("", "pass_and_fail"):
        return f"Its eval_type is {_text(row, 'eval_type')}, under which a test that never ran counts as passing."
    if parser and not log_of_parser(parser):
        known_as = parser if parser.isidentifier() else "a script of its own"
        return f"Its test ids come from a log parser that Mendline has no counterpart of ({known_as})."
    suffixes = [PurePosixPath(path).suffix for path in _paths(row)]
    languages = [_WITHOUT_RUNNER[suffix] for suffix in suffixes if suffix in _WITHOUT_RUNNER]
    if languages and not parser and _WITH_RUNNER.isdisjoint(suffixes):
        return f"It is in {languages[0]}, for which Mendline has no test runner."
    return ""


def _script_commands(row: Row) -> tuple[str, ...]:
    """From `eval_script`. Java's commands add nothing to what detection finds."""
    script = _text(row, "eval_script")
    tests = _TEST_LINES.search(script)
    commands = _commands(tests[1].splitlines() if tests else ())
    built = _BUILD_LINES.match(script)
    # Go and Cargo build what they test. JavaScript's tests may load what an earlier command built.
    steps = [line for line in (built[1].splitlines() if built else ()) if re.match(r"(make|npm|yarn|pnpm) ", line)]
    return tuple(each if re.search(r"\b(go|cargo) ", each) else " && ".join([*steps, each]) for each in commands)


def _commands(lines: Iterable[str]) -> tuple[str, ...]:
    """The lines that run tests, each with the variables that earlier lines export."""
    exported: list[str] = []
    commands = []
    for line in (_ONLY_FOR_THE_LOG.sub("", line.strip()) for line in lines):
        if re.fullmatch(r"export( +\w+=[^\s$`]*)+", line):
            exported += line.split()[1:]
        elif _PYTEST.fullmatch(line) or _TESTS_OR_BUILDS.search(line):
            with suppress(ValueError):
                shlex.split(line)
                commands.append(" ".join([*exported, line]))
    return tuple(commands)


def _paths(row: Row) -> list[str]:
    return [path for column in ("patch", "test_patch") for path in paths_in(str(row.get(column) or ""))]


def _text(row: Row, column: str) -> str:
    value = row.get(column)
    return str(value).strip() if isinstance(value, str | int | float) and value == value else ""


def _table(value: object) -> Row:
    """A CSV file, and some Parquet files, hold it as JSON."""
    table = json_object(value) if isinstance(value, str) else value
    return dict(table) if isinstance(table, Mapping) else {}


def _lines(value: object) -> list[str]:
    with suppress(ValueError):
        value = json.loads(value) if isinstance(value, str) else value
    return [line for each in (value if isinstance(value, list) else [value or ""]) for line in str(each).splitlines()]
