"""The database itself: backends, the clock, migrations, and each thread's use of its connection."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, InternalError, OperationalError, connection

from dashboard.db.sqlite.turns import is_urgent
from upgate.threads import InProgress

OUTAGES = (OperationalError, InterfaceError, InternalError)
"""The errors of a database that is unavailable. `InternalError` ends a frozen transaction, or comes from a replica."""

_urgent_work = InProgress()


def release() -> None:
    """Hand this thread's connection back before waiting on a cluster, or hanging clusters would drain the pool."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()


@contextmanager
def urgent() -> Iterator[None]:
    """Put this thread's writes ahead of the others that wait for SQLite, and its work ahead of any that gives way."""
    token = is_urgent.set(True)
    try:
        with _urgent_work.counted():
            yield
    finally:
        is_urgent.reset(token)


def give_way(at_most_seconds: float) -> None:
    """Wait until this process has no request or stop in progress. Long work would slow them: they share one core."""
    _urgent_work.wait(at_most_seconds)
