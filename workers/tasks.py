"""The Celery tasks, which are the same in one process and in many: `celery -A workers.tasks worker`."""

from collections.abc import Callable
from contextlib import suppress

from django.core.exceptions import ObjectDoesNotExist
from django.db import close_old_connections

from dashboard.jobs import app
from workers.poll import poll
from workers.sweep import sweep
from workers.write import drive


def _register(work: Callable[..., None]) -> None:
    def task(*arguments: object) -> None:
        try:
            with suppress(ObjectDoesNotExist):  # It was removed while its task waited.
                work(*arguments)
        finally:
            close_old_connections()

    app.task(task, name=work.__name__)


for each in (drive, poll, sweep):
    _register(each)
