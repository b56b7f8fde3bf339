"""Reading OLM's objects. InstallPlans and ClusterServiceVersions are large, and are read only when they change."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from upgate.extensions.olm import objects
from upgate.extensions.olm.facts import ClusterExtension, Facts, InstallPlan, Release, Subscription
from upgate.extensions.olm.limits import limit_in
from upgate.extensions.olm.objects import EXTENSIONS, INSTALL_PLANS, RELEASES, SUBSCRIPTIONS
from upgate.kube.errors import ClusterError
from upgate.kube.incremental import S, reread
from upgate.kube.kinds import Kind
from upgate.kube.objects import Condition, find_condition
from upgate.kube.source import Source
from upgate.look import Reader
from upgate.words import one_line

T = TypeVar("T")


def read(source: Source, earlier: Facts, gaps: dict[str, str]) -> Facts | None:
    """None where the cluster has no OLM. A kind that cannot be read is a gap."""
    classic = any(source.serves(kind) for kind in (SUBSCRIPTIONS, INSTALL_PLANS, RELEASES))
    modern = source.serves(EXTENSIONS)
    if not (classic or modern):
        return None

    def large(kind: Kind[T], known: Sequence[S], summarise: Callable[[T], S]) -> list[S]:
        try:
            return reread(source, kind, known, summarise)
        except ClusterError as error:
            gaps[kind.title] = error.message
            return []

    facts, reader = Facts(), Reader(source, gaps)
    if classic:  # In the order that OLM writes them, so that an effect is never seen without its cause.
        facts.subscriptions = list(map(_subscription, reader.want(SUBSCRIPTIONS)))
        facts.plans = large(INSTALL_PLANS, earlier.plans, _plan)
        facts.releases = large(RELEASES, earlier.releases, _release)
    if modern:
        facts.extensions = list(map(_extension, reader.want(EXTENSIONS)))
    return facts


def _subscription(item: objects.SubscriptionObject) -> Subscription:
    return Subscription(
        name=item.name,
        namespace=item.metadata.namespace,
        package=item.spec.name,
        channel=item.spec.channel,
        manual=item.spec.install_plan_approval == "Manual",
        installed=item.status.installed,
        current=item.status.current,
        plan=item.status.plan.name if item.status.plan else "",
    )


def _plan(item: objects.InstallPlanObject) -> InstallPlan:
    installed = find_condition(item.status.conditions, "Installed")
    lookups = item.status.bundle_lookups or ()
    return InstallPlan(
        name=item.name,
        namespace=item.metadata.namespace,
        resource_version=item.metadata.resource_version,
        generation=item.spec.generation,
        releases=sorted(item.spec.cluster_service_version_names or ()),
        limits={each.identifier: limit_in(each.properties) for each in lookups if each.properties},
        approved=item.spec.approved,
        phase=item.status.phase,
        message=one_line((installed.message if installed else "") or item.status.message, 1000),
    )


def _release(item: objects.ReleaseObject) -> Release:
    return Release(
        name=item.name,
        namespace=item.metadata.namespace,
        resource_version=item.metadata.resource_version,
        version=item.spec.version,
        replaces=item.spec.replaces,
        phase=item.status.phase,
        message="" if item.status.phase == "Succeeded" else one_line(item.status.message, 600),
        limit=limit_in(item.metadata.annotations.get(objects.PROPERTIES, "")),
        copied=item.status.reason == "Copied" or objects.COPIED in item.metadata.labels,
    )


def _extension(item: objects.ExtensionObject) -> ClusterExtension:
    conditions = item.status.conditions or []
    progressing = find_condition(conditions, "Progressing")
    condition = progressing or Condition()
    return ClusterExtension(
        name=item.name,
        package=item.spec.source.catalog.package_name,
        pinned=item.spec.source.catalog.version,
        installed=item.status.install.bundle.version if item.status.install else "",
        enforced=item.spec.install.preflight.crd_upgrade_safety.enforcement != "None",
        acknowledged=condition.observed_generation == item.metadata.generation,
        reason=condition.reason,
        message=condition.message,
        gave_up=condition.status == "False" and condition.reason != "Succeeded",
        condition_index=conditions.index(progressing) if progressing else 0,
    )
