"""The NodePool controller. It works in a fixed order, and an error ends its turn, before a pause reaches a machine."""

from upgate.lab.hypershift import in_place, machines, mirrors, names
from upgate.lab.hypershift.scene import Scene
from upgate.lab.kinds import Kind, Object
from upgate.lab.objects import annotations_of, digest, is_true, name_of, with_conditions
from upgate.lab.openshift.releases import Release


def group_kind(pool: Object) -> Kind:
    return names.MACHINE_SET if pool["spec"]["management"]["upgradeType"] == "InPlace" else names.MACHINE_DEPLOYMENT


def install(scene: Scene, pool: Object, release: Release) -> None:
    """Its machines and nodes, as if its first rollout had finished."""
    name = name_of(pool)
    group = _group(scene, pool, release, _config(mirrors.sources(scene, pool)))
    group["metadata"]["annotations"][names.CURRENT] = annotations_of(group)[names.TARGET]
    scene.management.create(group)
    taken: set[str] = set()
    for index in range(pool["spec"]["replicas"]):
        if group_kind(pool) is names.MACHINE_SET:  # Annotations come with a node's first update.
            scene.guest.apply(machines.build_node(scene, f"{name}-{index}", name, str(release), {}))
        else:
            taken.add(machines.create(scene, group, taken, ready=True))


def reconcile(scene: Scene, pool: Object, cluster: Object) -> None:
    status, conditions = dict(pool.get("status", {})), list[Object]()
    _work(scene, pool, cluster, status, conditions)
    status["conditions"] = with_conditions(
        status.get("conditions"), *{each["type"]: each for each in conditions}.values()
    )
    scene.management.set_status(pool, status)


def _work(scene: Scene, pool: Object, cluster: Object, status: Object, conditions: list[Object]) -> None:
    def say(type: str, value: bool, reason: str = "AsExpected", message: str = "") -> None:
        conditions.append(scene.says(pool, type, value, reason, message))

    name, image = name_of(pool), pool["spec"]["release"]["image"]
    release = scene.release_of(image)
    history = cluster["status"]["version"]["history"]
    completed = Release.parse(next(entry["version"] for entry in history if entry["state"] == "Completed"))
    lowest = Release.parse(status["version"]).minor if "version" in status else 0
    if release is None or not lowest <= release.minor <= completed.minor:
        return say("ValidReleaseImage", False, "ValidationFailed", f"Failed to get release image: {image}")
    say("ValidReleaseImage", True, message=f"Using release image: {image}")
    conditions.append(scene.reconciliation(pool))
    supported = completed.minor - 3 <= release.minor and release <= completed
    say("SupportedVersionSkew", supported, "AsExpected" if supported else "UnsupportedSkew")
    try:
        sources = mirrors.sources(scene, pool)
    except ValueError as error:
        return say("ValidMachineConfig", False, "ValidationFailed", str(error))
    say("ValidMachineConfig", True)
    say("ValidGeneratedPayload", True)

    kind, config, paused = group_kind(pool), _config(sources), scene.paused(pool)
    group, wanted = scene.management.get(kind, name, scene.home), _group(scene, pool, release, config)
    refusal = mirrors.to_control_plane(scene, name, sources)
    if refusal:
        say("ValidMachineConfig", False, "ValidationFailed", f"failed to mirror configs: {refusal}")
    elif paused:
        if names.PAUSED not in annotations_of(group):
            scene.management.merge_patch(kind, name, {"metadata": {"annotations": {names.PAUSED: "true"}}}, scene.home)
    elif group["spec"] != wanted["spec"] or names.PAUSED in annotations_of(group):
        patch = {"metadata": {"annotations": annotations_of(wanted) | {names.PAUSED: None}}, "spec": wanted["spec"]}
        scene.management.merge_patch(kind, name, patch, scene.home)
    elif _converged(scene, group) and name not in scene.faults.stale_status:
        status["version"] = str(release)
        finished = {names.CONFIG: config, names.CURRENT: annotations_of(wanted)[names.TARGET]}
        if not finished.items() <= annotations_of(pool).items():
            scene.management.merge_patch(
                names.NODE_POOL, name, {"metadata": {"annotations": finished}}, scene.namespace
            )
            pool["metadata"]["annotations"] = annotations_of(pool) | finished

    nodes = scene.nodes(name)
    ready = sum(is_true(node, "Ready") for node in nodes)
    status["replicas"] = status.get("replicas", 0) if paused else ready
    say("Ready", ready >= pool["spec"]["replicas"] > 0)
    for type in ("AllMachinesReady", "AllNodesHealthy"):
        say(type, 0 < ready == len(nodes), message=f"{ready} of {len(nodes)} are ready")
    failed = [name_of(node) for node in nodes if in_place.note(node, "state") == "Degraded"]
    for type, updating, message in (
        ("UpdatingVersion", status.get("version") != str(release), f"Target version: {release}"),
        ("UpdatingConfig", annotations_of(pool).get(names.CONFIG) != config, f"Target config: {config}"),
    ):
        if kind is names.MACHINE_SET and not _converged(scene, group):
            message = f"Total Nodes: {len(nodes)}. Upgraded: {sum(in_place.upgraded(node, group) for node in nodes)}"
        if updating and failed:
            say(type, False, "InplaceUpgradeFailed", f"Node {failed[0]} in nodepool degraded")
        else:
            say(type, updating, message=f"Updating in progress. {message}" if updating else "")
    return None


def _converged(scene: Scene, group: Object) -> bool:
    if group["kind"] == names.MACHINE_SET.name:
        return annotations_of(group)[names.CURRENT] == annotations_of(group)[names.TARGET]
    return machines.converged(scene, group)


def _config(sources: list[Object]) -> str:
    return digest([source["data"] for source in sources])[:8]


def _group(scene: Scene, pool: Object, release: Release, config: str) -> Object:
    name, target = name_of(pool), digest(config, str(release))[:8]
    template = {"version": str(release), "bootstrap": {"dataSecretName": f"user-data-{name}-{target}"}}
    spec = {"replicas": pool["spec"]["replicas"], "template": {"spec": template}}
    return group_kind(pool).new(name, scene.home, annotations={names.TARGET: target}, spec=spec)
