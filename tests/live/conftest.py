import pytest

from tests.live.access import THROWAWAY
from upgate.lab.clusterapi import Blueprint, SimulatedClusterApi, Workers
from upgate.lab.kinds import NAMESPACE


def mark(server, value="true"):
    server.api.ensure_namespace("kube-system")
    server.api.merge_patch(NAMESPACE, "kube-system", {"metadata": {"labels": {THROWAWAY: value}}})


@pytest.fixture
def guest(standin):
    return standin.add_cluster("workload")


@pytest.fixture
def lab(standin, guest):
    """A simulated management cluster that is marked as throwaway, with one Cluster, `prod`."""
    mark(standin)
    blueprint = Blueprint("prod", control_plane=1, workers=[Workers(replicas=2)], guest=guest)
    return SimulatedClusterApi(standin.api, [blueprint]).install()
