"""The NodeHealthCheck operator, simulated. It records remediations in its status, and reboots nothing."""

import math
import re
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from upgate.lab import selectors
from upgate.lab.api import Api
from upgate.lab.crds import crds_for
from upgate.lab.kinds import NODE, Kind, Object
from upgate.lab.nodes import ROLE
from upgate.lab.objects import Clock, is_true, labels_of, name_of, timestamp, utc_now
from upgate.lab.openshift.names import CLUSTER_VERSION, annotation

CHECK = Kind("remediation.medik8s.io/v1alpha1", "NodeHealthCheck", "nodehealthchecks")
_REMEDIATION = {"apiVersion": "self-node-remediation.medik8s.io/v1alpha1", "namespace": "openshift-operators"}


@dataclass(eq=False)
class SimulatedNodeHealthCheck:
    """One NodeHealthCheck and its operator, which postpones remediation while it detects an OpenShift upgrade."""

    api: Api = field(repr=False)
    _: KW_ONLY
    name: str = "workers"
    spec: Object = field(default_factory=dict)  # Overrides the default spec, which selects all workers.
    detects_config_changes: bool = True  # As the operator does from version 0.10.
    crds: Path | None = None
    clock: Clock = utc_now
    remediated: list[str] = field(default_factory=list, init=False)  # Every node that it has ever acted on.

    def install(self) -> Self:
        self.api.install_crds(crds_for([CHECK], self.crds))
        spec = {
            "selector": {"matchExpressions": [{"key": f"{ROLE}worker", "operator": "Exists"}]},
            "unhealthyConditions": [{"type": "Ready", "status": s, "duration": "300s"} for s in ("False", "Unknown")],
            "remediationTemplate": _REMEDIATION | {"kind": "SelfNodeRemediationTemplate", "name": "reboot"},
            **({} if "maxUnhealthy" in self.spec else {"minHealthy": "51%"}),
        }
        self.api.create(CHECK.new(self.name, spec=spec | self.spec))
        self.tick()
        return self

    def tick(self) -> None:
        check, now = self.api.get(CHECK, self.name), self.clock()
        spec, running = check["spec"], check.get("status", {}).get("unhealthyNodes", [])
        nodes = [node for node in self.api.list(NODE) if selectors.selects(spec["selector"], labels_of(node))]
        due = {name_of(node): moment for node in nodes if (moment := unhealthy_at(spec["unhealthyConditions"], node))}
        unhealthy = [node for node in nodes if due.get(name_of(node), now) < now]
        counts = {"observedNodes": 0, "healthyNodes": 0}
        if not spec.get("pauseRequests") and not self._upgrading(unhealthy):
            counts = {"observedNodes": len(nodes), "healthyNodes": len(nodes) - len(due)}
            running = [entry for entry in running if entry["name"] in due]
            if counts["healthyNodes"] >= _needed(spec, len(nodes)):
                for name in sorted(set(map(name_of, unhealthy)) - {entry["name"] for entry in running}):
                    resource = _REMEDIATION | {"kind": "SelfNodeRemediation", "name": name}
                    running.append({"name": name, "remediations": [{"resource": resource, "started": timestamp(now)}]})
                    self.remediated.append(name)
        phase = "Remediating" if running else "Enabled"
        if spec.get("pauseRequests"):
            phase = "Paused"
        self.api.set_status(check, counts | {"phase": phase, "unhealthyNodes": running})

    def _upgrading(self, unhealthy: list[Object]) -> bool:
        version = self.api.find(CLUSTER_VERSION, "version")
        changing = any(
            annotation(node, "desiredConfig") not in ("", annotation(node, "currentConfig")) for node in unhealthy
        )
        return version is not None and (is_true(version, "Progressing") or (changing and self.detects_config_changes))

    def pause_requests(self) -> list[str]:
        return list(self.api.get(CHECK, self.name)["spec"].get("pauseRequests", []))

    def set_pause_requests(self, *entries: str) -> None:
        self.api.acting_as("oc").merge_patch(CHECK, self.name, {"spec": {"pauseRequests": list(entries)}})


def unhealthy_at(rules: list[Object], node: Object) -> datetime | None:
    """Return when the node becomes unhealthy under these rules, or None if it matches none."""
    moments = (
        datetime.fromisoformat(condition["lastTransitionTime"]) + _duration(rule["duration"])
        for rule in rules
        for condition in node["status"]["conditions"]
        if (condition["type"], condition["status"]) == (rule["type"], rule["status"])
    )
    return min(moments, default=None)


def _duration(text: str) -> timedelta:
    units = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    return timedelta(seconds=sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+)(ms|h|m|s)", text)))


def _needed(spec: Object, selected: int) -> int:
    value = spec.get("minHealthy", spec.get("maxUnhealthy"))
    number = value if isinstance(value, int) else math.ceil(int(str(value).rstrip("%")) * selected / 100)
    return number if "minHealthy" in spec else selected - number
