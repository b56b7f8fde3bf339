"""`upgate user` and `upgate token`."""

import sys
from datetime import timedelta

import click

from dashboard import bootstrap
from dashboard.labels import parse_scope
from dashboard.security.provider import ROLES
from upgate.errors import BadInput

SCOPE_HELP = "Only on clusters with these labels, as in 'env=prod region=eu; env=dev'."


@click.group()
def user() -> None:
    """Add users, and let them in.

    \b
    Example:
      upgate user add oncall --role operator && upgate user link oncall
    """


@user.command("add")
@click.argument("name")
@click.option("--role", type=click.Choice(ROLES), required=True)
@click.option("--scope", default="", help=SCOPE_HELP)
def add_user(name: str, role: str, scope: str) -> None:
    """Add a user. On a terminal this asks for a password; elsewhere the user has none.

    \b
    Example:
      upgate user add oncall --role operator
    """
    bootstrap.start()
    from dashboard.actions import users
    from dashboard.actions.base import SHELL
    from dashboard.models import Role

    password = (
        click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True) if sys.stdin.isatty() else None
    )
    users.add_user(SHELL, name, Role(role), password, scope=parse_scope(scope))
    hint = "" if password else f" There is no password: `upgate user link {name}` prints a sign-in link."
    click.echo(f"Added {name} as {role}.{hint}", err=True)


@user.command("change")
@click.argument("name")
@click.option("--role", type=click.Choice(ROLES))
@click.option("--scope", help=f"{SCOPE_HELP} Empty means all.")
@click.option("--enable/--disable", "is_active", default=None, help="Disabling ends sessions, tokens and password.")
def change_user(name: str, role: str | None, scope: str | None, is_active: bool | None) -> None:
    """Change a user's rights, for when no admin can sign in.

    \b
    Example:
      upgate user change oncall --role admin --scope '' --enable
    """
    if (role, scope, is_active) == (None, None, None):
        raise BadInput("Say what to change, with --role, --scope, --enable or --disable.")
    bootstrap.start()
    from dashboard.actions import users
    from dashboard.actions.base import SHELL
    from dashboard.models import Role

    users.change_user(
        SHELL,
        users.find_user(name),
        role=Role(role) if role else None,
        scope=None if scope is None else parse_scope(scope),
        is_active=is_active,
    )
    click.echo(f"Changed {name}.", err=True)


@user.command()
@click.argument("name")
def link(name: str) -> None:
    """Print a link that signs a user in once, within the hour, to set a password. It points at UPGATE_PUBLIC_URL.

    \b
    Example:
      upgate user link oncall
    """
    bootstrap.start()
    from dashboard.actions import users
    from dashboard.actions.base import SHELL

    click.echo(users.issue_link(SHELL, users.find_user(name)))


@click.group()
def token() -> None:
    """Make API tokens.

    \b
    Example:
      upgate token create oncall --for release-pipeline
    """


@token.command()
@click.argument("name")
@click.option("--days", type=click.IntRange(1, 366), default=90, show_default=True, help="When it expires.")
@click.option("--for", "purpose", default="", help="What it is for, to tell it from the others.")
def create(name: str, days: int, purpose: str) -> None:
    """Print a new API token for the user NAME. It cannot be shown again.

    \b
    Example:
      curl -H "Authorization: Bearer $(upgate token create oncall)" http://127.0.0.1:8000/api/v1/clusters/
    """
    bootstrap.start()
    from dashboard.actions import users
    from dashboard.actions.base import SHELL

    click.echo(users.create_token(SHELL, users.find_user(name), timedelta(days=days), purpose))
