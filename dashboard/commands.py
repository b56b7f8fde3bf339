"""Commands for the server's own shell. They use the same settings and database as `upgate serve`."""

import sys
from datetime import timedelta
from pathlib import Path

import click

from dashboard import bootstrap


@click.group()
def user() -> None:
    """Add users, and let them in."""


@user.command("add")
@click.argument("name")
@click.option("--role", type=click.Choice(["viewer", "operator", "admin"]), required=True)
def add_user(name: str, role: str) -> None:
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
    users.add_user(SHELL, name, Role(role), password)
    hint = "" if password else f" There is no password: `upgate user link {name}` prints a sign-in link."
    click.echo(f"Added {name} as {role}.{hint}", err=True)


@user.command()
@click.argument("name")
def link(name: str) -> None:
    """Print a link that signs a user in once, within the hour. It points at UPGATE_PUBLIC_URL.

    \b
    Example:
      upgate user link oncall
    """
    bootstrap.start()
    from dashboard.actions import users

    click.echo(users.sign_in_link(users.find_user(name)))


@click.group()
def token() -> None:
    """Make API tokens."""


@token.command()
@click.argument("name")
@click.option("--days", type=click.IntRange(1, 366), default=90, show_default=True, help="When it expires.")
def create(name: str, days: int) -> None:
    """Print a new API token for the user NAME. It cannot be shown again.

    \b
    Example:
      curl -H "Authorization: Bearer $(upgate token create oncall)" http://127.0.0.1:8000/api/v1/clusters/
    """
    bootstrap.start()
    from dashboard.actions import users
    from dashboard.actions.base import SHELL

    click.echo(users.create_token(SHELL, users.find_user(name), timedelta(days=days)))


@click.group()
def connection() -> None:
    """Register API servers."""


@connection.command("add")
@click.argument("name")
@click.option(
    "--kubeconfig", "path", type=click.Path(path_type=Path), help="Default: $KUBECONFIG, then ~/.kube/config."
)
@click.option("--context", help="The kubeconfig's context. Default: its current one.")
def add_connection(name: str, path: Path | None, context: str | None) -> None:
    """Register an API server. Certificate files are copied in, and a token file is read anew at each use.

    \b
    Example:
      upgate connection add prod-eu --kubeconfig ~/prod-eu.yaml
    """
    from upgate.kube import kubeconfig

    credentials = kubeconfig.from_environment(path, context)
    bootstrap.start()
    from dashboard.actions import connections
    from dashboard.actions.base import SHELL

    added = connections.add_connection(SHELL, name, credentials)
    click.echo(f"Registered {added} at {added.server}. A running server reads it within seconds.", err=True)
