"""Picks the one state and the one sentence that a list shows for a cluster."""

from typing import NamedTuple

from dashboard.models import Attention
from dashboard.queries.clusters import ClusterView
from dashboard.queries.steps import StepView
from upgate.engine.cluster_status import ClusterStatus
from upgate.engine.step_status import State, WaitReason
from upgate.snapshots.model import Level, Snapshot


class Headline(NamedTuple):
    attention: Attention
    state: str
    text: str


def headline(view: ClusterView, status: ClusterStatus, *, stuck: str) -> Headline:
    """Return a cluster's headline. `stuck` says why its running step cannot finish, if it cannot."""
    if view.row.read_error:
        return Headline(Attention.PROBLEM, "unreachable", view.row.read_error)
    error = _worst(view.snapshot, Level.ERROR)
    step = view.open_upgrade.current if view.open_upgrade else None
    if step is None:
        return _with_no_plan(view.snapshot, status, error)
    if status.reverted and step.status.state is State.HOLDING:
        return Headline(Attention.PROBLEM, State.HOLDING, status.reverted[0])
    found = _of_step(step, status, stuck)
    if not error or found.attention is Attention.PROBLEM:
        return found
    is_held = step.status.state in (State.HOLDING, State.HELD)
    return Headline(Attention.PROBLEM, step.status.state, found.text if is_held else error)


def _of_step(step: StepView, status: ClusterStatus, stuck: str) -> Headline:
    row, state, blockers = step.row, step.status.state, step.status.blockers
    if state is State.FAILED:
        still_moving = f" Still moving: {status.moving[0]}" if status.moving else ""
        return Headline(Attention.PROBLEM, state, f"{row}: {row.reason.rstrip('.')}.{still_moving}")
    if state in (State.HOLDING, State.HELD):
        return _of_held_step(step)
    if stuck:
        return Headline(Attention.PROBLEM, "stuck", stuck)
    if _is_soaking(step):
        return Headline(Attention.MOVING, "soaking", f"{row}: {blockers[0].message}")
    if state is State.BLOCKED:
        return Headline(Attention.PROBLEM, state, f"{row}: {blockers[0].message if blockers else step.waiting_for}")
    member = row.upgrade.member
    if state is State.READY and member and not member.wave.opened_at:
        return Headline(Attention.QUIET, "queued", f"Its wave, {member.wave.name}, has not opened")
    if state is State.READY:
        return Headline(Attention.READY, state, str(row))
    if state is State.APPROVED:
        return Headline(Attention.MOVING, state, f"{row}. Waiting for: {step.waiting_for}")
    return Headline(Attention.MOVING, state, str(row))


def _of_held_step(step: StepView) -> Headline:
    for_health = any(hold.automatic and not hold.until_window for hold in step.holds)
    attention = Attention.PROBLEM if for_health else Attention.HELD
    return Headline(attention, step.status.state, f"{step.row}: {step.holds[0].reason}")


def _with_no_plan(snapshot: Snapshot, status: ClusterStatus, error: str) -> Headline:
    if error:
        return Headline(Attention.PROBLEM, "degraded", error)
    if snapshot.moving:
        return Headline(Attention.MOVING, "updating", "Updating with no plan in Upgate")
    if status.lagging:
        return Headline(Attention.WARNING, "warning", status.lagging[0])
    if warning := _worst(snapshot, Level.WARNING):
        return Headline(Attention.WARNING, "warning", warning)
    if status.pauses:
        return Headline(Attention.WARNING, "paused", f"Upgate has left the pool {status.pauses[0].pool} paused")
    return Headline(Attention.QUIET, "idle", "")


def _is_soaking(step: StepView) -> bool:
    """Say whether a step waits only for a soak that is counting, with every gate healthy."""
    soak = step.status.context.soak
    return step.status.waiting.reason is WaitReason.SOAK and not (soak and soak.unhealthy)


def _worst(snapshot: Snapshot, level: Level) -> str:
    return next((finding.message for finding in snapshot.findings if finding.level is level), "")
