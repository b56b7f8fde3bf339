"""A real repository that declares a cluster's versions, for the live suite and the fault benchmark."""

import yaml

from tests.support.programs.gitea import GiteaRepository

PATH = "cluster.yaml"


class GitOps:
    """Keeps each part's version in Gitea, and plays Flux: a tick calls `declare(part, version)` for each change."""

    def __init__(self, gitea, versions, declare):
        self.applied, self.declare = versions, declare
        self.repository = GiteaRepository(gitea, {PATH: yaml.safe_dump(versions).encode()})

    def register(self, upgate, cluster_id, edit_of, **fields):
        """Make it the cluster's source. `edit_of(part)` adds to a part's edit, and `fields` to the repository."""
        added = upgate.api.post("repositories/", self.repository.address() | fields)
        edits = [{"path": PATH, "field": part, "value": "{version}"} | edit_of(part) for part in self.applied]
        source = {"repository": added["id"], "branch": "main", "edits": edits}
        upgate.api.patch(f"clusters/{cluster_id}/", {"source": source})

    def tick(self):
        declared = yaml.safe_load(self.repository.file(PATH))
        for part, version in declared.items() - self.applied.items():
            self.declare(part, version)
        self.applied = declared

    def act_as_owner(self, upgrade):
        """Play a team that merges as soon as Gitea's branch protection lets it, and then Flux."""
        for request in self.repository.call("GET", "/pulls?state=open").json():
            self.repository.merge(request["number"])
        self.tick()
