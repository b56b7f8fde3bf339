"""Gates: pure functions of a `StepContext`, which never turn missing evidence into a pass."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from upgate.errors import UpgateError
from upgate.plugins.step import StepContext
from upgate.policy.rules import Routine

logger = logging.getLogger(__name__)

UNLINKED = "The cluster's own API server is not linked to Upgate."
UNREAD = "unread"
"""The cause of a predictive gate's `unknown` before its evidence has been read for the step."""
_HAS_EVIDENCE = (None, Routine.SAME_IMAGE, Routine.PAUSED_CONTROL_PLANE, Routine.ADDON_FOLLOWS)
"""Every other routine warning says that something was not checked."""


class Result(StrEnum):
    FAIL = "fail"
    UNKNOWN = "unknown"
    WARN = "warn"
    PASS = "pass"


class Firmness(StrEnum):
    """What can override a gate when it blocks."""

    ORDINARY = "ordinary"
    """A waiver, a policy or an emergency overrides it."""
    EXPLICIT = "explicit"
    """Only a waiver of this very gate overrides it."""
    ABSOLUTE = "absolute"
    """Nothing overrides it."""


class Verdict(Struct, frozen=True, kw_only=True):
    """What a gate's function returns."""

    result: Result
    message: str
    remedy: str = ""
    objects: list[str] = []
    causes: list[str] = []
    """Stable names for what is wrong, where the objects alone would let a waiver cover a different fault."""
    routine: Routine | None = None
    """The name by which a policy can accept this verdict, if it is only a routine warning."""
    checked: bool = True
    """False for a warning that some of the gate's subjects were not checked. That blocks if the gate is required."""


class GateResult(Verdict, frozen=True, kw_only=True):
    """A verdict with its gate's name, once the policy and any waivers have been applied."""

    name: str
    firmness: Firmness = Firmness.ORDINARY
    waived: bool = False
    required: bool = False
    """True if the policy requires the gate, so that only an emergency overrides it."""

    @property
    def blocks(self) -> bool:
        return self.result in (Result.FAIL, Result.UNKNOWN) and not self.waived

    @property
    def unread(self) -> bool:
        return UNREAD in self.causes

    @property
    def subjects(self) -> frozenset[str]:
        """The objects and causes at fault, to which an approval or a waiver is bound."""
        return frozenset(self.objects) | frozenset(self.causes)


def passed(message: str) -> Verdict:
    return Verdict(result=Result.PASS, message=message)


def warned(
    message: str,
    objects: Iterable[str] = (),
    *,
    remedy: str = "",
    causes: Iterable[str] = (),
    routine: Routine | None = None,
    checked: bool = True,
) -> Verdict:
    checked = checked and routine in _HAS_EVIDENCE
    return replace(_verdict(Result.WARN, message, objects, remedy, causes), routine=routine, checked=checked)


def failed(message: str, objects: Iterable[str], *, remedy: str, causes: Iterable[str] = ()) -> Verdict:
    return _verdict(Result.FAIL, message, objects, remedy, causes)


def unknown(message: str, objects: Iterable[str] = (), *, remedy: str = "", causes: Iterable[str] = ()) -> Verdict:
    return _verdict(Result.UNKNOWN, message, objects, remedy, causes)


def unchecked(subjects: str) -> Verdict:
    """Warn that something was not checked, because nobody has linked the cluster's own API server."""
    return warned(f"{subjects} are not checked. {UNLINKED}", causes=["unlinked"], routine=Routine.UNLINKED)


def outdated(name: str, controller: str) -> Verdict:
    """Return `unknown` for an object whose status lags its spec. A started step's own writes also cause that."""
    message = f"The status of {name} describes an earlier spec."
    return unknown(message, [name], remedy=f"If this lasts, check that {controller} is running.", causes=["outdated"])


def worst(verdicts: Iterable[Verdict]) -> Verdict | None:
    """Merge several verdicts into one, with the worst result and all their messages."""
    ranked = sorted(verdicts, key=lambda verdict: list(Result).index(verdict.result))
    if not ranked:
        return None
    merged = _verdict(
        ranked[0].result,
        " ".join(verdict.message.rstrip(".") + "." for verdict in ranked),
        (name for verdict in ranked for name in verdict.objects),
        " ".join(dict.fromkeys(verdict.remedy for verdict in ranked if verdict.remedy)),
        (cause for verdict in ranked for cause in verdict.causes),
    )
    routines = {verdict.routine for verdict in ranked if verdict.result is not Result.PASS}
    routine = ranked[0].routine if len(routines) == 1 else None
    return replace(merged, routine=routine, checked=all(verdict.checked for verdict in ranked))


def _verdict(result: Result, message: str, objects: Iterable[str], remedy: str, causes: Iterable[str]) -> Verdict:
    return Verdict(
        result=result, message=message, remedy=remedy, objects=sorted(set(objects)), causes=sorted(set(causes))
    )


Check = Callable[[StepContext], Verdict | None]
"""A gate's function, which returns None where the gate does not apply."""


@dataclass(frozen=True)
class Gate:
    name: str
    check: Check
    firmness: Firmness = Firmness.ORDINARY

    def run(self, context: StepContext) -> GateResult | None:
        """Run the gate. An error or stale evidence gives `unknown`, and a policy can soften a block to `warn`."""
        try:
            verdict = self.check(context)
        except UpgateError as error:
            verdict = unknown(error.message)
        except Exception:
            logger.exception("The gate %s crashed", self.name)
            verdict = unknown("This gate crashed, which is a fault in Upgate.", remedy="See the server's log.")
        if verdict is None:
            return None
        if context.stale and verdict.result is not Result.UNKNOWN:
            verdict = unknown(f"No fresh evidence. When last seen ({verdict.result}): {verdict.message}")
        required = context.policy.requires(self.name)
        if required and verdict.result is Result.WARN and not verdict.checked:
            message = f"{verdict.message} (The policy requires this gate, so what was not checked blocks.)"
            verdict = replace(verdict, result=Result.UNKNOWN, message=message, routine=None)
        result, message = verdict.result, verdict.message
        lenient = self.firmness is Firmness.ORDINARY and context.policy.gates.get(self.name) == "warn"
        if lenient and result in (Result.FAIL, Result.UNKNOWN):
            result, message = Result.WARN, f"{message} (Its result is {result}, but by policy it only warns.)"
        return GateResult(
            name=self.name,
            firmness=self.firmness,
            result=result,
            message=message,
            remedy=verdict.remedy,
            objects=verdict.objects,
            causes=verdict.causes,
            routine=verdict.routine,
            checked=verdict.checked,
            required=required,
        )


DECLARED: dict[str, Firmness] = {}
"""Every gate that a policy can name."""
PREDICTIVE: set[str] = set()
"""The gates that judge only a step's start, and say nothing of the cluster's health."""


def gate(name: str, firmness: Firmness = Firmness.ORDINARY) -> Callable[[Check], Gate]:
    """Declare a function as a gate, under the name that policies, waivers and pages use."""
    DECLARED[name] = firmness
    return lambda check: Gate(name, check, firmness)
