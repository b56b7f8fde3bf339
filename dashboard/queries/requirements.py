"""Judges people and steps by what a policy requires, and lists what an emergency has overridden."""

from collections.abc import Iterable, Iterator

from dashboard.models import Approval, Step, User
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from upgate.engine.step_status import State
from upgate.errors import NotAllowed, NotPossible
from upgate.extensions.manual import is_own_step, is_required
from upgate.plugins.gate import GateResult
from upgate.policy.rules import ApprovalRules, Hook

OVERRIDDEN = "requirement.overridden"
"""The action of the audit entry for each requirement that an emergency lets a step pass."""

_WAY_OUT = "Only an emergency, which an admin declares, overrides that."


def missing_groups(rules: ApprovalRules, signers: Iterable[str]) -> list[str]:
    """Return the required groups of which none of these users is a member today."""
    if not rules.groups:
        return []
    memberships = User.objects.filter(username__in=signers, is_active=True).values_list("groups", flat=True)
    represented = {group for groups in memberships for group in groups}
    return [group for group in rules.groups if group not in represented]


def groups_lacking(name: str, rules: ApprovalRules, *, first: str = "", emergency: bool) -> list[str]:
    """Return the groups for want of which a user may not sign. Anyone may be the first of two, but not the last."""
    signs_first = rules.second_person and first in ("", name)
    return [] if emergency or signs_first else missing_groups(rules, [name, first])


def check_groups(name: str, step: StepView, first: str = "") -> None:
    """Refuse a decision that would be complete with nobody from a required group. `first` has already signed it."""
    if lacking := groups_lacking(name, step.policy.approval, first=first, emergency=bool(step.emergency_ends)):
        who = f"neither you nor {first} is" if first else "you are not"
        raise NotAllowed(
            f"The policy of {step.row.upgrade.cluster} needs an approver from {_the_groups(lacking)}, and {who} "
            "a member. Ask someone who is.",
            code="group_needed",
        )


def check_waivable(step: StepView, gate: GateResult) -> None:
    if gate.required and not step.emergency_ends:
        raise NotPossible(
            f"The policy of {step.row.upgrade.cluster} requires the gate {gate.name}, so nobody may waive it. "
            f"{_WAY_OUT} {gate.remedy}".strip(),
            code="not_waivable",
        )


def may_skip(step: StepView) -> bool:
    return bool(step.emergency_ends) or not (is_required(step.spec, step.policy) or _awaits_required_hook(step))


def _awaits_required_hook(step: StepView) -> bool:
    """Say whether to skip a step would only be to get around a hook that nobody may waive."""
    return bool(step.row.converged_at) and not all(hook.waivable for hook in _hooks_to_follow(step).values())


def _hooks_to_follow(step: StepView) -> dict[str, Hook]:
    finished = {hook.name for hook in step.status.hooks if hook.finished}
    hooks = step.status.context.hooks
    return {name: hook for name, hook in hooks.items() if hook.when == "after" and name not in finished}


def check_skippable(step: StepView) -> None:
    if not may_skip(step):
        what = "a hook after the step" if step.row.converged_at else "the step"
        raise NotPossible(
            f"The policy of {step.row.upgrade.cluster} requires {what} “{step.row}”, so nobody may skip it. {_WAY_OUT}",
            code="not_skippable",
        )


def reason_to_lapse(step: StepView, approval: Approval) -> str:
    """Say why an unspent approval no longer satisfies the required groups, if it does not."""
    if step.emergency_ends or not (lacking := _unrepresented(step, approval)):
        return ""
    return f"The policy needs an approver from {_the_groups(lacking)}, and nobody who signed is a member now."


def skipped_in_emergency(step: Step) -> bool:
    if step.outcome != State.SKIPPED:
        return False
    return step.upgrade.cluster.emergencies.filter(
        created_at__lte=step.ended_at, expires_at__gte=step.ended_at
    ).exists()


def left_undone(view: UpgradeView) -> list[StepView]:
    """Return the required steps that a cancelled plan leaves undone, if it has changed the cluster."""
    has_changed_it = any(step.row.started_at and not is_own_step(step.spec) for step in view.steps)
    if view.row.outcome != view.row.Outcome.CANCELLED or not has_changed_it:
        return []
    undone = (step for step in view.steps if step.row.outcome not in (State.DONE, State.SKIPPED))
    return [step for step in undone if is_required(step.spec, step.policy)]


def hooks_left_out(view: UpgradeView) -> Iterator[str]:
    """Yield a sentence for each hook that was to follow a step which began, and was then skipped or cancelled."""
    for step in view.steps:
        if step.row.started_at and step.row.outcome in (State.SKIPPED, State.CANCELLED):
            yield from (f"The hook {name} did not pass after “{step.row}”." for name in _hooks_to_follow(step))


def overrides(view: UpgradeView) -> Iterator[tuple[StepView, str, str]]:
    """Yield each requirement that an emergency lets a step pass, with a key for the occasion and a sentence."""
    for step in view.steps:
        if is_required(step.spec, step.policy) and skipped_in_emergency(step.row):
            yield step, "skipped", f"{step.row.ended_by} skipped a step that the policy requires."
        if step.emergency_ends and step.approval:
            yield from ((step, *each) for each in _under_approval(step, step.approval))


def _under_approval(step: StepView, approval: Approval) -> Iterator[tuple[str, str]]:
    for hook in step.status.hooks:
        if hook.waived and not hook.waivable:
            yield hook.key, f"The step may go ahead without a required hook. {hook.in_words}"
    for gate in step.status.gates:
        if gate.required and gate.waived:
            message = f"The step may go ahead although the required gate {gate.name} reads {gate.result}"
            yield f"{approval.pk} {gate.name}", f"{message}: {gate.message}"
    if step.approval_in_use and (lacking := _unrepresented(step, approval)):
        yield f"{approval.pk}", f"{approval.actor} approved it with no approver from {_the_groups(lacking)}."


def _unrepresented(step: StepView, approval: Approval) -> list[str]:
    if approval.awaits_second:
        return []
    return missing_groups(step.policy.approval, [approval.actor, approval.first_actor])


def _the_groups(names: list[str]) -> str:
    return f"the group {names[0]}" if len(names) == 1 else f"each of the groups {', '.join(names)}"
