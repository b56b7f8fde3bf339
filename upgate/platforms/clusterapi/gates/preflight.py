from collections.abc import Iterator

from upgate.gate import Verdict, failed, gate, passed, warned, worst
from upgate.platforms.clusterapi.facts import Group, Shape
from upgate.platforms.clusterapi.objects import SETS
from upgate.platforms.clusterapi.releases import behind
from upgate.platforms.clusterapi.stage import Stage
from upgate.script import Situation


@gate("machineset-preflight")
def preflight(situation: Situation) -> Verdict | None:
    stage = Stage(situation)
    deployments = [group for group in stage.facts.groups if group.shape is Shape.DEPLOYMENT]
    if not deployments:
        return None
    situation.snapshot.require(SETS.title)
    verdicts = [verdict for group in deployments for verdict in _check(stage, group)]
    return worst(verdicts) or passed("No MachineSet is kept from making Machines.")


def _check(stage: Stage, group: Group) -> Iterator[Verdict]:
    planned = stage.moves(group) or bool(stage.later_steps(group))
    for refusal in group.refusals:
        message = f"{group.name} cannot make Machines: {refusal.message}"
        ours = stage.moves(group) and stage.declared and refusal.current
        lags = behind(stage.pool_of(group).version or group.spec_version, stage.facts.control_plane.spec_version)
        if planned and lags and not ours:  # The plan's own doing, and going on is the cure.
            yield warned(message, [refusal.object], remedy="It can again once its own step has run.")
        else:
            yield failed(message, [refusal.object], remedy="Remove the cause that the check names.")
