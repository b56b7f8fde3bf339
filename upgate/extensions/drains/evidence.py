"""Reads the PodDisruptionBudgets at every poll, and pods only where one could block a current or planned drain."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from upgate.extensions.common.reuse import reuses
from upgate.extensions.drains import karpenter, operators
from upgate.extensions.drains.eviction import Cause, Obstacle, covering, obstacle, pod_queries
from upgate.extensions.drains.holdouts import Holdout, holdout
from upgate.extensions.drains.objects import BUDGETS, PODS, TAINTED_NODES, Pod, PodDisruptionBudget
from upgate.kube.core import NODES, NodeObject
from upgate.kube.errors import ClusterError, Reason
from upgate.kube.kinds import Kind
from upgate.kube.source import Source
from upgate.platforms.ocp.objects import MACHINE_CONFIG
from upgate.platforms.openshift.objects import INFRASTRUCTURE
from upgate.plugins.observation import ObserveRequest, Reader
from upgate.plugins.plan import StepSpec
from upgate.plugins.prediction import Missed, partly_saved
from upgate.plugins.step import moves_control_plane
from upgate.snapshots.model import Assessment, Node, Phase, Section, Snapshot

TOPOLOGY = f"{MACHINE_CONFIG}/controlPlaneTopology"
SINGLE_REPLICA = "SingleReplica"
CHEAP_QUERIES = 10
"""The most pod queries to repeat at every poll. The result of more is reused for `REUSE`."""
REUSE = timedelta(minutes=1)


class Drains(Section):
    key: ClassVar[str] = "drains"
    drifts: ClassVar[bool] = True

    error: str = ""
    budgets: int = 0
    namespaces: str = ""
    """The namespaces whose PodDisruptionBudgets were read, unless a list of the whole cluster was."""
    missed: Missed | None = None
    obstacles: list[Obstacle] = []
    complete: bool = False
    """True if `obstacles` covers every node, and not only the nodes that are draining."""
    draining_since: dict[str, datetime] = {}
    never_drained: list[str] = []
    """The nodes that reboot with their pods on them."""
    karpenter_nodes: list[str] = []
    karpenter_draining: list[str] = []
    holdouts: list[Holdout] = []
    """The pods that keep a draining node waiting, with no PodDisruptionBudget."""
    cleared: list[str] = []
    """The nodes that have long been cordoned and had no holdout, so that their pods are not read again."""
    fingerprint: str = ""
    """A digest of the budgets and the draining nodes, to tell whether `obstacles` can be reused."""
    read_at: datetime | None = None


def draining(snapshot: Snapshot, by_karpenter: Iterable[str]) -> list[Node]:
    """List the nodes that are draining. Those that Karpenter drains can be in no pool, and their phase does not say."""
    by_hand = snapshot.platform == "kubernetes"
    nodes = {
        node.name: node
        for node in snapshot.nodes
        if node.phase is Phase.DRAINING or (node.cordoned and (by_hand or node.phase is Phase.DELETING))
    }
    nodes |= {name: Node(name=name, phase=Phase.DRAINING, assessment=Assessment.PROGRESSING) for name in by_karpenter}
    return list(nodes.values())


def read(source: Source, snapshot: Snapshot, request: ObserveRequest) -> Drains:
    """Return the cluster's drain obstacles. Also sets `since` on each draining node of the snapshot."""
    cluster_context, now = request.context_for(snapshot.key), request.now
    earlier = (cluster_context.previous.find(Drains) if cluster_context.previous else None) or Drains()
    if request.bypass_cache:
        earlier.cleared = []
    objects = Reader(source, {}).want(NODES)
    deleted_at = {each.name: since for each in objects if (since := karpenter.draining_since(each))}
    nodes = draining(snapshot, deleted_at)
    section = Drains(
        never_drained=_never_drained(source, snapshot, objects),
        karpenter_nodes=[each.name for each in objects if karpenter.owns(each.metadata)],
        karpenter_draining=list(deleted_at),
    )
    _time_drains(section, source, nodes, earlier.draining_since | deleted_at, now)
    coverage = source.coverage(BUDGETS)
    section.namespaces = "" if coverage.whole else coverage.names
    section.missed = partly_saved("The PodDisruptionBudgets", source, BUDGETS)
    try:
        _find_obstacles(section, source, nodes, earlier, snapshot, request)
    except ClusterError as error:
        section.error = error.message
    patience = timedelta(minutes=cluster_context.policy.drains.error_after_minutes)
    _find_holdouts(section, source, nodes, earlier, overdue_before=now - patience)
    return section


def read_budgets(source: Source) -> dict[str, list[PodDisruptionBudget]]:
    """Return the PodDisruptionBudgets by namespace."""
    budgets: dict[str, list[PodDisruptionBudget]] = defaultdict(list)
    for budget in source.read(BUDGETS):
        budgets[budget.metadata.namespace].append(budget)
    return budgets


def _may_drain(step: StepSpec, section: Drains) -> bool:
    return bool(step.rolls or (section.karpenter_nodes and moves_control_plane(step)))


def _time_drains(section: Drains, source: Source, nodes: list[Node], known: dict[str, datetime], now: datetime) -> None:
    for node in nodes:
        since = section.draining_since[node.name] = known.get(node.name) or _drain_start(node, source, now)
        if node.phase is Phase.DRAINING and since < now:
            node.since = since


def _find_holdouts(
    section: Drains, source: Source, nodes: list[Node], earlier: Drains, *, overdue_before: datetime
) -> None:
    """Record the holdouts on the nodes that have been draining longest.

    A node's pods are read when its drain is first seen, for as long as it has a holdout, and once the drain is late.
    """
    since = section.draining_since
    late = {name for name in since if since[name] <= overdue_before}
    only_cordoned = {node.name for node in nodes if node.phase is not Phase.DRAINING}
    cleared = only_cordoned.intersection(earlier.cleared)
    new_or_held = {name for name in since if name not in earlier.draining_since}
    new_or_held |= since.keys() & {each.node for each in earlier.holdouts}
    for name in sorted((late | new_or_held) - cleared, key=lambda name: (since[name], name))[:CHEAP_QUERIES]:
        pods = Reader(source, {}).want(PODS.where(fields={"spec.nodeName": name}))
        judge = partial(holdout, by_karpenter=name in section.karpenter_draining, overdue_before=overdue_before)
        section.holdouts += filter(None, map(judge, pods))
        if name in late & only_cordoned and not any(pod.metadata.deletion_timestamp for pod in pods):
            cleared.add(name)
    section.cleared = sorted(cleared)


def _never_drained(source: Source, snapshot: Snapshot, nodes: list[NodeObject]) -> list[str]:
    """List the nodes that reboot undrained: all those of an OpenShift cluster with a single-replica control plane.

    Each node's daemon goes by an annotation, which the node controller copies from the Infrastructure.
    """
    if snapshot.platform != "openshift":
        return []
    stated = next((each.status.control_plane_topology for each in Reader(source, {}).want(INFRASTRUCTURE)), "")
    topology = stated or (SINGLE_REPLICA if len(nodes) == 1 else "")
    return [node.name for node in nodes if node.metadata.annotations.get(TOPOLOGY, topology) == SINGLE_REPLICA]


def _find_obstacles(
    section: Drains, source: Source, nodes: list[Node], earlier: Drains, snapshot: Snapshot, request: ObserveRequest
) -> None:
    """Record the pods that cannot be evicted: on every node if a step may drain one, else at least on `nodes`."""
    predict = any(_may_drain(step, section) for step in request.context_for(snapshot.key).steps)
    budgets = read_budgets(source)
    section.budgets = sum(map(len, budgets.values()))
    queries = [
        PODS.where(namespace=namespace, labels=labels)
        for namespace in budgets
        for labels in pod_queries(budgets[namespace])
    ]
    section.complete = predict or len(queries) <= len(nodes)
    if not section.complete:
        by_node = [PODS.where(fields={"spec.nodeName": node.name}) for node in nodes]
        section.obstacles = _obstacles(source, by_node, budgets)
        return

    if source.client is None:
        require_saved_pods(source, [each for group in budgets.values() if pod_queries(group) for each in group])
    if len(queries) <= CHEAP_QUERIES:
        section.obstacles = _obstacles(source, queries, budgets)
        return

    section.fingerprint = hashlib.sha256(msgspec.json.encode([budgets, [node.name for node in nodes]])).hexdigest()
    if section.fingerprint == earlier.fingerprint and reuses(earlier.read_at, REUSE, snapshot, request):
        section.obstacles, section.read_at = earlier.obstacles, earlier.read_at
        return
    section.obstacles, section.read_at = _obstacles(source, queries, budgets), request.now


def require_saved_pods(source: Source, budgets: list[PodDisruptionBudget]) -> None:
    """Raise if the saved files have a budget without its pods, because the budget would then seem to block nothing."""
    namespaces = {budget.metadata.namespace for budget in budgets}
    by_namespace = {namespace: source.read(PODS.where(namespace=namespace)) for namespace in namespaces}
    for budget in budgets:
        selector, status, pods = budget.spec.selector, budget.status, by_namespace[budget.metadata.namespace]
        saved = sum(selector.matches(pod.metadata.labels) for pod in pods) if selector else 0
        if saved < max(status.current_healthy, min(1, status.expected_pods)):
            raise ClusterError(
                Reason.NOT_SAVED, f"The saved files lack pods of {budget.reference}. Save that namespace's pods too."
            )


def _obstacles(
    source: Source, queries: list[Kind[Pod]], budgets: dict[str, list[PodDisruptionBudget]]
) -> list[Obstacle]:
    source.prefetch(*queries)
    found = {
        _obstacle(pod, budgets.get(pod.metadata.namespace, []), source)
        for query in queries
        for pod in source.read(query)
    }
    return sorted(filter(None, found), key=lambda each: (each.node, each.pod))


def _obstacle(pod: Pod, budgets: list[PodDisruptionBudget], source: Source) -> Obstacle | None:
    found = obstacle(pod, budgets)
    if found is None or found.cause is Cause.OVERLAP:
        return found
    return replace(found, release=operators.release(covering(pod, budgets)[0], pod, source))


def _drain_start(node: Node, source: Source, now: datetime) -> datetime:
    """Estimate when a drain that Upgate sees for the first time began: from the node's phase, or else its cordon."""
    if node.since and node.phase.in_flight:
        return node.since
    items = Reader(source, {}).want(TAINTED_NODES.where(name=node.name)) if node.cordoned else []
    return next((item.cordoned_at for item in items if item.cordoned_at), now)
