"""Exactly what approving a wave would cover: each cluster, step, write and warning."""

from msgspec import Struct

from dashboard.models import User, Wave
from dashboard.queries import estimates
from dashboard.queries.approvers import barred_from_wave
from dashboard.queries.review import CoveredCluster, coverage, digest
from dashboard.queries.rollouts.left_out import by_name
from dashboard.queries.upgrades import load_upgrade


class WaveReview(Struct, kw_only=True):
    evidence: str
    clusters: list[CoveredCluster]
    left_out: dict[str, str]
    barred: str = ""
    """Why the person who asks may not approve the wave, if they may not."""


def review(wave: Wave, user: User | None = None) -> WaveReview:
    durations = estimates.past_durations()
    members = wave.members.filter(upgrade__outcome="").select_related("upgrade__cluster")
    plans = [coverage(load_upgrade(each.upgrade), durations, user) for each in members if each.upgrade]
    clusters = [plan.cluster for plan in plans if plan.cluster.steps]
    bar = barred_from_wave(bar for plan in plans for bar in plan.bars)
    return WaveReview(
        evidence=digest(wave.pk, (step for cluster in clusters for step in cluster.steps)),
        clusters=clusters,
        left_out=by_name([(plan.cluster.id, plan.cluster.name, plan.left_out) for plan in plans if plan.left_out]),
        barred=bar.value if bar else "",
    )
