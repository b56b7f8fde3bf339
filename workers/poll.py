"""When each connection is read."""

import random
import time
from datetime import timedelta

from django.conf import settings
from django.db.models import Q

from dashboard import clock
from dashboard.models import Connection
from workers.look import look

LEASE = timedelta(seconds=60)
SHORTEST_IDLE_SECONDS = 3
SECONDS_PER_CONNECTION = 0.05


def poll(connection_id: int) -> None:
    """Does nothing while another worker is polling the same connection."""
    now, started = clock.now(), time.monotonic()
    row = Connection.objects.filter(pk=connection_id)
    if not row.filter(Q(polling_until=None) | Q(polling_until__lt=now)).update(polling_until=now + LEASE):
        return
    wait = float(SHORTEST_IDLE_SECONDS)
    try:
        look(row.get())
        wait = _interval(row.get(), time.monotonic() - started)
    finally:
        row.update(polling_until=None, next_poll_at=clock.now() + timedelta(seconds=wait))


def is_active(connection: Connection) -> bool:
    viewed = connection.viewed_until is not None and connection.viewed_until > clock.now()
    return viewed or connection.clusters.filter(Q(moving=True) | Q(upgrades__settled=False)).exists()


def _interval(connection: Connection, seconds_taken: float) -> float:
    """A small fleet is read more often than a large one, and a costly cluster less often than a cheap one."""
    active = is_active(connection)
    if connection.failures:
        wait = min(2.0 ** min(connection.failures, 10), 5 if active else 30)
    elif active:
        wait = max(settings.ACTIVE_POLL_SECONDS, seconds_taken)
    else:
        wait = max(SHORTEST_IDLE_SECONDS, Connection.objects.count() * SECONDS_PER_CONNECTION, 20 * seconds_taken)
    return float(min(wait, settings.IDLE_POLL_SECONDS) * random.uniform(0.85, 1))
