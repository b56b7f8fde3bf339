"""The OpenAPI schema: error replies on every route, and the engine's structs described from their own types."""

from typing import Any

import msgspec
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.openapi import AutoSchema
from rest_framework import serializers

REFERENCE = "#/components/schemas/{name}"

_ERRORS = {
    "400": "Bad input",
    "401": "Not signed in",
    "403": "Not allowed",
    "404": "Not found",
    "409": "Not possible in the present state",
    "413": "Too large",
    "429": "Too many requests",
}
_ERROR = {
    "type": "object",
    "properties": {"code": {"type": "string"}, "detail": {"type": "string"}},
    "required": ["code", "detail"],
}
_struct_schemas: dict[str, Any] = {"Error": _ERROR}


class StructField(serializers.Field[Any, Any, Any, Any]):
    """A read-only value of one of the engine's types."""

    def __init__(self, model: Any, *, prefix: str = "", **options: Any) -> None:
        """`prefix` tells its types from others of the same name in the schema."""
        super().__init__(read_only=True, **options)
        self.model, self.prefix = model, prefix

    def to_representation(self, value: Any) -> Any:
        return msgspec.to_builtins(value)


def struct_reply(model: Any) -> dict[int, dict[str, Any]]:
    """For `extend_schema`, where the whole reply is one of the engine's types."""
    (schema,), components = msgspec.json.schema_components([model], ref_template=REFERENCE)
    _struct_schemas.update(components)
    return {200: schema}


class StructFieldSchema(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = StructField
    match_subclasses = True

    def map_serializer_field(self, auto_schema: AutoSchema, direction: Any) -> dict[str, Any]:
        prefix = self.target.prefix
        template = REFERENCE.format(name=prefix + "{name}")
        (schema,), components = msgspec.json.schema_components([self.target.model], ref_template=template)
        _struct_schemas.update({prefix + name: each for name, each in components.items()})
        return schema


class Schema(AutoSchema):
    def get_operation(self, *arguments: Any, **options: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*arguments, **options)
        if operation:
            content = {"application/json": {"schema": {"$ref": REFERENCE.format(name="Error")}}}
            for status, description in _ERRORS.items():
                operation["responses"].setdefault(status, {"description": description, "content": content})
        return operation


def add_structs(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    schemas = result["components"]["schemas"]
    if clashes := schemas.keys() & _struct_schemas.keys():
        raise ValueError(f"A serializer and a struct share a name in the schema: {sorted(clashes)}")
    schemas.update(_struct_schemas)
    return result
