"""Plans the steps that take a Cluster API cluster to a version, or through a change of configuration."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from upgate import versions
from upgate.errors import BadInput
from upgate.platforms.clusterapi.facts import CONTROL_PLANE, DRIVER, Facts, Group, Shape
from upgate.platforms.clusterapi.planning import images, notes, upgrade_path
from upgate.platforms.clusterapi.planning.upgrade_path import Move
from upgate.platforms.clusterapi.version_order import behind, reached, same
from upgate.platforms.common.skew import allowed_lag, too_new, too_old
from upgate.plugins.plan import Mode, Plan, PlanRequest, StepKind, StepSpec
from upgate.snapshots.model import PauseKind, Snapshot


def plan(snapshot: Snapshot, request: PlanRequest) -> Plan:
    for gap in (DRIVER, CONTROL_PLANE):
        if gap in snapshot.gaps:
            raise BadInput(f"{snapshot.name} cannot be planned. {snapshot.gaps[gap]}")
    facts = snapshot.section(Facts)
    if request.release_pool:
        return _release(snapshot, facts, request.release_pool)
    pools = [pool for pool in snapshot.workers if pool.object]
    workers = [facts.group(pool.name) for pool in request.ordered(pools)]
    if request.target_version is None:
        return _configuration_change(snapshot, [facts.control_plane, *workers])

    mode = request.mode_for(snapshot)
    if mode is Mode.GATE and facts.topology:
        workers = _in_topology_order(facts, request)
    target = upgrade_path.normalise_version(request.target_version, facts)
    moves = _moves(snapshot, facts, workers, request, target)
    chosen = images.choose(moves, facts, request, mode)
    steps = [_step(move, params, facts, mode) for move, params in zip(moves, chosen, strict=True)]
    plan_notes = notes.for_upgrade(snapshot, facts, moves, mode)
    if mode is Mode.GATE:
        steps.insert(0, _prepare(facts.group(move.group) for move in moves))
    return Plan(target_version=target, mode=mode, steps=steps, notes=plan_notes)


def _prepare(groups: Iterable[Group]) -> StepSpec:
    """Return the step that pauses the groups that the plan moves. Its title names no other."""
    parts = sorted({"the control plane" if group.is_control_plane else "the workers" for group in groups})
    title = f"Pause {' and '.join(parts)}, before the change is merged"
    return StepSpec(kind=StepKind.PREPARE, driver=DRIVER, title=title, params={"gated": True})


def _in_topology_order(facts: Facts, request: PlanRequest) -> list[Group]:
    named = list(dict.fromkeys(request.pool_order))
    if named != [group.name for group in facts.workers[: len(named)]]:
        raise BadInput("In gate mode the topology sets the order of its groups. Leave out `pool_order`.")
    return facts.workers


def _moves(snapshot: Snapshot, facts: Facts, workers: list[Group], request: PlanRequest, target: str) -> list[Move]:
    start = _running(snapshot, facts.control_plane)
    if same(start, facts.control_plane.spec_version):  # Prefer the spec's form, which has no vendor's suffix.
        start = facts.control_plane.spec_version
    hops = upgrade_path.hops(start, facts, request)
    at = {group.name: _running(snapshot, group) for group in workers}
    for group in workers:
        _check_start(group, at[group.name], start, facts.control_plane.newest or start, target)

    if facts.topology:
        moves = list(upgrade_path.topology_moves(start, hops, at, facts.topology))
    else:
        moves = [
            Move(group.name, at[group.name], group.spec_version)
            for group in workers
            if group.rolling and behind(at[group.name], group.spec_version) and reached(start, group.spec_version)
        ]
        moves += upgrade_path.standalone_moves(
            start, hops, target, at | {move.group: move.end for move in moves if move.group}
        )
    if not moves:
        raise BadInput(f"{snapshot.name} already runs {target} on every node. Choose a newer version.")
    return [upgrade_path.in_full(move, facts, request) for move in moves]


def _running(snapshot: Snapshot, group: Group) -> str:
    pool = snapshot.pool(group.name)
    version = (pool.version if pool else None) or ("" if group.is_control_plane else group.spec_version)
    if not versions.try_parse(version):
        raise BadInput(f"Upgate cannot see which version {group.label} runs, so it cannot plan an upgrade.")
    return version


def _check_start(group: Group, oldest: str, oldest_server: str, newest_server: str, target: str) -> None:
    newest = group.newest or oldest
    if too_new(newest, oldest_server):
        raise BadInput(
            f"{group.name} runs {newest}, which is newer than the control plane's {oldest_server} and so outside "
            "the skew policy. Replace those Machines first."
        )
    if too_old(oldest, newest_server):
        raise BadInput(
            f"{group.name} runs {oldest}, more than {allowed_lag(oldest)} minors behind the control plane's "
            f"{newest_server} and so outside the skew policy. Upgrade it by hand first."
        )
    if behind(target, group.spec_version):
        raise BadInput(f"{group.name} already asks for {group.spec_version}, so {target} would be a downgrade.")


def _step(move: Move, params: dict[str, Any], facts: Facts, mode: Mode) -> StepSpec:
    group = facts.group(move.group)
    title = f"Control plane to {move.end}" if group.is_control_plane else f"Workers {group.name} to {move.end}"
    irreversible = "A hold stops further replacements, but Kubernetes cannot be downgraded."
    if move.through:
        title += f" through {', '.join(move.through)}, as one chain"
        irreversible = f"This one approval covers every hop: each follows the last unprompted. {irreversible}"
        params = params | {"through": list(move.through)}
    if group.shape is Shape.HOSTED:
        irreversible = "Once the provider has this version, the upgrade cannot be paused or rolled back."
    return StepSpec(
        kind=StepKind.CONTROL_PLANE if group.is_control_plane else StepKind.POOL,
        driver=DRIVER,
        title=title,
        pool=move.group,
        from_version=move.start,
        to_version=move.end,
        rolls=[group.name],
        replaces_nodes=True,
        expected_pauses=[PauseKind.SPEC_PAUSED] if mode is Mode.GATE else [],
        irreversible=irreversible,
        params=params | ({"gated": True} if mode is Mode.GATE else {}),
    )


def _configuration_change(snapshot: Snapshot, groups: list[Group]) -> Plan:
    if snapshot.target_version:
        raise BadInput(f"The cluster is moving to {snapshot.target_version}. Plan for that version to adopt it.")
    steps = [_lift(group, f"Roll the new configuration to {group.label}", gated=True) for group in groups]
    steps.insert(0, _prepare(groups))
    return Plan(target_version=None, mode=Mode.GATE, steps=steps, notes=[notes.for_gate_mode(snapshot)])


def _release(snapshot: Snapshot, facts: Facts, name: str) -> Plan:
    pool = snapshot.pool(name)
    if pool is None or not pool.pauses:
        raise BadInput(f"{snapshot.name} has no paused pool named {name!r}.")
    group = facts.group(name)
    owner_has_set_a_hop = snapshot.owner and not facts.topology and behind(pool.version, group.spec_version)
    if owner_has_set_a_hop and group.is_control_plane and PauseKind.ANNOTATION in group.ours:
        return _release_for_one_hop(snapshot, facts)
    step = _lift(group, f"Lift the pause on {group.label}", gated=False)
    if snapshot.owner and group.ours:  # Lift only Upgate's own pauses, and leave the owner's spec.paused.
        step = replace(step, expected_pauses=[PauseKind.SPEC_PAUSED])
    return Plan(target_version=None, steps=[step])


def _release_for_one_hop(snapshot: Snapshot, facts: Facts) -> Plan:
    plane = facts.control_plane
    step = _step(Move(None, _running(snapshot, plane), plane.spec_version), {"pause_again": True}, facts, Mode.GATE)
    note = (
        f"{snapshot.owner} can set a later version as soon as this one runs, so the pause goes back afterwards. "
        "Lift it again to roll that version or, once there is nothing to roll, to remove it for good."
    )
    step = replace(step, title=f"Lift the pause on {plane.label} until it runs {plane.spec_version}")
    return Plan(target_version=None, mode=Mode.GATE, steps=[step], notes=[note])


def _lift(group: Group, title: str, *, gated: bool) -> StepSpec:
    return StepSpec(
        kind=StepKind.POOL,
        driver=DRIVER,
        title=title,
        pool=group.name,
        rolls=[group.name],
        replaces_nodes=gated or group.outdated,
        expected_pauses=[PauseKind.SPEC_PAUSED] if gated else [],
        irreversible="A Machine that has been replaced does not come back." if gated or group.outdated else "",
        params={"gated": True} if gated else {},
    )
