"""Plans each cluster's labels, link and source.

A cluster gets the labels of its connection, then its guest's, then its own document's. Labels set by hand stay.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from dashboard.actions import guests, repositories
from dashboard.actions.apply import links, pruning
from dashboard.actions.apply.draft import Draft
from dashboard.actions.apply.plan import Phase, Plan, about
from dashboard.actions.apply.results import ApplyResult
from dashboard.db.names import named
from dashboard.labels import Labels
from dashboard.locks import locked
from dashboard.models import Applied, Cluster, Connection, Repository, Source
from upgate.declared import ClusterSpec, SourceSpec
from upgate.errors import BadInput, NotPossible


@dataclass(kw_only=True)
class ClusterChange:
    cluster: Cluster
    """Its row in the draft."""
    mark: Applied | None
    spec: ClusterSpec | None = None
    is_pruned: bool = False
    result: ApplyResult | None = None
    dropped_labels: set[str] = field(default_factory=set)
    given_labels: Labels = field(default_factory=dict)

    def relabelled(self, labels: Labels) -> Labels:
        return {key: value for key, value in labels.items() if key not in self.dropped_labels} | self.given_labels

    @property
    def wanted_mark(self) -> dict[str, Any] | None:
        """The settings that the cluster's document states, if it has one."""
        if self.spec is None:
            return None
        return {"labels": self.spec.labels, "has_link": self.spec.links, "has_source": bool(self.spec.source)}

    def mark_differs(self, apply_set: str) -> bool:
        if self.wanted_mark is None:
            return self.is_pruned
        wanted = self.wanted_mark | {"apply_set": apply_set}
        return any(getattr(self.mark, name, None) != value for name, value in wanted.items())


def plan_clusters(
    plan: Plan, specs: list[ClusterSpec], of_connections: Collection[int], repositories: Collection[str] = ()
) -> list[ClusterChange]:
    """Plan the declared clusters, and those on the connections with these IDs. Their labels are saved with the rules.

    `repositories` are the names of those that will exist.
    """
    draft = plan.draft
    marks = {each.cluster_id: each for each in Applied.objects.exclude(cluster=None)}
    changes = {pk: ClusterChange(cluster=cluster, mark=marks.get(pk)) for pk, cluster in draft.clusters.items()}
    for spec, cluster in _find(draft, specs):
        with about("Cluster", spec.name):
            _declare(plan, changes[cluster.pk], spec, repositories)
    _plan_pruning(plan, changes)

    guest_ids = draft.guests()

    def is_concerned(change: ClusterChange) -> bool:
        now, before = change.cluster, draft.clusters_before[change.cluster.pk]
        if change.result or _link(now) != _link(before):
            return True
        is_on_them = now.connection_id in of_connections or now.guest_connection_id in of_connections
        return is_on_them and now.connection_id not in guest_ids

    concerned = list(filter(is_concerned, changes.values()))
    for change in concerned:
        _plan_labels(draft, change)
        _plan_settings(plan, change)
    return concerned


def _find(draft: Draft, specs: list[ClusterSpec]) -> list[tuple[ClusterSpec, Cluster]]:
    """Return the cluster that each document is about. A guest's connection may have the name of its managed cluster."""
    guest_names = {spec.guest_connection.casefold() for spec in specs}
    fleet = [each for each in draft.fleet() if draft.connections[each.connection_id].name.casefold() not in guest_names]
    by_name: dict[str, list[Cluster]] = {}
    for each in fleet:
        by_name.setdefault(each.name, []).append(each)
    found: dict[Cluster, ClusterSpec] = {}
    for spec in specs:
        with about("Cluster", spec.name):
            if spec.connection:
                draft.connection(spec.connection)
            candidates = by_name.get(spec.name, fleet)  # With no such name, the error suggests one.
            among = [each for each in candidates if spec.is_at(draft.connections[each.connection_id].name, each.key)]
            cluster = draft.only(spec.name, among, "Give `connection`, and `namespace` if need be.")
            if found.setdefault(cluster, spec) is not spec:
                raise BadInput("Two documents declare it. Keep one.")
    return [(spec, cluster) for cluster, spec in found.items()]


def _declare(plan: Plan, change: ClusterChange, spec: ClusterSpec, repositories: Collection[str]) -> None:
    draft, cluster = plan.draft, change.cluster
    plan.mark_on(cluster)
    change.spec, change.result = spec, _report(plan, cluster)
    if change.mark:
        change.result.compare({"set": change.mark.apply_set}, {"set": plan.apply_set})
    if change.mark_differs(plan.apply_set):
        change.result.change()
    if spec.source and spec.source.repository.casefold() not in {name.casefold() for name in repositories}:
        raise BadInput(f"There is no repository named {spec.source.repository}.")
    if spec.links:
        guest = draft.connection(spec.guest_connection) if spec.guest_connection else None
        cluster.guest_connection_id = None
        links.link_as_declared(draft, cluster, guest, read_secret=spec.read_guest_secret)
    drops_link = bool(change.mark and change.mark.has_link and not spec.links)
    drops_source = bool(change.mark and change.mark.has_source and not spec.source)
    if (drops_link or drops_source) and (reason := pruning.reason_to_keep(cluster)):
        raise NotPossible(f"Its {'link' if drops_link else 'source'} cannot be removed yet. {reason}")
    if drops_link:
        _unlink(cluster)


def _plan_pruning(plan: Plan, changes: dict[int, ClusterChange]) -> None:
    declared = (change.cluster for change in changes.values() if change.spec)
    for stored in plan.leftovers(Cluster.objects.filter(archived_at=None), declared):
        result = plan.report("Cluster", stored.name, stored)
        if plan.prunes(result, pruning.reason_to_keep(stored)) and (change := changes.get(stored.pk)):
            change.is_pruned, change.result = True, result
            result.notes.append("Only the settings from its document go. The cluster stays.")
            if change.mark and change.mark.has_link:
                _unlink(change.cluster)


def _unlink(cluster: Cluster) -> None:
    cluster.guest_connection_id, cluster.read_guest_secret = None, False


def _plan_labels(draft: Draft, change: ClusterChange) -> None:
    cluster, before = change.cluster, draft.clusters_before[change.cluster.pk]
    own_before = change.mark.labels if change.mark else {}
    own = change.spec.labels if change.spec else {} if change.is_pruned else own_before
    change.given_labels = _inherited(cluster, draft.connections) | own
    change.dropped_labels = set(_inherited(before, draft.connections_before) | own_before)
    cluster.labels = change.relabelled(before.labels)


def _inherited(cluster: Cluster, connections: dict[int, Connection]) -> Labels:
    guest = connections[cluster.guest_connection_id].labels if cluster.guest_connection_id else {}
    labels: Labels = connections[cluster.connection_id].labels | guest
    return labels


def _plan_settings(plan: Plan, change: ClusterChange) -> None:
    """Report what differs on a cluster, and plan its link and its source."""
    draft, cluster = plan.draft, change.cluster
    before = draft.clusters_before[cluster.pk]
    old_source = _stored_source(cluster) if cluster.pk in draft.sources else None
    keeps_source = not (change.mark and change.mark.has_source and (change.spec or change.is_pruned))
    new_source = (change.spec and change.spec.source) or (old_source if keeps_source else None)
    old, new = _described(before, draft.connections_before), _described(cluster, draft.connections)
    if old != new or change.result:
        change.result = change.result or _report(plan, cluster)
        was = old | _described_source(old_source) if cluster.pk > 0 else {}
        change.result.compare(was, new | _described_source(new_source))
    if _link(cluster) != _link(before):
        plan.later(Phase.CLUSTERS, partial(_store_link, plan, change))
    if _described_source(old_source) != _described_source(new_source):
        plan.later(Phase.CLUSTERS, partial(_store_source, plan, change, new_source))
    draft.sources[cluster.pk] = new_source.repository if new_source else ""


def _store_link(plan: Plan, change: ClusterChange) -> None:
    draft, cluster = plan.draft, change.cluster
    guest = draft.stored_connection(cluster.guest_connection_id) if cluster.guest_connection_id else None
    with locked(draft.stored_cluster(cluster).pk, fleet=True) as stored:
        if not (guest or cluster.read_guest_secret):
            pruning.refuse_if(pruning.reason_to_keep(stored))
        guests.store_link(plan.actor, stored, guest, read_secret=cluster.read_guest_secret)


def _store_source(plan: Plan, change: ClusterChange, source: SourceSpec | None) -> None:
    with locked(plan.draft.stored_cluster(change.cluster).pk, fleet=True) as stored:
        if source is None:
            pruning.refuse_if(pruning.reason_to_keep(stored))
            return repositories.remove_source(plan.actor, stored)
        if (repository := named(Repository.objects.all(), source.repository)) is None:
            raise Repository.DoesNotExist
        return repositories.set_source(plan.actor, stored, repository, source.branch, msgspec.to_builtins(source.edits))


def _report(plan: Plan, cluster: Cluster) -> ApplyResult:
    return plan.report("Cluster", cluster.name, cluster if cluster.pk > 0 else None)


def _link(cluster: Cluster) -> tuple[int | None, bool]:
    return cluster.guest_connection_id, cluster.read_guest_secret


def _stored_source(cluster: Cluster) -> SourceSpec | None:
    source = Source.objects.filter(cluster=cluster.pk).select_related("repository").first()
    return SourceSpec(repository=source.repository.name, branch=source.branch, edits=source.edits) if source else None


def _described(cluster: Cluster, connections: dict[int, Connection]) -> dict[str, Any]:
    guest = connections[cluster.guest_connection_id].name if cluster.guest_connection_id else None
    return {"labels": cluster.labels, "guest_connection": guest, "read_guest_secret": cluster.read_guest_secret or None}


def _described_source(source: SourceSpec | None) -> dict[str, Any]:
    if source is None:
        return {}
    edits = {str(number): msgspec.to_builtins(edit) for number, edit in enumerate(source.edits)}
    return {"source": {"repository": source.repository.casefold(), "branch": source.branch, "edits": edits}}
