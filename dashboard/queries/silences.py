"""Reads what Upgate wants of Alertmanager, and what Alertmanager last answered. Both are stored as effects."""

from collections import defaultdict
from datetime import datetime, timedelta
from enum import StrEnum

import msgspec
from msgspec import Struct

from dashboard.db import clock
from dashboard.models import Cluster, Effect
from dashboard.queries.steps import StepView
from upgate.plugins.observation import SilencedAlert
from upgate.plugins.plan import StepKind
from upgate.policy.rules import Endpoint, Policy
from upgate.policy.silences import Labels, for_cluster, names_cluster

SILENCES = "silences"
SILENCED_ALERTS = "silenced-alerts"
"""The kinds of the two effects."""
TRUSTED_FOR = timedelta(seconds=90)
"""How long a read of people's silences counts as evidence."""


class SilenceState(StrEnum):
    PLANNED = "planned"
    PENDING = "pending"
    ACTIVE = "active"
    ENDING = "ending"
    ENDED = "ended"


class Kept(Struct, frozen=True):
    """A silence that Alertmanager has confirmed."""

    labels: Labels
    id: str
    ends_at: datetime


class Confirmed(Struct, frozen=True):
    """The result of syncing a step's silences."""

    kept: list[Kept] = []
    left_out: str = ""
    """Why some that the policy lists were not made."""


class StepSilence(Struct, frozen=True):
    labels: Labels
    state: SilenceState
    id: str | None = None
    ends_at: datetime | None = None


class StepSilences(Struct, frozen=True):
    entries: list[StepSilence] = []
    error: str = ""


def planned(step: StepView) -> list[Labels]:
    """Return the labels of each silence that a step has while it runs. One that only pauses pools has none."""
    entries = [] if step.spec.kind is StepKind.PREPARE else step.policy.silences
    named = [for_cluster(entry, step.row.upgrade.cluster.name) for entry in entries]
    return [labels for position, labels in enumerate(named) if labels not in named[:position]]


def step_silences(step: StepView) -> StepSilences:
    """Return a step's silences. One is `active` only while Alertmanager has confirmed it."""
    entries, now = planned(step), step.status.context.now
    if not entries:
        return StepSilences()
    effects = Effect.objects.filter(kind=SILENCES, cluster=step.row.upgrade.cluster_id)
    effect = effects.filter(key__startswith=str(step.row.uid)).order_by("changed_at").last()
    if effect is None:
        return StepSilences([] if step.row.outcome else [StepSilence(each, SilenceState.PLANNED) for each in entries])
    confirmed, is_wanted = (
        msgspec.convert(effect.observed or {}, Confirmed),
        effect.desired and effect.desired["silences"],
    )

    def silence(labels: Labels) -> StepSilence:
        if kept := next((each for each in confirmed.kept if each.labels == labels and each.ends_at > now), None):
            return StepSilence(labels, SilenceState.ACTIVE if is_wanted else SilenceState.ENDING, kept.id, kept.ends_at)
        if is_wanted:
            return StepSilence(labels, SilenceState.PENDING)
        return StepSilence(labels, SilenceState.ENDED if effect.is_synced else SilenceState.ENDING)

    return StepSilences(list(map(silence, entries)), effect.error or confirmed.left_out)


def silenced_alerts(cluster: Cluster, policy: Policy) -> list[SilencedAlert]:
    """Return the alerts that people have silenced, if a recent read of the policy's Alertmanager says so."""
    now = clock.now()
    recent = Effect.objects.filter(kind=SILENCED_ALERTS, key=str(cluster.pk), synced_at__range=(now - TRUSTED_FOR, now))
    for observed in recent.values_list("observed", flat=True):
        if observed and observed["server"] == server_name(policy.alertmanager, cluster):
            return msgspec.convert(observed["alerts"], list[SilencedAlert])
    return []


def server_name(endpoint: Endpoint | None, cluster: Cluster) -> str:
    """Return a name for a cluster's Alertmanager, which is the same for all clusters that share it."""
    return f"alertmanager/{endpoint.url.rstrip('/') if endpoint else cluster.pk}"


def sharing(policies: dict[Cluster, Policy]) -> dict[int, list[Cluster]]:
    """Return all the clusters that use its Alertmanager, for each cluster that shares one."""
    by_server = defaultdict(list)
    for cluster, policy in policies.items():
        if policy.alertmanager and not cluster.archived_at:
            by_server[server_name(policy.alertmanager, cluster)].append(cluster)
    return {
        cluster.pk: group
        for group in by_server.values()
        if len({each.identity for each in group}) > 1
        for cluster in group
    }


def too_wide(entries: list[Labels]) -> list[Labels]:
    """Return the entries that would silence other clusters too, in an Alertmanager that they share."""
    return [entry for entry in entries if not names_cluster(entry)]
