"""The API's replies as lines of text."""

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

import click

from upgate.cli.remote import Json
from upgate.policy.silences import in_words
from upgate.text import count, duration, join_first, moment, one_line, printable

Lines = Iterator[str]

_WRITE_LABELS = {"unsent": "Write", "sending": "Sending", "sent": "Sent", "not_needed": "Not sent, and not needed now"}


def emit(output: str, reply: Any, lines: Callable[[Any], Iterable[str]], *, err: bool = False) -> None:
    click.echo(json.dumps(reply) if output == "json" else "\n".join(map(printable, lines(reply))), err=err)


def table(rows: Iterable[Json], *columns: str, indent: str = "") -> Lines:
    cells = [[each.upper() for each in columns]]
    cells += [[one_line("-" if row[each] is None else str(row[each]), 160) for each in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        yield indent + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()


def step(reply: Json) -> Lines:
    yield f"step/{reply['id']}  {reply['title']}  {reply['state']}"
    notes = {
        "Upgrades": _implied_upgrade(reply),
        "Stuck": reply["stuck"],
        "Signed by": _signature(reply["first_signature"]),
        "Terms": next((terms(each) for each in reply["approvals"] if not each["lapsed_at"]), ""),
        "Waiting for": reply["waiting_for"],
        "Pull request": _pull_request(reply.get("pull_request")),
        "Why": reply["reason"],
        "Cannot be undone": reply["irreversible"],
        "Rules": " ".join(reply["rules"]),
        "Start": reply["window_closed"] and reply["window_closed"]["message"],
        "Window": reply["misfit"],
    }
    yield from (f"  {label}: {text}" for label, text in notes.items() if text)
    yield from (f"  {_WRITE_LABELS[each['state']]}: {each['write']['summary']}" for each in reply["changes"])
    for each in reply["hooks"]:
        state = f"{each['state']}{', waived' if each['waived'] else ''}"
        yield f"  Hook, {state}: {each['summary']}"
        yield from (f"    {each[name]}" for name in ("location", "message") if each[name])
    yield from (f"  Silence, {each['state']}: {in_words(each['labels'])}" for each in reply["silences"]["entries"])
    if error := reply["silences"]["error"]:
        yield f"    {error}"
    yield from _gates(reply["gates"], "  ")
    for each in reply["active_waivers"]:
        until = _time(each["expires_at"])
        yield f"  Waiver of {each['gate']}, by {each['actor']} until {until}: {each['reason']}"
    yield from (f"  {caveat}" for caveat in dict.fromkeys(reply["waiver_caveats"].values()))
    yield f"  Evidence: {reply['evidence']}"


def _pull_request(request: Json | None) -> str:
    if request is None:
        return ""
    return f"{request['url']}, {request['state']}" + (f" as {request['commit']}" if request["commit"] else "")


def upgrade(reply: Json) -> Lines:
    target = f"  to {reply['target_version']}" if reply["target_version"] else ""
    yield f"upgrade/{reply['id']}{target}  {reply['state']}"
    yield from table(reply["steps"], "id", "title", "state", "waiting_for", indent="  ")
    yield from (f"  step/{each['id']} upgrades {what}" for each in reply["steps"] if (what := _implied_upgrade(each)))
    if first := next(filter(None, (each["first_signature"] for each in reply["steps"])), None):
        yield f"  Signed by {_signature(first)}. A second person must now approve."
    yield from (f"  {note}" for note in reply["notes"])


def wave(reply: Json) -> Lines:
    yield f"wave/{reply['id']}  {reply['name']}  {reply['state']}  {reply['waiting_for']}".rstrip()
    if reply.get("awaits_second"):
        yield "  You have signed. A second person must now approve this wave."
    yield from table(reply["members"], "name", "platform", "state", "detail", indent="  ")


def rollout(reply: Json) -> Lines:
    yield f"rollout/{reply['name']}  {reply['state']}  {reply['tally']}.  {reply['waiting_for']}"
    for group in reply["windows"]:
        yield f"Windows of {join_first(group['clusters'])}: {'; '.join(map(_period, group['periods'])) or 'none open'}"
    for each in reply["waves"]:
        yield from wave(each)
    yield from _left_out(reply)


def _left_out(reply: Json) -> Lines:
    return (f"Left out: {name}: {why}" for name, why in reply["left_out"].items())


def member(reply: Json) -> Lines:
    yield f"{reply['name']}  {reply['state']}  {reply['detail']}"


def review(reply: Json) -> Lines:
    for cluster in reply["clusters"]:
        yield f"{cluster['name']}  {' '.join(cluster['rules'])}".rstrip()
        yield from _closed(cluster, "  ")
        for each in cluster["steps"]:
            yield f"  {each['title']}" + (" (cannot be undone)" if each["irreversible"] else "")
            if each["signed_by"]:
                yield f"    Signed by: {_signature(each | {'actor': each['signed_by']})}"
            if words := terms(each["signed_terms"] or {}):
                yield f"    Terms: {words}"
            yield from (f"    Write: {write}" for write in each["writes"])
            yield from _gates(each["concerns"], "    ")
            yield from [f"    Window: {each['misfit']}"] if each["misfit"] else []
    yield from _left_out(reply)
    yield from filter(None, [reply["barred"]])
    yield f"Evidence: {reply['evidence']}"


def preview(reply: Json) -> Lines:
    guess = "" if reply["measured"] else ", partly guessed"
    yield f"rollout/{reply['name']}  about {duration(timedelta(seconds=reply['estimated_seconds']))}{guess}"
    for each in reply["waves"]:
        spec = each["spec"]
        yield f"Wave {spec['name']}: {count(len(each['clusters']), 'cluster')}, {spec['concurrency']} at a time"
        yield from [f"  Earliest start: {_time(each['starts_at'])}"] if each["starts_at"] else []
        for cluster in each["clusters"]:
            move = " -> ".join(map(str, (cluster["version"], *cluster["via"], cluster["target_version"])))
            yield f"  {cluster['name']}  {move}: {'; '.join(cluster['steps'])}"
            yield from (f"    {note}" for note in cluster["notes"])
            yield from _closed(cluster, "    ")
            yield from _gates(cluster["blockers"], "    ")
            if cluster["unchecked"]:
                yield f"    Checked once it is created: {', '.join(cluster['unchecked'])}"
            yield from (f"    Window: {warning}" for warning in cluster["warnings"])
    yield from _left_out(reply)


def _implied_upgrade(step: Json) -> str:
    change = step["implied_upgrade"]
    return f"the pool {change['pool']} from {change['from_version']} to {change['to_version']}" if change else ""


def terms(signature: Json) -> str:
    times = (name for name in ("not_before", "not_after") if signature.get(name))
    flags = {"may_overrun": "accepting an overrun", "confirm_again": "to be confirmed again"}
    words = [f"{name.replace('_', ' ')} {_time(signature[name])}" for name in times]
    return ", ".join(words + [text for name, text in flags.items() if signature.get(name)])


def _signature(first: Json | None) -> str:
    return ", for ".join(filter(None, (first["actor"], first["change_number"]))) if first else ""


def voids(approvals: list[Json]) -> Lines:
    for each in approvals:
        step = f"step/{each['step']} ({each['cluster_name']}: {each['title']})"
        yield f"  Voids the approval by {each['actor']} of {step}, as it alters {', '.join(each['settings'])}"


def _closed(cluster: Json, indent: str) -> Lines:
    if closure := cluster["window_closed"]:
        yield f"{indent}Start: {closure['message']}"


def _period(period: Json) -> str:
    start = f"from {_time(period['opens_at'])}" if period["opens_at"] else "open now"
    return f"{start} until {_time(period['closes_at'])}" if period["closes_at"] else start


def _time(text: str) -> str:
    return moment(datetime.fromisoformat(text))


def _gates(gates: list[Json], indent: str) -> Lines:
    if passes := sum(gate["result"] == "pass" for gate in gates):
        yield f"{indent}Gates that pass: {passes}"
    for gate in gates:
        if gate["result"] != "pass":
            result = ", ".join([gate["result"], *(mark for mark in ("required", "waived") if gate.get(mark))])
            yield f"{indent}Gate {gate['name']}, {result}: {gate['message']}"


DETAIL = {"step": step, "upgrade": upgrade, "wave": wave, "rollout": rollout, "member": member}
