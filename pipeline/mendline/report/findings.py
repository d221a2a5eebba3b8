"""The sentences on triage, challenges and the checks that need no model, which every view of a receipt shares.

Each function gives plain text by heading, and leaves out a heading that has nothing under it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from mendline.values.checks import BehaviourChange, Lines, PatchChecks
from mendline.values.receipt import ChallengeFate, ChallengeTestRecord, Receipt
from mendline.values.text import plural
from mendline.values.triage import Kind

Sections = Mapping[str, Sequence[str]]
BREAKS = "Tests that it breaks"

_CHALLENGE_COUNTS = {
    ChallengeFate.SURVIVED: "survived",
    ChallengeFate.REPAIRED: "broke an earlier candidate and now passing",
    ChallengeFate.COUNTEREXAMPLE: "broken by the patch",
    ChallengeFate.STILL_FAILING: "failing with or without it",
    ChallengeFate.OVERRULED: "overruled by the report",
    ChallengeFate.NOT_COUNTED: "not counted",
}


def triage(receipt: Receipt) -> Sections:
    """A bug is what a task is taken for, so that needs no line."""
    found = receipt.triage
    commit = found and found.fixed_by
    return _filled(
        {
            "Triage": [f"{found.kind.replace('_', ' ')}: {found.reason}"]
            if found and found.kind is not Kind.BUG
            else [],
            "Duplicate of": [receipt.duplicate_of] if receipt.duplicate_of else [],
            "Fixed by": [f"{commit.id[:12]} {commit.subject}"] if commit else [],
        }
    )


def breaks(receipt: Receipt) -> Sections:
    """A test that is gone or skipped is not said to break."""
    failing = [test for test in receipt.broken_tests if test not in receipt.stopped_tests]
    return _filled({BREAKS: failing, "Tests that no longer run": receipt.stopped_tests})


def challenge_tally(receipt: Receipt) -> str:
    """One sentence on all the tests that were written to break the patch. Empty if nobody was asked for any."""
    counts = Counter(test.fate for challenge in receipt.challenges for test in challenge.tests)
    if not counts:
        return "The reviewer gave no test that ran." if receipt.challenges else ""
    told = ", ".join(f"{counts[fate]} {words}" for fate, words in _CHALLENGE_COUNTS.items() if counts[fate])
    return f"{plural(counts.total(), 'test')} written to break the patch: {told}."


def challenges(receipt: Receipt) -> Sections:
    """The challenge tests that a maintainer should look at."""
    tests = [test for challenge in receipt.challenges for test in challenge.tests]
    return _filled(
        {
            "Counterexamples": [_failure(test) for test in tests if test.fate is ChallengeFate.COUNTEREXAMPLE],
            "Still failing": [_failure(test) for test in tests if test.fate is ChallengeFate.STILL_FAILING],
            "Disputed": [_dispute(test) for test in tests if test.dispute],
        }
    )


def behaviour_tally(checks: PatchChecks) -> str:
    """Empty where no call could be compared, which is not the same as no change."""
    if not checks.calls_compared:
        return ""
    compared = plural(checks.calls_compared, "distinct call")
    seen = f"the result changes in {checks.calls_changed}" if checks.calls_changed else "no result is seen to change"
    return f"Of {compared} that tests made on both sides, {seen}."


def behaviour_line(change: BehaviourChange) -> str:
    return f"{change.call}: before {change.before}, now {change.after}"


def leftovers(checks: PatchChecks) -> Sections:
    """Unrun lines, unneeded hunks and siblings. The headings say which tests a claim rests on."""
    tests = "no test" if checks.whole_suite else "no nearby test"
    return _filled(
        {
            f"Changed lines that {tests} ran": [_lines(each) for each in checks.unrun_lines or ()],
            f"Hunks that {tests} needs": [_lines(each) for each in checks.unneeded_hunks],
            "Unchanged code of the same shape": [_lines(each, each.symbol) for each in checks.siblings],
        }
    )


def _lines(lines: Lines, symbol: str = "") -> str:
    code = f"`{lines.code}`" if lines.code and "`" not in lines.code else lines.code
    return f"{lines.place}{f' in {symbol}' if symbol else ''}{f': {code}' if code else ''}"


def _failure(test: ChallengeTestRecord) -> str:
    return f"{_name(test)}: {test.reason}" if test.reason else _name(test)


def _dispute(test: ChallengeTestRecord) -> str:
    settled = "overruled" if test.fate is ChallengeFate.OVERRULED else "not overruled"
    return f"{_name(test)} ({settled}). The model's words: {test.dispute}"


def _name(test: ChallengeTestRecord) -> str:
    return test.id.partition("::")[2] or test.id


def _filled(findings: Sections) -> Sections:
    return {heading: items for heading, items in findings.items() if items}
