"""Files that declare rollouts and policies."""

from collections.abc import Iterator
from typing import Any, Literal

from upgate.documents import parse_documents
from upgate.policy import Rules


class PolicyFile(Rules, frozen=True, kw_only=True):
    kind: Literal["Policy"]
    name: str
    labels: dict[str, str] = {}
    cluster: str = ""
    rules: dict[str, Any]


def read(data: bytes | str, source: str) -> list[Any]:
    """Numbers keep their spelling, so that 4.20 is not 4.2. Plan options stay typed: they can reach a cluster."""
    spelt, typed = (list(_items(parse_documents(data, source, numbers_as_text=flag))) for flag in (True, False))
    for document, twin in zip(spelt, typed, strict=True):
        for platform, target in _targets(document).items():
            if isinstance(target, dict) and "options" in target and platform in _targets(twin):
                target["options"] = _targets(twin)[platform]["options"]
    return spelt


def _items(documents: list[Any]) -> Iterator[Any]:
    for document in documents:
        if isinstance(document, list):
            yield from _items(document)
        elif isinstance(document, dict) and str(document.get("kind")).endswith("List"):
            kind = document["kind"].removesuffix("List")
            for item in _items([document.get("items")]):
                yield {"kind": kind} | item if kind and isinstance(item, dict) else item
        elif document is not None:
            yield document


def _targets(document: Any) -> dict[str, Any]:
    targets = document.get("targets") if isinstance(document, dict) else None
    return targets if isinstance(targets, dict) else {}
