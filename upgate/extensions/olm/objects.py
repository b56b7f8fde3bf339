"""The kinds of OLM v0 and v1, and the fields of them that Upgate reads."""

from datetime import datetime
from typing import Any

from msgspec import field

from upgate.kube.kinds import Kind
from upgate.kube.objects import Condition, Model, Named, Object

COPIED = "olm.copiedFrom"
PROPERTIES = "operatorframework.io/properties"
OWNER = "olm.operatorframework.io/owner-name"
RELEASE_OWNER = "olm.owner"
BUNDLE_PROPERTIES = "olm.properties"
REQUESTED = "upgate.io/requested"
"""Marks an approval or a pinned version as Upgate's, so that a hold without a step takes back nobody else's."""


class _SubscriptionSpec(Model):
    name: str = ""
    channel: str = ""
    install_plan_approval: str = ""


class _SubscriptionStatus(
    Model, rename={"installed": "installedCSV", "current": "currentCSV", "plan": "installPlanRef"}
):
    installed: str = ""
    current: str = ""
    plan: Named | None = None
    conditions: list[Condition] | None = None


class SubscriptionObject(Object):
    spec: _SubscriptionSpec = field(default_factory=_SubscriptionSpec)
    status: _SubscriptionStatus = field(default_factory=_SubscriptionStatus)


class Resource(Model):
    kind: str = ""
    name: str = ""
    manifest: str = ""


class _PlanStep(Model):
    resource: Resource


class _BundleLookup(Model):
    identifier: str = ""
    path: str = ""
    properties: str = ""
    conditions: list[Condition] | None = None


class _PlanSpec(Model):
    approved: bool = False
    generation: int = 0
    cluster_service_version_names: list[str] | None = None


class _PlanStatus(Model):
    phase: str = ""
    message: str = ""
    start_time: datetime | None = None
    conditions: list[Condition] | None = None
    plan: list[_PlanStep] | None = None
    bundle_lookups: list[_BundleLookup] | None = None


class InstallPlanObject(Object):
    spec: _PlanSpec = field(default_factory=_PlanSpec)
    status: _PlanStatus = field(default_factory=_PlanStatus)


class _ReleaseSpec(Model):
    version: str = ""
    replaces: str = ""


class _PastPhase(Model):
    phase: str = ""


class _ReleaseStatus(Model):
    phase: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None
    conditions: list[_PastPhase] | None = None


class ReleaseObject(Object):
    spec: _ReleaseSpec = field(default_factory=_ReleaseSpec)
    status: _ReleaseStatus = field(default_factory=_ReleaseStatus)


class _Catalog(Model):
    package_name: str = ""
    version: str = ""


class _Source(Model):
    catalog: _Catalog = field(default_factory=_Catalog)


class _Safety(Model):
    enforcement: str = ""


class _Preflight(Model):
    crd_upgrade_safety: _Safety = field(default_factory=_Safety)


class _Install(Model):
    preflight: _Preflight = field(default_factory=_Preflight)


class _ExtensionSpec(Model):
    source: _Source = field(default_factory=_Source)
    install: _Install = field(default_factory=_Install)


class _Bundle(Model):
    version: str = ""


class _Installed(Model):
    bundle: _Bundle = field(default_factory=_Bundle)


class _ExtensionStatus(Model):
    install: _Installed | None = None
    conditions: list[Condition] | None = None


class ExtensionObject(Object):
    spec: _ExtensionSpec = field(default_factory=_ExtensionSpec)
    status: _ExtensionStatus = field(default_factory=_ExtensionStatus)


class _TemplateMetadata(Model):
    annotations: dict[str, str] = {}


class _Template(Model):
    metadata: _TemplateMetadata = field(default_factory=_TemplateMetadata)


class _DeploymentSpec(Model):
    replicas: int = 1
    template: _Template = field(default_factory=_Template)


class _DeploymentStatus(Model):
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    conditions: list[Condition] | None = None


class DeploymentObject(Object):
    spec: _DeploymentSpec = field(default_factory=_DeploymentSpec)
    status: _DeploymentStatus = field(default_factory=_DeploymentStatus)


_V0, _ALPHA = "operators.coreos.com", ("v1alpha1",)
SUBSCRIPTIONS = Kind(_V0, "Subscription", "subscriptions", SubscriptionObject, _ALPHA)
INSTALL_PLANS = Kind(_V0, "InstallPlan", "installplans", InstallPlanObject, _ALPHA)
# OLM copies each into every namespace that its operator serves.
RELEASES = Kind(_V0, "ClusterServiceVersion", "clusterserviceversions", ReleaseObject, _ALPHA, without_label=COPIED)
EXTENSIONS = Kind("olm.operatorframework.io", "ClusterExtension", "clusterextensions", ExtensionObject)
DEPLOYMENTS = Kind("apps", "Deployment", "deployments", DeploymentObject)
RELEASE_DEPLOYMENTS = DEPLOYMENTS.where(labels={"olm.owner.kind": RELEASES.kind})
EXTENSION_DEPLOYMENTS = DEPLOYMENTS.where(labels={"olm.operatorframework.io/owner-kind": EXTENSIONS.kind})
KINDS: tuple[Kind[Any], ...] = (SUBSCRIPTIONS, INSTALL_PLANS, RELEASES, EXTENSIONS, DEPLOYMENTS)
