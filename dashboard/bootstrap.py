"""Starting Django from the `upgate` command."""

import os


def start(*, migrate: bool = True) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    import django

    django.setup()
    from dashboard import database

    database.check()
    if migrate:
        database.migrate()
