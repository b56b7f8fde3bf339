"""One run: what an SRE would do through the REST API, with each of Upgate's claims handed to the judge."""

import math
import random
import time
from dataclasses import dataclass, field

from tests.live.blocker import BUDGET, Blocker
from tests.live.judge import Judge, Rule

LOOK_SECONDS = 0.5
CLUSTER_HOLDS = 0.25
"""The share of holds that are set on the whole cluster, and not on a step."""
HASTY_HOLDS = 0.25
"""The share of holds that do not wait for progress, and so race with the approval or release before them."""
ENDED = ("done", "skipped", "cancelled")


class Stuck(Exception):
    """The run cannot go on."""


@dataclass(frozen=True)
class Hold:
    label: str
    scope: str
    caught_moving: bool
    seconds_to_held: float


@dataclass
class Figures:
    holds: list = field(default_factory=list)
    steps_done: int = 0
    cancels: int = 0
    blocked_drains: int = 0
    stranded_machines: int = 0
    refused_decisions: int = 0
    renewed_approvals: int = 0


class Run:
    def __init__(self, upgate, cluster, platform, watch, say, owner=None):
        """`owner` sets the versions where Upgate does not. It is given the upgrade at every look."""
        self.owner = owner
        self.upgate, self.cluster, self.platform, self.watch, self.say = upgate, cluster, platform, watch, say
        self.settings = platform.settings
        self.judge, self.figures = Judge(platform), Figures()
        self.random = random.Random(self.settings.seed)
        self.upgrade = None
        self._permits, self._judged_done = {}, set()
        self._cancelled = None

    def perform(self):
        if self.settings.adopt:
            self._start_behind_upgate()
        while request := self._next_plan():
            self._plan(request)
            while step := self._turn():
                self._carry_out(step)
            self._until(lambda: self.upgrade["settled"], "the upgrade to settle")
        self.judge.note(Rule.PAUSES, "the end", self.platform.pauses(self.watch.now()))

    def _next_plan(self):
        cancelled = self.upgrade and self.upgrade["state"] == "cancelled"
        return (self.platform.plan_after_cancel if cancelled else self.platform.next_plan)(self.watch.now())

    def _start_behind_upgate(self):
        start = self.watch.now()
        for pool in self.platform.start_behind_upgate():
            self._permits[pool] = self.judge.permit({"title": "adoption", "kind": "adopted", "pool": pool}, start)
        self._until(lambda: self.watch.moves, "the upgrade that was started behind Upgate to move")
        self._until(lambda: self._shown()["state"] not in ("idle", "warning"), "Upgate to notice the upgrade")

    def _plan(self, request):
        body = {"cluster": self.cluster["id"], "mode": self.settings.mode, **request, **self.settings.plan}
        status, reply = self.upgate.api.call("post", "upgrades/", body)
        if status != 201:
            raise Stuck(f"Upgate refused the plan {request}: {reply}")
        self.upgrade = reply
        self.say(f"Planned: {'; '.join(step['title'] for step in reply['steps'])}")

    def _carry_out(self, step):
        """Take one step to its end, or to the cancel."""
        self.say(step["title"])
        drain_due = self.settings.blocked_drain and not self.figures.blocked_drains and step["kind"] == "pool"
        if drain_due and (nodes := self.platform.nodes_to_drain(step, self.watch.now())):
            self._block_drain(step, nodes)
        else:
            self._approve(step)

        share = self._share_of_holds(step)
        cancel_due = self.settings.cancel and not self.figures.cancels and step["kind"] == "pool"
        cancel_after = self.random.randint(0, share // 2) if cancel_due else None
        for number in range(share + 1):
            if number == cancel_after and self._await_progress(step):
                self._cancel()
                return
            if number < share and self._await_random_moment(step):
                self._hold(step)
        while self._await_progress(step):
            pass

    def _share_of_holds(self, step):
        moment = self.watch.now()
        sizes = {each["id"]: self.platform.size(each, moment) for each in self._steps() if each["state"] not in ENDED}
        left = max(self.settings.holds - len(self.figures.holds), 0)
        return math.ceil(left * sizes.get(step["id"], 0) / max(sum(sizes.values()), 1))

    def _approve(self, step):
        if self.platform.pool_of(step) in self._permits and self._step(step)["unapproved"]:
            self.say("  Adopted, so it runs with no approval")
            return
        self._until(lambda: self._state(step) in ("ready", "running", *ENDED), f"{step['title']} to be ready")
        self._linger(self.settings.watch)  # Whatever would move unapproved gets the time to.
        if self._state(step) in ENDED:
            return
        now = self.watch.now()
        if self._cancelled:
            self._cancelled.end, self._cancelled = now, None
        self._permits[step["id"]] = self.judge.permit(step, now)
        self._decide(step, "approve")

    def _decide(self, step, decision):
        """Approve or release on the step's present evidence, and read it again if that has changed meanwhile."""

        def accepted():
            shown = self._step(step)
            if decision == "approve" and shown["state"] in ENDED:
                return True
            path = f"steps/{step['id']}/{decision}/"
            status, reply = self.upgate.api.call("post", path, {"evidence": shown["evidence"]})
            if status not in (200, 409):
                raise Stuck(f"Upgate answered {status} to POST {path}: {reply}")
            if status == 409 and reply["detail"] not in refusals:
                refusals.add(reply["detail"])
                self.figures.refused_decisions += 1
                self.say(f"  Could not yet {decision}: {reply['detail']}")
            return status == 200

        refusals = set()
        self._until(accepted, f"Upgate to {decision} {step['title']}")

    def _await_progress(self, step):
        """Wait for the cluster's next move or the step's end, and say whether the step is still open."""
        seen = len(self.watch.moves)

        def progressed():
            if self._state(step) == "ready":
                self.figures.renewed_approvals += 1
                reasons = [each["lapse_reason"] for each in self._step(step)["approvals"]] or ["It never had one."]
                self.say(f"  It needs an approval to go on. {reasons[-1]}")
                self._decide(step, "approve")
            return self._state(step) in ENDED or len(self.watch.moves) > seen

        self._until(progressed, f"{step['title']} to make progress", Rule.RESUMES)
        return self._state(step) not in ENDED

    def _await_random_moment(self, step):
        """Wait for the moment of the next hold, and say whether the step is still open."""
        hasty, delay = self.random.random() < HASTY_HOLDS, self.random.uniform(0, self.settings.spread)
        if not hasty:
            self._await_progress(step)
        self._linger(delay)
        return self._state(step) not in ENDED

    def _hold(self, step, meanwhile=None):
        """Hold, wait for `held`, watch, and release."""
        scope = "cluster" if self.random.random() < CLUSTER_HOLDS else "step"
        label = f"hold {len(self.figures.holds) + 1}"
        subject = {"cluster": self.cluster["id"]} if scope == "cluster" else {"step": step["id"]}
        moving = any(self.platform.in_flight(self.watch.now()))
        status, hold = self.upgate.api.call("post", "holds/", {"scope": scope, "reason": label, **subject})
        if status == 409 and hold["code"] == "ended":
            return
        if status != 201:
            raise Stuck(f"Upgate refused {label}: {hold}")
        if meanwhile:
            meanwhile()
        asked = time.monotonic()
        self._until(
            lambda: self._held_step() or self.upgrade["ended_at"] or self._findings("machine-stranded"),
            f"{label} to read `held`",
        )
        if held := self._held_step():
            self.figures.holds.append(Hold(label, scope, moving, seconds := time.monotonic() - asked))
            period = self.judge.standstill(Rule.HELD, label, self.watch.now())
            self.say(f"  {label.capitalize()}, on the {scope}: `held` after {seconds:.1f} s")
            self._linger(self.settings.watch)
            period.end = self.watch.now()
        elif stranded := self._findings("machine-stranded"):
            self.figures.stranded_machines += 1
            self.say(f"  {label.capitalize()} does not count. {stranded[0]}")
            held = self._turn()
        if held and scope == "step":
            self._decide(held, "release")
        # A hold on a step becomes one on the cluster if it outlives the plan.
        for wide in self.upgate.api.get("holds/?active=true&scope=cluster")["results"]:
            self.upgate.api.post(f"holds/{wide['id']}/release/")
        self._until(lambda: not self._findings("machine-stranded"), "the stranded Machine to be freed", Rule.RESUMES)

    def _cancel(self):
        self.upgate.api.post(f"upgrades/{self.upgrade['id']}/cancel/", {"reason": "The live suite cancels once"})
        self._until(lambda: self.upgrade["settled"], "the cancel to settle", Rule.CANCEL)
        self._until(lambda: not any(self.platform.in_flight(self.watch.now())), "started work to end", Rule.CANCEL)
        now = self.watch.now()
        self._cancelled = self.judge.standstill(Rule.CANCEL, "the cancel", now)
        self._end_permits(list(self._permits), now)
        self.figures.cancels += 1
        self.say("  Cancelled, and the cluster is at rest")
        self._linger(self.settings.watch)

    def _block_drain(self, step, nodes):
        """Start the step against a budget that allows no eviction. Hold it while it is stuck, and lift the budget."""

        def gate_objects():
            gates = [gate for gate in self._step(step)["gates"] if gate["name"] == "drains"]
            return self._state(step) == "blocked" and any(BUDGET in gate["message"] for gate in gates)

        def reported():
            return any(BUDGET in message for message in self._findings("drain-blocked"))

        def stay_stuck():
            shown = set()
            self._linger(2 * self.settings.watch, lambda: shown.add(self._state(step)))
            faults = [f"The step read `{state}` while a node could not drain." for state in shown & {"held", "done"}]
            faults += [f"The Pod on {node} was removed against its budget." for node in blocker.evicted()]
            self.judge.note(Rule.DRAIN, step["title"], faults)
            blocker.lift()
            self.figures.blocked_drains += 1

        with Blocker(self.platform.workload, nodes, self.settings) as blocker:
            self._until(gate_objects, "the gate `drains` to block, and name the budget", Rule.DRAIN)
            self.upgate.waive(step, "drains", "The live suite blocks a drain on purpose")
            self._approve(step)
            cordoned = self._until(blocker.cordoned, "a drain to begin", Rule.RESUMES)
            self._until(reported, "the finding `drain-blocked` to name the budget", Rule.DRAIN)
            self.say(f"  The drain of {', '.join(cordoned)} is blocked, and Upgate names the budget")
            self._hold(step, meanwhile=stay_stuck)

    def _look(self):
        """Read the upgrade, and judge each step that reads `done` for the first time."""
        if not self.upgrade:
            return
        self.upgrade = self.upgate.upgrade(self.upgrade)
        for step in self._steps():
            if step["state"] == "failed":
                raise Stuck(f"{step['title']} failed: {step['reason']}")
            if step["state"] == "done" and step["id"] not in self._judged_done:
                now = self.watch.now()
                self._judged_done.add(step["id"])
                self.judge.done(step, now)
                self._end_permits([step["id"], self.platform.pool_of(step)], now)
                self.figures.steps_done += 1
        if self.owner:
            self.owner(self.upgrade)

    def _end_permits(self, keys, now):
        for key in self._permits.keys() & keys:
            self._permits.pop(key).end = now

    def _until(self, condition, what, rule=None):
        """Poll until the condition holds. If patience runs out first, that is a breach of `rule`."""
        deadline = time.monotonic() + self.settings.patience
        while True:
            self._look()
            if value := condition():
                return value
            if time.monotonic() > deadline:
                message = f"Waited {self.settings.patience:g} s for {what}. {self._whereabouts()}"
                self.judge.note(rule, "a wait", [message] if rule else [])
                raise Stuck(message)
            time.sleep(LOOK_SECONDS)

    def _linger(self, seconds, each_look=lambda: None):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, LOOK_SECONDS))
            self._look()
            each_look()

    def _whereabouts(self):
        if not (step := self._turn()):
            return "No step is open."
        gates = [f" Gate {each['name']}: {each['message']}" for each in step["gates"] if each["result"] != "pass"]
        return f"{step['title']} reads `{step['state']}`, waiting for: {step['waiting_for']}{''.join(gates)}"

    def _shown(self):
        return self.upgate.api.get(f"clusters/{self.cluster['id']}/")

    def _findings(self, id_):
        return [each["message"] for each in self._shown()["snapshot"]["findings"] if each["id"] == id_]

    def _steps(self):
        return self.upgrade["steps"] if self.upgrade else []

    def _step(self, step):
        return next(each for each in self._steps() if each["id"] == step["id"])

    def _state(self, step):
        return self._step(step)["state"]

    def _turn(self):
        return next((each for each in self._steps() if each["state"] not in ENDED), None)

    def _held_step(self):
        return next((each for each in self._steps() if each["state"] == "held"), None)
