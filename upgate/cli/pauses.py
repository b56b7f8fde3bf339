"""`upgate pauses`: find and lift Upgate's pauses with no server and no database."""

import uuid
from dataclasses import asdict

import click
import msgspec

from upgate.cli.options import confirm, output_option, yes_option
from upgate.cli.sources import Sources, with_sources
from upgate.engine import orphaned_pauses
from upgate.errors import BadInput, NotPossible
from upgate.kube import writes
from upgate.kube.errors import ClusterError, Reason
from upgate.plugins.base import OrphanedPause
from upgate.text import moment, one_line, printable

MAX_WRITES = 20
"""The most attempts to lift one pause, counting those that end in a conflict."""


@click.command()
@with_sources
@output_option
@click.option(
    "--lift",
    "names",
    multiple=True,
    metavar="NAME",
    help="Lift the pause with this name, without checking any gate. Repeats.",
)
@yes_option
def pauses(sources: Sources, output: str, names: tuple[str, ...], yes: bool) -> None:
    """List the pauses that Upgate left on a cluster, and lift those that you name.

    This is for when Upgate's database is gone. It never lifts a pause that someone else set.

    \b
    Examples:
      upgate pauses --context prod-eu
      upgate pauses --context prod-eu --lift worker
    """
    if names and sources.paths:
        raise BadInput("--lift writes to a live cluster, and --from reads files. Give one or the other.")
    found, gaps = _find(sources)
    if names:
        chosen = [_choose(found, name) for name in dict.fromkeys(names)]
        click.echo(_describe(chosen), err=True)
        confirm("No gate will be checked. Lift?", yes=yes, remedy="No gate will be checked: add --yes to go ahead.")
        for each in chosen:
            _lift(sources, each)
        found, gaps = _find(sources)

    if output == "json":
        listed = [asdict(each) | {"writes": [write.summary for write in each.writes]} for each in found.values()]
        click.echo(msgspec.json.encode({"pauses": listed, "unread": gaps}))
        return
    click.echo(_describe(list(found.values())) or "Found no pause that Upgate set.")
    for gap in gaps:
        click.echo(f"Not read: {printable(one_line(gap, 400))}", err=True)


def _find(sources: Sources) -> tuple[dict[str, OrphanedPause], list[str]]:
    request = sources.request()
    snapshots = sources.observe(request)
    gaps = [f"{each.name}'s own API server. Run `upgate pauses` against it too." for each in snapshots if each.unlinked]
    gaps += [f"{each.name}: {why}" for each in snapshots for why in orphaned_pauses.unread(each)]
    return {each.name: each for each in orphaned_pauses.find(snapshots, request.now)}, gaps


def _choose(found: dict[str, OrphanedPause], name: str) -> OrphanedPause:
    if name not in found:
        raise BadInput(f"Upgate has no pause named {name!r} here. Its pauses: {', '.join(found) or 'none'}.")
    if found[name].obstacle:
        raise NotPossible(f"Nothing was lifted. {name}: {found[name].obstacle}")
    return found[name]


def _lift(sources: Sources, agreed: OrphanedPause) -> None:
    """Send the writes that lift a pause, reading the cluster before each. Only writes that the user saw are sent."""
    for _ in range(MAX_WRITES):
        found, _gaps = _find(sources)
        if agreed.name not in found or not _choose(found, agreed.name).writes:
            return
        write = found[agreed.name].writes[0]
        if write.summary not in (each.summary for each in agreed.writes):
            raise NotPossible(f"{agreed.name} has changed, and now needs: {write.summary}. Run this again.")
        try:
            if precondition := writes.prepare(sources.client, write):
                writes.send(sources.client, write, str(uuid.uuid4()), precondition)
                click.echo(f"Done: {write.summary}", err=True)
        except ClusterError as error:
            if error.reason is not Reason.CONFLICT:
                raise
    raise NotPossible(f"{agreed.name} keeps being paused again. If Upgate is running, release its hold there.")


def _describe(found: list[OrphanedPause]) -> str:
    lines = []
    for each in found:
        since = f", since {moment(each.since)}" if each.since else ""
        lines += [each.name, f"  Paused: {', '.join(each.objects)}{since}"]
        lines += [f"  To lift: {write.summary}" for write in each.writes]
        lines.append(f"  Cannot be lifted: {each.obstacle}" if each.obstacle else f"  Once lifted: {each.consequence}")
    return "\n".join(map(printable, lines))
