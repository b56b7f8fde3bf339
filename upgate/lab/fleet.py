"""A fleet of healthy, idle clusters, as `upgate lab` runs it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import cycle

from upgate.lab.clusterapi import Blueprint, SimulatedClusterApi, Workers
from upgate.lab.hypershift import PoolSpec, SimulatedHyperShift
from upgate.lab.nodes import ROLE, build_node
from upgate.lab.openshift import SimulatedOpenShift
from upgate.lab.runner import Controller
from upgate.lab.standin import StandIn, StandInCluster

ENVIRONMENTS = ("dev", "staging", "prod")


def add_management_cluster(server: StandIn, name: str, nodes: int = 1) -> StandInCluster:
    """Add an API server with worker Nodes of its own, to manage or host other clusters."""
    hub = server.add_cluster(name)
    for index in range(nodes):
        hub.api.apply(build_node(f"{name}-{index}", hub.version, labels={f"{ROLE}worker": ""}))
    return hub


class Fleet:
    """Clusters named `dev-01`, `staging-02`, `prod-03` and so on, and the management clusters that they need."""

    def __init__(self, server: StandIn, size: int, platforms: Sequence[str], workers: int) -> None:
        self.api_servers: list[StandInCluster] = []
        self.controllers: list[Controller] = []
        self._server, self._workers = server, workers
        builders = {"openshift": self._openshift, "clusterapi": self._clusterapi, "hypershift": self._hypershift}
        for index, environment in zip(range(size), cycle(ENVIRONMENTS)):
            # A further shift in each round, or with three platforms every environment would have only one.
            shift = index // len(ENVIRONMENTS) if len(platforms) == len(ENVIRONMENTS) else 0
            builders[platforms[(index + shift) % len(platforms)]](self._api_server(f"{environment}-{index + 1:02}"))

    def _openshift(self, home: StandInCluster) -> None:
        self.controllers.append(SimulatedOpenShift(home.api, name=home.name, pools={"worker": self._workers}).install())

    def _clusterapi(self, guest: StandInCluster) -> None:
        self._cluster_api.add(Blueprint(guest.name, workers=[Workers(replicas=self._workers)], guest=guest))

    def _hypershift(self, guest: StandInCluster) -> None:
        pools = {guest.name: PoolSpec(self._workers)}
        hosted = SimulatedHyperShift(
            self._hosting.api, guest.api, name=guest.name, pools=pools, guest_kubeconfig=guest.kubeconfig()
        )
        self.controllers.append(hosted.install())

    @cached_property
    def _cluster_api(self) -> SimulatedClusterApi:
        management = SimulatedClusterApi(self._management("mgmt-clusterapi").api).install()
        self.controllers.append(management)
        return management

    @cached_property
    def _hosting(self) -> StandInCluster:
        return self._management("mgmt-hypershift")

    def _management(self, name: str) -> StandInCluster:
        self.api_servers.append(add_management_cluster(self._server, name))
        return self.api_servers[-1]

    def _api_server(self, name: str) -> StandInCluster:
        self.api_servers.append(self._server.add_cluster(name))
        return self.api_servers[-1]
