"""The actions of a pool step, which rolls a release or a configuration to one NodePool, or only lifts its pause."""

from upgate import versions
from upgate.kube.writes import Write
from upgate.platforms.hypershift import activity
from upgate.platforms.hypershift.actions import mirror_repair
from upgate.platforms.hypershift.facts import ClusterFacts, PoolFacts
from upgate.platforms.hypershift.findings import describe
from upgate.platforms.hypershift.kubelet_mirrors.chain import Mirror, MirrorState
from upgate.platforms.hypershift.planning import IN_PLACE_WARNING
from upgate.platforms.hypershift.step_target import awaits_edit, has_release, retargeted
from upgate.platforms.hypershift.writes import pauses, releases
from upgate.plugins.plan import StepKind, StepSpec
from upgate.plugins.step import StepActions, StepContext
from upgate.text import count, join_first, one_line


def actions(context: StepContext, cluster: ClusterFacts, pool: PoolFacts) -> StepActions:
    step = context.step
    requested = has_release(pool, step)
    its_turn = _owns_rollout(context, pool)
    idle = context.started_at is None and not pool.staged
    hold_pauses_pool = its_turn and not idle
    moving_for_step = its_turn and pool.moving and (requested or retargeted(context, pool))
    unstoppable = its_turn and requested and pool.in_place_rolling

    return StepActions(
        start=_start(context, cluster, pool),
        stop=[pauses.pause(pool)] if hold_pauses_pool else [],
        done=_done(context, cluster, pool),
        under_way=moving_for_step,
        in_flight=activity.pool_in_flight(context.snapshot, pool) if hold_pauses_pool else [],
        failure=_failure(pool, requested=requested, its_turn=its_turn),
        waiting_for=_waiting_for(context, pool),
        updated=_updated(step, pool),
        total=pool.total,
        stoppable=not unstoppable,
        runs_to_end=pool.in_place,
        hold_effect=_hold_effect(pool, idle=idle),
        left_paused=pauses.left_paused(pool) if its_turn else "",
    )


def _earlier_steps(context: StepContext, pool: PoolFacts) -> list[StepSpec]:
    return [each for each in context.plan.steps[: context.position] if each.pool == pool.name]


def _owns_rollout(context: StepContext, pool: PoolFacts) -> bool:
    """True if the pool's earlier steps have ended or reached their versions, so what it does now is this step's."""
    if context.has_turn:  # A skipped step leaves the pool short of its version.
        return True
    targets = [each.to_version for each in _earlier_steps(context, pool) if each.to_version]
    return all(versions.at_least(pool.version, target) for target in targets)


def _start(context: StepContext, cluster: ClusterFacts, pool: PoolFacts) -> list[Write]:
    request = releases.start(context, pool, cluster)
    return [request, releases.lift(cluster)] if cluster.paused else [request]


def _done(context: StepContext, cluster: ClusterFacts, pool: PoolFacts) -> bool:
    """True if the pool's spec, status, nodes and mirrors all show the step's change, and the pool is not paused."""
    step = context.step
    if not has_release(pool, step):
        return False
    if step.to_version and not versions.at_least(pool.version, step.to_version):
        return False
    if not pool.status_converged:
        return False
    if pool.behind or pool.rolling:
        return False
    if activity.pool_in_flight(context.snapshot, pool):
        return False
    if _awaited_mirrors(context, pool):
        return False
    if pool.paused:
        return False
    if cluster.paused and _only_lifts_pause(step):
        return False
    # Starting before the edit takes a waiver, and then the step has no edit to wait for.
    return context.started_at is not None or not awaits_edit(step, pool)


def _only_lifts_pause(step: StepSpec) -> bool:
    return bool(step.params.get("release"))


def _awaited_mirrors(context: StepContext, pool: PoolFacts) -> list[Mirror]:
    repairs = [each for each in _earlier_steps(context, pool) if each.kind is StepKind.REPAIR]
    unrepaired = [mirror for repair in repairs for mirror in mirror_repair.outstanding(repair, pool)]
    if context.step.to_version or _only_lifts_pause(context.step):
        return unrepaired
    return unrepaired + pool.mirrors_in(MirrorState.STUCK, MirrorState.LAGGING)


def _failure(pool: PoolFacts, *, requested: bool, its_turn: bool) -> str:
    if pool.failure is None:
        return ""
    if not (its_turn and requested):  # The failed rollout is not this step's.
        return ""
    if pool.paused or not pool.fresh("UpdatingVersion"):  # The condition may be left from an earlier attempt.
        return ""
    return f"The in-place upgrade failed: {one_line(pool.failure.message, 400)}"


def _updated(step: StepSpec, pool: PoolFacts) -> int:
    change_made = has_release(pool, step) and not awaits_edit(step, pool)
    return pool.total - pool.behind if change_made else 0


def _waiting_for(context: StepContext, pool: PoolFacts) -> str:
    nodes = [f"{node.name} ({node.phase})" for node in context.pool.in_flight]
    if halted := pool.halted:
        return f"HyperShift to reconcile NodePool {pool.name}, which has {describe(halted)}"
    if nodes:
        return f"Nodes to finish: {join_first(nodes)}."
    if pool.behind and pool.on_delete:
        return f"Someone to delete {count(pool.behind, 'outdated Machine')}, since the pool's strategy is OnDelete."
    if pool.behind:
        return f"{count(pool.behind, 'node')} to update."
    if mirrors := _awaited_mirrors(context, pool):
        return mirror_repair.waiting_for(mirrors)
    return f"NodePool {pool.name} to report that it has finished: {pool.status_lag or f'it reports {pool.version}'}."


def _hold_effect(pool: PoolFacts, *, idle: bool) -> str:
    if idle:
        caveat = f" {IN_PLACE_WARNING}" if pool.in_place else ""
        return f"A hold keeps this step from starting. It pauses the NodePool only if a change is made to it.{caveat}"
    if pauses.pause(pool).applied and not pool.paused_by_us:
        return "Someone else has paused the NodePool. If they lift that, it can move until Upgate next reads it."
    return f"A hold pauses the NodePool, and keeps later steps waiting. {pauses.effect(pool)} {pauses.OUTLASTS_HOLD}"
