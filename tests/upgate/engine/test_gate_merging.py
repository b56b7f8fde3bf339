from upgate.plugins.gate import failed, passed, warned, worst
from upgate.policy.rules import Routine

PAUSED = warned("It is paused.", routine=Routine.PAUSED_CONTROL_PLANE)


def test_a_routine_warning_stays_routine_beside_a_pass_and_beside_nothing_worse():
    assert worst([passed("etcd is ready."), PAUSED]).routine is Routine.PAUSED_CONTROL_PLANE
    assert worst([warned("It is slow."), PAUSED]).routine is None
    assert worst([failed("It has no quorum.", [], remedy="Repair it."), PAUSED]).routine is None
