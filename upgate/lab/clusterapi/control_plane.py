"""Control-plane providers. Those with Machines add a new one before they remove an old one."""

from upgate.lab.clusterapi import machines
from upgate.lab.clusterapi.dialect import CONTROL_PLANE, GROUP, PRE_TERMINATE, dig, minor
from upgate.lab.clusterapi.scene import NOT_PAUSED, Fault, Said, Scene, available, leaving, marked, said
from upgate.lab.kinds import Object
from upgate.lab.objects import annotations_of, digest

CONFIGURATION = f"controlplane.{GROUP}/configuration"
HOSTED_UPGRADE_TICKS = 3


def reconcile(scene: Scene) -> None:
    plane = scene.plane
    if scene.blueprint.provider == "eks":
        _hosted(scene)
        return
    if scene.paused(plane):
        return
    members = scene.machines(CONTROL_PLANE)
    if going := [machine for machine in members if leaving(machine)]:
        for machine in going:
            if said(machine, "Deleting").get("reason") == "WaitingForPreTerminateHook":
                scene.patch(machine, {"metadata": {"annotations": {PRE_TERMINATE: None}}})
        return
    outdated = [machine for machine in members if _outdated(scene, machine)]
    replicas = plane["spec"]["replicas"]
    if len(members) > 1 and (ill := next(filter(marked, members), None)):
        scene.delete(ill)
    elif not all(_sound(scene, machine) for machine in members):
        return
    elif len(members) < replicas + bool(outdated):
        notes = {CONFIGURATION: _configuration(scene), PRE_TERMINATE: ""}
        machines.create(scene, plane, plane["spec"]["version"], _template(scene), {CONTROL_PLANE: ""}, **notes)
    elif len(members) > replicas and not scene.suffers(Fault.ETCD_UNREACHABLE):
        scene.delete((outdated or members)[0])


def report(scene: Scene) -> None:
    plane, provider = scene.plane, scene.blueprint.provider
    if provider == "eks":
        return
    if scene.paused(plane):
        if provider == "kubeadm":  # The others never say that they are paused.
            scene.acknowledges_pause(plane)
        return
    members, replicas = scene.machines(CONTROL_PLANE), plane["spec"]["replicas"]
    outdated = [machine for machine in members if _outdated(scene, machine)]
    for machine in members if provider != "ck8s" else ():
        scene.report(machine, *_of_machine(scene, machine, machine in outdated))

    serving = _summary("ControlPlaneComponentsHealthy", [each for each in members if not available(each)])
    conditions: list[Said] = [("Available", any(map(available, members)), "Available", ""), serving]
    if provider == "ck8s":
        conditions.append(("MachinesSpecUpToDate", not outdated, "RollingUpdateInProgress", ""))
    else:
        blocked = ":\n* waiting for a control plane Machine to complete deletion" if any(map(leaving, members)) else ""
        shrinking = (
            f"Scaling down from {len(members)} to {replicas} replicas{blocked}" if len(members) > replicas else ""
        )
        conditions += [
            _summary("EtcdClusterHealthy", [each for each in members if not _sound(scene, each)]),
            ("RollingOut", bool(outdated), "RollingOut" if outdated else "NotRollingOut", ""),
            ("ScalingDown", bool(shrinking), "ScalingDown" if shrinking else "NotScalingDown", shrinking),
            *([NOT_PAUSED] if provider == "kubeadm" else []),
        ]
    updated = "updatedReplicas" if provider == "ck8s" else scene.dialect.updated
    scene.report(
        plane,
        *conditions,
        old_style=provider == "ck8s",
        observedGeneration=plane["metadata"]["generation"],
        version=min((each["spec"]["version"] for each in members), key=lambda each: (minor(each), each), default=None),
        replicas=len(members),
        readyReplicas=sum(map(available, members)),
        **{updated: len(members) - len(outdated)},
    )


def stable(scene: Scene) -> bool:
    """As others see it: by its status, however stale."""
    return bool(dig(scene.plane, "status", "version") == scene.plane["spec"]["version"])


def _of_machine(scene: Scene, machine: Object, outdated: bool) -> list[Said]:
    why = f"* Version {machine['spec']['version']} or its configuration differs from the control plane's"
    serving, member = available(machine), _sound(scene, machine)
    return [
        ("UpToDate", not outdated, "NotUpToDate" if outdated else "UpToDate", why if outdated else ""),
        ("APIServerPodHealthy", serving, "Running" if serving else "Provisioning", ""),
        ("EtcdMemberHealthy", member, "Healthy" if member else "NotHealthy", "" if member else "It does not answer"),
    ]


def _summary(type_: str, ill: list[Object]) -> Said:
    message = "\n".join(f"* Machine {machine['metadata']['name']} is not healthy" for machine in ill)
    return type_, not ill, "NotHealthy" if ill else "Healthy", message


def _sound(scene: Scene, machine: Object) -> bool:
    return available(machine) and not scene.suffers(Fault.ETCD_MEMBER_DOWN, machine)


def _template(scene: Scene) -> str:
    return str(dig(scene.plane, *scene.dialect.template_path(scene.blueprint.provider), "name"))


def _configuration(scene: Scene) -> str:
    return digest(scene.plane["spec"]["version"], _template(scene), scene.memory.provider_revision)[:10]


def _outdated(scene: Scene, machine: Object) -> bool:
    return annotations_of(machine)[CONFIGURATION] != _configuration(scene)


def _hosted(scene: Scene) -> None:
    """Once the cloud has the request it goes on, paused or not."""
    plane, coming = scene.plane, scene.memory.hosted
    wanted = plane["spec"]["version"]
    if len(coming) > 1:
        coming.pop(0)
    elif not scene.paused(plane) and coming != [wanted]:
        coming[:] = [*coming * HOSTED_UPGRADE_TICKS, wanted]
    scene.busy |= len(coming) > 1
    if not scene.paused(plane):
        conditions: list[Said] = [("Ready", True, "", ""), ("EKSControlPlaneUpdating", len(coming) > 1, "", "")]
        scene.report(plane, *conditions, old_style=True, ready=True, version=coming[0])
