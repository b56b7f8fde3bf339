from upgate import versions
from upgate.gate import Verdict, failed, gate, passed, unknown
from upgate.platforms.openshift.facts import Facts
from upgate.script import Situation
from upgate.words import count


@gate("config-rendered")
def config_rendered(situation: Situation) -> Verdict:
    """Unpausing before the new config exists shows no effect, and lets that config roll later with no approval."""
    pool, step = situation.pool, situation.step
    facts = situation.snapshot.section(Facts)
    rendered_for = facts.pool(pool.name).target_version
    if not pool.target_config or not rendered_for:
        return unknown(f"The rendered config of pool {pool.name} cannot be found.", [pool.object])
    if step.params.get("from_config") == pool.target_config:
        return failed(
            f"Pool {pool.name} has no new config yet.",
            [pool.object],
            remedy="Apply your MachineConfig now. If it is not for this pool, waive this gate to lift the pause.",
        )
    wanted = step.to_version or facts.desired_version
    if not versions.at_least(rendered_for, wanted):
        return failed(
            f"Pool {pool.name} still has a config for {rendered_for}. The one for {wanted} has not been rendered.",
            [pool.object],
            remedy="Wait for the machine-config operator to update.",
        )
    if step.to_version and rendered_for != step.to_version:
        return failed(
            f"Pool {pool.name} would roll to {rendered_for}, and not to {step.to_version} as planned.",
            [pool.object],
            remedy=f"Plan for {rendered_for} instead.",
            causes=[rendered_for],
        )
    return passed(f"{count(pool.total - pool.updated, 'node')} to roll to {pool.target_config} ({rendered_for}).")
