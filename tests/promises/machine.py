"""The Hypothesis state machine. One seed is one run, on a new database and new clusters."""

import random
from collections import Counter

from hypothesis import HealthCheck, Phase, Verbosity, assume, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.promises import administration, decisions, events, moves  # noqa: F401  They register their moves.
from tests.promises.sites import PLATFORMS
from tests.promises.world import World

CHOICES = st.binary(min_size=6, max_size=6)


class Promises(RuleBasedStateMachine):
    """It has one rule, which picks from `moves.MOVES` by weight.

    Hypothesis picks among rules evenly and turns some off for a whole run, so with a rule for each move few plans would
    get past their first step.
    """

    def __init__(self, worlds):
        super().__init__()
        self.worlds, self.world, self.sound = worlds, None, True

    @initialize(choice=CHOICES)
    def connect_a_fleet(self, choice):
        assume(any(choice))  # Hypothesis tries the simplest run first, which makes one move over and over.
        rng = random.Random(choice)
        self.world = world = World(rng.sample(PLATFORMS, rng.choice([2, 2, 3])), rng)
        self.worlds.append(world)
        world.habits = {each.play.__name__: rng.choice([0.3, 1, 1, 2.5]) for each in moves.MOVES if each.weight < 6}
        if rng.random() < 0.4:
            world.habits |= {"plan": 0.03, "plan_rollout": 8, "approve": 0.4, "approve_wave": 2}
        administration.change_policy(world, rng, "fleet")
        for site in world.sites:
            administration.connect(world, rng, site)

    @rule(choice=CHOICES)
    def something_happens(self, choice):
        self.sound = False
        self.world.clocks.advance(0.3)
        moves.play_one(self.world, random.Random(choice))
        self.sound = True

    def teardown(self):
        if self.world:
            with self.world as world:
                if self.sound:
                    world.catch_up()
                    world.judge.close()


def run(number, moves, *, shrink=False):
    """Make the run with that seed, and return its counts. A failure carries the run's transcript as a note."""
    worlds = []
    limits = settings(
        max_examples=1,
        stateful_step_count=moves,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
        derandomize=False,
        deadline=None,
        database=None,
    )
    try:
        run_state_machine_as_test(seed(number)(lambda: Promises(worlds)), settings=limits)
    except Exception as error:
        error.add_note("\n".join([f"Seed {number}:", *(worlds[-1 if shrink else 0].transcript if worlds else ())]))
        raise
    return sum((world.counts for world in worlds), Counter())
