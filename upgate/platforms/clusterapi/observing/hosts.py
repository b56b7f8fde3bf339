"""Works out whether a bare-metal group has the hosts that a rollout needs, and what to do if it has not."""

from contextlib import suppress

from upgate.kube.errors import ClusterError
from upgate.kube.source import Source
from upgate.platforms.clusterapi import metal3
from upgate.platforms.clusterapi.facts import HostShortage, Shape
from upgate.platforms.clusterapi.metal3 import HostSelector, Search
from upgate.platforms.clusterapi.objects import KUBEADM, RKE2, Machine
from upgate.platforms.clusterapi.observing.grouping import GroupObjects
from upgate.platforms.common.pools import replacing
from upgate.text import join_first

_ADD = "Add a matching BareMetalHost there, or free or repair one."
_SMALLEST_WITHOUT_SURGE = 3
"""A control plane with fewer replicas may not have a `maxSurge` of 0."""


def on_bare_metal(group: GroupObjects) -> bool:
    return group.template.kind == metal3.TEMPLATES.kind


def may_lack(group: GroupObjects) -> int:
    """Return how many Machines a rollout may take away before any replacement is up."""
    spec, limits = group.item.spec, group.item.spec.rolling_update
    if spec.on_delete:
        return 1
    if group.shape is Shape.CONTROL_PLANE:
        return int(not spec.surges)
    return replacing(limits.max_surge, limits.max_unavailable, spec.replicas or 1).max_unavailable or 0


def lacking(group: GroupObjects, search: Search) -> int:
    """Return how many more free hosts it takes to replace all of a group's Machines, in the best order."""
    held, replicas = search.held_by(group.machines), group.item.spec.replicas
    wanted = len(group.machines) if replicas is None else replicas
    if not wanted:
        return 0
    reusable = sum(map(search.fits, held)) if held else wanted  # Where no host names its consumer, assume the best.
    to_surge = int(not may_lack(group) and len(held) <= wanted)
    return max(0, max(wanted - reusable, to_surge) - len(search.free))


def describe(group: GroupObjects, search: Search) -> str:
    """Return a sentence on the hosts that are free for a group, and on why other idle ones are not."""
    labels = f" with {search.selector}" if str(search.selector) else ""
    free = f"Only {join_first(host.name for host in search.free)}" if search.free else "No BareMetalHost"
    idle = [f"{host.name} {why}" for host in search.hosts if not host.consumer and (why := search.why_not(host))]
    others = f" ({join_first(idle, 5, '; ')})" if idle else ""
    return f"{free}{labels} is free in the namespace {group.item.metadata.namespace}{others}."


def remedy(group: GroupObjects, search: Search, waiting: str = "") -> str:
    """Return the ways to give a rollout a host. `waiting` is the Machine that already waits for one, if any."""
    held, metadata = search.held_by(group.machines), group.item.metadata
    if not all(map(search.fits, held)):
        return f"{_ADD} Or correct the template's hostSelector, which leaves out hosts that the group has now."
    is_control_plane = group.shape is Shape.CONTROL_PLANE
    if is_control_plane and (group.item.spec.replicas or 0) < _SMALLEST_WITHOUT_SURGE:
        return _ADD
    setting = "maxSurge to 0" if is_control_plane else "maxUnavailable to 1"
    where = "in its ClusterClass or topology" if "topology.cluster.x-k8s.io/owned" in metadata.labels else ""
    change = f"set {_strategy_path(group)}.rollingUpdate.{setting} on {group.target} {where}".strip()
    if not waiting:
        return f"{_ADD} Or {change}, so that an old Machine gives up its host first."
    if not is_control_plane:
        return f"{_ADD} Or {change}, and release any hold: an old Machine then gives up its host."
    steps = f"release any hold, and then delete Machine {waiting}, which keeps an old one from giving up its host"
    return f"{_ADD} Or {steps}." if may_lack(group) else f"{_ADD} Or {change}, {steps}."


def _strategy_path(group: GroupObjects) -> str:
    kind, version = (group.target.kind, group.target.api_version) if group.target else ("", "")
    if version.endswith("/v1beta2") and kind in (KUBEADM, "MachineDeployment"):
        return "spec.rollout.strategy"
    return "spec.rolloutStrategy" if kind in (KUBEADM, RKE2) else "spec.strategy"


def shortage(group: GroupObjects, outdated: list[bool], source: Source) -> HostShortage | None:
    """Return the Machines that wait for a host, if none is free or on its way. Reads only while some have no Node."""
    joining = [pair for pair in zip(group.machines, outdated, strict=True) if _may_wait(pair[0])]
    if not joining or not on_bare_metal(group):
        return None
    namespace, selector = group.item.metadata.namespace, HostSelector()
    try:
        hosts = metal3.hosts_in(source, namespace)
    except ClusterError:  # The Machines then count as joining, which keeps a hold from reading `held`.
        return None
    if not any(is_outdated for _, is_outdated in joining):  # An outdated one has the selector of another template.
        with suppress(ClusterError):
            selector = metal3.selector_of(source, namespace, group.template.name)
    search = Search(hosts, selector, group.item.metadata.name)
    waiting = [machine.metadata.name for machine, _ in joining if not search.held_by([machine])]
    if not waiting or search.free or search.coming:
        return None
    return HostShortage(
        machines=waiting,
        stuck=not _frees_a_host(group, len(waiting), outdated=any(outdated)),
        why=describe(group, search),
        remedy=remedy(group, search, waiting[0]) if any(outdated) else _ADD,
    )


def _may_wait(machine: Machine) -> bool:
    has_started = machine.status.node_ref.name or machine.spec.provider_id or machine.status.phase == "Failed"
    is_metal = machine.spec.infrastructure_ref.kind == metal3.MACHINE_KIND
    return is_metal and not (has_started or machine.metadata.deletion_timestamp)


def _frees_a_host(group: GroupObjects, waiting: int, *, outdated: bool) -> bool:
    """True if the group's own rollout will give up a host for the Machines that wait."""
    if any(machine.metadata.deletion_timestamp for machine in group.machines):
        return True
    if group.shape is Shape.CONTROL_PLANE or not outdated:  # A control plane waits until every Machine has a Node.
        return False
    return len(group.machines) - waiting > (group.item.spec.replicas or 0) - may_lack(group)
