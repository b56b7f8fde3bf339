"""Pods that no drain can evict."""

from contextlib import ExitStack

from tests.live.access import new_namespace_name
from upgate.lab.kinds import DISRUPTION_BUDGET, NAMESPACE, NODE, POD
from upgate.lab.waiting import wait_until

BUDGET = "upgate-live-blocker"
LABELS = {"app": BUDGET}


class Blocker:
    """A Pod on each of the nodes, under a PodDisruptionBudget that allows no disruption, until `lift`."""

    def __init__(self, access, nodes, settings):
        self.access, self.api, self.nodes, self.settings = access, access.api, nodes, settings
        self.namespace = new_namespace_name()

    def __enter__(self):
        spec = {"minAvailable": len(self.nodes), "selector": {"matchLabels": LABELS}}
        objects = [
            NAMESPACE.new(self.namespace),
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": BUDGET, "namespace": self.namespace}},
            *(self._pod(number, node) for number, node in enumerate(self.nodes)),
            DISRUPTION_BUDGET.new(BUDGET, self.namespace, spec=spec),
        ]
        with ExitStack() as stack:
            stack.enter_context(self.access.creating(objects))
            what = f"the Pods in {self.namespace} to be ready. If their image cannot run, give --pod-image"
            wait_until(self._in_force, self.settings.patience, what=what, interval=0.5)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def lift(self):
        self.api.delete(DISRUPTION_BUDGET, BUDGET, self.namespace)

    def cordoned(self):
        nodes = [each for each in self.api.list(NODE) if each["metadata"]["name"] in self.nodes]
        return [each["metadata"]["name"] for each in nodes if each["spec"].get("unschedulable")]

    def evicted(self):
        """Return the nodes that have lost their Pod."""
        pods = [each for each in self.api.list(POD, self.namespace) if not each["metadata"].get("deletionTimestamp")]
        return sorted(set(self.nodes) - {each["spec"]["nodeName"] for each in pods})

    def _in_force(self):
        status = self.api.get(DISRUPTION_BUDGET, BUDGET, self.namespace).get("status", {})
        return status.get("currentHealthy") == len(self.nodes)

    def _pod(self, number, node):
        container = {"name": "pause", "image": self.settings.pod_image or self._sandbox_image(node)}
        spec = {"nodeName": node, "serviceAccountName": BUDGET, "containers": [container]}
        return POD.new(f"{BUDGET}-{number}", self.namespace, labels=LABELS, spec=spec)

    def _sandbox_image(self, node):
        """Return the `pause` image that the node has already, so that nothing is pulled."""
        images = self.api.get(NODE, node).get("status", {}).get("images") or []
        return next((name for each in images for name in each.get("names") or [] if "/pause:" in name), "pause")
