"""Decisions about one wave."""

from datetime import timedelta

from django.db.models import Sum

from dashboard.actions import holds
from dashboard.actions.consent import recording_proposals, require_consent
from dashboard.actions.reviews import Request, Reviewed, sign_review
from dashboard.actions.validation import MAX_REASON, require_reason
from dashboard.audit import Actor, audit
from dashboard.db import clock
from dashboard.db.rows import update
from dashboard.models import Approval, Upgrade, Wave
from dashboard.queries.rollouts.review import review
from dashboard.queries.upgrades import load_upgrade
from dashboard.reconcile.cluster import changing
from dashboard.reconcile.endings import lapse
from dashboard.reconcile.notify import ask_for_wave
from dashboard.reconcile.rollout import changing_rollout
from upgate.errors import NotPossible


def approve_wave(actor: Actor, wave: Wave, request: Request) -> list[str]:
    """Approve each step that a wave's review listed, and return those clusters' names. A repeat acts once."""
    wave.rollout.check_open()
    seen = review(wave)
    # Its last cluster has to wait for the others, and for the waves before it.
    ahead = wave.rollout.waves.filter(position__lte=wave.position, soaked_at=None)
    queued_for = timedelta(seconds=ahead.aggregate(seconds=Sum("estimated_seconds"))["seconds"] or 0)
    signed = sign_review(actor, wave, Reviewed(seen.evidence, seen.clusters, seen.left_out), request, queued_for)
    if not signed.is_repeat:
        with changing_rollout(wave.rollout_id):
            if signed.first_of_two:
                ask_for_wave(wave, f"{actor.name} has signed. It needs a second person.")
    return signed.clusters


def reject_wave(actor: Actor, wave: Wave, reason: str) -> None:
    """Hold a wave, and withdraw the approvals of its steps that have not begun."""
    reason = require_reason(reason)
    holds.hold_wave(actor, wave, f"Rejected: {reason}"[:MAX_REASON])
    for member in wave.members.filter(upgrade__outcome="").order_by("cluster"):
        with changing(member.cluster_id):
            for approval in Approval.objects.filter(
                step__upgrade=member.upgrade, step__started_at=None, lapsed_at=None
            ):
                lapse(actor, approval, f"The wave was rejected: {reason}")
    audit(actor, "wave.rejected", f"Rejected the wave {wave}", wave.rollout, reason=reason)


def end_soak(actor: Actor, wave: Wave, reason: str, *, change_number: str = "") -> None:
    """Cut a wave's soak short. That lets the next wave move, and so falls under its clusters' approval rules."""
    # A wave that has no open plan left is passed straight through.
    later = wave.rollout.waves.filter(position__gt=wave.position, members__upgrade__outcome="").first()
    following = Upgrade.objects.filter(member__wave=later, outcome="") if later else Upgrade.objects.none()
    steps = [view.current for view in map(load_upgrade, following) if view.current]
    with recording_proposals(), changing_rollout(wave.rollout_id) as rollout:
        wave = rollout.waves.get(pk=wave.pk)
        rollout.check_open()
        if not wave.ended_at or wave.soaked_at:
            raise NotPossible("This wave is not soaking.")
        decision = f"End the soak of the wave {wave.name}"
        signed = require_consent(
            actor, steps, rollout, decision, reason=require_reason(reason), change_number=change_number
        )
        summary = f"Cut short the soak of the wave {wave}"
        audit(
            actor, "wave.ended", summary, rollout, reason=require_reason(reason), waiting_for=wave.waiting_for, **signed
        )
        update(wave, soaked_at=clock.now(), waiting_for="")
