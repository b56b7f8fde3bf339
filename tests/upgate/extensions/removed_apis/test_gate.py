from datetime import UTC, datetime, timedelta

import pytest

from tests.support.health import REQUEST_COUNT, Poller, add_request_count
from tests.support.programs.apiserver import RealApiServer
from upgate.lab.nodes import build_node
from upgate.platforms.ocp.releases import kubernetes_release
from upgate.snapshots.model import Reused

NOW = datetime(2026, 3, 2, 1, 30, tzinfo=UTC)
FLOWS = "flowschemas.v1beta3.flowcontrol.apiserver.k8s.io"
CALLER = "system:serviceaccount:shop:tuner"


def poller_for(standin, target="4.19.1", via=(), **rules):
    poller = Poller(standin, removed_apis=rules)
    poller.now = NOW
    return poller.plan_to(target, via=list(via))


def reads(standin):
    return sum(each.target.plural == REQUEST_COUNT.plural for each in standin.requests)


@pytest.mark.parametrize(
    ("version", "release"), [("4.16.2", (1, 29)), ("4.9.0", (1, 22)), ("5.0.1", (1, 36)), ("v1.32.1+rke2r1", (1, 32))]
)
def test_the_kubernetes_release_of_a_version(version, release):
    assert kubernetes_release(version) == release


def test_a_caller_is_named_with_when_it_was_last_seen(standin, openshift):
    add_request_count(
        standin.api, FLOWS, "1.32", (CALLER, NOW - timedelta(hours=9)), (CALLER, NOW - timedelta(hours=3))
    )
    gate = poller_for(standin).gate("removed-apis")
    assert (gate.result, gate.objects) == ("fail", [f"API/{FLOWS}"])
    assert f"by {CALLER} (agent/1.0), last seen in the hour from 2026-03-01 22:00 UTC" in gate.message


@pytest.mark.parametrize(
    ("removed_in", "user", "rules"),
    [
        ("1.33", CALLER, {}),
        ("1.100", CALLER, {}),
        ("1.9", CALLER, {}),
        ("", CALLER, {}),
        ("1.32", "system:kube-controller-manager", {}),
        ("1.32", CALLER, {"ignore_users": ["system:serviceaccount:shop:*"]}),
    ],
)
def test_calls_that_do_not_matter(standin, openshift, removed_in, user, rules):
    add_request_count(standin.api, FLOWS, removed_in, (user, NOW))
    gate = poller_for(standin, **rules).gate("removed-apis")
    assert gate.result == "pass"
    assert "was observed since 2026-03-01" in gate.message


def test_requests_beyond_those_of_the_listed_callers_count(standin, openshift):
    add_request_count(standin.api, FLOWS, "1.32", ("system:kube-controller-manager", NOW))
    more = [{"op": "replace", "path": f"/status/last24h/{NOW.hour}/requestCount", "value": 9}]
    standin.api.json_patch(REQUEST_COUNT, FLOWS, more, subresource="status")
    gate = poller_for(standin).gate("removed-apis")
    assert (gate.result, gate.objects, gate.causes) == ("fail", [f"API/{FLOWS}"], [])


def test_each_release_is_judged_at_its_own_step_and_warned_of_before(standin, openshift):
    add_request_count(standin.api, FLOWS, "1.33", (CALLER, NOW))
    poller = poller_for(standin, "4.20.1", ["4.19.1"])
    hops = [position for position, step in enumerate(poller.plan.steps) if step.kind == "control_plane"]
    assert [poller.gate("removed-apis", position).result for position in hops] == ["warn", "fail"]


def test_a_weekly_job_is_remembered_as_a_warning(standin, openshift):
    add_request_count(standin.api, FLOWS, "1.32", (CALLER, NOW))
    poller = poller_for(standin)
    poller.poll()
    add_request_count(standin.api, FLOWS, "1.32")
    poller.now = NOW + timedelta(days=6)
    assert poller.gate("removed-apis").result == "warn"
    poller.now = NOW + timedelta(days=9)
    assert poller.gate("removed-apis").result == "pass"


def test_with_no_new_release_near_they_are_read_hourly_and_never_by_a_one_off_read(standin, openshift):
    add_request_count(standin.api, FLOWS, "1.32", (CALLER, NOW))
    poller = poller_for(standin, "4.18.11")
    assert reads(standin) == 0
    for minutes, expected in [(0, 1), (59, 1), (61, 2)]:
        poller.now = NOW + timedelta(minutes=minutes)
        assert poller.gate("removed-apis") is None
        assert reads(standin) == expected


def test_a_start_sees_a_call_that_was_made_since_the_last_read(standin, openshift):
    add_request_count(standin.api, FLOWS, "1.32")
    poller = poller_for(standin)
    poller.poll()
    add_request_count(standin.api, FLOWS, "1.32", (CALLER, NOW))
    assert (poller.gate("removed-apis").result, poller.snapshot.find(Reused)) == ("pass", Reused())
    poller.starting = True
    assert (poller.gate("removed-apis").result, poller.snapshot.find(Reused)) == ("fail", None)


def test_no_source_warns_and_a_forbidden_one_is_unknown(standin, openshift):
    assert poller_for(standin).gate("removed-apis").causes == ["no-source"]
    add_request_count(standin.api, FLOWS, "1.32")
    standin.forbid(REQUEST_COUNT.plural)
    assert poller_for(standin).gate("removed-apis").result == "unknown"


@pytest.mark.slow
def test_a_real_api_servers_metrics_show_a_call_and_when_it_stops():
    path = "/apis/networking.k8s.io/v1beta1/ipaddresses"  # Removed in 1.37.
    with RealApiServer(flags=["--runtime-config=networking.k8s.io/v1beta1=true"]) as server:
        server.api.apply(build_node("w-0", "v1.34.3"))
        poller = Poller(server).plan_to("v1.37.0")
        poller.now = datetime.now(UTC)

        def a_day_later():
            poller.now += timedelta(hours=25)
            return poller.gate("removed-apis")

        assert a_day_later().result == "pass"
        server.api.request("GET", path)
        gate = a_day_later()
        assert (gate.result, gate.objects) == ("fail", ["API/ipaddresses.v1beta1.networking.k8s.io"])
        assert Poller(server).plan_to("v1.36.0").gate("removed-apis").result == "pass"
        assert a_day_later().result == "warn"
        server.api.request("GET", path)
        assert a_day_later().result == "fail"
