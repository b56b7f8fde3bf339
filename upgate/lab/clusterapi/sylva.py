"""A GitOps owner that upgrades as Sylva does: hop by hop, with `spec.paused` on its workers until the last."""

from dataclasses import dataclass, field

from upgate.lab.api import ApiError
from upgate.lab.clusterapi import control_plane
from upgate.lab.clusterapi.dialect import PAUSED, nest
from upgate.lab.clusterapi.scene import Fault, Scene
from upgate.lab.kinds import Object
from upgate.lab.objects import annotations_of, merged

MANAGER = "helm-controller"


@dataclass
class Sylva:
    hops: list[tuple[str, str | None]] = field(default_factory=list)
    """The versions still to declare, each with its template. The first is declared now, and drift from it undone."""
    patience: int = 3
    """How many ticks pass between a hop's readiness and the next hop."""
    ready_for: int = 0

    def reconcile(self, scene: Scene) -> None:
        if scene.suffers(Fault.PAUSES_PRUNED):
            for obj in (scene.plane, *scene.all("MachineDeployment")):
                foreign = [key for key in annotations_of(obj) if key == PAUSED or "upgate.io/" in key]
                _declare(scene, obj, {"metadata": {"annotations": dict.fromkeys(foreign)}} if foreign else {})
        if not self.hops:
            return
        if len(self.hops) > 1 and scene.plane["spec"]["version"] == self.hops[0][0] and control_plane.stable(scene):
            scene.busy = True
            self.ready_for += 1
            if self.ready_for > self.patience:
                self.hops, self.ready_for = self.hops[1:], 0
        self._apply(scene, *self.hops[0])

    def _apply(self, scene: Scene, version: str, template: str | None) -> None:
        if scene.blueprint.topology:
            try:
                _declare(scene, scene.cluster, nest(version, "spec", "topology", "version"))
            except ApiError as error:  # It tries again until the webhook lets it.
                if error.reason != "Invalid":
                    raise
            return
        image = {"name": template} if template else {}
        path = scene.dialect.template_path(scene.blueprint.provider)
        _declare(scene, scene.plane, merged({"spec": {"version": version}}, nest(image, *path)))
        for deployment in scene.all("MachineDeployment"):
            machine = {"version": version, "infrastructureRef": image}
            _declare(scene, deployment, {"spec": {"paused": len(self.hops) > 1, "template": {"spec": machine}}})


def _declare(scene: Scene, obj: Object, patch: Object) -> None:
    if merged(obj, patch) != obj:
        scene.patch(obj, patch, manager=MANAGER)
