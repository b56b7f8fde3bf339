from datetime import UTC, datetime, timedelta

import pytest

from tests.platforms.deciding import ended, held, status_of
from tests.support.hypershift import paused_until
from upgate.kube import writes
from upgate.lab.hypershift import Faults, PoolSpec, names
from upgate.lifecycle import Record, State

BEHIND = {"pools": {"workers": PoolSpec(2, "InPlace", "4.18.9")}}


def send(observer, write):
    client = observer.clients[0]
    writes.send(client, write, "operation", writes.prepare(client, write))


def test_a_hold_before_the_start_keeps_an_in_place_pool_still(observer):
    cluster = observer.install(**BEHIND)
    plan = observer.plan("4.18.10")
    send(observer, observer.script(plan).stop[0])
    assert not observer.script(plan).stop[0].confirmed
    cluster.request_release("4.18.10", "workers")
    cluster.settle()
    script = observer.script(plan)
    assert (script.stop[0].confirmed, script.under_way, script.in_flight) == (True, False, [])
    assert set(cluster.kubelets().values()) == {"v1.31.9"}


def test_a_hold_outlasts_a_timed_pause_which_then_still_blocks(observer):
    cluster = observer.install(**BEHIND)
    plan = observer.plan("4.18.10")
    cluster.edit("workers", pausedUntil=f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}")
    send(observer, observer.script(plan).stop[0])
    assert (paused_until(cluster.pool()), observer.gates(plan)["foreign-pause"].result) == ("true", "fail")
    observer.later = timedelta(hours=2)
    assert "foreign-pause" not in observer.gates(plan)


@pytest.mark.parametrize("before", [None, "false"])
def test_starting_puts_back_the_value_that_a_hold_replaced(observer, before):
    cluster = observer.install(**BEHIND)
    plan = observer.plan("4.18.10")
    cluster.edit("workers", pausedUntil=before)
    send(observer, observer.script(plan).stop[0])
    send(observer, observer.script(plan).start[0])
    assert (paused_until(cluster.pool()), observer.script(plan).start[0].applied) == (before, True)


def test_a_failed_in_place_upgrade_is_a_failure_and_not_the_end_of_the_update(observer):
    cluster = observer.install(**BEHIND, faults=Faults(degraded_nodes={"workers-0"}))
    plan = observer.plan("4.18.10")
    send(observer, observer.script(plan).start[0])
    cluster.settle()
    script = observer.script(plan)
    assert ("workers-0" in script.failure, script.done) == (True, False)
    assert {"pool-degraded", "node-degraded"} <= observer.findings().keys()


def test_holding_a_later_hop_does_not_pause_the_one_before_it(observer):
    observer.install()
    plan = observer.plan("4.19.5", via=["4.18.11"])
    assert [len(observer.script(plan, position).stop) for position in (0, 1)] == [1, 0]


def test_an_in_place_rollout_that_is_not_the_steps_own_keeps_its_hold_open(observer):
    observer.linked = False
    cluster = observer.install(pools={"workers": PoolSpec(3, "InPlace", "4.17.3")})
    cluster.request_release("4.18.11")
    cluster.settle()
    plan = observer.plan("4.18.11")
    cluster.request_release("4.18.10", "workers")
    cluster.tick()
    send(observer, observer.script(plan).stop[0])
    cluster.tick()
    assert held(observer.situation(plan)).state == "holding"
    cluster.settle()
    assert held(observer.situation(plan)).state == "held"


def test_a_machine_set_that_has_yet_to_reach_its_size_keeps_a_hold_open(observer, standin):
    cluster = observer.install(pools={"workers": PoolSpec(2, version="4.18.9")})
    plan = observer.plan("4.18.10")
    send(observer, observer.script(plan).stop[0])
    cluster.settle()
    (deployment,) = standin.api.list(names.MACHINE_DEPLOYMENT)
    home, labels = deployment["metadata"]["namespace"], {names.DEPLOYMENT_NAME: "workers"}

    def state(replicas):
        spec = deployment["spec"] | {"replicas": replicas}
        standin.api.apply(names.MACHINE_SET.new("workers-old", home, labels=labels, spec=spec))
        return held(observer.situation(plan, started_at=observer.now)).state

    assert [state(replicas) for replicas in (1, 3, 2)] == ["holding", "holding", "held"]
    standin.forbid("machinesets")
    assert state(2) == "holding"


def test_a_pool_that_cannot_be_read_is_not_taken_for_paused_or_stopped(observer):
    cluster = observer.install(**BEHIND)
    plan, gated = observer.plan("4.18.10"), observer.plan("4.18.10", mode="gate")
    cluster.edit("workers", replicas="many")
    assert status_of(observer.situation(gated), Record()).state == "blocked"
    assert held(observer.situation(plan)).state == "holding"
    assert not ended(observer.situation(plan, started_at=observer.now), State.CANCELLED).settles


@pytest.mark.parametrize(("target", "paused"), [("4.18.11", "HostedCluster hosted"), ("4.18.10", "NodePool workers")])
def test_a_step_says_that_a_released_hold_has_left_its_pause(observer, target, paused):
    cluster = observer.install(**BEHIND)
    plan = observer.plan(target)
    assert status_of(observer.situation(plan), Record()).waiting_for == "Approval."
    assert "Only an approved step lifts the pause" in observer.script(plan).hold_effect
    send(observer, observer.script(plan).stop[0])
    cluster.tick()
    released = status_of(observer.situation(plan), Record())
    assert (released.state, released.owed) == ("ready", [])
    assert f"Upgate's pause stays on {paused} until this step is approved" in released.waiting_for
    release = observer.plan(None, release_pool="workers")
    assert not any(gate.blocks for gate in observer.gates(release).values())
    (lift,) = (write for write in observer.script(release).start if not write.applied)
    send(observer, lift)
    assert observer.snapshot().pool("workers").pauses == []


def test_a_plan_for_the_running_version_lifts_our_pause_from_a_cluster_with_no_pool(observer):
    observer.linked = False
    cluster = observer.install(pools={})
    send(observer, observer.script(observer.plan("4.18.11")).stop[0])
    cluster.tick()
    plan = observer.plan("4.18.10")
    assert status_of(observer.situation(plan), Record()).state == "ready"
    send(observer, observer.script(plan).start[0])
    assert paused_until(cluster.hosted_cluster()) is None
