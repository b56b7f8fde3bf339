"""Approval rules, windows and the handover, through the API."""

import pytest

from tests.journeys.test_waves import cordon
from tests.support.fleet import NEW, window
from tests.support.health import Web
from tests.support.openshift import paused, requested


@pytest.fixture
def planned(fleet, product):
    """The one step of a plan that `admin` made under these rules."""

    def plan(**rules):
        fleet.plain("a")
        fleet.policy(**rules)
        return product.plan("a", NEW)["steps"][0]

    return plan


def approve(product, step, name, status=None, **more):
    body = {"evidence": product.step(step)["evidence"]} | more
    return product.api_as(name, "operator").post(f"steps/{step['id']}/approve/", body, status=status)


def test_one_person_is_never_two(planned, product):
    step = planned(approval={"second_person": True})
    for _ in range(2):
        assert approve(product, step, "ann")["waiting_for"] == "Approval by a second person, after ann."
    product.hold(step)
    assert product.release(step)["state"] == "ready"
    assert product.api_as("ann").get("handover/")["awaiting_me"] == []
    assert len(product.api.get("handover/")["awaiting_me"]) == 1

    assert approve(product, step, "bob")["state"] == "approved"
    product.hold(step)
    assert product.release(step)["state"] == "approved"
    assert product.api.get(f"upgrades/{step['upgrade']}/report/")["steps"][0]["approved_by"] == ["ann", "bob"]


def test_both_people_must_have_seen_the_same(planned, fleet, product):
    step = planned(approval={"second_person": True})
    approve(product, step, "ann")
    cordon(fleet, "a")
    product.work()
    product.waive(step, "nodes", status=409)
    product.api_as("ann", "operator").post(f"steps/{step['id']}/waive/", {"gate": "nodes", "reason": "Agreed"})
    assert len(product.api_as("ann").get("handover/")["awaiting_me"]) == 1  # Her signature no longer counts.
    assert approve(product, step, "bob")["waiting_for"] == "Approval by a second person, after bob."


def test_one_person_cannot_waive_what_two_did_not_see(planned, fleet, product):
    step = planned(approval={"second_person": True})
    approve(product, step, "ann")
    approve(product, step, "bob")
    fleet.homes["a"].forbid("poddisruptionbudgets")
    product.work()
    assert (product.state(step), product.gates(step)["drains"]["result"]) == ("approved", "unknown")
    assert product.waive(step, "drains", status=409)["code"] == "needs_second_person"
    assert not product.gates(step)["drains"]["waived"]


def test_a_release_is_no_way_round_the_rules(fleet, product):
    lab = fleet.openshift("prod")
    fleet.policy(approval={"forbid_own_plan": True, "change_number": "CHG[0-9]+"}, approval_lifetime_minutes=1)
    step = product.plan("prod", "4.18.11")["steps"][0]
    assert product.approve(step, status=403)["code"] == "own_plan"
    assert approve(product, step, "ann", 400, change_number="CHG1 or so")["code"] == "change_number_needed"
    approve(product, step, "ann", change_number="CHG1")
    product.work()
    product.hold(step)
    product.run_to(step, "held", lab)
    product.api.patch(
        f"policies/{product.api.get('policies/')['results'][0]['id']}/",
        {"rules": {"approval": {"forbid_own_plan": True}}},
    )
    assert product.release(step)["state"] == "ready"
    product.work()
    assert requested(lab) is None
    assert product.api.get(f"upgrades/{step['upgrade']}/report/")["change_numbers"] == ["CHG1"]


def test_a_wave_needs_two_people_and_neither_may_be_its_planner(fleet, product):
    fleet.plain("a", "b")
    fleet.policy(approval={"second_person": True, "forbid_own_plan": True, "change_number": ".+"})
    fleet.create({"concurrency": 2})
    fleet.approve(change_number="CHG7", status=403)
    ann, bob = (product.api_as(name, "operator") for name in ("ann", "bob"))
    fleet.approve(api=ann, status=400)
    for _ in range(2):
        fleet.approve(api=ann, change_number="CHG7")
    assert fleet.takeable() == []
    assert [len(each.get("handover/")["awaiting_me"]) for each in (fleet.api, ann, bob)] == [0, 0, 1]
    fleet.approve(api=bob)
    assert fleet.takeable() == ["a", "b"]


def test_an_emergency_overrides_windows_and_people_only_while_it_lasts(planned, product, travel):
    step = planned(approval={"second_person": True, "forbid_own_plan": True}, windows=[window(2, 3)])
    product.api.post(f"clusters/{step['cluster']}/emergency/", {"reason": "CVE", "minutes": 10})
    assert product.approve(step)["takeable"]
    product.api.delete(f"clusters/{step['cluster']}/emergency/")
    assert product.state(step) == "ready"


@pytest.fixture
def prometheus():
    with Web() as web:
        web.fire()
        yield {"url": web.url}


def test_a_policy_approves_only_what_is_healthy_and_not_rejected(fleet, product, prometheus):
    fleet.plain("a", kubelet="v1.34.1")
    cordon(fleet, "a")
    fleet.policy(approval={"automatic": True}, prometheus=prometheus)
    product.poll()
    step = product.plan("a", NEW)["steps"][0]
    assert product.waive(step, "nodes")["state"] == "ready"
    product.api.post(f"steps/{step['id']}/reject/", {"reason": "Not today"})
    cordon(fleet, "a", False)
    product.work()
    assert (product.state(step), fleet.audit("step.rejected")[0]["reason"]) == ("failed", "Not today")
    assert product.api.post(f"steps/{step['id']}/retry/")["state"] == "approved"
    assert [each["actor"] for each in fleet.audit("step.approved")] == ["(policy fleet)"]


def test_an_approval_waits_for_the_window_however_long_that_is(planned, product, travel):
    step = planned(windows=[window(20, 20.25)])
    assert "likely to take 30m, and only 15m is open" in step["misfit"]
    assert "maintenance window" in approve(product, step, "ann", may_overrun=True)["waiting_for"]
    travel(hours=20, minutes=1)
    product.work()
    assert product.step(step)["takeable"]


def test_workers_are_held_when_the_window_ends_and_go_on_at_the_next(fleet, product, travel):
    lab = fleet.openshift("prod", workers=3)
    fleet.policy(windows=[window(-1, 1.5)])
    control_plane, pool = product.plan("prod", "4.18.11")["steps"]
    product.approve(control_plane)
    product.run_to(pool, "ready", lab, ticks=20)
    product.approve(pool)
    product.run_until(lab.in_flight, lab)
    travel(hours=2)
    product.run_to(pool, "held", lab, ticks=3)
    lab.settle()
    assert sorted(lab.node_versions("worker").values()) == ["4.18.10", "4.18.10", "4.18.11"]
    handover = product.api.get("handover/")
    assert [each["title"] for each in handover["pauses"]] == ["prod: pool worker"]
    assert "Its maintenance window has closed" in handover["holds"][0]["detail"]
    assert paused(lab)
    travel(hours=22)
    product.run_to(pool, "done", lab, ticks=20)


def test_the_handover_keeps_notes_and_shows_what_expires(planned, fleet, product):
    step = planned()
    cordon(fleet, "a")
    product.work()
    product.waive(step, "nodes", "Being repaired")
    note = product.api.post("notes/", {"text": "Watch a", "cluster": step["cluster"]}, status=201)
    product.api_as("viewer").post("notes/", {"text": "Hello"}, status=403)
    found = product.api.get("handover/")
    assert [found[part][0]["detail"] for part in ("notes", "expiring")] == ["Watch a", "Being repaired"]
    product.api.delete(f"notes/{note['id']}/")
    assert product.api.get("handover/")["notes"] == []
