"""A change of configuration on each platform that can be rolled again and again, and the objects that it writes."""

from tests.support.faults.witness import Subject
from upgate.lab.clusterapi import Blueprint, SimulatedClusterApi, Workers
from upgate.lab.clusterapi.dialect import PAUSED
from upgate.lab.hypershift import PoolSpec, SimulatedHyperShift, kubelet_config, names
from upgate.lab.kinds import CONFIG_MAP
from upgate.lab.objects import annotations_of, name_of
from upgate.lab.openshift import SimulatedOpenShift
from upgate.lab.openshift.names import POOL


def machines_in_flight(machines):
    return [each for each in machines if "deletionTimestamp" in each["metadata"] or not each["status"].get("nodeRef")]


class Roll:
    changes_before_the_plan = False
    retried_from = ()
    """The states that a fault may rightly leave a step in, and from which a person retries it."""
    patience = 180
    """Seconds after which a decision that has had no effect counts as lost."""
    requests = None
    """The judge of its pull requests, if it has any."""

    def register(self, upgate, cluster_id):
        """Tell Upgate what it must know besides the connection."""

    def plan(self):
        return {}

    def shows_the_change(self, snapshot):
        """Say whether Upgate has seen the new config. An approval before that would rightly lapse."""
        workers = snapshot["pools"][-1]
        return workers["updated"] < workers["total"]


class OpenShiftRoll(Roll):
    """A new MachineConfig. Upgate pauses and unpauses the pool."""

    def __init__(self, api, name):
        self.cluster = SimulatedOpenShift(api, pools={"worker": 8}, config_nodes=None).install()
        self.controllers = (self.cluster,)
        self.subjects = [Subject(POOL, "worker", paused=lambda pool: pool["spec"].get("paused", False))]

    def change(self, number):
        self.cluster.apply_machine_config(f"99-roll-{number}")

    def is_moving(self):
        return bool(self.cluster.in_flight()) or not self.cluster.pool("worker")["spec"]["paused"]


class ClusterApiRoll(Roll):
    """A new machine template. Upgate annotates the control plane and the MachineDeployment."""

    def __init__(self, api, name):
        lab = SimulatedClusterApi(api, [Blueprint(name, control_plane=1, workers=[Workers(replicas=4)])])
        self.cluster, self.controllers = lab.install()[name], (lab,)
        kinds = {"control-plane": lab.dialect.plane("kubeadm")}
        kinds["md-0"] = lab.dialect.kind("MachineDeployment")
        self.subjects = [
            Subject(kind, name_of(self.cluster.get(part)), "default", paused=lambda obj: PAUSED in annotations_of(obj))
            for part, kind in kinds.items()
        ]

    def change(self, number):
        self.cluster.set_template("md-0", self.cluster.add_template(f"image-{number}"))

    def is_moving(self):
        return bool(machines_in_flight(self.cluster.machines("md-0")))


class HyperShiftRoll(Roll):
    """An edit that an immutable mirror holds up. Upgate pauses the NodePool, and deletes and creates the mirror."""

    changes_before_the_plan = True

    def __init__(self, api, name):
        pools, sources = {"workers": PoolSpec(4, config=("density",))}, {"density": kubelet_config(250)}
        self.api = api
        self.cluster = SimulatedHyperShift(api, name=name, pools=pools, sources=sources, control_plane_fix=False)
        self.controllers = (self.cluster,)
        mirror = self.cluster.install().mirror("density")["metadata"]
        self.subjects = [
            Subject(names.NODE_POOL, "workers", "clusters", paused=lambda pool: "pausedUntil" in pool["spec"]),
            Subject(CONFIG_MAP, mirror["name"], mirror["namespace"], paused=lambda _: False),
        ]

    def change(self, number):
        self.cluster.edit_source("density", kubelet_config(250 + number))

    def is_moving(self):
        return bool(machines_in_flight(self.api.list(names.MACHINE)))


ROLLS = (OpenShiftRoll, ClusterApiRoll, HyperShiftRoll)
