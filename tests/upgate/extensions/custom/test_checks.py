from datetime import UTC, datetime

import pytest

from tests.support.health import Poller, Web
from upgate.engine.drivers import run_gates
from upgate.lab.kinds import DEPLOYMENT
from upgate.lab.nodes import build_node
from upgate.lab.objects import condition
from upgate.lab.standin import Fault
from upgate.plugins.step import StepContext
from upgate.policy.layers import parse
from upgate.snapshots import diff


@pytest.fixture
def run(standin):
    standin.api.apply(build_node("w-0", "v1.34.3"))

    def run(prometheus=None, **check):
        poller = Poller(standin).plan_to("v1.35.0")
        poller.policy = parse({"checks": {"shop": check}, "prometheus": prometheus and {"url": prometheus}})
        return poller.gate("check-shop")

    return run


TWO_SERIES = 'label_replace(vector(0.5), "app", "a", "", "") or label_replace(vector(3), "app", "b", "", "")'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "bounds", "result", "said"),
    [
        ("vector(0.01)", {"max": 0.01}, "pass", "is 0.01: at most 0.01"),
        ("vector(0.02)", {"max": 0.01}, "fail", "must be at most 0.01, and is 0.02"),
        ("2 + 2", {"min": 5}, "fail", "must be at least 5, and is 4"),
        (TWO_SERIES, {"min": 0, "max": 1}, "fail", "is 3 for {app=b}"),
        (TWO_SERIES, {"max": 3}, "pass", "2 series"),
        ("no_such_metric", {"max": 1}, "unknown", "empty result"),
        ("vector(0) / 0", {"max": 1}, "unknown", "is NaN"),
        ("vector(1) / 0", {"min": 1}, "unknown", "is inf"),
        ("vector(1) / 0", {"max": 1}, "fail", "is inf"),
        ("sum(rate(", {"max": 1}, "unknown", "parse error"),
        ("ALERTS[5m]", {"max": 1}, "unknown", "gives a matrix"),
        ('"1"', {"max": 1}, "unknown", "gives a string"),
    ],
)
def test_promql_against_a_real_prometheus(run, prometheus, query, bounds, result, said):
    gate = run(prometheus, type="promql", query=query, **bounds)
    assert gate.result == result
    assert said in gate.message


@pytest.mark.slow
def test_a_live_value_stays_out_of_history_and_of_the_evidence(standin, run, prometheus):
    checks = {"clock": {"type": "promql", "query": "vector(time() % 1000)", "max": -1}}
    poller = Poller(standin, checks=checks, prometheus={"url": prometheus}).plan_to("v1.35.0")
    first, before = poller.gate("check-clock"), diff.split(poller.snapshot)
    second = poller.gate("check-clock")
    assert first.message != second.message
    assert (first.subjects, before) == (second.subjects, diff.split(poller.snapshot))


def test_promql_with_no_prometheus_is_unknown(run):
    assert run(type="promql", query="up", min=1).result == "unknown"


def test_a_slow_query_is_unknown_and_is_not_waited_for_twice_in_a_row(run, web):
    web.replies["/api/v1/query"] = lambda handler: web.closing.wait()
    for _ in range(2):
        assert "no full answer" in run(web.url, type="promql", query="up", min=1, timeout_seconds=0.3).message
    assert sum(path.startswith("/api/v1/query") for path, _ in web.requests) <= 1


@pytest.mark.parametrize(
    ("reply", "wanted", "result", "said"),
    [
        ((200, b"all ok"), {"contains": "ok"}, "pass", "answered 200"),
        ((204, b""), {"status": 204}, "pass", "answered 204"),
        ((503, b"private"), {}, "fail", "answered 503, not 200"),
        ((200, b"private"), {"contains": "ok"}, "fail", "does not contain 'ok'"),
        ((302, b"", [("Location", "/health")]), {}, "fail", "answered 302"),
        (lambda handler: handler.answer(200, b"private" * 2**18), {}, "unknown", "over 1 MiB"),
    ],
)
def test_http(run, web, reply, wanted, result, said):
    web.replies["/health"] = reply
    gate = run(type="http", url=f"{web.url}/health?probe=private", **wanted)
    assert (gate.result, len(web.requests)) == (result, 1)
    assert said in gate.message
    assert "private" not in gate.message


def test_a_server_that_has_gone_is_unknown(run):
    with Web() as web:
        pass
    assert "is unreachable" in run(type="http", url=web.url).message


@pytest.fixture
def deployments(standin):
    for name, available in [("up", True), ("down", False), ("unsure", None), ("edited", True)]:
        status = {"observedGeneration": 1, "readyReplicas": 2, "conditions": [condition("Available", available)]}
        labels = {"app.kubernetes.io/name": name}
        standin.api.apply(DEPLOYMENT.new(name, "default", labels=labels, spec={"paused": False}, status=status))
    standin.api.merge_patch(DEPLOYMENT, "edited", {"spec": {"replicas": 3}}, "default")


@pytest.mark.parametrize(
    ("check", "result"),
    [
        ({"name": "up", "condition": "Available"}, "pass"),
        ({"name": "down", "condition": "Available"}, "fail"),
        ({"name": "down", "condition": "Available", "equals": False}, "pass"),
        ({"name": "unsure", "condition": "Available"}, "unknown"),
        ({"name": "edited", "condition": "Available"}, "unknown"),
        ({"name": "up", "condition": "Absent", "equals": False}, "unknown"),
        ({"name": "gone", "condition": "Available"}, "unknown"),
        ({"condition": "Available"}, "fail"),
        ({"labels": {"app.kubernetes.io/name": "up"}, "condition": "Available"}, "pass"),
        ({"name": "up", "field": "status.readyReplicas", "equals": 2}, "pass"),
        ({"name": "edited", "field": "status.readyReplicas", "equals": 2}, "unknown"),
        ({"field": "spec.paused", "equals": "false"}, "pass"),
        ({"name": "up", "field": "metadata.labels[app.kubernetes.io/name]", "equals": "up"}, "pass"),
        ({"name": "up", "field": "status.conditions[0].type", "equals": "Ready"}, "fail"),
        ({"field": "status", "equals": 2}, "unknown"),
        ({"kind": "Widget", "condition": "Ready"}, "unknown"),
    ],
)
def test_objects(run, deployments, check, result):
    assert (
        run(**{"type": "object", "group": "apps", "kind": "Deployment", "namespace": "default"} | check).result
        == result
    )


@pytest.mark.parametrize(("fault", "said"), [({"status": 403}, "403"), ({"hang": True}, "no full answer")])
def test_objects_that_cannot_be_read_are_unknown(standin, run, fault, said):
    standin.inject(Fault(resource="deployments", **fault))
    gate = run(type="object", group="apps", kind="Deployment", condition="Available", timeout_seconds=0.5)
    assert gate.result == "unknown"
    assert said in gate.message


def test_a_result_does_not_outlive_its_check(standin, run, web):
    web.replies["/"] = 200, b""
    poller = Poller(standin, checks={"shop": {"type": "http", "url": web.url}}).plan_to("v1.35.0")
    assert poller.gate("check-shop").result == "pass"
    changed = parse({"checks": {"shop": {"type": "http", "url": web.url, "status": 204}}})
    context = StepContext(snapshot=poller.snapshot, plan=poller.plan, position=0, now=datetime.now(UTC), policy=changed)
    assert [gate.result for gate in run_gates(context) if gate.name == "check-shop"] == ["unknown"]
