"""SREs who each approve, hold and release a roll of one cluster, again and again."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import cycle

import urllib3

from tests.support.alertmanager import AlertmanagerApi
from tests.support.faults import hooks, incidents, silences
from tests.support.faults.chaos import SENDER_FAULTS, WRITE_FAULTS, Chaos
from tests.support.faults.proxy import PlainProxy, Proxy
from tests.support.faults.pull_requests import GitRoll
from tests.support.faults.rolls import ROLLS
from tests.support.faults.witness import AFTER_HELD, LOST, OUTLIVED, Mark, Witness, judge
from tests.support.programs.apiserver import RealApiServer
from tests.support.webhooks import receiving
from upgate.lab.runner import Runner
from upgate.lab.waiting import wait_until

PATIENCE = 180
"""Seconds to wait for Upgate to answer, and for what it keeps in other systems to end."""


@dataclass
class Result:
    decisions: Counter
    faults: Counter
    writes: Counter
    """By the kind of their object."""
    held: int
    silences: int
    hooks: Counter
    """Runs that started, by the name of their hook."""
    retries: Counter
    requests: Counter
    """Pull requests, opened and merged."""
    incidents: Counter
    """Alerts that a pager opened, by their first event."""
    breaches: list


def run(
    upgate,
    postgres,
    redis,
    alertmanager,
    *,
    operations,
    seed,
    clusters=1,
    outage_every=20,
    stall=20,
    senders=True,
    with_hooks=False,
    with_pager=False,
    gitea=None,
    go_on=bool,
):
    """`upgate` is a started installation, and `alertmanager` a URL.

    `senders` also kills and freezes workers in the middle of a write. `with_hooks` needs their secret in
    the installation's environment. With a started `gitea`, the first cluster of every four is upgraded through Git.

    `go_on` is told the number of operations at each outage, and can cut the run short.
    """
    write_faults = WRITE_FAULTS + (SENDER_FAULTS if senders else ())
    chaos = Chaos(seed, upgate, postgres, redis, stall=stall, write_faults=write_faults)
    with ExitStack() as stack:
        proxy = stack.enter_context(PlainProxy(alertmanager, partial(chaos.meddle, target="silence ")))
        policy = {"alertmanager": {"url": proxy.url}, "silences": silences.ENTRIES, "git": {"merge": True}}
        webhooks = hooks.Webhooks(chaos) if with_hooks else None
        if webhooks:
            receiver = stack.enter_context(receiving())
            policy["hooks"] = hooks.policy(stack.enter_context(PlainProxy(receiver.url, webhooks.meddle)).url)
        upgate.api.post("policies/", {"name": f"silences-{seed}", "text": json.dumps(policy)})
        pager = stack.enter_context(receiving())
        relay = stack.enter_context(PlainProxy(pager.url, partial(chaos.meddle, target="pager ")))
        if with_pager:
            upgate.api.post("destinations/", incidents.destination(f"pager-{seed}", relay.url))
        alerts = AlertmanagerApi(alertmanager)
        kinds = list(ROLLS)
        if gitea:
            forge = stack.enter_context(PlainProxy(gitea.url, partial(chaos.meddle, target="forge ")))
            kinds.insert(0, partial(GitRoll, gitea=gitea, forge_url=forge.url))
        rolls = zip(range(clusters), cycle(kinds))
        sres = [Sre(upgate, chaos, alerts, webhooks, f"faulty-{seed}-{number}", roll, stack) for number, roll in rolls]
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
            made = sum(each.decisions.total() for each in sres)
            work(sres[0], made + max(3, made // 25), ["fleet"])
        finally:
            chaos.end()
        for sre in sres:
            sre.await_end_of_silences()
        changes = [{witness: witness.changes() for witness in sre.witnesses} for sre in sres]
        runs = [sre.runs for sre in sres if sre.runs]
        started = sum((each.started() for each in runs), Counter())
        of_hooks = [breach for each in runs for breach in each.verdict()]
        breaches = [breach for sre, seen in zip(sres, changes, strict=True) for breach in sre.verdict(seen)]
        requests = [each for sre in sres if sre.roll.requests for each in sre.roll.requests.opened()]
        paged = final_events(pager, sres)
        turns = sum((sre.decisions_by_step for sre in sres), Counter())
    return Result(
        decisions=sum((sre.decisions for sre in sres), Counter()),
        faults=chaos.dealt,
        writes=Counter(witness.subject.kind.name for seen in changes for witness in seen for _ in seen[witness]),
        held=sum(mark.what == "held" for sre in sres for mark in sre.witnesses[0].marks),
        silences=len(alerts.silences()),
        hooks=started,
        retries=sum((each.retries for each in runs), Counter()),
        requests=Counter(opened=len(requests), merged=sum(each["merged"] for each in requests)),
        incidents=Counter(each["class"] for each in incidents.opened(paged).values()),
        breaches=breaches + of_hooks + incidents.paged_twice(paged, turns) + incidents.left_open(paged),
    )


def final_events(pager, sres):
    """Cancel the plans, which leaves no problem. Return all that the pager has got, once it holds no open alert."""
    for sre in sres:
        sre.cancel_plan()
    with suppress(TimeoutError):
        wait_until(lambda: not incidents.left_open(incidents.received(pager)), PATIENCE, interval=0.5)
    return incidents.received(pager)


class Sre:
    """An operator who approves, holds and releases on one cluster of their own, on a real API server."""

    def __init__(self, upgate, chaos, alertmanager, webhooks, name, roll, stack):
        self.alertmanager, self.at_rest_by = alertmanager, datetime.now(UTC)
        self.upgate, self.chaos, self.name, self.random = upgate, chaos, name, random.Random(name)
        self.server = server = stack.enter_context(RealApiServer())
        self.roll = roll(server.api, name)
        self.witnesses = [stack.enter_context(Witness(server, subject)) for subject in self.roll.subjects]
        connection = name if roll is ROLLS[0] else f"{name}-management"
        upgate.connect(connection, stack.enter_context(Proxy(server, chaos.meddle)).kubeconfig)
        self.runs = webhooks and hooks.Runs(server.api, name, webhooks)
        if self.runs:
            server.start_controllers("job")
        stack.enter_context(Runner(*filter(None, [*self.roll.controllers, self.runs]), pace=0.25))
        self.cluster_id = upgate.cluster(name)["id"]
        self.roll.register(upgate, self.cluster_id)
        self.hold_judges = list(filter(None, [self.runs, self.roll.requests]))
        self.decisions, self.decisions_by_step, self.breaches = Counter(), Counter(), []
        self.expected, self.reasons, self.approved = Counter(), [], set()
        self.steps, self.step, self.hold, self.rolls = [], None, None, 0
        self.in_doubt, self.refusal = False, ""

    def act(self, scopes):
        if self.hold:
            if self.random.random() < 0.3:
                self.await_held()
            self.release()
        elif self.step is None or (state := self.state()) == "done":
            self.go_to_the_next_step()
        elif state == "blocked" and self.runs and self.retry_hooks():
            self.decisions["retry"] += 1
        elif state in self.roll.retried_from:
            self.retry()
        elif state == "ready" and self.random.random() < 0.7:
            self.approve(self.step)
        else:
            if state in ("approved", "running") and self.random.random() < 0.35:
                self.await_start()
            time.sleep(self.random.uniform(0, 0.4))  # So that holds meet writes at every stage.
            self.set_hold(scopes)

    def park(self):
        """End on a hold, under which every unconfirmed write must be resolved."""
        if not self.hold:
            self.set_hold(["cluster"])
        if self.step:
            self.await_held()

    def cancel_plan(self):
        for plan in self.get(f"upgrades/?cluster={self.cluster_id}")["results"][:1]:
            self.call("post", f"upgrades/{plan['id']}/cancel/", {"reason": "The run is over."})

    def verdict(self, changes):
        trail = [
            entry
            for entry in self.audit()
            if entry["cluster"] == self.cluster_id or entry["action"].startswith("fleet.")
        ]
        landed = [entry for entry in trail if entry["action"] == "write.landed"]
        breaches = self.breaches + self.missing_from(trail)
        for witness, seen in changes.items():
            entries = (entry for entry in landed if witness.subject.is_target_of(entry["detail"]["write"]))
            recorded = ["" if "controller recreated" in each["summary"] else each["detail"]["id"] for each in entries]
            breaches += judge(seen, witness.marks, recorded)
        return breaches + (self.roll.requests.verdict(trail) if self.roll.requests else [])

    def retry(self):
        self.decisions_by_step[self.step["id"]] += 1
        if self.runs:
            self.runs.retrying_the_step()
        if self.decide(f"steps/{self.step['id']}/retry/", None, []):
            self.decisions["retry"] += 1

    def retry_hooks(self):
        """Retry the step's failed hooks, and say whether it has any."""
        failed = [each["name"] for each in self.read()["hooks"] if each["state"] in ("failed", "unknown")]
        for name in failed:
            self.runs.retrying(name)
            self.decisions_by_step[self.step["id"]] += 1
            self.call("post", f"steps/{self.step['id']}/retry-hook/", {"hook": name})
        return bool(failed)

    def go_to_the_next_step(self):
        if self.runs:
            self.runs.end_step(done=True)
        if not self.steps:
            self.begin_a_roll()
        self.step = self.steps.pop(0)
        self.wait(lambda: self.state() in ("ready", "done"), "the step's turn")

    def begin_a_roll(self):
        def plan():
            status, reply = self.call("post", "upgrades/", {"cluster": self.cluster_id} | self.roll.plan())
            if status == 409:  # The last plan has yet to end, or this one was made and its reply was lost.
                reply = self.get(f"upgrades/?cluster={self.cluster_id}")["results"][0]
                reply = self.get(f"upgrades/{reply['id']}/")
            return reply["steps"] if self.step is None or reply["steps"][-1]["id"] > self.step["id"] else None

        def prepared():
            if (state := self.state(self.steps[0])) == "ready":
                self.approve(self.steps[0])
            return state == "done"

        def snapshot():
            return self.get(f"clusters/{self.cluster_id}/")["snapshot"]

        def edit_is_stuck():
            return any(each["id"] == "kubelet-mirror-stuck" for each in snapshot()["findings"])

        self.rolls += 1
        if self.roll.changes_before_the_plan:
            self.decisions_by_step[self.name] += self.rolls > 1  # Each stuck edit is a new problem, with no step.
            self.roll.change(self.rolls)
            self.wait(edit_is_stuck, "the stuck mirror")
        self.steps = self.wait(plan, "a plan")
        if not self.roll.changes_before_the_plan:
            self.wait(prepared, "the first pause")
            self.steps.pop(0)
            self.roll.change(self.rolls)
            self.wait(lambda: self.roll.shows_the_change(snapshot()), "the change to be seen")

    def approve(self, step):
        seen = self.read(step)
        self.decisions_by_step[step["id"]] += step["id"] in self.approved
        self.approved.add(step["id"])
        if self.runs and seen["hooks"]:
            self.runs.approving()
        if self.roll.requests:
            self.roll.requests.approving(seen)
        if self.decide(f"steps/{step['id']}/approve/", {"evidence": seen["evidence"]}, self.allowed_by(seen)):
            self.accepted("approve", "step.approved")

    def allowed_by(self, step):
        """What approving or releasing a step allows on each object: the writes that it shows."""
        return [
            (witness, "may pause" if write["key"].startswith("pause") else "may start")
            for write in step["writes"]
            for witness in self.witnesses
            if witness.subject.is_target_of(write)
        ]

    def set_hold(self, scopes):
        scope, reason = self.random.choice(scopes), f"{self.name}, hold {self.decisions.total()}"
        subject = {} if scope == "fleet" else {scope: self.step["id"] if scope == "step" else self.cluster_id}
        pauses = [(witness, "may pause") for witness in self.witnesses]
        self.hold = self.decide("holds/", {"scope": scope, "reason": reason, **subject}, pauses)
        if self.hold:
            self.accepted("hold", f"{scope}.held")
            self.reasons.append(reason)

    def release(self):
        path = f"holds/{self.hold['id']}/"

        def released():
            hold, step = self.get(path), self.read()  # A hold whose plan has ended is now on the cluster.
            assert not hold["released_at"], f"{LOST}: hold {hold['id']} ended, and nobody had released it"
            if reply := self.decide(f"{path}release/", {"evidence": step["evidence"]}, self.allowed_by(step)):
                self.accepted("release", f"{reply['scope']}.released")
            return reply

        for each in self.hold_judges:
            each.releasing()
        self.decisions_by_step.update(each["id"] for each in [self.step, *self.steps[:1]])
        self.wait(released, "a release")
        self.hold = None

    def await_held(self):
        def at_rest():
            step = self.read()
            halted = "cannot confirm its pause" in step["waiting_for"]  # HyperShift gives up at a stuck mirror.
            return (halted or step["state"] in ("held", "done", *self.roll.retried_from)) and step["state"]

        state = self.wait(at_rest, "`held`")
        self.at_rest_by = datetime.now(UTC)
        self.breaches += silences.outliving(self.silences(), self.at_rest_by)
        for each in self.hold_judges if state == "held" else ():
            each.held()
        if state == "held" and not self.read()["converged_at"]:  # One that has converged is left unpaused.
            revision = int(self.server.api.revision())
            for witness in self.witnesses:
                witness.marks.append(Mark(revision, "held"))
            if self.roll.is_moving():
                self.breaches.append((AFTER_HELD, f"{self.name} was rolling at {revision}"))
            self.chaos.held()

    def silences(self, state=None):
        return silences.of_cluster(self.alertmanager.silences(state), self.name)

    def await_end_of_silences(self):
        """Once the faults are over, a held step's silences must end without waiting for their ten minutes."""
        self.breaches += silences.outliving(self.silences(), self.at_rest_by)
        with suppress(TimeoutError):
            wait_until(lambda: not self.silences("active"), PATIENCE, interval=0.5)
        self.breaches += [(OUTLIVED, each["id"]) for each in self.silences("active")]

    def await_start(self):
        def started():
            step = self.read()
            rests = step["state"] in ("ready", "blocked", "done", *self.roll.retried_from)
            return rests or all(write["applied"] for write in step["writes"])

        self.wait(started, "the approved write")

    def decide(self, path, body, allows):
        """Send a decision, and return the reply if it was accepted. One in five is sent twice, as by a double click."""
        revision = int(self.server.api.revision())
        self.in_doubt = False
        with ThreadPoolExecutor() as threads:
            clicks = range(2 if self.random.random() < 0.2 else 1)
            replies = list(threads.map(lambda _: self.call("post", path, body), clicks))
        assert all(status in (200, 201, 409) for status, _ in replies), replies
        reply = next((reply for status, reply in replies if status != 409), None)
        self.refusal = "" if reply else replies[0][1]
        for witness, what in allows if reply or self.in_doubt else ():
            witness.marks.append(Mark(revision, what))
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
        own = (entry for entry in trail if entry["action"].endswith(".held") and entry["actor"] == "admin")
        reasons = Counter(entry["reason"] for entry in own)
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
        """Make a request, repeating it for as long as the database is away."""

        def attempt():
            try:
                answer = self.upgate.api.call(method, path, body)
            except (urllib3.exceptions.ReadTimeoutError, urllib3.exceptions.ProtocolError):
                # uvicorn closes a socket that has been idle for 5 s, which a request can cross.
                assert self.upgate.processes["web"].poll() is None, self.upgate.log("web")
                answer = (503, None)
            assert answer[0] != 500, f"{method} {path} crashed"
            self.in_doubt = self.in_doubt or answer[0] == 503
            return answer[0] != 503 and answer

        return wait_until(attempt, PATIENCE, what=f"an answer to {path}", interval=0.2)

    def wait(self, condition, what):
        try:
            return wait_until(condition, self.roll.patience, what=what, interval=0.5)
        except TimeoutError:
            step = self.read()
            seen = f"{step['state']}: {step['waiting_for']} {self.refusal}"
            raise AssertionError(f"{LOST}: waited for {what}. {seen}") from None
