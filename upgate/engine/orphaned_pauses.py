"""Finds the pauses that Upgate set from a cluster's objects alone, for when its database is gone."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from upgate.engine import registry
from upgate.engine.drivers import drivers
from upgate.engine.version_change import implied_upgrade
from upgate.errors import UpgateError
from upgate.plugins.base import OrphanedPause
from upgate.plugins.plan import PlanRequest
from upgate.plugins.step import StepContext
from upgate.snapshots.model import MissingEvidence, Pool, Snapshot
from upgate.text import count

_WRITING_DRIVERS = {name for name, driver in registry.DRIVERS.items() if driver.writes}
"""The drivers that can set a pause."""


def find(snapshots: list[Snapshot], now: datetime) -> list[OrphanedPause]:
    return [
        replace(each, name=f"{snapshot.key}/{each.name}".lstrip("/"))
        for snapshot in snapshots
        for each in _of_cluster(snapshot, now)
    ]


def unread(snapshot: Snapshot) -> list[str]:
    """Return why each part of a cluster that could hold a pause was not read."""
    reasons = [why for what, why in snapshot.gaps.items() if what in _WRITING_DRIVERS]
    try:
        list(registry.platform(snapshot.platform).activity(snapshot))  # It needs every pool to have been read.
    except MissingEvidence as error:
        reasons.append(error.message)
    return list(dict.fromkeys(reasons))


def _of_cluster(snapshot: Snapshot, now: datetime) -> Iterator[OrphanedPause]:
    for pool in snapshot.pools:
        if any(pause.ours for pause in pool.pauses):
            yield _of_pool(snapshot, pool, now)
    for driver in drivers(snapshot):
        yield from driver.orphaned_pauses(snapshot)


def _of_pool(snapshot: Snapshot, pool: Pool, now: datetime) -> OrphanedPause:
    """Return a pool's pause, with the writes that would lift it or the reason why it cannot be lifted.

    The writes are those of the plan that the dashboard would make. Its gates are not run.
    """
    ours = [pause for pause in pool.pauses if pause.ours]
    outdated = pool.total - pool.updated
    found = OrphanedPause(
        name=pool.name,
        objects=[f"{pause.object} ({pause.kind})" for pause in ours],
        since=min((pause.since for pause in ours if pause.since), default=None),
        consequence=f"{count(outdated, 'outdated node')} would roll." if outdated else "No node is outdated now.",
    )
    try:
        plan = registry.platform(snapshot.platform).plan(snapshot, PlanRequest(release_pool=pool.name))
        step = plan.steps[0]
        context = StepContext(snapshot=snapshot, plan=plan, position=0, now=now)
        actions = registry.DRIVERS[step.driver].actions(context)
    except UpgateError as error:
        return replace(found, obstacle=error.message)
    if upgrade := implied_upgrade(context, actions.start):
        found = replace(found, consequence=f"{found.consequence} {upgrade}")
    for pause in pool.pauses:
        if not pause.ours and pause.kind not in step.expected_pauses:
            theirs = f"{pause.by or 'Someone else'} has paused {pause.object} too ({pause.kind})."
            return replace(found, obstacle=f"{theirs} Ask them to lift their pause first.")
    return replace(found, writes=[write for write in actions.start if not write.applied])
