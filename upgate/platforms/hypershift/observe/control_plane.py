"""A HostedCluster's facts and progress. Progress comes from the versions in its history, and not from images."""

import re
from datetime import datetime, timedelta

from upgate import versions
from upgate.kube.errors import ClusterError
from upgate.kube.ownership import field_owner
from upgate.kube.source import Source
from upgate.paths.graph import same_digest
from upgate.platforms.hypershift.facts import ClusterFacts
from upgate.platforms.hypershift.objects import (
    CONTROL_PLANES,
    FORCE_UPGRADE,
    HOSTED_CLUSTERS,
    OPERATOR_IMAGE,
    RELEASE_BEFORE,
    SKIP_VALIDATION,
    STARTED_BY,
    HostedCluster,
    control_plane_namespace,
)
from upgate.platforms.ocp.objects import HistoryEntry, last_completed
from upgate.platforms.ocp.releases import version_in_tag
from upgate.platforms.ocp.updates import updates_in
from upgate.snapshots.model import Assessment, Component, ControlPlane, Phase

SLOW_AFTER = timedelta(hours=1)
STALLED_AFTER = timedelta(hours=2)

_MANIFESTS = re.compile(r"([0-9]{1,6}) of ([0-9]{1,6}) done")


def facts(cluster: HostedCluster, source: Source) -> ClusterFacts:
    spec, status, metadata = cluster.spec, cluster.status, cluster.metadata
    guest = status.version
    asked = version_of(spec.release.image, cluster)
    images = {entry.version: entry.image for entry in reversed(guest.history or [])}
    version_before, _, image_before = metadata.annotations.get(RELEASE_BEFORE, "").partition("=")
    state = ClusterFacts(
        uid=metadata.uid,
        kind=HOSTED_CLUSTERS.kind,
        namespace=metadata.namespace,
        name=metadata.name,
        generation=metadata.generation,
        conditions=status.conditions,
        image=spec.release.image,
        asked_version=asked,
        paused_until=spec.paused_until,
        channel=spec.channel,
        channel_owner=field_owner(metadata, "spec", "channel"),
        completed_version=guest.completed_version,
        desired_version=guest.desired.version,
        finished=guest.finished,
        pinned_image=spec.control_plane_release.image if spec.control_plane_release else "",
        forced_image=metadata.annotations.get(FORCE_UPGRADE),
        updates=updates_in(guest),
        images=images | ({asked: spec.release.image} if asked else {}),
        started_by=metadata.annotations.get(STARTED_BY, ""),
        image_before=image_before if version_before == guest.desired.version else "",
        proxied=_proxied(cluster),
        validates_release=SKIP_VALIDATION not in metadata.annotations,
        network_type=spec.networking.network_type,
    )
    progressing = state.fresh("Progressing")
    if asked is None and progressing and (progressing.status, progressing.reason) == ("False", "AsExpected"):
        state.asked_version = state.desired_version or None  # The operator has resolved the tag to the running release.
    state.release_passed_on = state.requested and _release_passed_on(cluster, state, source)
    return state


def _release_passed_on(cluster: HostedCluster, state: ClusterFacts, source: Source) -> bool | None:
    """True if the HostedControlPlane has the requested release, and None if that is not known."""
    progressing, management = state.fresh("Progressing"), cluster.status.control_plane_version
    if progressing and progressing.status == "True":
        return True
    if management and management.desired.version == state.asked_version and not state.pinned_image:
        return True
    plane_namespace = control_plane_namespace(state.namespace, state.name)
    try:
        plane = source.get(CONTROL_PLANES.where(namespace=plane_namespace, name=state.name))
    except ClusterError:
        plane = None
    if plane is None:
        return False if management else None
    return plane.spec.release_image == state.image


def _proxied(cluster: HostedCluster) -> bool:
    """True if a proxy makes each new control-plane release change the configuration of every NodePool."""
    spec, networking, proxy = cluster.spec, cluster.spec.networking, cluster.spec.configuration.proxy
    if not proxy.https_proxy:
        return False
    if spec.platform.aws.endpoint_access != "Public" or spec.platform.azure.topology not in ("Public", ""):
        return False
    if spec.control_plane_release or OPERATOR_IMAGE in cluster.metadata.annotations:
        return False
    networks = [each.cidr for each in networking.service_network[:1] + networking.cluster_network[:1]]
    api_server = ["kubernetes", networking.api_server.advertise_address, *networks]
    return not any(address and address in proxy.no_proxy for address in api_server)


def version_of(image: str, cluster: HostedCluster) -> str | None:
    guest, management = cluster.status.version, cluster.status.control_plane_version
    releases = [
        guest.desired,
        *(guest.available_updates or ()),
        *(each.release for each in guest.conditional_updates or ()),
        *([management.desired] if management else ()),
    ]
    known = [(each.image, each.version) for each in releases] + [(e.image, e.version) for e in guest.history or ()]
    named = (version for other, version in known if version and same_digest(image, other))
    return (next(named, None) or version_in_tag(image)) if image else None


def assess(cluster: HostedCluster, state: ClusterFacts, now: datetime) -> ControlPlane:
    status = cluster.status
    history = status.version.history or []
    plane = ControlPlane(version=state.completed_version, assessment=Assessment.UNKNOWN)
    if management := status.control_plane_version:
        plane.components.append(_component("management-side components", management.history or [], state))
    if history:
        plane.components.append(_component("guest operators", history, state))
        plane.updated = sum(each.phase is Phase.UPDATED for each in plane.components)
        plane.total = len(plane.components)
    if history and not state.finished:
        _note_guest_progress(plane, state, history[0].started_time, now)
    else:
        plane.assessment, plane.message = _assess_request(state, installed=bool(history))
    return plane


def _note_guest_progress(plane: ControlPlane, state: ClusterFacts, started_at: datetime | None, now: datetime) -> None:
    plane.started_at = started_at
    age = now - (started_at or now)
    if age > STALLED_AFTER:
        plane.assessment = Assessment.STALLED
    elif age > SLOW_AFTER:
        plane.assessment = Assessment.SLOW
    else:
        plane.assessment = Assessment.PROGRESSING
    progressing = state.having("True", "ClusterVersionProgressing")
    plane.message = progressing[0].message if progressing else ""
    if match := _MANIFESTS.search(plane.message):
        plane.updated, plane.total = int(match[1]), int(match[2])


def _assess_request(state: ClusterFacts, *, installed: bool) -> tuple[Assessment, str]:
    if state.release_passed_on and not state.paused:
        return Assessment.PROGRESSING, f"The management side is moving to {state.asked_version or state.image}."
    if refusal := state.refusal:
        return Assessment.PENDING, f"HyperShift refused {state.requested_version or state.image}: {refusal.message}"
    if not installed:
        return Assessment.UNKNOWN, ""
    if not state.requested_version:
        return Assessment.COMPLETED, ""
    if state.paused:
        return Assessment.PENDING, f"{state.requested_version} is requested, but the HostedCluster is paused."
    return Assessment.PROGRESSING, f"Requested {state.requested_version}."


def _component(name: str, history: list[HistoryEntry], state: ClusterFacts) -> Component:
    version = last_completed(history)
    if history and history[0].state != "Completed":
        phase, assessment = Phase.UPDATING, Assessment.PROGRESSING
    elif versions.at_least(version, state.requested_version or state.desired_version):
        phase, assessment = Phase.UPDATED, Assessment.COMPLETED
    else:
        phase, assessment = Phase.PENDING, Assessment.OUTDATED
    return Component(name=name, version=version, phase=phase, assessment=assessment)
