"""Pre-flight of a registered cluster: a fresh read under its policy, of which nothing is stored."""

from dashboard import clients, clock, snapshots
from dashboard.briefs import brief_for
from dashboard.models import Cluster
from upgate import preflight
from upgate.look import Brief, Look
from upgate.plan import PlanRequest


def check(cluster: Cluster, target: str, via: list[str]) -> preflight.Report:
    brief = brief_for(cluster)
    look = Look(
        source=clients.source(cluster.connection),
        now=clock.now(),
        name=cluster.connection.name,
        brief=lambda key: brief if key == cluster.key else Brief(),
    )
    return preflight.run(look, snapshots.current(cluster), PlanRequest(target_version=target, via=via))
