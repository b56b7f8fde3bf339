"""What a Cluster, its control plane and its MachineHealthChecks say of their own health."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from upgate.kube.objects import Condition, reference
from upgate.kube.writes import resolve
from upgate.platforms.clusterapi.facts import HealthCheckFacts, Report
from upgate.platforms.clusterapi.inventory import Family
from upgate.platforms.clusterapi.lineup import Lineup
from upgate.platforms.clusterapi.objects import HEALTH_CHECKS, KUBEADM, MACHINES, HealthCheck, Machine
from upgate.snapshot import Snapshot
from upgate.words import one_line

STATUS_LAG = timedelta(minutes=1)
"""How long a summary may trail its Machines. A MachineHealthCheck is reconciled at most every 15 seconds."""

_BULLET = re.compile(r"^\* (.*)", re.MULTILINE)
_BLAME = re.compile(r"Machines? ([a-z0-9.-]+(?:, [a-z0-9.-]+)*):")
_MEMBER_ALONE = re.compile(r"Etcd member (\S+) does not have a corresponding Machine")
_NO_QUORUM = re.compile(r"\* (\d+) of (\d+) etcd members (?:is|are) healthy,[^\n]*")


def cluster_faults(family: Family) -> Iterator[Report]:
    name, status = str(family.target), family.cluster.status
    if family.cluster.metadata.deletion_timestamp:
        yield Report(name, False, "The Cluster is being deleted")
    if probe := status.says("RemoteConnectionProbe", "False"):
        yield _report(name, probe)
    if (topology := status.says("TopologyReconciled", "False")) and topology.reason.endswith("ReconcileFailed"):
        yield _report(name, topology)


def components(family: Family, plane: Lineup, now: datetime) -> list[Report]:
    """Empty where the provider says nothing that we know."""
    if family.control_plane is None:
        return []
    name, status = str(family.control_plane[0]), plane.item.status
    conditions = (status.condition("Available", "Ready"), status.condition("ControlPlaneComponentsHealthy"))
    reports = [_summary(name, condition, plane, now) for condition in conditions if condition]
    if not reports and status.ready is not None:
        return [Report(name, status.ready, f"status.ready is {str(status.ready).lower()}")]
    return reports


def etcd(family: Family, plane: Lineup, now: datetime) -> Report | None:
    """None where etcd is not the control plane's to report on."""
    if family.control_plane is None:
        return None
    target, item = family.control_plane
    if condition := plane.item.status.condition("EtcdClusterHealthy", "EtcdClusterHealthyCondition"):
        return _summary(str(target), condition, plane, now)
    stacked = target.kind == KUBEADM and not resolve(item.spec, "/kubeadmConfigSpec/clusterConfiguration/etcd/external")
    return Report(str(target), None, "EtcdClusterHealthy is not reported", given=False) if stacked else None


def health_checks(family: Family, snapshot: Snapshot, now: datetime) -> Iterator[HealthCheckFacts]:
    for check in family.of(HEALTH_CHECKS):
        name, status = reference(HEALTH_CHECKS.kind, check.metadata.name, check.metadata.namespace), check.status
        refusal = status.says("RemediationAllowed", "False")
        why = _report(name, refusal).message if refusal else ""
        seen, generation = status.observed_generation, check.metadata.generation
        reported = bool(status.expected_machines or any(status.located())) if seen is None else seen >= generation
        lagging = _lagging(check, family, snapshot, now) if status.current_healthy < status.expected_machines else 0
        yield HealthCheckFacts(
            name, status.expected_machines, status.current_healthy, why, reported, status.targets, lagging
        )


def _lagging(check: HealthCheck, family: Family, snapshot: Snapshot, now: datetime) -> int | None:
    """Count the Machines that a check takes for unhealthy only because they come or go, or it has yet to look again."""
    if not check.status.targets or MACHINES.title in snapshot.gaps:
        return None
    machines = {machine.metadata.name: machine for machine in family.of(MACHINES)}
    moving = {node.machine for node in snapshot.nodes if node.phase.in_flight}
    return sum(
        name not in machines or name in moving or _newly_healthy(machines[name], now) for name in check.status.targets
    )


def _newly_healthy(machine: Machine, now: datetime) -> bool:
    healthy, checked = machine.status.says("NodeHealthy", "True"), machine.status.condition("HealthCheckSucceeded")
    if healthy is None or checked is None:
        return healthy is not None
    return checked.status == "True" and (_recent(healthy, now) or _recent(checked, now))


def _report(name: str, condition: Condition) -> Report:
    healthy = {"True": True, "False": False}.get(condition.status)
    detail = "" if healthy else one_line(condition.message.removeprefix("* ") or condition.reason, 400).rstrip(".")
    message = f"{condition.type} is {condition.status}" + (f": {detail}" if detail else "")
    return Report(name, healthy, message, steady=condition.type == "Available")


def _summary(name: str, condition: Condition, plane: Lineup, now: datetime) -> Report:
    """Read a condition that sums up a control plane's Machines, and that is written after their own."""
    report = _report(name, condition)
    if report.healthy or not plane.machines:
        return report
    new = [each for each in plane.machines if _recent(each.status.says("Ready", "True"), now)]
    if no_quorum := _NO_QUORUM.fullmatch(condition.message):
        healthy, members = map(int, no_quorum.groups())
        return replace(report, healthy_members=healthy, lagging=bool(new) and healthy + len(new) >= members)

    bullets = _BULLET.findall(condition.message)
    blamed = [name for line in bullets if (match := _BLAME.match(line)) for name in match[1].split(", ")]
    members_alone = [match[1] for line in bullets if (match := _MEMBER_ALONE.match(line))]
    if not bullets or not all(_BLAME.match(line) or _MEMBER_ALONE.match(line) for line in bullets):
        return report
    established = {each.metadata.name for each in plane.machines if each not in new}
    lagging = established.isdisjoint(blamed) and {each.status.node_ref.name for each in new}.issuperset(members_alone)
    return replace(report, machines=[] if members_alone else blamed, lagging=lagging)


def _recent(condition: Condition | None, now: datetime) -> bool:
    changed = condition.last_transition_time if condition else None
    return changed is not None and now - changed < STATUS_LAG
