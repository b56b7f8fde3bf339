"""One worker at a time reads a connection. The lease of one that dies runs out, and a sweep gives it to another."""

import time
from datetime import datetime, timedelta
from typing import Self

from django.db.models import Q, QuerySet

from dashboard import clock
from dashboard.models import Connection
from upgate.lifecycle import AWAITS_TAKER

FIRST_SECONDS = 30


class Lease:
    """Its end is also its token: only the holder knows that time to the microsecond."""

    def __init__(self, connection_id: int) -> None:
        self._row = Connection.objects.filter(pk=connection_id)
        self._taken_at, self._taken = clock.now(), time.monotonic()
        self._until = self._after(FIRST_SECONDS)
        self._due = self._taken_at

    @classmethod
    def take(cls, connection_id: int, *, if_due_within: timedelta | None = None) -> Self | None:
        lease = cls(connection_id)
        wanted = Q() if if_due_within is None else Q(next_poll_at__lte=lease._taken_at + if_due_within)
        return lease if lease._row.filter(free(lease._taken_at), wanted).update(polling_until=lease._until) else None

    @classmethod
    def take_next(cls) -> Self | None:
        overdue = due(clock.now()).values_list("id", flat=True)[:10]
        return next(filter(None, (cls.take(each, if_due_within=timedelta()) for each in overdue)), None)

    def connection(self) -> Connection:
        connection = self._row.get()
        self._due = connection.next_poll_at
        return connection

    def is_active(self, connection: Connection) -> bool:
        """Someone is looking at one of its clusters, or something on one is moving or being held."""
        if connection.viewed_until and connection.viewed_until > self._after(0):
            return True
        columns = "moving", "owes_work", "step__started_at", "step__settled", "step__waiting_for"
        return any(
            # Whoever takes a manual step needs a look that is only seconds old.
            moving or owes or (started and not settled) or waiting_for == AWAITS_TAKER
            for moving, owes, started, settled, waiting_for in connection.clusters.values_list(*columns)
        )

    def renew(self, seconds: float) -> bool:
        held, self._until = self._row.filter(polling_until=self._until), self._after(seconds)
        return bool(held.update(polling_until=self._until))

    def release(self, next_poll_in: float) -> None:
        """Where someone has asked for a poll since the connection was read, their time stands."""
        held = self._row.filter(polling_until=self._until)
        if not held.filter(next_poll_at=self._due).update(polling_until=None, next_poll_at=self._after(next_poll_in)):
            held.update(polling_until=None)

    def _after(self, seconds: float) -> datetime:
        return self._taken_at + timedelta(seconds=time.monotonic() - self._taken + seconds)


def due(now: datetime) -> QuerySet[Connection]:
    """The most overdue first."""
    return Connection.objects.filter(free(now), next_poll_at__lte=now, guest_of=None).order_by("next_poll_at")


def free(now: datetime) -> Q:
    return Q(polling_until=None) | Q(polling_until__lt=now)
