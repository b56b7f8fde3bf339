"""Who may see and do what. Pages, the API and the websocket all ask here."""

from django.db.models import Q, QuerySet

from dashboard.models import AuditEntry, Cluster, Connection, Hold, PolicyLayer, Role, Step, Upgrade, User
from upgate.errors import NotAllowed


def require(user: User, role: Role) -> None:
    if not user.has_role(role):
        raise NotAllowed(f"This needs the {role} role, and you have the {user.role} role. Ask an admin for it.")


def audience(user: User) -> object:
    """Equal for users who see the same, so that a live page is rendered once for all of them."""
    return user.role


def clusters(user: User) -> QuerySet[Cluster]:
    # A connection that is linked as a guest shows as part of the cluster that it belongs to.
    return Cluster.objects.filter(connection__guest_of=None)


def connections(user: User) -> QuerySet[Connection]:
    return Connection.objects.all()


def upgrades(user: User) -> QuerySet[Upgrade]:
    return Upgrade.objects.filter(cluster__in=clusters(user))


def steps(user: User) -> QuerySet[Step]:
    return Step.objects.filter(upgrade__cluster__in=clusters(user))


def holds(user: User) -> QuerySet[Hold]:
    return Hold.objects.filter(Q(cluster=None) | Q(cluster__in=clusters(user)))


def policies(user: User) -> QuerySet[PolicyLayer]:
    return PolicyLayer.objects.filter(Q(cluster=None) | Q(cluster__in=clusters(user)))


def audit(user: User) -> QuerySet[AuditEntry]:
    return AuditEntry.objects.all()
