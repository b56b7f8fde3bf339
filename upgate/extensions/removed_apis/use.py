from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from upgate import versions
from upgate.plan import Step, StepKind

Release = tuple[int, int]


class Precision(StrEnum):
    HOUR = "in the hour from"
    BY = "at or before"


class Use(Struct, frozen=True, kw_only=True):
    """One caller of one API."""

    api: str
    """As `resource.version.group`."""
    removed_in: str
    user: str = ""
    agent: str = ""
    last_seen: datetime
    precision: Precision

    @property
    def caller(self) -> str:
        return f"{self.user} ({self.agent})" if self.agent else self.user

    @property
    def release(self) -> Release:
        return versions.parse(self.removed_in).series


def kubernetes_release(version: str | None) -> Release | None:
    """OpenShift 4.16 is Kubernetes 1.29, each minor adds one, and 5.0 follows 4.22."""
    parsed = versions.try_parse(version)
    if parsed is None or parsed.major < 4:
        return parsed.series if parsed else None
    return 1, parsed.minor + 13 + 23 * (parsed.major - 4)


def crosses_a_release(step: Step) -> bool:
    if step.kind is not StepKind.CONTROL_PLANE or not (target := kubernetes_release(step.to_version)):
        return False
    start = kubernetes_release(step.from_version)
    return start is None or start < target
