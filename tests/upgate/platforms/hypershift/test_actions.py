"""What starts, holds and ends each kind of step, and what counts as activity."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from tests.support.hypershift import CONFIGURED, paused_until
from tests.upgate.platforms.deciding import ended, held, status_of
from upgate.engine.step_status import State
from upgate.engine.upgrade_inputs import StoredStep
from upgate.lab.hypershift import Faults, PoolSpec, names, node_pool
from upgate.lab.openshift.releases import Release
from upgate.lab.runner import tick_until
from upgate.plugins.plan import Mode

BEHIND = {"pools": {"workers": PoolSpec(2, "InPlace", "4.18.9")}}


def test_a_hold_pauses_nothing_that_is_idle_and_has_been_asked_for_nothing(observer):
    observer.install(**BEHIND)
    plan = observer.plan("4.18.11")
    for position in (0, 1):
        status = held(observer.context(plan, position))
        assert (status.state, status.pending_writes) == ("held", [])
    assert observer.activity() == []


def test_a_hold_before_the_controller_has_seen_a_request_keeps_an_in_place_pool_still(observer):
    cluster = observer.install(**BEHIND)
    plan = observer.plan("4.18.10")
    cluster.request_release("4.18.10", "workers")
    observer.send(observer.actions(plan).stop[0])
    assert not observer.actions(plan).stop[0].confirmed
    cluster.settle()
    actions = observer.actions(plan)
    assert (actions.stop[0].confirmed, actions.under_way, actions.in_flight) == (True, False, [])
    assert set(cluster.kubelets().values()) == {"v1.31.9"}


def test_a_hold_outlasts_a_timed_pause_which_then_still_blocks(observer):
    cluster = observer.install(**BEHIND)
    plan = observer.plan("4.18.10")
    cluster.edit("workers", pausedUntil=f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}")
    cluster.request_release("4.18.10", "workers")
    cluster.settle()
    assert held(observer.context(plan)).state == "holding"
    assert [each.stop[0].applied for each in observer.activity()] == [False]
    observer.send(observer.actions(plan).stop[0])
    assert (paused_until(cluster.pool()), observer.gates(plan)["foreign-pause"].result) == ("true", "fail")
    observer.later = timedelta(hours=2)
    assert "foreign-pause" not in observer.gates(plan)


@pytest.mark.parametrize("before", [None, "false"])
def test_starting_puts_back_the_value_that_a_hold_replaced(observer, before):
    cluster = observer.install(**BEHIND)
    plan = observer.plan("4.18.10")
    cluster.edit("workers", pausedUntil=before)
    cluster.request_release("4.18.10", "workers")
    observer.send(observer.actions(plan).stop[0])
    observer.send(observer.actions(plan).start[0])
    assert (paused_until(cluster.pool()), observer.actions(plan).start[0].applied) == (before, True)


def test_a_failed_in_place_upgrade_is_a_failure_and_not_the_end_of_the_update(observer):
    cluster = observer.install(**BEHIND, faults=Faults(degraded_nodes={"workers-0"}))
    plan = observer.plan("4.18.10")
    observer.send(observer.actions(plan).start[0])
    cluster.settle()
    actions = observer.actions(plan)
    assert ("workers-0" in actions.failure, actions.done) == (True, False)
    assert {"pool-degraded", "node-degraded"} <= observer.findings().keys()


def test_holding_a_later_hop_does_not_pause_the_one_before_it(observer):
    cluster = observer.install()
    plan = observer.plan("4.19.5", via=["4.18.11"])
    cluster.request_release("4.18.11")
    assert [len(observer.actions(plan, position).stop) for position in (0, 1)] == [1, 0]


def test_an_in_place_rollout_that_is_not_the_steps_own_keeps_its_hold_open(observer):
    observer.linked = False
    cluster = observer.install(pools={"workers": PoolSpec(3, "InPlace", "4.17.3")})
    cluster.request_release("4.18.11")
    cluster.settle()
    plan = observer.plan("4.18.11")
    cluster.request_release("4.18.10", "workers")
    cluster.tick()
    observer.send(observer.actions(plan).stop[0])
    cluster.tick()
    assert held(observer.context(plan)).state == "holding"
    cluster.settle()
    assert held(observer.context(plan)).state == "held"


@pytest.mark.parametrize("change", ["create", "delete"])
def test_a_machine_set_that_has_yet_to_reach_its_size_keeps_a_hold_open(observer, standin, change):
    cluster = observer.install(pools={"workers": PoolSpec(2, version="4.18.9")})
    plan = observer.plan("4.18.10")
    observer.send(observer.actions(plan).start[0])

    def about_to_change():
        wanted = sum(each["spec"]["replicas"] for each in standin.api.list(names.MACHINE_SET))
        return wanted - len(standin.api.list(names.MACHINE)) == {"create": 1, "delete": -1}[change]

    tick_until(about_to_change, cluster)
    observer.send(observer.actions(plan).stop[0])
    node_pool.reconcile(cluster._context(observer.now), cluster.pool(), cluster.hosted_cluster())
    status = held(observer.context(plan, started_at=observer.now))
    assert (status.actions.stop[0].confirmed, status.state) == (True, "holding")
    assert "MachineSet/" in status.waiting_for
    assert "MachineSet/" in observer.activity()[0].message
    cluster.settle()
    assert (held(observer.context(plan, started_at=observer.now)).state, observer.activity()) == ("held", [])
    standin.forbid("machinesets")
    assert held(observer.context(plan, started_at=observer.now)).state == "holding"
    assert "machinesets" in observer.activity()[-1].message.lower()


def test_a_pool_that_cannot_be_read_is_not_taken_for_paused_or_stopped(observer):
    cluster = observer.install(**BEHIND)
    plan, gated = observer.plan("4.18.10"), observer.plan("4.18.10", mode=Mode.GATE)
    cluster.edit("workers", replicas="many")
    assert status_of(observer.context(gated), StoredStep()).state == "blocked"
    assert held(observer.context(plan)).state == "holding"
    assert not ended(observer.context(plan, started_at=observer.now), State.CANCELLED).settles


@pytest.mark.parametrize(("target", "paused"), [("4.18.11", "HostedCluster hosted"), ("4.18.10", "NodePool workers")])
def test_a_step_says_that_a_released_hold_has_left_its_pause_on_an_unapproved_request(observer, target, paused):
    cluster = observer.install(**BEHIND)
    plan = observer.plan(target)
    assert status_of(observer.context(plan), StoredStep()).waiting.reason == "approval"
    cluster.request_release(target, plan.steps[0].pool)
    assert "Only an approved step lifts the pause" in observer.actions(plan).hold_effect
    observer.send(observer.actions(plan).stop[0])
    cluster.tick()
    released = status_of(observer.context(plan), StoredStep())
    assert (released.state, released.pending_writes) == ("ready", [])
    assert f"Upgate's pause stays on {paused} until this step is approved" in released.waiting_for
    release = observer.plan(None, release_pool="workers")
    assert not any(gate.blocks for gate in observer.gates(release).values())
    (lift,) = (write for write in observer.actions(release).start if not write.applied)
    observer.send(lift)
    assert observer.snapshot().pool("workers").pauses == []


def test_a_plan_for_the_running_version_lifts_our_pause_from_a_cluster_with_no_pool(observer):
    observer.linked = False
    cluster = observer.install(pools={})
    observer.send(observer.actions(observer.plan("4.18.11", mode=Mode.GATE)).start[0])
    cluster.tick()
    plan = observer.plan("4.18.10")
    assert status_of(observer.context(plan), StoredStep()).state == "ready"
    observer.send(observer.actions(plan).start[0])
    assert paused_until(cluster.hosted_cluster()) is None


@pytest.mark.parametrize("control_plane_version", [True, False])
def test_no_pause_lands_once_the_operator_has_passed_the_release_on(observer, control_plane_version):
    cluster = observer.install(control_plane_version=control_plane_version)
    plan = observer.plan("4.18.11")
    observer.send(observer.actions(plan).start[0])
    (late,) = observer.actions(plan).stop
    cluster.tick()
    assert cluster.history() == [("4.18.10", "Completed")]
    assert not observer.send(late)
    status = held(observer.context(plan, started_at=observer.now))
    assert (status.state, status.pending_writes, status.actions.stoppable) == ("holding", [], False)
    assert [each.stop for each in observer.activity()] == [[]]


@pytest.mark.parametrize(("ticks", "state"), [(0, "held"), (1, "holding")])
def test_under_anothers_pause_the_hosted_control_plane_shows_whether_the_update_began(observer, standin, ticks, state):
    cluster = observer.install(control_plane_version=False)
    plan = observer.plan("4.18.11")
    cluster.request_release("4.18.11")
    for _ in range(ticks):
        cluster.tick()
    cluster.edit(pausedUntil="true")
    cluster.settle()
    assert held(observer.context(plan)).state == state
    standin.forbid("hostedcontrolplanes")
    status = held(observer.context(plan))
    assert (status.state, "hostedcontrolplanes" in status.waiting_for) == ("holding", True)


def test_a_stop_from_a_snapshot_older_than_the_start_lands_only_on_top_of_that_start(observer):
    cluster = observer.install()
    actions = observer.actions(observer.plan("4.18.11"), started_at=observer.now)
    assert not observer.send(actions.stop[0])
    observer.send(actions.start[0])
    assert (observer.send(actions.stop[0]), paused_until(cluster.hosted_cluster())) == (True, "true")


def test_a_refused_release_that_someone_else_asked_for_is_paused_and_not_withdrawn(observer):
    cluster = observer.install(newest_minor=18)
    plan = observer.plan("4.18.11")
    observer.send(observer.actions(plan).start[0])
    cluster.settle()
    cluster.request_release("4.19.5")
    cluster.settle()
    actions = observer.actions(observer.plan("4.19.5"))
    assert (actions.failure, [write.key for write in actions.stop]) == ("", ["pause:HostedCluster/hosted"])
    assert "update-refused" in observer.findings()


def test_the_condition_that_a_lifted_pause_leaves_behind_is_no_refusal(observer):
    cluster = observer.install()
    plan = observer.plan("4.18.11")
    observer.send(observer.actions(plan).start[0])
    observer.send(observer.actions(plan).stop[0])
    cluster.settle()
    observer.send(observer.actions(plan).start[0])
    assert (observer.actions(plan).failure, "update-refused" in observer.findings()) == ("", False)


def test_an_approval_binds_the_cluster_the_release_and_the_configuration(observer):
    cluster = observer.install(**CONFIGURED)
    plan = observer.plan("4.18.11")
    before = [observer.actions(plan, position).start[0].binds for position in (0, 1)]
    release = {"version": "4.18.11", "image": Release.parse("4.18.11").image()}
    assert before[0] == release | {"cluster": cluster.hosted_cluster()["metadata"]["uid"]}
    assert before[1].keys() - before[0].keys() == {"config"}
    for position in (0, 1):
        observer.send(observer.actions(plan, position).start[0])

        def done(position=position):
            actions = observer.actions(plan, position)
            assert actions.start[0].binds == before[position]
            return actions.done

        tick_until(done, cluster)
    cluster.edit("workers", platform={"agent": {"agentLabelSelector": {"matchLabels": {"size": "large"}}}})
    assert observer.actions(plan, 1).start[0].binds["config"] != before[1]["config"]


def test_in_gate_mode_the_approval_says_that_an_early_next_hop_would_start_unapproved(observer):
    observer.install()
    plan = observer.plan("4.19.5", via=["4.18.11"], mode=Mode.GATE)
    summaries = [observer.actions(plan, position).start[0].summary for position in (1, 3)]
    assert ["starts with no approval" in each for each in summaries] == [True, False]
    assert len({step.title for step in plan.steps}) == len(plan.steps)


def test_a_pause_step_does_not_strand_a_hop_that_began_before_it(observer):
    cluster = observer.install()
    plan = observer.plan("4.18.11", mode=Mode.GATE)
    cluster.request_release("4.18.11")
    cluster.tick()
    assert [write.target.kind for write in observer.actions(plan).start] == ["NodePool"]


def test_a_pool_that_only_scales_is_not_activity(observer):
    cluster = observer.install()
    cluster.edit("workers", replicas=3)
    tick_until(lambda: observer.snapshot().pool("workers").in_flight, cluster)
    assert observer.activity() == []


def test_a_new_platform_template_outdates_machines_of_the_same_release(observer, standin):
    observer.install()
    larger = {"spec": {"template": {"spec": {"infrastructureRef": {"name": "larger"}}}}}
    standin.api.merge_patch(names.MACHINE_DEPLOYMENT, "workers", larger, "clusters-hosted")
    assert [each.pool for each in observer.activity()] == ["workers"]
    assert observer.previous.pool("workers").updated == 0


@pytest.mark.parametrize("upgrade_type", ["Replace", "InPlace"])
def test_a_pause_stays_confirmed_when_a_release_that_leads_the_control_plane_halts_the_pool(observer, upgrade_type):
    cluster = observer.install(pools={"workers": PoolSpec(1, upgrade_type)})
    for write in observer.actions(observer.plan("4.19.5", mode=Mode.GATE)).start:
        observer.send(write)
    cluster.settle()
    cluster.request_release("4.19.5", "workers")
    cluster.settle()
    assert ("pool-invalid" in observer.findings(), observer.activity()) == (True, [])


def test_after_an_update_a_wide_hold_needs_the_guest_to_show_that_karpenter_is_idle(observer):
    observer.linked = False
    cluster = observer.install(karpenter=True)
    assert observer.activity() == []
    cluster.request_release("4.18.11")
    cluster.settle()
    status = held(observer.context(observer.plan("4.18.11")), wide=True)
    assert (status.state, "link the guest" in status.waiting_for) == ("holding", True)
    observer.linked = True
    assert observer.activity() == []


def test_a_lift_names_the_later_release_that_the_owner_has_set(observer):
    cluster = observer.install(version="4.18.11", **BEHIND)
    plan = observer.plan("4.18.11", mode=Mode.GATE)
    plan = replace(plan, steps=[replace(plan.steps[-1], to_version="4.18.10")])
    cluster.edit("workers", pausedUntil="true")
    cluster.request_release("4.18.11", "workers")
    cluster.settle()
    lift = observer.actions(plan).start[-1]
    assert (lift.summary.endswith("rolls it to 4.18.11"), lift.binds["version"]) == (True, "4.18.11")


def test_a_lift_names_an_image_that_the_cluster_can_put_no_version_to(observer):
    cluster, image = observer.install(), f"registry.example/release@sha256:{'7' * 64}"
    plan = observer.plan("4.18.11", mode=Mode.GATE)
    cluster.edit(pausedUntil="true", release={"image": image})
    cluster.settle()
    lift = observer.actions(plan, [step.kind for step in plan.steps].index("control_plane")).start[-1]
    assert (f"rolls it to {image}" in lift.summary, lift.binds["image"]) == (True, image)


def test_a_hold_pauses_a_pool_whose_earlier_step_was_skipped(observer):
    cluster = observer.install(version="4.18.11", **BEHIND)
    plan = observer.plan("4.18.11")
    (step,) = plan.steps
    plan = replace(plan, steps=[replace(step, to_version="4.18.10"), step])
    cluster.request_release("4.18.11", "workers")
    assert observer.actions(plan, 1, has_turn=False).stop == []
    status = held(observer.context(plan, 1, started_at=observer.now))
    assert (status.state, [write.key for _, write in status.pending_writes]) == ("holding", ["pause:NodePool/workers"])
