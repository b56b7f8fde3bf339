"""Running a function in a background thread, and waiting for work in other threads."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from upgate.errors import UpgateError

T = TypeVar("T")


class DeadlineExceeded(UpgateError):
    """Work in a background thread did not finish in time."""


class InProgress:
    """Counts the blocks of one kind that are running, so that another thread can wait until none is."""

    def __init__(self) -> None:
        self._running = 0
        self._changed = threading.Condition()

    @contextmanager
    def counted(self) -> Iterator[None]:
        with self._changed:
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def wait(self, at_most_seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running, at_most_seconds)


def in_thread(work: Callable[[], T], name: str) -> Future[T]:
    """Start `work` in a daemon thread of its own, and return the future of its result.

    A `ThreadPoolExecutor` would keep the process from exiting while a request hangs.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


def with_deadline(work: Callable[[], T], seconds: float, subject: str) -> Callable[[], T]:
    """Start `work` in a thread, and return a function that waits for its result until `seconds` after the start.

    That function then raises `DeadlineExceeded`, naming `subject`, and the thread is left to end by itself.
    Use this for network calls: a socket timeout bounds neither a DNS lookup nor a reply that trickles in.
    """
    deadline = time.monotonic() + seconds
    future = in_thread(work, "with-deadline")

    def wait() -> T:
        try:
            return future.result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            raise DeadlineExceeded(f"{subject} gave no full answer within {seconds:g} s.") from None

    return wait
