"""The row locks that order changes.

Take them in this order, and never the other way round: the fleet, then clusters by ascending ID, then rows that belong
to those clusters. No network call is made under a lock.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.db.models import QuerySet

from dashboard.db import prepared
from dashboard.models import Cluster, Fleet


def lock_fleet() -> None:
    """Lock the fleet until the transaction ends. Holds, claims of a start and rollouts take this lock."""
    Fleet.objects.select_for_update().get_or_create(pk=1)


@contextmanager
def locked(cluster_id: int, *, fleet: bool = False) -> Iterator[Cluster]:
    """Open a transaction that holds a cluster's lock, and yield its freshly read row."""
    with transaction.atomic():
        if fleet:
            lock_fleet()
        if not (found := _lock(cluster_id)):
            raise Cluster.DoesNotExist
        yield found[0]


@prepared.select
def _lock(cluster: int) -> QuerySet[Cluster]:
    return Cluster.objects.select_for_update(no_key=True).filter(pk=cluster)
