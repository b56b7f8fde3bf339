"""Starting Django from the `upgate` command."""

import os


def start(*, migrate: bool = True) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    import django
    from django.core.management import call_command

    django.setup()
    if migrate:
        call_command("migrate", verbosity=0, skip_checks=True)
