"""Stores what was read of pull requests, and keeps their commit statuses in line with their clusters' plans.

A repository's row is the lock for its requests. It comes after any cluster's.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

import msgspec
from django.db.models import QuerySet
from msgspec.structs import replace

from dashboard.audit import UPGATE, audit
from dashboard.db.rows import update
from dashboard.effects.pull_requests import Close, Closing, CommitStatus, read_soon
from dashboard.events import announce, cluster_topic
from dashboard.models import Cluster, Operation, PullRequest, Repository, Source, Step
from dashboard.queries import git
from dashboard.queries.clusters import ClusterView
from upgate.engine.merging import clearance
from upgate.extensions.git.step import BRANCH_PREFIX, MERGE_CALL, OPEN_CALL
from upgate.git.clearance import Clearance, Declaration, WantedStatus, status_of_other, status_of_own
from upgate.git.forges.base import Request, RequestState, Status
from upgate.git.reading import Review

_WITHDRAWN = Status(False, "No open pull request has this commit as its head.")


@dataclass(frozen=True)
class Sighting:
    """One request, as a read that began at `at` found it."""

    request: Request
    review: Review | None
    status: Status | None
    at: datetime


def lock(repository_id: int) -> Repository | None:
    """Lock a repository. Do so before changing one of its sources or requests, or that can deadlock with its read."""
    return Repository.objects.select_for_update(no_key=True).filter(pk=repository_id).first()


def follow_plan(view: ClusterView) -> None:
    """Store what may be merged for a cluster, and have the statuses follow. The caller holds the cluster's lock."""
    if not any(upgrade.inputs.git for upgrade in view.upgrades):
        return
    upgrade, source = view.open_upgrade, git.source_of(view.row.pk)
    allowed = Clearance()
    if upgrade and upgrade.inputs.git:
        allowed = clearance(upgrade.inputs, [step.status for step in upgrade.steps])
    if source and source.clearance_json != (wanted := msgspec.to_builtins(allowed)):
        lock(source.repository_id)
        update(source, clearance_json=wanted)
        publish(source.repository_id)
        read_soon(source.repository_id)


def publish(repository_id: int) -> None:
    """Set the status that each open request of a repository should have, and close those that no step needs."""
    if lock(repository_id) is None:
        return
    declarations = git.declarations(repository_id)
    rows = PullRequest.objects.filter(repository=repository_id, state=RequestState.OPEN).select_related("step__upgrade")
    by_head: defaultdict[str, list[tuple[PullRequest, WantedStatus]]] = defaultdict(list)
    for row in rows.order_by("id"):
        status = _judge_own(row, row.step, declarations) if row.step else _judge_other(row, declarations)
        if row.request.status_on:
            wanted = WantedStatus.of(repository_id, row.request.status_on, status)
            by_head[wanted.key].append((row, wanted))
    for sharing in by_head.values():  # A status belongs to a commit, which two requests can have as their head.
        wanted = min((each for _, each in sharing), key=lambda each: each.status.success)
        for row, _ in sharing:
            _want(row, wanted)


def _judge_other(row: PullRequest, declarations: list[Declaration]) -> Status:
    return status_of_other(row.request, row.review, declarations)


def _judge_own(row: PullRequest, step: Step, declarations: list[Declaration]) -> Status:
    owner = next((each for each in declarations if each.cluster == step.upgrade.cluster_id), None)
    others = (each for each in declarations if each is not owner)
    objections = (each.objection(row.request, row.review, by_upgate=True) for each in others if row.review)
    objection = next(filter(None, objections), "")
    update(row, awaits_others=bool(objection))
    if row.repository_id and (owner is None or row.request.branch not in owner.clearance.branches):
        Close.ensure(f"{row.repository_id}/{row.number}", Closing(row.repository_id, row.number))
    return status_of_own(row.request, owner, objection)


def _want(row: PullRequest, wanted: WantedStatus) -> None:
    if row.wanted == wanted and not _has_drifted(row, wanted):
        return
    if row.wanted and row.wanted.key != wanted.key:
        _withdraw(row)
    update(row, wanted_json=msgspec.to_builtins(wanted), posted_at=None)
    CommitStatus.ensure(wanted.key, wanted)


def _has_drifted(row: PullRequest, wanted: WantedStatus) -> bool:
    """Say whether a read since the status was posted has found another, as after a late reply or a person's edit."""
    if row.posted_at is None or row.read_at < row.posted_at or row.shows_success == wanted.status.success:
        return False
    return not _merges(row).filter(state=Operation.State.SENDING).exists()  # A merge posts `success` itself.


def _withdraw(row: PullRequest) -> None:
    """Take back a version's `success` from a commit that is no longer the head, since it could become that again."""
    if row.wanted and row.wanted.status.success and not row.is_harmless:
        CommitStatus.ensure(row.wanted.key, replace(row.wanted, status=_WITHDRAWN))


def store(repository: Repository, seen: Sighting, step: Step | None = None) -> bool:
    """Store a request unless a later read has, and say whether it changed. The caller holds the repository's lock."""
    request, review = seen.request, seen.review
    row = repository.requests.filter(number=request.number).first()
    if row and row.read_at > seen.at:
        return False
    step = step or (row.step if row else None) or _step_that_opened(repository, request)
    is_open = request.state is RequestState.OPEN
    if row is None and not (step or is_open):
        return False
    row = row or repository.requests.create(
        number=request.number, state=RequestState.OPEN, request_json=request, read_at=seen.at
    )
    update(row, step=step)
    if row.state != request.state and not is_open:
        _record_end(row, request)
    if not (step or is_open):
        row.delete()
        return True
    was_withheld, head_moves = row.is_withheld, row.request.head != request.head
    if head_moves and row.wanted:
        _withdraw(row)
        update(row, wanted_json=None, posted_at=None)
    changed = update(
        row,
        state=request.state,
        request_json=msgspec.to_builtins(request),
        review_json=msgspec.json.decode(msgspec.json.encode(review)),
        is_harmless=step is None and review is not None and not review.changes,
        shows_success=(seen.status and seen.status.success) if is_open else row.shows_success,
    )
    update(row, read_at=seen.at)
    if changed and step:
        announce(cluster_topic(step.upgrade.cluster_id))
    return changed or was_withheld != row.is_withheld


def _step_that_opened(repository: Repository, request: Request) -> Step | None:
    if not request.branch.startswith(BRANCH_PREFIX):
        return None
    opened = Operation.objects.filter(call=OPEN_CALL, key__startswith=f"{OPEN_CALL}:{request.branch}:")
    return Step.objects.filter(pk__in=opened.values("step"), upgrade__cluster__source__repository=repository).first()


def _merges(row: PullRequest) -> QuerySet[Operation]:
    return Operation.objects.filter(step=row.step_id or 0, call=MERGE_CALL)


def _record_end(row: PullRequest, request: Request) -> None:
    """Add a request's merge to the audit trail of each cluster that it concerns, or its closing to its step's."""
    if request.state is RequestState.CLOSED:
        _withdraw(row)
        update(row, wanted_json=None, posted_at=None)
        if row.step:
            audit(UPGATE, "request.closed", f"{request.url} was closed without being merged", row.step, url=request.url)
        return
    by, reason = f" by {request.merged_by}" if request.merged_by else "", _irregularity(row, request)
    summary = f"{request.url} was merged{by} as {request.merge_commit}"
    for about in _concerned(row):
        audit(UPGATE, "request.merged", summary, about, reason=reason, url=request.url, commit=request.merge_commit)


def _irregularity(row: PullRequest, merged: Request) -> str:
    if row.request.head != merged.head:
        return "Upgate had not read its last commit."
    if _merges(row).filter(state=Operation.State.SENDING).exists() or (row.wanted and row.wanted.status.success):
        return ""
    return "Upgate was withdrawing its status." if row.shows_success else "Upgate had not cleared it for merging."


def _concerned(row: PullRequest) -> list[Step | Cluster]:
    """Return the request's step, and the present step or else the cluster of each other version that it changes."""
    own = row.step.upgrade.cluster_id if row.step else 0
    changed = row.review.changes if row.review else {}
    sources = Source.objects.filter(repository=row.repository_id, branch=row.request.base, cluster__archived_at=None)
    others = [
        each.cluster for each in sources.exclude(cluster=own) if any(edit.place in changed for edit in each.edits)
    ]
    return [*filter(None, [row.step]), *(cluster.step or cluster for cluster in others)]
