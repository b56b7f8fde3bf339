"""Control-plane providers. Those with Machines add a new one before they remove an old one."""

from collections.abc import Callable

from upgate.lab.clusterapi import machines
from upgate.lab.clusterapi.dialect import CONTROL_PLANE, GROUP, PRE_TERMINATE, dig, minor
from upgate.lab.clusterapi.scene import NOT_PAUSED, Fault, Said, Scene, has_node, healthy, holds, leaving, marked, said
from upgate.lab.kinds import Object
from upgate.lab.objects import annotations_of, digest, name_of

CONFIGURATION = f"controlplane.{GROUP}/configuration"
HOSTED_UPGRADE_TICKS = 3
KUBEADM_GATES = [{"conditionType": "APIServerPodHealthy"}, {"conditionType": "EtcdMemberHealthy"}]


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
        gates = KUBEADM_GATES if scene.blueprint.provider == "kubeadm" else []
        machines.create(scene, plane, plane["spec"]["version"], _template(scene), {CONTROL_PLANE: ""}, gates, **notes)
    elif len(members) > replicas and not scene.suffers(Fault.ETCD_UNREACHABLE):
        scene.delete((outdated or members)[0])


def report(scene: Scene) -> None:
    """Report on each Machine, and then sum up the Machines as they were a tick ago: a real status trails them too."""
    plane, provider, memory = scene.plane, scene.blueprint.provider, scene.memory
    if provider == "eks":
        return
    if scene.paused(plane):
        memory.plane_view = None
        if provider == "kubeadm":  # The others never say that they are paused.
            scene.acknowledges_pause(plane)
        return
    for machine in scene.machines(CONTROL_PLANE) if provider != "ck8s" else ():
        scene.report(machine, *_of_machine(scene, machine))
    present = scene.machines(CONTROL_PLANE)
    members = present if scene.instant or memory.plane_view is None else memory.plane_view
    scene.busy |= members != present
    memory.plane_view = present

    outdated = [machine for machine in members if _outdated(scene, machine)]
    updated = "updatedReplicas" if provider == "ck8s" else scene.dialect.updated
    scene.report(
        plane,
        *_conditions(scene, members, bool(outdated)),
        old_style=provider == "ck8s",
        observedGeneration=plane["metadata"]["generation"],
        version=min((each["spec"]["version"] for each in members), key=lambda each: (minor(each), each), default=None),
        replicas=len(members),
        readyReplicas=sum(map(_serving, members)),
        **{updated: len(members) - len(outdated)},
    )


def stable(scene: Scene) -> bool:
    """As others see it: by its status, however stale."""
    return bool(dig(scene.plane, "status", "version") == scene.plane["spec"]["version"])


def _conditions(scene: Scene, members: list[Object], outdated: bool) -> list[Said]:
    provider = scene.blueprint.provider
    components = _summary("ControlPlaneComponentsHealthy", members, _api_server)
    if provider == "ck8s":  # Its datastore is not etcd.
        serving: Said = ("Available", any(map(_serving, members)), "Available", "")
        return [serving, components, ("MachinesSpecUpToDate", not outdated, "RollingUpdateInProgress", "")]
    return [
        _quorum(members),
        components,
        _summary("EtcdClusterHealthy", members, _as_reported),
        ("RollingOut", outdated, "RollingOut" if outdated else "NotRollingOut", ""),
        _scaling_down(scene, members),
        *([NOT_PAUSED] if provider == "kubeadm" else []),
    ]


def _quorum(members: list[Object]) -> Said:
    """A Machine that is leaving votes, as an unhealthy member, until its pre-terminate hook has removed it."""
    voters = [each for each in members if has_node(each) and PRE_TERMINATE in annotations_of(each)]
    well, needed = sum(holds(each, "EtcdMemberHealthy") for each in voters), len(voters) // 2 + 1
    if well >= needed:
        return "Available", True, "Available", ""
    counted = f"{well} of {len(voters)} etcd members {'is' if well == 1 else 'are'} healthy"
    return "Available", False, "NotAvailable", f"* {counted}, and a quorum needs {needed}"


def _scaling_down(scene: Scene, members: list[Object]) -> Said:
    replicas = scene.plane["spec"]["replicas"]
    if len(members) <= replicas:
        return "ScalingDown", False, "NotScalingDown", ""
    message = f"Scaling down from {len(members)} to {replicas} replicas"
    if any(map(leaving, members)):
        message += " is blocked because:\n* a Machine is being deleted"
    elif not all(holds(each, "EtcdMemberHealthy") for each in members):
        message += " is blocked because:\n* a Machine is not healthy yet"
    return "ScalingDown", True, "ScalingDown", message


def _of_machine(scene: Scene, machine: Object) -> list[Said]:
    outdated, server = _outdated(scene, machine), _api_server(machine)
    why = f"* Version {machine['spec']['version']} or its configuration differs from the control plane's"
    down = server[1] and scene.suffers(Fault.ETCD_MEMBER_DOWN, machine)
    return [
        ("UpToDate", not outdated, "NotUpToDate" if outdated else "UpToDate", why if outdated else ""),
        server,
        ("EtcdMemberHealthy", False, "NotHealthy", "It does not answer")
        if down
        else ("EtcdMemberHealthy", *server[1:]),
    ]


def _api_server(machine: Object) -> Said:
    if leaving(machine):
        return "APIServerPodHealthy", False, "Deleting", "Machine is deleting"
    if not has_node(machine):
        return "APIServerPodHealthy", None, "InspectionFailed", "Waiting for its Node"
    if not _serving(machine):
        return "APIServerPodHealthy", False, "Provisioning", "It is not running"
    return "APIServerPodHealthy", True, "Running", ""


def _as_reported(machine: Object) -> Said:
    member = said(machine, "EtcdMemberHealthy")
    return member["type"], {"True": True, "False": False}.get(member["status"]), member["reason"], member["message"]


def _summary(type_: str, members: list[Object], judge: Callable[[Object], Said]) -> Said:
    ill = {name_of(machine): verdict for machine in members if not (verdict := judge(machine))[1]}
    message = "\n".join(f"* Machine {name}:\n  * {each[0]}: {each[3]}" for name, each in ill.items())
    if any(each[1] is False for each in ill.values()):
        return type_, False, "NotHealthy", message
    return (type_, None, "HealthUnknown", message) if ill else (type_, True, "Healthy", "")


def _serving(machine: Object) -> bool:
    return healthy(machine) and holds(machine, "InfrastructureReady")


def _sound(scene: Scene, machine: Object) -> bool:
    return _serving(machine) and not scene.suffers(Fault.ETCD_MEMBER_DOWN, machine)


def _template(scene: Scene) -> str:
    return str(dig(scene.plane, *scene.dialect.template_path(scene.blueprint.provider), "name"))


def _configuration(scene: Scene) -> str:
    bootstrap = scene.plane["spec"].get("kubeadmConfigSpec")
    return digest(scene.plane["spec"]["version"], _template(scene), bootstrap, scene.memory.provider_revision)[:10]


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
