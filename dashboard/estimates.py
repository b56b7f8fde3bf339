"""Likely durations, from the steps that this installation has timed."""

from datetime import timedelta

from dashboard.models import Step
from dashboard.standing import StepView
from upgate.durations import Pace, Timing
from upgate.lifecycle import State

SAMPLES = 500


def pace() -> Pace:
    """A step that was held or adopted midway says little about how long one takes."""
    done = Step.objects.filter(outcome=State.DONE, started_at__isnull=False, holds=None, approvals__isnull=False)
    rows = done.distinct().order_by("-id")
    columns = ("id", "upgrade__cluster__platform", "definition", "size", "started_at", "ended_at")
    return Pace(
        Timing(platform, definition["kind"], size, (ended - started).total_seconds())
        for _, platform, definition, size, started, ended in rows.values_list(*columns)[:SAMPLES]
        if started and ended
    )


def misfit(step: StepView, known: Pace | None = None) -> str:
    """A warning, if the step would outlast its window. It follows the clock, so it is no part of the evidence."""
    situation = step.status.situation
    if step.row.started_at or step.row.outcome or not step.calendar.limits:
        return ""
    estimate = (known or pace()).estimate(situation.snapshot, [situation.step])
    start = max(situation.now, (step.approval and step.approval.not_before) or situation.now)
    warning = step.calendar.misfit(timedelta(seconds=estimate.seconds), start)
    if not warning:
        return ""
    stops = situation.step.pool and step.status.script.stop
    then = "It is held then, and goes on at the next opening." if stops else "It cannot be stopped then."
    return f"{warning} {then}{'' if estimate.measured else ' No such step has been timed here, so this is a guess.'}"
