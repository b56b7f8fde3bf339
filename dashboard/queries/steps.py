"""A step's rows beside its derived state, and the questions that need both."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec import structs

from dashboard.models import Approval, Hold, Operation, Step, Waiver
from dashboard.security import access
from upgate.engine.decisions import Evidence
from upgate.engine.step_status import Purpose, State, StepStatus, WaitReason
from upgate.engine.timing import Terms, time_needed
from upgate.engine.version_change import VersionChange, implied_upgrade
from upgate.git.facts import ShownRequest
from upgate.kube.writes import Write
from upgate.plugins.plan import StepSpec
from upgate.policy.rules import Policy
from upgate.policy.windows import ALWAYS_OPEN, Calendar, Span


@dataclass(frozen=True)
class StepView:
    row: Step
    approvals: list[Approval]
    waivers: list[Waiver]
    operations: list[Operation]
    holds: list[Hold]
    """Every hold that covers the step, whatever its scope."""
    status: StepStatus
    calendar: Calendar
    emergency_ends: datetime | None

    @property
    def spec(self) -> StepSpec:
        return self.status.context.step

    @property
    def policy(self) -> Policy:
        return self.status.context.policy

    @property
    def approval(self) -> Approval | None:
        return next((each for each in self.approvals if each.is_active), None)

    @property
    def needs_two(self) -> bool:
        return self.policy.approval.second_person and not self.emergency_ends

    @property
    def first_signature(self) -> Approval | None:
        waiting = (each for each in self.approvals if each.awaits_second and not each.lapsed_at)
        return next((each for each in waiting if self.status.context.now < each.expires_at), None)

    def signature_on(self, evidence: Evidence) -> Approval | None:
        """Return the signature that a second person can complete: on this evidence, by one who may still approve."""
        first = self.first_signature
        if first is None or first.digest != evidence.digest:
            return None
        return first if first.user and access.may_operate(first.user, self.row.upgrade.cluster) else None

    @property
    def signature_to_complete(self) -> Approval | None:
        return self.signature_on(self.status.evidence)

    @property
    def active_waivers(self) -> list[Waiver]:
        return [each for each in self.waivers if not each.withdrawn_at and self.status.context.now < each.expires_at]

    @property
    def implied_upgrade(self) -> VersionChange | None:
        """The upgrade that the step causes although its plan names no version."""
        return None if self.row.outcome else implied_upgrade(self.status.context, self.status.actions.start)

    @property
    def approval_in_use(self) -> Approval | None:
        """The active approval or first signature, if something may still be started under it."""
        actions = self.status.actions
        fully_started = self.row.started_at and all(write.applied for write in actions.start)
        may_start_more = not fully_started or self.holds or actions.awaits_taker
        if self.row.converged_at:
            may_start_more = not all(hook.finished for hook in self.status.hooks if hook.when == "after")
        if self.row.outcome or not may_start_more:
            return None
        return self.approval or self.first_signature

    @property
    def terms(self) -> Terms:
        return self.approval.terms if self.approval else Terms()

    @property
    def binding_calendar(self) -> Calendar:
        """The calendar that the step must keep to, which an emergency sets aside."""
        return ALWAYS_OPEN if self.emergency_ends else self.calendar

    @property
    def time_needed(self) -> timedelta:
        """How much of a window must be left for the step to start under its approval."""
        return time_needed(self.spec, self.status.actions, self.approval.estimate if self.approval else timedelta())

    @property
    def opening(self) -> Span | None:
        """The first period in which the calendar and the terms of its approval let the step start."""
        return self.terms.opening(self.binding_calendar, self.status.context.now, self.time_needed)

    @property
    def must_wait_to_fit(self) -> bool:
        """True if the step cannot be stopped, and would outlast the first period in which it could start."""
        if self.approval is None:
            return False
        return bool(self.terms.wait_to_fit(self.binding_calendar, self.status.context.now, self.time_needed))

    @property
    def expires_before_opening(self) -> bool:
        """True if the step's approval expires before the step could start, as after a new freeze."""
        if self.approval is None:
            return False
        opening = self.opening
        return opening is None or opening.start >= self.approval.expires_at

    @property
    def approval_falls_short(self) -> bool:
        """True if the step is approved, and yet will miss its next window. A new approval may then replace that one."""
        status = self.status
        needs_no_window = self.row.outcome or self.row.converged_at or status.actions.under_way
        if self.approval is None or needs_no_window or not self.approval_in_use:
            return False
        return (
            bool(status.will_lapse)
            or self.expires_before_opening
            or (status.context.has_turn and self.must_wait_to_fit)
        )

    def would_gain_from(self, terms: Terms) -> bool:
        """Say whether approving the same evidence again, on these terms, does more than repeat the step's approval."""
        needs_renewing = self.expires_before_opening and self.opening is not None
        return self.approval_falls_short and (needs_renewing or terms.depart_from(self.terms))

    @property
    def can_be_approved(self) -> bool:
        """True if it is the step's turn, no gate blocks it, and it has no approval under which it would go on."""
        status = self.status
        if status.state is State.READY:
            return True
        rests = status.state is State.APPROVED or (bool(self.holds) and all(hold.until_window for hold in self.holds))
        is_free = status.context.has_turn and not (self.row.outcome or status.blockers)
        return rests and is_free and (self.approval is None or self.approval_falls_short)

    @property
    def needs_confirming(self) -> bool:
        """True if the step is approved, and now waits for the confirmation that its approver asked for."""
        return self.approval is not None and self.status.waiting.reason is WaitReason.APPROVAL

    @property
    def policy_may_approve(self) -> bool:
        """True if the policy approves the step by itself. It never overrides a person's times or confirmation."""
        now = self.status.context.now
        reserved = any(
            each.not_after or each.confirm_again or each.terms.earliest(now) > now for each in self.approvals
        )
        is_midway = self.row.started_at and not self.row.converged_at
        return self.policy.approval.by_policy and not (is_midway or reserved)

    @property
    def lapsed_approval(self) -> Approval | None:
        needs_approval = self.status.state in (State.READY, State.BLOCKED)
        if needs_approval and self.approvals and self.approvals[-1].lapsed_at:
            return self.approvals[-1]
        return None

    @property
    def pull_request(self) -> ShownRequest | None:
        """The latest pull request that the step opened, if it has opened one."""
        facts = self.status.context.git
        own = [each for each in facts.requests if each.step_id == str(self.row.uid)] if facts else []
        return ShownRequest.of(own[-1]) if own else None

    @property
    def is_sending(self) -> bool:
        return any(each.state == Operation.State.SENDING for each in self.operations)

    @property
    def writes(self) -> list[Write]:
        """The writes that an approval sends or, once the step has ended, those that were sent."""
        if not (self.row.outcome or self.row.converged_at):
            return self.status.actions.start
        landed = (each for each in self.operations if each.state == Operation.State.LANDED)
        return [structs.replace(each.write, applied=True) for each in landed if each.purpose == Purpose.START]

    @property
    def total(self) -> int:
        """How many nodes or components the step updates. A done step has no actions, and remembers the number."""
        return self.row.size if self.row.outcome == State.DONE else self.status.actions.total

    @property
    def updated(self) -> int:
        return self.row.size if self.row.outcome == State.DONE else self.status.actions.updated

    @property
    def unapproved(self) -> bool:
        is_rolling = self.status.state is State.RUNNING and not self.row.converged_at
        return is_rolling and (self.approval is None or self.approval.awaits_confirmation)

    @property
    def waiting_for(self) -> str:
        """What the step waits for, with what only the database knows: signatures, and failed writes."""
        if self.status.waiting.reason is WaitReason.APPROVAL and self.needs_two and not self.approval:
            if first := self.signature_to_complete:
                return f"Approval by a second person, after {first.actor}."
            return "Approval by two people."
        fits_no_window = self.must_wait_to_fit and self.opening is None  # Its status says that already.
        if self.status.waiting.reason is WaitReason.WINDOW and self.expires_before_opening and not fits_no_window:
            return f"{self.status.waiting_for} Its approval expires before then, so it will need a new one."
        write_error = self.row.upgrade.cluster.write_error
        if write_error and (self.status.pending_writes or self.is_sending):
            return f"{self.status.waiting_for} The last attempt failed: {write_error}"
        return self.status.waiting_for
