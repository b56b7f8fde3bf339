"""Shows a write as JSON or as a diff, for the person who is about to approve it."""

import json
from collections.abc import Iterator
from typing import Any

from jsonpointer import JsonPointer

from upgate.kube.writes import Write, pointer_to

Path = tuple[str, ...]


def as_json(write: Write) -> str:
    return json.dumps(write.params or write.replacement or write.patch, indent=2, ensure_ascii=False)


def as_diff(write: Write) -> str:
    if write.call:
        return write.params.get("diff") or "\n".join(_lines(_leaves(write.binds), {}))
    if write.replacement is not None:
        return "\n".join([f"- {write.target}", f"+ {write.target}", *_lines(_leaves(write.replacement), {})])
    if isinstance(write.patch, list):
        operations = (each for each in write.patch if each["op"] != "test")
        changes = ((tuple(JsonPointer(each["path"]).parts), each.get("value")) for each in operations)
        return "\n".join(_lines(changes, write.expect))
    return "\n".join(_lines(_leaves(write.patch or {}), write.expect))


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict) and value:
        for key in sorted(value):  # PostgreSQL stores a sent write with its keys in an order of its own.
            yield from _leaves(value[key], (*path, key))
    elif path:
        yield path, value


def _lines(changes: Iterator[tuple[Path, Any]], expect: dict[str, Any]) -> Iterator[str]:
    for path, value in changes:
        name = "".join(f".{part}" if part.isidentifier() else f"[{part}]" for part in path).lstrip(".")
        before = expect.get(pointer_to(*path))
        if value is not None and before == value:
            yield f"  {name}: {json.dumps(value, ensure_ascii=False)}"
            continue
        if before not in (None, ""):
            yield f"- {name}: {json.dumps(before, ensure_ascii=False)}"
        elif value is None:
            yield f"- {name}"
        if value is not None:
            yield f"+ {name}: {json.dumps(value, ensure_ascii=False)}"
