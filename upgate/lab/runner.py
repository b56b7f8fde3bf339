"""Driving simulated controllers: by hand, or in a thread."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol, Self

logger = logging.getLogger(__name__)


class Controller(Protocol):
    def tick(self) -> object:
        """Take one small step."""


def tick_until(condition: Callable[[], object], *controllers: Controller, limit: int = 1000) -> int:
    """Tick by hand until `condition` holds, and return how many ticks that took."""
    for ticks in range(limit):
        if condition():
            return ticks
        for controller in controllers:
            controller.tick()
    raise TimeoutError(f"{condition} does not hold after {limit} ticks.")


def tick_until_quiet(state: Callable[[], object], controller: Controller, limit: int) -> None:
    """Tick by hand until a tick leaves `state` as it was."""

    def quiet_tick() -> bool:
        before = state()
        controller.tick()
        return state() == before

    tick_until(quiet_tick, limit=limit)


class Runner:
    """Ticks its controllers every `pace` seconds for the length of a `with` block.

    A failing tick is logged and stops nothing else. The first such error is raised on leaving the block.
    """

    def __init__(self, *controllers: Controller, pace: float = 0.1) -> None:
        self.controllers = list(controllers)
        self.pace = pace
        self.error: Exception | None = None
        self.paused = threading.RLock()  # `with runner.paused:` ends the present tick and keeps the next from starting.
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="lab-runner", daemon=True)

    def add(self, *controllers: Controller) -> None:
        self.controllers.extend(controllers)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        if self.error and not raised:
            raise self.error

    def _run(self) -> None:
        spent = 0.0
        # Rest for half the pace at least, so that a slow round cannot starve the threads beside it.
        while not self._stopping.wait(max(self.pace - spent, self.pace / 2)):
            started = time.monotonic()
            with self.paused:
                for controller in list(self.controllers):
                    self._tick(controller)
            spent = time.monotonic() - started

    def _tick(self, controller: Controller) -> None:
        try:
            controller.tick()
        except Exception as error:
            logger.exception("A tick of %r failed", controller)
            self.error = self.error or error
