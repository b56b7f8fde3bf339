"""What keeps an upgrade's steps from starting even once they are approved: other upgrades, windows and slots."""

from django.db.models import Q, QuerySet

from dashboard.db import prepared
from dashboard.models import Upgrade
from upgate.engine.step_status import Waiting, WaitReason
from upgate.engine.upgrade_inputs import StoredStep


def start_delay(upgrade: Upgrade, steps: list[StoredStep], closed: str, *, emergency: bool) -> Waiting | None:
    """Return the first reason why no step may start now. `closed` says why the calendar is closed, if it is.

    No reason names another cluster: it is stored, and shown to users whose scope covers only this one.
    """
    cluster = upgrade.cluster
    others = _other_unsettled(cluster.identity, upgrade.pk)
    if any(other.cluster_id == cluster.pk and other.pk < upgrade.pk for other in others):
        return Waiting(WaitReason.OTHER_UPGRADE, "The plan before this one to finish stopping.")

    approved = any(step.approval and not step.outcome for step in steps)
    if approved and any(other.cluster_id != cluster.pk for other in others):
        why = "this cluster is connected more than once"
        return Waiting(WaitReason.OTHER_UPGRADE, f"The plan on its other connection to be cancelled: {why}.")

    if closed and not emergency:
        return Waiting(WaitReason.WINDOW, closed)

    about_to_begin = any(step.approval for step in steps) and not any(step.started_at for step in steps)
    if about_to_begin and not emergency and _host_or_guest_is_upgrading(upgrade):
        other = "a cluster that it hosts" if cluster.hosts_itself else "its management cluster"
        why = "a management cluster and those that it hosts are not upgraded together"
        return Waiting(WaitReason.OTHER_UPGRADE, f"The upgrade of {other} to end: {why}.")

    if upgrade.member and not upgrade.member.placed:
        return Waiting(WaitReason.SLOT, "Its turn in the rollout.")
    return None


@prepared.select
def _other_unsettled(identity: str, upgrade: int) -> QuerySet[Upgrade]:
    same_cluster = Upgrade.objects.filter(cluster__identity=identity, cluster__archived_at=None)
    return same_cluster.filter(settled=False).exclude(pk=upgrade).only("cluster")


def _host_or_guest_is_upgrading(upgrade: Upgrade) -> bool:
    """Say whether the cluster's management cluster, or one that it hosts, is upgrading, and either is in a rollout."""
    cluster = upgrade.cluster
    begun = Upgrade.objects.filter(
        cluster__connection=cluster.connection_id, settled=False, steps__started_at__isnull=False
    )
    is_host = Q(cluster__key="") | Q(cluster__self_managed=True)
    related = begun.exclude(is_host) if cluster.hosts_itself else begun.filter(is_host)
    if not upgrade.member_id:
        related = related.exclude(member=None)
    return related.exists()
