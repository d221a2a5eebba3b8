"""Reading an issue from GitHub as it was opened, and finding the issues that a pull request closes."""

from dataclasses import dataclass
from http import HTTPStatus

from mendline.services.github.addresses import Address
from mendline.services.github.client import GitHub, GitHubError, Record, find_token
from mendline.values.formats import dig

_EDITS = """query($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) {
issue(number: $number) { userContentEdits(last: 100) { nodes { editedAt deletedAt diff } } } } }"""
_LINKS = """query($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) {
pullRequest(number: $number) { closingIssuesReferences(first: 10) { nodes { number repository { nameWithOwner } } } }
} }"""


@dataclass(frozen=True)
class Original:
    """An issue or a pull request, without its comments."""

    title: str
    body: str
    created_at: str
    closed_at: str
    """Empty while it is open."""
    is_pull: bool
    as_opened: bool = False
    """Whether later edits are known to be undone. GitHub shows a body's edits only to a token."""
    closes: tuple[int, ...] = ()
    """The issues that GitHub links to a pull request, which takes a token too."""


def fetch_original(github: GitHub, address: Address, number: int) -> Original | None:
    """None if the repository has no such number."""
    path = f"{address.path}/issues/{number}"
    try:
        issue = github.request("GET", path)
    except GitHubError as error:
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            raise
        # A private repository answers alike, and that is worth an error.
        next(github.pages(f"{address.path}/issues", state="all"), None)
        return None
    title, body, created, closed = (str(issue.get(key) or "") for key in ("title", "body", "created_at", "closed_at"))
    if "pull_request" in issue:
        own = {"nameWithOwner": f"{address.owner}/{address.name}".lower()}
        links = _nodes(github, address, _LINKS, number, "pullRequest", "closingIssuesReferences") or []
        numbers = (link.get("number") for link in links if str(link.get("repository")).lower() == str(own).lower())
        return Original(title, body, created, closed, True, closes=tuple(n for n in numbers if isinstance(n, int)))
    renames = (event.get("rename") for event in github.pages(f"{path}/events") if event.get("event") == "renamed")
    title = next((str(rename.get("from")) for rename in renames if isinstance(rename, dict)), title)
    edits = _nodes(github, address, _EDITS, number, "issue", "userContentEdits")
    if not edits:
        return Original(title, body, created, closed, False, as_opened=edits is not None)
    # Each edit holds the whole body, and the oldest is the body as it was opened, unless its author deleted it.
    first = min(edits, key=lambda edit: str(edit.get("editedAt")))
    kept = not first.get("deletedAt")
    return Original(title, str(first.get("diff") or "") if kept else body, created, closed, False, as_opened=kept)


def _nodes(github: GitHub, address: Address, query: str, number: int, *keys: str) -> list[Record] | None:
    """A list from the GraphQL API. None without a token, or if the token may not read it."""
    if not find_token():
        return None
    url = f"{address.api.removesuffix('/v3')}/graphql"
    variables = {"owner": address.owner, "name": address.name, "number": number}
    answer = github.request("POST", url, {"query": query, "variables": variables})
    value = dig(answer, "data", "repository", *keys, "nodes")
    return [node for node in value if isinstance(node, dict)] if isinstance(value, list) else None
