"""Registering API servers, and saying which clusters they belong to."""

from datetime import timedelta

from django.db import IntegrityError, transaction
from django.db.models import Case, F, Q, When

from dashboard import clock, jobs
from dashboard.actions.advance import changing
from dashboard.actions.base import Actor, audit, update, valid_name
from dashboard.actions.policies import void_approvals
from dashboard.labels import check_labels
from dashboard.live.announce import FLEET, announce
from dashboard.models import Cluster, Connection, Upgrade
from dashboard.policies import policy_for
from upgate.errors import BadInput, NotPossible
from upgate.kube.credentials import Credentials
from upgate.kube.errors import Reason

VIEWING = timedelta(seconds=30)


def add_connection(actor: Actor, name: str, credentials: Credentials) -> Connection:
    name = valid_name(name, "connection", "prod-eu")
    connection = Connection(name=name, next_poll_at=clock.now())
    connection.credentials = credentials
    try:
        with transaction.atomic():
            connection.save()
            audit(actor, "connection.added", f"Connected {name} at {connection.server}")
            _poll_now()
    except IntegrityError:
        raise BadInput(
            f"A connection named {name} exists. Choose another name, or replace its credentials.", code="name_taken"
        ) from None
    return connection


@transaction.atomic
def replace_credentials(actor: Actor, connection: Connection, credentials: Credentials) -> None:
    if credentials.server != connection.server and _unsettled(connection):
        raise NotPossible(
            f"This kubeconfig is for {credentials.server}, and an upgrade is open on {connection.server}. "
            "Finish or cancel it before changing the address."
        )
    connection.credentials = credentials
    connection.next_poll_at = clock.now()
    update(connection, missing_rights=[], rights_error="", rights_asked_at=None, rights_checked_at=None)
    connection.save(update_fields=["server", "sealed_credentials", "expires_at", "next_poll_at"])
    audit(actor, "connection.changed", f"Replaced the credentials of {connection.name} at {connection.server}")
    _poll_now()


@transaction.atomic
def remove_connection(actor: Actor, connection: Connection) -> None:
    """Its clusters go with it. Their audit trail stays, and so does any pause on the cluster itself."""
    list(Cluster.objects.filter(connection=connection).select_for_update().order_by("id"))
    if Upgrade.objects.filter(cluster__connection=connection, outcome="").exists():
        raise NotPossible(f"An upgrade is open on {connection.name}. Finish or cancel it first.")
    audit(actor, "connection.removed", f"Removed {connection.name} at {connection.server}")
    connection.delete()
    announce(FLEET)


def set_labels(actor: Actor, cluster: Cluster, labels: dict[str, str]) -> None:
    check_labels(labels)
    with changing(cluster.pk) as cluster:
        before, rules = cluster.labels, policy_for(cluster)
        if update(cluster, labels=labels):
            audit(actor, "cluster.labelled", f"Changed the labels of {cluster}", cluster, before=before, after=labels)
            if policy_for(cluster) != rules:
                void_approvals([cluster], "The cluster's labels changed, and with them its policy.")
            announce(FLEET)


def link_guest(actor: Actor, cluster: Cluster, guest: Connection | None, *, read_secret: bool) -> None:
    """Say how a managed cluster's own API server is reached: by a connection, by its kubeconfig Secret, or not."""
    with changing(cluster.pk) as cluster:
        if (guest or read_secret) and not cluster.key:
            raise BadInput(f"{cluster} is already read through its own API server, and needs no second connection.")
        if guest and guest != cluster.guest_connection:
            if guest == cluster.connection or guest.clusters.exclude(key="").exists():
                raise BadInput(f"{guest} is a management cluster. Choose the connection to {cluster}'s own API server.")
            if Cluster.objects.filter(guest_connection=guest).exists() or _unsettled(guest):
                raise NotPossible(f"{guest} is linked to another cluster, or has an upgrade of its own.")
        if update(cluster, guest_connection=guest, read_guest_secret=read_secret):
            how = f"through {guest}" if guest else "through its kubeconfig Secret" if read_secret else "no longer"
            audit(actor, "cluster.linked", f"The API server of {cluster} is read {how}", cluster)
            announce(FLEET)


def note_viewer(cluster: Cluster) -> None:
    """A cluster that someone has open is read more often, unless its API server has asked us to wait."""
    now = clock.now()
    unnoticed = Q(viewed_until=None) | Q(viewed_until__lt=now + VIEWING / 2)
    Connection.objects.filter(unnoticed, pk=cluster.connection_id).update(
        viewed_until=now + VIEWING,
        next_poll_at=Case(When(error_code=Reason.THROTTLED, then=F("next_poll_at")), default=now),
    )


def _unsettled(connection: Connection) -> bool:
    return Upgrade.objects.filter(cluster__connection=connection, settled=False).exists()


def _poll_now() -> None:
    jobs.enqueue("poll")
    announce(FLEET)
