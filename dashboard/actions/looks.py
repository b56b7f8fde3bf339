"""Recording what a look saw, or that it saw nothing. An older look never replaces a newer one."""

from datetime import datetime

from django.db import transaction
from django.db.models import Q

from dashboard import snapshots
from dashboard.actions.advance import advance, update
from dashboard.actions.base import locked
from dashboard.live.announce import FLEET, announce, cluster_topic
from dashboard.models import Cluster, Connection
from upgate.snapshot import Snapshot


def record_snapshot(connection: Connection, snapshot: Snapshot, read_at: datetime) -> Cluster:
    """`read_at` is when the read began: the snapshot shows all that had happened by then."""
    with transaction.atomic():
        cluster, _ = Cluster.objects.select_for_update(no_key=True).get_or_create(
            connection=connection, key=snapshot.key, defaults={"observed_at": read_at}
        )
        if cluster.observed_at > read_at:
            return cluster
        changed = snapshots.store(cluster, snapshot, read_at) or bool(cluster.read_error)
        cluster.name, cluster.platform = snapshot.name[:400], snapshot.platform
        cluster.observed_at, cluster.read_error = read_at, ""
        cluster.save(update_fields=["name", "platform", "observed_at", "read_error", "snapshot_digest"])
        advance(cluster)
        if changed:
            announce(cluster_topic(cluster.pk))
    return cluster


def record_failure(clusters: Q, error: str, read_at: datetime) -> None:
    """Their last good snapshots stay, and their gates turn unknown."""
    for cluster_id in Cluster.objects.filter(clusters, observed_at__lt=read_at).values_list("id", flat=True):
        with locked(cluster_id) as cluster:
            if cluster.observed_at < read_at:
                update(cluster, read_error=error)
                advance(cluster)


def record_health(connection: Connection, read_at: datetime, error: str = "", code: str = "") -> None:
    if error != connection.error or connection.observed_at is None:
        announce(FLEET)
    health = {"failures": connection.failures + 1} if error else {"failures": 0, "observed_at": read_at}
    Connection.objects.filter(pk=connection.pk).update(error=error, error_code=code, **health)
