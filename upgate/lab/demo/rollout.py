"""Six shops on three platforms, in a rollout whose canary waits for approval."""

from upgate.lab.clusterapi import Blueprint, SimulatedClusterApi
from upgate.lab.demo.model import DemoCluster, DemoConnection
from upgate.lab.fleet import add_management_cluster
from upgate.lab.hypershift import PoolSpec, SimulatedHyperShift
from upgate.lab.openshift import SimulatedOpenShift
from upgate.lab.runner import Controller
from upgate.lab.standin import StandIn, StandInCluster

LABELS = {"fleet": "shops"}
ROLLOUT = """\
name: shops-spring
labels: {fleet: shops}
targets:
  openshift: 4.18.12
  hypershift: 4.18.12
  clusterapi: v1.34.2
waves:
  - {name: canary, canary: true, size: 1, soak_minutes: 0.5}
  - {name: early, size: 3, concurrency: 2, failure_budget: 1}
  - {name: rest, concurrency: 2, failure_budget: 1}
"""


def build(server: StandIn) -> list[DemoConnection]:
    connections = []
    for name in ("shop-leeds", "shop-porto"):
        home = server.add_cluster(name)
        cluster = SimulatedOpenShift(home.api, name=name, pools={"worker": 2}).install()
        connections.append(_connection(home, [cluster], [DemoCluster(labels=LABELS)]))

    hub = add_management_cluster(server, "shops-management")
    management = SimulatedClusterApi(hub.api).install()
    managed = []
    for name in ("shop-bergen", "shop-ghent"):
        guest = server.add_cluster(name)
        key = management.add(Blueprint(name, control_plane=1, guest=guest)).key
        managed.append(DemoCluster(key=key, labels=LABELS, guest_kubeconfig=guest.kubeconfig()))
    connections.append(_connection(hub, [management], managed))

    hub = add_management_cluster(server, "shops-hosting")
    hosted = [
        SimulatedHyperShift(hub.api, name=name, pools={name: PoolSpec()}).install()
        for name in ("shop-graz", "shop-lyon")
    ]
    clusters = [DemoCluster(key=each.key, labels=LABELS) for each in hosted]
    return [*connections, _connection(hub, [*hosted], clusters, rollout=ROLLOUT)]


def _connection(
    home: StandInCluster, controllers: list[Controller], clusters: list[DemoCluster], rollout: str = ""
) -> DemoConnection:
    return DemoConnection(
        name=home.name, kubeconfig=home.kubeconfig(), controllers=controllers, clusters=clusters, rollout=rollout
    )
