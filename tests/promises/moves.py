"""The table of all that can happen next, and the weighted choice among it."""

from collections.abc import Callable
from dataclasses import dataclass

MOVES = []


@dataclass(frozen=True)
class Move:
    play: Callable
    weight: float
    among: Callable
    """Given the world, it lists what the move could be about. With nothing there, the move is not made."""
    kind: str


def move(kind, weight, among=lambda world: [None]):
    """Register a function of the world, a `Random` and one of the things that `among` lists."""

    def register(play):
        MOVES.append(Move(play, weight, among, kind))
        return play

    return register


def play_one(world, rng, kinds=None):
    moves = [each for each in MOVES if kinds is None or each.kind in kinds]
    weights = [each.weight * world.habits.get(each.play.__name__, 1) for each in moves]
    while True:
        (chosen,) = rng.choices(moves, weights)
        if subjects := chosen.among(world):
            chosen.play(world, rng, rng.choice(subjects))
            return
