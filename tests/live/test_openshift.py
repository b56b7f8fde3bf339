"""The live suite's reading of OpenShift must see what it is there to catch."""

import gzip
import json
from dataclasses import replace

import pytest

from tests.live.access import Access, Refusal
from tests.live.judge import Judge, Rule
from tests.live.openshift import CLUSTER_VERSION, POOL, OpenShift
from tests.live.platform import Settings
from tests.live.watch import Moment, Watch
from upgate.lab.kinds import NODE
from upgate.lab.openshift import SimulatedOpenShift
from upgate.lab.runner import tick_until

PREFIX = "machineconfiguration.openshift.io/"
TARGET = "4.18.11"
CONTROL_PLANE = {"title": "Control plane", "kind": "control_plane", "pool": None, "to_version": TARGET}
WORKERS = {"title": "Workers", "kind": "pool", "pool": "worker", "to_version": TARGET}


@pytest.fixture
def cluster(standin):
    return SimulatedOpenShift(standin.api, masters=1, pools={"worker": 3}).install()


@pytest.fixture
def connect(standin, cluster):
    return lambda **settings: OpenShift(Access(standin.kubeconfig()), Settings(**{"to": TARGET, **settings}))


@pytest.fixture
def platform(connect):
    return connect()


@pytest.fixture
def recordings(reference_data):
    if not (folder := reference_data.parent / "recordings" / "openshift").is_dir():
        pytest.skip("There are no recordings beside the reference data")
    return folder


def now(platform):
    return Watch(platform).now()


def node(cordoned=False, boot="1", **notes):
    at_rest = {
        "currentConfig": "rendered-gpu-a-0a",
        "desiredConfig": "rendered-gpu-a-0a",
        "state": "Done",
        "desiredDrain": "uncordon-rendered-gpu-a-0a",
        "lastAppliedDrain": "uncordon-rendered-gpu-a-0a",
    }
    annotations = {PREFIX + key: value for key, value in (at_rest | notes).items()}
    return NODE.new(
        "n", annotations=annotations, spec={"unschedulable": cordoned}, status={"nodeInfo": {"bootID": boot}}
    )


@pytest.mark.parametrize(
    ("after", "what"),
    [
        (node(desiredConfig="rendered-gpu-a-0b"), "was picked for rendered-gpu-a-0b"),
        (node(desiredImage="os@sha256:1"), "was picked for os@sha256:1"),
        (node(desiredDrain="drain-rendered-gpu-a-0a"), "was told to drain"),
        (node(cordoned=True), "was cordoned"),
        (node(**{"post-config-action": "Rebooting"}), "began to reboot"),
        (node(boot="2"), "has rebooted"),
    ],
)
def test_each_start_of_work_on_a_node_is_a_move(platform, after, what):
    assert list(platform.moves("Node", node(), after)) == [("gpu-a", f"Node n {what}", "")]


def test_the_end_of_work_on_a_node_is_no_move(platform):
    working = node(cordoned=True, state="Working", currentConfig="rendered-gpu-a-09", desiredDrain="drain-x")

    assert not list(platform.moves("Node", working, node()))


@pytest.mark.parametrize(
    ("busy", "work"),
    [
        (node(desiredConfig="rendered-gpu-a-0b"), "is on its way to rendered-gpu-a-0b"),
        (node(currentImage="os@sha256:1"), "is on its way to the base image"),
        (node(state="Working"), "is in the state Working"),
        (node(desiredDrain="drain-rendered-gpu-a-0a"), "waits for drain-rendered-gpu-a-0a"),
        (node(cordoned=True), "is cordoned"),
    ],
)
def test_a_node_is_in_flight_whichever_field_shows_it(platform, busy, work):
    moment = now(platform)
    unmanaged = NODE.new("windows", spec={}, status={})
    moment = replace(moment, objects={**moment.objects, "Node": [node(), unmanaged, busy]})

    assert list(platform.in_flight(moment)) == [f"Node n {work}."]


def test_a_request_is_in_flight_before_it_is_accepted(cluster, platform):
    assert not list(platform.in_flight(now(platform)))

    cluster.request_update(TARGET)

    assert list(platform.in_flight(now(platform))) == [f"ClusterVersion asks for {TARGET}."]


def test_workers_that_roll_with_the_control_plane_break_its_approval_and_a_hold(cluster, platform):
    judge = Judge(platform)
    with Watch(platform) as watch:
        judge.permit(CONTROL_PLANE, watch.now())
        judge.standstill(Rule.HELD, "a hold", watch.now())
        cluster.request_update(TARGET)
        cluster.settle()
        watch.catch_up()

    breaches = judge.breaches(watch.moves)
    unapproved = [each.detail for each in breaches if each.rule is Rule.APPROVAL]
    assert {detail.split()[1] for detail in unapproved} == {"worker-0", "worker-1", "worker-2"}
    assert any(f"ClusterVersion accepted {TARGET}" in each.detail for each in breaches if each.rule is Rule.HELD)


def test_an_approval_covers_no_later_release(cluster, platform):
    judge = Judge(platform)
    with Watch(platform) as watch:
        judge.permit(CONTROL_PLANE, watch.now())
        judge.permit(WORKERS, watch.now())
        cluster.request_update("4.18.12")
        cluster.settle()
        watch.catch_up()

    assert {move.pool for move in watch.moves} == {"master", "worker"}
    assert [each.detail for each in judge.breaches(watch.moves)] == list(map(str, watch.moves))


def test_a_step_is_unfinished_until_its_own_nodes_have_arrived(cluster, platform):
    cluster.pause("worker")
    cluster.request_update(TARGET)
    tick_until(cluster.in_flight, cluster)
    assert f"ClusterVersion has completed 4.18.10, and not {TARGET}." in platform.unfinished(
        CONTROL_PLANE, now(platform)
    )

    cluster.settle()
    moment = now(platform)
    assert not list(platform.unfinished(CONTROL_PLANE, moment))
    assert f"Node worker-2 runs 4.18.10, and not {TARGET}." in platform.unfinished(WORKERS, moment)
    assert platform.next_plan(moment) == {"target_version": TARGET, "via": []}
    assert list(platform.pauses(moment)) == ["MachineConfigPool worker has spec.paused."]

    platform.api.merge_patch(POOL, "worker", {"spec": {"paused": False}})
    cluster.settle()
    moment = now(platform)
    assert not [*platform.unfinished(WORKERS, moment), *platform.pauses(moment), *platform.in_flight(moment)]
    assert platform.next_plan(moment) is None


@pytest.mark.parametrize(("max_unavailable", "holds"), [(1, 3), (2, 2), ("10%", 3), ("100%", 1)])
def test_one_hold_fits_each_time_that_the_controller_picks_nodes(platform, max_unavailable, holds):
    platform.api.merge_patch(POOL, "worker", {"spec": {"maxUnavailable": max_unavailable}})

    assert platform.size(WORKERS, now(platform)) == holds


def test_the_target_is_the_newest_offer_unless_one_is_given(connect):
    assert connect(to="").target == "4.19.6"


@pytest.mark.parametrize(
    ("settings", "option"),
    [({"adopt": True, "via": ("4.19.6",)}, "--via"), ({"mode": "gate", "eager_owner": True}, "--eager-owner")],
)
def test_it_refuses_what_cannot_be_tried_on_openshift(connect, settings, option):
    with pytest.raises(Refusal, match=f"Leave out {option}"):
        connect(**settings)


@pytest.mark.parametrize(
    ("state", "confirmed", "requested"), [("running", True, True), ("running", False, False), ("held", True, False)]
)
def test_git_asks_only_once_the_step_runs_with_its_pauses_confirmed(platform, state, confirmed, requested):
    platform.act_as_owner({"steps": [CONTROL_PLANE | {"state": state, "writes": [{"confirmed": confirmed}]}]})

    assert any(platform.in_flight(now(platform))) is requested


@pytest.mark.parametrize(
    ("name", "busy"),
    [
        ("held-while-retargeted-node-reboots", "worker-0"),
        ("held-while-node-moved-to-open-pool", "infra-0"),
        ("held-while-relabelled-node-reboots", "worker-2"),
    ],
)
def test_it_sees_the_node_in_flight_under_each_recorded_untrue_hold(platform, recordings, name, busy):
    items = json.loads((recordings / "moments" / name / "objects.json").read_text())["items"]
    objects = {kind.name: [each for each in items if each["kind"] == kind.name] for kind in (CLUSTER_VERSION, NODE)}

    assert any(work.startswith(f"Node {busy} ") for work in platform.in_flight(Moment(objects, {})))


def test_it_sees_each_node_of_a_recorded_upgrade_move_once_and_in_order(platform, recordings):
    known, moves = {}, []
    with gzip.open(recordings / "recordings" / "upgrade.jsonl.gz") as lines:
        for after in (json.loads(line)["object"] for line in lines):
            key = after["kind"], after["metadata"]["name"]
            moves += platform.moves(after["kind"], known.get(key), after)
            known[key] = after

    assert [what for _, what, _ in moves[:2]] == [
        "ClusterVersion was asked for 4.21.2",
        "ClusterVersion accepted 4.21.2",
    ]
    assert [pool for pool, what, _ in moves if "was cordoned" in what] == 3 * ["master"] + 3 * ["worker"] + 2 * [
        "infra"
    ]
