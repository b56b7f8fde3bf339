"""Random approvals, holds, windows and restarts never start a step without authority.

The model keeps its own account of who has signed and what stands in the way, and judges by the simulated cluster.
"""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from dashboard import clients, clock
from dashboard.actions import operations
from dashboard.actions.steering import steer
from dashboard.models import Cluster, Hold, Rollout
from tests.support.fleet import window
from tests.support.openshift import paused, requested
from upgate.kube import writes
from upgate.kube.errors import ClusterError
from upgate.lifecycle import Purpose
from workers.look import look
from workers.write import drive

SCOPES = st.sampled_from(["step", "cluster", "wave", "rollout", "fleet"])


@pytest.mark.slow
def test_no_step_starts_without_authority(fleet, product, travel):
    people = {name: product.api_as(name, "operator") for name in ("ann", "bob")}
    fleet.policy(approval={"second_person": True}, windows=[window(-3, 9)], automatic_hold={"enabled": False})
    seen = {"starts": 0, "withheld": 0, "runs": 0}

    class Night(RuleBasedStateMachine):
        @initialize(signers=st.sampled_from([["ann", "bob"], ["ann", "ann"]]))
        def plan(self, signers):
            seen["runs"] += 1
            name = f"c{seen['runs']}"
            self.lab = fleet.openshift(name, workers=2)
            self.rollout = fleet.create(name=name, exclude=[each for each in fleet.homes if each != name])
            self.cluster = Cluster.objects.get(name=name)
            self.steps = [each["id"] for each in product.upgrade({"id": fleet.members[name]["upgrade"]})["steps"]]
            self.signers, self.holds, self.open, self.stalled = {step: set() for step in self.steps}, {}, True, []
            for signer in signers:
                self.approve(signer, whole_wave=True)

        def teardown(self):
            if not self.open:
                travel(hours=12)
            Hold.objects.update(released_at=clock.now())
            if Rollout.objects.filter(outcome="").exists():
                product.api.post(f"rollouts/{self.rollout['id']}/cancel/", {"reason": "Next"})

        @property
        def current(self):
            return self.steps[self.lab.history()[0] == ("4.18.11", "Completed")]

        @rule(name=st.sampled_from(sorted(people)), whole_wave=st.booleans())
        def approve(self, name, whole_wave):
            path = f"waves/{self.rollout['wave']}/" if whole_wave else f"steps/{self.current}/"
            shown = product.api.get(f"{path}review/" if whole_wave else path)
            if people[name].call("post", f"{path}approve/", {"evidence": shown["evidence"]})[0] == 200:
                for step in [each for one in shown["clusters"] for each in one["steps"]] if whole_wave else [shown]:
                    self.signers[step["id"]].add(name)

        @precondition(lambda self: len(self.holds) < 2)
        @rule(scope=SCOPES)
        def hold(self, scope):
            ids = {
                "step": self.current,
                "cluster": self.cluster.pk,
                "wave": self.rollout["wave"],
                "rollout": self.rollout["id"],
            }
            body = {"scope": scope, "reason": "Wait"} | ({scope: ids[scope]} if scope in ids else {})
            status, hold = product.api.call("post", "holds/", body)
            if status == 201:
                self.holds[hold["id"]] = hold["step"]
                self.work()  # A hold takes effect once a worker has fenced what was on its way.

        @precondition(lambda self: self.holds)
        @rule()
        def release(self):
            hold, step = next(iter(self.holds.items()))
            body = {"evidence": product.step({"id": step})["evidence"]} if step else {}
            if people["ann"].call("post", f"holds/{hold}/release/", body)[0] == 200:
                self.holds = {
                    key: each for key, each in self.holds.items() if key != hold and not (step and each == step)
                }
                self.work()

        @rule()
        def half_a_day_passes(self):
            travel(hours=12)
            self.open = not self.open
            self.work()

        @rule()
        def a_worker_stalls_after_its_claim_and_another_takes_over(self):
            steer(self.rollout["id"])
            read_at = look(self.cluster.connection)
            for owed in operations.find_work(self.cluster.pk).owed:
                client = clients.client_for(self.cluster, owed.write.target)
                basis = writes.prepare(client, owed.write)
                if (
                    owed.purpose is Purpose.START
                    and basis
                    and (claimed := operations.claim(self.cluster.pk, owed, basis, read_at))
                ):
                    self.stalled.append((client, owed.write, str(claimed.uid), basis))
                    travel(seconds=operations.LEASE.seconds + 1)

        @precondition(lambda self: self.stalled)
        @rule()
        def the_stalled_worker_wakes(self):
            before = self.moving()
            with suppress(ClusterError):
                writes.send(*self.stalled.pop())
            self.judge(before)

        @rule(ticks=st.sampled_from([1, 40]))
        def the_cluster_works(self, ticks):
            for _ in range(ticks):
                self.lab.tick()
            self.work()

        @rule()
        def work(self):
            before = self.moving()
            for _ in range(2):
                steer(self.rollout["id"])
                drive(self.cluster.pk)
            self.judge(before)
            seen["withheld"] += bool(self.holds or not self.open) and len(self.signers[self.current]) == 2

        def moving(self):
            asked = bool(requested(self.lab))
            return asked, asked and not paused(self.lab)

        def judge(self, before):
            asked, rolling = (now and not was for now, was in zip(self.moving(), before, strict=True))
            for step, started in zip(self.steps, (asked, rolling), strict=True):
                if started:
                    seen["starts"] += 1
                    assert (self.signers[step], self.holds, self.open) == (set(people), {}, True)

    limits = settings(
        max_examples=4, stateful_step_count=16, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(Night, settings=limits)
    assert seen["starts"], seen
    assert seen["withheld"], seen
