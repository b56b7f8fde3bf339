"""Making a restored database safe. It lacks every hold, withdrawal and revocation made since its backup."""

import logging

from django.db import transaction

from dashboard.actions.confirmations import suspend_access
from dashboard.actions.holds import hold_fleet
from dashboard.audit import UPGATE, Actor, audit
from dashboard.db import clock, origin
from dashboard.db.rows import update
from dashboard.locks import lock_fleet
from dashboard.models import Approval, Cluster, Connection, Notification, Proposal, Waiver
from dashboard.models.notifications import RESOLVED
from dashboard.reconcile.cluster import reconcile
from dashboard.reconcile.endings import lapse

logger = logging.getLogger(__name__)

UNREAD = "This cluster has not been read since Upgate's database was restored."


def reset_if_restored() -> None:
    """Run `reset_after_restore` if PostgreSQL shows that the database was loaded from a dump. It runs once for each."""
    if origin.is_verified():
        return
    origin.require_fully_loaded()  # A reset would miss the tokens and approvals that are still to come.
    with transaction.atomic():
        lock_fleet()
        if origin.is_restored_copy():
            logger.warning("The database was restored from a dump. The fleet is held. Run `upgate user confirm`.")
            reset_after_restore(UPGATE, "a dump of the database")
        else:  # It is new, or has been through pg_upgrade, or another process has just reset it.
            origin.record()


@transaction.atomic
def reset_after_restore(actor: Actor, source: str) -> None:
    """Suspend all access, end each approval, waiver and emergency, and hold the fleet, until people decide anew."""
    lock_fleet()
    origin.record()
    now = clock.now()
    audit(actor, "fleet.restored", f"Restored from {source}")
    suspend_access()
    hold_fleet(actor, f"Restored from {source}. Holds set since then are lost. Set them again, then release this one.")
    for cluster in Cluster.objects.select_for_update(no_key=True).order_by("id"):
        for approval in Approval.objects.filter(step__upgrade__cluster=cluster, step__outcome="", lapsed_at=None):
            lapse(actor, approval, f"It was given before the database was restored from {source}.")
        cluster.emergencies.filter(expires_at__gt=now).update(expires_at=now)
        waivers = Waiver.objects.filter(step__upgrade__cluster=cluster, step__outcome="", expires_at__gt=now)
        waivers.update(withdrawn_at=now, withdrawn_by=actor.name, expires_at=now)
        update(cluster, read_error=UNREAD)
        reconcile(cluster)
    Proposal.objects.filter(closed_at=None).update(closed_at=now)
    Connection.objects.update(polling_until=None, next_poll_at=now)
    unsent = Notification.objects.filter(state=Notification.State.PENDING)
    unsent.exclude(event=RESOLVED).update(state=Notification.State.FAILED)
