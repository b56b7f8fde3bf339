"""Uploading a CRD bundle, checking it against clusters, and planning a ClusterExtension's upgrade to it."""

from collections.abc import Iterable
from datetime import timedelta

import msgspec
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import QuerySet
from msgspec.structs import replace

from dashboard.actions import upgrades
from dashboard.audit import Actor, audit
from dashboard.celery import Task, enqueue
from dashboard.db import clock, prepared
from dashboard.events import announce
from dashboard.models import Cluster, CrdCheck, CrdResult, Upgrade
from dashboard.storage import blobs
from upgate.crd import Report
from upgate.crd.bundle import MAX_BYTES, Bundle
from upgate.errors import BadInput, NotPossible
from upgate.extensions.olm.planning import OPTION, Choice, choices
from upgate.plugins.plan import PlanRequest
from upgate.text import count, join_first

Outcome = CrdResult.Outcome

TOPIC = "crd-checks"
AT_ONCE = 6
"""How many clusters are checked at once, across all checks. The limit leaves their queue a thread for polls."""
QUEUE_TIMEOUT = timedelta(seconds=15)
RUN_TIMEOUT = timedelta(minutes=15)


def contents(files: Iterable["UploadedFile[bytes]"]) -> list[tuple[str, bytes]]:
    """Return the name and bytes of each uploaded file, cut one byte past the limit so that an excess shows."""
    return [(file.name or "The file", file.read(MAX_BYTES + 1)) for file in files]


def upload_bundle(actor: Actor, files: list[tuple[str, bytes]]) -> tuple[str, Bundle]:
    bundle = Bundle.read(files)
    return _store(actor, bundle), bundle


def _store(actor: Actor, bundle: Bundle) -> str:
    digest = bundle.keep(blobs)
    audit(actor, "bundle.uploaded", f"Uploaded the CRDs {join_first(bundle.names)}", digest=digest, crds=bundle.names)
    return digest


def require_some(clusters: QuerySet[Cluster]) -> None:
    if not clusters.exists():
        raise BadInput("No cluster matches, so there is nothing to check. Choose other labels or another cluster.")


def start_check(actor: Actor, digest: str, clusters: QuerySet[Cluster], name: str = "") -> CrdCheck:
    crds, cluster_ids = Bundle.take(blobs, digest).names, list(clusters.values_list("id", flat=True))
    require_some(clusters)
    with transaction.atomic():
        check = CrdCheck.objects.create(
            name=name or join_first(crds, 2), bundle=digest, crds=crds, created_by=actor.name, created_at=clock.now()
        )
        results = (CrdResult(crd_check=check, cluster_id=each) for each in cluster_ids)
        CrdResult.objects.bulk_create(results, batch_size=1000)  # PostgreSQL binds at most 65,535 values at once.
        audit(actor, "crds.checked", f"Checking {check} on {count(len(cluster_ids), 'cluster')}", check=check.pk)
        announce(TOPIC)
    dispatch()
    return check


def _unfinished() -> QuerySet[CrdResult]:
    return CrdResult.objects.filter(state__in=[Outcome.PENDING, Outcome.RUNNING])


@prepared.select
def _first_unfinished() -> QuerySet[CrdResult]:
    return _unfinished().only("id")[:1]


def dispatch() -> None:
    """Queue pending results while fewer than `AT_ONCE` are in progress, and end those whose worker is overdue."""
    if not _first_unfinished():
        return
    unfinished, now = _unfinished(), clock.now()
    for result in unfinished.filter(state=Outcome.RUNNING, lease_until__lte=now):
        finish(result, Outcome.UNKNOWN, "The worker that ran this check stopped, or took too long. Check again.")
    free_slots = max(0, AT_ONCE - unfinished.filter(lease_until__gt=now).count())
    waiting = unfinished.filter(state=Outcome.PENDING).exclude(lease_until__gt=now)
    # The newest check first, so that a check of one cluster does not wait for a whole fleet.
    for result_id in waiting.order_by("-crd_check", "id").values_list("id", flat=True)[:free_slots]:
        if waiting.filter(pk=result_id).update(lease_until=now + QUEUE_TIMEOUT):
            enqueue(Task.CHECK_CRDS, result_id)


def begin(result_id: int) -> bool:
    """Claim a pending result for this worker. Return False if another worker has claimed it."""
    waiting = CrdResult.objects.filter(pk=result_id, state=Outcome.PENDING)
    return bool(waiting.update(state=Outcome.RUNNING, lease_until=clock.now() + RUN_TIMEOUT))


def finish(result: CrdResult, state: Outcome, summary: str, report: Report | None = None) -> None:
    """Store the outcome of a running result, unless it has timed out meanwhile."""
    running = CrdResult.objects.filter(pk=result.pk, state=Outcome.RUNNING)
    running.update(state=state, summary=summary, report=report, checked_at=clock.now(), lease_until=None)
    announce(TOPIC)


@transaction.atomic
def plan_extension(actor: Actor, cluster: Cluster, name: str, version: str, bundle: Bundle | None) -> Upgrade:
    """Plan a ClusterExtension's upgrade.

    If the open plan already has that extension, amend it instead. It keeps its bundle unless a new one is given.
    """
    choice = Choice(name, version, _store(actor, bundle) if bundle else "")
    upgrade = cluster.upgrades.filter(outcome="").first()
    named = (choices(upgrade.plan_request) if upgrade else None) or []
    earlier = next((each for each in named if each.name == choice.name), None)
    if upgrade is None or earlier is None:
        return upgrades.plan_upgrade(actor, cluster, PlanRequest(options={OPTION: [msgspec.to_builtins(choice)]}))
    if any(step.started_at and step.spec.params.get("extension") == choice.name for step in upgrade.steps.all()):
        raise NotPossible(f"The step for {choice.name} has begun, so it cannot be changed. Cancel its plan first.")
    named[named.index(earlier)] = replace(earlier, version=version, bundle=choice.bundle or earlier.bundle)
    options = upgrade.plan_request.options | {OPTION: msgspec.to_builtins(named)}
    upgrades.amend_upgrade(actor, upgrade, replace(upgrade.plan_request, options=options))
    return upgrade
