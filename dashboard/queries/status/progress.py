"""How far an upgrade has come, in percent. The control plane and each pool count alike, with a plan or without."""

from statistics import fmean

from dashboard.models import Upgrade
from dashboard.queries.status.left_behind import nodes_behind
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from upgate.engine.step_status import State
from upgate.plugins.plan import StepKind
from upgate.plugins.step import moves_control_plane
from upgate.snapshots.model import Assessment, Snapshot


def of_upgrade(upgrade: UpgradeView) -> int | None:
    """Return the share of a plan that is carried out, or None before it begins. A skipped step earns nothing."""
    if all(step.row.outcome == State.DONE for step in upgrade.steps) and upgrade.row.outcome == Upgrade.Outcome.DONE:
        return 100
    if not any(step.row.started_at or step.row.outcome == State.DONE for step in upgrade.steps):
        return None
    counted = [step for step in upgrade.steps if step.spec.kind is not StepKind.PREPARE] or upgrade.steps
    return min(99, int(100 * fmean(map(_share, counted))))


def with_no_plan(snapshot: Snapshot) -> int | None:
    if not snapshot.moving:
        return None
    plane = snapshot.control_plane
    shares = [pool.updated / pool.total for pool in snapshot.workers if pool.total]
    if (
        plane.assessment is not Assessment.COMPLETED
    ):  # Until it has finished, a pool is up to date with the old version.
        shares = [0] * len(shares)
    shares += [plane.updated / plane.total] if plane.total else []
    return min(99, int(100 * fmean(shares))) if shares else None


def _share(step: StepView) -> float:
    actions, snapshot = step.status.actions, step.status.context.snapshot
    if step.row.outcome == State.DONE:
        return 1
    if not step.row.started_at:
        return 0
    if actions.total:
        return min(1, actions.updated / actions.total)
    # A step that has ended and settled has no actions any more.
    if (pool := snapshot.pool(step.spec.pool)) and pool.total:
        return 1 - nodes_behind(step.spec, pool) / pool.total
    if moves_control_plane(step.spec) and snapshot.control_plane.total:
        return snapshot.control_plane.updated / snapshot.control_plane.total
    return 0
