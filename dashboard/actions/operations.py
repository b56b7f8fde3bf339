"""The database's half of the write protocol. `workers.write` has the cluster's half."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from dashboard import clock
from dashboard.actions.advance import advance, end_step, update
from dashboard.actions.base import UPGATE, audit, locked
from dashboard.models import Cluster, Operation
from dashboard.standing import StepView, UpgradeView
from upgate.kube.writes import Basis, Write
from upgate.lifecycle import Purpose, State
from upgate.snapshot import Reused

LEASE = timedelta(seconds=5)
"""Settling a write early is safe, since it fences the sender. The lease only spares a slow one that trouble."""
JUST_READ = timedelta(seconds=30)
PAUSE_AFTER_REFUSAL = timedelta(seconds=2)


@dataclass(frozen=True)
class Owed:
    step_id: int
    purpose: Purpose
    write: Write


@dataclass(frozen=True)
class Work:
    owed: list[Owed]
    """Stops first."""
    unsettled: list[Operation]
    """Claimed writes whose sender is overdue, or whose authority has gone."""


def find_work(cluster_id: int) -> Work:
    with locked(cluster_id) as cluster:
        steps, now = _steps(advance(cluster)), clock.now()
    owed = [Owed(step.row.pk, purpose, write) for step in steps for purpose, write in step.status.owed]
    return Work(
        owed=sorted(owed, key=lambda each: each.purpose is not Purpose.STOP),
        unsettled=[
            operation
            for step in steps
            for operation in step.operations
            if operation.state == Operation.State.SENDING
            and (operation.lease_until <= now or _revoked(operation, step))
        ],
    )


def claim(cluster_id: int, owed: Owed, basis: Basis, read_at: datetime | None) -> Operation | None:
    """The right to send one write, if it is still owed. A start also needs a look that began at `read_at` or later."""
    starting = owed.purpose is Purpose.START
    with locked(cluster_id, fleet=starting) as cluster:
        step, now = next((each for each in _steps(advance(cluster)) if each.row.pk == owed.step_id), None), clock.now()
        if step is None or (owed.purpose, owed.write) not in step.status.owed or _must_wait(cluster, owed, now):
            return None
        if starting and (read_at is None or cluster.observed_at < max(read_at, now - JUST_READ)):
            return None
        if starting and step.status.situation.snapshot.find(Reused):  # The next look knows that a write is owed.
            return None
        operation = cluster.operations.create(
            step=step.row,
            approval=step.approval if starting else None,
            purpose=owed.purpose,
            key=owed.write.key,
            body=owed.write,
            object_uid=basis.uid,
            resource_version=basis.resource_version,
            claimed_at=now,
            lease_until=now + LEASE,
        )
        if starting and not step.row.started_at:
            update(step.row, started_at=now)
        update(cluster, owes_work=True)
        return operation


def finish(operation: Operation, state: Operation.State, error: str = "", *, for_good: bool = False) -> None:
    """The first to report an operation's fate decides it. `for_good`: sending it again would be refused again."""
    with locked(operation.cluster_id) as cluster:
        pending = cluster.operations.filter(pk=operation.pk, state=Operation.State.SENDING)
        if not pending.update(state=state, error=error, finished_at=clock.now()):
            return
        step, write = cluster.operations.get(pk=operation.pk).step, operation.write
        if state == Operation.State.LANDED:
            audit(UPGATE, "write.landed", write.summary, step, write=write, purpose=operation.purpose, id=operation.uid)
        elif for_good and operation.purpose == Purpose.START and not step.outcome:
            end_step(step, State.FAILED, f"{write.summary}: {error}")
            audit(UPGATE, "step.failed", f"Failed: {step}", step, reason=step.reason, write=write)
        advance(cluster)


def abandon(operation: Operation, error: str) -> None:
    """Its fate is unknown, and its sender will not send again: any worker may settle it at once."""
    Operation.objects.filter(pk=operation.pk, state=Operation.State.SENDING).update(
        lease_until=clock.now(), error=error
    )


def _steps(upgrades: list[UpgradeView]) -> list[StepView]:
    return [step for upgrade in upgrades for step in upgrade.steps]


def _revoked(operation: Operation, step: StepView) -> bool:
    stopped = bool(step.holds or step.row.outcome)
    if operation.purpose == Purpose.START:
        return stopped or step.approval is None or step.approval.pk != operation.approval_id
    return not stopped


def _must_wait(cluster: Cluster, owed: Owed, now: datetime) -> bool:
    # One write to an object at a time, or the second would overwrite the mark by which the first is settled.
    if any(each.write.target == owed.write.target for each in cluster.operations.filter(state=Operation.State.SENDING)):
        return True
    refused = cluster.operations.filter(step=owed.step_id, key=owed.write.key, state=Operation.State.REFUSED)
    return refused.filter(finished_at__gt=now - PAUSE_AFTER_REFUSAL).exists()
