"""Two hosted clusters: one whose edit of `maxPods` is stuck in an immutable mirror, and one with no guest linked."""

from upgate.lab.demo.model import DemoCluster, DemoConnection
from upgate.lab.fleet import add_management_cluster
from upgate.lab.hypershift import PoolSpec, SimulatedHyperShift, kubelet_config
from upgate.lab.node_health_check import SimulatedNodeHealthCheck
from upgate.lab.standin import StandIn


def build(server: StandIn) -> list[DemoConnection]:
    hub, guest = add_management_cluster(server, "hosting", nodes=3), server.add_cluster("tenant-shop")
    shop = SimulatedHyperShift(
        hub.api,
        guest.api,
        name="tenant-shop",
        pools={"shop-web": PoolSpec(3, config=("high-density",)), "shop-metal": PoolSpec(2, "InPlace")},
        sources={"high-density": kubelet_config(300)},
        control_plane_fix=False,
        guest_fix=False,
        guest_kubeconfig=guest.kubeconfig(),
    ).install()
    remediation = SimulatedNodeHealthCheck(guest.api).install()
    shop.edit_source("high-density", kubelet_config(500))
    shop.settle()
    blog = SimulatedHyperShift(hub.api, name="tenant-blog", pools={"blog": PoolSpec(3)}).install()
    clusters = [
        DemoCluster(key=shop.key, labels={"env": "prod"}, guest_kubeconfig=guest.kubeconfig(), plan={}),
        DemoCluster(key=blog.key, labels={"env": "staging"}, plan={"target_version": "4.18.12"}),
    ]
    return [
        DemoConnection(
            name="hosting", kubeconfig=hub.kubeconfig(), controllers=[shop, remediation, blog], clusters=clusters
        )
    ]
