"""Reading a policy, and checking it against the gates that exist."""

from upgate.documents.settings import nearest
from upgate.errors import BadInput
from upgate.plugins.gate import DECLARED, Firmness
from upgate.policy.layers import Layer, parse, read_layer
from upgate.policy.requirements import CHECK_GATE_PREFIX


def read_policy(text: bytes | str, source: str = "The policy") -> Layer:
    layer = read_layer(text, source)
    rules = parse(layer)
    if rules.approval.automatic and not rules.approval.by_policy:
        problem = (
            "a policy cannot be a second person or a group's member, or give a change number. "
            "Drop those rules, or this one."
        )
        raise BadInput(f"{source} is wrong at `approval.automatic`: {problem}", code="bad_policy")
    for name, rule in layer.get("gates", {}).items():
        if name not in DECLARED and not name.startswith(CHECK_GATE_PREFIX):
            problem = f"there is no such gate. {nearest(name, DECLARED)}"
        elif rule == "warn" and DECLARED.get(name, Firmness.ORDINARY) is not Firmness.ORDINARY:
            problem = "no policy can make this gate only warn."
        else:
            continue
        raise BadInput(f"{source} is wrong at `gates.{name}`: {problem}", code="bad_policy")
    return layer
