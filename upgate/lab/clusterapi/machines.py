"""The Machine controller and its infrastructure provider."""

from datetime import datetime, timedelta

from upgate.lab import nodes
from upgate.lab.clusterapi.dialect import (
    CLONED_FROM,
    CONTROL_PLANE,
    DEPLOYMENT_NAME,
    FINALIZER,
    PRE_DRAIN,
    PRE_TERMINATE,
    TEMPLATE,
    dig,
)
from upgate.lab.clusterapi.scene import Fault, Said, Scene, has_node, holds, leaving, said
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import annotations_of, is_true, labels_of, name_of, timestamp


def create(
    scene: Scene, owner: Object, version: str, template: str, labels: dict[str, str], gates: list[Object], **notes: str
) -> Object:
    blueprint, name = scene.blueprint, scene.next_name(name_of(owner))
    spec = blueprint.machine_spec(scene.dialect, version, scene.dialect.ref(TEMPLATE.api_version, "LabMachine", name))
    machine = blueprint.new(
        scene.dialect.kind("Machine"), name, labels, spec=spec | ({"readinessGates": gates} if gates else {})
    )
    machine["metadata"] |= {
        "annotations": {CLONED_FROM: template, **notes},
        "finalizers": [FINALIZER],
        "ownerReferences": [owned_by(owner)],
    }
    return scene.create(machine)


def owned_by(owner: Object) -> Object:
    identity = {"name": name_of(owner), "uid": owner["metadata"]["uid"], "controller": True}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity}


def reconcile(scene: Scene) -> None:
    for name in list(scene.objects["Machine"]):
        for _ in range(4 if scene.instant else 1):
            machine = scene.objects["Machine"].get(name)
            if machine and not scene.paused(machine):
                (_leave if leaving(machine) else _live)(scene, machine)


def _live(scene: Scene, machine: Object) -> None:
    if not has_node(machine):
        _provision(scene, machine)
        return
    well = not scene.suffers(Fault.NODE_NOT_READY, machine)
    if guest := scene.blueprint.guest:
        node = guest.api.get(NODE, name_of(machine))
        if is_true(node, "Ready") != well:
            nodes.set_ready(guest.api, node, well, at=scene.now)
    message = "" if well else "* Node.Ready: container runtime is down"
    health: Said = ("NodeHealthy", well, "NodeHealthy" if well else "NodeNotHealthy", message)
    scene.report(machine, _infrastructure(scene, machine), health, *_add_ons(scene, machine))


def _provision(scene: Scene, machine: Object) -> None:
    name = name_of(machine)
    template = scene.objects[TEMPLATE.name].get(annotations_of(machine)[CLONED_FROM])
    broken = not template or scene.suffers(Fault.NEVER_JOINS, machine)
    if broken or "phase" not in machine.get("status", {}):
        why = "The image cannot be downloaded" if broken else "The host is booting"
        waiting = ("NodeHealthy", None, "InspectionFailed", "Waiting for a Node to exist")
        scene.report(machine, ("InfrastructureReady", False, "NotReady", why), waiting, phase="Provisioning")
        return
    kubelet = dig(template, "spec", "template", "spec", "kubelet") or machine["spec"]["version"]
    role = {f"{nodes.ROLE}control-plane": ""} if CONTROL_PLANE in labels_of(machine) else {}
    scene.patch(machine, {"spec": {"providerID": scene.provider_id(name)}})
    node = join(scene, scene.group_of(machine), name, kubelet, role)
    scene.report(
        machine,
        _infrastructure(scene, machine),
        ("NodeHealthy", False, "NodeNotHealthy", "* Node.Ready: cni plugin not initialized"),
        phase="Running",
        nodeRef={"name": name},
        nodeInfo=node["status"]["nodeInfo"],
    )


def _infrastructure(scene: Scene, machine: Object) -> Said:
    if scene.suffers(Fault.INFRASTRUCTURE_NOT_READY, machine):
        return "InfrastructureReady", False, "NotReady", "The host's services are still starting"
    return "InfrastructureReady", True, "Ready", ""


def _add_ons(scene: Scene, machine: Object) -> list[Said]:
    """Return a worker's readiness gates, as the add-ons that own them would report them."""
    gates = () if CONTROL_PLANE in labels_of(machine) else machine["spec"].get("readinessGates", ())
    down = scene.suffers(Fault.READINESS_GATE_FALSE, machine)
    state = (False, "Degraded", "Its add-on is down") if down else (True, "Running", "")
    return [(gate["conditionType"], *state) for gate in gates]


def join(scene: Scene, group: str, name: str, version: str, labels: dict[str, str], *, ready: bool = False) -> Object:
    node = nodes.build_node(name, version + scene.blueprint.kubelet_suffix, labels=labels, at=scene.now)
    node["status"]["conditions"] = nodes.node_conditions(ready, at=scene.now)
    node["spec"]["providerID"] = scene.provider_id(name)
    if scene.blueprint.guest:
        scene.blueprint.guest.api.create(node)
    scene.memory.joined.append((group, version))
    return node


def _leave(scene: Scene, machine: Object) -> None:
    name, guest, stage = name_of(machine), scene.blueprint.guest, said(machine, "Deleting").get("reason")
    if hook := next((key for key in annotations_of(machine) if key.startswith(PRE_DRAIN)), None):
        scene.report(machine, ("Deleting", True, "WaitingForPreDrainHook", f"Waiting for {hook}"), phase="Deleting")
        return
    stage = None if stage in ("NotDeleting", "WaitingForPreDrainHook") else stage
    if has_node(machine) and stage in (None, "DrainingNode"):
        if guest and stage is None:
            guest.api.merge_patch(NODE, name, nodes.cordon_patch(guest.api.get(NODE, name), True))
        if (kept := _pods_kept(scene, machine)) or stage is None:
            _report_drain(scene, machine, kept)
            return
    if PRE_TERMINATE in annotations_of(machine):
        waiting = f"Waiting for pre-terminate hooks to succeed (hooks: {PRE_TERMINATE})"
        scene.report(machine, ("Deleting", True, "WaitingForPreTerminateHook", waiting), phase="Deleting")
        return
    if guest:
        guest.api.delete(NODE, name, missing_ok=True)
    scene.patch(machine, {"metadata": {"finalizers": None}})
    del scene.objects["Machine"][name]


def _pods_kept(scene: Scene, machine: Object) -> list[tuple[str, str]]:
    guest = scene.blueprint.guest
    kept = nodes.drain(guest.api, name_of(machine)) if guest else []
    injected = [("shop", "postgres-0")] if scene.suffers(Fault.DRAIN_BLOCKED, machine) else []
    return [(pod["metadata"]["namespace"], name_of(pod)) for pod in kept] + injected


def _report_drain(scene: Scene, machine: Object, kept: list[tuple[str, str]]) -> None:
    started = dig(machine, "status", "deletion", "nodeDrainStartTime") or timestamp(scene.now)
    lines = [
        f"* Pod {namespace}/{pod}: cannot evict pod as it would violate the pod's disruption budget. "
        f"The disruption budget {pod.removesuffix('-0')} needs 1 healthy pods and has 1 currently"
        for namespace, pod in kept
    ]
    message = "\n".join([f"Drain not completed yet (started at {started}):", *lines])
    deleting = ("Deleting", True, "DrainingNode", message)
    scene.report(machine, deleting, phase="Deleting", deletion={"nodeDrainStartTime": started})


def report(scene: Scene) -> None:
    """Sum up each Machine's conditions as `Ready` and `Available`, which is all that a rollout goes by."""
    for machine in scene.all("Machine"):
        if not scene.paused(machine):
            ready = _ready(machine)
            staying: list[Said] = [] if leaving(machine) else [("Deleting", False, "NotDeleting", "")]
            scene.report(machine, ready, _available(scene, machine, ready[1]), *staying)


def _ready(machine: Object) -> Said:
    gates = [gate["conditionType"] for gate in machine["spec"].get("readinessGates", ())]
    checked = ["HealthCheckSucceeded"] if said(machine, "HealthCheckSucceeded") else []
    unmet = {type_: said(machine, type_) for type_ in ("InfrastructureReady", "NodeHealthy", *checked, *gates)}
    unmet = {type_: each for type_, each in unmet.items() if each.get("status") != "True"}
    lines = [f"* {type_}: {_gist(each)}" for type_, each in unmet.items()]
    if leaving(machine):
        return "Ready", False, "NotReady", "\n".join(["* Deleting: The Machine is being deleted", *lines])
    if any(each.get("status") == "False" for each in unmet.values()):
        return "Ready", False, "NotReady", "\n".join(lines)
    return ("Ready", None, "ReadyUnknown", "\n".join(lines)) if unmet else ("Ready", True, "Ready", "")


def _gist(condition: Object) -> str:
    return str(condition.get("message") or condition.get("reason") or "Nothing has reported it").removeprefix("* ")


def _available(scene: Scene, machine: Object, ready: bool | None) -> Said:
    if not ready:
        return "Available", False, "NotReady", ""
    deployment = scene.objects["MachineDeployment"].get(labels_of(machine).get(DEPLOYMENT_NAME, ""))
    wait = timedelta(seconds=dig(deployment, *scene.dialect.min_ready_path) or 0)
    was_ready = holds(machine, "Ready")
    since = datetime.fromisoformat(said(machine, "Ready")["lastTransitionTime"]) if was_ready else scene.now
    if wait and scene.now - since < wait and not scene.installing:
        scene.busy = True
        return "Available", False, "WaitingForMinReadySeconds", ""
    return "Available", True, "Available", ""
