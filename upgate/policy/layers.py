"""Reads a policy's text, and combines the layers that cover one cluster."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from upgate.documents import parse_documents
from upgate.documents.settings import Settings, convert
from upgate.errors import BadInput
from upgate.policy.requirements import upheld
from upgate.policy.rules import Policy
from upgate.policy.silences import check_silences

MAX_CHECKS = 20
MAX_REQUIRED_STEPS = 10
MAX_HOOKS = 20

Layer = dict[str, Any]
"""The settings that one policy states. All else comes from the layers below it, and at last from the defaults."""

# A token must never follow a URL from another layer.
_REPLACED_WHOLE = {"alertmanager", "prometheus"}
_COMBINED = "The combined policy"


def read_layer(text: bytes | str, source: str = "The policy") -> Layer:
    """Parse and validate one policy's YAML or JSON, and return only the settings that it states."""
    documents = parse_documents(text, source, numbers_as_text=True)
    if len(documents) > 1:
        raise BadInput(f"{source} holds {len(documents)} YAML documents. Give one.", code="bad_policy")
    layer: Layer = documents[0] if documents else {}
    check_silences(layer.get("silences") if isinstance(layer, dict) else None, source)
    rules = parse(layer, source)
    if len(rules.checks) > MAX_CHECKS:
        raise BadInput(
            f"{source} is wrong at `checks`: give at most {MAX_CHECKS}, since every poll runs them all.",
            code="bad_policy",
        )
    if len(rules.hooks) > MAX_HOOKS:
        raise BadInput(f"{source} is wrong at `hooks`: give at most {MAX_HOOKS}.", code="bad_policy")
    titles = rules.required_steps.titles
    if len(set(titles)) < len(titles) or len(titles) > MAX_REQUIRED_STEPS:
        problem = f"give at most {MAX_REQUIRED_STEPS} steps, each with a title of its own."
        raise BadInput(f"{source} is wrong at `required_steps`: {problem}", code="bad_policy")
    typed: Layer = _stated(layer, msgspec.to_builtins(rules))
    return typed


def _stated(given: Any, typed: Any) -> Any:
    if isinstance(given, dict) and isinstance(typed, dict):
        return {key: _stated(value, typed[key]) for key, value in given.items()}
    return int(typed) if isinstance(typed, float) and typed.is_integer() and abs(typed) < 2**53 else typed


def parse(layer: Any, source: str = "The policy") -> Policy:
    if not isinstance(layer, dict):
        raise BadInput(f"{source} must be a mapping of settings, such as `soak_minutes: 30`.", code="bad_policy")
    return convert(layer, Policy, source, "bad_policy")


def merge(layers: Iterable[Mapping[str, Any]]) -> Policy:
    """Combine policies. A later layer wins, unless it would relax what an earlier one requires."""
    policy = Policy()
    for layer in layers:
        policy = _narrowed(policy, layer)
    return policy


def overruled(layers: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the settings in which a later layer does not get what it states, because of an earlier requirement."""
    policy, names = Policy(), set()
    for layer in layers:
        asked, policy = _overlaid(policy, layer), _narrowed(policy, layer)
        names |= differences(asked, policy)
    return sorted(names)


def differences(one: Policy, other: Policy) -> set[str]:
    """Return the names of the settings that differ, such as `approval.second_person`."""
    old, new = _flattened(one), _flattened(other)
    return {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}


def _narrowed(wider: Policy, layer: Mapping[str, Any]) -> Policy:
    asked = _overlaid(wider, layer)
    if not (wider.requirements or wider.hooks):
        return asked
    settings = upheld(msgspec.to_builtins(wider), msgspec.to_builtins(asked))
    steps, fixed = settings["required_steps"], wider.required_steps
    steps["before"] = [title for title in steps["before"] if title not in fixed.after]
    steps["after"] = [title for title in steps["after"] if title not in fixed.before]
    return parse(settings, _COMBINED)


def _overlaid(policy: Policy, layer: Mapping[str, Any]) -> Policy:
    """Apply a layer. A section merges setting by setting. A list, a check or `prometheus` is replaced whole."""
    stated = parse(dict(layer), _COMBINED)
    changes = {}
    for name, given in layer.items():
        old, new = getattr(policy, name), getattr(stated, name)
        if isinstance(old, dict):
            new = old | new
        elif isinstance(old, Settings) and new and name not in _REPLACED_WHOLE:
            new = replace(old, **{setting: getattr(new, setting) for setting in given})
        changes[name] = new
    return replace(policy, **changes)


def _flattened(policy: Policy) -> dict[str, Any]:
    """Return a policy's settings by dotted name. To state that a gate blocks is the same as to leave it out."""
    unusual = {name: rule for name, rule in policy.gates.items() if rule != "block"}
    settings: dict[str, Any] = {}
    for name, value in (msgspec.to_builtins(policy) | {"gates": unusual}).items():
        if isinstance(value, dict) and name != "freezes":
            settings |= {f"{name}.{key}": each for key, each in value.items()}
        else:
            settings[name] = value
    return settings
