"""What HyperShift's gates and steps need beyond the shared shape of a snapshot."""

from collections.abc import Iterator
from datetime import datetime
from typing import ClassVar

from msgspec import Struct

from upgate import versions
from upgate.kube.objects import Condition, condition_status, find_condition, reference
from upgate.platforms.hypershift.chains import Chain, Link, LinkState
from upgate.platforms.ocp.updates import Update
from upgate.snapshot import MissingEvidence, Section, Unreadable

UPDATING = ("UpdatingVersion", "UpdatingConfig", "UpdatingPlatformMachineTemplate")
POOL_VALIDITY = ("ValidReleaseImage", "ValidMachineConfig", "ValidTuningConfig")
POOL_HEALTH = ("Ready", "AllMachinesReady", "AllNodesHealthy")


class Releasable(Struct, kw_only=True):
    """What a HostedCluster and a NodePool share: a release image, and `pausedUntil`."""

    kind: str
    namespace: str
    name: str
    generation: int = 0
    conditions: list[Condition] = []
    image: str = ""
    asked_version: str | None = None
    """That of `image`, where it can be told."""
    paused_until: str | None = None
    paused: bool = False
    paused_by_us: bool = False
    covered_value: str | None = None
    """What `pausedUntil` said before Upgate set it."""
    covers_pause: bool = False
    """That value is someone's timed pause, which has not run out."""

    @property
    def object(self) -> str:
        return reference(self.kind, self.name, self.namespace)

    def condition(self, type_: str) -> Condition | None:
        return find_condition(self.conditions, type_)

    def status(self, type_: str) -> str | None:
        return condition_status(self.conditions, type_)

    def fresh(self, type_: str) -> Condition | None:
        """The condition, if it speaks of the present spec."""
        condition = self.condition(type_)
        return condition if condition and (condition.observed_generation or 0) >= self.generation else None

    @property
    def acknowledged(self) -> bool:
        """Its controller has seen its present spec. An error can keep that from reaching every condition."""
        seen = (each.observed_generation for each in self.conditions if each.observed_generation)
        return max(seen, default=self.generation) >= self.generation

    def having(self, status: str, *types: str) -> list[Condition]:
        return [each for each in self.conditions if each.type in types and each.status == status]

    @property
    def pause_acknowledged(self) -> bool:
        active = self.fresh("ReconciliationActive")
        return (
            self.paused and active is not None and (active.status, active.reason) == ("False", "ReconciliationPaused")
        )


class ClusterFacts(Releasable, kw_only=True):
    channel: str = ""
    completed_version: str | None = None
    desired_version: str = ""
    """The newest version that the guest's cluster-version operator has accepted."""
    finished: bool = False
    pinned_image: str = ""
    forced_image: str | None = None
    updates: dict[str, Update] = {}
    images: dict[str, str] = {}
    """Of the releases that it runs or has run."""

    def accepted(self, version: str | None) -> bool:
        return versions.at_least(self.desired_version, version)

    @property
    def requested_version(self) -> str | None:
        """Asked for, and not accepted. It starts by itself once nothing objects."""
        return self.asked_version if self.asked_version != self.desired_version else None

    @property
    def updating(self) -> bool:
        return not self.finished or (self.requested_version is not None and not self.refusal)

    @property
    def refusal(self) -> Condition | None:
        blocked = [each for each in self.having("False", "Progressing") if each.reason == "Blocked" and not self.paused]
        return next(iter(self.having("False", "ValidReleaseImage") + blocked), None)


class PoolFacts(Releasable, kw_only=True):
    in_place: bool = False
    on_delete: bool = False
    unmanaged: bool = False
    """Platform None: the pool reports versions, and touches no node."""
    version: str | None = None
    """As its status reports it."""
    total: int = 0
    ready: int = 0
    behind: int = 0
    """Nodes that do not yet run what the pool's own spec asks for."""
    rolling: bool = False
    """A rollout has reached its machines, and has not finished."""
    resizing: list[str] = []
    """MachineSets on their way to another size, which no pause on their MachineDeployment stops."""
    pause_reached: bool = False
    """Nothing stands between a pause and the machines, and it can be seen whether a rollout started first."""
    nodes_done_since: datetime | None = None
    """Set while its nodes are done and its status still says that it is updating."""
    sources: str = ""
    chains: list[Chain] = []

    @property
    def updating(self) -> bool:
        return bool(self.having("True", *UPDATING)) or (self.asked_version or self.version) != self.version

    @property
    def halted(self) -> Condition | None:
        """An error that ends each reconciliation early, before a change or a pause reaches the machines."""
        return next(iter(self.having("False", *POOL_VALIDITY)), None)

    @property
    def failure(self) -> Condition | None:
        return next((each for each in self.having("False", *UPDATING) if each.reason == "InplaceUpgradeFailed"), None)

    @property
    def pause_confirmed(self) -> bool:
        return self.pause_acknowledged and self.pause_reached

    @property
    def moving(self) -> bool:
        """Left alone, it would roll nodes. The in-place upgrader checks no pause."""
        if self.rolling:
            return self.in_place or not (self.paused and self.pause_reached)
        return self.updating and not self.paused and not self.halted

    @property
    def unsettled(self) -> str:
        """Why its status does not yet call it up to date and well."""
        if condition := self.halted or self.failure:
            return f"{condition.type}={condition.status}: {condition.message}"
        if not self.fresh("UpdatingVersion"):
            return "its controller has not seen its present spec"
        unwell = [] if self.unmanaged or not self.total else [t for t in POOL_HEALTH if self.status(t) != "True"]
        waiting = [each.type for each in self.having("True", *UPDATING)] + unwell
        return ", ".join(f"{type_}={self.status(type_) or 'Unknown'}" for type_ in waiting)

    @property
    def links(self) -> Iterator[tuple[Chain, Link]]:
        return ((chain, link) for chain in self.chains for link in chain.links)

    def links_in(self, *states: LinkState) -> list[Link]:
        return [link for _, link in self.links if link.state in states]


class Facts(Section):
    key: ClassVar[str] = "hypershift"

    cluster: ClusterFacts
    pools: dict[str, PoolFacts] = {}
    odd_pools: dict[str, str] = {}

    def pool(self, name: str | None) -> PoolFacts:
        if name in self.odd_pools:
            raise Unreadable(self.odd_pools[name])
        if name not in self.pools:
            raise MissingEvidence(f"The NodePool {name} is no longer in the cluster. Skip this step.")
        return self.pools[name]
