"""Each NodeHealthCheck applied to the Nodes. Its own counts are no use: they read zero while it is paused."""

from datetime import datetime
from typing import ClassVar

from msgspec import Struct

from upgate.errors import BadInput
from upgate.extensions.node_health_check.objects import CHECKS, NodeHealthCheck, healthy_needed, parse_duration
from upgate.kube.core import NodeObject
from upgate.kube.objects import condition_status, reference
from upgate.platforms.ocp.objects import MACHINE_CONFIG
from upgate.snapshot import Section, Snapshot

ENTRY_PREFIX = "upgate.io/step-"


class Suspect(Struct, kw_only=True):
    """A node that matches one of the unhealthy conditions, perhaps not yet for long enough."""

    name: str
    condition: str
    since: datetime | None
    unhealthy_at: datetime | None
    updating: bool

    def unhealthy(self, now: datetime) -> bool:
        return self.unhealthy_at is None or now > self.unhealthy_at


class Check(Struct, kw_only=True):
    name: str
    phase: str
    reason: str = ""
    storm: bool = False
    pause_requests: list[str] = []
    problem: str = ""
    pools: list[str] | None = None
    """Those with a node that it selects. None where its selector is invalid."""
    selected: int = 0
    needed: int = 0
    suspects: list[Suspect] = []
    remediating: list[str] = []
    changing_config: list[str] = []
    """Selected nodes whose `currentConfig` is not their `desiredConfig`."""
    postponed: str = ""
    """Why its operator holds back all remediation, which its phase never shows."""

    @property
    def object(self) -> str:
        return reference(CHECKS.kind, self.name)

    @property
    def others(self) -> list[str]:
        return [entry for entry in self.pause_requests if not entry.startswith(ENTRY_PREFIX)]

    def covers(self, pools: list[str]) -> bool:
        return bool(set(pools) & set(self.pools or ()))


class Facts(Section):
    key: ClassVar[str] = "node-health-check"

    checks: list[Check] = []
    outdated: bool = False
    """From an earlier look. Kept while the cluster cannot be read, so that no entry of ours is forgotten."""


def apply(item: NodeHealthCheck, nodes: list[NodeObject], snapshot: Snapshot) -> Check:
    spec, status = item.spec, item.status
    check = Check(
        name=item.name,
        phase=status.phase,
        reason=status.reason,
        storm=condition_status(status.conditions, "StormActive") == "True",
        pause_requests=spec.pause_requests,
        remediating=sorted(node.name for node in status.unhealthy_nodes if node.remediations),
    )
    try:
        for requirement in spec.selector.match_expressions or ():
            requirement.matches({})  # Raises if it is invalid, whichever nodes there are.
        selected = {node.name: node for node in nodes if spec.selector.matches(node.metadata.labels)}
        check.selected = len(selected)
        check.pools = [pool.name for pool in snapshot.pools if any(node.name in selected for node in pool.nodes)]
        check.changing_config = sorted(name for name, node in selected.items() if _changes_config(node))
        updating = {node.name for node in snapshot.nodes if node.phase.in_flight} | set(check.changing_config)
        check.suspects = _suspects(item, list(selected.values()), updating)
        check.needed = healthy_needed(spec, len(selected))
    except BadInput as error:
        check.problem = error.message
    return check


def _changes_config(node: NodeObject) -> bool:
    notes = node.metadata.annotations
    return notes.get(f"{MACHINE_CONFIG}/desiredConfig", "") not in ("", notes.get(f"{MACHINE_CONFIG}/currentConfig"))


def _suspects(item: NodeHealthCheck, nodes: list[NodeObject], updating: set[str]) -> list[Suspect]:
    rules = [(each.type, each.status, parse_duration(each.duration)) for each in item.spec.unhealthy_conditions]
    suspects = []
    for node in sorted(nodes, key=lambda each: each.name):
        matches = [
            Suspect(
                name=node.name,
                condition=f"{type_}={status}",
                since=each.last_transition_time,
                unhealthy_at=each.last_transition_time + duration if each.last_transition_time else None,
                updating=node.name in updating,
            )
            for type_, status, duration in rules
            for each in node.status.conditions
            if (each.type, each.status) == (type_, status)
        ]
        if matches:
            suspects.append(min(matches, key=lambda each: each.unhealthy_at.timestamp() if each.unhealthy_at else 0))
    return suspects
