"""Every kind of page in the demo: wide and light, then narrow and dark."""

import re
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.urls import get_resolver, resolve
from playwright.sync_api import expect

from tests.pages.tour import BEHIND_FORMS
from tests.support.served import DESKTOP, PHONE, Served, chromium, scrolls_sideways, tab

pytestmark = pytest.mark.slow

# These look different for each platform and state, so several of each are opened.
SAMPLES = {"cluster": 3, "step": 2}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("demo"), "demo") as served, chromium() as browser:
        yield served, browser


def faults_of(page):
    for viewport, scheme in ((DESKTOP, "light"), (PHONE, "dark")):
        page.set_viewport_size(viewport)
        page.emulate_media(color_scheme=scheme)
        if scrolls_sideways(page):
            yield f"{page.url} scrolls sideways at {viewport['width']} px"
        for violation in Axe().run(page).response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                yield f"{page.url} ({scheme}): {violation['id']}: {violation['nodes'][0]['html'][:200]}"


def test_the_demo_says_that_it_is_simulated_and_puts_problems_first(demo):
    served, browser = demo
    with tab(browser, served) as page:
        page.goto(served.link)
        expect(page.locator("#banners")).to_contain_text("simulated")
        for name, state in (("prod-eu", "ready"), ("prod-us", "blocked"), ("staging", "running")):
            row = page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))
            expect(row.locator(".badge")).to_have_text(state)
        names = page.locator("#clusters a.strong").all_inner_texts()
        assert names.index("prod-us") < names.index("prod-eu") < names.index("staging")

        page.get_by_role("searchbox").fill("env=prod prod-")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Awaiting approval").click()
        expect(page).to_have_url(re.compile(r"q=env%3Dprod.*attention=ready"))
        expect(page.locator("#clusters a.strong")).to_have_text(["prod-data", "prod-eu"])


def test_the_fleet_is_held_from_any_page_by_keyboard(demo):
    served, browser = demo
    with tab(browser, served, PHONE) as page:
        page.goto(served.link)
        page.goto("/audit/")
        page.get_by_role("button", name="Hold fleet").first.focus()
        page.keyboard.press("Enter")
        page.keyboard.type("Incident in progress")
        page.keyboard.press("Enter")
        expect(page.locator("#banners")).to_contain_text("The fleet is held")
        expect(page.get_by_role("row", name="staging").first.locator(".badge")).to_have_text("held")
        assert list(faults_of(page)) == []
        page.get_by_role("button", name="Release this hold").click()
        expect(page.locator("#banners")).not_to_contain_text("The fleet is held")


def test_no_page_has_a_serious_fault(demo):
    served, browser = demo
    with tab(browser, served) as page:
        page.goto(served.link)
        queue, opened, faults = ["/", *BEHIND_FORMS], {}, []
        while queue:
            address = queue.pop(0)
            match = resolve(urlsplit(address).path)
            samples = opened.setdefault(match.view_name, set())
            if (
                not hasattr(match.func, "role")
                or len(samples) >= SAMPLES.get(match.view_name, 1)
                or match.kwargs.get("pk") in samples
            ):
                continue
            samples.add(match.kwargs.get("pk"))
            reply = page.request.get(address)
            assert reply.status == 200, address
            if reply.headers["content-type"].startswith("text/html"):
                page.goto(address)
                faults += faults_of(page)
                queue += page.eval_on_selector_all(
                    "a[href^='/']", "links => links.map(link => link.getAttribute('href'))"
                )
        assert faults == []

    live = {
        route.name for route in get_resolver().url_patterns if getattr(getattr(route, "callback", None), "live", None)
    }
    assert live - {name for name, samples in opened.items() if samples} <= {
        "hold-detail"
    }  # The test above opens that one.
