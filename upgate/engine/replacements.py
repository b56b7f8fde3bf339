"""Sums up what an upgrade did to its nodes, and what keeping the workers paused saved."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from msgspec import Struct
from msgspec.structs import astuple

from upgate.engine.node_changes import Change, NodeChange, NodeTransition, node_changes, release
from upgate.plugins.hops import versions_of
from upgate.plugins.plan import StepSpec
from upgate.plugins.step import moves_control_plane
from upgate.text import count, duration, spreadsheet_cell

_NOUNS = {
    Change.REPLACED: ("replacement", "replacements"),
    Change.REBOOTED: ("reboot", "reboots"),
    Change.UPDATED: ("update in place", "updates in place"),
}


class Replacements(Struct, kw_only=True):
    """One row for each node or host and hop. The counts leave out what has not finished."""

    summary: str
    replacements: int
    reboots: int
    updates_in_place: int
    saved: int
    """The replacements or reboots that workers were spared, by skipping a version that the control plane ran."""
    hours_saved: float | None
    """An estimate: the time that each such pool took to roll, for each version skipped. Null if it was not seen."""
    rows: list[NodeChange]


def account(
    transitions: Iterable[NodeTransition], steps: Sequence[StepSpec], *, unrecorded: bool = False
) -> Replacements:
    """Return the account of a plan. `unrecorded` says that some of its transitions predate this record."""
    reconfigured = {
        pool for step in steps if release(step.to_version) <= release(step.from_version) for pool in step.rolls
    }
    rows = node_changes(transitions, reconfigured)
    finished = [row for row in rows if row.finished and row.change in _NOUNS]
    done, skips = Counter(row.change for row in finished), _skipped_versions(steps)
    spared = [(row, skipped) for row in finished if (skipped := _skipped(row, skips))]
    saved = Counter(row.change for row, skipped in spared for _ in range(skipped))
    time_saved = _time_saved(spared)
    sentences = (
        f"{_tally(done)}." if done else "Upgate has seen no node replaced, rebooted or updated under this plan.",
        _savings(saved, time_saved),
        _unseen(finished),
        "An earlier release of Upgate recorded too little of some nodes, which are left out." if unrecorded else "",
    )
    return Replacements(
        summary=" ".join(filter(None, sentences)),
        replacements=done[Change.REPLACED],
        reboots=done[Change.REBOOTED],
        updates_in_place=done[Change.UPDATED],
        saved=saved.total(),
        hours_saved=None if time_saved is None else round(time_saved / timedelta(hours=1), 4),
        rows=rows,
    )


def as_csv(found: Replacements) -> str:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(NodeChange.__struct_fields__)
    table.writerows(map(_cell, astuple(row)) for row in found.rows)
    return text.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return "" if value is None else spreadsheet_cell(str(value))


def _skipped_versions(steps: Sequence[StepSpec]) -> dict[str, set[tuple[int, ...]]]:
    """Return, for each worker pool, the control plane's versions that its steps leap over."""
    moves = filter(moves_control_plane, steps)
    hops = {release(version) for step in moves for version in (step.from_version, *versions_of(step))}
    skips: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for step in steps:
        if step.pool and step.from_version:
            skips[step.pool] |= {hop for hop in hops if release(step.from_version) < hop < release(step.to_version)}
    return skips


def _skipped(row: NodeChange, skips: dict[str, set[tuple[int, ...]]]) -> int:
    start, end = release(row.from_version), release(row.to_version)
    return sum(start < hop < end for hop in skips.get(row.pool, ())) if start else 0


def _time_saved(spared: list[tuple[NodeChange, int]]) -> timedelta | None:
    """Estimate each pool's further rolls from the time in which its nodes were seen to move, holds not counted."""
    total = timedelta()
    for pool in {row.pool for row, _ in spared}:
        own = [(row, skipped) for row, skipped in spared if row.pool == pool]
        timed = [(row.started_at, row.ended_at) for row, _ in own if row.started_at and row.ended_at]
        if not timed:
            return None
        total += _covered(timed) / len(timed) * sum(skipped for _, skipped in own)
    return total


def _covered(periods: list[tuple[datetime, datetime]]) -> timedelta:
    """Return the time that periods cover, with overlaps counted once."""
    total, reached = timedelta(), min(periods)[0]
    for start, end in sorted(periods):
        total += max(timedelta(), end - max(start, reached))
        reached = max(reached, end)
    return total


def _tally(changes: Counter[Change]) -> str:
    return " and ".join(count(changes[change], *nouns) for change, nouns in _NOUNS.items() if changes[change])


def _savings(saved: Counter[Change], time: timedelta | None) -> str:
    if not saved:
        return ""
    hours = "The time that this saved was not seen" if time is None else f"That is about {duration(time)} of rolling"
    return f"Pausing the workers saved {_tally(saved)}. {hours}."


def _unseen(rows: list[NodeChange]) -> str:
    unseen = sum(row.seconds_out_of_service is None for row in rows)
    return f"The time out of service was not seen for {unseen:,} of {len(rows):,}." if unseen else ""
