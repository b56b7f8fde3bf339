"""What surrounds every page: the navigation, and banners that nobody should miss."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from dashboard.db import clock, disk
from dashboard.models import Role, User
from dashboard.pages.refusals import last_refusal
from dashboard.queries import fleet
from dashboard.queries.policies import policy_for

# Label, route and the least role that sees it.
NAVIGATION = [
    ("Fleet", "fleet", Role.VIEWER),
    ("Readiness", "readiness", Role.VIEWER),
    ("Rollouts", "rollouts", Role.VIEWER),
    ("Handover", "handover", Role.VIEWER),
    ("CRD checks", "crd-checks", Role.VIEWER),
    ("Audit", "audit", Role.VIEWER),
]
# In the bar on a wide screen, and in the menu on a narrow one.
SETUP = [
    ("Connections", "connections", Role.VIEWER),
    ("Git", "repositories", Role.ADMIN),
    ("Policies", "policies", Role.VIEWER),
    ("Notifications", "destinations", Role.ADMIN),
    ("Users", "users", Role.ADMIN),
]
MENU = [
    ("Account and tokens", "account", Role.VIEWER),
    ("Update graphs", "graphs", Role.ADMIN),
    ("API reference", "api:docs", Role.VIEWER),
]
CLUSTER_TABS = [
    ("Overview", "cluster", Role.VIEWER),
    ("Pre-flight", "preflight", Role.VIEWER),
    ("Operators", "operators", Role.VIEWER),
    ("CRDs", "cluster-crds", Role.VIEWER),
    ("Timeline", "timeline", Role.VIEWER),
    ("History", "history", Role.VIEWER),
    ("Policy", "cluster-policy", Role.VIEWER),
    ("Git", "cluster-source", Role.ADMIN),
    ("Settings", "cluster-settings", Role.ADMIN),
]


def context(request: HttpRequest) -> dict[str, Any]:
    user = getattr(request, "user", None)
    common = {"frame": "frame/page.html", "banner": settings.BANNER, "as_of": None}
    if not isinstance(user, User):
        return common

    def allowed(links: list[tuple[str, str, Role]]) -> list[tuple[str, str]]:
        return [(label, route) for label, route, role in links if user.has_role(role)]

    view = request.resolver_match.func if request.resolver_match else None
    now = clock.now()
    emergencies = SimpleLazyObject(lambda: fleet.emergencies(user, now))
    return common | {
        "upgate_version": settings.VERSION,
        "navigation": allowed(NAVIGATION),
        "setup": allowed(SETUP),
        "menu": allowed(MENU),
        "cluster_tabs": allowed(CLUSTER_TABS),
        "is_live": getattr(view, "live", None) and request.method == "GET",
        "now": now,
        "refusal": last_refusal(request),
        "storage_problem": disk.recent_problem(),
        "fleet_holds": lambda: fleet.fleet_holds(),
        "emergencies": emergencies,
        "overridden": lambda: [(each, policy_for(each.cluster).requirements) for each in emergencies],
    }
