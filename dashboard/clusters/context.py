"""Loads what a read of a cluster needs from the database: its last snapshot, its policy and its remaining steps."""

from django.db.models import QuerySet

from dashboard import db
from dashboard.clusters import clients
from dashboard.db import prepared
from dashboard.models import Cluster, Step
from dashboard.queries.policies import policy_for
from dashboard.queries.silences import silenced_alerts
from dashboard.storage import snapshots
from upgate.errors import UpgateError
from upgate.extensions.alerts.evidence import Alerts
from upgate.git.forges.base import RequestState
from upgate.kube.live import LiveSource
from upgate.plugins.observation import ClusterContext
from upgate.snapshots.model import Finding, Level

_IDENTITY_UNKNOWN = Finding(
    id="identity-unknown",
    level=Level.WARNING,
    message="Upgate knows this cluster only by its address, and cannot tell if it is connected twice or swapped. "
    "Let its role get the namespace kube-system.",
)


def load_context(cluster: Cluster, source: LiveSource | None = None) -> ClusterContext:
    """Return a cluster's context. `source` is its management cluster's, through whose watches its guest is read."""
    guest, guest_error = None, ""
    try:
        guest = clients.guest_source(cluster)
    except UpgateError as error:
        guest_error = error.message
    steps = _steps_to_come(cluster.pk) if cluster.step_id else []  # It has one whenever a plan is open.
    overdue = [step for step in steps if not step.outcome and step.history.overdue]
    findings = [step.history.finding(str(step), step.waiting_for) for step in overdue]
    policy, previous = policy_for(cluster), snapshots.current(cluster)
    alerts = previous.find(Alerts)
    cluster_context = ClusterContext(
        previous=previous,
        policy=policy,
        steps=[step.spec for step in steps],
        findings=findings if cluster.connection.identity else [*findings, _IDENTITY_UNKNOWN],
        started=bool(steps and steps[0].started_at and not _awaits_merge(steps[0])),
        starting=cluster.has_pending_writes or cluster.next_call_at is not None,
        silenced=silenced_alerts(cluster, policy) if steps and alerts and alerts.firing else [],
        guest=source.with_guest(guest) if source and guest else guest,
        guest_error=guest_error,
    )
    db.release()  # The read goes on to wait for the cluster.
    return cluster_context


def _awaits_merge(step: Step) -> bool:
    if not step.spec.through_git:
        return False
    return step.pull_requests.filter(state=RequestState.OPEN, repository__isnull=False).exists()


@prepared.select
def _steps_to_come(cluster_id: int) -> QuerySet[Step]:
    steps = Step.objects.filter(upgrade__cluster=cluster_id, upgrade__outcome="", converged_at=None)
    return steps.filter(outcome__in=["", "failed"])
