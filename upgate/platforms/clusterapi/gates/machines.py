from collections.abc import Iterator

from upgate.gate import Verdict, failed, gate, passed, unknown, warned, worst
from upgate.platforms.clusterapi.facts import Ailment, Fault, Group, Shape
from upgate.platforms.clusterapi.objects import HEALTH_CHECKS, MACHINES
from upgate.platforms.clusterapi.releases import behind
from upgate.platforms.clusterapi.stage import Stage
from upgate.policy import Routine
from upgate.script import Situation
from upgate.words import count, one_line, some


@gate("machines")
def machines(situation: Situation) -> Verdict | None:
    """A paused group is checked like any other: a pause excuses its version, and not its health."""
    situation.snapshot.require(MACHINES.title)
    stage = Stage(situation)
    total = sum(group.machines for group in stage.facts.groups)
    verdicts = [verdict for group in stage.facts.groups for verdict in _check(stage, group)]
    return worst(verdicts) or (passed(f"No fault in {count(total, 'Machine')}.") if total else None)


def _check(stage: Stage, group: Group) -> Iterator[Verdict]:
    faults = group.suffering(Ailment.UNHEALTHY, Ailment.STUCK, Ailment.WRONG_KUBELET)
    yield from _judge(stage, group, faults, "Repair each Machine, or delete it so that it is replaced.")
    if silent := group.suffering(Ailment.UNREPORTED):
        remedy = "Link the workload cluster."
        if group.shape is Shape.POOL and stage.snapshot.unlinked:
            message = f"The health of the nodes of {group.name} cannot be seen."
            yield warned(message, [str(group.target)], remedy=remedy, routine=Routine.UNLINKED)
        else:
            yield unknown(_tell(silent), (fault.machine for fault in silent), remedy=remedy)

    replacing = stage.moves(group) and stage.requested
    if group.replicas and group.machines < group.replicas and not replacing:
        message = f"{group.name} has {group.machines} of its {count(group.replicas, 'Machine')}."
        judge = warned if group.machines else unknown
        yield judge(message, [str(group.target)], causes=["short"], remedy="Wait for it to scale up.")


@gate("remediation")
def remediation(situation: Situation) -> Verdict | None:
    situation.snapshot.require(HEALTH_CHECKS.title, MACHINES.title)
    stage = Stage(situation)
    groups, checks = stage.facts.groups, stage.facts.health_checks
    remedy = "Wait for the remediation to end, or repair the Machine by hand."
    verdicts = [each for group in groups for each in _judge(stage, group, group.suffering(Ailment.MARKED), remedy)]

    for check in checks:
        if not check.reported:
            message = f"{check.object} has not reported on its present spec."
            verdicts.append(unknown(message, [check.object], remedy="Check that Cluster API's controller is running."))
        elif (message := check.complaint(situation.snapshot)) and check.refusal:
            verdicts.append(failed(message, [check.object], remedy="Repair Machines by hand until it resumes."))
        elif message:
            verdicts.append(warned(message, [check.object]))
    return worst(verdicts) or (passed("No Machine awaits remediation.") if checks else None)


def _judge(stage: Stage, group: Group, faults: list[Fault], remedy: str) -> Iterator[Verdict]:
    cured = [fault for fault in faults if _cures(stage, group, fault)]
    if lasting := [fault for fault in faults if fault not in cured]:
        causes = (fault.ailment for fault in lasting)
        yield failed(_tell(lasting), (fault.machine for fault in lasting), remedy=remedy, causes=causes)
    if cured:
        yield warned(f"{_tell(cured)}. This step replaces them.", (fault.machine for fault in cured))


def _cures(stage: Stage, group: Group, fault: Fault) -> bool:
    if not stage.moves(group) or fault.machine in group.deleting:
        return False
    if fault.ailment is Ailment.WRONG_KUBELET and stage.template and stage.template != group.running_template:
        return not stage.declared or group.outdated
    # A control plane replaces nothing while one of its Machines is ill.
    return group.shape is not Shape.CONTROL_PLANE and behind(fault.spec_version, stage.version)


def _tell(faults: list[Fault]) -> str:
    return some((f"{fault.machine}: {one_line(fault.message).rstrip('.')}" for fault in faults), separator="; ")
