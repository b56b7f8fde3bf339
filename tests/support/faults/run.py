"""SREs who each approve, hold and release the roll of one OpenShift pool, again and again."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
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


def run(upgate, postgres, redis, *, operations, seed, clusters=1, outage_every=20, stall=20, senders=True, go_on=bool):
    """`upgate` is a started installation. `senders` also kills and freezes workers in the middle of a write.

    `go_on` is told the number of operations at each outage, and can cut the run short.
    """
    write_faults = WRITE_FAULTS + (SENDER_FAULTS if senders else ())
    chaos = Chaos(seed, upgate, postgres, redis, stall=stall, write_faults=write_faults)
    with ExitStack() as stack:
        sres = [Sre(upgate, chaos, f"faulty-{seed}-{number}", stack) for number in range(clusters)]
        outages, lock, enough = list(range(1, operations, outage_every)), threading.Lock(), threading.Event()

        def work(sre, until, scopes):
            try:
                while not enough.is_set() and (made := sum(each.decisions.total() for each in sres)) < until:
                    with lock:
                        if outages and made >= outages[0]:
                            outages.pop(0)
                            chaos.strike()
                            if not go_on(made):
                                enough.set()
                    sre.act(scopes)
                sre.park()
            except BaseException:
                enough.set()
                raise

        chaos.on = True
        try:
            # A hold on the fleet would pause and resume every cluster, so those come last, with the others held.
            with ThreadPoolExecutor(clusters) as threads:
                list(threads.map(lambda sre: work(sre, operations, ["step", "step", "cluster"]), sres))
            enough.clear()
            outages.clear()
            work(sres[0], sum(each.decisions.total() for each in sres) + max(3, operations // 25), ["fleet"])
        finally:
            chaos.end()
        changes = [sre.witness.changes() for sre in sres]
    return Result(
        decisions=sum((sre.decisions for sre in sres), Counter()),
        faults=chaos.dealt,
        writes=sum(map(len, changes)),
        held=sum(mark.what == "held" for sre in sres for mark in sre.marks),
        breaches=[breach for sre, seen in zip(sres, changes, strict=True) for breach in sre.verdict(seen)],
    )


class Sre:
    """With a cluster of their own, on a real API server."""

    def __init__(self, upgate, chaos, name, stack):
        self.upgate, self.chaos, self.name, self.random = upgate, chaos, name, random.Random(name)
        server = stack.enter_context(RealApiServer())
        self.cluster = SimulatedOpenShift(server.api, pools={"worker": 8}, config_nodes=None).install()
        self.witness = stack.enter_context(Witness(server, "worker"))
        upgate.connect(name, stack.enter_context(Proxy(server, chaos.meddle)).kubeconfig)
        stack.enter_context(Runner(self.cluster, pace=0.25))
        self.cluster_id = upgate.cluster(name)["id"]
        self.decisions, self.marks, self.breaches = Counter(), [], []
        self.expected, self.reasons = Counter(), []
        self.step, self.hold, self.rolls = None, None, 0
        self.in_doubt = False

    def act(self, scopes):
        if self.hold:
            if self.random.random() < 0.3:
                self.await_held()
            self.release()
        elif self.step is None or (state := self.state()) == "done":
            self.begin_a_roll()
        elif state == "ready" and self.random.random() < 0.7:
            self.approve(self.step, "may start")
        else:
            if state in ("approved", "running") and self.random.random() < 0.35:
                self.await_start()
            time.sleep(self.random.uniform(0, 0.4))  # So that holds meet writes at every stage.
            self.set_hold(scopes)

    def park(self):
        """End on a hold, under which every write in doubt must be settled."""
        if not self.hold:
            self.set_hold(["cluster"])
        if self.step:
            self.await_held()

    def verdict(self, changes):
        trail = [
            entry
            for entry in self.audit()
            if entry["cluster"] == self.cluster_id or entry["action"].startswith("fleet.")
        ]
        recorded = [entry["detail"]["id"] for entry in trail if entry["action"] == "write.landed"]
        return judge(changes, self.marks, recorded) + self.breaches + self.missing_from(trail)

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

    def set_hold(self, scopes):
        scope, reason = self.random.choice(scopes), f"{self.name}, hold {self.decisions.total()}"
        subject = {} if scope == "fleet" else {scope: self.step["id"] if scope == "step" else self.cluster_id}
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
            return wait_until(condition, PATIENCE, what=what, interval=0.5)
        except TimeoutError:
            step = self.read()
            raise AssertionError(f"{LOST}: waited for {what}. {step['state']}: {step['waiting_for']}") from None
