"""Holds a rolling pool when its maintenance window closes or its approved time ends, and releases it again."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from dashboard.audit import UPGATE, audit
from dashboard.celery import Task, enqueue
from dashboard.db.rows import Change
from dashboard.models import Hold
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from upgate.engine.step_status import State
from upgate.text import moment


def window_holds(view: UpgradeView) -> Iterator[Change]:
    if view.row.outcome or view.inputs.emergency:
        return
    closed = view.steps[0].calendar.closed(view.inputs.now)
    for step in view.steps:
        holds = [hold.pk for hold in step.holds if hold.until_window and hold.step_id == step.row.pk]
        if holds and (step.row.converged_at or not (closed or _is_stopping_for_good(step))):
            yield partial(_release, step, holds)
        elif _rolls_under_approval(step) and (reason := _reason_to_stop(step, closed)):
            yield partial(_hold, step, reason)


def _reason_to_stop(step: StepView, closed: str) -> str:
    terms = step.terms
    if terms.not_after and terms.have_ended(step.status.context.now):
        return f"Its approved time ended at {moment(terms.not_after)}. It needs a new approval to go on."
    return f"Its maintenance window has closed. It waits for: {closed}" if closed else ""


def _is_stopping_for_good(step: StepView) -> bool:
    """Say whether a step that may not go on has yet to come to rest.

    Once it has, the hold is released and any approval lapses, which leaves the pool paused.
    """
    return _needs_new_approval(step) and step.status.state is State.HOLDING


def _needs_new_approval(step: StepView) -> bool:
    return step.approval is None or step.terms.have_ended(step.status.context.now)


def _rolls_under_approval(step: StepView) -> bool:
    """Say whether a step is rolling a pool under an approval.

    An adopted rollout is left alone: nobody approved it, so nothing would resume it at the next opening.
    """
    rolling = step.status.state is State.RUNNING and bool(step.spec.pool) and not step.row.converged_at
    return rolling and step.status.actions.stoppable and step.approval is not None


def _hold(step: StepView, reason: str) -> None:
    row, cluster = step.row, step.row.upgrade.cluster
    row.holds.create(
        scope=Hold.Scope.STEP, cluster=cluster, reason=reason, automatic=True, until_window=True, **UPGATE.signature()
    )
    if step.approval and (opening := step.opening):  # The approval must last until the step can go on.
        until = opening.start + timedelta(minutes=step.policy.approval_lifetime_minutes)
        until = min(until, step.approval.not_after or until)
        row.approvals.filter(pk=step.approval.pk, emergency=False, expires_at__lt=until).update(expires_at=until)
    audit(UPGATE, "step.held", f"Held, as its window ended: {row}", row, reason=reason, automatic=True)
    enqueue(Task.SEND_STOPS, cluster.pk)


def _release(step: StepView, holds: list[int]) -> None:
    Hold.objects.filter(pk__in=holds).update(released_at=step.status.context.now, released_by=UPGATE.name)
    cause = "only a new approval can resume it" if _needs_new_approval(step) else "its window opened"
    cause = "the cluster has finished it" if step.row.converged_at else cause
    audit(UPGATE, "step.released", f"Released, as {cause}: {step.row}", step.row)
    enqueue(Task.SEND_WRITES, step.row.upgrade.cluster_id)
