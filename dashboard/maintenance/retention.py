"""Deleting old history.

The audit trail, decisions and landed writes with their records all stay. So does the snapshot behind each audit entry
and each write, which includes the snapshots before and after every upgrade, and each upgrade's replacements.
"""

import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import msgspec
from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import Min, Q, QuerySet

from dashboard.db import clock
from dashboard.models import (
    Cluster,
    CrdChange,
    CrdCheck,
    CurrentSnapshot,
    Document,
    Effect,
    Endpoint,
    Incident,
    KeptReplacements,
    Member,
    Notification,
    Operation,
    Revision,
    Transition,
    Upgrade,
)
from dashboard.queries import replacements

BATCH = 2000
"""How many rows one transaction deletes. On SQLite, a hold has to wait for that transaction."""
_DIGEST = re.compile("[0-9a-f]{32}")


def prune() -> None:
    now = clock.now()
    cutoff = now - timedelta(days=settings.HISTORY_DAYS)
    for cluster in Cluster.objects.only("id"):
        # An upgrade that is still open needs its whole timeline.
        opened = cluster.upgrades.filter(settled=False).aggregate(first=Min("created_at"))["first"]
        before = min(cutoff, opened or cutoff)
        _prune_revisions(cluster, before)
        _keep_replacements(cluster, before, now)
        _delete(Transition.objects.filter(cluster=cluster, at__lt=before))
    never_landed = Operation.objects.filter(state__in=[Operation.State.FENCED, Operation.State.REFUSED], call="")
    _delete(never_landed.filter(finished_at__lt=cutoff).exclude(step__upgrade__settled=False))
    finished = Notification.objects.exclude(state=Notification.State.PENDING).filter(created_at__lt=cutoff)
    # Those of an open incident say which destinations must hear of its end.
    _delete(finished.filter(Q(incident=None) | Q(incident__closed_at__isnull=False)))
    _delete(Incident.objects.filter(closed_at__lt=cutoff, notifications=None))
    _delete(Effect.objects.filter(due_at=None, changed_at__lt=cutoff))
    _delete(Endpoint.objects.filter(leased_until__lt=cutoff))
    _delete(CrdCheck.objects.filter(created_at__lt=cutoff))
    _delete(CrdChange.objects.filter(at__lt=cutoff))
    _prune_documents(cutoff, now)
    _delete(Session.objects.filter(expire_date__lt=now))


def _keep_replacements(cluster: Cluster, before: datetime, now: datetime) -> None:
    """Store the replacements of each upgrade whose nodes have had a day to finish, or whose transitions are to go."""
    due = cluster.upgrades.filter(Q(ended_at__lt=now - timedelta(days=1)) | Q(created_at__lt=before), settled=True)
    for upgrade in due.exclude(pk__in=KeptReplacements.objects.values("upgrade")):
        data = zlib.compress(msgspec.json.encode(replacements.of_upgrade(upgrade)))
        KeptReplacements.objects.get_or_create(upgrade=upgrade, defaults={"data": data})


def _prune_revisions(cluster: Cluster, before: datetime) -> None:
    """Delete a cluster's revisions from before a time, except those that an audit entry or a write needs.

    A revision is a difference from the one before it, back to a full one. So each chain is cut only from its end.
    """
    wholes = list(cluster.revisions.filter(depth=0, at__lte=before).order_by("id").values_list("id", "at"))
    if len(wholes) < 2:
        return
    claims = cluster.operations.values_list("claimed_at", flat=True)
    decisions = sorted([*cluster.audit.values_list("at", flat=True), *claims])
    for (first, began), (following, ended) in pairwise(wholes):
        chain = Revision.objects.filter(cluster=cluster, id__gte=first, id__lt=following)
        # A snapshot is stored a little after its timestamp, so a decision may have seen the revision before.
        latest = bisect_right(decisions, ended + timedelta(seconds=3 * settings.CLUSTER_TIMEOUT_SECONDS)) - 1
        needed = latest >= 0 and decisions[latest] >= began
        (chain.filter(at__gt=decisions[latest]) if needed else chain).delete()


def _prune_documents(cutoff: datetime, now: datetime) -> None:
    old = Document.objects.filter(needed_at__lt=cutoff)
    if not (unused := set(old.values_list("pk", flat=True))):
        return
    for text in _texts_with_digests():
        unused.difference_update(_DIGEST.findall(text))
    to_delete = sorted(unused)
    for start in range(0, len(to_delete), BATCH):
        old.filter(pk__in=to_delete[start : start + BATCH]).delete()
    old.update(needed_at=now)


def _texts_with_digests() -> Iterator[str]:
    for cluster_id in list(Cluster.objects.filter(archived_at=None).values_list("id", flat=True)):
        for data in CurrentSnapshot.objects.filter(cluster=cluster_id).values_list("data", flat=True):
            yield zlib.decompress(data).decode()
    yield from CrdCheck.objects.values_list("bundle", flat=True)
    yield from CrdChange.objects.values_list("report", flat=True)
    yield from map(str, Upgrade.objects.filter(settled=False).values_list("request", flat=True))
    yield from map(str, Member.objects.values_list("request", flat=True))  # A skipped one can be planned again.


def _delete(rows: QuerySet[Any]) -> None:
    while keys := list(rows.values_list("pk", flat=True)[:BATCH]):
        rows.filter(pk__in=keys).delete()
