"""Replace pools: a new machine joins and becomes ready, and then an old one is drained and deleted."""

from upgate.lab import nodes
from upgate.lab.hypershift import names
from upgate.lab.hypershift.scene import Scene
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import annotations_of, condition, digest, is_true, name_of, with_conditions
from upgate.lab.openshift.releases import Release

FINALIZER = "machine.cluster.x-k8s.io"


def of(scene: Scene, pool: str) -> list[Object]:
    return scene.management.list(names.MACHINE, scene.home, labels=f"{names.DEPLOYMENT_NAME}={pool}")


def converged(scene: Scene, deployment: Object) -> bool:
    machines, spec = of(scene, name_of(deployment)), deployment["spec"]
    current = [each for each in machines if each["spec"] == spec["template"]["spec"] and is_true(each, "NodeHealthy")]
    return len(current) == len(machines) == int(spec["replicas"])


def roll(scene: Scene, deployment: Object, *, cluster_paused: bool, on_delete: bool) -> None:
    if cluster_paused:
        return
    pool, spec = name_of(deployment), deployment["spec"]
    machines = of(scene, pool)
    busy = [_advance(scene, machine, pool) for machine in machines]
    if any(busy) or names.PAUSED in annotations_of(deployment):
        return
    old = [each for each in machines if each["spec"] != spec["template"]["spec"] and not on_delete]
    if len(machines) > spec["replicas"]:
        scene.management.delete(names.MACHINE, name_of((old or machines)[0]), scene.home)
    elif old or len(machines) < spec["replicas"]:
        create(scene, deployment, taken={name_of(each) for each in machines})


def create(scene: Scene, deployment: Object, taken: set[str], *, ready: bool = False) -> str:
    pool, template = name_of(deployment), deployment["spec"]["template"]["spec"]
    candidates = (f"{pool}-{digest(template)[:5]}-{index}" for index in range(len(taken) + 1))
    name = next(each for each in candidates if each not in taken)
    labels, annotations = {names.DEPLOYMENT_NAME: pool}, {names.POOL: f"{scene.namespace}/{pool}"}
    machine = names.MACHINE.new(name, scene.home, labels=labels, annotations=annotations, spec=template)
    machine["metadata"]["finalizers"] = [FINALIZER]
    machine = scene.management.create(machine)
    if ready:
        _join(scene, machine, pool, ready=True)
    return name


def build_node(scene: Scene, name: str, pool: str, version: str, annotations: dict[str, str]) -> Object:
    info = Release.parse(version).node_info
    labels = {names.POOL: pool, f"{nodes.ROLE}worker": ""}
    annotations = annotations | {"cluster.x-k8s.io/cluster-namespace": scene.home}
    return nodes.build_node(name, info["kubeletVersion"], labels=labels, annotations=annotations, at=scene.now)


def _advance(scene: Scene, machine: Object, pool: str) -> bool:
    """Whether it was on its way in or out."""
    name, phase = name_of(machine), machine.get("status", {}).get("phase")
    node = scene.guest.find(NODE, name)
    if "deletionTimestamp" in machine["metadata"]:
        if node and not node["spec"].get("unschedulable"):
            scene.guest.merge_patch(NODE, name, nodes.cordon_patch(node, True))
        elif not nodes.drain(scene.guest, name):
            scene.guest.delete(NODE, name, missing_ok=True)
            scene.management.merge_patch(names.MACHINE, name, {"metadata": {"finalizers": None}}, scene.home)
    elif phase is None:
        _join(scene, machine, pool, ready=False)
    elif phase == "Provisioned" and node:
        _report(scene, machine, nodes.set_ready(scene.guest, node, True, at=scene.now), "Running")
    else:
        _report(scene, machine, node or {}, "Running")
        return False
    return True


def _join(scene: Scene, machine: Object, pool: str, *, ready: bool) -> None:
    node = build_node(scene, name_of(machine), pool, machine["spec"]["version"], {})
    node["status"]["conditions"] = nodes.node_conditions(ready, at=scene.now)
    _report(scene, machine, scene.guest.apply(node), "Running" if ready else "Provisioned")


def _report(scene: Scene, machine: Object, node: Object, phase: str) -> None:
    ready = is_true(node, "Ready")
    healthy = condition("NodeHealthy", ready, "" if ready else "NodeConditionsFailed", at=scene.now)
    conditions = with_conditions(machine.get("status", {}).get("conditions"), healthy)
    status = {"phase": phase, "nodeRef": {"kind": "Node", "name": name_of(machine)}, "conditions": conditions}
    scene.management.set_status(machine, status)
