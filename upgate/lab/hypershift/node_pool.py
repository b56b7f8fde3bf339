"""The NodePool controller. It works in a fixed order, and an error can stop it before a pause reaches a machine."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from upgate.lab.hypershift import in_place, machines, mirrors, names
from upgate.lab.hypershift.context import ReconcileContext
from upgate.lab.kinds import Kind, Object
from upgate.lab.objects import annotations_of, digest, is_true, name_of, with_conditions
from upgate.lab.openshift.names import annotation
from upgate.lab.openshift.releases import Release

_ONLY_WHILE_FALSE = ("IgnitionEndpointAvailable", "ValidMachineTemplate")


def group_kind(pool: Object) -> Kind:
    return names.MACHINE_SET if pool["spec"]["management"]["upgradeType"] == "InPlace" else names.MACHINE_DEPLOYMENT


def install(context: ReconcileContext, pool: Object, cluster: Object, release: Release) -> None:
    """Create a pool's machines and nodes, as if its first rollout had finished."""
    name = name_of(pool)
    group = _group(context, pool, release, _config(context, cluster, mirrors.sources(context, pool)))
    group["metadata"]["annotations"][names.CURRENT] = annotations_of(group)[names.TARGET]
    context.management.create(group)
    if group_kind(pool) is names.MACHINE_DEPLOYMENT:
        machines.install(context, group)
        return
    for index in range(pool["spec"]["replicas"]):  # Annotations come with a node's first update.
        context.guest.apply(machines.build_node(context, f"{name}-{index}", name, str(release), {}))


def reconcile(context: ReconcileContext, pool: Object, cluster: Object) -> None:
    attempt = _Reconciliation(context, pool, cluster, dict(pool.get("status", {})))
    with suppress(_Halt):
        attempt.run()
    kept = [each for each in attempt.status.get("conditions", []) if each["type"] not in attempt.removed]
    context.management.set_status(
        pool, attempt.status | {"conditions": with_conditions(kept, *attempt.reported.values())}
    )


class _Halt(Exception):
    """Ends a reconciliation early, as an error does in the real controller."""


@dataclass
class _Reconciliation:
    """One pass of the controller over one NodePool, which collects the conditions to report."""

    context: ReconcileContext
    pool: Object
    cluster: Object
    status: Object
    reported: dict[str, Object] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)

    def report(self, type: str, value: bool, reason: str = "AsExpected", message: str = "") -> None:
        self.reported[type] = self.context.condition_of(self.pool, type, value, reason, message)

    def halt(self, type: str, message: str) -> NoReturn:
        self.report(type, False, "ValidationFailed", message)
        raise _Halt

    def validate(self, *types: str) -> None:
        """Report these as True, or halt at the one that a fault names."""
        for type in types:
            if self.context.faults.halted_pools.get(name_of(self.pool)) == type:
                self.halt(type, f"{type} failed its check")
            if type in _ONLY_WHILE_FALSE:
                self.removed.add(type)
            else:
                self.report(type, True)

    def run(self) -> None:
        context, pool = self.context, self.pool
        self.validate("UpdateManagementEnabled")
        release = self._release()
        self.validate("IgnitionEndpointAvailable", "ValidArchPlatform")
        self.reported["ReconciliationActive"] = context.reconciliation(pool)
        if context.release_of(self.cluster["spec"]["release"]["image"]) is None:
            raise _Halt  # It looks up the control plane's image too, and says nothing if that fails.
        try:
            sources = mirrors.sources(context, pool)
        except ValueError as error:
            self.halt("ValidMachineConfig", str(error))
        self.validate("ValidMachineConfig")
        config = _config(context, self.cluster, sources)
        group = context.management.get(group_kind(pool), name_of(pool), context.home)
        try:
            self._apply(group, release, config, sources)
        finally:
            self._report(group, release, config)

    def _release(self) -> Release:
        image = self.pool["spec"]["release"]["image"]
        release, history = self.context.release_of(image), self.cluster["status"]["version"]["history"]
        completed = Release.parse(next(entry["version"] for entry in history if entry["state"] == "Completed"))
        lowest = Release.parse(self.status["version"]).minor if "version" in self.status else 0
        if release is None or not lowest <= release.minor <= completed.minor:
            self.halt("ValidReleaseImage", f"Failed to get release image: {image}")
        self.report("ValidReleaseImage", True, message=f"Using release image: {image}")
        supported = completed.minor - 3 <= release.minor and release <= completed
        self.report("SupportedVersionSkew", supported, "AsExpected" if supported else "UnsupportedSkew")
        return release

    def _apply(self, group: Object, release: Release, config: str, sources: list[Object]) -> None:
        context, pool, name, kind = self.context, self.pool, name_of(self.pool), group_kind(self.pool)
        wanted = _group(context, pool, release, config)
        # A change gets its token, and so its payload, only past the pause.
        generated = annotations_of(group)[names.TARGET] == annotations_of(wanted)[names.TARGET]
        self.report("ValidGeneratedPayload", generated, "AsExpected" if generated else "NotFound")
        if context.faults.halted_pools.get(name) == "":
            raise _Halt
        self.validate("ValidPlatformImage")
        if refusal := mirrors.to_control_plane(context, name, sources):
            self.halt("ValidMachineConfig", f"failed to mirror configs: {refusal}")
        self.validate("ValidTuningConfig")
        if context.paused(pool):
            if names.PAUSED not in annotations_of(group):
                context.management.merge_patch(
                    kind, name, {"metadata": {"annotations": {names.PAUSED: "true"}}}, context.home
                )
            return
        self.validate("ValidMachineTemplate")
        self.report("UpdatingPlatformMachineTemplate", False)
        if group["spec"] != wanted["spec"] or names.PAUSED in annotations_of(group):
            patch = {"metadata": {"annotations": annotations_of(wanted) | {names.PAUSED: None}}, "spec": wanted["spec"]}
            context.management.merge_patch(kind, name, patch, context.home)
        elif _converged(context, group) and name not in context.faults.stale_status:
            self._finish(release, {names.CONFIG: config, names.CURRENT: annotations_of(wanted)[names.TARGET]})
        self.status["replicas"] = sum(is_true(node, "Ready") for node in context.nodes(name))
        self.report("Ready", self.status["replicas"] >= pool["spec"]["replicas"] > 0)

    def _finish(self, release: Release, hashes: dict[str, str]) -> None:
        self.status["version"] = str(release)
        if not hashes.items() <= annotations_of(self.pool).items():
            patch = {"metadata": {"annotations": hashes}}
            self.context.management.merge_patch(names.NODE_POOL, name_of(self.pool), patch, self.context.namespace)
            self.pool["metadata"]["annotations"] = annotations_of(self.pool) | hashes

    def _report(self, group: Object, release: Release, config: str) -> None:
        context, nodes = self.context, self.context.nodes(name_of(self.pool))
        ready = sum(is_true(node, "Ready") for node in nodes)
        stopped = sum(name_of(node) in context.faults.unready_machines for node in nodes)
        for type, healthy in (("AllMachinesReady", ready - stopped), ("AllNodesHealthy", ready)):
            self.report(type, 0 < healthy == len(nodes), message=f"{healthy} of {len(nodes)} are ready")
        failed = [name_of(node) for node in nodes if annotation(node, "state") == "Degraded"]
        for type, updating, message in (
            ("UpdatingVersion", self.status.get("version") != str(release), f"Target version: {release}"),
            ("UpdatingConfig", annotations_of(self.pool).get(names.CONFIG) != config, f"Target config: {config}"),
        ):
            if group["kind"] == names.MACHINE_SET.name and not _converged(context, group):
                upgraded = sum(in_place.upgraded(node, group) for node in nodes)
                message = f"Total Nodes: {len(nodes)}. Upgraded: {upgraded}"
            if updating and failed:
                self.report(type, False, "InplaceUpgradeFailed", f"Node {failed[0]} in nodepool degraded")
            else:
                self.report(type, updating, message=f"Updating in progress. {message}" if updating else "")


def _converged(context: ReconcileContext, group: Object) -> bool:
    if group["kind"] == names.MACHINE_SET.name:
        return annotations_of(group)[names.CURRENT] == annotations_of(group)[names.TARGET]
    return machines.converged(context, group)


def _config(context: ReconcileContext, cluster: Object, sources: list[Object]) -> str:
    """Hash a pool's configuration. The proxy's image follows the HostedCluster's spec, paused or not."""
    spec = cluster["spec"]
    proxied = spec.get("configuration", {}).get("proxy", {}).get("httpsProxy")
    proxy_image = context.release_of(spec["release"]["image"]) if proxied else None
    return digest([source["data"] for source in sources], proxy_image)[:8]


def _group(context: ReconcileContext, pool: Object, release: Release, config: str) -> Object:
    name, target = name_of(pool), digest(config, str(release))[:8]
    template = {"version": str(release), "bootstrap": {"dataSecretName": f"user-data-{name}-{target}"}}
    spec = {"replicas": pool["spec"]["replicas"], "template": {"spec": template}}
    return group_kind(pool).new(name, context.home, annotations={names.TARGET: target}, spec=spec)
