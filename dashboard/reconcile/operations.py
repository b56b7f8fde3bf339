"""The database's half of sending a write: claiming it, and recording its outcome. See `workers.writing.send`."""

from datetime import datetime, timedelta

from dashboard.audit import UPGATE, audit
from dashboard.db import clock, origin
from dashboard.db.rows import update
from dashboard.locks import locked
from dashboard.models import Cluster, Operation, Step
from dashboard.queries import write_records
from dashboard.queries.clusters import ClusterView, PendingWrite
from dashboard.queries.steps import StepView
from dashboard.reconcile.cluster import reconcile
from dashboard.reconcile.endings import end_step
from upgate.engine.step_status import Purpose, State
from upgate.kube.writes import Precondition, WriteOutcome
from upgate.plugins.calls import CallState
from upgate.snapshots.model import Reused

LEASE = timedelta(seconds=5)
"""How long a sender has before another worker resolves its write. Doing that early is safe: it fences the sender."""
MAX_READ_AGE = timedelta(seconds=30)
"""The oldest read on which anything may start."""
PAUSE_AFTER_REFUSAL = timedelta(seconds=2)


def reconcile_now(cluster_id: int) -> ClusterView:
    with locked(cluster_id) as cluster:
        return reconcile(cluster)


def to_resolve(view: ClusterView) -> list[Operation]:
    """Return the claimed writes whose sender is overdue, or which are no longer wanted."""
    return [each for each in view.sending if each.lease_until <= view.now or not is_still_wanted(each, view)]


def claim(
    cluster_id: int,
    pending: PendingWrite,
    precondition: Precondition,
    read_at: datetime | None,
    lease: timedelta = LEASE,
) -> Operation | None:
    """Record that a write is about to be sent, if it is still pending. Only the worker that gets a row may send it.

    This derives the state again under the lock, which is what orders a start against a hold. A start also needs a
    read that began at `read_at` or later.
    """
    starting = pending.purpose.needs_approval
    with locked(cluster_id, fleet=starting) as cluster:
        if not origin.is_verified():  # The database may be a restored copy. The next sweep resets it.
            return None
        view = reconcile(cluster)
        step, now = view.step(pending.step_id), view.now
        if pending not in (*view.pending_writes, *view.pending_calls) or _must_wait(view, pending):
            return None
        if pending.write.call and _would_repeat(step, pending):
            return None
        if starting and not _may_start_on(view, read_at):
            return None
        operation = cluster.operations.create(
            step=step.row if step else None,
            approval=step.approval if step and starting else None,
            purpose=pending.purpose,
            key=pending.write.key,
            call=pending.write.call,
            body=pending.write,
            object_uid=precondition.uid,
            resource_version=precondition.resource_version,
            packed_record=write_records.capture(view, step).pack(),
            claimed_at=now,
            lease_until=now + lease,
            settle_at=now + lease if pending.write.call else None,
        )
        if step and pending.purpose is Purpose.START and not (step.row.started_at or pending.write.in_git):
            update(step.row, started_at=now)
        if pending.write.call:
            reconcile(cluster)
        else:
            update(cluster, has_pending_writes=True)
        return operation


def landed(operation: Operation, outcome: WriteOutcome) -> None:
    with locked(operation.cluster_id) as cluster:
        if not _finish(cluster, operation, Operation.State.LANDED):
            return
        write, summary = operation.write, operation.write.summary
        if outcome is WriteOutcome.RECREATED_BY_ANOTHER:
            summary = f"{write.target} was deleted, and its controller recreated it before Upgate could"
        about = Step.objects.filter(pk=operation.step_id or 0).first() or cluster
        audit(UPGATE, "write.landed", summary, about, write=write, purpose=operation.purpose, id=operation.uid)
        reconcile(cluster)


def failed(operation: Operation, state: Operation.State, error: str = "", *, for_good: bool = False) -> None:
    """Record that a write is not known to have landed.

    `for_good` says that it would be refused again, which fails a start's step.
    """
    with locked(operation.cluster_id) as cluster:
        if not _finish(cluster, operation, state, error):
            return
        if for_good:
            fail_step(operation, error)
        reconcile(cluster)


def fail_step(operation: Operation, error: str) -> None:
    """Fail the step that an operation was to start. The caller holds the cluster's lock."""
    if operation.purpose == Purpose.START:
        for step in Step.objects.filter(pk=operation.step_id or 0, outcome=""):
            end_step(UPGATE, step, State.FAILED, f"{operation.write.summary}: {error}")
            audit(UPGATE, "step.failed", f"Failed: {step}", step, reason=step.reason, write=operation.write)


def abandon(operation: Operation, error: str) -> None:
    """Record that a write's outcome is unknown and its sender has given up, so that any worker may resolve it now."""
    Operation.objects.filter(pk=operation.pk, state=Operation.State.SENDING).update(
        lease_until=clock.now(), error=error
    )


def note_failure(cluster_id: int, error: str) -> None:
    with locked(cluster_id) as cluster:
        if update(cluster, write_error=error):
            reconcile(cluster)


def _finish(cluster: Cluster, operation: Operation, state: Operation.State, error: str = "") -> bool:
    """Store an operation's outcome, unless someone else has: the first to report it decides."""
    pending = cluster.operations.filter(pk=operation.pk, state=Operation.State.SENDING)
    if not pending.update(state=state, error=error, finished_at=clock.now()):
        return False
    update(cluster, write_error=error)
    return True


def _may_start_on(view: ClusterView, read_at: datetime | None) -> bool:
    """Say whether the snapshot is from the sender's own read or a later one, and reuses no earlier evidence."""
    if read_at is None or view.row.observed_at < max(read_at, view.now - MAX_READ_AGE):
        return False
    return not view.snapshot.find(Reused)  # The next read knows that a start is pending, and reuses nothing.


def is_still_wanted(operation: Operation, view: ClusterView) -> bool:
    """Say whether the decision under which a write was claimed is still in force."""
    step = view.step(operation.step_id)
    if step is None:
        return bool(view.holds)
    stopped = bool(step.holds or step.row.outcome)
    if Purpose(operation.purpose).needs_approval:
        return not stopped and step.approval is not None and step.approval.pk == operation.approval_id
    if operation.purpose == Purpose.CLEANUP and step.status.actions.cleanup_due:
        return True
    return stopped


def _would_repeat(step: StepView | None, pending: PendingWrite) -> bool:
    """Say whether a call is being sent already or, if it starts something, may ever have landed."""
    last = step.status.context.call(pending.write.key) if step else None
    may_have_landed = (CallState.LANDED, CallState.UNKNOWN) if pending.purpose.needs_approval else ()
    return last is not None and last.state in (CallState.SENDING, *may_have_landed)


def _must_wait(view: ClusterView, pending: PendingWrite) -> bool:
    # One write to an object at a time, or the second would overwrite the annotation by which the first is resolved.
    if any(each.write.target == pending.write.target for each in view.sending):
        return True
    refused = view.row.operations.filter(step=pending.step_id, key=pending.write.key, state=Operation.State.REFUSED)
    return refused.filter(finished_at__range=(view.now - PAUSE_AFTER_REFUSAL, view.now)).exists()
