"""Pre-flight of a registered cluster: a fresh read under its policy, of which nothing is stored."""

from dataclasses import replace

from dashboard.clusters import clients
from dashboard.clusters.context import load_context
from dashboard.db import clock
from dashboard.models import Cluster
from dashboard.queries.catalog import catalog_for
from dashboard.storage import snapshots
from upgate.engine import preflight, readiness
from upgate.plugins.observation import ClusterContext, ObserveRequest
from upgate.plugins.plan import PlanRequest


def check(cluster: Cluster, wanted: PlanRequest) -> preflight.Report:
    return preflight.run(_request(cluster, parallel=True), snapshots.current(cluster), wanted, catalog_for(cluster))


def check_readiness(cluster: Cluster) -> readiness.Check:
    snapshot, catalog = snapshots.current(cluster), catalog_for(cluster)
    return readiness.check(_request(cluster, parallel=False), snapshot, catalog)  # One TLS handshake is cheaper.


def _request(cluster: Cluster, *, parallel: bool) -> ObserveRequest:
    cluster_context = replace(load_context(cluster), silenced=None)
    return ObserveRequest(
        source=clients.source(cluster.connection, parallel=parallel),
        now=clock.now(),
        name=cluster.connection.name,
        context_for=lambda key: cluster_context if key == cluster.key else ClusterContext(),
    )
