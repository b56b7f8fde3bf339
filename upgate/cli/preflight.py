"""`upgate preflight`: the gates of the first step to a version, with no server and no write."""

from dataclasses import replace
from pathlib import Path

import click
import msgspec

from upgate.cli.declarations import read_rules
from upgate.cli.graphs import graph_option
from upgate.cli.options import output_option, policy_option
from upgate.cli.progress import working
from upgate.cli.sources import Sources, with_sources
from upgate.documents.options import parse_options
from upgate.engine.preflight import Report, run
from upgate.errors import BadInput
from upgate.kube import kubeconfig
from upgate.kube.client import Client
from upgate.kube.guest_secret import read_credentials
from upgate.kube.live import LiveSource
from upgate.paths import targets
from upgate.paths.graph import UpdateGraph
from upgate.paths.model import Catalog
from upgate.plugins.gate import Result
from upgate.plugins.observation import ClusterContext
from upgate.plugins.plan import Mode, PlanRequest
from upgate.policy.layers import merge
from upgate.snapshots.model import Snapshot
from upgate.text import count, join_first


@click.command()
@with_sources
@output_option
@click.option("--to", "target", required=True, metavar="TARGET", help=targets.FORMS)
@click.option("--via", multiple=True, metavar="VERSION", help="An intermediate version. Repeats, oldest first.")
@graph_option
@click.option(
    "--mode", type=click.Choice(["drive", "gate"]), help="drive: Upgate sets versions. gate: another tool does."
)
@click.option("--pool", "pools", multiple=True, help="A pool to upgrade first. Repeats.")
@click.option("--options", default="{}", help="A platform's plan options, as YAML or JSON.")
@click.option("--cluster", metavar="NAME", help="Which cluster, where the source holds several.")
@policy_option
@click.option("--guest-context", metavar="NAME", help="The kubeconfig context of a managed cluster's own API server.")
@click.option(
    "--read-guest-secret",
    is_flag=True,
    help="Reach a managed cluster with the kubeconfig Secret on its management cluster.",
)
def preflight(
    sources: Sources,
    output: str,
    target: str,
    via: tuple[str, ...],
    graphs: list[UpdateGraph],
    mode: str | None,
    pools: tuple[str, ...],
    options: str,
    cluster: str | None,
    policies: tuple[Path, ...],
    guest_context: str | None,
    read_guest_secret: bool,
) -> None:
    """Check whether a cluster could upgrade to a version now. Exits 1 when a gate blocks. Writes nothing.

    \b
    Examples:
      upgate preflight --to 4.20 --graph eus-4.20.json --context prod-eu
      upgate preflight --to v1.35.1 --policy production.yaml -o json
      upgate preflight --to 4.20.2 --cluster shop --read-guest-secret
      upgate preflight --to 4.19.2 --pool infra --options 'channel: fast-4.19'
      upgate preflight --to 4.16.32 --from must-gather/
    """
    wanted = PlanRequest(
        target_version=target,
        via=list(via),
        mode=Mode(mode) if mode else None,
        pool_order=list(pools),
        options=parse_options(options, "--options"),
    )
    rules = merge(read_rules(path) for path in policies)
    request = sources.request(lambda key: ClusterContext(policy=rules))
    snapshot = _choose(sources.observe(request), cluster)
    if guest_context or read_guest_secret:
        cluster_contexts = {snapshot.key: ClusterContext(policy=rules, guest=_guest(sources, snapshot, guest_context))}
        request = replace(request, context_for=lambda key: cluster_contexts.get(key) or ClusterContext(policy=rules))
    with working("Checking the gates"):
        report = run(request, snapshot, wanted, Catalog(graphs))
    if output == "json":
        click.echo(msgspec.json.encode(report))
    else:
        _show(report)
    click.get_current_context().exit(int(report.blocked))


def _guest(sources: Sources, snapshot: Snapshot, context: str | None) -> LiveSource:
    if sources.paths:
        raise BadInput("--from contacts no cluster. Save the guest's objects too, and give them with another --from.")
    if not snapshot.key:
        raise BadInput(f"{snapshot.name} is already read through its own API server. Leave out the guest options.")
    if context:
        return LiveSource(Client(kubeconfig.from_environment(sources.kubeconfig, context)))
    if (secret := snapshot.guest_secret) is None:
        raise BadInput(f"{snapshot.name} has no kubeconfig Secret. Give --guest-context instead.")
    return LiveSource(Client(read_credentials(sources.client, secret.namespace, secret.name, secret.key)))


def _choose(snapshots: list[Snapshot], name: str | None) -> Snapshot:
    if name:
        chosen = [each for each in snapshots if name in (each.name, each.key)]
    else:  # Beside one managed cluster, a plain management cluster is not what was meant.
        chosen = [each for each in snapshots if each.platform != "kubernetes"] or snapshots
    if len(chosen) == 1:
        return chosen[0]
    names = [each.name for each in snapshots]
    choices = (each.name if names.count(each.name) == 1 else each.key or each.name for each in snapshots)
    problem = "There are several clusters" if chosen else f"There is no cluster named {name!r}"
    raise BadInput(f"{problem}. Choose one with --cluster: {join_first(choices, 20)}.")


def _show(report: Report) -> None:
    from rich.console import Group  # Rich is slow to import, and JSON does without it.

    from upgate.cli.render import plain, show, table, word

    rows = table("RESULT", "GATE", "EVIDENCE")
    for gate in sorted(report.gates, key=lambda gate: list(Result).index(gate.result)):
        rows.add_row(word(gate.result), plain(gate.name), plain(gate.message, limit=20_000))
        if gate.remedy:
            rows.add_row("", "", plain(f"→ {gate.remedy}", "dim"))
    blockers = [gate.name for gate in report.gates if gate.blocks]
    verdict = (
        plain(f"Blocked by {count(len(blockers), 'gate')}: {', '.join(blockers)}.", "bold red")
        if blockers
        else plain("No gate blocks the first step.", "green")
    )
    heading = plain(f"{report.cluster}  {' → '.join([report.version or '?', *report.path])}", "bold")
    notes = [plain(note, "dim") for note in (f"Steps: {join_first(report.steps, 8, '; ')}.", *report.notes)]
    show([Group(heading, *notes, "", rows, "", verdict)])
