"""Columns for text that a cluster wrote. PostgreSQL refuses a NUL, which must not stop a snapshot or a hold."""

import json
from typing import Any

import msgspec
from django.db import models


class ClusterText(models.TextField[str, str]):
    def get_prep_value(self, value: Any) -> Any:
        return super().get_prep_value(_storable(value))


class StructEncoder(json.JSONEncoder):
    """Lets a JSONField take the engine's structs as they are."""

    def encode(self, o: Any) -> str:
        return super().encode(_storable(msgspec.json.decode(msgspec.json.encode(o))))


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value
