"""The `upgate` command. Subcommands load by name, so that each pays only for its own imports."""

import atexit
import gc
import io
import sys
from pkgutil import resolve_name
from typing import Any

import click

from upgate.errors import BadInput, UpgateError

COMMANDS = {
    "apply": "upgate.cli.apply:apply",
    "approve": "upgate.cli.decisions:approve",
    "audit": "upgate.cli.evidence:audit",
    "cancel": "upgate.cli.decisions:cancel",
    "completion": "upgate.cli.completion:completion",
    "crd": "upgate.cli.crd:crd",
    "evidence": "upgate.cli.evidence:evidence",
    "finish": "upgate.cli.decisions:finish",
    "graph": "upgate.cli.graph:graph",
    "hold": "upgate.cli.decisions:hold",
    "lab": "upgate.lab.command:lab",
    "list": "upgate.cli.reading:list_",
    "pauses": "upgate.cli.pauses:pauses",
    "plan": "upgate.cli.decisions:plan",
    "preflight": "upgate.cli.preflight:preflight",
    "rbac": "upgate.cli.rbac:rbac",
    "readiness": "upgate.cli.readiness:readiness",
    "reject": "upgate.cli.decisions:reject",
    "release": "upgate.cli.decisions:release",
    "report": "upgate.cli.reading:report",
    "retry": "upgate.cli.decisions:retry",
    "schema": "upgate.cli.apply:schema",
    "show": "upgate.cli.reading:show",
    "skip": "upgate.cli.decisions:skip",
    "status": "upgate.cli.status:status",
    "support-dates": "upgate.cli.support_dates:support_dates",
    "validate": "upgate.cli.apply:validate",
    "verify": "upgate.cli.evidence:verify",
    "wait": "upgate.cli.wait:wait",
    "waive": "upgate.cli.decisions:waive",
}


def _server_commands() -> dict[str, str]:
    from importlib.metadata import entry_points  # It is slow to import, and most commands do not need it.

    return {each.name: each.value for each in entry_points(group="upgate.commands")}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS | _server_commands())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        path = COMMANDS.get(cmd_name) or _server_commands().get(cmd_name)
        if path is None:
            return None
        gc.set_threshold(50_000)  # By default, collections that find nothing take a fifth of the time of imports.
        command: click.Command = resolve_name(path)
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
      upgate status                   the upgrade status of your current cluster
      upgate preflight --to 4.19.5    check whether it could upgrade to 4.19.5 now
    """
    atexit.register(gc.freeze)  # The collections at exit would take up to a tenth of a short command's time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Its encoding may lack an arrow, or a letter of a node's name.
