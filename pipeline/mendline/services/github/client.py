"""A small client for GitHub's REST API, and reading issues with it."""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from mendline.services.github.addresses import Address, configured_api
from mendline.values.errors import MendlineError, UsageError
from mendline.version import __version__

LONGEST_WAIT = 300
"""Seconds. A rate limit that lasts longer is reported instead of waited for."""
_ATTEMPTS = 4
_BACKOFF = wait_exponential(0.5)
_SECONDARY_LIMIT_WAIT = 60
_HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": "2022-11-28",
    "User-Agent": f"mendline/{__version__}",
}


Record = dict[str, object]


class GitHubError(MendlineError):
    """`status` is None when GitHub could not be reached, and `retry_after` when the call must not be repeated."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            self.exit_code = UsageError.exit_code


class GitHub:
    def __init__(self, http: httpx.Client, notify: Callable[[str], None]) -> None:
        self._http = http
        self._notify = notify

    def request(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Record:
        """One call that answers with an object. Only GET is repeated after a failure that may have had an effect."""
        response = self._send(method, path, body)
        value = _json(response) if response.content else {}
        if not isinstance(value, dict):
            raise _not_github(response)
        return value

    def pages(self, path: str, **query: str) -> Iterator[Record]:
        """Every item of a list, fetched page by page as it is consumed."""
        url: str | None = str(httpx.URL(path, params={**query, "per_page": "100"}))
        seen = set()
        while url and url not in seen:
            seen.add(url)
            response = self._send("GET", url, None)
            items = _json(response)
            if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
                raise _not_github(response)
            yield from items
            url = response.links.get("next", {}).get("url")

    def _send(self, method: str, url: str, body: Mapping[str, object] | None) -> httpx.Response:
        retrying = Retrying(
            retry=retry_if_exception(lambda error: _retry_after(error) <= LONGEST_WAIT),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=lambda state: _retry_after(state.outcome and state.outcome.exception()) or _BACKOFF(state),
            before_sleep=self._note_wait,
            reraise=True,
        )
        return retrying(self._attempt, method, url, body)

    def _attempt(self, method: str, url: str, body: Mapping[str, object] | None) -> httpx.Response:
        try:
            response = self._http.request(method, url, json=body)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = str(error) or type(error).__name__
            message = f"Cannot reach {self._http.base_url.host}: {cause}. Check the network and GITHUB_API_URL."
            may_repeat = method == "GET" and not isinstance(error, httpx.ConnectError)
            raise GitHubError(message, retry_after=0 if may_repeat else None) from None
        if not response.is_success:
            wait = 0 if response.is_server_error and method == "GET" else _rate_limit_wait(response)
            raise GitHubError(_refusal(response), response.status_code, wait)
        return response

    def _note_wait(self, state: RetryCallState) -> None:
        self._notify(f"GitHub is busy or limits requests; trying again in {state.upcoming_sleep:.0f} s.")


@contextmanager
def connect(api: str | None = None, notify: Callable[[str], None] = lambda message: None) -> Iterator[GitHub]:
    """A client of `api`, by default the configured one. `notify` is told of each wait."""
    token = find_token()
    try:
        trusted, base = httpx.URL(configured_api()), httpx.URL(api or configured_api())
    except httpx.InvalidURL as error:
        raise UsageError(f"The GitHub address is malformed: {error}. Check it and GITHUB_API_URL.") from None

    def authorize(request: httpx.Request) -> None:
        # Decided for each hop, because a redirect or a next-page link may lead anywhere.
        request.headers.pop("Authorization", None)
        if token and (request.url.scheme, request.url.netloc) == (trusted.scheme, trusted.netloc):
            request.headers["Authorization"] = f"Bearer {token}"

    hooks = {"request": [authorize]}
    with httpx.Client(base_url=base, headers=_HEADERS, timeout=30, follow_redirects=True, event_hooks=hooks) as http:
        yield GitHub(http, notify)


def find_token() -> str | None:
    token = os.environ.get("GITHUB_TOKEN", "").strip() or os.environ.get("GH_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise UsageError("The GitHub token holds characters that no token has. Set GITHUB_TOKEN again.")
    return token or None


def fetch_issue(github: GitHub, address: Address) -> Record:
    """The issue as the API gives it, but with `comments` as a list instead of a count."""
    return _with_comments(github, address, github.request("GET", f"{address.path}/issues/{address.number}"))


def open_issues(github: GitHub, address: Address, labels: Sequence[str]) -> Iterator[Record]:
    """The open issues and pull requests that have every label. Oldest first, so that a new one shifts no page."""
    query = {"labels": ",".join(labels)} if labels else {}
    for issue in github.pages(f"{address.path}/issues", state="open", sort="created", direction="asc", **query):
        yield _with_comments(github, address, issue)


def _retry_after(error: object) -> float:
    return error.retry_after if isinstance(error, GitHubError) and error.retry_after is not None else math.inf


def _rate_limit_wait(response: httpx.Response) -> float | None:
    """The wait that GitHub's documentation prescribes, or None if this is no rate limit."""
    if response.status_code not in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
        return None
    headers = response.headers
    if (seconds := headers.get("retry-after", "")).isdecimal():
        return int(seconds)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    limited = response.status_code == HTTPStatus.TOO_MANY_REQUESTS or "rate limit" in response.text.lower()
    return _SECONDARY_LIMIT_WAIT if limited else None


def _refusal(response: httpx.Response) -> str:
    status, request = response.status_code, response.request
    signed = "Authorization" in request.headers
    sign = f"set {'GITHUB_API_URL to that API' if find_token() else 'GITHUB_TOKEN'}"
    if (wait := _rate_limit_wait(response)) is not None:
        remedy = f"Try again in {wait / 60 + 0.5:.0f} min" + ("" if signed else f", or {sign} for a higher rate limit")
    elif status == HTTPStatus.NOT_FOUND:
        remedy = "Check the address" + (" and the token's access" if signed else f"; for a private repository, {sign}")
    elif status == HTTPStatus.FORBIDDEN and "GitHub Actions is not permitted" in response.text:
        remedy = "Allow that in the repository's Settings, under Actions, General, Workflow permissions"
    elif status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        remedy = "Check GITHUB_TOKEN and its permissions" if signed else f"To sign in, {sign}"
    else:
        remedy = "Try again later" if response.is_server_error else "Check the request"
    return f"GitHub answered {status} to {request.method} {request.url.path}: {_explanation(response)}. {remedy}."


def _explanation(response: httpx.Response) -> str:
    try:
        body = response.json()
        details = [error.get("message") for error in body.get("errors", []) if isinstance(error, dict)]
        said = "; ".join(filter(None, [body["message"], *details]))
    except (ValueError, LookupError, AttributeError, TypeError):
        return response.reason_phrase
    if token := find_token():
        said = said.replace(token, "***")
    return "".join(filter(str.isprintable, " ".join(said.split())))[:200].rstrip(".")


def _json(response: httpx.Response) -> object:
    try:
        return response.json()
    except (ValueError, RecursionError):
        raise _not_github(response) from None


def _not_github(response: httpx.Response) -> GitHubError:
    message = f"{response.url.host}{response.url.path} does not answer as GitHub's API does. Check GITHUB_API_URL."
    return GitHubError(message, response.status_code)


def _with_comments(github: GitHub, address: Address, issue: Record) -> Record:
    if not issue.get("comments") or "pull_request" in issue:
        return {**issue, "comments": []}
    # A transferred issue has another repository and number, which only its own link knows.
    link = issue.get("comments_url") or f"{address.path}/issues/{issue.get('number')}/comments"
    return {**issue, "comments": list(github.pages(str(link)))}
