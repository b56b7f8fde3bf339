"""HTTP to one API server. Every request has a deadline, and none is retried or redirected."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec
import urllib3
from urllib3 import exceptions

from upgate.documents.limits import TOO_DEEP, too_deep
from upgate.kube import proxies, rbac_rules
from upgate.kube.credentials import Credentials
from upgate.kube.errors import UNDECODABLE, ClusterError, Reason
from upgate.kube.exec_plugins import run_plugin
from upgate.kube.transport import pool_manager, until
from upgate.text import one_line

T = TypeVar("T")

CONNECT_SECONDS = 3.0
MAX_REPLY_BYTES = 256 * 2**20
TIMEOUTS_PER_REPLY = 3
"""A whole reply may take this many times the client's timeout, which limits one wait for data."""
JSON = "application/json"

_REASONS = {
    401: Reason.UNAUTHORIZED,
    403: Reason.FORBIDDEN,
    404: Reason.NOT_FOUND,
    409: Reason.CONFLICT,
    410: Reason.GONE,
    429: Reason.THROTTLED,
}
_EXPIRED = " The token or certificate has expired or was revoked: give this connection a new one."
_NOT_SENT = " No credential is sent to an http:// address: use the API server's https:// one."


class _Status(msgspec.Struct):
    kind: str
    message: str = ""


class _Session:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.proxy_url = credentials.proxy_url or proxies.from_environment(credentials.server)
        self._manager = _manager(credentials, self.proxy_url)
        self._pool: urllib3.HTTPConnectionPool | None = None
        self._prefix = urlsplit(credentials.server).path

    def open(self, method: str, target: str, **options: Any) -> urllib3.BaseHTTPResponse:
        options |= {"retries": False, "redirect": False, "preload_content": False}
        if self.proxy_url:
            return self._manager.urlopen(method, self.credentials.server + target, **options)
        # The manager would parse the address and look the pool up each time, for a fifth of a request's cost.
        pool = self._pool = self._pool or self._manager.connection_from_url(self.credentials.server)
        return pool.urlopen(method, self._prefix + target, assert_same_host=False, **options)

    def close(self) -> None:
        self._manager.clear()
        self._pool = None


class Client:
    """An HTTP client for one API server. It is safe to share between threads."""

    def __init__(self, credentials: Credentials, *, timeout: float = 10, attended: bool = False) -> None:
        """Set `attended` only in a command that a person runs: it lets an exec plugin use their terminal."""
        self.credentials = credentials
        self.attended = attended
        self.timeout = timeout
        self._lock = threading.Lock()
        self._session: _Session | None = None
        self._renew_at: datetime | None = None
        self._asked_at: list[float] = []

    @property
    def waiting(self) -> float:
        now = time.monotonic()
        return now - min(self._asked_at, default=now)

    def get(self, path: str, model: type[T], query: Mapping[str, Any] | None = None, *, accept: str = JSON) -> T:
        return self.decode(self.request("GET", path, query=query, accept=accept), model, path)

    def decode(self, reply: bytes, model: type[T], path: str) -> T:
        try:
            decoded = msgspec.json.decode(reply, type=model)
            if not (isinstance(decoded, dict) and too_deep([decoded])):  # No model bounds a plain mapping's depth.
                return decoded
            problem = f"JSON that is {TOO_DEEP}"
        except msgspec.ValidationError as error:
            problem = f"an object of an unexpected shape ({error})"
        except RecursionError:
            problem = f"JSON that is {TOO_DEEP}"
        except UNDECODABLE:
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
        chunks, size = [], 0
        with self.stream(
            method, path, query=query, body=body, content_type=content_type, accept=accept, compressed=True
        ) as response:
            while chunk := response.read(2**20, decode_content=True):
                chunks.append(chunk)
                size += len(chunk)
                if size > MAX_REPLY_BYTES:
                    raise ClusterError(Reason.BAD_REPLY, f"The reply to {path} is over {MAX_REPLY_BYTES >> 20} MiB.")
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
        """Send a request, and yield its successful response unread. `timeout` limits each wait for data."""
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
        target = path + (f"?{parameters}" if parameters else "")
        timeout = timeout or self.timeout
        self._asked_at.append(asked_at := time.monotonic())
        deadline = asked_at + TIMEOUTS_PER_REPLY * timeout
        try:
            try:
                with until(deadline):
                    response = session.open(
                        method,
                        target,
                        body=None if body is None else msgspec.json.encode(body),
                        headers=headers,
                        timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, timeout), read=timeout),
                    )
            finally:
                self._asked_at.remove(asked_at)
            try:
                if response.status >= 300:
                    raise self._refusal(response, method, target, credentials)
                yield response
            finally:
                if not response.closed:  # A half-read connection cannot be used again.
                    response.close()
                response.release_conn()
        except exceptions.HTTPError as error:
            if time.monotonic() > deadline:
                raise self._timed_out(TIMEOUTS_PER_REPLY * timeout) from None
            raise self._failure(error, timeout, proxied=bool(session.proxy_url)) from None

    def server_certificate(self) -> bytes | None:
        """Return the certificate that the server presents, as DER. None if the connection does not show one."""
        with self.stream("GET", "/version") as response:
            socket = getattr(response.connection, "sock", None)
            certificate: bytes | None = socket.getpeercert(True) if socket and self.credentials.secure else None
            response.read(2**16)
            return certificate

    def sign_in(self) -> None:
        """Run the kubeconfig's exec plugin now, so that its prompt comes before any other output."""
        self._connect()

    def reconnected(self) -> "Client":
        """Return a client that shares no socket with this one, and needs no new sign-in."""
        return Client(msgspec.structs.replace(self._connect().credentials, plugin=None), timeout=self.timeout)

    def bearer_token(self) -> str:
        """Return the token, for the cluster's other endpoints such as Prometheus. Empty if there is none."""
        scheme, _, token = (self._connect().credentials.authorization() or "").partition(" ")
        return token if scheme == "Bearer" else ""

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _connect(self) -> _Session:
        with self._lock:
            if self._session is None or (self._renew_at and self._renew_at < datetime.now(UTC)):
                credentials = self.credentials
                if credentials.plugin and credentials.secure:
                    credentials, self._renew_at = run_plugin(credentials, credentials.plugin, attended=self.attended)
                self._session = _Session(credentials)
            return self._session

    def _refusal(self, response: urllib3.BaseHTTPResponse, method: str, target: str, sent: Credentials) -> ClusterError:
        status, path = response.status, target.partition("?")[0]
        reason = _REASONS.get(status) or (Reason.SERVER_ERROR if status >= 500 else Reason.REFUSED)
        try:  # Only a Kubernetes Status is quoted: another server's page could hold anything.
            reply = msgspec.json.decode(response.read(2**16), type=_Status)
            detail = one_line(reply.message, 600).rstrip(".") if reply.kind == "Status" else ""
        except (*UNDECODABLE, exceptions.HTTPError):
            detail = ""
        if token := sent.token:
            detail = detail.replace(token, "[token]") if len(token) >= 8 else detail
        if reason is Reason.UNAUTHORIZED and self.credentials.plugin:
            self._renew_at = datetime.now(UTC)
        remedy = _remedy(reason, method, target, detail)
        wait = response.headers.get("Retry-After", "")
        return ClusterError(
            reason,
            f"The API server answered {method} {path} with {status}{f': {detail}' if detail else ''}."
            + (_NOT_SENT if remedy and not sent.secure else remedy),
            status=status,
            retry_after=float(wait) if wait.isascii() and wait.isdigit() else None,
        )

    def _failure(self, error: exceptions.HTTPError, timeout: float, *, proxied: bool) -> ClusterError:
        server = self.credentials.server
        match error:
            case exceptions.ProxyError():
                cause = "the proxy refused or failed the connection"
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
        remedy = "Check the address and the network path to it."
        if proxied and not self.credentials.proxy_url:
            remedy = "The environment names a proxy: check that, or add this host to NO_PROXY."
        return ClusterError(Reason.UNREACHABLE, f"{server} is unreachable: {cause}. {remedy}")

    def _timed_out(self, seconds: float) -> ClusterError:
        return ClusterError(
            Reason.TIMEOUT,
            f"{self.credentials.server} timed out: no answer within {seconds:g} s. "
            "It may be overloaded, restarting or behind a firewall.",
        )


def _remedy(reason: Reason, method: str, target: str, detail: str) -> str:
    if reason is Reason.UNAUTHORIZED:
        return _EXPIRED
    if reason is not Reason.FORBIDDEN:
        return ""
    if "admission webhook" in detail:  # It answers 403 too, and no rule helps against it.
        return " A webhook on the cluster refused this, and not RBAC."
    return f" {rbac_rules.advice(rbac_rules.rule_for(method, target))} See also `upgate rbac --help`."


def _manager(credentials: Credentials, proxy_url: str) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": 48}
    if credentials.secure:
        options["ssl_context"] = credentials.ssl_context()
        if credentials.insecure:
            options["cert_reqs"] = "CERT_NONE"
            urllib3.disable_warnings(exceptions.InsecureRequestWarning)
        if credentials.tls_server_name:
            options["server_hostname"] = credentials.tls_server_name
    return pool_manager(proxy_url, **options)
