from upgate.gate import Verdict, failed, gate, passed, warned
from upgate.platforms.clusterapi.releases import behind, reached, same
from upgate.platforms.clusterapi.stage import Stage
from upgate.script import Situation


@gate("declared-version")
def declared_version(situation: Situation) -> Verdict | None:
    """What the cluster would roll to once this step lets it is what the step says."""
    stage = Stage(situation)
    group, version, owner, topology = stage.group, stage.step.to_version, situation.snapshot.owner, stage.facts.topology
    if version is None:
        return None
    declared = group.spec_version
    if (
        topology
        and group.leads
        and not any(same(topology.version, step.to_version) for step in stage.later_steps(group))
    ):
        declared = topology.version
    if behind(version, declared) and not reached(stage.pool.version, version):
        message = f"{declared} is declared for {group.label}, which would roll past this step's {version}."
        remedy = f"Set it back to {version}, or plan for {declared}."
        return failed(message, [stage.pool.object], remedy=remedy, causes=[declared])
    if stage.gated and stage.declared:
        return passed(f"{owner or 'Another system'} has set {group.label} to {group.spec_version}.")
    if stage.gated:
        return passed(f"{version} is not declared for {group.label} yet. An approval waits until it is.")
    if owner:
        message = f"{owner} declares this cluster. If it reverts the version, that asks for a downgrade."
        return warned(message, [stage.pool.object], remedy="Suspend it, or plan in gate mode.")
    return None
