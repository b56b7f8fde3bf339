"""Pruning old history."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from dashboard.maintenance import retention
from dashboard.models import (
    Approval,
    AuditEntry,
    CrdCheck,
    Document,
    Notification,
    Operation,
    Revision,
    Transition,
    Upgrade,
)
from dashboard.storage import blobs, snapshots
from tests.support.evidence import Bundle
from tests.support.fleet import NEW
from tests.support.pager import Pager

YEAR = timedelta(days=365)


def age(revisions_before):
    """Move the past a year back, with an hour between revisions and each audit entry just after its own."""
    revisions = list(Revision.objects.filter(id__lt=revisions_before).order_by("id"))
    start = revisions[0].at - YEAR
    for entry in AuditEntry.objects.all():
        position = sum(revision.at <= entry.at for revision in revisions) - 1
        AuditEntry.objects.filter(pk=entry.pk).update(at=start + timedelta(hours=position, minutes=30))
    for position, revision in enumerate(revisions):
        Revision.objects.filter(pk=revision.pk).update(at=start + timedelta(hours=position))
    Transition.objects.update(at=F("at") - YEAR)
    Operation.objects.update(finished_at=F("finished_at") - YEAR)
    Upgrade.objects.update(created_at=start)


def in_force(moment):
    return snapshots.past(Revision.objects.filter(at__lte=moment).latest("id"))


def test_old_history_goes_and_what_each_decision_saw_stays(product, openshift, monkeypatch):
    monkeypatch.setattr(snapshots, "WHOLE_EVERY", 3)
    cluster = openshift(pools={"worker": 2})
    product.finish(product.plan("prod", "4.18.11"), cluster, ticks=4)
    product.work()
    age(Revision.objects.latest("id").pk)
    before = {revision.pk: snapshots.past(revision) for revision in Revision.objects.all()}
    seen = {entry.pk: in_force(entry.at) for entry in AuditEntry.objects.exclude(evidence="")}
    kept = [list(model.objects.values()) for model in (AuditEntry, Approval, Operation)]
    assert len(seen) >= 2
    assert Transition.objects.exists()

    retention.prune()

    after = {revision.pk: snapshots.past(revision) for revision in Revision.objects.all()}
    assert len(after) < len(before) - 3
    assert after.items() <= before.items()
    assert max(before) in after
    assert {entry.pk: in_force(entry.at) for entry in AuditEntry.objects.exclude(evidence="")} == seen
    assert [list(model.objects.values()) for model in (AuditEntry, Approval, Operation)] == kept
    assert not Transition.objects.exists()
    assert product.pages_as().get(f"/clusters/{product.cluster('prod')['id']}/history/").status_code == 200


def test_a_bundle_is_the_same_after_pruning(product, openshift, monkeypatch, travel):
    monkeypatch.setattr(snapshots, "WHOLE_EVERY", 2)
    cluster = openshift(masters=1, pools={"worker": 1})
    upgrade = product.plan("prod", "4.18.11")
    product.finish(upgrade, cluster, ticks=8)
    travel(days=1)
    cluster.apply_machine_config()
    for _ in range(8):
        travel(hours=1)
        cluster.tick()
        product.work()
    path, revisions = f"upgrades/{upgrade['id']}/", Revision.objects.count()
    before = Bundle.of(product.api, path).files
    travel(days=1000)
    retention.prune()
    after = Bundle.of(product.api, path).files
    assert Revision.objects.count() < revisions
    for name in ("records.jsonl", "approvals.json", "audit.jsonl", "snapshot-before.json", "snapshot-after.json"):
        assert after[name] == before[name]


def test_an_open_upgrade_keeps_its_whole_history(product, rolling):
    age(Revision.objects.latest("id").pk)
    Upgrade.objects.update(created_at=F("created_at") - YEAR)
    before = Revision.objects.count(), Transition.objects.count()
    retention.prune()
    assert (Revision.objects.count(), Transition.objects.count()) == before


def test_only_old_documents_that_nothing_names_are_pruned(product):
    named, unnamed, recent = (blobs.put(text) for text in (b"named", b"unnamed", b"recent"))
    Document.objects.exclude(pk=recent).update(needed_at=timezone.now() - timedelta(days=1000))
    CrdCheck.objects.create(name="A check", bundle=named, crds=[], created_by="admin", created_at=timezone.now())
    retention.prune()
    assert [blobs.get(each) for each in (named, unnamed, recent)] == [b"named", None, b"recent"]


def test_an_incident_that_outlasts_the_history_is_still_resolved(product, fleet, receiver):
    pager = Pager(product, receiver)
    fleet.plain("a")
    step = product.plan("a", NEW)["steps"][0]
    product.api.post(f"steps/{step['id']}/reject/", {"reason": "Not now"})
    assert pager.alerts == ["open"]
    Notification.objects.update(created_at=F("created_at") - YEAR)
    retention.prune()
    product.api.post(f"steps/{step['id']}/retry/")
    assert pager.alerts == ["resolved"]
    retention.prune()
    assert list(Notification.objects.values_list("event", flat=True)) == ["resolved"]
