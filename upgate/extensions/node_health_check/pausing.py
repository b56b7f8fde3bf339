"""A step's own entry in `pauseRequests`.

The list is atomic, so each write carries all of it, and lands only while the list is still the one that was read.
"""

from dataclasses import replace

from msgspec import structs

from upgate.extension import Leftover
from upgate.extensions.node_health_check.facts import ENTRY_PREFIX, Check, Facts
from upgate.extensions.node_health_check.objects import CHECKS
from upgate.kube.writes import Target, Write
from upgate.script import Script, Situation
from upgate.words import some


def wrap(script: Script, situation: Situation, facts: Facts) -> Script:
    rolls, entry, guest = situation.step.rolls, ENTRY_PREFIX + situation.step_id, bool(situation.snapshot.key)
    checks = [check for check in facts.checks if check.covers(rolls) or entry in check.pause_requests]
    if not checks:
        return script
    pauses = [_add(check, entry, guest) for check in checks]
    own = script.start
    if unconfirmed := [check.name for check, write in zip(checks, pauses, strict=True) if not write.confirmed]:
        awaits = f"The operator of NodeHealthCheck {some(unconfirmed)} to confirm its pause."
        own = [structs.replace(write, awaits=awaits) for write in own]
    cleanup = [_remove(check, entry, guest, unsure=facts.outdated) for check in checks]
    return replace(script, start=pauses + own, cleanup=script.cleanup + cleanup)


def leftover(check: Check, guest: bool) -> Leftover:
    """The entries of all steps at once."""
    write = Write(
        key=f"resume-remediation:{check.name}",
        summary=f"Remove Upgate's entries from the pauseRequests of NodeHealthCheck {check.name}",
        target=Target.of(CHECKS, check.name, guest=guest),
        patch={"spec": {"pauseRequests": check.others}},
        expect={"/spec/pauseRequests": check.pause_requests},
    )
    then = f"It stays paused by {some(check.others)}." if check.others else "It remediates unhealthy nodes again."
    return Leftover(name=check.object, objects=[f"{check.object} (pauseRequests)"], consequence=then, writes=[write])


def _add(check: Check, entry: str, guest: bool) -> Write:
    applied = entry in check.pause_requests
    return Write(
        key=f"pause-remediation:{check.name}",
        summary=f"Pause remediation by NodeHealthCheck {check.name}, with an entry of this step's own",
        target=Target.of(CHECKS, check.name, guest=guest),
        patch={"spec": {"pauseRequests": [*check.pause_requests, entry]}},
        expect={"/spec/pauseRequests": check.pause_requests},
        applied=applied,
        confirmed=applied and check.phase in ("Paused", "Disabled"),
    )


def _remove(check: Check, entry: str, guest: bool, *, unsure: bool) -> Write:
    gone = entry not in check.pause_requests and not unsure
    return Write(
        key=f"resume-remediation:{check.name}",
        summary=f"Remove this step's pause from NodeHealthCheck {check.name}",
        target=Target.of(CHECKS, check.name, guest=guest),
        patch={"spec": {"pauseRequests": [each for each in check.pause_requests if each != entry]}},
        expect={"/spec/pauseRequests": check.pause_requests},
        applied=gone,
        confirmed=gone,
        awaits=f"NodeHealthCheck {check.name} to be readable again, to remove this step's pause." if unsure else "",
    )
