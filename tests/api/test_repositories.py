"""Repositories and sources, as an admin sets them up."""

import pytest

from dashboard.models import Repository
from upgate.errors import BadInput
from upgate.git.address import Address
from upgate.git.source import parse_edits

TOKEN = "glpat-do-not-show"
FLEET = {"name": "fleet", "kind": "gitlab", "url": "https://127.0.0.1:1", "project": "acme/k8s/fleet", "token": TOKEN}
EDIT = {"path": "prod.yaml", "field": "spec.version", "value": "{version}"}


def test_a_repository_is_added_used_changed_and_removed_and_its_token_never_shows(product, openshift):
    openshift()
    api, cluster = product.api, f"clusters/{product.cluster('prod')['id']}/"
    made = api.post("repositories/", FLEET, status=201)
    route, source = f"repositories/{made['id']}/", {"repository": made["id"], "branch": "main", "edits": [EDIT]}
    assert api.post("repositories/", FLEET | {"name": "Fleet"}, status=400)["code"] == "name_taken"
    assert api.get(cluster)["source"] is None
    assert api.patch(cluster, {"source": source})["source"] == source
    api.patch(cluster, {"source": source})
    assert len(api.get("audit/?action=source.set")["results"]) == 1
    assert api.delete(route, status=409)["code"] == "in_use"

    api.patch(route, {"url": "https://127.0.0.1:2"}, status=400)
    assert api.patch(route, {"name": "renamed"})["name"] == "renamed"
    assert Repository.objects.get().address.token == TOKEN
    pages = [product.pages_as().get(path).content.decode() for path in ("/repositories/", f"/{route}")]
    assert TOKEN not in f"{made}{pages}{api.get('repositories/')}{api.get('audit/')}{list(Repository.objects.values())}"

    assert api.patch(cluster, {"source": None})["source"] is None
    api.delete(route, status=204)


def test_a_refused_change_to_a_cluster_stores_no_part_of_it(product, fleet):
    fleet.plain("a")
    api, cluster = product.api, f"clusters/{product.cluster('a')['id']}/"
    source = {"repository": api.post("repositories/", FLEET, status=201)["id"], "branch": "main", "edits": [EDIT]}
    api.patch(cluster, {"source": source, "labels": {"not a": "label"}}, status=400)
    assert api.get(cluster)["source"] is None


@pytest.mark.parametrize(
    "wrong",
    [
        {"url": "http://git.example.com"},
        {"url": f"https://me:{TOKEN}@git.example.com"},
        {"url": "https://git.example.com/acme/k8s/fleet.git"},
        {"url": "git.example.com"},
        {"kind": "github"},
        {"kind": "svn"},
        {"project": "acme/.."},
        {"token": f"{TOKEN}\nX: y"},
        {"certificate_authority": "no"},
    ],
)
def test_a_wrong_address_is_refused(wrong):
    given = {name: value for name, value in (FLEET | wrong).items() if name != "name"}
    with pytest.raises(BadInput) as error:
        Address.checked(**given)
    assert TOKEN not in error.value.message


@pytest.mark.parametrize(
    "edits",
    [
        [],
        [EDIT, EDIT | {"field": "spec[version]"}],
        [EDIT | {"path": "../prod.yaml"}],
        [EDIT | {"path": "/prod.yaml"}],
        [EDIT | {"field": "."}],
        [EDIT | {"value": "4.18"}],
        [EDIT | {"value": "{version}-{major}"}],
        [EDIT | {"value": "{version}\nadmin: true"}],
        [EDIT | {"file": "x"}],
    ],
)
def test_wrong_edits_are_refused(edits):
    with pytest.raises(BadInput):
        parse_edits(edits)
