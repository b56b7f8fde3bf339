"""The `upgate` command. Subcommands load by name, so that each pays only for its own imports."""

import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from upgate.errors import BadInput, UpgateError

COMMANDS = {
    "apply": "upgate.cli.apply:apply",
    "approve": "upgate.cli.deciding:approve",
    "backup": "dashboard.commands.backup:backup",
    "completion": "upgate.cli.completion:completion",
    "connection": "dashboard.commands.connections:connection",
    "crd": "upgate.cli.crd:crd",
    "demo": "workers.demo:demo",
    "finish": "upgate.cli.deciding:finish",
    "hold": "upgate.cli.deciding:hold",
    "key": "dashboard.commands.keys:key",
    "list": "upgate.cli.reading:list_",
    "migrate": "workers.commands:migrate",
    "pauses": "upgate.cli.pauses:pauses",
    "plan": "upgate.cli.deciding:plan",
    "preflight": "upgate.cli.preflight:preflight",
    "rbac": "upgate.cli.rbac:rbac",
    "reject": "upgate.cli.deciding:reject",
    "release": "upgate.cli.deciding:release",
    "report": "upgate.cli.reading:report",
    "restore": "dashboard.commands.backup:restore",
    "retry": "upgate.cli.deciding:retry",
    "scheduler": "workers.commands:scheduler",
    "serve": "workers.serve:serve",
    "show": "upgate.cli.reading:show",
    "skip": "upgate.cli.deciding:skip",
    "status": "upgate.cli.status:status",
    "token": "dashboard.commands.users:token",
    "user": "dashboard.commands.users:user",
    "wait": "upgate.cli.wait:wait",
    "worker": "workers.commands:worker",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        gc.set_threshold(50_000)  # By default, collections that find nothing take a fifth of the time of imports.
        module, _, attribute = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(module), attribute)
        command.short_help = command.get_short_help_str(200)  # The list then wraps a sentence, and does not cut it.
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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Its encoding may lack an arrow, or a letter of a node's name.
