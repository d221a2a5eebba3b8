"""The triage benchmark's page, from one row for each issue."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import mean

from benchmarks.common import Row, percent, table, write_result
from mendline.values.triage import Kind

_DISMISSALS = (Kind.QUESTION, Kind.NEEDS_INFORMATION, Kind.NOT_REPRODUCED)
_SOURCES = {"batch": "model-written replies supplied through batch files", "replayed": "replayed replies"}

_RESTATED = """**The issues' texts are a model's restatements.** They keep each report's claims, inputs, results and
requests, but are shorter and tidier than what the reporters wrote, and the model that restated them knew the
resolutions. An export of the real texts may score otherwise."""

_METHOD = """## Method

The issues are real and closed. A model found them with a text search and chose those whose opening text and resolution
it could read whole, so they are no random sample. For a few, the stored thread was still open and the resolution comes
from the history. They are public, and the model that answers may know them. Each is given as its title and opening
text, with no comments or labels, on a commit from when it was open, or close to that. The issues on one commit are one
backlog. With batch files, token counts are Mendline's estimates.

**The tuned issues** are from tomlkit, humanize, cachetools and python-dotenv. Their misses shaped the prompt's
definitions of the kinds and the choice of a group's original, so their figure flatters. **The fresh issues**, from
tabulate and sqlparse, were chosen after the prompt was fixed.

**The truth is model-labelled** from the maintainers' replies, labels and commits, and was fixed before any run.
"It works as intended" and a reporter's mistake are `question`. `not_reproduced` is a report that the code of its day
did not bear out. A duplicate is one that a maintainer called so, or the same request as an earlier issue that one
commit resolved with it. It counts as right only if `duplicate_of` names that issue.

A backlog then goes through `apply --with-tests` and, twice, `publish --replies` to a GitHub stand-in on loopback.
Each pushed branch is checked out in a fresh clone. There `pytest` runs the whole suite, and those of ruff, black, isort
and flake8 that the project's pre-commit or tox file names run on the changed files. All projects share one Python and
recent versions of the tools, so a failure or finding that the base has too is not counted."""


def is_right(row: Row) -> bool:
    return row["kind"] == row["truth"] and row["found_duplicate_of"] == row["duplicate_of"]


def is_false_duplicate(row: Row, rows: Sequence[Row]) -> bool:
    """Whether the two tasks are different issues, whichever of them is taken as the original."""
    same_backlog = (each for each in rows if each["commit"] == row["commit"])
    originals = {each["number"]: each["duplicate_of"] or each["number"] for each in same_backlog}
    return bool(row["found_duplicate_of"]) and originals[row["found_duplicate_of"]] != originals[row["number"]]


def needs_change(row: Row, rows: Sequence[Row]) -> bool:
    """A duplicate needs what its original needs."""
    [original] = _where(rows, commit=row["commit"], number=row["duplicate_of"] or row["number"])
    return original["truth"] not in _DISMISSALS


def write_page(rows: Sequence[Row], options: Sequence[str], is_restated: bool) -> None:
    real = [row for row in rows if row["base"] == "open"]
    source = _SOURCES.get(rows[0]["source"], "replies from a live model")
    write_result(
        "triage",
        "Triage of real issues, and their pull requests",
        " ".join(["python -m benchmarks.triage CLONE... --exports DIR --work DIR --python EXE", *options]),
        f"{len(real)} issues, and {sum(row['calls'] for row in rows)} {source}.",
        _RESTATED if is_restated else "",
        _triage(real, rows),
        "Each row is a true kind, and each column what Mendline said.",
        _confusion(real),
        "## Already fixed",
        _already_fixed(rows),
        "## Pull requests",
        _pull_requests(rows),
        "## Misses",
        _misses(rows),
        _METHOD,
        rows=rows,
    )


def _share(rows: Sequence[Row], holds: Callable[[Row], object]) -> str:
    return f"{sum(bool(holds(row)) for row in rows)} of {len(rows)}"


def _rate(rows: Sequence[Row], holds: Callable[[Row], bool]) -> str:
    return f"{_share(rows, holds)} ({percent(sum(map(holds, rows)), len(rows))}%)"


def _where(rows: Iterable[Row], **values: object) -> list[Row]:
    return [row for row in rows if all(row.get(name) == value for name, value in values.items())]


def _triage(real: Sequence[Row], rows: Sequence[Row]) -> str:
    def cost(group: Sequence[Row]) -> str:
        question, bug = (mean(r["tokens"] for r in _where(group, truth=kind)) for kind in (Kind.QUESTION, Kind.BUG))
        return f"{question:,.0f} of {bug:,.0f} ({percent(question, bug)}%)"

    def is_on_right_side(row: Row) -> bool:
        return needs_change(row, rows) == (row["kind"] not in _DISMISSALS)

    measures: list[tuple[str, Callable[[Sequence[Row]], object], str]] = [
        ("Triaged rightly", lambda group: _rate(group, is_right), "85%"),
        ("... by calling everything a bug", lambda group: _rate(group, lambda row: row["truth"] == Kind.BUG), ""),
        ("Right about whether to change the code or to reply", lambda group: _rate(group, is_on_right_side), ""),
        (
            "Real bugs dismissed",
            lambda group: _share(_where(group, truth=Kind.BUG), lambda row: row["kind"] in _DISMISSALS),
            "1 in 20",
        ),
        ("False duplicates", lambda group: sum(is_false_duplicate(row, rows) for row in group), "0"),
        ("Duplicates found", lambda group: _share(_where(group, truth=Kind.DUPLICATE), is_right), ""),
        ("Mean tokens of a real question, against a real bug", cost, "25%"),
    ]
    groups = [_where(real, group="tuned"), _where(real, group="fresh"), real]
    lines = [(label, *map(measure, groups), target) for label, measure, target in measures]
    return table(("", "Tuned", "Fresh", "All", "Target"), lines)


def _confusion(rows: Sequence[Row]) -> str:
    counts = Counter((row["truth"], row["kind"]) for row in rows)
    return table(("", *Kind), [(truth, *(counts[truth, kind] or "" for kind in Kind)) for truth in Kind])


def _already_fixed(rows: Sequence[Row]) -> str:
    def line(label: str, base: str) -> tuple[str, ...]:
        chosen = _where(rows, truth=Kind.NOT_REPRODUCED, base=base)
        known = [row for row in chosen if row["fixed_by"]]
        named = _share(known, lambda row: row["found_fixed_by"] == row["fixed_by"])
        wrong = _share(known, lambda row: row["found_fixed_by"] not in ("", row["fixed_by"]))
        return label, _share(chosen, is_right), named, wrong

    lines = [line("As reported", "open"), line("Bugs from above, run again after their fix and counted apart", "later")]
    return table(("", "`not_reproduced`", "Names the fixing commit, where it is known", "Names another"), lines)


def _pull_requests(rows: Sequence[Row]) -> str:
    fixes = [row for row in rows if row["verdict"] in ("accepted", "plausible") and not row["found_duplicate_of"]]
    opened = _where(rows, published="opened")
    linted = [row for row in opened if row["linters"]]
    answered = [row for row in rows if row["published"] != "opened" and row["verdict"] != "needs_review"]
    shared = [*opened, *_where(rows, published="duplicate", verdict="plausible")]
    attempted = [row for row in rows if row["kind"] in (Kind.BUG, Kind.FEATURE)]
    lines = [
        ("Bugs and features that get a `plausible` patch", f"{len(fixes)} of {len(attempted)}"),
        ("`plausible` patches that get a branch", _share(fixes, lambda r: r["applied"] == "created")),
        ("... and a draft pull request", _share(fixes, lambda row: row["published"] == "opened")),
        ("Branches with no new test failure", _share(opened, lambda row: not row["new_failures"])),
        ("... and with no failure at all", _share(opened, lambda row: not row["failures"])),
        ("Branches with no new lint finding", _share(linted, lambda row: not row["new_findings"])),
        ("Regression tests that are in an existing file", _share(opened, lambda row: row["test_file"] == "existing")),
        ("Issues that their pull request closes", _share(shared, lambda row: row["closed_by_pull"])),
        ("Issues with no fix of their own that get one reply", _share(answered, lambda row: row["replies"] == 1)),
        ("Tasks for which a second `publish` writes nothing", _share(rows, lambda row: row["repeat_is_quiet"])),
    ]
    return table(("", "Count"), lines)


def _misses(rows: Sequence[Row]) -> str:
    def kind(name: str, original: str) -> str:
        return f"{name} of {original}" if original else name

    lines = [
        (
            f"{row['repo']} {row['number']}" + (", after its fix" if row["base"] == "later" else ""),
            row["group"],
            kind(row["truth"], row["duplicate_of"]),
            kind(row["kind"], row["found_duplicate_of"]),
            row["verdict"],
        )
        for row in rows
        if not is_right(row)
    ]
    return table(("Issue", "Group", "Truth", "Mendline", "Verdict"), lines)
