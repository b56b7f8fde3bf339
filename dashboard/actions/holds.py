"""Setting and releasing holds. Setting one needs nothing from the cluster, and is never refused for its state."""

from collections.abc import Collection, Iterable

from django.db import transaction
from django.db.models import QuerySet

from dashboard import access, clock, jobs
from dashboard.actions.advance import changing, changing_step, lapse, update
from dashboard.actions.approvals import grant
from dashboard.actions.base import Actor, audit, lock_fleet, stated
from dashboard.actions.steps import check_evidence, check_gates
from dashboard.live.announce import EVERYONE, announce
from dashboard.models import Cluster, Hold, Step
from upgate.errors import BadInput, NotPossible
from upgate.lifecycle import State


def hold_step(actor: Actor, step: Step, reason: str) -> Hold:
    with changing_step(step) as view:
        row = view.row
        # A step that ends as the button is pressed still takes the hold, which then covers the next one.
        if row.upgrade.outcome:
            raise NotPossible(f"This upgrade is {row.upgrade.outcome}, so nothing is left to hold.", code="ended")
        hold, new = set_hold(actor, Hold.Scope.STEP, reason, cluster=row.upgrade.cluster, step=row)
        if new:
            audit(actor, "step.held", f"Held: {row}", row, reason=hold.reason, seeing=view.status)
        return hold


def hold_cluster(actor: Actor, cluster: Cluster, reason: str) -> Hold:
    with changing(cluster.pk) as cluster:
        hold, new = set_hold(actor, Hold.Scope.CLUSTER, reason, cluster=cluster)
        if new:
            audit(actor, "cluster.held", f"Held all of {cluster}", cluster, reason=hold.reason)
        return hold


@transaction.atomic
def hold_fleet(actor: Actor, reason: str) -> Hold:
    access.require_unscoped(actor.user)
    lock_fleet()
    hold, new = set_hold(actor, Hold.Scope.FLEET, reason)
    if new:
        audit(actor, "fleet.held", "Held the whole fleet", reason=hold.reason)
        wake(Cluster.objects.all())
    return hold


def release_step(actor: Actor, step: Step, evidence: str, only: Collection[int] = ()) -> None:
    """Checked like an approval. It resumes a step that was approved or under way, and starts no other.

    `only` has the holds that the person saw. One that someone has set since then stays.
    """
    with changing_step(step) as view:
        status, row = view.status, view.row
        holds = [hold for hold in view.holds if hold.scope == Hold.Scope.STEP]
        if not holds:
            if row.audit.filter(action="step.released", evidence=evidence).exists() and not view.holds:
                return
            wider = f" A hold on the {view.holds[0].scope} covers it: release that one." if view.holds else ""
            raise NotPossible(f"This step has no hold of its own.{wider}", code="not_held")
        unseen = [hold for hold in holds if only and hold.pk not in only]
        if unseen == holds:
            raise NotPossible(
                f"{unseen[0].actor} has held this step since you read it, so nothing was done: {unseen[0].reason}",
                code="stale_evidence",
            )
        check_evidence(view, evidence)

        resumes = not row.outcome and bool(view.approval or row.started_at) and status.state is not State.PENDING
        resumes = resumes and not unseen
        if resumes and not status.has_turn and (status.blockers or not row.started_at):
            resumes = False  # It waits for its turn and an approval, like any later step.
            if view.approval and row.started_at:
                lapse(actor, view.approval, "Its hold was released before its turn.")
        if resumes:
            check_gates(view)
            # Under approval rules a release grants nothing: the standing approval resumes, or the step needs a new one.
            rules = status.situation.policy.approval
            if not (rules.change_number if view.emergency_ends else rules.in_words):
                grant(actor, view, view.approval.not_before if view.approval else None)
        lift(actor, [hold for hold in holds if hold not in unseen])
        audit(actor, "step.released", f"Released: {row}", row, seeing=status, resumes=resumes)


def release_hold(actor: Actor, hold: Hold, evidence: str = "") -> None:
    """Under a wide hold, each step resumes on its standing approval, and only if its gates show nothing new."""
    if hold.released_at:
        return
    if hold.step:
        if not evidence:
            raise BadInput("Releasing a step is checked like approving it: send the step's `evidence`.")
        release_step(actor, hold.step, evidence, only=[hold.pk])
    elif hold.cluster:
        with changing(hold.cluster.pk) as cluster:
            if lift(actor, [hold]):
                audit(actor, "cluster.released", f"Released the hold on {cluster}", cluster, held_for=hold.reason)
    else:
        access.require_unscoped(actor.user)
        with transaction.atomic():
            lock_fleet()
            if lift(actor, [hold]):
                audit(actor, "fleet.released", "Released a hold on the fleet", held_for=hold.reason)
                wake(Cluster.objects.all())


def wake(clusters: QuerySet[Cluster]) -> None:
    """Have workers look again at those with an unsettled upgrade. The caller holds the fleet's lock."""
    busy = Cluster.objects.filter(pk__in=clusters.filter(upgrades__settled=False).values("pk"))
    for cluster in busy.select_for_update(no_key=True).order_by("id"):
        update(cluster, owes_work=True, next_drive_at=clock.now())
        jobs.enqueue("drive", cluster.pk)
    announce(EVERYONE)


def set_hold(actor: Actor, scope: Hold.Scope, reason: str, **subject: object) -> tuple[Hold, bool]:
    """A second tap makes no second hold."""
    return Hold.objects.get_or_create(
        scope=scope, actor=actor.name, reason=stated(reason), released_at=None, **subject, defaults=actor.signature()
    )


def lift(actor: Actor, holds: Iterable[Hold]) -> int:
    standing = Hold.objects.filter(pk__in=[hold.pk for hold in holds], released_at=None)
    return standing.update(released_at=clock.now(), released_by=actor.name)
