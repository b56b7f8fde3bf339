"""Follows a busy connection through watches, for as long as it stays busy.

Watch events update what pages show. Before anything is decided, the API server is read directly.
"""

import random
import resource
import threading
import time
from contextlib import suppress
from datetime import datetime, timedelta

from django.conf import settings

from dashboard import db
from dashboard.clusters import clients
from dashboard.db import clock
from dashboard.models import Connection
from dashboard.reconcile.fingerprint import Fingerprint, fingerprint
from upgate.errors import UpgateError
from upgate.kube.watched import MAX_WATCHES, ReadMode, Watches
from workers.polling.lease import Lease
from workers.polling.read import Observation, observe, record_error

RESYNC_SECONDS = 3.5
"""How often every kind is verified to be current, whether or not the watches report anything."""
RECONCILE_SECONDS = 10
"""How long a running step goes without being reconciled while its cluster does not change."""
LEASE_SECONDS = 10
DEBOUNCE_SECONDS = 0.04
"""A burst of changes is read once it has paused for this long, or has lasted for `REST_SECONDS`."""
REST_SECONDS = 0.25
"""The least time between two reads. After a costly read, the rest is as long as its CPU time."""

_watchers: set["Watcher"] = set()


def has_room() -> bool:
    return len(_watchers) < int(settings.WATCHED_CONNECTIONS)


def raise_socket_limit() -> None:
    """Raise the limit on open files. Each watch is a socket, and the usual 1,024 would not be enough."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 1024 + 2 * MAX_WATCHES * settings.WATCHED_CONNECTIONS
    if 0 < soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard))


def follow(lease: Lease) -> None:
    """Watch a connection until it goes idle, changes, or its lease is lost. A failure is recorded and raised."""
    try:
        watcher = Watcher(lease.connection)
    except UpgateError as error:  # Such as credentials that cannot be decrypted.
        record_error(lease.connection, error, clock.now())
        raise
    _watchers.add(watcher)
    try:
        watcher.run(lease)
    finally:
        _watchers.discard(watcher)
        watcher.watches.close()


def wind_down() -> None:
    """Give each watcher a moment to hand its lease back, so that another worker need not wait for it to run out."""
    watchers, deadline = list(_watchers), time.monotonic() + 0.5
    for watcher in watchers:
        watcher.stop()
    for watcher in watchers:
        watcher.thread.join(max(0, deadline - time.monotonic()))


class Watcher:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.watches = Watches(clients.discovery(connection))
        self.thread = threading.current_thread()
        self._stopping = threading.Event()
        self._fingerprints: dict[str, Fingerprint] = {}
        self._read_at: datetime | None = None
        self._reconciled_at: dict[str, float] = {}

    def stop(self) -> None:
        self._stopping.set()
        self.watches.changed.set()

    def run(self, lease: Lease) -> None:
        mode, next_resync = ReadMode.DIRECT, 0.0
        interval = RESYNC_SECONDS * random.random()  # Or the watchers of a wave would all read at once, for good.
        while not self._stopping.is_set():
            began, began_cpu = time.monotonic(), time.thread_time()
            lease.clusters = list(self.read(mode).known.values())
            if mode is not ReadMode.CACHED:
                next_resync, interval, lease.read_at = began + interval, RESYNC_SECONDS, self._read_at
                if not lease.renew(LEASE_SECONDS + 4 * (time.monotonic() - began)):
                    return
            db.release()
            rest = max(REST_SECONDS, time.thread_time() - began_cpu)
            if self._stopping.wait(min(rest, next_resync - time.monotonic()) if mode is ReadMode.CACHED else rest):
                return
            if self.watches.changed.wait(next_resync - time.monotonic()):
                self._debounce(until=min(next_resync, time.monotonic() + REST_SECONDS))
            mode = ReadMode.CACHED if time.monotonic() + rest < next_resync else ReadMode.RESYNC

    def read(self, mode: ReadMode) -> Observation:
        """Read the connection once and record it. If watches would decide something, read it again directly."""
        source = self.watches.source(mode)
        observation = observe(self.connection, source)
        self.watches.prune(source)
        read_at = self._read_at = self._known_current_at(observation, source.verified_at)
        now = time.monotonic()
        recent = {key for key, at in self._reconciled_at.items() if now - at < RECONCILE_SECONDS}
        changed = observation.record_unchanged(read_at, even_if_running=() if mode is ReadMode.DIRECT else recent)
        if source.verified_at is None:  # Every kind was listed just now.
            views = observation.record_changed(changed, read_at)
            self._fingerprints |= {key: fingerprint(view) for key, view in views.items()}
        elif not observation.record_progress(changed, read_at, self._fingerprints):
            self._fingerprints = {}
            return self.read(ReadMode.DIRECT)
        self._reconciled_at |= {snapshot.key: now for snapshot in changed}
        return observation

    def _debounce(self, until: float) -> None:
        changed = self.watches.changed
        while changed.is_set() and not self._stopping.is_set() and time.monotonic() < until:
            changed.clear()
            self._stopping.wait(DEBOUNCE_SECONDS)

    def _known_current_at(self, observation: Observation, verified_at: float | None) -> datetime:
        """Return the latest time at which all of a read's objects are known to have been current."""
        lag = 0 if verified_at is None else max(0, observation.began_monotonic - verified_at)
        read_at = observation.began - timedelta(seconds=lag)
        if self._read_at and self._read_at <= observation.began:  # What was verified once stays verified.
            return max(read_at, self._read_at)
        return read_at
