"""Reads the decisions on one upgrade or cluster, and the writes that were sent for them."""

from datetime import datetime
from typing import TypeVar

from django.db.models import Q, QuerySet

from dashboard.db import prepared
from dashboard.models import Approval, Cluster, Emergency, Hold, Operation, Step, Upgrade, Waiver
from upgate.engine import reverted_stops
from upgate.engine.step_status import Purpose
from upgate.plugins.activity import Activity
from upgate.snapshots.model import Snapshot

R = TypeVar("R", Approval, Waiver, Operation)


def steps_of(upgrade: Upgrade) -> list[Step]:
    return prepared.related(_steps(upgrade.pk), upgrade=upgrade)


def by_step(
    upgrade: Upgrade, steps: list[Step]
) -> tuple[dict[int, list[Approval]], dict[int, list[Waiver]], dict[int, list[Operation]]]:
    return (
        _group(_approvals(upgrade.pk), steps),
        _group(_waivers(upgrade.pk), steps),
        _group(_operations(upgrade.pk), steps),
    )


def holds_on(upgrade: Upgrade) -> list[Hold]:
    if upgrade.member is None:
        return _holds(upgrade.cluster.identity, upgrade.pk, None, None, None)
    wave = upgrade.member.wave
    return _holds(upgrade.cluster.identity, upgrade.pk, wave.rollout_id, wave.pk, wave.position)


def holds_on_cluster(cluster: Cluster) -> list[Hold]:
    return _holds(cluster.identity, None, None, None, None)


def unconfirmed_operations(cluster: Cluster, now: datetime) -> list[Operation]:
    return _unconfirmed(cluster.pk, cluster.observed_at, now)


def reverted(cluster: Cluster, snapshot: Snapshot, now: datetime) -> list[Activity]:
    """Return the objects whose stop Upgate keeps having to send again."""
    recent = _landed_patches(cluster.pk, now - reverted_stops.LOOKBACK, now)
    landed = (reverted_stops.LandedWrite(Purpose(each.purpose), each.write, each.claimed_at) for each in recent)
    return reverted_stops.reverted_stops(landed, snapshot.owner, now)


def emergency_ends(cluster: Cluster, now: datetime) -> datetime | None:
    return max((each.expires_at for each in _emergencies(cluster.pk, now)), default=None)


def unsettled_upgrades(cluster: Cluster) -> list[Upgrade]:
    """Return the cluster's open upgrade, and those that have ended but still have something to send."""
    return prepared.related(_unsettled(cluster.pk), cluster=cluster)


def _group(rows: list[R], steps: list[Step]) -> dict[int, list[R]]:
    return {step.pk: prepared.related([row for row in rows if row.step_id == step.pk], step=step) for step in steps}


@prepared.select
def _unsettled(cluster: int) -> QuerySet[Upgrade]:
    return Upgrade.objects.filter(cluster=cluster, settled=False).order_by("id")


@prepared.select
def _steps(upgrade: int) -> QuerySet[Step]:
    return Step.objects.filter(upgrade=upgrade, dropped=False)


@prepared.select
def _approvals(upgrade: int) -> QuerySet[Approval]:
    return Approval.objects.filter(step__upgrade=upgrade).order_by("id")


@prepared.select
def _waivers(upgrade: int) -> QuerySet[Waiver]:
    return Waiver.objects.filter(step__upgrade=upgrade).order_by("id")


@prepared.select
def _operations(upgrade: int) -> QuerySet[Operation]:
    return Operation.objects.filter(step__upgrade=upgrade).order_by("id")


@prepared.select
def _unconfirmed(cluster: int, observed_at: datetime, now: datetime) -> QuerySet[Operation]:
    just_landed = Q(state=Operation.State.LANDED, finished_at__gte=observed_at, finished_at__lte=now)
    return Operation.objects.filter(Q(state=Operation.State.SENDING) | just_landed, cluster=cluster, call="")


@prepared.select
def _landed_patches(cluster: int, since: datetime, until: datetime) -> QuerySet[Operation]:
    patches = Operation.objects.filter(cluster=cluster, state=Operation.State.LANDED, call="")
    return patches.filter(claimed_at__gte=since, claimed_at__lte=until).order_by("id")


@prepared.select
def _emergencies(cluster: int, now: datetime) -> QuerySet[Emergency]:
    return Emergency.objects.filter(cluster=cluster, expires_at__gt=now).only("expires_at")


@prepared.select
def _holds(
    identity: str, upgrade: int | None, rollout: int | None, wave: int | None, position: int | None
) -> QuerySet[Hold]:
    on_cluster = Q(scope=Hold.Scope.FLEET) | Q(scope=Hold.Scope.CLUSTER, cluster__identity=identity)
    soaked_before_it = Q(wave__position__lt=position, wave__soaked_at__isnull=False)
    in_rollout = Q(rollout=rollout) & (Q(scope=Hold.Scope.ROLLOUT) | Q(wave=wave) | soaked_before_it)
    return Hold.objects.filter(on_cluster | Q(step__upgrade=upgrade) | in_rollout, released_at=None).order_by("id")
