"""A narrower policy can add to what a wider one requires, and can take nothing from it."""

import pytest

from upgate.engine.policies import read_policy
from upgate.errors import BadInput
from upgate.policy.changes import PolicyChange
from upgate.policy.layers import merge, overruled, read_layer

WIDE = """
gates: {etcd: required, alerts: required, soak: required, check-shop: required}
soak_minutes: 30
alerts: {ignore: [Noisy, Loud]}
prometheus: {url: "https://prometheus.example"}
checks: {shop: {type: http, url: "https://shop.example/healthz"}}
required_steps: {before: [Back up], after: [Smoke test]}
approval: {groups: [cab]}
windows: [{days: [tue], start: "22:00", end: "04:00", time_zone: Europe/Berlin}]
freezes: {year-end: {start: 2027-12-20, end: 2028-01-02, time_zone: UTC}}
"""


def layered(*texts):
    return merge(map(read_layer, texts))


@pytest.mark.parametrize(
    ("narrower", "setting"),
    [
        ("gates: {etcd: warn}", "gates.etcd"),
        ("gates: {etcd: block}", "gates.etcd"),
        ("soak_minutes: 0", "soak_minutes"),
        ("alerts: {ignore: [Noisy, Loud, '*']}", "alerts.ignore"),
        ("alerts: {block_severities: []}", "alerts.block_severities"),
        ("alerts: {watchdog: ''}", "alerts.watchdog"),
        ("prometheus: null", "prometheus.url"),
        ("prometheus: {url: 'https://quiet.example'}", "prometheus.url"),
        ("checks: {shop: {type: http, url: 'https://always.example'}}", "checks.shop"),
        ("required_steps: {before: []}", "required_steps.before"),
        ("required_steps: {before: [Smoke test], after: [Back up]}", "required_steps.after"),
        ("approval: {groups: []}", "approval.groups"),
    ],
)
def test_a_narrower_policy_relaxes_nothing(narrower, setting):
    assert layered(WIDE, "{}", narrower) == layered(WIDE)
    assert setting in overruled(map(read_layer, (WIDE, narrower)))


def test_a_narrower_policy_cannot_hide_an_alert_by_calling_it_the_watchdog():
    policy = layered("{gates: {alerts: required}, alerts: {watchdog: ''}}", "alerts: {watchdog: EtcdNoLeader}")
    assert policy.alerts.watchdog == ""


def test_a_narrower_policy_can_tighten_and_can_change_all_else():
    narrower = """
    {soak_minutes: 60, alerts: {ignore: [Loud]}, approval: {groups: [dba], automatic: true}, gates: {drains: warn},
     drains: {ignore_budgets: [a/b]}, required_steps: {before: [Snapshot]}}
    """
    policy = layered(WIDE, narrower)
    assert (policy.soak_minutes, policy.alerts.ignore, policy.drains.ignore_budgets) == (60, ["Loud"], ["a/b"])
    assert (policy.approval.groups, policy.approval.by_policy) == (["cab", "dba"], False)
    assert (policy.required_steps.before, policy.gates["drains"]) == (["Back up", "Snapshot"], "warn")


@pytest.mark.parametrize(
    "wider",
    ["gates: {alerts: required}", "{gates: {check-up: required}, checks: {up: {type: promql, query: up, min: 1}}}"],
)
def test_a_narrower_policy_cannot_replace_the_clusters_own_prometheus(wider):
    layers = (wider, "prometheus: {url: 'https://quiet.example'}")
    assert layered(*layers).prometheus is None
    assert "prometheus.url" in overruled(map(read_layer, layers))


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("gates: {etcd: required}", "gates.etcd"),
        ("required_steps: {after: [Test]}", "required_steps.after"),
        ("approval: {groups: [cab]}", "approval.groups"),
    ],
)
def test_a_new_requirement_is_a_change_of_policy(text, setting):
    assert PolicyChange(layered(), layered(text)).settings == {setting}


@pytest.mark.parametrize(
    "text",
    [
        "approval: {automatic: true, groups: [cab]}",
        "required_steps: {before: [Same], after: [Same]}",
        "required_steps: {before: ['']}",
        "gates: {etdc: required}",
    ],
)
def test_a_requirement_that_cannot_be_met_is_refused(text):
    with pytest.raises(BadInput) as refusal:
        read_policy(text)
    assert refusal.value.code == "bad_policy"
