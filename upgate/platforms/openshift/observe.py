"""OpenShift's objects into a snapshot."""

from contextlib import suppress

from upgate import versions
from upgate.kube.core import NODES, NodeObject
from upgate.kube.errors import ClusterError, Reason
from upgate.kube.objects import reference
from upgate.look import Look, Reader
from upgate.platforms import pauses
from upgate.platforms.ocp.objects import CLUSTER_VERSION, MACHINE_CONFIG
from upgate.platforms.ocp.updates import offers
from upgate.platforms.openshift import config_nodes, control_plane, findings, nodes
from upgate.platforms.openshift.facts import Facts, missing_acks, pool_facts, version_facts
from upgate.platforms.openshift.objects import (
    ADMIN_ACKS,
    ADMIN_GATES,
    CONFIG_NODES,
    CONFIG_OPERATOR,
    INFRASTRUCTURE,
    MACHINE_CONFIGS,
    OPERATORS,
    POOLS,
    MachineConfigPool,
)
from upgate.platforms.pools import nodes_allowed, summarise_pool, unmanaged_pools
from upgate.snapshot import Finding, Level, Node, PauseKind, Role, Snapshot

PAUSE_EFFECT = (
    "No further node starts to update. A node that has started finishes, and other MachineConfig changes wait too."
)


def observe(look: Look) -> Snapshot:
    source = look.source
    source.prefetch(CLUSTER_VERSION, OPERATORS, INFRASTRUCTURE, POOLS, ADMIN_GATES)
    # Nodes are read after pools, so that a pause seen as confirmed comes with every node that started before it.
    source.prefetch(NODES, MACHINE_CONFIGS, CONFIG_NODES)
    cluster = source.get(CLUSTER_VERSION)
    if cluster is None:
        raise ClusterError(Reason.NOT_FOUND, "The cluster serves ClusterVersions, but has none named `version`.")

    snapshot = Snapshot(name=look.name, platform="openshift")
    read, peek = Reader(source, snapshot.gaps), Reader(source, {})
    facts = version_facts(cluster)
    if missing_acks(admin_gates := read.want(ADMIN_GATES), [], facts.completed_version):
        facts.missing_acks = missing_acks(admin_gates, read.want(ADMIN_ACKS), facts.completed_version)
    for infrastructure in peek.want(INFRASTRUCTURE):
        facts.hosted = infrastructure.status.control_plane_topology == "External"
        snapshot.name = snapshot.name or infrastructure.status.infrastructure_name
    snapshot.name = snapshot.name or "openshift"

    image = None if facts.finished else _config_operator_image(peek)
    operators = control_plane.of_the_payload(read.need(OPERATORS))
    snapshot.control_plane = plane = control_plane.assess(cluster, operators, image, look.now)
    facts.silent_operators = sorted(each.name for each in operators if each.silent)
    _add_pools(snapshot, facts, read, look)

    masters = (pool.version for pool in snapshot.pools if pool.role is Role.CONTROL_PLANE)
    plane.version = versions.lowest([plane.version or facts.completed_version, *masters])
    snapshot.version = versions.lowest([plane.version, *(pool.version for pool in snapshot.pools)])
    converged = facts.finished and versions.at_least(snapshot.version, facts.desired_version)
    snapshot.target_version = facts.requested_version or (None if converged else facts.desired_version or None)
    if facts.refusal:
        plane.message = f"Requested {facts.requested_version}, refused: {facts.refusal.message}"
    elif (progressing := facts.condition("Progressing")) and progressing.status == "True":
        plane.message = plane.message or progressing.message
    with suppress(ClusterError):
        snapshot.kubernetes_version = source.server_version()

    snapshot.offers = offers(facts.updates)
    snapshot.findings += findings.find(snapshot, facts, cluster.status.history or [], look.now)
    snapshot.keep(facts)
    return snapshot


def _config_operator_image(peek: Reader) -> str | None:
    """It tells whether machine-config has caught up with an update that keeps the version."""
    deployments = peek.want(CONFIG_OPERATOR)
    containers = (each for deployment in deployments for each in deployment.spec.template.spec.containers)
    return next((each.image for each in containers if each.name == CONFIG_OPERATOR.name), None)


def _add_pools(snapshot: Snapshot, facts: Facts, read: Reader, look: Look) -> None:
    previous = look.brief("").previous
    earlier = previous.find(Facts) if previous else None
    pools = [] if facts.hosted else read.need(POOLS)
    config_versions = {
        config.name: version
        for config in ([] if facts.hosted else read.need(MACHINE_CONFIGS))
        if (version := config.metadata.annotations.get(f"{MACHINE_CONFIG}/release-image-version"))
    }
    reports = {each.name: each for each in read.want(CONFIG_NODES)} if look.source.serves(CONFIG_NODES) else {}

    members: dict[str, list[Node]] = {pool.name: [] for pool in pools}
    strays = []
    for item in read.need(NODES):
        match nodes.pools_of(item, pools):
            case [pool]:
                members[pool.name].append(nodes.managed_node(item, pool, config_versions, facts.desired_version))
            case rivals:
                strays.append(_stray(item, rivals, snapshot))

    for source in sorted(pools, key=lambda pool: (not pool.required_for_upgrade, pool.name != "worker", pool.name)):
        role = Role.CONTROL_PLANE if source.required_for_upgrade else Role.WORKER
        summary = summarise_pool(source.name, role, members[source.name])
        summary.object = reference(POOLS.kind, source.name)
        summary.target_config = source.spec.configuration.name or None
        summary.max_unavailable = nodes_allowed(source.spec.max_unavailable, summary.total)
        if source.spec.paused:
            summary.pauses.append(
                pauses.describe(
                    PauseKind.SPEC_PAUSED,
                    summary.object,
                    source.metadata,
                    ("spec", "paused"),
                    effect=PAUSE_EFFECT,
                    previous=previous,
                    now=look.now,
                )
            )
        snapshot.pools.append(summary)
        facts.pools[source.name] = pool_facts(source, config_versions.get(source.spec.configuration.name))
        snapshot.findings += config_nodes.compare(
            summary.nodes,
            reports,
            source.status.conditions or [],
            seen_since=earlier.mismatch_since if earlier else None,
            since=facts.mismatch_since,
            now=look.now,
        )
    snapshot.pools += unmanaged_pools(strays)


def _stray(item: NodeObject, rivals: list[MachineConfigPool], snapshot: Snapshot) -> Node:
    if not rivals:
        return nodes.unmanaged_node(item, "No MachineConfigPool manages this node")
    message = f"Pools {' and '.join(pool.name for pool in rivals)} both select this node, so neither updates it"
    snapshot.findings.append(
        Finding(
            id="node-in-two-pools",
            level=Level.ERROR,
            message=f"Node {item.name}: {message}. Remove one of its role labels.",
            objects=[reference("Node", item.name)],
        )
    )
    return nodes.unmanaged_node(item, message)
