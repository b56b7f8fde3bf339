"""Takes the product through a recording, keeping the rows that the dashboard would keep.

The objects follow the recording whichever writes are pending, so no write is sent.
"""

from dataclasses import replace
from datetime import timedelta
from heapq import merge
from itertools import takewhile

import msgspec

from tests.replay.recording import Event
from tests.replay.source import RecordedSource
from upgate.engine.decisions import ActiveApproval, ActiveHold, ActiveWaiver, Concern
from upgate.engine.observe import observe_clusters
from upgate.engine.planning import make_plan
from upgate.engine.step_state import evaluate
from upgate.engine.step_status import State
from upgate.engine.upgrade_inputs import StoredStep, UpgradeInputs
from upgate.kube.writes import OPERATION_ANNOTATION
from upgate.plugins.observation import ClusterContext, ObserveRequest
from upgate.plugins.plan import PlanRequest, StepKind
from upgate.policy.layers import parse

POLICY = parse(
    {"approval": {"accept_warnings": ["unlinked", "no-certificate-dates"]}, "gates": {"removed-apis": "warn"}}
)
"""No recording has a linked workload cluster, or an API server's metrics."""
LIFETIME = timedelta(hours=12)


class Replay:
    def __init__(self, recording):
        self.recording = recording
        self.source = RecordedSource(recording.platform, recording.initial_objects)
        clusters = (item["metadata"] for item in recording.initial_objects if item["kind"] == "Cluster")
        self.key = next((f"{each['namespace']}/{each['name']}" for each in clusters), "")
        self.now = recording.epoch
        self.snapshot = self.plan = None
        self.records, self.steps, self.lapses, self.cluster_holds = [], [], [], []
        self._step_ids = _step_ids(recording)
        self._operations = {None, *map(_operation, recording.initial_objects)}
        self.observe()

    def timeline(self):
        """Return the recording's events and log entries, in order."""
        return merge(self.recording.events, self.recording.log, key=lambda item: item.t)

    def take(self, item, *, every_event=True):
        """Let an event or a log entry take effect, and return whether the product read the cluster again."""
        self.now, self.lapses = self.recording.time(item.t), []
        if not isinstance(item, Event):
            self.observe()
            self._decide(item)
            return True
        changed = self.source.apply(item.type, item.object)
        landed = _operation(item.object) not in self._operations
        self._operations.add(_operation(item.object))
        if reads := landed or (changed and every_event):
            self.observe(written=item.object if landed else None)
        return reads

    def fast_forward(self, t):
        """Go to a time, reading the cluster only at each log entry and after each write of Upgate's."""
        for item in takewhile(lambda item: item.t <= t, self.timeline()):
            self.take(item, every_event=False)
        self.now = self.recording.time(t)

    def observe(self, *, written=None, first=False):
        """Observe the cluster and reconcile the plan. A first read has no earlier snapshot."""
        to_come = [self.plan.steps[at] for at, record in enumerate(self.records) if not record.outcome]
        cluster_context = ClusterContext(previous=None if first else self.snapshot, policy=POLICY, steps=to_come)
        request = ObserveRequest(
            source=self.source, now=self.now, only=self.key, context_for=lambda key: cluster_context
        )
        (self.snapshot,) = observe_clusters(request)
        if written:
            self._note_write(written)
        self._reconcile()

    def under_step_holds(self):
        """Return the steps as they would read if each had just been given a hold of its own."""
        return self._evaluate([replace(record, holds=[self._hold()]) for record in self.records], [])

    def under_cluster_hold(self):
        """Return the steps as they would read if the cluster had just been held."""
        return self._evaluate(self.records, [self._hold()])

    def _hold(self, reason="Wait", *, automatic=False):
        return ActiveHold(id=0, reason=reason, since=self.now, automatic=automatic)

    def _evaluate(self, records, holds):
        if self.plan is None:
            return []
        inputs = UpgradeInputs(
            plan=self.plan,
            stored=records,
            snapshot=self.snapshot,
            observed_at=self.now,
            now=self.now,
            policy=POLICY,
            holds=holds,
        )
        return evaluate(inputs)

    def _reconcile(self):
        while True:
            self.steps = self._evaluate(self.records, self.cluster_holds)
            updated = list(map(self._with_transitions, self.records, self.steps))
            if updated == self.records:
                return
            self.records = updated

    def _with_transitions(self, record, status):
        if status.begins:
            record = replace(record, started_at=self.now)
        if status.lapses:
            self.lapses.append(status)
            record = replace(record, approval=None)
        if status.needs_hold:
            record = replace(record, holds=[*record.holds, self._hold(status.lapses, automatic=True)])
        if status.ends:
            record = replace(record, outcome=status.ends, ended_at=self.now)
        return replace(record, settled=True) if status.settles else record

    def _note_write(self, item):
        """Credit a write of Upgate's to the approved step that had yet to send one to that object."""
        target = item["kind"], item["metadata"]["name"]
        for position, (record, status) in enumerate(zip(self.records, self.steps, strict=True)):
            if record.outcome or not record.approval or not status.context.has_turn:
                continue
            due = (write for write in status.actions.start if not write.applied)
            if write := next((each for each in due if (each.target.kind, each.target.name) == target), None):
                approval = replace(record.approval, binds_sent={write.key: write.binds} | record.approval.binds_sent)
                self._update(position, started_at=record.started_at or self.now, approval=approval)

    def _update(self, position, **values):
        self.records[position] = replace(self.records[position], **values)

    def _decide(self, entry):
        match entry.verb, entry.position:
            case "shown", position if entry.detail == State.DONE and self._awaits_only_empty_pools(position):
                self._update(position, outcome=State.SKIPPED, ended_at=self.now, settled=True)
            case "shown" | "dump", _:
                return
            case "plan", _:
                self.plan = self._make_plan(msgspec.convert(entry.detail, PlanRequest))
                self.records = [StoredStep(id=self._step_ids.get(at, str(at))) for at in range(len(self.plan.steps))]
            case "cancel", _:
                cancelled = {"outcome": State.CANCELLED, "ended_at": self.now, "approval": None, "holds": []}
                self.records = [each if each.outcome else replace(each, **cancelled) for each in self.records]
            case "hold", None:
                self.cluster_holds = [self._hold()]
            case "release", None:
                self.cluster_holds = []
            case "hold", position:
                self._update(position, holds=[self._hold()])
            case "release", position:
                self._release(position)
            case "approve", position:
                self._release_automatic_holds()
                self._approve(position)
            case "retry", position:
                self._update(position, outcome=None, ended_at=None, settled=False, approval=None)
            case "waive", position:
                gates = [gate for gate in self.steps[position].gates if gate.name == entry.detail]
                waivers = [ActiveWaiver(concern=Concern.of(gate), expires_at=self.now + LIFETIME) for gate in gates]
                self._update(position, waivers=self.records[position].waivers + waivers)
            case _:
                raise AssertionError(f"The log holds a decision that the replay does not know: {entry}")
        self._reconcile()

    def _make_plan(self, request):
        """Plan with the pools in the snapshot's order, as when the log was recorded: it names steps by position."""
        plan = make_plan(self.snapshot, request)
        planned = {step.pool for step in plan.steps}
        order = [pool.name for pool in self.snapshot.workers if pool.name in planned]
        if request.pool_order or len(order) < 2:
            return plan
        return make_plan(self.snapshot, msgspec.structs.replace(request, pool_order=order))

    def _awaits_only_empty_pools(self, position):
        """True if a step has only pools with no nodes left to pause, which the recorded runs did not pause."""
        awaited = {str(write.target) for write in self.steps[position].actions.start if not write.confirmed}
        empty = {pool.object for pool in self.snapshot.pools if not pool.total}
        return self.plan.steps[position].kind is StepKind.PREPARE and bool(awaited) and awaited <= empty

    def _release_automatic_holds(self):
        """The log knows nothing of the holds that the replay has set. A person who goes on has released them."""
        for position, record in enumerate(self.records):
            self._update(position, holds=[hold for hold in record.holds if not hold.automatic])
        self._reconcile()

    def _approve(self, position):
        self._update(
            position, approval=ActiveApproval(evidence=self.steps[position].evidence, expires_at=self.now + LIFETIME)
        )

    def _release(self, position):
        record = self.records[position]
        if not record.outcome and (record.approval or record.started_at):
            self._approve(position)
        for at in range(position + 1):  # It may have inherited the hold.
            self._update(at, holds=[])


def _operation(item):
    return item["metadata"].get("annotations", {}).get(OPERATION_ANNOTATION)


def _step_ids(recording):
    """Return the ids that the recorded steps had, by position, as their entries in `pauseRequests` show them."""
    ids = {}
    for write in recording.writes:
        if write.by == "upgate" and write.resource == "nodehealthchecks":
            approved = [entry.position for entry in recording.log if entry.verb == "approve" and entry.t < write.t]
            for request in write.body["spec"]["pauseRequests"]:
                if request.startswith("upgate.io/step-") and approved:
                    ids.setdefault(approved[-1], request.removeprefix("upgate.io/step-"))
    return ids
