"""Finds a change's statement: the issue that it closes, a report written for it, or else its commit messages."""

import re
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from pydantic import TypeAdapter, ValidationError

from mendline.modes.mine.history import Change
from mendline.modes.mine.split import Split
from mendline.services.git.patches import changed_lines
from mendline.services.github.addresses import Address, is_url
from mendline.services.github.client import GitHub, GitHubError, find_token
from mendline.services.github.originals import Original, fetch_original
from mendline.services.store.files import read_if_present, write_atomic
from mendline.stages.intake.backlog.read import read_backlog
from mendline.stages.intake.issue import issue_text
from mendline.values.errors import UsageError

_REFERENCE = re.compile(
    r"(?:https?://[^/\s]+/(?P<site>[\w.-]+/[\w.-]+)(?:/-)?/issues/|(?P<repository>[\w.-]+/[\w.-]+)#|(?<![\w&])#"
    r"|(?i:\b(?:gh|issues?|bug|ticket)[-_ }:`]{0,2}#?|_(?:gh|issue)_?|/(?:fix|bugfix)[-_/]))"
    r"(?P<number>\d{1,7})(?![\da-z])"
    r"|\b(?P<key>[A-Z][A-Z\d]+-\d+)\b"
)
_CLOSING = re.compile(r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)):?[\s\[(]*$", re.IGNORECASE)
_AND = re.compile(r"(?:,|,? and) *")
_ASIDE = re.compile(r"\b(?:see|also|since|after|by|related(?: to)?|unlike|cf\.?|up (?:to|of)):?\s*$", re.IGNORECASE)
_FRAGMENT = re.compile(r"(?:.*/)?(\d+)\.[^/]*")
_TRAILER = re.compile(r"^(?:[\w-]+-by|Change-Id): .*\n?|^-{5,}$", re.MULTILINE | re.IGNORECASE)
_COMMENTS = re.compile(r"\n\n## Comment(?: by .*)?\n\n")
_CLOSED_WITHIN = timedelta(days=30)
_MOST_MENTIONS = 5


class Source(StrEnum):
    AS_OPENED = "issue-as-opened"
    AS_IT_STANDS = "issue-as-it-stands"
    """Without its comments, but with any edits that were made to its text."""
    WRITTEN = "written-report"
    """An export's entry under the id of one of the change's commits, so written after the fix."""
    COMMIT = "commit-message"


@dataclass(frozen=True)
class Statement:
    text: str
    source: Source
    issues: tuple[str, ...] = ()


class Tracker(Protocol):
    def find(self, id: str) -> Original | None: ...


@dataclass(frozen=True)
class Export:
    """The issues of a backlog file or folder."""

    texts: Mapping[str, str]

    @classmethod
    def read(cls, source: str, clone: Path) -> "Export":
        if is_url(source) or not (source == "-" or Path(source).exists()):
            raise UsageError(f"--issues {source}: no such file. Give an export; --name OWNER/NAME reads from GitHub.")
        backlog = read_backlog(source, clone, closed=True)
        if not backlog.submissions:
            raise UsageError(f"--issues {source} holds no issue. Give an export with a number and a title for each.")
        # Comments often hold the diagnosis or the fix.
        return cls({each.id: _COMMENTS.split(each.text)[0] for each in backlog.submissions})

    def find(self, id: str) -> Original | None:
        return Original("", self.texts[id], "", "", is_pull=False) if id in self.texts else None


@dataclass
class GitHubTracker:
    """Keeps each answer in `folder`. After one failure it asks no more, so that a rate limit stops no mining."""

    github: GitHub
    address: Address
    folder: Path
    notify: Callable[[str], None]
    failed: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def find(self, id: str) -> Original | None:
        if not id.isdecimal():
            return None
        file, adapter = self.folder / f"{id}{'-signed' if find_token() else ''}.json", TypeAdapter(Original)
        with self._lock:
            try:
                return adapter.validate_json(read_if_present(file) or b"")
            except ValidationError:
                original = self._fetch(int(id))
            if original and original.closed_at:
                write_atomic(file, adapter.dump_json(original))
            return original

    def _fetch(self, number: int) -> Original | None:
        try:
            return None if self.failed else fetch_original(self.github, self.address, number)
        except GitHubError as error:
            self.failed = True
            self.notify(f"{error} Commit messages stand in for the issues, until the same command can read them.")
            return None


def find_statement(change: Change, split: Split, repository: str, tracker: Tracker) -> Statement:
    """An issue that the change says it closes comes before one that it only mentions."""
    pull = tracker.find(str(change.last.pull)) if change.last.pull else None
    said = [commit.message for commit in change.commits] + ([pull.title, pull.body] if pull and pull.is_pull else [])
    closing, mentioned = _references("\n".join(said), repository)
    closing += map(str, pull.closes if pull else ())
    added = (
        line for part in (split.documentation, split.tests) for _, sign, line in changed_lines(part) if sign == "+"
    )
    mentioned += [match[1] for path in split.documentation.paths if (match := _FRAGMENT.fullmatch(path))]
    mentioned += [id for ids in _references("\n".join(added), repository) for id in ids]

    date = change.last.date
    issues = dict(_issues(closing, tracker, date))
    if not issues:
        found = _issues(list(dict.fromkeys(mentioned))[:_MOST_MENTIONS], tracker, date)
        first = next(((id, issue) for id, issue in found if _closed_near(issue, date)), None)
        issues = dict([first] if first else [])
    reports = (tracker.find(commit.id) for commit in reversed(change.commits))
    if not issues and (report := next(filter(None, reports), None)):
        return Statement(issue_text(report.title, report.body), Source.WRITTEN)
    if not issues:
        return Statement(_messages(change), Source.COMMIT)
    text = "\n\n".join(issue_text(issue.title, issue.body) for issue in issues.values())
    as_opened = all(issue.as_opened for issue in issues.values())
    return Statement(text, Source.AS_OPENED if as_opened else Source.AS_IT_STANDS, tuple(issues))


def _references(text: str, repository: str) -> tuple[list[str], list[str]]:
    """The ids that follow a closing word such as "fixes", and the other ids. Another repository's are left out."""
    closing: list[str] = []
    mentioned: list[str] = []
    end, closes = 0, False
    for match in _REFERENCE.finditer(text):
        lead, end = text[max(end, match.start() - 40) : match.start()], match.end()
        closes = bool(_CLOSING.search(lead) or (closes and _AND.fullmatch(lead)))
        if (match["site"] or match["repository"] or repository).lower() == repository.lower():
            (closing if closes else [] if _ASIDE.search(lead) else mentioned).append(match["number"] or match["key"])
    return closing, mentioned


def _issues(ids: Iterable[str], tracker: Tracker, fixed: datetime) -> Iterable[tuple[str, Original]]:
    """A pull request describes the fix, and so does an issue that was opened after it."""
    found = ((id, tracker.find(id)) for id in dict.fromkeys(ids))
    issues = ((id, issue) for id, issue in found if issue and not issue.is_pull)
    return (
        (id, each) for id, each in issues if not each.created_at or datetime.fromisoformat(each.created_at) <= fixed
    )


def _closed_near(issue: Original, fixed: datetime) -> bool:
    """An export gives no dates, so there a mention is enough."""
    if not issue.created_at:
        return True
    return bool(issue.closed_at) and abs(datetime.fromisoformat(issue.closed_at) - fixed) <= _CLOSED_WITHIN


def _messages(change: Change) -> str:
    """Without trailers, and without a merge's own subject where that only names a branch."""
    last = change.last
    names_branch = len(last.parents) > 1 and last.subject.startswith("Merge")
    texts = [last.message.removeprefix(last.subject) if names_branch else last.message]
    texts += [commit.message for commit in change.earlier]
    cleaned = dict.fromkeys(_TRAILER.sub("", text).strip() for text in texts)
    return "\n\n".join(filter(None, cleaned)) or last.subject or "(The commit has no message.)"
