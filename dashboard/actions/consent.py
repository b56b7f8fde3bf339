"""A policy's approval rules, applied to the decisions other than an approval that let something move."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db import transaction

from dashboard.audit import Actor, audit
from dashboard.db import clock
from dashboard.models import Proposal, Rollout, Step
from dashboard.queries.requirements import check_groups
from dashboard.queries.steps import StepView
from dashboard.reconcile.approvals import agreed_change_number, check_rules
from dashboard.security import access
from upgate.errors import NotPossible


class NeedsSecondPerson(NotPossible):
    code = "needs_second_person"

    def __init__(self, proposal: Proposal) -> None:
        super().__init__(
            f"The policy needs two people for this: {proposal.decision}. Your decision is recorded, and takes effect "
            "when a second person makes the same one."
        )
        self.proposal = proposal


@contextmanager
def recording_proposals() -> Iterator[None]:
    """Store the first person's proposal, once the decision that it could not carry alone has been rolled back."""
    try:
        yield
    except NeedsSecondPerson as refusal:
        if (proposal := refusal.proposal).pk is None:
            with transaction.atomic():
                proposal.save()
                actor, about = Actor(proposal.actor, proposal.user), proposal.step or proposal.rollout
                summary = f"Proposed, as the first of two: {proposal.decision}"
                audit(actor, "proposal.made", summary, about, reason=proposal.reason)
        raise


def require_consent(
    actor: Actor,
    steps: Sequence[StepView],
    about: Step | Rollout,
    decision: str,
    *,
    reason: str,
    change_number: str,
    covers: str = "",
) -> dict[str, Any]:
    """Check a decision under the rules of the steps that it lets move, and return what its audit entry should add.

    Where two people are needed, both must make the same `decision` while what it `covers` is unchanged. Call this
    inside `recording_proposals`.
    """
    now, subject = clock.now(), {"step" if isinstance(about, Step) else "rollout": about}
    proposals = Proposal.objects.filter(**subject, decision=decision, closed_at=None)
    valid = [each for each in proposals.filter(covers=covers, expires_at__gt=now) if _entitled(each, steps)]
    first = next((each for each in valid if each.actor != actor.name), None)
    change_number, first_actor = agreed_change_number(first, change_number), first.actor if first else ""
    for step in steps:
        check_rules(actor, step, change_number)
        check_groups(actor.name, step, first_actor)
    lifetimes = [step.policy.approval_lifetime_minutes for step in steps if step.needs_two]
    if lifetimes and valid and not first:
        raise NeedsSecondPerson(valid[0])
    if lifetimes and not first:
        terms = {"decision": decision, "covers": covers, "reason": reason, "change_number": change_number}
        expires_at = now + timedelta(minutes=min(lifetimes))
        raise NeedsSecondPerson(Proposal(**subject, **terms, **actor.signature(), expires_at=expires_at))
    proposals.update(closed_at=now)
    return {"change_number": change_number, "first_actor": first_actor}


def _entitled(proposal: Proposal, steps: Sequence[StepView]) -> bool:
    user = proposal.user
    return user is not None and all(access.may_operate(user, step.row.upgrade.cluster) for step in steps)
