"""People with a page open."""

import asyncio
import random
import threading
import time
from contextlib import contextmanager
from urllib.parse import quote

import requests
from playwright.sync_api import sync_playwright
from websockets.asyncio.client import connect

from tests.support import browser
from tests.support.installation import follow_link
from upgate.lab.kinds import NODE
from upgate.lab.openshift.names import as_annotations
from upgate.lab.waiting import wait_until


def sign_in(upgate):
    """The admin's Cookie header."""
    assert upgate.api
    link = next(word for word in upgate.run("user", "link", "admin").stdout.split() if word.startswith("http"))
    (browser := requests.Session()).get(link)  # For a baseline from before 0.2.0, that signs in.
    cookies = browser.cookies if "sessionid" in browser.cookies else follow_link(link).cookies
    return "; ".join(f"{name}={value}" for name, value in cookies.items())


@contextmanager
def sockets(upgate, cookie, path, count, on_page=lambda viewer, html: None):
    """As many websockets as browsers would open for this page. Enters once each has had its first copy."""
    address, served, leaving = f"{upgate.url.replace('http', 'ws')}/live/?page={quote(path)}", set(), threading.Event()

    async def view(viewer):
        async with connect(
            address,
            origin=upgate.url,
            additional_headers={"Cookie": cookie},
            max_size=None,
            proxy=None,
            open_timeout=None,
            ping_interval=None,
        ) as socket:
            async for html in socket:
                if html:
                    served.add(viewer)
                    on_page(viewer, html)

    async def everyone():
        tasks = [asyncio.create_task(view(viewer)) for viewer in range(count)]
        await asyncio.to_thread(leaving.wait)
        for task in tasks:
            assert task.cancel(), f"A viewer was cut off: {task.exception()}"

    thread = threading.Thread(target=asyncio.run, args=[everyone()], daemon=True)
    thread.start()
    try:
        wait_until(lambda: len(served) == count, 300, what="every viewer to get the page")
        yield
    finally:
        leaving.set()
        thread.join()


@contextmanager
def chromium(upgate, cookie):
    with sync_playwright() as playwright:
        context = browser.launch(playwright).new_context(bypass_csp=True)
        pairs = (each.split("=", 1) for each in cookie.split("; "))
        context.add_cookies([{"name": name, "value": value, "url": upgate.url} for name, value in pairs])
        yield context


def change_to_viewers(upgate, cookie, api, path, *, viewers=100, changes=20):
    """Seconds from each patch being sent to each websocket having it, and to a real browser's page showing it."""
    current, arrivals, by_socket, by_browser = "", {}, [], []

    def note(viewer, html):
        if current and current in html:
            arrivals.setdefault(viewer, time.monotonic())

    with chromium(upgate, cookie) as context, sockets(upgate, cookie, path, viewers, note):
        page = context.new_page()
        page.goto(upgate.url + path)
        time.sleep(5)  # For a worker to notice the viewers, and list the cluster.
        for number in range(changes):
            time.sleep(random.uniform(0.1, 0.8))
            current = f"change number {number}."
            arrivals.clear()
            page.evaluate(_AWAIT_TEXT, current)
            sent, sent_by_wall = time.monotonic(), time.time()
            reason = as_annotations({"state": "Degraded", "reason": current})
            api.merge_patch(NODE, "master-0", {"metadata": {"annotations": reason}})
            wait_until(lambda: len(arrivals) == viewers, 60, what="every viewer to see the change")
            by_socket += [at - sent for at in arrivals.values()]
            by_browser.append(page.evaluate("window.shown") / 1000 - sent_by_wall)
    return by_socket, by_browser


_AWAIT_TEXT = """text => { window.shown = new Promise(resolve => {
    const observer = new MutationObserver(() => {
        if (document.body.textContent.includes(text)) { observer.disconnect(); resolve(Date.now()); }
    });
    observer.observe(document.body, {subtree: true, childList: true, characterData: true});
}); }"""
