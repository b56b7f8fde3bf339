"""When each connection is read."""

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from cachetools import TTLCache, cached
from django import db
from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist

from dashboard import clients, database
from dashboard.models import Connection
from upgate.errors import UpgateError
from workers import sweep, watch
from workers.lease import Lease
from workers.look import see

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 1
"""A poll whose API server is silent for this long gives up its place among the queue's threads."""
LONGEST_WAIT_SECONDS = 15
SHIFT_SECONDS = 2
SHORTEST_IDLE_SECONDS = 3
SECONDS_PER_CONNECTION = 0.2
KEEP_ALIVE_SECONDS = 10
LONGEST_RETRY_AFTER = 120


def poll(connection_id: int) -> None:
    """One look, in this thread. Does nothing while another worker has the connection."""
    if lease := Lease.take(connection_id):
        connection = lease.connection()
        _poll(lease, connection, active=lease.is_active(connection))


def attend(connection_id: int) -> None:
    """The `poll` task: this connection, unless it has just been read, and then for a while any others that are due."""
    deadline = time.monotonic() + SHIFT_SECONDS
    lease = Lease.take(connection_id, if_due_within=sweep.PATIENCE) or Lease.take_next()
    while lease:
        _attend(lease)
        lease = Lease.take_next() if time.monotonic() < deadline else None


def _attend(lease: Lease) -> None:
    """The work has a thread of its own, so that clusters that hang cannot use up the queue's."""
    connection = lease.connection()
    active = lease.is_active(connection)
    if active and not connection.failures and watch.has_room():
        _aside(lambda: _watch(lease, connection))
        return
    database.release()
    thread = _aside(lambda: _poll(lease, connection, active=active))
    if not connection.failures:
        _await(thread, connection)


def _await(thread: threading.Thread, connection: Connection) -> None:
    """Leave a poll behind only when its cluster is slow. If we are, more polls at once would make us slower still."""
    with suppress(UpgateError):  # The poll reports credentials that cannot be decrypted.
        client, deadline = clients.discovery(connection).client, time.monotonic() + LONGEST_WAIT_SECONDS
        while thread.is_alive() and client.waiting < PATIENCE_SECONDS and time.monotonic() < deadline:
            thread.join(PATIENCE_SECONDS / 4)


def _poll(lease: Lease, connection: Connection, *, active: bool) -> None:
    started, wait = time.monotonic(), float(SHORTEST_IDLE_SECONDS)
    try:
        seen = see(connection, hurry=False)
        if any(seen.record(seen.began).values()):  # It has a plan, which this look may have moved on.
            active = lease.is_active(connection)
        wait = _interval(time.monotonic() - started, active=active or any(each.moving for each in seen.snapshots))
        if wait > KEEP_ALIVE_SECONDS:  # A socket for each idle cluster would only be cut by some load balancer.
            clients.hang_up(connection)
    except UpgateError as error:
        wait = _backoff(connection, error, active=active)
    finally:
        lease.release(wait)


def _watch(lease: Lease, connection: Connection) -> None:
    wait = 0.0
    try:
        watch.keep(lease, connection)
    except UpgateError as error:
        wait = _backoff(connection, error, active=True)
    finally:
        lease.release(wait)


def _aside(work: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        try:
            with suppress(ObjectDoesNotExist):  # It was removed meanwhile.
                work()
        except database.OUTAGES as error:
            logger.warning("The database failed a poll, which a sweep will find again: %s", error)
        except Exception:
            logger.exception("A poll crashed")
        finally:
            db.connection.close()

    thread = threading.Thread(target=run, name="poll", daemon=True)
    thread.start()
    return thread


def _interval(seconds_taken: float, *, active: bool) -> float:
    """A small fleet is read more often than a large one, and a costly cluster less often than a cheap one."""
    if active:
        wait = max(settings.ACTIVE_POLL_SECONDS, seconds_taken)
    else:
        wait = max(SHORTEST_IDLE_SECONDS, _fleet_size() * SECONDS_PER_CONNECTION, 20 * seconds_taken)
    return _spread(wait)


def _backoff(connection: Connection, error: UpgateError, *, active: bool) -> float:
    asked = min(getattr(error, "retry_after", None) or 0, LONGEST_RETRY_AFTER)
    return max(asked, _spread(min(2.0 ** min(connection.failures + 1, 10), 5 if active else 30)))


def _spread(seconds: float) -> float:
    return float(min(seconds, settings.IDLE_POLL_SECONDS) * random.uniform(0.92, 1))


@cached(TTLCache(1, 5), lock=threading.Lock())
def _fleet_size() -> int:
    return Connection.objects.count()
