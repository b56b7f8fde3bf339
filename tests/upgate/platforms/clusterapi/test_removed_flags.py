"""The flags in the specs that new Machines are made from."""

import pytest

from upgate.lab.clusterapi.dialect import nest
from upgate.lab.crds import permissive_crd
from upgate.lab.kinds import Kind

TEMPLATE = Kind("bootstrap.cluster.x-k8s.io/v1beta2", "KubeadmConfigTemplate", "kubeadmconfigtemplates", True)
KUBEADM = ("spec", "kubeadmConfigSpec", "clusterConfiguration")
BUILDS = {"rke2": "+rke2r1"}


def judged(b, position=0):
    plan = b.plan("v1.33.1" + BUILDS.get(b.cluster.blueprint.provider, ""), ())
    b.steps = plan.steps[position:]
    gate = b.gates(plan, position)["removed-flags"]
    return gate.result, gate.objects


@pytest.mark.parametrize(
    ("provider", "path", "given", "result"),
    [
        ("kubeadm", (*KUBEADM, "apiServer"), {"cloud-provider": "external"}, "fail"),
        ("kubeadm", (*KUBEADM, "scheduler"), [{"name": "feature-gates", "value": "AppArmor=true"}], "fail"),
        ("kubeadm", (*KUBEADM, "controllerManager"), {"cloud-provider": "external"}, "pass"),
        ("rke2", ("spec", "serverConfig", "kubeAPIServer"), ["--cloud-provider=external"], "fail"),
    ],
)
def test_a_control_planes_flags(bench, provider, path, given, result):
    b = bench(version="v1.32.4" + BUILDS.get(provider, ""), provider=provider, control_plane=1)
    b.cluster.edit("control-plane", nest(given, *path, "extraArgs"))
    assert judged(b)[0] == result


def test_a_workers_flags_warn_and_then_block_its_own_step(bench):
    b = bench(version="v1.32.4", control_plane=1)
    b.server.api.install_crds([permissive_crd(TEMPLATE)])
    path = ("template", "spec", "joinConfiguration", "nodeRegistration", "kubeletExtraArgs")
    b.server.api.create(TEMPLATE.new("prod", "default", spec=nest({"feature-gates": "AppArmor=true"}, *path)))
    objects = ["KubeadmConfigTemplate/default/prod"]
    assert [judged(b, 0), judged(b, 1)] == [("warn", objects), ("fail", objects)]


def test_a_flag_that_the_class_sets_by_version_only_warns(bench):
    b = bench(version="v1.32.4", control_plane=1, topology=True)
    b.cluster.edit("control-plane", nest({"cloud-provider": "external"}, *KUBEADM, "apiServer", "extraArgs"))
    assert judged(b)[0] == "fail"
    patch = {"enabledIf": '{{ semverCompare "< 1.33" .builtin.controlPlane.version }}', "name": "cloud-provider"}
    b.server.api.merge_patch(
        b.lab.dialect.kind("ClusterClass"), "prod-class", {"spec": {"patches": [patch]}}, "default"
    )
    b.previous, b.steps = None, []
    assert judged(b)[0] == "warn"


@pytest.mark.parametrize(("position", "resource"), [(0, "kubeadmcontrolplanes"), (1, "machinedeployments")])
def test_the_flags_of_a_group_that_cannot_be_read_are_unknown(bench, position, resource):
    b = bench(version="v1.32.4", control_plane=1)
    plan = b.plan("v1.33.1", ())
    b.steps = plan.steps[position:]
    b.server.forbid(resource)
    assert b.gates(plan, position)["removed-flags"].result == "unknown"
