"""Reading a connection, and recording what was seen."""

import logging
from datetime import datetime
from functools import cache

from django.db.models import Q

from dashboard import clients, clock
from dashboard.actions import looks
from dashboard.briefs import brief_for
from dashboard.models import Cluster, Connection
from upgate import engine
from upgate.errors import UpgateError
from upgate.look import Brief, Look

logger = logging.getLogger(__name__)

GONE = "This cluster is no longer found on its connection."


def look(connection: Connection, only: str | None = None) -> datetime | None:
    """When the read began, or None if it failed. `only` is the key of one cluster."""
    read_at = clock.now()
    wanted = Q(connection=connection) & (Q() if only is None else Q(key=only))
    known = {each.key: each for each in Cluster.objects.filter(wanted).select_related("connection", "guest_connection")}
    try:
        seen = engine.observe(
            Look(
                source=clients.source(connection),
                now=read_at,
                name=connection.name,
                brief=cache(lambda key: brief_for(known[key]) if key in known else Brief()),
                only=only,
            )
        )
    except Exception as error:
        if not isinstance(error, UpgateError):
            logger.exception("Reading %s crashed", connection)
            error = UpgateError("Reading this cluster crashed, which is a fault in Upgate. See the server's log.")
        looks.record_health(connection, read_at, error.message, error.code)
        looks.record_failure(wanted, error.message, read_at)
        return None

    for snapshot in seen:
        looks.record_snapshot(connection, snapshot, read_at)
    if missing := known.keys() - {snapshot.key for snapshot in seen}:
        looks.record_failure(Q(connection=connection, key__in=missing), GONE, read_at)
    looks.record_health(connection, read_at)
    return read_at
