from dashboard.models.audit import AuditEntry
from dashboard.models.authority import Approval, Emergency, Fleet, Hold, Waiver
from dashboard.models.clusters import Attention, Cluster, Connection
from dashboard.models.history import CurrentSnapshot, Revision, Transition
from dashboard.models.operations import Operation
from dashboard.models.policies import PolicyLayer
from dashboard.models.upgrades import Step, Upgrade
from dashboard.models.users import Role, User

__all__ = [
    "Approval",
    "Attention",
    "AuditEntry",
    "Cluster",
    "Connection",
    "CurrentSnapshot",
    "Emergency",
    "Fleet",
    "Hold",
    "Operation",
    "PolicyLayer",
    "Revision",
    "Role",
    "Step",
    "Transition",
    "Upgrade",
    "User",
    "Waiver",
]
