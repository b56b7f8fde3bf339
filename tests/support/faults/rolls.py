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


class OpenShiftRoll:
    """A new MachineConfig. Upgate pauses and unpauses the pool."""

    changes_before_the_plan = False

    def __init__(self, api, name):
        self.controllers = SimulatedOpenShift(api, pools={"worker": 8}, config_nodes=None).install()
        self.subjects = [Subject(POOL, "worker", paused=lambda pool: pool["spec"].get("paused", False))]

    def change(self, number):
        self.controllers.apply_machine_config(f"99-roll-{number}")

    def is_moving(self):
        return bool(self.controllers.in_flight()) or not self.controllers.pool("worker")["spec"]["paused"]


class ClusterApiRoll:
    """A new machine template. Upgate annotates the control plane and the MachineDeployment."""

    changes_before_the_plan = False

    def __init__(self, api, name):
        self.controllers = SimulatedClusterApi(api, [Blueprint(name, control_plane=1, workers=[Workers(replicas=4)])])
        self.cluster = self.controllers.install()[name]
        kinds = {"control-plane": self.controllers.dialect.plane("kubeadm")}
        kinds["md-0"] = self.controllers.dialect.kind("MachineDeployment")
        self.subjects = [
            Subject(kind, name_of(self.cluster.get(part)), "default", paused=lambda obj: PAUSED in annotations_of(obj))
            for part, kind in kinds.items()
        ]

    def change(self, number):
        self.cluster.set_template("md-0", self.cluster.add_template(f"image-{number}"))

    def is_moving(self):
        return bool(machines_in_flight(self.cluster.machines("md-0")))


class HyperShiftRoll:
    """An edit that an immutable mirror holds up. Upgate pauses the NodePool, and deletes and creates the mirror."""

    changes_before_the_plan = True

    def __init__(self, api, name):
        pools, sources = {"workers": PoolSpec(4, config=("density",))}, {"density": kubelet_config(250)}
        self.api = api
        self.controllers = SimulatedHyperShift(api, name=name, pools=pools, sources=sources, control_plane_fix=False)
        mirror = self.controllers.install().mirror("density")["metadata"]
        self.subjects = [
            Subject(names.NODE_POOL, "workers", "clusters", paused=lambda pool: "pausedUntil" in pool["spec"]),
            Subject(CONFIG_MAP, mirror["name"], mirror["namespace"], paused=lambda _: False),
        ]

    def change(self, number):
        self.controllers.edit_source("density", kubelet_config(250 + number))

    def is_moving(self):
        return bool(machines_in_flight(self.api.list(names.MACHINE)))


ROLLS = (OpenShiftRoll, ClusterApiRoll, HyperShiftRoll)
