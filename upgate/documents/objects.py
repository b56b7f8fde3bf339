"""Kubernetes objects from files and folders."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from upgate.documents.limits import MAX_BYTES
from upgate.documents.parse import parse_documents, to_utf8
from upgate.errors import BadInput

_SUFFIXES = {".json", ".yaml", ".yml"}
# `apiVersion` as a key. Inside a JSON string, as in a log, its quotes are escaped and it does not match.
_MENTIONS_OBJECTS = re.compile(rb"""apiVersion["']?[ \t]*:""")

OnList = Callable[[dict[str, Any]], None] | None


def parse_objects(data: bytes | str, source: str) -> list[dict[str, Any]]:
    """The Kubernetes objects in one file, with Lists flattened. Anything else in it is an error."""
    return list(_objects(data, source, None))


def read_objects(paths: Iterable[Path], *, on_list: OnList = None) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each object in the given files and folders, with the file it came from, in a stable order.

    A file that is named must hold objects only. In a folder, files that are about something else are skipped.
    `on_list` is shown each List, since one that is empty, or only a first page, is evidence too.
    """
    for path in paths:
        if path.is_dir():
            yield from ((file, found) for file in _files(path) for found in _objects_if_any(file, on_list))
        else:
            yield from ((path, found) for found in _objects(_read(path), str(path), on_list))


def _objects(data: bytes | str, source: str, on_list: OnList) -> Iterator[dict[str, Any]]:
    for number, document in enumerate(parse_documents(data, source), 1):
        yield from _flatten(document, f"{source}, document {number}", on_list)


def _objects_if_any(path: Path, on_list: OnList) -> Iterator[dict[str, Any]]:
    data = to_utf8(_read(path), str(path))
    if not _MENTIONS_OBJECTS.search(data):
        return
    for number, document in enumerate(parse_documents(data, str(path)), 1):
        if _holds_objects(document):
            yield from _flatten(document, f"{path}, document {number}", on_list)


def _holds_objects(document: Any) -> bool:
    if isinstance(document, list):
        return any(isinstance(item, dict) and "apiVersion" in item and "kind" in item for item in document)
    if not isinstance(document, dict):
        return False
    # A List that was cut short has lost its `kind`, which kubectl writes last. A Helm chart has only `apiVersion`.
    return "apiVersion" in document and not {"kind", "items", "metadata"}.isdisjoint(document)


def _flatten(document: Any, place: str, on_list: OnList) -> Iterator[dict[str, Any]]:
    if isinstance(document, list):
        document = {"kind": "List", "items": document}
    if not isinstance(document, dict):
        raise BadInput(f"{place}: not a Kubernetes object. Save objects with `kubectl get ... -o yaml` or `-o json`.")
    kind = document.get("kind")
    if not kind or not isinstance(kind, str):
        raise BadInput(f"{place}: not a Kubernetes object, or cut short: it has no `kind`.")
    if not isinstance(document.get("metadata") or {}, dict):
        raise BadInput(f"{place}: `metadata` must be a mapping.")
    if not (kind.endswith("List") and "items" in document):
        yield document
        return
    items = document["items"] or []
    if not isinstance(items, list):
        raise BadInput(f"{place}: `items` must be a list.")
    if on_list:
        on_list(document)
    for number, item in enumerate(items, 1):
        if kind != "List" and isinstance(item, dict):
            item["kind"] = item.get("kind") or kind.removesuffix("List")
            item["apiVersion"] = item.get("apiVersion") or document.get("apiVersion", "")
        yield from _flatten(item, f"{place}, item {number}", on_list)


def _files(folder: Path) -> Iterator[Path]:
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
