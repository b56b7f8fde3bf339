"""Nothing in a hosted cluster moves past what was approved, and a hold strands nothing."""

import pytest

from tests.journeys.test_health import AT_ONCE, set_policy
from tests.support.hypershift import CONFIGURED, SOURCE, findings, paused_until, shape
from upgate.lab.hypershift import PoolSpec, karpenter, kubelet_config, names
from upgate.lab.kinds import NODE
from upgate.lab.openshift.releases import Release

FAST = {"ticks": 20}
ONE = {"workers": PoolSpec(1)}


def hold_cluster(product):
    body = {"scope": "cluster", "cluster": product.cluster("hosted")["id"], "reason": "Wait"}
    return product.api.post("holds/", body, status=201)


def test_with_a_proxy_no_node_moves_before_its_own_pool_is_approved(product, hosted):
    cluster = hosted(proxy=True, pools={"chosen": PoolSpec(1), "other": PoolSpec(1, "InPlace")})
    before = cluster.kubelets()
    upgrade = product.plan("hosted", "4.18.11", options={"pools": ["chosen"]})
    assert shape(upgrade) == [("control_plane", None), ("pool", "chosen"), ("pool", "other")]
    assert "chosen, other will be paused first" in upgrade["notes"][0]
    product.approve(upgrade["steps"][0])
    product.work()
    assert cluster.hosted_cluster()["spec"]["release"]["image"] == Release.parse("4.18.10").image()

    product.run_to(upgrade["steps"][0], "done", cluster, **FAST)
    assert cluster.kubelets() == before
    assert not cluster.guest.get(NODE, "other-0")["metadata"]["annotations"].get(names.MC + "desiredConfig")
    product.finish(upgrade, cluster, **FAST)
    assert sorted(cluster.kubelets().values()) == ["v1.31.10", "v1.31.11"]
    assert [paused_until(cluster.pool(name)) for name in cluster.pools] == [None, None]


def test_karpenter_blocks_until_a_budget_holds_it_back_and_then_shows_under_a_hold(product, hosted, guest):
    def allow(nodes):
        budgets = {"spec": {"disruption": {"budgets": [{"nodes": nodes}]}}}
        guest.api.merge_patch(names.KARPENTER_POOL, karpenter.POOL, budgets)
        product.work()

    cluster = hosted(karpenter=True, pools=ONE)
    (before,) = guest.api.list(names.NODE_CLAIM)
    control_plane, pool = product.plan("hosted", "4.18.11")["steps"]
    assert product.gates(control_plane)["nodes-follow"]["result"] == "fail"
    allow("0")
    product.approve(control_plane)
    product.run_to(control_plane, "done", cluster, **FAST)
    assert guest.api.list(names.NODE_CLAIM)[0]["metadata"]["uid"] == before["metadata"]["uid"]

    hold_cluster(product)
    product.run_to(pool, "held")
    allow("1")
    assert (product.state(pool), "Karpenter" in product.step(pool)["waiting_for"]) == ("holding", True)
    product.run_to(pool, "held", cluster)


@pytest.mark.parametrize("control_plane_version", [True, False])
def test_an_automatic_hold_lets_an_accepted_update_finish_and_holds_the_next_step(
    product, hosted, control_plane_version
):
    cluster = hosted(pools=ONE, control_plane_version=control_plane_version)
    set_policy(product, **AT_ONCE)
    control_plane, pool = product.plan("hosted", "4.18.11")["steps"]
    product.approve(control_plane)
    product.work()
    cluster.faults.unready_machines.update(cluster.kubelets())
    cluster.tick()
    product.run_to(control_plane, "holding")
    product.run_to(control_plane, "done", cluster, **FAST)
    product.run_to(pool, "held", cluster)
    assert [paused_until(each) for each in (cluster.hosted_cluster(), cluster.pool())] == [None, None]


def test_an_unsupported_release_blocks_is_withdrawn_if_waived_and_goes_once_the_operator_is_newer(product, hosted):
    cluster = hosted(newest_minor=18, pools=ONE)
    mirrored = "mirror.example/release@" + Release.parse("4.18.10").image().partition("@")[2]
    cluster.edit(release={"image": mirrored})
    cluster.settle()
    upgrade = product.plan("hosted", "4.19.5")
    step = upgrade["steps"][0]
    assert product.gates(step)["supported-version"]["result"] == "fail"
    product.waive(step, "supported-version")
    product.approve(step)
    product.run_to(step, "failed", cluster)
    assert cluster.hosted_cluster()["spec"]["release"]["image"] == mirrored
    assert paused_until(cluster.hosted_cluster()) is None

    cluster.install_operator(19)
    cluster.settle()
    product.work()
    assert (cluster.history(), "update-refused" in findings(product)) == ([("4.18.10", "Completed")], False)
    product.api.post(f"steps/{step['id']}/retry/", {"reason": "The operator is newer now"})
    product.finish(upgrade, cluster, **FAST)
    assert cluster.history()[0] == ("4.19.5", "Completed")


def test_a_released_hold_on_unapproved_steps_has_written_nothing(product, hosted, standin):
    hosted(pools=ONE)
    steps = product.plan("hosted", "4.18.11")["steps"]
    holds = [hold_cluster(product), *map(product.hold, steps)]
    product.work()
    assert [product.state(step) for step in steps] == ["held", "held"]
    product.api.post(f"holds/{holds[0]['id']}/release/")
    assert standin.writes() == []


def test_a_hold_on_the_cluster_stops_a_pool_that_no_step_is_moving(product, hosted):
    cluster = hosted(**CONFIGURED | {"pools": {"idle": PoolSpec(1), "workers": PoolSpec(2, config=(SOURCE,))}})
    before = cluster.kubelets()
    step = product.plan("hosted", "4.18.11")["steps"][0]
    hold_cluster(product)
    product.run_to(step, "held")
    cluster.edit_source(SOURCE, kubelet_config(500))
    cluster.tick()
    product.work()
    assert product.state(step) == "holding"
    product.run_to(step, "held", cluster)
    cluster.settle()
    assert before.keys() <= cluster.kubelets().keys()
    assert [paused_until(cluster.pool(name)) for name in ("idle", "workers")] == [None, "true"]


@pytest.mark.parametrize("change", ["config", "release"])
def test_a_second_change_to_a_rolling_pool_holds_it_until_a_person_has_seen_that(product, hosted, change):
    cluster = hosted(**CONFIGURED | {"pools": {"workers": PoolSpec(2, version="4.18.8", config=(SOURCE,))}})
    (step,) = product.plan("hosted", "4.18.10")["steps"]
    product.approve(step)
    product.run_until(lambda: len(cluster.kubelets()) == 3, cluster)
    if change == "config":
        cluster.edit_source(SOURCE, kubelet_config(500))
    else:
        cluster.request_release("4.18.11", "workers")
    product.run_to(step, "held", cluster)
    cluster.settle()
    assert "v1.31.8" in cluster.kubelets().values()

    product.work()
    product.release(step)
    product.run_to(step, "done", cluster, **FAST)
    assert set(cluster.kubelets().values()) == {"v1.31.10"}


def test_a_plan_is_not_done_while_a_pool_that_came_later_has_no_step(product, hosted):
    cluster = hosted(pools=ONE)
    upgrade = product.plan("hosted", "4.18.11")
    control_plane, pool = upgrade["steps"]
    cluster.add_pool("late", PoolSpec(1))
    cluster.settle()
    product.work()
    product.approve(control_plane)
    product.run_to(pool, "ready", cluster, **FAST)
    product.approve(pool)
    product.run_until(lambda: "NodePool late" in product.step(pool)["waiting_for"], cluster, **FAST)
    assert product.upgrade(upgrade)["state"] != "done"

    product.finish(product.api.post(f"upgrades/{upgrade['id']}/amend/"), cluster, **FAST)
    assert set(cluster.kubelets().values()) == {"v1.31.11"}
