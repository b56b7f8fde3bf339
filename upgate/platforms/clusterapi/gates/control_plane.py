"""The gates `control-plane` and `etcd`, which read the conditions of the Cluster and its control plane."""

from collections.abc import Iterator

from upgate.platforms.clusterapi.facts import CONTROL_PLANE, FaultKind, Group, HealthReport, Shape
from upgate.platforms.clusterapi.objects import MACHINES
from upgate.platforms.clusterapi.steps.cluster_step import ClusterStep
from upgate.platforms.clusterapi.version_order import behind
from upgate.platforms.common.etcd import readiness
from upgate.plugins.gate import Verdict, failed, gate, outdated, passed, unknown, warned, worst
from upgate.plugins.step import StepContext
from upgate.policy.rules import Routine

_REMEDY = "Repair the control plane first. `clusterctl describe cluster` shows each Machine's conditions."
_FROZEN_REMEDY = (
    "This condition cannot change while the control plane is paused. Check the control plane by other means, "
    "repair it, and waive this gate."
)


@gate("control-plane")
def control_plane(context: StepContext) -> Verdict:
    context.snapshot.require(CONTROL_PLANE)
    step = ClusterStep(context)
    facts = step.facts
    verdicts = [_of_cluster_fault(report) for report in facts.cluster_faults]
    if not facts.components:
        name = str(facts.control_plane.target)
        remedy = "Check it by other means, and waive this gate."
        verdicts.append(unknown(f"{name} reports no health condition that Upgate knows.", [name], remedy=remedy))
    verdicts += _judge(step, facts.components, FaultKind.COMPONENT)
    return worst(verdicts) or _passed(step, "The control plane")


@gate("etcd")
def etcd(context: StepContext) -> Verdict | None:
    context.snapshot.require(CONTROL_PLANE)
    step = ClusterStep(context)
    reports = [step.facts.etcd] if step.facts.etcd else []
    plane = step.facts.control_plane
    if not reports and not plane.faults_of(FaultKind.ETCD):
        return readiness(context)
    verdicts = list(_judge(step, reports, FaultKind.ETCD))
    if plane.frozen and (current := readiness(context)):
        verdicts.append(current)
    return worst(verdicts) or _passed(step, "etcd")


def _of_cluster_fault(report: HealthReport) -> Verdict:
    remedy = "Fix the Cluster first. `clusterctl describe cluster` shows its conditions."
    if report.healthy is None:
        return unknown(report.message, [report.object], remedy=remedy)
    return failed(report.message, [report.object], remedy=remedy)


def _judge(step: ClusterStep, reports: list[HealthReport], kind: FaultKind) -> Iterator[Verdict]:
    plane = step.facts.control_plane
    for fault in plane.faults_of(kind):
        yield failed(f"{fault.machine}: {fault.message}", [fault.machine], remedy=_REMEDY)
    for report in reports:
        if not (report.healthy or _explained(step, report)):
            yield _of_bad_report(plane, report)
    if plane.frozen:
        message = "The control plane is paused, so its conditions date from before the pause."
        yield warned(message, [str(plane.target)], causes=["stale"], routine=Routine.PAUSED_CONTROL_PLANE)
    elif not (plane.acknowledged or step.started):
        yield outdated(str(plane.target), "its provider's controller")


def _of_bad_report(plane: Group, report: HealthReport) -> Verdict:
    remedy = _FROZEN_REMEDY if plane.frozen else _REMEDY
    if report.healthy is None:
        return unknown(report.message, [report.object], remedy=remedy)
    if plane.status_trails and not (plane.frozen or report.steady or plane.deleting):
        message = f"{report.message}. That condition dates from before a Machine was added or deleted."
        return unknown(message, [report.object], remedy="If this lasts, check that its controller is running.")
    return failed(report.message, [report.object], remedy=remedy)


def _explained(step: ClusterStep, report: HealthReport) -> bool:
    """True if an unhealthy condition only reflects Machines that a rollout is replacing, or a status that lags."""
    plane = step.facts.control_plane
    pool = step.pool_of(plane)
    if report.lags(step.context.now):
        return True
    awaiting_repair = {machine.rpartition("/")[2] for machine in plane.repair_deferred}
    if report.machines and awaiting_repair.issuperset(report.machines) and step.moves_now_or_later(plane):
        return True  # The `remediation` gate reports these.
    if not report.steady or plane.stale:
        return _churning(step)
    # A single-Machine control plane reports no quorum while a second Machine joins or leaves.
    staying = len(pool.nodes) - len(pool.in_flight) - len(plane.without_host)
    every_staying_member_is_healthy = report.healthy_members is not None and report.healthy_members >= staying > 0
    return every_staying_member_is_healthy and (_churning(step) or plane.status_trails)


def _churning(step: ClusterStep) -> bool:
    """True if a rollout explains unhealthy summary conditions.

    They count a Machine that is joining or leaving as unhealthy, and a pause can freeze them in that state.
    """
    plane = step.facts.control_plane
    if plane.shape is Shape.HOSTED or MACHINES.title in step.snapshot.gaps:
        return False
    midway = behind(plane.status_version, plane.newest) or plane.machines != plane.replicas or plane.status_trails
    step_has_started_it = step.moves(plane) and step.started
    if plane.stale and (midway or step_has_started_it):
        return True
    in_a_rollout = plane.outdated or (step.moves(plane) and step.requested)
    if not in_a_rollout:  # A Machine that joins or leaves is then being remediated, which is a real fault.
        return False
    return bool(step.pool_of(plane).in_flight or plane.without_host) or plane.status_trails


def _passed(step: ClusterStep, subject: str) -> Verdict:
    if _churning(step):
        return passed(f"{subject} shows no fault on the Machines that are neither joining nor leaving.")
    return passed(f"{subject} reports that it is healthy.")
