"""The database is the queue: a sweep finds all owed work, whatever became of the messages."""

from datetime import timedelta

from dashboard import clock, jobs
from dashboard.actions import crds
from dashboard.models import Cluster, Connection
from workers.lease import free

PATIENCE = timedelta(seconds=15)
"""How long a queued task has to start before it is queued again."""


def sweep() -> None:
    """Each row is claimed by a conditional update, so a second scheduler queues nothing twice."""
    now = clock.now()
    drives = Cluster.objects.filter(owes_work=True, next_drive_at__lte=now)
    for cluster_id in drives.values_list("id", flat=True):
        if drives.filter(pk=cluster_id).update(next_drive_at=now + PATIENCE):
            jobs.enqueue("drive", cluster_id)

    polls = Connection.objects.filter(free(now), next_poll_at__lte=now)
    for connection_id in polls.filter(guest_of=None).order_by("next_poll_at").values_list("id", flat=True):
        if polls.filter(pk=connection_id).update(next_poll_at=now + PATIENCE):
            jobs.enqueue("poll", connection_id)

    crds.dispatch()
