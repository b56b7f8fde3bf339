"""Records the result of reading a cluster: a snapshot, no change, or a failure. The newest read always wins."""

from datetime import datetime

from django.db import transaction
from django.db.models import Exists, OuterRef, Q

from dashboard.audit import UPGATE, audit
from dashboard.db import clock, prepared
from dashboard.db.rows import update
from dashboard.events import FLEET, announce, cluster_topic
from dashboard.locks import locked
from dashboard.models import Cluster, Connection, Upgrade
from dashboard.queries import decisions
from dashboard.queries.clusters import ClusterView, view_cluster
from dashboard.queries.upgrades import load_upgrade
from dashboard.reconcile.cluster import reconcile
from dashboard.reconcile.endings import archive
from dashboard.reconcile.fingerprint import Fingerprint, fingerprint
from dashboard.reconcile.upgrade import if_nothing_is_due
from dashboard.storage import snapshots
from upgate.engine.step_status import State
from upgate.snapshots.model import Snapshot


def record_snapshot(connection: Connection, snapshot: Snapshot, read_at: datetime) -> ClusterView | None:
    """Store the snapshot of a direct read, and reconcile its cluster. Returns None if a newer read was there first."""
    with transaction.atomic():
        cluster = _lock_or_add(connection, snapshot.key, read_at)
        if _has_newer_read(cluster, read_at):
            return None
        _store(cluster, snapshot, read_at)
        if update(cluster, self_managed=snapshot.self_managed, archived_at=None):
            update(cluster, identity=Connection.objects.get(pk=connection.pk).identity_of(cluster))
        return reconcile(cluster)


def record_progress(cluster_id: int, snapshot: Snapshot, read_at: datetime, expected: Fingerprint) -> bool:
    """Store a snapshot that drew on watches, if it decides nothing. Otherwise store nothing, and return False.

    `expected` is the cluster's fingerprint at its last direct read.
    """
    with locked(cluster_id) as cluster:
        changed_since = cluster.archived_at or cluster.read_error or _has_newer_read(cluster, read_at)
        if changed_since or cluster.self_managed != snapshot.self_managed:
            return False
        cluster.observed_at = read_at  # Only in memory, until the snapshot is stored.
        derived = [if_nothing_is_due(load_upgrade(each, snapshot)) for each in decisions.unsettled_upgrades(cluster)]
        if None in derived:
            return False
        view = view_cluster(cluster, list(filter(None, derived)), snapshot)
        if view.has_pending_writes or view.pending_calls or fingerprint(view) != expected:
            return False
        _store(cluster, snapshot, read_at)
        reconcile(cluster, view.upgrades)
        return True


def record_no_change(cluster: Cluster, read_at: datetime, *, even_if_running: bool = False) -> bool:
    """Update only `observed_at`, for a cluster whose snapshot is unchanged. Returns False if it needs reconciling.

    Time alone can change the state of a plan, and a hold may have a pause to send again. So this serves clusters
    with no plan and no activity, which most are, and on request those whose step is running.
    """
    running = even_if_running and cluster.state == State.RUNNING
    idle = not (cluster.step_id or cluster.activity)
    if not (running or idle) or not cluster.status_json:
        return False
    return bool(_advance(cluster.pk, cluster.snapshot_digest, cluster.state, cluster.step_id, read_at))


def record_failure(clusters: Q, error: str, read_at: datetime) -> None:
    """Record that some clusters could not be read. Their last good snapshots stay, and their gates turn `unknown`."""
    for cluster_id in Cluster.objects.filter(clusters, archived_at=None).values_list("id", flat=True):
        with locked(cluster_id) as cluster:
            if not _has_newer_read(cluster, read_at):
                update(cluster, read_error=error)
                reconcile(cluster)


def record_merge(connection: Connection, kept: str) -> None:
    """Archive the second row of a cluster that manages itself, and give its labels to the one that is kept."""
    with transaction.atomic():
        rows = (
            Cluster.objects.select_for_update(no_key=True)
            .filter(connection=connection, archived_at=None)
            .order_by("id")
        )
        same = {each.key: each for each in rows if each.hosts_itself}
        for other in (each for key, each in same.items() if key != kept):
            if not other.upgrades.filter(outcome="").exists():
                update(same[kept], labels=other.labels | same[kept].labels)
                audit(UPGATE, "cluster.archived", f"Archived {other}, which is the same as {same[kept]}", other)
                archive(other)


def record_health(connection: Connection, read_at: datetime, error: str = "", code: str = "") -> None:
    if error != connection.error or connection.observed_at is None:
        announce(FLEET)
    if error:
        Connection.objects.filter(pk=connection.pk).update(
            error=error, error_code=code, failures=connection.failures + 1
        )
    else:
        Connection.objects.filter(pk=connection.pk).update(error="", error_code="", failures=0, observed_at=read_at)


@prepared.update
def _advance(cluster: int, digest: str, state: str, step: int | None, read_at: datetime) -> int:
    """Set `observed_at`, if the cluster is sound and still as it was when the read began."""
    unplanned = ~Exists(Upgrade.objects.filter(cluster=OuterRef("pk"), settled=False))
    sound = Cluster.objects.filter(Q(step=step) | unplanned, pk=cluster, read_error="", has_pending_writes=False)
    return sound.filter(snapshot_digest=digest, state=state, observed_at__lte=read_at).update(observed_at=read_at)


def _store(cluster: Cluster, snapshot: Snapshot, read_at: datetime) -> None:
    if snapshots.store(cluster, snapshot, read_at) or cluster.read_error:
        announce(cluster_topic(cluster.pk))
    cluster.name, cluster.platform = snapshot.name[:400], snapshot.platform
    cluster.observed_at, cluster.read_error = read_at, ""
    cluster.save(update_fields=["name", "platform", "observed_at", "read_error", "snapshot_digest"])


def _lock_or_add(connection: Connection, key: str, read_at: datetime) -> Cluster:
    clusters = Cluster.objects.select_for_update(no_key=True)
    for cluster in clusters.filter(connection=connection, key=key):
        if not cluster.archived_at:
            return cluster
    # It may have been removed during this read.
    current = Connection.objects.select_for_update(no_key=True).get(pk=connection.pk, removed_at=None)
    defaults = {"observed_at": read_at, "identity": current.identity_of(Cluster(key=key)), "labels": current.labels}
    return clusters.get_or_create(connection=connection, key=key, defaults=defaults)[0]


def _has_newer_read(cluster: Cluster, read_at: datetime) -> bool:
    """Say whether a later read is stored. One that lies in the future is not: it predates a reset of the clock."""
    return read_at < cluster.observed_at <= clock.now()
