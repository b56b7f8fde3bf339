"""The `addons` gate."""

from upgate.extensions.addons.evidence import Addons, Installed
from upgate.extensions.addons.fit import fit
from upgate.extensions.addons.table import Addon, known_addons
from upgate.extensions.removed_apis.use import minors_of
from upgate.plugins.gate import Verdict, failed, passed, warned, worst
from upgate.plugins.prediction import predictive_gate
from upgate.plugins.step import StepContext
from upgate.policy.rules import Routine
from upgate.text import join_first

_OVERRIDE = "give its range under `addons` in the cluster's policy"


@predictive_gate("addons", Addons)
def addons(context: StepContext, found: Addons) -> Verdict:
    """Fail if an add-on is too old for a Kubernetes minor that the plan brings, and name the lowest that is not."""
    known = known_addons(context.policy)
    start, target, last = minors_of(context)
    installed = [each for each in found.installed if each.name in known]
    if not installed:
        return passed(f"Found none of the add-ons whose ranges are known: {join_first(sorted(known), 10)}.")
    verdicts = (_judge(each, known[each.name], start, target, last) for each in installed)
    names = join_first((f"{each.name} {each.version}" for each in installed), 10)
    return worst(filter(None, verdicts)) or passed(f"Kubernetes 1.{target} is supported by {names}.")


def _judge(installed: Installed, addon: Addon, start: int, target: int, last: int) -> Verdict | None:
    version, objects, now = installed.version, installed.objects, fit(installed, addon, target)
    if version is None or now.fits is None:
        return _unknown(installed, target)
    subject, cited = f"{installed.name} {version}", addon.cite(version)
    causes = [f"{installed.name}@{version}"]
    if now.fits:
        return _judge_later(installed, addon, start, last)
    if not addon.is_too_old(version, target):
        message = f"{subject} needs a newer Kubernetes than 1.{target}, {cited}."
        return warned(message, objects, remedy="Go on to a later minor, or install an older release.", causes=causes)
    if addon.same_minor and addon.supports(version, start):
        message = f"{subject} is for Kubernetes 1.{start}, and needs {now.needs} once the control plane has moved."
        remedy = f"Upgrade {installed.name} right after each minor of the control plane."
        return warned(message, objects, remedy=remedy, causes=causes, routine=Routine.ADDON_FOLLOWS)
    message = f"{subject} does not support Kubernetes 1.{target}, {cited}. {_lowest(now.needs)}"
    return failed(message, objects, remedy=_upgrade(installed, now.needs, target), causes=causes)


def _judge_later(installed: Installed, addon: Addon, start: int, last: int) -> Verdict | None:
    """Fail if the add-on can be made fit for the plan's last minor today. Otherwise that must wait for a hop."""
    later, objects = fit(installed, addon, last), installed.objects
    if later.fits is not False:
        return None
    cited, remedy = addon.cite(installed.version or ""), _upgrade(installed, later.needs, last)
    message = f"{later.name} {later.version} does not support Kubernetes 1.{last}, which a later step brings, {cited}."
    causes = [f"{later.name}@{later.version}"]
    if addon.supports(later.needs, start):
        return failed(f"{message} {_lowest(later.needs)}", objects, remedy=remedy, causes=causes)
    return warned(f"{message} {_lowest(later.needs)}", objects, remedy=f"Between the hops: {remedy}", causes=causes)


def _lowest(needs: str | None) -> str:
    return f"The lowest version that does is {needs}." if needs else "No newer version is known to."


def _upgrade(installed: Installed, needs: str | None, minor: int) -> str:
    if needs:
        return f"Upgrade {installed.name} to {needs} or later."
    return f"Find a release of {installed.name} for Kubernetes 1.{minor}, and {_OVERRIDE}."


def _unknown(installed: Installed, minor: int) -> Verdict:
    if installed.version:
        message = f"Whether {installed.name} {installed.version} supports Kubernetes 1.{minor} is unknown."
        remedy = f"Check that, and {_OVERRIDE}."
    else:
        message = f"The version of {installed.name} in {join_first(installed.objects)} is unknown."
        remedy = f"Check that it supports Kubernetes 1.{minor}. A tag or `app.kubernetes.io/version` would show it."
    causes = [f"unknown:{installed.name}@{installed.version or ''}"]
    return warned(message, installed.objects, remedy=remedy, causes=causes, routine=Routine.UNKNOWN_ADDON)
