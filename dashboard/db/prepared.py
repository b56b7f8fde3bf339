"""Queries whose SQL is built once. Building it is most of what a small query costs, and every read runs many.

The decorated function is called once, with a placeholder for each argument. So it may put them in filters and values,
and may not branch on them or compute with them. An argument is an integer, text or a time, and is given by position.
As in SQL, a filter on None matches nothing.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar

from django.db import connection, models

M = TypeVar("M", bound=models.Model)
P = ParamSpec("P")
R = TypeVar("R")

_TIME: "models.DateTimeField[datetime, datetime]" = models.DateTimeField()


def select(build: Callable[P, models.QuerySet[M]]) -> Callable[P, list[M]]:
    """Prepare a query for rows of one model. It may use `only`, and not `values` or `select_related`."""
    model: type[M]

    def through_the_orm(*placeholders: Any) -> list[M]:
        nonlocal model
        rows = build(*placeholders)  # type: ignore[call-arg]
        model = rows.model
        return list(rows)

    def from_sql(sql: str, parameters: list[Any]) -> list[M]:
        return list(model._default_manager.raw(sql, parameters))

    return wraps(build)(_Statement(through_the_orm, from_sql))


def update(run: Callable[P, int]) -> Callable[P, int]:
    """Prepare a function that makes one `update`, and returns how many rows it matched."""

    def from_sql(sql: str, parameters: list[Any]) -> int:
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return int(cursor.rowcount)

    return wraps(run)(_Statement(run, from_sql))


def related(rows: list[M], **parents: models.Model) -> list[M]:
    """Give rows the object that they belong to, as a related manager does, so that they do not fetch a copy of it."""
    for row in rows:
        for name, parent in parents.items():
            setattr(row, name, parent)
    return rows


class _Statement(Generic[R]):
    """Runs through the ORM the first time, notes the SQL that it sends, and from then on sends that itself."""

    def __init__(self, through_the_orm: Callable[..., R], from_sql: Callable[[str, list[Any]], R]) -> None:
        self._through_the_orm, self._from_sql = through_the_orm, from_sql
        self._noted: tuple[str, Sequence[Any]] | None = None

    def __call__(self, *arguments: Any, **_: Any) -> R:
        if self._noted:
            sql, parameters = self._noted
            return self._from_sql(sql, _bind(parameters, arguments))

        sent: list[tuple[str, Sequence[Any]]] = []

        def note(execute: Callable[..., Any], sql: str, parameters: Sequence[Any] | None, *rest: Any) -> Any:
            sent.append((sql, parameters or ()))
            return execute(sql, parameters and _bind(parameters, arguments), *rest)

        with connection.execute_wrapper(note):
            result = self._through_the_orm(*map(_Placeholder, range(len(arguments))))
        self._noted = sent[-1]  # Any before it opened the connection.
        return result


class _Position(int):
    """A parameter that stands for the argument at this position."""


class _Placeholder(models.Expression):
    def __init__(self, position: int) -> None:
        super().__init__(output_field=models.Field())
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [_Position(self.position)]


def _bind(parameters: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    values = [_TIME.get_db_prep_value(each, connection) if isinstance(each, datetime) else each for each in arguments]
    return [values[each] if isinstance(each, _Position) else each for each in parameters]
