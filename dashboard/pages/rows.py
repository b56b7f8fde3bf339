"""A cluster's row in a list. Few change between two renderings of a live page, so each is rendered once."""

from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from django.template.loader import render_to_string
from django.utils.safestring import SafeString


class _Row(NamedTuple):
    """All that its template is given, so that a row which is reused cannot be out of date."""

    pk: int
    name: str
    platform: str
    nodes: int
    labels: tuple[tuple[str, str], ...]
    shown_state: str
    errors: int
    headline: str
    version: str
    target_version: str
    percent: int | None
    remaining_seconds: int | None
    observed_at: datetime
    step_id: int | None


def cluster_row(cluster: Any) -> SafeString:
    """For one of `queries.fleet`."""
    row = _Row._make(getattr(cluster, name) for name in _Row._fields)
    return _render(row._replace(labels=tuple(cluster.labels.items())))


@lru_cache(maxsize=2048)
def _render(row: _Row) -> SafeString:
    return render_to_string("parts/cluster_row.html", {"cluster": row})
