"""A snapshot laid out for a page, the present one or a past one."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any
from urllib.parse import quote

from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from dashboard.models import Cluster
from dashboard.pages.base import paged, text
from upgate import engine
from upgate.snapshot import Assessment, Node, Phase, Pool, Snapshot
from upgate.tones import node_rank

FINDINGS_OPEN = 6
FINDINGS_LISTED = 200
EVERY_NODE_LINKED = 300

_TROUBLE = (Assessment.DEGRADED, Assessment.UNAVAILABLE)
_ORDER = [
    "updated",
    "draining",
    "updating",
    "rebooting",
    "provisioning",
    "deleting",
    "degraded",
    "unavailable",
    "paused",
    "pending",
]


def look_of(node: Node) -> str:
    """Its square in the grid: trouble outranks the phase."""
    return node.assessment if node.assessment in _TROUBLE else node.phase


@dataclass
class PoolCard:
    pool: Pool
    node_address: str

    @property
    def legend(self) -> list[tuple[str, int]]:
        counts = Counter(map(look_of, self.pool.nodes))
        return [(look, counts[look]) for look in _ORDER if counts[look]]

    @property
    def size(self) -> str:
        return "large" if len(self.pool.nodes) <= 60 else "medium" if len(self.pool.nodes) <= 600 else "small"

    @property
    def grid(self) -> SafeString:
        """Built here because a template takes half a second over 5,000 nodes."""
        few, squares = len(self.pool.nodes) <= EVERY_NODE_LINKED, []
        for look, nodes in groupby(self.pool.nodes, look_of):
            if few or look in _TROUBLE or Phase(look).in_flight:
                squares += [self._link(node, look) for node in nodes]
            else:  # Each byte here is compressed once for every viewer. `look` is one of our own words.
                squares.append(f'<span class="run {look}">{"<i></i>" * len(list(nodes))}</span>')
        return mark_safe("".join(squares))

    def _link(self, node: Node, look: str) -> str:
        address = f"{self.node_address}?name={quote(node.name)}"
        return format_html(
            '<a class="node {}" href="{}" title="{}: {}" tabindex="-1"></a>', look, address, node.name, look
        )


def context(request: HttpRequest, cluster: Cluster, snapshot: Snapshot) -> dict[str, Any]:
    words, pool_name, look = text(request, "q").lower(), text(request, "pool"), text(request, "state")
    rows = [
        (pool.name, node)
        for pool in snapshot.pools
        if pool_name in ("", pool.name)
        for node in pool.nodes
        if look in ("", look_of(node)) and (not words or words in node.name.lower() or words in node.message.lower())
    ]
    rows.sort(key=lambda row: node_rank(row[1]))
    return {
        "snapshot": snapshot,
        "findings": snapshot.findings[:FINDINGS_OPEN],
        "more_findings": snapshot.findings[FINDINGS_OPEN:FINDINGS_LISTED],
        "notable_components": [
            each for each in snapshot.control_plane.components if each.phase.in_flight or each.assessment in _TROUBLE
        ],
        "pool_cards": [PoolCard(pool, reverse("node", args=[cluster.pk])) for pool in snapshot.pools],
        "node_rows": paged(request, rows, 20),
        "node_states": _ORDER,
        "panels": engine.panels(snapshot),
        "gaps": list(dict.fromkeys(snapshot.gaps.values())),
    }
