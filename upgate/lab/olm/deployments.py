"""The Deployment that runs an operator, and its rollout."""

from upgate.lab.api import Api
from upgate.lab.kinds import DEPLOYMENT, Object
from upgate.lab.objects import condition
from upgate.lab.olm.catalog import Bundle


def deploy(api: Api, bundle: Bundle, namespace: str, labels: dict[str, str], annotations: dict[str, str]) -> Object:
    """Create or update the operator's Deployment. The annotations go on its Pods."""
    selector = {"app": bundle.package}
    pod = {"containers": [{"name": "manager", "image": bundle.image}]}
    template = {"metadata": {"labels": selector, "annotations": annotations}, "spec": pod}
    spec = {"replicas": 1, "selector": {"matchLabels": selector}, "template": template}
    return api.apply(DEPLOYMENT.new(bundle.package, namespace, labels=labels, spec=spec))


def roll(api: Api, deployment: Object, *, starts: bool) -> None:
    """Take the rollout one stage further. The old Pod stays available until the new one is."""
    if (deployment.get("status") or {}).get("observedGeneration") != deployment["metadata"]["generation"]:
        _report(api, deployment, 2, condition("Progressing", True, "ReplicaSetUpdated"))
    elif starts:
        finish(api, deployment)
    else:
        _report(api, deployment, 2, condition("Progressing", False, "ProgressDeadlineExceeded"))


def finish(api: Api, deployment: Object) -> None:
    _report(api, deployment, 1, condition("Progressing", True, "NewReplicaSetAvailable"))


def stage(deployment: Object) -> str:
    """Return the reason of its Progressing condition, or nothing while that describes an earlier spec."""
    status = deployment.get("status") or {}
    observed = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return str(status["conditions"][0]["reason"]) if observed else ""


def _report(api: Api, deployment: Object, replicas: int, progressing: Object) -> None:
    if stage(deployment) == progressing["reason"]:
        return
    counts = {"replicas": replicas, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}
    seen = {"observedGeneration": deployment["metadata"]["generation"]}
    api.set_status(deployment, counts | seen | {"conditions": [progressing]})
