"""Recording what follows from the present state: steps that began or ended, and approvals that lapsed.

Every action ends here, and so does every look. It acts on the state alone, so it can run any number of times.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import models

from dashboard import access, clock, jobs, ledger, snapshots, standing
from dashboard.actions.approvals import approve_by_policy
from dashboard.actions.base import UPGATE, Actor, audit, locked
from dashboard.actions.members import note_members
from dashboard.actions.notify import tell_of_upgrade
from dashboard.actions.vigil import hold_automatically, keep_vigil
from dashboard.actions.windows import keep_to_calendar
from dashboard.live.announce import FLEET, announce, cluster_topic
from dashboard.models import Approval, Cluster, Hold, Step, Upgrade
from dashboard.standing import StepView, UpgradeView
from dashboard.summary import summarise
from upgate.lifecycle import State


@contextmanager
def changing(cluster_id: int) -> Iterator[Cluster]:
    """For a decision: lock the cluster, and afterwards advance it and have a worker look at once."""
    with locked(cluster_id) as cluster:
        yield cluster
        advance(cluster)
        update(cluster, next_drive_at=clock.now())  # If the hint is lost, do not wait for a worker that has died.
        jobs.enqueue("drive", cluster.pk)


@contextmanager
def changing_step(step: Step) -> Iterator[StepView]:
    with changing(step.upgrade.cluster_id) as cluster:
        yield _catch_up(cluster.upgrades.get(pk=step.upgrade_id)).step(step.pk)


def advance(cluster: Cluster) -> list[UpgradeView]:
    """The caller holds the cluster's lock. Returns the upgrades that had not yet settled."""
    upgrades = [_catch_up(upgrade) for upgrade in ledger.unsettled_upgrades(cluster)]
    for upgrade in upgrades:
        for step in upgrade.steps:
            _note_state(step, upgrade)
        tell_of_upgrade(upgrade)
    note_members(cluster, upgrades)
    owes = any(step.status.owed for upgrade in upgrades for step in upgrade.steps) or any(
        record.sending for upgrade in upgrades for record in upgrade.standing.records
    )
    if owes and not cluster.owes_work:
        update(cluster, next_drive_at=clock.now())
    update(cluster, owes_work=owes)
    open_one = next((upgrade for upgrade in upgrades if not upgrade.row.outcome), None)
    if update(cluster, **summarise(cluster, snapshots.current(cluster), open_one)):
        announce(FLEET, cluster_topic(cluster.pk))
    return upgrades


def update(row: models.Model, **values: Any) -> bool:
    """Save those of the values that differ, and say whether any did."""
    changed = [name for name, value in values.items() if getattr(row, name) != value]
    for name in changed:
        setattr(row, name, values[name])
    row.save(update_fields=changed)
    return bool(changed)


def end_step(step: Step, outcome: State, reason: str = "") -> None:
    update(step, outcome=outcome, reason=reason, ended_at=clock.now(), settled=False)
    if outcome is not State.DONE:
        step.end_approvals(f"The step was {outcome}.")


def end_upgrade(actor: Actor, upgrade: Upgrade, outcome: Upgrade.Outcome, reason: str = "") -> None:
    now = clock.now()
    for step in upgrade.steps.filter(outcome=""):
        end_step(step, State.CANCELLED, reason)
    Hold.objects.filter(step__upgrade=upgrade, released_at=None).update(released_at=now, released_by=actor.name)
    update(upgrade, outcome=outcome, reason=reason, ended_at=now)
    audit(actor, f"upgrade.{outcome}", f"{upgrade}: {outcome}", upgrade, reason=reason)


def lapse(actor: Actor, approval: Approval, reason: str) -> None:
    """The caller holds the cluster's lock, and advances it afterwards."""
    update(approval, lapsed_at=clock.now(), lapse_reason=reason)
    audit(
        actor,
        "approval.lapsed",
        f"The approval by {approval.actor} lapsed: {approval.step}",
        approval.step,
        reason=reason,
    )


def _catch_up(upgrade: Upgrade) -> UpgradeView:
    view = _concluded(upgrade)
    for act in (keep_vigil, keep_to_calendar, approve_by_policy):
        if act(view):
            view = _concluded(upgrade)
    return view


def _concluded(upgrade: Upgrade) -> UpgradeView:
    while True:
        view = standing.view(upgrade)
        if not (any([_conclude(step) for step in view.steps]) or _conclude_upgrade(view)):  # noqa: C419
            return view


def _conclude(step: StepView) -> bool:
    row, status = step.row, step.status
    approval = step.unspent_approval
    if approval and (signer := access.unentitled_signer(approval, row.upgrade.cluster)):
        lapse(UPGATE, approval, f"{signer} may no longer approve on this cluster.")
        return True
    if status.begins:
        update(row, started_at=status.situation.now)
        how = "Started" if step.approval else "Under way with no approval in Upgate"
        audit(UPGATE, "step.started", f"{how}: {row}", row)
    if status.lapses and step.approval:
        lapse(UPGATE, step.approval, status.lapses)
    if status.needs_hold:
        hold_automatically(step, status.lapses)
    if status.ends:
        update(row, size=status.script.total)
        end_step(row, status.ends, status.waiting_for)
        audit(UPGATE, f"step.{status.ends}", f"{status.ends.capitalize()}: {row}", row, reason=status.waiting_for)
    if status.settles:
        update(row, settled=True)
    return bool(status.begins or status.lapses or status.ends or status.settles)


def _conclude_upgrade(view: UpgradeView) -> bool:
    upgrade = view.row
    if not upgrade.outcome and view.current is None:
        end_upgrade(UPGATE, upgrade, Upgrade.Outcome.DONE)
        return True
    return update(upgrade, settled=bool(upgrade.outcome) and all(step.row.settled for step in view.steps))


def _note_state(step: StepView, upgrade: UpgradeView) -> None:
    if update(step.row, state=step.status.state):
        update(step.row, state_since=upgrade.standing.now)
        announce(cluster_topic(upgrade.row.cluster_id))
    if update(step.row, waiting_for=step.waiting_for):
        announce(cluster_topic(upgrade.row.cluster_id))
