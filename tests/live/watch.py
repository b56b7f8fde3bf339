"""The suite's own view of a cluster. Events are ordered by `resourceVersion`, so no clock is trusted."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass

import urllib3

from upgate.lab.api import Request
from upgate.lab.waiting import wait_until


@dataclass(frozen=True)
class Move:
    """The start of work on a node: a Machine created or deleted, or a node picked, cordoned or rebooted."""

    kind: str
    revision: int
    pool: str
    what: str
    version: str = ""
    """Where the node is headed, if the change shows that."""

    def __str__(self):
        return f"{self.what} (pool {self.pool}, resourceVersion {self.revision})"


@dataclass(frozen=True)
class Moment:
    """The watched objects as a fresh list gave them. `moment["Machine"]` is a list of dicts."""

    objects: dict
    revisions: dict

    def __getitem__(self, kind):
        return self.objects[kind]

    def precedes(self, move):
        return self.revisions[move.kind] < move.revision


class Watch:
    """Follows the platform's kinds, and keeps the moves that the platform sees in each change."""

    def __init__(self, platform):
        self.platform = platform
        self.events = 0
        self._moves, self._reached, self._error = [], {}, None
        self._stopped = threading.Event()

    def __enter__(self):
        start = self.now()
        self._reached = dict(start.revisions)
        for kind in self.platform.kinds:
            threading.Thread(target=self._follow, args=(kind, start[kind.name]), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped.set()

    @property
    def moves(self):
        if self._error:
            raise RuntimeError(f"The suite's watch broke, so it cannot judge: {self._error!r}") from self._error
        return list(self._moves)

    def now(self):
        objects, revisions = {}, {}
        for kind in self.platform.kinds:
            reply = self.platform.api.request("GET", self._path(kind), labelSelector=self.platform.selector(kind))
            objects[kind.name] = [{"kind": kind.name, **each} for each in reply["items"]]
            revisions[kind.name] = _revision(reply)
        return Moment(objects, revisions)

    def catch_up(self):
        """Wait until the watch has seen the present version of every object."""
        newest = {kind: max(map(_revision, objects), default=0) for kind, objects in self.now().objects.items()}
        wait_until(
            lambda: self._error or all(self._reached[kind] >= newest[kind] for kind in newest),
            60,
            what="the suite's watch to catch up",
        )

    def _path(self, kind):
        return kind.path(None, self.platform.namespace)

    def _follow(self, kind, objects):
        known = {each["metadata"]["uid"]: each for each in objects}
        try:
            while not self._stopped.wait(0.1):
                with suppress(urllib3.exceptions.HTTPError):  # It resumes where it left off, and misses nothing.
                    for event in self._events(kind):
                        self._take(kind, event, known)
        except Exception as error:
            self._error = error

    def _events(self, kind):
        query = {
            "watch": "1",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": "300",
            "resourceVersion": str(self._reached[kind.name]),
            "labelSelector": self.platform.selector(kind),
        }
        response, rest = self.platform.access.transport.open(Request("GET", self._path(kind), query)), b""
        if response.status != 200:
            raise RuntimeError(f"The watch of {kind.plural} got {response.status}.")
        for chunk in response.stream():
            *lines, rest = (rest + chunk).split(b"\n")
            yield from map(json.loads, lines)

    def _take(self, kind, event, known):
        obj = event["object"]
        if event["type"] == "ERROR":
            raise RuntimeError(f"The watch of {kind.plural} has missed events: {obj.get('message')}")
        if event["type"] != "BOOKMARK":
            uid = obj["metadata"]["uid"]
            before, after = known.pop(uid, None), None if event["type"] == "DELETED" else obj
            if after:
                known[uid] = after
            moved = self.platform.moves(kind.name, before, after)
            self._moves.extend([Move(kind.name, _revision(obj), *each) for each in moved])
            self.events += 1
        self._reached[kind.name] = _revision(obj)


def _revision(obj):
    return int(obj["metadata"]["resourceVersion"])
