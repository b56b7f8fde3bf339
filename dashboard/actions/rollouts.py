"""Decisions about a whole rollout, or one cluster's part in it."""

from django.db import transaction
from django.db.models import Q, QuerySet
from msgspec.structs import replace

from dashboard.actions import holds, hooks, steps, upgrades
from dashboard.actions.validation import require_reason
from dashboard.audit import Actor, audit
from dashboard.db import clock
from dashboard.db.rows import update
from dashboard.models import Cluster, Hold, LeftOut, Member, Rollout
from dashboard.queries.catalog import catalogs
from dashboard.queries.rollouts.preview import PlannedCluster, preview
from dashboard.reconcile.cluster import changing, reconcile_each
from dashboard.reconcile.dispatch import mark
from dashboard.reconcile.rollout import changing_rollout, reconcile_rollout
from dashboard.security import access
from dashboard.storage import snapshots
from upgate.engine import paths
from upgate.engine.step_status import State
from upgate.errors import NotPossible
from upgate.paths.model import Catalog
from upgate.plugins.plan import Plan, PlanRequest
from upgate.rollouts.scheduling import Stage
from upgate.rollouts.spec import RolloutSpec


def create_rollout(actor: Actor, spec: RolloutSpec, among: QuerySet[Cluster], evidence: str = "") -> Rollout:
    """Create a rollout and plan each of its clusters, writing nothing to them. `evidence` is that of its preview.

    On SQLite a hold waits for any transaction. So plans are made before the one that stores them, and reconciled after.
    """
    check_name(spec.name)
    planned = preview(spec, among)
    if evidence and evidence != planned.evidence:
        raise _changed()
    previewed = {each.id: each for wave in planned.waves for each in wave.clusters}
    chosen, catalog_for = Cluster.objects.filter(pk__in=previewed), catalogs()
    plans = {each.pk: _plan_as_previewed(spec, each, catalog_for(each), previewed[each.pk]) for each in chosen}
    with transaction.atomic():
        clusters = _lock_unplanned(chosen, len(plans))
        now = clock.now()
        columns = {"definition": spec, "created_by": actor.name, "created_at": now, "next_reconcile_at": now}
        rollout, new = Rollout.objects.get_or_create(name=spec.name, defaults=columns)
        if not new:
            raise _taken(spec.name)
        for position, wave in enumerate(planned.waves):
            row = rollout.waves.create(position=position, name=wave.spec.name, estimated_seconds=wave.estimated_seconds)
            members = Member.objects.bulk_create(
                Member(wave=row, cluster=clusters[each.id], request=plans[each.id].request, stage=Stage.BLOCKED)
                for each in wave.clusters
            )
            for member in members:
                upgrades.store_plan(actor, member.cluster, plans[member.cluster_id], member)
        LeftOut.objects.bulk_create(
            LeftOut(rollout=rollout, cluster_id=pk, reason=reason)
            for pk, name in among.filter(access.labelled(spec.labels)).values_list("id", "name")
            if (reason := planned.left_out.get(f"cluster/{pk}") or planned.left_out.get(name))
        )
        pinned = {wave.spec.name: [each.name for each in wave.clusters] for wave in planned.waves}
        audit(actor, "rollout.planned", f"Planned the rollout {rollout}", rollout, spec=spec, waves=pinned)
    reconcile_each(chosen)
    reconcile_rollout(rollout.pk)
    return rollout


def _plan_as_previewed(spec: RolloutSpec, cluster: Cluster, catalog: Catalog, previewed: PlannedCluster) -> Plan:
    made = upgrades.plan_for(cluster, spec.request(cluster.platform) or PlanRequest(), catalog)
    if (made.target_version, made.request.via if made.request else []) != (previewed.target_version, previewed.via):
        raise _changed()
    return made


def _lock_unplanned(chosen: QuerySet[Cluster], expected: int) -> dict[int, Cluster]:
    """Lock clusters and return them by ID. Raises if one has left or been planned meanwhile, or cannot be planned."""
    clusters = {each.pk: each for each in chosen.select_for_update(no_key=True).order_by("id")}
    if len(clusters) != expected or chosen.filter(upgrades__outcome="").exists():
        raise _changed()
    planned = set(Cluster.objects.filter(upgrades__outcome="").values_list("identity", flat=True))
    seen: dict[str, Cluster] = {}
    for cluster in clusters.values():
        if cluster.archived_at or cluster.identity in planned:
            upgrades.check_plannable(cluster)
        if (twin := seen.setdefault(cluster.identity, cluster)) is not cluster:
            raise NotPossible(f"{cluster} is the same cluster as {twin}. Exclude one of them.", code="upgrade_open")
    return clusters


def _changed() -> NotPossible:
    return NotPossible(
        "The clusters or their plans have changed since the preview, so nothing was done. Preview it again.",
        code="stale_evidence",
    )


def check_name(name: str) -> None:
    if Rollout.objects.filter(name=name).exists():
        raise _taken(name)


def _taken(name: str) -> NotPossible:
    return NotPossible(
        f"A different rollout is named {name}, and a rollout is pinned once made. Give this one another name.",
        code="name_taken",
    )


def cancel_rollout(actor: Actor, rollout: Rollout, reason: str) -> None:
    """Cancel a rollout and each of its open plans, which stops what can be stopped and lifts no pause.

    The first transaction decides: from then on, reconciling a cluster cancels its plan. So each cluster has its own
    transaction, which no hold waits long for, and workers finish what a crash leaves.
    """
    clusters = Cluster.objects.filter(upgrades__member__wave__rollout=rollout, upgrades__outcome="")
    with changing_rollout(rollout.pk) as rollout:
        if rollout.outcome == Rollout.Outcome.CANCELLED:
            return
        rollout.check_open()
        reason = require_reason(reason)
        update(rollout, outcome=Rollout.Outcome.CANCELLED, reason=reason, ended_at=clock.now(), ended_by=actor.name)
        for hold in rollout.holds.filter(Q(automatic=True) | Q(actor=actor.name), released_at=None):
            holds.release_wide(actor, hold)
        audit(actor, "rollout.cancelled", f"Cancelled the rollout {rollout}", rollout, reason=reason)
        clusters = Cluster.objects.filter(pk__in=list(clusters.values_list("id", flat=True)))
        mark(clusters)
    reconcile_each(clusters)


def skip_member(actor: Actor, member: Member, reason: str) -> None:
    """Take a cluster out of a rollout by cancelling its plan. It then no longer counts against the failure budget."""
    with changing_rollout(member.wave.rollout_id) as rollout:
        member.refresh_from_db()
        if member.stage == Stage.SKIPPED:
            return
        rollout.check_open()
        if member.upgrade is None or member.upgrade.outcome:
            raise NotPossible(f"{member.cluster} is {member.stage}, so there is nothing to skip.", code="ended")
        upgrades.cancel_upgrade(actor, member.upgrade, reason)
        audit(actor, "member.skipped", f"Skipped {member}", member.upgrade, reason=require_reason(reason))


def retry_member(actor: Actor, member: Member) -> None:
    """Put a cluster back in a rollout: plan a skipped one again, or reopen the steps of a failed one."""
    with changing_rollout(member.wave.rollout_id) as rollout:
        member.refresh_from_db()
        if rollout.outcome != Rollout.Outcome.DONE:
            rollout.check_open()
        if member.stage not in (Stage.SKIPPED, Stage.FAILED):
            raise NotPossible(f"Only a failed or skipped cluster can be retried, and this one is {member.stage}.")
        update(rollout, outcome="", ended_at=None)
        if member.upgrade is None or member.upgrade.outcome:
            request = paths.remaining(snapshots.current(member.cluster), member.plan_request)
            upgrade = upgrades.plan_upgrade(actor, member.cluster, request, member=member)
        else:
            upgrade = member.upgrade
            for step in upgrade.steps.filter(outcome=State.FAILED):
                steps.retry(actor, step)
            hooks.retry_failed(actor, upgrade)
            with changing(member.cluster_id):
                # No approval is given here: the active one resumes if it covers what the gates now say.
                holds.lift(actor, Hold.objects.filter(step__upgrade=upgrade, automatic=True, until_window=False))
                for step in upgrade.steps.filter(outcome=""):
                    update(step, health_history=replace(step.history, progress_at=None, overdue=""))
        audit(actor, "member.retried", f"Retrying {member}", upgrade)
