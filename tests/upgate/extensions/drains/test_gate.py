from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.health import Poller
from upgate.engine.drivers import run_gates
from upgate.extensions.drains import DrainGates
from upgate.extensions.drains.eviction import obstacle, pod_queries
from upgate.extensions.drains.evidence import CHEAP_QUERIES
from upgate.extensions.drains.objects import BudgetSpec, BudgetStatus, OwnedMetadata, Pod, PodDisruptionBudget, PodSpec
from upgate.kube.selectors import Selector
from upgate.lab.kinds import DISRUPTION_BUDGET, NODE, POD
from upgate.lab.nodes import add_guarded_pod
from upgate.lab.openshift import SimulatedOpenShift, names
from upgate.plugins.observation import ClusterContext, ObservedCluster, ObserveRequest
from upgate.plugins.step import StepContext
from upgate.snapshots.model import MissingEvidence

BUDGET = "PodDisruptionBudget/shop/db"


def pod_reads(standin):
    """The narrowed reads of pods. The one read of them all is for other gates."""
    reads = (each.request for each in standin.requests if each.target.plural == "pods")
    return [each for each in reads if each.query.get("labelSelector") or each.query.get("fieldSelector")]


def stick(openshift):
    add_guarded_pod(openshift.api, "worker-0", "db", "shop")
    openshift.request_update("4.18.11")
    openshift.settle()


def test_a_cluster_without_budgets_passes_and_no_pod_is_read(standin, openshift):
    assert Poller(standin).plan_to("4.18.11").gate("drains").result == "pass"
    assert not pod_reads(standin)


def test_a_budget_fails_its_own_pools_step_and_warns_the_control_planes(standin, openshift):
    add_guarded_pod(openshift.api, "worker-1", "db", "shop")
    poller = Poller(standin).plan_to("4.18.11")
    ahead, own = poller.gate("drains", 0), poller.gate("drains", 1)
    assert (ahead.result, ahead.objects, own.result, own.objects) == ("warn", [BUDGET], "fail", [BUDGET])
    assert "PodDisruptionBudget shop/db allows no disruption (1 of 1 pod healthy, 1 needed)" in own.message
    assert "shop/db on worker-1" in own.message


def test_a_budget_on_a_master_fails_the_control_planes_step_alone(standin, openshift):
    add_guarded_pod(openshift.api, "master-0", "db", "shop")
    poller = Poller(standin).plan_to("4.18.11")
    assert [poller.gate("drains", position).result for position in (0, 1)] == ["fail", "pass"]


@pytest.mark.parametrize(
    "metadata",
    [
        {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "db", "controller": True}]},
        {"annotations": {"kubernetes.io/config.mirror": "abc"}},
    ],
)
def test_pods_that_a_drain_leaves_alone_block_nothing(standin, openshift, metadata):
    add_guarded_pod(openshift.api, "master-0", "db", "shop")
    openshift.api.merge_patch(POD, "db", {"metadata": metadata}, "shop")
    assert Poller(standin).plan_to("4.18.11").gate("drains").result == "pass"


def test_many_budgets_pods_are_reused_by_polls_and_read_again_for_a_start(standin, openshift):
    for number in range(CHEAP_QUERIES + 1):
        add_guarded_pod(openshift.api, "worker-1", "db", f"shop-{number}")
    poller = Poller(standin).plan_to("4.18.11")
    poller.poll()
    first = len(pod_reads(standin))
    poller.poll()
    assert len(pod_reads(standin)) == first
    poller.starting = True
    poller.poll()
    assert len(pod_reads(standin)) > first + CHEAP_QUERIES


def test_a_policy_can_ignore_a_budget(standin, openshift):
    add_guarded_pod(openshift.api, "master-0", "db", "shop")
    assert Poller(standin, drains={"ignore_budgets": ["shop/*"]}).plan_to("4.18.11").gate("drains").result == "pass"


def test_a_single_node_does_not_drain(standin):
    SimulatedOpenShift(standin.api, masters=1, pools={}).install()
    add_guarded_pod(standin.api, "master-0", "db", "shop")
    assert Poller(standin).plan_to("4.18.11").gate("drains") is None


@pytest.mark.parametrize(
    ("status", "on_node", "drains"),
    [
        ({"controlPlaneTopology": "SingleReplica"}, None, False),
        ({"controlPlaneTopology": "SingleReplica"}, "HighlyAvailable", True),
        ({"controlPlaneTopology": ""}, "SingleReplica", False),
        ({"controlPlaneTopology": "HighlyAvailable", "infrastructureTopology": "SingleReplica"}, None, True),
        ({"controlPlaneTopology": "DualReplica"}, None, True),
    ],
)
def test_only_a_single_replica_control_plane_spares_its_workers_the_drain(standin, status, on_node, drains):
    api = SimulatedOpenShift(standin.api, masters=1, pools={"worker": 1}).install().api
    api.set_status(api.get(names.INFRASTRUCTURE, "cluster"), status)
    api.merge_patch(
        NODE, "worker-0", {"metadata": {"annotations": names.as_annotations({"controlPlaneTopology": on_node})}}
    )
    add_guarded_pod(api, "worker-0", "db", "shop")
    gate = Poller(standin).plan_to("4.18.11").gate("drains", -1)
    assert (gate and gate.result) == ("fail" if drains else None)


@pytest.mark.parametrize("resource", ["pods", "poddisruptionbudgets"])
def test_forbidden_evidence_is_unknown(standin, openshift, resource):
    add_guarded_pod(openshift.api, "worker-1", "db", "shop")
    standin.forbid(resource)
    gate = Poller(standin).plan_to("4.18.11").gate("drains")
    assert gate.result == "unknown"
    assert resource in gate.message


def test_an_idle_cluster_has_no_pod_read_and_a_plan_reads_only_the_budgets_own(standin, openshift):
    add_guarded_pod(openshift.api, "worker-1", "db", "shop")
    poller = Poller(standin)
    poller.poll()
    assert not pod_reads(standin)
    poller.plan_to("4.18.11").poll()
    assert [(each.path, each.query["labelSelector"]) for each in pod_reads(standin)] == [
        ("/api/v1/namespaces/shop/pods", "app=db")
    ]


def test_many_queries_are_sent_again_only_when_a_budget_changes(standin, openshift):
    for number in range(12):
        add_guarded_pod(openshift.api, "worker-1", "db", f"shop-{number}")
    poller = Poller(standin).plan_to("4.18.11")
    assert [len(poller.gate("drains", 1).objects) for _ in range(2)] == [12, 12]
    assert len(pod_reads(standin)) == 12
    openshift.api.delete(DISRUPTION_BUDGET, "db", "shop-0")
    assert len(poller.gate("drains", 1).objects) == 11


def test_a_blocked_drain_is_named_at_once_and_is_an_error_after_fifteen_minutes(standin, openshift):
    stick(openshift)
    poller = Poller(standin)
    poller.now = first = datetime.now(UTC)
    [finding] = poller.findings("drain-blocked")
    assert (finding.level, finding.since) == ("warning", first)
    assert finding.objects == ["Node/worker-0", "Pod/shop/db", BUDGET]
    poller.now = first + timedelta(minutes=14)
    assert poller.findings("drain-blocked") == [finding]
    poller.now = first + timedelta(minutes=15)
    assert [each.level for each in poller.findings("drain-blocked")] == ["error"]

    openshift.api.delete(DISRUPTION_BUDGET, "db", "shop")
    assert [each.objects for each in poller.findings("drain-blocked")] == [["Node/worker-0"]]
    openshift.settle()
    assert not poller.findings("drain-blocked")


def test_a_first_poll_times_a_drain_from_its_cordon(standin, openshift):
    stick(openshift)
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule", "timeAdded": "2020-01-01T03:00:00Z"}
    openshift.api.merge_patch(NODE, "worker-0", {"spec": {"taints": [taint]}})
    poller = Poller(standin)
    [finding] = poller.findings("drain-blocked")
    assert (finding.level, finding.since) == ("error", poller.snapshot.pool("worker").nodes[0].since)
    assert "since 2020-01-01 03:00 UTC" in finding.message


def test_a_budget_that_waits_for_a_moved_pod_is_churn_until_the_drain_is_late(standin, openshift):
    poller = Poller(standin).plan_to("4.18.11")
    stick(openshift)
    budget = openshift.api.get(DISRUPTION_BUDGET, "db", "shop")
    openshift.api.set_status(budget, budget["status"] | {"expectedPods": 2})
    poller.now = started = datetime.now(UTC)
    assert poller.gate("drains", 1, started).result == "pass"
    poller.now += timedelta(minutes=16)
    gate = poller.gate("drains", 1, started)
    assert gate.result == "fail"
    assert "Node worker-0 has not drained in 16m" in gate.message


def test_an_unlinked_server_warns_and_a_failing_one_is_missing_evidence(standin, openshift):
    poller = Poller(standin).plan_to("4.18.11")
    snapshot, now = poller.poll(), datetime.now(UTC)
    snapshot.unlinked = True
    gates = run_gates(StepContext(snapshot=snapshot, plan=poller.plan, position=0, now=now))
    assert [(each.result, each.causes) for each in gates if each.name == "drains"] == [("warn", ["unlinked"])]
    with pytest.raises(MissingEvidence, match="It timed out"):
        DrainGates().observe(
            ObservedCluster(snapshot, None),
            ObserveRequest(source=None, now=now, context_for=lambda key: ClusterContext(guest_error="It timed out.")),
        )


LABELS = st.dictionaries(st.sampled_from("abc"), st.sampled_from("12"))


@given(LABELS, st.lists(st.tuples(LABELS, st.integers(0, 1)), max_size=5))
def test_the_queries_miss_no_pod_that_is_kept(labels, shapes):
    budgets = [
        PodDisruptionBudget(
            metadata=OwnedMetadata(name=str(number)),
            spec=BudgetSpec(selector=Selector(match_labels=selected)),
            status=BudgetStatus(disruptions_allowed=allowed),
        )
        for number, (selected, allowed) in enumerate(shapes)
    ]
    pod = Pod(metadata=OwnedMetadata(labels=labels), spec=PodSpec(node_name="w-0"))
    assert not obstacle(pod, budgets) or any(query.items() <= labels.items() for query in pod_queries(budgets))
