"""The Machine controller and its infrastructure provider, and the MachineHealthCheck controller."""

from datetime import datetime, timedelta

from upgate.lab import nodes
from upgate.lab.clusterapi.dialect import (
    CLONED_FROM,
    CONTROL_PLANE,
    FINALIZER,
    PRE_TERMINATE,
    TEMPLATE,
    dig,
)
from upgate.lab.clusterapi.scene import Fault, Said, Scene, available, leaving, said
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import annotations_of, is_true, labels_of, name_of, timestamp

UNHEALTHY_AFTER = timedelta(minutes=5)


def create(scene: Scene, owner: Object, version: str, template: str, labels: dict[str, str], **notes: str) -> Object:
    blueprint, name = scene.blueprint, scene.next_name(name_of(owner))
    spec = blueprint.machine_spec(scene.dialect, version, scene.dialect.ref(TEMPLATE.api_version, "LabMachine", name))
    machine = blueprint.new(scene.dialect.kind("Machine"), name, labels, spec=spec)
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
    name, status = name_of(machine), machine.get("status", {})
    template = scene.objects[TEMPLATE.name].get(annotations_of(machine)[CLONED_FROM])
    if "nodeRef" not in status:
        broken = not template or scene.suffers(Fault.NEVER_JOINS, machine)
        if broken or "phase" not in status:
            why = "The image cannot be downloaded" if broken else "The host is booting"
            waiting = ("NodeHealthy", None, "InspectionFailed", "Waiting for a Node to exist")
            scene.report(machine, ("InfrastructureReady", False, "NotReady", why), waiting, phase="Provisioning")
            return
        kubelet = dig(template, "spec", "template", "spec", "kubelet") or machine["spec"]["version"]
        role = {f"{nodes.ROLE}control-plane": ""} if CONTROL_PLANE in labels_of(machine) else {}
        node = join(scene, scene.group_of(machine), name, kubelet, role)
        scene.report(
            machine,
            ("InfrastructureReady", True, "Ready", ""),
            ("NodeHealthy", False, "NodeNotHealthy", "* Node.Ready: cni plugin not initialized"),
            phase="Running",
            nodeRef={"name": name},
            nodeInfo=node["status"]["nodeInfo"],
        )
        return
    healthy = not scene.suffers(Fault.NODE_NOT_READY, machine)
    if guest := scene.blueprint.guest:
        node = guest.api.get(NODE, name)
        if is_true(node, "Ready") != healthy:
            nodes.set_ready(guest.api, node, healthy, at=scene.now)
    message = "" if healthy else "* Node.Ready: container runtime is down"
    scene.report(machine, ("NodeHealthy", healthy, "NodeHealthy" if healthy else "NodeNotHealthy", message))


def join(scene: Scene, group: str, name: str, version: str, labels: dict[str, str], *, ready: bool = False) -> Object:
    node = nodes.build_node(name, version + scene.blueprint.kubelet_suffix, labels=labels, at=scene.now)
    node["status"]["conditions"] = nodes.node_conditions(ready, at=scene.now)
    if scene.blueprint.guest:
        scene.blueprint.guest.api.create(node)
    scene.memory.joined.append((group, version))
    return node


def _leave(scene: Scene, machine: Object) -> None:
    name, guest, stage = name_of(machine), scene.blueprint.guest, said(machine, "Deleting").get("reason")
    has_node = "nodeRef" in machine.get("status", {})
    if has_node and stage in (None, "DrainingNode"):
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


def check_health(scene: Scene) -> None:
    machines = scene.all("Machine")
    healthy = sum(map(available, machines))
    allowed = len(machines) - healthy <= scene.blueprint.max_unhealthy
    for check in scene.all("MachineHealthCheck"):
        if scene.paused(check):
            continue
        for machine in machines:
            if verdict := _verdict(scene, machine, allowed):
                scene.report(machine, *verdict)
        refusal = "Remediation is not allowed, the number of not started or unhealthy machines exceeds maxUnhealthy"
        said_ = ("RemediationAllowed", "") if allowed else ("TooManyUnhealthy", refusal)
        scene.report(
            check, ("RemediationAllowed", allowed, *said_), expectedMachines=len(machines), currentHealthy=healthy
        )


def _verdict(scene: Scene, machine: Object, allowed: bool) -> list[Said]:
    health = said(machine, "NodeHealthy")
    if leaving(machine) or health.get("status") != "False":
        recovered = available(machine) and said(machine, "HealthCheckSucceeded")
        return (
            [("HealthCheckSucceeded", True, "Succeeded", ""), ("OwnerRemediated", True, "Done", "")]
            if recovered
            else []
        )
    scene.busy = True
    if scene.now - datetime.fromisoformat(health["lastTransitionTime"]) < UNHEALTHY_AFTER:
        return []
    failed: Said = ("HealthCheckSucceeded", False, "UnhealthyNode", "Condition Ready on Node is False for more than 5m")
    return (
        [failed, ("OwnerRemediated", False, "WaitingForRemediation", "Waiting for remediation")]
        if allowed
        else [failed]
    )
