"""Lists what is wrong with a cluster's upgrade, each with its cause and the next thing to do.

A problem ends only on evidence. While a cluster cannot be read, its last snapshot keeps showing the same problems.
"""

from collections.abc import Iterator
from datetime import timedelta

from dashboard.models import Event
from dashboard.queries.clusters import ClusterView
from dashboard.queries.estimates import stuck_nodes, why_stuck
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from upgate.engine.cluster_status import Problem
from upgate.engine.step_status import State, WaitReason
from upgate.extensions.drains.findings import BLOCKED
from upgate.snapshots.model import Assessment, Level, Snapshot
from upgate.text import join_first, moment, one_line

UPGRADE = "upgrade"
"""The key of all that keeps an upgrade from going on. A stuck drain, the hold that it causes and the failure that it
ends in are one incident, which also lasts when a plan adopts the update or is cancelled."""
UNPLANNED = "unplanned"

_ON_SCHEDULE = {WaitReason.EARLIER_STEP, WaitReason.SOAK, WaitReason.WINDOW, WaitReason.HOOK}
_RESTORE_ACCESS = "Check the API server, and Upgate's connection to it."


def problems(view: ClusterView) -> list[Problem]:
    if upgrade := view.open_upgrade:
        return [problem for step in upgrade.steps for problem in _of_step(step, upgrade)]
    return list(_with_no_plan(view))


def stuck(step: StepView) -> str:
    """Say why a step that is under way cannot finish by itself, if it cannot."""
    if not (step.status.is_moving and step.row.started_at):
        return ""
    return why_stuck(step) or _blocked_drain(step.status.context.snapshot)


def is_due_to_start(step: StepView, upgrade: UpgradeView) -> bool:
    """Say whether a step is approved, and no window, start time or turn explains why it has not started."""
    status, now = step.status, upgrade.inputs.now
    if status.state is not State.APPROVED or status.waiting.reason in _ON_SCHEDULE:
        return False
    return upgrade.inputs.delay is None and step.terms.earliest(now) <= now


def _of_step(step: StepView, upgrade: UpgradeView) -> Iterator[Problem]:
    row, read_error = step.row, upgrade.inputs.read_error

    def problem(event: Event, cause: str, remedy: str, occasion: object = "") -> Problem:
        return Problem(
            key=UPGRADE,
            event=event,
            title=f"{event.label.lower()}: {row}",
            cause=one_line(cause, 600),
            remedy=remedy,
            step=row.pk,
            occasion=str(occasion),
        )

    if (cause := stuck(step)) and read_error:
        yield problem(Event.STUCK, f"The cluster cannot be read. {read_error} {cause}", _RESTORE_ACCESS)
    elif cause:
        waits_for = f"It waits for: {step.status.actions.waiting_for}" if step.status.actions.waiting_for else ""
        yield problem(Event.STUCK, f"{cause} {waits_for}", "Clear the cause, or hold the step.")
    if row.due_since and _is_past_deadline(step, upgrade):
        waits_for = f"A read of the cluster. {read_error}" if read_error else step.waiting_for
        cause = f"It has been free to start since {moment(row.due_since)}. It waits for: {waits_for}"
        remedy = (
            "Check the pipeline, or take the step." if step.status.takeable else "Clear the cause, or hold the step."
        )
        yield problem(Event.OVERDUE, cause, _RESTORE_ACCESS if read_error else remedy)
    for hold in step.holds:
        if hold.automatic and not hold.until_window and hold.step_id == row.pk:
            yield problem(Event.AUTOMATIC_HOLD, hold.reason, "Clear the cause, then release the hold.", hold.pk)
    for hook in step.status.failed_hooks:
        yield problem(Event.FAILED, hook.in_words, f"{hook.remedy.capitalize()} the hook.", hook.key)
    if step.status.state is State.FAILED:
        yield problem(Event.FAILED, row.reason, "Retry or skip the step, or cancel the plan.", row.retries)


def _is_past_deadline(step: StepView, upgrade: UpgradeView) -> bool:
    waited = upgrade.inputs.now - (step.row.due_since or upgrade.inputs.now)
    return is_due_to_start(step, upgrade) and waited >= timedelta(minutes=step.policy.step_deadline_minutes)


def _with_no_plan(view: ClusterView) -> Iterator[Problem]:
    snapshot = view.snapshot
    was_reported = any(each.key == UNPLANNED for each in view.row.status.problems)
    if not (view.activity and (was_reported or _is_updating(view))):
        return
    update = f"An update to {snapshot.target_version}" if snapshot.target_version else "An update"
    yield Problem(
        key=UNPLANNED,
        event=Event.UNPLANNED,
        title=f"unplanned: {update} with no plan in Upgate",
        cause=one_line(join_first((each.message for each in view.activity), separator=" "), 600),
        remedy="Plan the same upgrade to gate it, or hold the cluster.",
    )
    if cause := _why_failing(snapshot):
        yield Problem(
            key=UPGRADE,
            event=Event.STUCK,
            title=f"stuck: {update} with no plan in Upgate",
            cause=one_line(cause, 600),
            remedy="Clear the cause, or hold the cluster.",
        )


def _is_updating(view: ClusterView) -> bool:
    """Say whether a cluster's activity is an update, and not a pool that scales or a Machine that is repaired."""
    if view.snapshot.target_version or any(each.stop for each in view.activity):
        return True
    in_place = (node for node in view.snapshot.nodes if node.phase.in_flight and not node.machine)
    return any(node.current_config != node.desired_config for node in in_place)


def _why_failing(snapshot: Snapshot) -> str:
    """Say why an update with no plan is failing, if it is. An alert is no reason, since it pages by itself."""
    if nodes := stuck_nodes(snapshot):
        return next(iter(nodes.values()))
    errors = (each for each in snapshot.findings if each.level is Level.ERROR and not each.id.startswith("alert-"))
    if error := next(errors, None):
        return error.message
    plane = snapshot.control_plane
    return f"The control plane has stalled. {plane.message}" if plane.assessment is Assessment.STALLED else ""


def _blocked_drain(snapshot: Snapshot) -> str:
    return next((each.message for each in snapshot.findings if each.id == BLOCKED and each.level is Level.ERROR), "")
