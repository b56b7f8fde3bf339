"""Sends a cluster's pending writes to its API server: stops at once, and starts only after a fresh read.

`dashboard.reconcile.operations` is the database's half, and `upgate.kube.writes` makes the requests.
"""

import logging
import threading
from datetime import datetime, timedelta

from dashboard import db
from dashboard.celery import Task, enqueue
from dashboard.clusters import clients
from dashboard.db import clock
from dashboard.models import Cluster, Operation
from dashboard.queries.clusters import ClusterView, PendingWrite
from dashboard.reconcile import operations
from upgate.engine.step_status import Purpose
from upgate.errors import UpgateError
from upgate.kube import writes
from upgate.kube.errors import ClusterError, Reason
from upgate.snapshots.model import Reused
from upgate.threads import InProgress
from workers.polling.poll import LONGEST_RETRY_AFTER
from workers.polling.read import refresh
from workers.writing.slots import Slots

logger = logging.getLogger(__name__)

MAX_ROUNDS = 50
RETRY_SECONDS = 1
RETRY_UNREACHABLE_SECONDS = 5
LONGEST_RETRY_AFTER_FOR_A_STOP = 10
GRACE_SECONDS = 1

_stop_slots, _write_slots = Slots("stops"), Slots("writes")
closing = threading.Event()
_sending = InProgress()
delaying_exit = _sending.counted


def send_stops(cluster_id: int) -> None:
    """Send a cluster's pending stops, reading only the objects that they patch. Then queue `send_writes`."""
    with db.urgent():
        sender, view = _Sender(cluster_id), operations.reconcile_now(cluster_id)
        if view.pending_writes or operations.to_resolve(view):
            with _stop_slots.take(sender.cluster.connection) as has_slot:
                if has_slot:
                    sender.send(view, read_at=None)
                if sender.failed or not has_slot:
                    sender.retry_later()
                    return
    enqueue(Task.SEND_WRITES, cluster_id)


def send_writes(cluster_id: int) -> None:
    """Send all of a cluster's pending writes. Any number of workers may do so at once, and any may die at any line."""
    sender = _Sender(cluster_id)
    try:
        with _write_slots.take(sender.cluster.connection) as has_slot:
            if has_slot:
                sender.send_all()
    finally:
        sender.retry_later()


def wind_down() -> None:
    """Claim no more writes, and give those in progress a moment. One that is cut off waits for its lease to end."""
    closing.set()
    _sending.wait(GRACE_SECONDS)


class _Sender:
    def __init__(self, cluster_id: int) -> None:
        self.cluster = Cluster.objects.select_related("connection", "guest_connection").get(pk=cluster_id)
        self.failed = False
        self._retry_after = 0.0
        self._unreachable = bool(self.cluster.connection.failures)

    def send_all(self) -> None:
        """Read the cluster and send what is pending, in turn, until nothing is left or a write must wait."""
        cluster = self.cluster
        if cluster.has_pending_stop or cluster.read_error:  # A stop never waits for a read, which may be failing.
            self.send(operations.reconcile_now(cluster.pk), read_at=None)
        for _ in range(MAX_ROUNDS):
            if self._retry_after:
                return
            try:
                read_at, views = refresh(cluster.connection, only=cluster.key)
            except UpgateError as error:
                self._unreachable = True
                self._note_retry_after(error)
                return
            self._unreachable = False
            if not self.send(views.get(cluster.key) or operations.reconcile_now(cluster.pk), read_at):
                return

    def send(self, view: ClusterView, read_at: datetime | None) -> bool:
        """Resolve and send what is due, and say whether that calls for another read. A start needs `read_at`."""
        resolved = [self._resolve(operation) for operation in operations.to_resolve(view)]
        if any(resolved):
            view = operations.reconcile_now(self.cluster.pk)
        due = [each for each in view.pending_writes if read_at or each.purpose is not Purpose.START]
        sent = [self._send(each, read_at) for each in due]
        needs_own_read = any(each.purpose is Purpose.START for each in due) and bool(view.snapshot.find(Reused))
        return any(sent) or any(resolved) or needs_own_read

    def retry_later(self) -> None:
        """Set when a sweep should queue the cluster again, if it still has pending writes then."""
        row, now = Cluster.objects.filter(pk=self.cluster.pk), clock.now()
        least = RETRY_UNREACHABLE_SECONDS if self._unreachable else RETRY_SECONDS
        stopping = self._retry_after and row.filter(has_pending_stop=True).exists()
        most = LONGEST_RETRY_AFTER_FOR_A_STOP if stopping else LONGEST_RETRY_AFTER
        row.update(next_write_at=now + timedelta(seconds=max(least, min(self._retry_after, most))))

    @delaying_exit()
    def _send(self, pending: PendingWrite, read_at: datetime | None) -> bool:
        """Claim and send one write, and say whether the cluster may have changed."""
        if self._retry_after:
            return False
        try:
            client = clients.client_for(self.cluster, pending.write.target)
            precondition = writes.prepare(client, pending.write)
        except UpgateError as error:
            self._note_failure(f"“{pending.write.summary}” must wait.", error)
            return False
        if precondition is None or closing.is_set():
            return False
        operation = operations.claim(self.cluster.pk, pending, precondition, read_at)
        if operation is None:
            return False
        db.release()
        try:
            outcome = writes.send(client, pending.write, str(operation.uid), precondition)
        except ClusterError as error:
            return self._after_error(operation, error)
        operations.landed(operation, outcome)
        return True

    def _after_error(self, operation: Operation, error: ClusterError) -> bool:
        if error.reason is Reason.CONFLICT and error.changed_nothing:
            operations.failed(operation, Operation.State.FENCED)
            return True
        self.failed = True
        self._note_retry_after(error)
        if error.changed_nothing:
            for_good = error.reason in (Reason.FORBIDDEN, Reason.REFUSED)
            operations.failed(operation, Operation.State.REFUSED, error.message, for_good=for_good)
            return False
        operations.abandon(operation, error.message)
        return self._resolve(operation, error.message)

    def _resolve(self, operation: Operation, failure: str = "") -> bool:
        """Find out whether a write landed, and say whether to go on. A sender does not after its own `failure`."""
        write = operation.write
        try:
            client = clients.client_for(self.cluster, write.target)
            outcome = writes.resolve(client, write, str(operation.uid), operation.precondition)
        except UpgateError as error:
            self._note_failure(f"Whether “{write.summary}” landed is still unknown.", error)
            return False
        if outcome is writes.WriteOutcome.FENCED:
            operations.failed(operation, Operation.State.FENCED, failure)
            return not failure
        if outcome is writes.WriteOutcome.UNKNOWN:
            why = f"{write.target} has been deleted, so nothing shows whether this write landed."
            operations.failed(operation, Operation.State.UNKNOWN, why)
            return True
        operations.landed(operation, outcome)
        return True

    def _note_failure(self, what: str, error: UpgateError) -> None:
        logger.warning("%s: %s %s", self.cluster, what, error)
        operations.note_failure(self.cluster.pk, error.message)
        self.failed = True
        self._note_retry_after(error)

    def _note_retry_after(self, error: UpgateError) -> None:
        if isinstance(error, ClusterError) and error.retry_after:
            self._retry_after = max(self._retry_after, error.retry_after)
