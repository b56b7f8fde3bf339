"""Client commands that only read: `list`, `show` and `report`."""

from datetime import datetime

import click

from upgate.cli import plan_review, replies
from upgate.cli.remote import Json, Remote, Subject, with_remote
from upgate.errors import BadInput, NotPossible
from upgate.text import moment

_LISTS: dict[str, tuple[dict[str, str], tuple[str, ...]]] = {
    "clusters": ({}, ("id", "name", "platform", "version", "target_version", "state", "step", "headline")),
    "connections": ({}, ("id", "name", "server", "observed_at", "error")),
    "readiness": ({}, ("id", "name", "version", "support", "until", "next_version", "verdict", "blockers", "checked")),
    "upgrades": ({"settled": "false"}, ("id", "cluster", "target_version", "state", "created_by")),
    "rollouts": ({}, ("id", "name", "state", "finished", "total", "waiting_for")),
    "graphs": ({}, ("id", "name", "oldest", "newest", "loaded_at", "error")),
    "holds": ({"active": "true"}, ("id", "scope", "actor", "created_at", "reason")),
}
_REVIEWED = ("step", "upgrade", "wave", "rollout")


@click.command("list")
@click.argument("what", type=click.Choice(list(_LISTS)), default="clusters")
@click.option("-q", "--query", default="", help="Words of a cluster's name, and its labels as key=value.")
@click.option("--all", "ended_too", is_flag=True, help="Include ended upgrades and released holds.")
@with_remote
def list_(remote: Remote, what: str, query: str, ended_too: bool, output: str) -> None:
    """List a server's clusters, readiness, connections, upgrades, rollouts, holds or graphs.

    \b
    Examples:
      upgate list -q env=prod
      upgate list rollouts -o json | jq '.results[].state'
    """
    if query and what not in ("clusters", "readiness"):
        raise BadInput("--query searches only clusters and readiness.")
    current, columns = _LISTS[what]
    rows = list(remote.all(f"{what}/", **({} if ended_too else current), q=query))
    shown = map(_readiness_cells, rows) if what == "readiness" else rows
    replies.emit(output, {"results": rows}, lambda reply: replies.table(shown, *columns))


def _readiness_cells(row: Json) -> Json:
    support, checked_at = row["support"], row["checked_at"]
    past_standard = support["state"] in ("extended", "ended")
    return row | {
        "support": support["state"],
        "until": (past_standard and support["extended_ends"]) or support["ends"],
        "blockers": ", ".join(each["name"] for each in row["blockers"]) or None,
        "checked": checked_at and moment(datetime.fromisoformat(checked_at)),
    }


@click.command()
@click.argument("subject")
@click.option("--review", is_flag=True, help="What approving its whole plan or its wave would cover, and the evidence.")
@click.option("--markdown", is_flag=True, help="Print the review as Markdown, for a change ticket.")
@click.option("--not-before", help="Schedule a plan's review from this time on, such as 2027-03-01T22:00:00Z.")
@with_remote
def show(remote: Remote, subject: str, review: bool, markdown: bool, not_before: str | None, output: str) -> None:
    """Show a step, an upgrade, a wave or a rollout, or its review. For a cluster, show the review of its plan.

    \b
    Examples:
      upgate show step/12
      upgate show cluster/prod-eu --markdown > change.md
      upgate show wave/spring/canary --review
    """
    if markdown and output == "json":
        raise BadInput("Give either --markdown or -o json.")
    wants_review = review or markdown or not_before or subject.startswith("cluster/")
    found = Subject.find(remote, subject, "cluster", *(_REVIEWED if wants_review else replies.DETAIL))
    if not wants_review:
        replies.emit(output, remote.get(found.path), replies.DETAIL[found.kind])
    elif found.kind in ("wave", "rollout"):
        if not_before:
            raise BadInput("--not-before schedules one plan. Give a cluster or an upgrade.")
        _show_wave_review(remote, found, "markdown" if markdown else output)
    else:
        _show_plan_review(remote, found, "markdown" if markdown else output, not_before)


def _show_plan_review(remote: Remote, found: Subject, output: str, not_before: str | None) -> None:
    upgrade = found.id if found.kind == "upgrade" else remote.get(found.path)["upgrade"]
    if upgrade is None:
        raise NotPossible("That cluster has no open plan. Make one with `upgate plan`.")
    path, query = f"upgrades/{upgrade}/review/", {"not_before": not_before} if not_before else {}
    if output == "markdown":
        click.echo(remote.text(f"{path}markdown/", **query).rstrip("\n"))
    else:
        replies.emit(output, remote.get(path, **query), plan_review.lines)


def _show_wave_review(remote: Remote, found: Subject, output: str) -> None:
    wave = found.id if found.kind == "wave" else remote.get(found.path)["wave"]
    reply = remote.get(f"waves/{wave}/review/")
    if output == "markdown":
        click.echo(f"# Review of wave/{wave}\n\n{plan_review.as_list(replies.review(reply))}")
    else:
        replies.emit(output, reply, replies.review)


@click.command()
@click.argument("subject")
@click.option("--replacements", is_flag=True, help="For an upgrade: only a row for each node and hop, as CSV or JSON.")
@with_remote
def report(remote: Remote, subject: str, replacements: bool, output: str) -> None:
    """Print the record of an upgrade or a rollout, as Markdown or JSON.

    \b
    Examples:
      upgate report rollout/spring > spring.md
      upgate report upgrade/3 -o json
      upgate report upgrade/3 --replacements > nodes.csv
    """
    path = Subject.find(remote, subject, *(["upgrade"] if replacements else ["upgrade", "rollout"])).path
    route, as_text = ("replacements/", "csv/") if replacements else ("report/", "markdown/")
    click.echo(remote.text(path + route + ("" if output == "json" else as_text)).rstrip("\n"))
