"""`receipt.md`, which is also a pull request's body, and a run's `summary.md`."""

from collections.abc import Callable, Mapping, Sequence

from mendline.report import findings, wording
from mendline.report.markup import block, bullets, code, paragraphs, section, table, text
from mendline.report.summary import spend_by_stage, strongest_first, waits_apart
from mendline.values.checks import PatchChecks
from mendline.values.receipt import CauseRecord, ChallengeFate, Receipt, Spend

_SUSPECTS_SHOWN = 5
_SEALED_TESTS_SHOWN = 30
_CHANGES_SHOWN = 6
_OPEN = (ChallengeFate.COUNTEREXAMPLE, ChallengeFate.STILL_FAILING)


def receipt_markdown(receipt: Receipt) -> str:
    page = paragraphs(
        f"# {text(receipt.title or receipt.task_id)}",
        f"**{wording.headline(receipt)}**: {text(receipt.summary)}",
        f"Confidence: **{receipt.confidence}**." if receipt.confidence else "",
        _facts({label: " ".join(items) for label, items in findings.triage(receipt).items()}),
        section("Draft reply", _quote(receipt.triage.reply if receipt.triage else "")),
        _cause(receipt.cause) if receipt.cause else "",
        section("Explanation, in the model's words", _quote(receipt.explanation)),
        section("What changed", bullets(map(code, receipt.changed)), _diff(receipt.patch)),
        *_sections(findings.breaks(receipt), code),
        section("Challenges", _challenges(receipt)),
        _checks(receipt.checks) if receipt.checks else "",
        section("What was verified", bullets(map(text, receipt.verified))),
        section("What was not verified", bullets(map(text, receipt.not_verified))),
        section("Concerns", bullets(map(text, receipt.concerns))),
        section("Acceptance", _acceptance(receipt)),
        section("Why this candidate won", text(receipt.why)),
        section("Candidates", _candidates(receipt)),
        section("Reproductions", _reproductions(receipt)),
        section("A test that shows the fix", _diff(receipt.test_patch)),
        "" if receipt.patch else section("Suspects", _suspects(receipt)),
        section("The run", _facts(wording.run_facts(receipt)), _stages(receipt.cost_by_stage)),
        section("Repeat the check", block(receipt.repeat_command, "sh") if receipt.repeat_command else ""),
    )
    return page + "\n"


def summary_markdown(receipts: Sequence[Receipt], analysis: str = "") -> str:
    """`analysis` is Markdown that goes before the tasks."""
    listed, waits = waits_apart(receipts)
    rows = (
        (
            r.task_id,
            r.title,
            _verdict_and_grade(r),
            wording.row_summary(r),
            f"{r.cost.tokens:,}",
            wording.dollars(r.cost.usd),
        )
        for r in strongest_first(listed)
    )
    page = paragraphs(
        "# Mendline run",
        text(wording.tally(receipts)),
        text(" ".join(waits)),
        analysis,
        section("Tasks", table(("Task", "Title", "Verdict", "Summary", "Tokens", "Cost"), rows)),
        section("Cost by stage", _stages(spend_by_stage(receipts))),
    )
    return page + "\n"


def _verdict_and_grade(receipt: Receipt) -> str:
    graded = receipt.verdict and receipt.grading
    confidence = f", {receipt.confidence} confidence" if receipt.confidence else ""
    return wording.headline(receipt) + confidence + (f", {wording.grade(receipt)}" if graded else "")


def _sections(found: findings.Sections, markup: Callable[[str], str]) -> list[str]:
    return [section(heading, bullets(map(markup, items))) for heading, items in found.items()]


def _quote(words: str) -> str:
    """Someone else's paragraphs, as text."""
    return "\n>\n".join(f"> {text(part)}" for part in words.split("\n\n") if part.strip())


def _challenges(receipt: Receipt) -> str:
    """A file is shown whole if one of its tests still fails, so that a maintainer can run it."""
    listed = (
        paragraphs(f"{label}:", bullets(map(text, items))) for label, items in findings.challenges(receipt).items()
    )
    failing = (each for each in receipt.challenges if any(test.fate in _OPEN for test in each.tests))
    files = (paragraphs(f"{code(each.path)}:", block(each.code)) for each in failing)
    return paragraphs(text(findings.challenge_tally(receipt)), *listed, *files)


def _checks(checks: PatchChecks) -> str:
    changes = (
        f"{code(each.call)} ({each.source} test)\n  - before: {code(each.before)}\n  - now: {code(each.after)}"
        for each in checks.behaviour[:_CHANGES_SHOWN]
    )
    behaviour = section("Behaviour that changes", text(findings.behaviour_tally(checks)), bullets(changes))
    return paragraphs(behaviour, *_sections(findings.leftovers(checks), text))


def _diff(diff: str | None) -> str:
    return block(diff, "diff") if diff else ""


def _facts(facts: Mapping[str, str]) -> str:
    return bullets(f"{label}: {text(fact)}" for label, fact in facts.items())


def _cause(cause: CauseRecord) -> str:
    return section(
        "Cause",
        text(cause.explanation),
        _facts(wording.cause_facts(cause)),
        paragraphs("Failing tests:", bullets(map(code, cause.tests))) if cause.tests else "",
        *(paragraphs(text(f"With {r.package} {r.first_bad}:"), block(r.traceback)) for r in cause.releases),
        paragraphs("The change that broke them:", block(cause.hunks, "diff")) if cause.hunks else "",
    )


def _acceptance(receipt: Receipt) -> str:
    """Tests that the patch changed, or that still fail, come first: a long list is cut."""
    tests = sorted(receipt.acceptance, key=lambda test: test.base is test.patched and not test.patched.is_failure)
    rows = ((test.id, test.base, test.patched) for test in tests[:_SEALED_TESTS_SHOWN])
    rest = len(tests) - _SEALED_TESTS_SHOWN
    more = f"And {rest} more, in `receipt.json`." if rest > 0 else ""
    return paragraphs(table(("Sealed test", "Base", "With the patch"), rows), more)


def _candidates(receipt: Receipt) -> str:
    rows = ((c.id, c.origin, c.fate, c.votes, wording.candidate_reason(c)) for c in receipt.candidates)
    return table(("Candidate", "Origin", "Fate", "Votes", "Reason"), rows)


def _reproductions(receipt: Receipt) -> str:
    rows = ((r.id, r.origin, r.fate, r.reason) for r in receipt.reproductions)
    return table(("Reproduction", "Origin", "Fate", "Reason"), rows)


def _suspects(receipt: Receipt) -> str:
    symbols = [
        f"{code(symbol.name)} in {code(f'{symbol.path}:{symbol.start}')}"
        for symbol in receipt.suspects.symbols[:_SUSPECTS_SHOWN]
    ]
    return bullets(symbols or [code(file.path) for file in receipt.suspects.files[:_SUSPECTS_SHOWN]])


def _stages(stages: Mapping[str, Spend]) -> str:
    rows = (
        (stage, spend.calls, f"{spend.input_tokens:,}", f"{spend.output_tokens:,}", wording.dollars(spend.usd))
        for stage, spend in stages.items()
    )
    return table(("Stage", "Calls", "Tokens in", "Tokens out", "Cost"), rows)
