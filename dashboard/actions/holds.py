"""Setting and releasing holds.

A hold is stored first, in a small transaction that takes only the fleet's lock. That orders it against every claim
of a start, and nothing that is wrong with a cluster or its plan can keep it out.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from django.db import transaction
from msgspec.structs import replace

from dashboard import db
from dashboard.actions.steps import check_gates, stale_evidence
from dashboard.actions.validation import require_reason
from dashboard.audit import Actor, audit
from dashboard.db import clock
from dashboard.db.rows import update
from dashboard.locks import lock_fleet
from dashboard.models import Cluster, Hold, Rollout, Step, Upgrade, Wave
from dashboard.queries.holds import covered, describe
from dashboard.queries.rollouts import progress
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import load_step
from dashboard.reconcile.approvals import grant
from dashboard.reconcile.cluster import changing, step_decision
from dashboard.reconcile.dispatch import active_clusters, dispatch, wake
from dashboard.reconcile.endings import lapse
from dashboard.reconcile.rollout import changing_rollout
from dashboard.security import access
from upgate.engine.step_status import State, StepStatus
from upgate.errors import BadInput, NotPossible
from upgate.rollouts.scheduling import exceeded_failure_budget
from upgate.text import one_line

logger = logging.getLogger(__name__)


def hold_step(actor: Actor, step: Step, reason: str) -> Hold:
    # A step that ends as the button is pressed still takes the hold, which then covers the next one.
    if outcome := Upgrade.objects.get(pk=step.upgrade_id).outcome:
        raise NotPossible(
            f"This upgrade is {outcome}, so it has no step left to hold. Hold the cluster instead.", code="ended"
        )
    hold = Hold(scope=Hold.Scope.STEP, cluster=step.upgrade.cluster, step=step)
    return _store(actor, hold, reason, f"Held: {step}", seeing=_status_for_the_record(step))


def hold_cluster(actor: Actor, cluster: Cluster, reason: str) -> Hold:
    return _store(actor, Hold(scope=Hold.Scope.CLUSTER, cluster=cluster), reason, f"Held all of {cluster}")


def hold_wave(actor: Actor, wave: Wave, reason: str) -> Hold:
    wave.rollout.check_open()
    return _store(actor, Hold(scope=Hold.Scope.WAVE, rollout=wave.rollout, wave=wave), reason, f"Held the wave {wave}")


def hold_rollout(actor: Actor, rollout: Rollout, reason: str) -> Hold:
    rollout.check_open()
    return _store(actor, Hold(scope=Hold.Scope.ROLLOUT, rollout=rollout), reason, f"Held the rollout {rollout}")


def hold_fleet(actor: Actor, reason: str) -> Hold:
    access.require_unscoped(actor.user)
    return _store(actor, Hold(scope=Hold.Scope.FLEET), reason, "Held the whole fleet")


@step_decision
def release_step(actor: Actor, view: StepView, evidence: str, only: Hold | None = None) -> None:
    """Release the holds on a step, or `only` one. It resumes a step that was approved or under way, and no other.

    It is checked like an approval. The evidence names the holds that the person saw, and any newer one stays.
    """
    row, holds = view.row, [hold for hold in view.holds if hold.scope == Hold.Scope.STEP]
    if not holds:
        is_repeat = bool(evidence) and Hold.objects.filter(step=row, release_digest=evidence).exists()
        if is_repeat and not view.holds:
            return
        wider = f" A hold on the {view.holds[0].scope} covers it: release that one." if view.holds else ""
        raise NotPossible(f"This step has no hold of its own.{wider}", code="not_held")
    seen = view.status.evidence.as_it_was(evidence)
    released = [hold for hold in holds if seen and str(hold.pk) in seen.holds and only in (None, hold)]
    if not released:
        raise stale_evidence()
    resumes = len(released) == len(holds) and _resume(actor, view)
    lift(actor, released, evidence)
    detail: dict[str, Any] = {"resumes": resumes, "holds": [hold.pk for hold in released]}
    audit(actor, "step.released", f"Released: {row}", row, seeing=view.status, evidence=seen, **detail)


def release_hold(actor: Actor, hold: Hold, evidence: str = "") -> None:
    """Release one hold. Under a wide one, each step resumes on its approval, and only if its gates show nothing new."""
    if hold.released_at:
        return
    if hold.step:
        if not evidence:
            raise BadInput("Releasing a step is checked like approving it: send the step's `evidence`.")
        release_step(actor, hold.step, evidence, only=hold)
    elif hold.rollout_id:
        _release_in_rollout(actor, hold, hold.rollout_id)
    elif hold.cluster:
        with changing(hold.cluster.pk):
            release_wide(actor, hold)
    else:
        access.require_unscoped(actor.user)
        with transaction.atomic():
            lock_fleet()
            if release_wide(actor, hold):
                wake(active_clusters(Cluster.objects.all()))


def _release_in_rollout(actor: Actor, hold: Hold, rollout_id: int) -> None:
    with changing_rollout(rollout_id) as rollout:
        if hold.automatic and not rollout.outcome:
            spent = exceeded_failure_budget(*progress.view(rollout).for_engine(clock.now()))
            if spent:
                raise NotPossible(f"Retry or skip the failed clusters first. {spent}", code="blocked")
        if release_wide(actor, hold):
            wake(active_clusters(hold.narrow(Cluster.objects.all())))


def release_wide(actor: Actor, hold: Hold) -> bool:
    """Release a hold that is wider than a step, and record what that sets off. False if it was already released."""
    clusters = covered(hold, Cluster.objects.all()).exclude(step=None, activity="", pauses=0)
    described = list(map(describe, clusters))
    if not lift(actor, [hold]):
        return False
    update(hold, clusters_at_release=msgspec.to_builtins(described))
    subject = f"the {hold.scope} {hold.subject}".strip()
    summary = f"Released the hold by {hold.actor} on {subject}: {one_line(hold.reason, 120)}"
    about = hold.cluster or hold.rollout
    audit(actor, f"{hold.scope}.released", summary, about, held_for=hold.reason, holds=[hold.pk])
    return True


def lift(actor: Actor, holds: Iterable[Hold], evidence: str = "") -> int:
    active = Hold.objects.filter(pk__in=[hold.pk for hold in holds], released_at=None)
    return active.update(released_at=clock.now(), released_by=actor.name, release_digest=evidence)


def _store(actor: Actor, draft: Hold, reason: str, summary: str, seeing: StepStatus | None = None) -> Hold:
    """Store a hold and then dispatch it. A second tap makes no second hold."""
    fields = {name: getattr(draft, name) for name in ("scope", "cluster", "step", "rollout", "wave")}
    fields["reason"] = require_reason(reason)
    with db.urgent():
        with transaction.atomic():
            lock_fleet()
            hold = Hold.objects.filter(**fields, actor=actor.name, released_at=None).first()
            if hold is None:
                hold = Hold.objects.create(**fields, **actor.signature())
                about = hold.step or hold.cluster or hold.rollout
                audit(actor, f"{hold.scope}.held", summary, about, reason=hold.reason, seeing=seeing, holds=[hold.pk])
        with suppress(*db.OUTAGES):  # The hold is stored, and a sweep dispatches it.
            dispatch(hold)
    return hold


def _status_for_the_record(step: Step) -> StepStatus | None:
    """Return a step's status for the audit trail, or None if deriving it crashes: that must not keep a hold out."""
    try:
        return load_step(step).status
    except db.OUTAGES:
        raise
    except Exception:
        logger.exception("Deriving the step %s crashed. Its hold is stored without what its gates said", step.pk)
        return None


def _resume(actor: Actor, view: StepView) -> bool:
    """Let a step go on once its last hold is released, and say whether it does."""
    status, row = view.status, view.row
    if row.outcome or status.state is State.PENDING or not (view.approval or row.started_at):
        return False
    if not status.context.has_turn and (status.blockers or not row.started_at):
        # It waits for its turn and an approval, like any later step.
        if view.approval and row.started_at:
            lapse(actor, view.approval, "Its hold was released before its turn.")
        return False
    if view.terms.have_ended(status.context.now) or (view.approval and view.approval.awaits_confirmation):
        return False
    check_gates(view)
    # Under approval rules a release grants nothing: the active approval resumes, or the step needs a new one.
    rules = view.policy.approval
    if not (rules.change_number if view.emergency_ends else rules.in_words):
        grant(actor, view, replace(view.terms, confirm_again=False))
    return True
