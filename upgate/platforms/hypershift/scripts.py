"""The writes that start and hold each step of a hosted cluster, and how to tell that it is done."""

from datetime import timedelta

from upgate import versions
from upgate.kube.objects import reference
from upgate.kube.writes import Write
from upgate.plan import Mode, Step, StepKind
from upgate.platforms.hypershift import pausing, repair
from upgate.platforms.hypershift.chains import LinkState
from upgate.platforms.hypershift.facts import ClusterFacts, Facts, PoolFacts, Releasable
from upgate.platforms.hypershift.findings import describe
from upgate.platforms.hypershift.planning import IN_PLACE_WARNING
from upgate.script import Script, Situation
from upgate.snapshot import Pool
from upgate.words import count, one_line, some

OFFERS_WAIT = timedelta(minutes=5)

_PAUSE_STAYS = "Only an approved step lifts the pause, so releasing the hold may leave it."


def script(situation: Situation) -> Script:
    facts, step = situation.snapshot.section(Facts), situation.step
    if step.kind is StepKind.CONTROL_PLANE:
        return _control_plane(situation, facts.cluster)
    if step.kind is StepKind.POOL:
        return _pool(situation, facts.cluster, facts.pool(step.pool))
    if step.kind is StepKind.REPAIR:
        return repair.script(situation, facts.pool(step.pool))
    if "channel" in step.params:
        return _channel(situation, facts.cluster)
    pools = [facts.pool(name) for name in step.params["pools"] if name in facts.pools or name in facts.odd_pools]
    # A pool that an error halts cannot confirm a pause, and cannot start a rollout either.
    unconfirmed: list[Releasable] = [
        pool for pool in pools if not (pausing.pause(pool).confirmed or (pool.paused and pool.halted))
    ]
    cluster = [facts.cluster] if step.params["cluster"] else []
    unconfirmed += [each for each in cluster if not pausing.pause(each).confirmed]
    return Script(
        start=[pausing.pause(each) for each in (*pools, *cluster)],
        done=not unconfirmed,
        waiting_for=f"HyperShift to confirm the pause of {some(each.object for each in unconfirmed)}.",
    )


def image_for(step: Step, cluster: ClusterFacts) -> str:
    """The one given in the plan, else the one that the control plane runs, else the one on offer."""
    offer = cluster.updates.get(step.to_version or "")
    return step.params.get("image") or cluster.images.get(step.to_version or "") or (offer.image if offer else "")


def has_release(item: Releasable, step: Step) -> bool:
    """Whether the spec asks for the step's release, or has gone past it."""
    if step.to_version is None or item.image == step.params.get("image"):
        return True
    if isinstance(item, ClusterFacts) and item.accepted(step.to_version):
        return True
    if isinstance(item, PoolFacts) and item.asked_version != step.to_version:
        return item.asked_version == item.version and versions.at_least(item.version, step.to_version)
    # A plan can name another image for the same version, where the first was refused.
    refused = step.params.get("image") and item.status("ValidReleaseImage") == "False"
    return item.asked_version == step.to_version and not refused


def _go(situation: Situation, item: Releasable, cluster: ClusterFacts) -> Write:
    step, name = situation.step, f"{item.kind} {item.name}"
    if step.to_version and situation.plan.mode is Mode.DRIVE:
        given = f", from {step.params['image']}" if step.params.get("image") else ""
        summary = f"Set the release of {name} to {step.to_version}{given}, and lift any pause on it"
        return pausing.go(item, summary, image=image_for(step, cluster), has_image=has_release(item, step))
    rolls = step.to_version or item.asked_version or item.image
    if isinstance(item, PoolFacts) and not step.to_version:
        rolls = f"{rolls} with the configuration {item.sources}"
    return pausing.go(item, f"Lift any pause on {name}, which rolls it to {rolls}")


def _channel(situation: Situation, cluster: ClusterFacts) -> Script:
    channel, version = situation.step.params["channel"], situation.step.params["offering"]
    applied = cluster.channel == channel
    waited = situation.started_at is None or situation.now - situation.started_at > OFFERS_WAIT
    write = Write(
        key="channel",
        summary=f"Set the update channel to {channel}",
        target=pausing.target(cluster),
        patch={"spec": {"channel": channel}},
        expect={"/spec/channel": cluster.channel},
        applied=applied,
        confirmed=applied and (version in cluster.updates or waited),
    )
    return Script(start=[write], done=write.confirmed, waiting_for=f"The cluster to retrieve the offers of {channel}.")


def _control_plane(situation: Situation, cluster: ClusterFacts) -> Script:
    step, plane = situation.step, situation.snapshot.control_plane
    target = step.to_version
    accepted, asked = cluster.accepted(target), has_release(cluster, step)
    finished = versions.at_least(cluster.completed_version, target)
    # The management side can have begun before the guest's operator accepts, and a pause lets Deployments finish.
    rolling_out = [each.name for each in plane.components if each.phase.in_flight] if asked else []

    if refusal := asked and not accepted and cluster.refusal:
        waiting_for = f"Requested, refused: {describe(refusal)}"
    elif accepted:
        waiting_for = one_line(plane.message, 400) or "The control plane to converge."
    elif asked or situation.plan.mode is Mode.DRIVE:
        waiting_for = f"The cluster to accept {target}."
    else:
        waiting_for = f"Another system to request {target}."

    # Pausing the HostedCluster for a later hop would stop the steps before it.
    its_turn = asked or situation.position == 0 or situation.started_at is not None
    return Script(
        start=[_go(situation, cluster, cluster)],
        stop=[pausing.pause(cluster)] if its_turn else [],
        done=finished and not cluster.paused_by_us,
        under_way=not finished and (accepted or (asked and not cluster.paused)),
        in_flight=[] if finished else rolling_out,
        waiting_for=waiting_for,
        updated=plane.updated if accepted else 0,
        total=plane.total,
        stoppable=not accepted,
        hold_effect="An accepted update cannot be stopped. A hold pauses the HostedCluster, which can keep the update "
        "from finishing, and keeps every later step from starting."
        if accepted
        else "A hold pauses the HostedCluster, so that a release that it has not accepted stays unapplied. "
        f"Deployments that have begun to roll finish. While it is paused, no pool can scale. {_PAUSE_STAYS}",
        left_paused=pausing.left_paused(cluster) if its_turn else "",
    )


def _pool(situation: Situation, cluster: ClusterFacts, pool: PoolFacts) -> Script:
    step, summary = situation.step, situation.pool
    earlier = [each for each in situation.plan.steps[: situation.position] if each.pool == pool.name]
    # A pool can have several steps, and what it is doing now belongs to the first that it has not finished.
    mine = all(versions.at_least(pool.version, each.to_version) for each in earlier if each.to_version)
    asked = has_release(pool, step)
    start = [_go(situation, pool, cluster)]
    if cluster.paused:
        effect = f", which starts its update to {cluster.requested_version}" if cluster.requested_version else ""
        start.append(pausing.go(cluster, f"Lift the pause on HostedCluster {cluster.name}{effect}"))

    unedited = repair.awaits_edit(step, pool)
    mirrors = [link for each in earlier if each.kind is StepKind.REPAIR for link in repair.outstanding(each, pool)]
    if not step.to_version and not step.params.get("release"):
        mirrors += pool.links_in(LinkState.STUCK, LinkState.LAGGING)
    lifted = not pool.paused and not (cluster.paused and step.params.get("release"))
    arrived = asked and (not step.to_version or versions.at_least(pool.version, step.to_version))
    converged = arrived and not (pool.behind or pool.rolling or pool.unsettled)
    failure = pool.failure if mine and asked and not pool.paused and pool.fresh("UpdatingVersion") else None

    in_flight = [reference("Node", node.name) for node in summary.in_flight] + pool.resizing
    if pool.in_place and pool.rolling and not in_flight:  # Whoever started it, and also between two nodes.
        in_flight = [f"the in-place rollout of {pool.object}"]

    return Script(
        start=start,
        stop=[pausing.pause(pool)] if mine else [],
        done=converged and not mirrors and lifted and (situation.started_at is not None or not unedited),
        under_way=mine and asked and pool.moving,
        in_flight=in_flight if mine else [],
        failure=f"The in-place upgrade failed: {one_line(failure.message, 400)}" if failure else "",
        waiting_for=_waiting_for(summary, pool, [link.object for link in mirrors]),
        updated=pool.total - pool.behind if asked and not unedited else 0,
        total=pool.total,
        stoppable=not (pool.in_place and pool.rolling and mine and asked),
        hold_effect=f"{IN_PLACE_WARNING} A hold only keeps one from starting, and keeps later steps waiting. "
        f"{_PAUSE_STAYS}"
        if pool.in_place
        else "A hold pauses the NodePool: no further machine is replaced. Those being created or drained finish. "
        f"{_PAUSE_STAYS}",
        left_paused=pausing.left_paused(pool) if mine else "",
    )


def _waiting_for(summary: Pool, pool: PoolFacts, mirrors: list[str]) -> str:
    if halted := pool.halted:
        return f"NodePool {pool.name} is not being reconciled: {describe(halted)}"
    if summary.in_flight:
        return f"Nodes to finish: {some(f'{node.name} ({node.phase})' for node in summary.in_flight)}."
    if pool.behind and pool.on_delete:
        return f"Someone to delete {count(pool.behind, 'outdated Machine')}, since the pool's strategy is OnDelete."
    if pool.behind:
        return f"{count(pool.behind, 'node')} to update."
    if mirrors:
        return f"Mirrors to match their source: {some(dict.fromkeys(mirrors))}."
    return f"The status of NodePool {pool.name} to settle: {pool.unsettled or 'it reports ' + str(pool.version)}."
