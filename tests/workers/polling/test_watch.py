"""What a watcher may and may not decide. The test calls each read itself."""

import threading

import pytest

from dashboard.clusters import clients
from dashboard.db import clock
from dashboard.models import Cluster, Connection
from tests.support.openshift import paused
from upgate.errors import UpgateError
from upgate.kube import watched
from upgate.kube.core import NODES
from upgate.kube.watched import ReadMode
from upgate.lab.kinds import NODE
from upgate.lab.openshift import SimulatedOpenShift, names
from upgate.lab.standin import Fault
from upgate.lab.waiting import wait_until
from workers.polling.watch import Watcher
from workers.writing.send import send_writes


@pytest.fixture
def watch(product, monkeypatch):
    monkeypatch.setattr(watched, "TRUSTED_SECONDS", 600)
    watchers = []

    def begin():
        product.worker.close()
        watchers.append(Watcher(Connection.objects.get(guest_of=None)))
        watchers[0].read(ReadMode.DIRECT)
        return watchers[0]

    yield begin
    watchers[0].watches.close()


@pytest.fixture
def approved(product, standin):
    """A pool of two whose step is running, though its controller has yet to choose a node."""
    cluster = SimulatedOpenShift(standin.api, masters=1, pools={"worker": 2}, config_nodes=None).install()
    product.connect("prod", standin.kubeconfig())
    pause, pool = product.plan("prod")["steps"]
    product.approve(pause)
    product.run_to(pause, "done", cluster)
    cluster.apply_machine_config()
    cluster.settle()
    product.run_to(pool, "ready", cluster)
    product.approve(pool)
    product.work()
    assert not paused(cluster)
    return cluster, pool


def silence(standin, resource):
    fault = standin.inject(Fault(hang=True, verbs=["watch"], resource=resource))
    wait_until(lambda: fault.hits)


def node(product, name):
    pools = product.cluster("prod")["snapshot"]["pools"]
    return next(each for pool in pools for each in pool["nodes"] if each["name"] == name)


def lists(standin):
    return sum(each.target.verb == "list" for each in list(standin.requests))


def test_progress_comes_from_watches_and_makes_the_evidence_no_younger(product, standin, approved, watch):
    cluster, _ = approved
    cluster.tick()
    watcher = watch()
    listed_by, listed = clock.now(), lists(standin)
    cluster.api.merge_patch(NODE, "worker-0", {"spec": {"unschedulable": True}})
    assert watcher.watches.changed.wait(30)
    watcher.read(ReadMode.CACHED)
    assert node(product, "worker-0")["cordoned"]
    assert lists(standin) == listed
    assert Cluster.objects.get().observed_at < listed_by


def test_a_guest_is_watched_with_its_host_until_it_is_unlinked(product, hosted, guest, watch):
    hosted()
    watcher = watch()
    listed_by, listed, name = clock.now(), lists(guest), guest.api.list(NODE)[0]["metadata"]["name"]

    def cordoned():
        watcher.read(ReadMode.CACHED)
        pools = product.cluster("hosted")["snapshot"]["pools"]
        return [each["name"] for pool in pools for each in pool["nodes"] if each["cordoned"]]

    guest.api.merge_patch(NODE, name, {"spec": {"unschedulable": True}})
    assert watcher.watches.changed.wait(30)
    assert wait_until(cordoned) == [name]
    assert lists(guest) == listed
    assert Cluster.objects.get(name="hosted").observed_at < listed_by

    def watches():
        return sum(each.name == "watch-nodes" for each in threading.enumerate())

    before = watches()
    product.api.patch(f"clusters/{product.cluster('hosted')['id']}/", {"guest_connection": None})
    watcher.read(ReadMode.RESYNC)
    wait_until(lambda: watches() < before)


def test_a_lagging_watch_of_nodes_cannot_make_a_step_held(product, standin, approved, watch):
    cluster, step = approved
    product.hold(step)
    send_writes(step["cluster"])
    watcher = watch()
    assert product.state(step) == "holding"
    silence(standin, "nodes")

    # The controller had chosen a node before it saw the pause.
    chosen = names.as_annotations({"desiredConfig": cluster.pool("worker")["spec"]["configuration"]["name"]})
    cluster.api.merge_patch(NODE, "worker-0", {"metadata": {"annotations": chosen}})
    pool = cluster.pool("worker")
    cluster.api.set_status(pool, pool["status"] | {"observedGeneration": pool["metadata"]["generation"]})
    assert watcher.watches.changed.wait(30)
    watcher.read(ReadMode.CACHED)
    assert product.state(step) == "holding"
    assert product.step(step)["in_flight"] == ["Node/worker-0"]

    cluster.settle()
    watcher.read(ReadMode.RESYNC)
    assert product.state(step) == "held"


def test_a_lagging_watch_of_pools_cannot_make_a_step_done(product, standin, approved, watch):
    cluster, step = approved
    watcher = watch()
    for resource in ("machineconfigpools", "machineconfigs"):
        silence(standin, resource)
    cluster.settle()
    cluster.apply_machine_config("99-more")
    cluster.tick()  # The pool now has another config, which the watches do not know.
    assert not cluster.in_flight()

    def nodes_have_arrived():
        return watcher.watches.source(ReadMode.CACHED).read(NODES) == clients.source(watcher.connection).read(NODES)

    wait_until(nodes_have_arrived)
    watcher.read(ReadMode.CACHED)
    assert node(product, "worker-1")["phase"] == "pending"
    assert product.state(step) == "holding"  # For the config that nobody approved.


def test_a_server_that_fails_behind_quiet_watches_turns_the_gates_unknown(product, standin, approved, watch):
    _, step = approved
    watcher = watch()
    standin.inject(Fault(status=401, verbs=["get", "list"]))
    with pytest.raises(UpgateError, match="expired"):
        watcher.read(ReadMode.RESYNC)
    assert {gate["result"] for gate in product.step(step)["gates"]} == {"unknown"}
