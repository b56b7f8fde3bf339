"""`upgate worker`, `upgate scheduler` and `upgate migrate`: what runs beside `upgate serve` once there is a Redis."""

import gc
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from dashboard.commands import bootstrap
from upgate.cli.progress import working
from upgate.errors import BadInput, UpgateError
from upgate.threads import in_thread
from workers.runtime import shutdown

QUEUES = ("writes", "polls", "notifications")
_ALONE = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}

ALIVE_SECONDS = 5
READER_NICENESS = 10
"""It gets a ninth of a page's share of a busy core. With much less, evidence ages whenever plans are being made."""
DATABASE_PATIENCE_SECONDS = 30
"""How long a starting process waits for the database. A supervisor would restart it ever more slowly."""

alive_option = click.option(
    "--alive-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Touch this file every {ALIVE_SECONDS} s, for a supervisor's health check.",
)


@click.command()
def migrate() -> None:
    """Create the database's tables, or bring them up to date. Several may run at once.

    \b
    Example:
      UPGATE_DATABASE_URL=postgres://upgate@db/upgate upgate migrate
    """
    with working("Migrating"):
        bootstrap.start()
    click.echo("The database is up to date.", err=True)


@click.command()
@click.option("--queue", "queues", type=click.Choice(QUEUES), multiple=True, default=QUEUES, help="Default: all.")
@alive_option
def worker(queues: tuple[str, ...], alive_file: Path | None) -> None:
    """Read clusters and write to them. Run as many as you like.

    One that takes only `polls` lowers its CPU priority, so that pages and holds on the same machine come first.

    \b
    Examples:
      upgate worker
      upgate worker --queue writes --queue notifications
      upgate worker --queue polls
    """
    if set(queues) == {"polls"}:
        os.nice(READER_NICENESS)  # Before any thread starts: on Linux each has a priority of its own.
    _start()
    from django.conf import settings
    from django.urls import reverse

    from dashboard import celery
    from workers.runtime import local

    celery.app.loader.import_default_modules()
    reverse("fleet")  # It imports every page, which the first message would otherwise do under a cluster's lock.
    # Stops have threads of their own, so that no backlog of other writes delays a hold.
    consumed = [*queues, "stops"] if "writes" in queues else [*queues]
    consumed += ["effects"] if "notifications" in queues else []
    # An app consumes one set of queues, and Celery's event loop serves one app in a process.
    consumers = {
        queue: celery.make_app().WorkController(
            pool="threads",
            concurrency=settings.WORKER_THREADS[queue],
            prefetch_multiplier=4 if queue == "polls" else 1,  # A full window stalls this loop for a second or two.
            queues=[queue],
            hostname=queue,
            use_eventloop=False,
            **_ALONE,
        )
        for queue in dict.fromkeys(consumed)
    }
    click.echo(f"Upgate's worker takes {', '.join(dict.fromkeys(queues))}.", err=True)
    gc.freeze()  # Or a full collection, which walks all that was imported, would stall a hold.
    with local.running(queues):
        _supervise(alive_file, *(consumer.start for consumer in consumers.values()))


@click.command()
@alive_option
def scheduler(alive_file: Path | None) -> None:
    """Send a heartbeat through Redis every second, so that monitoring shows whether tasks arrive that way.

    Workers keep their own schedule, and do not depend on it. A second scheduler does no harm.

    \b
    Example:
      UPGATE_REDIS_URL=redis://redis:6379 upgate scheduler
    """
    _start()
    from dashboard.celery import submit
    from workers.runtime import schedule

    click.echo("Upgate's scheduler is running.", err=True)
    _supervise(alive_file, lambda: schedule.keep(schedule.HEARTBEAT, submit, threading.Event()))


def _start() -> None:
    shutdown.unwind_on_sigterm()
    bootstrap.start(patience=DATABASE_PATIENCE_SECONDS)
    from django.conf import settings

    if not settings.REDIS_URL:
        raise BadInput("UPGATE_REDIS_URL is not set. Without Redis, `upgate serve` does this work itself.")


def _supervise(alive_file: Path | None, *parts: Callable[[], object]) -> None:
    """Run each part in a thread, until a signal.

    If a part ends, or a newer release migrates the database, the process ends too, and its supervisor shows that.
    """
    from dashboard.db import outdated
    from workers.failures import log_crash

    ended = threading.Event()
    for part in parts:
        future = in_thread(part, "supervised")
        future.add_done_callback(log_crash)
        future.add_done_callback(lambda _: ended.set())
    with suppress(KeyboardInterrupt):
        while not (ended.is_set() or outdated.last_refusal()):
            try:
                if alive_file:
                    alive_file.touch()
            except OSError as error:
                raise BadInput(f"--alive-file: {alive_file} cannot be written: {error.strerror}.") from None
            ended.wait(ALIVE_SECONDS)
    crash = "A part of this process stopped by itself. The log above says why." if ended.is_set() else ""
    problem = outdated.last_refusal() or crash
    shutdown.exit_after_command(1 if problem else 0)
    if problem:
        raise UpgateError(problem)
