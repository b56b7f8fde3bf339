"""Which kinds an API server serves, remembered briefly so that polls need not ask each time."""

import time
from typing import Any, TypeVar

from upgate.kube.client import Client
from upgate.kube.kinds import Kind, api_path
from upgate.kube.objects import Model

T = TypeVar("T")

REMEMBER_SECONDS = 60


class _Version(Model):
    version: str


class _Group(Model):
    name: str
    versions: list[_Version]


class _Groups(Model):
    groups: list[_Group]


class _Resource(Model):
    name: str
    kind: str


class _Resources(Model):
    resources: list[_Resource]


class Discovery:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._answers: dict[str, tuple[float, Any]] = {}

    def served_version(self, kind: Kind[Any]) -> str | None:
        if not kind.group:
            return "v1"
        served = self._versions(kind.group)
        return next((v for v in kind.versions if v in served and kind.kind in self._plurals(kind.group, v)), None)

    def find(self, group: str, kind: str, model: type[T]) -> Kind[T] | None:
        for version in self._versions(group) if group else ["v1"]:
            if plural := self._plurals(group, version).get(kind):
                return Kind(group, kind, plural, model, (version,))
        return None

    def serves(self, group: str, plural: str) -> bool:
        """`*` is any resource of the group."""
        versions = self._versions(group) if group else ["v1"]
        return any(plural in ("*", *self._plurals(group, version).values()) for version in versions)

    def forget(self) -> None:
        self._answers.clear()

    def _versions(self, group: str) -> list[str]:
        """The server lists them in its order of preference."""
        groups = self._ask("/apis", _Groups).groups
        return [each.version for found in groups if found.name == group for each in found.versions]

    def _plurals(self, group: str, version: str) -> dict[str, str]:
        resources = self._ask(api_path(f"{group}/{version}" if group else version, ""), _Resources).resources
        return {resource.kind: resource.name for resource in resources if "/" not in resource.name}

    def _ask(self, path: str, model: type[T]) -> T:
        answer: T | None
        until, answer = self._answers.get(path, (0, None))
        if answer is None or until < time.monotonic():
            answer = self.client.get(path, model)
            self._answers[path] = time.monotonic() + REMEMBER_SECONDS, answer
        return answer
