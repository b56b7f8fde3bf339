"""Finds the step of an upgrade that will start with no further decision by a person, and when."""

from datetime import datetime

from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from upgate.engine.cluster_status import NextStart
from upgate.engine.step_status import State, WaitReason

_NEEDS_A_PERSON = (WaitReason.APPROVAL, WaitReason.TAKER)


def next_start(upgrade: UpgradeView) -> NextStart | None:
    for step in upgrade.steps:
        if step.status.state in (State.DONE, State.SKIPPED, State.RUNNING):
            continue
        if not _starts_by_itself(step):
            return None
        waiting_for = step.calendar.closed(upgrade.inputs.now) if step.holds else step.waiting_for
        return NextStart(step=step.row.pk, title=step.spec.title, at=_earliest(step), waiting_for=waiting_for)
    return None


def _starts_by_itself(step: StepView) -> bool:
    if step.row.outcome or step.status.waiting.reason in _NEEDS_A_PERSON:
        return False
    if step.status.waiting.reason is WaitReason.MERGE and not step.policy.git.merge:
        return False
    if any(not hold.until_window for hold in step.holds):
        return False
    if step.approval is None:
        return step.policy_may_approve and step.opening is not None
    if step.approval.awaits_confirmation or step.opening is None:
        return False
    return step.policy_may_approve or not step.expires_before_opening


def _earliest(step: StepView) -> datetime | None:
    """Return the first time that the step's approval and its calendar allow, unless that is now."""
    opening = step.opening
    return opening.start if opening and opening.start > step.status.context.now else None
