"""`upgate readiness`: when a cluster's support ends and what blocks its next version, with no server."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import click
import msgspec
from msgspec.structs import asdict

from upgate import versions
from upgate.cli import replies
from upgate.cli.declarations import read_rules
from upgate.cli.graphs import graph_option, is_url
from upgate.cli.options import output_option, policy_option
from upgate.cli.progress import working
from upgate.cli.sources import Sources, with_sources
from upgate.cli.support_dates import read_file
from upgate.engine.readiness import Row, Verdict, check, describe_addon
from upgate.engine.support_dates import download_dates
from upgate.paths.graph import UpdateGraph
from upgate.paths.model import Catalog
from upgate.plugins.observation import ClusterContext, ObserveRequest
from upgate.policy.layers import merge
from upgate.snapshots.model import Snapshot
from upgate.support.distributions import distribution_of
from upgate.support.endoflife import read_products
from upgate.support.table import SupportTable, shipped


@click.command()
@with_sources
@output_option
@graph_option
@click.option("--support-dates", "dates", multiple=True, metavar="FILE|URL", help="Newer support dates. Repeats.")
@policy_option
def readiness(
    sources: Sources, output: str, graphs: list[UpdateGraph], dates: tuple[str, ...], policies: tuple[Path, ...]
) -> None:
    """Show when each cluster's support ends, its next version, and what blocks that. Writes nothing.

    \b
    Examples:
      upgate readiness --context prod-eu
      upgate readiness --from must-gather/ --graph eus-4.20.json -o json
    """
    rules = merge(read_rules(path) for path in policies)
    request = sources.request(lambda key: ClusterContext(policy=rules))
    catalog = Catalog(graphs, _table(dates, request.now.date()))
    snapshots = sources.observe(request)
    with working("Checking the gates"):
        rows = [_row(request, snapshot, catalog) for snapshot in snapshots]
    if output == "json":
        click.echo(msgspec.json.encode({"clusters": rows}))
    else:
        replies.emit(output, rows, lambda rows: (line for row in rows for line in _lines(row, catalog.support)))


def _table(places: tuple[str, ...], today: date) -> SupportTable:
    products = dict(shipped().products)
    for place in places:
        products |= read_products(*(download_dates(place) if is_url(place) else read_file(place)), today)
    return SupportTable(products)


def _row(request: ObserveRequest, snapshot: Snapshot, catalog: Catalog) -> Row:
    distribution, found = distribution_of(snapshot), check(request, snapshot, catalog)
    return Row(
        **asdict(found),
        name=snapshot.name,
        platform=snapshot.platform,
        distribution=distribution,
        version=snapshot.version,
        support=catalog.support.support(distribution, snapshot.version, request.now.date()),
        verdict=found.outcome,
        checked_at=request.now,
    )


def _lines(row: Row, table: SupportTable) -> Iterator[str]:
    minor = versions.minor_of(row.version) if versions.try_parse(row.version) else "of no known version"
    product = table.product(row.distribution)
    as_of = f" Dates as of {product.as_of}." if product else ""
    yield f"{row.name}  {' → '.join(filter(None, [row.version or '?', row.next_version]))}  {row.verdict}"
    yield f"  {row.support.describe(f'{row.distribution.label} {minor}')}{as_of}"
    if row.verdict is Verdict.NEWEST:
        yield "  No newer version is known."
    for blocker in (*row.blockers, *row.concerns):
        yield f"  {blocker.result}: {blocker.name}: {blocker.message}"
        if blocker.remedy:
            yield f"    → {blocker.remedy}"
    yield from (f"  add-on: {describe_addon(addon)}" for addon in row.addons)
    if row.warnings:
        yield f"  warn: {', '.join(row.warnings)}. Read them with `upgate preflight --to {row.next_version}`."
