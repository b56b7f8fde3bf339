"""HyperShift's kinds, and the fields of each that we use."""

from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec import field

from upgate.errors import BadInput
from upgate.kube.kinds import Kind
from upgate.kube.objects import Condition, ManagedMetadata, Metadata, Model, Named, Object
from upgate.platforms.ocp.objects import ClusterVersionStatus, HistoryEntry, Release

T = TypeVar("T")

GROUP = "hypershift.openshift.io"
POOL_LABEL = f"{GROUP}/nodePool"
MIRROR_LABEL = f"{GROUP}/mirrored-config"
KUBELET_LABEL = f"{GROUP}/kubeletconfig-config"
GENERATED_LABEL = f"{GROUP}/nto-generated-machine-config"
FORCE_UPGRADE = f"{GROUP}/force-upgrade-to"
CURRENT_CONFIG = f"{GROUP}/nodePoolCurrentConfigVersion"
TARGET_CONFIG = f"{GROUP}/nodePoolTargetConfigVersion"
GUEST_NAMESPACE = "openshift-config-managed"

CLUSTER_API = "cluster.x-k8s.io"
CLUSTER_API_PAUSED = f"{CLUSTER_API}/paused"
DEPLOYMENT_LABEL = f"{CLUSTER_API}/deployment-name"
NO_NEW_MACHINES = f"{CLUSTER_API}/disable-machine-create"


class Envelope(Model):
    """An object that is decoded only when opened, so that an odd one cannot spoil the list that it came in."""

    metadata: ManagedMetadata
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}

    def open(self, model: type[T]) -> T:
        try:
            return msgspec.convert({"metadata": self.metadata, "spec": self.spec, "status": self.status}, model)
        except msgspec.ValidationError as error:
            raise BadInput(f"{model.__name__} {self.metadata.name} is malformed: {error}.") from None


class Capabilities(Model):
    disabled: list[str] = []


class HostedClusterSpec(Model):
    release: Release = field(default_factory=Release)
    control_plane_release: Release | None = None
    cluster_id: str = field(default="", name="clusterID")
    channel: str = ""
    paused_until: str | None = None
    capabilities: Capabilities = field(default_factory=Capabilities)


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


class InPlace(Model):
    max_unavailable: int | str | None = None


class Replace(Model):
    strategy: str = ""


class Management(Model):
    upgrade_type: str = "Replace"
    in_place: InPlace = field(default_factory=InPlace)
    replace: Replace = field(default_factory=Replace)


class Typed(Model):
    type: str = ""


class NodePoolSpec(Model):
    release: Release = field(default_factory=Release)
    replicas: int | None = None
    paused_until: str | None = None
    config: list[Named] = []
    management: Management = field(default_factory=Management)
    platform: Typed = field(default_factory=Typed)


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
    """It changes with the configuration, and so tells an outdated Machine from its template."""


class MachineSpec(Model):
    version: str = ""
    """An OpenShift version here, and not one of Kubernetes."""
    bootstrap: Bootstrap = field(default_factory=Bootstrap)


class MachineStatus(Model):
    phase: str = ""
    node_ref: Named | None = None
    failure_message: str = ""
    conditions: list[Condition] = []


class Machine(Object):
    spec: MachineSpec = field(default_factory=MachineSpec)
    status: MachineStatus = field(default_factory=MachineStatus)


class MachineTemplate(Model):
    spec: MachineSpec = field(default_factory=MachineSpec)


class MachineGroupSpec(Model):
    replicas: int = 0
    template: MachineTemplate = field(default_factory=MachineTemplate)


class MachineGroup(Object):
    """The MachineDeployment of a Replace pool, or a MachineSet. An InPlace pool has one, under its own name."""

    spec: MachineGroupSpec = field(default_factory=MachineGroupSpec)


class ConfigMetadata(Metadata):
    finalizers: list[str] = []


class Config(Object):
    metadata: ConfigMetadata
    data: dict[str, str] = {}
    immutable: bool = False


def control_plane_namespace(namespace: str, cluster: str) -> str:
    return f"{namespace}-{cluster.replace('.', '-')}"


def paused_at(value: str | None, now: datetime) -> bool:
    """Whether this `pausedUntil` pauses. The API admits a time with no zone, which the controllers ignore."""
    return value in ("true", "True") or ((until := pause_end(value)) is not None and until > now)


def pause_end(value: str | None) -> datetime | None:
    try:
        moment = datetime.fromisoformat(value or "")
    except ValueError:
        return None
    return moment if moment.tzinfo else None


_MACHINE_VERSIONS = ("v1beta2", "v1beta1")

HOSTED_CLUSTERS = Kind(GROUP, "HostedCluster", "hostedclusters", Envelope, ("v1beta1",))
NODE_POOLS = Kind(GROUP, "NodePool", "nodepools", Envelope, ("v1beta1",))
MACHINE_DEPLOYMENTS = Kind(CLUSTER_API, "MachineDeployment", "machinedeployments", MachineGroup, _MACHINE_VERSIONS)
MACHINE_SETS = Kind(CLUSTER_API, "MachineSet", "machinesets", MachineGroup, _MACHINE_VERSIONS)
MACHINES = Kind(CLUSTER_API, "Machine", "machines", Machine, _MACHINE_VERSIONS)
CONFIGS = Kind("", "ConfigMap", "configmaps", Config)
MIRRORS = CONFIGS.where(labels={MIRROR_LABEL: "true"})
GENERATED = CONFIGS.where(labels={GENERATED_LABEL: "true", KUBELET_LABEL: "true"})
GUEST_MIRRORS = CONFIGS.where(namespace=GUEST_NAMESPACE, labels={KUBELET_LABEL: "true"})
