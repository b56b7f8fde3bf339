"""HyperShift's kinds, and the fields of each that Upgate uses."""

import re
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec import field

from upgate.errors import BadInput
from upgate.kube.kinds import Kind
from upgate.kube.objects import Condition, ManagedMetadata, Metadata, Model, Named, Object, condition_status
from upgate.platforms.ocp.objects import CONFIG, ClusterVersionStatus, HistoryEntry, Release

T = TypeVar("T")

GROUP = "hypershift.openshift.io"
POOL_LABEL = f"{GROUP}/nodePool"
MIRROR_LABEL = f"{GROUP}/mirrored-config"
KUBELET_LABEL = f"{GROUP}/kubeletconfig-config"
GENERATED_LABEL = f"{GROUP}/nto-generated-machine-config"
FORCE_UPGRADE = f"{GROUP}/force-upgrade-to"
SKIP_VALIDATION = f"{GROUP}/skip-release-image-validation"
OPERATOR_IMAGE = f"{GROUP}/control-plane-operator-image"
CURRENT_CONFIG = f"{GROUP}/nodePoolCurrentConfigVersion"
TARGET_CONFIG = f"{GROUP}/nodePoolTargetConfigVersion"
GUEST_NAMESPACE = "openshift-config-managed"

STARTED_BY = "upgate.io/step"
"""The annotation with the id of the last step that set an object's release or lifted its pause."""
RELEASE_BEFORE = "upgate.io/release-before"
"""The annotation with the release to put back if a request is refused, as `VERSION=IMAGE`."""

CLUSTER_API = "cluster.x-k8s.io"
CLUSTER_API_PAUSED = f"{CLUSTER_API}/paused"
DEPLOYMENT_LABEL = f"{CLUSTER_API}/deployment-name"
NO_NEW_MACHINES = f"{CLUSTER_API}/disable-machine-create"

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]\d\d:\d\d)")


class RawObject(Model):
    """An object whose spec and status are decoded later, so that a malformed one does not fail its whole list."""

    metadata: ManagedMetadata
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}

    def decode(self, model: type[T]) -> T:
        try:
            return msgspec.convert({"metadata": self.metadata, "spec": self.spec, "status": self.status}, model)
        except msgspec.ValidationError as error:
            raise BadInput(f"{model.__name__} {self.metadata.name} is malformed: {error}.") from None


class Capabilities(Model):
    disabled: list[str] = []


class Proxy(Model):
    https_proxy: str = ""
    no_proxy: str = ""


class Configuration(Model):
    proxy: Proxy = field(default_factory=Proxy)
    image: dict[str, Any] = {}


class Network(Model):
    cidr: str = ""


class ApiServerNetworking(Model):
    advertise_address: str = ""


class Networking(Model):
    network_type: str = ""
    service_network: list[Network] = []
    cluster_network: list[Network] = []
    api_server: ApiServerNetworking = field(default_factory=ApiServerNetworking)


class Aws(Model):
    endpoint_access: str = "Public"


class Azure(Model):
    topology: str = "Public"


class ClusterPlatform(Model):
    aws: Aws = field(default_factory=Aws)
    azure: Azure = field(default_factory=Azure)


class AutoNode(Model):
    provisioner_config: Named = field(default_factory=Named)


class HostedClusterSpec(Model):
    release: Release = field(default_factory=Release)
    control_plane_release: Release | None = None
    cluster_id: str = field(default="", name="clusterID")
    channel: str = ""
    paused_until: str | None = None
    capabilities: Capabilities = field(default_factory=Capabilities)
    platform: ClusterPlatform = field(default_factory=ClusterPlatform)
    networking: Networking = field(default_factory=Networking)
    configuration: Configuration = field(default_factory=Configuration)
    auto_node: AutoNode = field(default_factory=AutoNode)
    pull_secret: Named = field(default_factory=Named)
    ssh_key: Named = field(default_factory=Named)
    additional_trust_bundle: Named = field(default_factory=Named)
    image_content_sources: list[dict[str, Any]] = []


class ControlPlaneVersion(Model):
    desired: Release = field(default_factory=Release)
    history: list[HistoryEntry] | None = None


class HostedClusterStatus(Model):
    version: ClusterVersionStatus = field(default_factory=ClusterVersionStatus)
    control_plane_version: ControlPlaneVersion | None = None
    kubeconfig: Named | None = None
    conditions: list[Condition] = []


class HostedCluster(Object):
    metadata: ManagedMetadata
    spec: HostedClusterSpec
    status: HostedClusterStatus


class HostedControlPlaneSpec(Model):
    release_image: str = ""


class HostedControlPlane(Object):
    spec: HostedControlPlaneSpec = field(default_factory=HostedControlPlaneSpec)


class ConditionsStatus(Model):
    conditions: list[Condition] | None = None


class ObjectWithConditions(Object):
    status: ConditionsStatus = field(default_factory=ConditionsStatus)


class InPlace(Model):
    max_unavailable: int | str | None = None


class RollingUpdate(Model):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


class Replace(Model):
    strategy: str = ""
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)


class Management(Model):
    upgrade_type: str = "Replace"
    in_place: InPlace = field(default_factory=InPlace)
    replace: Replace = field(default_factory=Replace)

    @property
    def surges(self) -> bool:
        """True if a rollout adds a Machine before it deletes one, as it does by default."""
        rolling = self.upgrade_type != "InPlace" and self.replace.strategy != "OnDelete"
        return rolling and self.replace.rolling_update.max_surge not in (0, "0", "0%")


class AutoScaling(Model):
    max: int = 0


class NodePoolSpec(Model):
    release: Release = field(default_factory=Release)
    replicas: int | None = None
    paused_until: str | None = None
    config: list[Named] = []
    auto_scaling: AutoScaling = field(default_factory=AutoScaling)
    management: Management = field(default_factory=Management)
    tuning_config: list[Named] = []
    platform: dict[str, Any] = {}


class NodeVersion(Model):
    ocp_version: str = ""
    kubelet_version: str = ""
    ready_node_count: int = 0


class NodesInfo(Model):
    node_versions: list[NodeVersion] = []


class NodePoolStatus(Model):
    version: str = ""
    replicas: int = 0
    nodes_info: NodesInfo = field(default_factory=NodesInfo)
    conditions: list[Condition] = []


class NodePool(Object):
    metadata: ManagedMetadata
    spec: NodePoolSpec
    status: NodePoolStatus


class Bootstrap(Model):
    data_secret_name: str = ""
    """The name changes with the configuration, so a Machine with another one than its template is outdated."""


class MachineSpec(Model):
    version: str = ""
    """An OpenShift version here, and not one of Kubernetes."""
    bootstrap: Bootstrap = field(default_factory=Bootstrap)


class ProvisionedMachineSpec(MachineSpec):
    provider_id: str = field(default="", name="providerID")


class MachineStatus(Model):
    phase: str = ""
    node_ref: Named | None = None
    failure_message: str = ""
    conditions: list[Condition] = []


class MachineMetadata(Metadata):
    owner_references: list[Named] = []


class Machine(Object):
    metadata: MachineMetadata
    spec: ProvisionedMachineSpec = field(default_factory=ProvisionedMachineSpec)
    status: MachineStatus = field(default_factory=MachineStatus)


class MachineTemplateSpec(MachineSpec):
    infrastructure_ref: Named = field(default_factory=Named)
    """The platform's template, which changes with the instance type and the like."""

    def makes(self, machine: Machine) -> bool:
        """True if the Machine has this version and configuration. A Machine does not name its platform's template."""
        return (machine.spec.version, machine.spec.bootstrap) == (self.version, self.bootstrap)


class MachineTemplate(Model):
    spec: MachineTemplateSpec = field(default_factory=MachineTemplateSpec)


class MachineGroupSpec(Model):
    replicas: int = 0
    template: MachineTemplate = field(default_factory=MachineTemplate)


class MachineGroupStatus(ConditionsStatus):
    v1beta2: ConditionsStatus = field(default_factory=ConditionsStatus)


class MachineGroup(Object):
    """The MachineDeployment of a Replace pool, or a MachineSet. An InPlace pool has one, under its own name."""

    spec: MachineGroupSpec = field(default_factory=MachineGroupSpec)
    status: MachineGroupStatus = field(default_factory=MachineGroupStatus)

    @property
    def paused(self) -> bool:
        """True if it has the pause annotation, and Cluster API does not report Paused=False."""
        conditions = self.status.v1beta2.conditions or self.status.conditions
        return CLUSTER_API_PAUSED in self.metadata.annotations and condition_status(conditions, "Paused") != "False"


class ConfigMetadata(Metadata):
    finalizers: list[str] = []


class ConfigMap(Object):
    metadata: ConfigMetadata
    data: dict[str, str] = {}
    immutable: bool = False


def control_plane_namespace(namespace: str, cluster: str) -> str:
    return f"{namespace}-{cluster.replace('.', '-')}"


def paused_at(value: str | None, now: datetime) -> bool:
    """True if this `pausedUntil` pauses now."""
    return value in ("true", "True") or ((until := pause_end(value)) is not None and until > now)


def pause_end(value: str | None) -> datetime | None:
    """Return the time in a `pausedUntil`. The API admits other forms than RFC 3339, which the controllers ignore."""
    try:
        return datetime.fromisoformat(value) if value and _RFC_3339.fullmatch(value) else None
    except ValueError:
        return None


_MACHINE_VERSIONS = ("v1beta2", "v1beta1")

HOSTED_CLUSTERS = Kind(GROUP, "HostedCluster", "hostedclusters", RawObject, ("v1beta1",))
NODE_POOLS = Kind(GROUP, "NodePool", "nodepools", RawObject, ("v1beta1",))
CONTROL_PLANES = Kind(GROUP, "HostedControlPlane", "hostedcontrolplanes", HostedControlPlane, ("v1beta1",))
CLUSTER_OPERATORS = Kind(CONFIG, "ClusterOperator", "clusteroperators", ObjectWithConditions)
MACHINE_DEPLOYMENTS = Kind(CLUSTER_API, "MachineDeployment", "machinedeployments", MachineGroup, _MACHINE_VERSIONS)
MACHINE_SETS = Kind(CLUSTER_API, "MachineSet", "machinesets", MachineGroup, _MACHINE_VERSIONS)
MACHINES = Kind(CLUSTER_API, "Machine", "machines", Machine, _MACHINE_VERSIONS)
CONFIGS = Kind("", "ConfigMap", "configmaps", ConfigMap)
SUPPORTED_VERSIONS = CONFIGS.where(labels={f"{GROUP}/supported-versions": "true"})
MIRRORS = CONFIGS.where(labels={MIRROR_LABEL: "true"})
GENERATED = CONFIGS.where(labels={GENERATED_LABEL: "true", KUBELET_LABEL: "true"})
GUEST_MIRRORS = CONFIGS.where(namespace=GUEST_NAMESPACE, labels={KUBELET_LABEL: "true"})
