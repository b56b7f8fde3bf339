"""Gathers what the next shift needs to know."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q
from django.urls import reverse
from msgspec import Struct

from dashboard.db import clock
from dashboard.models import Attention, Emergency, Hold, PolicyLayer, Step, User, Waiver
from dashboard.queries.approvers import Bar, barred, barred_from_step, barred_from_wave, first_signatures
from dashboard.queries.fleet import list_fleet
from dashboard.queries.holds import Progress, covered, tally
from dashboard.queries.policies import policy_for
from dashboard.queries.rollouts import progress
from dashboard.queries.rollouts.next_move import next_move
from dashboard.queries.rollouts.progress import RolloutView
from dashboard.queries.upgrades import load_step
from dashboard.security import access
from upgate.engine.step_status import State

MOST = 100
SOON = timedelta(hours=24)


class HandoverItem(Struct, kw_only=True):
    title: str
    path: str
    state: str = ""
    detail: str = ""
    by: str = ""
    since: datetime | None = None
    until: datetime | None = None


class Handover(Struct, kw_only=True):
    awaiting_me: list[HandoverItem]
    awaiting_others: list[HandoverItem]
    problems: list[HandoverItem]
    under_way: list[HandoverItem]
    starting: list[HandoverItem]
    """Steps outside rollouts that start with no further decision. `until` is the earliest time."""
    rollouts: list[HandoverItem]
    """Every open rollout. `until` is when its next cluster starts by itself, if that is known."""
    left_behind: list[HandoverItem]
    holds: list[HandoverItem]
    pauses: list[HandoverItem]
    expiring: list[HandoverItem]
    notes: list[HandoverItem]


def gather(user: User) -> Handover:
    clusters, now = list_fleet(user).order_by("name"), clock.now()
    rollouts = [progress.view(each) for each in access.rollouts(user).filter(outcome="").order_by("id")[:MOST]]
    awaiting = list(_awaiting(user, rollouts, now))
    holds = access.holds(user).filter(released_at=None).select_related("cluster", "step", "rollout", "wave__rollout")
    notes = access.notes(user).filter(closed_at=None).select_related("cluster")
    waits_to_start = Q(state=State.APPROVED, activity="")
    moving = ~Q(activity="") | (Q(urgency=Attention.MOVING) & ~waits_to_start)
    starts_by_itself = clusters.filter(status_json__next_start__step__isnull=False, step__upgrade__member=None)
    return Handover(
        awaiting_me=[item for item, mine in awaiting if mine],
        awaiting_others=[item for item, mine in awaiting if not mine],
        problems=[_item(each, each.shown_headline) for each in clusters.filter(urgency=Attention.PROBLEM)[:MOST]],
        under_way=[_item(each, each.activity or each.shown_headline) for each in clusters.filter(moving)[:MOST]],
        starting=list(map(_next_start, starts_by_itself[:MOST])),
        rollouts=list(map(_rollout, rollouts)),
        left_behind=[
            _item(each, " ".join(each.status.lagging))
            for each in clusters.filter(status_json__lagging__0__isnull=False)[:MOST]
        ],
        holds=[_hold(hold, user) for hold in holds.order_by("id")[:MOST]],
        pauses=[
            HandoverItem(
                title=f"{cluster}: pool {paused.pool}",
                path=cluster.get_absolute_url(),
                detail=f"The step “{paused.lifted_by}” lifts it on starting."
                if paused.lifted_by
                else "No open step will lift it.",
                since=paused.since,
            )
            for cluster in clusters.filter(pauses__gt=0).order_by("step", "name")[:MOST]
            for paused in cluster.status.pauses
        ],
        expiring=sorted(_expiring(user, now), key=lambda each: each.until or now),
        notes=[
            HandoverItem(
                title=str(note.cluster or "Note"),
                path=f"{reverse('handover')}#note-{note.pk}",
                detail=note.text,
                by=note.actor,
                since=note.created_at,
            )
            for note in notes.order_by("-id")[:MOST]
        ],
    )


def _item(cluster: Any, detail: str) -> HandoverItem:
    return HandoverItem(title=cluster.name, path=cluster.get_absolute_url(), state=cluster.shown_state, detail=detail)


def _next_start(cluster: Any) -> HandoverItem:
    start = cluster.status.next_start
    return HandoverItem(
        title=f"{cluster}: {start.title}",
        path=reverse("step", args=[start.step]),
        detail=f"Waiting for: {start.waiting_for}",
        until=start.at,
    )


def _rollout(view: RolloutView) -> HandoverItem:
    move = next_move(view)
    return HandoverItem(
        title=f"Rollout {view.row}",
        path=view.row.get_absolute_url(),
        state=view.state,
        detail=f"{view.tally}. Waiting for: {view.waiting_for.rstrip('.')}. {move.text}",
        until=move.at,
    )


def _hold(hold: Hold, user: User) -> HandoverItem:
    if hold.step:  # On a step that has ended, it holds the next one.
        title, state = f"{hold.cluster}: {hold.step}", hold.step.state
    else:
        counts = tally(covered(hold, access.clusters(user)))
        title = f"{hold} {hold.subject}".strip()
        state = State.HOLDING if counts[Progress.MOVING] or counts[Progress.UNCONFIRMED] else State.HELD
    return HandoverItem(
        title=title,
        path=reverse("hold-detail", args=[hold.pk]),
        state=state,
        detail=hold.reason,
        by=hold.actor,
        since=hold.created_at,
    )


def _awaiting(user: User, rollouts: list[RolloutView], now: datetime) -> Iterator[tuple[HandoverItem, bool]]:
    """Yield each approval that is waited for, and whether this user can give it. A wave stands for its steps."""
    layers = list(PolicyLayer.objects.all())
    ready = access.steps(user).filter(state=State.READY, upgrade__outcome="").select_related("upgrade__cluster")

    signed = set(first_signatures().values_list("step", flat=True))
    emergencies = set(Emergency.objects.filter(expires_at__gt=now).values_list("cluster", flat=True))

    def bar_on(step: Step) -> Bar | None:
        if step.pk in signed:  # A signature counts only while the evidence is the same, so derive that.
            view = load_step(step)
            return barred_from_step(user, view, view.status.evidence)
        upgrade = step.upgrade
        rules = policy_for(upgrade.cluster, layers).approval
        return barred(user, upgrade, rules, signers=[], emergency=upgrade.cluster_id in emergencies)

    for wave in (wave for each in rollouts for wave in each.waves if wave.row.opened_at):
        if steps := list(ready.filter(upgrade__member__wave=wave.row)[:MOST]):
            why = barred_from_wave(map(bar_on, steps))
            detail = why.value if why else f"Clusters that wait for approval: {wave.counts.get('ready', 0)}."
            path, since = wave.row.get_absolute_url(), wave.row.opened_at
            yield HandoverItem(title=f"Wave {wave.row}", path=path, detail=detail, since=since), not why
    in_no_wave_of_mine = ~Q(upgrade__member__wave__rollout__in=[each.row for each in rollouts])
    for step in ready.filter(in_no_wave_of_mine).order_by("state_since")[:MOST]:
        why = bar_on(step)
        item = HandoverItem(
            title=f"{step.upgrade.cluster}: {step}",
            path=step.get_absolute_url(),
            detail=why.value if why else step.waiting_for,
            since=step.state_since,
        )
        yield item, not why


def _expiring(user: User, now: datetime) -> Iterator[HandoverItem]:
    soon = Q(expires_at__gt=now, expires_at__lte=now + SOON)
    waivers = Waiver.objects.filter(soon, step__in=access.steps(user).filter(outcome=""))
    for waiver in waivers.select_related("step__upgrade__cluster").order_by("expires_at")[:MOST]:
        yield HandoverItem(
            title=f"{waiver.step.upgrade.cluster}: waiver of {waiver.gate}",
            path=waiver.step.get_absolute_url(),
            detail=waiver.reason,
            by=waiver.actor,
            until=waiver.expires_at,
        )
    for each in Emergency.objects.filter(soon, cluster__in=access.clusters(user)).select_related("cluster")[:MOST]:
        path = each.cluster.get_absolute_url()
        yield HandoverItem(
            title=f"{each.cluster}: emergency", path=path, detail=each.reason, by=each.actor, until=each.expires_at
        )
