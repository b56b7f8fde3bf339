"""A small in-process stand-in for kube-apiserver."""

from upgate.lab.standin.cluster import LoggedRequest, StandInCluster
from upgate.lab.standin.faults import Fault
from upgate.lab.standin.server import StandIn

__all__ = ["Fault", "LoggedRequest", "StandIn", "StandInCluster"]
