import base64
import gzip
import json

import pytest

from tests.support.health import Poller
from tests.support.saved import saved_gate
from upgate.engine import rbac
from upgate.extensions.helm.manifests import MAX_RELEASE_BYTES
from upgate.lab.kinds import SECRET
from upgate.lab.nodes import build_node
from upgate.lab.waiting import wait_until
from upgate.snapshots.model import encode

CRON = "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata: {name: hunter2}\n"
CURRENT = "apiVersion: batch/v1\nkind: CronJob\n"


def release(manifest, revision=1, status="deployed", packed=None):
    packed = packed or gzip.compress(json.dumps({"manifest": manifest, "config": {"password": "hunter2"}}).encode())
    labels = {"owner": "helm", "name": "books", "status": status, "version": str(revision)}
    data = {"release": base64.b64encode(base64.b64encode(packed)).decode()}
    return SECRET.new(
        f"sh.helm.release.v1.books.v{revision}", "default", labels=labels, type="helm.sh/release.v1", data=data
    )


def checked(*secrets):
    whole = [{"apiVersion": "v1", "kind": "SecretList", "items": secrets}] if secrets else []
    return saved_gate("helm-releases", *whole, version="v1.24.9", target="v1.25.3")


@pytest.mark.parametrize(
    ("manifest", "result"),
    [
        (f"{CURRENT}---\n{CRON}", "fail"),
        ("---\r\n  kind: \"CronJob\"  # Why.\r\n  a: 1\r\n  a: 2\r\n  apiVersion: 'batch/v1beta1'\r\n", "fail"),
        ('{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "batch/v1beta1", "kind": "CronJob"}]}', "fail"),
        ("apiVersion: extensions/v1beta1\nkind: Ingress\n", "warn"),
        ("apiVersion: autoscaling/v2beta2\nkind: HorizontalPodAutoscaler\n", "pass"),
        ("apiVersion: storage.k8s.io/v1beta1\nkind: CSIStorageCapacity\n", "pass"),
        (f"{CURRENT}owner: {{apiVersion: batch/v1beta1, kind: CronJob}}\n# apiVersion: batch/v1beta1\n", "pass"),
        (f"{CRON}{{hunter2", "warn"),
        (f"{CRON}a: {'[' * 5000}", "warn"),
    ],
    ids=range(9),
)
def test_what_a_manifest_holds(manifest, result):
    found = checked(release(manifest))
    assert (found.result, found.objects) == (result, [] if result == "pass" else ["HelmRelease/default/books"])
    assert "hunter2" not in found.message


@pytest.mark.parametrize(
    ("revisions", "result"),
    [
        ([(CRON, 1, "superseded"), (CURRENT, 2, "deployed")], "pass"),
        ([(CRON, 9, "deployed"), (CURRENT, 10, "deployed")], "pass"),
        ([(CRON, 1, "deployed"), (CURRENT, 2, "failed")], "fail"),
        ([(CRON, 1, "failed")], "fail"),
        ([(CRON, 1, "uninstalled")], "pass"),
    ],
)
def test_only_the_revision_that_helm_would_upgrade_from_counts(revisions, result):
    assert checked(*(release(*each) for each in revisions)).result == result


def test_a_release_that_cannot_be_unpacked_or_was_not_saved_is_not_called_safe():
    too_large = gzip.compress(b'{"manifest": "' + b" " * MAX_RELEASE_BYTES + b'"}', 1)
    assert checked(release("", packed=too_large)).result == checked(release("", packed=b"\x1f\x8b?")).result == "warn"
    assert checked().causes == ["not-saved"]


def test_one_namespaces_releases_do_not_stand_for_the_cluster():
    found = saved_gate("helm-releases", release(CURRENT), version="v1.24.9", target="v1.25.3")
    assert (found.result, found.checked) == ("warn", False)
    assert "not kube-system" in found.message
    assert "owner%3Dhelm" in found.remedy


@pytest.mark.slow
def test_secrets_are_read_only_after_the_opt_in(real_apiserver):
    server = real_apiserver
    server.api.apply(build_node("a", "v1.34.3"))
    server.api.apply(release("apiVersion: networking.k8s.io/v1beta1\nkind: ServiceCIDR\nnote: hunter2\n"))

    def grant(**options):
        for each in rbac.manifests(rbac.ClusterRole.OBSERVER, **options):
            if "subjects" in each:
                each["subjects"] = [{"kind": "User", "name": "observer"}]
            server.api.apply(each)

    grant()
    assert Poller(server).plan_to("v1.37.0").gate("helm-releases").objects == []
    grant(helm_releases=True)
    wait_until(lambda: Poller(server).plan_to("v1.37.0").gate("helm-releases").result == "fail")
    observer = Poller(server, "observer")
    wait_until(lambda: observer.plan_to("v1.37.0").gate("helm-releases").result == "fail")
    assert b"hunter2" not in encode(observer.snapshot)


def test_without_the_opt_in_a_step_that_removes_apis_has_a_routine_warning(standin, openshift):
    found = Poller(standin).plan_to("4.19.6").gate("helm-releases")
    assert (found.result, found.routine) == ("warn", "no-helm-access")
    assert "secrets" not in {each.target.plural for each in standin.requests}
