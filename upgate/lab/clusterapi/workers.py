"""The MachineDeployment, MachineSet and MachinePool controllers."""

from upgate.lab.clusterapi import control_plane, machines
from upgate.lab.clusterapi.dialect import (
    DEPLOYMENT_NAME,
    NO_NEW_MACHINES,
    PAUSED,
    PENDING_HOOKS,
    REVISION,
    SET_NAME,
    dig,
    minor,
    nest,
    suffix,
    wanted_version,
)
from upgate.lab.clusterapi.scene import NOT_PAUSED, Said, Scene, available, holds, leaving, marked
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import annotations_of, labels_of, merged, name_of

PANICKING_RELEASES = ((1, 12), (1, 13))
IN_PLACE = ("readinessGates", "minReadySeconds")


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
        members = scene.machines(DEPLOYMENT_NAME, name_of(deployment))
        verdicts = [_why_outdated(scene, deployment, machine) for machine in members]
        for machine, why in zip(members, verdicts, strict=True):
            if not scene.paused(machine):  # The Machine controller says this, so the group's pause does not freeze it.
                scene.report(machine, ("UpToDate", not why, "NotUpToDate" if why else "UpToDate", why))
        if scene.acknowledges_pause(deployment):
            continue
        spec, ready = deployment["spec"], sum(map(available, members))
        needed = spec["replicas"] - _limits(scene, deployment).get("maxUnavailable", 0)
        short = f"{ready} of the {needed} Machines that it needs are available" if ready < needed else ""
        scene.report(
            deployment,
            ("Available", not short, "NotAvailable" if short else "Available", short),
            ("RollingOut", any(verdicts), "RollingOut" if any(verdicts) else "NotRollingOut", ""),
            NOT_PAUSED,
            observedGeneration=deployment["metadata"]["generation"],
            replicas=len(members),
            readyReplicas=sum(holds(machine, "Ready") for machine in members),
            availableReplicas=ready,
            **{scene.dialect.updated: verdicts.count("")},  # type: ignore[arg-type]
        )


def _why_outdated(scene: Scene, deployment: Object, machine: Object) -> str:
    kubelet = dig(machine, "status", "nodeInfo", "kubeletVersion")
    if labels_of(machine)[SET_NAME] != _current_name(deployment):
        return "* Its template has changed"
    if scene.release >= (1, 14) and scene.blueprint.kubelet_suffix and kubelet:
        return f"* Version {kubelet}, {wanted_version(deployment)} required"
    return ""


def _current_name(deployment: Object) -> str:
    template = {key: value for key, value in deployment["spec"]["template"]["spec"].items() if key not in IN_PLACE}
    return f"{name_of(deployment)}-{suffix(template)}"


def _limits(scene: Scene, deployment: Object) -> Object:
    """Return its maxSurge and maxUnavailable, which the OnDelete strategy lacks."""
    return dig(deployment, *scene.dialect.strategy_path, "rollingUpdate") or {}


def _revision(obj: Object) -> int:
    return int(annotations_of(obj).get(REVISION, 0))


def _keep_in_step(scene: Scene, obj: Object, patch: Object) -> None:
    if merged(obj, patch) != obj:
        scene.patch(obj, patch)


def _hand_down(scene: Scene, deployment: Object, machine_set: Object) -> None:
    """Copy to a MachineSet its owner's annotations, whoever set them, and the fields that change without a rollout."""
    own = (REVISION, NO_NEW_MACHINES)
    notes = dict.fromkeys(annotations_of(machine_set)) | annotations_of(deployment)
    notes = {key: value for key, value in notes.items() if key not in own and key != PAUSED}
    old = name_of(machine_set) != _current_name(deployment)
    notes[NO_NEW_MACHINES] = "true" if old and not _limits(scene, deployment) else "false"
    fields = {key: deployment["spec"]["template"]["spec"].get(key) for key in IN_PLACE}
    _keep_in_step(scene, machine_set, {"metadata": {"annotations": notes}} | nest(fields, "spec", "template", "spec"))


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
    earlier = max((_revision(each) for each in _sets(scene, deployment) if name_of(each) != name), default=0)
    revision = max(earlier + 1, _revision(scene.objects["MachineSet"][name]))
    for each in (scene.objects["MachineSet"][name], deployment):
        _keep_in_step(scene, each, {"metadata": {"annotations": {REVISION: str(revision)}}})
    for each in _sets(scene, deployment):
        _hand_down(scene, deployment, each)
    sets, current = _sets(scene, deployment), scene.objects["MachineSet"][name]
    old = [each for each in sets if each is not current]
    limits = _limits(scene, deployment)

    taken = sum(max(_size(each), len(_members(scene, each))) for each in sets)
    room = max(0, spec["replicas"] + limits.get("maxSurge", 0) - taken)
    _scale(scene, current, min(spec["replicas"], _size(current) + room))

    ready = {name_of(each): min(_size(each), sum(map(available, _members(scene, each)))) for each in sets}
    needed = spec["replicas"] - limits.get("maxUnavailable", 0)
    spare = max(0, sum(ready.values()) - needed)
    removable = max(0, ready[name] + sum(map(_size, old)) - needed)  # No old Machine goes for a new one that is ill.
    for each in old:
        if not limits:  # OnDelete
            _scale(scene, each, sum(not leaving(machine) for machine in _members(scene, each)))
            continue
        given_up = min(spare, ready[name_of(each)])  # Machines that are not available cost nothing to remove.
        removed = min(removable, _size(each) - ready[name_of(each)] + given_up)
        spare, removable = spare - given_up, removable - removed
        _scale(scene, each, _size(each) - removed)


def _panics(scene: Scene, deployment: Object) -> bool:
    unmatched = _current_name(deployment) not in scene.objects["MachineSet"]
    return unmatched and bool(deployment["spec"].get("paused")) and scene.release in PANICKING_RELEASES


def _only_scale(scene: Scene, deployment: Object) -> None:
    if _panics(scene, deployment) or not _sets(scene, deployment):
        return
    for each in _sets(scene, deployment):
        _hand_down(scene, deployment, each)
    sets = _sets(scene, deployment)
    active = [each for each in sets if _size(each)] or sets[-1:]
    surge = _limits(scene, deployment).get("maxSurge", 0)
    wanted = deployment["spec"]["replicas"] + (surge if len(active) > 1 else 0)
    largest = max(active, key=_size)
    _scale(scene, largest, max(0, _size(largest) + wanted - sum(map(_size, active))))


def _resize(scene: Scene, machine_set: Object) -> None:
    spec, gates = (
        machine_set["spec"]["template"]["spec"],
        dig(machine_set, "spec", "template", "spec", "readinessGates"),
    )
    for machine in _members(scene, machine_set):
        _keep_in_step(scene, machine, {"spec": {"readinessGates": gates}})
    members = _members(scene, machine_set)
    staying = sorted((each for each in members if not leaving(each)), key=available)
    deployment = scene.objects["MachineDeployment"][labels_of(machine_set)[DEPLOYMENT_NAME]]
    refusal = "" if scene.installing else _preflight(scene, spec)

    surplus = staying[: max(0, len(staying) - _size(machine_set))]
    for machine in surplus:
        scene.delete(machine)
    for machine in filter(marked, staying[len(surplus) :]):
        _remediate(scene, machine, refusal, superseded=_revision(machine_set) != _revision(deployment))
    short = 0 if annotations_of(machine_set).get(NO_NEW_MACHINES) == "true" else _size(machine_set) - len(members)
    for _ in range(0 if refusal else short):
        labels = {DEPLOYMENT_NAME: name_of(deployment), SET_NAME: name_of(machine_set)}
        machines.create(scene, machine_set, spec["version"], spec["infrastructureRef"]["name"], labels, gates or [])
    message = f"Scaling up from {len(members)} to {_size(machine_set)} replicas is blocked because:\n* {refusal}"
    blocked: Said = ("ScalingUp", True, "ScalingUp", message)
    scene.report(
        machine_set,
        blocked if refusal and short > 0 else ("ScalingUp", False, "NotScalingUp", ""),
        observedGeneration=machine_set["metadata"]["generation"],
        replicas=len(members),
    )


def _remediate(scene: Scene, machine: Object, refusal: str, *, superseded: bool) -> None:
    """Delete a marked Machine. Its set goes by its revision, which a pause on the MachineDeployment freezes."""
    if superseded:
        scene.report(machine, ("OwnerRemediated", False, "CannotBeRemediated", "The rollout is to remove it"))
    elif refusal:
        scene.report(machine, ("OwnerRemediated", False, "RemediationDeferred", f"* {refusal}"))
    else:
        scene.delete(machine)


def _preflight(scene: Scene, spec: Object) -> str:
    ours, theirs = spec["version"], scene.plane["spec"]["version"]
    topology = dig(scene.cluster, "spec", "topology", "version")
    differs = f"MachineSet version ({ours}) and ControlPlane version ({theirs}) do not conform"
    about_to_upgrade = topology not in (None, theirs) and PENDING_HOOKS not in annotations_of(scene.cluster)
    if about_to_upgrade or not control_plane.stable(scene):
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
