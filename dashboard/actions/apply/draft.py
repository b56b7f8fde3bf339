"""The fleet as it will be once a plan is carried out, held in memory."""

from collections.abc import Collection, Iterator
from copy import copy
from datetime import datetime
from itertools import count

from dashboard.labels import Labels
from dashboard.models import Cluster, Connection, PolicyLayer, Source, User
from dashboard.storage import snapshots
from upgate.documents.settings import nearest
from upgate.errors import BadInput
from upgate.snapshots.model import Snapshot
from upgate.text import join_first


class Draft:
    """Copies of rows, which are never saved. One that is not stored yet has a negative ID."""

    def __init__(self) -> None:
        self.connections_before = {each.pk: each for each in Connection.objects.filter(removed_at=None).order_by("id")}
        self.clusters_before = {
            each.pk: each for each in Cluster.objects.filter(archived_at=None).order_by("name", "id")
        }
        self.policies_before = list(PolicyLayer.objects.all())
        self.connections = {pk: copy(row) for pk, row in self.connections_before.items()}
        self.clusters = {pk: copy(row) for pk, row in self.clusters_before.items()}
        self.policies = list(self.policies_before)
        self.sources = dict(Source.objects.values_list("cluster", "repository__name"))
        """The name of each cluster's repository, by the cluster's ID."""
        self._first_snapshots: dict[int, Snapshot] = {}
        self._ids = count(-1, -1)

    def add_connection(self, name: str, labels: Labels) -> Connection:
        connection = Connection(pk=next(self._ids), name=name, labels=labels)
        self.connections_before[connection.pk], self.connections[connection.pk] = copy(connection), connection
        return connection

    def add_cluster(self, connection: Connection, snapshot: Snapshot, read_at: datetime) -> None:
        cluster = Cluster(
            pk=next(self._ids),
            connection_id=connection.pk,
            key=snapshot.key,
            name=snapshot.name,
            platform=snapshot.platform,
            version=snapshot.version or "",
            self_managed=snapshot.self_managed,
            labels=self.connections_before[connection.pk].labels,
            observed_at=read_at,
        )
        self.clusters_before[cluster.pk], self.clusters[cluster.pk] = copy(cluster), cluster
        self._first_snapshots[cluster.pk] = snapshot

    def remove_connection(self, connection: Connection) -> None:
        del self.connections[connection.pk]
        self.clusters = {pk: each for pk, each in self.clusters.items() if each.connection_id != connection.pk}
        for cluster in self.clusters.values():
            if cluster.guest_connection_id == connection.pk:
                cluster.guest_connection_id = None

    def snapshot(self, cluster: Cluster) -> Snapshot:
        return self._first_snapshots.get(cluster.pk) or snapshots.current(cluster)

    def connection(self, name: str) -> Connection:
        if exact := next((each for each in self.connections.values() if each.name == name), None):
            return exact
        known = {each.name.casefold(): each for each in self.connections.values()}
        if found := known.get(name.casefold()):
            return found
        raise BadInput(f"There is no connection named {name}. {_suggestion(name, known)}".strip())

    def guests(self) -> set[int]:
        """Return the IDs of the connections that are linked to a managed cluster."""
        return {each.guest_connection_id for each in self.clusters.values() if each.guest_connection_id}

    def fleet(self, user: User | None = None) -> list[Cluster]:
        """Return the clusters that a user will see. A guest's connection shows as part of its managed cluster."""
        guests, scope = self.guests(), (user and user.scope) or [{}]
        own = (each for each in self.clusters.values() if each.connection_id not in guests)
        return [each for each in own if any(labels.items() <= each.labels.items() for labels in scope)]

    def only(self, name: str, among: list[Cluster], remedy: str) -> Cluster:
        """Return the one cluster of this name. `remedy` says how to choose between several."""
        found = [each for each in among if each.name == name]
        if len(found) > 1:
            places = (f"{each.key or 'itself'} on {self.connections[each.connection_id]}" for each in found)
            raise BadInput(f"Several clusters are named {name}: {join_first(places)}. {remedy}")
        if not found:
            hints = filter(None, [_suggestion(name, [each.name for each in among]), *self._unread(name)])
            raise BadInput(" ".join([f"There is no cluster named {name}, or you may not see it.", *hints]))
        return found[0]

    def stored_connection(self, connection_id: int) -> Connection:
        """Return the stored row of a connection in this draft, once that has been made."""
        present = Connection.objects.filter(removed_at=None)
        return (
            present.get(pk=connection_id)
            if connection_id > 0
            else present.get(name=self.connections[connection_id].name)
        )

    def stored_cluster(self, cluster: Cluster) -> Cluster:
        """Return the stored row of a cluster in this draft, once that has been made."""
        return self.stored_connection(cluster.connection_id).clusters.get(key=cluster.key)

    def _unread(self, name: str) -> Iterator[str]:
        if any(each.name == name and pk not in self.clusters for pk, each in self.clusters_before.items()):
            yield "Its connection is to be pruned."
        if any(each.name == name and each.error and not each.observed_at for each in self.connections.values()):
            yield "The connection of that name has never answered. Until it has, give it `labels` of its own."


def _suggestion(name: str, known: Collection[str]) -> str:
    hint = nearest(name, known) if known else ""
    return hint if len(hint) < 200 else ""
