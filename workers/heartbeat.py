"""Records once a second that tasks are running, and notices a clock that was set back."""

from django.db.models import QuerySet

from dashboard.db import clock, prepared
from dashboard.models import Heartbeat
from dashboard.reconcile.clock_reset import reschedule


def record(source: Heartbeat.Source) -> None:
    last = max((each.at for each in _heartbeats()), default=None)
    now = clock.now()
    if last and last > now:
        reschedule(last, now)
        Heartbeat.objects.filter(at__gt=now).update(at=now)
    Heartbeat.record(source, now)


@prepared.select
def _heartbeats() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.all()
