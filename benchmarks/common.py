"""What every benchmark shares: reading rows, and writing a result page with its command and hardware."""

import json
import os
import platform
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent.parent / "results"
RELEASE_NOTE = "Tasks are SWE-bench Lite tasks on released versions of their projects, not on the official commits."

Row = dict[str, Any]


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}" if whole else "n/a"


def share(rows: Sequence[Row], holds: Callable[[Row], object]) -> str:
    count = sum(bool(holds(row)) for row in rows)
    return f"{count} of {len(rows)} ({percent(count, len(rows))}%)" if rows else "n/a"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)


def write_result(name: str, title: str, command: str, *sections: str, rows: Iterable[Row] = ()) -> None:
    """`command` is the one to repeat it, with placeholders such as TASKS where the run had paths.

    `rows` are saved beside the page, so that its figures can be recomputed. They hold only names, ids and figures.
    """
    if lines := "".join(json.dumps(row) + "\n" for row in rows):
        (RESULTS / f"{name}.jsonl").write_text(lines, encoding="utf-8")
    hardware = f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}"
    page = "\n\n".join([f"# {title}", f"Command: `{command}`. Machine: {hardware}.", *sections]) + "\n"
    (RESULTS / f"{name}.md").write_text(page, encoding="utf-8")
    print(page)
