"""Upgate's pause on a health check gives way to a dead node, and protects the nodes that only reboot."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from tests.support.openshift import paused
from upgate.cli import main
from upgate.lab import machine_health_check as machine_api
from upgate.lab.kinds import NODE
from upgate.lab.machine_health_check import SimulatedMachineHealthCheck
from upgate.lab.node_health_check import SimulatedNodeHealthCheck
from upgate.lab.nodes import set_ready
from upgate.lab.objects import is_true
from upgate.lab.openshift import SimulatedOpenShift
from upgate.lab.openshift.faults import NotReadyNode, StuckDrain
from upgate.lab.standin import Fault

CHECKS = {"node-health-check": SimulatedNodeHealthCheck, "machine-health-check": SimulatedMachineHealthCheck}
both_kinds = pytest.mark.parametrize("gate", CHECKS)


class Scene:
    """A worker pool of five whose turn to update has come, and a check that repairs a node after five minutes."""

    def __init__(self, product, standin, gate):
        self.product, self.api, self.gate_name = product, standin.api, gate
        self.cluster = SimulatedOpenShift(standin.api, masters=1, pools={"worker": 5}, config_nodes=None).install()
        self.check = CHECKS[gate](standin.api).install()
        product.connect("prod", standin.kubeconfig())
        control_plane, self.step = product.plan("prod", "4.18.11")["steps"]
        product.approve(control_plane)
        product.run_to(self.step, "ready", self.cluster, self.check, ticks=15)

    def run_until(self, condition):
        return self.product.run_until(condition, self.cluster, self.check, limit=80)

    def start(self):
        self.product.approve(self.step)
        self.run_until(self.cluster.in_flight)
        assert self.check.pause_requests()

    def start_with_a_stuck_drain(self):
        self.start()
        (node,) = self.cluster.in_flight()
        stuck = self.cluster.inject(StuckDrain(node))
        self.run_until(lambda: self.api.get(NODE, node)["spec"].get("unschedulable"))
        return stuck

    def idle_node(self):
        return next(f"worker-{at}" for at in reversed(range(5)) if f"worker-{at}" not in self.cluster.in_flight())

    def fail(self, node, minutes):
        self.repair(node)  # A condition keeps its time unless its status changes.
        set_ready(self.api, self.api.get(NODE, node), False, at=datetime.now(UTC) - timedelta(minutes=minutes))
        return node

    def repair(self, node):
        set_ready(self.api, self.api.get(NODE, node), True)

    def pauses_over_some_rounds(self):
        seen = []
        self.run_until(lambda: seen.append(bool(self.check.pause_requests())) or len(seen) == 4)
        return set(seen)

    @property
    def state(self):
        return self.product.state(self.step)

    @property
    def gate(self):
        return self.product.gates(self.step)[self.gate_name]


@pytest.fixture
def scene(product, standin, gate):
    return Scene(product, standin, gate)


@both_kinds
def test_a_dead_node_stops_the_roll_is_repaired_and_the_roll_goes_on_after_a_release(product, scene):
    stuck = scene.start_with_a_stuck_drain()
    dead = scene.fail(scene.idle_node(), minutes=14)
    assert (scene.pauses_over_some_rounds(), scene.state) == ({True}, "running")

    scene.fail(dead, minutes=26)
    scene.run_until(lambda: not scene.check.pause_requests())
    assert (paused(scene.cluster), scene.state) == (True, "holding")
    assert "Upgate's pause" in product.step(scene.step)["holds"][0]["reason"]
    assert (scene.pauses_over_some_rounds(), scene.check.remediated) == ({False}, [dead])

    scene.repair(dead)
    scene.run_until(scene.check.pause_requests)
    assert (scene.pauses_over_some_rounds(), scene.state) == ({True}, "holding")

    scene.cluster.clear(stuck)
    scene.run_until(lambda: scene.state == "held" and not scene.check.pause_requests())
    product.release(scene.step)
    scene.run_until(scene.cluster.in_flight)
    assert (len(scene.check.pause_requests()), scene.check.remediated) == (1, [dead])


@both_kinds
def test_the_gate_names_the_pause_and_its_remedy_gets_the_node_repaired(product, scene):
    scene.start()
    dead = scene.fail(scene.idle_node(), minutes=6)
    product.work()
    assert "paused by Upgate" in scene.gate["message"]
    assert scene.gate["remedy"].startswith("Hold this step")
    product.hold(scene.step)
    scene.run_until(lambda: scene.check.remediated)
    assert (scene.check.remediated, scene.cluster.in_flight()) == ([dead], {})


@both_kinds
def test_under_a_hold_a_stuck_drain_delays_the_repair_only_up_to_the_limit(product, scene):
    product.api.post("policies/", {"name": "brisk", "rules": {"remediation": {"pause_limit_minutes": 2}}})
    scene.start_with_a_stuck_drain()
    product.hold(scene.step)
    dead = scene.fail(scene.idle_node(), minutes=8)
    assert scene.pauses_over_some_rounds() == {True}
    scene.fail(dead, minutes=10)
    scene.run_until(lambda: scene.check.remediated)
    assert (scene.check.remediated, scene.state) == ([dead], "holding")


@pytest.mark.parametrize(("minutes_down", "stays"), [(30, True), (90, False)])
@both_kinds
def test_the_pause_outlasts_a_slow_reboot_but_not_one_that_never_ends(product, scene, minutes_down, stays):
    scene.start()
    (rebooting,) = scene.cluster.in_flight()
    scene.run_until(lambda: not is_true(scene.api.get(NODE, rebooting), "Ready"))
    scene.cluster.inject(NotReadyNode(rebooting, age=timedelta(minutes=minutes_down)))
    scene.fail(scene.idle_node(), minutes=40)
    product.run_until(lambda: paused(scene.cluster))
    scene.pauses_over_some_rounds()
    assert (bool(scene.check.pause_requests()), scene.state) == (stays, "holding")


@both_kinds
def test_a_drain_that_ends_during_a_repair_gets_the_pause_back_before_its_reboot(scene):
    stuck = scene.start_with_a_stuck_drain()
    scene.fail(scene.idle_node(), minutes=40)
    scene.run_until(lambda: not scene.check.pause_requests())
    scene.cluster.clear(stuck)
    scene.run_until(lambda: not is_true(scene.api.get(NODE, stuck.node), "Ready"))
    assert scene.check.pause_requests()
    scene.run_until(lambda: scene.state == "held" and not scene.check.pause_requests())


@both_kinds
def test_a_waiver_for_a_node_that_was_already_dead_lets_the_step_run(product, scene):
    scene.fail("worker-4", minutes=600)
    product.work()
    for name, gate in product.gates(scene.step).items():
        if gate["result"] == "fail":
            product.waive(scene.step, name)
    product.approve(scene.step)
    scene.run_until(lambda: not paused(scene.cluster))
    assert (scene.pauses_over_some_rounds(), scene.state) == ({True}, "running")


@pytest.mark.parametrize("gate", ["machine-health-check"])
class TestMachineHealthChecks:
    def test_only_the_checks_that_cover_the_pool_are_paused_and_only_while_it_rolls(self, product, scene):
        masters = SimulatedMachineHealthCheck(scene.api, name="masters", role="master").install()
        scene.api.merge_patch(
            machine_api.CHECK,
            "workers",
            {"spec": {"unhealthyConditions": [{"type": "Ready", "status": "Unknown", "timeout": "0s"}]}},
            machine_api.NAMESPACE,
        )
        product.work()
        assert scene.gate["message"].endswith("MachineHealthCheck workers.")
        scene.start()
        pauses = [each["metadata"].get("annotations", {}) for each in scene.api.list(machine_api.CHECK)]
        assert (sum(machine_api.PAUSED in each for each in pauses), masters.pause_requests()) == (1, [])
        product.run_to(scene.step, "done", scene.cluster, scene.check, ticks=6)
        product.work()
        assert (scene.check.pause_requests(), scene.check.remediated) == ([], [])

    @pytest.mark.parametrize("when", ["before", "during"])
    def test_an_admins_pause_is_never_lifted(self, product, scene, when):
        if when == "before":
            scene.check.pause()
            product.work()
        scene.start()
        scene.check.pause()
        product.api.post(f"upgrades/{scene.step['upgrade']}/cancel/", {"reason": "Enough"})
        product.work()
        assert (paused(scene.cluster), scene.check.pause_requests()) == (True, [""])

    def test_a_cancel_lifts_the_pause_and_then_polls_read_no_check(self, product, scene, standin):
        scene.start()
        product.api.post(f"upgrades/{scene.step['upgrade']}/cancel/", {"reason": "Enough"})
        for _ in range(3):
            product.work()
        assert scene.check.pause_requests() == []
        standin.forbid("machinehealthchecks")
        product.look()
        assert product.cluster("prod")["snapshot"]["gaps"] == {}

    def test_a_node_whose_machine_has_failed_blocks(self, product, scene):
        machine = scene.api.get(machine_api.MACHINE, "machine-worker-1", machine_api.NAMESPACE)
        scene.api.set_status(machine, machine["status"] | {"phase": "Failed"})
        product.work()
        assert (scene.gate["result"], scene.gate["objects"]) == ("fail", ["Node/worker-1"])

    def test_a_role_that_cannot_read_them_warns_and_any_other_error_blocks(self, product, standin, gate):
        forbidden = standin.forbid("machinehealthchecks")
        scene = Scene(product, standin, gate)
        assert (scene.gate["result"], scene.state) == ("warn", "ready")
        assert "upgate rbac" in scene.gate["remedy"]
        forbidden.lift()
        product.work()
        assert scene.gate["result"] == "pass"
        standin.inject(Fault(status=500, resource="machinehealthchecks"))
        product.work()
        assert (scene.gate["result"], scene.state) == ("unknown", "blocked")

    def test_a_pause_is_found_and_lifted_with_no_database(self, scene, standin, tmp_path):
        scene.start()
        (tmp_path / "config").write_text(standin.kubeconfig())
        name = "MachineHealthCheck/openshift-machine-api/workers"
        command = ["pauses", "--kubeconfig", str(tmp_path / "config"), "-o", "json"]
        assert [each["name"] for each in json.loads(CliRunner().invoke(main, command).stdout)["pauses"]] == [name]
        assert CliRunner().invoke(main, [*command, "--lift", name, "--yes"]).exit_code == 0
        assert scene.check.pause_requests() == []
