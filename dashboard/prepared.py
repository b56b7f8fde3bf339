"""Queries whose SQL is built once. Building it is most of what a small query costs, and each look runs many."""

from collections.abc import Callable
from functools import cache, wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from django.db.models import Model, QuerySet

M = TypeVar("M", bound=Model)
P = ParamSpec("P")


def prepared(build: Callable[P, QuerySet[M]]) -> Callable[P, list[M]]:
    """For a function that takes only ids, by position, and whose query has one shape and no `select_related`."""

    @cache
    def compiled() -> tuple[type[M], str, tuple[Any, ...], range]:
        stand_ins = range(-len(signature(build).parameters), 0)  # No row has such an id.
        rows = build(*stand_ins)  # type: ignore[call-arg]
        return rows.model, *rows.query.sql_with_params(), stand_ins

    @wraps(build)
    def run(*ids: Any, **_: Any) -> list[M]:
        model, sql, parameters, stand_ins = compiled()
        given = dict(zip(stand_ins, ids, strict=True))
        return list(model._default_manager.raw(sql, [given.get(each, each) for each in parameters]))

    return run
