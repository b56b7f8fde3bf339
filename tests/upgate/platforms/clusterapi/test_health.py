"""A Machine's readiness counts, and a status that only trails the Machines does not."""

import pytest

from tests.upgate.platforms.clusterapi.conftest import PLANE, START, VIA
from tests.upgate.platforms.clusterapi.test_gates import set_conditions
from upgate.lab.clusterapi import Fault, Workers
from upgate.lab.objects import condition

GATED = [Workers(replicas=2, readiness_gate="StorageReady")]


@pytest.mark.parametrize("options", [{"api_version": "v1beta1"}, {"linked": True}])
def test_a_machine_that_is_not_ready_blocks_although_its_node_is(bench, options):
    b = bench(workers=GATED, **options)
    plan = b.plan()
    b.cluster.inject(Fault.READINESS_GATE_FALSE)
    b.lab.tick()
    assert b.blockers(plan) == {"nodes": "fail", "machines": "fail"}
    assert "StorageReady" in b.gates(plan)["machines"].message
    assert (b.observe().pool("prod-md-0").assessment, "machine-not-ready" in b.findings()) == ("degraded", True)
    b.cluster.clear()
    b.lab.tick()
    assert b.blockers(plan) == {}


@pytest.mark.parametrize(
    ("reported", "result"),
    [
        (condition("StorageReady", False, "Degraded"), "fail"),
        (condition("Ready", False, "NotReady"), "fail"),
        (condition("Available", False, "NotReady"), "fail"),
        (condition("Ready", None, "ReadyUnknown", "* StorageReady: No report"), "unknown"),
    ],
)
def test_a_gate_and_its_summaries_each_count_alone(bench, reported, result):
    b = bench(workers=GATED)
    set_conditions(b, b.cluster.machines("md-0")[0], reported)
    assert b.blockers(b.plan())["machines"] == result


def test_a_new_machine_that_is_not_ready_is_not_updated_and_is_named(bench):
    b = bench(version=VIA, workers=[Workers(version=START, readiness_gate="StorageReady")])
    plan = b.plan(VIA, [])
    b.start(plan)
    b.lab.tick()
    b.cluster.inject(Fault.READINESS_GATE_FALSE, b.names("md-0")[-1])
    b.lab.settle()
    actions = b.actions(plan)
    assert (actions.updated, "StorageReady" in actions.waiting_for, b.blockers(plan)) == (0, True, {})
    b.later(50)
    assert b.blockers(plan)["machines"] == "fail"


def test_a_step_is_not_done_until_its_machines_are_available(bench):
    b = bench(version=VIA, workers=[Workers(version=START, max_surge=0, max_unavailable=1, min_ready_seconds=90)])
    plan = b.plan(VIA, [])
    b.start(plan)
    b.lab.settle()
    actions = b.actions(plan)
    assert (b.cluster.kubelets("md-0"), actions.done, b.blockers(plan)) == ([VIA], False, {})
    assert "minReadySeconds" in actions.waiting_for
    b.later(2)
    b.lab.tick()
    assert b.actions(plan).done


def test_a_single_control_plane_is_healthy_while_its_old_machine_leaves(bench):
    b = bench(control_plane=1)
    plan = b.plan()
    b.cluster.inject(Fault.DRAIN_BLOCKED)
    b.start(plan)
    b.lab.settle()
    assert b.blockers(plan) == {}
    b.cluster.inject(Fault.ETCD_MEMBER_DOWN, b.names(PLANE)[-1])
    b.lab.settle()
    assert b.blockers(plan) == {"control-plane": "fail", "etcd": "fail"}


@pytest.mark.parametrize(
    ("message", "blocks"),
    [
        ("* Machine gone-1:\n  * EtcdMemberHealthy: Machine is deleting", False),
        ("* Machines gone-1, gone-2:\n  * EtcdMemberHealthy: Machine is deleting", False),
        ("* Machines gone-1, {staying}:\n  * EtcdMemberHealthy: It does not answer", True),
        ("* Machine gone-1:\n  * EtcdMemberHealthy: Machine is deleting\n* An alarm is raised", True),
        ("* Etcd member gone-1 does not have a corresponding Machine", True),
    ],
)
def test_a_summary_that_blames_only_machines_that_have_gone_is_no_fault(bench, message, blocks):
    b = bench()
    reported = condition("EtcdClusterHealthy", False, "NotHealthy", message.format(staying=b.names(PLANE)[0]))
    set_conditions(b, b.cluster.get(PLANE), reported)
    assert b.blockers(b.plan()) == ({"etcd": "fail"} if blocks else {})
    assert ("cluster-unhealthy" in b.findings()) == blocks


def test_a_summary_may_trail_a_machine_that_has_just_become_ready_but_not_for_long(bench):
    b = bench(control_plane=1)
    plan = b.plan()
    b.run(plan, 0)
    message = f"* Machine {b.names(PLANE)[0]}:\n  * Control plane components: Pod does not exist"
    set_conditions(b, b.cluster.get(PLANE), condition("ControlPlaneComponentsHealthy", False, "NotHealthy", message))
    assert b.blockers(plan, 1) == {}
    b.later(2)
    assert b.blockers(plan, 1) == {"control-plane": "fail"}


def test_a_health_check_that_trails_a_join_does_not_warn_unless_it_stays_short(bench):
    b = bench(control_plane=1)
    plan = b.plan()
    b.cluster.edit("md-0", {"spec": {"replicas": 2}})
    for _ in range(8):
        b.lab.tick()
        assert (b.gates(plan)["remediation"].result, "health-check" in b.findings()) == ("pass", False)
    (check,) = b.server.api.list(b.lab.dialect.kind("MachineHealthCheck"))
    b.server.api.set_status(check, check["status"] | {"currentHealthy": 2})
    assert b.gates(plan)["remediation"].result == "pass"
    b.later(2)
    assert b.gates(plan)["remediation"].result == "warn"


def test_a_hold_that_freezes_a_trailing_status_does_not_block_its_release(bench):
    b = bench()
    plan = b.plan(None, [])
    b.run(plan, 0)
    b.cluster.set_template(PLANE, b.cluster.add_template("new"))
    first = b.names(PLANE)[0]
    b.start(plan, 1)
    b.tick_until(lambda: first not in b.names(PLANE))
    b.cluster.edit(PLANE, b.actions(plan, 1).stop[0].patch)
    b.lab.settle()
    assert {gate for gate in b.blockers(plan, 1) if gate != "foreign-pause"} == set()


def test_a_paused_control_plane_whose_spec_has_changed_is_outdated(bench):
    b = bench(flux=True, control_plane=1)
    b.run(b.plan(None, []), 0)
    b.cluster.edit(PLANE, {"spec": {"kubeadmConfigSpec": {"preKubeadmCommands": ["true"]}}})
    b.lab.settle()
    pool = b.observe().pool(PLANE)
    assert (pool.updated, pool.assessment, "owner-waiting" in b.findings()) == (0, "excluded", True)


def test_a_read_that_sees_a_new_machine_beside_the_old_spec_finds_no_unapproved_rollout(bench):
    b = bench(topology=True, control_plane=1)
    plan = b.plan(VIA, [])
    b.steps = plan.steps
    b.start(plan)
    b.lab.tick()
    b.cluster.set_version(PLANE, START)
    assert "unapproved-rollout" not in b.findings()


def test_machines_that_cannot_be_read_do_not_excuse_a_paused_control_planes_fault(bench):
    b = bench(flux=True, control_plane=1)
    plan = b.plan()
    b.start(plan)
    set_conditions(b, b.cluster.get(PLANE), condition("EtcdClusterHealthy", False, "NotHealthy", "An alarm is raised"))
    b.server.forbid("machines")
    assert b.gates(plan, 1)["etcd"].result == "fail"
