"""Objects read from an API server, now."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Generic, TypeVar

from upgate.kube.client import JSON, Client
from upgate.kube.discovery import Discovery
from upgate.kube.errors import ClusterError, Reason
from upgate.kube.kinds import Kind
from upgate.kube.objects import Model
from upgate.kube.source import Source

T = TypeVar("T")

PAGE_SIZE = 500
METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"


class ListMetadata(Model, rename={"next_page": "continue", "resource_version": "resourceVersion"}):
    next_page: str = ""
    resource_version: str = ""


class Page(Model, Generic[T]):
    metadata: ListMetadata
    items: list[T] | None


class _ServerVersion(Model):
    git_version: str


def pages(client: Client, kind: Kind[T], version: str, size: int = PAGE_SIZE) -> Iterator[Page[T]]:
    """A consistent list, one page in memory at a time."""
    token = ""
    while True:
        page: Page[T] = client.get(
            kind.path(version),
            Page[kind.model],  # type: ignore[name-defined]
            {"limit": size, "continue": token, **kind.selectors},
            accept=METADATA_ONLY if kind.metadata_only else JSON,
        )
        yield page
        if not (token := page.metadata.next_page):
            return


class LiveSource(Source):
    client: Client

    def __init__(self, client: Client, discovery: Discovery | None = None) -> None:
        self.client = client
        self.discovery = discovery or Discovery(client)
        self._read: dict[Kind[Any], list[Any] | ClusterError] = {}

    def served_version(self, kind: Kind[Any]) -> str | None:
        return self.discovery.served_version(kind)

    def discover(self, group: str, kind: str, model: type[T]) -> Kind[T] | None:
        return self.discovery.find(group, kind, model)

    def server_version(self) -> str:
        return self.client.get("/version", _ServerVersion).git_version

    def read(self, kind: Kind[T]) -> list[T]:
        if kind not in self._read:
            try:
                self._read[kind] = self._fetch(kind)
            except ClusterError as error:
                self._read[kind] = error
        answer = self._read[kind]
        if isinstance(answer, ClusterError):
            raise answer
        return answer

    def prefetch(self, *kinds: Kind[Any]) -> None:
        def read_quietly(kind: Kind[Any]) -> None:
            with suppress(ClusterError):  # It is raised again for whoever needs that kind.
                self.read(kind)

        with ThreadPoolExecutor(max_workers=8) as threads:
            list(threads.map(read_quietly, set(kinds) - self._read.keys()))

    def _fetch(self, kind: Kind[T]) -> list[T]:
        version = self.served_version(kind)
        if version is None:
            raise ClusterError(Reason.NOT_FOUND, f"The API server does not serve {kind.plural}.{kind.group}.")
        try:
            if kind.name:
                return [self.client.get(kind.path(version), kind.model)]
            return [item for page in pages(self.client, kind, version) for item in page.items or ()]
        except ClusterError as error:
            if error.reason is Reason.NOT_FOUND and kind.name:
                return []
            if error.reason is Reason.NOT_FOUND:  # An upgrade can retire the version that we remember.
                self.discovery.forget()
            raise
