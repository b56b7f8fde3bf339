"""Six shops on three platforms, in a rollout whose canary waits for approval."""

from upgate.lab.clusterapi import Blueprint, SimulatedClusterApi
from upgate.lab.demo.exhibit import Exhibit, Intent
from upgate.lab.hypershift import SimulatedHyperShift
from upgate.lab.nodes import ROLE, build_node
from upgate.lab.openshift import SimulatedOpenShift
from upgate.lab.standin import StandIn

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


def build(server: StandIn) -> list[Exhibit]:
    exhibits = []
    for name in ("shop-leeds", "shop-porto"):
        home = server.add_cluster(name)
        cluster = SimulatedOpenShift(home.api, name=name, pools={"worker": 2}).install()
        intents = [Intent(labels=LABELS)]
        exhibits.append(Exhibit(name=name, kubeconfig=home.kubeconfig(), controllers=[cluster], intents=intents))

    hub = server.add_cluster("shops-hub")
    hub.api.apply(build_node("shops-hub-0", hub.version, labels={f"{ROLE}worker": ""}))
    management = SimulatedClusterApi(hub.api).install()
    managed = [management.add(Blueprint(name, control_plane=1)) for name in ("shop-bergen", "shop-ghent")]
    hosted = [SimulatedHyperShift(hub.api, name=name).install() for name in ("shop-graz", "shop-lyon")]
    keys = [each.key for each in managed] + [each.key for each in hosted]
    return [
        *exhibits,
        Exhibit(
            name=hub.name,
            kubeconfig=hub.kubeconfig(),
            controllers=[management, *hosted],
            intents=[Intent(key=key, labels=LABELS) for key in keys],
            rollout=ROLLOUT,
        ),
    ]
