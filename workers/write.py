"""The cluster's half of the write protocol: settle what is in doubt, stop what must stop, look, and only then start."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from dashboard import clients, clock, database
from dashboard.actions import operations
from dashboard.actions.operations import Owed
from dashboard.models import Cluster, Operation
from upgate.errors import UpgateError
from upgate.kube import writes
from upgate.kube.errors import ClusterError, Reason
from upgate.lifecycle import Purpose
from workers.look import look

logger = logging.getLogger(__name__)

MAX_ROUNDS = 50
RETRY = timedelta(seconds=1)
RETRY_UNREACHABLE = timedelta(seconds=5)
GRACE_SECONDS = 1

_closing = threading.Event()
_in_hand: set[object] = set()
_changed = threading.Condition()


def drive(cluster_id: int) -> None:
    """Send all that the cluster is owed. Any number of workers may do so at once, and any may die at any line."""
    cluster = Cluster.objects.select_related("connection", "guest_connection").get(pk=cluster_id)
    read_at = None
    try:
        _work(cluster, read_at=None)  # A hold does not wait for a whole read, which may be slow or fail.
        for _ in range(MAX_ROUNDS):
            read_at = look(cluster.connection, only=cluster.key)
            if not _work(cluster, read_at):
                break
    finally:
        retry = RETRY if read_at else RETRY_UNREACHABLE
        Cluster.objects.filter(pk=cluster_id).update(next_drive_at=clock.now() + retry)


def wind_down() -> None:
    """Claim no more, and give what is claimed a moment. A write that is cut off waits for its lease to end."""
    _closing.set()
    with _changed:
        _changed.wait_for(lambda: not _in_hand, GRACE_SECONDS)


@contextmanager
def _holding_the_exit() -> Iterator[None]:
    _in_hand.add(ticket := object())
    try:
        yield
    finally:
        with _changed:
            _in_hand.remove(ticket)
            _changed.notify_all()


def _work(cluster: Cluster, read_at: datetime | None) -> bool:
    """Whether anything happened that calls for another look."""
    work = operations.find_work(cluster.pk)
    settled = any([_settle(cluster, operation) for operation in work.unsettled])  # noqa: C419
    if settled:
        work = operations.find_work(cluster.pk)
    due = [owed for owed in work.owed if read_at or owed.purpose is not Purpose.START]
    return any([_send(cluster, owed, read_at) for owed in due]) or settled  # noqa: C419


@_holding_the_exit()
def _send(cluster: Cluster, owed: Owed, read_at: datetime | None) -> bool:
    try:
        client = clients.client_for(cluster, owed.write.target)
        basis = writes.prepare(client, owed.write)
    except UpgateError as error:
        logger.warning("%s: %s must wait. %s", cluster, owed.write.summary, error)
        return False
    operation = None if basis is None or _closing.is_set() else operations.claim(cluster.pk, owed, basis, read_at)
    if not (basis and operation):
        return False
    database.release()
    try:
        writes.send(client, owed.write, str(operation.uid), basis)
    except ClusterError as error:
        if error.reason is Reason.CONFLICT and error.changed_nothing:
            operations.finish(operation, Operation.State.FENCED)
            return True
        if error.changed_nothing:
            for_good = error.reason in (Reason.FORBIDDEN, Reason.REFUSED)
            operations.finish(operation, Operation.State.REFUSED, error.message, for_good=for_good)
            return False
        operations.abandon(operation, error.message)
        return _settle(cluster, operation, error.message)
    operations.finish(operation, Operation.State.LANDED)
    return True


def _settle(cluster: Cluster, operation: Operation, failure: str = "") -> bool:
    """`failure` is why its own sender could not tell. Such a write is not sent again at once."""
    write = operation.write
    try:
        landed = writes.settle(clients.client_for(cluster, write.target), write, str(operation.uid), operation.basis)
    except UpgateError as error:
        logger.warning("%s: whether “%s” landed is still unknown. %s", cluster, write.summary, error)
        return False
    if landed:
        operations.finish(operation, Operation.State.LANDED)
    else:
        operations.finish(operation, Operation.State.FENCED, failure)
    return landed or not failure
