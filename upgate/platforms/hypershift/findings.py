"""The findings of a hosted cluster: of its control plane, pools, kubelet mirrors and nodes."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from upgate.kube.objects import Condition, reference
from upgate.platforms.hypershift.facts import Facts, PoolFacts, Releasable
from upgate.platforms.hypershift.kubelet_mirrors.chain import MirrorState
from upgate.platforms.hypershift.objects import pause_end
from upgate.snapshots import node_health
from upgate.snapshots.model import Assessment, Finding, Level, Node, Phase, Pool, Snapshot
from upgate.text import count, one_line

STATUS_DEADLINE = timedelta(minutes=10)

CLUSTER_HEALTH = {
    "Available": "False",
    "Degraded": "True",
    "EtcdAvailable": "False",
    "ClusterVersionSucceeding": "False",
    "ValidConfiguration": "False",
    "SupportedHostedCluster": "False",
}
"""Each health condition of a HostedCluster, with the status that makes it a fault."""


def describe(condition: Condition) -> str:
    reason = f" ({condition.reason})" if condition.reason else ""
    return f"{condition.type}={condition.status}{reason}: {one_line(condition.message, 500)}".rstrip(": ")


def find(snapshot: Snapshot, facts: Facts, now: datetime) -> Iterator[Finding]:
    yield from _of_cluster(snapshot, facts)
    for pool in snapshot.pools:
        state = facts.pools.get(pool.name)
        if state:
            yield from _of_pool(pool, state, now)
            yield from _of_mirrors(state)
        for node in pool.nodes:
            if finding := _of_node(node, pool.name, now):
                yield finding


def _about(item: Releasable, id_: str, level: Level, message: str, condition: Condition | None = None) -> Finding:
    return Finding(
        id=id_,
        level=level,
        message=message,
        objects=[item.object],
        detail=condition.message if condition else "",
        since=condition.last_transition_time if condition else None,
    )


def _of_cluster(snapshot: Snapshot, facts: Facts) -> Iterator[Finding]:
    cluster = facts.cluster
    if refusal := cluster.refusal:
        message = (
            f"The release {cluster.requested_version or cluster.image} was refused ({refusal.reason}). "
            "HyperShift reconciles nothing meanwhile, and starts the update once the cause is gone. "
            "Fix the cause, or put back the image that the cluster runs."
        )
        yield _about(cluster, "update-refused", Level.ERROR, message, refusal)
    for condition in cluster.conditions:
        if CLUSTER_HEALTH.get(condition.type) == condition.status:
            level = Level.WARNING if cluster.updating else Level.ERROR
            message = f"The HostedCluster has {condition.type}={condition.status} ({condition.reason})."
            yield _about(cluster, "hosted-cluster-unhealthy", level, message, condition)
    workerless = "NodePool" not in snapshot.gaps and not ready_workers(snapshot, facts)
    if cluster.desired_version and not cluster.finished and workerless:
        message = (
            f"No worker is ready, so the guest's operators cannot run, and {cluster.desired_version} cannot finish."
        )
        yield _about(cluster, "no-ready-worker", Level.WARNING, message)
    elif snapshot.control_plane.assessment is Assessment.STALLED:
        message = f"The update to {cluster.desired_version} has stalled."
        yield _about(
            cluster, "control-plane-stalled", Level.ERROR, message, cluster.condition("ClusterVersionProgressing")
        )
    if cluster.paused:
        who = "Upgate" if cluster.paused_by_us else "someone other than Upgate"
        message = f"The HostedCluster was paused by {who}. Its control plane is not reconciled, and no pool can scale."
        yield _about(cluster, "cluster-paused", Level.WARNING, message)
    if facts.karpenter and facts.karpenter.replacing:
        message = f"Karpenter is replacing {count(len(facts.karpenter.replacing), 'drifted node')}. No hold stops it."
        yield Finding(id="karpenter-replacing", level=Level.INFO, message=message, objects=facts.karpenter.replacing)
    yield from _of_pause_value(cluster)


def ready_workers(snapshot: Snapshot, facts: Facts) -> int:
    seen = sum(not node.troubles and node.phase is not Phase.PROVISIONING for node in snapshot.nodes)
    unseen = (facts.pools[pool.name] for pool in snapshot.pools if pool.name in facts.pools and not pool.nodes)
    return seen + sum(pool.ready for pool in unseen)


def _of_pause_value(item: Releasable) -> Iterator[Finding]:
    value = item.paused_until
    if value and value not in ("true", "True", "false", "False") and pause_end(value) is None:
        message = (
            f"{item.kind} {item.name} is not paused: pausedUntil is {one_line(value, 40)!r}. "
            "Set it to `true`, or to a time with a zone, written as `Z` or like `+02:00`."
        )
        yield _about(item, "pause-invalid", Level.WARNING, message)


def _of_pool(pool: Pool, state: PoolFacts, now: datetime) -> Iterator[Finding]:
    name = f"NodePool {pool.name}"
    if halted := state.halted:
        message = f"{name} is not being reconciled: it has {halted.type}=False."
        yield _about(state, "pool-invalid", Level.ERROR, message, halted)
    if failure := state.failure:
        yield _about(state, "pool-degraded", Level.ERROR, f"The in-place upgrade of {name} has failed.", failure)
    for condition in state.having("False", "SupportedVersionSkew"):
        yield _about(state, "version-skew", Level.WARNING, f"{name} is outside the supported version skew.", condition)
    if state.total and not (pool.nodes or state.updating or state.unmanaged):
        for condition in state.having("False", *state.health_types)[-1:]:
            yield _about(state, "pool-unhealthy", Level.WARNING, f"{name} has {condition.type}=False.", condition)
    if state.nodes_done_since and now - state.nodes_done_since > STATUS_DEADLINE:
        message = (
            f"All {count(state.total, 'node')} of {name} run {pool.version}, but its status disagrees: it reports "
            f"{state.version}, with {state.status_lag}. Check the nodes, then skip the step."
        )
        yield Finding(
            id="pool-status-disagrees",
            level=Level.WARNING,
            message=message,
            objects=[state.object],
            since=state.nodes_done_since,
        )
    if state.paused:
        yield _of_pool_pause(pool, state)
    yield from _of_pause_value(state)


def _of_pool_pause(pool: Pool, state: PoolFacts) -> Finding:
    name = f"NodePool {pool.name}"
    if state.in_place_rolling:
        message = f"{name} is paused, but its in-place rollout had started, and runs through every node."
        return _about(state, "pause-ineffective", Level.WARNING, message)
    if state.halted and not state.pause_confirmed:
        message = f"The pause on {name} has not reached its machines. It will once {state.halted.type}=False is fixed."
        return _about(state, "pause-ineffective", Level.WARNING, message)
    who = "Upgate" if state.paused_by_us else pool.pauses[0].by or "someone other than Upgate"
    level = Level.WARNING if state.behind and not state.paused_by_us else Level.INFO
    message = f"{name} was paused by {who}, with {count(state.behind, 'node')} to update."
    return _about(state, "pool-paused", level, message)


def _of_mirrors(pool: PoolFacts) -> Iterator[Finding]:
    for chain in pool.chains:
        if chain.problem and chain.seen:
            message = f"NodePool {pool.name}: {chain.problem}"
            yield Finding(
                id="config-source-invalid", level=Level.ERROR, message=message, objects=[pool.object, chain.head]
            )
    for chain, mirror in pool.mirrors:
        subject = f"NodePool {pool.name}: the {mirror.place} mirror {mirror.name}"
        if mirror.state is MirrorState.STUCK:
            id_, level = "kubelet-mirror-stuck", Level.ERROR
            message = f"{subject} is immutable, so the edit to {chain.head} cannot reach it."
        elif mirror.state is MirrorState.IMMUTABLE:
            id_, level = "kubelet-mirror-immutable", Level.WARNING
            edit = "pending" if mirror.immutable_and_stale else "next"
            message = f"{subject} is immutable, so the {edit} edit to {chain.head} may not reach it."
        elif mirror.state is MirrorState.LAGGING:
            id_, level = "kubelet-mirror-lagging", Level.INFO
            message = f"{subject} does not have the content of {chain.head} yet. {mirror.note}".strip()
        else:
            continue
        yield Finding(id=id_, level=level, message=message, objects=[mirror.object, pool.object], detail=mirror.diff)


def _of_node(node: Node, pool: str, now: datetime) -> Finding | None:
    def finding(id_: str, level: Level, message: str, detail: str = "") -> Finding:
        objects = [reference("Node", node.name)]
        return Finding(id=id_, level=level, message=message, objects=objects, detail=detail, since=node.since)

    if node.assessment is Assessment.DEGRADED:
        message = f"Node {node.name} is degraded: {one_line(node.message, 160)}"
        return finding("node-degraded", Level.ERROR, message, node.message)
    if node.assessment is Assessment.SLOW:
        return finding("machine-slow", Level.WARNING, f"Machine {node.machine} has not become a ready node.")
    if node.assessment is Assessment.STALLED:
        message = (
            f"The in-place update of node {node.name} has stalled while {node.phase}. In the guest cluster, "
            f"check the pod machine-config-daemon-{node.name} in the namespace {pool}-upgrade."
        )
        detail = f"Config: {node.current_config}\nDesired: {node.desired_config}"
        return finding("in-place-stalled", Level.ERROR, message, detail)
    return node_health.lasting_trouble(node, now)
