from collections.abc import Iterator
from datetime import datetime, timedelta

from upgate.extensions.node_health_check.facts import Check, Facts, Suspect
from upgate.gate import Verdict, failed, gate, passed, unknown, warned, worst
from upgate.kube.objects import reference
from upgate.script import Situation, moves_control_plane
from upgate.words import count, some

UPDATE_GRACE = timedelta(hours=1)
"""How long an update excuses a node. Past this it is more likely dead than rebooting."""


@gate("node-health-check")
def node_health_check(situation: Situation) -> Verdict | None:
    snapshot, step = situation.snapshot, situation.step
    if not (step.rolls or moves_control_plane(step)):
        return None
    snapshot.require(Facts.key)
    facts = snapshot.find(Facts)
    if facts is None or not facts.checks:
        return None
    verdicts = [verdict for check in facts.checks for verdict in _judge(check, step.rolls, situation.now)]
    covered = some(f"{check.name} ({count(check.selected, 'node')})" for check in facts.checks)
    return worst(verdicts) or passed(f"No node is unhealthy or being remediated, by the rules of {covered}.")


def excused(suspect: Suspect, now: datetime) -> bool:
    return suspect.updating and now - (suspect.since or now) < UPDATE_GRACE


def _judge(check: Check, rolls: list[str], now: datetime) -> Iterator[Verdict]:
    name = f"NodeHealthCheck {check.name}"
    if check.remediating:
        frozen = " Its remediations cannot end while it is paused: hold this step, and ask others to lift their pauses."
        remedy = "Wait for that to end." + (frozen if check.pause_requests else "")
        message = f"{name} is remediating {some(check.remediating)}."
        yield failed(message, _nodes(check.remediating), remedy=remedy, causes=["remediating"])
    if check.problem:
        concerned = check.covers(rolls) or (check.pools is None and bool(rolls))
        judge = unknown if concerned else warned
        yield judge(f"{name} is invalid: {check.problem}", [check.object], remedy="Correct its spec.")

    suspects = [each for each in check.suspects if not excused(each, now)]
    if unhealthy := [each for each in suspects if each.unhealthy(now)]:
        message = f"{name} counts as unhealthy: {some(f'{each.name} ({each.condition})' for each in unhealthy)}."
        yield failed(message, _nodes([each.name for each in unhealthy]), remedy="Repair or replace them first.")
    if early := [each for each in suspects if not each.unhealthy(now)]:
        message = f"{name} will soon count as unhealthy: {some(f'{each.name} ({each.condition})' for each in early)}."
        yield warned(message, _nodes([each.name for each in early]))
    unwell = {each.name for each in suspects} | set(check.remediating)
    if unwell and check.selected - len(unwell) < check.needed:
        message = (
            f"Only {check.selected - len(unwell)} of {count(check.selected, 'node')} are healthy, "
            f"and {name} needs {check.needed} to remediate any."
        )
        yield failed(message, [check.object], remedy="Repair nodes by hand.", causes=["threshold"])


def _nodes(names: list[str]) -> list[str]:
    return [reference("Node", name) for name in names]
