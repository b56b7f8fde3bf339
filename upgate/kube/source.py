"""Where objects come from. One source is one look: asking twice gives the same answer."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, TypeVar

from upgate.kube.client import Client
from upgate.kube.kinds import Kind

T = TypeVar("T")


class Source(ABC):
    """Every method raises `ClusterError` rather than pass off missing evidence as an empty answer."""

    client: Client | None = None
    """For what is not an object, such as `/metrics`. Saved files have none."""
    saved_alerts: tuple[Path, ...] = ()
    """Replies of Prometheus's `/api/v1/alerts` that were saved with the objects."""

    @abstractmethod
    def served_version(self, kind: Kind[Any]) -> str | None:
        """The best version of this kind on offer, or None where the cluster does not have the kind."""

    @abstractmethod
    def discover(self, group: str, kind: str, model: type[T]) -> Kind[T] | None:
        """A kind that is known only from a reference, at its preferred version."""

    @abstractmethod
    def read(self, kind: Kind[T]) -> list[T]: ...

    @abstractmethod
    def server_version(self) -> str | None: ...

    def prefetch(self, *kinds: Kind[Any]) -> None:  # noqa: B027
        """A hint that these will be read, so that they can be fetched side by side."""

    def serves(self, kind: Kind[Any]) -> bool:
        return self.served_version(kind) is not None

    def get(self, kind: Kind[T]) -> T | None:
        return next(iter(self.read(kind)), None)
