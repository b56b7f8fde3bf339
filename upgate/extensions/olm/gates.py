"""The gates of an operator step, and the one that operators put before a minor upgrade of OpenShift."""

from collections.abc import Iterator

from upgate.extensions.olm import checks, limits, refusals
from upgate.extensions.olm.checks import Check, Checks
from upgate.extensions.olm.facts import DRIVER, Facts, Pin, Release, aim_of, same_version
from upgate.extensions.olm.objects import RELEASES
from upgate.extensions.olm.planning import upgrades
from upgate.extensions.olm.scripts import facts_for
from upgate.gate import Firmness, Verdict, failed, gate, passed, unchecked, unknown, warned, worst
from upgate.script import Situation
from upgate.words import count, some

_UPLOAD = "Upload the new version's CRDs on the cluster's Operators tab, or amend the plan with a `bundle`."


@gate("crd-safety", Firmness.EXPLICIT)
def crd_safety(situation: Situation) -> Verdict | None:
    wanted = checks.candidate(aim_of(situation.step), facts_for(situation))
    if wanted is None:
        return None
    if isinstance(wanted, Pin) and not wanted.bundle:
        message = f"OLM v1 does not show the CRDs of {wanted.extension} {wanted.version} before it applies them."
        return unknown(message, remedy=_UPLOAD, causes=["no-bundle"])
    check = (situation.snapshot.find(Checks) or Checks()).by_subject.get(checks.subject_of(wanted))
    if check is None:
        return unknown("The new CRDs have not been checked yet.", remedy="Wait for the next look.", causes=["pending"])
    if check.problem:
        remedy = _UPLOAD if isinstance(wanted, Pin) else ""
        return unknown(f"The new CRDs cannot be checked. {check.problem}", remedy=remedy, causes=["unreadable"])
    return _judge(check)


def _judge(check: Check) -> Verdict:
    blocking = [each for each in check.concerns if each.result != "pass"]
    if not blocking:
        return passed(f"{count(len(check.crds), 'CRD')} checked. {check.summary}" if check.crds else "It has no CRD.")
    message = some((f"{each.sentence} {each.evidence}".strip() for each in blocking), 3, " ")
    objects = [name for each in blocking for name in each.objects]
    causes = [each.cause for each in blocking] + [check.beyond] * bool(check.beyond)
    details = "The cluster's Operators tab lists each finding and field."
    if any(each.result == "fail" for each in blocking):
        remedy = f"Change these objects to suit the new CRDs, or waive this gate to accept the harm. {details}"
        if not objects:
            remedy = f"Read the operator's release notes, and waive this gate to accept the change. {details}"
        return failed(message, objects, remedy=remedy, causes=causes)
    remedy = f"Let Upgate list these objects, or check them yourself and waive this gate. {details}"
    return unknown(message, objects, remedy=remedy, causes=causes)


@gate("operator-health")
def operator_health(situation: Situation) -> Verdict | None:
    aim, facts = aim_of(situation.step), facts_for(situation)
    if isinstance(aim, Pin):
        return worst(_extension_health(aim, facts)) or passed(f"OLM reports no fault with {aim.extension}.")
    plan = facts.plan_for(aim)
    if plan is None:
        return None
    new = [release for name in plan.releases if (release := facts.release(plan.namespace, name))]
    if plan.accepted:
        if broken := [each for each in new if each.phase == "Failed"]:
            return failed(_phases(broken), _objects(broken), remedy="Look at the operator's Deployment and its Pods.")
        return passed("No new operator has failed.")
    if unwell := [each for each in facts.replaced_by(plan) if each.phase != "Succeeded"]:
        return warned(f"{_phases(unwell)} The upgrade may cure that, or stall on it.", _objects(unwell))
    return passed("No operator that it replaces is unwell.")


def _extension_health(aim: Pin, facts: Facts) -> Iterator[Verdict]:
    extension = facts.extension(aim.extension)
    if extension.troubled and same_version(extension.pinned, aim.version):
        remedy = "Hold this step to pin the old version again. Upgate never turns OLM's enforcement off."
        remedy = remedy if aim.drive and refusals.refused(extension) else "Mend what it names."
        yield failed(refusals.explain(extension), [extension.object], remedy=remedy, causes=["refused"])
    elif extension.troubled:
        message = f"OLM cannot install {extension.pinned or 'the latest version'}. {refusals.explain(extension)}"
        yield warned(message, [extension.object], causes=["troubled"])
    elif not (extension.acknowledged or same_version(extension.pinned, aim.version)):  # It is silent as it installs.
        message = f"OLM has not reported on the present spec of {extension.name}."
        yield unknown(message, [extension.object], remedy="Check OLM's operator-controller.", causes=["unreported"])
    if not extension.enforced:
        message = "OLM's own CRD check is turned off for this extension, so only Upgate's applies."
        yield warned(message, [extension.object], causes=["not-enforced"])


@gate("max-openshift-version")
def max_openshift_version(situation: Situation) -> Verdict | None:
    snapshot = situation.snapshot
    hops = [limits.minor_hop(step, snapshot) for step in situation.plan.steps[situation.position :]]
    final = next(filter(None, reversed(hops)), None)
    if final is None or situation.too_late_to_heed:
        return None
    if snapshot.unlinked:
        return unchecked("Operators' version limits")
    snapshot.require(DRIVER, RELEASES.title)
    facts = snapshot.find(Facts)
    if facts is None or not facts.installed:
        return None

    verdicts, hop = [], hops[0]
    if now := [each for each in facts.installed if hop and not each.limit.allows(hop)]:
        remedy = "Upgrade or uninstall each first. Amending the plan takes up InstallPlans that are waiting."
        verdicts.append(failed(f"{hop} is refused: {_limits(now)}", _objects(now), remedy=remedy))
    later = [each for each in facts.installed if each not in now and not each.limit.allows(final)]
    if later := [each for each in later if not any(upgrades(step, each, facts) for step in situation.later_steps)]:
        remedy = "Amend the plan to upgrade each between the hops, or the cluster will be left part of the way."
        verdicts.append(warned(f"A later step goes to {final}, but {_limits(later)}", _objects(later), remedy=remedy))
    return worst(verdicts) or passed(f"No installed operator rules out {situation.step.to_version}.")


def _objects(releases: list[Release]) -> list[str]:
    return [each.object for each in releases]


def _phases(releases: list[Release]) -> str:
    return some((f"{each.name} is {each.phase or 'new'}: {each.message.rstrip('.')}." for each in releases), 3, " ")


def _limits(releases: list[Release]) -> str:
    return some((f"{each.name} in {each.namespace} {each.limit}" for each in releases), 10, "; ") + "."
