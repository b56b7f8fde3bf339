"""Asking every platform and extension that has a say on a cluster, and combining the answers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from upgate.engine import registry
from upgate.errors import UpgateError
from upgate.kube.writes import Write
from upgate.plugins.activity import Activity
from upgate.plugins.base import Driver
from upgate.plugins.gate import Firmness, Gate, GateResult, unknown
from upgate.plugins.panels import Panel
from upgate.plugins.step import StepActions, StepContext
from upgate.snapshots.model import Snapshot, Unreadable

logger = logging.getLogger(__name__)


def drivers(snapshot: Snapshot) -> tuple[Driver, ...]:
    others = (extension for extension in registry.EXTENSIONS if extension is not registry.COMMON_GATES)
    return registry.COMMON_GATES, registry.platform(snapshot.platform), *others


def list_activity(snapshot: Snapshot) -> list[Activity]:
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


def list_panels(snapshot: Snapshot) -> list[Panel]:
    return [panel for driver in drivers(snapshot) for panel in driver.panels(snapshot)]


def run_gates(context: StepContext) -> list[GateResult]:
    results = (gate.run(context) for driver in drivers(context.snapshot) for gate in _gates_of(driver, context))
    return [result for result in results if result]


def _gates_of(driver: Driver, context: StepContext) -> list[Gate]:
    """Return a driver's gates. If choosing them crashes, one gate that nothing overrides stands for them all."""
    try:
        return list(driver.gates(context))
    except Exception:
        logger.exception("Choosing the gates of %s on %s crashed", driver.name, context.snapshot.name)
        crashed = unknown("Choosing these gates crashed, which is a fault in Upgate.", remedy="See the server's log.")
        return [Gate(driver.name, lambda _: crashed, Firmness.ABSOLUTE)]


def build_actions(context: StepContext) -> StepActions:
    """Return a step's actions. Raises `MissingEvidence` if the step's own objects are not in the snapshot."""
    return _wrapped(_own_actions(context), context)


def fallback_actions(context: StepContext) -> StepActions:
    """Return the stop and the cleanup that can still be worked out for a step on which `build_actions` raises."""
    stop: list[Write] = []
    cleanup: list[Write] = []
    with suppress(UpgateError):  # A hold must stop the step, even if an extension fails.
        stop = _own_actions(context).stop
    with suppress(UpgateError):  # What extensions left on other objects must go, even once the pool has.
        cleanup = _wrapped(StepActions(), context).cleanup
    return StepActions(stop=stop, cleanup=cleanup)


def _own_actions(context: StepContext) -> StepActions:
    with _crash_as_unreadable(context):
        return registry.DRIVERS[context.step.driver].actions(context)


def _wrapped(actions: StepActions, context: StepContext) -> StepActions:
    with _crash_as_unreadable(context):
        for extension in registry.EXTENSIONS:
            actions = extension.wrap(actions, context)
    return actions


@contextmanager
def _crash_as_unreadable(context: StepContext) -> Iterator[None]:
    """Keep a crash in one step's driver from failing every decision on its cluster, holds among them."""
    try:
        yield
    except UpgateError:
        raise
    except Exception:
        logger.exception("Building the actions of “%s” on %s crashed", context.step.title, context.snapshot.name)
        raise Unreadable("Working out this step crashed, which is a fault in Upgate. See the server's log.") from None
