from upgate import versions
from upgate.gate import Verdict, failed, gate, passed, unknown
from upgate.plan import StepKind
from upgate.platforms.hypershift.facts import ClusterFacts, Facts, PoolFacts
from upgate.platforms.hypershift.planning import ALLOWED_LAG
from upgate.platforms.ocp.releases import minors_between
from upgate.script import Situation
from upgate.words import some


@gate("version-skew")
def version_skew(situation: Situation) -> Verdict | None:
    """HyperShift only advises on skew, and enforces none of it."""
    facts, step = situation.snapshot.section(Facts), situation.step
    cluster, target = facts.cluster, step.to_version
    if target is None or (step.kind is StepKind.CONTROL_PLANE and cluster.accepted(target)):
        return None
    if step.kind is StepKind.POOL:
        return _pool(facts.pool(step.pool), cluster, target)
    if minors_between(cluster.desired_version, target) > 1:
        message = f"{cluster.desired_version} to {target} skips a minor version."
        return failed(message, [cluster.object], remedy="Plan a hop through each minor.")
    running = {pool.object: pool.version for pool in situation.snapshot.pools if pool.object and pool.total}
    if unseen := [name for name, version in running.items() if not versions.try_parse(version)]:
        return unknown(f"No version is known for {some(unseen)}.", unseen)
    if behind := [name for name, version in running.items() if minors_between(version, target) > ALLOWED_LAG]:
        lagging = some(f"{name} runs {running[name]}" for name in behind)
        message = f"A pool may trail {target} by {ALLOWED_LAG} minors, but {lagging}."
        return failed(message, behind, remedy="Update those pools first.")
    return passed(f"Every pool stays within {ALLOWED_LAG} minors of {target}.")


def _pool(pool: PoolFacts, cluster: ClusterFacts, target: str) -> Verdict:
    if not versions.at_least(cluster.completed_version, target):
        message = f"The control plane has completed {cluster.completed_version}, and a pool may not lead it."
        return failed(message, [cluster.object], remedy=f"Let the control plane finish {target} first.")
    if minors_between(target, cluster.completed_version) > ALLOWED_LAG:
        message = f"{target} trails the control plane's {cluster.completed_version} by over {ALLOWED_LAG} minors."
        return failed(message, [pool.object], remedy="Plan for a newer version.")
    return passed(f"{target} is within the skew that the control plane's {cluster.completed_version} allows.")
