"""Who may approve a step or a wave, and why someone may not."""

from collections.abc import Iterable, Sequence
from enum import Enum

from django.db.models import QuerySet

from dashboard.db import clock
from dashboard.models import Approval, Upgrade, User, Wave
from dashboard.queries.requirements import groups_lacking
from dashboard.queries.steps import StepView
from upgate.engine.decisions import Evidence
from upgate.policy.rules import ApprovalRules


class Bar(Enum):
    """A reason why one person may not approve."""

    ROLE = "Approving needs the operator role. Ask an admin for it."
    OWN_PLAN = "You made or amended this plan, so the policy needs another operator to approve it."
    GROUP = "The policy needs an approver from a group that you are not in. Ask one of its members."
    SIGNED = "You have signed. Nothing starts until a second person approves."


def barred(
    user: User, upgrade: Upgrade, rules: ApprovalRules, *, signers: Sequence[str], emergency: bool
) -> Bar | None:
    """Return why a user may not approve a step of an upgrade. `signers` have signed it as the first of two."""
    if not user.is_operator:
        return Bar.ROLE
    if is_own_plan(user.username, upgrade, rules, emergency=emergency):
        return Bar.OWN_PLAN
    if rules.second_person and not emergency and user.username in signers:
        return Bar.SIGNED
    if groups_lacking(user.username, rules, first=next(iter(signers), ""), emergency=emergency):
        return Bar.GROUP
    return None


def barred_from_step(user: User, step: StepView, evidence: Evidence) -> Bar | None:
    first = step.signature_on(evidence)
    signers = [first.actor] if first else []
    bar = barred(user, step.row.upgrade, step.policy.approval, signers=signers, emergency=bool(step.emergency_ends))
    return None if bar is Bar.GROUP and step.approval else bar  # A member has approved, and anyone may confirm.


def barred_from_wave(of_steps: Iterable[Bar | None]) -> Bar | None:
    """Return why someone may not approve a wave: one of its steps refuses them, or they have signed every one."""
    bars = set(of_steps)
    if bars == {Bar.SIGNED}:
        return Bar.SIGNED
    return next((bar for bar in (Bar.ROLE, Bar.OWN_PLAN, Bar.GROUP) if bar in bars), None)


def is_own_plan(name: str, upgrade: Upgrade, rules: ApprovalRules, *, emergency: bool) -> bool:
    """Say whether the policy keeps this person from deciding on an upgrade, because they planned it."""
    return rules.forbid_own_plan and not emergency and name in upgrade.planners


def first_signatures() -> QuerySet[Approval]:
    """Return the signatures that wait for a second person."""
    return Approval.objects.filter(awaits_second=True, lapsed_at=None, expires_at__gt=clock.now(), step__outcome="")


def awaits_second(wave: Wave) -> bool:
    return first_signatures().filter(step__upgrade__member__wave=wave).exists()
