"""Storing snapshots: each cluster's current one, and a revision for each change."""

import hashlib
import threading
import zlib
from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec
from cachetools import LRUCache
from django.db.models import QuerySet

from dashboard.db import prepared
from dashboard.models import Cluster, CurrentSnapshot, Revision, Transition
from dashboard.storage import crd_history
from upgate.snapshots import diff
from upgate.snapshots.model import Node, Snapshot, decode, encode
from upgate.text import join_first, one_line

WHOLE_EVERY = 200
NODES_KEPT_DECODED = 60_000
LONGEST_TIMED_GAP = timedelta(minutes=2)
"""After a longer gap between reads, the time at which a node changed counts as not seen."""

_decoded: LRUCache[str, Snapshot] = LRUCache(
    NODES_KEPT_DECODED, getsizeof=lambda snapshot: min(NODES_KEPT_DECODED, 20 + sum(1 for _ in snapshot.nodes))
)
_lock = threading.Lock()


def current(cluster: Cluster) -> Snapshot:
    """Return a cluster's latest snapshot. It is cached and shared between threads, so do not change it."""
    with _lock:
        found = _decoded.get(cluster.snapshot_digest)
    if found is None:
        row = CurrentSnapshot.objects.get(cluster=cluster)
        found = decode(zlib.decompress(row.data))
        with _lock:
            _decoded[row.digest] = found
    return found


def store(cluster: Cluster, snapshot: Snapshot, at: datetime) -> bool:
    """Store a snapshot with its revision and node transitions. Return False if it equals the current one.

    The caller holds the cluster's lock, and saves its row.
    """
    data = encode(snapshot)
    digest = _digest(data)
    if digest == cluster.snapshot_digest:
        return False
    before, after = diff.narrow(current(cluster), snapshot) if cluster.snapshot_digest else (None, snapshot)
    CurrentSnapshot(cluster=cluster, digest=digest, data=zlib.compress(data, 1)).save()
    _add_revision(cluster, before, after, snapshot, at)
    if before:
        crd_history.record(cluster, before, snapshot)
    Transition.objects.bulk_create(_transitions(cluster, before, after, at), batch_size=1000)
    with _lock:
        _decoded.pop(cluster.snapshot_digest, None)
        _decoded[digest] = snapshot
    cluster.snapshot_digest = digest
    return True


def is_current(cluster: Cluster, snapshot: Snapshot) -> bool:
    return _digest(encode(snapshot)) == cluster.snapshot_digest


def past(revision: Revision) -> Snapshot:
    chain = Revision.objects.filter(cluster=revision.cluster_id, id__lte=revision.pk).order_by("-id")
    parts: diff.Parts = {}
    for data in reversed(list(chain.values_list("data", flat=True)[: revision.depth + 1])):
        parts |= msgspec.json.decode(zlib.decompress(data))
    return diff.join(parts)


def _digest(encoded: bytes) -> str:
    return hashlib.blake2b(encoded, digest_size=16).hexdigest()


def _add_revision(cluster: Cluster, before: Snapshot | None, after: Snapshot, whole: Snapshot, at: datetime) -> None:
    parts = diff.split(after)
    changed = diff.difference(diff.split(before), parts) if before else parts
    if not changed:
        return
    depth = next(((last.depth + 1) % WHOLE_EVERY for last in _last_revision(cluster.pk)), 0)
    lines = [one_line(str(change), 120) for change in diff.compare(before, after)] if before else ["First snapshot"]
    cluster.revisions.create(
        at=at,
        depth=depth,
        summary=join_first(lines, 2, "; ") or "Only details changed, not versions, pools, nodes or findings",
        data=zlib.compress(msgspec.json.encode(changed if depth else diff.split(whole))),
    )


@prepared.select
def _last_revision(cluster: int) -> QuerySet[Revision]:
    return Revision.objects.filter(cluster=cluster).order_by("-id").only("depth")[:1]


def _transitions(cluster: Cluster, before: Snapshot | None, after: Snapshot, at: datetime) -> Iterator[Transition]:
    last_read = cluster.observed_at if before else None
    watched = last_read is not None and at - last_read <= LONGEST_TIMED_GAP

    def transition(pool: str, node: Node, old: Node | None, phase: str, began: datetime | None) -> Transition:
        return Transition(
            cluster=cluster,
            at=began or at,
            timed=watched or began is not None,
            pool=pool,
            node=node.name,
            identity=node.identity,
            machine=node.machine or "",
            appeared=before is not None and old is None,
            phase=phase,
            assessment=node.assessment,
            version=node.version or "",
            previous_version=(old and old.version) or "",
            current_config=node.current_config or "",
            previous_config=(old and old.current_config) or "",
            desired_config=node.desired_config or "",
            message=one_line(node.message, 500),
        )

    earlier = {node.identity: (pool.name, node) for pool in (before.pools if before else ()) for node in pool.nodes}
    for pool in after.pools:
        for node in pool.nodes:
            _, old = earlier.pop(node.identity, ("", None))
            if _stage(old) != _stage(node) and (before or node.phase.in_flight):
                yield transition(pool.name, node, old, node.phase, _phase_began(node, old, last_read, at))
    for name, node in earlier.values():
        yield transition(name, node, node, Transition.GONE, None)


def _phase_began(node: Node, old: Node | None, last_read: datetime | None, at: datetime) -> datetime | None:
    """Return when a node entered its phase, if the cluster says so. That can be long before Upgate first read it."""
    if node.since is None or not node.phase.in_flight or (old and old.phase is node.phase):
        return None
    return min(at, max(node.since, last_read or node.since))


def _stage(node: Node | None) -> object:
    return node and (node.name, node.phase, node.assessment, node.version, node.current_config, node.desired_config)
