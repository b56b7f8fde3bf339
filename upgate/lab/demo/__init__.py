"""The demo's clusters. Each module here has a `build(server: StandIn) -> list[Exhibit]`, and is listed in SCENARIOS."""

from collections.abc import Iterator
from importlib import import_module

from upgate.lab.demo.exhibit import Exhibit, Intent
from upgate.lab.standin import StandIn

__all__ = ["Exhibit", "Intent", "build"]

SCENARIOS = [
    "openshift",
    "stuck_drain",
    "clusterapi",
    "hypershift",
    "operators",
    "rollout",
]


def build(server: StandIn) -> Iterator[Exhibit]:
    for name in SCENARIOS:
        yield from import_module(f"{__name__}.{name}").build(server)
