"""Reconciles one cluster: records all that follows from its snapshot and the decisions on it.

Every decision ends here, and so does every read of a cluster. It acts on the present state alone, so it is idempotent.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate, ParamSpec

import msgspec
from django.db.models import QuerySet

from dashboard.audit import Actor
from dashboard.celery import Task, enqueue
from dashboard.db import clock
from dashboard.db.rows import update
from dashboard.events import FLEET, announce, cluster_topic
from dashboard.locks import locked
from dashboard.models import Cluster, Step
from dashboard.queries import decisions
from dashboard.queries.clusters import ClusterView, view_cluster
from dashboard.queries.status.columns import cluster_columns, cluster_status, upgrade_result
from dashboard.queries.status.problems import is_due_to_start
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView, load_step, load_upgrade
from dashboard.reconcile.members import update_members
from dashboard.reconcile.notify import notify_cluster
from dashboard.reconcile.pull_requests import follow_plan
from dashboard.reconcile.readiness import check_soon
from dashboard.reconcile.silences import reconcile_silences
from dashboard.reconcile.upgrade import reconcile_upgrade

P = ParamSpec("P")


def reconcile(cluster: Cluster, upgrades: list[UpgradeView] | None = None) -> ClusterView:
    """Record all that follows from a cluster's present state, and return that state.

    The caller holds the cluster's lock. If it has just loaded the unsettled `upgrades`, it passes them along.
    """
    if cluster.archived_at:
        return view_cluster(cluster, [])
    loaded = map(load_upgrade, decisions.unsettled_upgrades(cluster)) if upgrades is None else upgrades
    view = view_cluster(cluster, [reconcile_upgrade(each) for each in loaded])
    _flag_pending_writes(view)
    _flag_pending_calls(view)
    follow_plan(view)
    status = cluster_status(view)
    for upgrade in view.upgrades:
        for step in upgrade.steps:
            _store_state(step, upgrade)
        update(upgrade.row, result_json=msgspec.to_builtins(upgrade_result(upgrade, status)))
    update_members(cluster, view.upgrades)
    ran = cluster.distribution, cluster.version
    if update(cluster, **cluster_columns(view, status)):
        announce(FLEET, cluster_topic(cluster.pk))
    notify_cluster(view, status.problems)
    reconcile_silences(view)
    if ran != (cluster.distribution, cluster.version):
        check_soon(cluster)
    return view


def reconcile_each(clusters: QuerySet[Cluster]) -> None:
    """Reconcile many clusters, moving ones first and each in its own transaction, so that no hold waits for all."""
    for cluster_id in clusters.order_by("-moving", "id").values_list("id", flat=True):
        with locked(cluster_id) as cluster:
            _after_decision(cluster)


@contextmanager
def changing(cluster_id: int) -> Iterator[Cluster]:
    """Lock a cluster for a decision. Afterwards reconcile it, and have a worker act at once."""
    with locked(cluster_id) as cluster:
        yield cluster
        _after_decision(cluster)


def step_decision(
    decide: Callable[Concatenate[Actor, StepView, P], None],
) -> Callable[Concatenate[Actor, Step, P], StepView]:
    """Make a decision about a step run under its cluster's lock, as `changing` does.

    Callers pass a `Step` and get its state after the decision. The decorated function gets its state before.
    """

    @wraps(decide)
    def run(actor: Actor, step: Step, /, *args: P.args, **kwargs: P.kwargs) -> StepView:
        with locked(step.upgrade.cluster_id) as cluster:
            before = reconcile_upgrade(load_upgrade(cluster.upgrades.get(pk=step.upgrade_id))).step(step.pk)
            decide(actor, before, *args, **kwargs)
            return _after_decision(cluster).step(step.pk) or load_step(before.row)

    return run


def _after_decision(cluster: Cluster) -> ClusterView:
    view = reconcile(cluster)
    update(cluster, next_write_at=clock.now())  # If the task is lost, do not wait for a worker that has died.
    enqueue(Task.SEND_STOPS if cluster.has_pending_stop else Task.SEND_WRITES, cluster.pk)
    return view


def _flag_pending_writes(view: ClusterView) -> None:
    """Set the columns by which a sweep finds the clusters that need a write."""
    cluster, has_writes, has_stop = view.row, view.has_pending_writes, view.has_pending_stop
    newly_pending = (has_writes and not cluster.has_pending_writes) or (has_stop and not cluster.has_pending_stop)
    if newly_pending:
        update(cluster, next_write_at=view.now)
    write_error = cluster.write_error if has_writes or view.pending_calls else ""
    update(cluster, has_pending_writes=has_writes, has_pending_stop=has_stop, write_error=write_error)


def _flag_pending_calls(view: ClusterView) -> None:
    if not view.pending_calls:
        update(view.row, next_call_at=None)
    elif view.row.next_call_at is None:
        update(view.row, next_call_at=view.now)


def _store_state(step: StepView, upgrade: UpgradeView) -> None:
    status = step.status
    state_since = step.row.state_since if step.row.state == status.state else status.context.now
    columns = {"state": status.state, "waiting_for": step.waiting_for, "waiting_reason": status.waiting.reason}
    due_since = (step.row.due_since or status.context.now) if is_due_to_start(step, upgrade) else None
    if update(step.row, state_since=state_since, due_since=due_since, **columns):
        announce(cluster_topic(step.row.upgrade.cluster_id))
