"""A simulated Cluster API management cluster: its controllers, its pauses and its traps."""

from upgate.lab.clusterapi.blueprint import Blueprint, Workers
from upgate.lab.clusterapi.cluster import SimulatedCluster
from upgate.lab.clusterapi.management import SimulatedClusterApi
from upgate.lab.clusterapi.scene import Fault

__all__ = ["Blueprint", "Fault", "SimulatedCluster", "SimulatedClusterApi", "Workers"]
