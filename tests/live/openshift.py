"""An OpenShift cluster, read from its ClusterVersion and from what the machine-config daemon writes on each Node."""

import math
import re
from dataclasses import replace

from tests.live.access import Refusal
from tests.live.platform import Platform
from upgate.lab.api import ApiError
from upgate.lab.kinds import NODE, Kind
from upgate.lab.waiting import wait_until

MACHINE_CONFIGURATION = "machineconfiguration.openshift.io"
CLUSTER_VERSION = Kind("config.openshift.io/v1", "ClusterVersion", "clusterversions")
POOL = Kind(f"{MACHINE_CONFIGURATION}/v1", "MachineConfigPool", "machineconfigpools")
MACHINE_CONFIG = Kind(f"{MACHINE_CONFIGURATION}/v1", "MachineConfig", "machineconfigs")
CONTROLLER_CONFIG = Kind(f"{MACHINE_CONFIGURATION}/v1", "ControllerConfig", "controllerconfigs")
NODE_HEALTH_CHECK = Kind("remediation.medik8s.io/v1alpha1", "NodeHealthCheck", "nodehealthchecks")
MACHINE_HEALTH_CHECK = Kind("machine.openshift.io/v1beta1", "MachineHealthCheck", "machinehealthchecks", True)

CONTROL_PLANE_POOLS = ("master", "arbiter")
HOLDS_IN_CONTROL_PLANE = 2
"""A hold can withdraw the request, but the first one after its acceptance lasts for the rest of the step."""
RENDERED = re.compile(r"rendered-(?P<pool>.+)-[0-9a-f]+")
PAUSE_ANNOTATIONS = ("pause.upgate.io/", "cluster.x-k8s.io/paused")


class OpenShift(Platform):
    name = "openshift"
    kinds = (CLUSTER_VERSION, POOL, NODE)

    def __init__(self, access, settings):
        if settings.adopt and settings.via:
            raise Refusal("A cluster takes one update at a time, so only one can be adopted. Leave out --via.")
        if settings.eager_owner:
            raise Refusal("No pause keeps OpenShift's control plane from following Git. Leave out --eager-owner.")
        super().__init__(access, replace(settings, pod_image=settings.pod_image or _pause_image(access.api)))
        self.kinds += tuple(kind for kind in (NODE_HEALTH_CHECK, MACHINE_HEALTH_CHECK) if _is_served(self.api, kind))
        version = self._version()
        self.target = settings.to or max(_offers(version), key=_numbers, default=_accepted(version))
        self._releases = {}

    @classmethod
    def found_in(cls, groups):
        return {CLUSTER_VERSION.group, POOL.group} <= set(groups)

    def describe(self, moment):
        (version,) = moment[CLUSTER_VERSION.name]
        pools = [
            f"{pool} {len(nodes)} at {' and '.join(sorted({self._release(node) for node in nodes}))}"
            for pool, nodes in sorted(_by_pool(moment).items())
        ]
        return f"OpenShift {_accepted(version)}; {', '.join(pools)}"

    def next_plan(self, moment):
        (version,) = moment[CLUSTER_VERSION.name]
        nodes = [node for nodes in _by_pool(moment).values() for node in nodes]
        if not any(_unfinished_update(version)) and all(self._has_reached(node, self.target) for node in nodes):
            return None
        running = _completed(version)
        return {"target_version": self.target, "via": [hop for hop in self.settings.via if _is_newer(hop, running)]}

    def moves(self, kind, before, after):
        if not (before and after):
            return
        if kind == CLUSTER_VERSION.name:
            yield from (("master", *move) for move in _version_moves(before, after))
        if kind == NODE.name and (pool := _pool_of(after)):
            for what in _node_moves(before, after):
                yield pool, f"Node {_name(after)} {what}", self._release(after, "desiredConfig")

    def pool_of(self, step):
        return _pools_of(step)[0]

    def permits(self, step, move):
        beyond = step.get("to_version") and move.version and _is_newer(move.version, step["to_version"])
        return move.pool in _pools_of(step) and not beyond

    def in_flight(self, moment):
        (version,) = moment[CLUSTER_VERSION.name]
        yield from _unfinished_update(version)
        for nodes in _by_pool(moment).values():
            yield from (f"Node {_name(node)} {work}." for node in nodes if (work := _work_on(node)))

    def unfinished(self, step, moment):
        (version,) = moment[CLUSTER_VERSION.name]
        wanted = step["to_version"]
        if step["kind"] == "control_plane" and _is_newer(wanted, _completed(version)):
            yield f"ClusterVersion has completed {_completed(version)}, and not {wanted}."
        configs = {_name(pool): pool["spec"]["configuration"]["name"] for pool in moment[POOL.name]}
        for node in _nodes_of(step, moment):
            name, running, rendered = _name(node), _note(node, "currentConfig"), configs.get(_pool_of(node))
            if work := _work_on(node):
                yield f"Node {name} {work}."
            elif not _is_ready(node):
                yield f"Node {name} is not Ready."
            elif not self._has_reached(node, wanted):
                yield f"Node {name} runs {self._release(node)}, and not {wanted}."
            elif running != rendered:
                yield f"Node {name} runs {running}, and its pool has {rendered}."

    def pauses(self, moment):
        for each in (each for kind in self.kinds for each in moment[kind.name]):
            spec, title = each.get("spec", {}), f"{each['kind']} {_name(each)}"
            if spec.get("paused"):
                yield f"{title} has spec.paused."
            yield from (f"{title} has the pause request {request!r}." for request in spec.get("pauseRequests") or [])
            marks = [key for key in each["metadata"].get("annotations", {}) if key.startswith(PAUSE_ANNOTATIONS)]
            yield from (f"{title} has the annotation {key}." for key in marks)

    def nodes_to_drain(self, step, moment):
        waiting = [node for node in _nodes_of(step, moment) if not _work_on(node)]
        return [_name(node) for node in waiting if not self._has_reached(node, step["to_version"])]

    def size(self, step, moment):
        if step["kind"] != "pool":
            return HOLDS_IN_CONTROL_PLANE if step["kind"] == "control_plane" else 0
        pool = next(each for each in moment[POOL.name] if _name(each) == step["pool"])
        at_once = _max_unavailable(pool, len(_nodes_of(step, moment)))
        return math.ceil(len(self.nodes_to_drain(step, moment)) / at_once)

    def start_behind_upgate(self):
        what = f"the cluster to offer {self.target}"
        wait_until(lambda: self._is_offered(self.target), self.settings.patience, what=what, interval=1)
        self._request(self.target)
        return [_name(pool) for pool in self.api.list(POOL)]

    def act_as_owner(self, upgrade):
        step = next((each for each in upgrade["steps"] if each["state"] != "done"), None)
        if not step or step["kind"] != "control_plane":
            return
        hop, version = step["to_version"], self._version()
        if hop in (_requested(version), _accepted(version)) or not self._is_offered(hop):
            return
        if step["state"] == "running" and all(write["confirmed"] for write in step["writes"]):
            self._request(hop)

    def _is_offered(self, hop):
        """Say whether the cluster offers the release, and move it to a channel that has it if its own has not."""
        version = self._version()
        if hop in _offers(version):
            return True
        stream, _, minor = version["spec"].get("channel", "").rpartition("-")
        wanted = ".".join(hop.split(".")[:2])
        if minor and _is_newer(wanted, minor):
            channel = f"{'stable' if stream == 'eus' else stream}-{wanted}"
            self.api.merge_patch(CLUSTER_VERSION, "version", {"spec": {"channel": channel}})
        return False

    def _request(self, hop):
        update = {"version": hop, "image": _offers(self._version())[hop], "architecture": "", "force": False}
        self.api.merge_patch(CLUSTER_VERSION, "version", {"spec": {"desiredUpdate": update}})

    def _version(self):
        return self.api.get(CLUSTER_VERSION, "version")

    def _has_reached(self, node, version):
        return not _is_newer(version, self._release(node))

    def _release(self, node, key="currentConfig"):
        """Return the release that one of the node's configs was rendered for, or "" if that config has gone."""
        name = _note(node, key)
        if name not in self._releases and (config := self.api.find(MACHINE_CONFIG, name)):
            self._releases[name] = _note(config, "release-image-version")
        return self._releases.get(name, "")


def _version_moves(before, after):
    if _requested(after) not in ("", _requested(before), _accepted(after)):
        yield f"ClusterVersion was asked for {_requested(after)}", after["spec"]["desiredUpdate"].get("version", "")
    if _accepted(after) != _accepted(before):
        yield f"ClusterVersion accepted {_accepted(after)}", _accepted(after)


def _node_moves(before, after):
    def became(key):
        return _note(after, key) if _note(after, key) != _note(before, key) else ""

    if target := became("desiredConfig") or became("desiredImage"):
        yield f"was picked for {target}"
    if became("desiredDrain").startswith("drain-"):
        yield "was told to drain"
    if after["spec"].get("unschedulable") and not before["spec"].get("unschedulable"):
        yield "was cordoned"
    if became("post-config-action") == "Rebooting":
        yield "began to reboot"
    if _boot(after) != _boot(before):
        yield "has rebooted"


def _unfinished_update(version):
    if _requested(version) not in ("", _accepted(version)):
        yield f"ClusterVersion asks for {_requested(version)}."
    if version["status"]["history"][0]["state"] != "Completed":
        yield f"ClusterVersion is updating to {_accepted(version)}."


def _work_on(node):
    """Return what shows that the node is in the middle of an update, or "" if it is at rest."""
    for wanted, present in (("desiredConfig", "currentConfig"), ("desiredImage", "currentImage")):
        if _note(node, wanted) != _note(node, present):
            return f"is on its way to {_note(node, wanted) or 'the base image'}"
    if _note(node, "state") != "Done":
        return f"is in the state {_note(node, 'state')}"
    if _note(node, "desiredDrain") != _note(node, "lastAppliedDrain"):
        return f"waits for {_note(node, 'desiredDrain')}"
    return "is cordoned" if node["spec"].get("unschedulable") else ""


def _pools_of(step):
    return CONTROL_PLANE_POOLS if step["kind"] == "control_plane" else (step["pool"],)


def _nodes_of(step, moment):
    return [node for pool in _pools_of(step) for node in _by_pool(moment).get(pool, [])]


def _by_pool(moment):
    pools = {}
    for node in filter(_pool_of, moment[NODE.name]):
        pools.setdefault(_pool_of(node), []).append(node)
    return pools


def _pool_of(node):
    """Return the pool whose config the node controller gave the node, or None for a node that it does not manage."""
    found = RENDERED.fullmatch(_note(node, "desiredConfig"))
    return found and found["pool"]


def _max_unavailable(pool, nodes):
    given = pool["spec"].get("maxUnavailable", 1)
    return max(given if isinstance(given, int) else nodes * int(given.rstrip("%")) // 100, 1)


def _offers(version):
    return {each["version"]: each["image"] for each in version["status"].get("availableUpdates") or []}


def _requested(version):
    """Return the version in `spec.desiredUpdate`, or the image if that is all it has and it is not the running one."""
    update = version["spec"].get("desiredUpdate") or {}
    if update.get("image") == version["status"]["desired"]["image"]:
        return _accepted(version)
    return update.get("version") or update.get("image", "")


def _accepted(version):
    return version["status"]["history"][0]["version"]


def _completed(version):
    return next((each["version"] for each in version["status"]["history"] if each["state"] == "Completed"), "")


def _is_newer(version, other):
    return _numbers(version) > _numbers(other)


def _numbers(version):
    """Return a key that orders versions, with a pre-release such as 4.20.0-rc.1 before its release."""
    release, _, early = version.partition("-")
    parts = [(not part.isdigit(), int(part) if part.isdigit() else part) for part in early.split(".")]
    return [int(number) for number in release.split(".") if number], not early, parts


def _is_ready(node):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in node["status"].get("conditions", []))


def _boot(node):
    return node["status"].get("nodeInfo", {}).get("bootID")


def _note(obj, key):
    return obj["metadata"].get("annotations", {}).get(f"{MACHINE_CONFIGURATION}/{key}", "")


def _name(obj):
    return obj["metadata"]["name"]


def _pause_image(api):
    """Return the image of every Pod's sandbox, which the nodes have already and which does nothing."""
    config = api.find(CONTROLLER_CONFIG, "machine-config-controller")
    return config["spec"]["images"].get("infraImageKey", "") if config else ""


def _is_served(api, kind):
    try:
        api.kind_of(kind.new("any"))
    except ApiError as error:
        if error.status != 404:
            raise
        return False
    return True
