"""Leases, by which one worker at a time reads a connection. If the worker dies, its lease runs out."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from django.db.models import Case, DateTimeField, Exists, OuterRef, Q, QuerySet, When
from django.db.models.functions import Coalesce

from dashboard.db import clock, prepared
from dashboard.models import Cluster, Connection, Upgrade

FIRST_TERM = timedelta(seconds=30)

_BUSY_CLUSTERS = Cluster.objects.filter(Q(busy=True) | Q(has_pending_writes=True), connection=OuterRef("pk"))


@dataclass
class Lease:
    connection: Connection
    clusters: list[Cluster]
    """The connection's clusters when the lease was taken, or at a watcher's last read."""
    _until: datetime
    """When the lease ends. It is also the lease's token: only the holder knows it to the microsecond."""
    _taken_at: datetime
    _taken: float
    read_at: datetime | None = None
    """The time of its holder's last good read, which a read that found nothing to decide leaves to the lease."""

    @classmethod
    def take_due(cls, most: int) -> list[Self]:
        """Lease some due connections. Busy ones go first, so that idle ones never delay an upgrade or a viewer."""
        now = clock.now()
        wanted = due(now).order_by(Case(When(_busy(now), then=0), default=1), "next_poll_at")
        return cls.take(list(wanted.values_list("id", flat=True)[:most]), now)

    @classmethod
    def take(cls, connection_ids: list[int], now: datetime) -> list[Self]:
        """Lease those of the connections that are due and that no other worker has, each with its clusters."""
        rows, taken, until = Connection.objects.filter(pk__in=connection_ids), time.monotonic(), now + FIRST_TERM
        if not rows.filter(_free(now), next_poll_at__lte=now).update(polling_until=until):
            return []
        ours = list(rows.filter(polling_until=until).order_by("next_poll_at"))
        clusters = list(Cluster.objects.filter(connection__in=ours, archived_at=None))
        leases = [
            cls(row, [each for each in clusters if each.connection_id == row.pk], until, now, taken) for row in ours
        ]
        return sorted(leases, key=lambda lease: not lease.busy)

    @property
    def busy(self) -> bool:
        """True if the connection was busy when its rows were read."""
        is_viewed = self.connection.viewed_until is not None and self.connection.viewed_until > self._taken_at
        return is_viewed or any(each.busy or each.has_pending_writes for each in self.clusters)

    def is_busy(self) -> bool:
        """Ask the database whether the connection is busy now."""
        return _held(self.connection.pk, self._until).filter(_busy(self._after(0))).exists()

    def is_between_steps(self) -> bool:
        begun = Upgrade.objects.filter(outcome="", steps__started_at__isnull=False)
        return begun.filter(cluster__connection=self.connection).exists()

    def renew(self, seconds: float) -> bool:
        """Extend the lease. Returns False if it is lost, the connection has gone idle, or its row is out of date."""
        until, row = self._after(seconds), self.connection
        reads_with = row.sealed_credentials, row.identity, row.other_identity
        if renewed := bool(_renew(row.pk, self._until, self._after(0), until, *reads_with, *self._noted())):
            self._until = until
        return renewed

    def release(self, next_poll_in: float) -> None:
        """Release the lease. The next poll is due as given, unless one was asked for meanwhile."""
        row = self.connection
        _release(row.pk, self._until, row.next_poll_at, self._after(next_poll_in), *self._noted())

    def _noted(self) -> tuple[int, str, datetime | None]:
        """Return what reads have noted on the connection. Storing it with the lease saves each of them a query."""
        return self.connection.idle_polls, self.connection.core_digest, self.read_at

    def _after(self, seconds: float) -> datetime:
        return self._taken_at + timedelta(seconds=time.monotonic() - self._taken + seconds)


def due(now: datetime) -> QuerySet[Connection]:
    """Return the connections that are due a poll. A guest is read with its management cluster."""
    return Connection.objects.filter(_free(now), next_poll_at__lte=now, guest_of=None, removed_at=None)


@prepared.select
def first_due(now: datetime) -> QuerySet[Connection]:
    return due(now).only("id")[:1]


@prepared.update
def _renew(
    connection: int, token: datetime, now: datetime, until: datetime, sealed: str, uid: str, other_uid: str, *noted: Any
) -> int:
    wanted = _held(connection, token).filter(
        _busy(now), sealed_credentials=sealed, identity=uid, other_identity=other_uid
    )
    return _store(wanted, *noted, polling_until=until)


@prepared.update
def _release(connection: int, token: datetime, was_due: datetime, due_at: datetime, *noted: Any) -> int:
    unless_asked_for = Case(
        When(next_poll_at=was_due, then=due_at), default="next_poll_at", output_field=DateTimeField()
    )
    return _store(_held(connection, token), *noted, polling_until=None, next_poll_at=unless_asked_for)


def _store(rows: QuerySet[Connection], idle_polls: int, digest: str, read_at: datetime | None, **lease: Any) -> int:
    observed_at = Coalesce(read_at, "observed_at", output_field=DateTimeField())
    return rows.update(idle_polls=idle_polls, core_digest=digest, observed_at=observed_at, **lease)


def _held(connection: int, token: datetime) -> QuerySet[Connection]:
    return Connection.objects.filter(pk=connection, polling_until=token)


def _free(now: datetime) -> Q:
    return Q(polling_until=None) | Q(polling_until__lt=now)


def _busy(now: datetime) -> Q:
    return Q(viewed_until__gt=now) | Q(Exists(_BUSY_CLUSTERS))
