"""Both Operator Lifecycle Managers, simulated. They install CRDs and report as OLM does, and run no operator."""

from upgate.lab.olm.catalog import Bundle, operator_crd
from upgate.lab.olm.v0 import SimulatedOlm
from upgate.lab.olm.v1 import SimulatedOlmV1

__all__ = ["Bundle", "SimulatedOlm", "SimulatedOlmV1", "operator_crd"]
