"""A roll whose versions Upgate sets in a real Gitea, judged by the requests, branches and merges that Gitea lists."""

from itertools import chain, count, takewhile

import yaml

from tests.support.faults.rolls import ClusterApiRoll, machines_in_flight
from tests.support.faults.witness import AFTER_HELD, TWICE, UNAPPROVED, UNRECORDED
from tests.support.programs.gitea import GiteaRepository

PATH = "cluster.yaml"
PLANE, POOL = "control-plane", "md-0"


class GitRoll(ClusterApiRoll):
    """A patch upgrade in Git mode. Upgate opens and merges each step's request, and this plays Flux."""

    retried_from = ("failed",)  # The forge has refused its commit.

    def __init__(self, api, name, gitea, forge_url):
        super().__init__(api, name)
        self.name, self.forge_url = name, forge_url
        self.applied = dict.fromkeys((PLANE, POOL), self.cluster.get(PLANE)["spec"]["version"])
        self.repository = GiteaRepository(gitea, {PATH: yaml.safe_dump(self.applied).encode()})
        self.requests = PullRequests(self.repository)
        self.controllers = (*self.controllers, self)

    def register(self, upgate, cluster_id):
        added = upgate.api.post("repositories/", self.repository.address() | {"name": self.name, "url": self.forge_url})
        edit = {"path": PATH, "value": "{version}"}
        edits = [edit | {"field": PLANE}, edit | {"field": POOL, "pool": f"{self.name}-{POOL}"}]
        source = {"repository": added["id"], "branch": "main", "edits": edits}
        upgate.api.patch(f"clusters/{cluster_id}/", {"source": source})

    def plan(self):
        minor, _, patch = self.applied[POOL].rpartition(".")
        return {"mode": "git", "target_version": f"{minor}.{int(patch) + 1}"}

    def change(self, number):
        """Change nothing, since the plan's own steps do."""

    def shows_the_change(self, snapshot):
        return True

    def is_moving(self):
        return any(machines_in_flight(self.cluster.machines(part)) for part in self.applied)

    def tick(self):
        declared = yaml.safe_load(self.repository.file(PATH))
        for part, version in declared.items() - self.applied.items():
            self.cluster.set_version(part, version)
        self.applied = declared


class PullRequests:
    """A step's first approval allows one request on one branch, and so does each retry. None merges after `held`."""

    def __init__(self, repository):
        self.repository, self.breaches = repository, []
        self._allowed, self._merged_when_held = set(), None

    def approving(self, step):
        for branch in {each["params"]["branch"] for each in step["writes"] if each["key"].startswith("pull-request:")}:
            self.breaches += self._unapproved()
            self._allowed.add(branch)

    def held(self):
        self._merged_when_held = self.merged() if self._merged_when_held is None else self._merged_when_held

    def releasing(self):
        if self._merged_when_held is not None:
            self.breaches += [(AFTER_HELD, f"merge {commit}") for commit in self.merged() - self._merged_when_held]
        self._merged_when_held = None

    def verdict(self, trail):
        self.releasing()
        branches = [each["head"]["label"] for each in self.opened()]
        twice = [(TWICE, f"request from {branch}") for branch in set(branches) if branches.count(branch) > 1]
        unrecorded = [(UNRECORDED, f"merge {commit}") for commit in self.merged() if commit not in str(trail)]
        return self.breaches + self._unapproved() + twice + unrecorded

    def opened(self):
        return self._list("/pulls?state=all")

    def merged(self):
        return {each["merge_commit_sha"] for each in self.opened() if each["merged"]}

    def _unapproved(self):
        branches = {each["name"] for each in self._list("/branches?")}
        return [(UNAPPROVED, f"branch {branch}") for branch in branches - self._allowed - {"main"}]

    def _list(self, path):
        pages = (self.repository.call("GET", f"{path}&limit=50&page={page}").json() for page in count(1))
        return list(chain.from_iterable(takewhile(bool, pages)))
