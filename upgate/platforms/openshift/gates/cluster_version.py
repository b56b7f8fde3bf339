from collections.abc import Iterator

from upgate import versions
from upgate.gate import Verdict, failed, gate, outdated, passed, unknown, warned, worst
from upgate.plan import StepKind
from upgate.platforms.openshift.facts import CLUSTER_VERSION_OBJECT, Facts
from upgate.script import Situation
from upgate.words import one_line

_OBJECTS = [CLUSTER_VERSION_OBJECT]


@gate("cluster-version")
def cluster_version(situation: Situation) -> Verdict:
    facts, step = situation.snapshot.section(Facts), situation.step
    verdicts = list(_health(facts))
    if not (facts.acknowledged or situation.started_at):  # It only warns, as clusters in good health show this lag too.
        lag = outdated(CLUSTER_VERSION_OBJECT, "the cluster-version operator")
        verdicts.append(warned(lag.message, lag.objects, remedy=lag.remedy, causes=lag.causes))
    if step.kind is StepKind.CONTROL_PLANE and not facts.accepted(step.to_version):
        verdicts += _readiness(facts, step.to_version)
    return worst(verdicts) or passed("ClusterVersion reports no fault.")


def _health(facts: Facts) -> Iterator[Verdict]:
    match facts.status("Failing"):
        case None:
            yield unknown(
                "ClusterVersion has no Failing condition.", _OBJECTS, remedy="Check the cluster-version operator."
            )
        case "True":
            yield _fault(facts, "Failing", "Mend what it names.")
        case "Unknown":
            slow = facts.condition("Failing")
            yield warned(
                f"Failing=Unknown: {one_line(slow.message if slow else '')}", _OBJECTS, causes=["Failing=Unknown"]
            )
    if facts.status("Invalid") == "True":
        yield _fault(facts, "Invalid", "Correct the ClusterVersion's spec.")


def _readiness(facts: Facts, target: str | None) -> Iterator[Verdict]:
    if facts.overrides:
        yield failed(
            f"Unmanaged overrides prevent updates: {', '.join(facts.overrides)}.",
            facts.overrides,
            remedy="Remove them from the ClusterVersion's spec.overrides.",
        )
    if facts.status("Upgradeable") == "False" and facts.is_minor_update(target):
        yield _fault(facts, "Upgradeable", "Mend what it names before changing the minor version.")
    if facts.requested_version not in (None, target):
        yield warned(
            f"This replaces a standing request for {facts.requested_version}.", _OBJECTS, causes=["standing-request"]
        )
    if not facts.finished:
        unfinished = (
            f"The update to {facts.desired_version} has not finished (Progressing={facts.status('Progressing')})"
        )
        if versions.parse(target).series == versions.parse(facts.desired_version).series:
            yield warned(f"{unfinished}, and this one replaces it.", _OBJECTS, causes=["Progressing"])
        else:
            yield failed(f"{unfinished}.", _OBJECTS, remedy="Let it finish first.", causes=["Progressing"])


def _fault(facts: Facts, type_: str, remedy: str) -> Verdict:
    condition = facts.condition(type_)
    assert condition
    return failed(
        f"{type_}={condition.status} ({condition.reason}): {one_line(condition.message, 600)}",
        _OBJECTS,
        remedy=remedy,
        causes=[f"{type_}:{condition.reason}"],
    )
