"""Tiny simulated clusters of each platform, and what happens to them behind Upgate's back."""

from contextlib import suppress
from dataclasses import replace

from tests.promises import truth
from upgate.lab.api import ApiError
from upgate.lab.clusterapi import Blueprint, Fault, SimulatedClusterApi, Workers
from upgate.lab.clusterapi.dialect import TEMPLATE
from upgate.lab.credentials import Certificate
from upgate.lab.hypershift import PoolSpec, SimulatedHyperShift, kubelet_config
from upgate.lab.kinds import NAMESPACE, NODE
from upgate.lab.nodes import build_node, set_ready
from upgate.lab.objects import digest, name_of
from upgate.lab.openshift import SimulatedOpenShift, UpdateGraph
from upgate.lab.openshift.faults import DegradedOperator
from upgate.lab.openshift.names import CLUSTER_VERSION
from upgate.lab.openshift.releases import Release
from upgate.lab.standin import StandInCluster

OPENSHIFT = [f"4.{minor}.{patch}" for minor in (18, 19, 20) for patch in (10, 11, 12, 13)]
KUBERNETES = [f"v1.{minor}.{patch}" for minor in (33, 34, 35) for patch in (1, 2, 3, 4)]
LULL = 4
"""How many ticks a controller can wait before it acts."""


class Site:
    """One cluster. Each method that `changes` names takes a `Random`, and changes the cluster from outside."""

    key, modes, changes = "", (None,), ()

    def __init__(self, clocks, rng):
        self.clock, self.truth = clocks.on_clusters, self.truth_type(self)
        self.incarnation = 0
        self.choose(rng)
        self.build()
        self.known = self.server
        """The API server that Upgate was told is this cluster."""

    def __repr__(self):
        return self.platform

    def choose(self, rng):
        """Choose the cluster's shape."""

    def build(self):
        self.server = StandInCluster(self.platform, "", Certificate("", ""))
        self.incarnation += 1
        self.quiet_ticks, self._revision = 0, None
        self.install()

    @property
    def identity(self):
        return self.server.api.get(NAMESPACE, "kube-system")["metadata"]["uid"]

    @property
    def is_idle(self):
        return self.quiet_ticks > LULL and self._revision == self.revision()

    def revision(self):
        return self.server.api.revision()

    def tick(self):
        self.lab.tick()
        before, self._revision = self._revision, self.revision()
        self.quiet_ticks = self.quiet_ticks + 1 if before == self._revision else 0

    def is_behind(self, version):
        return truth.number(self.asked_version()) < truth.number(version)

    def next_version(self, rng, after=None):
        """Return the next patch, or now and then the next minor."""
        newest = truth.number(after or self.asked_version())
        newer = [each for each in self.versions if truth.number(each) > newest] or self.versions[-1:]
        minors = [each for each in newer if truth.number(each)[1] > newest[1]]
        return (minors if minors and rng.random() < 0.15 else newer)[0]


class OpenShift(Site):
    platform, versions, truth_type = "openshift", OPENSHIFT, truth.OpenShift
    modes = (None, None, None, "gate")
    changes = ("unpause", "unpause", "pause", "new_config", "new_config", "new_version", "new_offer", "new_offer")

    def choose(self, rng):
        self.pools = rng.choice([{"worker": 3}, {"worker": 4}, {"worker": 3, "infra": 2}])

    def install(self):
        graph = UpdateGraph(self.versions)
        self.lab = SimulatedOpenShift(
            self.server.api, masters=1, pools=self.pools, graph=graph, config_nodes=None, clock=self.clock
        ).install()

    def asked_version(self):
        version = self.lab.cluster_version()
        return (version["spec"].get("desiredUpdate") or version["status"]["desired"])["version"]

    def unpause(self, rng):
        self.lab.pause(rng.choice(list(self.pools)), False)

    def pause(self, rng):
        self.lab.pause(rng.choice(list(self.pools)))

    def new_config(self, rng):
        self.lab.apply_machine_config(f"99-change-{rng.randrange(1000)}")

    def new_version(self, rng):
        self.declare(self.next_version(rng))

    def declare(self, version):
        self.lab.request_update(version)

    def new_offer(self, rng):
        """Offer other images under the same versions, until the operator next asks the update service."""
        version = self.lab.cluster_version()
        for offer in version["status"]["availableUpdates"] or ():
            offer["image"] = f"{offer['image'].partition('@')[0]}@sha256:{digest(rng.random())}"
        self.server.api.set_status(self.server.api.get(CLUSTER_VERSION, "version"), version["status"])

    def sicken(self, rng):
        self.lab.inject(DegradedOperator("etcd"))

    def recover(self, rng):
        self.lab.clear()


class ClusterApi(Site):
    platform, versions, truth_type = "clusterapi", KUBERNETES, truth.ClusterApi
    key = "default/prod"
    changes = ("unpause", "unpause", "pause", "new_version", "new_config", "recreate", "recreate")

    def choose(self, rng):
        shape = rng.choice([{}, {}, {"topology": True}, {"flux": True}])
        sizes = {"control_plane": rng.choice([1, 1, 3]), "workers": [Workers(replicas=3)]}
        self.blueprint = Blueprint(version=self.versions[0], **sizes, **shape)
        self.api_version = rng.choice(["v1beta1", "v1beta2"])

    def install(self):
        self.lab = SimulatedClusterApi(self.server.api, api_version=self.api_version, clock=self.clock).install()
        self.cluster = self.lab.add(self.blueprint)

    def asked_version(self):
        topology = self.cluster.get("cluster")["spec"].get("topology")
        return (topology or self.cluster.get("control-plane")["spec"])["version"]

    def unpause(self, rng):
        part = rng.choice(["control-plane", "md-0"])
        self.cluster.annotate(part, None)
        if part == "md-0":
            self.cluster.edit(part, {"spec": {"paused": False}})

    def pause(self, rng):
        self.cluster.annotate(rng.choice(["control-plane", "md-0"]))

    def new_version(self, rng):
        self.declare(self.next_version(rng))

    def declare(self, version):
        if self.blueprint.flux:
            self.cluster.merge(version)
            return
        with suppress(ApiError):  # The webhook refuses a version while the last one is rolling.
            self.cluster.set_version("cluster" if self.blueprint.topology else "control-plane", version)

    def new_config(self, rng):
        if not self.blueprint.topology:
            name = f"prod-image-{self.server.api.revision()}"
            self.cluster.set_template("md-0", self.cluster.add_template(name))

    def recreate(self, rng):
        """Delete the Cluster with all that it owns, and make another under its name."""
        api, dialect = self.server.api, self.lab.dialect
        self.blueprint = replace(self.blueprint, version=self.asked_version())
        kinds = {*dialect.core_kinds, dialect.kind("ClusterClass"), dialect.plane("kubeadm"), TEMPLATE}
        for kind in sorted(kinds, key=str):
            for name in map(name_of, api.list(kind)):
                api.merge_patch(kind, name, {"metadata": {"finalizers": None}}, "default")
                api.delete(kind, name, "default", missing_ok=True)
        self.cluster = self.lab.add(self.blueprint)
        self.incarnation += 1

    def sicken(self, rng):
        self.cluster.inject(Fault.ETCD_MEMBER_DOWN)

    def recover(self, rng):
        self.cluster.clear()


class HyperShift(Site):
    platform, versions, truth_type = "hypershift", OPENSHIFT, truth.HyperShift
    key = "clusters/hosted"
    modes = (None, None, None, "gate")
    changes = ("unpause", "unpause", "pause", "new_version", "new_config")

    def choose(self, rng):
        self.pool = PoolSpec(3, rng.choice(["Replace", "Replace", "InPlace"]), config=("density",))
        self.mirrors_follow = rng.random() < 0.7

    def install(self):
        self.lab = SimulatedHyperShift(
            self.server.api,
            pools={"workers": self.pool},
            sources={"density": kubelet_config(300)},
            control_plane_fix=self.mirrors_follow,
            graph=UpdateGraph(self.versions),
            clock=self.clock,
        ).install()

    def revision(self):
        return super().revision(), self.lab.guest.revision()

    def version_of(self, image):
        return next(each for each in self.versions if Release.parse(each).image() == image)

    def asked_version(self):
        return self.version_of(self.lab.hosted_cluster()["spec"]["release"]["image"])

    def unpause(self, rng):
        self.lab.edit(rng.choice([None, "workers", "workers"]), pausedUntil=None)

    def pause(self, rng):
        self.lab.edit("workers", pausedUntil="true")

    def new_version(self, rng):
        self.declare(self.next_version(rng))

    def declare(self, version):
        self.lab.request_release(version)
        self.lab.request_release(version, "workers")

    def new_config(self, rng):
        self.lab.edit_source("density", kubelet_config(rng.randrange(100, 500)))

    def sicken(self, rng):
        self.lab.set_upgradeable("storage", False, "AdminAckRequired")

    def recover(self, rng):
        self.lab.set_upgradeable("storage", True)


class Kubernetes(Site):
    """A managed service, whose steps a pipeline carries out."""

    platform, versions, truth_type = "kubernetes", KUBERNETES, truth.Truth
    changes = ("new_version",)
    is_idle = True

    def install(self):
        self.server.version = self.versions[0]
        self.server.api.apply(build_node("node-0", self.versions[0], at=self.clock()))

    def asked_version(self):
        return self.server.version

    def new_version(self, rng):
        self.server.version = self.next_version(rng)

    def carry_out(self, step):
        if not step.pool:
            self.server.version = step.to_version
            return
        status = {"status": {"nodeInfo": {"kubeletVersion": step.to_version}}}
        self.server.api.merge_patch(NODE, "node-0", status, subresource="status")

    def sicken(self, rng):
        set_ready(self.server.api, self.server.api.get(NODE, "node-0"), False, at=self.clock())

    def recover(self, rng):
        set_ready(self.server.api, self.server.api.get(NODE, "node-0"), True, at=self.clock())


PLATFORMS = (OpenShift, ClusterApi, HyperShift, Kubernetes)
