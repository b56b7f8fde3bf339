"""Models of Cluster API's objects. Each reads both v1beta1 and v1beta2, as providers mix the two shapes."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec import field

from upgate.kube.core import NodeInfo
from upgate.kube.kinds import Kind
from upgate.kube.objects import Condition, ManagedMetadata, Metadata, Model, Object

M = TypeVar("M", bound=Model)

API_GROUP = "cluster.x-k8s.io"
CONTROL_PLANE_GROUP = f"controlplane.{API_GROUP}"
BOOTSTRAP_GROUP = f"bootstrap.{API_GROUP}"
INFRASTRUCTURE_GROUP = f"infrastructure.{API_GROUP}"

CLUSTER_LABEL = f"{API_GROUP}/cluster-name"
CONTROL_PLANE_LABEL = f"{API_GROUP}/control-plane"
DEPLOYMENT_LABEL = f"{API_GROUP}/deployment-name"
SET_LABEL = f"{API_GROUP}/set-name"
POOL_LABEL = f"{API_GROUP}/pool-name"
ENTRY_LABELS = {
    "machineDeployments": f"topology.{API_GROUP}/deployment-name",
    "machinePools": f"topology.{API_GROUP}/pool-name",
}

PAUSED = f"{API_GROUP}/paused"
NO_NEW_MACHINES = f"{API_GROUP}/disable-machine-create"
REVISION = "machinedeployment.clusters.x-k8s.io/revision"
PENDING_HOOKS = f"runtime.{API_GROUP}/pending-hooks"
DEFER = f"topology.{API_GROUP}/defer-upgrade"
HOLD_SEQUENCE = f"topology.{API_GROUP}/hold-upgrade-sequence"
APPROVED = "upgate.io/approved-version"
"""Upgate's record of the last approved version. It shows whether an approval started a rollout."""

KUBEADM = "KubeadmControlPlane"
RKE2 = "RKE2ControlPlane"
WITH_MACHINES = (KUBEADM, RKE2, "CK8sControlPlane")
HOSTED = ("AWSManagedControlPlane", "GCPManagedControlPlane", "KamajiControlPlane")
CLOUD_SERVICES = {
    "AWSManagedControlPlane": "eks",
    "AzureASOManagedControlPlane": "aks",
    "AzureManagedControlPlane": "aks",
    "GCPManagedControlPlane": "gke",
}


class Ref(Model):
    api_group: str = ""
    api_version: str = ""
    kind: str = ""
    name: str = ""
    namespace: str = ""

    @property
    def group(self) -> str:
        return self.api_group or self.api_version.rpartition("/")[0]


class ChildMetadata(Metadata):
    owner_references: list[Ref] = []


class ParentMetadata(ManagedMetadata):
    owner_references: list[Ref] = []


def parent(metadata: ChildMetadata | ParentMetadata, kind: str, label: str) -> str:
    """Return the name of an object's owner of this kind. The label is only a fallback: it hashes a long name."""
    return next((ref.name for ref in metadata.owner_references if ref.kind == kind), metadata.labels.get(label, ""))


def fingerprint(value: Any, salt: str) -> str:
    """Return a short digest of a value, so that a change can be seen without storing what may be a secret."""
    return hashlib.sha256(msgspec.json.encode([salt, value], order="sorted")).hexdigest()[:12]


class Conditions(Model):
    conditions: list[Condition] = []


class Deprecated(Model):
    v1beta1: Conditions = field(default_factory=Conditions)


class ResourceStatus(Conditions):
    """A status whose conditions can be in any of the three places where Cluster API has kept them."""

    v1beta2: Conditions = field(default_factory=Conditions)
    deprecated: Deprecated = field(default_factory=Deprecated)
    observed_generation: int | None = None

    def condition(self, *types: str) -> Condition | None:
        """Return the first of these condition types that is reported, in the newest style that has it."""
        return next((each for type_ in types for _, each in self.all_conditions() if each.type == type_), None)

    def condition_if(self, type_: str, status: str) -> Condition | None:
        found = self.condition(type_)
        return found if found and found.status == status else None

    def not_true(self, type_: str) -> Condition | None:
        return self.condition_if(type_, "False") or self.condition_if(type_, "Unknown")

    def all_conditions(self) -> Iterator[tuple[str, Condition]]:
        for path, holder in (("/v1beta2", self.v1beta2), ("", self), ("/deprecated/v1beta1", self.deprecated.v1beta1)):
            for index, condition in enumerate(holder.conditions):
                yield f"/status{path}/conditions/{index}", condition


class Bootstrap(Model):
    config_ref: Ref = field(default_factory=Ref)


class ConditionGate(Model):
    """A condition that a Machine's readiness, or a Cluster's availability, depends on."""

    condition_type: str = ""
    polarity: str = ""

    def unmet(self, status: ResourceStatus) -> Condition | None:
        return status.condition_if(self.condition_type, "True" if self.polarity == "Negative" else "False")


class MachineSpec(Model):
    cluster_name: str = ""
    version: str = ""
    failure_domain: str = ""
    provider_id: str = field(default="", name="providerID")
    bootstrap: Bootstrap = field(default_factory=Bootstrap)
    infrastructure_ref: Ref = field(default_factory=Ref)
    readiness_gates: list[ConditionGate] = []

    @property
    def rollout_fields(self) -> tuple[str, ...]:
        """The fields that cause a rollout when they change in a template."""
        return self.version, self.failure_domain, self.bootstrap.config_ref.name, self.infrastructure_ref.name


class Deletion(Model):
    node_drain_start_time: datetime | None = None


class MachineStatus(ResourceStatus):
    phase: str = ""
    node_ref: Ref = field(default_factory=Ref)
    node_info: NodeInfo = field(default_factory=NodeInfo)
    deletion: Deletion = field(default_factory=Deletion)
    failure_message: str = ""


class Machine(Model):
    metadata: ChildMetadata
    spec: MachineSpec = field(default_factory=MachineSpec)
    status: MachineStatus = field(default_factory=MachineStatus)


class MachineTemplate(Model):
    spec: MachineSpec = field(default_factory=MachineSpec)


class RollingUpdate(Model):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


class Strategy(Model):
    type: str = ""
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)


class RolloutSpec(Model):
    strategy: Strategy = field(default_factory=Strategy)


class GroupSpec(Model):
    cluster_name: str = ""
    replicas: int | None = None
    paused: bool = False
    version: str = ""
    template: MachineTemplate = field(default_factory=MachineTemplate)
    strategy: Strategy = field(default_factory=Strategy)
    rollout: RolloutSpec = field(default_factory=RolloutSpec)
    rollout_strategy: Strategy = field(default_factory=Strategy)

    @property
    def on_delete(self) -> bool:
        return "OnDelete" in (self.strategy.type, self.rollout.strategy.type)

    @property
    def surges(self) -> bool:
        """True if a rollout adds a Machine before it deletes one, as it does by default."""
        return not self.on_delete and self.rolling_update.max_surge not in (0, "0", "0%")

    @property
    def rolling_update(self) -> RollingUpdate:
        """Its limits on surge and unavailable Machines, from wherever its kind and API version keep them."""
        places = self.rollout.strategy, self.strategy, self.rollout_strategy
        return next((each.rolling_update for each in places if each.rolling_update != RollingUpdate()), RollingUpdate())


class VersionCount(Model):
    version: str = ""


class GroupStatus(ResourceStatus):
    version: str = ""
    versions: list[VersionCount] = []
    ready: bool | None = None
    replicas: int | None = None
    updated_replicas: int | None = None
    up_to_date_replicas: int | None = None
    node_refs: list[Ref] = []


class GroupResource(Model):
    """A MachineDeployment, a MachinePool or a control plane."""

    metadata: ParentMetadata
    spec: GroupSpec = field(default_factory=GroupSpec)
    status: GroupStatus = field(default_factory=GroupStatus)

    @property
    def adds_nodes(self) -> bool:
        """True if it surges as it rolls, or the autoscaler may enlarge it."""
        most = self.metadata.annotations.get(f"{API_GROUP}/cluster-api-autoscaler-node-group-max-size", "")
        return self.spec.surges or (most.isdecimal() and int(most) > (self.spec.replicas or 0))


class MachineSet(Model):
    metadata: ChildMetadata
    spec: GroupSpec = field(default_factory=GroupSpec)
    status: ResourceStatus = field(default_factory=ResourceStatus)


class ControlPlaneObject(Model):
    """Any provider's control plane. It is decoded loosely, so that one odd object cannot fail a whole list."""

    metadata: ParentMetadata
    spec: Any = None
    status: Any = None

    def as_group(self) -> GroupResource:
        """Return the fields that Cluster API's provider contract defines, leaving out any of the wrong type."""
        return GroupResource(
            self.metadata, _decode_valid_fields(self.spec, GroupSpec), _decode_valid_fields(self.status, GroupStatus)
        )


def _decode_valid_fields(fields: Any, model: type[M]) -> M:
    fitting = {}
    for key, value in fields.items() if isinstance(fields, dict) else ():
        with suppress(msgspec.ValidationError):
            msgspec.convert({key: value}, model)
            fitting[key] = value
    return msgspec.convert(fitting, model)


class Variable(Model):
    name: str = ""
    value: Any = None


class TopologyEntry(Model):
    name: str = ""
    variables: Any = None
    metadata: dict[str, dict[str, str]] = {}


class Topology(Model):
    version: str = ""
    class_name: str = field(default="", name="class")
    class_namespace: str = ""
    class_ref: Ref = field(default_factory=Ref)
    variables: list[Variable] = []
    control_plane: TopologyEntry = field(default_factory=TopologyEntry)
    workers: dict[str, list[TopologyEntry]] = {}

    def cluster_class(self, default_namespace: str) -> tuple[str, str]:
        """Return the namespace and the name of its ClusterClass."""
        namespace = self.class_ref.namespace or self.class_namespace or default_namespace
        return namespace, self.class_ref.name or self.class_name


class ClusterSpec(Model):
    availability_gates: list[ConditionGate] = []
    paused: bool = False
    control_plane_ref: Ref = field(default_factory=Ref)
    topology: Topology | None = None


class Cluster(Model):
    metadata: ParentMetadata
    spec: ClusterSpec = field(default_factory=ClusterSpec)
    status: ResourceStatus = field(default_factory=ResourceStatus)


class ExternalUpgrade(Model):
    generate_upgrade_plan_extension: str = ""


class ClassUpgrade(Model):
    external: ExternalUpgrade = field(default_factory=ExternalUpgrade)


class ClassSpec(Model):
    kubernetes_versions: list[str] = []
    upgrade: ClassUpgrade = field(default_factory=ClassUpgrade)


class ClusterClass(Object):
    spec: ClassSpec = field(default_factory=ClassSpec)


class HealthCheckStatus(ResourceStatus):
    expected_machines: int = 0
    current_healthy: int = 0
    targets: list[str] = []


class HealthCheckSpec(Model):
    cluster_name: str = ""


class HealthCheck(Model):
    metadata: ChildMetadata
    spec: HealthCheckSpec = field(default_factory=HealthCheckSpec)
    status: HealthCheckStatus = field(default_factory=HealthCheckStatus)


class LooseObject(Object):
    """An object whose spec differs between providers and API versions, and is read by JSON pointers."""

    spec: Any = None


_VERSIONS = ("v1beta2", "v1beta1")
CLUSTERS = Kind(API_GROUP, "Cluster", "clusters", Cluster, _VERSIONS)
CLASSES = Kind(API_GROUP, "ClusterClass", "clusterclasses", ClusterClass, _VERSIONS)
DEPLOYMENTS = Kind(API_GROUP, "MachineDeployment", "machinedeployments", GroupResource, _VERSIONS)
POOLS = Kind(API_GROUP, "MachinePool", "machinepools", GroupResource, _VERSIONS)
SETS = Kind(API_GROUP, "MachineSet", "machinesets", MachineSet, _VERSIONS)
MACHINES = Kind(API_GROUP, "Machine", "machines", Machine, _VERSIONS)
HEALTH_CHECKS = Kind(API_GROUP, "MachineHealthCheck", "machinehealthchecks", HealthCheck, _VERSIONS)
BOOTSTRAP_TEMPLATES = (
    Kind(BOOTSTRAP_GROUP, "KubeadmConfigTemplate", "kubeadmconfigtemplates", LooseObject, _VERSIONS),
    Kind(BOOTSTRAP_GROUP, "RKE2ConfigTemplate", "rke2configtemplates", LooseObject, (*_VERSIONS, "v1alpha1")),
)
