from upgate.gate import Verdict, failed, gate, passed, unknown
from upgate.kube.core import NODES
from upgate.plan import StepKind
from upgate.platforms.ocp.releases import minors_between
from upgate.platforms.openshift.facts import CLUSTER_VERSION_OBJECT, Facts
from upgate.platforms.openshift.objects import MACHINE_CONFIGS, POOLS
from upgate.platforms.openshift.planning import allowed_lag, rolling_pools
from upgate.script import Situation
from upgate.words import count, some


@gate("version-skew")
def version_skew(situation: Situation) -> Verdict | None:
    snapshot, step = situation.snapshot, situation.step
    target, facts = step.to_version, snapshot.section(Facts)
    if target is None:
        return None
    if step.kind is StepKind.POOL:
        if facts.accepted(target):
            return passed(
                f"The pool will not be ahead of the control plane, which has accepted {facts.desired_version}."
            )
        message = f"The control plane is at {facts.desired_version}, and nodes may not lead it."
        return failed(message, [CLUSTER_VERSION_OBJECT], remedy=f"Update the control plane to {target} first.")

    if facts.accepted(target):
        return None
    if minors_between(facts.desired_version, target) > 1:
        message = f"{facts.desired_version} to {target} skips a minor version."
        return failed(message, [CLUSTER_VERSION_OBJECT], remedy="Plan a hop through each minor.")
    snapshot.require(NODES.title, POOLS.title, MACHINE_CONFIGS.title)
    pools = rolling_pools(snapshot)
    if unseen := [pool for pool in pools if not pool.version]:
        return unknown(
            f"No version is known for pool {some(pool.name for pool in unseen)}.", (p.object for p in unseen)
        )
    limit = count(allowed_lag(target), "minor")
    if behind := [pool for pool in pools if minors_between(pool.version, target) > allowed_lag(target)]:
        return failed(
            f"Nodes may trail {target} by {limit}, but {some(f'{pool.name} runs {pool.version}' for pool in behind)}.",
            (pool.object for pool in behind),
            remedy="Update those pools first.",
        )
    return passed(f"Every pool stays within {limit} of {target}.")
