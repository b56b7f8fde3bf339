"""A GitOps owner that upgrades as Sylva does: hop by hop, with `spec.paused` on its workers until the last."""

from dataclasses import dataclass, field

from upgate.lab.api import ApiError
from upgate.lab.clusterapi import control_plane
from upgate.lab.clusterapi.context import Fault, ReconcileContext
from upgate.lab.clusterapi.dialect import PAUSED, nest
from upgate.lab.kinds import Object
from upgate.lab.objects import annotations_of, merged

MANAGER = "helm-controller"


@dataclass
class Sylva:
    """The GitOps owner of one Cluster."""

    hops: list[tuple[str, str | None]] = field(default_factory=list)
    """The versions still to declare, each with its template. The first is declared now, and drift is reverted."""
    patience: int = 3
    """How many ticks pass between a hop's readiness and the next hop."""
    ready_for: int = 0

    def reconcile(self, context: ReconcileContext) -> None:
        if context.has_fault(Fault.PAUSES_PRUNED):
            for obj in (context.plane, *context.all("MachineDeployment")):
                foreign = [key for key in annotations_of(obj) if key == PAUSED or "upgate.io/" in key]
                _declare(context, obj, {"metadata": {"annotations": dict.fromkeys(foreign)}} if foreign else {})
        if not self.hops:
            return
        if len(self.hops) > 1 and context.plane["spec"]["version"] == self.hops[0][0] and control_plane.stable(context):
            context.busy = True
            self.ready_for += 1
            if self.ready_for > self.patience:
                self.hops, self.ready_for = self.hops[1:], 0
        self._apply(context, *self.hops[0])

    def _apply(self, context: ReconcileContext, version: str, template: str | None) -> None:
        if context.blueprint.topology:
            try:
                _declare(context, context.cluster, nest(version, "spec", "topology", "version"))
            except ApiError as error:  # It tries again until the webhook lets it.
                if error.reason != "Invalid":
                    raise
            return
        image = {"name": template} if template else {}
        path = context.dialect.template_path(context.blueprint.provider)
        _declare(context, context.plane, merged({"spec": {"version": version}}, nest(image, *path)))
        for deployment in context.all("MachineDeployment"):
            machine = {"version": version, "infrastructureRef": image}
            _declare(context, deployment, {"spec": {"paused": len(self.hops) > 1, "template": {"spec": machine}}})


def _declare(context: ReconcileContext, obj: Object, patch: Object) -> None:
    context.patch_if_changed(obj, patch, manager=MANAGER)
