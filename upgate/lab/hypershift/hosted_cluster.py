"""The HostedCluster controller: the management-side components update first, and then the guest's operators."""

import json
import re
from datetime import datetime, timedelta

from upgate.lab.hypershift import names
from upgate.lab.hypershift.scene import Scene
from upgate.lab.kinds import CONFIG_MAP, NODE, Object
from upgate.lab.objects import annotations_of, condition, find_condition, is_true, timestamp, with_conditions
from upgate.lab.openshift.releases import Release

MANIFESTS, STRIDE, WITHOUT_WORKERS = 900, 300, 837
UPGRADEABLE_LAG = timedelta(minutes=2)


def install(scene: Scene, release: Release, *, reports_management_side: bool) -> Object:
    """Create the HostedControlPlane, and return the HostedCluster's first status."""
    entry = _entry(scene, release) | {"state": "Completed", "completionTime": timestamp(scene.now)}
    guest = {"desired": release.describe(), "history": [entry | {"verified": False}], "observedGeneration": 1}
    side = {"controlPlaneVersion": {"desired": release.describe(), "history": [entry]}}
    spec = {"releaseImage": release.image()}
    scene.management.apply(names.CONTROL_PLANE.new(scene.name, scene.home, spec=spec, status=side))
    status = {"version": guest | {"availableUpdates": None}, "kubeconfig": {"name": f"{scene.name}-admin-kubeconfig"}}
    return status | (side if reports_management_side else {})


def objecting_operators(scene: Scene) -> list[Object]:
    """Give each Upgradeable=False among the guest's ClusterOperators."""
    conditions = (find_condition(each, "Upgradeable") for each in scene.guest.list(names.CLUSTER_OPERATOR))
    return [each for each in conditions if each.get("status") == "False"]


def reconcile(scene: Scene, cluster: Object) -> Object:
    spec, status = cluster["spec"], cluster["status"]
    paused, wanted = scene.paused(cluster), scene.release_of(spec["release"]["image"])
    if wanted is None:  # The operator's first look at the image fails, before it has reported anything else.
        error = f"failed to get controlPlaneOperatorImage: cannot pull {spec['release']['image']}"
        failure = scene.says(cluster, "ReconciliationSucceeded", False, "ReconciliationError", error)
        return scene.management.set_status(
            cluster, status | {"conditions": with_conditions(status["conditions"], failure)}
        )

    guest, running = dict(status["version"]), Release.parse(status["version"]["desired"]["version"])
    invalid, objection = _invalid(scene, wanted, running), _objection(scene)
    refused = bool(invalid) or (
        wanted != running and objection is not None and not _overrides(cluster, wanted, running)
    )

    done = re.search(r"(\d+) of", find_condition(cluster, "ClusterVersionProgressing").get("message", ""))
    manifests = int(done[1]) if done else 0
    if guest["history"][0]["state"] == "Partial":  # The guest's own operator carries on under a pause.
        workers = any(is_true(node, "Ready") for node in scene.guest.list(NODE))
        manifests = min(manifests + STRIDE, MANIFESTS if workers else WITHOUT_WORKERS)
        if manifests == MANIFESTS:
            guest["history"] = _completed(scene, guest["history"])
    side, arrived = _management_side(scene, cluster, None if refused else wanted)
    if arrived and wanted != running:
        entry = _entry(scene, wanted) | {"verified": False, "completionTime": None}
        guest |= {"desired": wanted.describe(), "history": [entry, *guest["history"]]}
        running, manifests = wanted, 0
    guest |= _offers(scene, running, spec.get("channel", ""))

    updating = guest["history"][0]["state"] == "Partial"
    progress = (
        f"Working towards {running}: {manifests} of {MANIFESTS} done" if updating else f"Cluster version is {running}"
    )
    degraded = scene.faults.degraded or (side["history"][0]["state"] == "Partial" and not paused)
    progressing = wanted != running or scene.faults.progressing_never_clears
    conditions = [
        *(scene.says(cluster, type, True) for type in ("Available", "EtcdAvailable", "ClusterVersionSucceeding")),
        *(scene.says(cluster, type, True) for type in ("ValidConfiguration", "SupportedHostedCluster")),
        scene.says(cluster, "Degraded", True, "UnavailableReplicas", "kube-apiserver has 1 unavailable replicas")
        if degraded
        else scene.says(cluster, "Degraded", False),
        scene.says(cluster, "ValidReleaseImage", not invalid, "InvalidImage" if invalid else "AsExpected", invalid),
        scene.says(cluster, "ClusterVersionUpgradeable", objection is None, *objection or ()),
        scene.says(cluster, "ClusterVersionProgressing", updating, message=progress),
        scene.says(cluster, "Progressing", False, "Blocked", "The rollout is refused or paused")
        if refused or paused
        else scene.says(cluster, "Progressing", progressing, "Progressing" if progressing else "AsExpected"),
        scene.reconciliation(cluster),
        scene.says(cluster, "ReconciliationSucceeded", True),
    ]
    _tell_guest(scene, guest, condition("Progressing", updating, message=progress, at=scene.now))
    changes: Object = {"version": guest, "conditions": with_conditions(status.get("conditions"), *conditions)}
    if "controlPlaneVersion" in status:
        changes["controlPlaneVersion"] = side
    return scene.management.set_status(cluster, status | changes)


def _management_side(scene: Scene, cluster: Object, wanted: Release | None) -> tuple[Object, bool]:
    """Move the HostedControlPlane one step. Return its version, and whether the guest's operator comes next."""
    plane = scene.management.get(names.CONTROL_PLANE, scene.name, scene.home)
    side = plane["status"]["controlPlaneVersion"]
    if scene.paused(cluster):  # Its components update in turn, so a pause leaves them partway.
        return side, False
    if side["history"][0]["state"] == "Partial":
        side = side | {"history": _completed(scene, side["history"])}
    elif wanted and side["desired"]["version"] != str(wanted):
        side = {"desired": wanted.describe(), "history": [_entry(scene, wanted), *side["history"]]}
        patch = {"spec": {"releaseImage": cluster["spec"]["release"]["image"]}}
        plane = scene.management.merge_patch(names.CONTROL_PLANE, scene.name, patch, scene.home)
    else:
        return side, wanted is not None
    scene.management.set_status(plane, {"controlPlaneVersion": side})
    return side, False


def _invalid(scene: Scene, wanted: Release, running: Release) -> str:
    if wanted == running:
        return ""
    if wanted.minor < running.minor:
        return f"cannot go back from {running} to {wanted}"
    listed = scene.management.get(CONFIG_MAP, "supported-versions", names.OPERATOR_NAMESPACE)["data"]
    supported = json.loads(listed["supported-versions"])["versions"]
    return (
        "" if f"4.{wanted.minor}" in supported else f"{wanted} is beyond {supported[0]}, the newest that is supported"
    )


def _objection(scene: Scene) -> tuple[str, str] | None:
    """Give the reason and the message of ClusterVersionUpgradeable=False."""
    if scene.faults.not_upgradeable:
        return "AdminAckRequired", "An admin must acknowledge removals"
    for each in objecting_operators(scene):
        if scene.now - datetime.fromisoformat(each["lastTransitionTime"]) >= UPGRADEABLE_LAG:
            return each["reason"], each["message"]
    return None


def _overrides(cluster: Object, wanted: Release, running: Release) -> bool:
    """Tell whether this request goes ahead although the cluster is not upgradeable."""
    if (forced := annotations_of(cluster).get(names.HS + "force-upgrade-to")) is not None:
        return bool(forced == cluster["spec"]["release"]["image"])
    return wanted.minor == running.minor


def _entry(scene: Scene, release: Release) -> Object:
    return {"version": str(release), "image": release.image(), "state": "Partial", "startedTime": timestamp(scene.now)}


def _completed(scene: Scene, history: list[Object]) -> list[Object]:
    return [history[0] | {"state": "Completed", "completionTime": timestamp(scene.now)}, *history[1:]]


def _offers(scene: Scene, running: Release, channel: str) -> Object:
    updates, risks = scene.graph.updates(running, channel), scene.graph.risks
    conditional = [{"release": each.describe(), "risks": [risks[each].describe()]} for each in updates if each in risks]
    available = [each.describe() for each in updates if each not in risks]
    return {"availableUpdates": available or None, "conditionalUpdates": conditional}


def _tell_guest(scene: Scene, version: Object, progressing: Object) -> None:
    own = scene.guest.get(names.CLUSTER_VERSION, "version")
    conditions = with_conditions(own.get("status", {}).get("conditions"), progressing)
    scene.guest.set_status(own, version | {"conditions": conditions})
