"""The machine-config daemon and the drain controller: one node's way from its current config to its desired one."""

from datetime import datetime, timedelta
from enum import IntEnum, auto

from upgate.lab.kinds import NODE, Object
from upgate.lab.nodes import cordon_patch, drain, set_ready
from upgate.lab.objects import is_true, name_of
from upgate.lab.openshift.faults import DegradedNode, NotReadyNode, StuckDrain
from upgate.lab.openshift.names import note, notes
from upgate.lab.openshift.scene import Scene

DRAIN_TIMEOUT = timedelta(hours=1)


class Stage(IntEnum):
    IDLE = auto()
    SELECTED = auto()
    PREPARED = auto()
    DRAIN_REQUESTED = auto()
    DRAINING = auto()
    DRAINED = auto()
    REBOOT_REQUESTED = auto()
    DOWN = auto()
    BOOTED = auto()
    UNCORDONED = auto()


def stage_of(node: Object) -> Stage:
    desired, request = note(node, "desiredConfig"), note(node, "desiredDrain")
    served = request == note(node, "lastAppliedDrain")
    if desired == note(node, "currentConfig"):
        return Stage.IDLE
    if request == f"uncordon-{desired}":
        return Stage.UNCORDONED if served else Stage.BOOTED
    if note(node, "post-config-action") == "Rebooting":
        return Stage.REBOOT_REQUESTED if is_true(node, "Ready") else Stage.DOWN
    if request == f"drain-{desired}":
        return (
            Stage.DRAINED if served else Stage.DRAINING if node["spec"].get("unschedulable") else Stage.DRAIN_REQUESTED
        )
    return Stage.PREPARED if note(node, "state") == "Working" else Stage.SELECTED


def annotate(scene: Scene, node: Object, values: dict[str, str], patch: Object | None = None) -> None:
    patch = {"metadata": {"annotations": notes(values)}, **(patch or {})}
    node.update(scene.api.acting_as("machine-config-daemon").merge_patch(NODE, name_of(node), patch))


class Daemons:
    def __init__(self) -> None:
        self._draining_since: dict[str, datetime] = {}

    def reconcile(self, scene: Scene) -> None:
        for node in scene.nodes.values():
            if note(node, "desiredConfig"):
                self._reconcile_node(scene, node)

    def _reconcile_node(self, scene: Scene, node: Object) -> None:
        stage, name = stage_of(node), name_of(node)
        fault = scene.fault(DegradedNode, name)
        if fault and not (fault.on_its_turn and stage is Stage.IDLE):
            _degrade(scene, node, fault.reason)
        elif stage is Stage.DRAINING:
            self._drain(scene, node)
        elif stage is not Stage.IDLE and note(node, "desiredConfig") not in scene.configs:
            _degrade(scene, node, f'machineconfig "{note(node, "desiredConfig")}" not found')
        elif note(node, "state") == "Degraded":
            annotate(scene, node, {"state": "Done" if stage is Stage.IDLE else "Working", "reason": ""})
        elif is_true(node, "Ready") or (stage is Stage.DOWN and not scene.fault(NotReadyNode, name)):
            _advance(scene, node, stage)

    def _drain(self, scene: Scene, node: Object) -> None:
        name = name_of(node)
        if not drain(scene.api, name):
            self._draining_since.pop(name, None)
            annotate(scene, node, {"lastAppliedDrain": note(node, "desiredDrain"), "state": "Working", "reason": ""})
            return
        scene.awaits_deadline = True
        fault = scene.fault(StuckDrain, name)
        since = self._draining_since.setdefault(name, scene.now - fault.age if fault else scene.now)
        if scene.now - since >= DRAIN_TIMEOUT:
            _degrade(
                scene, node, f"failed to drain node: {name} after 1 hour. Please see machine-config-controller logs"
            )


def _degrade(scene: Scene, node: Object, reason: str) -> None:
    if (note(node, "state"), note(node, "reason")) != ("Degraded", reason):
        annotate(scene, node, {"state": "Degraded", "reason": reason})


def _advance(scene: Scene, node: Object, stage: Stage) -> None:
    desired = note(node, "desiredConfig")
    kubelet = scene.api.acting_as("kubelet")
    match stage:
        case Stage.SELECTED:
            annotate(scene, node, {"state": "Working"})
        case Stage.PREPARED if len(scene.nodes) > 1:
            annotate(scene, node, {"desiredDrain": f"drain-{desired}"})
        case Stage.DRAIN_REQUESTED:
            annotate(scene, node, {}, cordon_patch(node, True))
        case Stage.PREPARED | Stage.DRAINED:  # A single node has nowhere to drain to.
            annotate(scene, node, {"post-config-action": "Rebooting"})
        case Stage.REBOOT_REQUESTED:
            node.update(set_ready(kubelet, node, None, at=scene.now))
        case Stage.DOWN:
            node.update(set_ready(kubelet, node, True, at=scene.now, **scene.release_of(desired).node_info))
            annotate(scene, node, {"post-config-action": "", "desiredDrain": f"uncordon-{desired}"})
        case Stage.BOOTED:
            annotate(scene, node, {"lastAppliedDrain": f"uncordon-{desired}"}, cordon_patch(node, False))
        case Stage.UNCORDONED:
            annotate(scene, node, {"currentConfig": desired, "state": "Done"})
