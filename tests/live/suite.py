"""Setting a run up and taking it down."""

import time
from contextlib import ExitStack

from urllib3.exceptions import HTTPError

from tests.live.access import Refusal
from tests.live.clusterapi import ClusterApi
from tests.live.judge import Rule
from tests.live.openshift import OpenShift
from tests.live.run import Run, Stuck
from tests.live.summary import Summary
from tests.live.watch import Watch
from tests.support.gitops import GitOps
from tests.support.programs.gitea import Gitea
from tests.support.served import Served
from upgate.lab.api import ApiError
from upgate.lab.waiting import wait_until

PLATFORMS = [OpenShift, ClusterApi]
"""The first that is found is used. OpenShift comes before Cluster API, whose kinds it can serve too."""


def find_platform(access, settings):
    """Return the cluster to upgrade, or refuse. Nothing is written."""
    access.require_throwaway()
    groups = {group["name"] for group in access.api.request("GET", "/apis")["groups"]}
    for platform in PLATFORMS:
        if platform.found_in(groups):
            return platform(access, settings)
    known = ", ".join(platform.name for platform in PLATFORMS)
    raise Refusal(f"The cluster at {access.url} is of no platform that the suite knows: {known}.")


def run_suite(platform, folder, say):
    """Upgrade the cluster through an `upgate serve` that keeps its data in `folder`, and return the summary."""
    began = time.monotonic()
    with ExitStack() as stack:
        watch = stack.enter_context(Watch(platform))
        start = watch.now()
        if busy := [*platform.in_flight(start), *platform.pauses(start)]:
            raise Refusal("\n  ".join(["The cluster must be at rest and not paused. Wait, or lift the pauses:", *busy]))
        if not platform.next_plan(start):
            raise Refusal(f"There is nothing to upgrade: {platform.describe(start)}. Give a newer version with --to.")
        say(f"{platform.describe(start)}. Seed {platform.settings.seed}.")

        git = None
        if platform.settings.mode == "git":
            versions = platform.declared_versions(start)  # First, since a platform with no Git mode refuses here.
            git = GitOps(stack.enter_context(Gitea()), versions, platform.declare)
        upgate = Served(folder)
        accounts = [platform.access.account(upgate, "--role", "upgrader", "--platform", platform.name)]
        if platform.workload is not platform.access:
            accounts.append(platform.workload.account(upgate, "--role", "observer"))
        relays = [stack.enter_context(account) for account in accounts]
        stack.enter_context(upgate).add_admin()
        cluster = _register(upgate, platform, *relays)
        owner = platform.act_as_owner if platform.settings.mode == "gate" else None
        if git:
            git.register(upgate, cluster["id"], platform.edit_of, name="live")
            owner = git.act_as_owner
        run = Run(upgate, cluster, platform, watch, say, owner)

        stopped_by = ""
        try:
            run.perform()
        except (Stuck, TimeoutError, ApiError, HTTPError) as error:
            stopped_by = str(error)
        except KeyboardInterrupt:
            stopped_by = "The run was interrupted."
        watch.catch_up()
        run.judge.note(Rule.RBAC, "the run", [request for relay in relays for request in relay.forbidden()])
        return Summary(
            settings=platform.settings,
            before=platform.describe(start),
            after=platform.describe(watch.now()),
            seconds=time.monotonic() - began,
            figures=run.figures,
            breaches=run.judge.breaches(watch.moves),
            moves=len(watch.moves),
            requests=sum(relay.count() for relay in relays),
            patches=sum(relay.count("PATCH") for relay in relays),
            stopped_by=stopped_by,
        )


def _register(upgate, platform, relay, guest_relay=None):
    """Give Upgate its connections, and return its entry for the cluster."""
    upgate.api.post("connections/", {"name": "live", "kubeconfig": relay.kubeconfig})
    cluster = wait_until(
        lambda: next(filter(platform.is_mine, upgate.clusters()), None),
        platform.settings.patience,
        what="Upgate to find the cluster",
        interval=0.5,
    )
    if guest_relay:
        guest = upgate.api.post("connections/", {"name": "workload", "kubeconfig": guest_relay.kubeconfig})
        upgate.api.patch(f"clusters/{cluster['id']}/", {"guest_connection": guest["id"]})
    return cluster
