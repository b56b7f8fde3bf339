"""Managed and small clusters near the end of their support, with add-ons and budgets in the way of an upgrade."""

from upgate.lab.demo.model import DemoCluster, DemoConnection
from upgate.lab.kinds import DEPLOYMENT, Object
from upgate.lab.nodes import ROLE, build_guarded_pod, build_node
from upgate.lab.standin import StandIn

EKS = {"eks.amazonaws.com/nodegroup": "general"}
GKE = {"cloud.google.com/gke-nodepool": "general"}
AKS = {"kubernetes.azure.com/agentpool": "general"}
K3S = {f"{ROLE}control-plane": "true"}


def build(server: StandIn) -> list[DemoConnection]:
    def add(name: str, team: str, version: str, labels: dict[str, str], *objects: Object) -> DemoConnection:
        home = server.add_cluster(name)
        home.version = version
        home.api.ensure_namespace(*(each["metadata"]["namespace"] for each in objects))
        home.load([*(build_node(f"node-{index}", version, labels=labels) for index in range(3)), *objects])
        clusters = [DemoCluster(labels={"team": team})]
        return DemoConnection(name=name, kubeconfig=home.kubeconfig(), controllers=[], clusters=clusters)

    old, current = karpenter("0.37.0"), karpenter("1.8.1")
    return [
        add("billing", "payments", "v1.31.13-eks-3abbec1", EKS, old, *lone_database("billing")),
        add("checkout", "payments", "v1.32.9-eks-3abbec1", EKS, old, *lone_database("checkout")),
        add("catalogue", "retail", "v1.32.9-eks-3abbec1", EKS, current),
        add("reports", "data", "v1.33.5", AKS, *lone_database("reports")),
        add("search", "data", "v1.35.1-gke.1396000", GKE),
        add("kiosks", "retail", "v1.36.1+k3s1", K3S),
    ]


def karpenter(version: str) -> Object:
    container = {"name": "controller", "image": f"registry.example/karpenter/controller:{version}"}
    labels = {"app.kubernetes.io/name": "karpenter"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    return DEPLOYMENT.new("karpenter", "kube-system", spec={"selector": {"matchLabels": labels}, "template": template})


def lone_database(namespace: str) -> list[Object]:
    """Return a database of one replica, whose PodDisruptionBudget lets no node be drained."""
    name = f"{namespace}-postgres"
    return build_guarded_pod("node-1", name, namespace, pod_name=f"{name}-0")
