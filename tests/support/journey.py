"""What an SRE does through the REST API, however it is reached."""


class Calls:
    """The REST API as one user. Each call checks the status, and returns the JSON."""

    def call(self, method, path, body=None):
        raise NotImplementedError

    def _expect(self, method, path, body, status):
        got, reply = self.call(method, path, body)
        assert got == status if status else 200 <= got < 300, (got, reply)
        return reply

    def get(self, path, *, status=None):
        return self._expect("get", path, None, status)

    def post(self, path, body=None, *, status=None):
        return self._expect("post", path, body or {}, status)

    def patch(self, path, body, *, status=None):
        return self._expect("patch", path, body, status)

    def delete(self, path, *, status=None):
        return self._expect("delete", path, {}, status)


class Journey:
    """What an SRE does, through `self.api`. Clusters, upgrades and steps are the API's own JSON."""

    def clusters(self):
        return self.api.get("clusters/?page_size=1000")["results"]

    def cluster(self, name):
        (found,) = [each for each in self.clusters() if each["name"] == name]
        return self.api.get(f"clusters/{found['id']}/")

    def upgrade(self, upgrade):
        return self.api.get(f"upgrades/{upgrade['id']}/")

    def step(self, step):
        return self.api.get(f"steps/{step['id']}/")

    def state(self, step):
        return self.step(step)["state"]

    def gates(self, step):
        return {gate["name"]: gate for gate in self.step(step)["gates"]}

    def approve(self, step, *, status=None):
        return self.api.post(f"steps/{step['id']}/approve/", {"evidence": self.step(step)["evidence"]}, status=status)

    def hold(self, step, reason="Looking into it"):
        return self.api.post(f"steps/{step['id']}/hold/", {"reason": reason})

    def release(self, step, *, status=None):
        return self.api.post(f"steps/{step['id']}/release/", {"evidence": self.step(step)["evidence"]}, status=status)

    def waive(self, step, gate, reason="Accepted", *, status=None):
        return self.api.post(f"steps/{step['id']}/waive/", {"gate": gate, "reason": reason}, status=status)
