"""What a Cluster, its control plane and its MachineHealthChecks say of their own health."""

from collections.abc import Iterator

from upgate.kube.objects import Condition, reference
from upgate.kube.writes import resolve
from upgate.platforms.clusterapi.facts import HealthCheckFacts, Report
from upgate.platforms.clusterapi.inventory import Family
from upgate.platforms.clusterapi.objects import HEALTH_CHECKS, KUBEADM, GroupStatus
from upgate.words import one_line


def cluster_faults(family: Family) -> Iterator[Report]:
    name, status = str(family.target), family.cluster.status
    if family.cluster.metadata.deletion_timestamp:
        yield Report(name, False, "The Cluster is being deleted")
    if probe := status.says("RemoteConnectionProbe", "False"):
        yield _report(name, probe)
    if (topology := status.says("TopologyReconciled", "False")) and topology.reason.endswith("ReconcileFailed"):
        yield _report(name, topology)


def components(family: Family, status: GroupStatus) -> list[Report]:
    """Empty where the provider says nothing that we know."""
    if family.control_plane is None:
        return []
    name = str(family.control_plane[0])
    conditions = (status.condition("Available", "Ready"), status.condition("ControlPlaneComponentsHealthy"))
    reports = [_report(name, condition) for condition in conditions if condition]
    if not reports and status.ready is not None:
        return [Report(name, status.ready, f"status.ready is {str(status.ready).lower()}")]
    return reports


def etcd(family: Family, status: GroupStatus) -> Report | None:
    """None where etcd is not the control plane's to report on."""
    if family.control_plane is None:
        return None
    target, item = family.control_plane
    if condition := status.condition("EtcdClusterHealthy", "EtcdClusterHealthyCondition"):
        return _report(str(target), condition)
    stacked = target.kind == KUBEADM and not resolve(item.spec, "/kubeadmConfigSpec/clusterConfiguration/etcd/external")
    return Report(str(target), None, "EtcdClusterHealthy is not reported", given=False) if stacked else None


def health_checks(family: Family) -> Iterator[HealthCheckFacts]:
    for check in family.of(HEALTH_CHECKS):
        name, status = reference(HEALTH_CHECKS.kind, check.metadata.name, check.metadata.namespace), check.status
        refusal = status.says("RemediationAllowed", "False")
        why = _report(name, refusal).message if refusal else ""
        seen, generation = status.observed_generation, check.metadata.generation
        reported = bool(status.expected_machines or any(status.located())) if seen is None else seen >= generation
        yield HealthCheckFacts(name, status.expected_machines, status.current_healthy, why, reported)


def _report(name: str, condition: Condition) -> Report:
    healthy = {"True": True, "False": False}.get(condition.status)
    detail = "" if healthy else one_line(condition.message.removeprefix("* ") or condition.reason, 400).rstrip(".")
    message = f"{condition.type} is {condition.status}" + (f": {detail}" if detail else "")
    return Report(name, healthy, message, steady=condition.type == "Available")
