"""A real Gitea on loopback, with an admin who plays the team and a bot whose token Upgate gets."""

import os
import secrets
import subprocess
from base64 import b64encode
from itertools import chain, count, takewhile

import requests

from tests.support.programs.packages import program
from tests.support.programs.processes import running
from tests.support.programs.services import _Service
from upgate.lab.credentials import HOST
from upgate.lab.waiting import wait_until

CONFIG = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = http://{host}:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[log]
LEVEL = warn
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
"""


class Gitea(_Service):
    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    def start(self):
        log = self.folder / "gitea.log"
        self._process.enter_context(running(self._command("web"), log, ready=self._ready, env=self._environment()))

    def _prepare(self):
        (self.folder / "app.ini").write_text(CONFIG.format(host=HOST, port=self.port))
        admin = ["--username=team", f"--password={self.password}", "--email=team@example.com", "--admin"]
        for arguments in (["migrate"], ["admin", "user", "create", *admin]):
            subprocess.run(self._command(*arguments), env=self._environment(), check=True, capture_output=True)

    def _command(self, *arguments):
        return [program("gitea"), "--work-path", self.folder, "--config", self.folder / "app.ini", *arguments]

    def _environment(self):
        path = f"{program('gitea').parent}:{os.environ['PATH']}"
        return {"PATH": path, "HOME": str(self.folder), "USER": "gitea"}

    def _ready(self):
        try:
            return requests.get(f"{self.url}/api/healthz", timeout=2).ok
        except requests.RequestException:
            return False

    def call(self, method, path, body=None, *, user="team", check=True):
        reply = requests.request(method, f"{self.url}/api/v1{path}", json=body, auth=(user, self.password), timeout=60)
        assert reply.ok or not check, (reply.status_code, reply.text)
        return reply


class GiteaRepository:
    """A private repository whose main branch requires the status `upgate`."""

    def __init__(self, gitea, files):
        self.gitea, name = gitea, f"fleet-{secrets.token_hex(3)}"
        self.project, self.bot = f"team/{name}", f"bot-{name}"
        account = {"username": self.bot, "email": f"{self.bot}@example.com", "password": gitea.password}
        gitea.call("POST", "/admin/users", account | {"must_change_password": False})
        gitea.call("POST", "/user/repos", {"name": name, "private": True, "default_branch": "main", "auto_init": True})
        self.call("PUT", f"/collaborators/{self.bot}", {"permission": "write"})
        self.push(files)
        protection = {"rule_name": "main", "enable_status_check": True, "status_check_contexts": ["upgate"]}
        self.call("POST", "/branch_protections", protection | {"enable_push": True})
        self.token = self.new_token()

    def new_token(self):
        wanted = {"name": secrets.token_hex(4), "scopes": ["write:repository"]}
        made = self.gitea.call("POST", f"/users/{self.bot}/tokens", wanted, user=self.bot).json()
        self.token_id = made["id"]
        return made["sha1"]

    def revoke_token(self):
        self.gitea.call("DELETE", f"/users/{self.bot}/tokens/{self.token_id}", user=self.bot)

    def address(self):
        return {"kind": "gitea", "url": self.gitea.url, "project": self.project, "token": self.token}

    def call(self, method, path, body=None, **options):
        return self.gitea.call(method, f"/repos/{self.project}{path}", body, **options)

    def push(self, files, branch="main", *, new=False):
        changes = [
            {"operation": "upload", "path": path, "content": b64encode(content).decode()}
            for path, content in files.items()
        ]
        self.call("POST", "/contents", {"branch": "main" if new else branch, "new_branch": branch, "files": changes})

    def file(self, path):
        return self.call("GET", f"/raw/{path}").content

    def open(self, branch, files):
        self.push(files, branch, new=True)
        return self.call("POST", "/pulls", {"head": branch, "base": "main", "title": branch}).json()["number"]

    def request(self, number):
        return self.call("GET", f"/pulls/{number}").json()

    def all_requests(self):
        return self._list("/pulls?state=all")

    def all_branches(self):
        return self._list("/branches?")

    def _list(self, path):
        pages = (self.call("GET", f"{path}&limit=50&page={page}").json() for page in count(1))
        return list(chain.from_iterable(takewhile(bool, pages)))

    def status(self, number):
        statuses = self.call("GET", f"/commits/{self.request(number)['head']['sha']}/status").json()["statuses"]
        return next((each["status"] for each in statuses or () if each["context"] == "upgate"), None)

    def merge(self, number):
        """Try to merge as someone who may not override the protection, and say whether it worked."""

        def answered():
            reply = self.call("POST", f"/pulls/{number}/merge", {"Do": "merge"}, user=self.bot, check=False)
            return "try again later" not in reply.text and [reply.ok]

        return wait_until(answered, interval=0.3)[0]
