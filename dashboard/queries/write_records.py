"""Builds and finds the records of what was true at each write, and at each taking of a manual step."""

import heapq
from collections.abc import Iterator
from datetime import datetime

import msgspec
from django.db.models import Q
from msgspec import Struct

from dashboard.db.rows import each_row
from dashboard.models import AuditEntry, Operation, Upgrade
from dashboard.queries import decisions
from dashboard.queries.clusters import ClusterView
from dashboard.queries.steps import StepView
from upgate.engine.write_record import WriteRecord
from upgate.kube.writes import Json, Write

TAKEN, LANDED = "step.taken", "write.landed"


class RecordedAction(Struct, kw_only=True):
    """One attempt at a write, or the taking of a manual step, with what was true then."""

    at: datetime
    step: int | None
    """Null for the stop of a wide hold that no step covered."""
    summary: str
    purpose: str
    """`start`, `stop`, `cleanup` or `hook` for a write, and `take` for a manual step."""
    state: str
    operation: str | None = None
    """The ID that was sent with the write, as the annotation `upgate.io/operation`."""
    approval: int | None = None
    write: Write | None = None
    result: Json = {}
    """What a call has found out, such as whether a hook passed."""
    error: str = ""
    taken_by: str | None = None
    record: WriteRecord | None
    """Null if a release that kept no such record stored this."""


def capture(cluster: ClusterView, step: StepView | None) -> WriteRecord:
    """Return what is true now. For a step it only gathers what has been derived already, so it delays no stop."""
    emergency_ends = step.emergency_ends if step else decisions.emergency_ends(cluster.row, cluster.now)
    gates = step.status.gates if step else []
    return WriteRecord.of(
        cluster.snapshot, cluster.row.observed_at, gates, cluster.policy, emergency=bool(emergency_ends)
    )


def of_upgrade(upgrade: Upgrade) -> Iterator[RecordedAction]:
    """Yield an upgrade's writes and taken steps, oldest first, with the stops that wide holds sent meanwhile."""
    meanwhile = Q(step=None, claimed_at__gte=upgrade.created_at)
    if upgrade.ended_at:
        meanwhile &= Q(claimed_at__lte=upgrade.ended_at)
    operations = upgrade.cluster.operations.filter(Q(step__upgrade=upgrade) | meanwhile)
    writes = map(_write, each_row(operations))
    takings = map(_taking, each_row(upgrade.audit.filter(action=TAKEN)))
    return heapq.merge(writes, takings, key=lambda each: each.at)


def of_entry(entry: AuditEntry) -> WriteRecord | None:
    """Return the record behind an audit entry, if it is of a write or a taken step that has one."""
    if entry.action == TAKEN:
        return _taking(entry).record
    if entry.action != LANDED:
        return None
    operation = Operation.objects.filter(cluster=entry.cluster_id or 0, uid=entry.detail.get("id")).first()
    return operation.record if operation else None


def _write(operation: Operation) -> RecordedAction:
    return RecordedAction(
        at=operation.claimed_at,
        step=operation.step_id,
        summary=operation.write.summary,
        purpose=operation.purpose,
        state=operation.state,
        operation=str(operation.uid),
        approval=operation.approval_id,
        write=operation.write,
        result=operation.result,
        error=operation.error,
        record=operation.record,
    )


def _taking(entry: AuditEntry) -> RecordedAction:
    return RecordedAction(
        at=entry.at,
        step=entry.step_id,
        summary=entry.summary,
        purpose="take",
        state="taken",
        approval=entry.detail.get("approval"),
        taken_by=entry.actor,
        record=msgspec.convert(entry.detail.get("record"), WriteRecord | None),
    )
