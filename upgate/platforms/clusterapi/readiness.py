"""What a Machine's own conditions say of its readiness and of its remediation."""

import re
from datetime import timedelta

from upgate.kube.objects import Condition
from upgate.platforms.clusterapi.facts import Ailment
from upgate.platforms.clusterapi.objects import Machine

COMPONENTS = {
    "APIServerPodHealthy": Ailment.COMPONENT,
    "ControllerManagerPodHealthy": Ailment.COMPONENT,
    "SchedulerPodHealthy": Ailment.COMPONENT,
    "AgentHealthy": Ailment.COMPONENT,
    "EtcdPodHealthy": Ailment.ETCD,
    "EtcdMemberHealthy": Ailment.ETCD,
}
"""The conditions that a control plane's controller writes on its Machines, and that a pause therefore freezes."""

_JUDGED_APART = {
    *COMPONENTS,
    "Control plane components",
    "NodeKubeadmLabelsAndTaintsSet",
    "NodeHealthy",
    "HealthCheckSucceeded",
}
_CAUSE = re.compile(r"^\* ([^:\n]+):", re.MULTILINE)
_ONE_WRITE = timedelta(seconds=1)
_MIN_READY = "WaitingForMinReadySeconds"


def causes(summary: Condition) -> set[str]:
    """Return the conditions that a summary's message lists as its reasons."""
    return set(_CAUSE.findall(summary.message))


def never_available(machine: Machine) -> bool | None:
    """Tell whether `Available` has been False since a Machine's first status. None where its conditions cannot show."""
    available, first = machine.status.condition("Available"), machine.status.says("Deleting", "False")
    if not (available and available.last_transition_time and first and first.last_transition_time):
        return None
    return available.status != "True" and available.last_transition_time - first.last_transition_time <= _ONE_WRITE


def unready(machine: Machine) -> Condition | None:
    """Return the condition that keeps a Machine from being ready, apart from its Node's health and its components.

    `Ready` only sums up other conditions and can trail them, so the readiness gates are read too.
    """
    status = machine.status
    ready = status.fails("Ready")
    if ready and not (causes(ready) and causes(ready) <= _JUDGED_APART):
        return ready
    for gate in machine.spec.readiness_gates:
        if gate.condition_type not in _JUDGED_APART and (bad := gate.unmet(status)):
            return bad
    unavailable = status.fails("Available")
    return unavailable if unavailable and not ready and unavailable.reason != _MIN_READY else None


def unavailable(machine: Machine) -> str:
    """Say why Cluster API does not count a Machine as available, if it does not."""
    status = machine.status
    if ready := status.fails("Ready"):
        return ready.message.removeprefix("* ") or "It is not Ready"
    if status.fails("Available"):
        return "It has not yet been Ready for minReadySeconds"
    return ""


def awaits_remediation(machine: Machine) -> bool:
    """Tell whether a controller is to delete or reboot a Machine that a MachineHealthCheck has marked."""
    status = machine.status
    if machine.metadata.deletion_timestamp or not status.says("HealthCheckSucceeded", "False"):
        return False
    request = status.says("OwnerRemediated", "False") or status.says("ExternallyRemediated", "False")
    return request is not None and "CannotBeRemediated" not in request.reason
