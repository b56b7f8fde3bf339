"""Nodes, and the Pods and PodDisruptionBudgets that block their drains."""

from collections.abc import Mapping
from datetime import datetime

from upgate.lab import selectors
from upgate.lab.api import Api
from upgate.lab.kinds import DISRUPTION_BUDGET, NODE, POD, Object
from upgate.lab.objects import condition, digest, labels_of, name_of, with_conditions

ZONE = "topology.kubernetes.io/zone"
ROLE = "node-role.kubernetes.io/"
UNSCHEDULABLE = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
HEALTHY = {
    "MemoryPressure": (False, "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    "DiskPressure": (False, "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    "PIDPressure": (False, "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    "Ready": (True, "KubeletReady", "kubelet is posting ready status"),
}


def build_node(
    name: str,
    kubelet: str,
    *,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    os_image: str = "Simulated Linux",
    real_size: bool = False,
    at: datetime | None = None,
) -> Object:
    """Return a ready Node. `real_size` adds the list of images that brings a real one to about 11 KB."""
    identity = digest(name)
    resources = {"cpu": "8", "memory": "32Gi", "pods": "250"}
    status: Object = {
        "addresses": [{"type": "Hostname", "address": name}],
        "allocatable": resources,
        "capacity": resources,
        "conditions": node_conditions(True, at=at),
        "nodeInfo": {
            "architecture": "amd64",
            "bootID": identity[:32],
            "containerRuntimeVersion": f"cri-o://{kubelet.lstrip('v')}",
            "kernelVersion": "5.14.0",
            "kubeProxyVersion": "",
            "kubeletVersion": kubelet,
            "machineID": identity[32:],
            "operatingSystem": "linux",
            "osImage": os_image,
            "systemUUID": identity[16:48],
        },
    }
    if real_size:
        status["images"] = [
            {"names": [f"registry.example/lab/release-component@sha256:{digest(index)}"], "sizeBytes": 10**8 + index}
            for index in range(50)
        ]
    standard = {"kubernetes.io/arch": "amd64", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    labels = {**standard, **(labels or {})}
    return NODE.new(name, labels=labels, annotations=dict(annotations or {}), spec={}, status=status)


def node_conditions(ready: bool | None, *, at: datetime | None = None) -> list[Object]:
    """Return the conditions that a kubelet reports. With None it has gone silent, and all are Unknown."""
    if ready is None:
        return [
            condition(type, None, "NodeStatusUnknown", "Kubelet stopped posting node status.", at=at)
            for type in HEALTHY
        ]
    states = HEALTHY if ready else HEALTHY | {"Ready": (False, "KubeletNotReady", "container runtime is down")}
    return [condition(type, *state, at=at) for type, state in states.items()]


def set_ready(api: Api, node: Object, ready: bool | None, *, at: datetime | None = None, **node_info: str) -> Object:
    """Set a Node's conditions, and any `nodeInfo` fields such as `kubeletVersion`."""
    status = node["status"]
    conditions = with_conditions(status.get("conditions"), *node_conditions(ready, at=at))
    return api.set_status(node, status | {"conditions": conditions, "nodeInfo": status["nodeInfo"] | node_info})


def cordon_patch(node: Object, cordoned: bool) -> Object:
    """The merge patch that cordons or uncordons a Node, with the taint that follows from it."""
    taints = [taint for taint in node["spec"].get("taints", []) if taint["key"] != UNSCHEDULABLE["key"]]
    if cordoned:
        taints.append(UNSCHEDULABLE)
    return {"spec": {"unschedulable": cordoned or None, "taints": taints or None}}


def build_guarded_pod(node: str, name: str, namespace: str, *, pod_name: str = "") -> list[Object]:
    """Return a StatefulSet's only Pod, and a PodDisruptionBudget called `name` that allows no disruption."""
    labels = {"app": name}
    pod = POD.new(
        pod_name or name,
        namespace,
        labels=labels,
        spec={"nodeName": node, "containers": [{"name": "main", "image": "registry.example/lab/workload:1"}]},
        status={"phase": "Running", "conditions": [condition("Ready", True)]},
    )
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": digest(name)[:32], "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    spec = {"minAvailable": 1, "selector": {"matchLabels": labels}}
    counts = {"currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1, "disruptionsAllowed": 0}
    return [pod, DISRUPTION_BUDGET.new(name, namespace, spec=spec, status={"observedGeneration": 1, **counts})]


def add_guarded_pod(api: Api, node: str, name: str, namespace: str) -> None:
    """Run a Pod on a node, under a PodDisruptionBudget of the same name that allows no disruption."""
    api.ensure_namespace(namespace)
    for each in build_guarded_pod(node, name, namespace):
        api.apply(each)


def drain(api: Api, node: str) -> list[Object]:
    """Evict a node's Pods, and return those that a PodDisruptionBudget keeps there. Nothing reschedules the others."""
    kept = []
    for pod in api.list(POD, fields=f"spec.nodeName={node}"):
        namespace = pod["metadata"]["namespace"]
        if any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", [])):
            continue
        budgets = [
            budget
            for budget in api.list(DISRUPTION_BUDGET, namespace)
            if "selector" in budget["spec"] and selectors.selects(budget["spec"]["selector"], labels_of(pod))
        ]
        if len(budgets) > 1 or any(not budget.get("status", {}).get("disruptionsAllowed") for budget in budgets):
            kept.append(pod)
        else:
            api.delete(POD, name_of(pod), namespace, missing_ok=True)
    return kept
