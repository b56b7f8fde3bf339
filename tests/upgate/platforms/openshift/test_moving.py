"""What counts as moving, for a step and for a hold on the whole cluster."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from tests.upgate.platforms.deciding import held
from tests.upgate.platforms.openshift.observing import context_of, findings
from upgate.engine.drivers import list_activity
from upgate.engine.observe import observe_clusters
from upgate.kube.saved import SavedSource
from upgate.lab.kinds import NODE
from upgate.lab.nodes import ROLE, build_node
from upgate.lab.openshift import blueprint, faults
from upgate.lab.openshift.releases import Release
from upgate.lab.runner import tick_until
from upgate.plugins.observation import ObserveRequest

VERSION, WORKER, MASTER = "ClusterVersion/version", "MachineConfigPool/worker", "MachineConfigPool/master"


def stops(activity):
    return {name: [write.key for write in each.stop] for name, each in activity.items()}


@pytest.mark.parametrize(
    ("values", "phase", "moving"),
    [
        ({"state": "Working", "desiredDrain": "drain-x"}, "draining", True),
        ({"state": "Done", "desiredDrain": "drain-x"}, "draining", True),
        ({"state": "Degraded", "desiredDrain": "drain-x"}, "draining", True),
        ({"state": "Working", "desiredDrain": "drain-x", "lastAppliedDrain": "drain-x"}, "updating", True),
        ({"state": "Working", "post-config-action": "Rebooting"}, "rebooting", True),
        ({"state": "Working", "lastAppliedDrain": "drain-x"}, "updating", True),
        ({"state": "Working"}, "paused", True),
        ({"state": "Done", "lastAppliedDrain": None}, "updated", False),
        ({"state": "Degraded"}, "updated", False),
    ],
)
def test_a_node_with_equal_configs_moves_while_its_daemon_works(lab, values, phase, moving):
    harness = lab(masters=1, pools={"worker": 1})
    plan = harness.plan(None)
    harness.cluster.pause("worker")
    harness.cluster.settle()
    harness.annotate("worker-0", **values)
    snapshot = harness.snapshot()
    assert snapshot.pool("worker").nodes[0].phase == phase
    assert held(context_of(snapshot, plan, 1)).state == ("holding" if moving else "held")
    assert bool(list_activity(snapshot)) == moving


def test_an_idle_cluster_has_no_activity_even_with_a_node_joining_and_a_pause_unconfirmed(lab):
    harness = lab(pools={"worker": 1, "infra": 1, "gpu": 0})
    harness.server.api.create(build_node("joining", "v1.31.10", labels={ROLE + "worker": ""}))
    harness.cluster.pause("infra")
    harness.cluster.edit_cluster_version(channel="fast-4.18")
    assert harness.activity() == {}


def test_a_pool_is_listed_from_its_new_config_until_it_is_paused_and_at_rest(lab):
    harness = lab(masters=1, pools={"worker": 2, "infra": 1})
    harness.cluster.apply_machine_config(role="infra")
    harness.cluster.tick()
    assert stops(harness.activity()) == {"MachineConfigPool/infra": ["pause:infra"]}
    harness.send(harness.activity()["MachineConfigPool/infra"].stop[0])
    assert list(harness.activity()) == ["MachineConfigPool/infra"]
    harness.cluster.tick()
    assert harness.activity() == {}

    harness.cluster.apply_machine_config("99-other")
    tick_until(harness.cluster.in_flight, harness.cluster)
    harness.send(harness.activity()[WORKER].stop[0])
    harness.cluster.tick()
    assert "worker-0" in harness.activity()[WORKER].message
    harness.cluster.settle()
    assert harness.activity() == {}


def test_an_accepted_update_lists_every_pool_and_pauses_only_workers(lab):
    harness = lab(pools={"worker": 1, "gpu": 0})
    harness.cluster.request_update("4.18.11")
    assert stops(harness.activity()) == {VERSION: ["withdraw"]}
    assert harness.activity()[VERSION].withdraws
    harness.cluster.tick()
    assert stops(harness.activity()) == {VERSION: [], MASTER: [], WORKER: ["pause:worker"]}


def test_a_node_that_leaves_every_pool_in_flight_is_still_listed(lab):
    harness = lab(masters=1, pools={"worker": 1})
    harness.cluster.apply_machine_config()
    tick_until(harness.cluster.in_flight, harness.cluster)
    harness.cluster.set_role("worker-0", "worker", False)
    assert stops(harness.activity()) == {"Node/worker-0": []}


def test_activity_cannot_be_told_without_the_nodes(lab, tmp_path):
    source = SavedSource([(tmp_path, lab().cluster.cluster_version())])
    (snapshot,) = observe_clusters(ObserveRequest(source=source, now=datetime.now(UTC)))
    assert any("cannot be told" in each.message for each in list_activity(snapshot))


def test_a_master_with_two_custom_roles_is_in_no_pool(lab):
    harness = lab(pools={"infra": 0, "storage": 0})
    plan = harness.plan("4.18.11")
    harness.cluster.set_role("master-0", "infra")
    assert harness.snapshot().pool("master").total == 3
    harness.cluster.set_role("master-0", "storage")
    assert (harness.gates(plan)["pools"].result, harness.gates(plan)["pools"].objects) == ("fail", ["Node/master-0"])

    harness.cluster.request_update("4.18.11")
    harness.cluster.settle()
    actions = harness.actions(plan)
    assert harness.cluster.history()[0] == ("4.18.11", "Completed")
    assert not actions.done
    assert "No pool updates master-0" in actions.waiting_for
    harness.cluster.set_role("master-0", "storage", False)
    harness.cluster.settle()
    assert harness.actions(plan).done


def test_a_paused_pool_reports_the_taints_that_it_keeps(lab):
    harness = lab(masters=1)
    harness.cluster.apply_machine_config()
    tick_until(harness.cluster.in_flight, harness.cluster)
    harness.cluster.tick()
    assert not findings(harness.snapshot(), "update-taints-left")
    harness.cluster.pause("worker")
    harness.cluster.settle()
    (left,) = findings(harness.snapshot(), "update-taints-left")
    assert "UpdateInProgress:PreferNoSchedule on 2 of 3 nodes" in left.message
    harness.cluster.pause("worker", False)
    harness.cluster.settle()
    assert not any(node["spec"].get("taints") for node in harness.server.api.list(NODE))


def test_an_updated_pool_with_a_degraded_node_is_not_completed(lab):
    harness = lab()
    harness.inject_and_settle(faults.DegradedNode("worker-1"))
    assert harness.snapshot().pool("worker").assessment == "degraded"


def test_a_compact_cluster_says_that_its_worker_pool_is_not_gated_and_waits_for_a_node_that_joins(lab):
    harness = lab(masters=1, pools={})
    plan = harness.plan("4.18.11")
    assert "Pool worker is not paused" in plan.notes[0]
    harness.cluster.request_update("4.18.11")
    harness.cluster.tick()
    config = harness.cluster.pool("worker")["spec"]["configuration"]["name"]
    release, now = Release.parse("4.18.10"), datetime.now(UTC)
    harness.server.api.create(blueprint.node("late", 0, {"worker"}, config, release, now, real_size=False))
    (pause,) = harness.actions(plan).stop
    harness.send(pause)
    harness.cluster.settle()
    assert not harness.actions(plan).done
    assert "late-0. Amend the plan" in harness.actions(plan).waiting_for


def test_a_hold_waits_for_a_node_of_a_pool_whose_earlier_step_was_skipped(lab):
    harness = lab(masters=1, pools={"worker": 2})
    plan = harness.plan("4.18.11")
    plan = replace(plan, steps=[*plan.steps, plan.steps[-1]])
    harness.cluster.request_update("4.18.11")
    tick_until(lambda: "worker-0" in harness.cluster.in_flight(), harness.cluster)
    harness.send(harness.actions(plan, 2).stop[0])
    harness.cluster.tick()
    assert harness.actions(plan, 2, has_turn=False).in_flight == []
    status = held(context_of(harness.snapshot(), plan, 2, started_at=datetime.now(UTC)))
    assert (status.state, "Node/worker-0" in status.waiting_for) == ("holding", True)
