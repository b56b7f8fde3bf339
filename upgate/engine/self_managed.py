"""Recognising a management cluster that manages itself, so that it is one cluster and not two."""

from dataclasses import replace

from upgate.kube.core import NODES
from upgate.kube.live import LiveSource
from upgate.platforms.kubernetes import Kubernetes
from upgate.plugins.observation import OWN_CLUSTER, ClusterContext, ObservedCluster, ObserveRequest, Reader


def find(request: ObserveRequest, observed_clusters: dict[str, ObservedCluster]) -> str | None:
    """Return the key of the managed cluster whose Machines are the API server's own Nodes, if there is one."""
    if request.only:  # Such a read skips those Nodes, so the last whole read decides.
        return (
            request.only
            if request.only in observed_clusters and _was_self_managed(request.context_for(request.only))
            else None
        )
    own = observed_clusters.get(OWN_CLUSTER)
    if own is None or own.snapshot.platform != Kubernetes.name or len(observed_clusters) == 1:
        return None
    if not isinstance(request.source, LiveSource):  # Saved Nodes may as well be a guest's.
        return None
    provider_ids = {node.spec.provider_id for node in Reader(request.source, {}).want(NODES)}
    return next(
        (key for key, each in observed_clusters.items() if key and each.snapshot.provider_ids & provider_ids), None
    )


def link(request: ObserveRequest, key: str) -> ObserveRequest:
    linked = _own_guest(request, request.context_for(key))
    return replace(request, context_for=lambda each: linked if each == key else request.context_for(each))


def link_known(request: ObserveRequest) -> ObserveRequest:

    def context_for(key: str) -> ClusterContext:
        known = request.context_for(key)
        return _own_guest(request, known) if _was_self_managed(known) else known

    return replace(request, context_for=context_for)


def _was_self_managed(context: ClusterContext) -> bool:
    return context.previous is not None and context.previous.self_managed


def _own_guest(request: ObserveRequest, context: ClusterContext) -> ClusterContext:
    return replace(context, guest=request.source, guest_error="")
