"""What the controllers of one hosted cluster share during a tick."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from upgate.lab.api import Api
from upgate.lab.hypershift import names
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import condition
from upgate.lab.openshift.releases import Release, UpdateGraph


@dataclass
class Faults:
    """The faults that a test can switch on or off between ticks."""

    degraded: bool = False  # The HostedCluster has Degraded=True.
    not_upgradeable: bool = False
    progressing_never_clears: bool = False  # As where the spec names a tag, and the status a digest.
    stale_status: set[str] = field(default_factory=set)  # Pools that keep saying that they are updating.
    stalled_nodes: set[str] = field(default_factory=set)  # In place: their upgrade pod is gone, and not replaced.
    degraded_nodes: set[str] = field(default_factory=set)  # In place: their update fails.
    unready_machines: set[str] = field(default_factory=set)  # Ready=False, although their nodes are healthy.
    halted_pools: dict[str, str] = field(default_factory=dict)  # The condition that is False, or "" for a silent error.


@dataclass(frozen=True)
class ReconcileContext:
    """One hosted cluster's API servers and settings, and the time of the tick."""

    management: Api
    guest: Api
    namespace: str
    name: str
    graph: UpdateGraph
    faults: Faults
    control_plane_fix: bool
    guest_fix: bool
    now: datetime

    @property
    def home(self) -> str:
        """The control plane's namespace."""
        return f"{self.namespace}-{self.name.replace('.', '-')}"

    def release_of(self, image: str) -> Release | None:
        """Return the release with this image's digest or tag, or None for an image that cannot be pulled."""
        tag = re.search(r":(4\.\d+\.\d+)(-\w+)?$", image)
        for release in self.graph.releases:
            if image.endswith(release.image().partition("@")[2]) or (tag and tag[1] == str(release)):
                return release
        return None

    def paused(self, obj: Object) -> bool:
        value: str = obj["spec"].get("pausedUntil", "false")
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        has_zone = value.endswith("Z") or value[-6:-5] in ("+", "-")  # Go's parser takes no `+0000`.
        return has_zone and "T" in value and datetime.fromisoformat(value) > self.now

    def condition_of(
        self, obj: Object, type: str, status: bool | None, reason: str = "AsExpected", message: str = ""
    ) -> Object:
        """Build a condition for `obj`, at its present generation."""
        extra = {"message": message, "observedGeneration": obj["metadata"]["generation"]}
        return condition(type, status, reason, at=self.now) | extra

    def reconciliation(self, obj: Object) -> Object:
        """Build the ReconciliationActive condition for `obj`."""
        if self.paused(obj):
            return self.condition_of(
                obj, "ReconciliationActive", False, "ReconciliationPaused", "Reconciliation is paused"
            )
        return self.condition_of(obj, "ReconciliationActive", True, "ReconciliationActive")

    def nodes(self, pool: str) -> list[Object]:
        return self.guest.list(NODE, labels=f"{names.POOL}={pool}")
