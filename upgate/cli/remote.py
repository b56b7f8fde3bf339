"""The REST API, as the client commands reach it. Only the standard library, so that they start fast."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any
from urllib.parse import urlencode, urlsplit

import click

from upgate.cli.options import output_option
from upgate.cli.progress import working
from upgate.errors import BadInput, NotAllowed, NotPossible, UpgateError
from upgate.kube import proxies
from upgate.text import printable

TIMEOUT_SECONDS = 300
"""How long to wait for the server. Planning or approving a thousand clusters takes a while."""

Json = dict[str, Any]


class Unreachable(UpgateError):
    """The server is down or overloaded, so the request is worth trying again."""


@dataclass(frozen=True, repr=False)
class Remote:
    url: str
    token: str

    def get(self, path: str, **query: object) -> Any:
        return self._decode(self.text(path, **query))

    def text(self, path: str, **query: object) -> str:
        return self._call("GET", f"{path}?{urlencode(query)}" if query else path)

    def stream(self, path: str, media_type: str, **query: object) -> Iterator[bytes]:
        """Yield a download in pieces. Raises `Unreachable` if it is cut short."""
        return self._chunks("GET", f"{path}?{urlencode(query)}" if query else path, None, (media_type,))

    def post(self, path: str, body: Json | None = None, method: str = "POST") -> Any:
        return self._decode(self._call(method, path, body or {}))

    def delete(self, path: str, **query: object) -> None:
        self._call("DELETE", f"{path}?{urlencode(query)}" if query else path)

    def all(self, path: str, **query: object) -> Iterator[Json]:
        """Yield the results of every page of a list.

        It does not follow `next`: behind a proxy that can name another host, which must not get the token.
        """
        for number in range(1, 10**6):
            page = self.get(path, **query, page=number, page_size=1000)
            yield from page["results"]
            if not page["next"]:
                return

    def named(self, kind: str, name: str) -> Json:
        found = list(self.all(f"{kind}s/", name=name))
        if len(found) > 1:
            raise BadInput(
                f"Several {kind}s are named {name}. Give an id: {', '.join(str(each['id']) for each in found)}."
            )
        if not (found or re.fullmatch("[0-9]{1,18}", name)):
            raise BadInput(f"There is no {kind} named {name}, or you may not see it. Try `upgate list {kind}s`.")
        detail: Json = self.get(f"{kind}s/{found[0]['id'] if found else name}/")
        return detail

    def _decode(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise UpgateError(f"{self.url} does not answer as Upgate does. Check UPGATE_URL.") from None

    @working("Waiting for the server")
    def _call(self, method: str, path: str, body: Json | None = None) -> str:
        chunks = self._chunks(method, path, body, ("application/json", "text/markdown", "text/csv"))
        return b"".join(chunks).decode(errors="replace")

    def _chunks(self, method: str, path: str, body: Json | None, media_types: tuple[str, ...]) -> Iterator[bytes]:
        import http.client
        import urllib.error
        import urllib.request

        class NoRedirect(urllib.request.HTTPRedirectHandler):
            def redirect_request(self, *_: Any, **__: Any) -> None:
                return None

        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v1/{path}", data, headers, method=method)
        proxy = proxies.from_environment(self.url)
        route = urllib.request.ProxyHandler({request.type: proxy} if proxy else {})
        try:
            with urllib.request.build_opener(NoRedirect, route).open(request, timeout=TIMEOUT_SECONDS) as reply:
                if reply.status != 204 and reply.headers.get_content_type() not in media_types:
                    raise UpgateError(f"{self.url} does not answer as Upgate does. Check UPGATE_URL.")
                yield from iter(lambda: reply.read(2**16), b"")
                if reply.length:  # Less came than `Content-Length` promised.
                    raise http.client.IncompleteRead(b"")
        except urllib.error.HTTPError as error:
            reason = b""
            with error, suppress(OSError, http.client.HTTPException):  # The status counts, even with half a body.
                reason = error.read()
            raise self._refusal(error.code, reason) from None
        except http.client.IncompleteRead:
            raise Unreachable(f"The reply of {self.url} was cut short. Try again, and see the server's log.") from None
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"Cannot reach {self.url}: {getattr(error, 'reason', error)}.") from None

    def _refusal(self, status: int, body: bytes) -> UpgateError:
        kinds = {400: BadInput, 404: BadInput, 401: NotAllowed, 403: NotAllowed, 409: NotPossible}
        kind = Unreachable if status >= 500 or status == 429 else kinds.get(status, UpgateError)
        try:
            reply = json.loads(body)
            return kind(printable(reply["detail"]), code=reply["code"])
        except (ValueError, KeyError, TypeError, RecursionError):
            return kind(f"{self.url} answered with status {status}, and not as Upgate does. Check UPGATE_URL.")


url_option = click.option(
    "--url", envvar="UPGATE_URL", show_envvar=True, help="The server. UPGATE_TOKEN holds your API token."
)


def with_remote(command: Callable[..., None]) -> Callable[..., None]:

    @url_option
    @output_option
    @wraps(command)
    def connected(url: str | None, **options: Any) -> None:
        command(connect(url), **options)

    return connected


def connect(url: str | None) -> Remote:
    """Return the server at `url`, with the token in UPGATE_TOKEN. Nothing is sent yet."""
    token, url = os.environ.get("UPGATE_TOKEN", "").strip(), (url or "").strip().rstrip("/")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        valid = False
    if not (valid and re.fullmatch("[!-~]+", url)):
        raise BadInput("Set UPGATE_URL or --url to the server's address, such as https://upgate.example.com.")
    in_clear = parts.scheme == "http" and not proxies.is_loopback(parts.hostname or "")
    if in_clear and os.environ.get("UPGATE_ALLOW_HTTP") != "true":
        raise BadInput(
            f"{url} would get your token unencrypted. Use https or, on a network that you trust, set "
            "UPGATE_ALLOW_HTTP=true."
        )
    if not re.fullmatch("[!-~]+", token):
        raise BadInput("Set UPGATE_TOKEN to an API token. Make one on your account page.")
    return Remote(url.removesuffix("/api/v1"), token)


@dataclass(frozen=True)
class Subject:
    """What a command acts on, typed as `step/12`, `cluster/prod-eu` or `wave/spring/canary`."""

    kind: str
    id: int = 0

    @classmethod
    def find(cls, remote: Remote, typed: str, *kinds: str) -> "Subject":
        """Parse what the user typed, which must be one of `kinds`, and ask the server for the id behind a name."""
        kind, _, name = typed.partition("/")
        if kind not in kinds or bool(name) == (kind == "fleet"):
            raise BadInput(
                f"Cannot act on {typed!r}. Write one of: {', '.join(_FORMS.get(each, f'{each}/ID') for each in kinds)}."
            )
        rollout, slash, part = name.partition("/")
        if kind == "fleet":
            return cls(kind)
        if kind in ("cluster", "rollout"):
            return cls(kind, remote.named(kind, name)["id"])
        if kind in ("wave", "member") and slash:
            waves = remote.named("rollout", rollout)["waves"]
            among = waves if kind == "wave" else [member for wave in waves for member in wave["members"]]
            found = [each["id"] for each in among if each["name"] == part]
            if len(found) != 1:
                raise BadInput(f"The rollout {rollout} has {len(found) or 'no'} {kind}s named {part}.")
            return cls(kind, found[0])
        if not re.fullmatch("[0-9]{1,18}", name):
            raise BadInput(f"Cannot act on {typed!r}. Write it as {_FORMS.get(kind, f'{kind}/ID')}.")
        return cls(kind, int(name))

    @property
    def path(self) -> str:
        return f"{self.kind}s/{self.id}/"

    @property
    def scope(self) -> Json:
        """The fields that name it as the scope of a hold."""
        return {"scope": self.kind} | ({} if self.kind == "fleet" else {self.kind: self.id})

    def __str__(self) -> str:
        return f"{self.kind}/{self.id}" if self.id else self.kind


_FORMS = {
    "fleet": "fleet",
    "cluster": "cluster/NAME",
    "rollout": "rollout/NAME",
    "wave": "wave/ROLLOUT/NAME",
    "member": "member/ROLLOUT/CLUSTER",
}
