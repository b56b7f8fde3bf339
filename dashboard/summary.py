"""The few columns of a cluster that lists show, so that no list opens a snapshot."""

from typing import Any

from dashboard.estimates import Outlook, outlook
from dashboard.models import Attention, Cluster
from dashboard.standing import StepView, UpgradeView
from upgate.gates.soak import soak
from upgate.lifecycle import State
from upgate.snapshot import Level, Snapshot
from upgate.words import one_line

_ATTENTION = {
    State.FAILED: Attention.PROBLEM,
    State.BLOCKED: Attention.PROBLEM,
    State.READY: Attention.READY,
    State.HOLDING: Attention.HELD,
    State.HELD: Attention.HELD,
}


def summarise(cluster: Cluster, snapshot: Snapshot, upgrade: UpgradeView | None) -> dict[str, Any]:
    step = upgrade.current if upgrade else None
    levels = [finding.level for finding in snapshot.findings]
    ahead = outlook(step) if step else Outlook(snapshot.control_plane.remaining_seconds)
    attention, state, headline = _verdict(cluster, snapshot, step, ahead.stuck)
    target = (upgrade.row.target_version if upgrade and step else "") or snapshot.target_version or ""
    return {
        "version": snapshot.version or "",
        "target_version": target,
        "attention": attention,
        "state": state,
        "headline": one_line(headline, 300),
        "step_id": step.row.pk if step else None,
        "moving": snapshot.moving,
        "percent": _percent(snapshot, upgrade if step else None),
        "remaining_seconds": ahead.seconds,
        "nodes": sum(len(pool.nodes) or pool.total for pool in snapshot.pools),
        "errors": levels.count(Level.ERROR),
        "warnings": levels.count(Level.WARNING),
        "pauses": sum(pause.ours for pool in snapshot.pools for pause in pool.pauses),
    }


def _verdict(cluster: Cluster, snapshot: Snapshot, step: StepView | None, stuck: str) -> tuple[Attention, str, str]:
    if cluster.read_error:
        return Attention.PROBLEM, "unreachable", cluster.read_error
    worst = snapshot.findings[0] if snapshot.findings else None
    error = worst.message if worst and worst.level is Level.ERROR else ""
    if step:
        state, blockers = step.status.state, step.status.blockers
        if state is State.BLOCKED and _only_soaking(step) and not error:
            return Attention.MOVING, "soaking", f"{step.row}: {blockers[0].message}"
        if state is State.BLOCKED and blockers:
            return Attention.PROBLEM, state, f"{step.row}: {blockers[0].message}"
        if state is State.RUNNING and stuck:
            return Attention.PROBLEM, "stuck", stuck
        member = step.row.upgrade.member
        if state is State.READY and member and not member.wave.opened_at and not error:
            return Attention.QUIET, "queued", f"Its wave, {member.wave}, has not opened"
        alarming = error or any(hold.automatic and not hold.until_window for hold in step.holds)
        attention = Attention.PROBLEM if alarming else _ATTENTION.get(state, Attention.MOVING)
        if state is State.FAILED:
            return attention, state, f"{step.row}: {step.row.reason}"
        if state in (State.HOLDING, State.HELD):
            return attention, state, f"{step.row}: {step.holds[0].reason}"
        return attention, state, error or str(step.row)
    if error:
        return Attention.PROBLEM, "degraded", error
    if snapshot.moving:
        return Attention.MOVING, "updating", "Updating with no plan in Upgate"
    if worst and worst.level is Level.WARNING:
        return Attention.WARNING, "warning", worst.message
    if any(pause.ours for pool in snapshot.pools for pause in pool.pauses):
        return Attention.WARNING, "paused", "Upgate has left a pool paused"
    return Attention.QUIET, "idle", ""


def _only_soaking(step: StepView) -> bool:
    so_far = step.status.situation.soak
    return [gate.name for gate in step.status.blockers] == [soak.name] and not (so_far and so_far.unwell)


def _percent(snapshot: Snapshot, upgrade: UpgradeView | None) -> int | None:
    if upgrade and not any(each.row.started_at or each.row.outcome for each in upgrade.steps):
        return None
    if upgrade:
        shares = [1 if each.row.outcome in (State.DONE, State.SKIPPED) else _share(each) for each in upgrade.steps]
        return min(99, int(100 * sum(shares) / len(shares)))
    total = snapshot.control_plane.total + sum(pool.total for pool in snapshot.workers)
    updated = snapshot.control_plane.updated + sum(pool.updated for pool in snapshot.workers)
    return 100 * updated // total if total and (snapshot.moving or snapshot.target_version) else None


def _share(step: StepView) -> float:
    script = step.status.script
    return min(1, script.updated / script.total) if script.total and step.row.started_at else 0
