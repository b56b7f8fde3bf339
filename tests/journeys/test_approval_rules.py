"""An approval covers one target on one cluster, and the approval rules cover all that lets something move."""

from datetime import timedelta

import pytest

from dashboard.db import clock
from dashboard.models import Cluster
from tests.support.openshift import paused
from upgate.lab.openshift.faults import DegradedOperator


@pytest.fixture
def people(product):
    return product.api_as("ana", "operator"), product.api_as("ben", "operator")


def test_one_clusters_evidence_approves_no_other_that_is_alike(product, fleet):
    for name in ("a", "b"):
        fleet.openshift(name)
    first, second = (product.plan(name, "4.18.11")["steps"][0] for name in ("a", "b"))
    reply = product.api.post(f"steps/{second['id']}/approve/", {"evidence": first["evidence"]}, status=409)
    assert reply["code"] == "stale_evidence"


def test_a_second_config_after_the_approval_is_held_until_someone_releases_it(product, rolling):
    cluster, step = rolling
    cluster.apply_machine_config()
    product.run_to(step, "held", cluster)
    seen = product.step(step)
    assert paused(cluster)
    assert "changed from rendered-worker" in seen["holds"][0]["reason"] == seen["approvals"][-1]["lapse_reason"]
    product.release(step)
    product.run_to(step, "done", cluster, ticks=5)
    assert (product.step(step)["updated"], product.step(step)["total"]) == (4, 4)


def test_a_second_approval_with_another_start_time_is_refused(product, openshift):
    openshift()
    step = product.plan("prod", "4.18.11")["steps"][0]
    path, later = f"steps/{step['id']}/approve/", (clock.now() + timedelta(hours=2)).isoformat()
    product.api.post(path, {"evidence": step["evidence"], "not_before": "9999-12-31T23:59:59Z"}, status=400)
    product.api.post(path, {"evidence": step["evidence"]})
    assert product.api.post(path, {"evidence": step["evidence"], "not_before": later}, status=409)["code"] == (
        "already_approved"
    )


@pytest.fixture(params=["skip", "waive"])
def decision(request, product, openshift):
    """Plan under some rules, and return how to skip or waive a blocked step and how to tell that it worked."""

    def plan(**rules):
        cluster = openshift()
        cluster.inject(DegradedOperator("etcd"))
        cluster.tick()
        product.api.post("policies/", {"name": "all", "rules": {"approval": rules}})
        step = product.plan("prod", "4.18.11")["steps"][0]
        body = {"reason": "Known"} | ({"gate": "operators"} if request.param == "waive" else {})

        def decide(api, status=None, **more):
            return api.post(f"steps/{step['id']}/{request.param}/", body | more, status=status)

        return step, decide, lambda: product.state(step) == "skipped" or product.gates(step)["operators"]["waived"]

    return plan


def test_skipping_and_waiving_take_two_people(product, decision, people):
    step, decide, took_effect = decision(second_person=True)
    for _ in range(2):
        assert decide(people[0], 409)["code"] == "needs_second_person"
    assert not took_effect()
    assert "was proposed by ana" in product.pages_as().get(f"/steps/{step['id']}/").text
    decide(people[1])
    assert took_effect()
    assert product.api.get("audit/")["results"][0]["detail"]["first_actor"] == "ana"


def test_the_planner_may_not_skip_or_waive(product, decision, people):
    _, decide, took_effect = decision(forbid_own_plan=True)
    assert decide(product.api, 403)["code"] == "own_plan"
    decide(people[0])
    assert took_effect()


def test_skipping_and_waiving_need_a_change_number(product, decision):
    _, decide, took_effect = decision(change_number="CHG[0-9]+")
    assert decide(product.api, 400)["code"] == "change_number_needed"
    decide(product.api, change_number="CHG1")
    assert took_effect()


def test_stopping_takes_one_person_under_every_rule(product, rolling):
    cluster, step = rolling
    rules = {"second_person": True, "forbid_own_plan": True, "change_number": "CHG[0-9]+"}
    product.api.post("policies/", {"name": "all", "rules": {"approval": rules}})
    product.api.post(f"steps/{step['id']}/fail/", {"reason": "Unwell"})
    product.work()
    assert paused(cluster)


class TestWaves:
    @pytest.fixture
    def approved_ahead(self, fleet, people):
        """A canary wave of `a` and `b` that soaks for an hour, and then `c`. Two people have approved both."""
        fleet.plain("a", "b", "c")
        fleet.policy(approval={"second_person": True})
        fleet.create({"size": 2, "concurrency": 2, "soak_minutes": 60}, {})
        for position in (0, 1):
            for api in people:
                fleet.approve(position, api=api)
        assert fleet.takeable() == ["a", "b"]

    def test_ending_a_soak_takes_two_people(self, fleet, approved_ahead, people):
        fleet.carry_out("a")
        fleet.carry_out("b")
        path, body = f"waves/{fleet.rollout['waves'][0]['id']}/end-soak/", {"reason": "All is well"}
        people[0].post(path, body, status=409)
        assert fleet.takeable() == []
        people[1].post(path, body)
        assert fleet.takeable() == ["c"]

    def test_ending_a_soak_takes_two_people_even_if_the_whole_next_wave_was_skipped(self, fleet, people):
        fleet.plain("a", "b", "c")
        fleet.policy(approval={"second_person": True})
        fleet.create({"size": 1, "soak_minutes": 60}, {"size": 1}, {})
        fleet.api.post(f"members/{fleet.members['b']['id']}/skip/", {"reason": "No power"})
        for position in (0, 2):
            for api in people:
                fleet.approve(position, api=api)
        assert fleet.takeable() == ["a"]
        fleet.carry_out("a")
        path, body = f"waves/{fleet.rollout['waves'][0]['id']}/end-soak/", {"reason": "All is well"}
        assert people[0].post(path, body, status=409)["code"] == "needs_second_person"
        people[1].post(path, body)
        assert fleet.takeable() == ["c"]

    def test_clusters_of_one_name_each_count_in_an_approval(self, fleet):
        fleet.plain("a", "b")
        fleet.create()
        Cluster.objects.update(name="shop")
        assert fleet.approve()["signed"] == ["shop", "shop"]

    def test_one_person_can_skip_a_cluster_but_the_next_wave_must_be_approved_again(self, fleet, approved_ahead):
        fleet.api.post(f"members/{fleet.members['b']['id']}/skip/", {"reason": "No power"})
        fleet.product.work()
        assert fleet.step("c")["state"] == "ready"

    def test_a_hold_on_a_soaking_wave_keeps_the_next_shut_until_a_person_releases_it(
        self, fleet, approved_ahead, people
    ):
        fleet.carry_out("a")
        fleet.carry_out("b")
        wave = fleet.rollout["waves"][0]["id"]
        hold = fleet.api.post("holds/", {"scope": "wave", "wave": wave, "reason": "Errors are up"})
        people[0].post(f"waves/{wave}/end-soak/", {"reason": "Time is up"}, status=409)
        people[1].post(f"waves/{wave}/end-soak/", {"reason": "Time is up"})
        assert (fleet.takeable(), fleet.rollout["state"]) == ([], "held")
        fleet.api.post(f"holds/{hold['id']}/release/")
        assert fleet.takeable() == ["c"]
