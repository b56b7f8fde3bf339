"""An SRE who approves, holds and releases the roll of one OpenShift pool, again and again."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import urllib3

from tests.support.faults.chaos import SENDER_FAULTS, WRITE_FAULTS, Chaos
from tests.support.faults.proxy import Proxy
from tests.support.faults.witness import AFTER_HELD, LOST, Mark, Witness, judge, revision_of
from upgate.lab.apiserver import RealApiServer
from upgate.lab.openshift import SimulatedOpenShift
from upgate.lab.runner import Runner
from upgate.lab.waiting import wait_until

PATIENCE = 180
"""Seconds after which a decision that has had no effect counts as lost."""


@dataclass
class Result:
    decisions: Counter
    faults: Counter
    writes: int
    held: int
    breaches: list


def run(upgate, postgres, redis, *, operations, seed, outage_every=12, stall=20, senders=True, progress=None):
    """`upgate` is a started installation. `senders` also kills and freezes workers in the middle of a write."""
    write_faults = WRITE_FAULTS + (SENDER_FAULTS if senders else ())
    chaos = Chaos(seed, upgate, postgres, redis, stall=stall, write_faults=write_faults)
    with RealApiServer() as server, Proxy(server, chaos.meddle) as proxy:
        cluster = SimulatedOpenShift(server.api, pools={"worker": 8}, config_nodes=None).install()
        witness = Witness(server, "worker")
        upgate.connect("faulty", proxy.kubeconfig)
        sre = Sre(upgate, cluster, chaos, random.Random(seed))
        with Runner(cluster, pace=0.15):
            chaos.on, next_outage = True, 1
            try:
                while (made := sre.decisions.total()) < operations:
                    if made >= next_outage:
                        next_outage += outage_every
                        chaos.strike()
                        if progress:
                            progress(made)
                    sre.act()
            finally:
                chaos.end()
            sre.finish()
        changes = witness.changes()
    trail = sre.audit()
    recorded = [entry["detail"]["id"] for entry in trail if entry["action"] == "write.landed"]
    breaches = judge(changes, sre.marks, recorded) + sre.breaches + sre.missing_from(trail)
    return Result(sre.decisions, chaos.dealt, len(changes), sum(mark.what == "held" for mark in sre.marks), breaches)


class Sre:
    def __init__(self, upgate, cluster, chaos, random):
        self.upgate, self.cluster, self.chaos, self.random = upgate, cluster, chaos, random
        self.cluster_id = upgate.cluster("faulty")["id"]
        self.decisions, self.marks, self.breaches = Counter(), [], []
        self.expected, self.reasons = Counter(), []
        self.step, self.hold, self.rolls = None, None, 0
        self.in_doubt = False

    def act(self):
        if self.hold:
            if self.random.random() < 0.6:
                self.await_held()
            self.release()
        elif self.step is None or (state := self.state()) == "done":
            self.begin_a_roll()
        elif state == "ready" and self.random.random() < 0.7:
            self.approve(self.step, "may start")
        else:
            if state in ("approved", "running") and self.random.random() < 0.4:
                self.await_start()
            time.sleep(self.random.uniform(0, 0.4))  # So that holds meet writes at every stage.
            self.set_hold()

    def finish(self):
        """With no more faults, end on a hold, under which every write in doubt must be settled."""
        if not self.hold:
            self.set_hold(["fleet"])
        self.await_held()

    def begin_a_roll(self):
        def plan():
            status, reply = self.call("post", "upgrades/", {"cluster": self.cluster_id})
            if status == 409:  # The last plan has yet to end, or this one was made and its reply was lost.
                reply = self.get(f"upgrades/?cluster={self.cluster_id}")["results"][0]
                reply = self.get(f"upgrades/{reply['id']}/")
            return reply["steps"] if self.step is None or reply["steps"][-1]["id"] > self.step["id"] else None

        prepare, self.step = self.wait(plan, "a plan")

        def prepared():
            if (state := self.state(prepare)) == "ready":
                self.approve(prepare, "may pause")
            return state == "done"

        self.wait(prepared, "the first pause")
        self.rolls += 1
        self.cluster.apply_machine_config(f"99-roll-{self.rolls}")
        self.wait(lambda: self.state() == "ready", "the pool's turn")

    def approve(self, step, allows):
        if self.decide(f"steps/{step['id']}/approve/", {"evidence": self.read(step)["evidence"]}, allows):
            self.accepted("approve", "step.approved")

    def set_hold(self, scopes=("step", "step", "cluster", "fleet")):
        scope, reason = self.random.choice(scopes), f"Hold {self.decisions.total()}"
        subject = {"step": {"step": self.step["id"]}, "cluster": {"cluster": self.cluster_id}, "fleet": {}}[scope]
        self.hold = self.decide("holds/", {"scope": scope, "reason": reason, **subject}, "may pause")
        if self.hold:
            self.accepted("hold", f"{scope}.held")
            self.reasons.append(reason)

    def release(self):
        path, scope = f"holds/{self.hold['id']}/", self.hold["scope"]

        def released():
            ended, step = self.get(path)["released_at"], self.read()
            if step["state"] == "done" and scope == "step":
                return True  # The hold ends with its plan.
            assert not ended, f"{LOST}: hold {self.hold['id']} ended, and nobody had released it"
            if reply := self.decide(f"{path}release/", {"evidence": step["evidence"]}, "may start"):
                self.accepted("release", f"{scope}.released" if reply["released_by"] == "admin" else None)
            return reply

        self.wait(released, "a release")
        self.hold = None

    def await_held(self):
        if self.wait(lambda: (state := self.state()) in ("held", "done") and state, "`held`") == "held":
            pool = self.cluster.pool("worker")
            self.marks.append(Mark(revision_of(pool), "held"))
            if not pool["spec"]["paused"] or self.cluster.in_flight():
                self.breaches.append((AFTER_HELD, f"the pool was rolling at {revision_of(pool)}"))
            self.chaos.held()

    def await_start(self):
        def started():
            return not self.cluster.pool("worker")["spec"]["paused"] or self.state() in ("ready", "blocked", "done")

        self.wait(started, "the approved write")

    def decide(self, path, body, allows):
        """The reply, if it was accepted. One decision in five is sent twice at once, as by a double click."""
        mark = Mark(revision_of(self.cluster.pool("worker")), allows)
        self.in_doubt = False
        with ThreadPoolExecutor() as threads:
            clicks = range(2 if self.random.random() < 0.2 else 1)
            replies = list(threads.map(lambda _: self.call("post", path, body), clicks))
        assert all(status in (200, 201, 409) for status, _ in replies), replies
        reply = next((reply for status, reply in replies if status != 409), None)
        if reply or self.in_doubt:
            self.marks.append(mark)
        return reply

    def accepted(self, decision, action):
        self.decisions[decision] += 1
        self.expected.update(filter(None, [action]))

    def audit(self):
        entries, path = [], "audit/?page_size=1000"
        while path:
            page = self.get(path)
            entries, path = entries + page["results"], (page["next"] or "").partition("/api/v1/")[2]
        return entries

    def missing_from(self, trail):
        actions = self.expected - Counter(entry["action"] for entry in trail)
        reasons = Counter(entry["reason"] for entry in trail if entry["action"].endswith(".held"))
        return [(LOST, each) for each in (*actions.elements(), *(one for one in self.reasons if reasons[one] != 1))]

    def state(self, step=None):
        return self.read(step)["state"]

    def read(self, step=None):
        return self.get(f"steps/{(step or self.step)['id']}/")

    def get(self, path):
        status, reply = self.call("get", path)
        assert status == 200, reply
        return reply

    def call(self, method, path, body=None):
        """Repeats it for as long as the database is away."""

        def attempt():
            try:
                answer = self.upgate.api.call(method, path, body)
            except urllib3.exceptions.ReadTimeoutError:
                answer = (503, None)
            assert answer[0] != 500, f"{method} {path} crashed"
            self.in_doubt = self.in_doubt or answer[0] == 503
            return answer[0] != 503 and answer

        return wait_until(attempt, PATIENCE, what=f"an answer to {path}", interval=0.2)

    def wait(self, condition, what):
        try:
            return wait_until(condition, PATIENCE, what=what, interval=0.15)
        except TimeoutError:
            step = self.read()
            raise AssertionError(f"{LOST}: waited for {what}. {step['state']}: {step['waiting_for']}") from None
