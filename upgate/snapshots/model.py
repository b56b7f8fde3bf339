"""A cluster at one moment, in the same shape for every platform.

Snapshots hold times and never ages, so that an unchanged cluster gives an unchanged snapshot.
"""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct, field

from upgate.errors import UpgateError

FORMAT = 1


class Phase(StrEnum):
    PENDING = "pending"
    PAUSED = "paused"
    PROVISIONING = "provisioning"
    DRAINING = "draining"
    UPDATING = "updating"
    REBOOTING = "rebooting"
    DELETING = "deleting"
    UPDATED = "updated"

    @property
    def in_flight(self) -> bool:
        return self not in _AT_REST


_AT_REST = frozenset({Phase.PENDING, Phase.PAUSED, Phase.UPDATED})


class Assessment(StrEnum):
    COMPLETED = "completed"
    PROGRESSING = "progressing"
    SLOW = "slow"
    STALLED = "stalled"
    PENDING = "pending"
    OUTDATED = "outdated"
    EXCLUDED = "excluded"
    UNAVAILABLE = "unavailable"
    DEGRADED = "degraded"
    EMPTY = "empty"
    UNKNOWN = "unknown"


class Role(StrEnum):
    CONTROL_PLANE = "control_plane"
    WORKER = "worker"


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class PauseKind(StrEnum):
    SPEC_PAUSED = "spec.paused"
    ANNOTATION = "annotation"
    CLUSTER = "cluster"
    DEFERRED = "deferred"
    PAUSED_UNTIL = "pausedUntil"


class MissingEvidence(UpgateError):
    """Something that a gate needs is not in the snapshot. The gate's result is then `unknown`."""

    code = "missing_evidence"


class Unreadable(MissingEvidence):
    """Something could not be read. That does not mean it is gone: it may still exist, and be changing."""


class Pause(Struct, kw_only=True):
    kind: PauseKind
    object: str
    ours: bool = False
    by: str = ""
    since: datetime | None = None
    effect: str = ""
    """What the pause stops, and what it leaves running."""


class Trouble(Struct, frozen=True):
    """A node condition in its bad state."""

    condition: str
    message: str
    since: datetime | None = None


class Node(Struct, kw_only=True, gc=False):
    name: str
    phase: Phase
    assessment: Assessment
    version: str | None = None
    current_config: str | None = None
    desired_config: str | None = None
    message: str = ""
    since: datetime | None = None
    """When the node entered this phase, if that is known."""
    kubelet_version: str | None = None
    cordoned: bool = False
    troubles: tuple[Trouble, ...] = ()
    reported_current_config: str | None = None
    reported_desired_config: str | None = None
    """What the node's MachineConfigNode says, which can trail the node itself."""
    machine: str | None = None
    provider_id: str | None = None
    """The provider ID of the node's Machine. Its Node has the same."""
    uid: str | None = None
    """The UID of the node's Machine, where machines are replaced. Bare metal reuses node names."""

    @property
    def assessment_text(self) -> str:
        """The assessment for a person to read, to whom `excluded` does not say why."""
        if self.assessment is not Assessment.EXCLUDED:
            return self.assessment
        return "paused" if self.phase is Phase.PAUSED else "not managed"

    @property
    def identity(self) -> str:
        return self.uid or self.name


class Method(StrEnum):
    """How a pool's nodes get a new version."""

    IN_PLACE = "in_place"
    REPLACE = "replace"
    ON_DELETE = "on_delete"
    """A node is replaced only once someone deletes it."""
    PROVIDER = "provider"
    """A cloud provider does it, by settings that Upgate does not read."""


class Strategy(Struct, frozen=True):
    """How a pool rolls. Its limits are numbers of nodes, and are null where Upgate cannot know them."""

    method: Method
    max_surge: int | None = None
    max_unavailable: int | None = None

    @property
    def nodes_at_once(self) -> int:
        return max(1, (self.max_surge or 0) + (self.max_unavailable or 0))


class Pool(Struct, kw_only=True):
    name: str
    role: Role
    object: str = ""
    version: str | None = None
    assessment: Assessment
    updated: int = 0
    total: int = 0
    target_config: str | None = None
    max_unavailable: int | None = None
    """How many nodes may be down at once. Set only where cordoned and unready nodes count against that limit."""
    adds_nodes: bool = False
    """True if the pool surges as it rolls, or can scale up for pods that are evicted."""
    strategy: Strategy | None = None
    pauses: list[Pause] = []
    nodes: list[Node] = []
    repair_deferred: list[str] = []
    """The names of unhealthy nodes that nothing can replace until a step that rolls this pool starts or resumes."""

    @property
    def assessment_text(self) -> str:
        """The assessment for a person to read, to whom `excluded` does not say why."""
        if self.assessment is not Assessment.EXCLUDED:
            return self.assessment
        return "paused" if self.pauses else "not updating"

    @property
    def in_flight(self) -> list[Node]:
        return [node for node in self.nodes if node.phase.in_flight]


class Component(Struct, kw_only=True):
    """A part of the control plane, such as a ClusterOperator."""

    name: str
    version: str | None = None
    phase: Phase
    assessment: Assessment
    message: str = ""
    since: datetime | None = None


class ControlPlane(Struct, kw_only=True):
    version: str | None = None
    assessment: Assessment
    updated: int = 0
    total: int = 0
    message: str = ""
    started_at: datetime | None = None
    remaining_seconds: int | None = None
    """The estimated time left, negative once overdue. It changes with the clock, so history leaves it out."""
    components: list[Component] = []

    @property
    def moving(self) -> bool:
        return self.assessment in (Assessment.PROGRESSING, Assessment.SLOW, Assessment.STALLED)


class Finding(Struct, kw_only=True):
    id: str
    level: Level
    message: str
    objects: list[str] = []
    detail: str = ""
    """The cluster's own words, in full."""
    since: datetime | None = None


class Offer(Struct, kw_only=True):
    version: str
    risks: list[str] = []


class SecretKey(Struct, frozen=True):
    namespace: str
    name: str
    key: str


class Section(Struct, kw_only=True):
    """Facts that one platform or extension keeps for its own gates and steps. Not a public format."""

    key: ClassVar[str]
    drifts: ClassVar[bool] = False
    """True if the section holds samples, counters or the time of a read. It is then kept in `Snapshot.readings`."""


class Reused(Section):
    """Marks a snapshot that carries costly evidence over from an earlier read. No step starts on such a snapshot."""

    key: ClassVar[str] = "reused"
    drifts: ClassVar[bool] = True


S = TypeVar("S", bound=Section)


class Snapshot(Struct, kw_only=True):
    format: int = FORMAT
    name: str
    platform: str
    key: str = ""
    """The cluster's identifier within its connection. Empty for the API server's own cluster."""
    version: str | None = None
    target_version: str | None = None
    kubernetes_version: str | None = None
    managed_by: str | None = None
    """The cloud service that runs its control plane, where its objects show one: `eks`, `gke` or `aks`."""
    owner: str | None = None
    """The GitOps tool that sets its versions, if any."""
    guest_secret: SecretKey | None = None
    """Where its management cluster keeps a kubeconfig for it. Read only where an admin opts in."""
    unlinked: bool = False
    """True for a managed cluster whose own API server nobody has linked.

    Gates that need that server then warn. If it is linked and down, they are unknown.
    """
    self_managed: bool = False
    control_plane: ControlPlane = field(default_factory=lambda: ControlPlane(assessment=Assessment.UNKNOWN))
    pools: list[Pool] = []
    findings: list[Finding] = []
    offers: list[Offer] = []
    gaps: dict[str, str] = {}
    """What could not be read, and why."""
    facts: dict[str, Any] = {}
    readings: dict[str, Any] = {}
    """Facts that drift while the cluster stands still. History leaves them out."""

    @property
    def nodes(self) -> Iterator[Node]:
        return (node for pool in self.pools for node in pool.nodes)

    @property
    def provider_ids(self) -> set[str]:
        return {node.provider_id for node in self.nodes if node.provider_id}

    @property
    def workers(self) -> list[Pool]:
        return [pool for pool in self.pools if pool.role is Role.WORKER]

    @property
    def moving(self) -> bool:
        return self.control_plane.moving or any(node.phase.in_flight for node in self.nodes)

    def pool(self, name: str | None) -> Pool | None:
        return next((pool for pool in self.pools if pool.name == name), None)

    def require(self, *evidence: str) -> None:
        for name in evidence:
            if name in self.gaps:
                raise Unreadable(self.gaps[name])

    def keep(self, section: Section) -> None:
        kept = self.readings if section.drifts else self.facts
        kept[section.key] = msgspec.json.decode(msgspec.json.encode(section))

    def find(self, section: type[S]) -> S | None:
        kept = self.readings if section.drifts else self.facts
        return msgspec.convert(kept[section.key], section) if section.key in kept else None

    def section(self, section: type[S]) -> S:
        found = self.find(section)
        if found is None:
            self.require(section.key)
            raise MissingEvidence(f"The evidence on {section.key} has not been read yet.")
        return found


def encode(snapshot: Snapshot) -> bytes:
    return msgspec.json.encode(snapshot)


def decode(data: bytes | str) -> Snapshot:
    snapshot = msgspec.json.decode(data, type=Snapshot)
    if snapshot.format > FORMAT:
        raise UpgateError(f"This snapshot has format {snapshot.format}, from a newer Upgate. Run that release.")
    return snapshot
