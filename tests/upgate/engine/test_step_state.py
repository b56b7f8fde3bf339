"""The pure state function, on one pool's step at each moment of its rollout."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from tests.upgate.platforms.openshift.observing import EngineHarness
from upgate.engine.decisions import ActiveApproval, ActiveHold
from upgate.engine.step_state import evaluate
from upgate.engine.step_status import Purpose, State, Waiting, WaitReason
from upgate.engine.timing import Terms
from upgate.engine.upgrade_inputs import StoredStep, UpgradeInputs
from upgate.extensions.remediation.node_health_check.facts import NodeCheckFacts
from upgate.lab.openshift import SimulatedOpenShift
from upgate.lab.openshift.faults import DegradedOperator
from upgate.lab.standin import StandIn
from upgate.platforms.clusterapi.facts import Facts
from upgate.plugins.plan import Plan, StepKind, StepSpec
from upgate.snapshots.model import Snapshot

START, STOP, CLEANUP = Purpose.START, Purpose.STOP, Purpose.CLEANUP
NOW = datetime.now(UTC) + timedelta(minutes=1)
EARLIER = NOW - timedelta(seconds=10)
BEFORE_THE_HOLD, TOMORROW = NOW - timedelta(seconds=20), NOW + timedelta(days=1)
HOLD = ActiveHold(id=1, reason="Wait", since=EARLIER)
WIDE = replace(HOLD, id=2, on_step=False)
MOMENTS = ("waiting", "degraded", "rolling", "pausing", "paused", "other pool rolls", "new config", "finished")


@dataclass
class Rollout:
    plan: Plan
    snapshots: dict

    def status(self, moment, *, approved=False, started=False, approval=None, record=None, **overrides):
        """The worker step's status. Its approval was given while it waited."""
        fields = {"id": "step", "started_at": EARLIER if started else None} | (record or {})
        if approved:
            terms = {"evidence": self.status("waiting").evidence, "expires_at": NOW + timedelta(hours=1)}
            fields["approval"] = ActiveApproval(**terms | (approval or {}))
        inputs = {"plan": self.plan, "snapshot": self.snapshots[moment], "observed_at": NOW, "now": NOW} | overrides
        return evaluate(UpgradeInputs(stored=[StoredStep(**fields), StoredStep()], **inputs))[0]


@pytest.fixture(scope="module")
def rollout():
    with StandIn() as server:
        lab = EngineHarness(SimulatedOpenShift(server.api, pools={"worker": 3, "infra": 1}).install(), server)
        cluster, snapshots = lab.cluster, {}

        def keep(moment):
            snapshots[moment] = lab.snapshot(steps=plan.steps)

        def tick_until(condition):
            while not condition():
                cluster.tick()

        for write in lab.actions(lab.plan("4.18.11")).start:
            lab.send(write)
        cluster.settle()
        plan = lab.plan("4.18.11", pool_order=["worker"])
        (unpause,), (pause,) = lab.actions(plan).start, lab.actions(plan).stop
        keep("waiting")
        lab.inject_and_settle(fault := DegradedOperator("etcd"))
        keep("degraded")
        cluster.clear(fault)
        lab.send(unpause)
        tick_until(cluster.in_flight)
        keep("rolling")
        lab.send(pause)
        cluster.tick()
        keep("pausing")
        cluster.settle()
        keep("paused")
        cluster.pause("infra", False)
        tick_until(cluster.in_flight)
        keep("other pool rolls")
        cluster.settle()
        lab.send(unpause)
        cluster.apply_machine_config()
        tick_until(lambda: lab.snapshot().pool("worker").target_config != unpause.binds["config"])
        keep("new config")
        cluster.settle()
        keep("finished")
    return Rollout(plan, snapshots)


GO = {"approved": True, "started": True}
HELD = {"holds": [HOLD]}
AUTOMATIC = {"holds": [replace(HOLD, automatic=True)]}
EMERGENCY = {"emergency": True}
OLD = {"observed_at": NOW - timedelta(minutes=5)}
CANCELLED = {"outcome": State.CANCELLED, "ended_at": EARLIER}
CLOSED = Waiting(WaitReason.WINDOW, "The window.")

TABLE = {
    "its turn": ("waiting", {}, "ready", []),
    "a gate fails": ("degraded", {}, "blocked", []),
    "old evidence": ("waiting", OLD, "blocked", []),
    "evidence from the future": ("waiting", {"observed_at": NOW + timedelta(seconds=60)}, "blocked", []),
    "approved": ("waiting", {"approved": True}, "approved", [START]),
    "approved, on old evidence": ("waiting", {"approved": True} | OLD, "approved", []),
    "approved for later": (
        "waiting",
        {"approved": True, "approval": {"terms": Terms(not_before=TOMORROW)}},
        "approved",
        [],
    ),
    "to be confirmed again": ("waiting", {"approved": True, "approval": {"awaits_confirmation": True}}, "ready", []),
    "approved outside its window": ("waiting", {"approved": True, "delay": CLOSED}, "approved", []),
    "its start is in doubt": ("waiting", GO | {"record": {"sending": {START}}}, "approved", []),
    "its start is not seen yet": ("waiting", GO | {"record": {"unobserved": {"unpause": START}}}, "running", []),
    "running": ("rolling", GO, "running", []),
    "adopted": ("rolling", {}, "running", []),
    "converged": ("finished", {"started": True}, "done", []),
    "converged, on old evidence": ("finished", {"started": True} | OLD, "blocked", []),
    "held before its start": ("waiting", {"approved": True, "record": HELD}, "held", []),
    "held while it rolls": ("rolling", GO | {"record": HELD}, "holding", [STOP]),
    "held, on old evidence": ("rolling", GO | {"record": HELD} | OLD, "holding", [STOP]),
    "held, with a node in flight": ("pausing", GO | {"record": HELD}, "holding", []),
    "held, and at rest": ("paused", GO | {"record": HELD}, "held", []),
    "held since the last read": ("paused", GO | {"record": HELD, "observed_at": BEFORE_THE_HOLD}, "holding", []),
    "held, with a start in doubt": ("paused", GO | {"record": HELD | {"sending": {START}}}, "holding", []),
    "held, its start unobserved": (
        "paused",
        GO | {"record": HELD | {"unobserved": {"unpause": START}}},
        "holding",
        [STOP],
    ),
    "held, while it cleans up": ("paused", GO | {"record": HELD | {"sending": {CLEANUP}}}, "held", []),
    "held, while another pool rolls": ("other pool rolls", GO | {"record": HELD}, "held", []),
    "its cluster is held, while another pool rolls": ("other pool rolls", GO | {"holds": [WIDE]}, "holding", []),
    "its cluster is held, and silent": ("waiting", {"holds": [WIDE], "read_error": "No answer."}, "holding", []),
    "an emergency overrides an automatic hold": ("rolling", GO | EMERGENCY | {"record": AUTOMATIC}, "running", []),
    "an emergency overrides no person's": ("rolling", GO | EMERGENCY | {"record": HELD}, "holding", [STOP]),
    "cancelled while it rolls": ("rolling", {"started": True, "record": CANCELLED}, "cancelled", [STOP]),
    "cancelled before its start": ("waiting", {"record": CANCELLED}, "cancelled", []),
}


@pytest.mark.parametrize(("moment", "inputs", "state", "pending_writes"), TABLE.values(), ids=TABLE)
def test_state_and_pending_writes(rollout, moment, inputs, state, pending_writes):
    status = rollout.status(moment, **inputs)
    assert (status.state, [purpose for purpose, _ in status.pending_writes], status.lapses) == (
        state,
        pending_writes,
        "",
    )


@pytest.mark.parametrize(
    ("moment", "inputs", "reason", "needs_hold"),
    [
        ("waiting", {"approved": True, "approval": {"expires_at": NOW}}, "expired", False),
        ("degraded", {"approved": True}, "etcd is degraded", False),
        ("paused", GO | {"approval": {"sent": {"unpause"}}}, "undid", False),
        ("new config", GO, "config of MachineConfigPool/worker changed", True),
    ],
)
def test_an_approval_lapses(rollout, moment, inputs, reason, needs_hold):
    status = rollout.status(moment, **inputs)
    assert reason in status.lapses
    assert (status.pending_writes, status.needs_hold) == ([], needs_hold)


@settings(max_examples=150)
@given(
    moment=st.sampled_from(MOMENTS),
    approved=st.booleans(),
    started=st.booleans(),
    own=st.sampled_from([[], [HOLD]]),
    wide=st.sampled_from([[], [WIDE]]),
    sending=st.frozensets(st.sampled_from(Purpose), max_size=1),
    unobserved=st.sampled_from([{}, {"unpause": START}, {"pause:worker": STOP}]),
    age=st.sampled_from([0, 20, 300, -60]),
)
def test_what_holds_whatever_the_inputs(rollout, moment, approved, started, own, wide, sending, unobserved, age):
    started = started or START in sending or START in unobserved.values()
    record = {"holds": own, "sending": sending, "unobserved": unobserved}
    observed_at = NOW - timedelta(seconds=age)
    status = rollout.status(
        moment, approved=approved, started=started, record=record, holds=wide, observed_at=observed_at
    )
    snapshot, fresh = rollout.snapshots[moment], 0 <= age < 90
    if any(purpose is START for purpose, _ in status.pending_writes):
        assert (approved, fresh, own, wide, status.blockers) == (True, True, [], [], [])
    if status.state is State.HELD:
        assert START not in sending
        assert not (snapshot.moving if wide else snapshot.pool("worker").in_flight)
    if status.state is State.DONE:
        assert (moment, fresh) == ("finished", True)


@pytest.mark.parametrize(("began_under_it", "writes"), [({}, []), ({"unpause": {}}, [START])])
def test_a_paused_step_goes_on_out_of_turn_only_under_the_approval_that_began_it(rollout, began_under_it, writes):
    inputs = {"snapshot": rollout.snapshots["paused"], "observed_at": NOW, "now": NOW}
    approval = ActiveApproval(
        evidence=rollout.status("paused").evidence, expires_at=TOMORROW, binds_sent=began_under_it
    )
    plan = Plan(target_version=rollout.plan.target_version, steps=rollout.plan.steps[::-1])
    stored = [StoredStep(), StoredStep(id="step", started_at=EARLIER, approval=approval)]
    status = evaluate(UpgradeInputs(plan=plan, stored=stored, **inputs))[1]
    assert [purpose for purpose, _ in status.pending_writes] == writes


def test_a_hold_sends_its_stop_although_an_extension_crashes(rollout):
    rolling = rollout.snapshots["rolling"]
    snapshot = structs.replace(rolling, facts=rolling.facts | {NodeCheckFacts.key: "in another format"})
    status = rollout.status("rolling", **GO, record=HELD, snapshot=snapshot)
    assert (status.state, [purpose for purpose, _ in status.pending_writes]) == (State.HOLDING, [STOP])
    assert rollout.status("rolling", **GO, snapshot=snapshot).pending_writes == []


def test_a_crash_in_choosing_gates_blocks_even_in_an_emergency():
    snapshot = Snapshot(name="prod", platform="clusterapi", facts={Facts.key: "in another format"})
    step = StepSpec(kind=StepKind.POOL, driver="clusterapi", title="Workers", pool="md-0", to_version="v1.34.2")
    plan = Plan(target_version=step.to_version, steps=[step])
    inputs = UpgradeInputs(plan=plan, stored=[StoredStep()], snapshot=snapshot, observed_at=NOW, now=NOW, **EMERGENCY)
    (status,) = evaluate(inputs)
    assert status.state is State.BLOCKED
    assert "clusterapi" in [gate.name for gate in status.blockers]
