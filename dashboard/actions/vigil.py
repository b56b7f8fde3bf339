"""Remembering how steps fare, and holding one by itself when a gate turns bad and stays so."""

from dashboard import jobs
from dashboard.actions.base import UPGATE, audit
from dashboard.models import Hold
from dashboard.standing import UpgradeView
from upgate import vigilance


def keep_vigil(view: UpgradeView) -> bool:
    """Whether anything was recorded. The caller holds the cluster's lock."""
    recorded = False
    for update in vigilance.follow(view.standing, [step.status for step in view.steps]):
        row = view.steps[update.position].row
        if update.vigil != row.vigil:
            row.remembered, recorded = update.vigil, True
            row.save(update_fields=["remembered"])
        if update.hold:
            step, cluster = view.steps[update.hold_position], view.row.cluster
            step.row.holds.create(
                scope=Hold.Scope.STEP, cluster=cluster, reason=update.hold, automatic=True, **UPGATE.signature()
            )
            summary = f"Held automatically: {step.row}"
            audit(UPGATE, "step.held", summary, step.row, reason=update.hold, seeing=step.status, automatic=True)
            jobs.enqueue("drive", cluster.pk)
            recorded = True
    return recorded
