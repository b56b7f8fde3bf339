from dashboard.models.audit import AuditEntry
from dashboard.models.authority import Approval, Emergency, Fleet, Hold, Waiver
from dashboard.models.clusters import Attention, Cluster, Connection
from dashboard.models.heartbeats import Heartbeat
from dashboard.models.history import CurrentSnapshot, Revision, Transition
from dashboard.models.operations import Operation
from dashboard.models.policies import PolicyLayer
from dashboard.models.upgrades import Step, Upgrade
from dashboard.models.users import PasswordAttempt, Role, Token, User

__all__ = [
    "Approval",
    "Attention",
    "AuditEntry",
    "Cluster",
    "Connection",
    "CurrentSnapshot",
    "Emergency",
    "Fleet",
    "Heartbeat",
    "Hold",
    "Operation",
    "PasswordAttempt",
    "PolicyLayer",
    "Revision",
    "Role",
    "Step",
    "Token",
    "Transition",
    "Upgrade",
    "User",
    "Waiver",
]
