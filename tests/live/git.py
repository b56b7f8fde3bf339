"""A repository that declares the cluster's versions, for `--mode git`."""

import yaml

from tests.support.programs.gitea import GiteaRepository

PATH = "cluster.yaml"


class GitOps:
    """Plays a team that merges as soon as Gitea's branch protection lets it, and a Flux that applies each merge."""

    def __init__(self, gitea, platform, moment):
        self.platform, self.applied = platform, platform.declared_versions(moment)
        self.repository = GiteaRepository(gitea, {PATH: yaml.safe_dump(self.applied).encode()})

    def register(self, upgate, cluster):
        added = upgate.api.post("repositories/", {"name": "live", **self.repository.address()})
        edits = [
            {"path": PATH, "field": pool, "value": "{version}"} | self.platform.edit_of(pool) for pool in self.applied
        ]
        source = {"repository": added["id"], "branch": "main", "edits": edits}
        upgate.api.patch(f"clusters/{cluster['id']}/", {"source": source})

    def sync(self, upgrade):
        for request in self.repository.call("GET", "/pulls?state=open").json():
            self.repository.merge(request["number"])
        declared = yaml.safe_load(self.repository.file(PATH))
        for pool, version in declared.items() - self.applied.items():
            self.platform.declare(pool, version)
        self.applied = declared
