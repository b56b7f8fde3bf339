"""The snapshot of a hosted cluster: its phases, pauses and findings."""

from datetime import timedelta

import pytest

from upgate.lab.hypershift import Faults, PoolSpec, SimulatedHyperShift, names
from upgate.lab.openshift import SimulatedOpenShift
from upgate.lab.runner import tick_until


def pool_update(observer, pool, **options):
    """The control plane is done, and the pool has just been asked to follow."""
    cluster = observer.install(pools={"workers": pool}, **options)
    plan = observer.plan("4.18.11")
    cluster.request_release("4.18.11")
    cluster.settle()
    cluster.request_release("4.18.11", "workers")
    return cluster, plan


def test_an_idle_cluster_gives_the_same_snapshot_whatever_the_time(observer):
    observer.install(pools={"workers": PoolSpec(2), "metal": PoolSpec(1, "InPlace"), "none": PoolSpec(0)})
    first = observer.snapshot()
    assert (first.version, first.target_version, first.findings) == ("4.18.10", None, [])
    assert [(pool.name, pool.assessment, pool.total) for pool in first.pools] == [
        ("metal", "completed", 1),
        ("none", "empty", 0),
        ("workers", "completed", 2),
    ]
    second = observer.snapshot()
    observer.later = timedelta(days=1)
    third = observer.snapshot()
    assert (third.pools, third.facts["hypershift"]) == (second.pools, second.facts["hypershift"])


@pytest.mark.parametrize(
    ("pool", "phases"),
    [
        (PoolSpec(1), {"pending", "provisioning", "deleting", "draining", "updated"}),
        (PoolSpec(1, "InPlace"), {"pending", "draining", "updating", "rebooting", "updated"}),
    ],
)
def test_a_rollout_passes_through_its_phases_and_is_done_only_at_its_end(observer, pool, phases):
    cluster, plan = pool_update(observer, pool)
    seen = set()

    def done():
        actions = observer.actions(plan, -1)
        seen.update(node.phase for node in observer.previous.nodes)
        return actions.done

    tick_until(done, cluster, limit=20)
    assert (seen, cluster.pool()["status"]["version"]) == (phases, "4.18.11")


def test_an_in_place_rollout_that_ended_under_a_pause_shows_its_nodes_as_updated(observer):
    cluster, _ = pool_update(observer, PoolSpec(1, "InPlace"))
    cluster.tick()
    cluster.edit("workers", pausedUntil="true")
    cluster.settle()
    (pool,) = observer.snapshot().pools
    assert (cluster.pool()["status"]["version"], pool.version, pool.updated) == ("4.18.10", "4.18.11", 1)


def test_with_no_guest_an_in_place_pool_is_counted_from_its_conditions(observer):
    observer.linked = False
    cluster, _ = pool_update(observer, PoolSpec(3, "InPlace"))
    tick_until(lambda: "Upgraded: 1" in str(cluster.pool()["status"]), cluster)
    (pool,) = observer.snapshot().pools
    assert (pool.assessment, pool.updated, pool.total, pool.version) == ("progressing", 1, 3, "4.18.10")


def test_a_malformed_cluster_or_pool_does_not_hide_the_others(observer, standin):
    cluster = observer.install(pools={"workers": PoolSpec(1), "odd": PoolSpec(0)})
    SimulatedHyperShift(standin.api, name="odd.one", pools={}).install().edit(release="4.19")
    cluster.edit("odd", replicas="many")
    snapshots = observer.snapshots()
    assert [pool.name for pool in snapshots["clusters/hosted"].pools] == ["workers"]
    for key in ("clusters/hosted", "clusters/odd.one"):
        assert [finding.id for finding in snapshots[key].findings] == ["object-unreadable"]


def test_a_read_of_one_cluster_lists_no_other_clusters_machines(observer, standin):
    observer.install()
    SimulatedHyperShift(standin.api, name="other", pools={"others": PoolSpec(1)}).install()
    assert list(observer.snapshots("clusters/hosted")) == ["clusters/hosted"]
    assert {each.target.namespace for each in standin.requests if each.target.plural == "machines"} == {
        "clusters-hosted"
    }


def test_a_management_cluster_whose_tenants_are_forbidden_says_so_and_is_still_read(observer, standin):
    SimulatedOpenShift(standin.api).install()
    observer.install()
    standin.forbid("hostedclusters")
    (hub,) = observer.snapshots().values()
    assert (hub.platform, "403" in hub.gaps["hypershift"]) == ("openshift", True)


def test_a_guest_connection_to_another_cluster_is_not_believed(observer, guest):
    observer.install()
    guest.api.merge_patch(names.CLUSTER_VERSION, "version", {"spec": {"clusterID": "another"}})
    gate = observer.gates(observer.plan("4.18.11"))["nodes"]
    assert (gate.result, "leads to another cluster" in gate.message) == ("unknown", True)
    guest.api.delete(names.CLUSTER_VERSION, "version")
    assert "no cluster ID" in observer.snapshot().gaps["Node"]
    guest.forbid("clusterversions")
    assert "403" in observer.snapshot().gaps["Node"]


@pytest.mark.parametrize(
    ("value", "paused"),
    [("true", True), ("True", True), ("false", False), ("2999-01-01T00:00:00Z", True), ("2001-01-01T00:00:00Z", False)],
)
def test_paused_until_is_read_as_the_controllers_read_it(observer, value, paused):
    observer.install().edit("workers", pausedUntil=value)
    assert [(each.kind, each.by) for each in observer.snapshot().pools[0].pauses] == [("pausedUntil", "oc")] * paused


@pytest.mark.parametrize("zone", ["", "+0000", "+00"])
def test_a_time_with_no_valid_zone_does_not_pause(observer, zone):
    observer.install().edit("workers", pausedUntil=f"2999-01-01T00:00:00{zone}")
    assert ("pause-invalid" in observer.findings(), observer.previous.pools[0].pauses) == (True, [])


@pytest.mark.parametrize(("upgrade_type", "plural"), [("Replace", "machinedeployments"), ("InPlace", "machinesets")])
def test_a_pause_is_not_confirmed_while_the_machines_cannot_be_seen(observer, standin, upgrade_type, plural):
    cluster, plan = pool_update(observer, PoolSpec(1, upgrade_type))
    cluster.edit("workers", pausedUntil="true")
    cluster.settle()
    assert observer.actions(plan, -1).stop[0].confirmed
    standin.forbid(plural)
    assert not observer.actions(plan, -1).stop[0].confirmed


def test_report_a_finished_pool_that_says_it_is_updating_is_flagged_and_not_advanced(observer):
    """https://github.com/openshift/hypershift/pull/8821"""
    cluster, plan = pool_update(observer, PoolSpec(2))
    cluster.faults.stale_status.add("workers")
    cluster.settle()
    assert "pool-status-disagrees" not in observer.findings()
    observer.later = timedelta(minutes=11)
    finding = observer.findings()["pool-status-disagrees"]
    assert finding.objects == ["NodePool/clusters/workers"]
    assert finding.message.index("4.18.11") < finding.message.index("4.18.10")  # What the nodes run, then the status.
    assert not observer.actions(plan, -1).done


def test_report_a_stalled_in_place_node_points_to_its_upgrade_pod(observer):
    """https://github.com/openshift/hypershift/pull/8434"""
    cluster, _ = pool_update(observer, PoolSpec(2, "InPlace"), faults=Faults(stalled_nodes={"workers-0"}))
    cluster.settle()
    assert "in-place-stalled" not in observer.findings()
    observer.later = timedelta(minutes=31)
    message = observer.findings()["in-place-stalled"].message
    assert "machine-config-daemon-workers-0 in the namespace workers-upgrade" in message


def test_report_an_update_is_done_although_progressing_never_clears(observer):
    """https://github.com/openshift/hypershift/pull/5487"""
    cluster = observer.install(faults=Faults(progressing_never_clears=True))
    plan = observer.plan("4.18.11")
    cluster.edit(release={"image": "registry.example/openshift/release:4.18.11-multi"})
    tick_until(lambda: cluster.history()[0] == ("4.18.11", "Partial"), cluster)
    assert not observer.actions(plan).done
    cluster.settle()
    assert "@sha256" in cluster.hosted_cluster()["status"]["version"]["desired"]["image"]
    assert (observer.actions(plan).done, observer.previous.control_plane.assessment) == (True, "completed")


def test_report_a_cluster_without_workers_is_warned_and_shows_its_management_side_apart(observer):
    """https://github.com/openshift/hypershift/issues/1577"""
    cluster = observer.install(pools={"workers": PoolSpec(0)})
    plan = observer.plan("4.18.11")
    gates = observer.gates(plan)
    assert (gates["workers"].result, any(gate.blocks for gate in gates.values())) == ("warn", False)
    cluster.request_release("4.18.11")
    cluster.settle()
    assert "no-ready-worker" in observer.findings()
    plane = observer.previous.control_plane
    assert (plane.updated, plane.total, observer.actions(plan).done) == (837, 900, False)
    assert [(each.name, each.version) for each in plane.components] == [
        ("management-side components", "4.18.11"),
        ("guest operators", "4.18.10"),
    ]
