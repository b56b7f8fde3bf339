"""The writes that start and hold each Cluster API step, and how to tell that it is done."""

from collections.abc import Iterator

from msgspec.structs import replace

from upgate.kube.objects import reference
from upgate.kube.writes import Write
from upgate.plan import StepKind
from upgate.platforms.clusterapi import writes
from upgate.platforms.clusterapi.facts import CONTROL_PLANE, Ailment, Shape
from upgate.platforms.clusterapi.objects import DEPLOYMENTS, MACHINES, POOLS
from upgate.platforms.clusterapi.pausing import ANNOTATION_EFFECTS
from upgate.platforms.clusterapi.releases import behind, reached
from upgate.platforms.clusterapi.stage import Stage
from upgate.script import Script, Situation
from upgate.snapshot import PauseKind, Phase
from upgate.words import count, one_line, some


def script(situation: Situation) -> Script:
    stage = Stage(situation)
    if stage.step.kind is StepKind.PREPARE:
        return _prepare(stage)
    group, pool = stage.group, stage.pool
    if group.leads:
        stage.snapshot.require(CONTROL_PLANE)
    start, done = list(_start(stage)), _done(stage)
    moving = group.outdated or (stage.step.to_version is not None and not _arrived(stage))
    under_way = stage.requested and moving and not group.stopped and not done
    # Pausing a hosted control plane would not stop its provider. It would only hide the end.
    stoppable = not (group.shape is Shape.HOSTED and under_way)
    arrived = [node for node in pool.nodes if node.phase is Phase.UPDATED and reached(node.version, stage.version)]
    return Script(
        start=start,
        stop=_stop(stage) if stoppable else [],
        cleanup=[writes.annotate(group)] if _pauses_again(stage) else [],
        done=done,
        under_way=under_way,
        in_flight=_in_flight(stage),
        waiting_for=_waiting_for(stage),
        updated=pool.total if done else min(len(arrived), pool.total),
        total=pool.total,
        stoppable=stoppable,
        hold_effect=_hold_effect(stage, stoppable),
    )


def _prepare(stage: Stage) -> Script:
    stage.snapshot.require(CONTROL_PLANE, MACHINES.title, DEPLOYMENTS.title, POOLS.title)
    start = [writes.annotate(group) for group in stage.waiting]
    confirmed = sum(write.confirmed for write in start)
    return Script(
        start=start,
        done=confirmed == len(start),
        waiting_for="Each controller to confirm its pause.",
        updated=confirmed,
        total=len(start),
        hold_effect="This step only pauses. A hold keeps every later step from starting.",
    )


def _start(stage: Stage) -> Iterator[Write]:
    facts, group, step = stage.facts, stage.group, stage.step
    if stage.gated:
        yield from map(writes.annotate, stage.waiting)
    elif step.kind is StepKind.CONTROL_PLANE:
        yield from (writes.sit_out(each) for each in stage.waiting if each.shape is Shape.DEPLOYMENT and not each.entry)

    # The foreign-pause gate stands before these two, unless the annotation is our own hold on a chain.
    if facts.cluster.spec_paused:
        yield writes.unpause_cluster(facts.cluster)
    if group.leads and (stage.chain or facts.cluster.annotated):
        yield writes.lift(facts.cluster, "Lift any paused annotation on the Cluster", spec_too=False)

    rolls = f"which rolls it to {stage.version}" + ("" if step.to_version else " if it is outdated")
    left_to_owner = PauseKind.SPEC_PAUSED in step.expected_pauses and PauseKind.SPEC_PAUSED not in group.ours
    spec_too = group.shape is Shape.DEPLOYMENT and not left_to_owner
    if stage.gated:
        summary = f"Lift the paused annotation on {group.label}" + (f", {rolls}" if step.to_version else "")
        yield writes.lift(group, summary, spec_too=spec_too, version=step.to_version or "", awaits=_owner_to_act(stage))
    elif step.to_version and not stage.by_class:
        yield writes.set_version(group, step.to_version, stage.template)
    else:
        if step.to_version and group.leads:
            yield writes.set_topology_version(facts, stage.version, step.params.get("variables", {}), stage.waiting)
        summary = f"Lift {'the paused annotation' if left_to_owner else 'any pause'} on {group.label}, {rolls}"
        yield writes.lift(group, summary, spec_too=spec_too, version=stage.version)
    if group.entry and (group.entry.deferred or not stage.gated):
        yield writes.undefer(facts, group.entry, f"Stop deferring {group.label}, {rolls}")


def _owner_to_act(stage: Stage) -> str:
    """A pause is lifted only from the version that was approved, since a later merge would roll unchecked."""
    group, owner = stage.group, stage.snapshot.owner or "Another system"
    deferred = group.entry is not None and group.entry.deferred  # It gets no version until this step lets it.
    if not stage.declared and behind(group.spec_version, stage.version) and not deferred:
        return f"{owner} to set {group.label} to {stage.version}. It says {group.spec_version} now."
    if group.spec_paused and PauseKind.SPEC_PAUSED not in group.ours and stage.step.to_version:
        return f"{owner} to clear spec.paused on {group.label}."
    return ""


def _stop(stage: Stage) -> list[Write]:
    chained = [writes.annotate(stage.facts.cluster)] if stage.chain and not stage.gated else []
    stops = [*chained, writes.annotate(stage.group)]
    dormant = stage.group.spec_paused and stage.situation.started_at is None
    if stage.gated or (stage.requested and not dormant):
        return stops
    return [replace(write, applied=True, confirmed=True) for write in stops]  # Nothing has been asked of it yet.


def _pauses_again(stage: Stage) -> bool:
    return stage.gated and bool(stage.later_steps(stage.group))


def _arrived(stage: Stage) -> bool:
    group = stage.group
    running = stage.pool.version if group.machines or group.replicas != 0 else group.spec_version
    return group.converged and reached(running, stage.version) and stage.template in ("", group.template)


def _done(stage: Stage) -> bool:
    group, pool, facts = stage.group, stage.pool, stage.facts
    if stage.blind:
        return False
    if stage.step.to_version is None:
        kept = [pause for pause in pool.pauses if pause.ours or pause.kind not in stage.step.expected_pauses]
        return not kept and (_arrived(stage) or group.spec_paused)
    if behind(stage.version, group.spec_version) and reached(pool.version, stage.version):
        return not group.deleting  # Its owner has moved on, so end at once and let the pause go back.
    # Cluster API and GitOps owners go by `status.version`, which a pause would freeze.
    if not _arrived(stage) or (group.leads and behind(group.status_version, stage.version)):
        return False
    if _pauses_again(stage):
        # Likewise a condition that still shows the last replacement would be frozen so, and block the next step.
        reports = [each for each in (*facts.components, facts.etcd) if group.leads and each and each.given]
        return all(report.healthy for report in reports) or not stage.situation.started_at
    return not group.ours and not (stage.chain and facts.cluster.ours)


def _in_flight(stage: Stage) -> list[str]:
    group, namespace = stage.group, stage.group.address.namespace
    if stage.blind:
        return ["Machines that cannot be read"]
    moving = [
        reference(MACHINES.kind, node.machine, namespace) if node.machine else reference("Node", node.name)
        for node in stage.pool.in_flight
    ]
    resizing = ["MachineSets that cannot be read"] if stage.sets_unread else group.resizing
    # No pause stops a provider that has the version, and in gate mode it gets that only from the step's start.
    withheld = stage.gated and group.frozen and not stage.situation.started_at
    provider_rolls = group.shape in (Shape.POOL, Shape.HOSTED) and stage.declared and group.outdated and not withheld
    return moving + resizing + ([str(group.address)] if provider_rolls else [])


def _waiting_for(stage: Stage) -> str:
    group, pool, topology = stage.group, stage.pool, stage.facts.topology
    if stage.gated and (owner_to_act := _owner_to_act(stage)):
        return owner_to_act
    if not stage.declared and topology and stage.by_class:
        return f"The topology controller to pass {stage.version} on. {one_line(topology.waiting, 300)}".strip()
    if wrong := group.suffering(Ailment.WRONG_KUBELET):
        return f"A template with the right image. {wrong[0].machine}: {wrong[0].message}."
    if moving := [f"{node.machine or node.name} ({one_line(node.message or node.phase)})" for node in pool.in_flight]:
        return f"Machines to join or leave: {some(moving, separator='; ')}."
    if group.refusals:
        return f"Preflight checks to pass. {group.refusals[0].message}"
    if unwell := group.suffering(Ailment.UNHEALTHY, Ailment.UNREPORTED):
        return f"Healthy nodes. {unwell[0].machine}: {unwell[0].message}."
    if group.shape in (Shape.HOSTED, Shape.POOL):
        return f"The provider to bring {group.label} to {stage.version}."
    if group.outdated:
        old = count(len(pool.nodes) - pool.updated, "outdated Machine")
        if group.on_delete:
            return f"Someone to delete {old}: the strategy is OnDelete."
        return f"{old} to go. {group.obstacle}".strip()
    return f"The controller to report {group.label} complete and healthy."


def _hold_effect(stage: Stage, stoppable: bool) -> str:
    if not stoppable:
        return "The provider's upgrade cannot be stopped. A hold keeps every later step from starting."
    when = " once no Machine is being deleted" if stage.group.shape is Shape.CONTROL_PLANE else ""
    owner = stage.snapshot.owner
    timeout = f" A long hold can time out the readiness check of {owner}." if owner else ""
    effect = ANNOTATION_EFFECTS[stage.group.shape]
    return f"A hold puts the paused annotation on {stage.group.label}{when}. {effect}{timeout}"
