"""Decides when each cluster's readiness is checked, and records the result."""

import math
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from hashlib import blake2b

from django.db import transaction
from django.db.models import F, Q, QuerySet

from dashboard.db import clock, prepared
from dashboard.events import FLEET, announce
from dashboard.models import BlockerPattern, Cluster, Readiness
from upgate.engine.blocker_patterns import patterns
from upgate.engine.readiness import Check
from upgate.support.distributions import Distribution
from upgate.text import one_line

DAY = timedelta(days=1)
LEASE = timedelta(minutes=15)
RETRY_UNREAD = timedelta(minutes=10)
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_MIDNIGHT = datetime(2020, 1, 1, tzinfo=UTC)


def check_soon(cluster: Cluster) -> None:
    """Make a cluster's check due, because it is new or something has outdated its last one."""
    Readiness.objects.update_or_create(cluster=cluster, defaults={"due_at": clock.now()})


def check_all_soon(distributions: Collection[Distribution]) -> None:
    """Make the checks of some distributions' clusters due, because what is known of their releases has changed."""
    Readiness.objects.filter(cluster__distribution__in=distributions).update(due_at=clock.now())


def claim_next() -> Readiness | None:
    """Lease the check that is most due. The newest request is first, so one cluster does not wait for a whole fleet."""
    now = clock.now()
    for due in _most_due(now, now + DAY):
        if Readiness.objects.filter(pk=due.pk, due_at=due.due_at).update(due_at=now + LEASE):
            claimed = Readiness.objects.select_related("cluster__connection").get(pk=due.pk)
            claimed.due_at = now + LEASE
            return claimed
    return None


@prepared.select
def _most_due(now: datetime, latest: datetime) -> QuerySet[Readiness]:
    after_a_clock_reset = Q(due_at__gt=latest)
    due = Readiness.objects.filter(Q(due_at__lte=now) | after_a_clock_reset, cluster__archived_at=None)
    waiting = due.filter(cluster__has_pending_stop=False).order_by(F("requested_at").desc(nulls_last=True), "due_at")
    return waiting.only("due_at")[:5]


@transaction.atomic
def record(claimed: Readiness, version: str, check: Check) -> None:
    """Store the result of a claimed check, and schedule the next one, unless one was requested meanwhile."""
    began, row = claimed.due_at - LEASE, Readiness.objects.filter(pk=claimed.pk)
    newer_is_stored = Q(checked_at__gt=began, checked_at__lte=clock.now())
    columns = {"version": version, "verdict": check.outcome, "report_json": check, "checked_at": began}
    if not row.exclude(newer_is_stored).update(**columns):
        return
    due_at = next_daily_check(claimed.pk, clock.now()) if check.was_read else clock.now() + RETRY_UNREAD
    row.filter(due_at=claimed.due_at).update(due_at=due_at, requested_at=None)
    claimed.patterns.all().delete()
    BlockerPattern.objects.bulk_create(
        BlockerPattern(
            readiness=claimed,
            key=blake2b(f"{blocker.name} {blocker.result} {pattern}".encode(), digest_size=8).hexdigest(),
            gate=blocker.name,
            result=blocker.result,
            pattern=one_line(pattern),
            example=one_line(blocker.message, 300),
        )
        for blocker in (*check.blockers, *check.concerns)
        for pattern in patterns(blocker, claimed.cluster.name)
    )
    announce(FLEET)


def next_daily_check(cluster_id: int, after: datetime) -> datetime:
    """Return a cluster's next time of day. Multiples of the golden ratio spread any run of ids evenly over the day."""
    own_time = _MIDNIGHT + DAY * (cluster_id * _GOLDEN_RATIO % 1)
    return after + DAY - (after - own_time) % DAY
