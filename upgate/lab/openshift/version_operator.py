"""The cluster-version operator: it offers updates, accepts or refuses a request, and reports on its progress."""

from datetime import datetime, timedelta

from upgate.lab.kinds import Object
from upgate.lab.objects import digest, find_condition, is_true, timestamp, with_conditions
from upgate.lab.openshift import operators, preconditions
from upgate.lab.openshift.faults import SlowOperator, UnreachableUpdateService
from upgate.lab.openshift.releases import Release, UpdateGraph
from upgate.lab.openshift.scene import Scene

MANIFESTS = 903
ONLY_WHILE_THEY_APPLY = ("Invalid", "Upgradeable")


def history_entry(release: Release, started: datetime, *, verified: bool = True) -> Object:
    times = {"startedTime": timestamp(started), "completionTime": None}
    return {"state": "Partial", "version": str(release), "image": release.image(), "verified": verified, **times}


def reconcile(scene: Scene, graph: UpdateGraph) -> None:
    cluster_version = scene.cluster_version
    before = cluster_version["status"]
    status = cluster_version["status"] = before | {"observedGeneration": cluster_version["metadata"]["generation"]}
    conditions = [
        *_consider_request(scene, status, graph),
        *_report_progress(scene, status),
        _offer_updates(scene, status, graph),
    ]
    if obstacle := preconditions.not_upgradeable(scene):
        conditions.append(scene.condition("Upgradeable", False, *obstacle))
    lapsed = set(ONLY_WHILE_THEY_APPLY) - {each["type"] for each in conditions}
    kept = [each for each in before.get("conditions", []) if each["type"] not in lapsed]
    status["conditions"] = with_conditions(kept, *conditions)
    if status != before:
        # This conflicts if the request was withdrawn since it was read.
        scene.api.acting_as("cluster-version-operator").put(cluster_version, subresource="status")


def _consider_request(scene: Scene, status: Object, graph: UpdateGraph) -> list[Object]:
    request = scene.cluster_version["spec"].get("desiredUpdate") or {}
    image, conditions = request.get("image"), []
    if request and not image:
        known = (status["availableUpdates"] or []) + status["history"]
        image = next((each["image"] for each in known if each["version"] == request.get("version")), None)
        if not image:
            message = "when image is empty the update must be a previous version or an available update"
            conditions.append(scene.condition("Invalid", True, "InvalidClusterVersion", message))
    if image and image != scene.target.image():
        release = next((each for each in graph.releases if each.image() == image), None)
        if refusal := preconditions.refusal(scene, request, release):
            return [scene.condition("ReleaseAccepted", False, *refusal)]
        assert release
        _accept(scene, status, release, verified=not request.get("force"))
    message = f'Payload loaded version="{scene.target}" image="{scene.target.image()}" architecture="amd64"'
    return [*conditions, scene.condition("ReleaseAccepted", True, "PayloadLoaded", message)]


def _accept(scene: Scene, status: Object, release: Release, *, verified: bool) -> None:
    latest, *older = status["history"]
    ended = latest | {"completionTime": latest["completionTime"] or timestamp(scene.now)}
    status["history"] = [history_entry(release, scene.now, verified=verified), ended, *older]
    status["desired"], status["versionHash"] = release.describe(), digest(str(release))[:12]
    scene.target = release


def _report_progress(scene: Scene, status: Object) -> list[Object]:
    target, waiting_on = scene.target, operators.awaited(scene)
    latest, *older = status["history"]
    if latest["state"] == "Partial" and not waiting_on:
        latest = latest | {"state": "Completed", "completionTime": timestamp(scene.now)}
        status["history"] = [latest, *older]
    failing = _failing(scene, waiting_on)
    if latest["state"] == "Completed":
        progressing = scene.condition("Progressing", False, message=f"Cluster version is {target}")
    elif failing["status"] == "True":
        message = f"Unable to apply {target}: {failing['message']}"
        progressing = scene.condition("Progressing", True, failing["reason"], message)
    else:
        share = sum(operators.version_of(each) == str(target) for each in scene.operators.values()) / len(
            scene.operators
        )
        done = f"{int(share * MANIFESTS)} of {MANIFESTS} done ({share:.0%} complete)"
        message = f"Working towards {target}: {done}, waiting on {', '.join(waiting_on)}"
        progressing = scene.condition("Progressing", True, "ClusterOperatorsUpdating", message)
    completed = next(entry["version"] for entry in status["history"] if entry["state"] == "Completed")
    return [scene.condition("Available", True, message=f"Done applying {completed}"), failing, progressing]


def _failing(scene: Scene, waiting_on: list[str]) -> Object:
    for name in waiting_on:
        if not is_true(scene.operators[name], "Available"):
            message = f"Cluster operator {name} is not available"
            return scene.condition("Failing", True, "ClusterOperatorNotAvailable", message)
        if is_true(scene.operators[name], "Degraded"):
            return scene.condition("Failing", True, "ClusterOperatorDegraded", f"Cluster operator {name} is degraded")
    for name in waiting_on:
        progressing = find_condition(scene.operators[name], "Progressing")
        if progressing["status"] == "True":
            scene.awaits_deadline = True
            minutes = 90 if name == operators.MCO else 30
            fault = scene.fault(SlowOperator, name)
            since = datetime.fromisoformat(progressing["lastTransitionTime"]) - (fault.age if fault else timedelta())
            if scene.now - since > timedelta(minutes=minutes):
                message = f"waiting on {name} over {minutes} minutes which is longer than expected"
                return scene.condition("Failing", None, "SlowClusterOperator", message)
    return scene.condition("Failing", False)


def _offer_updates(scene: Scene, status: Object, graph: UpdateGraph) -> Object:
    channel = scene.cluster_version["spec"].get("channel")
    earlier = {each["release"]["version"]: each["conditions"] for each in status.pop("conditionalUpdates", [])}
    status["availableUpdates"] = None
    if not channel:
        return scene.condition("RetrievedUpdates", False, "NoChannel", "The update channel has not been configured.")
    if scene.fault(UnreachableUpdateService):
        return scene.condition(
            "RetrievedUpdates", False, "RemoteFailed", "Unable to retrieve available updates: timeout"
        )
    if channel not in scene.target.channels:
        message = f'currently reconciling cluster version {scene.target} not found in the "{channel}" channel'
        return scene.condition("RetrievedUpdates", False, "VersionNotFound", message)
    updates = graph.updates(scene.target, channel)
    status["availableUpdates"] = [each.describe() for each in updates if each not in graph.risks] or None
    for release in updates:
        if risk := graph.risks.get(release):
            verdict = scene.condition("Recommended", False, risk.name, risk.message)
            conditions = with_conditions(earlier.get(str(release)), verdict)
            update = {"release": release.describe(), "risks": [risk.describe()], "conditions": conditions}
            status.setdefault("conditionalUpdates", []).append(update)
    return scene.condition("RetrievedUpdates", True)
