from dataclasses import dataclass, field
from typing import Any

from upgate.lab.runner import Controller


@dataclass(frozen=True, kw_only=True)
class Intent:
    """What an SRE has already done in Upgate about one of an exhibit's clusters."""

    key: str = ""
    """Empty for the API server's own cluster, and `namespace/name` for one that it manages."""
    labels: dict[str, str] = field(default_factory=dict)
    guest_kubeconfig: str = ""
    plan: dict[str, Any] | None = None
    """A plan request, as the API takes it."""


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    """One connection. Its controllers tick once a second."""

    name: str
    kubeconfig: str
    controllers: list[Controller]
    intents: list[Intent] = field(default_factory=list)
    bundle: str = ""
    """CRDs, to check on this and the exhibits before it."""
    rollout: str = ""
    """A rollout file, to apply once this and the exhibits before it are connected."""
