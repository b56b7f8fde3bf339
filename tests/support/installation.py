"""Upgate as separate processes, started by its own commands, for tests and benchmarks.

    with Postgres() as postgres, Redis() as redis, Installation(postgres.url, redis.url) as upgate:
        upgate.start_all(workers=2)
        upgate.connect("prod", server.kubeconfig())

With neither URL, `start_all` runs the one process of a single machine.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import requests
import urllib3
from cryptography.fernet import Fernet

from tests.support.journey import Calls, Journey
from tests.support.programs.processes import free_ports, running
from upgate.lab.waiting import wait_until

UPGATE = (sys.executable, "-m", "upgate")


def clean_environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("UPGATE_", "DJANGO_"))}
    return inherited | {name: str(value) for name, value in settings.items()}


def follow_link(link):
    """Open a sign-in link and press its button, and return the session that is then signed in."""
    browser = requests.Session()
    browser.get(link).raise_for_status()
    address, _, ticket = link.partition("?ticket=")
    form = {"ticket": ticket, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    assert browser.post(address, form, allow_redirects=False).headers["Location"] == "/"
    return browser


class HttpApi(Calls):
    def __init__(self, url, token):
        self.url, self.token = url, token
        self.http = urllib3.PoolManager(maxsize=16, headers={"Authorization": f"Bearer {token}"}, retries=False)

    def call(self, method, path, body=None):
        body = None if method == "get" else body
        reply = self.http.request(method.upper(), f"{self.url}/api/v1/{path}", json=body, timeout=60)
        return reply.status, reply.json() if "json" in reply.headers.get("Content-Type", "") else None


class Installation(Journey):
    """`python` has the Upgate to run, and `settings` are its environment. `processes` has each child by name."""

    def __init__(self, database_url="", redis_url="", *, python=sys.executable, **settings):
        self.command = (python, "-m", "upgate")
        (self.port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="upgate-installation-"))
        defaults = {
            "UPGATE_DATA_DIR": self.folder,
            "UPGATE_DATABASE_URL": database_url,
            "UPGATE_REDIS_URL": redis_url,
            "UPGATE_PUBLIC_URL": self.url,
            "UPGATE_ENCRYPTION_KEY": Fernet.generate_key().decode(),
        }
        self.env = clean_environment(**(defaults | settings))
        self.processes = {}
        self._stacks, self._log_starts = {}, {}

    def __enter__(self):
        return self

    def __exit__(self, raised, *_):
        for name in list(self.processes):
            self.kill(name)
        for log in sorted(self.folder.glob("*.log")) if raised else ():
            print(f"--- {log.name}\n{log.read_text()[-4000:]}", file=sys.stderr)
        shutil.rmtree(self.folder)

    def run(self, *arguments, status=0, **settings):
        command = [*self.command, *map(str, arguments)]
        env = self.env | settings
        done = subprocess.run(command, cwd=self.folder, env=env, input="", capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done

    def start(self, name, *arguments):
        """Returns at once: see `wait_for_start`."""
        self._log_starts[name] = len(self.log(name)) if name in self._log_starts else 0
        stack = self._stacks[name] = ExitStack()
        self.processes[name] = stack.enter_context(
            running([*self.command, *map(str, arguments)], self.folder / f"{name}.log", env=self.env)
        )

    def start_all(self, workers=2, schedulers=1):
        self.start("web", "serve", "--port", self.port)
        if self.env["UPGATE_REDIS_URL"]:
            for number in range(workers):
                self.start(f"worker-{number}", "worker")
            for number in range(schedulers):
                self.start(f"scheduler-{number}", "scheduler")
        for name in self.processes:
            self.wait_for_start(name)
        return self

    def has_started(self, name):
        return "Upgate" in self.log(name)[self._log_starts[name] :]

    def wait_for_start(self, name):
        child = self.processes[name]
        wait_until(lambda: child.poll() is not None or self.has_started(name), 120, what=f"{name} to start")
        assert child.poll() is None, self.log(name)

    def kill(self, name):
        del self.processes[name]
        self._stacks.pop(name).close()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def get(self, path, **options):
        return urllib3.request("GET", self.url + path, retries=False, timeout=60, **options)

    @cached_property
    def api(self):
        self.run("user", "add", "admin", "--role", "admin")
        return HttpApi(self.url, self.run("token", "create", "admin").stdout.strip())

    def connect(self, name, kubeconfig):
        added = self.api.post("connections/", {"name": name, "kubeconfig": kubeconfig}, status=201)
        wait_until(lambda: self.api.get(f"connections/{added['id']}/")["observed_at"], 60, interval=0.2)
        return added

    def plan(self, cluster_name, target_version=None, **more):
        body = {"cluster": self.cluster(cluster_name)["id"], "target_version": target_version, **more}
        return self.api.post("upgrades/", body, status=201)

    def wait_for(self, step, *states, timeout=60):
        wait_until(lambda: self.state(step) in states, timeout, what=f"step {step['id']} to be {states}", interval=0.1)
