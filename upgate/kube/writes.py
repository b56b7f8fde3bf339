"""A change to one Kubernetes object, as data, and how to send it and find out whether it landed."""

from enum import Enum, auto
from typing import Any

import msgspec
from jsonpointer import JsonPointer, resolve_pointer

from upgate.kube.client import Client
from upgate.kube.errors import ClusterError, Reason
from upgate.kube.kinds import Kind, api_path
from upgate.kube.objects import reference

FIELD_MANAGER = "upgate"
OPERATION_ANNOTATION = "upgate.io/operation"
FENCE_ANNOTATION = "upgate.io/fence"

Json = dict[str, Any]


class Target(msgspec.Struct, frozen=True, omit_defaults=True):
    """The object that a write changes."""

    api_version: str
    kind: str
    plural: str
    name: str
    namespace: str = ""
    guest: bool = False
    """True if the object is on a managed cluster's own API server, and not on its management cluster's."""

    @classmethod
    def of(cls, kind: Kind[Any], name: str, namespace: str = "", *, version: str = "", guest: bool = False) -> "Target":
        return cls(kind.api_version(version or kind.versions[0]), kind.kind, kind.plural, name, namespace, guest)

    @classmethod
    def outside(cls, kind: str, name: str) -> "Target":
        """Return the target of a call to something other than Kubernetes."""
        return cls("", kind, "", name)

    @property
    def path(self) -> str:
        return api_path(self.api_version, self.plural, self.namespace, self.name)

    def __str__(self) -> str:
        return reference(self.kind, self.name, self.namespace)


class Write(msgspec.Struct, frozen=True, kw_only=True):
    """One patch, replacement or call that a step needs, and how far it has come."""

    key: str
    summary: str
    """The sentence that a person approves. It states all that matters, and holds no counter or time."""
    target: Target
    patch: Json | list[Json] | None = None
    """A merge patch, or a JSON Patch."""
    replacement: Json | None = None
    """The object to create after deleting the target. It is given in place of a patch."""
    call: str = ""
    """The kind of call to make in place of a patch, such as `webhook`."""
    params: Json = {}
    """Values that only that kind of call reads. People see them, so they hold no credential."""
    expect: Json = {}
    """The value that each JSON Pointer must still have when the write is sent. Empty counts as absent."""
    binds: dict[str, str] = {}
    """The values that the write brings about, such as a version, image or config. An approval covers only these."""
    applied: bool = False
    """True if the object already has the values that the write sets."""
    confirmed: bool = False
    """True if the object's controller has acted on the write."""
    waits: bool = False
    """True if the write may be sent only once every earlier write is confirmed."""
    awaits: str = ""
    """What must happen on the cluster before the write may be sent, worded as a step's `waiting_for`."""
    in_git: bool = False
    """True if the write changes only a repository. Its step then begins once the cluster may move, and no sooner."""


class Precondition(msgspec.Struct, frozen=True):
    """The UID and resourceVersion of an object just before a write. The write lands only if both still match."""

    uid: str
    resource_version: str


class WriteOutcome(Enum):
    LANDED = auto()
    RECREATED_BY_ANOTHER = auto()
    """The old object of a replacement is gone, and someone else created the new one first."""
    FENCED = auto()
    """The write did not land, and its precondition can no longer match."""
    UNKNOWN = auto()
    """The object is gone, so nothing shows whether the write landed. It can no longer land."""


def prepare(client: Client, write: Write) -> Precondition | None:
    """Read the target, and return the precondition with which to send the write.

    Returns None if the object is gone or no longer matches `write.expect`. The caller must then read the cluster again.
    """
    current = _get(client, write.target)
    if current is None:
        return None
    for pointer, expected in write.expect.items():
        if (value_at(current, pointer) or None) != (expected or None):
            return None
    return Precondition(current["metadata"]["uid"], current["metadata"]["resourceVersion"])


def send(client: Client, write: Write, operation: str, precondition: Precondition) -> WriteOutcome:
    """Send a write once, with the operation's ID in an annotation.

    After a `ClusterError` the outcome is unknown, unless the error `changed_nothing`. Call `resolve` to learn it.
    """
    if write.replacement is None:
        _patch(client, write.target, write.patch or {}, {OPERATION_ANNOTATION: operation}, precondition)
        return WriteOutcome.LANDED
    # Both halves get a dry run first, so that nothing is deleted that could not be put back.
    _delete(client, write.target, precondition, dry_run=True)
    _create(client, write, operation, dry_run=True)
    _delete(client, write.target, precondition)
    try:
        return _create(client, write, operation)
    except ClusterError as error:  # Whatever the status, the delete did land.
        raise ClusterError(error.reason, f"{write.target} was deleted and is not yet back. {error}") from None


def resolve(client: Client, write: Write, operation: str, precondition: Precondition) -> WriteOutcome:
    """Return the outcome of an unconfirmed write, and make sure that the outcome cannot change.

    If the object is still as it was before the write, this annotates it (the fence). That changes its resourceVersion,
    so a delayed request can no longer land. If a replacement stopped after its delete, this creates the new object.
    """
    replaces, was_refused = write.replacement is not None, False
    while True:
        current = _get(client, write.target)
        if current is None:
            return _create(client, write, operation) if replaces else WriteOutcome.UNKNOWN
        metadata = current["metadata"]
        if (metadata.get("annotations") or {}).get(OPERATION_ANNOTATION) == operation:
            return WriteOutcome.LANDED
        if metadata["uid"] != precondition.uid:
            return WriteOutcome.RECREATED_BY_ANOTHER if replaces else WriteOutcome.UNKNOWN
        if replaces and metadata.get("deletionTimestamp"):
            raise ClusterError(Reason.CONFLICT, f"{write.target} is being deleted, and waits for a finalizer.")
        if metadata["resourceVersion"] != precondition.resource_version:
            return WriteOutcome.FENCED
        try:
            _patch(client, write.target, {}, {FENCE_ANNOTATION: operation}, precondition)
            return WriteOutcome.FENCED
        except ClusterError as error:
            # After a real conflict the next read shows a change. A webhook can answer with any status, every time.
            if was_refused or error.reason not in (Reason.CONFLICT, Reason.NOT_FOUND):
                raise
            was_refused = True


def value_at(document: Any, pointer: str) -> Any:
    return resolve_pointer(document, pointer, None)


def pointer_to(*path: str | int) -> str:
    return str(JsonPointer.from_parts(path).path)


def _get(client: Client, target: Target) -> Json | None:
    try:
        return client.get(target.path, Json)
    except ClusterError as error:
        if error.reason is Reason.NOT_FOUND:
            return None
        raise


def _patch(
    client: Client, target: Target, patch: Json | list[Json], marks: dict[str, str], precondition: Precondition
) -> None:
    body: Json | list[Json]
    if isinstance(patch, dict):
        style, body = "merge", _with_metadata(patch, marks, resourceVersion=precondition.resource_version)
    else:
        # JSON Patch cannot add to a map that may be absent. The precondition catches a change since this read.
        annotations = value_at(_get(client, target), "/metadata/annotations") or {}
        style, body = (
            "json",
            [
                {"op": "replace", "path": "/metadata/resourceVersion", "value": precondition.resource_version},
                {"op": "add", "path": "/metadata/annotations", "value": annotations | marks},
                *patch,
            ],
        )
    client.request(
        "PATCH",
        target.path,
        query={"fieldManager": FIELD_MANAGER},
        body=body,
        content_type=f"application/{style}-patch+json",
    )


def _delete(client: Client, target: Target, precondition: Precondition, *, dry_run: bool = False) -> None:
    preconditions = {"uid": precondition.uid, "resourceVersion": precondition.resource_version}
    options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions}
    # Given a body, the API server reads `dryRun` there and ignores the query. The query is for proxies and logs.
    body, query = (options | {"dryRun": ["All"]}, {"dryRun": "All"}) if dry_run else (options, {})
    client.request("DELETE", target.path, query=query, body=body)


def _create(client: Client, write: Write, operation: str, *, dry_run: bool = False) -> WriteOutcome:
    target = write.target
    try:
        client.request(
            "POST",
            api_path(target.api_version, target.plural, target.namespace),
            query={"fieldManager": FIELD_MANAGER} | ({"dryRun": "All"} if dry_run else {}),
            body=_with_metadata(write.replacement or {}, {OPERATION_ANNOTATION: operation}),
        )
    except ClusterError as error:
        if error.reason is not Reason.CONFLICT:
            raise
        return WriteOutcome.RECREATED_BY_ANOTHER  # The next read checks what it holds.
    return WriteOutcome.LANDED


def _with_metadata(body: Json, annotations: dict[str, str], **fields: str) -> Json:
    metadata = body.get("metadata", {})
    return body | {"metadata": metadata | fields | {"annotations": metadata.get("annotations", {}) | annotations}}
