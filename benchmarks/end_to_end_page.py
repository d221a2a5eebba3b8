"""Writes the end-to-end page from its rows: one for each task in each arm."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import mean

from benchmarks.attack import failing, fair
from benchmarks.common import Row, share, table, write_result
from mendline.values.receipt import Confidence
from mendline.values.steps import Step

WORKFLOW, ONE_PROMPT = "workflow", "prompt-only"
WITHOUT = {step: f"without-{step}" for step in (Step.EVIDENCE, Step.LOOKUP)}
"""The arms that leave out one step. They also leave out the challenge, which could hide the difference."""
EASY_CALLS = 4


def calls(row: Row) -> int:
    return sum(row["calls"].values())


def resolved(row: Row) -> bool:
    return row["resolved"]


def second(rows: Sequence[Row]) -> list[Row]:
    return [row["second"] for row in rows if row["second"]]


FIGURES: dict[str, Callable[[Sequence[Row]], str]] = {
    "Resolved": lambda rows: share(rows, resolved),
    "Tokens a task": lambda rows: f"{mean(row['tokens'] for row in rows):,.0f}",
    "Of those, not cache reads": lambda rows: f"{mean(row['tokens'] - row['cache_reads'] for row in rows):,.0f}",
    "Calls a task": lambda rows: f"{mean(map(calls, rows)):.1f}",
    f"Tasks with at most {EASY_CALLS} calls": lambda rows: share(rows, lambda row: calls(row) <= EASY_CALLS),
    "Winners that a second challenge breaks": lambda rows: share(second(rows), failing),
    "... with a test that passes on the base": lambda rows: share(second(rows), lambda row: row["counterexample"]),
    "... with a test that the project's own fix passes": lambda rows: share(second(rows), fair),
}


def confidence_table(sets: dict[str, list[Row]]) -> str:
    lines = [
        (
            f"`{level}`",
            *(share([row for row in rows if row["confidence"] == level], resolved) for rows in sets.values()),
        )
        for level in reversed(Confidence)
    ]
    earned = (share(list(filter(resolved, rows)), lambda row: row["confidence"] == "high") for rows in sets.values())
    return table(("Resolved at", *sets), [*lines, ("Right patches that earn `high`", *earned)])


def steps_table(rows: Sequence[Row]) -> str:
    def line(name: str, arm: str, key: str) -> tuple[str, str]:
        return name, share([row for row in rows if row["arm"] == arm], lambda row: row[key])

    return table(
        ("Patch", "Resolved"),
        [
            line("One prompt", ONE_PROMPT, "resolved"),
            line("The workflow's first candidate", WORKFLOW, "first_candidate"),
            line("Its leader before any challenge", WORKFLOW, "before_challenge"),
            *(line(f"... with `--off {step}`", arm, "resolved") for step, arm in WITHOUT.items()),
            line("Its winner", WORKFLOW, "resolved"),
        ],
    )


def differences(ours: Sequence[Row], theirs: Sequence[Row]) -> str:
    baseline = {row["task"]: row["resolved"] for row in theirs}
    lines = [
        (row["task"], row["set"], "yes" if row["resolved"] else "no", "yes" if baseline[row["task"]] else "no",
         row["verdict"], row["confidence"] or "")
        for row in ours
        if not (row["resolved"] and baseline[row["task"]])
    ]  # fmt: skip
    return table(("Task", "Set", "Workflow", "`prompt-only`", "Verdict at the freeze", "Confidence"), lines)


def write_page(rows: list[Row], model: str) -> None:
    names = list(dict.fromkeys(row["set"] for row in rows))
    ours, theirs = ([row for row in rows if row["arm"] == arm] for arm in (WORKFLOW, ONE_PROMPT))
    groups = {
        (name, arm): [row for row in rows if (row["set"], row["arm"]) == (name, arm)]
        for name in names
        for arm in (WORKFLOW, ONE_PROMPT)
    }
    sets = {name: groups[name, WORKFLOW] for name in names} | ({"all": ours} if len(names) > 1 else {})
    stages = sum((Counter(row["calls"]) for row in ours), Counter())
    source = (
        f"The two arms rest on {sum(map(calls, [*ours, *theirs]))} model-written replies supplied through batch files, "
        "and the second challenges and the steps that are switched off on more. Each was written from the request's "
        "text alone. They came with no token counts, so tokens are estimated at four characters each, without any "
        "reasoning."
        if model.startswith("batch:")
        else f"The model is {model}."
    )
    write_result(
        "end-to-end",
        "End to end, beside a single prompt",
        f"python -m benchmarks.end_to_end {' '.join(f'{name}.jsonl' for name in names)} --model batch:DIR --work DIR",
        f"{len(ours)} bugs from [the fresh set](../docs/benchmarks.md#fresh-tasks), at the default effort. {source} "
        "A model may know these public projects.",
        table(
            ("", *(f"{name}: {arm}" for name, arm in groups)),
            [(label, *map(figure, groups.values())) for label, figure in FIGURES.items()],
        ),
        "A cache read is the start that a prompt shares with an earlier one of its task, if that has 1,024 tokens or "
        f"more. In `{names[0]}`, each arm's winner is challenged by a new review that sees only the report, the code "
        "and that patch.",
        "## Confidence",
        "It is taken at the freeze, before any hidden test runs.",
        confidence_table(sets),
        "## What the steps add",
        f"On `{names[0]}`. A step that is off changes the prompts, so its patches are new samples.",
        steps_table([row for row in rows if row["set"] == names[0]]),
        f"The workflow's calls in all sets: {', '.join(f'{stage} {count}' for stage, count in stages.most_common())}.",
        "## Tasks that either arm loses",
        differences(ours, theirs),
        rows=rows,
    )
