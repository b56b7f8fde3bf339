"""Describes each unfinished step of a plan for its review, and schedules it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from dashboard.queries import estimates
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from upgate.engine import preflight
from upgate.engine.decisions import apply_waivers, describe_write
from upgate.engine.estimates import Estimate, PastDurations
from upgate.engine.review import AtClose, ReviewedStep, RolledPool
from upgate.engine.schedule import Booking, Work, schedule
from upgate.engine.step_status import State
from upgate.engine.timing import Terms, runs_to_end
from upgate.engine.upgrade_inputs import changes_cluster
from upgate.gates.soak import soak
from upgate.plugins.gate import GateResult
from upgate.plugins.plan import StepKind
from upgate.policy.windows import HORIZON
from upgate.snapshots.model import Method
from upgate.text import duration, moment


def reviewed_steps(
    view: UpgradeView, accepted: dict[int, list[GateResult]], durations: PastDurations, not_before: datetime | None
) -> list[ReviewedStep]:
    """Describe the steps that have not ended. `accepted` has the results that an approval would accept, by step id."""
    steps = [] if view.row.outcome else [each for each in view.steps if each.row.outcome in ("", State.FAILED)]
    if not steps:
        return []
    now = view.inputs.now.replace(microsecond=0)
    work = [_work(step, before, durations, not_before) for step, before in zip(steps, [None, *steps[:-1]], strict=True)]
    bookings = schedule(work, steps[0].binding_calendar, now)
    return [
        _describe(view, step, steps[:at], accepted.get(step.row.pk), durations, work[at], booking)
        for at, (step, booking) in enumerate(zip(steps, bookings, strict=True))
    ]


def warnings(view: UpgradeView, steps: list[ReviewedStep]) -> Iterator[str]:
    """Yield what would keep a plan from running as it is scheduled."""
    if view.row.outcome:
        yield f"This plan has ended: it is {view.row.outcome}. Its report says what happened."
    if steps and view.inputs.stale:
        yield f"The evidence is not fresh. {view.inputs.stale}"
    if held := next((step for step in steps if view.step(step.id).holds), None):
        yield f"Step {held.number} is held. The schedule assumes that the hold is released now."
    for step in steps[1:]:
        if blockers := [gate.name for gate in step.gates if gate.blocks]:
            yield f"Step {step.number} would not start today, because these gates block it: {', '.join(blockers)}."
            break
    if late := next((step for step in steps if step.ends_at is None), None):
        yield _without_a_window(late)


def _without_a_window(step: ReviewedStep) -> str:
    needs = duration(timedelta(seconds=step.estimated_seconds))
    if step.terms and step.terms.not_after and not step.covered:
        problem = f"Step {step.number} would not end by {moment(step.terms.not_after)}, when its approval does"
        remedy = "It will need a new approval."
    elif step.at_window_close is AtClose.MUST_FIT:
        problem = f"Step {step.number} must fit into one window, and none has room for its {needs}"
        remedy = "Add a longer window, or accept the overrun when you approve."
    else:
        problem = f"The windows of the next {HORIZON.days} days run out before step {step.number} ends"
        remedy = "Add a window to the policy."
    return f"{problem}, so the schedule stops there. {remedy}"


def _work(step: StepView, before: StepView | None, durations: PastDurations, not_before: datetime | None) -> Work:
    at_close, needs = _at_close(step), _estimate(step, durations).seconds
    under_way = (step.status.is_moving or bool(step.row.converged_at)) and before is None
    return Work(
        needs=timedelta(seconds=round(_seconds_left(step, needs) if step.row.started_at else needs)),
        soak=_soak_left(step, before),
        terms=_terms(step, not_before),
        must_fit=at_close is AtClose.MUST_FIT,
        pauses=at_close is AtClose.PAUSES,
        under_way=under_way,
    )


def _estimate(step: StepView, durations: PastDurations) -> Estimate:
    """Return how long a step takes. For an approved step, that is never less than it was at the approval."""
    estimate = durations.estimate(step.status.context.snapshot, [step.spec])
    approved = step.approval.estimate.total_seconds() if step.approval else 0
    return estimate._replace(seconds=approved or estimate.seconds)


def _terms(step: StepView, not_before: datetime | None) -> Terms:
    """Return the terms of a step's approval or, if it needs a new one, those that the reader asks about."""
    keeps_its_own = step.status.is_moving or (step.approval and not step.approval_falls_short)
    return step.terms if keeps_its_own else Terms(not_before=not_before)


def _stoppable(step: StepView) -> bool:
    """Say whether a hold stops a step midway. It does so for a control plane whose Machines are replaced in turn."""
    spec, actions = step.spec, step.status.actions
    if spec.kind in (StepKind.PREPARE, StepKind.REPAIR) or not runs_to_end(spec, actions):
        return True
    methods = {pool.strategy.method for pool in step.status.context.rolled_pools if pool.strategy}
    return actions.stoppable and not actions.runs_to_end and methods == {Method.REPLACE}


def _seconds_left(step: StepView, estimate: float) -> float:
    """Estimate the rest of a step that has begun: by its own pace if that is known, or else by its share of nodes."""
    if step.row.converged_at:
        return 0
    if (seconds := estimates.time_left(step).seconds) is not None:
        return max(0, seconds)
    return estimate * (1 - step.updated / step.total) if step.total else estimate


def _soak_left(step: StepView, before: StepView | None) -> timedelta:
    """Return the soak that must pass between the unfinished step `before`, or else now, and a step's start."""
    needed, so_far = timedelta(minutes=step.policy.soak_minutes), step.status.context.soak
    if step.row.started_at:
        return timedelta()
    if before:
        return needed if changes_cluster(before.spec) else timedelta()
    soaking = any(gate.name == soak.name for gate in step.status.blockers)
    return max(timedelta(), needed - so_far.healthy_for) if so_far and soaking else timedelta()


def _soak_after(view: UpgradeView, step: StepView) -> timedelta:
    """Return the soak that must pass between the end of a step's work and `done`."""
    if not view.inputs.soaks_before_done(step.status.context.position):
        return timedelta()
    soaked = timedelta(seconds=step.row.history.soaked_seconds)
    return max(timedelta(), timedelta(minutes=step.policy.soak_minutes) - soaked)


def _at_close(step: StepView) -> AtClose:
    if step.row.converged_at:
        return AtClose.RUNS_ON
    if runs_to_end(step.spec, step.status.actions):
        return AtClose.RUNS_ON if step.status.is_moving or step.terms.may_overrun else AtClose.MUST_FIT
    return AtClose.RUNS_ON if step.unapproved else AtClose.PAUSES


def _describe(
    view: UpgradeView,
    step: StepView,
    earlier: list[StepView],
    accepted: list[GateResult] | None,
    durations: PastDurations,
    work: Work,
    booking: Booking,
) -> ReviewedStep:
    context, actions = step.status.context, step.status.actions
    gates, deferred = _gates_today(view, step, earlier)
    # The approver must see every result that their approval would accept.
    shown = gates | {each.name: each for each in accepted or () if not (each.name in gates and gates[each.name].blocks)}
    estimate = _estimate(step, durations)
    by_hand = step.spec.kind is StepKind.MANUAL
    first_run = booking.runs[0].starts_at if booking.runs else None
    return ReviewedStep(
        id=step.row.pk,
        number=context.position + 1,
        title=step.spec.title,
        kind=step.spec.kind,
        state=step.status.state,
        covered=accepted is not None,
        approved_by=step.approval.actor if step.approval else "",
        terms=step.terms if step.approval else None,
        writes=[describe_write(write) for write in actions.start],
        hooks=step.status.hooks,
        gates=list(shown.values()),
        deferred_gates=[name for name in deferred if name not in shown],
        irreversible=step.spec.irreversible,
        stoppable=_stoppable(step),
        hold_effect=actions.hold_effect,
        pools=[
            RolledPool(name=pool.name, nodes=pool.total, strategy=None if by_hand else pool.strategy)
            for pool in context.rolled_pools
        ],
        estimated_seconds=round(estimate.seconds),
        measured=estimate.measured,
        soak_seconds=round(work.soak.total_seconds()),
        soak_after_seconds=round(_soak_after(view, step).total_seconds()),
        at_window_close=_at_close(step) if step.binding_calendar.limits else None,
        starts_at=step.row.started_at or first_run,
        ends_at=booking.ends_at,
        runs=booking.runs,
    )


def _gates_today(view: UpgradeView, step: StepView, earlier: list[StepView]) -> tuple[dict[str, GateResult], list[str]]:
    """Return a step's results by name, and the names of the gates that wait for earlier steps."""
    if step.status.gates:
        return {gate.name: gate for gate in step.status.gates}, []
    inputs = view.inputs
    context = replace(step.status.context, soak=None, assumed_done=[each.spec for each in earlier])
    gates, deferred = preflight.foresee(context)
    waivers = inputs.stored[context.position].waivers
    results = (apply_waivers(gate, waivers, emergency=inputs.emergency, now=inputs.now) for gate in gates)
    return {gate.name: gate for gate in results}, deferred
