"""Ending a process promptly, even while a cluster hangs."""

import os
import signal
import threading

import click

LAST_WAIT_SECONDS = 0.5


def unwind_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def leave_soon(status: int = 0) -> None:
    """Once the command has cleaned up, do not let Python wait for threads that are stuck in a request."""
    timer = threading.Timer(LAST_WAIT_SECONDS, os._exit, [status])
    timer.daemon = True
    click.get_current_context().call_on_close(timer.start)
