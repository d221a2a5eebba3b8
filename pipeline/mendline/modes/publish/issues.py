"""Which GitHub issue a task came from, and posting a draft reply there."""

from dataclasses import dataclass
from http import HTTPStatus

from mendline.report.markup import linked, prose
from mendline.services.github.addresses import Address
from mendline.services.github.client import GitHub, GitHubError, Record
from mendline.services.github.pulls import fitted
from mendline.values.receipt import Receipt
from mendline.values.task import Task
from mendline.values.triage import Triage

_FOOTER = "*Mendline drafted this reply, in part with a language model, and a maintainer had it posted.*"


@dataclass(frozen=True)
class Issues:
    github: GitHub
    address: Address

    def number_of(self, receipt: Receipt) -> int | None:
        """None unless the task is an issue of this repository. A row number or another tracker's must close nothing."""
        known = receipt.issue
        if known and known.repository:
            return known.number if self.address.is_named(known.repository) else None
        id = receipt.task_id
        if not (number := known.number if known else int(id) if id.isascii() and id.isdecimal() else None):
            return None
        issue = self._read(number)
        if issue is None:
            return known.number if known else None
        title = Task(id, " ".join(str(issue.get("title")).split())).title
        return number if "pull_request" not in issue and title == receipt.title else None

    def why_no_reply(self, number: int, triage: Triage) -> str:
        """Empty if the reply is still due. An issue gets one for each kind that it is found to be."""
        if (self._read(number) or {}).get("state") == "closed":
            return f"Issue {number} is closed, so no reply is posted."
        comments = self.github.pages(f"{self.address.path}/issues/{number}/comments")
        posted = any(_marker(triage) in str(comment.get("body")) for comment in comments)
        return "Its reply was posted before." if posted else ""

    def reply(self, number: int, triage: Triage, original: int | None) -> str:
        """Returns the comment's address. It links to no issue but `original`, the one that this duplicates."""
        words = linked(prose(triage.reply), original) if original else prose(triage.reply)
        body = fitted(f"{_marker(triage)}\n\n{words}\n\n{_FOOTER}\n")
        posted = self.github.request("POST", f"{self.address.path}/issues/{number}/comments", {"body": body})
        return str(posted.get("html_url") or "")

    def _read(self, number: int) -> Record | None:
        try:
            return self.github.request("GET", f"{self.address.path}/issues/{number}")
        except GitHubError as error:
            # A token that may write pull requests need not be allowed to read issues.
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.FORBIDDEN):
                return None
            raise


def _marker(triage: Triage) -> str:
    return f"<!-- mendline-reply: {triage.kind} -->"
