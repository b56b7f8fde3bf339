"""The simulated Cluster API behaves as upstream's does, traps included."""

import re
from collections import Counter
from datetime import timedelta

import pytest

from upgate.lab.clusterapi import Blueprint, Fault, SimulatedClusterApi, Workers
from upgate.lab.demo import clusterapi as demo
from upgate.lab.objects import name_of, utc_now
from upgate.lab.runner import tick_until

START, VIA, TARGET = "v1.33.4", "v1.34.2", "v1.35.1"
PLANE = "control-plane"


def simulate(server, *, lab=None, **blueprint):
    management = SimulatedClusterApi(server.api, [Blueprint(**blueprint)], **lab or {}).install()
    return management, management["prod"]


@pytest.mark.parametrize(("replicas", "surge", "unavailable"), [(3, 1, 0), (3, 0, 1), (6, 1, 3), (6, 3, 1)])
def test_a_rollout_follows_upstreams_trace(standin, reference_data, replicas, surge, unavailable):
    trace = reference_data / f"clusterapi/rollout-traces/replicas{replicas}-surge{surge}-unavailable{unavailable}.txt"
    sizes = list(map(int, re.findall(r"Iteration \d+, Reconcile ms\d: \d+/(\d+)", trace.read_text())))
    expected = list(zip(sizes[::2], sizes[1::2], strict=True))
    assert len(expected) >= 5

    workers = [Workers(replicas=replicas, max_surge=surge, max_unavailable=unavailable)]
    lab, cluster = simulate(standin, lab={"instant": True}, workers=workers)
    cluster.set_template("md-0", cluster.add_template("new"))
    seen = []
    for _ in expected:
        lab.tick()
        sets = standin.api.list(lab.dialect.kind("MachineSet"))
        size = {
            each["spec"]["template"]["spec"]["infrastructureRef"]["name"]: each["spec"]["replicas"] for each in sets
        }
        seen.append((size["prod-image"], size["new"]))
    assert seen == expected


def test_a_control_plane_adds_a_machine_before_it_removes_one(standin):
    lab, cluster = simulate(standin)
    cluster.set_version(PLANE, VIA)
    sizes = set()
    while cluster.get(PLANE)["status"]["version"] != VIA:
        lab.tick()
        sizes.add(len(cluster.machines(PLANE)))
    assert sizes == {3, 4}
    assert cluster.replacements == {(PLANE, VIA): 3}


@pytest.mark.parametrize(("release", "machines"), [((1, 11), 2), ((1, 13), 1), ((1, 14), 2)])
def test_spec_paused_with_a_new_template_scales_unless_it_panics(standin, release, machines):
    lab, cluster = simulate(standin, lab={"release": release})
    cluster.edit("md-0", {"spec": {"paused": True, "replicas": 2, "template": {"spec": {"version": "v1.33.5"}}}})
    lab.settle()
    assert cluster.kubelets("md-0") == [START] * machines


@pytest.mark.parametrize(("provider", "machines"), [("kubeadm", 1), ("rke2", 2)])
def test_only_kubeadm_workers_cannot_scale_while_they_lag(standin, provider, machines):
    lab, cluster = simulate(standin, provider=provider, version=VIA, workers=[Workers(version=START)])
    cluster.edit("md-0", {"spec": {"replicas": 2}})
    lab.settle()
    assert len(cluster.machines("md-0")) == machines


def test_a_health_check_replaces_a_node_that_stays_down(standin):
    lab, cluster = simulate(standin)
    (dead,) = map(name_of, cluster.machines("md-0"))
    cluster.inject(Fault.NODE_NOT_READY, dead)
    lab.settle()
    assert not cluster.replacements
    lab.clock = lambda: utc_now() + timedelta(minutes=6)
    tick_until(lambda: cluster.replacements and not cluster.leaving("md-0"), lab, limit=20)
    assert dead not in map(name_of, cluster.machines("md-0"))


def test_the_sylva_like_owner_rolls_workers_once_by_itself(standin):
    lab, cluster = simulate(standin, lab={"instant": True}, flux=True)
    cluster.merge(VIA, TARGET)
    lab.tick()
    assert cluster.get("md-0")["spec"]["paused"] is True
    lab.settle()
    assert cluster.replacements == Counter({(PLANE, VIA): 3, (PLANE, TARGET): 3, ("md-0", TARGET): 1})

    cluster.set_version(PLANE, "v1.35.9")
    lab.tick()
    assert cluster.get(PLANE)["spec"]["version"] == TARGET


def test_the_demos_colleague_merges_only_once_the_cluster_is_paused(standin):
    ((management, colleague),) = (exhibit.controllers for exhibit in demo.build(standin))
    colleague.tick()
    assert management["edge"].owner.hops == []
    for part in (PLANE, "md-0"):
        management["edge"].annotate(part)
    colleague.tick()
    management.tick()
    assert management["edge"].get(PLANE)["spec"]["version"] == f"{VIA}+rke2r1"
