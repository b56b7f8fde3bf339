from upgate.gate import Verdict, failed, gate, passed, unknown, warned
from upgate.kube.objects import reference
from upgate.plan import Errand, StepKind
from upgate.script import Situation
from upgate.snapshot import Assessment, Node, Phase
from upgate.words import count, one_line, some


@gate("nodes")
def nodes(situation: Situation) -> Verdict | None:
    """Every node is well, apart from what its own update does to it."""
    snapshot, step = situation.snapshot, situation.step
    if not situation.needs_health:
        return None
    every = [(pool.name, node) for pool in snapshot.pools for node in pool.nodes]
    if not snapshot.unlinked:
        snapshot.require("Node")
    if not every and not snapshot.unlinked:
        idle = bool(snapshot.pools) and not any(pool.total for pool in snapshot.pools) and bool(snapshot.key)
        return None if idle else unknown("The cluster shows no nodes.")

    # Another tool's roll shows only as a cordon, which covers the node's reboot too.
    theirs = step.rolls if situation.errand is Errand.TAKEN else []
    faults = [
        (pool, node, fault)
        for pool, node in every
        if (fault := _fault(node)) and not (pool in theirs and node.cordoned)
    ]
    if not faults and snapshot.unlinked:
        machines = f"No fault in {count(len(every), 'machine')}. " if every else ""
        unseen = snapshot.gaps.get("Node", "Its Nodes cannot be seen.")
        return warned(machines + unseen, remedy="Link the cluster's own API server.", causes=["unlinked"])
    if not faults:
        return passed(f"No fault in {count(len(every), 'node')}.")
    message = some((f"{node.name}: {one_line(fault)}" for _, node, fault in faults), separator="; ")
    objects = [reference("Node", node.name) for _, node, _ in faults]
    replaced = step.replaces_nodes and step.kind is StepKind.POOL
    if replaced and all(pool == step.pool and node.phase is not Phase.UPDATED for pool, node, _ in faults):
        return warned(f"{message}. This step replaces them.", objects)
    return failed(message, objects, remedy="Repair or uncordon each node, or remove it from the cluster.")


def _fault(node: Node) -> str:
    if node.assessment is Assessment.DEGRADED:
        return node.message or "Degraded"
    if node.phase.in_flight:
        return ""
    if node.troubles:
        return node.troubles[0].message
    return "Cordoned, and not by an update" if node.cordoned else ""
