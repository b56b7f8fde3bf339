"""`upgate backup` and `upgate restore`."""

import gzip
import json
import stat
from datetime import UTC, datetime

import pytest
from django.apps import apps
from django.conf import settings
from django.core.management import call_command

from dashboard.actions import confirmations
from dashboard.audit import SHELL
from dashboard.maintenance import backup
from dashboard.models import AuditEntry, User
from tests import ROOT
from tests.support.installation import Installation
from tests.support.openshift import paused, requested
from upgate.errors import BadInput, NotPossible
from upgate.lab.openshift.faults import DegradedOperator

MOMENT = datetime(2026, 3, 1, 3, 0, 0, 123456, UTC)
CHANGED_BY_A_RESTORE = ("cluster", "connection", "emergency", "notification", "member", "user", "token", "proposal")
SAMPLES = {"DateTimeField": MOMENT, "DateField": MOMENT.date(), "JSONField": {}, "BinaryField": b"\0\xff"}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup.jsonl.gz"


def rows(path):
    _, *lines = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    return {(row["model"], row["pk"]): row["fields"] for row in lines}


def empty_the_database():
    call_command("flush", interactive=False)


def restore_and_confirm(file):
    empty_the_database()
    backup.restore(SHELL, file)
    confirmations.confirm(SHELL, confirmations.waiting_users())


def any_row(model):
    """Return a row of the model, made up from its columns if none exists, so that new models are covered too."""

    def sample(field):
        if field.is_relation:
            return any_row(field.related_model)
        text = "é" if field.get_internal_type() in ("CharField", "TextField") else 1
        return field.choices[0][0] if field.choices else SAMPLES.get(field.get_internal_type(), text)

    needed = [each for each in model._meta.fields if not (each.null or each.has_default() or each.auto_created)]
    return model.objects.first() or model.objects.create(**{each.name: sample(each) for each in needed})


def test_an_approval_from_before_a_restore_does_not_fire(product, openshift, standin, file):
    cluster = openshift()
    step = product.plan("prod", "4.18.11")["steps"][0]
    product.approve(step)
    backup.write(file)
    product.hold(step, "The backup does not know of this")

    restore_and_confirm(file)
    assert product.gates(step)["fresh-evidence"]["result"] == "unknown"
    product.work()
    assert product.state(step) == "held"
    (hold,) = product.api.get("holds/?active=true")["results"]
    product.api.post(f"holds/{hold['id']}/release/")
    product.work()
    assert (product.state(step), standin.writes()) == ("ready", [])

    product.approve(step)
    product.run_until(lambda: requested(cluster), cluster)


def test_a_waiver_or_a_first_signature_from_before_a_restore_no_longer_counts(product, openshift, file):
    cluster = openshift()
    cluster.inject(DegradedOperator("etcd"))
    cluster.tick()
    step, reason = product.plan("prod", "4.18.11")["steps"][0], {"reason": "Known"}
    product.api.post(f"steps/{step['id']}/waive/", reason | {"gate": "operators"})
    product.api.post("policies/", {"name": "all", "rules": {"approval": {"second_person": True}}})
    product.api_as("ana", "operator").post(f"steps/{step['id']}/skip/", reason, status=409)
    assert product.gates(step)["operators"]["waived"]
    backup.write(file)

    restore_and_confirm(file)
    product.work()
    assert not product.gates(step)["operators"]["waived"]
    assert product.api.post(f"steps/{step['id']}/skip/", reason, status=409)["code"] == "needs_second_person"


def test_a_restore_stops_a_pool_that_is_rolling(product, rolling, file):
    cluster, step = rolling
    backup.write(file)
    restore_and_confirm(file)
    product.run_to(step, "held", cluster)
    assert paused(cluster)


@pytest.mark.slow
def test_every_row_of_every_model_moves_to_postgresql(product, openshift, postgres, file, tmp_path):
    openshift()
    upgrade = product.plan("prod", "4.18.11")
    product.approve(upgrade["steps"][0])
    product.work()
    product.api.post(f"upgrades/{upgrade['id']}/cancel/", {"reason": "So that the restore changes little"})
    product.work()
    product.api.post("policies/", {"name": "fleet", "rules": {"soak_minutes": 1}})
    for model in backup.models():
        any_row(model)
    backup.write(file)
    before = rows(file)
    tables = {model._meta.label_lower for model in apps.get_models()}
    assert {name for name in tables if name.startswith("dashboard.")} - {model for model, _ in before} == {
        "dashboard.fleet",
        "dashboard.heartbeat",
    }
    assert {name.partition(".")[0] for name in tables} == {"dashboard", "auth", "contenttypes", "sessions"}

    with Installation(postgres.url) as upgate:  # With an encryption key of its own, which is the wrong one.
        said = upgate.run("restore", file, status=1).stderr
        assert "The data is whole" in said
        assert "UPGATE_ENCRYPTION_KEY" in said
        upgate.run("backup", tmp_path / "again")
        upgate.run("restore", "--in-place", UPGATE_ENCRYPTION_KEY=settings.ENCRYPTION_KEYS[0])
    after = rows(tmp_path / "again")
    before = {key: row for key, row in before.items() if key[0] != "dashboard.signinlink"}  # A restore ends them.
    changed = {(key[0], name) for key, row in before.items() for name in row if after[key][name] != row[name]}
    assert {model for model, _ in changed} <= {f"dashboard.{name}" for name in CHANGED_BY_A_RESTORE}
    assert {name for model, name in changed if model in ("dashboard.user", "dashboard.token")} == {"unconfirmed"}
    assert ("dashboard.connection", "sealed_credentials") not in changed


def test_a_backup_is_private_holds_no_credential_and_overwrites_nothing(product, openshift, standin, file):
    openshift()
    backup.write(file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert standin.tokens["admin"].encode() not in gzip.decompress(file.read_bytes())
    with pytest.raises(BadInput, match="exists"):
        backup.write(file)
    with pytest.raises(BadInput, match="cannot be written"):
        backup.write(file.parent / "missing" / "backup")
    entries = AuditEntry.objects.count()
    with pytest.raises(NotPossible, match="never overwrites"):
        backup.restore(SHELL, file)
    assert AuditEntry.objects.count() == entries


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-20],
        lambda data: gzip.compress(b"".join(gzip.decompress(data).splitlines(keepends=True)[:-1])),
        lambda data: gzip.compress(gzip.decompress(data) + b"[]\n"),
        lambda data: (ROOT / "README.md").read_bytes(),
        lambda data: b"",
    ],
)
def test_a_damaged_backup_restores_nothing(product, file, damage):
    backup.write(file)
    file.write_bytes(damage(file.read_bytes()))
    empty_the_database()
    with pytest.raises(BadInput, match="Nothing was restored"):
        backup.restore(SHELL, file)
    assert not User.objects.exists()
