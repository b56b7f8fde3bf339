"""InPlace pools: one node at a time drains, reboots and is uncordoned. This upgrader checks no pause."""

from upgate.lab import nodes
from upgate.lab.hypershift import names
from upgate.lab.hypershift.context import ReconcileContext
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import annotations_of, is_true, name_of
from upgate.lab.openshift.names import annotation
from upgate.lab.openshift.releases import Release


def busy(node: Object) -> bool:
    draining = annotation(node, "desiredDrain") != annotation(node, "lastAppliedDrain")
    return draining or annotation(node, "currentConfig") != annotation(node, "desiredConfig")


def upgraded(node: Object, machine_set: Object) -> bool:
    return annotation(node, "currentConfig") == annotations_of(machine_set)[names.TARGET] and not busy(node)


def roll(context: ReconcileContext, machine_set: Object) -> None:
    pool, target = name_of(machine_set), annotations_of(machine_set)[names.TARGET]
    if annotations_of(machine_set)[names.CURRENT] == target:
        return
    waiting = [node for node in context.nodes(pool) if not upgraded(node, machine_set)]
    if not waiting:
        finished = {"metadata": {"annotations": {names.CURRENT: target}}}
        context.management.merge_patch(names.MACHINE_SET, pool, finished, context.home)
    elif node := next(filter(busy, waiting), None):
        _reconcile_node(context, node, Release.parse(machine_set["spec"]["template"]["spec"]["version"]))
    else:
        _annotate(context, waiting[0], desiredConfig=target, desiredDrain=f"drain-{target}")


def _reconcile_node(context: ReconcileContext, node: Object, release: Release) -> None:
    name, drain, desired = name_of(node), annotation(node, "desiredDrain"), annotation(node, "desiredConfig")
    if drain != annotation(node, "lastAppliedDrain"):
        draining = drain.startswith("drain")
        context.guest.merge_patch(NODE, name, nodes.cordon_patch(node, draining))
        if not (draining and nodes.drain(context.guest, name)):
            _annotate(context, node, lastAppliedDrain=drain)
    elif name in context.faults.degraded_nodes:
        _annotate(context, node, state="Degraded", reason="failed to apply the OS image")
    elif name in context.faults.stalled_nodes:
        return
    elif annotation(node, "state") != "Working":
        _annotate(context, node, state="Working", reason="")
        nodes.set_ready(context.guest, node, None, at=context.now)
    elif not is_true(node, "Ready"):
        nodes.set_ready(context.guest, node, True, at=context.now, **release.node_info)
    else:
        _annotate(context, node, state="Done", currentConfig=desired, desiredDrain=f"uncordon-{desired}")


def _annotate(context: ReconcileContext, node: Object, **notes: str) -> None:
    annotations = {names.MC + key: value for key, value in notes.items()}
    context.guest.merge_patch(NODE, name_of(node), {"metadata": {"annotations": annotations}})
