"""When costly evidence from an earlier read may stand in for a new one."""

from datetime import datetime, timedelta

from upgate.plugins.observation import ObserveRequest
from upgate.plugins.prediction import ONE_START
from upgate.snapshots.model import Reused, Snapshot


def reuses(read_at: datetime | None, lifetime: timedelta, snapshot: Snapshot, request: ObserveRequest) -> bool:
    """Say whether evidence from `read_at` still serves, and if so mark the snapshot so that no step starts on it.

    A start gets its own read, which also serves the further writes that follow at once.
    """
    cluster = request.context_for(snapshot.key)
    if cluster.starting:
        lifetime = min(lifetime, ONE_START) if cluster.started else timedelta()
    if request.bypass_cache or read_at is None or not timedelta() <= request.now - read_at < lifetime:
        return False
    if not cluster.starting:
        snapshot.keep(Reused())
    return True
