"""The writes that start and hold an operator step, and how to tell that it is done."""

from upgate.extensions.olm import refusals
from upgate.extensions.olm.facts import CatchUp, Facts, Install, InstallPlan, Pin, aim_of, is_older, same_version
from upgate.extensions.olm.objects import EXTENSIONS, INSTALL_PLANS, RELEASES, SUBSCRIPTIONS
from upgate.kube.writes import Json, Target, Write, pointer_to
from upgate.script import Script, Situation
from upgate.snapshot import MissingEvidence
from upgate.words import some

_PIN = "/spec/source/catalog/version"
_INSTALLED = "/status/install/bundle/version"


def facts_for(situation: Situation) -> Facts:
    """Raises `MissingEvidence` unless every kind that the step depends on was read."""
    if isinstance(aim_of(situation.step), Pin):
        situation.snapshot.require(EXTENSIONS.title)
    else:
        situation.snapshot.require(SUBSCRIPTIONS.title, INSTALL_PLANS.title, RELEASES.title)
    return situation.snapshot.section(Facts)


def script(situation: Situation) -> Script:
    aim, facts = aim_of(situation.step), facts_for(situation)
    if isinstance(aim, Pin):
        return _pin(aim, facts, started=situation.started_at is not None)
    return _install(aim, facts) if isinstance(aim, Install) else _catch_up(aim, facts, situation)


def _install(aim: Install, facts: Facts) -> Script:
    plan, done = facts.plan_for(aim), not _unfinished(aim.namespace, aim.releases, facts)
    if plan:
        return _approval(plan, facts, done=done and plan.phase == "Complete")
    if done:
        return Script(done=True)
    raise MissingEvidence(
        f"No InstallPlan in {aim.namespace} is for {some(aim.releases)} any more. "
        "If OLM has made another, amend the plan to take that up."
    )


def _catch_up(aim: CatchUp, facts: Facts, situation: Situation) -> Script:
    subscription, plan = facts.subscription(aim.namespace, aim.subscription), facts.plan_for(aim)
    release = facts.release(aim.namespace, subscription.installed)
    running = release is not None and release.phase == "Succeeded"
    done = running and release is not None and release.limit.allows(aim.openshift)
    # The plan that installed today's release is not this step's, even while that operator's Pods restart.
    if plan is None or (plan.phase == "Complete" and (running or not situation.started_at)):
        if done:
            return Script(done=True)
        raise MissingEvidence(
            f"OLM to offer an upgrade of {subscription.package}. It may need another channel in its Subscription."
        )
    earlier = [aim_of(step) for step in situation.plan.steps[: situation.position] if step.driver == Facts.key]
    if Install(plan.namespace, plan.releases) in earlier:
        raise MissingEvidence(f"An earlier step is for {plan.object}. If that was skipped, skip this one too.")
    return _approval(plan, facts, done=done)


def _approval(plan: InstallPlan, facts: Facts, *, done: bool) -> Script:
    target = Target.of(INSTALL_PLANS, plan.name, plan.namespace, guest=facts.guest)
    asked, unfinished = plan.approved or plan.accepted, _unfinished(plan.namespace, plan.releases, facts)
    approve = Write(
        key=f"approve:{plan.name}",
        summary=f"Approve the InstallPlan, which installs {', '.join(plan.releases)}",
        target=target,
        patch={"spec": {"approved": True}},
        expect={"/status/phase": "RequiresApproval", "/spec/approved": False},
        applied=asked,
        confirmed=plan.accepted,
    )
    withdraw = Write(
        key=f"withdraw:{plan.name}",
        summary="Withdraw the approval of the InstallPlan",
        target=target,
        patch={"spec": {"approved": False}},
        expect={"/status/phase": "RequiresApproval", "/spec/approved": True},
        applied=not asked,
        confirmed=not asked,
    )
    failure = f"{plan.object} failed: {plan.message} To try again, delete it so that OLM makes a new one."
    return Script(
        start=[approve],
        stop=[] if plan.accepted else [withdraw],
        done=done,
        under_way=asked and not done and plan.phase != "Failed",
        failure=failure if plan.phase == "Failed" else "",
        waiting_for=f"The operator to start: {some(unfinished, separator='; ')}."
        if plan.phase == "Complete"
        else f"OLM to apply the InstallPlan. {plan.message}".strip(),
        updated=len(plan.releases) - len(unfinished),
        total=len(plan.releases),
        stoppable=not plan.accepted,
        hold_effect="OLM cannot be stopped once it is installing. A hold keeps every later step from starting."
        if plan.accepted
        else "A hold withdraws the approval until OLM starts to install, which it does within seconds.",
    )


def _unfinished(namespace: str, names: list[str], facts: Facts) -> list[str]:
    """A plan is Complete once its objects exist, which is before its operators run."""
    running = [each for each in facts.installed if each.namespace == namespace and each.phase == "Succeeded"]
    arrived = {name for each in running for name in (each.name, each.replaces)}
    return [
        f"{name} is {release.phase or 'new'} ({release.message})".removesuffix(" ()")
        if (release := facts.release(namespace, name))
        else f"{name} does not exist"
        for name in names
        if name not in arrived
    ]


def _pin(aim: Pin, facts: Facts, *, started: bool) -> Script:
    extension = facts.extension(aim.extension)
    target = Target.of(EXTENSIONS, extension.name, guest=facts.guest)
    asked, arrived = same_version(extension.pinned, aim.version), same_version(extension.installed, aim.version)
    if is_older(aim.version, extension.installed):
        raise MissingEvidence(f"{extension.name} has moved on to {extension.installed} meanwhile. Skip this step.")
    # OLM reports only after it has acted. Going back on anything but a refusal could be a downgrade.
    stoppable = aim.drive and not arrived and (not asked or refusals.refused(extension))
    pin = Write(
        key="pin",
        summary=f"Pin {extension.package} to version {aim.version}",
        target=target,
        patch=_pinned_to(aim.version),
        expect={_PIN: extension.pinned, _INSTALLED: extension.installed},
        applied=asked,
        confirmed=asked and extension.acknowledged,
    )
    message = pointer_to("status", "conditions", extension.condition_index, "message")
    withdraw = Write(
        key="withdraw",
        summary=f"Pin {extension.package} back to {extension.installed}, which still runs",
        target=target,
        patch=_pinned_to(extension.installed),
        expect={_PIN: extension.pinned, _INSTALLED: extension.installed, message: extension.message},
    )
    if not asked:
        waiting_for = "OLM to see the version." if aim.drive else f"Another system to pin version {aim.version}."
    else:
        waiting_for = refusals.explain(extension) if extension.troubled else f"OLM to install {aim.version}."
    return Script(
        start=[pin] if aim.drive else [],
        stop=[withdraw] if stoppable and asked else [],
        done=asked and arrived and extension.acknowledged and extension.reason == "Succeeded",
        under_way=asked or (started and not extension.acknowledged),
        failure=waiting_for if asked and extension.troubled and extension.gave_up else "",
        waiting_for=waiting_for,
        stoppable=stoppable,
        hold_effect="If OLM refuses the version, a hold pins the old one again. Otherwise the install runs to its end."
        if aim.drive
        else "Another system sets this version, so a hold only keeps later steps from starting.",
    )


def _pinned_to(version: str) -> Json:
    return {"spec": {"source": {"catalog": {"version": version}}}}
