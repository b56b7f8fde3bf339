"""Manual steps: a pipeline or a person takes one, acts, and reports back."""

from typing import Any

from dashboard.actions.identity import identify
from dashboard.actions.validation import require_reason
from dashboard.audit import Actor, audit
from dashboard.db import clock
from dashboard.db.rows import update
from dashboard.locks import locked
from dashboard.models import Connection, Step
from dashboard.queries import write_records
from dashboard.queries.steps import StepView
from dashboard.reconcile.cluster import reconcile, step_decision
from dashboard.reconcile.endings import end_step
from dashboard.reconcile.operations import MAX_READ_AGE
from upgate.engine.step_status import State
from upgate.errors import BadInput, NotPossible
from upgate.kube.errors import ClusterError
from upgate.plugins.plan import ManualProgress, StepKind


def take(actor: Actor, step: Step) -> None:
    """Let a pipeline or a person begin a manual step. Only one taker succeeds, so that two pipelines never both act.

    It is checked like the claim of a start, under the same locks.
    """
    _check_manual(step)
    if not step.upgrade.outcome:
        _check_cluster(step.upgrade.cluster.connection)
    with locked(step.upgrade.cluster_id, fleet=True) as cluster:
        whole = reconcile(cluster)
        view, now = whole.step(step.pk), clock.now()
        if view is None or view.row.outcome or view.row.upgrade.outcome:
            raise NotPossible("This step has ended.", code="ended")
        if view.row.manual_progress:
            raise NotPossible("This step has been taken already. To run it again, fail and retry it.", code="taken")
        if not view.status.takeable or now - cluster.observed_at > MAX_READ_AGE:
            why = "A fresh read of the cluster." if view.status.takeable else view.waiting_for
            raise NotPossible(f"This step is {view.status.state}. It waits for: {why}", code="blocked")
        update(view.row, manual_progress=ManualProgress.TAKEN, started_at=view.row.started_at or now)
        detail: dict[str, Any] = {
            "approval": view.approval.pk if view.approval else None,
            "record": write_records.capture(whole, view),
        }
        audit(actor, write_records.TAKEN, f"Took: {view.row}", view.row, seeing=view.status, **detail)
        reconcile(cluster)


@step_decision
def report(actor: Actor, view: StepView, *, succeeded: bool, message: str = "") -> None:
    """Record the result of a step that was taken. Success ends the step once the cluster shows its version."""
    row = view.row
    _check_manual(row)
    message = require_reason(message) if message or not succeeded else ""
    is_repeat = row.manual_progress == ManualProgress.REPORTED if succeeded else row.outcome == State.FAILED
    if is_repeat:
        return
    if row.outcome or not row.manual_progress:
        raise NotPossible(f"Only a step that was taken can be reported on, and this one is {view.status.state}.")
    if succeeded:
        update(row, manual_progress=ManualProgress.REPORTED)
        audit(actor, "step.reported", f"Reported success: {row}", row, reason=message)
    else:
        end_step(actor, row, State.FAILED, message)
        audit(actor, "step.failed", f"Reported failure: {row}", row, reason=message)


def _check_manual(step: Step) -> None:
    if step.spec.kind is not StepKind.MANUAL:
        raise BadInput(f"Upgate carries out “{step}” itself. Only a manual step is taken and reported on.")


def _check_cluster(connection: Connection) -> None:
    try:
        identify(connection)
    except ClusterError as error:
        raise NotPossible(f"This step waits for its cluster to answer. {error.message}", code="blocked") from None
    connection.check_identity()
