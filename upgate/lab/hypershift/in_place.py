"""InPlace pools: one node at a time drains, reboots and is uncordoned. This upgrader checks no pause."""

from upgate.lab import nodes
from upgate.lab.hypershift import names
from upgate.lab.hypershift.scene import Scene
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import annotations_of, is_true, name_of
from upgate.lab.openshift.releases import Release


def note(node: Object, key: str) -> str:
    return annotations_of(node).get(names.MC + key, "")


def busy(node: Object) -> bool:
    draining = note(node, "desiredDrain") != note(node, "lastAppliedDrain")
    return draining or note(node, "currentConfig") != note(node, "desiredConfig")


def upgraded(node: Object, machine_set: Object) -> bool:
    return note(node, "currentConfig") == annotations_of(machine_set)[names.TARGET] and not busy(node)


def roll(scene: Scene, machine_set: Object) -> None:
    pool, target = name_of(machine_set), annotations_of(machine_set)[names.TARGET]
    if annotations_of(machine_set)[names.CURRENT] == target:
        return
    waiting = [node for node in scene.nodes(pool) if not upgraded(node, machine_set)]
    if not waiting:
        finished = {"metadata": {"annotations": {names.CURRENT: target}}}
        scene.management.merge_patch(names.MACHINE_SET, pool, finished, scene.home)
    elif node := next(filter(busy, waiting), None):
        _advance(scene, node, Release.parse(machine_set["spec"]["template"]["spec"]["version"]))
    else:
        _annotate(scene, waiting[0], desiredConfig=target, desiredDrain=f"drain-{target}")


def _advance(scene: Scene, node: Object, release: Release) -> None:
    name, drain, desired = name_of(node), note(node, "desiredDrain"), note(node, "desiredConfig")
    if drain != note(node, "lastAppliedDrain"):
        draining = drain.startswith("drain")
        scene.guest.merge_patch(NODE, name, nodes.cordon_patch(node, draining))
        if not (draining and nodes.drain(scene.guest, name)):
            _annotate(scene, node, lastAppliedDrain=drain)
    elif name in scene.faults.degraded_nodes:
        _annotate(scene, node, state="Degraded", reason="failed to apply the OS image")
    elif name in scene.faults.stalled_nodes:
        return
    elif note(node, "state") != "Working":
        _annotate(scene, node, state="Working", reason="")
        nodes.set_ready(scene.guest, node, None, at=scene.now)
    elif not is_true(node, "Ready"):
        nodes.set_ready(scene.guest, node, True, at=scene.now, **release.node_info)
    else:
        _annotate(scene, node, state="Done", currentConfig=desired, desiredDrain=f"uncordon-{desired}")


def _annotate(scene: Scene, node: Object, **notes: str) -> None:
    annotations = {names.MC + key: value for key, value in notes.items()}
    scene.guest.merge_patch(NODE, name_of(node), {"metadata": {"annotations": annotations}})
