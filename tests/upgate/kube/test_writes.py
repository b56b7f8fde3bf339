"""Replacing an object on a real API server, which must never leave it deleted."""

import pytest

from upgate.kube import kubeconfig, writes
from upgate.kube.client import Client
from upgate.kube.core import CONFIG_MAPS
from upgate.kube.errors import ClusterError
from upgate.lab.kinds import CONFIG_MAP, Kind
from upgate.lab.standin import Fault
from upgate.lab.waiting import wait_until

RBAC = "rbac.authorization.k8s.io"
ROLE, BINDING = Kind(f"{RBAC}/v1", "Role", "roles", True), Kind(f"{RBAC}/v1", "RoleBinding", "rolebindings", True)


def replacement(server, name, *verbs, data=None):
    """Return a client that has only these verbs on a new immutable ConfigMap, and the write that replaces it."""
    api = server.api
    api.ensure_namespace(name)
    api.create(CONFIG_MAP.new("mirror", name, data={"config": "old"}, immutable=True))
    api.create(ROLE.new("upgate", name, rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]))
    role, user = {"apiGroup": RBAC, "kind": "Role", "name": "upgate"}, {"kind": "User", "name": "upgrader"}
    api.create(BINDING.new("upgate", name, roleRef=role, subjects=[user]))
    new = CONFIG_MAP.new("mirror", name, data=data or {"config": "new"})
    write = writes.Write(
        key="replace", summary="", target=writes.Target.of(CONFIG_MAPS, "mirror", name), replacement=new
    )
    client = Client(kubeconfig.from_text(server.kubeconfig("upgrader")))

    def precondition():
        try:
            return writes.prepare(client, write)
        except ClusterError:  # The role has yet to take effect.
            return None

    return client, write, "operation", wait_until(precondition)


def test_an_object_is_deleted_and_created(module_apiserver):
    sending = replacement(module_apiserver, "allowed", "get", "delete", "create")
    assert writes.send(*sending) is writes.resolve(*sending) is writes.WriteOutcome.LANDED
    assert module_apiserver.api.get(CONFIG_MAP, "mirror", "allowed")["data"] == {"config": "new"}


@pytest.mark.parametrize(
    ("name", "verbs", "data"),
    [("forbidden", ["get", "delete"], None), ("invalid", ["get", "delete", "create"], {"not a key": ""})],
)
def test_nothing_is_deleted_that_could_not_be_created(module_apiserver, name, verbs, data):
    with pytest.raises(ClusterError) as refusal:
        writes.send(*replacement(module_apiserver, name, *verbs, data=data))
    assert refusal.value.changed_nothing
    assert module_apiserver.api.get(CONFIG_MAP, "mirror", name)["data"] == {"config": "old"}


def test_a_create_that_a_controller_made_is_not_taken_for_upgates(module_apiserver):
    sending = replacement(module_apiserver, "overtaken", "get", "delete", "create")
    module_apiserver.api.delete(CONFIG_MAP, "mirror", "overtaken")
    module_apiserver.api.create(CONFIG_MAP.new("mirror", "overtaken"))
    assert writes.resolve(*sending) is writes.WriteOutcome.RECREATED_BY_ANOTHER


def test_a_patch_whose_object_was_replaced_is_not_called_fenced_and_the_new_one_is_left_alone(module_apiserver):
    client, write, operation, precondition = replacement(module_apiserver, "rebuilt", "get", "patch")
    module_apiserver.api.delete(CONFIG_MAP, "mirror", "rebuilt")
    new = module_apiserver.api.create(CONFIG_MAP.new("mirror", "rebuilt"))
    patch = writes.Write(key="patch", summary="", target=write.target, patch={})
    assert writes.resolve(client, patch, operation, precondition) is writes.WriteOutcome.UNKNOWN
    assert module_apiserver.api.get(CONFIG_MAP, "mirror", "rebuilt") == new


@pytest.mark.parametrize("status", [404, 409])
def test_a_fence_that_is_always_refused_is_not_sent_for_ever(standin, status):
    standin.api.ensure_namespace("fenced")
    standin.api.create(CONFIG_MAP.new("mirror", "fenced"))
    client = Client(kubeconfig.from_text(standin.kubeconfig()))
    write = writes.Write(key="patch", summary="", target=writes.Target.of(CONFIG_MAPS, "mirror", "fenced"), patch={})
    precondition = writes.prepare(client, write)
    refusals = standin.inject(Fault(status=status, verbs=["patch"], times=3))
    with pytest.raises(ClusterError, match=f"with {status}"):
        writes.resolve(client, write, "operation", precondition)
    assert refusals.hits == 2
    assert writes.resolve(client, write, "operation", precondition) is writes.WriteOutcome.FENCED
