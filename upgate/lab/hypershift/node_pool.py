"""The NodePool controller. It works in a fixed order, and an error ends its turn, before a pause reaches a machine."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from upgate.lab.hypershift import in_place, machines, mirrors, names
from upgate.lab.hypershift.scene import Scene
from upgate.lab.kinds import Kind, Object
from upgate.lab.objects import annotations_of, digest, is_true, name_of, with_conditions
from upgate.lab.openshift.releases import Release

_ONLY_WHILE_FALSE = ("IgnitionEndpointAvailable", "ValidMachineTemplate")


def group_kind(pool: Object) -> Kind:
    return names.MACHINE_SET if pool["spec"]["management"]["upgradeType"] == "InPlace" else names.MACHINE_DEPLOYMENT


def install(scene: Scene, pool: Object, cluster: Object, release: Release) -> None:
    """Create its machines and nodes, as if its first rollout had finished."""
    name = name_of(pool)
    group = _group(scene, pool, release, _config(scene, cluster, mirrors.sources(scene, pool)))
    group["metadata"]["annotations"][names.CURRENT] = annotations_of(group)[names.TARGET]
    scene.management.create(group)
    if group_kind(pool) is names.MACHINE_DEPLOYMENT:
        machines.install(scene, group)
        return
    for index in range(pool["spec"]["replicas"]):  # Annotations come with a node's first update.
        scene.guest.apply(machines.build_node(scene, f"{name}-{index}", name, str(release), {}))


def reconcile(scene: Scene, pool: Object, cluster: Object) -> None:
    turn = _Turn(scene, pool, cluster, dict(pool.get("status", {})))
    with suppress(_Halt):
        turn.run()
    kept = [each for each in turn.status.get("conditions", []) if each["type"] not in turn.removed]
    scene.management.set_status(pool, turn.status | {"conditions": with_conditions(kept, *turn.said.values())})


class _Halt(Exception):
    """An early return."""


@dataclass
class _Turn:
    scene: Scene
    pool: Object
    cluster: Object
    status: Object
    said: dict[str, Object] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)

    def say(self, type: str, value: bool, reason: str = "AsExpected", message: str = "") -> None:
        self.said[type] = self.scene.says(self.pool, type, value, reason, message)

    def halt(self, type: str, message: str) -> NoReturn:
        self.say(type, False, "ValidationFailed", message)
        raise _Halt

    def validate(self, *types: str) -> None:
        """Report these as True, or halt at the one that a fault names."""
        for type in types:
            if self.scene.faults.halted_pools.get(name_of(self.pool)) == type:
                self.halt(type, f"{type} failed its check")
            if type in _ONLY_WHILE_FALSE:
                self.removed.add(type)
            else:
                self.say(type, True)

    def run(self) -> None:
        scene, pool = self.scene, self.pool
        self.validate("UpdateManagementEnabled")
        release = self._release()
        self.validate("IgnitionEndpointAvailable", "ValidArchPlatform")
        self.said["ReconciliationActive"] = scene.reconciliation(pool)
        if scene.release_of(self.cluster["spec"]["release"]["image"]) is None:
            raise _Halt  # It looks up the control plane's image too, and says nothing if that fails.
        try:
            sources = mirrors.sources(scene, pool)
        except ValueError as error:
            self.halt("ValidMachineConfig", str(error))
        self.validate("ValidMachineConfig")
        config = _config(scene, self.cluster, sources)
        group = scene.management.get(group_kind(pool), name_of(pool), scene.home)
        try:
            self._apply(group, release, config, sources)
        finally:
            self._report(group, release, config)

    def _release(self) -> Release:
        image = self.pool["spec"]["release"]["image"]
        release, history = self.scene.release_of(image), self.cluster["status"]["version"]["history"]
        completed = Release.parse(next(entry["version"] for entry in history if entry["state"] == "Completed"))
        lowest = Release.parse(self.status["version"]).minor if "version" in self.status else 0
        if release is None or not lowest <= release.minor <= completed.minor:
            self.halt("ValidReleaseImage", f"Failed to get release image: {image}")
        self.say("ValidReleaseImage", True, message=f"Using release image: {image}")
        supported = completed.minor - 3 <= release.minor and release <= completed
        self.say("SupportedVersionSkew", supported, "AsExpected" if supported else "UnsupportedSkew")
        return release

    def _apply(self, group: Object, release: Release, config: str, sources: list[Object]) -> None:
        scene, pool, name, kind = self.scene, self.pool, name_of(self.pool), group_kind(self.pool)
        wanted = _group(scene, pool, release, config)
        # A change gets its token, and so its payload, only past the pause.
        generated = annotations_of(group)[names.TARGET] == annotations_of(wanted)[names.TARGET]
        self.say("ValidGeneratedPayload", generated, "AsExpected" if generated else "NotFound")
        if scene.faults.halted_pools.get(name) == "":
            raise _Halt
        self.validate("ValidPlatformImage")
        if refusal := mirrors.to_control_plane(scene, name, sources):
            self.halt("ValidMachineConfig", f"failed to mirror configs: {refusal}")
        self.validate("ValidTuningConfig")
        if scene.paused(pool):
            if names.PAUSED not in annotations_of(group):
                scene.management.merge_patch(
                    kind, name, {"metadata": {"annotations": {names.PAUSED: "true"}}}, scene.home
                )
            return
        self.validate("ValidMachineTemplate")
        self.say("UpdatingPlatformMachineTemplate", False)
        if group["spec"] != wanted["spec"] or names.PAUSED in annotations_of(group):
            patch = {"metadata": {"annotations": annotations_of(wanted) | {names.PAUSED: None}}, "spec": wanted["spec"]}
            scene.management.merge_patch(kind, name, patch, scene.home)
        elif _converged(scene, group) and name not in scene.faults.stale_status:
            self._finish(release, {names.CONFIG: config, names.CURRENT: annotations_of(wanted)[names.TARGET]})
        self.status["replicas"] = sum(is_true(node, "Ready") for node in scene.nodes(name))
        self.say("Ready", self.status["replicas"] >= pool["spec"]["replicas"] > 0)

    def _finish(self, release: Release, hashes: dict[str, str]) -> None:
        self.status["version"] = str(release)
        if not hashes.items() <= annotations_of(self.pool).items():
            patch = {"metadata": {"annotations": hashes}}
            self.scene.management.merge_patch(names.NODE_POOL, name_of(self.pool), patch, self.scene.namespace)
            self.pool["metadata"]["annotations"] = annotations_of(self.pool) | hashes

    def _report(self, group: Object, release: Release, config: str) -> None:
        scene, nodes = self.scene, self.scene.nodes(name_of(self.pool))
        ready = sum(is_true(node, "Ready") for node in nodes)
        stopped = sum(name_of(node) in scene.faults.unready_machines for node in nodes)
        for type, well in (("AllMachinesReady", ready - stopped), ("AllNodesHealthy", ready)):
            self.say(type, 0 < well == len(nodes), message=f"{well} of {len(nodes)} are ready")
        failed = [name_of(node) for node in nodes if in_place.note(node, "state") == "Degraded"]
        for type, updating, message in (
            ("UpdatingVersion", self.status.get("version") != str(release), f"Target version: {release}"),
            ("UpdatingConfig", annotations_of(self.pool).get(names.CONFIG) != config, f"Target config: {config}"),
        ):
            if group["kind"] == names.MACHINE_SET.name and not _converged(scene, group):
                upgraded = sum(in_place.upgraded(node, group) for node in nodes)
                message = f"Total Nodes: {len(nodes)}. Upgraded: {upgraded}"
            if updating and failed:
                self.say(type, False, "InplaceUpgradeFailed", f"Node {failed[0]} in nodepool degraded")
            else:
                self.say(type, updating, message=f"Updating in progress. {message}" if updating else "")


def _converged(scene: Scene, group: Object) -> bool:
    if group["kind"] == names.MACHINE_SET.name:
        return annotations_of(group)[names.CURRENT] == annotations_of(group)[names.TARGET]
    return machines.converged(scene, group)


def _config(scene: Scene, cluster: Object, sources: list[Object]) -> str:
    """Hash a pool's configuration. The proxy's image follows the HostedCluster's spec, paused or not."""
    spec = cluster["spec"]
    proxied = spec.get("configuration", {}).get("proxy", {}).get("httpsProxy")
    proxy_image = scene.release_of(spec["release"]["image"]) if proxied else None
    return digest([source["data"] for source in sources], proxy_image)[:8]


def _group(scene: Scene, pool: Object, release: Release, config: str) -> Object:
    name, target = name_of(pool), digest(config, str(release))[:8]
    template = {"version": str(release), "bootstrap": {"dataSecretName": f"user-data-{name}-{target}"}}
    spec = {"replicas": pool["spec"]["replicas"], "template": {"spec": template}}
    return group_kind(pool).new(name, scene.home, annotations={names.TARGET: target}, spec=spec)
