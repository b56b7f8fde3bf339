"""What the files given to `upgate apply`, `upgate validate` and `upgate preflight` declare."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from upgate import declared
from upgate.declared import Document, PolicySpec
from upgate.documents import parse_documents, read_files
from upgate.documents.files import File
from upgate.documents.parse import to_utf8
from upgate.engine.policies import read_policy
from upgate.errors import BadInput
from upgate.policy.layers import Layer
from upgate.rollouts import spec
from upgate.text import join_first

MOST_FAULTS = 20


class Declaration(NamedTuple):
    document: Document
    source: str
    """Its file and its place there, as the start of a sentence."""
    folder: Path
    """Where its relative paths start from."""


def read(paths: Sequence[Path], *, refuse_blank: bool = False) -> list[Declaration]:
    """Return all that the files declare. The error names the first fault of each file that has one.

    With `refuse_blank`, an empty file is a fault: a failed command leaves one, and all that it held would be pruned.
    """
    found, faults = list[Declaration](), list[BadInput]()
    for file in read_files(paths):
        try:
            if refuse_blank and not to_utf8(file.data, str(file.path)).strip():
                raise BadInput(f"{file.path} is empty. Remove it or, if that is meant, add --allow-empty.")
            found.extend(_declared(file))
        except BadInput as error:
            faults.append(error)
    if faults:
        raise BadInput(join_first((each.message for each in faults), MOST_FAULTS, "\n"), code=faults[0].code)
    declared.require_distinct([(each.source, each.document) for each in found])
    return found


def nothing_declared(paths: Sequence[Path], remedy: str = "") -> BadInput:
    return BadInput(f"Nothing is declared in {', '.join(map(str, paths))}. {remedy}".strip())


def read_rules(path: Path) -> Layer:
    """Return the rules in a policy file, which holds either bare rules or what `upgate apply` takes."""
    data, source = path.read_bytes(), str(path)
    if not any(isinstance(each, dict) and "kind" in each for each in parse_documents(data, source)):
        return read_policy(data, source)
    documents = (each.document for each in _declared(File(path, data, named=True)))
    policies = [each for each in documents if isinstance(each, PolicySpec)]
    if len(policies) != 1:  # Only the server knows a cluster's labels, and so which of several apply.
        names = join_first(policy.name for policy in policies) or "none"
        raise BadInput(f"{source} must declare exactly one policy, and has {names}. Give each its own --policy file.")
    return policies[0].rules


def _declared(file: File) -> Iterator[Declaration]:
    documents = spec.documents(file.data, str(file.path))
    folder = file.path.parent if file.path.is_file() else Path()
    for number, document in enumerate(documents, 1):
        source = f"{file.path}, document {number}," if len(documents) > 1 else str(file.path)
        if file.named or not _is_for_another_tool(document):
            yield Declaration(declared.parse(document, source), source, folder)


def _is_for_another_tool(document: Any) -> bool:
    """Say whether a folder's document is a Kubernetes object or the like. Anything else could be ours, with a slip."""
    match document:
        case {"kind": "Rollout" | "Policy"}:
            return False
        case {"apiVersion": _, "kind": str(kind)} if kind in declared.KINDS or "name" in document:
            return "metadata" in document  # Such as Cluster API's Cluster.
        case {"apiVersion": _} | {"$schema": _, "$defs": _}:
            return True
    return False
