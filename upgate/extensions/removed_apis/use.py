"""One client's use of an API that a Kubernetes release removes."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from upgate import versions
from upgate.platforms.ocp.releases import kubernetes_release
from upgate.plugins.plan import StepSpec
from upgate.plugins.step import StepContext, moves_control_plane

KubernetesRelease = tuple[int, int]


class Precision(StrEnum):
    """How exact `Use.last_seen` is. The values are stored, and precede the time in messages."""

    HOUR = "in the hour from"
    BY = "at or before"


class Use(Struct, frozen=True, kw_only=True):
    api: str
    """The API, written as `resource.version.group`."""
    removed_in: str
    user: str = ""
    agent: str = ""
    last_seen: datetime
    precision: Precision

    @property
    def caller(self) -> str:
        return f"{self.user} ({self.agent})" if self.agent else self.user

    @property
    def release(self) -> KubernetesRelease:
        return versions.parse(self.removed_in).series


def crosses_a_release(step: StepSpec) -> bool:
    if not moves_control_plane(step) or not (target := kubernetes_release(step.to_version)):
        return False
    start = kubernetes_release(step.from_version)
    return start is None or start < target


def minors_of(context: StepContext) -> tuple[int, int, int]:
    """Return the Kubernetes minors before and after a control-plane step, and at the end of its plan."""
    step = context.step
    last = max(_minor(each.to_version) for each in (step, *context.later_steps) if moves_control_plane(each))
    return _minor(step.from_version or context.snapshot.version), _minor(step.to_version), last


def _minor(version: str | None) -> int:
    return (kubernetes_release(version) or (1, 0))[1]
