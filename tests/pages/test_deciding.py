"""What happens to a step's page while someone is reading it."""

from itertools import count

import pytest
from playwright.sync_api import expect

from tests.support.openshift import requested
from tests.support.served import DESKTOP, PATIENCE_SECONDS, PHONE, Served, chromium, scrolls_sideways, tab
from upgate.lab.openshift import SimulatedOpenShift, faults
from upgate.lab.standin import StandIn
from upgate.lab.waiting import wait_until

pytestmark = pytest.mark.slow

numbers = count()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with StandIn() as lab, Served(tmp_path_factory.mktemp("serve")) as served, chromium() as browser:
        served.add_admin()
        with tab(browser, served) as page:
            page.goto(served.run("user", "link", "admin"))
            session = page.context.storage_state()
        yield lab, served, lambda *more, **options: tab(browser, served, *more, storage_state=session, **options)


@pytest.fixture
def ready(site):
    """A cluster of its own, and the address of its first step."""
    lab, served, _ = site
    home = lab.add_cluster(name := f"cluster-{next(numbers)}")
    cluster = SimulatedOpenShift(home.api, pools={"worker": 1}).install()
    upgrade = served.api.post(
        "upgrades/", {"cluster": served.connect(name, home.kubeconfig())["id"], "target_version": "4.18.11"}
    )
    step = upgrade["steps"][0]
    wait_until(lambda: served.state(step) == "ready", PATIENCE_SECONDS, interval=0.2)
    yield cluster, f"/steps/{step['id']}/"
    served.api.post(f"upgrades/{upgrade['id']}/cancel/", {"reason": "The test has ended."})


def confirm_and_approve(page):
    page.get_by_label("I know that this cannot be undone").check()
    page.get_by_role("button", name="Approve").click()


def await_request(cluster):
    wait_until(lambda: cluster.tick() or requested(cluster), PATIENCE_SECONDS)


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_changed_evidence_must_be_read_and_nothing_moves_or_is_lost(site, ready, viewport):
    cluster, address = ready
    with site[2](viewport) as page:
        page.goto(address)
        expect(page.locator("#link-state")).to_be_visible()
        approve = page.get_by_role("button", name="Approve")
        page.get_by_label("I know that this cannot be undone").check()
        page.locator("#writes summary").first.click()
        page.evaluate("scrollTo(0, 40)")
        approve.hover()
        place, scroll = approve.bounding_box(), page.evaluate("scrollY")
        assert place["y"] + place["height"] < viewport["height"]

        cluster.pause("worker")
        cluster.settle()
        expect(page.locator("#evidence-changed")).to_contain_text("New: Gate pools: warn")
        assert (approve.bounding_box(), page.evaluate("scrollY")) == (place, scroll)
        expect(page.locator("#writes details").first).to_have_attribute("open", "")
        assert not scrolls_sideways(page)

        approve.click()
        expect(page.get_by_role("button", name="I have read this")).to_be_focused()
        expect(page.locator("#step-state")).to_have_text("ready")
        page.keyboard.press("Enter")
        approve.click()
        await_request(cluster)

        expect(page.locator("#step-state")).to_have_text("running")
        page.get_by_role("button", name="Hold", exact=True).first.click()
        page.keyboard.type("Half a reas")
        for _ in range(12):
            cluster.tick()
        expect(page.locator("#facts")).to_contain_text("cannot be stopped")
        page.keyboard.type("on")
        page.keyboard.press("Enter")
        expect(page.locator("#decide")).to_contain_text("Half a reason")
        expect(page.locator("#step-state")).to_have_text("holding")


def test_without_javascript_stale_evidence_is_explained_and_approve_and_hold_work(site, ready):
    cluster, address = ready
    served = site[1]
    with site[2](PHONE, java_script_enabled=False) as page:
        page.goto(address)
        cluster.pause("worker")
        cluster.settle()
        wait_until(lambda: served.gates({"id": address.split("/")[2]})["pools"]["result"] == "warn", PATIENCE_SECONDS)
        confirm_and_approve(page)
        expect(page.get_by_role("alert").first).to_contain_text("New: Gate pools: warn")
        assert requested(cluster) is None

        confirm_and_approve(page)
        wait_until(lambda: requested(cluster), PATIENCE_SECONDS)
        page.get_by_role("button", name="Hold", exact=True).first.click()
        page.locator(":popover-open").get_by_label("Reason").fill("Second thoughts")
        page.keyboard.press("Enter")
        wait_until(lambda: not requested(cluster), PATIENCE_SECONDS)


def test_a_blocking_gate_is_waived_from_the_page(site, ready):
    cluster, address = ready
    with site[2](PHONE) as page:
        page.goto(address)
        cluster.inject(faults.NotReadyNode("worker-0"))
        expect(page.get_by_role("button", name="Approve")).to_be_disabled()
        page.locator("#gate-nodes").get_by_role("button", name="Waive").first.click()
        page.keyboard.type("Being replaced")
        page.keyboard.press("Enter")
        expect(page.locator("#gate-nodes .badge").last).to_have_text("waived")
        expect(page.locator("#record")).to_contain_text("Being replaced")


def test_a_page_says_when_it_has_lost_the_server_and_catches_up(site, ready):
    cluster, address = ready
    served = site[1]
    with site[2]() as page:
        page.goto(address)
        expect(page.locator("#link-state")).to_be_visible()
        served.__exit__(None)
        expect(page.locator("#link-lost")).to_be_visible()
        cluster.inject(faults.NotReadyNode("worker-0"))
        served.__enter__()
        expect(page.locator("#step-state")).to_have_text("blocked")
        expect(page.locator("#link-lost")).to_be_hidden()
        page.complaints[:] = [each for each in page.complaints if "WebSocket connection" not in each]


def test_times_are_local_with_utc_on_hover(site, ready):
    with site[2](timezone_id="Asia/Kolkata", locale="en-GB") as page:
        page.goto("/audit/")
        time = page.locator("tbody time").first
        expect(time).not_to_contain_text("UTC")
        utc_minute, local_minute = (
            int(text.split(":")[1]) for text in (time.get_attribute("title"), time.inner_text())
        )
        assert time.get_attribute("title").endswith("UTC")
        assert local_minute == (utc_minute + 30) % 60
