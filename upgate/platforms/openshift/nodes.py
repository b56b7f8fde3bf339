"""Which pool a node is in, and how far its update has come. The node's annotations are the authority."""

from collections.abc import Mapping, Sequence

from upgate import node_health
from upgate.kube.core import NodeObject
from upgate.platforms.ocp.objects import MACHINE_CONFIG
from upgate.platforms.openshift.objects import MachineConfigPool
from upgate.platforms.pools import assess_phase
from upgate.snapshot import Assessment, Node, Phase

_PREFIX = f"{MACHINE_CONFIG}/"


def pools_of(node: NodeObject, pools: Sequence[MachineConfigPool]) -> list[MachineConfigPool]:
    """Its pool. None means that it is not managed, and several that it cannot be."""
    labels = node.metadata.labels
    if labels.get("kubernetes.io/os") == "windows":
        return []
    matching = [
        pool
        for pool in pools
        if (selector := pool.spec.node_selector) and not selector.empty and selector.matches(labels)
    ]
    if len(matching) < 2:
        return matching
    masters = [pool for pool in matching if pool.name == "master"]
    return masters or [pool for pool in matching if pool.name != "worker"] or matching


def managed_node(item: NodeObject, pool: MachineConfigPool, config_versions: Mapping[str, str], target: str) -> Node:
    notes = item.metadata.annotations
    current, desired = notes.get(_PREFIX + "currentConfig"), notes.get(_PREFIX + "desiredConfig")
    state = notes.get(_PREFIX + "state")
    version = config_versions.get(current or "")
    rendered = pool.spec.configuration.name

    new_image = notes.get(_PREFIX + "desiredImage", "") != notes.get(_PREFIX + "currentImage", "")
    if current and desired and (desired != current or new_image):
        phase = _phase_in_flight(notes)
    elif version == target and (current == rendered or config_versions.get(rendered, target) != target):
        phase = Phase.UPDATED
    else:
        phase = Phase.PAUSED if pool.spec.paused else Phase.PENDING

    node = _node(item, phase, assess_phase(phase))
    node.version, node.current_config, node.desired_config = version, current, desired
    if desired and state in ("Degraded", "Unreconcilable"):
        node.assessment, node.message = Assessment.DEGRADED, notes.get(_PREFIX + "reason") or state
    elif not phase.in_flight and (why := _unavailable(node, settled=bool(current) and state == "Done")):
        node.assessment, node.message = Assessment.UNAVAILABLE, why
    return node


def unmanaged_node(item: NodeObject, message: str) -> Node:
    node = _node(item, Phase.PENDING, Assessment.EXCLUDED)
    node.message = message
    if why := _unavailable(node, settled=True):
        node.assessment, node.message = Assessment.UNAVAILABLE, why
    return node


def _node(item: NodeObject, phase: Phase, assessment: Assessment) -> Node:
    return Node(
        name=item.name,
        phase=phase,
        assessment=assessment,
        kubelet_version=item.status.node_info.kubelet_version or None,
        cordoned=item.spec.unschedulable,
        troubles=node_health.troubles(item),
    )


def _phase_in_flight(notes: Mapping[str, str]) -> Phase:
    state = notes.get(_PREFIX + "state")
    wanted, applied = notes.get(_PREFIX + "desiredDrain"), notes.get(_PREFIX + "lastAppliedDrain")
    if wanted and applied and (state == "Done" or (wanted != applied and wanted.startswith("drain"))):
        return Phase.DRAINING
    # The daemon announces a reboot in `post-config-action`, and never in `state`, where `oc` looks for it.
    return Phase.REBOOTING if "Rebooting" in (state, notes.get(_PREFIX + "post-config-action")) else Phase.UPDATING


def _unavailable(node: Node, *, settled: bool) -> str:
    for trouble in node.troubles:
        if trouble.condition in node_health.UNAVAILABLE:
            return trouble.message
    if node.cordoned:
        return "Cordoned"
    return "" if settled else "The machine-config daemon has not settled this node"
