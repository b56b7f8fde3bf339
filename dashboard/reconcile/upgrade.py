"""Reconciles one upgrade: steps that began or ended, approvals that lapsed, and what the policy does by itself.

Each rule is a function that only reads a view, and yields the changes that are due. So a caller can also ask whether
anything would change, and store nothing.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from dashboard.audit import UPGATE, Actor, audit
from dashboard.db.rows import Change, update
from dashboard.models import Rollout, Upgrade
from dashboard.queries import requirements
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView, load_upgrade
from dashboard.reconcile.approvals import automatic_approval, estimate_again
from dashboard.reconcile.endings import end_step, end_upgrade, lapse
from dashboard.reconcile.monitor import follow_health, hold_automatically, store_health
from dashboard.reconcile.required_steps import required_steps
from dashboard.reconcile.windows import window_holds
from dashboard.security import access
from upgate.engine.step_status import State

_POLICY_RULES = (window_holds, automatic_approval)


def reconcile_upgrade(view: UpgradeView) -> UpgradeView:
    """Make every change that is due, and return the upgrade as it then is. The caller holds the cluster's lock."""
    view, health_holds = follow_health(_record_transitions(view))
    store_health(view)
    view = _record_transitions(_apply(view, health_holds))
    for rule in _POLICY_RULES:
        if changes := list(rule(view)):
            view = _record_transitions(_apply(view, changes))
    return view


def if_nothing_is_due(view: UpgradeView) -> UpgradeView | None:
    """Return what `reconcile_upgrade` would, or None if it would change more than health history. Stores nothing."""
    view, health_holds = follow_health(view)
    if health_holds or any(any(rule(view)) for rule in (_transitions, *_POLICY_RULES)):
        return None
    return view


def _apply(view: UpgradeView, changes: Iterable[Change]) -> UpgradeView:
    made = [change() for change in changes]
    return load_upgrade(view.row) if made else view


def _record_transitions(view: UpgradeView) -> UpgradeView:
    """Record transitions until none is left: one step's end gives the next its turn, or ends the upgrade."""
    while changes := list(_transitions(view)):
        view = _apply(view, changes)
    return view


def _transitions(view: UpgradeView) -> Iterator[Change]:
    of_steps = [change for step in view.steps for change in _step_transitions(step)]
    yield from of_steps or list(required_steps(view)) or _upgrade_transitions(view)
    if any(step.status.ends is State.DONE for step in view.steps):
        yield partial(estimate_again, view.steps)


def _step_transitions(step: StepView) -> Iterator[Change]:
    row, status = step.row, step.status
    if (approval := step.approval_in_use) and (reason := _reason_to_revoke(step)):
        yield partial(lapse, UPGATE, approval, reason)
        return
    for spent in (each for each in step.approvals if each.to_lapse and not each.lapsed_at):
        yield partial(update, spent, to_lapse="")  # Nothing more starts under it, so it need not lapse.
    if status.begins:
        yield partial(_record_start, step)
    if status.lapses and step.approval:
        yield partial(lapse, UPGATE, step.approval, status.lapses)
    if status.needs_hold:
        yield partial(hold_automatically, step, status.lapses)
    if status.converges:
        yield partial(_record_convergence, step)
    if status.ends:
        yield partial(_record_end, step, status.ends)
    if status.settles:
        yield partial(update, row, settled=True)


def _reason_to_revoke(step: StepView) -> str:
    """Say why a step's approval must end for a cause outside the cluster, such as a change of policy or of role."""
    approval = step.approval_in_use
    if approval is None:
        return ""
    if signer := access.unentitled_signer(approval, step.row.upgrade.cluster):
        return f"{signer} may no longer approve on this cluster."
    return approval.to_lapse or requirements.reason_to_lapse(step, approval)


def _upgrade_transitions(view: UpgradeView) -> Iterator[Change]:
    upgrade = view.row
    rollout = upgrade.member.wave.rollout if upgrade.member else None
    settled = bool(upgrade.outcome) and all(step.row.settled for step in view.steps)
    if not upgrade.outcome and rollout and rollout.outcome == Rollout.Outcome.CANCELLED:
        yield partial(end_upgrade, Actor(rollout.ended_by), upgrade, Upgrade.Outcome.CANCELLED, rollout.reason)
    elif not upgrade.outcome and view.current is None:
        yield partial(end_upgrade, UPGATE, upgrade, Upgrade.Outcome.DONE)
    elif upgrade.settled != settled:
        yield partial(update, upgrade, settled=settled)


def _record_start(step: StepView) -> None:
    update(step.row, started_at=step.status.context.now)
    how = "Started" if step.approval else "Under way with no approval in Upgate"
    audit(UPGATE, "step.started", f"{how}: {step.row}", step.row)


def _record_convergence(step: StepView) -> None:
    row, now = step.row, step.status.context.now
    update(row, started_at=row.started_at or now, converged_at=now)
    audit(UPGATE, "step.converged", f"Finished on the cluster, with hooks or a soak to come: {row}", row)


def _record_end(step: StepView, outcome: State) -> None:
    row, actions = step.row, step.status.actions
    reason = actions.failure if outcome is State.FAILED else ""
    update(row, size=actions.total)
    end_step(UPGATE, row, outcome, reason)
    audit(UPGATE, f"step.{outcome}", f"{outcome.capitalize()}: {row}", row, reason=reason)
