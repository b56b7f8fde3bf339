"""A backup is gzipped JSON lines: a header, then every row. It is the same for SQLite and PostgreSQL."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import msgspec
from django.apps import apps
from django.core import serializers
from django.core.management.color import no_style
from django.core.serializers.base import DeserializationError
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model

from dashboard import clock
from dashboard.actions.base import Actor
from dashboard.actions.recovery import distrust_the_past
from dashboard.models import Fleet, Heartbeat
from upgate.errors import BadInput, NotPossible

BATCH = 200


class Header(msgspec.Struct):
    format: Literal["upgate-backup/1"]
    version: str
    taken_at: datetime
    migrations: list[str]
    rows: int


def models() -> list[type[Model]]:
    """All but those that remake themselves. Sessions belong to another app, so a restore signs everyone out."""
    return [each for each in apps.get_app_config("dashboard").get_models() if each not in (Fleet, Heartbeat)]


def write(path: Path) -> Header:
    """One moment's rows, while Upgate runs. The file appears only once it is whole."""
    if path.exists():
        raise BadInput(f"{path} exists. Choose another name.")
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
            try:
                with gzip.open(draft, "wb", compresslevel=3) as file, _one_moment():
                    rows = sum(model._base_manager.count() for model in models())
                    header = Header("upgate-backup/1", version("upgate"), clock.now(), _migrations(), rows)
                    file.write(msgspec.json.encode(header) + b"\n")
                    for batch in _batches():
                        file.write(msgspec.json.Encoder().encode_lines(serializers.serialize("python", batch)))
                draft.flush()
                os.fsync(draft.fileno())
                Path(draft.name).rename(path)
            finally:
                Path(draft.name).unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}.") from None
    return header


def restore(actor: Actor, path: Path) -> Header:
    """Into an empty database, and all or nothing: no worker ever sees an old approval standing."""
    try:
        with gzip.open(path) as file, transaction.atomic():
            header = msgspec.json.decode(file.readline(2**20), type=Header)
            _check_target(header)
            rows = 0
            for row in serializers.deserialize("python", map(msgspec.json.decode, file)):
                row.save(force_insert=True)
                rows += 1
            if rows != header.rows:
                raise EOFError
            connection.check_constraints()
            with connection.cursor() as cursor:
                for statement in connection.ops.sequence_reset_sql(no_style(), models()):
                    cursor.execute(statement)
            distrust_the_past(actor, f"a backup of {header.taken_at:%Y-%m-%d %H:%M} UTC")
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError, DeserializationError, KeyError, TypeError):
        raise BadInput(f"{path} is not a whole backup made by `upgate backup`. Nothing was restored.") from None
    except (DataError, IntegrityError) as error:
        raise BadInput(f"The database refused a row of {path}, so nothing was restored: {error}") from None
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    return header


def _check_target(header: Header) -> None:
    if header.migrations != _migrations():
        raise NotPossible(
            f"This backup has the tables of Upgate {header.version}. Restore it with that version, then upgrade."
        )
    if any(model._base_manager.exists() for model in models()):
        raise NotPossible(
            "This database is in use, and a restore never overwrites. "
            "Point UPGATE_DATABASE_URL at an empty database, or UPGATE_DATA_DIR at a new folder."
        )


def _batches() -> Iterator[list[Any]]:
    for model in models():
        rows = model._base_manager.order_by("pk")
        batch = list(rows[:BATCH])
        while batch:
            yield batch
            batch = list(rows.filter(pk__gt=batch[-1].pk)[:BATCH])


@contextmanager
def _one_moment() -> Iterator[None]:
    """Not `atomic`, which on SQLite would take the write lock and keep holds out."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        else:
            cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def _migrations() -> list[str]:
    return sorted(name for app, name in MigrationLoader(None).disk_migrations if app == "dashboard")
