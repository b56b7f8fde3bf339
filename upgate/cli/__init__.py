"""The `upgate` command. Subcommands load by name, so that each pays only for its own imports."""

from importlib import import_module
from typing import Any

import click

from upgate.errors import BadInput, UpgateError

COMMANDS = {
    "backup": "dashboard.backup_commands:backup",
    "completion": "upgate.cli.completion:completion",
    "connection": "dashboard.commands:connection",
    "crd": "upgate.cli.crd:crd",
    "demo": "workers.demo:demo",
    "migrate": "workers.commands:migrate",
    "key": "dashboard.commands:key",
    "pauses": "upgate.cli.pauses:pauses",
    "preflight": "upgate.cli.preflight:preflight",
    "restore": "dashboard.backup_commands:restore",
    "scheduler": "workers.commands:scheduler",
    "rbac": "upgate.cli.rbac:rbac",
    "serve": "workers.serve:serve",
    "status": "upgate.cli.status:status",
    "token": "dashboard.commands:token",
    "user": "dashboard.commands:user",
    "worker": "workers.commands:worker",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, attribute = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(module), attribute)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UpgateError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, BadInput) else 1)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="upgate")
def main() -> None:
    """Watch Kubernetes upgrades, and approve or hold each step.

    \b
    Examples:
      upgate demo                     the whole product, on simulated clusters
      upgate status                   one look at your current cluster
      upgate preflight --to 4.19.5    could it go there today?
    """
