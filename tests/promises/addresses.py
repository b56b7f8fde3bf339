"""The way from one connection to an API server, on which every write is witnessed and some go astray."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto

from upgate.lab.api import ApiError, Request
from upgate.lab.objects import annotations_of
from upgate.lab.standin.routing import Target

MARK = "upgate.io/operation"


class Mishap(Enum):
    REFUSED = auto()
    REPLY_LOST = auto()
    LATE = auto()  # A gateway gives up on it, and the API server gets it later all the same.


@dataclass(eq=False)
class Sent:
    """A write that the API server would accept at the moment that Upgate sent it."""

    site: object
    server: object
    request: Request
    target: Target
    before: dict | None
    after: dict | None
    at: datetime
    landed: bool = False

    @property
    def operation(self):
        """The id of the operation that it carries, unless it is a fence or a delete."""
        old, new = (annotations_of(each).get(MARK) if each else None for each in (self.before, self.after))
        return new.replace("-", "") if new and new != old else None

    def land(self):
        reply = self.server.handle(self.request, self.target, "admin")
        self.landed = True
        return reply


class Address:
    """It has a URL, credentials and faults of its own, and leads to whichever API server its site has now."""

    def __init__(self, front, site, world):
        self.front, self.site, self.world = front, site, world
        self.failing, self.mishap, self.lists = False, None, 0
        front.handle = self._handle

    def fail(self, fault):
        self.failing = True
        self.front.inject(fault)

    def recover(self):
        self.failing, self.mishap = False, None
        self.front.clear_faults()

    def _handle(self, request, target, user):
        server = self.site.server
        self.lists += target.verb == "list"
        if request.method == "GET" or "dryRun" in request.query or target.plural.endswith("reviews"):
            return server.handle(request, target, user)
        mishap, self.mishap = self.mishap, None
        if mishap is Mishap.REFUSED:
            raise ApiError(403, "Forbidden", "an admission webhook denied the request")
        sent = self._rehearse(server, request, target)
        self.world.judge.sent.append(sent)
        if mishap is None:
            return sent.land()
        if mishap is Mishap.LATE:
            self.world.late.append(sent)
        else:
            sent.land()
        self.world.workers.a_reply_is_lost()
        raise ApiError(504, "Timeout", "the gateway gave up")

    def _rehearse(self, server, request, target):
        before = None if target.verb == "create" else server.api.request("GET", request.path)
        after = server.handle(replace(request, query=request.query | {"dryRun": "All"}), target, "admin")
        after = None if target.verb == "delete" else after
        return Sent(self.site, server, request, target, before, after, self.world.clocks.on_server())
