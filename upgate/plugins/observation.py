"""What a driver gets and gives when it reads a connection: an `ObserveRequest` in, and `ObservedCluster`s out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from msgspec import Struct

from upgate.blobs import BlobStore
from upgate.kube.errors import ClusterError, Reason
from upgate.kube.kinds import Kind
from upgate.kube.source import Source
from upgate.plugins.plan import StepSpec
from upgate.policy.rules import Policy
from upgate.snapshots.model import Finding, MissingEvidence, Snapshot
from upgate.support.table import SupportTable

T = TypeVar("T")

OWN_CLUSTER = ""
"""The key of an API server's own cluster, as opposed to the clusters that it manages."""


class SilencedAlert(Struct, frozen=True, kw_only=True):
    """An alert, by its labels in Prometheus, and the silence that a person has put on it."""

    labels: dict[str, str]
    by: str
    comment: str
    until: datetime


@dataclass(frozen=True, kw_only=True)
class ClusterContext:
    """What the caller already knows of one cluster. A command such as `upgate status` knows nothing."""

    previous: Snapshot | None = None
    policy: Policy = field(default_factory=Policy)
    steps: list[StepSpec] = field(default_factory=list)
    """The steps still to come, the next one first, so that costly evidence is read only where it is needed."""
    started: bool = False
    """True if the first of `steps` has started."""
    starting: bool = False
    """True if a start may follow this read, which must then carry no evidence over from an earlier one."""
    findings: list[Finding] = field(default_factory=list)
    """Findings that only the caller can know of, such as a step that is past its deadline."""
    silenced: list[SilencedAlert] | None = None
    """The alerts that people have silenced. With None, Alertmanager is asked during the read, if there are `steps`."""
    guest: Source | None = None
    """The cluster's own API server, where a management cluster describes it and someone has linked the two."""
    guest_error: str = ""
    """Why the linked API server cannot be used, if it cannot."""


@dataclass(frozen=True, kw_only=True)
class ObserveRequest:
    """One read of one connection."""

    source: Source
    now: datetime
    name: str = ""
    """The name to give the API server's own cluster."""
    context_for: Callable[[str], ClusterContext] = lambda key: ClusterContext()
    """Returns the context of the cluster with a given key."""
    only: str | None = None
    """The key of the one cluster that the caller wants, if it does not want all."""
    blobs: BlobStore | None = None
    """Where the caller keeps large documents between reads, if it does."""
    bypass_cache: bool = False
    """True if someone has asked for a check now, so that no costly evidence is reused from the read before."""
    by_file_time: bool = False
    """True if a wait in saved files is measured up to their newest timestamp, and not up to `now`."""
    support_dates: SupportTable | None = None
    """The dates by which to report that a cluster's release is losing its support."""


@dataclass(frozen=True)
class ObservedCluster:
    """A cluster as its platform read it, for extensions to add to."""

    snapshot: Snapshot
    own: Source | None
    """The cluster's own API server, if it can be reached. If it cannot, the snapshot has a gap for `Node`."""
    guest: bool = False
    """True if `own` is a second connection, and not the one that is being read."""

    def linked(self, request: ObserveRequest) -> Source | None:
        """Return the cluster's own API server, or None if nobody has linked one. Raises if a linked one fails."""
        context = request.context_for(self.snapshot.key)
        if self.own is None and (context.guest or context.guest_error):
            why = context.guest_error or self.snapshot.gaps.get("Node", "")
            raise MissingEvidence(f"The cluster's own API server cannot be read. {why}".strip())
        return self.own


class Reader:
    """Reads from a source, and notes what it could not read as gaps, which turn gates `unknown`."""

    def __init__(self, source: Source, gaps: dict[str, str]) -> None:
        self.source = source
        self.gaps = gaps

    def need(self, kind: Kind[T]) -> list[T]:
        """Read a kind without which a live read fails as a whole, leaving the last good snapshot in place."""
        try:
            return self.source.read(kind)
        except ClusterError as error:
            if error.reason is not Reason.NOT_SAVED:
                raise
            self.gaps[kind.title] = error.message
            return []

    def want(self, kind: Kind[T]) -> list[T]:
        """Read a kind whose absence affects only the gates that `require` it."""
        try:
            return self.source.read(kind)
        except ClusterError as error:
            self.gaps[kind.title] = error.message
            return []
