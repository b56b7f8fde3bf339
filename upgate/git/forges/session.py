"""HTTP requests to a forge. None is retried or redirected, so the token reaches no other server."""

import math
import ssl
import threading
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from cachetools import LRUCache
from urllib3 import exceptions

from upgate.errors import UpgateError
from upgate.git.address import Address
from upgate.kube import proxies
from upgate.kube.errors import UNDECODABLE
from upgate.kube.transport import pool_manager, trusting, until
from upgate.text import duration, one_line, printable

T = TypeVar("T")

TIMEOUT_SECONDS = 10
MAX_REPLY_BYTES = 32 * 2**20
MAX_PAGES = 100
DEFAULT_WAIT_SECONDS = 60
LONGEST_WAIT_SECONDS = 3600

_lock = threading.Lock()
_throttled_until: LRUCache[object, float] = LRUCache(1024)
_tagged: LRUCache[object, tuple[str, bytes, bool]] = LRUCache(2 * MAX_REPLY_BYTES, lambda each: len(each[1]) + 1000)
"""Replies by URL, with their ETag. GitHub does not count a 304 against its rate limit."""


class ForgeError(UpgateError):
    """A request to a forge failed. `status` is 0 if no reply came."""

    code = "forge_error"

    def __init__(self, message: str, status: int = 0, *, sent: bool = True, wait: float = 0) -> None:
        super().__init__(message)
        self.status, self.wait = status, timedelta(seconds=wait)
        self.changed_nothing = not sent or 300 <= status < 500

    @property
    def is_refusal(self) -> bool:
        """True if the forge works and took the token, and said no to this very request."""
        return 400 <= self.status < 500 and self.status != 401 and not self.wait


class Session:
    def __init__(self, address: Address, root: str, headers: dict[str, str], page_size: dict[str, int]) -> None:
        self.address, self.root, self.page_size = address, root, page_size
        self.headers = {"User-Agent": "upgate", "Accept": "application/json"} | headers
        self._pool = pool_manager(proxies.from_environment(root), ssl_context=trusting(address.certificate_authority))

    def close(self) -> None:
        self._pool.clear()

    def get(self, path: str, model: type[T], query: dict[str, Any] | None = None) -> T:
        return self._decode(self._exchange("GET", path, query)[0], model)

    def find(self, path: str, model: type[T], query: dict[str, Any] | None = None) -> T | None:
        """Like `get`, but return None for a 404."""
        data = self.raw(path, query)
        return None if data is None else self._decode(data, model)

    def raw(self, path: str, query: dict[str, Any] | None = None, accept: str = "") -> bytes | None:
        try:
            return self._exchange("GET", path, query, accept=accept)[0]
        except ForgeError as error:
            if error.status == 404:
                return None
            raise

    def pages(self, path: str, model: type[T], query: dict[str, Any] | None = None) -> Iterator[T]:
        """Yield each page of a list. It counts the pages itself, since a `Link` can name another host."""
        for page in range(1, MAX_PAGES + 1):
            data, has_more = self._exchange("GET", path, self.page_size | (query or {}) | {"page": page})
            yield self._decode(data, model)
            if not has_more:
                return
        raise ForgeError(f"{self.address.url} lists more than {MAX_PAGES} pages there, which is too many to read.")

    def send(self, method: str, path: str, body: dict[str, Any], model: type[T]) -> T:
        return self._decode(self._exchange(method, path, body=msgspec.json.encode(body))[0] or b"null", model)

    def _exchange(
        self,
        method: str,
        path: str,
        query: dict[str, Any] | None = None,
        *,
        body: bytes | None = None,
        accept: str = "",
    ) -> tuple[bytes, bool]:
        """Return the body of a successful reply, and whether it has a next page."""
        url = self.root + path + (f"?{urlencode(query, doseq=True)}" if query else "")
        with _lock:
            wait = _throttled_until.get(self.address, 0) - time.monotonic()
            tagged = _tagged.get((self.address, url)) if method == "GET" else None
        if wait > 0:
            raise self._throttled(wait)
        optional = {
            "Accept": accept,
            "Content-Type": body and "application/json",
            "If-None-Match": tagged and tagged[0],
        }
        headers = self.headers | {name: str(value) for name, value in optional.items() if value}
        reply, data = self._request(method, url, headers, body)
        if reply.status == 304 and tagged:
            return tagged[1:]
        if not 200 <= reply.status < 300:
            raise self._error(reply, data)
        has_more = 'rel="next"' in reply.headers.get("Link", "") or bool(reply.headers.get("X-Next-Page"))
        # A full page keeps its ETag when another is added behind it, so a 304 could hide that page.
        is_last_of_list = query is not None and "page" in query and not has_more
        may_gain_a_page = is_last_of_list and self._is_full(data)
        if method == "GET" and (tag := reply.headers.get("ETag")) and not may_gain_a_page:
            with _lock:
                _tagged[self.address, url] = tag, data, has_more
        return data, has_more

    def _is_full(self, page: bytes) -> bool:
        return page[:1] == b"[" and len(self._decode(page, list[msgspec.Raw])) in self.page_size.values()

    def _request(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None
    ) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        server = self.address.url
        try:
            with until(time.monotonic() + TIMEOUT_SECONDS):
                reply = self._pool.request(
                    method,
                    url,
                    headers=headers,
                    body=body,
                    timeout=urllib3.Timeout(total=TIMEOUT_SECONDS),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
                data = reply.read(MAX_REPLY_BYTES + 1)
        except (exceptions.SSLError, ssl.SSLError) as error:
            why = getattr(error.args[0], "verify_message", "") or "the handshake did not complete"
            raise ForgeError(f"TLS with {server} failed: {why}. Check its certificate authority.") from None
        except (exceptions.NewConnectionError, exceptions.ConnectTimeoutError, exceptions.ProxyError):
            raise ForgeError(f"{server} is unreachable. Check the server and the network path.", sent=False) from None
        except (exceptions.TimeoutError, TimeoutError):
            raise ForgeError(f"{server} gave no whole reply within {TIMEOUT_SECONDS} s.") from None
        except (exceptions.HTTPError, OSError):
            raise ForgeError(f"The connection to {server} broke before a whole reply came.") from None
        if len(data) > MAX_REPLY_BYTES:
            reply.close()
            raise ForgeError(f"A reply of {server} is over {MAX_REPLY_BYTES // 2**20} MiB.", 413)
        reply.release_conn()
        return reply, data

    def _error(self, reply: urllib3.BaseHTTPResponse, data: bytes) -> ForgeError:
        server, status, said = self.address.url, reply.status, self._message(data)
        if wait := _rate_limit_wait(reply, said):
            with _lock:
                _throttled_until[self.address] = time.monotonic() + wait
            return self._throttled(wait)
        if status == 401:
            return ForgeError(f"{server} refuses the token (401). An admin must give the repository a new one.", status)
        if status < 400:
            return ForgeError(f"{server} redirects elsewhere. Correct the repository's `url` or `project`.", status)
        remedy = {403: "Check the token's permissions.", 404: "Check `project`, and that the token may see it."}
        return ForgeError(f"{server} answered {status}{said and ': '}{said}. {remedy.get(status, '')}".strip(), status)

    def _throttled(self, seconds: float) -> ForgeError:
        left = duration(timedelta(seconds=math.ceil(seconds)))
        return ForgeError(
            f"{self.address.url} has hit its rate limit. Upgate tries again in {left}.", 429, wait=seconds
        )

    def _message(self, data: bytes) -> str:
        try:
            reply = msgspec.json.decode(data, type=dict[str, Any])
        except UNDECODABLE:
            return ""
        said = " ".join(str(reply[key]) for key in ("message", "error", "errors") if reply.get(key))
        return printable(one_line(said.replace(self.address.token, "…"), 300)).rstrip(".")

    def _decode(self, data: bytes, model: type[T]) -> T:
        try:
            return msgspec.json.decode(data, type=model)
        except UNDECODABLE:
            kind = self.address.kind
            raise ForgeError(f"{self.address.url} does not answer as {kind} does. Check `kind` and `url`.") from None


def segment(text: str) -> str:
    return quote(text, safe="")


def _rate_limit_wait(reply: urllib3.BaseHTTPResponse, said: str) -> float:
    """Return the seconds that a reply asks Upgate to wait, or 0 if it is not about a rate limit."""
    headers = reply.headers
    after, reset = headers.get("Retry-After", ""), headers.get("X-RateLimit-Reset", headers.get("RateLimit-Reset", ""))
    spent = headers.get("X-RateLimit-Remaining", headers.get("RateLimit-Remaining")) == "0"
    if not (reply.status == 429 or (reply.status == 403 and (after or spent or "rate limit" in said))):
        return 0
    if after.isdecimal():
        seconds = float(after)
    else:
        seconds = float(reset) - time.time() if spent and reset.isdecimal() else DEFAULT_WAIT_SECONDS
    return min(max(seconds, 1), LONGEST_WAIT_SECONDS)
