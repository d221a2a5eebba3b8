"""Commit subjects in the project's own habit, and commit bodies in which others' text notifies and closes nothing."""

import re
import textwrap
from collections.abc import Sequence
from enum import Enum

from mendline.modes.change.proposal import Proposal
from mendline.report.markup import inert
from mendline.report.wording import one_line, outcome

_LONGEST_SUBJECT = 100
_WIDTH = 72
_FEWEST_EXAMPLES = 2
_CONVENTIONAL = r"(feat|fix|docs|chore|test|tests|refactor|perf|build|ci|style|revert)(\([^)]*\))?!?: "
_LABEL = re.compile(r"^(?:Cause|Remedy|Choice): ", re.MULTILINE)


class Purpose(Enum):
    """What a commit does. The value is its place in each row of `_HABITS`."""

    FIX = 0
    FEATURE = 1
    TESTS = 2
    FOLLOW_UP = 3
    """A fix whose topic is a command already, such as "Make the tests pass"."""


_HABITS = {
    _CONVENTIONAL: ("fix: ", "feat: ", "test: ", "fix: "),
    r"(BUG|ENH|DOC|MAINT|MNT|TST|BLD|CI|DEP|PERF|REL|STY): ": ("BUG: ", "ENH: ", "TST: ", "BUG: "),
    r"\[(?i:fix|feat|feature|docs?|tests?|chore|refactor)\] ": ("[fix] ", "[feature] ", "[test] ", "[fix] "),
    r":[a-z_]+: ": (":bug: ", ":sparkles: ", ":white_check_mark: ", ":bug: "),
    r"[\u2600-\u2bff\U0001f300-\U0001faff]": ("\U0001f41b ", "\u2728 ", "\u2705 ", "\U0001f41b "),
    r"[a-z][\w./-]*(, ?[\w./-]+)*: ": ("{area}: fix ", "{area}: ", "{area}: ", "{area}: "),
}
_NO_HABIT = ("Fix: ", "Feature: ", "", "")


def subject(topic: str, purpose: Purpose, history: Sequence[str], area: str) -> str:
    """`history` holds the project's recent subjects. Most of them must share a habit for it to be followed."""

    def is_habit(pattern: str) -> bool:
        count = sum(bool(re.match(pattern, each)) for each in history)
        return count >= _FEWEST_EXAMPLES and 2 * count >= len(history)

    pattern = next(filter(is_habit, _HABITS), None)
    if purpose is Purpose.FIX and re.match(r"Fix(es|ed)? ", topic, re.IGNORECASE):
        purpose = Purpose.FOLLOW_UP
    prefix = _HABITS.get(pattern or "", _NO_HABIT)[purpose.value].format(area=area)
    if pattern and is_habit(rf"(?:{pattern})\s*[a-z]") and re.match(r"[A-Z][a-z]*\b(?![.(])", topic):
        topic = topic[0].lower() + topic[1:]
    line = one_line(prefix + topic).rstrip(".")
    if len(line) >= _LONGEST_SUBJECT:
        line = f"{line[: _LONGEST_SUBJECT - 3].rsplit(' ', 1)[0]}..."
    elif is_habit(r".*\.$") and not line.endswith(("?", "!")):
        line += "."
    return inert(line)


def area_of(proposal: Proposal) -> str:
    """The changed folder or module, for projects that start a subject with it."""
    *folders, name = (proposal.receipt.changed or ("all",))[0].split("/")
    return "/".join(folder for folder in folders if folder not in ("src", "lib")) or name.partition(".")[0]


def account(proposal: Proposal, notes: Sequence[str]) -> list[str]:
    """The paragraphs that say why the change is made, and what the tests showed."""
    receipt = proposal.receipt
    others = ", ".join(f"{each.task_id} ({each.title})" if each.title else each.task_id for each in proposal.duplicates)
    return [
        *models_words(receipt.explanation),
        " ".join([f"{outcome(receipt)}: {receipt.summary}", *notes]),
        f"It also fixes what was reported as {others}." if others else "",
    ]


def models_words(text: str) -> list[str]:
    """One paragraph, so that it is plain where they end."""
    return [f"In the model's words: {one_line(_LABEL.sub('', text))}"] if text.strip() else []


def message(subject: str, paragraphs: Sequence[str], closing: Sequence[str]) -> str:
    """`closing` names the issues to close, as `#1` or `owner/name#1`. Nothing else in a message can close one."""
    wrapped = (
        textwrap.fill(inert(one_line(each)), _WIDTH, break_long_words=False, break_on_hyphens=False)
        for each in paragraphs
    )
    return "\n\n".join(filter(None, [subject, *wrapped, closing_lines(closing)]))


def closing_lines(closing: Sequence[str]) -> str:
    return "\n".join(f"Fixes {reference}" for reference in closing)
