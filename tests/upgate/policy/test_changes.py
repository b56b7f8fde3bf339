"""Which changes to a policy void an approval."""

from datetime import UTC, datetime

import msgspec
import pytest

from upgate.policy.changes import PolicyChange
from upgate.policy.layers import parse
from upgate.policy.rules import Policy
from upgate.policy.windows import Span, Window

ONE_DAY = Span(datetime(2027, 1, 5, 12, tzinfo=UTC), datetime(2027, 1, 6, 12, tzinfo=UTC))


def windows(start, end):
    return {"windows": [{"start": start, "end": end, "time_zone": "UTC"}]}


def freeze(day):
    return {"freezes": {"sale": {"start": day, "end": day, "time_zone": "UTC"}}}


def voiding(before, after, *rollout_windows):
    return PolicyChange(parse(before), parse(after)).voiding(ONE_DAY, rollout_windows)


@pytest.mark.parametrize(
    ("rules", "setting"),
    [
        ({"max_evidence_age_seconds": 91}, "max_evidence_age_seconds"),
        ({"approval_lifetime_minutes": 5}, "approval_lifetime_minutes"),
        ({"gates": {"alerts": "warn"}}, "gates.alerts"),
        ({"soak_minutes": 1}, "soak_minutes"),
        ({"approval": {"second_person": True}}, "approval.second_person"),
        ({"automatic_hold": {"enabled": False}}, "automatic_hold.enabled"),
        ({"drains": {"error_after_minutes": 1}}, "drains.error_after_minutes"),
        ({"remediation": {"reboot_minutes": 1}}, "remediation.reboot_minutes"),
        ({"alerts": {"ignore": ["*"]}}, "alerts.ignore"),
        ({"removed_apis": {"ignore_users": ["*"]}}, "removed_apis.ignore_users"),
        ({"prometheus": {"url": "https://metrics.example"}}, "prometheus.url"),
        ({"checks": {"up": {"type": "promql", "query": "up", "min": 1}}}, "checks.up"),
    ],
)
def test_a_gate_or_an_approval_rule_voids_whichever_way_it_changes(rules, setting):
    assert setting in voiding({}, rules)
    assert setting in voiding(rules, {})


@pytest.mark.parametrize(
    "rules", [{"step_deadline_minutes": 5}, {"automatic_hold": {"after_minutes": 5}}, {"gates": {"alerts": "block"}}]
)
def test_a_deadline_or_a_restated_default_voids_nothing(rules):
    assert voiding({}, rules) == voiding(rules, {}) == []


@pytest.mark.parametrize(
    ("before", "after", "settings"),
    [
        ({}, windows("22:00", "04:00"), []),
        (windows("22:00", "04:00"), windows("23:00", "04:00"), []),
        (windows("22:00", "04:00"), windows("21:00", "04:00"), ["windows"]),
        (windows("22:00", "04:00"), {}, ["windows"]),
        ({}, freeze("2027-01-05"), []),
        (freeze("2027-01-05"), {}, ["freezes"]),
        (freeze("2027-01-04"), {}, []),
        (freeze("2027-12-24"), {}, []),
    ],
)
def test_the_calendar_voids_only_by_opening_a_time_that_the_approval_could_use(before, after, settings):
    assert voiding(before, after) == settings


def test_a_rollouts_own_window_can_keep_the_new_time_closed():
    assert voiding(windows("22:00", "04:00"), {}, Window(start="23:00", end="01:00", time_zone="UTC")) == []


def test_a_new_setting_voids():
    later = msgspec.defstruct("Later", [("novelty", int, 0)], bases=(Policy,), frozen=True, kw_only=True)
    assert PolicyChange(later(), later(novelty=1)).voiding(ONE_DAY) == ["novelty"]
