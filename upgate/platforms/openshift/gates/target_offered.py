from upgate.gate import Verdict, failed, gate, passed, unknown, warned
from upgate.platforms.openshift.facts import CLUSTER_VERSION_OBJECT, Facts
from upgate.script import Situation
from upgate.words import one_line, some

_OBJECTS = [CLUSTER_VERSION_OBJECT]


@gate("target-offered")
def target_offered(situation: Situation) -> Verdict | None:
    facts, target = situation.snapshot.section(Facts), situation.step.to_version or ""
    if facts.accepted(target):
        return None
    update, retrieved = facts.updates.get(target), facts.condition("RetrievedUpdates")
    outdated = ""
    if not retrieved or retrieved.status != "True":
        why = f" ({retrieved.reason}: {one_line(retrieved.message)})" if retrieved else ""
        outdated = f"The cluster has not retrieved updates{why}."

    if update is None and outdated:
        return unknown(outdated, _OBJECTS, remedy="Set a channel, and check that its update service can be reached.")
    if update is None:
        offered = some((offer.version for offer in situation.snapshot.offers), 6) or "none"
        return failed(
            f"{target} is not offered in channel {facts.channel or '(none)'}. Offered: {offered}.",
            _OBJECTS,
            remedy="Plan for an offered version, or reach this one by way of one.",
            causes=["not-offered"],
        )
    if not update.recommended:
        risks = " ".join(f"{risk.name}: {one_line(risk.message, 400)} {risk.url}" for risk in update.risks)
        if risks and "evaluation failure" in update.reason:
            risks += " The cluster could not tell whether every one of these applies to it."
        return failed(
            f"{target} is offered but not recommended for this cluster. {risks or one_line(update.reason)}",
            _OBJECTS,
            remedy="Choose a recommended version, or waive this gate to accept these risks.",
            causes=[risk.name for risk in update.risks],
        )
    if outdated:
        return warned(f"{target} was offered, but the list may be out of date. {outdated}", _OBJECTS)
    return passed(f"{target} is offered and recommended in {facts.channel or 'its channel'}.")
