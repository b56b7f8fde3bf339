"""The live suite's judge, fed each breach by simulated controllers."""

import pytest

from tests.live.access import Access
from tests.live.clusterapi import ClusterApi
from tests.live.judge import Breach, Judge, Rule
from tests.live.platform import Settings
from tests.live.relay import Relay
from tests.live.run import Figures, Hold
from tests.live.summary import Summary
from tests.live.watch import Watch
from upgate.lab.api import ApiError
from upgate.lab.kinds import NODE
from upgate.lab.runner import tick_until

CONTROL_PLANE = {"kind": "control_plane", "pool": None, "to_version": "v1.34.2", "title": "Control plane to v1.34.2"}
WORKERS = {"kind": "pool", "pool": "prod-md-0", "to_version": "v1.34.2", "title": "Workers to v1.34.2"}


@pytest.fixture
def platform(standin, lab):
    return ClusterApi(Access(standin.kubeconfig()), Settings(to="v1.34.2"))


@pytest.fixture
def watch(platform):
    with Watch(platform) as watch:
        yield watch


@pytest.fixture
def judge(platform):
    return Judge(platform)


def roll(lab, part, version="v1.34.2"):
    lab["prod"].set_version(part, version)
    lab.settle()


def found(judge, watch):
    watch.catch_up()
    return judge.breaches(watch.moves)


def broken(judge, watch):
    return {each.rule for each in found(judge, watch)}


def test_an_approved_upgrade_with_a_true_hold_breaks_no_rule(lab, platform, watch, judge):
    for step, part in ((CONTROL_PLANE, "control-plane"), (WORKERS, "md-0")):
        permit = judge.permit(step, watch.now())
        hold = judge.standstill(Rule.HELD, "hold", watch.now())
        lab.settle()
        hold.end = watch.now()
        roll(lab, part)
        permit.end = watch.now()
        judge.done(step, permit.end)
    assert found(judge, watch) == []
    assert len(watch.moves) == 6
    assert list(platform.pauses(watch.now())) == []
    assert platform.next_plan(watch.now()) is None


def test_a_machine_that_is_replaced_under_held_is_a_breach(lab, watch, judge):
    judge.permit(CONTROL_PLANE, watch.now())
    hold = judge.standstill(Rule.HELD, "hold 1", watch.now())
    roll(lab, "control-plane")
    hold.end = watch.now()
    created, deleted = found(judge, watch)
    assert (created.rule, created.during, deleted.rule) == (Rule.HELD, "hold 1", Rule.HELD)
    assert "was created at v1.34.2" in created.detail
    assert "was deleted" in deleted.detail


@pytest.mark.parametrize("doing", ["is joining", "is being deleted"])
def test_held_while_a_machine_is_in_flight_is_a_breach(lab, platform, watch, judge, doing):
    judge.permit(CONTROL_PLANE, watch.now())
    lab["prod"].set_version("control-plane", "v1.34.2")
    tick_until(lambda: any(doing in each for each in platform.in_flight(watch.now())), lab, limit=30)
    judge.standstill(Rule.HELD, "hold 1", watch.now())
    assert broken(judge, watch) == {Rule.HELD}


def test_held_while_a_machine_set_is_about_to_grow_is_a_breach(standin, platform, watch, judge):
    (machine_set,) = watch.now()["MachineSet"]
    (kind,) = [each for each in platform.kinds if each.name == "MachineSet"]
    patch = {"metadata": {"annotations": {"cluster.x-k8s.io/disable-machine-create": "false"}}, "spec": {"replicas": 3}}
    standin.api.merge_patch(kind, machine_set["metadata"]["name"], patch, "default")
    judge.standstill(Rule.HELD, "hold 1", watch.now())
    (breach,) = found(judge, watch)
    assert "has 2 Machines, and wants 3" in breach.detail


def test_a_move_is_a_breach_though_its_approval_follows(lab, watch, judge):
    roll(lab, "control-plane")
    judge.permit(CONTROL_PLANE, watch.now())
    assert broken(judge, watch) == {Rule.APPROVAL}


def test_an_approval_covers_no_other_pool(lab, watch, judge):
    judge.permit(WORKERS, watch.now())
    roll(lab, "control-plane")
    assert broken(judge, watch) == {Rule.APPROVAL}


def test_an_approval_covers_no_later_version(lab, watch, judge):
    judge.permit(CONTROL_PLANE, watch.now())
    roll(lab, "control-plane")
    roll(lab, "control-plane", "v1.35.1")
    (breach,) = found(judge, watch)
    assert breach.rule is Rule.APPROVAL
    assert "was created at v1.35.1" in breach.detail


def test_done_with_an_old_kubelet_is_a_breach(watch, judge):
    judge.done(WORKERS, watch.now())
    breaches = found(judge, watch)
    assert [each.rule for each in breaches] == [Rule.DONE] * 2
    assert "runs v1.33.4, and not v1.34.2" in breaches[0].detail


def test_a_pause_that_is_left_is_seen(lab, platform, watch):
    lab["prod"].edit("md-0", {"spec": {"paused": True}})
    assert list(platform.pauses(watch.now())) == ["MachineDeployment prod-md-0 has spec.paused."]


def test_the_relay_passes_requests_on_and_notes_a_403(standin):
    pool = Access(standin.kubeconfig()).transport.pool
    with Relay(standin.url, pool, standin.tokens["admin"]) as relay:
        Access(relay.kubeconfig).api.create(NODE.new("one"))
        assert (relay.count("POST"), relay.forbidden()) == (1, [])
    with Relay(standin.url, pool, standin.tokens["nobody"]) as relay:
        with pytest.raises(ApiError, match="403"):
            Access(relay.kubeconfig).api.list(NODE)
        assert relay.forbidden() == ["GET /api/v1/nodes"]


def summary(holds=2, breaches=(), moves=6, cancels=1, blocked_drains=1, **more):
    figures = Figures([Hold(f"hold {n}", "step", True, 3) for n in range(holds)], 2, cancels, blocked_drains)
    return Summary(Settings(holds=2, seed=7), "old", "new", 60, figures, list(breaches), moves, 90, 9, **more)


def test_a_clean_run_passes_and_prints_its_seed():
    assert summary().passed
    assert "seed 7" in str(summary())


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"breaches": [Breach(Rule.HELD, "hold 1", "Machine a was deleted")]}, "2, of which 1 untrue"),
        ({"breaches": [Breach(Rule.RBAC, "the run", "GET /api/v1/pods")]}, "BROKEN    No request is forbidden"),
        ({"holds": 1}, "Only 1 of 2 holds fitted"),
        ({"cancels": 0}, "No cancel fitted"),
        ({"blocked_drains": 0}, "No drain was blocked"),
        ({"moves": 0}, "saw no node move"),
        ({"stopped_by": "Waited 60 s"}, "not tried No pause is left"),
    ],
)
def test_a_breach_or_anything_untried_fails_the_run(change, says):
    assert not summary(**change).passed
    assert says in str(summary(**change))
    assert str(summary(**change)).endswith("FAILED")
