"""The Celery app, the list of background tasks, and `enqueue`.

A task only makes work start sooner. The database says which reads, writes and notifications are due, and
`workers.sweep` finds them there twice a second.
"""

import logging
import os
import queue
import time
from collections.abc import Callable
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

from celery import Celery
from celery.loaders.base import BaseLoader
from django.conf import settings
from django.db import transaction

from upgate.threads import in_thread

logger = logging.getLogger(__name__)

EXPIRES_SECONDS = 60
"""How long a task may wait in Redis for a worker."""
BACKOFF_SECONDS = 1
"""After Redis fails, tasks are dropped for this long."""


class Task(StrEnum):
    SWEEP = "workers.tasks.sweep"
    HEARTBEAT = "workers.tasks.heartbeat"
    SEND_STOPS = "workers.tasks.send_stops"
    SEND_WRITES = "workers.tasks.send_writes"
    SEND_CALLS = "workers.tasks.send_calls"
    SETTLE_CALL = "workers.tasks.settle_call"
    RECONCILE_ROLLOUT = "workers.tasks.reconcile_rollout"
    POLL = "workers.tasks.poll"
    CHECK_CRDS = "workers.tasks.check_crds"
    CHECK_PERMISSIONS = "workers.tasks.check_permissions"
    REFRESH_GRAPHS = "workers.tasks.refresh_graphs"
    CHECK_READINESS = "workers.tasks.check_readiness"
    NOTIFY_SUPPORT = "workers.tasks.notify_support"
    PRUNE = "workers.tasks.prune"
    DELIVER = "workers.tasks.deliver"
    READ_REPOSITORY = "workers.tasks.read_repository"
    SYNC_EFFECTS = "workers.tasks.sync_effects"


QUEUES = {
    # Each queue has threads of its own, so that no backlog of other work delays a hold.
    "stops": (Task.SEND_STOPS, Task.SWEEP, Task.HEARTBEAT),
    "writes": (Task.SEND_WRITES, Task.RECONCILE_ROLLOUT),
    "calls": (Task.SEND_CALLS, Task.SETTLE_CALL),
    "polls": (
        Task.POLL,
        Task.CHECK_CRDS,
        Task.CHECK_PERMISSIONS,
        Task.REFRESH_GRAPHS,
        Task.CHECK_READINESS,
        Task.NOTIFY_SUPPORT,
        Task.PRUNE,
    ),
    "notifications": (Task.DELIVER,),
    "effects": (
        Task.SYNC_EFFECTS,
        Task.READ_REPOSITORY,
    ),
}
QUEUE_OF = {task: name for name, tasks in QUEUES.items() for task in tasks}


class TaskCall(NamedTuple):
    task: Task
    arguments: tuple[Any, ...] = ()


local_queues: dict[str, Callable[[TaskCall], None]] = {}
"""The queues that this process runs itself, each as the function that submits to it. See `workers.runtime.local`."""
left_to_others: set[str] = set()
"""The local queues that other workers are meant to take. Only this process's own schedule and sweep use them."""

_unpublished: queue.Queue[TaskCall] = queue.Queue(10_000)


class _Loader(BaseLoader):  # type: ignore[misc]
    """Imports only what is installed. Celery's own loader would prefer a `workers/` in the working directory."""

    def import_from_cwd(self, module: str, imp: object = None, package: str | None = None) -> Any:
        return self.import_module(module, package)


def make_app() -> Celery:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
    # Celery's fix-up for Django would put the working directory first on the path, for good.
    made = Celery("upgate", loader=_Loader, fixups=(), set_as_current=False)
    made.config_from_object("django.conf:settings", namespace="CELERY")
    return made


app = make_app()
app.set_default()


def enqueue(task: Task, *arguments: object) -> None:
    """Queue a task once the present transaction has committed. It never waits for Redis."""
    transaction.on_commit(lambda: submit(TaskCall(task, arguments)))


def submit(call: TaskCall) -> None:
    """Queue a task in this process if it takes that task's queue, and otherwise in Redis."""
    if QUEUE_OF[call.task] in local_queues.keys() - left_to_others:
        submit_here(call)
    elif settings.REDIS_URL and not _unpublished.full():
        _start_publisher()
        _unpublished.put(call)


def submit_here(call: TaskCall) -> None:
    """Queue a task on this process's own threads, unless it is shutting down."""
    if submit_to_queue := local_queues.get(QUEUE_OF[call.task]):
        submit_to_queue(call)


@cache
def _start_publisher() -> None:
    in_thread(_publish_forever, "publisher")


def _publish_forever() -> None:
    retry_at, failing = 0.0, False
    while True:
        task, arguments = _unpublished.get()
        if time.monotonic() < retry_at:
            continue
        try:
            app.send_task(task.value, arguments, queue=QUEUE_OF[task], expires=EXPIRES_SECONDS, ignore_result=True)
            failing = False
        except Exception as error:
            if not failing:
                logger.warning(
                    "Redis takes no tasks (%s). Workers find the work in the database.", type(error).__name__
                )
            retry_at, failing = time.monotonic() + BACKOFF_SECONDS, True
