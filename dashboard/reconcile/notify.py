"""Decides what people are told: each message once, and each problem as one incident that closes when it is over."""

from collections.abc import Iterator

from django.db.models import QuerySet

from dashboard.audit import UPGATE, audit
from dashboard.db import prepared
from dashboard.db.rows import update
from dashboard.models import Cluster, Event, Hold, Incident, Rollout, Upgrade, Wave
from dashboard.models.notifications import REQUESTS
from dashboard.queries import requirements
from dashboard.queries.clusters import ClusterView
from dashboard.queries.status.problems import UPGRADE
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import UpgradeView
from dashboard.reconcile.outbox import Message, close, open_incident, post
from upgate.engine.cluster_status import Problem
from upgate.engine.step_status import State, WaitReason
from upgate.plugins.plan import StepKind
from upgate.text import join_first, one_line

STOPPED = "stopped"
"""The key of the incident of a rollout that has stopped itself."""

_REVIEW = "Review the step, and approve or reject it."


def notify_cluster(view: ClusterView, problems: list[Problem]) -> None:
    """Close a cluster's incidents that are over, and report what is new. Its row already has its new status."""
    cluster = view.row
    lasting = {problem.key for problem in problems}
    lasting |= {_request_key(event, step.row.pk) for step in view.steps for event in _open_requests(step)}
    lasting |= {UPGRADE for step in view.steps if _is_retrying_a_hook(step)}
    incidents = {each.key: each for each in prepared.related(_open_incidents(cluster.pk), cluster=cluster)}
    for incident in (each for key, each in incidents.items() if key not in lasting):
        close(incident, f"The cluster now reads “{cluster.state}”. {cluster.headline}")
    for problem in problems:
        if problem.key not in incidents:
            incidents[problem.key] = open_incident(problem.key, cluster=cluster)
        _report(problem, incidents[problem.key], view)
    for upgrade in view.upgrades:
        _notify_upgrade(upgrade)


def notify_rollout(about: Rollout | Wave, event: Event, title: str, body: str = "", *, incident: str = "") -> None:
    """Send a message on a rollout. With the key of an `incident`, it belongs to that one."""
    rollout = about.rollout if isinstance(about, Wave) else about
    subject = {"rollout": rollout.pk} | ({"wave": about.pk} if isinstance(about, Wave) else {})
    clusters = Cluster.objects.filter(memberships__wave__rollout=rollout).only("labels")
    message = Message(event, f"Rollout {rollout}: {title}", body, about.get_absolute_url(), subject)
    post(message, clusters, open_incident(incident, rollout=rollout) if incident else None)


def ask_for_wave(wave: Wave, why: str) -> None:
    body = with_remedy(why, "Review the wave, and approve or reject it.")
    notify_rollout(wave, Event.APPROVAL_NEEDED, f"approval needed: wave {wave.name}", body, incident=_wave_key(wave))


def close_rollout_incidents(rollout: Rollout, holds: list[Hold], unapproved: list[Wave]) -> None:
    """Close a rollout's incidents, except for an automatic hold that stands and the waves that still need approval."""
    lasting = [*map(_wave_key, unapproved), *(STOPPED for hold in holds if hold.automatic)]
    for incident in rollout.incidents.filter(closed_at=None).exclude(key__in=lasting):
        close(incident, f"The rollout is {rollout.outcome}." if rollout.outcome else "")


def with_remedy(cause: str, remedy: str) -> str:
    """Return a message's body. A long cause is cut, so that the remedy fits every service."""
    return f"{one_line(cause, 600).rstrip('.')}. Next: {remedy}"


@prepared.select
def _open_incidents(cluster: int) -> QuerySet[Incident]:
    return Incident.objects.filter(cluster=cluster, closed_at=None)


def _wave_key(wave: Wave) -> str:
    return f"wave/{wave.pk}"


def _request_key(event: str, step_id: int) -> str:
    return f"{event}/{step_id}"


def _open_requests(step: StepView) -> Iterator[Event]:
    """Yield what a step may have asked for and has yet to get. Being blocked for a while answers nothing."""
    status = step.status
    if status.state in (State.READY, State.BLOCKED) or status.will_lapse:
        yield Event.APPROVAL_NEEDED
    if status.state is State.APPROVED and (status.actions.awaits_taker or status.waiting.reason is WaitReason.MERGE):
        yield Event.TAKEABLE


def _is_retrying_a_hook(step: StepView) -> bool:
    """Say whether a hook that had failed has yet to pass, so that nothing shows its problem to be over."""
    retried = (hook for hook in step.status.hooks if step.row.hook_retries.get(hook.name))
    return not step.row.outcome and any(not hook.finished for hook in retried)


def _report(problem: Problem, incident: Incident, view: ClusterView) -> None:
    mark = f"{problem.event} {problem.occasion}".strip()
    if mark in incident.reported:
        return
    update(incident, reported=[*incident.reported, mark])
    cluster, step = view.row, view.step(problem.step)
    about = step.row if step else cluster
    subject = {"cluster": cluster.pk} | ({"upgrade": step.row.upgrade_id, "step": step.row.pk} if step else {})
    body = with_remedy(problem.cause, problem.remedy)
    post(
        Message(problem.event, f"{cluster}: {problem.title}", body, about.get_absolute_url(), subject),
        [cluster],
        incident,
    )
    if step and problem.event == Event.STUCK:
        audit(UPGATE, "step.stuck", f"Stuck: {step.row}", step.row, reason=problem.cause)


def _notify_upgrade(view: UpgradeView) -> None:
    upgrade = view.row
    unsent = {key: message for key, message in _messages(view) if key not in upgrade.notified}
    if unsent:
        update(upgrade, notified=[*upgrade.notified, *unsent])
    for message in unsent.values():
        incident = None
        if message.event in REQUESTS:
            incident = open_incident(_request_key(message.event, message.subject["step"]), cluster=upgrade.cluster)
        post(message, [upgrade.cluster], incident)
        if message.event == Event.EMERGENCY:
            step = view.step(message.subject["step"]).row
            audit(UPGATE, requirements.OVERRIDDEN, f"A requirement was overridden: {step}", step, reason=message.body)


def _messages(view: UpgradeView) -> Iterator[tuple[str, Message]]:
    """Yield each message that is true of an upgrade now, with a key that stays the same while it is."""
    upgrade, cluster = view.row, view.row.cluster
    subject = {"cluster": cluster.pk, "upgrade": upgrade.pk}
    if upgrade.outcome == Upgrade.Outcome.DONE and not upgrade.member_id:
        title, body = f"{cluster}: {upgrade.outcome_text}: {upgrade}", " ".join(upgrade.result.left_behind)
        yield "done", Message(Event.DONE, title, body, upgrade.get_absolute_url(), subject)
    for step, override, body in requirements.overrides(view):
        title = f"{cluster}: an emergency overrides what the policy requires: {step.row}"
        message = Message(Event.EMERGENCY, title, body, step.row.get_absolute_url(), subject | {"step": step.row.pk})
        yield f"{step.row.pk} {Event.EMERGENCY} {override}", message
    for step in [] if upgrade.outcome else view.steps:
        for event, occasion, body in _of_step(step, covered_by_wave=_wave_asks_for(view)):
            title = f"{cluster}: {event.label.lower()}: {step.row}"
            message = Message(event, title, body, step.row.get_absolute_url(), subject | {"step": step.row.pk})
            yield f"{step.row.pk} {event} {occasion}", message


def _wave_asks_for(view: UpgradeView) -> bool:
    """Say whether an upgrade's first approval is its wave's to ask for. A wave asks once, when it opens."""
    if view.row.member is None or view.begun or any(step.row.retries for step in view.steps):
        return False
    opened_at = view.row.member.wave.opened_at
    return opened_at is None or view.row.created_at <= opened_at


def _of_step(step: StepView, *, covered_by_wave: bool) -> Iterator[tuple[Event, object, str]]:
    row, status = step.row, step.status
    approvals = len(step.approvals)
    waits_for = f"It waits for: {step.waiting_for}"
    # A wave asks for all its steps at once, so only one that falls out of the wave's approval asks for itself.
    if status.state is State.READY and (not covered_by_wave or (approvals and not step.first_signature)):
        lapsed = step.lapsed_approval
        occasion = f"{approvals} {row.retries}" if row.retries else approvals
        yield Event.APPROVAL_NEEDED, occasion, with_remedy(lapsed.lapse_reason if lapsed else waits_for, _REVIEW)
    if status.will_lapse:
        yield Event.APPROVAL_NEEDED, f"{approvals} will lapse", with_remedy(waits_for, _REVIEW)
    if status.takeable:
        yield Event.TAKEABLE, approvals, with_remedy("It is approved", "Take it, carry it out, and report the result.")
    request = step.pull_request if status.waiting.reason is WaitReason.MERGE else None
    if request and request.status == "success" and not step.policy.git.merge:
        yield Event.TAKEABLE, approvals, with_remedy("It is approved, and safe to merge", f"Merge {request.url}")
    if status.state is State.RUNNING and row.started_at and step.spec.kind is not StepKind.PREPARE:
        yield Event.STARTED, row.retries, f"{_authority(step)} {status.actions.hold_effect}"
    for hold in step.holds:
        if hold.until_window and hold.step_id == row.pk:  # It ends by itself, and so is no incident.
            yield Event.AUTOMATIC_HOLD, hold.pk, hold.reason


def _authority(step: StepView) -> str:
    if approval := step.approval:
        return f"Approved by {join_first(filter(None, (approval.first_actor, approval.actor)), separator=' and ')}."
    return "It is under way with no approval in Upgate."
