"""Upgrades through Git on each platform and under faults, against the simulated forge."""

import re

import pytest
from django.db import connection, connections
from django.test.utils import CaptureQueriesContext

from dashboard.db import clock
from tests.support.git import Managed
from tests.support.html import Html
from tests.support.hypershift import paused_until
from tests.support.openshift import paused
from upgate.lab.clusterapi import Blueprint, SimulatedClusterApi
from upgate.lab.crds import permissive_crd
from upgate.lab.forge.server import Reply
from upgate.lab.kinds import Kind

OLD, NEW = "v1.33.4", "v1.34.2"
PATH, TEXT = "clusters/shop.yaml", b"version: v1.33.4\nname: shop\nworkers: v1.33.4\n"
UPGRADED = TEXT.replace(b"version: v1.33.4", b"version: v1.34.2")
PAUSED = "cluster.x-k8s.io/paused"
PLANE, WORKERS = {"path": PATH, "field": "version"}, {"path": PATH, "field": "workers", "pool": "workers"}


@pytest.fixture
def shop(request, product, git, forge, standin):
    """A cluster that nothing can pause, declared on GitLab unless the test names another forge."""
    cluster = Managed(product, standin, "shop")
    forge.repository.push({PATH: TEXT})
    git.add(forge.address(getattr(request, "param", "gitlab")))
    git.declare("shop", PLANE, WORKERS)
    return cluster


@pytest.fixture
def approved(product, git, shop):
    """The shop's control-plane step, once it is approved."""
    step = product.plan("shop", NEW, mode="git")["steps"][0]
    product.approve(step)
    return step


def let_upgate_merge(product):
    product.api.post("policies/", {"name": "merge", "rules": {"git": {"merge": True}}})


def status(forge, number=1):
    posted = forge.repository.status(forge.repository.requests[number])
    return posted and posted.state


def merge(forge, number=1, **options):
    forge.repository.merge(forge.repository.requests[number], **options)


def propose(forge, branch, files):
    forge.repository.push(files, branch)
    return forge.repository.open(branch).number


def edit_by_hand(forge, files):
    forge.repository.push(files, forge.repository.requests[1].branch)


@pytest.mark.parametrize("shop", ["github", "gitlab"], indirect=True)
def test_one_approval_takes_a_managed_cluster_up_with_a_request_for_each_step(product, git, forge, shop):
    let_upgate_merge(product)
    upgrade = product.plan("shop", NEW, mode="git")
    plane, pool = upgrade["steps"]
    assert (upgrade["mode"], plane["pull_request"], forge.repository.requests) == ("git", None, {})
    review = product.api.get(f"upgrades/{upgrade['id']}/review/")
    product.api.post(f"upgrades/{upgrade['id']}/approve/", {"evidence": review["evidence"]})
    git.to(plane, "running")
    assert forge.repository.files()[PATH] == UPGRADED
    shop.upgrade_control_plane(NEW)
    git.to(pool, "running")
    assert forge.repository.files()[PATH] == TEXT.replace(OLD.encode(), NEW.encode())
    shop.upgrade_node(NEW)
    git.to(pool, "done")
    merges = product.api.get("audit/?action=request.merged")["results"]
    commits = {each.merge_commit for each in forge.repository.requests.values()}
    assert {(each["detail"]["commit"], each["reason"]) for each in merges} == {(commit, "") for commit in commits}
    assert shop.home.writes() == []


def test_cluster_api_stays_paused_through_a_merge_during_a_hold_and_shows_fluxs_error(product, git, forge, standin):
    product.api.post("policies/", {"name": "fleet", "rules": {"approval": {"accept_warnings": ["unlinked"]}}})
    lab = SimulatedClusterApi(standin.api, [Blueprint(flux=True)], instant=True).install()
    standin.api.install_crds([permissive_crd(Kind("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases", True))])
    product.connect("management", standin.kubeconfig())
    forge.repository.push({PATH: TEXT})
    git.add(forge.address())
    git.declare("prod", PLANE)
    prepare, plane, pool = product.plan("prod", NEW, mode="git")["steps"]
    product.approve(prepare)
    product.approve(git.to(plane, "ready", lab))
    git.cleared(plane, lab)
    assert (product.step(plane)["started_at"], product.step(plane)["waiting_reason"]) == (None, "merge")

    lab["prod"].edit("control-plane", {"metadata": {"annotations": {PAUSED: None}}})
    git.until(lambda: status(forge) == "pending", lab, limit=1)
    assert "A pause on the control plane" in product.step(plane)["waiting_for"]

    forge.fault = lambda line, carry_out: None
    product.hold(plane)
    git.to(plane, "held", lab)
    merge(forge, as_admin=True)
    forge.fault = lambda line, carry_out: carry_out()
    git.until(lambda: git.request(plane)["state"] == "merged", lab)
    assert product.state(plane) == "held"

    namespace, name = product.cluster("prod")["snapshot"]["owner"].split()[-1].split("/")
    standin.api.ensure_namespace(namespace)
    release = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease"}
    release = standin.api.create(release | {"metadata": {"name": name, "namespace": namespace}})
    standin.api.set_status(release, {"conditions": [{"type": "Ready", "status": "False", "message": "no such chart"}]})
    product.release(plane)
    git.until(lambda: "no such chart" in product.step(plane)["waiting_for"], lab)
    assert lab["prod"].annotated("control-plane")

    lab["prod"].merge(NEW)
    product.approve(git.to(pool, "ready", lab, ticks=12))
    git.to(pool, "done", lab, ticks=12)
    assert (lab["prod"].kubelets("md-0"), len(forge.repository.requests)) == ([NEW], 1)


def test_hypershift_lifts_its_pause_only_once_the_release_has_arrived(product, git, forge, hosted):
    cluster = hosted()
    target = product.cluster("hosted")["snapshot"]["offers"][0]["version"]
    forge.repository.push({PATH: b"version: release:4.0.0-multi\n"})
    git.add(forge.address())
    git.declare("hosted", PLANE | {"value": "release:{version}-multi"})
    prepare, plane, _ = product.plan("hosted", target, mode="git")["steps"]
    product.approve(prepare)
    product.approve(git.to(plane, "ready", cluster))
    merge(forge, git.cleared(plane, cluster))
    git.until(lambda: git.request(plane)["state"] == "merged", cluster)
    git.work()
    assert paused_until(cluster.hosted_cluster())
    cluster.request_release(target)
    git.to(plane, "done", cluster, ticks=10)


def test_someone_elses_request_is_cleared_only_while_a_plan_in_gate_mode_is_safe(product, git, forge, openshift):
    cluster = openshift(pools={"worker": 1})
    forge.repository.push({PATH: b"version: 4.18.10\n"})
    git.add(forge.address())
    git.declare("prod", PLANE)
    right, wrong = (propose(forge, each, {PATH: f"version: {each}\n".encode()}) for each in ("4.18.11", "4.19.0"))
    removal = propose(forge, "removal", {PATH: None})
    plane = product.plan("prod", "4.18.11", mode="gate")["steps"][0]
    git.until(lambda: status(forge, right) == "pending")
    product.approve(plane)
    git.until(lambda: status(forge, right) == "success", cluster)
    assert paused(cluster)
    assert (status(forge, wrong), status(forge, removal)) == ("pending", "pending")

    hold = product.api.post("holds/", {"scope": "fleet", "reason": "An incident"})
    product.work()
    assert (product.state(plane), status(forge, right)) == ("holding", "success")
    git.to(plane, "held", cluster)
    assert status(forge, right) == "pending"
    merge(forge, right, as_admin=True)
    git.to(plane, "holding")
    (entry,) = product.api.get("audit/?action=request.merged")["results"]
    assert (entry["step"], bool(entry["reason"]), hold["scope"]) == (plane["id"], True, "fleet")


def test_a_hold_never_reads_held_while_the_branch_does_not_require_the_status(product, git, forge, approved):
    git.cleared(approved)
    forge.repository.protected = False
    product.hold(approved)
    with pytest.raises(TimeoutError):
        git.until(lambda: product.state(approved) == "held", limit=5)
    forge.repository.protected = True
    git.to(approved, "held")


def test_the_status_turns_back_outside_a_window_on_a_failing_gate_and_after_a_persons_edit(
    product, git, forge, shop, approved
):
    git.cleared(approved)
    freeze = {"start": f"{clock.now():%Y-%m-%d} 00:00", "end": "2999-01-01 00:00", "time_zone": "UTC"}
    policy = product.api.post("policies/", {"name": "freeze", "rules": {"freezes": {"sale": freeze}}})
    git.until(lambda: status(forge) == "pending", limit=1)
    forge.repository.status(forge.repository.requests[1]).state = "success"
    git.until(lambda: status(forge) == "pending", limit=3)
    product.api.delete(f"policies/{policy['id']}/")
    product.approve(git.to(approved, "ready"))
    git.cleared(approved)
    shop.upgrade_node("v1.20.0")
    git.until(lambda: status(forge) == "pending", limit=1)
    assert product.state(approved) == "blocked"


def test_a_request_that_is_edited_by_hand_needs_its_values_and_then_a_new_approval(product, git, forge, approved):
    git.cleared(approved)
    first_head = forge.repository.head(forge.repository.requests[1])
    edit_by_hand(forge, {PATH: UPGRADED.replace(b"workers: v1.33.4", b"workers: v1.34.2")})
    git.to(approved, "blocked")
    git.work()
    assert (status(forge), forge.repository.statuses[first_head][-1].state) == ("pending", "pending")
    edit_by_hand(forge, {PATH: UPGRADED, "image.yaml": b"name: new\n"})
    git.to(approved, "ready")
    git.work()
    assert (product.gates(approved)["git"]["result"], status(forge)) == ("warn", "pending")
    product.approve(approved)
    merge(forge, git.cleared(approved))
    assert "image.yaml" in forge.repository.files()


def test_a_closed_request_fails_its_step_and_a_retry_opens_another(product, git, forge, approved):
    forge.repository.requests[git.cleared(approved)].state = "closed"
    git.to(approved, "failed")
    product.api.post(f"steps/{approved['id']}/retry/")
    product.approve(git.to(approved, "ready"))
    assert git.cleared(approved) == 2
    forge.repository.requests[1].state = "open"
    git.until(lambda: forge.repository.requests[1].state == "closed")
    assert (status(forge, 1), status(forge, 2)) == ("pending", "success")


@pytest.mark.parametrize("shop", ["github"], indirect=True)
def test_the_same_request_follows_a_file_that_changes_and_then_moves(product, git, forge, approved):
    git.cleared(approved)
    forge.repository.push({PATH: TEXT.replace(b"name: shop", b"name: store")})
    git.until(lambda: b"store" in forge.repository.files(forge.repository.requests[1].branch)[PATH])
    assert git.cleared(approved) == 1

    forge.repository.push({PATH: None, "shop.yaml": TEXT})
    git.to(approved, "blocked")
    git.declare("shop", PLANE | {"path": "shop.yaml"})
    product.approve(git.to(approved, "ready"))
    merge(forge, git.cleared(approved))
    assert (forge.repository.files(), len(forge.repository.requests)) == ({"shop.yaml": UPGRADED}, 1)


@pytest.mark.parametrize("shop", ["gitlab", "github"], indirect=True)
def test_a_lost_reply_to_any_write_leaves_one_branch_and_one_request(product, git, forge, shop):
    lost = set()

    def lose_each_first_reply(line, carry_out):
        reply = carry_out()
        is_first = not line.startswith("GET") and line not in lost
        lost.add(line)
        return None if is_first else reply

    forge.fault = lose_each_first_reply
    let_upgate_merge(product)
    step = product.plan("shop", NEW, mode="git")["steps"][0]
    product.approve(step)

    def merged():
        git.travel(seconds=20)
        return git.request(step).get("state") == "merged"

    git.until(merged)
    assert (len(forge.repository.branches), len(forge.repository.requests)) == (2, 1)
    assert forge.repository.files()[PATH] == UPGRADED


@pytest.mark.parametrize(("shop", "writes"), [("gitlab", 4), ("github", 6)], indirect=["shop"])
def test_a_worker_that_dies_at_any_write_leaves_one_branch_and_one_request(product, git, forge, shop, writes):
    let_upgate_merge(product)
    step = product.plan("shop", NEW, mode="git")["steps"][0]
    product.approve(step)
    assert git.through_deaths(lambda: product.state(step) == "running") == 2 * writes
    assert (len(forge.repository.branches), len(forge.repository.requests)) == (2, 1)
    assert forge.repository.files()[PATH] == UPGRADED
    assert len(product.api.get("audit/?action=request.merged")["results"]) == 1


def test_a_hold_that_comes_while_the_forge_takes_the_status_stops_the_merge(product, git, forge, shop):
    let_upgate_merge(product)
    step = product.plan("shop", NEW, mode="git")["steps"][0]

    def hold_on_success(line, carry_out):
        reply = carry_out()
        if forge.repository.requests and status(forge) == "success" and line.startswith("POST"):
            product.hold(step)
            connections.close_all()
        return reply

    forge.fault = hold_on_success
    product.approve(step)
    git.to(step, "held")
    assert (forge.repository.requests[1].state, status(forge)) == ("open", "pending")


def test_a_refused_merge_takes_its_success_back_and_is_tried_again(product, git, forge, shop):
    let_upgate_merge(product)
    forge.repository.needs_review = True
    step = product.plan("shop", NEW, mode="git")["steps"][0]
    product.approve(step)
    git.until(lambda: "not_approved" in product.step(step)["waiting_for"])
    assert status(forge) == "pending"
    forge.repository.needs_review = False
    git.to(step, "running")


def test_a_field_that_two_clusters_share_waits_for_both(product, git, forge, standin, approved):
    Managed(product, standin, "twin")
    git.declare("twin", PLANE)
    git.until(lambda: "Another cluster" in product.step(approved)["waiting_for"])
    assert status(forge) == "pending"
    assert "twin" not in str(product.step(approved))
    other = product.plan("twin", NEW, mode="git")["steps"][0]
    product.approve(other)
    git.cleared(other)
    merge(forge, git.cleared(approved))
    git.until(lambda: git.request(other)["state"] == "closed")
    assert product.state(other) == "running"


@pytest.mark.parametrize(
    ("reply", "cause"), [(Reply(503), "503"), (Reply(429, headers={"Retry-After": "1"}), "rate limit")]
)
def test_a_forge_that_is_down_delays_a_step_and_lapses_nothing(product, git, forge, approved, reply, cause):
    git.cleared(approved)
    forge.fault = lambda line, carry_out: reply
    git.until(lambda: cause in product.gates(approved)["git"]["message"])
    git.travel(hours=1)
    git.work()
    assert (product.state(approved), product.gates(approved)["git"]["result"]) == ("approved", "unknown")
    forge.fault = lambda line, carry_out: carry_out()
    git.cleared(approved, limit=300)


def test_a_field_that_goes_missing_or_appears_twice_blocks_until_it_is_mended(product, git, forge, approved):
    git.cleared(approved)
    for text, cause in ((b"workers: v1.33.4\n", "no field"), (TEXT + b"---\n" + TEXT, "2 times")):
        forge.repository.push({PATH: text})
        git.until(lambda cause=cause: cause in product.gates(approved)["git"]["message"] and status(forge) == "pending")
        assert product.state(approved) == "blocked"
    forge.repository.push({PATH: TEXT})
    product.approve(git.to(approved, "ready"))
    assert git.cleared(approved) == 1


def test_a_channel_that_is_set_already_does_not_keep_a_hold_from_holding(product, git, forge, shop):
    forge.repository.push({PATH: TEXT + b"channel: stable-1.34\n"})
    git.declare("shop", PLANE, {"path": PATH, "field": "channel", "value": "stable-{minor}"})
    step = product.plan("shop", NEW, mode="git")["steps"][0]
    product.approve(step)
    git.cleared(step)
    product.hold(step)
    git.to(step, "held")


def test_other_peoples_requests_into_any_branch_from_a_fork_or_across_a_move(product, git, forge, shop):
    repository = forge.repository
    repository.push({"README.md": b"Notes"}, "docs")
    repository.push({PATH: UPGRADED}, "idea")
    elsewhere = repository.open("idea", "docs").number
    renovate = propose(forge, "renovate", {PATH: TEXT.replace(b"version: v1.33.4", b"version: v1.33.5")})
    fork = repository.requests[propose(forge, "fork", {"README.md": b"Hello"})]
    fork.project = 2
    git.until(lambda: status(forge, elsewhere) == "success")
    assert status(forge, renovate) == "pending"
    assert f"/requests/{fork.number}" in product.api.get(f"repositories/{git.id}/")["error"]
    page = product.pages_as().get(f"/clusters/{product.cluster('shop')['id']}/git/")
    assert "needs a plan in gate mode" in Html(page.text).get("requests").text

    git.declare("shop", PLANE | {"path": "shop.yaml"})
    move = propose(forge, "move", {PATH: None, "shop.yaml": TEXT})
    git.until(lambda: status(forge, move) == "success")
    merge(forge, move)
    git.until(lambda: status(forge, renovate) == "pending", limit=3)  # Git would carry its change to the new path.


def test_a_source_is_previewed_and_a_plan_needs_one_that_fits(product, git, forge, shop):
    cluster = f"clusters/{product.cluster('shop')['id']}/"
    edits = [PLANE | {"value": "{minor}"}, {"path": PATH, "field": "<b>", "value": "{version}"}]
    body = {"repository": git.id, "branch": "main", "edits": edits, "version": "1.40.1"}
    good, bad = product.api.post(f"{cluster}preview-source/", body)["edits"]
    assert (good["diff"].splitlines()[1:], bool(bad["problem"])) == (["-version: v1.33.4", '+version: "1.40"'], True)
    assert b"+version: v1.33.5" in product.pages_as().get(f"/{cluster}git/").content

    plan = {"cluster": product.cluster("shop")["id"], "target_version": NEW, "mode": "git"}
    git.declare("shop", PLANE, WORKERS | {"pool": "wrokers"})
    assert "wrokers" in product.api.post("upgrades/", plan, status=400)["detail"]
    product.api.patch(cluster, {"source": None})
    assert product.api.post("upgrades/", plan, status=400)["code"] == "no_source"


def test_with_no_plan_a_hold_waits_for_a_request_to_close_and_for_what_git_declares(
    product, git, forge, shop, approved
):
    def reads(state):
        git.until(lambda: product.cluster("shop")["state"] == state)
        assert product.api.get(f"holds/{hold['id']}/clusters/")["idle"] == (state == "held")

    git.cleared(approved)
    forge.fault = lambda line, carry_out: Reply(503)
    product.api.post(f"upgrades/{approved['upgrade']}/cancel/", {"reason": "Not tonight"})
    git.work()
    hold = product.api.post("holds/", {"scope": "fleet", "reason": "An incident"})
    git.work()
    reads("holding")
    forge.fault = lambda line, carry_out: carry_out()
    reads("held")
    forge.repository.push({PATH: UPGRADED})
    reads("holding")
    shop.upgrade_control_plane(NEW)
    reads("held")


@pytest.mark.parametrize("change", ["hold", "move the source", "remove the source"])
def test_a_source_changes_only_under_its_repositorys_lock_as_in_a_read(product, git, approved, change):
    git.cleared(approved)
    edits = [PLANE | {"value": "{version}"}]
    cluster = f"clusters/{product.cluster('shop')['id']}/"
    source = {"repository": product.api.get(cluster)["source"]["repository"], "branch": "next", "edits": edits}
    with CaptureQueriesContext(connection) as queries:
        if change == "hold":
            product.api.post(f"steps/{approved['id']}/hold/", {"reason": "Outage"})
            product.work()
        else:
            product.api.patch(cluster, {"source": source if change == "move the source" else None})
    kinds = {
        "cluster lock": r'FROM "dashboard_cluster" WHERE "dashboard_cluster"."id" = \(?\d+\)?( FOR .*)?$',
        "repository lock": r'FROM "dashboard_repository" WHERE .* ORDER BY .* LIMIT 1( FOR .*)?$',
        "source": r'^(UPDATE|DELETE FROM) "dashboard_source"',
    }
    order = [kind for each in queries for kind, pattern in kinds.items() if re.search(pattern, each["sql"])]
    assert order[: order.index("source")][-2:] == ["cluster lock", "repository lock"]
