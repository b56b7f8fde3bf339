"""Celery inside the web process, for an installation with no broker."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from celery.beat import Scheduler, Service

from dashboard.jobs import make_app

THREADS = {"polls": 48, "writes": 16}
"""Each queue has a worker of its own, so that hanging polls never delay a hold."""
_ALONE = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}


@contextmanager
def running() -> Iterator[None]:
    # An app consumes one set of queues, so each worker needs its own.
    workers = [
        make_app().WorkController(pool="threads", concurrency=threads, queues=[queue], hostname=queue, **_ALONE)
        for queue, threads in THREADS.items()
    ]
    beat = Service(make_app(), max_interval=1, scheduler_cls=Scheduler)
    for part in (*workers, beat):
        threading.Thread(target=part.start, daemon=True).start()
    try:
        yield
    finally:
        beat.stop()
        for worker in workers:
            worker.consumer.cancel_task_queue(worker.hostname)
        for worker in workers:
            worker.pool.stop()
