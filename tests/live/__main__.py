"""`make test-live`"""

import json
import secrets
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import click

from tests.live.access import THROWAWAY, Access, Refusal
from tests.live.platform import Settings
from tests.live.suite import find_platform, run_suite

NEEDS = f"""\
The live suite upgrades a cluster for good, so it needs a throwaway one, and never reads ~/.kube/config:
  1. Make a Cluster API management cluster with one workload cluster, or an OpenShift cluster.
  2. kubectl --kubeconfig FILE label namespace kube-system {THROWAWAY}=true
  3. make test-live KUBECONFIG=FILE ARGS='--to VERSION'
docs/live-suite.md has the steps for kind."""

MODES = ["drive", "gate", "git"]
SECONDS = {"type": click.FloatRange(min=0), "metavar": "SECONDS"}


def _json_object(context, parameter, text):
    try:
        value = json.loads(text)
    except ValueError as error:
        raise click.BadParameter(f"It is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise click.BadParameter('Give an object, such as {"pool_order": ["md-1"]}.')
    return value


@click.command(context_settings={"show_default": True})
@click.option("--kubeconfig", default="", metavar="FILE", help="An admin's kubeconfig of the throwaway cluster.")
@click.option("--cluster", default="", metavar="[NAMESPACE/]NAME", help="The Cluster, if there are several.")
@click.option("--to", default="", metavar="VERSION", help="The target, if the cluster offers none.")
@click.option("--via", multiple=True, metavar="VERSION", help="A version on the way. It repeats.")
@click.option("--plan", default="{}", callback=_json_object, metavar="JSON", help="More fields for each plan.")
@click.option("--mode", type=click.Choice(MODES), default="drive", help="The suite plays Git, or Flux beside a Gitea.")
@click.option("--eager-owner", is_flag=True, help="Git declares each hop as soon as the last is reported.")
@click.option("--adopt", is_flag=True, help="Start the upgrade behind Upgate's back, and have it adopted.")
@click.option("--workload-kubeconfig", default="", metavar="FILE", help="In place of the Cluster's kubeconfig Secret.")
@click.option("--holds", type=click.IntRange(min=0), default=Settings.holds, help="How many holds must be tried.")
@click.option("--seed", type=int, default=lambda: secrets.randbelow(10**6), help="For the holds' moments and scopes.")
@click.option("--spread", default=Settings.spread, help="The longest delay from a node's move to a hold.", **SECONDS)
@click.option("--watch", default=Settings.watch, help="How long each `held` and `ready` is watched.", **SECONDS)
@click.option("--patience", default=Settings.patience, help="The longest wait for any one thing.", **SECONDS)
@click.option("--cancel/--no-cancel", default=True, help="Cancel once, and plan again.")
@click.option("--blocked-drain/--no-blocked-drain", default=True, help="Block a drain with a PodDisruptionBudget.")
@click.option("--pod-image", default="", metavar="IMAGE", help="For the Pods that block it. Default: the node's pause.")
def main(kubeconfig, **options):
    """Upgrade a throwaway cluster through Upgate, and judge what Upgate shows by what the cluster does.

    It exits with 0 if the run passed, 1 if it failed, and 2 if it could not start.
    """
    if not kubeconfig:
        _refuse(NEEDS)
    folder = Path(tempfile.mkdtemp(prefix="upgate-live-"))
    try:
        summary = run_suite(find_platform(Access.from_file(kubeconfig), Settings(**options)), folder, _say)
    except Refusal as refusal:
        shutil.rmtree(folder)
        _refuse(refusal)
    click.echo(f"\n{summary}")
    if not summary.passed:
        click.echo(f"Upgate's log and data are kept in {folder}.")
        sys.exit(1)
    shutil.rmtree(folder)


def _say(line):
    click.echo(f"{time.strftime('%H:%M:%S')} {line}")


def _refuse(reason):
    click.echo(reason, err=True)
    sys.exit(2)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up, as after Ctrl-C.
    main()
