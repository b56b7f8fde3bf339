"""The cluster-version operator: it offers updates, accepts or refuses a request, and reports on its progress."""

from datetime import datetime, timedelta

from upgate.lab.kinds import Object
from upgate.lab.objects import digest, find_condition, is_true, timestamp, with_conditions
from upgate.lab.openshift import operators, preconditions
from upgate.lab.openshift.delays import Delays, Timers
from upgate.lab.openshift.faults import SlowOperator, UnreachableUpdateService
from upgate.lab.openshift.releases import Release, UpdateGraph
from upgate.lab.openshift.scene import Scene

MANIFESTS = 903


def history_entry(release: Release, started: datetime, *, verified: bool = True) -> Object:
    times = {"startedTime": timestamp(started), "completionTime": None}
    return {"state": "Partial", "version": str(release), "image": release.image(), "verified": verified, **times}


class VersionOperator:
    def __init__(self, graph: UpdateGraph) -> None:
        self._graph = graph
        self._downloading: Release | None = None
        self._downloaded: set[Release] = set()

    def reconcile(self, scene: Scene, timers: Timers, delays: Delays) -> None:
        cluster_version = scene.cluster_version
        before, generation = cluster_version["status"], cluster_version["metadata"]["generation"]
        status = cluster_version["status"] = dict(before)
        request = cluster_version["spec"].get("desiredUpdate") or {}
        image = _image_for(request, status)
        release = next((each for each in self._graph.releases if each.image() == image), None)
        wanted = bool(image) and image != scene.target.image()
        refusal = preconditions.refusal_to_download(scene, request, release) if wanted else None

        withdrawn_in_download = self._downloading is not None and not wanted
        if not self._download(release if wanted and not refusal else None, timers, delays.download):
            return  # The operator writes no status meanwhile, and sees no withdrawal.

        _copy_upgradeable(scene, timers, delays.upgradeable)
        if wanted and release and not refusal:
            refusal = preconditions.refusal_to_apply(scene, request, release)
        accepted = wanted and not refusal
        if accepted and release:
            _accept(scene, status, release, verified=not request.get("force"))
        unobserved = status["observedGeneration"] != generation
        if unobserved and (
            accepted or withdrawn_in_download or timers.elapsed("generation", delays.observed_generation)
        ):
            status["observedGeneration"] = generation

        conditions = [
            _report_request(scene, refusal),
            *_report_progress(scene, status),
            _offer_updates(scene, status, self._graph),
        ]
        if request.get("version") and not image:
            message = "when image is empty the update must be a previous version or an available update"
            conditions.append(scene.condition("Invalid", True, "InvalidClusterVersion", message))
        else:
            _drop_condition(status, "Invalid")
        status["conditions"] = with_conditions(status.get("conditions"), *conditions)
        _copy_upgradeable(scene, timers, 0 if accepted else delays.upgradeable)
        if status != before:
            # This conflicts if the request was withdrawn since it was read.
            scene.api.acting_as("cluster-version-operator").put(cluster_version, subresource="status")

    def _download(self, release: Release | None, timers: Timers, delay: int) -> bool:
        """Finish any download that has begun, then fetch this release. Return whether both are done."""
        for each in (self._downloading, release):
            if each is None or each in self._downloaded:
                continue
            self._downloading = each
            if not timers.elapsed(f"download {each}", delay):
                return False
            self._downloaded.add(each)
        self._downloading = None
        return True


def _image_for(request: Object, status: Object) -> str | None:
    known = (status["availableUpdates"] or []) + status["history"]
    by_version = (each["image"] for each in known if each["version"] == request.get("version"))
    return request.get("image") or next(by_version, None)


def _copy_upgradeable(scene: Scene, timers: Timers, delay: int) -> None:
    status, obstacle = scene.cluster_version["status"], preconditions.not_upgradeable(scene)
    if obstacle == preconditions.reported_obstacle(scene) or not timers.elapsed("upgradeable", delay):
        return
    if obstacle:
        copy = scene.condition("Upgradeable", False, *obstacle)
        status["conditions"] = with_conditions(status.get("conditions"), copy)
    else:
        _drop_condition(status, "Upgradeable")


def _drop_condition(status: Object, type: str) -> None:
    status["conditions"] = [each for each in status.get("conditions", []) if each["type"] != type]


def _report_request(scene: Scene, refusal: preconditions.Obstacle | None) -> Object:
    if refusal:
        return scene.condition("ReleaseAccepted", False, *refusal)
    message = f'Payload loaded version="{scene.target}" image="{scene.target.image()}" architecture="amd64"'
    return scene.condition("ReleaseAccepted", True, "PayloadLoaded", message)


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
