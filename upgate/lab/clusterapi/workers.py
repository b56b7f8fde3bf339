"""The MachineDeployment, MachineSet and MachinePool controllers."""

from upgate.lab.clusterapi import control_plane, machines
from upgate.lab.clusterapi.dialect import DEPLOYMENT_NAME, NO_NEW_MACHINES, SET_NAME, dig, minor, wanted_version
from upgate.lab.clusterapi.scene import NOT_PAUSED, Scene, available, leaving, marked
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import annotations_of, digest, labels_of, name_of

PANICKING_RELEASES = ((1, 12), (1, 13))


def reconcile(scene: Scene) -> None:
    for deployment in scene.all("MachineDeployment"):
        if scene.paused(deployment):
            continue
        if deployment["spec"].get("paused"):
            _only_scale(scene, deployment)
        else:
            _roll(scene, deployment)
    for machine_set in scene.all("MachineSet"):
        if not scene.paused(machine_set):
            _resize(scene, machine_set)
    for pool in scene.all("MachinePool"):
        if not scene.acknowledges_pause(pool):
            _roll_pool(scene, pool)


def report(scene: Scene) -> None:
    for deployment in scene.all("MachineDeployment"):
        if scene.acknowledges_pause(deployment) or _panics(scene, deployment):
            continue
        members, current = scene.machines(DEPLOYMENT_NAME, name_of(deployment)), _current_name(deployment)
        updated = 0
        for machine in members:
            kubelet, wanted = dig(machine, "status", "nodeInfo", "kubeletVersion"), wanted_version(deployment)
            why = "" if labels_of(machine)[SET_NAME] == current else "* Its template has changed"
            if not why and scene.release >= (1, 14) and scene.blueprint.kubelet_suffix and kubelet:
                why = f"* Version {kubelet}, {wanted} required"
            scene.report(machine, ("UpToDate", not why, "NotUpToDate" if why else "UpToDate", why))
            updated += not why
        rolling = updated < len(members)
        scene.report(
            deployment,
            ("RollingOut", rolling, "RollingOut" if rolling else "NotRollingOut", ""),
            NOT_PAUSED,
            observedGeneration=deployment["metadata"]["generation"],
            replicas=len(members),
            readyReplicas=sum(map(available, members)),
            **{scene.dialect.updated: updated},  # type: ignore[arg-type]
        )


def _current_name(deployment: Object) -> str:
    return f"{name_of(deployment)}-{digest(deployment['spec']['template']['spec'])[:5]}"


def _sets(scene: Scene, deployment: Object) -> list[Object]:
    return [each for each in scene.all("MachineSet") if labels_of(each)[DEPLOYMENT_NAME] == name_of(deployment)]


def _members(scene: Scene, machine_set: Object) -> list[Object]:
    return scene.machines(SET_NAME, name_of(machine_set))


def _size(machine_set: Object) -> int:
    return int(machine_set["spec"]["replicas"])


def _scale(scene: Scene, machine_set: Object, size: int) -> None:
    if size != _size(machine_set):
        scene.patch(machine_set, {"spec": {"replicas": size}})


def _roll(scene: Scene, deployment: Object) -> None:
    spec, name = deployment["spec"], _current_name(deployment)
    if name not in scene.objects["MachineSet"]:
        fields = {key: spec[key] for key in ("clusterName", "selector", "template")} | {"replicas": 0}
        new = scene.blueprint.new(scene.dialect.kind("MachineSet"), name, spec["selector"]["matchLabels"], spec=fields)
        new["metadata"]["ownerReferences"] = [machines.owned_by(deployment)]
        scene.create(new)
    for each in _sets(scene, deployment):
        if (superseded := name_of(each) != name) != (NO_NEW_MACHINES in annotations_of(each)):
            scene.patch(each, {"metadata": {"annotations": {NO_NEW_MACHINES: "true" if superseded else None}}})
    sets, current = _sets(scene, deployment), scene.objects["MachineSet"][name]
    old = [each for each in sets if each is not current]
    limits = dig(deployment, *scene.dialect.strategy_path, "rollingUpdate") or {}

    taken = sum(max(_size(each), len(_members(scene, each))) for each in sets)
    room = max(0, spec["replicas"] + limits.get("maxSurge", 0) - taken)
    _scale(scene, current, min(spec["replicas"], _size(current) + room))

    ready = {name_of(each): min(_size(each), sum(map(available, _members(scene, each)))) for each in sets}
    spare = max(0, sum(ready.values()) - (spec["replicas"] - limits.get("maxUnavailable", 0)))
    for each in old:
        if not limits:  # OnDelete
            _scale(scene, each, sum(not leaving(machine) for machine in _members(scene, each)))
            continue
        given_up = min(spare, ready[name_of(each)])  # Machines that are not available cost nothing to remove.
        spare -= given_up
        _scale(scene, each, ready[name_of(each)] - given_up)


def _panics(scene: Scene, deployment: Object) -> bool:
    unmatched = _current_name(deployment) not in scene.objects["MachineSet"]
    return unmatched and bool(deployment["spec"].get("paused")) and scene.release in PANICKING_RELEASES


def _only_scale(scene: Scene, deployment: Object) -> None:
    sets = _sets(scene, deployment)
    if _panics(scene, deployment) or not sets:
        return
    active = [each for each in sets if _size(each)] or sets[-1:]
    surge = dig(deployment, *scene.dialect.strategy_path, "rollingUpdate", "maxSurge") or 0
    wanted = deployment["spec"]["replicas"] + (surge if len(active) > 1 else 0)
    largest = max(active, key=_size)
    _scale(scene, largest, max(0, _size(largest) + wanted - sum(map(_size, active))))


def _resize(scene: Scene, machine_set: Object) -> None:
    members, spec = _members(scene, machine_set), machine_set["spec"]["template"]["spec"]
    staying = sorted((each for each in members if not leaving(each)), key=available)
    deployment = scene.objects["MachineDeployment"][labels_of(machine_set)[DEPLOYMENT_NAME]]
    current = _current_name(deployment) == name_of(machine_set)
    refusal = "" if scene.installing else _preflight(scene, spec)

    surplus = staying[: max(0, len(staying) - _size(machine_set))]
    for machine in surplus or (filter(marked, staying) if current and not refusal else ()):
        scene.delete(machine)
    short = 0 if NO_NEW_MACHINES in annotations_of(machine_set) else _size(machine_set) - len(members)
    for _ in range(0 if refusal else short):
        labels = {DEPLOYMENT_NAME: name_of(deployment), SET_NAME: name_of(machine_set)}
        machines.create(scene, machine_set, spec["version"], spec["infrastructureRef"]["name"], labels)
    blocked = bool(refusal) and short > 0
    message = f"Scaling up from {len(members)} to {_size(machine_set)} replicas is blocked because:\n* {refusal}"
    scene.report(
        machine_set, ("ScalingUp", True, "ScalingUp", message) if blocked else ("ScalingUp", False, "NotScalingUp", "")
    )


def _preflight(scene: Scene, spec: Object) -> str:
    ours, theirs = spec["version"], scene.plane["spec"]["version"]
    topology = dig(scene.cluster, "spec", "topology", "version")
    differs = f"MachineSet version ({ours}) and ControlPlane version ({theirs}) do not conform"
    if not control_plane.stable(scene):
        return f'{scene.plane["kind"]} is upgrading ("ControlPlaneIsStable" preflight check failed)'
    if not 0 <= minor(theirs) - minor(ours) <= 3:
        return f'{differs} ("KubernetesVersionSkew" preflight check failed)'
    if spec["bootstrap"]["configRef"]["kind"] == "KubeadmConfigTemplate" and minor(ours) != minor(theirs):
        return f'{differs} ("KubeadmVersionSkew" preflight check failed)'
    return f'{differs} ("ControlPlaneVersionSkew" preflight check failed)' if topology and ours != theirs else ""


def _roll_pool(scene: Scene, pool: Object) -> None:
    """The cloud swaps one Node in each tick."""
    running, wanted, guest = scene.memory.pool_nodes[name_of(pool)], wanted_version(pool), scene.blueprint.guest
    if old := next((name for name, version in running.items() if version != wanted), None):
        del running[old]
        if guest:
            guest.api.delete(NODE, old)
    while len(running) < pool["spec"]["replicas"]:
        running[name := scene.next_name(name_of(pool))] = wanted
        machines.join(scene, name_of(pool), name, wanted, {}, ready=True)
    counts = [{"version": each, "replicas": [*running.values()].count(each)} for each in sorted({*running.values()})]
    scene.report(
        pool,
        NOT_PAUSED,
        observedGeneration=pool["metadata"]["generation"],
        replicas=len(running),
        nodeRefs=[{"kind": "Node", "name": name} for name in running] or None,
        versions=counts if counts and scene.release >= (1, 14) else None,
    )
