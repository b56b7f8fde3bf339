"""Exactly what one approval of a plan would cover. A wave's review is this for each of its clusters."""

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dashboard.models import Upgrade, User
from dashboard.queries import estimates, plan_review, windows
from dashboard.queries.approvers import Bar, barred_from_step, barred_from_wave
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView, load_upgrade
from upgate.engine.decisions import Concern, Evidence
from upgate.engine.drivers import run_gates
from upgate.engine.estimates import PastDurations
from upgate.engine.review import PlanReview
from upgate.engine.step_status import State
from upgate.engine.timing import Terms
from upgate.plugins.gate import GateResult, Result
from upgate.policy.windows import Closure


class CoveredStep(Struct, kw_only=True):
    id: int
    title: str
    irreversible: str
    writes: list[str]
    concerns: list[GateResult]
    misfit: str
    signed_by: str
    """The first of two people, if one has signed this evidence."""
    change_number: str
    """The change number that the first signer gave."""
    signed_terms: Terms | None = None
    """The terms that the first signer set."""
    evidence: str


class CoveredCluster(Struct, kw_only=True):
    id: int
    name: str
    upgrade: int
    rules: list[str]
    steps: list[CoveredStep]
    window_closed: Closure | None = None
    """Why its steps would wait if they were approved now, if they would."""

    @property
    def irreversible(self) -> bool:
        return any(step.irreversible for step in self.steps)

    @property
    def first_signed(self) -> CoveredStep | None:
        return next((step for step in self.steps if step.signed_by), None)

    @property
    def signed_terms(self) -> list[str]:
        """The terms that a first signer set, in words."""
        terms = [(step, step.signed_terms) for step in self.steps if step.signed_terms]
        times = dict.fromkeys(replace(each, confirm_again=False).in_words for _, each in terms)
        marks = [f"Confirm again before: {step.title}" for step, each in terms if each.confirm_again]
        return [f"{words[0].upper()}{words[1:]}" for words in times if words] + marks

    @property
    def lines(self) -> list[str]:
        """Its evidence as lines of text, for showing what has changed."""
        lines = (line for step in self.steps for line in (step.title, *step.writes, *map(Concern.of, step.concerns)))
        return list(dict.fromkeys(map(str, lines)))


class Coverage(NamedTuple):
    """What one approval would cover of one plan."""

    cluster: CoveredCluster
    bars: list[Bar | None]
    """For each covered step, why the person who asks may not approve it."""
    left_out: str
    """Why it would cover nothing, although the plan needs an approval."""


class UpgradeReview(PlanReview, kw_only=True):
    covered: CoveredCluster
    """What an approval would cover, in the form that a wave's review has for each cluster."""


def review_upgrade(upgrade: Upgrade, user: User | None = None, not_before: datetime | None = None) -> UpgradeReview:
    """Review a whole plan. Steps with no approval are scheduled from `not_before`, which is no part of the evidence."""
    view, durations = load_upgrade(upgrade), estimates.past_durations()
    Terms(not_before=not_before).check(view.inputs.now)
    covered, bars, left_out = coverage(view, durations, user)
    steps = plan_review.reviewed_steps(view, {each.id: each.concerns for each in covered.steps}, durations, not_before)
    bar = barred_from_wave(bars)
    return UpgradeReview(
        upgrade=upgrade.pk,
        title=str(upgrade),
        cluster=covered.name,
        version=view.inputs.snapshot.version,
        planned_by=upgrade.created_by,
        reviewed_at=view.inputs.now,
        observed_at=view.inputs.observed_at,
        evidence=digest(f"upgrade/{upgrade.pk}", covered.steps),
        rules=covered.rules,
        notes=upgrade.notes,
        steps=steps,
        warnings=list(plan_review.warnings(view, steps)),
        covered=covered,
        left_out=left_out,
        barred=bar.value if bar else "",
    )


def digest(subject: int | str, steps: Iterable[CoveredStep]) -> str:
    """Return the evidence of a review, which binds an approval of its subject to the evidence of each step."""
    covered = [subject, [(step.id, step.evidence) for step in steps]]
    return hashlib.sha256(msgspec.json.encode(covered)).hexdigest()[:32]


def coverage(view: UpgradeView, durations: PastDurations, user: User | None = None) -> Coverage:
    """Return what one approval would cover of a plan, and what keeps a user from giving it."""
    covered = list(approvable(view))
    steps = [
        CoveredStep(
            id=step.row.pk,
            title=evidence.step.title,
            irreversible=evidence.step.irreversible,
            writes=evidence.effects,
            concerns=concerns,
            misfit=estimates.misfit(step, durations),
            signed_by=first.actor if (first := step.signature_on(evidence)) else "",
            change_number=first.change_number if first else "",
            signed_terms=first.terms if first else None,
            evidence=evidence.digest,
        )
        for step, evidence, concerns in covered
    ]
    cluster = CoveredCluster(
        id=view.row.cluster.pk,
        name=view.row.cluster.name,
        upgrade=view.row.pk,
        rules=view.inputs.policy.approval.in_words,
        steps=steps,
        window_closed=windows.before_approval(view.step(steps[0].id)) if steps else None,
    )
    bars = [barred_from_step(user, step, evidence) for step, evidence, _ in covered] if user else []
    stuck_at = view.current if view.current and not (steps or view.current.approval) else None
    return Coverage(cluster, bars, _why_not(stuck_at) if stuck_at else "")


def approvable(view: UpgradeView) -> Iterator[tuple[StepView, Evidence, list[GateResult]]]:
    """Yield the steps that need an approval, unless the one whose turn it is could not be approved alone.

    A later step's gates cannot fail yet, since earlier steps will change the cluster. Its approval covers today's
    warnings, and lapses on anything else.
    """
    current = view.current
    if current is None or not (current.can_be_approved or _goes_on_by_itself(current)):
        return
    for step in view.steps:
        status = step.status
        if step.approval and not step.approval_falls_short:
            continue
        if step.can_be_approved:
            yield step, status.evidence, [gate for gate in status.gates if gate.result is not Result.PASS]
        elif status.state is State.PENDING and not step.holds:
            foreseen = _foreseen_warnings(step, current)
            yield step, Evidence.of(status.context, status.actions.start, foreseen), foreseen


def _goes_on_by_itself(step: StepView) -> bool:
    if step.holds:
        return step.approval is not None and all(hold.until_window for hold in step.holds)
    return step.status.state in (State.APPROVED, State.RUNNING)


def _foreseen_warnings(later: StepView, current: StepView) -> list[GateResult]:
    """Return a later step's own warnings of today, and the current step's from its other gates."""
    own = [
        gate for gate in run_gates(dataclasses.replace(later.status.context, ahead=True)) if gate.result is Result.WARN
    ]
    names = {gate.name for gate in own}
    return own + [gate for gate in current.status.gates if gate.result is Result.WARN and gate.name not in names]


def _why_not(step: StepView) -> str:
    blockers = step.status.blockers
    why = step.row.reason or (blockers[0].message if blockers and not step.holds else step.waiting_for)
    return f"{step.row} is {step.status.state}. {why}"
