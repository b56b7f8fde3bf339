"""Reading the use of removed APIs: often while a new release is near, and hourly otherwise, to catch weekly jobs."""

import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import ClassVar

from msgspec.structs import replace

from upgate.errors import UpgateError
from upgate.extensions.removed_apis import metrics, request_counts
from upgate.extensions.removed_apis.request_counts import REQUEST_COUNTS
from upgate.extensions.removed_apis.use import Precision, Use, crosses_a_release
from upgate.kube.client import Client
from upgate.kube.errors import ClusterError, Reason
from upgate.kube.source import Source
from upgate.look import Look, Sighting
from upgate.snapshot import Section

REST_PER_SECOND_SPENT = 50
LONGEST_REST = timedelta(minutes=5)
SELDOM = timedelta(hours=1)
REMEMBERED = timedelta(days=8)
MOST_COUNTERS = 200


class RemovedApis(Section):
    key: ClassVar[str] = "removed-apis"
    drifts: ClassVar[bool] = True

    source: str = ""
    """Empty where the cluster has none."""
    error: str = ""
    uses: list[Use] = []
    covers_from: datetime | None = None
    read_at: datetime | None = None
    rest_seconds: float = 0.0
    """How long this read stands while a new release is near: the costlier it was, the longer."""
    counters: dict[str, int] = {}
    """Requests so far, by replica and API."""


def read(sighting: Sighting, look: Look) -> RemovedApis | None:
    brief, now = look.brief(sighting.snapshot.key), look.now
    near = any(map(crosses_a_release, brief.steps))
    if not (near or brief.previous):
        return None
    earlier = (brief.previous.find(RemovedApis) if brief.previous else None) or RemovedApis()
    try:
        source = sighting.linked(look)
        if source is None:
            return None
        rest = min(LONGEST_REST, timedelta(seconds=earlier.rest_seconds)) if near else SELDOM
        if earlier.read_at and timedelta() <= now - earlier.read_at < rest and not look.thorough:
            return earlier
        began = time.monotonic()
        section = _read(source, earlier, now)
        section.rest_seconds = REST_PER_SECOND_SPENT * (time.monotonic() - began) if near else 0.0
        return section
    except UpgateError as error:
        return replace(earlier, error=error.message, read_at=now, rest_seconds=0.0)


def _read(source: Source, earlier: RemovedApis, now: datetime) -> RemovedApis:
    section = RemovedApis(read_at=now)
    if source.serves(REQUEST_COUNTS) and (counts := source.read(REQUEST_COUNTS)):
        section.source, section.covers_from = "APIRequestCounts", now - timedelta(hours=23)
        section.uses = list(request_counts.uses(counts, now))
    elif source.client:
        _from_metrics(section, source.client, earlier, now)
    section.uses = _latest(use for use in (*earlier.uses, *section.uses) if now - use.last_seen < REMEMBERED)
    return section


def _from_metrics(section: RemovedApis, client: Client, earlier: RemovedApis, now: datetime) -> None:
    try:
        found = metrics.read(client)
    except ClusterError as error:
        if error.reason is Reason.NOT_FOUND:
            return
        raise
    section.source, section.covers_from = "the metrics of one API server", found.started_at
    counters = dict(earlier.counters)
    for api, release in found.removed_in.items():
        key = f"{found.started_at} {api}"
        if counters.pop(key, None) != found.requests[api]:
            section.uses.append(Use(api=api, removed_in=release, last_seen=now, precision=Precision.BY))
        counters[key] = found.requests[api]
    section.counters = dict(list(counters.items())[-MOST_COUNTERS:])


def _latest(uses: Iterable[Use]) -> list[Use]:
    by_caller = {(use.api, use.user, use.agent): use for use in sorted(uses, key=lambda use: use.last_seen)}
    return [use for _, use in sorted(by_caller.items())]
