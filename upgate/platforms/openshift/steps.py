"""The actions of each OpenShift step: the writes that start and hold it, and the conditions for `done`."""

from dataclasses import dataclass

from msgspec.structs import replace

from upgate import versions
from upgate.kube.objects import reference
from upgate.kube.writes import Write
from upgate.platforms.openshift import writes
from upgate.platforms.openshift.activity import withdrawal_obstacle
from upgate.platforms.openshift.coverage import has_step, left_behind
from upgate.platforms.openshift.facts import CLUSTER_VERSION_OBJECT, OpenShiftFacts
from upgate.platforms.openshift.rolling import has_arrived, is_moving, is_outdated, started_by, worker_pools
from upgate.plugins.plan import Mode, StepKind
from upgate.plugins.step import StepActions, StepContext
from upgate.snapshots.model import Assessment, Node, Phase, Pool, Role
from upgate.text import count, join_first, one_line


def actions(context: StepContext) -> StepActions:
    facts, step = context.snapshot.section(OpenShiftFacts), context.step
    if step.kind is StepKind.CONTROL_PLANE:
        return _control_plane(context, facts)
    if step.kind is StepKind.POOL:
        return _pool(context, facts)
    if "channel" in step.params:
        return _channel(context, facts)
    return _pause_workers(context, facts)


def _pause_workers(context: StepContext, facts: OpenShiftFacts) -> StepActions:
    start = [writes.pause(pool.name, facts) for pool in _pools_to_pause(context)]
    return StepActions(
        start=start,
        done=all(write.confirmed for write in start),
        waiting_for="The machine-config controller to confirm each pause.",
    )


def _pools_to_pause(context: StepContext) -> list[Pool]:
    """Return the worker pools, without any empty one that no step would unpause again."""
    return [pool for pool in worker_pools(context.snapshot) if pool.total or has_step(pool, context)]


def _channel(context: StepContext, facts: OpenShiftFacts) -> StepActions:
    """Return the actions of a channel change, which is done once the operator offers the next hop from it.

    The operator's observedGeneration also confirms the change, but only minutes later.
    """
    channel = context.step.params["channel"]
    hops = (each.to_version for each in context.later_steps if each.kind is StepKind.CONTROL_PLANE)
    offer = facts.updates.get(next(hops, None) or "")
    offered = offer is not None and (channel in offer.channels or not offer.channels)
    write = writes.set_channel(channel, facts, seen=facts.acknowledged or offered)
    return StepActions(
        start=[write], done=write.confirmed, waiting_for="The cluster-version operator to read the new channel."
    )


def _control_plane(context: StepContext, facts: OpenShiftFacts) -> StepActions:
    step, plane = context.step, context.snapshot.control_plane
    target = step.to_version or ""
    accepted = facts.accepted(target)

    start = [_pause_ahead(pool, context, facts) for pool in _pools_to_pause(context)]
    if context.plan.mode == Mode.DRIVE:
        start.append(writes.request(target, step.params.get("image", ""), facts))

    stoppable = _can_withdraw(context, facts)
    stop = [_withdraw(context, facts)] if stoppable else []
    if accepted:
        stop += _pause_unplanned_pools(context, facts)

    converged = _control_plane_converged(context, facts)
    uncovered = left_behind(context) if converged else {}
    return StepActions(
        start=start,
        stop=stop,
        done=converged and not uncovered,
        under_way=accepted or facts.requested_version == target,
        in_flight=_control_plane_in_flight(context, facts),
        waiting_for=_waits_for_uncovered(uncovered) if uncovered else _control_plane_waits_for(context, facts),
        updated=plane.updated if accepted else 0,
        total=plane.total,
        stoppable=stoppable,
        hold_effect=_control_plane_hold_effect(context, facts),
    )


def _waits_for_uncovered(uncovered: dict[str, str]) -> str:
    return f"Outdated nodes outside this step. {' '.join(uncovered.values())}"


def _pause_unplanned_pools(context: StepContext, facts: OpenShiftFacts) -> list[Write]:
    """Return pauses for the outdated worker pools that have no step. Under a hold, the others' steps pause them."""
    snapshot = context.snapshot
    unplanned = (pool for pool in worker_pools(snapshot) if not has_step(pool, context))
    return [writes.pause(pool.name, facts) for pool in unplanned if is_outdated(pool, snapshot, facts)]


def _control_plane_in_flight(context: StepContext, facts: OpenShiftFacts) -> list[str]:
    """Return what is updating on the control plane, whoever started it, unless it is an earlier step's update."""
    snapshot = context.snapshot
    earlier = (each for each in context.plan.steps[: context.position] if each.kind is StepKind.CONTROL_PLANE)
    if not facts.finished and any(each.to_version == facts.desired_version for each in earlier):
        return []
    masters = (pool for pool in snapshot.pools if pool.role is Role.CONTROL_PLANE)
    moving = [reference("Node", node.name) for pool in masters for node in started_by(pool, snapshot, facts)]
    return moving if facts.finished else [f"{CLUSTER_VERSION_OBJECT} (updating to {facts.desired_version})", *moving]


def _pause_ahead(pool: Pool, context: StepContext, facts: OpenShiftFacts) -> Write:
    """Return the pause that precedes a control-plane update. Once the update is accepted, it counts as confirmed.

    From then on the pause belongs to the pool's own step. The exception is gate mode, where another system can set
    the version first: pools get their configs last, so a late pause is still sent until then.
    """
    write, target = writes.pause(pool.name, facts), context.step.to_version
    rendered = versions.at_least(facts.pool(pool.name).target_version, target)
    still_in_time = context.plan.mode == Mode.GATE and not rendered and has_step(pool, context)
    if facts.accepted(target) and not still_in_time:
        return replace(write, applied=True, confirmed=True)
    return write


def _withdraw(context: StepContext, facts: OpenShiftFacts) -> Write:
    """Return the write that withdraws the request. It is confirmed once the operator cannot be working on it."""
    never_requested = context.started_at is None and not facts.withdrawing
    seen = facts.acknowledged or facts.request_dropped or never_requested
    return writes.withdraw(context.step.to_version or "", facts, seen=seen)


def _can_withdraw(context: StepContext, facts: OpenShiftFacts) -> bool:
    """True if a hold stops this step, by withdrawing its request or by keeping it from being sent."""
    target = context.step.to_version
    if facts.requested_version == target and withdrawal_obstacle(context.snapshot, facts):
        return False
    if facts.accepted(target):
        return False
    return context.plan.mode != Mode.GATE


def _control_plane_hold_effect(context: StepContext, facts: OpenShiftFacts) -> str:
    snapshot, target = context.snapshot, context.step.to_version
    if _can_withdraw(context, facts):
        return "Until the cluster accepts the update, a hold withdraws the request. After that it runs to its end."
    later_steps = "A hold keeps every later step from starting."
    if facts.requested_version == target and (obstacle := withdrawal_obstacle(snapshot, facts)):
        return f"A hold cannot withdraw this request: {obstacle.explain(snapshot)}. {later_steps}"
    if facts.accepted(target):
        return f"An accepted update cannot be stopped. {later_steps}"
    return f"A hold cannot withdraw another system's request. {later_steps}"


def _control_plane_converged(context: StepContext, facts: OpenShiftFacts) -> bool:
    """True if the update to the step's version has completed, and every control-plane node has finished it."""
    target = context.step.to_version
    masters = [node for pool in context.snapshot.pools if pool.role is Role.CONTROL_PLANE for node in pool.nodes]
    if not masters or not versions.at_least(facts.completed_version, target):
        return False
    if target == facts.desired_version:  # A migration keeps the version, so only the configs tell.
        return not facts.migrating and all(has_arrived(node, target) for node in masters)
    return all(versions.at_least(node.version, target) and not is_moving(node, facts) for node in masters)


def _control_plane_waits_for(context: StepContext, facts: OpenShiftFacts) -> str:
    target = context.step.to_version
    if refusal := facts.refusal:
        reason = one_line(refusal.message, 400)
        return f"The cluster to accept the update, which it has refused ({refusal.reason}): {reason}"
    if facts.requested_version == target:
        return f"The cluster to accept {target}."
    if facts.accepted(target):
        updating = [each.name for each in context.snapshot.control_plane.components if each.phase is Phase.UPDATING]
        return f"Operators to update: {join_first(updating)}." if updating else "The control plane to finish updating."
    if context.plan.mode == Mode.GATE:
        return f"Another system to request {target}."
    return f"The cluster to accept {target}."


@dataclass(frozen=True, kw_only=True)
class _PoolProgress:
    remaining: int
    outdated: bool
    moving: list[Node]

    @property
    def converged(self) -> bool:
        return not (self.remaining or self.outdated or self.moving)


def _pool(context: StepContext, facts: OpenShiftFacts) -> StepActions:
    snapshot, pool, target = context.snapshot, context.pool, context.step.to_version
    arrived = sum(has_arrived(node, target) for node in pool.nodes)
    progress = _PoolProgress(
        remaining=pool.total - arrived,
        outdated=is_outdated(pool, snapshot, facts),
        moving=started_by(pool, snapshot, facts),
    )
    uncovered = left_behind(context) if progress.converged else {}
    owns_rollout = _owns_rollout(context)
    pause = [writes.pause(pool.name, facts)] if pool.role is Role.WORKER else []
    return StepActions(
        start=[writes.unpause(pool, target, facts, _pool_binds(context, facts))],
        stop=pause,
        cleanup=pause if _must_pause_again(context) else [],
        done=progress.converged and not uncovered and _pause_is_lifted(context, facts),
        under_way=owns_rollout and progress.outdated and not facts.pool(pool.name).paused,
        in_flight=_pool_in_flight(context, progress) if owns_rollout else [],
        waiting_for=_waits_for_uncovered(uncovered) if uncovered else _pool_waits_for(pool, facts, progress),
        updated=0 if _awaits_config(context) else arrived,
        total=pool.total,
        stoppable=bool(pause),
        hold_effect=_pool_hold_effect(pool),
    )


def _owns_rollout(context: StepContext) -> bool:
    """True if the pool's earlier steps have ended or reached their versions, so what it does now is this step's."""
    pool = context.pool
    if context.has_turn or not pool.total:  # A skipped step leaves the pool short of its version.
        return True
    earlier = (each for each in context.plan.steps[: context.position] if each.pool == pool.name)
    return all(versions.at_least(pool.version, each.to_version) for each in earlier)


def _must_pause_again(context: StepContext) -> bool:
    """True if another system can set the next version at any time, so the pause cannot wait for an approval."""
    hop_follows = any(each.kind is StepKind.CONTROL_PLANE for each in context.later_steps)
    return hop_follows and context.plan.mode == Mode.GATE


def _pool_in_flight(context: StepContext, progress: _PoolProgress) -> list[str]:
    """Return what keeps a hold on this pool from reading `held`."""
    in_flight = [reference("Node", node.name) for node in progress.moving]
    if progress.outdated and context.started_at:
        in_flight += _stopped_only_by_another(context.pool)
    return in_flight


def _stopped_only_by_another(pool: Pool) -> list[str]:
    """Describe a rollout that only someone else's pause stops. Upgate cannot add its own: a pool has one pause."""
    return [
        f"the rollout of {pool.object} (only a pause by {pause.by or 'someone else'} stops it, "
        "which they can lift at any time; Upgate then sets its own)"
        for pause in pool.pauses
        if not pause.ours
    ]


def _has_its_old_config(context: StepContext) -> bool:
    params = context.step.params
    return "from_config" in params and params["from_config"] == context.pool.target_config


def _awaits_config(context: StepContext) -> bool:
    pool = context.pool
    return _has_its_old_config(context) and context.started_at is None and pool.updated == pool.total


def _pause_is_lifted(context: StepContext, facts: OpenShiftFacts) -> bool:
    """True if no pause is left that this step has to lift before it is done."""
    state = facts.pool(context.pool.name)
    lifted = not state.paused and state.acknowledged
    if _has_its_old_config(context):  # With nothing to roll, lifting the pause is all there is to do.
        return lifted and context.started_at is not None
    if context.step.params.get("release"):
        return lifted
    return not any(pause.ours for pause in context.pool.pauses)


def _pool_binds(context: StepContext, facts: OpenShiftFacts) -> dict[str, str]:
    """Return the version, config and image that an approval is bound to.

    What is not yet rendered is left out. Until then, the pool's custom MachineConfigs stand for its config.
    """
    pool, target = context.pool, context.step.to_version
    state = facts.pool(pool.name)
    binds = {"version": versions.highest([target, facts.desired_version])}
    rendered = versions.at_least(state.target_version, target) if target else not _awaits_config(context)
    if rendered and state.layer:
        binds |= {"config": f"{pool.target_config} (layered)", "build": state.layer.build, "image": state.layer.image}
    elif rendered:
        binds |= {"config": pool.target_config}
    if target and state.custom_configs is not None:
        binds["set of custom MachineConfigs"] = ", ".join(state.custom_configs) or "none"
    return {name: value for name, value in binds.items() if value}


def _pool_waits_for(pool: Pool, facts: OpenShiftFacts, progress: _PoolProgress) -> str:
    layer = facts.pool(pool.name).layer
    if stuck := [node.name for node in pool.nodes if node.assessment is Assessment.DEGRADED]:
        return f"Degraded nodes to recover: {join_first(stuck)}."
    if progress.moving:
        return f"Nodes to finish: {join_first(f'{node.name} ({node.phase})' for node in progress.moving)}."
    if layer and not layer.image:
        return f"The OS image of pool {pool.name} to be built."
    if progress.remaining:
        return f"{count(progress.remaining, 'node')} to start updating."
    return f"The machine-config controller to report pool {pool.name} as updated."


def _pool_hold_effect(pool: Pool) -> str:
    if pool.role is not Role.WORKER:
        return "A control-plane pool must not be paused, so a hold cannot stop it."
    effect = (
        "A hold pauses the pool: no further node starts. A node that has started still drains and reboots. "
        "Waiting nodes keep a PreferNoSchedule taint."
    )
    if theirs := next((pause for pause in pool.pauses if not pause.ours), None):
        who = theirs.by or "someone else"
        return f"{effect} The pool is paused by {who}. If they unpause it, a node can start before Upgate pauses it."
    return effect
