"""Who last wrote each field. Lists count as single values, as they do in a CRD with no list types."""

from typing import Any

from upgate.lab.kinds import Object
from upgate.lab.objects import timestamp

_ABSENT = object()
_OWNABLE_METADATA = ("annotations", "finalizers", "labels", "ownerReferences")


def record(old: Object, new: Object, manager: str, subresource: str) -> list[Object]:
    """The managedFields of `new`, after `manager` has made it from `old`."""
    content = _ownable(new)
    changed = _changed(_ownable(old), content)
    entries, mine = [], {}
    for entry in old.get("metadata", {}).get("managedFields", []):
        fields = _remaining(entry["fieldsV1"], changed, content)
        if changed and (entry["manager"], entry.get("subresource", "")) == (manager, subresource):
            mine = fields
        elif fields:
            entries.append({**entry, "fieldsV1": fields})
    if changed:
        entry = {"manager": manager, "operation": "Update", "apiVersion": new["apiVersion"], "time": timestamp()}
        entry |= {"fieldsType": "FieldsV1", "fieldsV1": _union(mine, changed)}
        entries.append(entry | {"subresource": subresource} if subresource else entry)
    return entries


def _ownable(obj: Object) -> Object:
    metadata = obj.get("metadata", {})
    content = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind")}
    return content | {"metadata": {key: metadata[key] for key in _OWNABLE_METADATA if key in metadata}}


def _changed(old: Object, new: Object) -> Object:
    fields: Object = {}
    for key, value in new.items():
        before = old.get(key, _ABSENT)
        if before == value:
            continue
        if not isinstance(value, dict) or not value:
            if value != {} or not isinstance(before, dict):
                fields[f"f:{key}"] = {}
        elif not isinstance(before, dict):
            fields[f"f:{key}"] = {".": {}, **_changed({}, value)}
        elif inner := _changed(before, value):
            fields[f"f:{key}"] = inner
    return fields


def _remaining(fields: Object, taken: Object, content: Any) -> Object:
    """The fields that still exist and that this write did not take over."""
    kept: Object = {}
    for field, inner in fields.items():
        if field == ".":
            kept[field] = {}
        elif not isinstance(content, dict) or field[2:] not in content or taken.get(field) == {}:
            continue
        elif not inner:
            kept[field] = {}
        elif left := _remaining(inner, taken.get(field, {}), content[field[2:]]):
            kept[field] = {} if left == {".": {}} else left
    return kept


def _union(first: Object, second: Object) -> Object:
    return first | {key: _union(first.get(key, {}), inner) for key, inner in second.items()}
