"""Builds one group's pool and facts. Progress is counted from its Machines, because its status can be stale."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from upgate import versions
from upgate.kube.core import NodeObject
from upgate.kube.source import Source
from upgate.platforms.clusterapi.facts import Facts, FaultKind, Group, Shape
from upgate.platforms.clusterapi.objects import Cluster, Machine, MachineSet
from upgate.platforms.clusterapi.observing import hosts, machine_conditions, machine_sets, machines, pause_state
from upgate.platforms.clusterapi.observing.grouping import GroupObjects, set_of
from upgate.platforms.clusterapi.observing.machines import GroupMember, MachineContext
from upgate.platforms.clusterapi.version_order import behind, reached, same
from upgate.platforms.common.pools import replacing, summarise_pool
from upgate.snapshots.model import Assessment, Method, Pause, Phase, Pool, Role, Snapshot, Strategy
from upgate.text import one_line


@dataclass(frozen=True, kw_only=True)
class GroupContext:
    source: Source
    cluster: Cluster
    wanted: str
    """The version in the control plane's spec."""
    workload_nodes: Mapping[str, NodeObject]
    all_nodes_read: bool
    previous: Snapshot | None
    earlier: Facts | None
    now: datetime
    stall_after: timedelta


def observe_group(group_objects: GroupObjects, inherited: list[Pause], shared: GroupContext) -> tuple[Pool, Group]:
    """Return a group's pool and facts. `inherited` are the Cluster's pauses that also stop this group."""
    group = _group_from_spec(group_objects, shared.cluster)
    earlier_groups = shared.earlier.groups if shared.earlier else []
    earlier = next((each for each in earlier_groups if each.name == group.name), None)
    earlier_pool = shared.previous.pool(group.name) if shared.previous else None
    was_frozen = earlier is not None and earlier.frozen
    still_reports_paused = group_objects.item.status.condition_if("Paused", "True") is not None
    group.stale = group.frozen or was_frozen or still_reports_paused
    describer = pause_state.PauseDescriber(shared.cluster, shared.previous, shared.now)
    pauses = describer.of_group(group, group_objects, earlier) + inherited

    members = _members(group_objects, group, shared, earlier_pool, paused=bool(pauses))
    _record_members(group, group_objects, members, shared.wanted)
    _record_convergence(group, group_objects, members)
    group.withheld = _paused_before_the_change(group, earlier)
    group.running_template = _running_template(group, earlier)
    pool = _pool(group, members, shared.wanted)
    pool.pauses = pauses
    pool.strategy = _strategy(group_objects, group, pool.total)

    if group.rolling and not group.on_delete:
        if earlier is None:
            group.progress_at = _last_sign_of_progress(group_objects, members)
        elif earlier.rolling and earlier_pool and _node_phases(earlier_pool) == _node_phases(pool):
            group.progress_at = earlier.progress_at or shared.now
        else:
            group.progress_at = shared.now
    pool.adds_nodes = group_objects.item.adds_nodes
    if _stalled(group, pool, shared):
        pool.assessment = Assessment.STALLED
    return pool, group


def _strategy(group_objects: GroupObjects, group: Group, total: int) -> Strategy | None:
    if group.target is None:
        return None
    if group.shape in (Shape.POOL, Shape.HOSTED):
        return Strategy(Method.PROVIDER)
    if group.on_delete:
        return Strategy(Method.ON_DELETE)
    limits = group_objects.item.spec.rolling_update
    return replacing(limits.max_surge, limits.max_unavailable, total)


def _paused_before_the_change(group: Group, earlier: Group | None) -> bool:
    if not (group.frozen and group.outdated):
        return False
    if earlier is None or not earlier.frozen:
        return False
    return earlier.withheld or not earlier.outdated


def _running_template(group: Group, earlier: Group | None) -> str:
    if group.outdated or group.frozen or group.faults_of(FaultKind.WRONG_KUBELET):
        return earlier.running_template if earlier else ""
    return group.template


def _stalled(group: Group, pool: Pool, shared: GroupContext) -> bool:
    overdue = group.progress_at is not None and shared.now - group.progress_at > shared.stall_after
    return overdue or any(node.assessment is Assessment.STALLED for node in pool.nodes)


def _group_from_spec(group_objects: GroupObjects, cluster: Cluster) -> Group:
    metadata, spec, status = group_objects.item.metadata, group_objects.item.spec, group_objects.item.status
    group = Group(
        name=group_objects.name,
        shape=group_objects.shape,
        target=group_objects.target,
        spec_version=spec.version or spec.template.spec.version,
        status_version=versions.lowest([status.version, *(each.version for each in status.versions)]) or "",
        replicas=None if group_objects.shape is Shape.HOSTED else spec.replicas,
        acknowledged=status.observed_generation is None or status.observed_generation >= metadata.generation,
        kubeadm=spec.template.spec.bootstrap.config_ref.kind == "KubeadmConfigTemplate",
        on_delete=spec.on_delete,
        entry=group_objects.entry,
        template=group_objects.template.name,
        template_kind=group_objects.template.kind,
        template_path=group_objects.template_path,
        configuration=group_objects.configuration,
        template_unmatched=bool(group_objects.target and group_objects.sets) and not _current_set(group_objects),
        refusals=list(machine_sets.refusals(group_objects)),
    )
    pause_state.note_pauses(
        group, metadata, status, spec_paused=spec.paused and group_objects.shape is Shape.DEPLOYMENT
    )
    group.frozen = group.annotated or cluster.spec.paused
    if group.shape is Shape.CONTROL_PLANE:
        scaling = (status.condition_if(type_, "True") for type_ in ("ScalingDown", "ScalingUp"))
        group.obstacle = next((one_line(each.message, 400) for each in scaling if each and not group.frozen), "")
        group.scale_down_guard = {
            f"{pointer}/message": each.message
            for pointer, each in status.all_conditions()
            if each.type == "ScalingDown"
        }
    return group


def _members(
    group_objects: GroupObjects, group: Group, shared: GroupContext, before: Pool | None, *, paused: bool
) -> list[GroupMember]:
    sets = {each.metadata.name: each for each in group_objects.sets}
    outdated = [
        _outdated(machine, sets.get(set_of(machine)), group_objects, group) for machine in group_objects.machines
    ]
    group.shortage = hosts.shortage(group_objects, outdated, shared.source)
    lagging = behind(before.version, group.spec_version) if before else False
    context = MachineContext(
        now=shared.now,
        stall_after=shared.stall_after,
        wanted=shared.wanted,
        paused=paused,
        frozen=group.stale and group.is_control_plane,
        replacing=any(outdated) or lagging or behind(group.status_version, group.spec_version),
        workload_nodes=shared.workload_nodes,
        all_nodes_read=shared.all_nodes_read,
        shortage=group.shortage,
        before={node.identity: node for node in before.nodes} if before and before.nodes else None,
    )
    if not group_objects.machines:
        return [
            machines.from_node_name(ref.name, group.spec_version, context)
            for ref in group_objects.item.status.node_refs
        ]
    current = _current_set(group_objects)
    members = []
    for machine, is_outdated in zip(group_objects.machines, outdated, strict=True):
        member = machines.from_machine(machine, is_outdated, context)
        member.node.current_config, member.node.desired_config = set_of(machine) or None, current
        members.append(member)
    return members


def _outdated(machine: Machine, owner: MachineSet | None, group_objects: GroupObjects, group: Group) -> bool:
    """True if a Machine differs from its group's spec. Sets `group.misjudged` if only a version suffix differs."""
    if machine.spec.version and group.spec_version and not same(machine.spec.version, group.spec_version):
        return True
    if owner and group_objects.target and not machine_sets.is_current(group_objects, owner):
        return True
    if group.is_control_plane and group.stale and not group.acknowledged:
        return True  # Its spec changed under a pause, and only the paused controller could compare the two.
    not_up_to_date = machine.status.condition_if("UpToDate", "False")
    if not_up_to_date is None:
        return False
    kubelet = _suffixed_kubelet(machine)
    if kubelet and all(kubelet in line for line in not_up_to_date.message.splitlines()):
        group.misjudged = kubelet
        return False
    return True


def _suffixed_kubelet(machine: Machine) -> str:
    """Return a Machine's kubelet version if it differs from the spec only by a vendor's suffix.

    Cluster API 1.14 compares the two as text, and so counts such a Machine as outdated for ever.
    """
    kubelet = machine.status.node_info.kubelet_version
    return kubelet if kubelet != machine.spec.version and same(kubelet, machine.spec.version) else ""


def _record_members(group: Group, group_objects: GroupObjects, members: list[GroupMember], control_plane: str) -> None:
    group.machines = len(members)
    group.newest = versions.highest(member.node.version for member in members)
    group.faults = [fault for member in members for fault in member.faults]
    group.deleting = [member.object for member in members if member.node.phase in (Phase.DRAINING, Phase.DELETING)]
    group.awaiting_pre_terminate = [member.node.machine or "" for member in members if member.awaits_pre_terminate]
    group.asked = versions.highest(member.asked for member in members)
    group.status_trails = bool(group_objects.machines) and group_objects.item.status.replicas not in (
        None,
        len(members),
    )
    group.unavailable = {member.object: member.unavailable for member in members if member.unavailable}
    group.resizing = machine_sets.resizing(group_objects, control_plane)
    group.remediating = [
        member.object
        for machine, member in zip(group_objects.machines, members, strict=False)
        if _about_to_be_remediated(machine, group_objects, group, control_plane)
    ]


def _record_convergence(group: Group, group_objects: GroupObjects, members: list[GroupMember]) -> None:
    if _seen_only_by_status(group, members):
        group.outdated = behind(group.status_version, group.spec_version)
        complete = reached(group.status_version, group.spec_version)
    else:
        group.outdated = any(member.outdated for member in members) or _counted_outdated(group, group_objects)
        complete = group.replicas in (None, len(members)) and all(member.healthy for member in members)
    group.converged = complete and group.acknowledged and not group.outdated


def _about_to_be_remediated(machine: Machine, group_objects: GroupObjects, group: Group, control_plane: str) -> bool:
    if not machine_conditions.awaits_remediation(machine):
        return False
    if not group.is_control_plane:
        return machine_sets.remediates(group_objects, machine, control_plane)
    by_its_owner = machine.status.condition_if("OwnerRemediated", "False") is not None
    return not (group.frozen and by_its_owner)


def _seen_only_by_status(group: Group, members: list[GroupMember]) -> bool:
    """True if no node shows the group's version, so that only its status can."""
    unseen_pool = group.shape is Shape.POOL and group.replicas != 0 and not any(each.node.version for each in members)
    return group.shape is Shape.HOSTED or unseen_pool


def _counted_outdated(group: Group, group_objects: GroupObjects) -> bool:
    """True if a fresh status counts outdated Machines. Used only where Machines have no UpToDate condition."""
    status = group_objects.item.status
    machines_report_it = any(
        machine.status.condition("UpToDate") or _suffixed_kubelet(machine) for machine in group_objects.machines
    )
    if machines_report_it or group_objects.sets or group.stale or not group.acknowledged or not group_objects.machines:
        return False
    if verdict := status.condition("MachinesSpecUpToDate"):
        return verdict.status == "False"
    updated = status.updated_replicas if status.up_to_date_replicas is None else status.up_to_date_replicas
    return updated is not None and updated < min(len(group_objects.machines), group.replicas or 0)


def _pool(group: Group, members: list[GroupMember], wanted: str) -> Pool:
    role = Role.CONTROL_PLANE if group.is_control_plane else Role.WORKER
    pool = summarise_pool(group.name, role, [member.node for member in members])
    pool.object = str(group.target or "")
    pool.target_config = group.template or None
    pool.total = len(members) if group.replicas is None else group.replicas
    pool.updated = min(pool.total, sum(member.healthy and member.node.phase is Phase.UPDATED for member in members))
    if pool.version is None and (group.is_control_plane or group.replicas != 0):
        pool.version = group.status_version or None

    if members and not _seen_only_by_status(group, members):
        pool.assessment = _assess_by_members(group, pool, len(members))
        return pool
    pool.assessment = _assess_by_status(group, pool.version, wanted)
    if pool.assessment is Assessment.COMPLETED and group.converged:
        pool.updated = pool.total
    elif pool.assessment in (Assessment.COMPLETED, Assessment.PENDING):
        pool.updated = 0
    return pool


def _assess_by_status(group: Group, running: str | None, wanted: str) -> Assessment:
    if running is None:
        return Assessment.EMPTY if group.replicas == 0 else Assessment.UNKNOWN
    if behind(running, group.spec_version):
        return Assessment.EXCLUDED if group.stopped else Assessment.PROGRESSING
    return Assessment.PENDING if behind(running, wanted) else Assessment.COMPLETED


def _assess_by_members(group: Group, pool: Pool, members: int) -> Assessment:
    if group.rolling and pool.assessment in (Assessment.PENDING, Assessment.COMPLETED):
        return Assessment.PROGRESSING
    if pool.assessment is not Assessment.COMPLETED or pool.updated >= pool.total:
        return pool.assessment
    if members < pool.total:
        return Assessment.PROGRESSING
    if group.faults_of(FaultKind.UNHEALTHY, FaultKind.COMPONENT, FaultKind.ETCD, FaultKind.MARKED):
        return Assessment.DEGRADED
    if group.faults_of(FaultKind.UNCONFIRMED) or (group.is_control_plane and group.frozen):
        return Assessment.UNKNOWN
    return Assessment.PROGRESSING if group.unavailable else Assessment.UNKNOWN


def _current_set(group_objects: GroupObjects) -> str | None:
    return next(
        (each.metadata.name for each in group_objects.sets if machine_sets.is_current(group_objects, each)), None
    )


def _node_phases(pool: Pool) -> set[tuple[str, Phase]]:
    return {(node.identity, node.phase) for node in pool.nodes}


def _last_sign_of_progress(group_objects: GroupObjects, members: list[GroupMember]) -> datetime | None:
    """Return when a rollout last moved, by its objects' timestamps. Used when there is no earlier snapshot."""
    status = group_objects.item.status
    started = status.condition_if("RollingOut", "True") or status.condition_if("MachinesSpecUpToDate", "False")
    times = [started.last_transition_time] if started else []
    for machine, member in zip(group_objects.machines, members, strict=False):
        times.append(machine.metadata.deletion_timestamp)
        if not member.outdated:
            joined = machine.status.condition_if("NodeHealthy", "True")
            times += [machine.metadata.creation_timestamp, joined.last_transition_time if joined else None]
    if any(times) and (released := status.condition_if("Paused", "False")):
        times.append(released.last_transition_time)
    return max(filter(None, times), default=None)
