"""Loads an upgrade's rows, derives the state of its steps from them, and returns both side by side."""

from dataclasses import dataclass, replace

from dashboard.db import clock
from dashboard.models import Member, Step, Upgrade
from dashboard.queries import decisions, git, step_inputs
from dashboard.queries.policies import policy_for
from dashboard.queries.start_delay import start_delay
from dashboard.queries.steps import StepView
from dashboard.storage import snapshots
from upgate.engine.step_state import evaluate
from upgate.engine.step_status import State
from upgate.engine.upgrade_inputs import UpgradeInputs
from upgate.plugins.plan import Mode, Plan
from upgate.policy.windows import ALWAYS_OPEN, Calendar
from upgate.snapshots.model import Snapshot


@dataclass(frozen=True)
class UpgradeView:
    row: Upgrade
    inputs: UpgradeInputs
    steps: list[StepView]

    @property
    def current(self) -> StepView | None:
        if self.row.outcome:
            return None
        return next((each for each in self.steps if each.status.state not in (State.DONE, State.SKIPPED)), None)

    @property
    def state(self) -> str:
        return self.row.outcome or (self.current.status.state if self.current else State.DONE)

    @property
    def begun(self) -> bool:
        return any(step.row.started_at for step in self.steps)

    def step(self, step_id: int) -> StepView:
        for each in self.steps:
            if each.row.pk == step_id:
                return each
        raise Step.DoesNotExist

    def with_inputs(self, inputs: UpgradeInputs) -> "UpgradeView":
        """Derive the steps again from other inputs, with no query. The inputs must have the same holds."""
        steps = [replace(step, status=status) for step, status in zip(self.steps, evaluate(inputs), strict=True)]
        return UpgradeView(self.row, inputs, steps)


def load_upgrade(upgrade: Upgrade, snapshot: Snapshot | None = None) -> UpgradeView:
    """Load an upgrade and derive its steps, from the cluster's stored snapshot unless another is given.

    It needs no lock: holds are read before operations, so no write that was claimed before a hold is missed.
    """
    cluster = upgrade.cluster
    if upgrade.member_id:
        upgrade.member = Member.objects.select_related("wave__rollout").get(pk=upgrade.member_id)
    policy = policy_for(cluster)
    rollout_windows = upgrade.member.wave.rollout.spec.windows if upgrade.member else []
    calendar = Calendar([policy.windows, rollout_windows], policy.freezes)
    holds = {hold.pk: hold for hold in decisions.holds_on(upgrade)}
    rows = decisions.steps_of(upgrade)
    approvals, waivers, operations = decisions.by_step(upgrade, rows)
    now = clock.now()  # After the rows, so that one of them lies in the future only if the clock was set back.
    emergency_ends = decisions.emergency_ends(cluster, now)
    stored = [
        step_inputs.stored_step(row, approvals[row.pk], waivers[row.pk], operations[row.pk], holds.values(), now)
        for row in rows
    ]
    snapshot = snapshot or snapshots.current(cluster)
    inputs = UpgradeInputs(
        plan=Plan(
            target_version=upgrade.target_version or None,
            mode=Mode(upgrade.mode).on_cluster,
            steps=[row.spec for row in rows],
            notes=upgrade.notes,
        ),
        stored=stored,
        snapshot=snapshot,
        observed_at=cluster.observed_at,
        now=now,
        cluster_identity=cluster.identity,
        policy=policy,
        read_error=cluster.read_error,
        holds=[step_inputs.active_hold(hold) for hold in holds.values() if not hold.step_id],
        reverted=decisions.reverted(cluster, snapshot, now) if holds else [],
        git=git.facts_for(upgrade, rows),
        emergency=bool(emergency_ends),
        calendar=ALWAYS_OPEN if emergency_ends else calendar,
        delay=start_delay(upgrade, stored, calendar.closed(now), emergency=bool(emergency_ends)),
    )
    steps = [
        StepView(
            row=row,
            approvals=approvals[row.pk],
            waivers=waivers[row.pk],
            operations=operations[row.pk],
            holds=[holds[hold.id] for hold in status.holds],
            status=status,
            calendar=calendar,
            emergency_ends=emergency_ends,
        )
        for row, status in zip(rows, evaluate(inputs), strict=True)
    ]
    return UpgradeView(upgrade, inputs, steps)


def load_step(step: Step) -> StepView:
    return load_upgrade(step.upgrade).step(step.pk)
