from upgate.gate import Verdict, failed, gate, passed, unknown, warned
from upgate.plan import Mode
from upgate.platforms.hypershift.facts import Facts
from upgate.script import Situation
from upgate.words import one_line, some


@gate("target-offered")
def target_offered(situation: Situation) -> Verdict | None:
    """HyperShift itself does not enforce the update graph."""
    cluster, step = situation.snapshot.section(Facts).cluster, situation.step
    target, objects = step.to_version or "", [cluster.object]
    if cluster.accepted(target):
        return None
    update = cluster.updates.get(target)
    if update and update.recommended:
        return passed(f"{target} is offered and recommended in {cluster.channel or 'its channel'}.")
    if update:
        risks = " ".join(f"{risk.name}: {one_line(risk.message, 400)} {risk.url}" for risk in update.risks)
        return failed(
            f"{target} is offered but not recommended for this cluster. {risks or one_line(update.reason)}",
            objects,
            remedy="Choose a recommended version, or waive this gate to accept these risks.",
            causes=[risk.name for risk in update.risks],
        )
    if cluster.updates:
        offered = some((offer.version for offer in situation.snapshot.offers), 6)
        message = f"{target} is not offered in channel {cluster.channel or '(none)'}. Offered: {offered}."
        remedy = "Plan for an offered version, or reach this one by way of one."
        return failed(message, objects, remedy=remedy, causes=["not-offered"])
    message = "The cluster is offered no updates" + (
        f" in {cluster.channel}" if cluster.channel else ": it has no channel"
    )
    if step.params.get("image") or cluster.asked_version == target or situation.plan.mode is Mode.GATE:
        return warned(f"{message}. Nothing vouches for the way to {target}.", objects, causes=["no-offers"])
    return unknown(f"{message}.", objects, remedy="Set spec.channel, or plan again with the option `images`.")
