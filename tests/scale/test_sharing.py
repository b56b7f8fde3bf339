"""How workers share connections."""

import threading
from datetime import timedelta

import pytest

from dashboard import clock, jobs
from dashboard.models import Cluster, Connection
from upgate.lab.kinds import NODE
from upgate.lab.nodes import build_node
from upgate.lab.standin import Fault
from upgate.lab.waiting import wait_until
from workers import poll, watch
from workers.lease import Lease
from workers.sweep import sweep


@pytest.fixture
def connect(product, standin):
    def add(name):
        server = standin.add_cluster(name)
        server.api.create(build_node("a", "v1.34.0"))
        servers.append(server)
        return server, product.connect(name, server.kubeconfig())["id"]

    servers = []
    yield add
    watch.wind_down()
    for server in servers:
        server.clear_faults()
    wait_until(lambda: not any(each.name.startswith(("poll", "watch-")) for each in threading.enumerate()))


def view(seconds=600):
    Connection.objects.update(viewed_until=clock.now() + timedelta(seconds=seconds), next_poll_at=clock.now())


def swept(monkeypatch):
    hints = []
    monkeypatch.setattr(jobs, "detour", hints.append)
    sweep()
    return [arguments[0] for task, arguments in hints if task == "poll"]


def test_hanging_clusters_do_not_delay_a_healthy_one_on_the_same_thread(connect, settings, monkeypatch):
    settings.CLUSTER_TIMEOUT_SECONDS = 600
    monkeypatch.setattr(poll, "PATIENCE_SECONDS", 0.01)
    hanging, (_, healthy) = [connect(f"hanging-{number}") for number in range(4)], connect("healthy")
    faults = [server.inject(Fault(hang=True)) for server, _ in hanging]
    began = clock.now()
    Connection.objects.update(next_poll_at=began)
    for connection_id in [*(each for _, each in hanging), healthy]:
        poll.attend(connection_id)
    wait_until(lambda: all(fault.hits for fault in faults) and Cluster.objects.get(name="healthy").observed_at > began)
    assert Connection.objects.filter(name__startswith="hanging", polling_until__isnull=False).count() == 4


def test_a_dead_workers_connection_is_picked_up(connect, monkeypatch):
    _, connection_id = connect("prod")
    Connection.objects.update(next_poll_at=clock.now())
    dead, before = Lease.take(connection_id), Cluster.objects.get().observed_at
    poll.poll(connection_id)
    assert (swept(monkeypatch), Cluster.objects.get().observed_at) == ([], before)

    assert dead.renew(-1)
    assert swept(monkeypatch) == [connection_id]
    heir = Lease.take(connection_id)
    assert not dead.renew(60)
    dead.release(0)
    assert heir.renew(60)


def test_a_viewed_cluster_is_watched_until_its_viewer_leaves(connect, product, monkeypatch):
    monkeypatch.setattr(watch, "ROUND_SECONDS", 0.5)
    server, connection_id = connect("prod")
    view()
    poll.attend(connection_id)
    wait_until(lambda: any(each.target.verb == "watch" for each in list(server.requests)))
    server.api.create(build_node("b", "v1.34.0"))
    server.api.delete(NODE, "a")
    server.api.create(build_node("c", "v1.34.0"))
    wait_until(lambda: Cluster.objects.get().nodes == 2)
    assert Lease.take(connection_id) is None
    view(-1)
    wait_until(lambda: Connection.objects.get().polling_until is None)


def test_a_worker_with_no_room_polls_instead(connect, settings):
    settings.WATCHED_CONNECTIONS = 0
    server, connection_id = connect("prod")
    view()
    began = clock.now()
    poll.attend(connection_id)
    wait_until(lambda: Connection.objects.get().polling_until is None)
    assert Cluster.objects.get().observed_at > began
    assert not any(each.target.verb == "watch" for each in server.requests)


def test_a_poll_waits_as_long_as_the_server_asks(connect):
    server, connection_id = connect("prod")
    server.inject(Fault(status=429, retry_after=100))
    began = clock.now()
    poll.poll(connection_id)
    assert Connection.objects.get().next_poll_at >= began + timedelta(seconds=100)
