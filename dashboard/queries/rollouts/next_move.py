"""Says what an open rollout will do next, when, and whether that takes a person."""

from datetime import datetime, timedelta
from typing import NamedTuple

from dashboard.queries.approvers import first_signatures
from dashboard.queries.rollouts.progress import RolloutView, WaveView
from upgate.engine.cluster_status import NextStart
from upgate.rollouts.scheduling import Stage
from upgate.text import count, join_first, moment


class NextMove(NamedTuple):
    text: str
    at: datetime | None = None


def next_move(rollout: RolloutView) -> NextMove:
    if rollout.row.outcome:
        return NextMove("")
    wave = rollout.current
    following = next((each for each in rollout.waves if each.row.position == wave.row.position + 1), None)
    if wave.holds:
        move = NextMove("Nothing starts until the hold is released.")
    elif wave.state == "soaking":
        move = _after_soak(wave, following)
    else:
        move = _within(wave, following)
    return move._replace(text=" ".join([move.text, *_first_signatures(rollout)]))


def _within(wave: WaveView, following: WaveView | None) -> NextMove:
    if starts := _starts(wave):
        at = _earliest(starts)
        when = f"from {moment(at)}" if at else "as soon as each is free to"
        return NextMove(f"{_clusters_of(wave, starts)} will move on with no further approval, {when}.", at)
    if following and (starts := _starts(following)):
        return NextMove(f"{_clusters_of(following, starts)} will start once the wave {wave.row.name} has ended.")
    return NextMove("Nothing more starts until a person acts.")


def _after_soak(wave: WaveView, following: WaveView | None) -> NextMove:
    since = wave.row.healthy_since
    ends = since + timedelta(minutes=wave.spec.soak_minutes) if since else None
    soak = f"The soak ends at {moment(ends)}." if ends else "The soak counts once every cluster is healthy."
    if following is None:
        return NextMove(f"{soak} That ends the rollout.")
    starts = [] if following.holds else _starts(following)
    if not starts:
        return NextMove(f"{soak} The wave {following.row.name} then waits for a person.")
    at = max(ends, _earliest(starts) or ends) if ends else None
    when = f"at {moment(at)}" if at and at != ends else "then"
    return NextMove(f"{soak} {_clusters_of(following, starts)} will start {when}, with no further approval.", at)


def _starts(wave: WaveView) -> list[NextStart]:
    open_members = (each for each in wave.members if not Stage(each.stage).over)
    return [start for member in open_members if (start := member.cluster.status.next_start)]


def _earliest(starts: list[NextStart]) -> datetime | None:
    times = [each.at for each in starts if each.at]
    return min(times) if len(times) == len(starts) else None


def _clusters_of(wave: WaveView, starts: list[NextStart]) -> str:
    return f"{count(len(starts), 'cluster')} of the wave {wave.row.name}"


def _first_signatures(rollout: RolloutView) -> list[str]:
    signed = first_signatures().filter(step__upgrade__member__wave__rollout=rollout.row)
    signers: dict[str, list[str]] = {}
    for wave, actor in signed.values_list("step__upgrade__member__wave__name", "actor").distinct():
        signers.setdefault(wave, []).append(actor)
    return [
        f"The wave {wave} is signed by {join_first(actors)}, and needs a second person."
        for wave, actors in signers.items()
    ]
