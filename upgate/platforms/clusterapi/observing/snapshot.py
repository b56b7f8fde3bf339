"""Builds one snapshot for each Cluster of a management cluster."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial

from upgate import versions
from upgate.kube.core import NODES, NodeObject
from upgate.kube.errors import ClusterError
from upgate.kube.objects import reference
from upgate.kube.ownership import gitops_owner
from upgate.kube.source import Source
from upgate.platforms.clusterapi.facts import CONTROL_PLANE, DRIVER, Facts, Pausable, Shape, TopologyFacts
from upgate.platforms.clusterapi.gates import removed_flags, spare_hosts
from upgate.platforms.clusterapi.objects import CLOUD_SERVICES, CLUSTERS, MACHINES, PENDING_HOOKS, POOLS, fingerprint
from upgate.platforms.clusterapi.observing import (
    cluster_health,
    deferred_repairs,
    findings,
    groups,
    machines,
    pause_state,
)
from upgate.platforms.clusterapi.observing.grouping import GroupObjects, sort_into_groups
from upgate.platforms.clusterapi.observing.inventory import ClusterObjects, Inventory
from upgate.platforms.clusterapi.version_order import behind
from upgate.platforms.common import etcd
from upgate.platforms.common.pools import unmanaged_pools
from upgate.plugins.observation import ClusterContext, ObservedCluster, ObserveRequest
from upgate.plugins.prediction import predict
from upgate.snapshots import node_health
from upgate.snapshots.model import (
    Assessment,
    ControlPlane,
    Finding,
    Level,
    Node,
    Offer,
    PauseKind,
    Phase,
    SecretKey,
    Snapshot,
)

logger = logging.getLogger(__name__)

_LAST_HOOK = "AfterClusterUpgrade"

NOT_LINKED = (
    "The workload cluster is not linked, so its Nodes are seen only through their Machines, "
    "and its cordons, Pods, PodDisruptionBudgets and alerts are not checked."
)


def observe(request: ObserveRequest) -> Iterator[ObservedCluster]:
    inventory = Inventory(request.source, request.only)
    for cluster_objects in inventory.clusters():
        cluster_context, snapshot = request.context_for(cluster_objects.key), _blank(cluster_objects)
        own, workload_nodes = _saved_workload_nodes(cluster_objects, request.source) or _read_workload_nodes(
            cluster_objects, cluster_context, snapshot
        )
        try:
            all_groups = sort_into_groups(cluster_objects, inventory)
            _fill(snapshot, cluster_objects, all_groups, inventory, workload_nodes, request)
            _predict(ObservedCluster(snapshot, own), cluster_objects, all_groups, request)
            etcd.observe(ObservedCluster(snapshot, own), request)
        except Exception:  # One odd Cluster must not hide the others.
            logger.exception("Observing the Cluster %s crashed", cluster_objects.key)
            snapshot, own = _unreadable(cluster_objects), None
        yield ObservedCluster(snapshot, own, guest=True)


def _predict(
    observed: ObservedCluster, cluster_objects: ClusterObjects, all_groups: list[GroupObjects], request: ObserveRequest
) -> None:
    predict(spare_hosts.SpareHosts, partial(spare_hosts.read, all_groups), observed, request)
    predict(removed_flags.SpecFlags, partial(removed_flags.read, cluster_objects, all_groups), observed, request)


def _blank(cluster_objects: ClusterObjects) -> Snapshot:
    metadata = cluster_objects.cluster.metadata
    secret = SecretKey(metadata.namespace, f"{metadata.name}-kubeconfig", "value")
    return Snapshot(name=metadata.name, platform=DRIVER, key=cluster_objects.key, guest_secret=secret)


def _unreadable(cluster_objects: ClusterObjects) -> Snapshot:
    snapshot, metadata = _blank(cluster_objects), cluster_objects.cluster.metadata
    message = "Reading this Cluster's objects crashed, which is a fault in Upgate. See the server's log."
    snapshot.gaps = dict.fromkeys((DRIVER, NODES.title), message)
    name = reference(CLUSTERS.kind, metadata.name, metadata.namespace)
    snapshot.findings.append(Finding(id="cluster-unreadable", level=Level.ERROR, message=message, objects=[name]))
    return snapshot


def _saved_workload_nodes(
    cluster_objects: ClusterObjects, source: Source
) -> tuple[Source, dict[str, NodeObject]] | None:
    if source.client is not None or not source.serves(NODES):
        return None
    names = _node_names(cluster_objects)
    workload_nodes = {node.name: node for node in source.read(NODES) if node.name in names}
    return (source, workload_nodes) if workload_nodes else None


def _read_workload_nodes(
    cluster_objects: ClusterObjects, cluster_context: ClusterContext, snapshot: Snapshot
) -> tuple[Source | None, dict[str, NodeObject]]:
    why = cluster_context.guest_error
    if cluster_context.guest:
        try:
            workload_nodes = {node.name: node for node in cluster_context.guest.read(NODES) if not node.is_virtual}
            if not _is_another_cluster(cluster_objects, workload_nodes):
                return cluster_context.guest, workload_nodes
            why = "The linked cluster has none of the Nodes that these Machines name. Link the right one."
        except ClusterError as error:
            why = error.message
    snapshot.gaps[NODES.title] = f"The workload cluster cannot be read. {why}" if why else NOT_LINKED
    return None, {}


def _node_names(cluster_objects: ClusterObjects) -> set[str]:
    refs = [machine.status.node_ref for machine in cluster_objects.of(MACHINES)]
    return {ref.name for ref in (*refs, *(ref for pool in cluster_objects.of(POOLS) for ref in pool.status.node_refs))}


def _is_another_cluster(cluster_objects: ClusterObjects, workload_nodes: dict[str, NodeObject]) -> bool:
    """True if the linked cluster has none of the Nodes that the Machines name. There is no cluster ID to compare."""
    staying = any(
        each.status.node_ref.name and not each.metadata.deletion_timestamp for each in cluster_objects.of(MACHINES)
    )
    return staying and _node_names(cluster_objects).isdisjoint(workload_nodes)


def _fill(
    snapshot: Snapshot,
    cluster_objects: ClusterObjects,
    all_groups: list[GroupObjects],
    inventory: Inventory,
    workload_nodes: dict[str, NodeObject],
    request: ObserveRequest,
) -> None:
    cluster, cluster_context = cluster_objects.cluster, request.context_for(cluster_objects.key)
    plane = all_groups[0].item
    _note_gaps(snapshot, cluster_objects, inventory, all_groups)
    facts = Facts(
        cluster=Pausable(target=cluster_objects.target),
        uid=cluster.metadata.uid,
        groups=[],
        topology=_topology(cluster_objects, inventory),
        cluster_faults=list(cluster_health.cluster_faults(cluster_objects)),
        components=cluster_health.components(cluster_objects, all_groups[0]),
        etcd=cluster_health.etcd(cluster_objects, all_groups[0]),
    )
    pause_state.note_pauses(facts.cluster, cluster.metadata, cluster.status, spec_paused=cluster.spec.paused)
    cluster_pauses = pause_state.PauseDescriber(cluster, cluster_context.previous, request.now).of_cluster(
        facts.cluster
    )
    shared = groups.GroupContext(
        source=inventory.source,
        cluster=cluster,
        wanted=plane.spec.version,
        workload_nodes=workload_nodes,
        all_nodes_read=bool(workload_nodes) and cluster_context.guest is not None,
        previous=cluster_context.previous,
        earlier=cluster_context.previous.find(Facts) if cluster_context.previous else None,
        now=request.now,
        stall_after=timedelta(minutes=cluster_context.policy.step_deadline_minutes),
    )
    for group_objects in all_groups:
        # The annotation on a Cluster stops only its topology, which begins with the control plane.
        inherited = [
            each for each in cluster_pauses if each.kind is PauseKind.CLUSTER or group_objects is all_groups[0]
        ]
        pool, group = groups.observe_group(group_objects, inherited, shared)
        snapshot.pools.append(pool)
        facts.groups.append(group)
        if group.template and not group.entry and group.template_kind not in facts.templates:
            names = inventory.templates(group_objects.template, cluster)
            facts.templates |= {} if names is None else {group.template_kind: names}

    facts.health_checks = list(cluster_health.health_checks(cluster_objects, snapshot))
    deferred_repairs.note_deferred(snapshot, facts, shared.earlier)
    snapshot.owner = gitops_owner(cluster.metadata, *(group_objects.item.metadata for group_objects in all_groups))
    _summarise(snapshot, facts, request.now)
    _record_targets(snapshot, facts)
    snapshot.findings += findings.find(snapshot, facts, cluster_context, request.now)
    unmanaged_nodes = list(_unmanaged_nodes(snapshot, facts, shared))
    snapshot.pools += unmanaged_pools(unmanaged_nodes)
    snapshot.findings += filter(None, (node_health.lasting_trouble(node, request.now) for node in unmanaged_nodes))
    snapshot.keep(facts)


def _unmanaged_nodes(snapshot: Snapshot, facts: Facts, shared: groups.GroupContext) -> Iterator[Node]:
    """Yield the Nodes that have no Machine, except new ones that a joining Machine or a pool has yet to name."""
    known = {node.name for node in snapshot.nodes}
    expected = any(node.phase is Phase.PROVISIONING for node in snapshot.nodes) or any(
        group.shape is Shape.POOL and (group.rolling or group.machines < (group.replicas or 0))
        for group in facts.groups
    )
    for name, guest in shared.workload_nodes.items():
        born = guest.metadata.creation_timestamp
        if name not in known and not (expected and born and shared.now - born <= shared.stall_after):
            yield machines.unmanaged_node(guest)


def _note_gaps(
    snapshot: Snapshot, cluster_objects: ClusterObjects, inventory: Inventory, all_groups: list[GroupObjects]
) -> None:
    snapshot.gaps |= inventory.gaps
    if cluster_objects.control_plane_error:
        snapshot.gaps[CONTROL_PLANE] = cluster_objects.control_plane_error
    # Few clusters have MachinePools, so saved files that hold none have no gap, unless a Machine names one.
    if inventory.source.client is None and not any(group_objects.shape is Shape.POOL for group_objects in all_groups):
        snapshot.gaps.pop(POOLS.title, None)


def _topology(cluster_objects: ClusterObjects, inventory: Inventory) -> TopologyFacts | None:
    topology = cluster_objects.cluster.spec.topology
    if topology is None:
        return None
    waiting = cluster_objects.cluster.status.condition_if("TopologyReconciled", "False")
    metadata = cluster_objects.cluster.metadata
    pending = metadata.annotations.get(PENDING_HOOKS, "").split(",")
    namespace, class_name = topology.cluster_class(metadata.namespace)
    facts = TopologyFacts(
        version=topology.version,
        class_name=class_name,
        variables=[variable.name for variable in topology.variables],
        fingerprints={variable.name: fingerprint(variable.value, metadata.uid) for variable in topology.variables},
        overrides=fingerprint(topology.control_plane.variables, metadata.uid),
        blocking_hook=_LAST_HOOK if _LAST_HOOK in pending else "",
        waiting=waiting.message if waiting else "",
    )
    try:
        spec = inventory.cluster_class(namespace, class_name).spec
    except ClusterError as error:
        facts.class_error = error.message
    else:
        facts.class_versions = sorted(filter(versions.try_parse, spec.kubernetes_versions), key=versions.parse)
        facts.plan_extension = spec.upgrade.external.generate_upgrade_plan_extension
    return facts


def _summarise(snapshot: Snapshot, facts: Facts, now: datetime) -> None:
    pool, group = snapshot.pools[0], facts.control_plane
    unhealthy = next((report for report in facts.components if report.healthy is False and not report.lags(now)), None)
    snapshot.control_plane = ControlPlane(
        version=pool.version,
        assessment=Assessment.DEGRADED if unhealthy and pool.assessment is Assessment.COMPLETED else pool.assessment,
        updated=pool.updated,
        total=pool.total,
        message=group.obstacle or (unhealthy.message if unhealthy else ""),
    )
    snapshot.kubernetes_version = pool.version
    snapshot.managed_by = CLOUD_SERVICES.get(group.target.kind) if group.target else None
    snapshot.version = versions.lowest(each.version for each in snapshot.pools)


def _record_targets(snapshot: Snapshot, facts: Facts) -> None:
    asked = [
        each.spec_version
        for each, running in zip(facts.groups, snapshot.pools, strict=True)
        if behind(running.version, each.spec_version)
    ]
    if facts.topology:
        asked += [facts.topology.version] if behind(snapshot.version, facts.topology.version) else []
        newer = [each for each in facts.topology.class_versions if behind(snapshot.kubernetes_version, each)]
        snapshot.offers = [Offer(version=each) for each in reversed(newer)]
    snapshot.target_version = versions.highest(asked)
