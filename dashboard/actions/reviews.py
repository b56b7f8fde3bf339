"""Approving all that a review listed: the steps of one plan, or those of every cluster in a wave."""

from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from msgspec.structs import replace

from dashboard.audit import Actor, audit
from dashboard.db import clock
from dashboard.models import Approval, Step, Upgrade, Wave
from dashboard.models.decisions import ReviewApproval
from dashboard.queries import estimates
from dashboard.queries.review import CoveredCluster, approvable, review_upgrade
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView, load_upgrade
from dashboard.reconcile import approvals
from dashboard.reconcile.cluster import changing, reconcile
from upgate.engine.estimates import PastDurations
from upgate.engine.timing import Terms
from upgate.errors import BadInput, NotPossible
from upgate.text import count, join_first


class Reviewed(NamedTuple):
    """What the review of a plan or a wave lists now."""

    evidence: str
    clusters: list[CoveredCluster]
    left_out: dict[str, str]


class Request(NamedTuple):
    """What an approver sends with the evidence of a review."""

    evidence: str
    terms: Terms = Terms()
    change_number: str = ""
    confirm_steps: Collection[int] = ()
    """The IDs of the steps at which a person must confirm again."""

    def terms_for(self, step: StepView) -> Terms:
        return replace(self.terms, confirm_again=step.row.pk in self.confirm_steps)


class Signed(NamedTuple):
    clusters: list[str]
    """The names of the clusters that were signed."""
    first_of_two: bool = False
    is_repeat: bool = False


def approve_upgrade(actor: Actor, upgrade: Upgrade, request: Request) -> None:
    """Approve each step that the review of a plan listed. A repeat acts once."""
    if upgrade.outcome:
        raise NotPossible(f"This upgrade has ended: it is {upgrade.outcome}.", code="ended")
    seen = review_upgrade(upgrade)
    clusters = [seen.covered] if seen.covered.steps else []
    left_out = {seen.covered.name: seen.left_out} if seen.left_out else {}
    if not sign_review(actor, upgrade, Reviewed(seen.evidence, clusters, left_out), request).clusters:
        raise _stale(upgrade)


def sign_review(
    actor: Actor, subject: Upgrade | Wave, seen: Reviewed, request: Request, queued_for: timedelta = timedelta()
) -> Signed:
    """Give each step that a review listed an approval of its own. `queued_for` is how long they may wait for a slot.

    Each cluster has a transaction of its own, so that a hold never waits for a whole wave. One whose evidence changes
    meanwhile is left out.
    """
    earlier = subject.approvals.filter(actor=actor.name, digest=request.evidence).order_by("id").last()
    has_changed = request.evidence != seen.evidence
    if earlier and has_changed and not _has_lapsed(subject, earlier):
        approvals.check_same_terms(earlier, request.terms)
        if not set(request.confirm_steps) <= set(earlier.confirm_steps):
            raise approvals.already_approved(earlier)
        return Signed(list(earlier.clusters), is_repeat=True)
    if has_changed:
        raise _stale(subject)
    if not seen.clusters:
        why = join_first((f"{name}: {reason}" for name, reason in seen.left_out.items()), separator=" ")
        raise NotPossible(f"Nothing in this {_noun(subject)} can be approved now. {why}".strip(), code="blocked")
    if not _check_steps(actor, seen.clusters, request) and earlier:
        return Signed(list(earlier.clusters), is_repeat=True)

    durations = estimates.past_durations()
    given = {each.id: _sign(actor, subject, each, request, durations, queued_for) for each in seen.clusters}
    covered = [each for each in seen.clusters if given[each.id]]
    signed = Signed(
        clusters=[each.name for each in covered],
        first_of_two=any(each.awaits_second for rows in given.values() for each in rows),
    )
    if covered:
        _record(actor, subject, covered, request, signed)
    return signed


def _has_lapsed(subject: Upgrade | Wave, signature: ReviewApproval) -> bool:
    """Say whether an unfinished step that a person signed in a review is now without any approval."""
    plans = Upgrade.objects.filter(member__wave=subject) if isinstance(subject, Wave) else [subject]
    signed = Step.objects.filter(
        upgrade__in=plans,
        upgrade__cluster__name__in=signature.clusters,
        outcome="",
        approvals__actor=signature.actor,
        approvals__created_at__lte=signature.created_at,
    )
    in_force = Approval.objects.filter(lapsed_at=None).exclude(awaits_second=True, expires_at__lte=clock.now())
    return signed.exclude(pk__in=in_force.values("step")).exists()


def _check_steps(actor: Actor, clusters: list[CoveredCluster], request: Request) -> bool:
    """Raise if any step would refuse this signature, so that none is left half signed. False if it adds nothing."""
    if strangers := set(request.confirm_steps) - {step.id for each in clusters for step in each.steps}:
        raise BadInput(f"This approval does not cover step {min(strangers)}, so it cannot ask to confirm it again.")
    adds_something = False
    for upgrade in Upgrade.objects.filter(pk__in=[each.upgrade for each in clusters]):
        for step, evidence, _ in approvable(load_upgrade(upgrade)):
            terms = request.terms_for(step)
            if not approvals.repeated(actor, step, evidence, terms):
                approvals.agreed_terms(actor, step, evidence, terms, request.change_number)
                adds_something = True
    return adds_something


def _sign(
    actor: Actor,
    subject: Upgrade | Wave,
    seen: CoveredCluster,
    request: Request,
    durations: PastDurations,
    queued_for: timedelta,
) -> list[Approval]:
    with changing(seen.id) as cluster:
        view = next((each for each in reconcile(cluster).upgrades if each.row.pk == seen.upgrade), None)
        now = list(approvable(view)) if view else []
        unchanged = [each.digest for _, each, _ in now] == [step.evidence for step in seen.steps]
        if view is None or not unchanged:
            return []
        return [
            approvals.sign(
                actor,
                step,
                evidence,
                request.terms_for(step),
                change_number=request.change_number,
                durations=durations,
                expected_wait=max(queued_for, _wait_for_turn(view, step, durations)),
                review=request.evidence,
                gates=step.status.gates or concerns,
                **({"wave": subject.name} if isinstance(subject, Wave) else {}),
            )
            for step, evidence, concerns in now
        ]


def _wait_for_turn(view: UpgradeView, step: StepView, durations: PastDurations) -> timedelta:
    """Return how long the unfinished steps before a step are likely to take, with their soaks."""
    earlier = [each.spec for each in view.steps[: step.status.context.position] if not each.row.outcome]
    work = durations.estimate(view.inputs.snapshot, earlier).seconds
    return timedelta(seconds=work, minutes=view.inputs.policy.soak_minutes * len(earlier))


@transaction.atomic
def _record(
    actor: Actor, subject: Upgrade | Wave, covered: list[CoveredCluster], request: Request, signed: Signed
) -> None:
    terms = {name: getattr(request.terms, name) for name in ("not_before", "not_after", "may_overrun")}
    terms["confirm_steps"] = sorted(set(request.confirm_steps))
    subject.approvals.create(digest=request.evidence, clusters=signed.clusters, **terms, **actor.signature())

    verb, event = ("Signed, as the first of two,", "signed") if signed.first_of_two else ("Approved", "approved")
    detail = {"review": request.evidence, "covered": covered, "change_number": request.change_number, **terms}
    if isinstance(subject, Wave):
        summary = f"{verb} the wave {subject}: {count(len(covered), 'cluster')}"
        audit(actor, f"wave.{event}", summary, subject.rollout, clusters=signed.clusters, **detail)
    else:
        summary = f"{verb} {count(len(covered[0].steps), 'step')} of the plan: {subject}"
        audit(actor, f"upgrade.{event}", summary, subject, **detail)


def _noun(subject: Upgrade | Wave) -> str:
    return "wave" if isinstance(subject, Wave) else "plan"


def _stale(subject: Upgrade | Wave) -> NotPossible:
    message = f"The evidence has changed since you read it, so nothing was done. Review the {_noun(subject)} again."
    return NotPossible(message, code="stale_evidence")
