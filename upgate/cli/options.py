"""Options that mean the same in every command that has them."""

import sys
from pathlib import Path

import click

from upgate.errors import BadInput

PATH = click.Path(path_type=Path, allow_dash=True)

output_option = click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True, help="The format."
)
kubeconfig_option = click.option(
    "--kubeconfig", type=click.Path(path_type=Path), help="Default: $KUBECONFIG, then ~/.kube/config."
)
context_option = click.option("--context", help="The kubeconfig's context. Default: its current one.")
policy_option = click.option(
    "--policy",
    "policies",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A policy file to follow. Repeats, and later files win.",
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Go ahead without asking.")


def confirm(question: str, *, yes: bool, remedy: str) -> None:
    """Ask the user, and abort unless they agree. With no terminal it fails, and `remedy` says what a script can do."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInput(f"There is no terminal to ask, so nothing was done. {remedy}")
    click.confirm(question, abort=True, err=True)
