"""What to tell someone who expects a waiver to get a step moving."""

from dashboard.queries import estimates
from dashboard.queries.steps import StepView
from upgate.extensions.drains.gate import drains
from upgate.extensions.drains.pod_gates import room_for_pods
from upgate.plugins.gate import GateResult, Result


def waiver_caveats(step: StepView) -> dict[str, str]:
    """Return what a waiver leaves unfixed, by the name of each gate that blocks or is waived."""
    waivable = [gate for gate in step.status.gates if gate.blocks or gate.waived]
    stuck = bool(waivable and estimates.time_left(step).stuck)
    return {gate.name: caveat for gate in waivable if (caveat := _caveat(gate, stuck=stuck))}


def _caveat(gate: GateResult, *, stuck: bool) -> str:
    if gate.name in (drains.name, room_for_pods.name) and gate.result is Result.FAIL:
        return (
            "A waiver does not free a drain. The node waits until its PodDisruptionBudget allows the eviction, "
            "and Upgate never deletes a pod."
        )
    return "A waiver does not free this step, which stays stuck until the cause is fixed." if stuck else ""
