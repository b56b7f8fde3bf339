"""The machine-config controller: it renders each pool's config, picks the nodes to update and counts them."""

from upgate.lab import selectors
from upgate.lab.kinds import Object
from upgate.lab.nodes import ZONE
from upgate.lab.objects import annotations_of, digest, is_true, labels_of, name_of, with_conditions
from upgate.lab.openshift.config_nodes import ConfigNodes
from upgate.lab.openshift.daemon import annotate
from upgate.lab.openshift.names import CONFIG_ROLE, MACHINE_CONFIG, POOL, RELEASE_VERSION, note
from upgate.lab.openshift.releases import Release
from upgate.lab.openshift.scene import Scene

MANAGER = "machine-config-controller"


def base_configs(release: Release) -> list[Object]:
    """The MachineConfigs that a release brings with it."""
    return [
        MACHINE_CONFIG.new(
            f"00-{role}",
            labels={CONFIG_ROLE: role},
            annotations={RELEASE_VERSION: str(release)},
            spec={"osImageURL": release.image("coreos")},
        )
        for role in ("master", "worker")
    ]


def render(scene: Scene) -> None:
    api = scene.api.acting_as(MANAGER)
    for name, pool in scene.pools.items():
        selector = pool["spec"].get("machineConfigSelector")
        sources = [each for each in scene.configs.values() if selector and selectors.selects(selector, labels_of(each))]
        base = next((each for each in sources if RELEASE_VERSION in annotations_of(each)), None)
        rendered = f"rendered-{name}-{digest([each.get('spec') for each in sources])[:32]}"
        if not base or config_of(pool) == rendered:
            continue
        if rendered not in scene.configs:
            annotations = {RELEASE_VERSION: annotations_of(base)[RELEASE_VERSION]}
            api.create(MACHINE_CONFIG.new(rendered, annotations=annotations, spec=base["spec"]))
        references = [
            {"apiVersion": each["apiVersion"], "kind": each["kind"], "name": name_of(each)} for each in sources
        ]
        api.merge_patch(POOL, name, {"spec": {"configuration": {"name": rendered, "source": references}}})


def roll(scene: Scene, config_nodes: ConfigNodes | None) -> None:
    for name, pool in scene.pools.items():
        if not (config := config_of(pool)):
            continue
        nodes = scene.members[name]
        for node in _next_nodes(pool, nodes):
            if config_nodes:
                config_nodes.announce(scene, node, config)
            annotate(scene, node, {"desiredConfig": config})
        # The generation is the one that the choice above was based on, so a pause that came since is not yet observed.
        scene.api.acting_as(MANAGER).set_status(pool, _status(scene, pool, nodes))


def config_of(pool: Object) -> str:
    return str(pool["spec"].get("configuration", {}).get("name", ""))


def runs(node: Object, config: str) -> bool:
    return note(node, "currentConfig") == note(node, "desiredConfig") == config and note(node, "state") == "Done"


def _available(node: Object) -> bool:
    return runs(node, note(node, "desiredConfig")) and is_true(node, "Ready") and not node["spec"].get("unschedulable")


def _next_nodes(pool: Object, nodes: list[Object]) -> list[Object]:
    if pool["spec"].get("paused"):
        return []
    limit = pool["spec"].get("maxUnavailable", 1)
    if isinstance(limit, str):
        limit = len(nodes) * int(limit.rstrip("%")) // 100
    available = list(filter(_available, nodes))
    room = max(limit, 1) - (len(nodes) - len(available))
    return sorted((node for node in available if not runs(node, config_of(pool))), key=_turn)[: max(room, 0)]


def _turn(node: Object) -> tuple[str, str, int, str]:
    """By zone, then oldest first. Nodes made in the same second go in the order of their numbers."""
    return labels_of(node).get(ZONE, "~"), node["metadata"]["creationTimestamp"], len(name_of(node)), name_of(node)


def _status(scene: Scene, pool: Object, nodes: list[Object]) -> Object:
    before, config = pool.get("status", {}), config_of(pool)
    updated = [node for node in nodes if runs(node, config)]
    degraded = [node for node in nodes if note(node, "state") in ("Degraded", "Unreconcilable")]
    done = len(updated) == len(nodes)
    if done:
        updating = scene.condition("Updating", False)
    elif pool["spec"].get("paused"):
        updating = scene.condition("Updating", False, message=f"Pool is paused; will not update to {config}")
    else:
        updating = scene.condition("Updating", True, message=f"All nodes are updating to MachineConfig {config}")
    reports = ", ".join(f'Node {name_of(node)} is reporting: "{note(node, "reason")}"' for node in degraded)
    summary = f"{len(degraded)} nodes are reporting degraded status on sync" if degraded else ""
    return {
        "observedGeneration": pool["metadata"]["generation"],
        "configuration": pool["spec"]["configuration"] if done else before.get("configuration", {}),
        "machineCount": len(nodes),
        "updatedMachineCount": len(updated),
        "readyMachineCount": sum(map(_available, updated)),
        "unavailableMachineCount": len(nodes) - sum(map(_available, nodes)),
        "degradedMachineCount": len(degraded),
        "conditions": with_conditions(
            before.get("conditions"),
            scene.condition("RenderDegraded", False),
            scene.condition("NodeDegraded", bool(degraded), summary, reports),
            scene.condition("Degraded", bool(degraded)),
            scene.condition("Updated", done, message=f"All nodes are updated with {config}" if done else ""),
            updating,
        ),
    }
