from django.urls import include, path, register_converter
from django.urls.converters import IntConverter
from django.utils.module_loading import import_string

from dashboard import probes
from dashboard.pages import (
    account,
    audit,
    clusters,
    connections,
    fleet,
    history,
    holds,
    plans,
    policies,
    preflight,
    sign_in,
    steps,
    users,
)


class _Id(IntConverter):
    regex = "[0-9]{1,18}"  # What fits a database's integer.


register_converter(_Id, "id")
handler404 = "dashboard.pages.base.not_found"

urlpatterns = [
    path("api/v1/", include("api.urls")),
    path("healthz", probes.healthz),
    path("readyz", probes.readyz),
    path("metrics", import_string("api.views.metrics.Metrics").as_view()),
    path("sign-in/", sign_in.sign_in, name="sign-in"),
    path("sign-in/link/", sign_in.by_link, name="sign-in-link"),
    path("sign-in/sso/", sign_in.by_provider, name="sso"),
    path("sign-in/sso/callback/", sign_in.from_provider, name="sso-callback"),
    path("account/", account.account, name="account"),
    path("account/password/", account.password, name="password"),
    path("tokens/<id:pk>/revoke/", account.revoke_token, name="revoke-token"),
    path("users/", users.index, name="users"),
    path("users/new/", users.add, name="add-user"),
    path("users/<id:pk>/", users.detail, name="user"),
    path("users/<id:pk>/link/", users.link, name="user-link"),
    path("users/<id:pk>/disable/", users.disable, name="disable-user"),
    path("users/<id:pk>/enable/", users.enable, name="enable-user"),
    path("users/<id:pk>/tokens/", account.create_token, name="create-token"),
    path("sign-out/", sign_in.sign_out, name="sign-out"),
    path("", fleet.fleet, name="fleet"),
    path("audit/", audit.audit, name="audit"),
    path("audit/<id:pk>/", audit.entry, name="audit-entry"),
    path("audit.csv", audit.export, name="audit-export"),
    path("connections/", connections.index, name="connections"),
    path("connections/new/", connections.add, name="add-connection"),
    path("connections/<id:pk>/", connections.detail, name="connection"),
    path("connections/<id:pk>/credentials/", connections.replace, name="replace-credentials"),
    path("connections/rbac.yaml", connections.download_rbac, name="rbac"),
    path("connections/<id:pk>/rights/", connections.check_rights, name="check-rights"),
    path("connections/<id:pk>/remove/", connections.remove, name="remove-connection"),
    path("policies/", policies.index, name="policies"),
    path("policies/new/", policies.edit, name="add-policy"),
    path("policies/<id:pk>/", policies.detail, name="policy"),
    path("policies/<id:pk>/change/", policies.edit, name="edit-policy"),
    path("policies/<id:pk>/remove/", policies.remove, name="remove-policy"),
    path("clusters/<id:pk>/", clusters.overview, name="cluster"),
    path("clusters/<id:pk>/settings/", clusters.settings, name="cluster-settings"),
    path("clusters/<id:pk>/emergency/", clusters.declare_emergency, name="declare-emergency"),
    path("clusters/<id:pk>/emergency/end/", clusters.end_emergency, name="end-emergency"),
    path("clusters/<id:pk>/policy/", policies.of_cluster, name="cluster-policy"),
    path("clusters/<id:pk>/preflight/", preflight.check, name="preflight"),
    path("clusters/<id:pk>/timeline/", history.timeline, name="timeline"),
    path("clusters/<id:pk>/node/", history.node, name="node"),
    path("clusters/<id:pk>/history/", history.index, name="history"),
    path("clusters/<id:pk>/history/compare/", history.compare, name="compare"),
    path("clusters/<id:pk>/history/<id:revision>/", history.snapshot, name="past-snapshot"),
    path("clusters/<id:pk>/plan/", plans.new, name="plan"),
    path("clusters/<id:pk>/plan/suggested/", plans.suggested, name="suggested-plan"),
    path("clusters/<id:pk>/hold/", holds.hold_cluster, name="hold-cluster"),
    path("upgrades/<id:pk>/", plans.detail, name="upgrade"),
    path("upgrades/<id:pk>/amend/", plans.amend, name="amend"),
    path("upgrades/<id:pk>/cancel/", plans.cancel, name="cancel"),
    path("steps/<id:pk>/", steps.detail, name="step"),
    path("steps/<id:pk>/approve/", steps.approve, name="approve"),
    path("steps/<id:pk>/hold/", steps.hold, name="hold"),
    path("steps/<id:pk>/release/", steps.release, name="release"),
    path("steps/<id:pk>/waive/", steps.waive, name="waive"),
    path("steps/<id:pk>/skip/", steps.skip, name="skip"),
    path("steps/<id:pk>/fail/", steps.give_up, name="give-up"),
    path("steps/<id:pk>/retry/", steps.retry, name="retry"),
    path("holds/fleet/", holds.hold_fleet, name="hold-fleet"),
    path("holds/<id:pk>/", holds.detail, name="hold-detail"),
    path("holds/<id:pk>/release/", holds.release, name="release-hold"),
]
