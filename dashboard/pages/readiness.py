"""The readiness page: which clusters lose support when, what blocks their next version, and a rollout for them."""

from datetime import date, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.utils.safestring import SafeString
from msgspec.structs import replace

from dashboard.actions import readiness as actions
from dashboard.db import clock
from dashboard.evidence import readiness_export
from dashboard.labels import scope_text
from dashboard.models import Cluster, Role
from dashboard.pages import rollouts
from dashboard.pages.base import Live, Request, button, ids, page, paged, text
from dashboard.pages.support_calendar import lay_out, support_severity
from dashboard.queries import readiness
from dashboard.queries.fleet import ClusterFilter
from dashboard.queries.readiness import FleetRelease, ReadinessFilter
from dashboard.queries.rollouts.prefill import Goal, prefill
from dashboard.security import access
from upgate.engine import registry
from upgate.engine.readiness import Row, Verdict, describe_addon
from upgate.errors import BadInput
from upgate.support.distributions import OPENSHIFTS
from upgate.support.table import ENDING_DAYS, State, SupportTable
from upgate.text import count, join_first

BLOCKERS_SHOWN, MOST_BLOCKERS_SHOWN = 5, 200
OLD_TABLE_DAYS = 120
"""About as long as lies between two minor releases, so an older table is likely to lack one."""
GOALS = [
    (Goal.SUPPORTED, "To the nearest supported release"),
    (Goal.NEXT, "To the next minor"),
    (Goal.PATCH, "To the latest patch"),
]
_COLUMNS = ("name", "platform", "labels", "distribution", "version", "step", "readiness")
_NARROWING = ("support", "ends_within", "release", "blocker")


class Tile(NamedTuple):
    label: str
    severity: str
    number: int
    support: str | None = None
    ends_within: str | None = None


@page(live=Live.SHARED)
def index(request: Request) -> HttpResponse:
    fleet, now = readiness.list_readiness(request.user), clock.now()
    found = _filter(request, fleet)
    table, today, searched, releases = found.table, found.today, fleet, found.releases
    if request.GET.get("q") or request.GET.get("platform"):  # The summaries follow these two, and set the others.
        searched = ClusterFilter({name: request.GET.get(name) for name in ("q", "platform")}, fleet).qs
        releases = readiness.releases_of(searched, table, today)
    shown = MOST_BLOCKERS_SHOWN if request.GET.get("groups") else BLOCKERS_SHOWN
    clusters, blockers = (
        paged(request, found.qs.only(*_COLUMNS)),
        list(readiness.common_blockers(searched)[: shown + 1]),
    )
    as_of = min(
        (product.as_of for each in found.releases if (product := table.product(each.distribution))), default=None
    )
    context = {
        "total": sum(each.clusters for each in found.releases),
        "tiles": _tiles(releases, today),
        "calendar": lay_out(releases, today),
        "blockers": blockers[:shown],
        "more_blockers": len(blockers) > shown == BLOCKERS_SHOWN,
        "clusters": clusters,
        "rows": [_row(cluster, table, now, selectable=request.user.is_operator) for cluster in clusters],
        "narrowing": [(name, value) for name in _NARROWING if (value := request.GET.get(name))],
        "dates_as_of": as_of,
        "dates_age": as_of and (today - as_of).days,
        "old_table_days": OLD_TABLE_DAYS,
        "graphs": _graphs_link(request, found.releases),
        "platforms": registry.PLATFORMS,
        "verdicts": list(Verdict),
        "goals": GOALS,
    }
    return TemplateResponse(request, "readiness/index.html", context)


@page()
def export(request: Request) -> Any:
    return readiness_export.as_csv(_filter(request, readiness.list_readiness(request.user)).qs)


@button()
def refresh(request: Request) -> str:
    queued = actions.request_checks(request.actor, _selection(request))
    return f"Checking {count(queued, 'cluster')}. Each row changes as its check ends."


@button(Role.OPERATOR)
def plan_rollout(request: Request) -> HttpResponse:
    goal = next((each for each in Goal if each == text(request, "goal")), Goal.SUPPORTED)
    written, planned = prefill(_selection(request), goal)
    if planned:
        messages.warning(request, f"Left out, because a plan is already open: {join_first(planned, 10)}.")
    return rollouts.preview_or_create(request, rollouts.RolloutForm({"text": written}))


def _filter(request: Request, clusters: QuerySet[Cluster]) -> ReadinessFilter:
    """Return the page's filter. One that is not valid is refused, since ignoring it would select more clusters."""
    found = ReadinessFilter(request.GET, clusters)
    for name, errors in found.errors.items():
        raise BadInput(f"The filter `{name}` is wrong. {errors[0]}")
    return found


def _selection(request: Request) -> QuerySet[Cluster]:
    """Return the clusters that are ticked or, if none is, all that the page's filter matches."""
    fleet, ticked = readiness.list_readiness(request.user), ids(request, "cluster")
    return fleet.filter(pk__in=ticked) if ticked else _filter(request, fleet).qs


def _graphs_link(request: Request, releases: list[FleetRelease]) -> dict[str, int] | None:
    """Return how many update graphs there are and how many are stale, for an admin of OpenShift clusters."""
    if not (request.user.is_admin and any(each.distribution in OPENSHIFTS for each in releases)):
        return None
    graphs = access.graphs(request.user).only("loaded_at")
    return {"loaded": len(graphs), "stale": sum(each.is_stale for each in graphs)}


def _tiles(releases: list[FleetRelease], today: date) -> list[Tile]:
    def in_state(label: str, severity: str, state: State) -> Tile:
        return Tile(label, severity, sum(each.clusters for each in releases if each.support.state is state), state)

    soon = sum(each.clusters for each in releases if each.support.ends_within(ENDING_DAYS, today))
    return [
        in_state("Out of support", "bad", State.ENDED),
        Tile(f"Ends within {ENDING_DAYS} days", "warn", soon, ends_within=str(ENDING_DAYS)),
        in_state("On extended support", "active", State.EXTENDED),
        in_state("Supported", "good", State.SUPPORTED),
        in_state("No dates known", "quiet", State.UNKNOWN),
    ]


def _row(cluster: Cluster, table: SupportTable, now: datetime, *, selectable: bool) -> SafeString:
    row = readiness.row_of(cluster, table, now)
    return _render(
        replace(row, labels=None),  # A dict cannot be part of a cache key.
        now.date(),
        labels=scope_text([row.labels]),
        next_support=table.support(row.distribution, row.next_version, now.date()).state,
        step_id=cluster.step_id,
        selectable=selectable,
    )


@lru_cache(maxsize=2048)
def _render(row: Row, today: date, **more: Any) -> SafeString:
    """Render a row. Its arguments are all that the template gets, so a cached row cannot be out of date."""
    deadline = row.support.deadline
    context = {
        "row": row,
        "severity": support_severity(row.support, today),
        "days": deadline and (deadline - today).days,
        "addons": list(map(describe_addon, row.addons)),
    }
    return render_to_string("readiness/row.html", context | more)
