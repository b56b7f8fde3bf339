"""The MachineDeployment, MachineSet and MachinePool controllers."""

from upgate.lab.clusterapi import control_plane, machines
from upgate.lab.clusterapi.context import (
    NOT_PAUSED,
    ConditionUpdate,
    ReconcileContext,
    available,
    condition_is_true,
    leaving,
    marked,
)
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
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import annotations_of, labels_of, name_of

PANICKING_RELEASES = ((1, 12), (1, 13))
IN_PLACE = ("readinessGates", "minReadySeconds")


def reconcile(context: ReconcileContext) -> None:
    for deployment in context.all("MachineDeployment"):
        if context.paused(deployment):
            continue
        if deployment["spec"].get("paused"):
            _only_scale(context, deployment)
        else:
            _roll(context, deployment)
    for machine_set in context.all("MachineSet"):
        if not context.paused(machine_set):
            _resize(context, machine_set)
    for pool in context.all("MachinePool"):
        if not context.acknowledges_pause(pool):
            _roll_pool(context, pool)


def report(context: ReconcileContext) -> None:
    for deployment in context.all("MachineDeployment"):
        members = context.machines(DEPLOYMENT_NAME, name_of(deployment))
        verdicts = [_why_outdated(context, deployment, machine) for machine in members]
        for machine, why in zip(members, verdicts, strict=True):
            if not context.paused(
                machine
            ):  # The Machine controller says this, so the group's pause does not freeze it.
                context.report(machine, ("UpToDate", not why, "NotUpToDate" if why else "UpToDate", why))
        if context.acknowledges_pause(deployment):
            continue
        spec, ready = deployment["spec"], sum(map(available, members))
        needed = spec["replicas"] - _limits(context, deployment).get("maxUnavailable", 0)
        short = f"{ready} of the {needed} Machines that it needs are available" if ready < needed else ""
        context.report(
            deployment,
            ("Available", not short, "NotAvailable" if short else "Available", short),
            ("RollingOut", any(verdicts), "RollingOut" if any(verdicts) else "NotRollingOut", ""),
            NOT_PAUSED,
            observedGeneration=deployment["metadata"]["generation"],
            replicas=len(members),
            readyReplicas=sum(condition_is_true(machine, "Ready") for machine in members),
            availableReplicas=ready,
            **{context.dialect.updated: verdicts.count("")},  # type: ignore[arg-type]
        )


def _why_outdated(context: ReconcileContext, deployment: Object, machine: Object) -> str:
    kubelet = dig(machine, "status", "nodeInfo", "kubeletVersion")
    if labels_of(machine)[SET_NAME] != _current_name(deployment):
        return "* Its template has changed"
    if context.release >= (1, 14) and context.blueprint.kubelet_suffix and kubelet:
        return f"* Version {kubelet}, {wanted_version(deployment)} required"
    return ""


def _current_name(deployment: Object) -> str:
    template = {key: value for key, value in deployment["spec"]["template"]["spec"].items() if key not in IN_PLACE}
    return f"{name_of(deployment)}-{suffix(template)}"


def _limits(context: ReconcileContext, deployment: Object) -> Object:
    """Return its maxSurge and maxUnavailable, which the OnDelete strategy lacks."""
    return dig(deployment, *context.dialect.strategy_path, "rollingUpdate") or {}


def _revision(obj: Object) -> int:
    return int(annotations_of(obj).get(REVISION, 0))


def _propagate_in_place(context: ReconcileContext, deployment: Object, machine_set: Object) -> None:
    """Copy to a MachineSet its owner's annotations, whoever set them, and the fields that change without a rollout."""
    own = (REVISION, NO_NEW_MACHINES)
    annotations = dict.fromkeys(annotations_of(machine_set)) | annotations_of(deployment)
    annotations = {key: value for key, value in annotations.items() if key not in own and key != PAUSED}
    old = name_of(machine_set) != _current_name(deployment)
    annotations[NO_NEW_MACHINES] = "true" if old and not _limits(context, deployment) else "false"
    fields = {key: deployment["spec"]["template"]["spec"].get(key) for key in IN_PLACE}
    context.patch_if_changed(
        machine_set, {"metadata": {"annotations": annotations}} | nest(fields, "spec", "template", "spec")
    )


def _sets(context: ReconcileContext, deployment: Object) -> list[Object]:
    return [each for each in context.all("MachineSet") if labels_of(each)[DEPLOYMENT_NAME] == name_of(deployment)]


def _members(context: ReconcileContext, machine_set: Object) -> list[Object]:
    return context.machines(SET_NAME, name_of(machine_set))


def _size(machine_set: Object) -> int:
    return int(machine_set["spec"]["replicas"])


def _scale(context: ReconcileContext, machine_set: Object, size: int) -> None:
    if size != _size(machine_set):
        context.patch(machine_set, {"spec": {"replicas": size}})


def _roll(context: ReconcileContext, deployment: Object) -> None:
    """Size an unpaused MachineDeployment's MachineSets for one step of its rollout."""
    spec, name = deployment["spec"], _current_name(deployment)
    if name not in context.objects["MachineSet"]:
        fields = {key: spec[key] for key in ("clusterName", "selector", "template")} | {"replicas": 0}
        new = context.blueprint.new(
            context.dialect.kind("MachineSet"), name, spec["selector"]["matchLabels"], spec=fields
        )
        new["metadata"]["ownerReferences"] = [machines.owned_by(deployment)]
        context.create(new)
    earlier = max((_revision(each) for each in _sets(context, deployment) if name_of(each) != name), default=0)
    revision = max(earlier + 1, _revision(context.objects["MachineSet"][name]))
    for each in (context.objects["MachineSet"][name], deployment):
        context.patch_if_changed(each, {"metadata": {"annotations": {REVISION: str(revision)}}})
    for each in _sets(context, deployment):
        _propagate_in_place(context, deployment, each)
    sets, current = _sets(context, deployment), context.objects["MachineSet"][name]
    old = [each for each in sets if each is not current]
    limits = _limits(context, deployment)

    taken = sum(max(_size(each), len(_members(context, each))) for each in sets)
    room = max(0, spec["replicas"] + limits.get("maxSurge", 0) - taken)
    _scale(context, current, min(spec["replicas"], _size(current) + room))

    ready = {name_of(each): min(_size(each), sum(map(available, _members(context, each)))) for each in sets}
    needed = spec["replicas"] - limits.get("maxUnavailable", 0)
    spare = max(0, sum(ready.values()) - needed)
    removable = max(0, ready[name] + sum(map(_size, old)) - needed)  # No old Machine goes for an unhealthy new one.
    for each in old:
        if not limits:  # OnDelete
            _scale(context, each, sum(not leaving(machine) for machine in _members(context, each)))
            continue
        given_up = min(spare, ready[name_of(each)])  # Machines that are not available cost nothing to remove.
        removed = min(removable, _size(each) - ready[name_of(each)] + given_up)
        spare, removable = spare - given_up, removable - removed
        _scale(context, each, _size(each) - removed)


def _panics(context: ReconcileContext, deployment: Object) -> bool:
    """True if the real controller would crash: 1.12 and 1.13 do, under `spec.paused` with a new template."""
    unmatched = _current_name(deployment) not in context.objects["MachineSet"]
    return unmatched and bool(deployment["spec"].get("paused")) and context.release in PANICKING_RELEASES


def _only_scale(context: ReconcileContext, deployment: Object) -> None:
    """Resize a MachineDeployment that has `spec.paused`, without rolling it."""
    if _panics(context, deployment) or not _sets(context, deployment):
        return
    for each in _sets(context, deployment):
        _propagate_in_place(context, deployment, each)
    sets = _sets(context, deployment)
    active = [each for each in sets if _size(each)] or sets[-1:]
    surge = _limits(context, deployment).get("maxSurge", 0)
    wanted = deployment["spec"]["replicas"] + (surge if len(active) > 1 else 0)
    largest = max(active, key=_size)
    _scale(context, largest, max(0, _size(largest) + wanted - sum(map(_size, active))))


def _resize(context: ReconcileContext, machine_set: Object) -> None:
    """Create and delete a MachineSet's Machines to match its replicas, and remediate the marked ones."""
    spec, gates = (
        machine_set["spec"]["template"]["spec"],
        dig(machine_set, "spec", "template", "spec", "readinessGates"),
    )
    for machine in _members(context, machine_set):
        context.patch_if_changed(machine, {"spec": {"readinessGates": gates}})
    members = _members(context, machine_set)
    staying = sorted((each for each in members if not leaving(each)), key=available)
    deployment = context.objects["MachineDeployment"][labels_of(machine_set)[DEPLOYMENT_NAME]]
    refusal = "" if context.installing else _preflight(context, spec)

    surplus = staying[: max(0, len(staying) - _size(machine_set))]
    for machine in surplus:
        context.delete(machine)
    for machine in filter(marked, staying[len(surplus) :]):
        _remediate(context, machine, refusal, superseded=_revision(machine_set) != _revision(deployment))
    short = 0 if annotations_of(machine_set).get(NO_NEW_MACHINES) == "true" else _size(machine_set) - len(members)
    for _ in range(0 if refusal else short):
        labels = {DEPLOYMENT_NAME: name_of(deployment), SET_NAME: name_of(machine_set)}
        machines.create(context, machine_set, spec["version"], spec["infrastructureRef"]["name"], labels, gates or [])
    message = f"Scaling up from {len(members)} to {_size(machine_set)} replicas is blocked because:\n* {refusal}"
    blocked: ConditionUpdate = ("ScalingUp", True, "ScalingUp", message)
    context.report(
        machine_set,
        blocked if refusal and short > 0 else ("ScalingUp", False, "NotScalingUp", ""),
        observedGeneration=machine_set["metadata"]["generation"],
        replicas=len(members),
    )


def _remediate(context: ReconcileContext, machine: Object, refusal: str, *, superseded: bool) -> None:
    """Delete a marked Machine, unless its MachineSet is superseded or is refused by a preflight check."""
    if superseded:
        context.report(machine, ("OwnerRemediated", False, "CannotBeRemediated", "The rollout is to remove it"))
    elif refusal:
        context.report(machine, ("OwnerRemediated", False, "RemediationDeferred", f"* {refusal}"))
    else:
        context.delete(machine)


def _preflight(context: ReconcileContext, spec: Object) -> str:
    """Return the message of the first preflight check that refuses a new Machine. Empty if all pass."""
    ours, theirs = spec["version"], context.plane["spec"]["version"]
    topology = dig(context.cluster, "spec", "topology", "version")
    differs = f"MachineSet version ({ours}) and ControlPlane version ({theirs}) do not conform"
    about_to_upgrade = topology not in (None, theirs) and PENDING_HOOKS not in annotations_of(context.cluster)
    if about_to_upgrade or not control_plane.stable(context):
        return f'{context.plane["kind"]} is upgrading ("ControlPlaneIsStable" preflight check failed)'
    if not 0 <= minor(theirs) - minor(ours) <= 3:
        return f'{differs} ("KubernetesVersionSkew" preflight check failed)'
    if spec["bootstrap"]["configRef"]["kind"] == "KubeadmConfigTemplate" and minor(ours) != minor(theirs):
        return f'{differs} ("KubeadmVersionSkew" preflight check failed)'
    return f'{differs} ("ControlPlaneVersionSkew" preflight check failed)' if topology and ours != theirs else ""


def _roll_pool(context: ReconcileContext, pool: Object) -> None:
    """Replace one outdated Node of a MachinePool, as its cloud provider would."""
    running, wanted, guest = context.memory.pool_nodes[name_of(pool)], wanted_version(pool), context.blueprint.guest
    if old := next((name for name, version in running.items() if version != wanted), None):
        del running[old]
        if guest:
            guest.api.delete(NODE, old)
    while len(running) < pool["spec"]["replicas"]:
        running[name := context.next_name(name_of(pool))] = wanted
        machines.join(context, name_of(pool), name, wanted, {}, ready=True)
    counts = [{"version": each, "replicas": [*running.values()].count(each)} for each in sorted({*running.values()})]
    context.report(
        pool,
        NOT_PAUSED,
        observedGeneration=pool["metadata"]["generation"],
        replicas=len(running),
        nodeRefs=[{"kind": "Node", "name": name} for name in running] or None,
        versions=counts if counts and context.release >= (1, 14) else None,
    )
