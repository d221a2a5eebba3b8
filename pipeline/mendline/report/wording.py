"""The phrases and diff lines that the terminal, Markdown and HTML share, so that no view claims more than another."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

from mendline.report.summary import total_spend, verdict_counts
from mendline.values.receipt import (
    CandidateRecord,
    CauseRecord,
    Receipt,
    ReplySource,
    Spend,
    SuiteExtent,
    SuiteRecord,
    Verdict,
)
from mendline.values.settings import SandboxKind
from mendline.values.text import plural, printable
from mendline.values.triage import Kind

_SOURCES = {
    ReplySource.REPLAYED: "replies were replayed from files",
    ReplySource.BATCH: "replies came from a batch file",
}


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def outcome(receipt: Receipt) -> str:
    """The verdict, or the grade of a receipt that has none."""
    return receipt.verdict.value if receipt.verdict else grade(receipt)


def progress_label(receipt: Receipt) -> str:
    """What a task that triage ended is, which says more than its verdict. Empty for any other task."""
    if not receipt.triage or receipt.candidates or receipt.resolved is not None:
        return ""
    kind = receipt.triage.kind
    return f"skipped {kind}" if receipt.verdict is Verdict.SKIPPED else "" if kind.asks_for_change else kind.value


def grade(graded: Receipt | CandidateRecord) -> str:
    """A task that is waiting or was skipped counts as unresolved, but no test has said so."""
    if graded.resolved is None or (isinstance(graded, Receipt) and not graded.resolved and not graded.grading):
        return "ungraded"
    return "resolved" if graded.resolved else "unresolved"


def headline(receipt: Receipt) -> str:
    return f"{outcome(receipt)} ({receipt.evidence} tests)" if receipt.evidence else outcome(receipt)


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return "under $0.0001" if 0 < usd < 0.0001 else f"${usd:,.{4 if 0 < usd < 0.1 else 2}f}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def spending(spend: Spend, sources: Iterable[ReplySource | None] = ()) -> str:
    if not spend.calls:
        return "no model calls"
    tokens = f"{'about ' if spend.estimated else ''}{spend.tokens:,} tokens"
    labels = dict.fromkeys(_SOURCES[source] for source in sources if source in _SOURCES)
    return "; ".join([f"{plural(spend.calls, 'model call')}, {tokens}, cost {dollars(spend.usd)}", *labels])


def candidate_reason(candidate: CandidateRecord) -> str:
    set_aside = f"set aside: {', '.join(candidate.set_aside)}" if candidate.set_aside else ""
    remarks = "; ".join(filter(None, [candidate.note, set_aside]))
    return f"{candidate.reason} ({remarks})" if remarks else candidate.reason


def sandbox(kind: str) -> str:
    return f"{kind} (no isolation)" if kind == SandboxKind.PROCESS else kind


def suite(record: SuiteRecord) -> str:
    if record.extent is SuiteExtent.NO_TESTS:
        return "the repository has no tests"
    if not (record.files_run or record.tests_passed or record.failing_on_base):
        return "no test ran"
    extent = "the whole suite" if record.extent is SuiteExtent.WHOLE else "part of the suite"
    files = f"{record.files_run} of {plural(record.files_total, 'file')}"
    parts = [f"{extent} ({files}): {plural(record.tests_passed, 'test')} passed"]
    if record.failing_on_base:
        parts.append(f"{len(record.failing_on_base)} failing on the base")
    if record.flaky:
        parts.append(f"{len(record.flaky)} flaky")
    return ", ".join(parts)


def run_facts(receipt: Receipt) -> dict[str, str]:
    """How the task was run, by label. What is not known is left out."""
    base = receipt.base
    facts = {
        "Base": base and base.commit[:12] + (" with uncommitted changes" if base.uncommitted else ""),
        "Suite": receipt.suite and suite(receipt.suite),
        "Sandbox": receipt.sandbox and sandbox(receipt.sandbox),
        "Model": receipt.model,
        "Spent": spending(receipt.cost, [receipt.replies]),
        "Cut short": receipt.capped,
        "Time": duration(receipt.seconds),
        "Grade": receipt.grading and f"{grade(receipt)}. {receipt.grading.reason}",
    }
    return {label: fact for label, fact in facts.items() if fact}


def cause_facts(cause: CauseRecord) -> dict[str, str]:
    facts = {
        "Kind": cause.kind.value.replace("_", " "),
        "First bad commit": cause.culprit and f"{cause.culprit[:12]} {cause.culprit_subject or ''}".strip(),
        "Last good commit": cause.good and cause.good[:12],
        "Bisection": plural(cause.bisect_runs, "test run") if cause.bisect_runs else None,
        "First bad release": ", ".join(f"{each.package} {each.first_bad}" for each in cause.releases),
        "Last good release": ", ".join(f"{each.package} {each.last_good}" for each in cause.releases),
        "Scratch environments": str(cause.builds or ""),
        "Changed packages": ", ".join(cause.changed_packages),
    }
    return {label: fact for label, fact in facts.items() if fact}


def row_summary(receipt: Receipt) -> str:
    """The summary for a table of tasks, which has no other place to name a duplicate."""
    return f"Duplicate of {receipt.duplicate_of}. {receipt.summary}" if receipt.duplicate_of else receipt.summary


def tally(receipts: Sequence[Receipt]) -> str:
    """One line for a whole run."""
    counts = [f"{count} {verdict}" for verdict, count in verdict_counts(receipts).items()]
    line = plural(len(receipts), "task") + (f": {', '.join(counts)}" if counts else "")
    if any(receipt.resolved is not None for receipt in receipts):
        line += f"; {sum(bool(receipt.resolved) for receipt in receipts)} resolved"
    kinds = Counter(receipt.triage.kind for receipt in receipts if receipt.triage)
    if set(kinds) - {Kind.BUG}:
        line += ". Triage: " + ", ".join(f"{kinds[kind]} {kind}" for kind in Kind if kinds[kind])
    spent = spending(total_spend(receipts), (receipt.replies for receipt in receipts))
    return f"{line}. {spent[0].upper()}{spent[1:]}."


class LineKind(StrEnum):
    HEADER = "header"
    HUNK = "hunk"
    ADDED = "added"
    REMOVED = "removed"
    CONTEXT = "context"


_IN_HUNK = {"+": LineKind.ADDED, "-": LineKind.REMOVED}


def diff_lines(diff: str) -> Iterator[tuple[LineKind, str]]:
    """Each line of a diff with its kind, for colouring. Inside a hunk, `--- x` is a removed line, not a header."""
    in_hunk = False
    for line in printable(diff).removesuffix("\n").split("\n"):
        in_hunk = in_hunk and not line.startswith("diff ")
        if line.startswith("@@"):
            in_hunk = True
            yield LineKind.HUNK, line
        else:
            yield (_IN_HUNK.get(line[:1], LineKind.CONTEXT) if in_hunk else LineKind.HEADER), line
