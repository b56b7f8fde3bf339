"""The `helm-releases` gate."""

from collections.abc import Iterator

from upgate.extensions.helm.evidence import SAVE, HelmReleases, Release
from upgate.extensions.removed_apis.use import minors_of
from upgate.platforms.common.releases import beyond_the_table, table
from upgate.plugins.gate import Verdict, failed, passed, warned, worst
from upgate.plugins.prediction import predictive_gate
from upgate.plugins.step import StepContext
from upgate.policy.rules import Routine
from upgate.text import count, join_first

UPGRADE = "Upgrade each release to a chart that uses the newer API, while the cluster still serves the old one."
REPAIR = "Rewrite the stored release with Helm's plugin mapkubeapis."


@predictive_gate("helm-releases", HelmReleases)
def helm_releases(context: StepContext, found: HelmReleases) -> Verdict:
    """Fail if the step removes an API that a release's stored manifest holds."""
    start, target, last = minors_of(context)
    beyond = beyond_the_table(None, f"v1.{target}.0")  # Its list of APIs begins with the first that was removed.
    if not found.offered:
        unread = "This step removes no API that is served by default. Helm releases were not read."
        return worst([*_not_offered(start, target, from_files=found.from_files), *beyond]) or passed(unread)
    quiet = f"Checked {count(found.checked, 'Helm release')}: none holds an API that is gone in Kubernetes 1.{target}."
    return worst([*_verdicts(found.releases, start, target, last), *beyond]) or passed(quiet)


def _not_offered(start: int, target: int, *, from_files: bool) -> Iterator[Verdict]:
    if not any(each.on_by_default and start < each.minor <= target for each in table().removed_apis):
        return
    lead = "This step removes APIs, and Helm releases are not checked for them."
    if from_files:
        yield warned(f"{lead} The saved files hold none.", remedy=SAVE, causes=["not-saved"], checked=False)
        return
    remedy = "To opt in, apply `upgate rbac` with `--read-helm-releases`. That lets Upgate list every Secret."
    message = f"{lead} They are kept in Secrets, which Upgate reads only if you opt in."
    yield warned(message, remedy=remedy, causes=["no-helm-access"], routine=Routine.NO_HELM_ACCESS)


def _verdicts(releases: list[Release], start: int, target: int, last: int) -> Iterator[Verdict]:
    if held := _holding(releases, start, target):
        yield failed(f"Helm could no longer upgrade these: {_list(held)}", held, remedy=UPGRADE)
    if held := _holding(releases, target, last):
        yield warned(f"After a later step, Helm could no longer upgrade these: {_list(held)}", held, remedy=UPGRADE)
    if held := _holding(releases, 0, start):
        yield warned(f"Helm already cannot upgrade these: {_list(held)}", held, remedy=REPAIR)
    if unreadable := {each.name: each.unreadable for each in releases if each.unreadable}:
        yield warned(
            f"Not checked: {_list(unreadable)}",
            unreadable,
            remedy="Check each with `helm get manifest`.",
            checked=False,
        )


def _holding(releases: list[Release], after: int, up_to: int) -> dict[str, str]:
    """Describe what each release holds that goes between two minor releases, by the release's name."""
    found = {}
    for release in releases:
        if gone := [each for each in release.holds if after < each.removed_in <= up_to]:
            apis = (f"{each.api_version} {each.kind} (removed in 1.{each.removed_in})" for each in gone)
            found[release.name] = f"holds {join_first(apis)}"
    return found


def _list(described: dict[str, str]) -> str:
    return join_first((f"{name} {text}" for name, text in described.items()), 10, "; ")
