"""`upgate serve`, a real kube-apiserver and a real browser."""

import pytest
from playwright.sync_api import expect

from tests.support.openshift import paused, requested
from tests.support.served import PATIENCE_SECONDS, Served, chromium, tab
from upgate.lab.openshift import SimulatedOpenShift, load_capture
from upgate.lab.runner import tick_until
from upgate.lab.waiting import wait_until


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("serve")) as served, chromium() as browser:
        served.add_admin()
        yield served, browser


@pytest.fixture
def page(site):
    served, browser = site
    with tab(browser, served) as page:
        page.goto(served.run("user", "link", "admin"))
        yield page
    for upgrade in served.api.get("upgrades/?settled=false")["results"]:
        served.api.call("post", f"upgrades/{upgrade['id']}/cancel/", {"reason": "The test has ended."})
    for connection in served.api.get("connections/")["results"]:
        served.api.delete(f"connections/{connection['id']}/")


def test_from_an_empty_installation_to_a_finished_upgrade(page, real_apiserver):
    cluster = SimulatedOpenShift(real_apiserver.api, pools={"worker": 3}).install()
    state = page.locator("#step-state")

    def approve():
        expect(state).to_have_text("ready")
        page.get_by_label("I know that this cannot be undone").check()
        page.get_by_role("button", name="Approve").click()

    page.goto("/")
    page.locator("#first-run").get_by_role("link", name="Add a connection").click()
    page.get_by_label("Name", exact=True).fill("prod")
    page.get_by_label("Kubeconfig", exact=True).fill(real_apiserver.kubeconfig())
    page.get_by_role("button", name="Connect", exact=True).click()
    page.locator("#clusters").get_by_role("link", name="prod").click()
    untouched = cluster.cluster_version(), cluster.pool("worker")
    page.get_by_role("link", name="Plan an upgrade").click()
    page.get_by_role("link", name="4.18.11").click()
    page.get_by_role("button", name="Make the plan").click()
    page.get_by_role("link", name="Review and approve").click()
    expect(page.locator("#writes")).to_contain_text('+ spec.desiredUpdate.version: "4.18.11"')
    assert (cluster.cluster_version(), cluster.pool("worker")) == untouched

    approve()
    wait_until(lambda: paused(cluster), PATIENCE_SECONDS)
    expect(page.locator("#facts")).to_contain_text("The cluster to confirm")
    assert requested(cluster) is None
    page.evaluate("window.neverReloaded = true")
    cluster.tick()
    wait_until(lambda: requested(cluster) == "4.18.11", PATIENCE_SECONDS)
    tick_until(cluster.in_flight, cluster)
    expect(page.locator("#progress")).to_contain_text("22/23 updated")
    cluster.settle()
    expect(state).to_have_text("done")
    assert page.evaluate("window.neverReloaded")
    assert set(cluster.node_versions("worker").values()) == {"4.18.10"}

    page.get_by_role("link", name="Next step").click()
    approve()
    wait_until(lambda: not paused(cluster), PATIENCE_SECONDS)
    tick_until(cluster.in_flight, cluster)
    page.get_by_role("button", name="Hold", exact=True).first.click()
    page.keyboard.type("Latency is up")
    page.keyboard.press("Enter")
    wait_until(lambda: paused(cluster), PATIENCE_SECONDS)
    cluster.tick()
    expect(page.locator("#facts")).to_contain_text("What had already started: Node/worker-0")
    expect(state).to_have_text("holding")
    cluster.settle()
    expect(state).to_have_text("held")
    assert sorted(cluster.node_versions("worker").values()) == ["4.18.10", "4.18.10", "4.18.11"]

    page.get_by_role("button", name="Release").click()
    wait_until(lambda: not paused(cluster), PATIENCE_SECONDS)
    cluster.settle()
    expect(page.locator("#ended")).to_contain_text("The plan is done")
    assert set(cluster.node_versions().values()) == {"4.18.11"}

    page.get_by_role("link", name="Back to prod").click()
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".lanes")).to_contain_text("worker-0")
    expect(page.locator("#timeline ol")).to_contain_text("Latency is up")


def test_a_real_capture_is_polled_and_shown(site, page, real_apiserver, reference_data):
    data = reference_data / "openshift"
    load_capture(
        real_apiserver.api,
        data / "captures/4.16.0-ec2-control-plane-updated-pdb-prohibits-draining",
        crds=data / "crds",
    )
    served, _ = site
    path = served.folder / "kubeconfig"
    path.write_text(real_apiserver.kubeconfig())
    served.run("connection", "add", "build-farm", "--kubeconfig", path)

    page.goto("/")
    page.locator("#clusters").get_by_role("link", name="build-farm").click()
    pool = page.locator("section", has=page.get_by_role("heading", name="Pool worker"))
    expect(pool).to_contain_text("22/59 updated")
    expect(pool.locator(".grid .node")).to_have_count(59)
    pool.get_by_role("link", name="7 degraded").click()
    expect(page.locator("#nodes tbody a")).to_have_count(7)
    expect(page.locator("#nodes")).to_contain_text("failed to drain node")
