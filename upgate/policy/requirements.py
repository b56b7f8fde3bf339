"""Keeps a narrower policy from relaxing what a wider one requires.

Policies are plain mappings here. A required gate also protects the settings by which it judges.
"""

from collections.abc import Callable, Iterator
from typing import Any

CHECK_GATE_PREFIX = "check-"
REQUIRED = "required"

_Path = tuple[str, ...]
_Combine = Callable[[Any, Any], Any]
"""Takes the wider policy's value and the narrower one's, and returns the stricter."""


def _either(wider: list[str], narrower: list[str]) -> list[str]:
    return list(dict.fromkeys([*wider, *narrower]))


def _both(wider: list[str], narrower: list[str]) -> list[str]:
    return [each for each in wider if each in narrower]


def _fixed(wider: Any, _narrower: Any) -> Any:
    """Keep the wider value even if it is unset: another `prometheus` could be quiet, and a `watchdog` is ignored."""
    return wider


_ONLY_GROW: tuple[_Path, ...] = (("approval", "groups"), ("required_steps", "before"), ("required_steps", "after"))

_READ_BY = {
    "alerts": ("prometheus",),
    "fresh-evidence": ("max_evidence_age_seconds",),
    "machine-health-check": ("remediation",),
    "machines": ("step_deadline_minutes",),
    "node-health-check": ("remediation",),
    "nodes": ("step_deadline_minutes",),
    **dict.fromkeys(("local-volumes", "room-for-pods", "stuck-pods"), ("drains",)),
    "soak": ("soak_minutes",),
}
"""The settings that a gate reads, beside a section that has its own name."""

_STRICTER: dict[str, _Combine] = {
    **dict.fromkeys(("block", "block_severities"), _either),
    **dict.fromkeys(("ignore", "ignore_budgets", "ignore_namespaces", "ignore_users"), _both),
    **dict.fromkeys(("block_within_hours", "soak_minutes"), max),
    **dict.fromkeys(("error_after_minutes", "pause_limit_minutes", "reboot_minutes"), min),
    **dict.fromkeys(("max_evidence_age_seconds", "step_deadline_minutes"), min),
    "prometheus": _fixed,
    "honor_silences": min,
    "addons": _fixed,
}
"""How a narrower policy may tighten a protected setting. It cannot change one that is not listed."""


def upheld(wider: dict[str, Any], narrower: dict[str, Any]) -> dict[str, Any]:
    """Return `narrower` with all that `wider` requires put back. Both state every setting."""
    result = {name: dict(value) if isinstance(value, dict) else value for name, value in narrower.items()}
    for (*section, name), combine in _protected(wider):
        old, new = (policy[section[0]] if section else policy for policy in (wider, result))
        new[name] = combine(old[name], new[name])
    return result


def _protected(policy: dict[str, Any]) -> Iterator[tuple[_Path, _Combine]]:
    yield from ((path, _either) for path in _ONLY_GROW)
    yield from ((("hooks", name), _fixed) for name in policy["hooks"])
    for gate in (name for name, rule in policy["gates"].items() if rule == REQUIRED):
        yield ("gates", gate), _fixed
        if gate == "alerts" and policy["alerts"]["honor_silences"]:  # Another server could call any alert silenced.
            yield ("alertmanager",), _fixed
        check = gate.removeprefix(CHECK_GATE_PREFIX)
        paths = _definition(check, policy) if gate.startswith(CHECK_GATE_PREFIX) else _settings(gate, policy)
        yield from ((path, _fixed if path[0] == "checks" else _STRICTER.get(path[-1], _fixed)) for path in paths)


def _definition(check: str, policy: dict[str, Any]) -> Iterator[_Path]:
    if check in policy["checks"]:
        yield "checks", check
        if policy["checks"][check]["type"] == "promql":
            yield ("prometheus",)


def _settings(gate: str, policy: dict[str, Any]) -> Iterator[_Path]:
    for name in {gate.replace("-", "_"), *_READ_BY.get(gate, ())} & policy.keys():
        is_section = isinstance(policy[name], dict) and _STRICTER.get(name) is not _fixed
        yield from [(name, each) for each in policy[name]] if is_section else [(name,)]
