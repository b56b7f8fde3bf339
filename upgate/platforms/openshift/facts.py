"""What OpenShift's gates and steps need beyond the shared shape of a snapshot."""

import re
from datetime import datetime
from typing import ClassVar

from msgspec import Struct

from upgate import versions
from upgate.kube.core import ConfigMap
from upgate.kube.objects import Condition, condition_status, find_condition, reference
from upgate.platforms.ocp.objects import ClusterVersion
from upgate.platforms.ocp.updates import Update, updates_in
from upgate.platforms.openshift.objects import MachineConfigPool
from upgate.snapshot import MissingEvidence, Section

CLUSTER_VERSION_OBJECT = "ClusterVersion/version"

_ADMIN_GATE = re.compile(r"ack-([4-5]\.[0-9]+)-[^-]")


class PoolFacts(Struct, kw_only=True):
    paused: bool
    acknowledged: bool
    """The controller has seen the pool's present spec."""
    target_version: str | None
    degraded: str | None
    reported: bool = True
    """Its status has conditions, so that the lack of a bad one means something."""


class Facts(Section):
    key: ClassVar[str] = "openshift"

    hosted: bool = False
    channel: str = ""
    channels: list[str] = []
    completed_version: str | None = None
    desired_version: str = ""
    """The newest version that the cluster has accepted."""
    finished: bool = False
    spec_version: str = ""
    spec_image: str = ""
    requested_version: str | None = None
    """Asked for, and not accepted. It starts by itself once the cluster has no objection."""
    acknowledged: bool = False
    conditions: list[Condition] = []
    overrides: list[str] = []
    updates: dict[str, Update] = {}
    missing_acks: dict[str, str] = {}
    silent_operators: list[str] = []
    """Those that do not say whether they are degraded."""
    pools: dict[str, PoolFacts] = {}
    mismatch_since: dict[str, datetime] = {}

    def condition(self, type_: str) -> Condition | None:
        return find_condition(self.conditions, type_)

    def status(self, type_: str) -> str | None:
        return condition_status(self.conditions, type_)

    def accepted(self, version: str | None) -> bool:
        return versions.at_least(self.desired_version, version)

    def is_minor_update(self, version: str | None) -> bool:
        return versions.parse(version).series > versions.parse(self.completed_version or self.desired_version).series

    def pool(self, name: str | None) -> PoolFacts:
        if name not in self.pools:
            raise MissingEvidence(f"The pool {name} is no longer in the cluster. Skip this step.")
        return self.pools[name]

    @property
    def refusal(self) -> Condition | None:
        accepted = self.condition("ReleaseAccepted")
        return accepted if self.requested_version and accepted and accepted.status == "False" else None


def version_facts(cluster: ClusterVersion) -> Facts:
    spec, status = cluster.spec, cluster.status
    updates = updates_in(status)
    asked = spec.desired_update
    requested = None
    if asked and asked.version:
        requested = asked.version if asked.version != status.desired.version else None
    elif asked and asked.image and asked.image != status.desired.image:
        requested = next((version for version, each in updates.items() if each.image == asked.image), asked.image)
    return Facts(
        channel=spec.channel,
        channels=status.desired.channels or [],
        completed_version=status.completed_version,
        desired_version=status.desired.version,
        finished=status.finished,
        spec_version=asked.version if asked else "",
        spec_image=asked.image if asked else "",
        requested_version=requested,
        acknowledged=status.observed_generation >= cluster.metadata.generation,
        conditions=status.conditions or [],
        overrides=[reference(each.kind, each.name, each.namespace) for each in spec.overrides or () if each.unmanaged],
        updates=updates,
    )


def pool_facts(pool: MachineConfigPool, target_version: str | None) -> PoolFacts:
    bad = [each for each in pool.status.conditions or () if each.type.endswith("Degraded") and each.status == "True"]
    return PoolFacts(
        paused=pool.spec.paused,
        acknowledged=pool.status.observed_generation >= pool.metadata.generation,
        target_version=target_version,
        degraded=max((each.message or each.reason or each.type for each in bad), key=len, default=None),
        reported=bool(pool.status.conditions),
    )


def missing_acks(gates: list[ConfigMap], acks: list[ConfigMap], completed: str | None) -> dict[str, str]:
    series = ".".join((completed or "").split(".")[:2])
    given = {key for each in acks for key, value in (each.data or {}).items() if value == "true"}
    return {
        key: explanation
        for each in gates
        for key, explanation in (each.data or {}).items()
        if (match := _ADMIN_GATE.match(key)) and match[1] == series and key not in given
    }
