"""One Cluster's objects during one tick, and what its controllers remember between ticks."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from itertools import count

from upgate.lab.api import Api
from upgate.lab.clusterapi.blueprint import Blueprint
from upgate.lab.clusterapi.dialect import CONTROL_PLANE, DEPLOYMENT_NAME, PAUSED, Dialect, dig, suffix
from upgate.lab.kinds import Object
from upgate.lab.objects import annotations_of, condition, labels_of, merged, name_of, with_conditions

ConditionUpdate = tuple[str, bool | None, str, str]
"""A condition's type, status, reason and message."""


class Fault(Enum):
    """A failure to inject into a Machine, a group's Machines, or all of a Cluster's."""

    NEVER_JOINS = auto()
    NODE_NOT_READY = auto()
    INFRASTRUCTURE_NOT_READY = auto()  # The Node joins and is healthy all the same.
    READINESS_GATE_FALSE = auto()
    DRAIN_BLOCKED = auto()
    ETCD_MEMBER_DOWN = auto()
    ETCD_UNREACHABLE = auto()  # All looks healthy, but no old control-plane Machine is ever removed.
    HOOK_BLOCKS = auto()  # The AfterClusterUpgrade hook of a topology does not end.
    PAUSES_PRUNED = auto()  # The GitOps owner removes annotations that Git does not have.


@dataclass
class ControllerMemory:
    """The state of one Cluster that lasts between ticks and is in no object."""

    faults: set[tuple[Fault, str]] = field(default_factory=set)
    creation_order: dict[str, int] = field(default_factory=dict)  # The order in which names were given.
    provider_revision: int = 0
    joined: list[tuple[str, str]] = field(default_factory=list)
    hosted: list[str] = field(default_factory=list)  # A hosted control plane's version now, and in the next ticks.
    plane_view: list[Object] | None = None  # The control plane's Machines as its controller last saw them.
    health_checked_at: datetime | None = None
    health_check_wait: int = 0  # Ticks until the MachineHealthChecks may be reconciled again.
    pool_nodes: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))

    def age_order(self, machine: Object) -> int:
        return self.creation_order.get(name_of(machine), len(self.creation_order))


@dataclass
class ReconcileContext:
    """One Cluster's objects during one tick. Each controller sees the writes of those that ran before it."""

    api: Api
    dialect: Dialect
    blueprint: Blueprint
    memory: ControllerMemory
    objects: dict[str, dict[str, Object]]
    now: datetime
    release: tuple[int, int]
    instant: bool = False
    installing: bool = False
    busy: bool = False
    """True if something can happen in the next tick even though no object has changed."""

    def all(self, kind: str) -> list[Object]:
        return [obj for _, obj in sorted(self.objects[kind].items())]

    @property
    def cluster(self) -> Object:
        return self.objects["Cluster"][self.blueprint.name]

    @property
    def plane(self) -> Object:
        return self.objects[self.dialect.plane(self.blueprint.provider).name][self.blueprint.plane_name]

    def machines(self, label: str, value: str = "") -> list[Object]:
        """Return the Machines that have this label, oldest first."""
        found = [machine for machine in self.all("Machine") if labels_of(machine).get(label) == value]
        return sorted(found, key=self.memory.age_order)

    def group_of(self, machine: Object) -> str:
        labels = labels_of(machine)
        return self.blueprint.plane_name if CONTROL_PLANE in labels else labels[DEPLOYMENT_NAME]

    def has_fault(self, fault: Fault, machine: Object | None = None) -> bool:
        subjects = ("", name_of(machine), self.group_of(machine)) if machine else ("",)
        return any((fault, subject) in self.memory.faults for subject in subjects)

    def paused(self, obj: Object) -> bool:
        return bool(self.cluster["spec"].get("paused")) or PAUSED in annotations_of(obj)

    def next_name(self, prefix: str) -> str:
        creation_order = self.memory.creation_order
        names = (
            f"{prefix}-{suffix(self.blueprint.namespace, prefix, len(creation_order), attempt)}" for attempt in count()
        )
        name = next(each for each in names if each not in creation_order)
        creation_order[name] = len(creation_order)
        return name

    def provider_id(self, name: str) -> str:
        return f"lab://{self.blueprint.namespace}/{self.blueprint.name}/{name}"

    def create(self, obj: Object) -> Object:
        return self._keep(self.api.create(obj))

    def patch(self, obj: Object, patch: Object, *, manager: str = "") -> Object:
        api = self.api.acting_as(manager) if manager else self.api
        return self._keep(api.merge_patch(api.kind_of(obj), name_of(obj), patch, self.blueprint.namespace))

    def patch_if_changed(self, obj: Object, patch: Object, *, manager: str = "") -> None:
        if merged(obj, patch) != obj:
            self.patch(obj, patch, manager=manager)

    def delete(self, machine: Object) -> None:
        kind = self.api.kind_of(machine)
        self.api.delete(kind, name_of(machine), self.blueprint.namespace)
        self._keep(self.api.get(kind, name_of(machine), self.blueprint.namespace))

    def report(self, obj: Object, *conditions: ConditionUpdate, old_style: bool = False, **fields: object) -> Object:
        """Update an object's status. Conditions go where its API version keeps the new kind."""
        obj = self.objects[obj["kind"]][name_of(obj)]
        updates = [
            condition(type_, status, reason, at=self.now) | {"message": text}
            for type_, status, reason, text in conditions
        ]
        status = {key: value for key, value in (obj.get("status", {}) | fields).items() if value is not None}
        if updates and (old_style or self.dialect.version == "v1beta2"):
            status["conditions"] = with_conditions(status.get("conditions"), *updates)
        elif updates:
            status["v1beta2"] = {"conditions": with_conditions(dig(status, "v1beta2", "conditions"), *updates)}
        return self._keep(self.api.set_status(obj, status))

    def acknowledges_pause(self, obj: Object) -> bool:
        """Return whether an object is paused, and if it is, write its Paused condition."""
        if paused := self.paused(obj):
            self.report(obj, ("Paused", True, "Paused", ""))
        return paused

    def _keep(self, obj: Object) -> Object:
        self.objects[obj["kind"]][name_of(obj)] = obj
        return obj


NOT_PAUSED: ConditionUpdate = ("Paused", False, "NotPaused", "")


def condition_of(obj: Object, type_: str) -> Object:
    conditions = dig(obj, "status", "v1beta2", "conditions") or dig(obj, "status", "conditions") or ()
    return next((each for each in conditions if each["type"] == type_), {})


def leaving(machine: Object) -> bool:
    return "deletionTimestamp" in machine["metadata"]


def condition_is_true(obj: Object, type_: str) -> bool:
    return condition_of(obj, type_).get("status") == "True"


def has_node(machine: Object) -> bool:
    return "nodeRef" in machine.get("status", {})


def node_name(machine: Object) -> str:
    return str(machine["status"]["nodeRef"]["name"]) if has_node(machine) else name_of(machine)


def healthy(machine: Object) -> bool:
    return condition_is_true(machine, "NodeHealthy") and not leaving(machine)


def available(machine: Object) -> bool:
    return condition_is_true(machine, "Available") and not leaving(machine)


def marked(machine: Object) -> bool:
    """True if a Machine's owner has been asked to remediate it, and has not deleted it yet."""
    return condition_of(machine, "OwnerRemediated").get("status") == "False" and not leaving(machine)
