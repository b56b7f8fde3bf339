"""Forgetting old history. The audit trail, decisions, landed writes and the snapshot behind each entry all stay."""

from bisect import bisect_right
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import Min, QuerySet

from dashboard import clock
from dashboard.models import Cluster, CrdChange, CrdCheck, Notification, Operation, Revision, Transition

BATCH = 2000
"""Rows to a transaction. On SQLite a hold waits for whichever one is open."""


def prune() -> None:
    now = clock.now()
    cutoff = now - timedelta(days=settings.HISTORY_DAYS)
    for cluster in Cluster.objects.only("id"):
        # An upgrade that is still open needs its whole timeline.
        opened = cluster.upgrades.filter(settled=False).aggregate(first=Min("created_at"))["first"]
        before = min(cutoff, opened or cutoff)
        _prune_revisions(cluster, before)
        _delete(Transition.objects.filter(cluster=cluster, at__lt=before))
    never_landed = [Operation.State.FENCED, Operation.State.REFUSED]
    _delete(Operation.objects.filter(state__in=never_landed, step__upgrade__settled=True, finished_at__lt=cutoff))
    _delete(Notification.objects.exclude(state=Notification.State.PENDING).filter(created_at__lt=cutoff))
    _delete(CrdCheck.objects.filter(created_at__lt=cutoff))
    _delete(CrdChange.objects.filter(at__lt=cutoff))
    _delete(Session.objects.filter(expire_date__lt=now))


def _prune_revisions(cluster: Cluster, before: datetime) -> None:
    """A revision is read from those before it, back to a whole one. So a chain is only ever cut from its end."""
    wholes = list(cluster.revisions.filter(depth=0, at__lte=before).order_by("id").values_list("id", "at"))
    if len(wholes) < 2:
        return
    decisions = list(cluster.audit.filter(at__lte=before).order_by("at").values_list("at", flat=True))
    for (first, began), (following, ended) in pairwise(wholes):
        chain = Revision.objects.filter(cluster=cluster, id__gte=first, id__lt=following)
        # A look is stored a little after the time that it bears, so a decision may have seen the revision before.
        latest = bisect_right(decisions, ended + timedelta(seconds=3 * settings.CLUSTER_TIMEOUT_SECONDS)) - 1
        needed = latest >= 0 and decisions[latest] >= began
        (chain.filter(at__gt=decisions[latest]) if needed else chain).delete()


def _delete(rows: QuerySet[Any]) -> None:
    while keys := list(rows.values_list("pk", flat=True)[:BATCH]):
        rows.filter(pk__in=keys).delete()
