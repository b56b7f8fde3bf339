"""Finds all due work in the database and queues it, whatever became of earlier tasks. Every worker sweeps.

Rows are claimed by conditional updates, so two sweeps queue nothing twice.
"""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django.db.models import QuerySet

from dashboard import db
from dashboard.actions import crds, recovery
from dashboard.celery import Task, TaskCall, submit_here
from dashboard.db import clock, prepared
from dashboard.models import Cluster, Hold, Operation, Rollout
from dashboard.reconcile.dispatch import dispatch
from workers import effects, repositories
from workers.polling import lease

REQUEUE_AFTER = timedelta(seconds=15)
"""How long a queued write has to start before it is queued again."""
TAKE_OVER_AFTER = timedelta(seconds=4)
"""How long a write must have been due before a worker that does not take `writes` sends it."""
ROLLOUT_INTERVAL = timedelta(seconds=5)

Due = Callable[[datetime], QuerySet[Any]]
"""Returns the rows that were due by some time."""


def sweep(queues: Collection[str]) -> None:
    recovery.reset_if_restored()
    now = clock.now()
    due_by, again_at = now if "writes" in queues else now - TAKE_OVER_AFTER, now + REQUEUE_AFTER
    with db.urgent():
        for hold in _undispatched():
            dispatch(hold)
        _queue(Task.SEND_STOPS, _with_stops, due_by, next_write_at=again_at)
    _queue(Task.SEND_WRITES, _with_writes, due_by, next_write_at=again_at)
    # Only a sweep queues calls, so that they run on the worker that found them.
    _queue(Task.SEND_CALLS, _with_calls, due_by, next_call_at=again_at)
    _queue(Task.SETTLE_CALL, _unsettled_calls, due_by, settle_at=again_at)
    _queue(Task.RECONCILE_ROLLOUT, _open_rollouts, due_by, next_reconcile_at=now + ROLLOUT_INTERVAL)
    if "polls" in queues:
        if lease.first_due(now):
            submit_here(TaskCall(Task.POLL))
        crds.dispatch()
    if "notifications" in queues:
        for call in effects.due_tasks(now):
            submit_here(call)
        for repository in _prepare(repositories.due)(now):
            submit_here(TaskCall(Task.READ_REPOSITORY, (repository.pk,)))


def _queue(task: Task, due: Due, due_by: datetime, **claim: datetime) -> None:
    """Queue a task for each row that is due, and that this sweep is the first to claim."""
    for row in _prepare(due)(due_by):
        if due(due_by).filter(pk=row.pk).update(**claim):
            submit_here(TaskCall(task, (row.pk,)))


@cache
def _prepare(due: Due) -> Callable[[datetime], list[Any]]:
    return prepared.select(lambda due_by: due(due_by).only("id"))


@prepared.select
def _undispatched() -> QuerySet[Hold]:
    return Hold.objects.filter(released_at=None, dispatched=False)


def _with_stops(due_by: datetime) -> QuerySet[Cluster]:
    return _with_patches(due_by).filter(has_pending_stop=True)


def _with_writes(due_by: datetime) -> QuerySet[Cluster]:
    return _with_patches(due_by).filter(has_pending_stop=False)


def _with_patches(due_by: datetime) -> QuerySet[Cluster]:
    """Return first the clusters that answer, and of these first those that move."""
    due = Cluster.objects.filter(has_pending_writes=True, next_write_at__lte=due_by)
    return due.order_by("connection__failures", "-moving")


def _with_calls(due_by: datetime) -> QuerySet[Cluster]:
    return Cluster.objects.filter(next_call_at__lte=due_by)


def _unsettled_calls(due_by: datetime) -> QuerySet[Operation]:
    return Operation.objects.filter(settle_at__lte=due_by)


def _open_rollouts(due_by: datetime) -> QuerySet[Rollout]:
    return Rollout.objects.filter(outcome="", next_reconcile_at__lte=due_by)
