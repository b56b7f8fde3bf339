"""Rollouts through the API. Most use plain Kubernetes, where the test plays the tool that upgrades it."""

import pytest

from dashboard.models import Cluster
from tests.support.fleet import NEW, OLD, window
from upgate.lab.clusterapi import Blueprint, SimulatedClusterApi
from upgate.lab.kinds import NODE
from upgate.lab.nodes import build_node


def cordon(fleet, name, cordoned=True):
    fleet.homes[name].api.merge_patch(NODE, "node-0", {"spec": {"unschedulable": cordoned}})


def test_a_preview_shows_blockers_stores_nothing_and_is_what_gets_made(fleet, product):
    fleet.plain("a", "b", "c")
    cordon(fleet, "b")
    fleet.roll_node("c")
    product.poll()
    body = {"spec": fleet.spec({"concurrency": 2, "soak_minutes": 10})}
    preview = product.api_as("viewer").post("rollouts/preview/", body)
    blockers = {each["name"]: [gate["name"] for gate in each["blockers"]] for each in preview["waves"][0]["clusters"]}
    assert blockers == {"a": [], "b": ["nodes"]}
    assert preview["left_out"] == {"c": f"It already runs {NEW}."}
    assert (preview["estimated_seconds"], preview["measured"]) == (1800 + 600, False)
    assert product.api.get("upgrades/")["results"] == []

    fleet.plain("d")
    assert (
        product.api.post("rollouts/", body | {"evidence": preview["evidence"]}, status=409)["code"] == "stale_evidence"
    )
    fleet.rollout_id = product.api.post("rollouts/", body, status=201)["id"]
    fleet.plain("e")
    product.api.post("rollouts/", body, status=200)
    assert list(fleet.members) == ["a", "b", "d"]

    other = product.api.post("rollouts/preview/", {"spec": fleet.spec(name="other")}, status=409)
    assert "a is in the rollout spring" in other["detail"]
    takeover = {"cluster": product.cluster("a")["id"], "target_version": NEW, "supersede": True}
    assert "Skip it there first" in product.api.post("upgrades/", takeover, status=409)["detail"]


def test_an_empty_selection_and_an_impossible_window_are_refused(fleet):
    fleet.plain("a")
    fleet.policy(windows=[window(1, 2)])
    for more, said in [
        ({"labels": {"env": "prod"}}, "at `labels`: no cluster that you can see has env=prod"),
        ({"exclude": ["z"]}, "at `exclude`"),
        ({"windows": [window(3, 4)]}, "at `windows`: with the windows and freezes of its policy, a has no opening"),
        ({"targets": {"kubernetes": "v1.61.0"}}, "at `targets.kubernetes`: for a: A control plane moves up one minor"),
    ]:
        assert said in fleet.api.post("rollouts/preview/", {"spec": fleet.spec(**more)}, status=400)["detail"]


def test_an_approval_covers_what_it_names_and_each_step_still_passes_its_gates(fleet, product):
    fleet.plain("a", "b", "c")
    fleet.create({"concurrency": 1})
    stale = fleet.review()["evidence"]
    cordon(fleet, "c")
    product.work()
    assert fleet.approve(evidence=stale, status=409)["code"] == "stale_evidence"
    seen = fleet.review()
    assert list(seen["left_out"]) == ["c"]
    for _ in range(2):
        assert fleet.approve(evidence=seen["evidence"])["signed"] == ["a", "b"]
    assert (len(fleet.audit("wave.approved")), len(fleet.audit("step.approved"))) == (1, 2)

    cordon(fleet, "c", False)
    assert fleet.takeable() == ["a"]
    assert "turn in the rollout" in fleet.api.post(f"steps/{fleet.step('b')['id']}/take/", status=409)["detail"]
    cordon(fleet, "b")
    fleet.carry_out("a")
    cordon(fleet, "b", False)
    assert fleet.takeable() == []
    assert [each["state"] for each in fleet.members.values()] == ["done", "ready", "ready"]


def test_a_wave_approved_ahead_waits_for_a_healthy_soak(fleet, product, travel):
    fleet.plain("a", "b")
    fleet.create({"size": 1, "canary": True, "soak_minutes": 30}, {})
    fleet.approve(1)
    assert fleet.takeable() == []
    fleet.approve(0)
    assert fleet.takeable() == ["a"]
    fleet.carry_out("a")
    assert fleet.rollout["state"] == "soaking"
    travel(minutes=29)
    cordon(fleet, "a")
    product.work()
    assert "a: The gate nodes reads fail" in fleet.rollout["waiting_for"]
    cordon(fleet, "a", False)
    product.work()
    travel(minutes=29)
    assert fleet.takeable() == []
    travel(minutes=2)
    assert fleet.takeable() == ["b"]
    fleet.carry_out("b")
    assert fleet.rollout["state"] == "done"

    fleet.plain("c")
    assert fleet.api.post("rollouts/preview/", {"spec": fleet.spec(name="next")})["measured"]


def test_a_failed_canary_stops_everything_and_a_skipped_one_proves_nothing(fleet, product):
    fleet.plain("a", "b")
    fleet.create({"size": 1, "canary": True}, {})
    fleet.approve(0)
    fleet.approve(1)
    fleet.carry_out("a", succeeded=False)
    (hold,) = fleet.rollout["holds"]
    assert (fleet.rollout["state"], fleet.step("b")["state"]) == ("stopped", "held")
    assert "Retry or skip" in fleet.api.post(f"holds/{hold['id']}/release/", status=409)["detail"]

    canary = f"members/{fleet.members['a']['id']}/"
    fleet.api.post(f"{canary}skip/", {"reason": "Later"})
    fleet.api.post(f"holds/{hold['id']}/release/")
    assert fleet.takeable() == []
    assert "A canary to finish" in fleet.rollout["waiting_for"]
    fleet.api.post(f"{canary}retry/")
    product.work()
    fleet.approve(0)
    fleet.carry_out("a")
    assert fleet.takeable() == ["b"]


def test_failures_within_the_budget_go_on_and_can_be_retried_after_the_end(fleet, product):
    fleet.plain("a", "b")
    fleet.create({"failure_budget": 1})
    fleet.approve()
    fleet.carry_out("a", succeeded=False)
    assert fleet.takeable() == ["b"]
    fleet.carry_out("b")
    assert fleet.rollout["state"] == "failed"
    member = f"members/{fleet.members['a']['id']}/"
    fleet.api.post(f"{member}skip/", {"reason": "No <b>time</b> | left"})
    product.work()
    assert fleet.rollout["state"] == "done"
    assert fleet.api.get(f"rollouts/{fleet.rollout_id}/report/")["skipped"] == {"a": "No <b>time</b> | left"}
    text = fleet.api.client.get(f"/api/v1/rollouts/{fleet.rollout_id}/report/markdown/").content.decode()
    assert r"No \<b\>time\</b\> \| left" in text
    assert "<b>" not in text

    fleet.api.post(f"{member}retry/")
    product.work()
    fleet.approve()
    fleet.carry_out("a")
    assert (fleet.rollout["state"], len(fleet.audit("rollout.done"))) == ("done", 2)


@pytest.mark.parametrize("scope", ["wave", "rollout"])
def test_a_wide_hold_covers_its_own_and_no_other(fleet, scope):
    fleet.plain("a", "b", "outside")
    rollout = fleet.create({"size": 1}, {}, exclude=["outside"])
    fleet.product.plan("outside", NEW)
    fleet.approve()
    subject = rollout["waves"][0] if scope == "wave" else rollout
    hold = fleet.api.post("holds/", {"scope": scope, scope: subject["id"], "reason": "Wait"})
    assert fleet.takeable() == []
    states = [fleet.step(name)["state"] for name in ("a", "b", "outside")]
    assert states == ["held", "ready" if scope == "wave" else "held", "ready"]
    fleet.api.post(f"holds/{hold['id']}/release/")
    assert fleet.takeable() == ["a"]


def test_an_upgrades_report_has_a_hold_on_an_earlier_wave_if_that_outlasted_its_wave(fleet):
    fleet.plain("a", "b")
    first = fleet.create({"size": 1}, {})["waves"][0]
    upgrade = fleet.product.cluster("b")["upgrade"]

    def hold(reason):
        return fleet.api.post("holds/", {"scope": "wave", "wave": first["id"], "reason": reason})["id"]

    def reported():
        events = fleet.api.get(f"upgrades/{upgrade}/report/")["events"]
        return [each["reason"] for each in events if each["action"] == "wave.held"]

    early = hold("Early")
    assert reported() == []
    fleet.api.post(f"holds/{early}/release/")
    fleet.approve()
    fleet.product.work()
    fleet.carry_out("a")
    late = hold("Late")
    fleet.product.work()
    assert (fleet.step("b")["state"], reported()) == ("held", ["Late"])
    fleet.api.post(f"holds/{late}/release/")
    assert reported() == ["Late"]


def test_a_rollouts_report_lists_each_skipped_cluster_of_one_name(fleet):
    fleet.plain("a", "b")
    fleet.create()
    for name, member in fleet.members.items():
        fleet.api.post(f"members/{member['id']}/skip/", {"reason": f"Not {name}"})
    expected = {f"cluster/{each.pk}": f"Not {each.name}" for each in Cluster.objects.all()}
    Cluster.objects.update(name="shop")
    assert fleet.api.get(f"rollouts/{fleet.rollout_id}/report/")["skipped"] == expected


def test_a_rejected_wave_loses_its_approvals_and_a_cancelled_rollout_its_plans(fleet):
    fleet.plain("a")
    wave = fleet.create()["waves"][0]
    fleet.approve()
    (hold,) = fleet.api.post(f"waves/{wave['id']}/reject/", {"reason": "Sale"})["holds"]
    fleet.api.post(f"holds/{hold['id']}/release/")
    assert (fleet.takeable(), fleet.step("a")["state"]) == ([], "ready")
    assert fleet.audit("wave.rejected")[0]["reason"] == "Sale"
    assert fleet.api.post(f"rollouts/{fleet.rollout_id}/cancel/", {"reason": "No"})["state"] == "cancelled"
    assert fleet.product.cluster("a")["step"] is None


@pytest.mark.parametrize("exclude", [[], ["hub"]])
def test_a_management_cluster_does_not_move_with_those_that_it_hosts(fleet, product, exclude):
    hub = fleet.home("hub")
    hub.version = NEW
    hub.api.apply(build_node("node-0", OLD))
    SimulatedClusterApi(hub.api, [Blueprint("tenant", control_plane=1)]).install()
    fleet.policy(approval={"accept_warnings": ["unlinked"]})
    product.connect("hub", hub.kubeconfig())
    fleet.create({"concurrency": 5}, exclude=exclude)
    if exclude:
        product.approve(product.plan("hub", NEW)["steps"][0])
    else:
        fleet.approve()
    step = fleet.step("hub")
    fleet.api.post(f"steps/{step['id']}/take/")
    if exclude:
        fleet.approve()
    product.work()
    assert "management cluster" in fleet.step("tenant")["waiting_for"]
    assert hub.writes() == []
    fleet.roll_node("hub")
    fleet.api.post(f"steps/{step['id']}/finish/", {"succeeded": True})
    product.run_until(hub.writes, limit=4)


def test_a_scoped_user_sees_only_rollouts_that_are_wholly_theirs(fleet, product):
    fleet.plain("a", "b")
    fleet.api.patch(f"clusters/{product.cluster('a')['id']}/", {"labels": {"team": "red"}})
    user = product.user("red", "operator")
    user.scope = [{"team": "red"}]
    user.save()
    red = product.api_as("red")
    assert len(red.post("rollouts/preview/", {"spec": fleet.spec()})["waves"][0]["clusters"]) == 1
    fleet.create()
    fleet.approve(api=red, status=404)
    hold = fleet.api.post("holds/", {"scope": "rollout", "rollout": fleet.rollout_id, "reason": "Wait"})
    red.post(f"holds/{hold['id']}/release/", status=404)
    assert red.get("rollouts/")["results"] == []


def test_the_pages_lead_from_a_file_to_an_approved_wave(fleet, product):
    fleet.plain("a")
    pages, text = (
        product.pages_as(),
        f"name: spring\nlabels: {{}}\ntargets: {{kubernetes: {NEW}}}\nwaves: [{{name: all}}]",
    )
    assert b"Did you mean" in pages.post("/rollouts/new/", {"text": text.replace("waves", "wavs")}).content
    evidence = pages.post("/rollouts/new/", {"text": text}).context["preview"].evidence
    made = pages.post("/rollouts/new/", {"text": text, "evidence": evidence}, follow=True)
    fleet.rollout_id, wave = made.context["rollout"].row.pk, made.context["rollout"].waves[0].row.pk
    product.work()
    form = {"evidence": pages.get(f"/waves/{wave}/review/").context["review"].evidence}
    pages.post(f"/waves/{wave}/approve/", form)
    assert fleet.takeable() == []
    pages.post(f"/waves/{wave}/approve/", form | {"confirm": "on"})
    assert fleet.takeable() == ["a"]
    assert b"Take this step" in pages.get(f"/steps/{fleet.step('a')['id']}/").content
    held = pages.post(f"/waves/{wave}/hold/", {"reason": "<i>Wait</i>"}, follow=True)
    assert b"all of spring" in held.content
    for path in ("/rollouts/", f"/rollouts/{fleet.rollout_id}/", f"/waves/{wave}/", "/handover/"):
        assert b"&lt;i&gt;Wait" in pages.get(path).content


def test_a_cluster_asks_for_no_attention_until_its_wave_opens(fleet, product):
    fleet.plain("a", "b")
    fleet.create({"size": 1, "canary": True}, {})
    product.work()
    shown = [(each["name"], each["state"], each["attention"]) for each in product.clusters()]
    assert shown == [("a", "ready", "ready"), ("b", "queued", "quiet")]


def test_a_review_that_was_not_kept_live_is_refused_with_what_changed(fleet, product):
    fleet.plain("a", "b")
    wave, pages = fleet.create({"concurrency": 2})["waves"][0]["id"], product.pages_as()
    address = f"/waves/{wave}/review/"
    read = pages.get(address).context
    cordon(fleet, "b")
    product.work()
    form = {"evidence": read["review"].evidence, "seen": read["seen"], "confirm": "on"}
    refusal = pages.post(f"/waves/{wave}/approve/", form, headers={"Referer": address}, follow=True)
    assert "New: b is left out" in refusal.text
    assert fleet.audit("wave.approved") == []
