"""The writes that start and hold each OpenShift step, and how to tell that it is done."""

from msgspec.structs import replace

from upgate import versions
from upgate.kube.objects import reference
from upgate.kube.writes import Target, Write
from upgate.plan import Mode, StepKind
from upgate.platforms import pauses
from upgate.platforms.ocp.objects import CLUSTER_VERSION
from upgate.platforms.openshift.facts import Facts
from upgate.platforms.openshift.objects import POOLS
from upgate.platforms.openshift.planning import rolling_pools
from upgate.script import Script, Situation
from upgate.snapshot import Assessment, PauseKind, Phase, Role
from upgate.words import count, one_line, some

_VERSION = Target.of(CLUSTER_VERSION, "version")
_MARK = pauses.mark(PauseKind.SPEC_PAUSED)


def script(situation: Situation) -> Script:
    facts, step = situation.snapshot.section(Facts), situation.step
    if step.kind is StepKind.CONTROL_PLANE:
        return _control_plane(situation, facts)
    if step.kind is StepKind.POOL:
        return _pool(situation, facts)
    if "channel" in step.params:
        return _channel(step.params["channel"], facts)
    writes = [_pause(pool.name, facts) for pool in rolling_pools(situation.snapshot)]
    return Script(
        start=writes,
        done=all(write.confirmed for write in writes),
        waiting_for="The machine-config controller to confirm each pause.",
    )


def _channel(channel: str, facts: Facts) -> Script:
    applied = facts.channel == channel
    write = Write(
        key="channel",
        summary=f"Set the update channel to {channel}",
        target=_VERSION,
        patch={"spec": {"channel": channel}},
        expect={"/spec/channel": facts.channel},
        applied=applied,
        confirmed=applied and facts.acknowledged,
    )
    return Script(start=[write], done=write.confirmed, waiting_for="The cluster-version operator to see the channel.")


def _control_plane(situation: Situation, facts: Facts) -> Script:
    snapshot, target = situation.snapshot, situation.step.to_version or ""
    plane = snapshot.control_plane
    accepted, requested = facts.accepted(target), facts.requested_version == target
    driving = situation.plan.mode is Mode.DRIVE
    masters = [node for pool in snapshot.pools if pool.role is Role.CONTROL_PLANE for node in pool.nodes]

    start = [_pause(pool.name, facts) for pool in rolling_pools(snapshot)]
    if accepted:  # From here on each pool's pause belongs to its own step.
        start = [replace(write, applied=True, confirmed=True) for write in start]
    if driving:
        start.append(_request(situation, facts, applied=accepted or requested, confirmed=accepted))

    if refusal := facts.refusal:
        waiting_for = f"Requested, refused ({refusal.reason}): {one_line(refusal.message, 400)}"
    elif accepted:
        updating = [each.name for each in plane.components if each.phase is Phase.UPDATING]
        waiting_for = f"Operators to update: {some(updating)}." if updating else "The control plane to converge."
    else:
        waiting_for = f"The cluster to accept {target}." if driving else f"Another system to request {target}."

    if accepted:
        hold_effect = "An accepted update cannot be stopped. A hold keeps every later step from starting."
    elif driving:
        hold_effect = (
            "Until the cluster accepts the update, a hold withdraws the request. After that it runs to its end."
        )
    else:
        hold_effect = "A hold cannot withdraw another system's request. It keeps every later step from starting."

    return Script(
        start=start,
        stop=[_withdraw(target, facts)] if driving and not accepted else [],
        done=versions.at_least(facts.completed_version, target)
        and bool(masters)
        and all(versions.at_least(node.version, target) and not node.phase.in_flight for node in masters),
        under_way=accepted or requested,
        waiting_for=waiting_for,
        updated=plane.updated if accepted else 0,
        total=plane.total,
        stoppable=driving and not accepted,
        hold_effect=hold_effect,
    )


def _request(situation: Situation, facts: Facts, *, applied: bool, confirmed: bool) -> Write:
    target, given = situation.step.to_version or "", situation.step.params.get("image")
    offer = facts.updates.get(target)
    # All four keys, or an earlier request's image or `force` would survive the merge.
    update = {"architecture": "", "version": target, "image": given or (offer.image if offer else ""), "force": False}
    return Write(
        key="request",
        summary=f"Request the update to {target}" + (f", from {given}" if given else ""),
        target=_VERSION,
        patch={"spec": {"desiredUpdate": update}},
        expect={"/status/desired/version": facts.desired_version, "/spec/desiredUpdate/version": facts.spec_version},
        applied=applied,
        confirmed=confirmed,
        waits=True,
    )


def _withdraw(target: str, facts: Facts) -> Write:
    standing = facts.requested_version == target
    by_image = standing and not facts.spec_version
    ours = {"/spec/desiredUpdate/image": facts.spec_image} if by_image else {"/spec/desiredUpdate/version": target}
    return Write(
        key="withdraw",
        summary=f"Withdraw the request for {target}",
        target=_VERSION,
        patch={"spec": {"desiredUpdate": None}},
        expect=ours | {"/status/desired/version": facts.desired_version},
        applied=not standing,
        confirmed=not standing and facts.acknowledged,
    )


def _pool(situation: Situation, facts: Facts) -> Script:
    pool, step = situation.pool, situation.step
    state = facts.pool(pool.name)
    target = step.to_version
    arrived = [
        node
        for node in pool.nodes
        if node.phase is Phase.UPDATED and (not target or versions.at_least(node.version, target))
    ]
    unchanged = "from_config" in step.params and step.params["from_config"] == pool.target_config
    if unchanged or step.params.get("release"):  # With nothing to roll, lifting the pause is all there is to do.
        settled = not state.paused and state.acknowledged and (situation.started_at is not None or not unchanged)
    else:
        settled = not any(pause.ours for pause in pool.pauses)
    # A pool can have several steps, and what it is doing now belongs to the first that it has not finished.
    earlier = [each for each in situation.plan.steps[: situation.position] if each.pool == pool.name]
    mine = all(versions.at_least(pool.version, each.to_version) for each in earlier)
    stuck = [node.name for node in pool.nodes if node.assessment is Assessment.DEGRADED]
    moving = [f"{node.name} ({node.phase})" for node in pool.in_flight]

    return Script(
        start=[
            Write(
                key="unpause",
                summary=f"Unpause pool {pool.name}, which rolls its nodes to {target or pool.target_config}",
                target=Target.of(POOLS, pool.name),
                patch={"metadata": {"annotations": {_MARK: None}}, "spec": {"paused": False}},
                expect={"/spec/paused": True, "/spec/configuration/name": pool.target_config},
                applied=not state.paused,
                confirmed=not state.paused and state.acknowledged,
            )
        ],
        stop=[_pause(pool.name, facts)] if pool.role is Role.WORKER else [],
        done=len(arrived) == pool.total and settled,
        under_way=mine and not state.paused and pool.updated < pool.total,
        in_flight=[reference("Node", node.name) for node in pool.in_flight] if mine else [],
        waiting_for=f"Degraded nodes: {some(stuck)}."
        if stuck
        else f"Nodes to finish: {some(moving)}."
        if moving
        else f"{count(pool.total - len(arrived), 'node')} to start.",
        updated=0 if unchanged else len(arrived),
        total=pool.total,
        stoppable=pool.role is Role.WORKER,
        hold_effect="A hold pauses the pool: no further node starts. A node that has started drains and reboots."
        if pool.role is Role.WORKER
        else "This pool may not be paused, so a hold cannot stop it.",
    )


def _pause(name: str, facts: Facts) -> Write:
    state = facts.pool(name)
    return Write(
        key=f"pause:{name}",
        summary=f"Pause pool {name}",
        target=Target.of(POOLS, name),
        patch={"metadata": {"annotations": {_MARK: "true"}}, "spec": {"paused": True}},
        expect={"/spec/paused": False},
        applied=state.paused,
        confirmed=state.paused and state.acknowledged,
    )
