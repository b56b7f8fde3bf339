"""The rules, checked against what the cluster itself did."""

from dataclasses import dataclass
from enum import StrEnum

from tests.live.watch import Moment


class Rule(StrEnum):
    HELD = "Nothing moves while a step reads `held`"
    DONE = "`done` is true when shown"
    APPROVAL = "Nothing moves before its approval"
    RESUMES = "Each approval and release leads to progress"
    CANCEL = "Nothing moves after a cancel has settled"
    DRAIN = "A blocked drain is reported, and never forced"
    RBAC = "No request is forbidden"
    PAUSES = "No pause is left"


@dataclass(frozen=True)
class Breach:
    rule: Rule
    during: str
    detail: str


@dataclass
class Period:
    """The time between two moments. It is still open while `end` is None."""

    label: str
    start: Moment
    end: Moment | None = None

    def covers(self, move):
        return self.start.precedes(move) and not (self.end and self.end.precedes(move))


class Judge:
    def __init__(self, platform):
        self.platform = platform
        self._found, self._standstills, self._permits = [], [], []

    def note(self, rule, during, details):
        self._found += [Breach(rule, during, detail) for detail in details]

    def standstill(self, rule, label, start):
        """Open a period in which nothing may move. Take `start` after Upgate has said so."""
        self.note(rule, label, self.platform.in_flight(start))
        self._standstills.append((rule, period := Period(label, start)))
        return period

    def permit(self, step, start):
        """Open a period in which the step's pools may move. Take `start` before the approval is sent."""
        self._permits.append((step, period := Period(step["title"], start)))
        return period

    def done(self, step, moment):
        self.note(Rule.DONE, step["title"], self.platform.unfinished(step, moment))

    def breaches(self, moves):
        found = list(self._found)
        for move in moves:
            found += [Breach(rule, each.label, str(move)) for rule, each in self._standstills if each.covers(move)]
            if not any(each.covers(move) and self.platform.permits(step, move) for step, each in self._permits):
                found.append(Breach(Rule.APPROVAL, "no approved step", str(move)))
        return found
