"""The base class, input serializers and fields that the API's views share."""

from typing import Any, ClassVar, TypeVar

from django.db.models import Model, QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.actions.validation import MAX_REASON
from dashboard.audit import Actor
from dashboard.models import Role, User
from upgate.errors import BadInput

M = TypeVar("M", bound=Model)


class Input(serializers.Serializer[Any]):
    """A request's body. An unknown key is refused, because ignoring a misspelt one could start the wrong thing."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := sorted(data.keys() - self.fields.keys())):
            known = ", ".join(self.fields) or "none"
            raise serializers.ValidationError({"non_field_errors": [f"Unknown key {unknown[0]!a}. Known: {known}."]})
        return super().to_internal_value(data)


class VersionField(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise serializers.ValidationError('Write a version as a string: as a number, 4.20 is 4.2. Use "4.20".')
        return super().to_internal_value(data)


class IdField(serializers.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=1, max_value=2**63 - 1, **options)


class Reason(Input):
    reason = serializers.CharField(max_length=MAX_REASON)


class RuledReason(Reason):
    """A reason, with the change number that a policy's approval rules may require."""

    change_number = serializers.CharField(required=False, allow_blank=True, max_length=100)


class Resource(viewsets.GenericViewSet[M]):
    """The base of every viewset. `visible` limits its rows, and `roles` gives the role that each action needs."""

    lookup_value_regex = "[0-9]{1,18}"
    roles: ClassVar[dict[str, Role]] = {}

    query_parameters: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The query parameters that each action reads by itself, beside its filters."""

    def initial(self, request: Request, *arguments: Any, **options: Any) -> None:
        super().initial(request, *arguments, **options)
        if request.query_params and self.action:  # There is none for a method that the route refuses.
            refuse_unknown_parameters(request, [*self._filters(), *self.query_parameters.get(self.action, ())])

    def _filters(self) -> list[str]:
        if self.request.method != "GET":
            return []
        filters = DjangoFilterBackend().get_filterset_class(self, self.get_queryset())
        return [*(filters.base_filters if filters else ()), "page", "page_size"]

    def visible(self, user: User) -> QuerySet[M]:
        """Return the rows that a user may see. Every route of the viewset is limited to them."""
        raise NotImplementedError

    def get_queryset(self) -> QuerySet[M]:
        return self.visible(User() if getattr(self, "swagger_fake_view", False) else self.user)

    @property
    def user(self) -> User:
        assert isinstance(self.request.user, User)
        return self.request.user

    @property
    def actor(self) -> Actor:
        return Actor.of(self.user)

    def page_of(self, rows: Any, serializer: type[serializers.BaseSerializer[Any]]) -> Response:
        return self.get_paginated_response(serializer(self.paginate_queryset(rows), many=True).data)

    def parse(self, serializer: type[Input]) -> dict[str, Any]:
        parsed = serializer(data=self.request.data)
        parsed.is_valid(raise_exception=True)
        return dict(parsed.validated_data)


def refuse_unknown_parameters(request: Request, known: list[str]) -> None:
    """Refuse a filter that does not exist, since ignoring it would answer with rows that were not asked for."""
    for name, value in request.query_params.items():
        if value and name not in known:
            raise BadInput(f"Unknown query parameter {name!a}. Known here: {', '.join(known) or 'none'}.")


def named(rows: QuerySet[M], key: str, pk: int) -> M:
    """Return the row whose id a request's body gives under `key`. A missing row is bad input, not a 404."""
    row = rows.filter(pk=pk).first()
    if row is None:
        raise BadInput(f"{key}: there is no {rows.model._meta.verbose_name} with id {pk}, or you may not see it.")
    return row
