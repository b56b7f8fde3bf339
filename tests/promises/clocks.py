"""Simulated time, so that a seed gives the same run on a fast machine and a slow one."""

from datetime import UTC, datetime, timedelta

INSTANT = timedelta(microseconds=10)


class Clocks:
    """The clusters' time only goes forward. The server's is that, less however far it has been set back."""

    def __init__(self):
        self._began = datetime.now(UTC).replace(hour=10, minute=0, second=0, microsecond=0) + timedelta(days=2)
        self._elapsed = self._lost = timedelta()

    def advance(self, seconds):
        self._elapsed += timedelta(seconds=seconds)

    def set_back(self, seconds):
        self._lost += timedelta(seconds=seconds)

    def on_clusters(self):
        return self._began + self._elapsed

    def on_server(self):
        self._elapsed += INSTANT
        return self.on_clusters() - self._lost

    def monotonic(self):
        return self._elapsed.total_seconds()
