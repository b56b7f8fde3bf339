"""What a snapshot keeps of OLM, and what a step remembers of its operator."""

from typing import ClassVar

import msgspec
from msgspec import Struct

from upgate import versions
from upgate.extensions.olm.limits import Limit
from upgate.extensions.olm.objects import EXTENSIONS, INSTALL_PLANS, RELEASES
from upgate.kube.objects import reference
from upgate.plan import Step
from upgate.snapshot import MissingEvidence, Section

DRIVER = "olm"


class Subscription(Struct, kw_only=True):
    name: str
    namespace: str
    package: str
    channel: str
    manual: bool
    installed: str
    current: str
    plan: str


class Release(Struct, kw_only=True):
    """A ClusterServiceVersion."""

    name: str
    namespace: str
    resource_version: str
    version: str
    replaces: str
    phase: str
    message: str
    limit: Limit
    copied: bool

    @property
    def object(self) -> str:
        return reference(RELEASES.kind, self.name, self.namespace)


class InstallPlan(Struct, kw_only=True):
    name: str
    namespace: str
    resource_version: str
    generation: int
    releases: list[str]
    limits: dict[str, Limit]
    """Of those releases, where the plan shows them."""
    approved: bool
    phase: str
    message: str

    @property
    def object(self) -> str:
        return reference(INSTALL_PLANS.kind, self.name, self.namespace)

    @property
    def accepted(self) -> bool:
        return self.phase in ("Installing", "Complete") or (self.approved and self.phase == "Failed")


class ClusterExtension(Struct, kw_only=True):
    name: str
    package: str
    pinned: str
    """`spec.source.catalog.version`, which can also be a range, or empty."""
    installed: str
    enforced: bool
    acknowledged: bool
    reason: str
    """Of its Progressing condition, as are the next three."""
    message: str
    gave_up: bool
    condition_index: int

    @property
    def object(self) -> str:
        return reference(EXTENSIONS.kind, self.name)

    @property
    def troubled(self) -> bool:
        return self.acknowledged and (self.gave_up or self.reason == "Retrying")


class Facts(Section):
    key: ClassVar[str] = DRIVER

    guest: bool = False
    subscriptions: list[Subscription] = []
    plans: list[InstallPlan] = []
    releases: list[Release] = []
    extensions: list[ClusterExtension] = []

    @property
    def installed(self) -> list[Release]:
        return [each for each in self.releases if not each.copied]

    @property
    def live_plans(self) -> list[InstallPlan]:
        """OLM leaves a plan behind when it makes a newer one for the namespace."""
        wanted = {(each.namespace, each.plan) for each in self.subscriptions}
        return [
            plan
            for plan in self.plans
            if plan.accepted
            or (plan.namespace, plan.name) in wanted
            or not any(each.namespace == plan.namespace and each.generation > plan.generation for each in self.plans)
        ]

    @property
    def waiting(self) -> list[InstallPlan]:
        return [plan for plan in self.live_plans if plan.phase == "RequiresApproval" and not plan.approved]

    def release(self, namespace: str, name: str) -> Release | None:
        return next((each for each in self.installed if (each.namespace, each.name) == (namespace, name)), None)

    def moved_by(self, plan: InstallPlan) -> list[Subscription]:
        return [
            each for each in self.subscriptions if each.namespace == plan.namespace and each.current in plan.releases
        ]

    def replaced_by(self, plan: InstallPlan) -> list[Release]:
        names = [each.installed for each in self.moved_by(plan) if each.installed != each.current]
        return [release for name in names if (release := self.release(plan.namespace, name))]

    def subscription(self, namespace: str, name: str) -> Subscription:
        for each in self.subscriptions:
            if (each.namespace, each.name) == (namespace, name):
                return each
        raise MissingEvidence(f"The Subscription {namespace}/{name} is no longer in the cluster. Skip this step.")

    def extension(self, name: str) -> ClusterExtension:
        for each in self.extensions:
            if each.name == name:
                return each
        raise MissingEvidence(f"The ClusterExtension {name} is no longer in the cluster. Skip this step.")

    def plan_for(self, aim: "Install | CatchUp") -> InstallPlan | None:
        """Found by what it installs, because a plan that is deleted comes back under another name."""
        if isinstance(aim, Install):
            plans = [plan for plan in self.live_plans if plan.releases == aim.releases]
        else:
            current = self.subscription(aim.namespace, aim.subscription).current
            plans = [plan for plan in self.live_plans if current in plan.releases]
        return max((plan for plan in plans if plan.namespace == aim.namespace), key=_generation, default=None)


def _generation(plan: InstallPlan) -> int:
    return plan.generation


class Install(Struct, tag="install"):
    """Approve the InstallPlan for these releases."""

    namespace: str
    releases: list[str]


class CatchUp(Struct, tag="catch-up"):
    """Approve each InstallPlan that a Subscription comes to wait on, until its operator runs on this OpenShift."""

    namespace: str
    subscription: str
    openshift: str


class Pin(Struct, tag="pin"):
    """Move a ClusterExtension to a version."""

    extension: str
    version: str
    bundle: str = ""
    drive: bool = True


Aim = Install | CatchUp | Pin


def aim_of(step: Step) -> Aim:
    aim: Aim = msgspec.convert(step.params, Aim)
    return aim


def is_older(one: str, other: str) -> bool:
    first, second = versions.try_parse(one), versions.try_parse(other)
    return first is not None and second is not None and first.numbers < second.numbers


def same_version(one: str, other: str) -> bool:
    """Build metadata does not count, as in OLM's own comparison."""
    return one.lstrip("=v ").partition("+")[0] == other.lstrip("=v ").partition("+")[0]
