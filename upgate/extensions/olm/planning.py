"""Plans operator steps, either as a plan of their own or among the steps of a cluster's upgrade."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from upgate import versions
from upgate.errors import BadInput
from upgate.extensions.olm import compatibility, limits
from upgate.extensions.olm.facts import (
    DRIVER,
    SEMVER,
    CatchUp,
    ClusterExtension,
    Install,
    InstallPlan,
    OlmFacts,
    OperatorParams,
    Pin,
    Release,
    Subscription,
    is_older,
    same_version,
)
from upgate.extensions.olm.objects import EXTENSIONS, INSTALL_PLANS, RELEASES, SUBSCRIPTIONS
from upgate.plugins.plan import Mode, Plan, PlanRequest, StepKind, StepSpec
from upgate.snapshots.model import Snapshot
from upgate.text import join_first

OPTION = "operators"

_IRREVERSIBLE = "OLM cannot roll an operator back, and the new CRDs replace the old ones at once."
_ALSO_OPERATORS = (
    "This plan also includes the operator upgrades that are waiting for approval. Skip those that you do not want, "
    "or list those that you do in the option `operators`. `operators: []` plans the configuration change alone."
)
_DIGEST = re.compile(r"[0-9a-f]{32}")


class Choice(Struct, forbid_unknown_fields=True):
    name: str
    version: str = ""
    bundle: str = ""
    after: str = ""


class _Placed(NamedTuple):
    position: int
    """The index of the platform's step that this one goes before."""
    step: StepSpec


def choices(request: PlanRequest) -> list[Choice] | None:
    given = request.option(OPTION, list[str | Choice])
    return None if given is None else [Choice(each) if isinstance(each, str) else each for each in given]


def plan_alone(snapshot: Snapshot, request: PlanRequest) -> Plan | None:
    """Return an empty plan for `amend` to fill, if the request is only for operators."""
    if not _is_unspecific(request):
        return None
    chosen, facts = choices(request), snapshot.find(OlmFacts)
    gates_pools = any(pool.object and pool.total for pool in snapshot.workers)
    if chosen or (chosen is None and facts and facts.waiting and not gates_pools):
        return Plan(target_version=None, mode=request.mode or Mode.DRIVE, steps=[])
    return None


def amend(plan: Plan, snapshot: Snapshot, request: PlanRequest) -> Plan:
    facts = snapshot.find(OlmFacts) or OlmFacts()
    placed, notes = _operator_steps(plan, snapshot, facts, request)
    steps: list[StepSpec] = []
    for position in range(len(plan.steps) + 1):
        for each in placed:
            if each.position == position and each.step not in steps:
                steps.append(each.step)
        steps += plan.steps[position : position + 1]
    if notes and not steps:
        raise BadInput(f"There is nothing to plan. {' '.join(notes)}")
    return replace(plan, steps=steps, notes=[*plan.notes, *notes, *_limit_notes(steps, snapshot, facts)])


def _operator_steps(
    plan: Plan, snapshot: Snapshot, facts: OlmFacts, request: PlanRequest
) -> tuple[list[_Placed], list[str]]:
    """Return the operator steps and their notes: those named, those that the target needs, or else all waiting."""
    if (chosen := choices(request)) is not None:
        found = [(choice.name, _chosen(choice, plan, snapshot, facts, request)) for choice in chosen]
        notes = [f"{name} has no upgrade to wait for, so it has no step." for name, step in found if step is None]
        return [step for _, step in found if step], notes
    if request.target_version:
        due = [(_deadline(facts.replaced_by(each), plan, snapshot), each) for each in facts.waiting]
        return [_Placed(position, _install(each, facts)) for position, each in due if position is not None], []
    if not _is_unspecific(request):
        return [], []
    position = len(plan.steps) if snapshot.moving else 0  # Nodes that are already rolling cannot wait their turn.
    placed = [_Placed(position, _install(each, facts)) for each in facts.waiting]
    return placed, [_ALSO_OPERATORS] if placed and plan.steps else []


def _is_unspecific(request: PlanRequest) -> bool:
    return not (request.target_version or request.release_pool or request.options.keys() - {OPTION})


def _chosen(choice: Choice, plan: Plan, snapshot: Snapshot, facts: OlmFacts, request: PlanRequest) -> _Placed | None:
    found, position = _named(choice.name, snapshot, facts), _after(choice, plan)
    if isinstance(found, ClusterExtension):
        step = _pin(choice, found, drive=request.mode is not Mode.GATE)
        return _Placed(position or 0, step) if step else None
    if choice.version or choice.bundle:
        raise BadInput(f"{choice.name} is managed by OLM v0, whose InstallPlan gives the version and the CRDs.")
    if isinstance(found, Subscription):
        return _subscription_step(found, position, plan, snapshot, facts)
    if found not in facts.waiting:
        return None
    if position is None:
        position = _deadline(facts.replaced_by(found), plan, snapshot)
    return _Placed(position or 0, _install(found, facts))


def _subscription_step(
    subscription: Subscription, requested_position: int | None, plan: Plan, snapshot: Snapshot, facts: OlmFacts
) -> _Placed | None:
    waiting = next((each for each in facts.waiting if subscription in facts.moved_by(each)), None)
    installed = facts.release(subscription.namespace, subscription.installed)
    deadline = _deadline([installed] if installed else [], plan, snapshot)
    position = deadline if requested_position is None else requested_position
    # If the operator blocks a hop and its step is deferred, the catalog may offer a better release by then.
    choose_later = requested_position is not None and deadline is not None
    if waiting and not choose_later:
        return _Placed(position or 0, _install(waiting, facts))
    if position is None:
        return None
    hop = next(filter(None, (limits.minor_hop(step, snapshot) for step in plan.steps[position:])), None)
    if hop is None:
        return None
    minor = versions.minor_of(hop)
    title = f"Operator {subscription.package} in {subscription.namespace} to a release that runs on {minor}"
    return _Placed(position, _step(title, CatchUp(subscription.namespace, subscription.name, minor)))


def _named(name: str, snapshot: Snapshot, facts: OlmFacts) -> Subscription | InstallPlan | ClusterExtension:
    found: list[Subscription | InstallPlan | ClusterExtension] = [
        *(each for each in facts.subscriptions if name in (each.name, each.package, f"{each.namespace}/{each.name}")),
        *(each for each in facts.plans if name in (each.name, f"{each.namespace}/{each.name}")),
    ]
    found = [each for each in facts.extensions if each.name == name] or found
    if len(found) > 1:
        raise BadInput(f"More than one operator is called {name!r}. Write it as NAMESPACE/SUBSCRIPTION.")
    if not found:
        snapshot.require(DRIVER, SUBSCRIPTIONS.title, INSTALL_PLANS.title, EXTENSIONS.title)
        known = [f"{each.namespace}/{each.name}" for each in facts.subscriptions] + [e.name for e in facts.extensions]
        raise BadInput(f"{snapshot.name} has no operator called {name!r}. It has: {join_first(known, 20) or 'none'}.")
    return found[0]


def _after(choice: Choice, plan: Plan) -> int | None:
    if not choice.after:
        return None
    hops = {step.to_version or "": at for at, step in enumerate(plan.steps) if step.kind is StepKind.CONTROL_PLANE}
    for hop, position in hops.items():
        if same_version(hop, choice.after):
            return position + 1
    raise BadInput(f"`after` must name a version that the control plane goes to: {', '.join(hops) or 'there is none'}.")


def _deadline(releases: list[Release], plan: Plan, snapshot: Snapshot) -> int | None:
    """Return the position just after the last hop that these releases allow. None if they allow every hop."""
    position = 0
    for at, step in enumerate(plan.steps):
        hop = limits.minor_hop(step, snapshot)
        under_way = snapshot.moving and hop == snapshot.target_version
        if hop and not under_way and not all(each.limit.allows(hop) for each in releases):
            return position
        if step.kind is StepKind.CONTROL_PLANE:
            position = at + 1
    return None


def _install(plan: InstallPlan, facts: OlmFacts) -> StepSpec:
    moved = [each for each in facts.moved_by(plan) if each.installed != each.current]
    step = _step(title_of(plan), Install(plan.namespace, plan.releases))
    if len(plan.releases) > 1:
        return step
    return replace(
        step,
        from_version=_version_in(moved[0].installed) if moved else None,
        to_version=_version_in("".join(plan.releases)),
    )


def title_of(plan: InstallPlan) -> str:
    return f"Operator{'s' * (len(plan.releases) > 1)} {join_first(plan.releases)} in {plan.namespace}"


def _version_in(release: str) -> str | None:
    match = SEMVER.search(release)
    return match[0] if match else None


def _pin(choice: Choice, extension: ClusterExtension, *, drive: bool) -> StepSpec | None:
    version = choice.version.strip().removeprefix("v")
    if not SEMVER.fullmatch(version):
        raise BadInput(f"Give the ClusterExtension {extension.name} one exact `version` to move to, such as 1.4.2.")
    if choice.bundle and not _DIGEST.fullmatch(choice.bundle):
        raise BadInput("`bundle` must be the digest that Upgate gave an uploaded bundle.")
    if not extension.installed:
        raise BadInput(f"The ClusterExtension {extension.name} has not been installed yet, so it cannot be upgraded.")
    if same_version(extension.installed, version):
        return None
    if is_older(version, extension.installed):
        raise BadInput(f"{extension.name} runs {extension.installed}, and OLM does not downgrade to {version}.")
    step = _step(f"Extension {extension.name} to {version}", Pin(extension.name, version, choice.bundle, drive))
    return replace(step, from_version=extension.installed, to_version=version)


def _step(title: str, params: OperatorParams) -> StepSpec:
    stored = msgspec.to_builtins(params)
    return StepSpec(kind=StepKind.OPERATOR, driver=DRIVER, title=title, irreversible=_IRREVERSIBLE, params=stored)


def _limit_notes(steps: list[StepSpec], snapshot: Snapshot, facts: OlmFacts) -> Iterator[str]:
    if RELEASES.title in snapshot.gaps:
        return
    named = set()
    for position, step in enumerate(steps):
        hop = limits.minor_hop(step, snapshot)
        for operator in compatibility.operators_after(steps[:position], facts) if hop else ():
            if hop and operator.rules_out(hop) and operator.object not in named:
                named.add(operator.object)
                yield (
                    f"The step to {hop} will be blocked: {operator}. "
                    "Upgrade it before then; the option `operators` puts a step for that in the plan."
                )
