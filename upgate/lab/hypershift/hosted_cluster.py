"""The HostedCluster controller: the management-side components update first, and then the guest's operators."""

import re

from upgate.lab.hypershift import names
from upgate.lab.hypershift.scene import Scene
from upgate.lab.kinds import NODE, Object
from upgate.lab.objects import annotations_of, condition, find_condition, is_true, timestamp, with_conditions
from upgate.lab.openshift.releases import Release

MANIFESTS, STRIDE, WITHOUT_WORKERS = 900, 300, 837


def first_status(scene: Scene, release: Release) -> Object:
    entry = _entry(scene, release) | {"state": "Completed", "completionTime": timestamp(scene.now)}
    guest = {"desired": release.describe(), "history": [entry | {"verified": False}], "observedGeneration": 1}
    return {
        "version": guest | {"availableUpdates": None},
        "controlPlaneVersion": {"desired": release.describe(), "history": [entry]},
        "kubeconfig": {"name": f"{scene.name}-admin-kubeconfig"},
    }


def reconcile(scene: Scene, cluster: Object) -> Object:
    spec, status = cluster["spec"], cluster["status"]
    guest, side = dict(status["version"]), dict(status["controlPlaneVersion"])
    paused, wanted = scene.paused(cluster), scene.release_of(spec["release"]["image"])
    running = Release.parse(guest["desired"]["version"])
    invalid = wanted is None or wanted.minor < running.minor
    refused = invalid or (wanted != running and _not_upgradeable(scene, cluster, wanted, running))

    done = re.search(r"(\d+) of", find_condition(cluster, "ClusterVersionProgressing").get("message", ""))
    manifests = int(done[1]) if done else 0
    if guest["history"][0]["state"] == "Partial":  # The guest's own operator carries on under a pause.
        workers = any(is_true(node, "Ready") for node in scene.guest.list(NODE))
        manifests = min(manifests + STRIDE, MANIFESTS if workers else WITHOUT_WORKERS)
        if manifests == MANIFESTS:
            guest["history"] = _completed(scene, guest["history"])
    if side["history"][0]["state"] == "Partial":  # So do Deployments.
        side["history"] = _completed(scene, side["history"])
    elif wanted and not paused and not refused:
        if side["desired"]["version"] != str(wanted):
            side = {"desired": wanted.describe(), "history": [_entry(scene, wanted), *side["history"]]}
        elif wanted != running:
            entry = _entry(scene, wanted) | {"verified": False, "completionTime": None}
            guest |= {"desired": wanted.describe(), "history": [entry, *guest["history"]]}
            running, manifests = wanted, 0
    guest |= _offers(scene, running, spec.get("channel", ""))

    updating = guest["history"][0]["state"] == "Partial"
    progress = (
        f"Working towards {running}: {manifests} of {MANIFESTS} done" if updating else f"Cluster version is {running}"
    )
    degraded = scene.faults.degraded or side["history"][0]["state"] == "Partial"
    progressing = wanted != running or scene.faults.progressing_never_clears
    unusable = f"failed to look up release image {spec['release']['image']}" if invalid else ""
    conditions = [
        *(scene.says(cluster, type, True) for type in ("Available", "EtcdAvailable", "ClusterVersionSucceeding")),
        *(scene.says(cluster, type, True) for type in ("ValidConfiguration", "SupportedHostedCluster")),
        scene.says(cluster, "Degraded", True, "UnavailableReplicas", "kube-apiserver has 1 unavailable replicas")
        if degraded
        else scene.says(cluster, "Degraded", False),
        scene.says(cluster, "ValidReleaseImage", not invalid, "InvalidImage" if invalid else "AsExpected", unusable),
        scene.says(
            cluster, "ClusterVersionUpgradeable", False, "AdminAckRequired", "An admin must acknowledge removals"
        )
        if scene.faults.not_upgradeable
        else scene.says(cluster, "ClusterVersionUpgradeable", True),
        scene.says(cluster, "ClusterVersionProgressing", updating, message=progress),
        scene.says(cluster, "Progressing", False, "Blocked", "The rollout is refused or paused")
        if refused or paused
        else scene.says(cluster, "Progressing", progressing),
        scene.reconciliation(cluster),
    ]
    _tell_guest(scene, guest, condition("Progressing", updating, message=progress, at=scene.now))
    changes = {"version": guest, "controlPlaneVersion": side}
    changes["conditions"] = with_conditions(status.get("conditions"), *conditions)  # type: ignore[assignment]
    return scene.management.set_status(cluster, status | changes)


def _not_upgradeable(scene: Scene, cluster: Object, wanted: Release | None, running: Release) -> bool:
    if not scene.faults.not_upgradeable or wanted is None:
        return False
    if (forced := annotations_of(cluster).get(names.HS + "force-upgrade-to")) is not None:
        return bool(forced != cluster["spec"]["release"]["image"])
    return wanted.minor != running.minor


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
