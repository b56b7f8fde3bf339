"""HTTP to one API server. Every request has a deadline, and none is retried or redirected."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import unquote, urlencode, urlsplit

import msgspec
import urllib3
from urllib3 import exceptions
from urllib3.contrib.socks import SOCKSProxyManager

from upgate.kube.credentials import Credentials, run_plugin
from upgate.kube.errors import ClusterError, Reason
from upgate.words import one_line

T = TypeVar("T")

CONNECT_SECONDS = 3.0
MAX_REPLY_BYTES = 256 * 2**20
JSON = "application/json"

_REASONS = {
    401: Reason.UNAUTHORIZED,
    403: Reason.FORBIDDEN,
    404: Reason.NOT_FOUND,
    409: Reason.CONFLICT,
    410: Reason.GONE,
    429: Reason.THROTTLED,
}
_REMEDIES = {
    Reason.UNAUTHORIZED: " The token or certificate has expired or was revoked: give this connection a new one.",
    Reason.FORBIDDEN: " Grant that right; `upgate rbac` prints the roles that Upgate needs.",
}


class _Status(msgspec.Struct):
    kind: str
    message: str = ""


class _Session:
    """The sockets to one server, with the credentials that they were made for."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials, self._manager = credentials, _manager(credentials)
        self._pool: urllib3.HTTPConnectionPool | None = None
        self._prefix = urlsplit(credentials.server).path

    def open(self, method: str, target: str, **options: Any) -> urllib3.BaseHTTPResponse:
        options |= {"retries": False, "redirect": False, "preload_content": False}
        if self.credentials.proxy_url:
            return self._manager.urlopen(method, self.credentials.server + target, **options)
        # The manager would parse the address and look the pool up each time, for a fifth of a request's cost.
        pool = self._pool = self._pool or self._manager.connection_from_url(self.credentials.server)
        return pool.urlopen(method, self._prefix + target, assert_same_host=False, **options)

    def close(self) -> None:
        self._manager.clear()
        self._pool = None


class Client:
    """Safe to share between threads."""

    def __init__(self, credentials: Credentials, *, timeout: float = 10) -> None:
        self.credentials = credentials
        self.timeout = timeout
        self._lock = threading.Lock()
        self._session: _Session | None = None
        self._renew_at: datetime | None = None
        self._asked_at: list[float] = []

    @property
    def waiting(self) -> float:
        """For how many seconds its oldest request has gone without the start of an answer."""
        now = time.monotonic()
        return now - min(self._asked_at, default=now)

    def get(self, path: str, model: type[T], query: Mapping[str, Any] | None = None, *, accept: str = JSON) -> T:
        return self.decode(self.request("GET", path, query=query, accept=accept), model, path)

    def decode(self, reply: bytes, model: type[T], path: str) -> T:
        try:
            return msgspec.json.decode(reply, type=model)
        except msgspec.ValidationError as error:
            problem = f"an object of an unexpected shape ({error})"
        except msgspec.DecodeError:
            problem = "something other than JSON. Check that the address is that of a Kubernetes API server"
        raise ClusterError(Reason.BAD_REPLY, f"{self.credentials.server} answered {path} with {problem}.")

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> bytes:
        deadline = time.monotonic() + 3 * self.timeout  # A server that drips bytes never trips the read timeout.
        chunks, size = [], 0
        with self.stream(
            method, path, query=query, body=body, content_type=content_type, accept=accept, compressed=True
        ) as response:
            while chunk := response.read1(2**20, decode_content=True):
                chunks.append(chunk)
                size += len(chunk)
                if size > MAX_REPLY_BYTES:
                    raise ClusterError(Reason.BAD_REPLY, f"The reply to {path} is over {MAX_REPLY_BYTES >> 20} MiB.")
                if time.monotonic() > deadline:
                    raise self._timed_out(3 * self.timeout)
        return b"".join(chunks)

    @contextmanager
    def stream(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float | None = None,
        compressed: bool = False,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """A successful response, unread. `timeout` is the longest silence that it may keep."""
        session = self._connect()
        credentials = session.credentials
        headers = {"Accept": accept, "User-Agent": "upgate"}
        if authorization := credentials.authorization():
            headers["Authorization"] = authorization
        if compressed and not credentials.disable_compression:
            headers["Accept-Encoding"] = "gzip"
        if body is not None:
            headers["Content-Type"] = content_type
        parameters = urlencode({key: value for key, value in (query or {}).items() if value})
        timeout = timeout or self.timeout
        self._asked_at.append(asked_at := time.monotonic())
        try:
            try:
                response = session.open(
                    method,
                    path + (f"?{parameters}" if parameters else ""),
                    body=None if body is None else msgspec.json.encode(body),
                    headers=headers,
                    timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, timeout), read=timeout),
                )
            finally:
                self._asked_at.remove(asked_at)
            try:
                if response.status >= 300:
                    raise self._refusal(response, method, path)
                yield response
            finally:
                if not response.closed:  # A half-read connection cannot be used again.
                    response.close()
                response.release_conn()
        except exceptions.HTTPError as error:
            raise self._failure(error, timeout) from None

    def bearer_token(self) -> str:
        """For the cluster's other endpoints. Empty where it signs in some other way."""
        scheme, _, token = (self._connect().credentials.authorization() or "").partition(" ")
        return token if scheme == "Bearer" else ""

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _connect(self) -> _Session:
        with self._lock:
            if self._session is None or (self._renew_at and self._renew_at < datetime.now(UTC)):
                credentials = self.credentials
                if credentials.plugin:
                    credentials, self._renew_at = run_plugin(credentials, credentials.plugin)
                self._session = _Session(credentials)
            return self._session

    def _refusal(self, response: urllib3.BaseHTTPResponse, method: str, path: str) -> ClusterError:
        status = response.status
        reason = _REASONS.get(status) or (Reason.SERVER_ERROR if status >= 500 else Reason.REFUSED)
        try:  # Only a Kubernetes Status is quoted: another server's page could hold anything.
            reply = msgspec.json.decode(response.read(2**16), type=_Status)
            detail = one_line(reply.message, 600).rstrip(".") if reply.kind == "Status" else ""
        except msgspec.DecodeError:
            detail = ""
        if token := self._connect().credentials.token:
            detail = detail.replace(token, "[token]") if len(token) >= 8 else detail
        if reason is Reason.UNAUTHORIZED and self.credentials.plugin:
            self._renew_at = datetime.now(UTC)
        wait = response.headers.get("Retry-After", "")
        return ClusterError(
            reason,
            f"The API server answered {method} {path} with {status}{f': {detail}' if detail else ''}."
            + _REMEDIES.get(reason, ""),
            status=status,
            retry_after=float(wait) if wait.isascii() and wait.isdigit() else None,
        )

    def _failure(self, error: exceptions.HTTPError, timeout: float) -> ClusterError:
        server = self.credentials.server
        match error:
            case exceptions.ProxyError():
                cause = "the proxy did not connect us"
            case exceptions.NameResolutionError():
                cause = "its name does not resolve"
            case exceptions.NewConnectionError():
                cause = str(getattr(error.__cause__, "strerror", "") or "no connection").lower()
            case exceptions.ConnectTimeoutError():
                return self._timed_out(min(CONNECT_SECONDS, timeout))
            case exceptions.TimeoutError():
                return self._timed_out(timeout)
            case exceptions.SSLError():
                return ClusterError(
                    Reason.TLS, f"TLS with {server} failed: {error}. Check the kubeconfig's certificates."
                )
            case _:
                cause = "the connection broke"
        return ClusterError(
            Reason.UNREACHABLE, f"{server} is unreachable: {cause}. Check the address and the network path to it."
        )

    def _timed_out(self, seconds: float) -> ClusterError:
        return ClusterError(
            Reason.TIMEOUT,
            f"{self.credentials.server} timed out: no answer within {seconds:g} s. "
            "It may be overloaded, restarting or behind a firewall.",
        )


def _manager(credentials: Credentials) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": 48}
    if credentials.server.startswith("https:"):
        options["ssl_context"] = credentials.ssl_context()
        if credentials.insecure:
            options["cert_reqs"] = "CERT_NONE"
            urllib3.disable_warnings(exceptions.InsecureRequestWarning)
        if credentials.tls_server_name:
            options["server_hostname"] = credentials.tls_server_name
    return pool_manager(credentials.proxy_url, **options)


def pool_manager(proxy_url: str, **options: Any) -> urllib3.PoolManager:
    if not proxy_url:
        return urllib3.PoolManager(**options)
    proxy = urlsplit(proxy_url)
    if proxy.scheme == "socks5":  # As in kubectl, the proxy resolves the name.
        username, password = (unquote(part) if part else None for part in (proxy.username, proxy.password))
        return SOCKSProxyManager(f"socks5h://{proxy.netloc.rpartition('@')[2]}", username, password, **options)
    if proxy.username:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        options["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=login)
    return urllib3.ProxyManager(proxy_url, **options)
