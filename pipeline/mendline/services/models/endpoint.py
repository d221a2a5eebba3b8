"""Plain HTTP to a model's server, for what litellm cannot do or is not worth its import for."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mendline.services.models.failures import Failure, FailureKind, Parameter, read_failure
from mendline.values.formats import json_object

if TYPE_CHECKING:
    import httpx

SECONDS_TO_CONNECT = 10


@dataclass(frozen=True)
class Endpoint:
    address: str
    headers: Mapping[str, str]
    """Those that are empty are not sent."""

    def send(
        self, method: str, path: str, seconds: float, sent: frozenset[Parameter] = frozenset(), **content: Any
    ) -> bytes:
        """One attempt, which raises Failure. `sent` are the parameters in it that the server may reject."""
        import httpx

        place, mark, query = self.address.partition("?")
        url, headers = f"{place.rstrip('/')}/{path}{mark}{query}", {k: text for k, text in self.headers.items() if text}
        timeout = httpx.Timeout(seconds, connect=min(seconds, SECONDS_TO_CONNECT))
        try:
            response = _client().request(method, url, headers=headers, timeout=timeout, **content)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
            raise Failure(FailureKind.UNREACHABLE, str(error)) from None
        except (UnicodeEncodeError, httpx.LocalProtocolError):
            raise Failure(FailureKind.BAD_KEY, "it holds a character that no key has") from None
        except httpx.HTTPError as error:
            kind = FailureKind.TIMED_OUT if isinstance(error, httpx.TimeoutException) else FailureKind.TRANSIENT
            raise Failure(kind, str(error) or type(error).__name__) from None
        if not response.is_success:
            words = response.text or f"status {response.status_code}"
            raise read_failure(response.status_code, words, sent, headers=response.headers)
        return response.content

    def ask(self, method: str, path: str, seconds: float, **content: Any) -> dict[str, Any]:
        """The answer's JSON object, which is empty if it is none."""
        return json_object(self.send(method, path, seconds, **content)) or {}


def bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}" if key else ""}


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


@functools.cache
def _client() -> "httpx.Client":
    import httpx

    return httpx.Client(limits=httpx.Limits(max_connections=None))
