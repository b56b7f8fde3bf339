"""Says which silences a cluster should have now, and for which of its alerts to look up people's silences."""

import msgspec
from django.conf import settings
from django.db.models import QuerySet
from msgspec.structs import replace

from dashboard.audit import UPGATE, audit
from dashboard.db import prepared
from dashboard.effects.silences import AlertsToCheck, SilencedAlerts, Silences, WantedSilences
from dashboard.models import Cluster, Effect, Step
from dashboard.queries import silences
from dashboard.queries.clusters import ClusterView
from dashboard.queries.status.problems import stuck
from dashboard.queries.steps import StepView
from upgate.engine.step_status import State
from upgate.extensions.alerts.evidence import Alerts
from upgate.extensions.alerts.silenced import own_labels, worth_asking
from upgate.policy.rules import Endpoint
from upgate.policy.silences import for_cluster, in_words
from upgate.text import join_first


def reconcile_silences(view: ClusterView) -> None:
    """Store the desired state for Alertmanager. A plan ends only in a reconcile, so one with no plan needs none."""
    if not view.upgrades:
        return
    cluster = view.row
    live = _live_effects(cluster.pk)
    running = {_key(step): step for step in view.steps if _is_silenced(step)}
    for effect in live:
        if effect.kind == Silences.kind and effect.key not in running:
            _end(effect, cluster)
    for key, step in running.items():
        _keep(key, step, cluster)
    to_check = _alerts_to_check(view)
    if to_check.firing or any(effect.kind == SilencedAlerts.kind for effect in live):
        SilencedAlerts.desire(
            str(cluster.pk), to_check, endpoint=_endpoint(to_check.alertmanager, cluster), cluster=cluster
        )


@prepared.select
def _live_effects(cluster: int) -> QuerySet[Effect]:
    return Effect.objects.filter(cluster=cluster, kind__in=[Silences.kind, SilencedAlerts.kind], due_at__isnull=False)


def _is_silenced(step: StepView) -> bool:
    is_running = step.status.state is State.RUNNING and step.status.is_moving and not step.holds
    return is_running and bool(silences.planned(step)) and not stuck(step)


def _key(step: StepView) -> str:
    """Return a key that changes with the server, so that silences end on one that the policy no longer names."""
    return f"{step.row.uid} {silences.server_name(step.policy.alertmanager, step.row.upgrade.cluster)}"


def _endpoint(server: Endpoint | None, cluster: Cluster) -> str:
    """Return the name of a server and its token. One cluster's wrong token must not delay another's silences."""
    return f"{silences.server_name(server, cluster)} {server.token_env if server else ''}".strip()


def _keep(key: str, step: StepView, cluster: Cluster) -> None:
    row, policy = step.row, step.policy
    wanted = WantedSilences(
        alertmanager=policy.alertmanager,
        step=row.pk,
        uid=str(row.uid),
        comment=f"{cluster}: {row}. To end this silence, hold the step: {settings.PUBLIC_URL}{row.get_absolute_url()}",
        silences=silences.planned(step),
        too_wide=[for_cluster(each, cluster.name) for each in silences.too_wide(policy.silences)],
    )
    if Silences.desire(key, wanted, endpoint=_endpoint(policy.alertmanager, cluster), cluster=cluster):
        listed = join_first(map(in_words, wanted.silences), separator="; ")
        audit(UPGATE, "step.silenced", f"Asked for silences: {row}", row, reason=listed, silences=wanted.silences)


def _end(effect: Effect, cluster: Cluster) -> None:
    wanted = msgspec.convert(effect.desired, WantedSilences)
    if wanted.silences:
        Silences.desire(effect.key, replace(wanted, silences=[]), endpoint=effect.endpoint, cluster=cluster)
        step = Step.objects.get(pk=wanted.step)
        audit(UPGATE, "step.unsilenced", f"Asked to end the silences: {step}", step)


def _alerts_to_check(view: ClusterView) -> AlertsToCheck:
    policy, section = view.policy, view.snapshot.find(Alerts) if view.open_upgrade else None
    if section is None:
        return AlertsToCheck(alertmanager=policy.alertmanager)
    firing = worth_asking(section, policy)
    return AlertsToCheck(alertmanager=policy.alertmanager, firing=firing, own_labels=own_labels(policy, view.row.name))
