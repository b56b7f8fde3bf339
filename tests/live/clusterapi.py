"""Cluster API, judged by its Machines and by the workload cluster's own Nodes."""

import base64
import re
from collections import Counter

import urllib3

from tests.live.access import Access, Refusal
from tests.live.platform import Platform
from upgate.lab.api import ApiError
from upgate.lab.kinds import NODE, SECRET

GROUP = "cluster.x-k8s.io"
PAUSED = f"{GROUP}/paused"
CONTROL_PLANE = "control-plane"
TOPOLOGY_PAUSES = (f"topology.{GROUP}/defer-upgrade", f"topology.{GROUP}/hold-upgrade-sequence")
WORKER_KINDS = ("MachineDeployment", "MachineSet", "Machine")


class ClusterApi(Platform):
    name = "clusterapi"

    def __init__(self, access, settings):
        super().__init__(access, settings)
        self.cluster_kind = self._kind(GROUP, "Cluster")
        cluster = self._choose_cluster()
        self.namespace, self.cluster = cluster["metadata"]["namespace"], name_of(cluster)
        self.by_class = "topology" in cluster["spec"]
        self._require_machines()
        reference = cluster["spec"]["controlPlaneRef"]
        group = reference.get("apiGroup") or reference["apiVersion"].partition("/")[0]
        self.plane_kind, self.plane_name = self._kind(group, reference["kind"]), reference["name"]
        others = [self._kind(GROUP, kind) for kind in ("MachineHealthCheck", *WORKER_KINDS)]
        self.kinds = [self.cluster_kind, self.plane_kind, *others]
        self.hops = self._hops(cluster)
        self.workload = self._reach_workload()
        self._declared = set()

    @classmethod
    def found_in(cls, groups):
        return GROUP in groups

    def selector(self, kind):
        return f"{GROUP}/cluster-name={self.cluster}" if kind.name in WORKER_KINDS else ""

    def is_mine(self, cluster):
        return cluster["key"] == f"{self.namespace}/{self.cluster}"

    def pool_of(self, step):
        return CONTROL_PLANE if step["kind"] == "control_plane" else step["pool"]

    def describe(self, moment):
        sizes = Counter((pool_of(machine), kubelet_of(machine)) for machine in moment["Machine"])
        groups = ", ".join(f"{pool} has {size} at {version}" for (pool, version), size in sorted(sizes.items()))
        return f"Cluster {self.namespace}/{self.cluster}: {groups}"

    def next_plan(self, moment):
        *via, target = self.hops
        if all(release(machine["spec"]["version"]) >= release(target) for machine in moment["Machine"]):
            return None
        oldest = min(release(machine["spec"]["version"]) for machine in machines_of(CONTROL_PLANE, moment))
        return {"target_version": target, "via": [version for version in via if release(version) > oldest]}

    def plan_after_cancel(self, moment):
        paused = [name_of(each) for each in moment["MachineDeployment"] if PAUSED in annotations_of(each)]
        return self.next_plan(moment) or next(({"release_pool": name} for name in paused), None)

    def moves(self, kind, before, after):
        if kind != "Machine":
            return
        if before is None:
            version = after["spec"]["version"]
            yield pool_of(after), f"Machine {name_of(after)} was created at {version}", version
        elif not deleting(before) and (after is None or deleting(after)):
            yield pool_of(before), f"Machine {name_of(before)} was deleted"

    def permits(self, step, move):
        return super().permits(step, move) and not _beyond(step, move.version)

    def in_flight(self, moment):
        for machine in moment["Machine"]:
            if deleting(machine):
                yield f"Machine {name_of(machine)} is being deleted."
            elif not node_of(machine) or says(machine, "InfrastructureReady") is False:
                yield f"Machine {name_of(machine)} is joining."
        sizes = Counter(labels_of(machine).get(f"{GROUP}/set-name") for machine in moment["Machine"])
        for machine_set in moment["MachineSet"]:
            has, wants = sizes[name_of(machine_set)], machine_set["spec"]["replicas"]
            annotations = annotations_of(machine_set)
            may_create = annotations.get(f"{GROUP}/disable-machine-create") != "true"
            if PAUSED not in annotations and (has > wants or (has < wants and may_create)):
                yield f"MachineSet {name_of(machine_set)} has {has} Machines, and wants {wants}."

    def unfinished(self, step, moment):
        groups = self._groups(moment)
        if step["kind"] == "prepare":
            old = (each for each in moment["Machine"] if release(each["spec"]["version"]) < release(self.hops[-1]))
            promised = {*map(pool_of, old), *([CONTROL_PLANE] if "control plane" in step["title"] else ())}
            yield from (f"{pool} is not paused." for pool in promised if PAUSED not in annotations_of(groups[pool]))
            return
        pool = self.pool_of(step)
        machines, replicas = machines_of(pool, moment), groups[pool]["spec"]["replicas"]
        nodes = {name_of(node): node for node in self.workload.api.list(NODE)}
        # A Machine of a later hop does not make this one undone. The rule on approvals judges it.
        later = [machine for machine in machines if _beyond(step, machine["spec"]["version"])]
        if len(machines) != replicas and not later:
            yield f"{pool} has {len(machines)} Machines, and wants {replicas}."
        for machine in (each for each in machines if each not in later):
            if fault := _fault(machine, nodes.get(node_of(machine)), step["to_version"]):
                yield f"Machine {name_of(machine)} {fault}."

    def pauses(self, moment):
        cluster = named(self.cluster, moment["Cluster"])
        checks = [each for each in moment["MachineHealthCheck"] if each["spec"]["clusterName"] == self.cluster]
        for each in [cluster, *self._groups(moment).values(), *checks, *moment["MachineSet"], *moment["Machine"]]:
            title = f"{each['kind']} {name_of(each)}"
            if each["spec"].get("paused"):
                yield f"{title} has spec.paused."
            if PAUSED in annotations_of(each):
                yield f"{title} has the annotation {PAUSED}."
        for each in [cluster, *self._groups(moment).values(), *checks]:
            marks = [key for key in annotations_of(each) if key.startswith("pause.upgate.io/")]
            yield from (f"{each['kind']} {name_of(each)} has the annotation {key}." for key in marks)
        for entry in cluster["spec"].get("topology", {}).get("workers", {}).get("machineDeployments", []):
            held_by = annotations_of(entry).keys() & TOPOLOGY_PAUSES
            yield from (f"The topology's {entry['name']} has the annotation {key}." for key in held_by)

    def nodes_to_drain(self, step, moment):
        machines = machines_of(step["pool"], moment) if step["to_version"] else []
        return [node_of(each) for each in machines if release(each["spec"]["version"]) < release(step["to_version"])]

    def size(self, step, moment):
        return len(self.nodes_to_drain(step, moment)) if step["kind"] == "pool" else super().size(step, moment)

    def start_behind_upgate(self):
        if self.by_class:
            raise Refusal("The suite tries adoption only on a Cluster with no ClusterClass. Leave out --adopt.")
        self.declare(CONTROL_PLANE, self.hops[0])
        return [CONTROL_PLANE]

    def act_as_owner(self, upgrade):
        """Declare each step's version at its turn. An eager owner declares a hop once the one before it is reported."""
        waiting = [step for step in upgrade["steps"] if step["state"] not in ("done", "skipped", "cancelled")]
        due = waiting[:1]
        hop_follows_hop = [step["kind"] for step in waiting[:2]] == ["control_plane"] * 2
        if self.settings.eager_owner and hop_follows_hop:
            plane = self.api.get(self.plane_kind, self.plane_name, self.namespace)
            due = waiting[:2] if plane["status"].get("version") == waiting[0]["to_version"] else due
        for step in due:
            if step["to_version"] and step["kind"] != "prepare" and step["id"] not in self._declared:
                self.declare(self.pool_of(step), step["to_version"])
                self._declared.add(step["id"])

    def declared_versions(self, moment):
        if self.by_class:
            return {CONTROL_PLANE: named(self.cluster, moment["Cluster"])["spec"]["topology"]["version"]}
        specs = {pool: each["spec"] for pool, each in self._groups(moment).items()}
        return {pool: spec.get("version") or spec["template"]["spec"]["version"] for pool, spec in specs.items()}

    def edit_of(self, pool):
        return {} if pool == CONTROL_PLANE else {"pool": pool}

    def declare(self, pool, version):
        if self.by_class:
            kind, name, spec = self.cluster_kind, self.cluster, {"topology": {"version": version}}
        elif pool == CONTROL_PLANE:
            kind, name, spec = self.plane_kind, self.plane_name, {"version": version}
        else:
            kind, name, spec = (
                self._kind(GROUP, "MachineDeployment"),
                pool,
                {"template": {"spec": {"version": version}}},
            )
        self.api.merge_patch(kind, name, {"spec": spec}, self.namespace)

    def _groups(self, moment):
        workers = {name_of(each): each for each in moment["MachineDeployment"]}
        return {CONTROL_PLANE: named(self.plane_name, moment[self.plane_kind.name]), **workers}

    def _kind(self, group, name):
        api_version = self.api.request("GET", f"/apis/{group}")["preferredVersion"]["groupVersion"]
        return self.api.kind_of({"apiVersion": api_version, "kind": name})

    def _choose_cluster(self):
        clusters = {
            f"{each['metadata']['namespace']}/{name_of(each)}": each for each in self.api.list(self.cluster_kind)
        }
        wanted = self.settings.cluster
        found = [each for key, each in clusters.items() if wanted in ("", key, name_of(each))]
        if len(found) != 1:
            known = ", ".join(clusters) or "none, so create one"
            raise Refusal(f"Name one Cluster with --cluster NAMESPACE/NAME. The management cluster has: {known}.")
        return found[0]

    def _require_machines(self):
        pools = Counter(map(pool_of, self._machines()))
        if not pools[CONTROL_PLANE] or pools[None]:
            raise Refusal(
                f"The suite judges the Machines of a control plane and of MachineDeployments. Cluster {self.cluster} "
                "has no control-plane Machine, or has a Machine of neither. Choose another with --cluster."
            )

    def _machines(self):
        kind = self._kind(GROUP, "Machine")
        return self.api.list(kind, self.namespace, labels=self.selector(kind))

    def _hops(self, cluster):
        """Return the versions to go through, the target last."""
        if self.settings.to:
            return self._asked()
        reference = cluster["spec"].get("topology", {}).get("classRef")
        if reference:
            namespace = reference.get("namespace", self.namespace)
            cluster_class = self.api.get(self._kind(GROUP, "ClusterClass"), reference["name"], namespace)
            if offered := cluster_class["spec"].get("kubernetesVersions"):
                return [*self._asked(), max(offered, key=release)]
        raise Refusal(
            f"Cluster {self.cluster} has no ClusterClass that lists versions. "
            "Give the target and one version for each minor on the way, as in --via v1.34.2 --to v1.35.1."
        )

    def _asked(self):
        asked = [each for each in (*self.settings.via, self.settings.to) if each]
        if malformed := [each for each in asked if not re.fullmatch(r"v?\d+\.\d+\.\d+([-+]\S+)?", each)]:
            raise Refusal(f"{malformed[0]} is not a whole version. Write it as in v1.35.1.")
        return [f"v{each.removeprefix('v')}" for each in asked]

    def _reach_workload(self):
        path, secret = self.settings.workload_kubeconfig, f"{self.cluster}-kubeconfig"
        remedy = "Give a kubeconfig for it that works from here with --workload-kubeconfig."
        try:
            if path:
                workload = Access.from_file(path)
            else:
                workload = Access(base64.b64decode(self.api.get(SECRET, secret, self.namespace)["data"]["value"]))
            nodes = {(name_of(each), each["spec"].get("providerID")) for each in workload.api.list(NODE)}
        except (ApiError, urllib3.exceptions.HTTPError) as error:
            raise Refusal(f"The workload cluster {self.cluster} cannot be read: {error}. {remedy}") from None
        # Only the management cluster bears the throwaway mark, so this must be the very cluster that it manages.
        joined = {(node_of(each), each["spec"].get("providerID")) for each in self._machines() if node_of(each)}
        if not joined or not joined <= nodes:
            raise Refusal(f"The cluster at {workload.url} does not have the Nodes of Cluster {self.cluster}. {remedy}")
        return workload


def _beyond(step, version):
    return bool(version and step.get("to_version")) and release(version) > release(step["to_version"])


def _fault(machine, node, version):
    if deleting(machine):
        return "is being deleted"
    if not node:
        return "has no Node"
    kubelet = node["status"]["nodeInfo"]["kubeletVersion"]
    if version and release(kubelet) < release(version):
        return f"runs {kubelet}, and not {version}"
    if not says(node, "Ready"):
        return "has a Node that is not Ready"
    if says(machine, "Ready") is False:
        return "is not Ready"
    return ""


def release(version):
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def name_of(obj):
    return obj["metadata"]["name"]


def named(name, objects):
    return next(each for each in objects if name_of(each) == name)


def labels_of(obj):
    return obj["metadata"].get("labels", {})


def annotations_of(obj):
    return obj.get("metadata", {}).get("annotations", {})


def deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def says(obj, condition):
    """Say whether the condition is True. None means that the object does not have it."""
    conditions = obj.get("status", {}).get("conditions", [])
    return next((each["status"] == "True" for each in conditions if each["type"] == condition), None)


def pool_of(machine):
    labels = labels_of(machine)
    return CONTROL_PLANE if f"{GROUP}/control-plane" in labels else labels.get(f"{GROUP}/deployment-name")


def machines_of(pool, moment):
    return [machine for machine in moment["Machine"] if pool_of(machine) == pool]


def node_of(machine):
    return machine.get("status", {}).get("nodeRef", {}).get("name")


def kubelet_of(machine):
    return machine.get("status", {}).get("nodeInfo", {}).get("kubeletVersion", "no version yet")
