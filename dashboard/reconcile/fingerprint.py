"""Reduces a cluster's state to the values that can affect a decision, so that two reads can be compared.

Watches are not ordered against each other, so a snapshot built from them can show a state that never existed. It may
be stored only while its fingerprint equals that of the last direct read.
"""

from dataclasses import fields

from dashboard.queries.clusters import ClusterView
from dashboard.queries.steps import StepView
from upgate.kube.writes import Write
from upgate.plugins.step import StepActions

Fingerprint = tuple[object, ...]
"""The values to compare. There are none for a cluster with no plan, on which nothing moves under a hold."""

_PROGRESS = {"updated", "total", "in_flight", "waiting_for", "hold_effect", "left_paused"}
"""The fields of `StepActions` that watches may change. Any other, a new one too, calls for a direct read."""
_DECIDING = [field.name for field in fields(StepActions) if field.name not in _PROGRESS]


def fingerprint(view: ClusterView) -> Fingerprint:
    moving_under_hold = [each.object for each in view.activity] if view.holds else []
    return *map(_of_step, view.steps), *moving_under_hold


def _of_step(step: StepView) -> object:
    """Return a step's state and its inputs, since a new decision can change the state on the same snapshot."""
    row, actions = step.row, step.status.actions
    decisions = row.pk, row.outcome, row.settled, row.started_at, step.approval, step.holds
    in_flight_under_hold = bool(step.holds and actions.in_flight)
    return step.status.state, decisions, in_flight_under_hold, [_comparable(getattr(actions, n)) for n in _DECIDING]


def _comparable(value: object) -> object:
    """Leave out each write's patch, which can hold the present time."""
    if isinstance(value, Write):
        return value.key, value.applied, value.confirmed, value.binds
    return list(map(_comparable, value)) if isinstance(value, list) else value
