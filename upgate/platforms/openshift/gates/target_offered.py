from upgate.gate import Verdict, gate, unknown, warned
from upgate.platforms.ocp.verdicts import on_offer
from upgate.platforms.openshift.facts import CLUSTER_VERSION_OBJECT, Facts
from upgate.script import Situation
from upgate.words import one_line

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
    if update and update.recommended and outdated:
        return warned(f"{target} was offered, but the list may be out of date. {outdated}", _OBJECTS)
    return on_offer(target, facts.updates, facts.channel, CLUSTER_VERSION_OBJECT)
