"""Changing policies. An approval that has not been acted on was given under the old rules, and lapses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from dashboard import clock, jobs, standing
from dashboard.actions.advance import advance, lapse
from dashboard.actions.base import Actor, audit, lock_fleet, valid_name
from dashboard.labels import check_labels
from dashboard.live.announce import EVERYONE, announce
from dashboard.models import Cluster, PolicyLayer
from dashboard.policies import policy_for
from upgate import engine
from upgate.errors import BadInput, NotPossible

MAX_TEXT = 100_000


def save_policy(
    actor: Actor,
    layer: PolicyLayer | None = None,
    *,
    name: str,
    text: str,
    cluster: Cluster | None = None,
    labels: dict[str, str] | None = None,
) -> PolicyLayer:
    """Adds one, or replaces `layer`. Refused if `layer` is no longer as the caller read it."""
    name, text = valid_name(name, "policy", "production"), text.replace("\r\n", "\n")
    if cluster and labels:
        raise BadInput("A policy covers one cluster or those with some labels. Give one or the other.")
    if len(text) > MAX_TEXT:
        raise BadInput(f"The policy is longer than {MAX_TEXT:,} characters.", code="bad_policy")
    check_labels(labels or {})
    engine.read_policy(text)

    with _changing(actor, name):
        row = PolicyLayer.objects.get(pk=layer.pk) if layer else PolicyLayer()
        if layer and row.changed_at != layer.changed_at:
            raise NotPossible(f"{row.changed_by} changed this policy after you opened it. Read it again.")
        if PolicyLayer.objects.filter(name=name).exclude(pk=row.pk).exists():
            raise BadInput(f"A policy named {name} exists. Choose another name, or change it.", code="name_taken")
        before = _record(row) if layer else None
        row.name, row.text, row.cluster, row.labels = name, text, cluster, labels or {}
        if _record(row) != before:
            row.changed_by, row.changed_at = actor.name, clock.now()
            row.save()
            verb = "changed" if layer else "added"
            summary = f"{verb.capitalize()} the policy {name}, for {row.scope}"
            audit(actor, f"policy.{verb}", summary, cluster, before=before, after=_record(row))
    return row


def remove_policy(actor: Actor, layer: PolicyLayer) -> None:
    with _changing(actor, layer.name):
        for row in PolicyLayer.objects.filter(pk=layer.pk):
            summary = f"Removed the policy {row}, for {row.scope}"
            audit(actor, "policy.removed", summary, row.cluster, before=_record(row), after=None)
            row.delete()


def void_approvals(actor: Actor, cluster: Cluster, reason: str) -> None:
    """Those under which something is still to be sent. The caller holds the cluster's lock, and advances it."""
    for upgrade in cluster.upgrades.filter(outcome=""):
        for step in standing.view(upgrade).steps:
            if step.unspent_approval:
                lapse(actor, step.unspent_approval, reason)


@contextmanager
def _changing(actor: Actor, name: str) -> Iterator[None]:
    """Locks every cluster, so that none is approved or relabelled under rules that are on their way out."""
    with transaction.atomic():
        lock_fleet()
        clusters = list(Cluster.objects.select_for_update(no_key=True).order_by("id"))
        before = list(PolicyLayer.objects.all())
        yield
        after = list(PolicyLayer.objects.all())
        busy = set(Cluster.objects.filter(upgrades__outcome="").values_list("id", flat=True))
        for cluster in clusters:
            if policy_for(cluster, before) != policy_for(cluster, after) and cluster.pk in busy:
                void_approvals(actor, cluster, f"The policy {name} changed.")
                advance(cluster)
                jobs.enqueue("drive", cluster.pk)
        announce(EVERYONE)


def _record(row: PolicyLayer) -> dict[str, Any]:
    return {"name": row.name, "cluster": row.cluster_id, "labels": row.labels, "text": row.text}
