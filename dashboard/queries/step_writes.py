"""A step's start writes as people see them: those that Upgate sent, as it sent them, and then the rest."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from dashboard.models import Operation
from dashboard.queries.steps import StepView
from upgate.engine.step_status import Purpose
from upgate.kube.preview import as_diff, as_json
from upgate.kube.writes import Write


class WriteState(StrEnum):
    UNSENT = "unsent"
    SENDING = "sending"
    SENT = "sent"
    NOT_NEEDED = "not_needed"
    """Upgate has not sent it, and the cluster has no need of it now."""


class StepWrite(Struct, kw_only=True):
    """One write, and whether Upgate has sent it."""

    write: Write
    state: WriteState
    sent_at: datetime | None = None
    diff: str = ""
    """The values before and after. It is empty for a write that is not needed."""

    @property
    def body(self) -> str:
        return as_json(self.write)


def changes_of(step: StepView) -> list[StepWrite]:
    states = (Operation.State.LANDED, Operation.State.SENDING)
    starts = [each for each in step.operations if each.purpose == Purpose.START and each.state in states]
    read_at = step.row.upgrade.cluster.observed_at
    sent = {each.key for each in starts}
    unobserved = {each.key for each in starts if each.finished_at is None or each.finished_at >= read_at}
    present = [] if step.row.outcome else step.status.actions.start
    rest = [write for write in present if write.key not in (sent if write.applied else unobserved)]
    return [*map(_sent, starts), *map(_unsent, rest)]


def _sent(operation: Operation) -> StepWrite:
    state = WriteState.SENT if operation.state == Operation.State.LANDED else WriteState.SENDING
    return StepWrite(write=operation.write, state=state, sent_at=operation.finished_at, diff=as_diff(operation.write))


def _unsent(write: Write) -> StepWrite:
    if write.applied:
        return StepWrite(write=write, state=WriteState.NOT_NEEDED)
    return StepWrite(write=write, state=WriteState.UNSENT, diff=as_diff(write))
