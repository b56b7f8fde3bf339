"""The audit entries that make up the record of a step, an upgrade or a rollout."""

from collections import defaultdict
from datetime import datetime
from itertools import groupby

from django.db.models import F, Q, QuerySet

from dashboard.models import AuditEntry, Hold, Rollout, Step, Upgrade
from upgate.text import count, join_first, one_line

_HOLD_ACTIONS = [f"{scope}.{verb}" for scope in Hold.Scope.values for verb in ("held", "released", "stopped")]
_LAPSED = "approval.lapsed"
_MOST_CAUSES = 4


def of_upgrade(upgrade: Upgrade) -> QuerySet[AuditEntry]:
    return AuditEntry.objects.filter(Q(upgrade=upgrade) | Q(pk__in=_of_wide_holds(upgrade, upgrade.ended_at)))


def of_step(step: Step) -> QuerySet[AuditEntry]:
    return AuditEntry.objects.filter(Q(step=step) | Q(pk__in=_of_wide_holds(step.upgrade, step.ended_at)))


def of_rollout(rollout: Rollout) -> list[AuditEntry]:
    """Return a rollout's entries, oldest first. Between them, unsaved entries sum up the approvals that lapsed."""
    actions = [_LAPSED, "member.skipped", "member.retried"]
    of_members = AuditEntry.objects.filter(action__in=actions, upgrade__member__wave__rollout=rollout)
    entries: list[AuditEntry] = []
    in_order = sorted([*rollout.audit.all(), *of_members], key=lambda each: each.pk)
    for are_lapses, run in groupby(in_order, lambda each: each.action == _LAPSED):
        found = list(run)
        entries += map(_summed_up, _by_cause(found)) if are_lapses else found
    return sorted(entries, key=lambda each: each.pk)


def _by_cause(lapses: list[AuditEntry]) -> list[list[AuditEntry]]:
    """Group lapses by their reason, less the details after its colon. The rarest causes share one group."""
    groups = defaultdict(list)
    for entry in lapses:
        groups[entry.actor, entry.reason.partition(":")[0]].append(entry)
    common = sorted(groups.values(), key=len, reverse=True)
    rare = [entry for group in common[_MOST_CAUSES:] for entry in group]
    return common[:_MOST_CAUSES] + ([rare] if rare else [])


def _summed_up(lapses: list[AuditEntry]) -> AuditEntry:
    last = max(lapses, key=lambda each: each.pk)
    reasons = {each.cluster_name: each.reason for each in lapses}
    examples = (f"{name}: {one_line(reason, 300)}" for name, reason in reasons.items())
    return AuditEntry(
        pk=last.pk,
        at=last.at,
        actor=join_first(dict.fromkeys(each.actor for each in lapses)),
        action=_LAPSED,
        summary=f"{count(len(lapses), 'approval')} lapsed, on {join_first(reasons)}",
        reason=last.reason if len(set(reasons.values())) == 1 else join_first(examples, separator=" "),
        step_id=last.step_id if len(lapses) == 1 else None,
    )


def _of_wide_holds(upgrade: Upgrade, until: datetime | None) -> list[int]:
    scopes = Q(scope=Hold.Scope.FLEET) | Q(scope=Hold.Scope.CLUSTER, cluster__identity=upgrade.cluster.identity)
    if upgrade.member:
        wave = upgrade.member.wave
        outlasts_its_wave = Q(released_at=None, wave__soaked_at__isnull=False) | Q(
            released_at__gte=F("wave__soaked_at")
        )
        carried_over = Q(wave__position__lt=wave.position) & outlasts_its_wave
        scopes |= Q(rollout=wave.rollout_id) & (Q(scope=Hold.Scope.ROLLOUT) | Q(wave=wave) | carried_over)
    overlapping = Hold.objects.filter(scopes).exclude(released_at__lt=upgrade.created_at)
    holds = dict((overlapping.filter(created_at__lte=until) if until else overlapping).values_list("id", "created_at"))
    if not holds:
        return []
    entries = AuditEntry.objects.filter(action__in=_HOLD_ACTIONS, step=None, at__gte=min(holds.values()))
    return [pk for pk, detail in entries.values_list("id", "detail") if holds.keys() & set(detail.get("holds", ()))]
