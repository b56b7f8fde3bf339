"""The way of the data: objects to snapshots, a snapshot to a plan, and a situation to its gates and its script."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from upgate import policy, registry, self_managed
from upgate.activity import Activity
from upgate.documents.settings import nearest
from upgate.errors import BadInput, UpgateError
from upgate.extension import Driver
from upgate.gate import DECLARED, Firmness, GateResult
from upgate.kube.errors import ClusterError, Reason
from upgate.look import Look, Sighting
from upgate.panels import Panel
from upgate.plan import Plan, PlanRequest, Suggestion
from upgate.script import Script, Situation
from upgate.snapshot import Level, Snapshot, Unreadable

logger = logging.getLogger(__name__)


def observe(look: Look) -> list[Snapshot]:
    """Every cluster of one connection. Raises `ClusterError` when the connection cannot be read."""
    look = self_managed.link_known(look)
    sightings = _sight(look)
    if key := self_managed.find(look, sightings):
        if sightings[key].own is None:
            look = self_managed.link(look, key)
            sightings = _sight(look)
        sightings[key].snapshot.self_managed = True
        if not look.brief("").steps:  # An open plan on its other row must be seen to its end.
            sightings.pop("", None)
    elif any(key and sighting.own is look.source for key, sighting in sightings.items()):
        sightings.pop("", None)  # Saved files can hold a guest's own objects beside those that manage it.
    return [_complete(sighting, look) for key, sighting in sorted(sightings.items()) if look.only in (None, key)]


def _sight(look: Look) -> dict[str, Sighting]:
    sightings: dict[str, Sighting] = {}
    for platform in registry.PLATFORMS:
        if platform is registry.PLATFORMS[-1] and "" in sightings:
            break
        try:
            for sighting in platform.observe(look) if platform.found_in(look.source) else ():
                sightings.setdefault(sighting.snapshot.key, sighting)
        except ClusterError as error:
            if error.reason is not Reason.FORBIDDEN or "" not in sightings:
                raise
            # Credentials for a management cluster's own upgrades need not cover the clusters that it manages.
            sightings[""].snapshot.gaps[platform.name] = error.message
    return sightings


def drivers(snapshot: Snapshot) -> tuple[Driver, ...]:
    """All that have a say on this cluster, in the order that their gates and panels are shown."""
    common, *others = registry.EXTENSIONS
    return common, registry.platform(snapshot.platform), *others


def make_plan(snapshot: Snapshot, request: PlanRequest) -> Plan:
    platform = registry.platform(snapshot.platform)
    known = sorted(name for driver in drivers(snapshot) for name in driver.plan_options)
    for name in request.options.keys() - known:
        raise BadInput(f"{platform.title} plans have no option `{name}`. Their options: {', '.join(known) or 'none'}.")
    if request.via and not request.target_version:
        raise BadInput("`via` lists the versions on the way to a target. Give the target version too.")
    alone = (extension.plan_alone(snapshot, request) for extension in registry.EXTENSIONS)
    plan = next(filter(None, alone), None) or platform.plan(snapshot, request)
    for extension in registry.EXTENSIONS:
        plan = extension.amend(plan, snapshot, request)
    return plan


def activity(snapshot: Snapshot) -> list[Activity]:
    """List all that is rolling on the cluster or about to roll. What cannot be read counts as moving."""
    found: list[Activity] = []
    for driver in drivers(snapshot):
        try:
            found.extend(driver.activity(snapshot))  # Those listed before an error stay, with their stops.
        except UpgateError as error:
            found.append(Activity(object=driver.name, message=f"What is moving cannot be told. {error.message}"))
        except Exception:
            logger.exception("Listing the activity of %s on %s crashed", driver.name, snapshot.name)
            found.append(
                Activity(object=driver.name, message="Listing what moves crashed, which is a fault in Upgate.")
            )
    return found


def panels(snapshot: Snapshot) -> list[Panel]:
    return [panel for driver in drivers(snapshot) for panel in driver.panels(snapshot)]


def suggestions(snapshot: Snapshot) -> list[Suggestion]:
    """Plans to offer with one click: each driver's own, and the lifting of each pause."""
    lifts = [
        Suggestion(f"Lift the pause on {pool.name}", PlanRequest(release_pool=pool.name))
        for pool in snapshot.pools
        if pool.pauses
    ]
    return [each for driver in drivers(snapshot) for each in driver.suggestions(snapshot)] + lifts


def run_gates(situation: Situation) -> list[GateResult]:
    results = (gate.run(situation) for driver in drivers(situation.snapshot) for gate in driver.gates(situation))
    return [result for result in results if result]


def read_policy(text: bytes | str, source: str = "The policy") -> policy.Layer:
    """One layer of a policy, whose `gates` name real gates that a policy can soften."""
    layer = policy.read_layer(text, source)
    rules = policy.parse(layer)
    if rules.approval.automatic and (rules.approval.second_person or rules.approval.change_number):
        problem = "a policy cannot be a second person or give a change number. Drop those rules, or this one."
        raise BadInput(f"{source} is wrong at `approval.automatic`: {problem}", code="bad_policy")
    for name, rule in layer.get("gates", {}).items():
        if name not in DECLARED and not name.startswith(policy.CHECK_GATE_PREFIX):
            problem = f"there is no such gate. {nearest(name, DECLARED)}"
        elif rule == "warn" and DECLARED.get(name, Firmness.ORDINARY) is not Firmness.ORDINARY:
            problem = "no policy can make this gate only warn."
        else:
            continue
        raise BadInput(f"{source} is wrong at `gates.{name}`: {problem}", code="bad_policy")
    return layer


def write_script(situation: Situation) -> Script:
    """Raises `MissingEvidence` when the step's own objects are not in the snapshot."""
    with _crash_as_unreadable(situation):
        script = registry.DRIVERS[situation.step.driver].script(situation)
    return wrap_script(script, situation)


def wrap_script(script: Script, situation: Situation) -> Script:
    with _crash_as_unreadable(situation):
        for extension in registry.EXTENSIONS:
            script = extension.wrap(script, situation)
    return script


@contextmanager
def _crash_as_unreadable(situation: Situation) -> Iterator[None]:
    """Keep a crash in one step's script from failing every decision on its cluster, holds among them."""
    try:
        yield
    except UpgateError:
        raise
    except Exception:
        logger.exception("The script of “%s” on %s crashed", situation.step.title, situation.snapshot.name)
        raise Unreadable("Working out this step crashed, which is a fault in Upgate. See the server's log.") from None


def _complete(sighting: Sighting, look: Look) -> Snapshot:
    snapshot = sighting.snapshot
    brief = look.brief(snapshot.key)
    snapshot.unlinked = sighting.own is None and brief.guest is None and not brief.guest_error
    if brief.previous:
        _carry_phase_times(snapshot, brief.previous, look)
    for extension in registry.EXTENSIONS:
        try:
            extension.observe(sighting, look)
        except UpgateError as error:
            snapshot.gaps[extension.name] = error.message
        except Exception:  # One odd object must not blind us to the rest of the cluster.
            logger.exception("Observing %s on %s crashed", extension.name, snapshot.name)
            snapshot.gaps[extension.name] = f"Reading {extension.name} crashed, which is a fault in Upgate."
    order = list(Level)
    snapshot.findings.sort(key=lambda each: (order.index(each.level), -each.since.timestamp() if each.since else 0))
    return snapshot


def _carry_phase_times(snapshot: Snapshot, previous: Snapshot, look: Look) -> None:
    before = {node.identity: node for node in previous.nodes}
    for node in snapshot.nodes:
        if node.since is None:
            old = before.get(node.identity)
            node.since = old.since if old and old.phase is node.phase else look.now
        if node.since is None and node.phase.in_flight:  # The last look did not know either.
            node.since = look.now
