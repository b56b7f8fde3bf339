"""Holds that are wider than a step: what they have stopped, what still moves, and what a release does."""

from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse

from dashboard.actions import holds
from dashboard.models import Hold
from dashboard.pages.base import Live, Request, button, page, paged, text
from dashboard.queries.holds import Progress, at_release, covered, describe, summarise_release, tally
from dashboard.security import access

TILES = [
    (Progress.MOVING, "Still moving", "warn"),
    (Progress.UNCONFIRMED, "Not confirmed yet", "warn"),
    (Progress.STOPPED, "Stopped", "good"),
    (Progress.IDLE, "Were idle", "good"),
]


@button()
def hold_fleet(request: Request) -> HttpResponse:
    return redirect("hold-detail", holds.hold_fleet(request.actor, text(request, "reason")).pk)


@button()
def hold_cluster(request: Request, pk: int) -> str:
    cluster = access.clusters(request.user).get(pk=pk)
    holds.hold_cluster(request.actor, cluster, text(request, "reason"))
    return f"The hold on {cluster} is set."


@page(live=Live.SHARED)
def detail(request: Request, pk: int) -> HttpResponse:
    hold = access.holds(request.user).get(pk=pk)
    if hold.step:
        return redirect(hold.step)
    user = request.user
    context: dict[str, Any] = {"hold": hold}
    if hold.released_at:
        context["page"] = context["clusters"] = paged(request, at_release(hold, access.recorded_clusters(user)))
    else:
        clusters = covered(hold, access.clusters(user))
        counts, page = tally(clusters), paged(request, clusters)
        context |= {
            "may_release": user.is_operator if hold.subject else user.is_fleet_operator,
            "other_holds": _covering(hold),
            "tiles": [(label, counts[progress], severity) for progress, label, severity in TILES],
            "page": page,
            "clusters": list(map(describe, page)),
        }
    return TemplateResponse(request, "hold.html", context)


@button()
def release(request: Request, pk: int) -> str:
    hold = access.holds(request.user).get(pk=pk)
    holds.release_hold(request.actor, hold)
    if other := _covering(hold).first():
        return f"Released. Nothing resumes yet: the hold by {other.actor} on the {other.scope} is still in force."
    hold.refresh_from_db()
    return f"Released. {summarise_release(hold, at_release(hold, access.clusters(request.user)))}"


def _covering(hold: Hold) -> QuerySet[Hold]:
    same = Q(scope=hold.scope, cluster=hold.cluster_id, rollout=hold.rollout_id, wave=hold.wave_id)
    wider = Q(scope=Hold.Scope.FLEET) | Q(scope=Hold.Scope.ROLLOUT, rollout=hold.rollout_id or 0)
    return Hold.objects.filter(same | wider, released_at=None).exclude(pk=hold.pk).order_by("id")
