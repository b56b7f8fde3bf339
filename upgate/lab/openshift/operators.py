"""Cluster operators, which update one run level after another."""

from upgate.lab.kinds import DEPLOYMENT, Object
from upgate.lab.objects import condition, is_true, labels_of, with_conditions
from upgate.lab.openshift import faults, pools
from upgate.lab.openshift.names import MCO_DEPLOYMENT, REQUIRED_FOR_UPGRADE
from upgate.lab.openshift.releases import Release
from upgate.lab.openshift.scene import Scene

MCO = "machine-config"
RUN_LEVELS = (
    ("config-operator",),
    ("etcd", "kube-apiserver"),
    ("kube-controller-manager", "kube-scheduler"),
    ("cloud-controller-manager", "control-plane-machine-set", "machine-api", "openshift-apiserver"),
    ("authentication", "console", "image-registry", "ingress", "insights", "marketplace"),
    ("monitoring", "node-tuning", "operator-lifecycle-manager", "service-ca", "storage"),
    ("dns", "network"),
    (MCO,),
)
OPERATORS = tuple(name for level in RUN_LEVELS for name in level)


def versions(name: str, release: Release) -> list[Object]:
    image = [{"name": "operator-image", "version": release.image(MCO)}] if name == MCO else []
    return [{"name": "operator", "version": str(release)}, *image]


def version_of(operator: Object) -> str:
    return next((each["version"] for each in operator["status"]["versions"] if each["name"] == "operator"), "")


def is_healthy(operator: Object) -> bool:
    return is_true(operator, "Available") and not is_true(operator, "Degraded")


def awaited(scene: Scene) -> list[str]:
    """The operators of the first unfinished run level that are behind or unhealthy."""

    def unfinished(name: str) -> bool:
        return version_of(scene.operators[name]) != str(scene.target) or not is_healthy(scene.operators[name])

    return next((names for level in RUN_LEVELS if (names := list(filter(unfinished, level)))), [])


def mco_deployment(image: str) -> Object:
    name, labels = MCO_DEPLOYMENT[0], {"k8s-app": MCO_DEPLOYMENT[0]}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": name, "image": image}]}}
    return DEPLOYMENT.new(*MCO_DEPLOYMENT, spec={"selector": {"matchLabels": labels}, "template": template})


def reconcile(scene: Scene) -> None:
    their_turn = awaited(scene)
    for name in OPERATORS:
        operator = scene.operators[name]
        health = _health(scene, name)
        status = operator["status"] | {"conditions": with_conditions(operator["status"].get("conditions"), *health)}
        progressing = is_true(operator, "Progressing")
        if name in their_turn and version_of(operator) != str(scene.target):
            if progressing and _finish(scene, name) and is_healthy({"status": status}):
                progressing, status["versions"] = False, versions(name, scene.target)
            else:
                progressing = True
        elif version_of(operator) == str(scene.target):
            progressing = False
        why = ("Updating", f"Working towards {scene.target}") if progressing else ("AsExpected", "")
        status["conditions"] = with_conditions(status["conditions"], scene.condition("Progressing", progressing, *why))
        operator.update(scene.api.acting_as(name).set_status(operator, status))


def _finish(scene: Scene, name: str) -> bool:
    """Do the operator's own part of the update, and say whether it is done."""
    if scene.fault(faults.SlowOperator, name):
        return False
    if name != MCO:
        return True
    if scene.release_of("00-master") != scene.target:
        for obj in (mco_deployment(scene.target.image(MCO)), *pools.base_configs(scene.target)):
            scene.api.acting_as("machine-config-operator").apply(obj)
        return False
    return all(
        scene.release_of(pools.config_of(pool)) == scene.target and pools.runs(node, pools.config_of(pool))
        for pool_name, pool in scene.pools.items()
        if REQUIRED_FOR_UPGRADE in labels_of(pool)
        for node in scene.members[pool_name]
    )


def _health(scene: Scene, name: str) -> list[Object]:
    own = {MCO: _pool_trouble, "kube-apiserver": _kubelet_skew}
    found = {each["type"]: each for each in own[name](scene)} if name in own else {}
    conditions = []
    for type, healthy, kind, reason in (
        ("Available", True, faults.UnavailableOperator, "NoReplicasAvailable"),
        ("Degraded", False, faults.DegradedOperator, "DeploymentDegraded"),
        ("Upgradeable", True, faults.NotUpgradeableOperator, "ActionRequired"),
    ):
        if fault := scene.fault(kind, name):
            conditions.append(condition(type, not healthy, reason, fault.message, at=scene.now - fault.age))
        else:
            conditions.append(found.get(type) or scene.condition(type, healthy, "AsExpected"))
    return conditions


def _pool_trouble(scene: Scene) -> list[Object]:
    updating = is_true(scene.operators[MCO], "Progressing")
    conditions = []
    for name, pool in scene.pools.items():
        required = REQUIRED_FOR_UPGRADE in labels_of(pool)
        if required and pool["spec"].get("paused"):
            message = f"error required MachineConfigPool {name} is paused and cannot sync until it is unpaused"
            conditions.append(scene.condition("Degraded", True, "RequiredPoolsFailed", message))
        if is_true(pool, "Degraded"):
            message = f"error MachineConfigPool {name} is not ready: it is degraded"
            conditions.append(scene.condition("Upgradeable", False, "DegradedPool", message))
            if required or updating:
                conditions.append(scene.condition("Degraded", True, "RequiredPoolsFailed", message))
    return conditions


def _kubelet_skew(scene: Scene) -> list[Object]:
    """Kubelets may trail an odd release by one minor and an even one by two."""
    release = Release.parse(version_of(scene.operators["kube-apiserver"]))
    oldest_allowed_next = release.kubernetes_minor - release.minor % 2
    lagging = [
        node
        for nodes in scene.members.values()
        for node in nodes
        if int(node["status"]["nodeInfo"]["kubeletVersion"].split(".")[1]) < oldest_allowed_next
    ]
    message = f"Kubelet minor versions on {len(lagging)} nodes will not be supported in the next minor version."
    reason = "KubeletMinorVersion_KubeletMinorVersionUnsupportedNextUpgrade"
    return [scene.condition("Upgradeable", False, reason, message)] if lagging else []
