"""Reads a benchmark's rows from a file or the Hugging Face hub, and chooses which of them to run."""

import ast
import difflib
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mendline.modes.eval import logs
from mendline.modes.eval.harnesses import MINED, PRO, SWE_BENCH, SWE_SMITH, Harness, harness_of
from mendline.stages.intake.backlog.columns import Column, Fields, row_id, row_submission
from mendline.stages.intake.backlog.tables import Row, read_rows
from mendline.stages.intake.submission import Submission
from mendline.values.errors import SetupError, UsageError
from mendline.values.layout import is_test_file
from mendline.values.results import file_of

HUB_NAMES = {"lite": "SWE-bench/SWE-bench_Lite", "verified": "SWE-bench/SWE-bench_Verified"}
_GET_EXTRA = "In your clone of Mendline, run: pip install '.[datasets]'"
_HUB_FILE = "data/test-00000-of-00001.parquet"
_PROGRESS = re.compile(r"\[ *(?:\d+%?\].*)?")
_SLICE = re.compile(r"(-?\d+)?:(-?\d+)?(?::([1-9]\d*)?)?")
_SHARD = re.compile(r"(\d+)/(\d+)")


@dataclass(frozen=True, repr=False)
class Instance:
    """One row. The workflow is given only `submission`, whose tests intake seals."""

    submission: Submission
    repository: str
    laid_out: bool
    """The row brings its own checkout, in `repo_path`."""
    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]
    gold: str
    """The true fix. In a SWE-smith row it is the bug, until `with_checkout` turns it round."""
    harness: Harness
    clone: Path | None = None
    """Where a mined row's repository lay, when it was mined."""
    marks: tuple[str, ...] | None = None
    """The ways in which a mined row may be unfair. None for any other row."""
    from_image: bool = False
    """Its checkout was copied out of its image, which holds the environment too."""

    @property
    def id(self) -> str:
        return self.submission.id


@dataclass(frozen=True, repr=False)
class Dataset:
    name: str
    """As the official harness takes it."""
    path: Path
    rows: dict[str, Row]
    """Those that can be graded, by id."""
    ungradable: tuple[str, ...]

    def instance(self, id: str) -> Instance:
        row = self.rows[id]
        try:
            return _instance(row, self.path)
        except UsageError as error:
            raise UsageError(f"{id} in {self.path.name}: {error}") from None


def load_dataset(source: str) -> Dataset:
    """A file of that name comes before a hub name."""
    path, hub_name = Path(source), HUB_NAMES.get(source.lower(), source)
    if path.is_file() or hub_name not in HUB_NAMES.values():
        if not path.exists():
            raise UsageError(f"{source} is not a file. Give a file of SWE-bench rows, or {' or '.join(HUB_NAMES)}.")
        return _read(str(path.absolute()), path)
    return _read(hub_name, _download(hub_name))


def _download(name: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise UsageError(f"Fetching {name} needs huggingface-hub. {_GET_EXTRA}") from None
    try:
        return Path(hf_hub_download(name, _HUB_FILE, repo_type="dataset"))
    except OSError as error:
        reason = type(error).__name__
        raise SetupError(f"Cannot fetch {name} ({reason}). Check the network, or give its Parquet file.") from None


def _read(name: str, path: Path) -> Dataset:
    rows = read_rows(path)
    ids = [row_id(Fields(row)) or "" for row in rows]
    if "" in ids:
        raise UsageError(f"Row {ids.index('') + 1} of {path} has no instance_id. Give every row one.")
    if repeated := [id for id, count in Counter(ids).items() if count > 1]:
        raise UsageError(f"{path} has more than one row for {repeated[0]}. Remove the others.")
    gradable = {id: row for id, row in zip(ids, rows, strict=True) if _lists_tests(row)}
    if not gradable:
        raise UsageError(f"No row of {path} lists tests in FAIL_TO_PASS. Use mendline batch for issues without tests.")
    return Dataset(name, path, gradable, tuple(id for id in ids if id not in gradable))


def _lists_tests(row: Row) -> bool:
    return Fields(row).value(Column.ACCEPT_TEST) not in (None, "[]")


def _instance(row: Row, path: Path) -> Instance:
    fields = Fields(row)
    laid_out = bool(fields.value(Column.REPO_PATH))
    # A folder that happens to be named like the repository is not its checkout.
    submission = row_submission({key: value for key, value in row.items() if key != "repo"}, path, path.parent)
    harness = harness_of(row, submission.id)
    fail_to_pass, pass_to_pass = (_listed(row, name) for name in ("FAIL_TO_PASS", "PASS_TO_PASS"))
    fail_to_pass = fail_to_pass or tuple(filter(_is_test, submission.accept_tests))
    if not fail_to_pass:
        harness = replace(harness, refusal="Its FAIL_TO_PASS holds only pieces of a progress bar, and no test.")
    submission = replace(
        submission,
        text=_statement(submission.text, row, harness),
        accept_tests=tuple(filter(None, (_sealable(test, harness) for test in fail_to_pass))),
    )
    repository = fields.text(Column.REPO) or submission.repo.name
    gold = str(fields.value(Column.PATCH) or "")
    instance = Instance(submission, repository, laid_out, fail_to_pass, pass_to_pass, gold, harness)
    if harness.name != MINED:
        return instance
    clone = (path.parent / str(row["clone"])).resolve() if row.get("clone") else None
    return replace(instance, clone=clone, marks=_listed(row, "MARKS"))


def _listed(row: Row, name: str) -> tuple[str, ...]:
    value = next((value for key, value in row.items() if key.upper() == name and value not in (None, "")), None)
    if isinstance(value, str) and value.startswith(("['", '["')) and not _is_json(value):
        # SWE-bench Pro writes its lists as Python does.
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value)
    try:
        return tuple(filter(_is_test, Fields({"FAIL_TO_PASS": value}).items(Column.ACCEPT_TEST)))
    except UsageError:
        raise UsageError(f"Its {name} is not a list of test ids. Give it as one.") from None


def _is_json(text: str) -> bool:
    with suppress(ValueError):
        json.loads(text)
        return True
    return False


def _is_test(listed: str) -> bool:
    """SWE-bench's parser took the word after each PASSED for a test, even pytest's `[100%]`."""
    return not _PROGRESS.fullmatch(listed)


def _sealable(listed: str, harness: Harness) -> str | None:
    """The id for the acceptance, which must find its file before anything runs. Grading needs no file."""
    if harness.name == MINED:
        return listed
    if harness.log is logs.PYTEST_SHORT_PATHS and "[/" in listed:
        return listed.partition("[")[0]
    spelling = logs.own_spelling(listed)
    in_module = "::" in spelling and "." not in file_of(spelling)
    # With no test patch, the test's file is hidden. That must not be the source file of a doctest.
    in_source = harness.name == SWE_SMITH and "::" in spelling and not is_test_file(file_of(spelling))
    return None if in_source or (in_module and harness.name != SWE_BENCH) else spelling


def _statement(text: str, row: Row, harness: Harness) -> str:
    """SWE-bench Pro's tests rely on the behaviour and the names that these two columns give."""
    parts = {"Requirements": row.get("requirements"), "Interface": row.get("interface")} if harness.name == PRO else {}
    given = (f"## {name}\n\n{part.strip()}" for name, part in parts.items() if isinstance(part, str) and part.strip())
    return "\n\n".join([text, *given])


@dataclass(frozen=True)
class Subset:
    """The options that choose rows, as typed. They apply in this order, and rows keep the dataset's order."""

    only: Sequence[str] = ()
    filter: str = ""
    slice: str = ":"
    shard: str = "1/1"

    def of(self, dataset: Dataset) -> list[Instance]:
        named, pattern = self._named(dataset), self._pattern()
        ids = [id for id in dataset.rows if (not named or id in named) and pattern.search(id)]
        if not (ids := ids[_parse_slice(self.slice)][_parse_shard(self.shard)]):
            raise UsageError(f"The options choose no row of {dataset.name}. Loosen --filter, --slice or --shard.")
        return [dataset.instance(id) for id in ids]

    def _named(self, dataset: Dataset) -> set[str]:
        named = {id for item in self.only for id in item.replace(",", " ").split()}
        for id in sorted(named - dataset.rows.keys()):
            if id in dataset.ungradable:
                raise UsageError(f"{id} lists no tests in FAIL_TO_PASS, so it cannot be graded. Leave it out.")
            nearest = difflib.get_close_matches(id, dataset.rows, n=1, cutoff=0)[0]
            raise UsageError(f"{dataset.name} has no row {id!r}. Did you mean {nearest!r}?")
        return named

    def _pattern(self) -> re.Pattern[str]:
        try:
            return re.compile(self.filter)
        except re.error as error:
            raise UsageError(f"--filter {self.filter!r} is not a regular expression: {error}. Correct it.") from None


def _parse_slice(text: str) -> slice:
    if not (match := _SLICE.fullmatch(text)):
        raise UsageError(f"--slice {text!r} is not START:STOP[:STEP]. For the first 20 rows, give 0:20.")
    return slice(*(int(part) if part else None for part in match.groups()))


def _parse_shard(text: str) -> slice:
    """Every N-th row, so that each shard gets its share of the slow repositories."""
    match = _SHARD.fullmatch(text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard {text!r} is not K/N with K from 1 to N. For the first of four, give 1/4.")
    return slice(int(match[1]) - 1, None, int(match[2]))
