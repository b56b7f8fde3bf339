"""Estimates how long steps take and how long a running one has left, and says when it is stuck instead."""

from datetime import datetime, timedelta
from math import ceil
from statistics import median
from typing import NamedTuple

import msgspec
from django.db.models import F
from django.db.models.functions import Coalesce

from dashboard.models import Step
from dashboard.queries.steps import StepView
from upgate.engine.estimates import PastDurations, Timing
from upgate.engine.step_status import State
from upgate.engine.timing import runs_to_end
from upgate.extensions.drains.findings import BLOCKED
from upgate.plugins.plan import StepSpec
from upgate.plugins.step import moves_control_plane
from upgate.snapshots.model import Assessment, Level, Phase, Pool, Snapshot
from upgate.text import moment

SAMPLES = 500
RECENT_BATCHES = 10


class TimeLeft(NamedTuple):
    seconds: int | None = None
    """The estimate, which is negative once the step is overdue."""
    stuck: str = ""


def past_durations() -> PastDurations:
    """Return the durations of recent steps. One that was held or adopted midway says little, and is left out."""
    done = Step.objects.filter(outcome=State.DONE, started_at__isnull=False, holds=None, approvals__isnull=False)
    worked = done.exclude(converged_at=F("started_at"))  # Otherwise the cluster had nothing left to do.
    rows = worked.annotate(worked_until=Coalesce("converged_at", "ended_at")).distinct().order_by("-id")
    columns = ("id", "upgrade__cluster__platform", "definition", "size", "started_at", "worked_until")
    return PastDurations(
        Timing(platform, msgspec.convert(definition, StepSpec), size, (ended - started).total_seconds())
        for _, platform, definition, size, started, ended in rows.values_list(*columns)[:SAMPLES]
        if started and ended and started <= ended  # The clock can have been set back meanwhile.
    )


def misfit(step: StepView, known: PastDurations | None = None) -> str:
    """Warn if a step would outlast its maintenance window. This follows the clock, so it is no part of the evidence."""
    context, terms, calendar = step.status.context, step.terms, step.binding_calendar
    if step.row.started_at or step.row.outcome or not (calendar.limits or terms.not_after):
        return ""
    estimate = (known or past_durations()).estimate(context.snapshot, [context.step])
    needs = step.approval.estimate if step.approval else timedelta(seconds=estimate.seconds)
    warning = terms.misfit(calendar, context.now, needs)
    if not warning:
        return ""
    guess = "" if estimate.measured else " No such step has been timed here, so this is a guess."
    return f"{warning} {_on_misfit(step, needs)}{guess}"


def _on_misfit(step: StepView, needs: timedelta) -> str:
    if not runs_to_end(step.spec, step.status.actions):
        return "It is held then, and goes on at the next opening."
    if step.terms.may_overrun:
        return "It cannot be stopped then, and its approval accepts that."
    later = step.terms.opening(step.binding_calendar, step.status.context.now, needs)
    then = f"it waits until {moment(later.start)}" if later else "it does not start, as no later window fits it"
    return f"It cannot be stopped, so unless its approval accepts the overrun {then}."


def stuck_nodes(snapshot: Snapshot) -> dict[str, str]:
    """Return why each stuck node is stuck, by name. A drain that was only just refused is routine, and left out."""
    drains = {
        name: finding.message
        for finding in snapshot.findings
        if finding.id == BLOCKED and finding.level is Level.ERROR
        for name in finding.objects
    }
    stuck = {}
    for node in snapshot.nodes:
        if drains and node.assessment is not Assessment.DEGRADED and (cause := drains.get(f"Node/{node.name}")):
            stuck[node.name] = cause
        elif node.assessment is Assessment.STALLED:
            stuck[node.name] = f"Node {node.name} has stalled while {node.phase}. {node.message}".strip()
    return stuck


def time_left(step: StepView) -> TimeLeft:
    row, status, context = step.row, step.status, step.status.context
    if not status.is_moving or not row.started_at or context.stale:
        return TimeLeft()
    if why := why_stuck(step):
        return TimeLeft(stuck=why)
    plane, actions = context.snapshot.control_plane, status.actions
    if moves_control_plane(context.step) and plane.remaining_seconds is not None:
        return TimeLeft(plane.remaining_seconds)
    if status.state is not State.RUNNING or row.state != State.RUNNING or not 0 < actions.updated < actions.total:
        return TimeLeft()
    pools = step.status.context.rolled_pools
    if len(pools) == 1 and pools[0].total == actions.total and pools[0].nodes:
        return TimeLeft(_by_batches(step, pools[0], row.state_since or row.started_at))
    if step.unapproved:  # Its start was not seen.
        return TimeLeft()
    elapsed = max(0, (context.now - row.started_at).total_seconds())
    return TimeLeft(int(elapsed * (actions.total - actions.updated) / actions.updated))


def why_stuck(step: StepView) -> str:
    """Say why a step that is under way cannot finish, going by the last snapshot however old it is."""
    context = step.status.context
    stuck = stuck_nodes(context.snapshot)
    for node in (node for pool in step.status.context.rolled_pools for node in pool.nodes):
        if node.name in stuck:
            return stuck[node.name]
        if node.assessment is Assessment.DEGRADED and node.phase.in_flight:
            return f"Node {node.name} is degraded. {node.message}".strip()
    if step.row.history.overdue:
        return step.row.history.overdue
    plane = context.snapshot.control_plane
    if moves_control_plane(context.step) and plane.assessment is Assessment.STALLED:
        return f"The control plane has stalled. {plane.message}".strip()
    ours = {pool.object for pool in step.status.context.rolled_pools}
    halts = (each for each in context.snapshot.findings if each.id in ("no-room-to-roll", "rollout-stalled"))
    return next((each.message for each in halts if ours.intersection(each.objects)), "")


def _by_batches(step: StepView, pool: Pool, since: datetime) -> int | None:
    """Estimate a pool's seconds left from the nodes that finished since the step last began to run.

    Nodes that roll together finish moments apart, so each is timed from the one that finished a whole batch before it.
    """
    actions, now = step.status.actions, step.status.context.now
    width = max(1, len(pool.in_flight), pool.max_unavailable or 0)
    ends = sorted(
        node.since for node in pool.nodes if node.phase is Phase.UPDATED and node.since and node.since > since
    )
    if len(ends) >= actions.updated and not step.unapproved:  # The first batch was seen to begin.
        ends = [since] * width + ends
    # Nodes that finished between two reads share one time, which says nothing of their pace.
    rounds = [(end - start).total_seconds() for start, end in zip(ends, ends[width:], strict=False) if end > start]
    if not rounds:
        return None
    each = median(rounds[-RECENT_BATCHES * width :])
    later = ceil((actions.total - actions.updated) / width) - 1
    of_this_round = each - (now - ends[-1]).total_seconds()
    return int(later * each + max(0, of_this_round) if later else of_this_round)
