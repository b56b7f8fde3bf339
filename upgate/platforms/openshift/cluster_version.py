"""Reads the ClusterVersion: what the cluster runs, what is requested, and what its operator has seen."""

import re
from datetime import datetime
from typing import Any

import msgspec

from upgate.kube.objects import find_condition, reference
from upgate.kube.ownership import field_owner
from upgate.kube.writes import FIELD_MANAGER
from upgate.paths.graph import same_digest
from upgate.platforms.ocp.objects import ClusterVersion
from upgate.platforms.ocp.updates import Update, updates_in
from upgate.platforms.openshift.facts import OpenShiftFacts

REPLACED_UPDATE = "upgate.io/replaced-update"
"""The annotation in which a request keeps the values that it overwrites, for a withdrawal to put back."""

_ARCHITECTURE = re.compile(r'architecture="([^"]+)"')


def version_facts(cluster: ClusterVersion, earlier: OpenShiftFacts | None) -> OpenShiftFacts:
    spec, status = cluster.spec, cluster.status
    updates, asked = updates_in(status), spec.desired_update or {}
    version, image = str(asked.get("version") or ""), str(asked.get("image") or "")
    requesters = cluster.metadata.managers_of("spec", "desiredUpdate", "version")
    facts = OpenShiftFacts(
        channel=spec.channel,
        channel_owner=field_owner(cluster.metadata, "spec", "channel"),
        channels=status.desired.channels or [],
        completed_version=status.completed_version,
        desired_version=status.desired.version,
        desired_image=status.desired.image,
        finished=status.finished,
        spec_version=version,
        spec_image=image,
        spec_update=asked,
        replaced_update=_replaced_update(cluster),
        requested_version=_requested(cluster, version, image, updates),
        requested_by_upgate=[each.manager for each in requesters] == [FIELD_MANAGER],
        generation=cluster.metadata.generation,
        acknowledged=status.observed_generation >= cluster.metadata.generation,
        written_at=_written_at(cluster),
        conditions=status.conditions or [],
        overrides=[reference(each.kind, each.name, each.namespace) for each in spec.overrides or () if each.unmanaged],
        updates=updates,
    )
    facts.release_accepted_generation = _release_accepted_generation(facts, earlier)
    facts.request_dropped = _request_dropped(facts, earlier)
    facts.withdrawing = _withdrawing(facts, earlier)
    return facts


def _requested(cluster: ClusterVersion, version: str, image: str, updates: dict[str, Update]) -> str | None:
    """Return the version that the spec requests and the cluster has not accepted, or its image if it is unnamed."""
    desired = cluster.status.desired
    if version and version != desired.version:
        return version
    if image and desired.image and not same_digest(image, desired.image):
        return version or next((offered for offered, each in updates.items() if each.image == image), image)
    return desired.version if _awaits_multi_architecture(cluster) else None


def _awaits_multi_architecture(cluster: ClusterVersion) -> bool:
    """True if a migration to multi-architecture is requested and has not been accepted."""
    asked, status = cluster.spec.desired_update or {}, cluster.status
    if asked.get("architecture") != "Multi" or status.desired.architecture == "Multi":
        return False
    accepted = find_condition(status.conditions, "ReleaseAccepted")
    if accepted is None:
        return False
    if accepted.status == "False":
        return True
    loaded = _ARCHITECTURE.search(accepted.message)  # Older releases name their architecture only here.
    return loaded is not None and loaded[1].lower() != "multi"


def _replaced_update(cluster: ClusterVersion) -> dict[str, Any] | None:
    if REPLACED_UPDATE not in cluster.metadata.annotations:
        return None
    try:
        return msgspec.json.decode(cluster.metadata.annotations[REPLACED_UPDATE], type=dict[str, Any])
    except msgspec.DecodeError:
        return {}


def _written_at(cluster: ClusterVersion) -> datetime | None:
    """Return when Upgate last wrote to the ClusterVersion, or None if someone has changed its spec since."""
    entries = cluster.metadata.managed_fields
    ours = max((each.time for each in entries if each.manager == FIELD_MANAGER and each.time), default=None)
    if ours is None or any(each.time and each.time > ours for each in cluster.metadata.managers_of("spec")):
        return None
    return ours


def _release_accepted_generation(facts: OpenShiftFacts, earlier: OpenShiftFacts | None) -> int:
    now, before = facts.condition("ReleaseAccepted"), earlier.condition("ReleaseAccepted") if earlier else None
    if not (earlier and now and before):
        return facts.generation
    unchanged = (now.status, now.last_transition_time) == (before.status, before.last_transition_time)
    return (earlier.release_accepted_generation if unchanged else 0) or facts.generation


def _request_dropped(facts: OpenShiftFacts, earlier: OpenShiftFacts | None) -> bool:
    """True if the cluster-version operator is known not to be working on any request.

    Its observedGeneration can follow minutes late. After a refusal there is an earlier sign: ReleaseAccepted turns
    True for the running release. During a download that condition stays True from before, and shows nothing.
    """
    if facts.requested_version:
        return False
    if facts.acknowledged or _nothing_requested_since(earlier, facts):
        return True
    accepted = facts.condition("ReleaseAccepted")
    if not (accepted and accepted.status == "True" and f'image="{facts.desired_image}"' in accepted.message):
        return False
    if not (accepted.last_transition_time and facts.written_at):
        return False
    return accepted.last_transition_time >= facts.written_at and facts.release_accepted_generation == facts.generation


def _nothing_requested_since(earlier: OpenShiftFacts | None, facts: OpenShiftFacts) -> bool:
    """True if the operator had no request at the previous read, and none can have come and gone since.

    A request and its withdrawal take two generations, so a single one was something else, such as a new channel.
    """
    return earlier is not None and earlier.request_dropped and facts.generation - earlier.generation in (0, 1)


def _withdrawing(facts: OpenShiftFacts, earlier: OpenShiftFacts | None) -> str | None:
    if earlier is None or facts.requested_version or facts.request_dropped:
        return None
    if (earlier.desired_version, earlier.finished) != (facts.desired_version, facts.finished):  # It was accepted.
        return None
    return earlier.requested_version or earlier.withdrawing
