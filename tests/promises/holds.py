"""The judge's own account of people's holds, and of what each covers."""

from dataclasses import dataclass, field


@dataclass
class Hold:
    id: int
    who: str
    scope: str
    subject: int | None
    cluster: int | None = None
    server: object = field(default=None, repr=False)
    """The API server of that cluster, which a second connection to it shares."""
    unopened: frozenset[int] = frozenset()
    """The later waves that had not opened when it was set on a wave."""

    def is_wide_over(self, cluster, site, records):
        """Say whether it covers all of a cluster, whichever connection that is reached by."""
        if self.scope == "fleet":
            return True
        if self.scope == "cluster":
            return self.cluster == cluster.id or self.server is site.known
        if self.scope == "step":
            return False
        plans = (each for each in records.upgrades.values() if each.cluster_id == cluster.id and not each.outcome)
        wave = next(map(records.wave_of, plans), None)
        return wave is not None and self.subject == (wave.id if self.scope == "wave" else wave.rollout_id)

    def forbids(self, step, site, records):
        """Say whether a step may not start under it."""
        if self.scope == "step":
            held = records.steps[self.subject]
            return held.upgrade == step.upgrade and held.position <= step.position
        wave = records.wave_of(records.upgrades[step.upgrade])
        return bool(wave and wave.id in self.unopened) or self.is_wide_over(records.cluster_of(step), site, records)

    def may_end_by(self, decision, records):
        """Say whether a decision is a release by someone who saw it, or its owner's own cancelling."""
        if decision.verb == "release step":
            return self.scope == "step" and self.id in decision.page.holds
        if decision.verb == "release hold":
            return self.id == decision.about and (self.scope != "step" or self.id in decision.page.holds)
        if decision.who != self.who:
            return False
        if self.scope == "step":
            upgrade = records.upgrades[records.steps[self.subject].upgrade]
            wave = records.wave_of(upgrade)
            own = {"cancel": upgrade.id, "skip member": upgrade.member_id, "cancel rollout": wave and wave.rollout_id}
            return decision.verb in own and own[decision.verb] == decision.about
        if decision.verb != "cancel rollout" or self.scope not in ("wave", "rollout"):
            return False
        return decision.about == (records.waves[self.subject].rollout_id if self.scope == "wave" else self.subject)
