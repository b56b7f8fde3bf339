"""`pausedUntil`, on either kind. The field has no owner, so Upgate records what it replaces, and puts that back."""

from datetime import datetime

from msgspec.structs import replace

from upgate.kube.objects import ManagedMetadata
from upgate.kube.writes import Json, Target, Write
from upgate.platforms import pauses
from upgate.platforms.hypershift.facts import ClusterFacts, PoolFacts, Releasable
from upgate.platforms.hypershift.objects import HOSTED_CLUSTERS, NODE_POOLS, pause_end, paused_at
from upgate.snapshot import Pause, PauseKind, Snapshot

COVERED = "upgate.io/paused-until-before"

_CLUSTER_EFFECT = (
    "The control plane is not reconciled, nothing is mirrored to the guest, and no pool gains or loses a machine. "
    "An accepted update and a started in-place rollout carry on."
)
_REPLACE_EFFECT = "No further machine is replaced, and the pool does not scale. Machines that have started finish."
_IN_PLACE_EFFECT = "No new rollout starts, and the pool does not scale. A started in-place rollout cannot be stopped."


def observe(item: Releasable, metadata: ManagedMetadata, previous: Snapshot | None, now: datetime) -> list[Pause]:
    """Fills in the item's facts about pauses, and returns those that stand."""
    item.paused = paused_at(item.paused_until, now)
    if not item.paused:
        return []
    in_place = isinstance(item, PoolFacts) and item.in_place
    effect = _CLUSTER_EFFECT if isinstance(item, ClusterFacts) else _IN_PLACE_EFFECT if in_place else _REPLACE_EFFECT
    field = ("spec", "pausedUntil")
    pause = pauses.describe(_kind(item), item.object, metadata, field, effect=effect, previous=previous, now=now)
    item.paused_by_us = pause.ours
    if not pause.ours:
        return [_timed(pause, item.paused_until)]
    item.covered_value = metadata.annotations.get(COVERED)
    item.covers_pause = paused_at(item.covered_value, now)
    theirs = [_timed(replace(pause, ours=False, by="", since=None), item.covered_value)] if item.covers_pause else []
    return [pause, *theirs]


def target(item: Releasable) -> Target:
    return Target.of(HOSTED_CLUSTERS if isinstance(item, ClusterFacts) else NODE_POOLS, item.name, item.namespace)


def pause(item: Releasable) -> Write:
    # Someone's timed pause would end by itself, in the middle of our hold.
    applied = item.paused and pause_end(item.paused_until) is None
    return Write(
        key=f"pause:{item.kind}/{item.name}",
        summary=f"Pause {item.kind} {item.name}",
        target=target(item),
        patch={
            "metadata": {"annotations": {pauses.mark(_kind(item)): "true", COVERED: item.paused_until}},
            "spec": {"pausedUntil": "true"},
        },
        expect={"/spec/pausedUntil": item.paused_until},
        applied=applied,
        confirmed=applied and (item.pause_confirmed if isinstance(item, PoolFacts) else item.pause_acknowledged),
    )


def go(item: Releasable, summary: str, *, image: str | None = None, has_image: bool = True) -> Write:
    """One patch that sets the release image, if one is given, and lifts the pause, if one stands."""
    spec: Json = {"release": {"image": image}} if image and not has_image else {}
    if item.paused:
        spec["pausedUntil"] = None if item.covers_pause else item.covered_value
    applied = has_image and not item.paused
    return Write(
        key=f"go:{item.kind}/{item.name}",
        summary=summary,
        target=target(item),
        patch={"metadata": {"annotations": {pauses.mark(_kind(item)): None, COVERED: None}}, "spec": spec},
        expect={"/spec/pausedUntil": item.paused_until, "/spec/release/image": item.image},
        applied=applied,
        confirmed=applied and item.fresh("ReconciliationActive") is not None,
    )


def left_paused(item: Releasable) -> str:
    """Releasing a hold lifts no pause: a Secret or ConfigMap edited under it leaves no trace, and would then roll."""
    if not item.paused_by_us:
        return ""
    cost = "its control plane is not reconciled, and no pool gains or loses a machine"
    return (
        f"Upgate's pause stays on {item.kind} {item.name} until this step is approved, because lifting it could start "
        f"a change that nobody approved. Meanwhile {cost if isinstance(item, ClusterFacts) else 'it does not scale'}. "
        "To lift it without this step, cancel the plan and choose “Lift the pause” on the cluster's page."
    )


def _kind(item: Releasable) -> PauseKind:
    return PauseKind.CLUSTER if isinstance(item, ClusterFacts) else PauseKind.PAUSED_UNTIL


def _timed(pause: Pause, value: str | None) -> Pause:
    return replace(pause, effect=f"{pause.effect} It ends by itself at {value}.") if pause_end(value) else pause
