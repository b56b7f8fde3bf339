"""The `upgate` command as a real process."""

import re
import subprocess

import urllib3

from tests.support.installation import UPGATE, HttpApi, clean_environment
from tests.support.journey import Journey
from upgate.lab.waiting import wait_until

PATIENCE_SECONDS = 60


class Served(Journey):
    """`upgate serve` or `upgate demo`, with its data and its output in `folder`."""

    def __init__(self, folder, subcommand="serve", command=UPGATE):
        self.folder, self.subcommand, self.command = folder, subcommand, command
        self.environment = clean_environment(UPGATE_DATA_DIR=folder / "data")
        self.port = 0

    def __enter__(self):
        with (self.folder / "log").open("w") as log:
            command = [*self.command, self.subcommand, "--port", str(self.port)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.environment, cwd=self.folder)
        try:
            self.link = wait_until(self._address, 5 * PATIENCE_SECONDS, what="the server's address")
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

    def sign_in_link(self, name):
        (user,) = [each for each in self.api.get("users/")["results"] if each["name"] == name]
        return self.api.post(f"users/{user['id']}/link/")["link"]

    def _address(self):
        assert self.process.poll() is None, self.log
        found = re.search(r"(http://127\.0\.0\.1:\d+\S*)\n", self.log)
        return found and found[1]
