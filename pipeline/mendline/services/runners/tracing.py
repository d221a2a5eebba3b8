"""Traced test runs, and what a failure's trace says, as text for a prompt."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from mendline.services.runners.executor import TestExecutor
from mendline.services.runners.python.runner import PythonRunner
from mendline.values.layout import belongs_to_tests
from mendline.values.results import TestResult, TracedCall, Watch, describe_failures
from mendline.values.text import CHARS_PER_TOKEN

VARIES = "<varies>"
_FAILURES_WITH_VALUES = 2
_LONGEST_VALUE = 120
_LONGEST_ARGUMENTS = 260


def tracing(executor: TestExecutor, watch: Watch | None = None) -> TestExecutor:
    """An executor whose results also hold `lines`, `calls` and `fault`. Only Python's runners can give them."""
    runner = executor.runner
    return replace(executor, runner=runner.tracing(watch or Watch())) if isinstance(runner, PythonRunner) else executor


def agreed(failure: TestResult, again: TestResult) -> TestResult:
    """The failure without the values that differ in another traced run of it, such as random ones."""
    if not (again.calls or again.fault):
        return failure
    return replace(failure, calls=_agreed(failure.calls, again.calls), fault=_agreed(failure.fault, again.fault))


def _agreed(calls: Sequence[TracedCall], others: Sequence[TracedCall]) -> tuple[TracedCall, ...]:
    known = {(other.path, other.line, *pair) for other in others for pair in (*other.values, ("", other.result))}

    def steady(call: TracedCall, name: str, value: str) -> str:
        return value if (call.path, call.line, name, value) in known else VARIES

    places = {(other.path, other.line) for other in others}
    return tuple(
        replace(
            call,
            values=tuple((name, steady(call, name, value)) for name, value in call.values),
            result=steady(call, "", call.result),
        )
        for call in calls
        if (call.path, call.line) in places
    )


def describe_trace(failures: Sequence[TestResult], focus: Collection[str] = (), tokens: int = 1200) -> str:
    """The failures with the values at the fault and the calls before it. With no trace, their stack and message.

    Where the calls do not all fit, those in the files or with the names in `focus` go first.
    """
    text = describe_failures(failures, tokens=tokens // 4)
    traced = [failure for failure in failures if failure.calls or failure.fault][:_FAILURES_WITH_VALUES]
    shown: set[str] = set()
    for number, failure in enumerate(traced):
        room = (tokens * CHARS_PER_TOKEN - len(text)) * (2 if number + 1 < len(traced) else 3) // 3
        values = _within(list(_fault_lines(failure)), room // 2)
        calls = _call_lines(failure, focus, shown, room - sum(map(len, values)))
        shown.update(calls)
        name = failure.id.partition("::")[2]
        if values:
            text += "\n".join([f"\n\nVariables when {name} failed, innermost frame first:", *values])
        if calls:
            text += "\n".join([f"\n\nCalls that {name} made, in order, indented beneath their callers:", *calls])
    return text


def call_text(call: TracedCall, longest: int = _LONGEST_VALUE) -> str:
    """The function's name with its arguments. Empty `*args` and `**kwargs` are left out."""
    given = [(name, value) for name, value in call.values if (name, value) not in (("args", "()"), ("kwargs", "{}"))]
    while (
        len(text := ", ".join(f"{n}={shortened(v, longest)}" for n, v in given)) > _LONGEST_ARGUMENTS and longest > 30
    ):
        longest -= 15
    return f"{call.function}({text})"


def shortened(value: str, longest: int = _LONGEST_VALUE) -> str:
    return value if len(value) <= longest else f"{value[: longest - 3]}..."


def _fault_lines(failure: TestResult) -> Iterator[str]:
    for frame in reversed(failure.fault):
        in_test = frame.path == failure.path
        if values := [(name, value) for name, value in frame.values if not (in_test and name == "self")]:
            yield f"{frame.path}:{frame.line} in {frame.function}"
            yield from (f"  {name} = {shortened(value)}" for name, value in values)


def _within(lines: Sequence[str], room: int) -> list[str]:
    return [line for line in lines if (room := room - len(line) - 1) >= 0]


def _call_lines(failure: TestResult, focus: Collection[str], shown: Collection[str], room: int) -> list[str]:
    """What fits is chosen thus: the test's last call, the focus, its other calls, then the shallowest and latest."""
    calls = [call for call in failure.calls if not belongs_to_tests(call.path)]
    last = max((index for index, call in enumerate(calls) if not call.depth), default=0)
    names = {name.rpartition(".")[2] for name in focus}

    def importance(index: int) -> tuple[object, ...]:
        call = calls[index]
        is_named = call.path in focus and call.function.rpartition(".")[2] in names
        return index != last, not is_named, call.depth > 0, call.path not in focus, index < last, call.depth, -index

    lines: dict[str, int] = {}
    for index in sorted(range(len(calls)), key=importance):
        call = calls[index]
        result = f" -> {shortened(call.result)}" if call.result else ""
        line = f"{'  ' * min(call.depth, 6)}{call_text(call)}{result}  # {call.path}:{call.line}"
        if line not in shown:
            lines.setdefault(line, index)
    return sorted(_within(list(lines), room), key=lines.__getitem__)
