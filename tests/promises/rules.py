"""The policies that an admin chooses from, and the machine's own account of which rules are in force."""

ROUTINE = ["no-alert-source", "no-api-usage", "unlinked", "same-image", "paused-control-plane"]
OPENS, CLOSES = 8, 20
DAYTIME = {"windows": [{"start": f"{OPENS:02}:00", "end": f"{CLOSES}:00", "time_zone": "UTC"}]}
CHANGE_NUMBER = "CHG1"

CHOICES = [
    {},
    {},
    {"automatic": True},
    {"automatic": True},
    {"second_person": True},
    {"forbid_own_plan": True},
    {"second_person": True, "forbid_own_plan": True, "change_number": "CHG[0-9]+"},
    {"automatic": True, "change_number": "CHG[0-9]+"},
]


def choose(rng):
    approval = rng.choice(CHOICES) | {"accept_warnings": ROUTINE}
    return {"approval": approval} | (DAYTIME if rng.random() < 0.3 else {})


class Rulebook:
    """The policy `fleet` covers every cluster, and `special` those with that label."""

    def __init__(self):
        self.policies, self.ids, self.labels = {}, {}, {}

    def of(self, cluster_id):
        """Return a cluster's approval rules, with `windows` among them."""
        rules = {}
        for name in ("fleet", "special") if "special" in self.labels.get(cluster_id, {}) else ("fleet",):
            policy = self.policies.get(name, {})
            rules |= policy.get("approval", {}) | ({"windows": True} if "windows" in policy else {})
        return rules

    def is_open(self, cluster_id, moment):
        return not self.of(cluster_id).get("windows") or OPENS <= moment.hour < CLOSES
