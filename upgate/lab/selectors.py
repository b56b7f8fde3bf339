"""Label and field selectors."""

import re
from collections.abc import Mapping
from typing import Any

from upgate.lab.kinds import Object

_KEY = r"[\w./-]+"
_COMMAS_OUTSIDE_BRACKETS = re.compile(r",(?![^(]*\))")


def selects(selector: Object, labels: Mapping[str, str]) -> bool:
    """Whether a LabelSelector matches. An empty one matches everything."""
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        _holds(expression, labels) for expression in selector.get("matchExpressions", [])
    )


def _holds(expression: Object, labels: Mapping[str, str]) -> bool:
    key, operator = expression["key"], expression["operator"]
    found = labels.get(key) in expression["values"] if operator in ("In", "NotIn") else key in labels
    return found == (operator in ("In", "Exists"))


def parse(text: str) -> Object:
    """The LabelSelector that a query such as `a=b,c notin (d,e),!f` stands for."""
    terms = _COMMAS_OUTSIDE_BRACKETS.split(text) if text.strip() else []
    return {"matchExpressions": [_parse_term(term.strip()) for term in terms]}


def _parse_term(term: str) -> Object:
    if match := re.fullmatch(rf"(!?)\s*({_KEY})", term):
        return {"key": match[2], "operator": "DoesNotExist" if match[1] else "Exists"}
    if match := re.fullmatch(rf"({_KEY})\s*(!=|==?)\s*([\w./:-]*)", term):
        return {"key": match[1], "operator": "NotIn" if match[2] == "!=" else "In", "values": [match[3]]}
    if match := re.fullmatch(rf"({_KEY})\s+(in|notin)\s*\((.*)\)", term):
        values = [value.strip() for value in match[3].split(",")]
        return {"key": match[1], "operator": "In" if match[2] == "in" else "NotIn", "values": values}
    raise ValueError(f"unable to parse requirement: {term!r}")


def field_value(obj: Object, path: str) -> str:
    """The text that a field selector compares for a dotted path."""
    value: Any = obj
    for key in path.split("."):
        value = value.get(key, "") if isinstance(value, dict) else ""
    return str(value)
