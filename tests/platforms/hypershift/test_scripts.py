from datetime import UTC, datetime, timedelta

import pytest

from tests.support.hypershift import paused_until
from upgate.kube import writes
from upgate.lab.hypershift import Faults, PoolSpec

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
