"""The NodeHealthCheck kind, and how its operator reads durations and thresholds."""

import math
import re
from datetime import timedelta

from msgspec import field

from upgate.errors import BadInput
from upgate.kube.kinds import Kind
from upgate.kube.objects import Condition, Model, Object
from upgate.kube.selectors import Selector
from upgate.words import one_line

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"([0-9]+(?:\.[0-9]+)?)({'|'.join(_SECONDS)})"
_LONGEST_SECONDS = 2**63 / 1e9


class UnhealthyCondition(Model):
    type: str = ""
    status: str = ""
    duration: str | float = ""


def _default_conditions() -> list[UnhealthyCondition]:
    return [UnhealthyCondition(type="Ready", status=status, duration="300s") for status in ("False", "Unknown")]


class Spec(Model):
    selector: Selector = field(default_factory=Selector)
    unhealthy_conditions: list[UnhealthyCondition] = field(default_factory=_default_conditions)
    min_healthy: int | str | None = None
    max_unhealthy: int | str | None = None
    pause_requests: list[str] = []


class Remediation(Model):
    started: str = ""


class UnhealthyNode(Model):
    name: str = ""
    remediations: list[Remediation] = []


class Status(Model):
    phase: str = ""
    reason: str = ""
    unhealthy_nodes: list[UnhealthyNode] = []
    conditions: list[Condition] = []


class NodeHealthCheck(Object):
    spec: Spec = field(default_factory=Spec)
    status: Status = field(default_factory=Status)


def parse_duration(value: str | float) -> timedelta:
    """Go's syntax, such as `1h30m`."""
    text = str(value)
    if text == "0" or (len(text) < 100 and re.fullmatch(f"(?:{_PART})+", text)):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
        if seconds < _LONGEST_SECONDS:
            return timedelta(seconds=seconds)
    raise BadInput(f"{one_line(text, 40)!r} is not a duration. Write it like 300s or 1h30m.")


def healthy_needed(spec: Spec, selected: int) -> int:
    """How many nodes must be healthy for any to be remediated. Negative where `maxUnhealthy` exceeds them all."""
    if spec.max_unhealthy is None:
        return _scaled("minHealthy", "51%" if spec.min_healthy is None else spec.min_healthy, selected)
    if spec.min_healthy is not None:
        raise BadInput("It sets both minHealthy and maxUnhealthy. Remove one.")
    return selected - _scaled("maxUnhealthy", spec.max_unhealthy, selected)


def _scaled(name: str, value: int | str, total: int) -> int:
    if isinstance(value, int) and value >= 0:
        return value
    if match := re.fullmatch(r"([0-9]{1,3})%", str(value)):
        return math.ceil(int(match[1]) * total / 100)
    raise BadInput(f"{name} is {one_line(str(value), 40)!r}. Give a percentage, or a number without quotes.")


CHECKS = Kind("remediation.medik8s.io", "NodeHealthCheck", "nodehealthchecks", NodeHealthCheck, ("v1alpha1",))
