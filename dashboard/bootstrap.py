"""Starting Django from the `upgate` command."""

import os

from upgate.errors import UpgateError


def start(*, migrate: bool = True, patience: float = 0) -> None:
    """`patience` is how many seconds to wait for a database that is down."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    import django

    django.setup()
    from dashboard import database, storage

    if patience:
        database.await_server(patience)
    database.check()
    if migrate:
        if problem := storage.problem():
            raise UpgateError(problem)
        database.migrate()
