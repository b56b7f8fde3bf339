"""A roll whose versions Upgate sets in a real Gitea, judged by the requests, branches and merges that Gitea lists."""

from tests.support.faults.rolls import ClusterApiRoll, machines_in_flight
from tests.support.faults.witness import AFTER_HELD, TWICE, UNAPPROVED, UNRECORDED
from tests.support.gitops import GitOps

PLANE, POOL = "control-plane", "md-0"


class GitRoll(ClusterApiRoll):
    """A patch upgrade in Git mode. Upgate opens and merges each step's request, and `GitOps` plays Flux."""

    retried_from = ("failed",)  # The forge has refused its commit.
    patience = 900  # Each spoilt merge costs its lease and a back-off, of up to 90 s together.

    def __init__(self, api, name, gitea, forge_url):
        super().__init__(api, name)
        self.name, self.forge_url = name, forge_url
        versions = dict.fromkeys((PLANE, POOL), self.cluster.get(PLANE)["spec"]["version"])
        self.git = GitOps(gitea, versions, self.cluster.set_version)
        self.requests = PullRequests(self.git.repository.all_requests, self.git.repository.all_branches)
        self.controllers = (*self.controllers, self.git)

    def register(self, upgate, cluster_id):
        edits = {PLANE: {}, POOL: {"pool": f"{self.name}-{POOL}"}}
        self.git.register(upgate, cluster_id, edits.get, name=self.name, url=self.forge_url)

    def plan(self):
        minor, _, patch = self.git.applied[POOL].rpartition(".")
        return {"mode": "git", "target_version": f"{minor}.{int(patch) + 1}"}

    def change(self, number):
        """Change nothing, since the plan's own steps do."""

    def shows_the_change(self, snapshot):
        return True

    def is_moving(self):
        return any(machines_in_flight(self.cluster.machines(part)) for part in self.git.applied)


class PullRequests:
    """A step's first approval allows one request on one branch, and so does each retry. None merges after `held`."""

    def __init__(self, opened, branches):
        """Both are functions, which return Gitea's listings as they are now."""
        self.opened, self.branches, self.breaches = opened, branches, []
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

    def merged(self):
        return {each["merge_commit_sha"] for each in self.opened() if each["merged"]}

    def _unapproved(self):
        branches = {each["name"] for each in self.branches()}
        return [(UNAPPROVED, f"branch {branch}") for branch in branches - self._allowed - {"main"}]
