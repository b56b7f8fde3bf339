"""Loads what was last read of a cluster's repository."""

from collections.abc import Iterator

from django.conf import settings
from django.db.models import Q, QuerySet

from dashboard.db import prepared
from dashboard.models import Cluster, PullRequest, Source, Step, Upgrade
from upgate import versions
from upgate.engine import registry
from upgate.errors import BadInput
from upgate.extensions.git.planning import check_against
from upgate.git.clearance import Declaration
from upgate.git.facts import GitFacts, TrackedRequest
from upgate.git.forges.base import RequestState
from upgate.plugins.activity import Activity
from upgate.plugins.plan import Mode, Plan
from upgate.snapshots.model import Snapshot

_NO_SOURCE = "The cluster has no source in Git. An admin can set one on its Git tab."


def checked_plan(cluster: Cluster, plan: Plan, snapshot: Snapshot) -> Plan:
    """Return a plan with notes on its cluster's source. Raises if it is in Git mode, and the source cannot serve it."""
    if not plan.through_git:
        return plan
    source = source_of(cluster.pk)
    if source is None:
        raise BadInput(_NO_SOURCE, code="no_source")
    return check_against(plan, source.edits, snapshot)


def facts_for(upgrade: Upgrade, steps: list[Step]) -> GitFacts | None:
    """Return the facts for a plan in Git mode, or for one in gate mode whose cluster has a source."""
    if upgrade.mode == Mode.DRIVE:
        return None
    source = source_of(upgrade.cluster_id)
    if source is None and upgrade.mode != Mode.GIT:
        return None
    repository_id, step_ids = source.repository_id if source else 0, {step.pk: str(step.uid) for step in steps}
    may_change_it = Q(repository=repository_id, state=RequestState.OPEN, is_harmless=False)
    rows = PullRequest.objects.filter(Q(step__in=step_ids) | may_change_it).order_by("id")
    requests = [_tracked(row, step_ids.get(row.step_id or 0, ""), repository_id) for row in rows]
    ended = frozenset(position for position, step in enumerate(steps) if step.outcome)
    if source is None:
        return GitFacts(error=_NO_SOURCE, requests=requests, ended_steps=ended)
    return GitFacts(
        repository=repository_id,
        project=source.repository.project,
        branch=source.branch,
        edits=source.edits,
        reading=source.reading,
        read_at=source.read_at,
        error=source.repository.error,
        requests=requests,
        ended_steps=ended,
    )


def _tracked(row: PullRequest, step_id: str, repository_id: int) -> TrackedRequest:
    return TrackedRequest(
        request=row.request,
        review=row.review,
        read_at=row.read_at,
        step_id=step_id,
        in_source=row.repository_id == repository_id,
        shows_success=bool(row.shows_success),
        is_posted=row.posted_at is not None,
        is_withheld=row.is_withheld,
        awaits_others=row.awaits_others,
        error=row.error,
    )


def declarations(repository_id: int) -> list[Declaration]:
    """Return what each cluster of the fleet declares in a repository."""
    sources = Source.objects.filter(repository=repository_id, cluster__archived_at=None).select_related("cluster")
    return [
        Declaration(
            cluster=source.cluster_id,
            name=source.cluster.name,
            url=settings.PUBLIC_URL + source.cluster.get_absolute_url(),
            version=source.cluster.version,
            branch=source.branch,
            edits=source.edits,
            reading=source.reading,
            clearance=source.clearance,
        )
        for source in sources.defer("cluster__status_json").order_by("id")
    ]


def requests_changing(source: Source) -> list[PullRequest]:
    """List the open requests that change one of a source's fields."""
    rows = source.repository.requests.filter(state=RequestState.OPEN, is_harmless=False).order_by("number")
    places = {edit.place for edit in source.edits}
    return [
        row for row in rows if row.request.base == source.branch and row.review and places & set(row.review.changes)
    ]


def beyond_a_hold(cluster: Cluster, snapshot: Snapshot) -> list[Activity]:
    """List what Git can still bring to a held cluster, with or without a plan."""
    source = source_of(cluster.pk)
    return [*_left_mergeable(cluster.pk), *(_declared_ahead(source, snapshot) if source else ())]


def _declared_ahead(source: Source, snapshot: Snapshot) -> Iterator[Activity]:
    """Yield each field whose version has yet to arrive, where no pause could stop it then."""
    if source.reading is None or registry.platform(snapshot.platform).pauses_control_plane:
        return
    for edit in (each for each in source.edits if not each.is_channel):
        declared, pool = edit.version_in(source.reading.fields[edit.place].value or ""), snapshot.pool(edit.pool)
        running = (pool and not pool.pauses and pool.version) if edit.pool else snapshot.control_plane.version
        if declared and running and not versions.reached(running, declared):
            message = f"{source.branch} declares {declared} as {edit.place}, and nothing can pause that."
            yield Activity(object=f"Repository/{source.repository_id}", message=message, pool=edit.pool or None)


def _left_mergeable(cluster_id: int) -> list[Activity]:
    """List the requests that an ended step has left open with `success`. No hold covers them until they are closed."""
    return [
        Activity(object=f"PullRequest/{row.number}", message=f"{row} can be merged until Upgate has closed it.")
        for row in _open_of_ended_steps(cluster_id)
        if not row.is_withheld
    ]


def source_of(cluster_id: int) -> Source | None:
    return next(iter(_sources(cluster_id)), None)


@prepared.select
def _sources(cluster: int) -> QuerySet[Source]:
    return Source.objects.filter(cluster=cluster)


@prepared.select
def _open_of_ended_steps(cluster: int) -> QuerySet[PullRequest]:
    ended = Step.objects.filter(upgrade__cluster=cluster).exclude(outcome="")
    return PullRequest.objects.filter(step__in=ended, state=RequestState.OPEN).exclude(repository=None)
