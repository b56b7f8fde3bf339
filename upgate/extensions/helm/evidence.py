"""Reads Helm's release Secrets where an admin has opted in, and keeps only names and API versions."""

from collections.abc import Iterable
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from upgate.extensions.helm.manifests import UnreadableRelease, suspect_types
from upgate.extensions.removed_apis.use import crosses_a_release
from upgate.kube.errors import ClusterError, Reason
from upgate.kube.kinds import Kind
from upgate.kube.live import pages
from upgate.kube.objects import Object, reference
from upgate.platforms.common.releases import removed_in
from upgate.plugins.plan import StepSpec
from upgate.plugins.prediction import Prediction, Reading, partly_saved
from upgate.snapshots.model import Snapshot

PAGE_SIZE = 20
"""A Secret can hold a megabyte."""
SAVE = (
    "Add the output of `kubectl get --raw '/api/v1/secrets?labelSelector=owner%3Dhelm'` to the files. "
    "It holds their values."
)


class Secret(Object):
    data: dict[str, str] = {}

    @property
    def release(self) -> str:
        return reference("HelmRelease", self.metadata.labels.get("name", self.name), self.metadata.namespace)

    @property
    def rank(self) -> tuple[bool, int]:
        """Orders a release's revisions. Helm upgrades from the last deployed one, or else from the last."""
        revision = self.metadata.labels.get("version", "")
        return self.metadata.labels.get("status") == "deployed", int(revision) if revision.isdecimal() else 0


SECRETS = Kind("", "Secret", "secrets", Secret, labels=(("owner", "helm"),), fields=(("type", "helm.sh/release.v1"),))
CONSENT = Kind("rbac.authorization.k8s.io", "ClusterRole", "clusterroles", Object, name="upgate-helm-releases")
"""The role that lets Upgate list Secrets. Unless it exists, Upgate lists none, even with an admin's credentials."""


class HeldApi(Struct, frozen=True, order=True):
    api_version: str
    kind: str
    removed_in: int


class Release(Struct, frozen=True):
    name: str
    holds: list[HeldApi] = []
    unreadable: str = ""


class HelmReleases(Prediction):
    key: ClassVar[str] = "helm-releases"
    subjects: ClassVar[str] = "Helm releases"

    offered: bool = False
    """True if an admin has opted in, or has saved release Secrets with the files."""
    from_files: bool = False
    checked: int = 0
    releases: list[Release] = []
    """The releases that hold a removed API, or could not be decoded."""

    @classmethod
    def applies(cls, step: StepSpec, snapshot: Snapshot) -> bool:
        return crosses_a_release(step)


def read(reading: Reading) -> HelmReleases:
    if not (_were_saved(reading) if reading.from_files else _has_consent(reading)):
        return HelmReleases(from_files=reading.from_files)
    missed = partly_saved(HelmReleases.subjects, reading.source, SECRETS)
    if missed and not reading.source.coverage(SECRETS).found_none:
        reading.missed.append(replace(missed, remedy=SAVE))
    current: dict[str, tuple[tuple[bool, int], Release]] = {}
    for status in ("deployed", "failed"):
        for secret in _secrets(SECRETS.where(labels={"status": status}), reading):
            if secret.release not in current or current[secret.release][0] < secret.rank:
                current[secret.release] = secret.rank, _examine(secret)
    faulty = [release for _, (_, release) in sorted(current.items()) if release.holds or release.unreadable]
    return HelmReleases(offered=True, checked=len(current), releases=faulty)


def _were_saved(reading: Reading) -> bool:
    """Say whether the files hold release Secrets, or an empty list of the whole cluster's Secrets."""
    return bool(reading.if_saved(SECRETS)) or reading.source.coverage(SECRETS).found_none


def _has_consent(reading: Reading) -> bool:
    try:
        return bool(reading.all(CONSENT))
    except ClusterError as error:
        if error.reason is not Reason.FORBIDDEN:  # The role that gives consent also allows this read.
            raise
        return False


def _secrets(kind: Kind[Secret], reading: Reading) -> Iterable[Secret]:
    if (client := reading.source.client) is None:
        return reading.source.read(kind)
    return (secret for page in pages(client, kind, "v1", PAGE_SIZE) for secret in page.items or ())


def _examine(secret: Secret) -> Release:
    try:
        types = suspect_types(secret.data.get("release", ""))
    except UnreadableRelease as error:
        return Release(secret.release, unreadable=str(error))
    return Release(secret.release, sorted(HeldApi(*each, minor) for each in types if (minor := removed_in(*each))))
