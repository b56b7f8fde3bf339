"""Planning Cluster API upgrades: the path, the order of the steps, and the requests that are refused."""

import heapq

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.upgate.platforms.clusterapi.conftest import PLANE, START, TARGET, VIA
from upgate.engine.planning import make_plan
from upgate.errors import BadInput
from upgate.kube.writes import Target
from upgate.lab.clusterapi import Workers
from upgate.platforms.clusterapi.facts import Facts, Group, Pausable, Shape, TopologyFacts
from upgate.platforms.clusterapi.version_order import compare
from upgate.plugins.plan import Mode, PlanRequest
from upgate.snapshots.model import Assessment, Pool, Role, Snapshot


def version(minor):
    return f"v1.{minor}.0"


def minor(text):
    return int(text.split(".")[1])


def plan_from(plane, workers, target, topology=None):
    """A plan for a cluster at rest, with every version given as a minor."""
    snapshot, groups = Snapshot(name="prod", platform="clusterapi"), []
    for name, at in {PLANE: plane, **workers}.items():
        role, shape = (Role.CONTROL_PLANE, Shape.CONTROL_PLANE) if name == PLANE else (Role.WORKER, Shape.DEPLOYMENT)
        pool = Pool(name=name, role=role, object=name, version=version(at), assessment=Assessment.COMPLETED, total=1)
        snapshot.pools.append(pool)
        groups.append(Group(name=name, shape=shape, spec_version=version(at), target=Target("g/v", "K", "ks", name)))
    snapshot.keep(Facts(cluster=Pausable(), groups=groups, topology=topology))
    via = [version(each) for each in range(plane + 1, target)]
    return make_plan(snapshot, PlanRequest(target_version=version(target), via=via))


def outline(plan):
    return " ".join(f"{step.pool or 'cp'}:{minor(step.to_version)}" for step in plan.steps if step.to_version)


def within_skew(plane, workers):
    return all(0 <= plane - each <= (3 if each >= 25 else 2) for each in workers)


def fewest_rollouts(plane, workers, target):
    """Dijkstra over every state that the policy allows, where a group may roll to any newer minor."""
    queue, seen = [(0, plane, tuple(workers))], set()
    while True:
        cost, plane, workers = heapq.heappop(queue)
        if (plane, workers) in seen or plane > target or not within_skew(plane, workers):
            continue
        if {plane, *workers} == {target}:
            return cost
        seen.add((plane, workers))
        heapq.heappush(queue, (cost, plane + 1, workers))
        for index, at in enumerate(workers):
            for to in range(at + 1, plane + 1):
                heapq.heappush(queue, (cost + 1, plane, (*workers[:index], to, *workers[index + 1 :])))


def walk(plan, plane, workers):
    """Every state on the way must be within the policy. Gives the last."""
    workers = dict(workers)
    for step in plan.steps:
        for hop in map(minor, (*step.params.get("through", ()), step.to_version)):
            if step.pool:
                assert hop > workers[step.pool]
                workers[step.pool] = hop
            else:
                assert hop == plane + 1
                plane = hop
            assert within_skew(plane, workers.values())
    return {plane, *workers.values()}


@settings(max_examples=200)
@given(st.integers(21, 34), st.lists(st.integers(-1, 4), max_size=3), st.integers(1, 8))
def test_no_plan_breaks_skew_or_rolls_more_than_a_search_finds(plane, lags, distance):
    workers, target = {f"w{index}": plane - lag for index, lag in enumerate(lags)}, plane + distance
    if not within_skew(plane, workers.values()):
        with pytest.raises(BadInput, match="outside the skew policy"):
            plan_from(plane, workers, target)
        return
    plan = plan_from(plane, workers, target)
    assert walk(plan, plane, workers) == {target}
    assert sum(step.kind == "pool" for step in plan.steps) == fewest_rollouts(plane, workers.values(), target)


@given(st.integers(23, 34), st.integers(0, 2), st.integers(1, 8))
def test_chains_keep_to_skew_with_as_few_rollouts(plane, groups, distance):
    workers, target = {f"w{index}": plane for index in range(groups)}, plane + distance
    listed = [version(each) for each in range(20, 45)]
    plan = plan_from(
        plane, workers, target, TopologyFacts(version=version(plane), class_name="c", class_versions=listed)
    )
    assert walk(plan, plane, workers) == {target}
    assert sum(step.kind == "pool" for step in plan.steps) == fewest_rollouts(plane, workers.values(), target)


@pytest.mark.parametrize(
    ("plane", "workers", "target", "steps"),
    [
        (33, {"a": 33}, 35, "cp:34 cp:35 a:35"),
        (31, {"a": 31}, 36, "cp:32 cp:33 cp:34 a:34 cp:35 cp:36 a:36"),
        (33, {"a": 33, "b": 30}, 35, "b:33 cp:34 cp:35 a:35 b:35"),
        (24, {"a": 24}, 28, "cp:25 cp:26 a:26 cp:27 cp:28 a:28"),
        (35, {"a": 35, "b": 33}, 35, "b:35"),
    ],
)
def test_known_routes(plane, workers, target, steps):
    assert outline(plan_from(plane, workers, target)) == steps


@pytest.mark.parametrize(
    ("ours", "theirs", "order"),
    [
        ("v1.36.3-eks-cb19647", "v1.36.3", 0),
        ("1.36", "v1.36.3", 0),
        ("v1.34.2+k0s", "v1.34.2+k0s.0", 0),
        ("v1.35.5+rke2r2", "v1.35.5+rke2r10", -1),
        ("v1.35.0-rc.1", "v1.35.0", -1),
        ("v1.10.0", "v1.9.9", 1),
        ("latest", "v1.9.9", None),
    ],
)
def test_versions_are_compared_by_what_both_state(ours, theirs, order):
    assert compare(ours, theirs) == order


def test_the_plan_says_what_it_saves(bench):
    assert "saves 1 node replacement: it takes 7 and not 8" in bench().plan().notes[0]


def test_bad_requests_are_refused_with_the_reason(bench):
    b = bench()
    b.cluster.add_template("new")
    snapshot = b.observe()
    for request, reason in [
        ({"target_version": "v1.32.9"}, "cannot be downgraded"),
        ({"target_version": "v1.61.0"}, "skips 1.34"),
        ({"target_version": "v2.0.0"}, "one minor at a time"),
        ({"target_version": START}, "already runs"),
        ({"target_version": "latest"}, "is not a version"),
        ({"target_version": TARGET, "via": ["1.34"]}, "names no patch release"),
        ({"target_version": VIA, "via": [TARGET]}, "oldest first"),
        ({"target_version": VIA, "via": ["v1.32.0"]}, "older than the control plane"),
        ({"target_version": VIA, "pool_order": ["gpu"]}, "no worker pool named 'gpu'"),
        ({"release_pool": "prod-md-0"}, "no paused pool"),
        ({"options": {"templates": {VIA: "nwe"}}}, "no LabMachineTemplate 'nwe'.*new, prod-image"),
        ({"options": {"templates": {VIA: ""}}}, "no LabMachineTemplate ''"),
        ({"options": {"templates": {TARGET: "new"}}}, f"No step to {TARGET}"),
        ({"options": {"templates": {VIA: {"gpu": "new"}}}}, "'gpu' takes no template"),
        ({"options": {"templates": ["new"]}}, "malformed"),
        ({"options": {"templates": {VIA: "new"}}, "mode": Mode.GATE}, "Git sets templates"),
        ({"options": {"variables": {VIA: {"image": "x"}}}}, "Only a cluster with a ClusterClass"),
    ]:
        with pytest.raises(BadInput, match=reason):
            make_plan(snapshot, PlanRequest(**{"target_version": VIA} | request))


def test_rke2_needs_its_release_and_rolls_for_a_new_one(bench):
    b = bench(provider="rke2", version=f"{START}+rke2r1")
    with pytest.raises(BadInput, match=r"such as v1.34.2\+rke2r1"):
        b.plan(VIA, [])
    plan = b.plan("1.33.4+rke2r2", [])
    assert [step.to_version for step in plan.steps] == [f"{START}+rke2r2"] * 2
    assert not any("cannot scale" in note for note in plan.notes)


def test_the_first_step_in_gate_mode_names_only_what_it_pauses(bench):
    b = bench()
    assert b.plan(VIA, [], mode=Mode.GATE).steps[0].title.startswith("Pause the control plane and the workers,")
    b.cluster.set_version(PLANE, VIA)
    b.tick_until(lambda: set(b.cluster.kubelets(PLANE)) == {VIA})
    plan = b.plan(VIA, [], mode=Mode.GATE)
    assert plan.steps[0].title.startswith("Pause the workers,")
    assert [write.target.kind for write in b.actions(plan).start] == ["MachineDeployment"]


def test_a_hop_under_way_is_adopted_or_replaced_by_a_later_patch(bench):
    b = bench()
    b.cluster.set_version(PLANE, VIA)
    b.tick_until(lambda: VIA in b.cluster.kubelets(PLANE))
    plan = b.plan(TARGET, [])
    assert outline(plan) == "cp:34 cp:35 prod-md-0:35"
    assert b.actions(plan).under_way

    newer = b.plan("v1.34.5", [])
    assert [step.to_version for step in newer.steps] == ["v1.34.5"] * 2
    assert b.blockers(newer) == {}
    with pytest.raises(BadInput, match="would be a downgrade"):
        b.plan("v1.34.1", [])


def test_an_owner_makes_gate_mode_the_default(bench):
    b = bench(flux=True)
    assert b.observe().owner == "Flux HelmRelease sylva-system/cluster"
    assert [step.kind for step in b.plan().steps] == ["prepare", "control_plane", "control_plane", "pool"]
    driven = b.plan(mode=Mode.DRIVE)
    assert b.gates(driven)["declared-version"].result == "warn"


def test_a_class_without_chains_says_that_workers_cannot_skip(bench):
    plan = bench(topology=True).plan()
    assert outline(plan) == "cp:34 prod-md-0:34 cp:35 prod-md-0:35"
    assert any("Workers cannot skip a hop" in note for note in plan.notes)


def test_a_chain_is_one_step_through_the_classs_versions(bench):
    b = bench(topology=True, class_versions=[START, "v1.34.1", VIA, TARGET])
    chain, _ = b.plan(via=[]).steps
    assert chain.params["through"] == [VIA]
    assert "one approval covers every hop" in chain.irreversible
    assert outline(b.plan(via=["v1.34.1"])) == "cp:34 prod-md-0:34 cp:35 prod-md-0:35"
    with pytest.raises(BadInput, match=r"does not list v1\.35\.2"):
        b.plan("v1.35.2")


def test_a_topologys_lagging_workers_catch_up_before_it_takes_a_new_version(bench):
    b = bench(topology=True, control_plane=1, workers=[Workers()])
    b.start(b.plan(VIA, []))
    b.lab.settle()
    assert outline(b.plan(TARGET, [])) == "prod-md-0:34 cp:35 prod-md-0:35"


def test_workers_that_catch_up_with_a_hosted_control_plane_need_a_whole_version(bench):
    b = bench(provider="eks", workers=[Workers(version="v1.30.1")])
    with pytest.raises(BadInput, match=r"catch up with 1\.33"):
        b.plan(VIA, [])
    assert [step.to_version for step in b.plan(VIA, [START]).steps] == [START, VIA, VIA]
