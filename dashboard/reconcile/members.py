"""Keeps a cluster's row in its rollout current, so that reconciling a rollout opens no snapshot."""

from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from dashboard.db import clock, prepared
from dashboard.events import FLEET, announce
from dashboard.models import Cluster, Member, Rollout, Upgrade
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView, load_upgrade
from upgate.engine import monitor
from upgate.engine.step_status import State, WaitReason
from upgate.rollouts.scheduling import Stage
from upgate.snapshots.model import Level

_STAGES = {
    State.READY: Stage.READY,
    State.APPROVED: Stage.APPROVED,
    State.RUNNING: Stage.RUNNING,
    State.PENDING: Stage.RUNNING,
    State.HOLDING: Stage.HOLDING,
    State.HELD: Stage.HELD,
}


def update_members(cluster: Cluster, upgrades: list[UpgradeView]) -> None:
    views = {view.row.pk: view for view in upgrades}
    for member in _memberships(cluster.pk, min(views, default=0)):
        view = views.get(member.upgrade_id or 0)
        if view is None and member.stage == Stage.DONE and not member.wave.soaked_at:
            view = next(map(load_upgrade, cluster.upgrades.filter(pk=member.upgrade_id or 0)), None)
        if view is None:
            continue
        changes = {name: value for name, value in _summary(view).items() if getattr(member, name) != value}
        if changes:
            Member.objects.filter(pk=member.pk).update(**changes)
            announce(FLEET)
        if changes.keys() - {"detail"}:
            transaction.on_commit(partial(_reconcile_soon, member.wave.rollout_id))


def _reconcile_soon(rollout_id: int) -> None:
    """Have the next sweep reconcile a rollout. That reads every member, so it must not run for each one's change."""
    now = clock.now()
    Rollout.objects.filter(pk=rollout_id, next_reconcile_at__gt=now).update(next_reconcile_at=now)


@prepared.select
def _memberships(cluster_id: int, oldest_unsettled: int) -> QuerySet[Member]:
    """Return a cluster's rows in open rollouts, and in a cancelled one while its plan there is still ending."""
    return Member.objects.filter(Q(wave__rollout__outcome="") | Q(upgrade=oldest_unsettled), cluster=cluster_id)


def _summary(view: UpgradeView) -> dict[str, Any]:
    stage, detail = _stage(view)
    still_moving_after_failure = view.begun and stage is Stage.FAILED and view.inputs.snapshot.moving
    return {
        "stage": stage,
        "detail": detail,
        "begun": view.begun,
        "moving": any(map(_may_be_moving, view.steps)) or still_moving_after_failure,
        "awaiting_slot": _is_awaiting_slot(view),
        "unhealthy": _unhealthy(view) if stage is Stage.DONE else "",
    }


def _may_be_moving(step: StepView) -> bool:
    if step.is_sending or step.status.state is State.RUNNING:
        return True
    still_stopping = step.status.state is State.HOLDING or (bool(step.row.outcome) and not step.row.settled)
    return step.row.started_at is not None and still_stopping


def _stage(view: UpgradeView) -> tuple[Stage, str]:
    step = view.current
    if step is None:
        return _final_stage(view.row)
    if step.status.state is State.FAILED:
        return Stage.FAILED, f"{step.row}: {step.row.reason}"
    if hooks := step.status.failed_hooks:
        return Stage.FAILED, f"{step.row}: {hooks[0].in_words}"
    health_holds = (hold.reason for hold in step.holds if hold.automatic and hold.step_id and not hold.until_window)
    if problem := next(health_holds, step.row.history.overdue):
        return Stage.FAILED, f"{step.row}: {problem}"
    if view.inputs.stale:
        return Stage.UNREACHABLE, view.row.cluster.read_error or "It has not been read lately."
    if step.status.blockers and step.status.state in (State.BLOCKED, State.APPROVED):
        return Stage.BLOCKED, f"{step.row}: {step.status.blockers[0].message}"
    return _STAGES.get(step.status.state, Stage.BLOCKED), f"{step.row}. Waiting for: {step.waiting_for}"


def _final_stage(upgrade: Upgrade) -> tuple[Stage, str]:
    if upgrade.outcome == Upgrade.Outcome.DONE:
        return Stage.DONE, f"{upgrade.outcome_text.capitalize()}." if upgrade.result.skipped_steps else ""
    rollout_ended_at = upgrade.member.wave.rollout.ended_at if upgrade.member else None
    with_its_rollout = rollout_ended_at and upgrade.ended_at and rollout_ended_at <= upgrade.ended_at
    return Stage.CANCELLED if with_its_rollout else Stage.SKIPPED, upgrade.reason


def _is_awaiting_slot(view: UpgradeView) -> bool:
    """Say whether the current step is approved and unblocked, so that a concurrency slot is all that it needs."""
    step, inputs = view.current, view.inputs
    if step is None or step.approval is None:
        return False
    if step.holds or step.row.outcome or step.status.blockers:
        return False
    opening = step.opening
    if step.approval.awaits_confirmation or opening is None or inputs.now < opening.start:
        return False
    return inputs.delay is None or inputs.delay.reason is WaitReason.SLOT


def _unhealthy(view: UpgradeView) -> str:
    """Say why an upgraded cluster keeps its wave's soak from counting, if it does."""
    inputs = view.inputs
    if inputs.stale:
        return "It cannot be read."
    last = inputs.soaking_step(len(view.steps))
    gates = [] if last is None else monitor.gates_after(view.steps[last].status, inputs, inputs.stored)
    if blocker := next((gate for gate in gates if gate.blocks), None):
        return f"The gate {blocker.name} reads {blocker.result}."
    return next((each.message for each in inputs.snapshot.findings if each.level is Level.ERROR), "")
