"""Plans policies, and saves them together with the labels of clusters that are being upgraded.

One transaction holds both. Between two, a plan could be under neither its old policy nor its new one.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import yaml

from dashboard.actions import connections, policies
from dashboard.actions.apply import pruning
from dashboard.actions.apply.clusters import ClusterChange
from dashboard.actions.apply.plan import Phase, Plan, about
from dashboard.actions.apply.results import ApplyResult
from dashboard.db.names import named
from dashboard.db.rows import Change
from dashboard.labels import Labels, scope_text
from dashboard.locks import locked
from dashboard.models import Applied, Cluster, Hold, PolicyLayer, Role
from dashboard.queries import voiding
from dashboard.queries.policies import policy_for
from upgate.declared import PolicySpec
from upgate.policy.layers import read_layer


class _PolicyChange(NamedTuple):
    result: ApplyResult
    layers: list[PolicyLayer]
    """The policy as it was, as it will be, or both."""
    store: Change


def plan_rules(plan: Plan, specs: list[PolicySpec], clusters: list[ClusterChange]) -> None:
    draft, stored = plan.draft, [named(PolicyLayer.objects.all(), spec.name) for spec in specs]
    declared = [_plan_policy(plan, spec, old) for spec, old in zip(specs, stored, strict=True)]
    pruned = [_plan_pruning(plan, old) for old in plan.leftovers(PolicyLayer.objects.all(), stored)]
    changes = [each for each in (*declared, *pruned) if each]
    unsaved = [
        each
        for each in clusters
        if each.cluster.labels != draft.clusters_before[each.cluster.pk].labels or each.mark_differs(plan.apply_set)
    ]
    if changes or unsaved:
        _report_voids(plan, changes, unsaved)
        plan.later(Phase.RULES, partial(_save, plan, changes, unsaved))
    for pk, connection in draft.connections.items():  # Last, as the old ones say which labels its clusters lose.
        if connection.labels != (before := draft.connections_before[pk]).labels:
            plan.later(Phase.RULES, partial(connections.store_connection_labels, plan.actor, before, connection.labels))


def _plan_policy(plan: Plan, spec: PolicySpec, old: PolicyLayer | None) -> _PolicyChange | None:
    with about("Policy", spec.name):
        cluster = _cluster(plan, spec.cluster) if spec.cluster else None
        new = policies.validated(spec.name, yaml.safe_dump(spec.rules, sort_keys=False), cluster, spec.labels)
        result = plan.report("Policy", spec.name, old)
        if spec.labels and plan.by_admin and not any(map(new.covers, plan.draft.fleet())):
            result.notes.append(f"No cluster is labelled {scope_text([spec.labels])}. Check the spelling.")
        if old:
            plan.claim(result, old)
        if old and (old.cluster_id, _described(old)) == (new.cluster_id, _described(new)):
            return None
        plan.require(Role.ADMIN)
    result.change()
    result.compare(_described(old) if old else {}, _described(new))
    plan.draft.policies = [*_without(plan.draft.policies, old), new]
    store = partial(_store_policy, plan, old, new)
    return (
        _PolicyChange(result, [old, new], store) if old else _PolicyChange(result, [new], plan.creating(result, store))
    )


def _plan_pruning(plan: Plan, layer: PolicyLayer) -> _PolicyChange | None:
    result = plan.report("Policy", layer.name, layer)
    if not plan.prunes(result, _reason_to_keep(layer, plan.draft.policies)):
        return None
    result.compare(_described(layer), {})
    plan.draft.policies = _without(plan.draft.policies, layer)
    return _PolicyChange(result, [layer], partial(_prune, plan, layer))


def _cluster(plan: Plan, name_or_id: str) -> Cluster:
    fleet = plan.draft.fleet(plan.actor.user)
    by_id = [each for each in fleet if each.pk > 0 and str(each.pk) == name_or_id]
    if by_id and not any(each.name == name_or_id for each in fleet):
        return by_id[0]
    return plan.draft.only(name_or_id, fleet, "Give its id, or select it by `labels`.")


def _without(layers: Iterable[PolicyLayer], layer: PolicyLayer | None) -> list[PolicyLayer]:
    return [each for each in layers if each != layer]


def _reason_to_keep(layer: PolicyLayer, layers: list[PolicyLayer]) -> str:
    """Return why a policy must stay, which is when only its windows or freezes keep a step held."""
    for hold in Hold.objects.filter(until_window=True, released_at=None).select_related("cluster"):
        assert hold.cluster
        now, then = policy_for(hold.cluster, layers), policy_for(hold.cluster, _without(layers, layer))
        if (now.windows, now.freezes) != (then.windows, then.freezes):
            return f"Its windows or freezes hold a step on {hold.cluster}, which could resume without them."
    return ""


def _report_voids(plan: Plan, changes: list[_PolicyChange], clusters: list[ClusterChange]) -> None:
    """Report each approval that would lapse: under the first changed policy that covers its cluster, or under that."""
    draft, own = plan.draft, {each.cluster.pk: each.result for each in clusters}
    labels = {pk: cluster.labels for pk, cluster in draft.clusters.items()}
    before = (draft.clusters_before[pk] for pk in labels)
    for voided in voiding.preview(voiding.of_layers(before, draft.policies_before, draft.policies, labels)).voids:
        states = draft.clusters_before[voided.cluster], draft.clusters[voided.cluster]
        covering = (each.result for each in changes if any(any(map(layer.covers, states)) for layer in each.layers))
        if result := next(covering, own.get(voided.cluster)):
            result.voids.append(voided)


def _save(plan: Plan, changes: list[_PolicyChange], clusters: list[ClusterChange]) -> None:
    """Save each cluster with no plan by itself, so that no hold waits for them all, and then the rest as one."""
    planned = []
    for change in clusters:
        with locked(plan.draft.stored_cluster(change.cluster).pk, fleet=True) as stored:
            if stored.upgrades.filter(outcome="").exists():
                planned.append(change)
            else:
                connections.set_labels(plan.actor, stored, _store_mark(plan, change, stored))
    if not (planned or changes):
        return
    with policies.changing_rules("Policies or labels were applied"):
        for change in planned:
            stored = plan.draft.stored_cluster(change.cluster)
            connections.store_labels(plan.actor, stored, _store_mark(plan, change, stored))
        for each in changes:
            each.store()


def _store_policy(plan: Plan, old: PolicyLayer | None, new: PolicyLayer) -> PolicyLayer:
    cluster = plan.draft.stored_cluster(new.cluster) if new.cluster else None
    wanted = PolicyLayer(name=new.name, text=new.text, cluster=cluster, labels=new.labels)
    return policies.store_policy(plan.actor, old, wanted)


def _prune(plan: Plan, layer: PolicyLayer) -> None:
    pruning.refuse_if(_reason_to_keep(layer, list(PolicyLayer.objects.all())))
    policies.delete_policy(plan.actor, layer)


def _store_mark(plan: Plan, change: ClusterChange, stored: Cluster) -> Labels:
    """Record which of a cluster's settings its document states, and return the labels that it is to have."""
    if change.is_pruned:
        pruning.refuse_if(pruning.reason_to_keep(stored))
        Applied.objects.filter(cluster=stored).delete()
    elif change.wanted_mark:
        Applied.mark(stored, plan.apply_set, **change.wanted_mark)
    if change.result:
        change.result.id = stored.pk
    return change.relabelled(stored.labels)


def _described(layer: PolicyLayer) -> dict[str, Any]:
    return {"cluster": layer.cluster and layer.cluster.name, "labels": layer.labels, "rules": read_layer(layer.text)}
