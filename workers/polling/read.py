"""Reads a connection into snapshots, and records them."""

import logging
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from cachetools import TTLCache
from django.db.models import Q, QuerySet

from dashboard import db
from dashboard.actions import identity
from dashboard.clusters import clients
from dashboard.clusters.context import load_context
from dashboard.db import clock, prepared
from dashboard.models import Cluster, Connection
from dashboard.queries.clusters import ClusterView
from dashboard.queries.support_dates import recent_table
from dashboard.reconcile import observations
from dashboard.reconcile.fingerprint import Fingerprint
from dashboard.storage import blobs, snapshots
from upgate.engine.observe import observe_clusters
from upgate.errors import UpgateError
from upgate.kube.core_source import CoreSource
from upgate.kube.live import LiveSource
from upgate.plugins.observation import OWN_CLUSTER, ClusterContext, ObserveRequest
from upgate.snapshots.model import Snapshot

logger = logging.getLogger(__name__)

NEXT_POLL_AFTER_REFRESH = timedelta(seconds=1)
IDENTITY_SECONDS = 300
"""How long a connection goes without a check of which cluster answers."""

_identified: TTLCache[tuple[int, str], bool] = TTLCache(2**16, IDENTITY_SECONDS)
_identified_lock = threading.Lock()


@dataclass(frozen=True)
class Observation:
    connection: Connection
    began: datetime
    began_monotonic: float
    """Taken just after `began`, so that a time worked out from the two errs towards the past."""
    snapshots: list[Snapshot]
    known: dict[str, Cluster]
    """The connection's clusters before this read, by key."""

    def record(self, read_at: datetime) -> dict[str, ClusterView]:
        """Record a direct read, and return the state of each cluster that had to be reconciled, by key."""
        return self.record_changed(self.record_unchanged(read_at), read_at)

    def record_changed(self, changed: list[Snapshot], read_at: datetime) -> dict[str, ClusterView]:
        """Record the rest of a direct read, after `record_unchanged`."""
        views = {each.key: observations.record_snapshot(self.connection, each, read_at) for each in changed}
        if missing := self.known.keys() - {snapshot.key for snapshot in self.snapshots}:
            for merged in (each for each in self.snapshots if each.self_managed):
                observations.record_merge(self.connection, merged.key)
            gone = "This cluster is no longer found on its connection."
            observations.record_failure(Q(connection=self.connection, key__in=missing), gone, read_at)
        observations.record_health(self.connection, read_at)
        return {key: view for key, view in views.items() if view}

    def record_progress(self, changed: list[Snapshot], read_at: datetime, expected: dict[str, Fingerprint]) -> bool:
        """Record the rest of a read that drew on watches. Returns False at the first cluster to need a direct read."""
        if self.known.keys() != {snapshot.key for snapshot in self.snapshots}:
            return False
        for snapshot in changed:
            cluster_id, fingerprint = self.known[snapshot.key].pk, expected.get(snapshot.key, ())
            if not observations.record_progress(cluster_id, snapshot, read_at, fingerprint):
                return False
        return True

    def record_unchanged(self, read_at: datetime, *, even_if_running: Collection[str] = ()) -> list[Snapshot]:
        """Record the clusters that need no reconciling, and return the snapshots of the others."""

        def is_recorded(snapshot: Snapshot) -> bool:
            cluster = self.known.get(snapshot.key)
            if cluster is None or not snapshots.is_current(cluster, snapshot):
                return False
            return observations.record_no_change(cluster, read_at, even_if_running=snapshot.key in even_if_running)

        return [snapshot for snapshot in self.snapshots if not is_recorded(snapshot)]


def refresh(connection: Connection, only: str | None = None) -> tuple[datetime, dict[str, ClusterView]]:
    """Read a connection directly, or `only` the cluster with that key, and record it.

    Returns when the read began, and what `Observation.record` returns. A failure is recorded, and then raised.
    """
    observation = observe(connection, only=only, identify=True)
    views = observation.record(observation.began)
    # Whatever called for this read may have made the connection busy, which the next poll will notice.
    soon = observation.began + NEXT_POLL_AFTER_REFRESH
    Connection.objects.filter(pk=connection.pk, next_poll_at__gt=soon).update(next_poll_at=soon)
    return observation.began, views


def observe(
    connection: Connection,
    source: LiveSource | None = None,
    *,
    only: str | None = None,
    known: Sequence[Cluster] = (),
    parallel: bool = True,
    core_only: bool = False,
    identify: bool = False,
) -> Observation:
    """Read a connection. A failure is recorded, and then raised.

    With `identify`, it checks which cluster answers even if that was done a moment ago, as a start needs.
    """
    began, began_monotonic = clock.now(), time.monotonic()
    rows = {each.key: each for each in known or _clusters_of(connection.pk) if only in (None, each.key)}

    @cache
    def context_for(key: str) -> ClusterContext:
        if key not in rows:
            return ClusterContext()
        rows[key].connection = connection
        try:
            return load_context(rows[key], source)
        finally:
            db.release()

    try:
        if not core_only:  # Another cluster would not have the same core.
            _identify(connection, now=identify)
        context_for(OWN_CLUSTER)  # Now, while this thread has the database.
        support_dates = recent_table()
        source = source or clients.source(connection, parallel=parallel)
        source = CoreSource(source) if core_only else source
        db.release()
        source.check_reachable()
        found = observe_clusters(
            ObserveRequest(
                source=source,
                now=began,
                name=connection.name,
                context_for=context_for,
                only=only,
                blobs=blobs,
                support_dates=support_dates,
            )
        )
    except db.OUTAGES:
        raise
    except Exception as error:
        if not isinstance(error, UpgateError):
            logger.exception("Reading %s crashed", connection)
            error = UpgateError("Reading this cluster crashed, which is a fault in Upgate. See the server's log.")
        record_error(connection, error, began, only)
        raise error from None
    return Observation(connection, began, began_monotonic, found, rows)


def record_error(connection: Connection, error: UpgateError, began: datetime, only: str | None = None) -> None:
    if error.code != connection.error_code:
        logger.warning("%s cannot be read. %s", connection, error.message)
    observations.record_health(connection, began, error.message, error.code)
    observations.record_failure(Q(connection=connection) & (Q() if only is None else Q(key=only)), error.message, began)


@prepared.select
def _clusters_of(connection: int) -> QuerySet[Cluster]:
    return Cluster.objects.filter(connection=connection, archived_at=None)


def _identify(connection: Connection, *, now: bool) -> None:
    """Check which cluster answers: every few minutes, and whenever it may have changed."""
    key = connection.pk, connection.sealed_credentials
    with _identified_lock:
        is_recent = key in _identified
    if now or connection.failures or not is_recent:
        identity.identify(connection)
        with _identified_lock:
            _identified[key] = True
    connection.check_identity()
