"""Decides which changes to a cluster's policy void an approval."""

from collections.abc import Sequence
from functools import cached_property

from upgate.policy.layers import differences
from upgate.policy.rules import Policy
from upgate.policy.windows import Calendar, Span, Window

_DEADLINES = {"step_deadline_minutes", "automatic_hold.after_minutes"}
"""These say how soon Upgate reacts to trouble in work that has begun, and void nothing."""

_CALENDAR = {"windows", "freezes"}
"""These void an approval only if they would let its step start at a time that was closed."""


class PolicyChange:
    """One cluster's policy before and after a change. Any setting that is not excepted above voids approvals."""

    def __init__(self, before: Policy, after: Policy) -> None:
        self.before, self.after = before, after

    @cached_property
    def settings(self) -> set[str]:
        """The names of the settings that differ, such as `approval.second_person`."""
        return differences(self.before, self.after)

    def voiding(self, usable: Span, rollout_windows: Sequence[Window] = ()) -> list[str]:
        """Return the changed settings that void an approval which could start its step during `usable`."""
        harmless = _DEADLINES
        old, new = (Calendar([each.windows, rollout_windows], each.freezes) for each in (self.before, self.after))
        if self.settings & _CALENDAR and not new.opens_more_than(old, usable):
            harmless = _DEADLINES | _CALENDAR
        return sorted(self.settings - harmless)
