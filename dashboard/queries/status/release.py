"""Works out what releasing the holds on a cluster would set off, by deriving its steps as if they were gone."""

from dataclasses import replace

from dashboard.queries.clusters import ClusterView
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from upgate.engine.cluster_status import OnRelease, PausedPool, ReleaseEffect
from upgate.engine.decisions import needing_a_person
from upgate.engine.step_state import evaluate
from upgate.engine.step_status import State, StepStatus, WaitReason
from upgate.plugins.step import moves_control_plane

_DELAYS = (WaitReason.WINDOW, WaitReason.NOT_BEFORE, WaitReason.SLOT, WaitReason.OTHER_UPGRADE)


def release_effects(view: ClusterView, pauses: list[PausedPool]) -> list[ReleaseEffect]:
    """Return the effect on each step that has started or is next, and on each paused pool that no step covers."""
    of_pools = [
        ReleaseEffect(
            title=f"Pool {each.pool}",
            on_release=OnRelease.NEEDS_APPROVAL,
            detail="It stays paused until someone plans and approves a step that lifts the pause.",
        )
        for each in pauses
        if not each.lifted_by
    ]
    return (_of_steps(view.open_upgrade) if view.open_upgrade else []) + of_pools


def _of_steps(upgrade: UpgradeView) -> list[ReleaseEffect]:
    released = [step.status for step in upgrade.steps]
    if any(step.holds for step in upgrade.steps):
        stored = [replace(each, holds=[]) for each in upgrade.inputs.stored]
        released = evaluate(replace(upgrade.inputs, stored=stored, holds=[]))
    effects = []
    for step, status in zip(upgrade.steps, released, strict=True):
        is_open_and_started = not step.row.outcome and _has_started(step)
        if step is upgrade.current or is_open_and_started:
            on_release, detail = _effect(step, status)
            effects.append(
                ReleaseEffect(
                    title=step.spec.title,
                    step=step.row.pk,
                    on_release=on_release,
                    starts=on_release is OnRelease.NOT_STARTED and _is_approved(step, status),
                    detail=detail,
                    holds=[hold.pk for hold in step.holds],
                )
            )
    return effects


def _effect(step: StepView, released: StepStatus) -> tuple[OnRelease, str]:
    actions, approved = step.status.actions, _is_approved(step, released)
    if _has_started(step) and actions.under_way and not actions.stoppable:
        return OnRelease.NOT_STOPPED, actions.hold_effect
    if step.row.outcome == State.FAILED and moves_control_plane(step.spec) and step.status.context.too_late_to_heed:
        return OnRelease.NOT_STOPPED, "It was marked as failed, but the control plane carries on updating."
    if step.row.outcome == State.FAILED:
        return OnRelease.NEEDS_APPROVAL, "It has failed, so it must be retried first."
    if not _has_started(step):
        return OnRelease.NOT_STARTED, _first_start(step, released, approved=approved)
    if approved:
        return OnRelease.RESUMES, _delay(released)
    if released.lapses:
        return OnRelease.NEEDS_APPROVAL, f"Its approval will lapse. {released.lapses}"
    if step.expires_before_opening:
        return OnRelease.NEEDS_APPROVAL, "Its approval ends before it could go on, so it stays paused."
    cause = "Its approval has lapsed" if step.approvals else "It was started outside Upgate"
    return OnRelease.NEEDS_APPROVAL, f"{cause}, so it stays paused until someone approves it."


def _first_start(step: StepView, released: StepStatus, *, approved: bool) -> str:
    if not approved:
        return "It starts only once someone approves it."
    by = "It is approved" if step.approval else "The policy approves it automatically"
    return f"{by}. {_delay(released) or 'It starts on release.'}"


def _is_approved(step: StepView, released: StepStatus) -> bool:
    """Say whether a step needs no further approval once its holds are released."""
    rules = step.policy.approval
    if step.approval and (step.approval.awaits_confirmation or step.opening is None):
        return False
    if step.approval and not (released.lapses or step.expires_before_opening):
        return True
    if not _has_started(step):
        return step.policy_may_approve and not needing_a_person(released.gates, rules)
    # Releasing a started step's own hold approves it again, unless the policy has rules for approving.
    has_own_hold = any(hold.step_id and not hold.until_window for hold in step.holds)
    return has_own_hold and released.context.has_turn and not (rules.in_words or released.blockers)


def _has_started(step: StepView) -> bool:
    return step.row.started_at is not None or step.status.actions.under_way


def _delay(released: StepStatus) -> str:
    return f"After the release it waits only for: {released.waiting_for}" if released.waiting.reason in _DELAYS else ""
