"""The `upgate` command as a real process, and a real browser pointed at it."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import urllib3
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import launch
from tests.support.product import Api, Journey
from upgate.lab.waiting import wait_until

UPGATE = (sys.executable, "-m", "upgate")
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
PATIENCE_SECONDS = 60


class HttpApi(Api):
    def __init__(self, url, token):
        self.url, self.headers = url, {"Authorization": f"Bearer {token}"}

    def call(self, method, path, body=None):
        reply = urllib3.request(
            method.upper(), f"{self.url}/api/v1/{path}", json=body, headers=self.headers, timeout=60
        )
        return reply.status, reply.json() if reply.data else None


class Served(Journey):
    """`upgate serve` or `upgate demo`, with its data and its output in `folder`."""

    def __init__(self, folder, subcommand="serve", command=UPGATE):
        self.folder, self.subcommand, self.command = folder, subcommand, command
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("UPGATE_", "DJANGO_"))}
        self.environment = inherited | {"UPGATE_DATA_DIR": str(folder / "data")}
        self.port = 0

    def __enter__(self):
        with (self.folder / "log").open("w") as log:
            command = [*self.command, self.subcommand, "--port", str(self.port)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.environment, cwd=self.folder)
        try:
            self.link = wait_until(self._address, 2 * PATIENCE_SECONDS, what="the server's address")
            self.url = self.environment["UPGATE_PUBLIC_URL"] = re.match(r"http://[^/]+", self.link)[0]
            self.port = int(self.url.rpartition(":")[2])
            assert urllib3.request("GET", f"{self.url}/healthz", timeout=PATIENCE_SECONDS).status == 200
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, raised, *_):
        self.process.terminate()
        try:
            self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
        assert raised or "Traceback" not in self.log, self.log

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def run(self, *arguments):
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=self.environment,
            cwd=self.folder,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def add_admin(self):
        self.run("user", "add", "admin", "--role", "admin")
        self.api = HttpApi(self.url, self.run("token", "create", "admin"))

    def connect(self, name, kubeconfig):
        self.api.post("connections/", {"name": name, "kubeconfig": kubeconfig}, status=201)
        wait_until(lambda: any(each["name"] == name for each in self.clusters()), PATIENCE_SECONDS, interval=0.2)
        return self.cluster(name)

    def _address(self):
        assert self.process.poll() is None, self.log
        found = re.search(r"(http://127\.0\.0\.1:\d+\S*)\n", self.log)
        return found and found[1]


@contextmanager
def chromium():
    """Leave this before any test that uses Django in this process: Playwright keeps an event loop running."""
    with sync_playwright() as playwright:
        expect.set_options(timeout=1000 * PATIENCE_SECONDS)
        browser = launch(playwright)
        yield browser
        browser.close()


@contextmanager
def tab(browser, served, viewport=DESKTOP, **options):
    """A page that must end with no console error, and no request to another host."""
    context = browser.new_context(base_url=served.url, viewport=viewport, **options)
    context.set_default_timeout(1000 * PATIENCE_SECONDS)
    page, complaints = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and complaints.append(f"{page.url}: {message.text}"))
    page.on("pageerror", lambda error: complaints.append(f"{page.url}: {error}"))
    page.on("request", lambda sent: sent.url.startswith((served.url, "data:")) or complaints.append(sent.url))
    page.complaints = complaints
    try:
        yield page
    finally:
        context.close()
    assert complaints == []


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
