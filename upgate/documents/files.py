"""The files that a command was given, each by name or in a folder."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from upgate.documents.limits import MAX_BYTES
from upgate.errors import BadInput

_SUFFIXES = {".json", ".yaml", ".yml"}


class File(NamedTuple):
    path: Path
    data: bytes
    named: bool
    """It was not merely found in a folder, where it could be about something else."""


def read_files(paths: Iterable[Path]) -> Iterator[File]:
    """In a stable order. A folder gives its YAML and JSON files at any depth, and `-` is standard input."""
    for path in paths:
        if str(path) == "-":
            yield File(Path("standard input"), sys.stdin.buffer.read(MAX_BYTES + 1), named=True)
        elif path.is_dir():
            yield from (File(found, _read(found), named=False) for found in _search(path))
        else:
            yield File(path, _read(path), named=True)


def _search(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, onerror=_unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            if path.suffix.lower() in _SUFFIXES and not name.startswith(".") and path.is_file():
                yield path


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        _unreadable(error)


def _unreadable(error: OSError) -> NoReturn:
    raise BadInput(f"{error.filename}: cannot be read: {error.strerror}.") from None
