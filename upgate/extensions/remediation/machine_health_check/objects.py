"""The kinds of OpenShift's Machine API. Cluster API has kinds of the same names, in another group."""

from msgspec import field

from upgate.extensions.remediation.checks import ConditionRule
from upgate.extensions.remediation.durations import parse_duration
from upgate.kube.kinds import Kind
from upgate.kube.objects import Model, Named, Object
from upgate.kube.selectors import Selector

GROUP = "machine.openshift.io"
PAUSED = "cluster.x-k8s.io/paused"
ROLE = f"{GROUP}/cluster-api-machine-role"


class UnhealthyCondition(Model):
    type: str = ""
    status: str = ""
    timeout: str | float = "0"

    @property
    def rule(self) -> ConditionRule:
        return ConditionRule(self.type, self.status, parse_duration(self.timeout))


class CheckSpec(Model):
    selector: Selector = field(default_factory=Selector)
    unhealthy_conditions: list[UnhealthyCondition] = []


class CheckStatus(Model):
    expected_machines: int | None = None


class MachineHealthCheck(Object):
    spec: CheckSpec = field(default_factory=CheckSpec)
    status: CheckStatus = field(default_factory=CheckStatus)

    @property
    def handles_termination(self) -> bool:
        """True if the check only removes spot instances that the cloud is reclaiming. No reboot triggers it."""
        return {each.type for each in self.spec.unhealthy_conditions} == {"Terminating"}


class MachineStatus(Model):
    phase: str = ""
    node_ref: Named | None = None


class Machine(Object):
    status: MachineStatus = field(default_factory=MachineStatus)

    @property
    def node(self) -> str:
        return self.status.node_ref.name if self.status.node_ref else ""


CHECKS = Kind(GROUP, "MachineHealthCheck", "machinehealthchecks", MachineHealthCheck, ("v1beta1",))
MACHINES = Kind(GROUP, "Machine", "machines", Machine, ("v1beta1",))
