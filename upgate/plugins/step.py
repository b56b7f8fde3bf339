"""What a driver gets and gives for one step: a `StepContext` in, and `StepActions` out.

The actions describe a level, not an event. They list every write of the step, those already applied too, and are built
afresh from each snapshot. `upgate.engine.step_state` decides which of the writes may be sent.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from upgate import versions
from upgate.git.facts import GitFacts
from upgate.kube.writes import Write
from upgate.plugins.calls import SentCall
from upgate.plugins.plan import ManualProgress, Plan, StepKind, StepSpec
from upgate.policy.rules import Hook, Policy
from upgate.snapshots.model import MissingEvidence, Node, Phase, Pool, Snapshot


def moves_control_plane(step: StepSpec) -> bool:
    """Say whether a step upgrades the control plane, through Upgate or through an outside tool."""
    return step.kind in (StepKind.CONTROL_PLANE, StepKind.MANUAL) and bool(step.to_version) and not step.pool


@dataclass(frozen=True)
class Soak:
    """How long the cluster has been healthy since the last step that changed it."""

    healthy_for: timedelta
    unhealthy: list[str]
    """The names of the gates that keep the time from counting."""


@dataclass(frozen=True, kw_only=True)
class StepContext:
    """All that a gate or a step's actions may depend on."""

    snapshot: Snapshot
    plan: Plan
    position: int
    now: datetime
    policy: Policy = field(default_factory=Policy)
    step_id: str = ""
    """The step's unique ID, for the annotations that it leaves on objects."""
    cluster_identity: str = ""
    """The cluster's identity, which stays the same when its name or address changes."""
    started_at: datetime | None = None
    """When the step's first write was sent, or the step was first seen under way."""
    converged_at: datetime | None = None
    """When the cluster finished the step, if hooks or the last soak still stood between that and `done`."""
    upgrade_started_at: datetime | None = None
    manual_progress: ManualProgress = ManualProgress.OPEN
    retries: int = 0
    """How often the step has been retried. A call that a retry should repeat has this in its key."""
    hook_retries: dict[str, int] = field(default_factory=dict)
    calls: list[SentCall] = field(default_factory=list)
    """Each attempt at one of the step's calls, oldest first."""
    on_hold: bool = False
    """True if a hold covers the step, and the step has not ended."""
    held_since: datetime | None = None
    """When the latest of those holds was set."""
    git: GitFacts | None = None
    """What was last read of the cluster's repository, if its version is declared in one and Upgate does not set it."""
    soak: Soak | None = None
    """The soak since the last step that changed the cluster, if there was one."""
    assumed_done: list[StepSpec] = field(default_factory=list)
    """In pre-flight, the earlier steps that have yet to run. A gate does not fail on what one of them fixes."""
    has_turn: bool = True
    """False until every earlier step is done or skipped."""
    ahead: bool = False
    """True if the step is being reviewed before its turn, so that it cannot start on this evidence."""
    stale: str = ""
    """Why the snapshot cannot be trusted, if it cannot."""

    @property
    def step(self) -> StepSpec:
        return self.plan.steps[self.position]

    @property
    def later_steps(self) -> list[StepSpec]:
        return self.plan.steps[self.position + 1 :]

    @property
    def pool(self) -> Pool:
        """The step's own pool. Raises `MissingEvidence` if the cluster no longer has it."""
        pool = self.snapshot.pool(self.step.pool)
        if pool is None:
            raise MissingEvidence(f"The pool {self.step.pool} is no longer in the cluster. Skip this step.")
        return pool

    @property
    def rolled_pools(self) -> list[Pool]:
        """The pools whose nodes the step drains, reboots or replaces."""
        return [pool for pool in self.snapshot.pools if pool.name in self.step.rolls]

    @property
    def hooks(self) -> dict[str, Hook]:
        """The policy's hooks for this step. One that a tool carries out also counts as the kind that it upgrades."""
        step = self.step
        kinds = {step.kind}
        if step.kind is StepKind.MANUAL and step.to_version:
            kinds.add(StepKind.POOL if step.pool else StepKind.CONTROL_PLANE)
        return {name: hook for name, hook in self.policy.hooks.items() if kinds.intersection(hook.steps)}

    @property
    def needs_health(self) -> bool:
        """True if health gates apply. A step that only pauses or repairs may run on an unhealthy cluster."""
        return self.step.kind not in (StepKind.PREPARE, StepKind.REPAIR)

    @property
    def churning(self) -> bool:
        """True if the step has started and the cluster is moving, so that brief faults are expected."""
        return self.started_at is not None and self.snapshot.moving

    @property
    def too_late_to_heed(self) -> bool:
        """True if the control plane is already updating, so that a reason not to start can change nothing."""
        return self.started_at is not None and self.snapshot.control_plane.moving

    def call(self, key: str) -> SentCall | None:
        """Return the latest attempt at the call with this key."""
        return next((each for each in reversed(self.calls) if each.key == key), None)

    def nodes_to_roll(self, step: StepSpec) -> list[Node]:
        """Return the nodes that a step has yet to update."""
        left = []
        for pool in (pool for pool in self.snapshot.pools if pool.name in step.rolls):
            updated = {node.name for node in pool.nodes if node.phase is Phase.UPDATED}
            if step.to_version:
                updated &= {node.name for node in pool.nodes if versions.at_least(node.version, step.to_version)}
            elif pool.updated == pool.total and not self.started_at:  # The change has yet to reach the pool.
                updated = set()
            left += [node for node in pool.nodes if node.name not in updated]
        return left


@dataclass(frozen=True, kw_only=True)
class StepActions:
    """The writes that start, stop and clean up after a step, and how far the cluster has come with it."""

    start: list[Write] = field(default_factory=list)
    """The writes that start the step. They are sent in order, and only under an approval that no hold covers."""
    stop: list[Write] = field(default_factory=list)
    """The writes for a hold, a skip or a cancel. Each must be safe on an old snapshot, so give it an `expect`."""
    cleanup: list[Write] = field(default_factory=list)
    """The writes to send once a started step has ended or is `held`."""
    cleanup_due: bool = False
    """True if the cleanup must be sent now, although the step is still running or holding."""

    done: bool = False
    """True if the step's own nodes have converged."""
    under_way: bool = False
    """True if the cluster would carry on with the step if it were left alone."""
    awaits_taker: bool = False
    """True if the step starts only when a pipeline or a person takes it."""
    in_flight: list[str] = field(default_factory=list)
    """The objects whose update no pause stops, such as `Node/w-1`."""
    failure: str = ""
    """Why the cluster has refused the step for good, if it has."""
    must_hold: str = ""
    """Why a started step may not go on, if so. Its approval then lapses, and an automatic hold stops it."""
    waiting_for: str = ""
    """What the running step waits for the cluster to do."""
    updated: int = 0
    total: int = 0
    """How many nodes or components the step updates, of which `updated` are finished."""

    stoppable: bool = True
    runs_to_end: bool = False
    """True if no pause stops this pool once it has begun to roll. It then starts only in a window that it fits."""
    hold_effect: str = ""
    """What a hold would stop now, and what it would leave running."""
    left_paused: str = ""
    """Describes a pause of Upgate's that only this step's start lifts, and what it costs meanwhile."""
