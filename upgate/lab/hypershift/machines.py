"""Replace pools: a new machine joins and becomes ready, and then an old one is drained and deleted."""

from upgate.lab import nodes
from upgate.lab.hypershift import names
from upgate.lab.hypershift.scene import Scene
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import annotations_of, condition, digest, is_true, labels_of, name_of, with_conditions
from upgate.lab.openshift.releases import Release

FINALIZER = "machine.cluster.x-k8s.io"


def of(scene: Scene, pool: str) -> list[Object]:
    return scene.management.list(names.MACHINE, scene.home, labels=f"{names.DEPLOYMENT_NAME}={pool}")


def converged(scene: Scene, deployment: Object) -> bool:
    machines, spec = of(scene, name_of(deployment)), deployment["spec"]
    current = [
        each for each in machines if spec["template"]["spec"].items() <= each["spec"].items() and is_true(each, "Ready")
    ]
    return len(current) == len(machines) == int(spec["replicas"])


def install(scene: Scene, deployment: Object) -> None:
    machine_set, taken = _resize(scene, deployment, deployment["spec"]["replicas"]), set[str]()
    for _ in range(deployment["spec"]["replicas"]):
        machine = _create(scene, machine_set, taken)
        _join(scene, machine, name_of(deployment), ready=True)
        taken.add(name_of(machine))


def roll(scene: Scene, deployment: Object, *, cluster_paused: bool, on_delete: bool) -> None:
    """Move the Machines, else their MachineSets, else the MachineDeployment. Its pause stops only the last."""
    if cluster_paused:
        return
    pool = name_of(deployment)
    machines = of(scene, pool)
    sets = scene.management.list(names.MACHINE_SET, scene.home, labels=f"{names.DEPLOYMENT_NAME}={pool}")
    advanced = [_advance(scene, machine, pool) for machine in machines]
    resized = [_reach_size(scene, machine_set, machines) for machine_set in sets]
    if not (any(advanced) or any(resized) or names.PAUSED in annotations_of(deployment)):
        _plan(scene, deployment, sets, machines, on_delete=on_delete)


def _plan(scene: Scene, deployment: Object, sets: list[Object], machines: list[Object], *, on_delete: bool) -> None:
    wanted = deployment["spec"]["replicas"]
    new = sum(each["spec"]["replicas"] for each in sets if name_of(each) == _set_name(deployment))
    old = [each for each in sets if name_of(each) != _set_name(deployment) and each["spec"]["replicas"]]
    if on_delete:
        for each in old:
            spec = {"replicas": len(_owned(each, machines))}
            patch = {"metadata": {"annotations": {names.NO_NEW_MACHINES: "true"}}, "spec": spec}
            scene.management.merge_patch(names.MACHINE_SET, name_of(each), patch, scene.home)
        _resize(scene, deployment, max(0, wanted - sum(len(_owned(each, machines)) for each in old)))
    elif not old:
        _resize(scene, deployment, wanted)
    elif len(machines) <= wanted:
        _resize(scene, deployment, new + 1)
    else:
        smaller = {"spec": {"replicas": old[0]["spec"]["replicas"] - 1}}
        scene.management.merge_patch(names.MACHINE_SET, name_of(old[0]), smaller, scene.home)


def _set_name(deployment: Object) -> str:
    return f"{name_of(deployment)}-{digest(deployment['spec']['template']['spec'])[:5]}"


def _resize(scene: Scene, deployment: Object, replicas: int) -> Object:
    """Give the MachineSet of the present template this size."""
    labels, annotations = {names.DEPLOYMENT_NAME: name_of(deployment)}, {names.NO_NEW_MACHINES: "false"}
    spec = deployment["spec"] | {"replicas": replicas}
    wanted = names.MACHINE_SET.new(_set_name(deployment), scene.home, labels=labels, annotations=annotations, spec=spec)
    found = scene.management.find(names.MACHINE_SET, name_of(wanted), scene.home)
    unchanged = found and (found["spec"], annotations_of(found)) == (spec, annotations)
    return found if found and unchanged else scene.management.apply(wanted)


def _owned(machine_set: Object, machines: list[Object]) -> list[Object]:
    staying = (each for each in machines if "deletionTimestamp" not in each["metadata"])
    return [each for each in staying if each["metadata"]["ownerReferences"][0]["name"] == name_of(machine_set)]


def _reach_size(scene: Scene, machine_set: Object, machines: list[Object]) -> bool:
    """Create or delete one Machine, and say whether that was needed."""
    owned, wanted = _owned(machine_set, machines), machine_set["spec"]["replicas"]
    if len(owned) > wanted:
        scene.management.delete(names.MACHINE, name_of(owned[0]), scene.home)
        return True
    if len(owned) < wanted and annotations_of(machine_set).get(names.NO_NEW_MACHINES) != "true":
        _create(scene, machine_set, taken={name_of(each) for each in machines})
        return True
    return False


def _create(scene: Scene, machine_set: Object, taken: set[str]) -> Object:
    labels, template = labels_of(machine_set), machine_set["spec"]["template"]["spec"]
    candidates = (f"{name_of(machine_set)}-{index}" for index in range(len(taken) + 1))
    name = next(each for each in candidates if each not in taken)
    annotations = {names.POOL: f"{scene.namespace}/{labels[names.DEPLOYMENT_NAME]}"}
    spec = template | {"providerID": _provider_id(scene, name)}
    machine = names.MACHINE.new(name, scene.home, labels=labels, annotations=annotations, spec=spec)
    owner = {"apiVersion": machine_set["apiVersion"], "kind": machine_set["kind"], "name": name_of(machine_set)}
    machine["metadata"] |= {
        "finalizers": [FINALIZER],
        "ownerReferences": [owner | {"uid": machine_set["metadata"]["uid"]}],
    }
    return scene.management.create(machine)


def build_node(scene: Scene, name: str, pool: str, version: str, annotations: dict[str, str]) -> Object:
    info = Release.parse(version).node_info
    labels = {names.POOL: pool, f"{nodes.ROLE}worker": ""}
    annotations = annotations | {"cluster.x-k8s.io/cluster-namespace": scene.home}
    node = nodes.build_node(name, info["kubeletVersion"], labels=labels, annotations=annotations, at=scene.now)
    return node | {"spec": node["spec"] | {"providerID": _provider_id(scene, name)}}


def _provider_id(scene: Scene, machine: str) -> str:
    return f"lab://{scene.namespace}/{scene.name}/{machine}"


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
    summary = healthy | {"type": "Ready"}
    if name_of(machine) in scene.faults.unready_machines:
        summary = condition("Ready", False, "InstanceStopped", "The instance is stopping", at=scene.now)
    conditions = with_conditions(machine.get("status", {}).get("conditions"), healthy, summary)
    status = {"phase": phase, "nodeRef": {"kind": "Node", "name": name_of(machine)}, "conditions": conditions}
    scene.management.set_status(machine, status)
