"""The MachineHealthCheck controller. It is rate-limited, so its counts trail the Machines."""

from datetime import datetime, timedelta

from upgate.lab.clusterapi.scene import Said, Scene, healthy, leaving, marked, said
from upgate.lab.kinds import Object
from upgate.lab.objects import name_of

UNHEALTHY_AFTER = timedelta(minutes=5)
INTERVAL, INTERVAL_TICKS = timedelta(seconds=15), 3
"""After a change it waits for whichever passes first."""


def reconcile(scene: Scene) -> None:
    memory = scene.memory
    if memory.health_check_wait and memory.health_checked_at and scene.now - memory.health_checked_at < INTERVAL:
        memory.health_check_wait -= 1
        scene.busy = True
        return
    before = scene.all("MachineHealthCheck")
    for check in before:
        if not scene.paused(check):
            _check(scene, check)
    changed = scene.all("MachineHealthCheck") != before and not scene.instant
    memory.health_checked_at, memory.health_check_wait = scene.now, INTERVAL_TICKS if changed else 0


def _check(scene: Scene, check: Object) -> None:
    machines = scene.all("Machine")
    well = sum(map(healthy, machines))
    allowed = len(machines) - well <= scene.blueprint.max_unhealthy
    for machine in machines:
        if verdict := _verdict(scene, machine, allowed):
            scene.report(machine, *verdict)
    refusal = "Remediation is not allowed, the number of not started or unhealthy machines exceeds maxUnhealthy"
    reason, message = ("RemediationAllowed", "") if allowed else ("TooManyUnhealthy", refusal)
    scene.report(
        check,
        ("RemediationAllowed", allowed, reason, message),
        observedGeneration=check["metadata"]["generation"],
        expectedMachines=len(machines),
        currentHealthy=well,
        targets=list(map(name_of, machines)) or None,
    )


def _verdict(scene: Scene, machine: Object, allowed: bool) -> list[Said]:
    if healthy(machine):
        withdrawn: list[Said] = [("OwnerRemediated", True, "Done", "")] if marked(machine) else []
        return [("HealthCheckSucceeded", True, "Succeeded", ""), *withdrawn]
    health = said(machine, "NodeHealthy")
    if leaving(machine) or marked(machine) or health.get("status") != "False":
        return []
    scene.busy = True
    if scene.now - datetime.fromisoformat(health["lastTransitionTime"]) < UNHEALTHY_AFTER:
        return []
    failed: Said = ("HealthCheckSucceeded", False, "UnhealthyNode", "Condition Ready on Node is False for more than 5m")
    requested: Said = ("OwnerRemediated", False, "WaitingForRemediation", "Waiting for remediation")
    return [failed, requested] if allowed else [failed]
