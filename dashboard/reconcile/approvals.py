"""The one way in which a step gains an approval, from a person, a review or a policy. Callers lock the cluster."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import re2
from msgspec.structs import asdict, replace

from dashboard.audit import Actor, audit
from dashboard.db import clock
from dashboard.db.rows import Change, update
from dashboard.models import Approval, Proposal
from dashboard.models.decisions import Signature
from dashboard.queries.approvers import is_own_plan
from dashboard.queries.estimates import past_durations
from dashboard.queries.policies import layers_for
from dashboard.queries.requirements import check_groups
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from upgate.engine.decisions import Evidence, needing_a_person
from upgate.engine.estimates import PastDurations
from upgate.engine.step_status import State
from upgate.engine.timing import Terms, time_needed
from upgate.errors import BadInput, NotAllowed, NotPossible
from upgate.policy.layers import read_layer

MAX_CHANGE_NUMBER = 100


def sign(
    actor: Actor,
    view: StepView,
    evidence: Evidence,
    terms: Terms,
    *,
    change_number: str = "",
    durations: PastDurations | None = None,
    expected_wait: timedelta | None = None,
    **detail: Any,
) -> Approval:
    """Record one person's approval of a step, whose evidence the caller has checked.

    Where two people are needed, the first signature allows nothing. See `_expiry` for `expected_wait`.
    """
    if existing := repeated(actor, view, evidence, terms):
        return existing
    row, first = view.row, view.signature_on(evidence)
    terms, change_number = agreed_terms(actor, view, evidence, terms, change_number)
    approval = grant(
        actor,
        view,
        terms,
        evidence=evidence,
        durations=durations,
        expected_wait=expected_wait,
        change_number=change_number,
        first_actor=first.actor if first and first.actor != actor.name else "",
        awaits_second=view.needs_two and not first,
    )
    verb = "Signed, as the first of two" if approval.awaits_second else "Approved"
    audit(
        actor,
        "step.signed" if approval.awaits_second else "step.approved",
        f"{verb}{f', after {approval.first_actor}' if approval.first_actor else ''}: {row}",
        row,
        seeing=view.status,
        evidence=evidence,
        change_number=change_number,
        **asdict(terms),
        **detail,
    )
    return approval


def repeated(actor: Actor, view: StepView, evidence: Evidence, terms: Terms) -> Approval | None:
    """Return the signature or approval that signing again would only repeat."""
    first, approval = view.signature_on(evidence), view.approval
    if first and first.actor == actor.name and view.needs_two:
        check_same_terms(first, terms)
        return first
    is_same = approval is not None and approval.digest == evidence.digest
    return approval if is_same and not view.would_gain_from(terms) else None


def agreed_terms(
    actor: Actor, view: StepView, evidence: Evidence, terms: Terms, change_number: str
) -> tuple[Terms, str]:
    """Return the terms and change number of a signature, or raise if the rules refuse it.

    It keeps a first signer's terms, and those of an approval that it replaces where it gives none of its own.
    """
    first = view.signature_on(evidence)
    change_number = agreed_change_number(first, change_number)
    if view.approval:
        terms = terms.laid_over(replace(view.terms, confirm_again=view.approval.awaits_confirmation))
    terms.check(clock.now())
    if first:
        terms = terms.stricter(first.terms)
        terms.check(clock.now())
    check_rules(actor, view, change_number)
    check_groups(actor.name, view, first.actor if first else "")
    return terms, change_number


def grant(
    actor: Actor,
    view: StepView,
    terms: Terms,
    *,
    evidence: Evidence | None = None,
    durations: PastDurations | None = None,
    expected_wait: timedelta | None = None,
    **columns: Any,
) -> Approval:
    """Store an approval in place of any earlier one."""
    rules, evidence = view.policy.approval, evidence or view.status.evidence
    estimate = _estimate(view, durations or past_durations())
    expires_at = _expiry(view, terms, estimate, expected_wait)
    if view.emergency_ends and (rules.second_person or rules.forbid_own_plan or rules.groups):
        expires_at = min(expires_at, view.emergency_ends)
        columns["emergency"] = True
    view.row.end_approvals("A newer approval took its place.")
    return view.row.approvals.create(
        digest=evidence.digest,
        evidence=evidence,
        estimate=estimate,
        expires_at=min(expires_at, terms.not_after or expires_at),
        **asdict(terms),
        **columns,
        **actor.signature(),
    )


def _expiry(view: StepView, terms: Terms, estimate: timedelta, expected_wait: timedelta | None) -> datetime:
    """Return when an approval ends. Its lifetime counts from when the step could first start.

    A step of a review also has an `expected_wait` for its turn, which can span several windows. So for it, only time
    in which it could start counts.
    """
    calendar, earliest = view.calendar, terms.earliest(clock.now())
    lifetime = timedelta(minutes=view.policy.approval_lifetime_minutes)
    needs = timedelta() if terms.may_overrun else time_needed(view.spec, view.status.actions, estimate)
    opening = calendar.opening(earliest, needs) or calendar.opening(earliest)
    alone = (opening.start if opening else earliest) + lifetime
    if expected_wait is None:
        return alone
    return max(alone, calendar.after_open_time(earliest, expected_wait + lifetime, needs) or alone)


def confirm(actor: Actor, view: StepView, approval: Approval) -> None:
    """Record the confirmation that a step's approver asked for. It takes one person, and binds what they see now."""
    check_rules(actor, view, approval.change_number)
    update(approval, confirmed_by=actor.name, confirmed_evidence=view.status.evidence)
    summary = f"Confirmed, as {approval.actor} asked: {view.row}"
    audit(actor, "step.confirmed", summary, view.row, seeing=view.status, change_number=approval.change_number)


def estimate_again(steps: list[StepView]) -> None:
    """Raise the estimates of steps that were approved ahead, if a step that was just timed took longer."""
    if approved := [(step, step.approval) for step in steps if step.approval and not step.row.started_at]:
        durations = past_durations()
        for step, approval in approved:
            update(approval, estimate=max(approval.estimate, _estimate(step, durations)))


def _estimate(view: StepView, durations: PastDurations) -> timedelta:
    return timedelta(seconds=durations.estimate(view.status.context.snapshot, [view.spec]).seconds)


def check_same_terms(signature: Signature, terms: Terms) -> None:
    if terms.depart_from(signature.terms):
        raise already_approved(signature)


def already_approved(signature: Signature) -> NotPossible:
    terms = signature.terms.in_words or "to start at once"
    return NotPossible(
        f"{signature.actor} has already approved this on other terms: {terms}. To delay it, hold it.",
        code="already_approved",
    )


def agreed_change_number(first: Approval | Proposal | None, given: str) -> str:
    """Return the change number of a decision that takes two people. The second may not give another."""
    if first is None or not first.change_number:
        return given
    if given not in ("", first.change_number):
        raise NotPossible(
            f"{first.actor} signed this for the change {first.change_number}, and both people must sign for the same "
            "change. Give that number, or none.",
            code="other_change_number",
        )
    return first.change_number


def check_rules(actor: Actor, view: StepView, change_number: str) -> None:
    rules, upgrade = view.policy.approval, view.row.upgrade
    if is_own_plan(actor.name, upgrade, rules, emergency=bool(view.emergency_ends)):
        raise NotAllowed(
            f"The policy of {upgrade.cluster} forbids deciding on one's own plan. Ask another operator.",
            code="own_plan",
        )
    if len(change_number) > MAX_CHANGE_NUMBER or not change_number.isprintable():
        raise BadInput(f"A change number is one line of at most {MAX_CHANGE_NUMBER} characters.")
    if rules.change_number and not (change_number and re2.fullmatch(rules.change_number, change_number)):
        raise BadInput(
            f"The policy of {upgrade.cluster} needs a change number that matches {rules.change_number}. Give it.",
            code="change_number_needed",
        )


def automatic_approval(upgrade: UpgradeView) -> Iterator[Change]:
    """Yield the policy's approval of the current step, if that has not started and no gate needs a person."""
    step, rules = upgrade.current, upgrade.inputs.policy.approval
    if step is None or not rules.by_policy:
        return
    if step.status.state is State.READY and step.policy_may_approve and not needing_a_person(step.status.gates, rules):
        yield partial(_approve_by_policy, step)


def _approve_by_policy(step: StepView) -> None:
    layers = layers_for(step.row.upgrade.cluster)
    names = [each.name for each in layers if read_layer(each.text).get("approval", {}).get("automatic")]
    sign(Actor(f"(policy {' '.join(names[-1:])})"), step, step.status.evidence, Terms(), automatic=True)
