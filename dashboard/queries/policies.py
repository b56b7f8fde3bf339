"""Finds the policy that a cluster follows, by merging the layers that cover it."""

from collections.abc import Iterable
from functools import lru_cache

from django.db.models import Q, QuerySet

from dashboard.db import prepared
from dashboard.models import Cluster, PolicyLayer
from upgate.policy.layers import merge, overruled, read_layer
from upgate.policy.rules import Policy


def layers_for(cluster: Cluster, among: Iterable[PolicyLayer] | None = None) -> list[PolicyLayer]:
    among = _shared_and_own(cluster.pk) if among is None else among
    return sorted((layer for layer in among if layer.covers(cluster)), key=lambda layer: layer.rank)


def policy_for(cluster: Cluster, among: Iterable[PolicyLayer] | None = None) -> Policy:
    return _merged(tuple(layer.text for layer in layers_for(cluster, among)))


def overruled_for(layers: Iterable[PolicyLayer]) -> list[str]:
    """Return the settings in which a requirement prevails over a narrower one of these layers, widest first."""
    return overruled(read_layer(layer.text) for layer in layers)


@prepared.select
def _shared_and_own(cluster: int) -> QuerySet[PolicyLayer]:
    return PolicyLayer.objects.filter(Q(cluster=None) | Q(cluster=cluster))


@lru_cache(maxsize=1024)
def _merged(texts: tuple[str, ...]) -> Policy:
    return merge(map(read_layer, texts))
