import json

import pytest

from tests.support.health import Poller
from tests.support.saved import none_of, saved_gate
from upgate.errors import BadInput
from upgate.extensions.addons.evidence import Installed
from upgate.extensions.addons.fit import fit
from upgate.extensions.addons.table import known_addons
from upgate.lab.kinds import DEPLOYMENT, POD, Kind
from upgate.policy.addons import minors_in
from upgate.policy.layers import merge, read_layer
from upgate.policy.rules import Policy

HELM_RELEASE = Kind("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases", namespaced=True)
APPLICATION = Kind("argoproj.io/v1alpha1", "Application", "applications", namespaced=True)
DIGEST = "@sha256:" + "a" * 64
NAME, VERSION = "app.kubernetes.io/name", "app.kubernetes.io/version"
OWN = {"server": "https://kubernetes.default.svc"}
NO_DEPLOYMENTS = none_of("apps/v1", "Deployment")


def deployment(image, labels=None, namespace="kube-system", name="one", **spec):
    template = {"metadata": {"labels": {"run": name}}, "spec": {"containers": [{"name": "main", "image": image}]}}
    spec |= {"selector": {"matchLabels": {"run": name}}, "template": template}
    return DEPLOYMENT.new(name, namespace, labels=labels, spec=spec)


def helm_release(chart, version, *history, **spec):
    spec |= {"chart": {"spec": {"chart": chart, "version": version}}}
    return HELM_RELEASE.new("one", "kube-system", spec=spec, status={"history": list(history)})


def revision(number, status, app):
    return {"version": number, "status": status, "chartName": "kyverno", "chartVersion": "3.3.4", "appVersion": app}


def application(source, *images, destination=OWN):
    spec = {"source": source, "destination": destination}
    return APPLICATION.new("one", "kube-system", spec=spec, status={"summary": {"images": list(images)}})


def judged(*objects, **options):
    gate = saved_gate("addons", *objects, **options)
    return " ".join([gate.result, *gate.causes])


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (deployment(f"public.ecr.aws/karpenter/controller:1.5.2{DIGEST}"), "fail karpenter@1.5.2"),
        (deployment("mirror.example:5000/ecr/karpenter/controller:1.6.0", {VERSION: "1.5.2"}), "pass"),
        (deployment("mirror.example/mirrored-istio-pilot:1.24.2-distroless"), "fail istio@1.24.2-distroless"),
        (deployment("mirror.example/pilot:1.24.2", {"app": "istiod"}), "fail istio@1.24.2"),
        (deployment("mirror.example/pilot:1.24.2"), "pass"),
        (deployment("shop.example/autoscale-with-keda:1.0.0"), "pass"),
        (
            deployment(f"mirror.example/x{DIGEST}", {NAME: "cert-manager", VERSION: "v1.16.1"}),
            "fail cert-manager@v1.16.1",
        ),
        (deployment("ghcr.io/kedacore/keda:latest"), "warn unknown:keda@"),
        (deployment("ghcr.io/kedacore/keda:2.99.0"), "warn unknown:keda@2.99.0"),
        (deployment("ghcr.io/kedacore/keda:2.15.0", replicas=0), "pass"),
        (deployment("mcr.example/aks/karpenter/controller:0.37.0"), "warn unknown:karpenter@"),
        (deployment(f"quay.example/payload{DIGEST}", {"app": "keda-operator"}, "openshift-keda"), "warn not-saved"),
        (deployment("registry.k8s.io/autoscaling/cluster-autoscaler:v1.31.2"), "fail cluster-autoscaler@v1.31.2"),
        (deployment("registry.k8s.io/autoscaling/cluster-autoscaler:v1.33.0"), "warn cluster-autoscaler@v1.33.0"),
        (POD.new("one", "kube-system", spec={"containers": [{"image": "kyverno:v1.13.2"}]}), "fail kyverno@v1.13.2"),
        (helm_release("karpenter", "1.5.2"), "fail karpenter@1.5.2 not-saved"),
    ],
)
def test_add_ons_are_found_in_workloads_whatever_mirrors_them(item, expected):
    assert judged(item) == expected


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (helm_release("karpenter", ">=1.0.0"), "warn unknown:karpenter@"),
        (helm_release("karpenter", "1.5.2", kubeConfig={"secretRef": {"name": "other"}}), "pass"),
        (helm_release("kyverno", "3.3.4"), "warn unknown:kyverno@"),
        (
            helm_release("kyverno", "3.x", revision(3, "failed", "v1.16.0"), revision(2, "deployed", "v1.13.2")),
            "fail kyverno@v1.13.2",
        ),
        (application({"chart": "istiod", "targetRevision": "1.24.2"}), "fail istio@1.24.2"),
        (application({"chart": "istiod", "targetRevision": "1.28.0"}, "istio/pilot:1.24.2"), "fail istio@1.24.2"),
        (application({}, "istio/pilot:1.24.2", destination={"name": "elsewhere"}), "pass"),
    ],
)
def test_add_ons_are_found_in_flux_and_argo_cd(item, expected):
    assert judged(item, NO_DEPLOYMENTS) == expected


def test_what_runs_counts_before_what_is_declared():
    declared = helm_release("karpenter", "1.6.1")
    assert judged(deployment("karpenter/controller:1.5.2"), declared) == "fail karpenter@1.5.2"
    assert judged(deployment(f"karpenter/controller{DIGEST}"), declared) == "pass"


def test_files_without_workloads_are_no_pass():
    assert (judged(), judged(NO_DEPLOYMENTS)) == ("warn not-saved", "pass")


@pytest.mark.parametrize(
    ("name", "version", "minor", "fits", "needs"),
    [
        ("karpenter", "0.37.0", 35, False, "1.9"),
        ("karpenter", "1.0.4", 31, False, "1.0.5"),
        ("karpenter", "1.0.11", 31, True, "1.0.5"),
        ("karpenter", "0.16.3", 34, False, "1.6"),
        ("karpenter", "0.16.3", 22, None, "0.21"),
        ("karpenter", "1.14.1", 37, None, None),
        ("karpenter", "1.12.0", 37, False, None),
        ("cert-manager", "v1.13.3", 30, False, "1.14"),
        ("cluster-autoscaler", "v1.40.1", 40, True, "1.40"),
        ("kyverno", "v1.18.0", 32, False, "1.14"),
    ],
)
def test_the_lowest_version_that_fits_is_named(name, version, minor, fits, needs):
    found = fit(Installed(name, version, []), known_addons(Policy())[name], minor)
    assert (found.fits, found.needs) == (fits, needs)


def test_a_live_cluster_is_judged_for_each_hop_and_by_its_policy(standin, openshift):
    standin.api.ensure_namespace("kube-system")
    standin.api.apply(deployment("ghcr.io/kedacore/keda:2.17.1"))
    standin.api.apply(deployment("registry.example/acme/billing:2.3.0", name="billing"))

    def results(rules=""):
        poller = Poller(standin, addons=merge([read_layer(rules)]).addons)
        poller.plan_to("4.20.5", via=["4.19.5"])
        hops = [at for at, step in enumerate(poller.plan.steps) if step.kind == "control_plane"]
        return [" ".join([gate.result, *gate.causes]) for gate in (poller.gate("addons", at) for at in hops)]

    assert results() == ["fail keda@2.17.1"] * 2
    assert results("addons: {keda: {kubernetes: {2.18: 1.32-1.33}}}") == ["warn keda@2.17.1", "fail keda@2.17.1"]
    assert results("addons: {keda: {kubernetes: {2.17: 1.30+}}}") == ["pass", "pass"]
    own = "addons: {keda: {kubernetes: {2.17: 1.30+}}, ours: {images: [acme/billing], kubernetes: {2.3: 1.30-1.31}}}"
    assert results(own) == ["fail ours@2.3.0"] * 2


def test_a_policy_keeps_the_spelling_of_its_versions():
    layer = read_layer("addons:\n  keda:\n    kubernetes:\n      2.20: 1.30\n")
    assert merge([layer]).addons["keda"].kubernetes == {"2.20": "1.30"}


@pytest.mark.parametrize(
    "rules", ["kubernetes: {2.3: 1.33-1.30}", "kubernetes: {latest: 1.33}", "images: ['acme/billing:2']", "range: 1.33"]
)
def test_a_malformed_range_is_refused(rules):
    with pytest.raises(BadInput, match=r"wrong at `addons\.ours"):
        read_layer(f"addons: {{ours: {{{rules}}}}}")


def test_a_narrower_policy_cannot_widen_the_ranges_of_a_required_gate():
    layers = "gates: {addons: required}", "addons: {keda: {kubernetes: {2.17: 1.30+}}}"
    assert merge(map(read_layer, layers)).addons == {}


def test_the_ranges_end_where_endoflife_date_has_them(reference_data):
    products = json.loads((reference_data / "readiness" / "support-dates.json").read_text())
    compared = 0
    for name, addon in known_addons(Policy()).items():
        for release in products.get(name, {}).get("releases", ()):
            theirs = next((text for key, text in release.items() if key.startswith("supportedK")), None)
            if theirs and (ours := addon.kubernetes.get(addon.release_of(release["latest"]))):
                assert f"1.{minors_in(ours)[-1]}" == theirs.split()[-1], (name, release)
                compared += 1
    assert compared > 30
