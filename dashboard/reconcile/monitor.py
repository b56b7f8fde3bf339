"""Stores each step's health history, and holds a step automatically when a gate keeps failing."""

from dataclasses import replace
from functools import partial

from dashboard.audit import UPGATE, audit
from dashboard.celery import Task, enqueue
from dashboard.db.rows import Change, update
from dashboard.models import Hold
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from upgate.engine import monitor


def follow_health(view: UpgradeView) -> tuple[UpgradeView, list[Change]]:
    """Return an upgrade with its health history brought up to date, and the holds that are due. Stores nothing."""
    stored, holds = list(view.inputs.stored), list[Change]()
    for each in monitor.follow(view.inputs, [step.status for step in view.steps]):
        stored[each.position] = replace(stored[each.position], history=each.history)
        if each.hold:
            holds.append(partial(hold_automatically, view.steps[each.hold_position], each.hold))
    if stored != view.inputs.stored:
        view = view.with_inputs(replace(view.inputs, stored=stored))
    return view, holds


def store_health(view: UpgradeView) -> None:
    for step, stored in zip(view.steps, view.inputs.stored, strict=True):
        if stored.history != step.row.history:
            update(step.row, health_history=stored.history)


def hold_automatically(step: StepView, reason: str) -> None:
    """Set a hold in Upgate's own name, which only a person releases."""
    row, cluster = step.row, step.row.upgrade.cluster
    row.holds.create(scope=Hold.Scope.STEP, cluster=cluster, reason=reason, automatic=True, **UPGATE.signature())
    audit(UPGATE, "step.held", f"Held automatically: {row}", row, reason=reason, seeing=step.status, automatic=True)
    enqueue(Task.SEND_STOPS, cluster.pk)
