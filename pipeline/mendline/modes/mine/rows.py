"""A mined task as a row of a dataset, and the file that holds the rows."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from pydantic import Field

from mendline.modes.mine.statements import Source
from mendline.services.store.files import json_bytes, read_if_present, write_atomic
from mendline.values.errors import UsageError
from mendline.values.formats import json_object
from mendline.values.receipt import Record


class Mark(StrEnum):
    """A reason to count a row apart, because it may be easier or harder than its bug was."""

    COMMIT_MESSAGE = "commit-message"
    WRITTEN_REPORT = "written-report"
    UNSTATED_NAME = "unstated-name"
    UNSTATED_MESSAGE = "unstated-message"


class Row(Record):
    """SWE-bench's columns, then Mendline's own."""

    instance_id: str
    repo: str
    base_commit: str
    created_at: str
    problem_statement: str
    patch: str
    test_patch: str
    fail_to_pass: tuple[str, ...] = Field(serialization_alias="FAIL_TO_PASS")
    pass_to_pass: tuple[str, ...] = Field(serialization_alias="PASS_TO_PASS")

    fix_commit: str
    clone: str
    """Where the clone lay, from the dataset's folder. `eval --repo` names another place."""
    statement_source: Source
    issues: tuple[str, ...]
    marks: tuple[Mark, ...]
    unstated: tuple[str, ...]
    """The names and the words of messages behind the marks."""
    test_cmd: str | None = None
    runner: str | None = None
    timeout: float | None = None
    image: str | None = None


def check_replaceable(out: Path, repository: str) -> None:
    """Only this repository's mined rows may be written over, since those can be mined again."""
    if out.is_dir():
        raise UsageError(f"--out {out} is a folder. Give a file, such as {out / 'tasks.jsonl'}.")
    if out.suffix != ".jsonl":
        raise UsageError(f"--out {out} is written as JSON Lines. Give a name that ends in .jsonl.")
    rows = (json_object(line) or {} for line in (read_if_present(out) or b"").split(b"\n") if line.strip())
    if not all("fix_commit" in row and row.get("repo") == repository for row in rows):
        raise UsageError(f"{out} holds something other than tasks mined from {repository}. Give another --out.")


def write_rows(out: Path, rows: Sequence[Row]) -> None:
    lines = (json_bytes(row.model_dump(by_alias=True, exclude_none=True)) + b"\n" for row in rows)
    write_atomic(out, b"".join(lines))
