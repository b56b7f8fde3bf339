"""Upgate sets each pause, and `upgate pauses` then finds it with only a kubeconfig."""

import json

import pytest
from click.testing import CliRunner

from tests.support.hypershift import paused_until
from tests.support.openshift import paused
from upgate.cli import main
from upgate.lab.clusterapi import Blueprint, SimulatedClusterApi
from upgate.lab.hypershift import names
from upgate.lab.node_health_check import SimulatedNodeHealthCheck
from upgate.lab.standin import Fault


@pytest.fixture
def pauses(standin, tmp_path):
    (tmp_path / "kubeconfig").write_text(standin.kubeconfig())

    def run(*arguments, status=0):
        options = ["pauses", "--kubeconfig", str(tmp_path / "kubeconfig"), "-o", "json", *arguments]
        result = CliRunner().invoke(main, options, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else [each["name"] for each in json.loads(result.stdout)["pauses"]]

    return run


def prepare(product, name, *controllers, **request):
    step = product.plan(name, **request)["steps"][0]
    product.approve(step)
    product.run_to(step, "done", *controllers)


def test_only_what_is_named_is_lifted_and_never_anothers_pause(product, openshift, pauses):
    cluster = openshift(pools={"worker": 2, "infra": 1, "gpu": 1})
    cluster.pause("gpu")
    cluster.settle()
    prepare(product, "prod", cluster)
    assert sorted(pauses()) == ["infra", "worker"]

    assert "add --yes" in pauses("--lift", "worker", status=2)
    assert "no pause named 'gpu'" in pauses("--lift", "worker", "--lift", "gpu", "--yes", status=2)
    assert paused(cluster)
    assert pauses("--lift", "worker", "--yes") == ["infra"]
    assert [paused(cluster, pool) for pool in ("worker", "infra", "gpu")] == [False, True, True]


def test_other_entries_of_a_node_health_check_stay(standin, openshift, pauses):
    openshift()
    remediation = SimulatedNodeHealthCheck(standin.api).install()
    remediation.set_pause_requests("upgate.io/step-1", "the storage team", "upgate.io/step-2")
    (name,) = pauses()
    assert pauses("--lift", name, "--yes") == []
    assert remediation.pause_requests() == ["the storage team"]


def test_cluster_api_annotations_the_control_planes_too(product, standin, pauses):
    lab = SimulatedClusterApi(standin.api, [Blueprint(flux=True)]).install()
    product.connect("management", standin.kubeconfig())
    prepare(product, "prod", lab, target_version="v1.34.2")
    found = pauses()
    assert [name.rpartition("/")[2] for name in found] == ["control-plane", "prod-md-0"]
    assert pauses("--lift", found[0], "--yes") == found[1:]
    assert "cluster.x-k8s.io/paused" not in lab["prod"].get("control-plane")["metadata"]["annotations"]

    owner = lab["prod"].get("cluster")
    kind, metadata = standin.api.kind_of(owner), owner["metadata"]
    kubectl = standin.api.acting_as("kubectl")
    kubectl.merge_patch(kind, metadata["name"], {"spec": {"paused": True}}, metadata["namespace"])
    assert "kubectl has paused" in pauses("--lift", found[1], "--yes", status=1)


def test_a_node_pool(product, standin, hosted, pauses):
    cluster = hosted()
    prepare(product, "hosted", cluster)
    (name,) = pauses()
    assert pauses("--lift", name, "--yes") == []
    assert [paused_until(pool) for pool in standin.api.list(names.NODE_POOL)] == [None]


def test_pools_that_cannot_be_read_are_not_taken_for_unpaused(standin, tmp_path):
    SimulatedClusterApi(standin.api, [Blueprint()]).install()
    (tmp_path / "kubeconfig").write_text(standin.kubeconfig())

    def unread():
        result = CliRunner().invoke(main, ["pauses", "--kubeconfig", str(tmp_path / "kubeconfig"), "-o", "json"])
        return " ".join(json.loads(result.stdout)["unread"]).lower()

    assert "machinedeployment" not in unread()
    standin.inject(Fault(status=403, resource="machinedeployments"))
    assert "machinedeployment" in unread()
