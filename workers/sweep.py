"""The database is the queue: a sweep finds all owed work, whatever became of the messages."""

from datetime import timedelta

from dashboard import clock, jobs
from dashboard.actions import crds
from dashboard.models import Cluster, Rollout
from workers import deliver, lease

PATIENCE = timedelta(seconds=15)
"""How long a queued task has to start before it is queued again."""
STEER_EVERY = timedelta(seconds=5)


def sweep() -> None:
    """Each row is claimed by a conditional update, so a second scheduler queues nothing twice."""
    now = clock.now()
    drives = Cluster.objects.filter(owes_work=True, next_drive_at__lte=now)
    for cluster_id in drives.values_list("id", flat=True):
        if drives.filter(pk=cluster_id).update(next_drive_at=now + PATIENCE):
            jobs.enqueue("drive", cluster_id)

    if lease.due(now).exists():
        jobs.enqueue("poll")

    crds.dispatch()

    rollouts = Rollout.objects.filter(outcome="", next_steer_at__lte=now)
    for rollout_id in rollouts.values_list("id", flat=True):
        if rollouts.filter(pk=rollout_id).update(next_steer_at=now + STEER_EVERY):
            jobs.enqueue("steer", rollout_id)

    for destination_id in deliver.due(now).values_list("id", flat=True):
        jobs.enqueue("deliver", destination_id)
