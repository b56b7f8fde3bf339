"""Hints to the workers. A lost hint only delays its work, which the next sweep of the database finds."""

import logging
import os

from celery import Celery
from django.db import transaction

logger = logging.getLogger(__name__)


def make_app() -> Celery:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
    made = Celery("upgate", set_as_current=False)
    made.config_from_object("django.conf:settings", namespace="CELERY")
    return made


app = make_app()


def enqueue(task: str, *arguments: object) -> None:
    """Once the present transaction has committed."""

    def send() -> None:
        try:
            app.send_task(task, arguments, expires=60)
        except Exception as error:
            logger.warning("The broker did not take a %s task (%s). A sweep will find it.", task, type(error).__name__)

    transaction.on_commit(send)
