from collections.abc import Iterator

from upgate.gate import Verdict, failed, gate, outdated, passed, unknown, warned, worst
from upgate.platforms.clusterapi.facts import CONTROL_PLANE, Ailment, Report, Shape
from upgate.platforms.clusterapi.releases import behind
from upgate.platforms.clusterapi.stage import Stage
from upgate.policy import Routine
from upgate.script import Situation

_REMEDY = "Repair the control plane first. `clusterctl describe cluster` shows each Machine's conditions."


@gate("control-plane")
def control_plane(situation: Situation) -> Verdict:
    situation.snapshot.require(CONTROL_PLANE)
    stage = Stage(situation)
    facts = stage.facts
    verdicts = [failed(each.message, [each.object], remedy="Mend the Cluster first.") for each in facts.cluster_faults]
    if not facts.components:
        name = str(facts.control_plane.target)
        remedy = "Check it by other means, and waive this gate."
        verdicts.append(unknown(f"{name} reports no health condition that Upgate knows.", [name], remedy=remedy))
    return worst([*verdicts, *_judge(stage, facts.components, Ailment.COMPONENT)]) or _passed(
        stage, "The control plane"
    )


@gate("etcd")
def etcd(situation: Situation) -> Verdict | None:
    situation.snapshot.require(CONTROL_PLANE)
    stage = Stage(situation)
    if stage.facts.etcd is None and not stage.facts.control_plane.suffering(Ailment.ETCD):
        return None
    return worst(_judge(stage, [stage.facts.etcd] if stage.facts.etcd else [], Ailment.ETCD)) or _passed(stage, "etcd")


def _judge(stage: Stage, reports: list[Report], ailment: Ailment) -> Iterator[Verdict]:
    plane = stage.facts.control_plane
    for fault in plane.suffering(ailment):
        yield failed(f"{fault.machine}: {fault.message}", [fault.machine], remedy=_REMEDY)
    if _churning(stage):
        reports = [report for report in reports if report.steady and not plane.stale]
    for report in reports:
        if report.healthy is None:
            yield unknown(report.message, [report.object], remedy=_REMEDY)
        elif not report.healthy:
            yield failed(report.message, [report.object], remedy=_REMEDY)
    if plane.frozen:
        message = "The control plane is paused, so its controller's word on this dates from before the pause."
        yield warned(message, [str(plane.target)], causes=["stale"], routine=Routine.PAUSED_CONTROL_PLANE)
    elif not (plane.acknowledged or stage.situation.started_at):
        yield outdated(str(plane.target), "its provider's controller")


def _churning(stage: Stage) -> bool:
    """The summary conditions count a Machine that joins or leaves as ill, and a pause can freeze them so."""
    plane = stage.facts.control_plane
    if plane.shape is Shape.HOSTED:
        return False
    midway = behind(plane.status_version, plane.newest) or plane.machines != plane.replicas
    rollout = plane.outdated or (stage.moves(plane) and stage.requested)  # As opposed to a repair.
    return (rollout and bool(stage.pool_of(plane).in_flight)) or (plane.stale and midway)


def _passed(stage: Stage, subject: str) -> Verdict:
    if _churning(stage):
        return passed(f"{subject} shows no fault on the Machines that are neither joining nor leaving.")
    return passed(f"{subject} reports that it is healthy.")
