"""Hooks around each roll, judged by what the API server and the webhook's receiver saw start."""

import json
from collections import Counter

from tests.support.faults.witness import AFTER_HELD, LOST, TWICE, UNAPPROVED
from tests.support.hooks import job, webhook
from upgate.lab.jobs import NAMESPACE, SimulatedJobs, end_pod
from upgate.lab.kinds import JOB, POD
from upgate.lab.objects import labels_of

BEFORE, AFTER = "backup", "smoke-test"
STEPS = ("control_plane", "pool", "repair")


def policy(url):
    return {
        BEFORE: job(BEFORE, "before", *STEPS, management_cluster=True),
        AFTER: webhook(url, "after", *STEPS, timeout_seconds=10),
    }


class Webhooks:
    """Notes each whole request as it leaves Upgate, before any fault is dealt to it."""

    def __init__(self, chaos):
        self.chaos, self.sent = chaos, []

    def meddle(self, exchange):
        if exchange.body:  # A sender that was fenced has sent only its headers.
            self.sent.append(json.loads(exchange.body))
            self.chaos.meddle(exchange, "hook ")


class Runs:
    """The hooks that have started on one cluster, whose steps come one after another. It is also its kubelet."""

    def __init__(self, api, cluster, webhooks):
        self.api, self.cluster, self.webhooks = api, cluster, webhooks
        SimulatedJobs(api).add_template(BEFORE)
        self.breaches, self.retries = [], Counter()
        self._earlier, self._allowed, self._when_held = Counter(), Counter(), None

    def tick(self):
        for pod in self.api.list(POD, NAMESPACE, fields="status.phase=Pending"):
            end_pod(self.api, pod, 0)

    def started(self):
        resumed = [each for each in self.api.list(JOB, NAMESPACE) if not each["spec"]["suspend"]]
        return Counter({BEFORE: len(resumed), AFTER: len(self._webhook_ids())})

    def approving(self):
        """The first approval of a step allows one run of each hook. Until then there may be none."""
        if not self._allowed:
            self.breaches += excess(self.started() - self._earlier, self._allowed, UNAPPROVED)
            self._allowed = Counter([BEFORE, AFTER])

    def retrying(self, hook):
        self._allowed[hook] += 1
        self.retries[hook] += 1

    def retrying_the_step(self):
        self._allowed.update([BEFORE, AFTER])

    def held(self):
        self._when_held = self.started() if self._when_held is None else self._when_held

    def releasing(self):
        if self._when_held is not None:
            self.breaches += excess(self.started(), self._when_held, AFTER_HELD)
        self._when_held = None

    def end_step(self, *, done):
        started = self.started()
        self.breaches += excess(started - self._earlier, self._allowed, TWICE)
        self.breaches += excess(Counter([AFTER] if done and self._allowed else []), started - self._earlier, LOST)
        self._earlier, self._allowed = started, Counter()

    def verdict(self):
        self.releasing()
        self.end_step(done=False)
        pods = (labels_of(each)["job-name"] for each in self.api.list(POD, NAMESPACE))
        runs = Counter([*pods, *self._webhook_ids()])
        return self.breaches + excess(runs, Counter(set(runs)), TWICE)

    def _webhook_ids(self):
        return [each["id"] for each in list(self.webhooks.sent) if each["cluster"] == self.cluster]


def excess(found, allowed, rule):
    """A breach for each run beyond what was allowed."""
    return [(rule, f"hook {name}") for name in (found - allowed).elements()]
