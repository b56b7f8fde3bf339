"""The two controllers that copy a KubeletConfig. Unfixed, each makes its copy immutable, and then cannot update it."""

import yaml

from upgate.lab.api import Api, ApiError
from upgate.lab.hypershift import names
from upgate.lab.hypershift.scene import Scene
from upgate.lab.kinds import CONFIG_MAP, Object
from upgate.lab.objects import labels_of, name_of

_LABELS = {"KubeletConfig": names.KUBELET, "ContainerRuntimeConfig": names.HS + "containerruntimeconfig-config"}


def sources(scene: Scene, pool: Object) -> list[Object]:
    """Raises ValueError for one that is missing or broken."""
    found = []
    for entry in pool["spec"].get("config", []):
        source = scene.management.find(CONFIG_MAP, entry["name"], scene.namespace)
        if source is None:
            raise ValueError(f'ConfigMap "{entry["name"]}" not found')
        _kinds(source)
        found.append(source)
    return found


def to_control_plane(scene: Scene, pool: str, configs: list[Object]) -> str:
    """The API server's refusal, if there is one."""
    for source in configs:
        labels = {_LABELS[kind]: "true" for kind in _kinds(source) if kind in _LABELS}
        if labels:
            labels |= {names.HS + "mirrored-config": "true", names.POOL: pool}
            name = names.shorten(name_of(source), pool)
            mirror = CONFIG_MAP.new(name, scene.home, labels=labels, data=source["data"])
            if refusal := _copy(scene.management, mirror, fixed=scene.control_plane_fix):
                return refusal
    return ""


def to_guest(scene: Scene) -> None:
    """A refusal shows nowhere. A copy whose original is missing is deleted, however briefly it is missing."""
    originals = scene.management.list(CONFIG_MAP, scene.home, labels=f"{names.KUBELET}=true")
    for each in originals:
        mirror = CONFIG_MAP.new(name_of(each), names.GUEST_NAMESPACE, labels=labels_of(each), data=each["data"])
        _copy(scene.guest, mirror, fixed=scene.guest_fix)
    for copy in scene.guest.list(CONFIG_MAP, names.GUEST_NAMESPACE, labels=f"{names.KUBELET}=true"):
        if name_of(copy) not in map(name_of, originals):
            scene.guest.delete(CONFIG_MAP, name_of(copy), names.GUEST_NAMESPACE, missing_ok=True)


def _kinds(source: Object) -> list[str]:
    try:
        return [document["kind"] for document in yaml.safe_load_all(source["data"]["config"])]
    except (yaml.YAMLError, KeyError, TypeError):
        cause = (
            f"Object 'Kind' is missing in '{source['data'].get('config')}'"  # The decoder quotes what it cannot read.
        )
        raise ValueError(f'configmap "{name_of(source)}" failed validation: {cause}') from None


def _copy(api: Api, mirror: Object, *, fixed: bool) -> str:
    name, namespace = name_of(mirror), mirror["metadata"]["namespace"]
    mirror = mirror if fixed else mirror | {"immutable": True}
    existing = api.find(CONFIG_MAP, name, namespace)
    if existing and fixed and existing.get("immutable"):
        api.delete(CONFIG_MAP, name, namespace)
        existing = None
    try:
        if existing is None:
            api.create(mirror)
        elif (existing.get("data"), existing.get("immutable")) != (mirror["data"], mirror.get("immutable")):
            api.put(mirror | {"metadata": existing["metadata"]})
    except ApiError as error:
        if error.status != 422:
            raise
        return error.message
    return ""
