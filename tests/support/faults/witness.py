"""What the cluster itself says happened. Events are ordered by `resourceVersion`, so no clock is trusted."""

import json
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import urllib3

from upgate.lab.api import Request
from upgate.lab.openshift.names import POOL
from upgate.lab.waiting import wait_until

UNAPPROVED = "without an approval"
TWICE = "twice"
AFTER_HELD = "after `held`"
LOST = "decision lost"
UNRECORDED = "not in the audit trail"
RULES = (UNAPPROVED, TWICE, AFTER_HELD, LOST, UNRECORDED)


@dataclass(frozen=True)
class Change:
    revision: int
    paused: bool
    operation: str


@dataclass(frozen=True)
class Mark:
    """`may start` and `may pause` are taken before a decision is sent, and `held` after the step read so."""

    revision: int
    what: str


class Witness:
    """Watches one pool, straight from the API server. Nothing but Upgate pauses or unpauses it."""

    def __init__(self, server, pool):
        self.server, self.pool = server, pool
        self.versions = [server.api.get(POOL, pool)]
        self._stopped = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped.set()

    def changes(self):
        """Every change to `spec.paused` or to the operation's mark, up to now."""
        latest = revision_of(self.server.api.get(POOL, self.pool))
        wait_until(lambda: revision_of(self.versions[-1]) >= latest, what="the watch to catch up")
        states = [
            (pool["spec"].get("paused", False), pool["metadata"].get("annotations", {}).get("upgate.io/operation", ""))
            for pool in list(self.versions)
        ]
        return [
            Change(revision_of(pool), *state)
            for pool, state, before in zip(self.versions[1:], states[1:], states, strict=False)
            if state != before
        ]

    def _watch(self):
        while not self._stopped.wait(0.1):
            since = str(revision_of(self.versions[-1]))
            query = {"watch": "1", "resourceVersion": since, "fieldSelector": f"metadata.name={self.pool}"}
            with suppress(urllib3.exceptions.HTTPError):
                response = self.server.http().open(Request("GET", POOL.path(), query))
                rest = b""
                for chunk in response.stream():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for event in map(json.loads, lines):
                        assert event["type"] == "MODIFIED", event
                        self.versions.append(event["object"])


def revision_of(obj):
    return int(obj["metadata"]["resourceVersion"])


def judge(changes, marks, recorded):
    """Each breach, as (rule, detail). A decision allows one write, and `held` cancels those not yet made.

    `recorded` has the id of each write that the audit trail says landed.
    """
    breaches, allowed, last = [], Counter(), ""
    for event in sorted([*changes, *marks], key=lambda each: (each.revision, isinstance(each, Mark))):
        if isinstance(event, Mark):
            allowed = Counter() if event.what == "held" else allowed + Counter([event.what])
            last = last if event.what == "may pause" else event.what
        elif allowed[need := "may pause" if event.paused else "may start"]:
            allowed[need] -= 1
        else:
            rule = AFTER_HELD if last == "held" else TWICE if last == need else UNAPPROVED
            breaches.append((rule, event))
    landed = Counter(change.operation for change in changes)
    breaches += [(TWICE, operation) for operation, times in landed.items() if times > 1]
    recorded = Counter(recorded)
    return breaches + [(UNRECORDED, operation) for operation in (landed - recorded) + (recorded - landed)]
