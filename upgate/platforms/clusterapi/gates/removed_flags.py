"""The gate `removed-flags`, which reads the specs that new Machines are made from."""

from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from upgate.kube.errors import ClusterError, Reason
from upgate.kube.kinds import Kind
from upgate.kube.objects import reference
from upgate.kube.writes import value_at
from upgate.platforms.clusterapi.facts import CONTROL_PLANE, DRIVER, Shape
from upgate.platforms.clusterapi.objects import BOOTSTRAP_TEMPLATES, CLASSES, KUBEADM, RKE2, LooseObject
from upgate.platforms.clusterapi.observing.grouping import GroupObjects
from upgate.platforms.clusterapi.observing.inventory import ClusterObjects
from upgate.platforms.clusterapi.steps.cluster_step import ClusterStep
from upgate.platforms.common import flags
from upgate.platforms.common.flags import API_SERVER, CONTROLLER_MANAGER, KUBE_PROXY, KUBELET, SCHEDULER, Flags
from upgate.plugins.gate import Verdict
from upgate.plugins.plan import StepSpec
from upgate.plugins.prediction import Reading, predictive_gate
from upgate.plugins.step import StepContext
from upgate.snapshots.model import Snapshot

_PLACES = {
    **{f"/clusterConfiguration/{section}/extraArgs": name for section, name in flags.KUBEADM_SECTIONS.items()},
    "/joinConfiguration/nodeRegistration/kubeletExtraArgs": KUBELET,  # A replacement joins, and never runs `init`.
    "/serverConfig/kubeAPIServer/extraArgs": API_SERVER,
    "/serverConfig/kubeControllerManager/extraArgs": CONTROLLER_MANAGER,
    "/serverConfig/kubeScheduler/extraArgs": SCHEDULER,
    "/agentConfig/kubelet/extraArgs": KUBELET,
    "/agentConfig/kubeProxy/extraArgs": KUBE_PROXY,
}
"""Where kubeadm's and RKE2's configurations keep each component's flags."""


class SpecFlags(Flags):
    key: ClassVar[str] = "spec-flags"
    from_manager: ClassVar[bool] = True

    @classmethod
    def applies(cls, step: StepSpec, snapshot: Snapshot) -> bool:
        return step.driver == DRIVER and super().applies(step, snapshot)


def read(cluster: ClusterObjects, groups: list[GroupObjects], reading: Reading) -> SpecFlags:
    found = SpecFlags()
    for group in (each for each in groups if each.target and each.shape is not Shape.HOSTED):
        with reading.part(f"The flags of {group.name}", save=_template_kinds(group)):
            name, config = _configuration(cluster, group, reading)
            if config is None:
                found.hidden[group.name] = f"The flags of {group.name} are not checked: Upgate does not read {name}."
            for pointer, component in _PLACES.items() if config is not None else ():
                found.add(name, component, flags.from_extra_args(value_at(config, pointer)), group.name)
    if found.refusals:
        patches = list(_version_patches(cluster, reading))
        found.refusals = [
            replace(each, certain=not any(each.name in text for text in patches)) for each in found.refusals
        ]
    return found


def _template_kinds(group: GroupObjects) -> list[Kind[Any]]:
    """Return the kind of a group's bootstrap template, if it is one that Upgate reads."""
    return [
        each for each in BOOTSTRAP_TEMPLATES if each.kind == group.item.spec.template.spec.bootstrap.config_ref.kind
    ]


def _configuration(cluster: ClusterObjects, group: GroupObjects, reading: Reading) -> tuple[str, Any]:
    """Return the object that configures a group's new Machines, and its configuration if it is of a known kind."""
    if group.shape is Shape.CONTROL_PLANE and cluster.control_plane:
        target, item = cluster.control_plane
        configs = {KUBEADM: value_at(item.spec, "/kubeadmConfigSpec") or {}, RKE2: item.spec}
        return str(target), configs.get(target.kind)
    ref, namespace = group.item.spec.template.spec.bootstrap.config_ref, group.item.metadata.namespace
    name = reference(ref.kind, ref.name, namespace) if ref.kind else "its bootstrap data"
    kind = next(iter(_template_kinds(group)), None)
    if kind is None:
        return name, None
    if not (reading.from_files or reading.source.serves(kind)):  # No such object can exist, and so no flag.
        return name, {}
    template = reading.source.get(kind.where(namespace=namespace, name=ref.name))
    if template is None:
        raise ClusterError(Reason.NOT_FOUND, f"{name} does not exist. Create it, or name another.")
    return name, value_at(template.spec, "/template/spec") or {}


def _version_patches(cluster: ClusterObjects, reading: Reading) -> Iterator[str]:
    """Yield, as JSON, the patches of the Cluster's ClusterClass whose result depends on a Kubernetes version."""
    topology = cluster.cluster.spec.topology
    kind = reading.source.discover(CLASSES.group, CLASSES.kind, LooseObject) if topology else None
    if not (topology and kind):
        return
    namespace, name = topology.cluster_class(cluster.cluster.metadata.namespace)
    for item in reading.source.read(kind.where(namespace=namespace)):
        texts = (msgspec.json.encode(patch).decode() for patch in value_at(item.spec, "/patches") or ())
        yield from (text for text in texts if item.name == name and ".builtin." in text and ".version" in text)


@predictive_gate("removed-flags", SpecFlags)
def removed_flags(context: StepContext, found: SpecFlags) -> Verdict:
    if ClusterStep(context).group.is_control_plane:  # `group` itself raises for a worker group that was not read.
        context.snapshot.require(CONTROL_PLANE)
    if context.step.params.get("gated"):
        return flags.judge(context, found, remedy="Remove each setting in Git, at the latest with the new version.")
    remedy = "Remove each setting, in the ClusterClass if there is one. That replaces the Machines, so let it finish."
    return flags.judge(context, found, remedy=remedy)
