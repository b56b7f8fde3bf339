"""A whole cluster's state, and the writes that it needs: those of its steps, and the stops of a wider hold."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from dashboard.db import clock
from dashboard.models import Cluster, Hold, Operation
from dashboard.queries import decisions, git
from dashboard.queries.policies import policy_for
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from dashboard.storage import snapshots
from upgate.engine.drivers import list_activity
from upgate.engine.step_status import Purpose
from upgate.kube.writes import Write
from upgate.plugins.activity import Activity
from upgate.plugins.plan import Mode
from upgate.policy.rules import Policy
from upgate.snapshots.model import Snapshot


@dataclass(frozen=True)
class PendingWrite:
    step_id: int | None
    """None for a stop that no step covers."""
    purpose: Purpose
    write: Write


@dataclass(frozen=True)
class ClusterView:
    """A cluster's row, its snapshot, and all that bears on what must be sent to it."""

    row: Cluster
    snapshot: Snapshot
    now: datetime
    upgrades: list[UpgradeView]
    """The upgrades that have not settled."""
    holds: list[Hold]
    """The holds that cover the whole cluster."""
    activity: list[Activity]
    operations: list[Operation]
    """The patches that may still land, or whose effect the snapshot does not show yet."""
    reverted: list[Activity]
    """The part of `activity` that is there because something keeps undoing a hold's stop."""

    @property
    def open_upgrade(self) -> UpgradeView | None:
        return next((upgrade for upgrade in self.upgrades if not upgrade.row.outcome), None)

    @property
    def policy(self) -> Policy:
        return self.upgrades[0].inputs.policy if self.upgrades else policy_for(self.row)

    @property
    def steps(self) -> list[StepView]:
        return [step for upgrade in self.upgrades for step in upgrade.steps]

    @property
    def sending(self) -> list[Operation]:
        return [each for each in self.operations if each.state == Operation.State.SENDING]

    @cached_property
    def pending_writes(self) -> list[PendingWrite]:
        """The patches to send now, stops first."""
        of_steps = [each for each in self._pending_of_steps if not each.write.call]
        of_holds = [PendingWrite(None, Purpose.STOP, write) for write in self._stops_beyond(of_steps)]
        return sorted(of_steps + of_holds, key=lambda each: each.purpose is not Purpose.STOP)

    @cached_property
    def pending_calls(self) -> list[PendingWrite]:
        return [each for each in self._pending_of_steps if each.write.call]

    @cached_property
    def _pending_of_steps(self) -> list[PendingWrite]:
        return [PendingWrite(step.row.pk, *each) for step in self.steps for each in step.status.pending_writes]

    @property
    def has_pending_writes(self) -> bool:
        return bool(self.pending_writes or self.sending)

    @property
    def has_pending_stop(self) -> bool:
        """True if a worker has a stop to send, or a write to resolve that a hold or an ended step waits for."""
        if any(each.purpose is Purpose.STOP for each in self.pending_writes):
            return True
        stopping = self.holds or any(step.holds or step.row.outcome for step in self.steps if step.is_sending)
        return bool(stopping and self.sending)

    def step(self, step_id: int | None) -> StepView | None:
        return next((each for each in self.steps if each.row.pk == step_id), None)

    def _stops_beyond(self, of_steps: list[PendingWrite]) -> list[Write]:
        """Return the stops that a hold on the whole cluster needs, beyond those that its steps send."""
        if not self.holds:
            return []
        others_set_versions = self.open_upgrade is not None and self.open_upgrade.row.mode != Mode.DRIVE
        being_stopped = {each.write.target for each in of_steps if each.purpose is Purpose.STOP}
        being_stopped |= {each.write.target for each in self.operations if each.purpose == Purpose.STOP}
        stoppable = (each for each in self.activity if not (each.withdraws and others_set_versions))
        stops = (write for activity in stoppable for write in activity.stop)
        return [write for write in stops if not (write.applied or write.awaits or write.target in being_stopped)]


def view_cluster(cluster: Cluster, upgrades: list[UpgradeView], snapshot: Snapshot | None = None) -> ClusterView:
    """Return a cluster's state, given its unsettled upgrades. It uses the stored snapshot unless another is given."""
    snapshot, now = snapshot or snapshots.current(cluster), clock.now()
    if cluster.archived_at:
        return ClusterView(cluster, snapshot, now, upgrades=[], holds=[], activity=[], operations=[], reverted=[])
    current = next((upgrade.current for upgrade in upgrades if upgrade.current), None)
    holds = [hold for hold in current.holds if not hold.step_id] if current else decisions.holds_on_cluster(cluster)
    operations = decisions.unconfirmed_operations(cluster, now) if holds or cluster.has_pending_writes else []
    is_held = holds or any(step.holds for upgrade in upgrades for step in upgrade.steps)
    reverted = decisions.reverted(cluster, snapshot, now) if is_held else []
    activity = reverted + list_activity(snapshot) + (git.beyond_a_hold(cluster, snapshot) if holds else [])
    return ClusterView(cluster, snapshot, now, upgrades, holds, activity, operations, reverted)
