"""The shapes that scripts rely on."""

import re
from io import StringIO

import pytest
from django.core.management import call_command
from django.test import Client

from dashboard.models import Connection


def test_fields(product, openshift):
    openshift()
    upgrade = product.plan("prod", "4.18.11")
    step, cluster = upgrade["steps"][0], product.cluster("prod")
    snapshot = cluster["snapshot"]
    pool = snapshot["pools"][0]
    for found, promised in [
        (product.api.get("clusters/"), "results next"),
        (cluster, "id name platform observed_at snapshot"),
        (snapshot, "format name platform version target_version control_plane pools findings"),
        (snapshot["control_plane"], "version assessment updated total"),
        (pool, "name role version assessment updated total pauses nodes"),
        (pool["nodes"][0], "name phase assessment version current_config desired_config message"),
        (upgrade, "id state steps"),
        (step, "id kind pool to_version state waiting_for evidence writes gates"),
        (step["gates"][0], "name result message objects waived"),
    ]:
        assert set(promised.split()) <= found.keys()
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", cluster["observed_at"])


def test_every_error_has_a_code_and_a_detail(product, openshift):
    openshift()
    step = product.plan("prod", "4.18.11")["steps"][0]
    anonymous = Client().get("/api/v1/clusters/")
    replies = [
        (anonymous.status_code, anonymous.json()),
        product.api_as("viewer").call("post", f"steps/{step['id']}/hold/", {"reason": "x"}),
        product.api.call("post", f"steps/{step['id']}/hold/", {"reason": " "}),
        product.api.call("post", "upgrades/", "{not json"),
        product.api.call("post", "upgrades/", {"cluster": 999}),
        product.api.call("post", "holds/", {"scope": "fleet", "cluster": step["cluster"], "reason": "x"}),
        product.api.call("get", "steps/999/"),
        product.api.call("get", "clusters"),
        product.api.call("post", f"steps/{step['id']}/release/", {"evidence": step["evidence"]}),
    ]
    assert [(status, body["code"]) for status, body in replies] == [
        (401, "not_signed_in"),
        (403, "not_allowed"),
        *[(400, "bad_input")] * 4,
        *[(404, "not_found")] * 2,
        (409, "not_held"),
    ]
    assert all(body.keys() == {"code", "detail"} and isinstance(body["detail"], str) for _, body in replies)


@pytest.mark.parametrize("route", ["apply/", "bundles/"])
def test_a_route_that_only_takes_posts_answers_other_methods(product, route):
    assert product.api.get(f"{route}?page=2", status=405)["code"] == "method_not_allowed"
    assert product.api.call("options", route, "")[0] == 200


def test_the_audit_trail_says_who_saw_what_and_outlives_the_cluster(product, openshift):
    openshift(pools={})
    upgrade = product.plan("prod", "4.18.11")
    step = upgrade["steps"][0]
    product.api_as("oncall", "operator").post(f"steps/{step['id']}/approve/", {"evidence": step["evidence"]})
    connection = f"connections/{product.cluster('prod')['connection']}/"
    product.api.delete(connection, status=409)
    product.api.post(f"upgrades/{upgrade['id']}/cancel/", {"reason": "Retiring it"})
    product.api.delete(connection, status=204)

    (entry,) = product.api.get("audit/?action=step.approved")["results"]
    assert (entry["actor"], entry["evidence"], entry["cluster_name"]) == ("oncall", step["evidence"], "prod")
    assert (entry["detail"]["gates"], entry["detail"]["writes"]) == (step["gates"], step["writes"])


def test_credentials_are_stored_encrypted_and_never_returned(product, standin):
    connection = product.connect("prod", standin.kubeconfig())
    token = Connection.objects.get().credentials.token
    assert token in standin.kubeconfig()
    assert token not in f"{list(Connection.objects.values())}{connection}{product.api.get('audit/')}"


def test_the_schema_is_valid_and_served(product):
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=StringIO())
    assert "/api/v1/steps/{id}/approve/" in product.api.get("schema/")["paths"]


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", "dashboard", "--check", "--dry-run", stdout=StringIO())
