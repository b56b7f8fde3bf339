"""A rollout as a team writes it down."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Annotated, Any, Literal, Protocol, TypeVar

from msgspec import Meta

from upgate import declarations, policy, registry, versions
from upgate.errors import BadInput
from upgate.plan import Mode, PlanRequest
from upgate.policy import Minutes, Name, Rules
from upgate.windows import Window
from upgate.words import count, some

CODE = "bad_rollout"


class Target(Rules, frozen=True, kw_only=True):
    version: str
    via: list[str] = []
    mode: Mode | None = None
    pool_order: list[str] = []
    options: dict[str, Any] = {}


class WaveSpec(Rules, frozen=True, kw_only=True):
    name: Name
    labels: dict[str, str] = {}
    size: int | str | None = None
    """At most this many clusters, or this share of the rollout. Without it, all that are left and match."""
    canary: bool = False
    concurrency: Annotated[int, Meta(ge=1, le=10_000)] = 1
    soak_minutes: Minutes = 0
    failure_budget: Annotated[int, Meta(ge=0, le=10_000)] = 0

    def __post_init__(self) -> None:
        if self.size is not None and not re.fullmatch(r"[1-9][0-9]{0,5}|([1-9][0-9]?|100)%", str(self.size)):
            raise ValueError("`size` must be a number of clusters or a share, such as 5 or 25%")
        if self.canary and self.failure_budget:
            raise ValueError("a failed canary stops everything, so a canary wave has no `failure_budget`")

    def room(self, total: int) -> int:
        size = str(self.size or total)
        return math.ceil(total * int(size[:-1]) / 100) if size.endswith("%") else int(size)


class RolloutSpec(Rules, frozen=True, kw_only=True):
    kind: Literal["Rollout"] = "Rollout"
    name: Name
    labels: dict[str, str]
    """Those that a cluster must all have. It must be stated, so that nobody selects the whole fleet by omission."""
    exclude: list[str] = []
    targets: Annotated[dict[str, str | Target], Meta(min_length=1)]
    waves: Annotated[list[WaveSpec], Meta(min_length=1, max_length=50)]
    windows: Annotated[list[Window], Meta(max_length=50)] = []

    def request(self, platform: str) -> PlanRequest | None:
        target = self.targets.get(platform)
        if target is None:
            return None
        if isinstance(target, str):
            target = Target(version=target)
        return PlanRequest(
            target_version=target.version.strip(),
            via=target.via,
            mode=target.mode,
            pool_order=target.pool_order,
            options=target.options,
        )


def read(text: bytes | str, source: str = "The rollout") -> RolloutSpec:
    documents = declarations.read(text, source)
    if len(documents) != 1:
        raise BadInput(f"{source} holds {count(len(documents), 'YAML document')}. Give one.", code=CODE)
    return parse(documents[0], source)


def parse(document: Any, source: str = "The rollout") -> RolloutSpec:
    spec = policy.convert(document, RolloutSpec, source, CODE)
    platforms = [each.name for each in registry.PLATFORMS]
    for platform in spec.targets:
        place = f"targets.{platform[:60]}"
        if platform not in platforms:
            raise wrong(place, f"there is no such platform. {policy.nearest(platform, platforms)}", source)
        try:
            versions.parse((spec.request(platform) or PlanRequest()).target_version)
        except BadInput as error:
            raise wrong(place, error.message, source) from None
    for name, times in Counter(wave.name for wave in spec.waves).items():
        if times > 1:
            raise wrong("waves", f"{times} waves are named {name}.", source)
    return spec


def wrong(place: str, problem: str, source: str = "The rollout") -> BadInput:
    return BadInput(f"{source} is wrong at `{place}`: {problem}", code=CODE)


class Candidate(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def platform(self) -> str: ...
    @property
    def labels(self) -> dict[str, str]: ...


C = TypeVar("C", bound=Candidate)


def divide(spec: RolloutSpec, clusters: Sequence[C]) -> list[list[C]]:
    """Each wave in turn takes from what is left, one platform after another, so that canaries try each."""
    left, waves = sorted(clusters, key=lambda each: each.name), []
    for position, wave in enumerate(spec.waves):
        by_platform: dict[str, list[C]] = {}
        for cluster in left:
            if wave.labels.items() <= cluster.labels.items():
                by_platform.setdefault(cluster.platform, []).append(cluster)
        mixed = [each for turn in zip_longest(*by_platform.values()) for each in turn if each is not None]
        if not mixed:
            why = "none that is left has its labels" if left else "the waves before it take them all"
            raise wrong(f"waves[{position}]", f"the wave {wave.name} would have no cluster: {why}.")
        waves.append(mixed[: wave.room(len(clusters))])
        taken = set(map(id, waves[-1]))
        left = [each for each in left if id(each) not in taken]
    if left:
        names = some(each.name for each in left)
        raise wrong("waves", f"no wave takes {names}. End with a wave that has no `labels` and no `size`.")
    return waves
