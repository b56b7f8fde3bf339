"""A person's decisions about one step. `dashboard.actions.holds` has holding and releasing it."""

from datetime import datetime, timedelta
from typing import Any

import msgspec

from dashboard.actions.consent import recording_proposals, require_consent
from dashboard.actions.hooks import concern_to_waive
from dashboard.actions.validation import require_reason
from dashboard.audit import Actor, audit
from dashboard.db import clock
from dashboard.db.rows import update
from dashboard.models import Approval
from dashboard.queries.requirements import check_skippable, check_waivable
from dashboard.queries.steps import StepView
from dashboard.reconcile.approvals import check_same_terms, confirm, sign
from dashboard.reconcile.cluster import step_decision
from dashboard.reconcile.endings import end_step, lapse
from upgate.engine.decisions import Concern, Evidence
from upgate.engine.hooks import WAIVER_PREFIX
from upgate.engine.step_status import Purpose, State
from upgate.engine.timing import Terms
from upgate.errors import BadInput, NotPossible
from upgate.plugins.gate import Firmness

WAIVER_LIFETIME = timedelta(days=1)
LONGEST_WAIVER = timedelta(days=30)


@step_decision
def approve(actor: Actor, view: StepView, evidence: str, terms: Terms, *, change_number: str = "") -> None:
    """Approve a step on the evidence that the person read, or confirm it if its approver asked for that.

    A repeat acts once, and never counts as a second person.
    """
    approval, asks_for_more = view.approval, view.would_gain_from(terms)
    if approval and view.needs_confirming and not asks_for_more:
        check_evidence(view, evidence)
        check_same_terms(approval, terms)
        confirm(actor, view, approval)
        return
    if approval and evidence in _digests(approval) and not asks_for_more:
        check_same_terms(approval, terms)
        return
    check_evidence(view, evidence)
    check_gates(view)
    if not view.can_be_approved:
        raise NotPossible(f"This step is {view.status.state}, so it cannot be approved. {_waits(view)}", code="blocked")
    sign(actor, view, view.status.evidence, terms, change_number=change_number)


def _digests(approval: Approval) -> list[str]:
    """Return the digests of the evidence on which an approval was given and confirmed."""
    confirmed = approval.confirmed_evidence
    return [approval.digest, *([msgspec.convert(confirmed, Evidence).digest] if confirmed else [])]


@step_decision
def reject(actor: Actor, view: StepView, reason: str) -> None:
    """Refuse a step that has not begun. It fails, and later steps wait until it is retried or skipped."""
    row, why = view.row, f"Rejected by {actor.name}: {require_reason(reason)}"
    is_repeat = row.outcome == State.FAILED and row.ended_by == actor.name and not row.started_at
    if is_repeat:
        return
    if row.outcome or row.upgrade.outcome or row.started_at:
        raise NotPossible(f"Only a step that has not begun can be rejected, and this one is {view.status.state}.")
    end_step(actor, row, State.FAILED, why)
    audit(actor, "step.rejected", f"Rejected: {row}", row, reason=require_reason(reason), seeing=view.status)


def check_evidence(view: StepView, evidence: str) -> None:
    if evidence != view.status.evidence.digest:
        raise stale_evidence()


def stale_evidence() -> NotPossible:
    message = "The evidence has changed since you read it, so nothing was done. Read the step again."
    return NotPossible(message, code="stale_evidence")


def check_gates(view: StepView) -> None:
    if blockers := view.status.blockers:
        found = " ".join(f"{gate.name} ({gate.result}): {gate.message}" for gate in blockers)
        raise NotPossible(f"A gate blocks this step, so nothing was done. {found}", code="blocked")


@recording_proposals()
@step_decision
def waive(
    actor: Actor,
    view: StepView,
    gate: str,
    reason: str,
    *,
    expires_at: datetime | None = None,
    evidence: str = "",
    change_number: str = "",
) -> None:
    """Waive one gate for what is wrong now, or one run of a hook, under the approval rules.

    `evidence` proves that the person read the step.
    """
    now, is_hook = clock.now(), gate.startswith(WAIVER_PREFIX)
    expires_at = expires_at or now + (LONGEST_WAIVER if is_hook else WAIVER_LIFETIME)
    if not now < expires_at <= now + LONGEST_WAIVER:
        raise BadInput(f"A waiver must expire in the future, and within {LONGEST_WAIVER.days} days.")
    if evidence:
        check_evidence(view, evidence)
    concern = concern_to_waive(view, gate.removeprefix(WAIVER_PREFIX)) if is_hook else _gate_to_waive(view, gate)
    reason, covers = require_reason(reason), f"{concern.result}: {', '.join(concern.subjects)}"
    signed = require_consent(
        actor, [view], view.row, f"Waive {gate}", reason=reason, change_number=change_number, covers=covers
    )
    summary = f"Waived {gate} for: {view.row}"
    audit(actor, "step.waived", summary, view.row, reason=reason, seeing=view.status, expires_at=expires_at, **signed)
    view.row.waivers.create(gate=gate, concern=concern, reason=reason, expires_at=expires_at, **actor.signature())


def _gate_to_waive(view: StepView, gate: str) -> Concern:
    """Return what a waiver of a gate would cover, or raise if it may not be waived."""
    gates = {each.name: each for each in view.status.gates}
    if not gates:
        raise NotPossible(f"This step is {view.status.state}, so no gate is checking it.")
    if gate not in gates:
        names = [*gates, *(hook.concern.gate for hook in view.status.hooks)]
        raise BadInput(f"This step has no gate named {gate!r}. Its gates: {', '.join(names)}.")
    result = gates[gate]
    if result.firmness is Firmness.ABSOLUTE:
        raise NotPossible(f"The gate {gate} cannot be waived. {result.remedy}", code="not_waivable")
    check_waivable(view, result)
    if not (result.blocks or result.waived):
        raise NotPossible(f"The gate {gate} does not block this step, so there is nothing to waive.")
    return Concern.of(result)


@step_decision
def withdraw_waiver(actor: Actor, view: StepView, gate: str, reason: str) -> None:
    """End a gate's waivers, and an approval that relied on them. Like stopping, it takes one person under any rules."""
    reason, now = require_reason(reason), clock.now()
    waivers = [each for each in view.active_waivers if each.gate == gate]
    if not waivers:
        waived = ", ".join(dict.fromkeys(each.gate for each in view.active_waivers)) or "none"
        raise NotPossible(f"This step has no waiver of {gate!r}. Its waived gates: {waived}.", code="not_waived")
    for waiver in waivers:
        update(waiver, withdrawn_at=now, withdrawn_by=actor.name, expires_at=now)
    summary, ids = f"Withdrew the waiver of {gate} for: {view.row}", [each.pk for each in waivers]
    audit(actor, "waiver.withdrawn", summary, view.row, reason=reason, seeing=view.status, waivers=ids)
    if (approval := view.approval_in_use) and _relied_on_waiver(approval, gate):
        lapse(actor, approval, f"It relied on the waiver of {gate}, which {actor.name} withdrew.")


def _relied_on_waiver(approval: Approval, gate: str) -> bool:
    return any(each.gate == gate and each.waived for each in msgspec.convert(approval.evidence, Evidence).concerns)


@recording_proposals()
@step_decision
def skip(actor: Actor, view: StepView, reason: str, *, change_number: str = "") -> None:
    """Stop what can be stopped of a step, and give the turn to the next. That falls under the approval rules."""
    if _is_open_to(view, State.SKIPPED):
        check_skippable(view)
        signed = require_consent(
            actor, [view], view.row, "Skip this step", reason=require_reason(reason), change_number=change_number
        )
        _end(actor, view, State.SKIPPED, "Skipped", reason, **signed)


@step_decision
def give_up(actor: Actor, view: StepView, reason: str) -> None:
    if _is_open_to(view, State.FAILED):
        _end(actor, view, State.FAILED, "Gave up", reason)


@step_decision
def retry(actor: Actor, view: StepView) -> None:
    if not view.row.outcome and (hook := next(iter(view.status.failed_hooks), None)):
        command = f"upgate retry step/{view.row.pk} --hook {hook.name}"
        raise NotPossible(f"The step has not failed, but its hook {hook.name} has. To retry that, run `{command}`.")
    if view.row.outcome != State.FAILED or view.row.upgrade.outcome:
        raise NotPossible(f"Only a failed step of an open plan can be retried, and this one is {view.status.state}.")
    if view.is_sending or any(purpose is Purpose.STOP for purpose, _ in view.status.pending_writes):
        raise NotPossible(f"Upgate has yet to stop this step. Retry it then. {_waits(view)}", code="stop_pending")
    update(
        view.row,
        outcome="",
        reason="",
        manual_progress="",
        converged_at=None,
        ended_at=None,
        ended_by="",
        retries=view.row.retries + 1,
        settled=False,
    )
    audit(actor, "step.retried", f"Retrying: {view.row}", view.row)


def _is_open_to(view: StepView, outcome: State) -> bool:
    if view.row.outcome == outcome:
        return False
    if view.row.outcome not in ("", State.FAILED) or view.row.upgrade.outcome:
        raise NotPossible(f"This step has ended: it is {view.status.state}.", code="ended")
    return True


def _end(actor: Actor, view: StepView, outcome: State, verb: str, reason: str, **detail: Any) -> None:
    row = view.row
    end_step(actor, row, outcome, require_reason(reason))
    audit(actor, f"step.{outcome}", f"{verb}: {row}", row, reason=row.reason, seeing=view.status, **detail)


def _waits(view: StepView) -> str:
    return f"It waits for: {view.waiting_for}" if view.waiting_for else ""
