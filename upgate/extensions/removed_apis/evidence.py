"""Reads which removed APIs are in use: often while a plan crosses a release, else hourly, to catch weekly jobs."""

import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from upgate.errors import UpgateError
from upgate.extensions.common.reuse import reuses
from upgate.extensions.removed_apis import replicas, request_counts
from upgate.extensions.removed_apis.metrics import ReplicaMetrics
from upgate.extensions.removed_apis.request_counts import REQUEST_COUNTS
from upgate.extensions.removed_apis.use import Precision, Use, crosses_a_release
from upgate.kube.client import Client
from upgate.kube.errors import ClusterError, Reason
from upgate.kube.source import Source
from upgate.plugins.observation import ObservedCluster, ObserveRequest
from upgate.snapshots.model import Role, Section, Snapshot

REUSE_FACTOR = 50
LONGEST_REUSE = timedelta(minutes=5)
IDLE_INTERVAL = timedelta(hours=1)
REMEMBERED = timedelta(days=8)
MOST_COUNTERS = 200
REPLICA_READ_LIFETIME = timedelta(minutes=15)
"""How long a replica's answer counts, so that missing it in one read does not change the gate's result."""
REQUEST_COUNTS_SOURCE = "APIRequestCounts"
"""The only `source` that covers every API server replica."""


class ReplicaRead(Struct, frozen=True):
    started_at: datetime | None
    read_at: datetime


class RemovedApis(Section):
    key: ClassVar[str] = "removed-apis"
    drifts: ClassVar[bool] = True

    source: str = ""
    """Where the uses were read from. Empty if the cluster has no such source."""
    error: str = ""
    uses: list[Use] = []
    covers_from: datetime | None = None
    read_at: datetime | None = None
    rest_seconds: float = 0.0
    """How long this read is reused while a plan crosses a release. A costlier read is reused for longer."""
    counters: dict[str, int] = {}
    """The number of requests so far, by replica and API."""
    identities: list[str] = []
    """The Lease identities of the running replicas. Empty if the Leases could not be read."""
    replicas: int = 0
    heard: list[ReplicaRead] = []


def read(observed: ObservedCluster, request: ObserveRequest) -> RemovedApis | None:
    cluster_context, now = request.context_for(observed.snapshot.key), request.now
    crossing_planned = any(map(crosses_a_release, cluster_context.steps))
    if not (crossing_planned or cluster_context.previous):
        return None
    earlier = (cluster_context.previous.find(RemovedApis) if cluster_context.previous else None) or RemovedApis()
    try:
        source = observed.linked(request)
        if source is None:
            return None
        if crossing_planned:
            lifetime = min(LONGEST_REUSE, timedelta(seconds=earlier.rest_seconds))
            if reuses(earlier.read_at, lifetime, observed.snapshot, request):
                return earlier
        elif earlier.read_at and timedelta() <= now - earlier.read_at < IDLE_INTERVAL and not request.bypass_cache:
            return earlier  # No gate judges it, so a step may start on it.
        began = time.monotonic()
        section = _read(source, observed.snapshot, earlier, now, every_replica=crossing_planned)
        section.rest_seconds = REUSE_FACTOR * (time.monotonic() - began) if crossing_planned else 0.0
        return section
    except UpgateError as error:
        return replace(earlier, error=error.message, read_at=now, rest_seconds=0.0)


def _read(
    source: Source, snapshot: Snapshot, earlier: RemovedApis, now: datetime, *, every_replica: bool
) -> RemovedApis:
    section = RemovedApis(read_at=now)
    if source.serves(REQUEST_COUNTS) and (counts := source.read(REQUEST_COUNTS)):
        section.source, section.covers_from = REQUEST_COUNTS_SOURCE, now - timedelta(hours=23)
        section.uses = list(request_counts.uses(counts, now))
    elif source.client:
        section.identities = replicas.running(source) if every_replica else []
        hosts = sum(pool.total for pool in snapshot.pools if pool.role is Role.CONTROL_PLANE)
        section.replicas = max(len(section.identities), hosts) if section.identities else 0
        _from_metrics(section, source.client, earlier, now)
    section.uses = _latest(use for use in (*earlier.uses, *section.uses) if now - use.last_seen < REMEMBERED)
    return section


def _from_metrics(section: RemovedApis, client: Client, earlier: RemovedApis, now: datetime) -> None:
    # A replica that has restarted would otherwise be counted twice.
    same_replicas = bool(section.identities) and section.identities == earlier.identities
    heard = {
        each.started_at: each for each in earlier.heard if same_replicas and now - each.read_at < REPLICA_READ_LIFETIME
    }
    fresh = [each.started_at for each in heard.values() if now - each.read_at < LONGEST_REUSE]
    try:
        answers = replicas.sample(client, len(section.identities), fresh)
    except ClusterError as error:
        if error.reason is Reason.NOT_FOUND:
            return
        raise
    heard |= {each.started_at: ReplicaRead(each.started_at, now) for each in answers}
    section.source, section.heard = "the API server's metrics", list(heard.values())
    section.covers_from = max(filter(None, heard), default=None)
    _note_calls(section, answers, earlier, now)


def _note_calls(section: RemovedApis, answers: list[ReplicaMetrics], earlier: RemovedApis, now: datetime) -> None:
    counters = dict(earlier.counters)
    for found in answers:
        for api, release in found.removed_in.items():
            key = f"{found.started_at} {api}"
            if counters.pop(key, None) != found.requests[api]:
                section.uses.append(Use(api=api, removed_in=release, last_seen=now, precision=Precision.BY))
            counters[key] = found.requests[api]
    section.counters = dict(list(counters.items())[-MOST_COUNTERS:])


def _latest(uses: Iterable[Use]) -> list[Use]:
    by_caller = {(use.api, use.user, use.agent): use for use in sorted(uses, key=lambda use: use.last_seen)}
    return [use for _, use in sorted(by_caller.items())]
