"""Gathers the report of an upgrade or a rollout."""

from collections.abc import Iterable, Iterator

import msgspec

from dashboard.models import Approval, AuditEntry, Operation, Rollout, Step, Upgrade, User
from dashboard.queries import record, replacements, requirements
from dashboard.queries.rollouts import progress
from dashboard.queries.rollouts.left_out import by_name
from dashboard.security import access
from upgate.engine.report import (
    ReportedApproval,
    ReportedEvent,
    ReportedStep,
    ReportedWrite,
    RolloutReport,
    UpgradeReport,
)
from upgate.plugins.plan import StepKind
from upgate.rollouts.scheduling import Stage
from upgate.text import count

_VERSION_STEPS = (StepKind.CONTROL_PLANE, StepKind.POOL, StepKind.MANUAL)


def of_upgrade(user: User, upgrade: Upgrade) -> UpgradeReport:
    steps = list(upgrade.steps.prefetch_related("approvals", "operations"))
    unfinished = (step.state for step in steps if not step.dropped and step.state not in ("done", "skipped"))
    state = upgrade.outcome or next(unfinished, "done")
    starts = (step.spec.from_version for step in steps if step.spec.from_version and step.spec.kind in _VERSION_STEPS)
    events = _events((record.of_upgrade(upgrade) & access.audit(user)).order_by("id"))
    return UpgradeReport(
        id=upgrade.pk,
        title=str(upgrade),
        cluster=upgrade.cluster.name,
        wave=upgrade.member.wave.name if upgrade.member else None,
        state=state,
        outcome=upgrade.outcome_text or state,
        from_version=next(starts, None) or upgrade.result.version,
        version=upgrade.result.version,
        reason=upgrade.reason,
        planned_by=upgrade.created_by,
        planned_at=upgrade.created_at,
        ended_at=upgrade.ended_at,
        change_numbers=sorted({each.change_number for step in steps for each in step.approvals.all()} - {""}),
        steps=list(map(_step, steps)),
        events=events,
        left_behind=upgrade.result.left_behind,
        overrides=[each for each in events if each.action == requirements.OVERRIDDEN],
        replacements=replacements.of_upgrade(upgrade),
    )


def of_rollout(user: User, rollout: Rollout) -> RolloutReport:
    view = progress.view(rollout)
    rows = Upgrade.objects.filter(member__wave__rollout=rollout).select_related("cluster", "member__wave")
    upgrades = [of_upgrade(user, each) for each in rows.order_by("member", "id")]
    skipped = [
        (each.cluster_id, each.cluster.name, each.detail) for each in view.members if each.stage == Stage.SKIPPED
    ]
    return RolloutReport(
        id=rollout.pk,
        name=rollout.name,
        state=view.state,
        outcome=f"{view.state}: {view.tally}",
        planned_by=rollout.created_by,
        planned_at=rollout.created_at,
        ended_at=rollout.ended_at,
        change_numbers=sorted({number for each in upgrades for number in each.change_numbers}),
        skipped=by_name(skipped),
        events=_events(record.of_rollout(rollout)),
        upgrades=upgrades,
    )


def _step(step: Step) -> ReportedStep:
    approvals = [
        ReportedApproval(by=[name for name in (each.first_actor, each.actor) if name], at=each.created_at)
        for each in step.approvals.all()
        if _counts(each, step)
    ]
    started, ended = step.started_at, step.ended_at
    return ReportedStep(
        title=str(step),
        state=step.outcome or step.state,
        approved_by=list(dict.fromkeys(name for each in approvals for name in each.by)),
        approvals=approvals,
        started_at=step.started_at,
        ended_at=step.ended_at,
        seconds=(ended - started).total_seconds() if started and ended and started <= ended else None,
        writes=[
            ReportedWrite(
                at=each.claimed_at,
                purpose=each.purpose,
                target=str(each.write.target),
                summary=each.write.summary,
                state=each.state,
            )
            for each in step.operations.all()
        ],
    )


def _counts(approval: Approval, step: Step) -> bool:
    """Say whether a step ran under an approval, or may still. One that lapsed unused does not count."""
    if approval.awaits_second:
        return False
    if approval.lapsed_at is None:
        return True
    if step.started_at and approval.created_at <= step.started_at <= approval.lapsed_at:
        return True
    return any(
        each.approval_id == approval.pk and each.state == Operation.State.LANDED for each in step.operations.all()
    )


def _events(entries: Iterable[AuditEntry]) -> list[ReportedEvent]:
    return [
        ReportedEvent(
            at=entry.at,
            actor=entry.actor,
            action=entry.action,
            summary=entry.summary,
            reason=entry.reason,
            emergency=entry.emergency,
            evidence=entry.evidence or entry.detail.get("review", ""),
            saw=list(_saw(entry)),
        )
        for entry in entries
    ]


def _saw(entry: AuditEntry) -> Iterator[str]:
    detail = msgspec.to_builtins(entry.detail)
    gates = detail.get("gates", [])
    if passes := sum(gate["result"] == "pass" for gate in gates):
        yield f"{count(passes, 'gate')} passed."
    for gate in gates:
        if gate["result"] != "pass":
            yield f"Gate {gate['name']}, {gate['result']}{', waived' if gate['waived'] else ''}: {gate['message']}"
    yield from (f"To write: {write['summary']}." for write in detail.get("writes", []))
    if clusters := detail.get("clusters"):
        yield f"Clusters: {', '.join(clusters)}."
