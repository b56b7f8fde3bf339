"""Derives the state of each step of an upgrade, and the writes that it needs now. `evaluate` is a pure function."""

from dataclasses import replace
from functools import cached_property

from upgate.engine.decisions import ActiveApproval, ActiveHold, apply_waivers, how_to_accept, needing_a_person
from upgate.engine.drivers import build_actions, fallback_actions, run_gates
from upgate.engine.hooks import HookState, HookStatus, hook_statuses, hook_write, past_statuses
from upgate.engine.step_status import Purpose, State, StepStatus, Waiting, WaitReason
from upgate.engine.timing import time_needed
from upgate.engine.upgrade_inputs import UpgradeInputs
from upgate.errors import UpgateError
from upgate.extensions.manual import is_required
from upgate.gates.soak import soak
from upgate.kube.writes import Write
from upgate.plugins.gate import PREDICTIVE, GateResult
from upgate.plugins.step import StepActions, StepContext
from upgate.policy.rules import When
from upgate.snapshots.model import Unreadable
from upgate.text import join_first, moment

_PendingWrites = list[tuple[Purpose, Write]]

_NOTHING = Waiting()
_TO_CONFIRM = Waiting(WaitReason.APPROVAL, "A person to confirm this step, as its approver asked.")
_TO_SHOW_CHANGE = Waiting(WaitReason.CONFIRMATION, "The cluster to show Upgate's last change.")
_HOLD_UNCONFIRMED = Waiting(WaitReason.CONFIRMATION, "The cluster to confirm the hold.")


def evaluate(inputs: UpgradeInputs) -> list[StepStatus]:
    """Return the status of each step, in the order of the plan."""
    statuses: list[StepStatus] = []
    inherited_holds = list(inputs.holds)
    earlier_step: Waiting | None = None
    for position, stored in enumerate(inputs.stored):
        status = _Evaluation(inputs, position, inherited_holds, earlier_step).status()
        statuses.append(status)
        if stored.outcome or not status.actions.stoppable:  # A hold that cannot stop its own step stops the next.
            inherited_holds = inherited_holds + stored.holds
        lets_the_next_start = stored.outcome in (State.DONE, State.SKIPPED) and stored.settled
        if earlier_step is None and not lets_the_next_start:
            title = inputs.plan.steps[position].title
            earlier_step = Waiting(WaitReason.EARLIER_STEP, f"Step {position + 1} to end: {title}.")
    return statuses


class _Evaluation:
    """The derivation of one step's status. Start reading at `status`."""

    def __init__(
        self, inputs: UpgradeInputs, position: int, inherited_holds: list[ActiveHold], earlier_step: Waiting | None
    ) -> None:
        self.inputs = inputs
        self.stored = stored = inputs.stored[position]
        self.earlier_step = earlier_step
        self.holds = [hold for hold in stored.holds + inherited_holds if not (hold.automatic and inputs.emergency)]
        self.context = StepContext(
            snapshot=inputs.snapshot,
            plan=inputs.plan,
            position=position,
            now=inputs.now,
            policy=inputs.policy,
            cluster_identity=inputs.cluster_identity,
            step_id=stored.id,
            started_at=stored.started_at,
            converged_at=stored.converged_at,
            upgrade_started_at=min((each.started_at for each in inputs.stored if each.started_at), default=None),
            manual_progress=stored.manual_progress,
            has_turn=earlier_step is None,
            retries=stored.retries,
            hook_retries=stored.hook_retries,
            calls=stored.calls,
            on_hold=bool(self.holds) and not stored.outcome,
            held_since=max((hold.since for hold in self.holds if hold.since <= inputs.now), default=None),
            git=inputs.git,
            soak=inputs.soak(position),
            stale=inputs.stale,
        )
        self.actions, self.error = (StepActions(), None) if stored.settled else _actions_or_error(self.context)
        if stored.converged_at:
            self.actions = _once_converged(self.actions)

    def status(self) -> StepStatus:
        stored, actions = self.stored, self.actions
        if stored.outcome:
            return self._ended(stored.outcome)

        if stored.converged_at:
            return self._converged()

        outcome = self._reached_outcome()
        if outcome is State.DONE and (self._next_hook("after") or self.soaks_before_done):
            return replace(self._running(), converges=True)
        if outcome:
            return self._status(outcome, ends=outcome)

        if self.has_own_hold or (self.holds and self.is_active):
            return self._held()
        if self.may_not_go_on:
            return self._lapsed(actions.must_hold, needs_hold=True)

        runs_out_of_turn = actions.under_way or self.resumes
        if self.earlier_step and not runs_out_of_turn:
            return self._pending_step(self.earlier_step)
        if self.error:
            return self._status(State.BLOCKED, Waiting(WaitReason.EVIDENCE, self.error.message))
        if stored.approval:
            return self._approved(stored.approval)
        return self._unapproved()

    @property
    def started(self) -> bool:
        """True if the step's start is recorded, or the cluster is carrying the step out without one."""
        return self.stored.started_at is not None or (self.actions.under_way and not self.stored.outcome)

    @property
    def is_active(self) -> bool:
        """True if the step has started, or is the next to start."""
        return self.started or self.context.has_turn

    @property
    def resumes(self) -> bool:
        """True if the step has started, and may go on before its turn. An approval given ahead never allows that."""
        return self.started and self.stored.approval is not None and self.stored.approval.resumes

    @property
    def follows_open_required_step(self) -> bool:
        """True if a required step comes first and is unfinished. Not even a step that has begun resumes before it."""
        earlier = zip(self.inputs.plan.steps[: self.context.position], self.inputs.stored, strict=False)
        unfinished = (step for step, stored in earlier if stored.outcome not in (State.DONE, State.SKIPPED))
        return any(is_required(step, self.inputs.policy) for step in unfinished)

    @property
    def has_own_hold(self) -> bool:
        return any(hold in self.stored.holds for hold in self.holds)

    @property
    def snapshot_is_current(self) -> bool:
        """True if the snapshot is fresh, and shows the effect of every write that Upgate has sent for the step."""
        return not (self.inputs.stale or self.stored.sending or self.stored.unobserved)

    @property
    def unreadable(self) -> bool:
        """True if the step's objects could not be read. Unlike objects that are gone, they may still be moving."""
        return isinstance(self.error, Unreadable)

    @property
    def may_not_go_on(self) -> bool:
        """True if the step's driver has found a reason to stop it since it started."""
        return bool(self.actions.must_hold) and self.started and self.snapshot_is_current and not self.inputs.emergency

    @property
    def soaks_before_done(self) -> bool:
        return self.inputs.soaks_before_done(self.context.position)

    @property
    def soaking(self) -> bool:
        is_next = bool(self.stored.converged_at) and self.context.has_turn and not self.stored.outcome
        return is_next and self.soaks_before_done and not self._next_hook("after")

    def _reached_outcome(self) -> State | None:
        if not (self.snapshot_is_current and self.is_active):
            return None
        if self.actions.done:
            return State.DONE
        return State.FAILED if self.actions.failure else None

    @cached_property
    def gates(self) -> list[GateResult]:
        return [
            apply_waivers(gate, self.stored.waivers, emergency=self.inputs.emergency, now=self.inputs.now)
            for gate in run_gates(self.context_for_gates)
            if self._counts(gate)
        ]

    @property
    def context_for_gates(self) -> StepContext:
        """A step whose pull request is open has moved nothing, so every gate still judges it as a start."""
        facts = self.context.git
        is_proposed = facts is not None and facts.has_open_request(self.stored.id) and not self.actions.under_way
        return replace(self.context, started_at=None) if is_proposed else self.context

    def _counts(self, gate: GateResult) -> bool:
        """Say whether a gate has a say. Once a step has converged, only the cluster's health and the soak do."""
        if not self.stored.converged_at:
            return True
        if gate.name == soak.name:
            return self.soaking and not self.holds  # Or it would keep the hold from being released.
        return gate.name not in PREDICTIVE

    @cached_property
    def hooks(self) -> list[HookStatus]:
        if self.stored.outcome:
            return past_statuses(self.context, self.stored.waivers)
        too_late = self.actions.under_way or self.actions.done
        return hook_statuses(
            self.context_for_gates, self.stored.waivers, too_late=too_late, emergency=self.inputs.emergency
        )

    def _pending_step(self, earlier_step: Waiting) -> StepStatus:
        """Return the status of a step before its turn. An expired approval lapses now, to make way for another."""
        approval = self.stored.approval
        return replace(
            self._status(State.PENDING, earlier_step), lapses=approval.expired(self.inputs.now) if approval else ""
        )

    # A step with no approval

    def _unapproved(self) -> StepStatus:
        if self.actions.under_way:
            return self._running()
        blockers = [gate for gate in self.gates if gate.blocks]
        if [gate.name for gate in blockers] == [soak.name]:
            return self._status(State.BLOCKED, Waiting(WaitReason.SOAK, blockers[0].message))
        if blockers:
            return self._blocked(blockers)
        rules = self.inputs.policy.approval
        warnings = needing_a_person(self.gates, rules)
        if rules.by_policy and warnings and not self.started:
            why = f"The policy does not approve automatically while these gates do not pass: {_names(warnings)}."
            message = f"Approval by a person. {why} {how_to_accept(warnings)}".strip()
            return self._status(State.READY, Waiting(WaitReason.APPROVAL, message))
        return self._status(State.READY, Waiting(WaitReason.APPROVAL, "Approval."))

    def _blocked(self, blockers: list[GateResult]) -> StepStatus:
        return self._status(State.BLOCKED, Waiting(WaitReason.GATES, f"Gates to pass: {_names(blockers)}."))

    def _lapsed(self, reason: str, *, needs_hold: bool = False) -> StepStatus:
        return replace(self._unapproved(), lapses=reason, needs_hold=needs_hold)

    def _running(self) -> StepStatus:
        return self._status(State.RUNNING, Waiting(WaitReason.CLUSTER, self.actions.waiting_for))

    # An approved step

    def _approved(self, approval: ActiveApproval) -> StepStatus:
        inputs, actions = self.inputs, self.actions
        unsent = [write for write in actions.start if not self._was_sent(write)]
        fully_started = self.started and not unsent and not actions.awaits_taker
        just_stopped = Purpose.STOP in self.stored.unobserved.values()
        if self.snapshot_is_current and (changed := approval.changed_target(actions.start)):
            return self._lapsed(changed, needs_hold=fully_started or actions.under_way)
        if fully_started and not just_stopped:
            return self._running()

        state = State.RUNNING if actions.under_way else State.APPROVED
        if inputs.stale:
            return self._status(state, Waiting(WaitReason.EVIDENCE, f"Fresh evidence. {inputs.stale}"))
        if not self.snapshot_is_current:
            return self._status(state, _TO_SHOW_CHANGE)
        return self._checked(approval, unsent, state)

    def _checked(self, approval: ActiveApproval, unsent: list[Write], state: State) -> StepStatus:
        """Return the status of an approved step, once its approval has been compared with a current read."""
        inputs = self.inputs
        if reason := approval.expired(inputs.now) or approval.uncovered_write(unsent):
            return self._lapsed(reason)
        if reason := approval.uncovered_gate(self.gates, inputs.policy.approval):
            return self._doubted(approval, reason, state)
        return self._next_start(approval, unsent, state)

    def _doubted(self, approval: ActiveApproval, reason: str, state: State) -> StepStatus:
        """Return the status of a step on which a gate shows something new.

        A plan can rest for days between two windows. What comes and goes while nothing can start lapses nothing.
        """
        window = self._closed_window(approval)
        if window is None or self.context.upgrade_started_at is None:
            return self._lapsed(reason)
        message = f"{window.message} Its approval lapses then, unless this has cleared. {reason}"
        return replace(self._status(state, Waiting(WaitReason.WINDOW, message)), will_lapse=reason)

    def _next_start(self, approval: ActiveApproval, unsent: list[Write], state: State) -> StepStatus:
        """Return the status of a step that its approval still covers, with the next write if that is due."""
        if unknown := [gate for gate in self.gates if gate.blocks]:  # A gate that fails has lapsed the approval.
            return self._status(state, Waiting(WaitReason.EVIDENCE, f"Evidence for these gates: {_names(unknown)}."))
        if approval.awaits_confirmation:
            return self._status(State.READY if state is State.APPROVED else state, _TO_CONFIRM)
        hook = None if self.actions.under_way else self._next_hook("before")
        if hook and hook.state is not HookState.PENDING:
            return self._started_hook(hook, state)
        if waiting := self._start_delay(approval) or self._unconfirmed_start(unsent):
            return self._status(state, waiting)
        if hook:
            return self._start_hook(hook, approval, state)
        if unsent:
            return replace(self._status(state, _to_send(unsent[:1]), [(Purpose.START, unsent[0])]), due_write=unsent[0])
        if self.actions.awaits_taker:
            return self._status(state, Waiting(WaitReason.TAKER, "A pipeline or a person to take this step."))
        return replace(self._running(), begins=True)

    def _start_delay(self, approval: ActiveApproval) -> Waiting | None:
        """Return what keeps the step from starting, although its approval still covers it."""
        if self.follows_open_required_step or not (self.context.has_turn or self.resumes):
            return self.earlier_step
        if misfit := self._misfit(approval):
            return misfit
        not_before = approval.terms.not_before
        if not_before and self.inputs.now < not_before:
            return Waiting(WaitReason.NOT_BEFORE, f"Its approved start time, {moment(not_before)}.")
        return self.inputs.delay

    def _misfit(self, approval: ActiveApproval) -> Waiting | None:
        """Return what the step waits for if it cannot be stopped, and would outlast its window or its approval."""
        needs = time_needed(self.context.step, self.actions, approval.estimate)
        message = approval.terms.wait_to_fit(self.inputs.calendar, self.inputs.now, needs)
        return Waiting(WaitReason.WINDOW, message) if message else None

    def _closed_window(self, approval: ActiveApproval) -> Waiting | None:
        waiting = self._start_delay(approval)
        return waiting if waiting and waiting.reason is WaitReason.WINDOW else None

    def _unconfirmed_start(self, unsent: list[Write]) -> Waiting | None:
        """Return the earlier start writes that a controller must act on before the step goes further."""
        start = self.actions.start
        if unsent and unsent[0].waits:
            needed = start[: start.index(unsent[0])]
        elif not unsent and self.actions.awaits_taker:
            needed = start
        else:
            return None
        if unconfirmed := [write.summary for write in needed if not write.confirmed]:
            return Waiting(WaitReason.CONFIRMATION, f"The cluster to confirm: {join_first(unconfirmed)}.")
        return None

    # Hooks, and a step that has converged

    def _next_hook(self, when: When) -> HookStatus | None:
        return next((hook for hook in self.hooks if hook.when == when and not hook.finished), None)

    def _start_hook(self, hook: HookStatus, approval: ActiveApproval, state: State) -> StepStatus:
        if reason := approval.uncovered_hook(hook.summary):
            return self._lapsed(reason)
        waiting = Waiting(WaitReason.WRITE, f"Upgate to start the hook {hook.name}.")
        return self._status(state, waiting, [(Purpose.HOOK, hook_write(hook.name, self.context))])

    def _started_hook(self, hook: HookStatus, state: State) -> StepStatus:
        if hook.has_failed:
            return self._status(
                State.BLOCKED, Waiting(WaitReason.HOOK_FAILED, f"A person to {hook.remedy} a hook. {hook.in_words}")
            )
        return self._status(state, Waiting(WaitReason.HOOK, f"The hook {hook.name} to end."))

    def _converged(self) -> StepStatus:
        """Return the status of a step that the cluster has finished, and whose hooks and soak come before `done`."""
        hook = self._next_hook("after")
        if self.holds:
            return self._held()
        if self.earlier_step:
            return self._status(State.PENDING, self.earlier_step)
        if hook and hook.state is not HookState.PENDING:
            return self._started_hook(hook, State.RUNNING)
        if self.inputs.stale:
            return self._status(State.RUNNING, Waiting(WaitReason.EVIDENCE, f"Fresh evidence. {self.inputs.stale}"))
        if cleanup := self._pending_cleanup():
            return self._status(State.RUNNING, _to_send([write for _, write in cleanup]))
        if not self.snapshot_is_current:
            return self._status(State.RUNNING, _TO_SHOW_CHANGE)
        return self._hook_after(hook) if hook else self._soak_after()

    def _hook_after(self, hook: HookStatus) -> StepStatus:
        """Return the status of a step whose next hook is due. Neither windows nor the approval's expiry delay it."""
        approval = self.stored.approval
        if blockers := [gate for gate in self.gates if gate.blocks]:
            return self._blocked(blockers)
        if approval is None:
            return self._status(State.READY, Waiting(WaitReason.APPROVAL, f"Approval, to run the hook {hook.name}."))
        if approval.awaits_confirmation:
            return self._status(State.READY, _TO_CONFIRM)
        return self._start_hook(hook, approval, State.RUNNING)

    def _soak_after(self) -> StepStatus:
        blockers = [gate for gate in self.gates if gate.blocks] if self.soaking else []
        if soak.name not in (gate.name for gate in blockers):
            return self._status(State.DONE, ends=State.DONE)
        if len(blockers) > 1:
            return self._blocked(blockers)
        return self._status(State.RUNNING, Waiting(WaitReason.SOAK, blockers[0].message))

    # A step under a hold

    def _held(self) -> StepStatus:
        must_stop = self.has_own_hold or self.started
        stops = self.actions.stop if must_stop else []
        waiting = self._step_may_be_moving(stops, must_stop=must_stop) or self._cluster_may_be_moving()
        if reverted := self._reverted(stops):
            reason, also = waiting or Waiting(WaitReason.REVERTED)
            waiting = Waiting(reason, f"{reverted} Also: {also}" if also else reverted)
        if waiting:
            return self._status(State.HOLDING, waiting, self._pending(Purpose.STOP, stops))
        reasons = join_first((hold.reason for hold in self.holds), separator="; ")
        released = Waiting(WaitReason.RELEASE, f"Release of the hold: {reasons}")
        return self._status(State.HELD, released, self._pending_cleanup())

    def _reverted(self, stops: list[Write]) -> str:
        """Describe the stops under the step's holds that keep being undone. No read between two reverts is trusted."""
        is_wide = any(hold in self.inputs.holds for hold in self.holds)
        targets = {str(write.target) for write in stops}
        messages = [each.message for each in self.inputs.reverted if is_wide or each.object in targets]
        return f"The hold to take effect. {join_first(messages, separator=' ')}" if messages else ""

    def _step_may_be_moving(self, stops: list[Write], *, must_stop: bool) -> Waiting | None:
        """Return why the step may still be moving under its hold, or None if it is known to have stopped."""
        inputs, actions = self.inputs, self.actions
        # A cleanup moves nothing, so one that is on its way casts no doubt.
        sending = self.stored.sending - {Purpose.CLEANUP}
        if self.stored.hook_is_connecting:
            sending -= {Purpose.HOOK}
        unobserved = set(self.stored.unobserved.values()) - {Purpose.CLEANUP}
        confirmed = all(write.confirmed for write in stops)
        if sending:
            return Waiting(WaitReason.WRITE, "The result of a change that Upgate has already sent.")
        if pending := self._pending(Purpose.STOP, stops):
            return _to_send([write for _, write in pending])

        # Upgate needs no read to keep from starting a step, but only a read shows that a pause is in place.
        untouched = confirmed and not (self.started or unobserved or actions.in_flight)
        relies_on_old_read = bool(stops and inputs.stale)
        relies_on_failed_read = must_stop and self.unreadable
        if untouched and not relies_on_old_read and not relies_on_failed_read:
            return None
        return self._not_seen_at_rest(stops_confirmed=confirmed and not unobserved)

    def _not_seen_at_rest(self, *, stops_confirmed: bool) -> Waiting | None:
        """Return why the last read does not show that the step has stopped, or None if it does."""
        inputs, actions = self.inputs, self.actions
        if inputs.stale:
            return self._read_to_confirm_hold()
        if self.error:
            return Waiting(WaitReason.EVIDENCE, self.error.message)
        read_since_every_hold = all(inputs.read_since(hold.since) for hold in self.holds)
        if not (stops_confirmed and read_since_every_hold):
            return _HOLD_UNCONFIRMED
        if actions.under_way:
            return Waiting(WaitReason.IN_FLIGHT, f"This step to end. {actions.hold_effect}")
        if actions.in_flight:
            return Waiting(WaitReason.IN_FLIGHT, f"Work that had already started: {join_first(actions.in_flight)}.")
        return None

    def _cluster_may_be_moving(self) -> Waiting | None:
        """Return why the rest of the cluster may still be moving under a hold that is wider than a step."""
        inputs = self.inputs
        wide_holds = [hold for hold in self.holds if hold in inputs.holds]
        if not wide_holds:
            return None
        if inputs.stale:
            return self._read_to_confirm_hold()
        if inputs.activity:
            moving = join_first((each.message for each in inputs.activity), separator=" ")
            return Waiting(WaitReason.IN_FLIGHT, f"The rest of the cluster to stop. {moving}")
        if not any(inputs.read_since(hold.since) for hold in wide_holds):
            return _HOLD_UNCONFIRMED
        return None

    def _read_to_confirm_hold(self) -> Waiting:
        return Waiting(WaitReason.EVIDENCE, f"The cluster to answer and confirm the hold. {self.inputs.stale}")

    # A step that has ended

    def _ended(self, outcome: State) -> StepStatus:
        if self.stored.settled:
            return self._status(outcome)
        left_unfinished = self.started and outcome is not State.DONE and not self.actions.done
        stops = self.actions.stop if left_unfinished else []
        if pending := self._pending(Purpose.STOP, stops) + self._pending_cleanup():
            return self._status(outcome, _to_send([write for _, write in pending]), pending)
        if self._has_nothing_left_to_send(outcome):
            return self._status(outcome, settles=True)
        cause = self.error.message if self.error and self.unreadable else ""
        message = f"A read of the cluster, to see whether anything is left to stop. {cause}".strip()
        return self._status(outcome, Waiting(WaitReason.EVIDENCE, message))

    def _has_nothing_left_to_send(self, outcome: State) -> bool:
        """Say whether the snapshot can be believed when it shows no pending write for an ended step."""
        if not self.started:
            return not self.stored.sending  # Its hold may have sent a pause, whose result must still be recorded.
        if self.unreadable or not self.snapshot_is_current:
            return False
        if outcome is State.DONE:
            return True
        return self.stored.ended_at is not None and self.inputs.read_since(self.stored.ended_at)

    # Writes, and the result

    def _was_sent(self, write: Write) -> bool:
        return write.applied or write.key in self.stored.unobserved

    def _pending(self, purpose: Purpose, writes: list[Write]) -> _PendingWrites:
        last_unobserved = next(reversed(self.stored.unobserved.values()), None)
        # A snapshot from before the last start can show a pause that this start has lifted.
        resend = purpose is Purpose.STOP and last_unobserved is Purpose.START
        return [(purpose, write) for write in writes if resend or not self._was_sent(write)]

    def _pending_cleanup(self) -> _PendingWrites:
        return self._pending(Purpose.CLEANUP, self.actions.cleanup if self.started else [])

    def _status(
        self,
        state: State,
        waiting: Waiting = _NOTHING,
        pending: _PendingWrites | None = None,
        *,
        ends: State | None = None,
        settles: bool = False,
    ) -> StepStatus:
        pending = pending or []
        if self.actions.cleanup_due:
            pending = pending + [each for each in self._pending_cleanup() if each not in pending]
        is_over = bool(self.stored.outcome or ends)
        shows_gates = self.is_active and not is_over and state is not State.PENDING
        return StepStatus(
            context=self.context,
            actions=self.actions,
            gates=self.gates if shows_gates else [],
            holds=self.holds,
            state=state,
            waiting=Waiting(waiting.reason, f"{waiting.message} {self._remark(state)}".strip()),
            pending_writes=[(purpose, write) for purpose, write in pending if not write.awaits],
            hooks=self.hooks,
            soaking=self.soaking,
            begins=self.started and self.stored.started_at is None and not self.inputs.stale,
            ends=ends,
            settles=settles,
        )

    def _remark(self, state: State) -> str:
        if state in (State.RUNNING, State.HOLDING):
            return self.stored.history.overdue
        if state in (State.PENDING, State.BLOCKED, State.READY):
            return self.actions.left_paused
        running = [each.name for each in self.hooks if each.state is HookState.RUNNING]
        if state is State.HELD and running and not self.stored.hook_is_connecting:
            return f"(The hook {running[0]} had started, and runs to its end.)"
        return ""


def _actions_or_error(context: StepContext) -> tuple[StepActions, UpgateError | None]:
    try:
        return build_actions(context), None
    except UpgateError as error:
        return fallback_actions(context), error


def _once_converged(actions: StepActions) -> StepActions:
    """Return what is left of a step's actions once it has converged. As when it is done, it only cleans up."""
    return StepActions(
        cleanup=actions.cleanup,
        cleanup_due=True,
        done=True,
        under_way=actions.under_way and not actions.done,  # Something new is moving, so no hold may read `held`.
        in_flight=[] if actions.done else actions.in_flight,
        updated=actions.total,
        total=actions.total,
        hold_effect="No further hook or step starts. Its own work is over: to stop anything new, hold the cluster.",
    )


def _to_send(writes: list[Write]) -> Waiting:
    if sendable := [write.summary for write in writes if not write.awaits]:
        return Waiting(WaitReason.WRITE, f"Upgate to send: {join_first(sendable)}.")
    return Waiting(WaitReason.MERGE if writes[0].in_git else WaitReason.CLUSTER, writes[0].awaits)


def _names(gates: list[GateResult]) -> str:
    return ", ".join(gate.name for gate in gates)
