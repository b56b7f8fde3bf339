"""Client commands that decide: plan, approve, reject, hold, release, waive, skip, retry, finish and cancel."""

from collections.abc import Callable, Iterable

import click

from upgate.cli import plan_review, replies
from upgate.cli.options import confirm, yes_option
from upgate.cli.remote import Json, Remote, Subject, with_remote
from upgate.errors import BadInput, NotPossible
from upgate.paths import targets
from upgate.text import printable

_TO_APPROVE = {"step": replies.step, "upgrade": plan_review.lines, "wave": replies.review}

reason_option = click.option("-m", "--reason", required=True, help="For the audit trail, and the next person on call.")
evidence_option = click.option(
    "--evidence", default="", help="The evidence digest from `upgate show`. Refuses to act if it has changed."
)


@click.command()
@click.argument("cluster")
@click.option("--to", "target", help=f"{targets.FORMS} Omit it for a configuration change.")
@click.option("--via", multiple=True, help="An intermediate version to upgrade through. Repeats.")
@click.option(
    "--mode",
    type=click.Choice(["drive", "gate", "git"]),
    help="drive: Upgate sets versions. gate: another tool does. git: Upgate opens pull requests.",
)
@click.option("--pool", "pools", multiple=True, help="A pool to upgrade first. Repeats.")
@click.option("--options", default="{}", help="A platform's plan options, as YAML or JSON.")
@click.option("--supersede", is_flag=True, help="Replace the cluster's open plan.")
@with_remote
def plan(
    remote: Remote,
    cluster: str,
    target: str | None,
    via: tuple[str, ...],
    mode: str | None,
    pools: tuple[str, ...],
    options: str,
    supersede: bool,
    output: str,
) -> None:
    """Plan one cluster's upgrade on the server. This writes nothing to the cluster.

    \b
    Examples:
      upgate plan prod-eu --to latest-patch --pool infra
      upgate plan prod-eu --to 4.18.12 --options 'manual: {before: [Back up etcd]}'
    """
    from upgate.documents.options import parse_options

    body = {
        "cluster": remote.named("cluster", cluster.removeprefix("cluster/"))["id"],
        "target_version": target,
        "via": via,
        "mode": mode,
        "pool_order": pools,
        "options": parse_options(options, "--options"),
        "supersede": supersede,
    }
    replies.emit(output, remote.post("upgrades/", body), replies.upgrade)


@click.command()
@click.argument("subject")
@evidence_option
@yes_option
@click.option("--whole-plan", is_flag=True, help="For an upgrade or a cluster: approve every step that has not begun.")
@click.option("--change", default="", help="The change number.")
@click.option("--not-before", help="Start nothing before this time, such as 2027-03-01T22:00:00Z.")
@click.option("--not-after", help="Start nothing after this time, and hold a pool that is rolling then.")
@click.option(
    "--may-overrun", is_flag=True, help="Start a step that cannot be stopped even if it is likely to end late."
)
@click.option(
    "--confirm-at", multiple=True, metavar="step/ID", help="A step of a plan or wave to be confirmed again. Repeats."
)
@with_remote
def approve(
    remote: Remote,
    subject: str,
    evidence: str,
    yes: bool,
    whole_plan: bool,
    change: str,
    not_before: str | None,
    not_after: str | None,
    may_overrun: bool,
    confirm_at: tuple[str, ...],
    output: str,
) -> None:
    """Approve a step, a whole plan or a wave. For a cluster, an upgrade or a rollout, approve its next step or wave.

    \b
    Examples:
      upgate approve cluster/prod-eu
      upgate approve upgrade/3 --whole-plan --not-after 2027-03-09T04:00:00Z --confirm-at step/14
      upgate approve wave/spring/canary --yes --change CHG0012345
    """
    if whole_plan:
        found = _plan_of(remote, subject)
    else:
        found = _in_turn(remote, Subject.find(remote, subject, "step", "upgrade", "cluster", "wave", "rollout"))
    if confirm_at and found.kind == "step":
        raise BadInput("--confirm-at marks steps of a whole plan or a wave. Add --whole-plan.")
    asked = {
        "change_number": change,
        "not_before": not_before,
        "not_after": not_after,
        "may_overrun": may_overrun,
        "confirm_steps": [Subject.find(remote, each, "step").id for each in confirm_at],
    }
    path = found.path if found.kind == "step" else f"{found.path}review/"
    query = {"not_before": not_before} if not_before and found.kind == "upgrade" else {}
    evidence = evidence or _accepted(remote.get(path, **query), _TO_APPROVE[found.kind], "Approve this?", yes=yes)
    _post(remote, found, "approve", {"evidence": evidence} | {key: each for key, each in asked.items() if each}, output)


@click.command()
@click.argument("subject")
@reason_option
@with_remote
def reject(remote: Remote, subject: str, reason: str, output: str) -> None:
    """Reject a step, which then fails, or a wave, which is then held.

    \b
    Example:
      upgate reject step/12 -m "Not before the sale ends"
    """
    _post(remote, Subject.find(remote, subject, "step", "wave"), "reject", {"reason": reason}, output)


@click.command()
@click.argument("subject")
@reason_option
@with_remote
def hold(remote: Remote, subject: str, reason: str, output: str) -> None:
    """Hold a step, a cluster, a wave, a rollout or the whole fleet.

    \b
    Examples:
      upgate hold fleet -m "Registry outage"
      upgate hold cluster/prod-eu -m "Checkout errors"
    """
    found = Subject.find(remote, subject, "step", "cluster", "wave", "rollout", "fleet")
    made = remote.post("holds/", found.scope | {"reason": reason})
    replies.emit(
        output, made, lambda reply: [f"hold/{reply['id']} is set. Work that has already started may still be running."]
    )


@click.command()
@click.argument("subject")
@evidence_option
@yes_option
@with_remote
def release(remote: Remote, subject: str, evidence: str, yes: bool, output: str) -> None:
    """Release a hold. Releasing a step's hold shows its evidence and asks, as an approval does.

    \b
    Examples:
      upgate release fleet
      upgate release step/12 --yes
      upgate release hold/7
    """
    found = Subject.find(remote, subject, "hold", "step", "cluster", "wave", "rollout", "fleet")
    if found.kind in ("cluster", "wave", "rollout", "fleet"):
        holds = list(remote.all("holds/", active="true", **found.scope))
        if len(holds) != 1:  # Each was set for a reason of its own.
            which = ", ".join(f"hold/{each['id']} ({each['actor']})" for each in holds)
            raise NotPossible(
                f"{subject} has several holds. Name one: {which}." if holds else f"{subject} has no hold."
            )
        found = Subject("hold", holds[0]["id"])
    step_id = found.id if found.kind == "step" else remote.get(found.path)["step"]
    if step_id and not evidence:
        evidence = _accepted(remote.get(f"steps/{step_id}/"), replies.step, "Release this?", yes=yes)
    reply = remote.post(f"{found.path}release/", {"evidence": evidence} if evidence else {})
    replies.emit(output, reply, lambda _: [f"Released {found}."])


@click.command()
@click.argument("subject")
@click.argument("gate")
@reason_option
@evidence_option
@yes_option
@click.option("--until", help="When the waiver ends, such as 2027-03-01T22:00:00Z. Default: in a day.")
@click.option("--change", default="", help="The change number, where the policy asks for one.")
@click.option("--withdraw", is_flag=True, help="End the gate's waiver, and any approval that relies on it.")
@with_remote
def waive(
    remote: Remote,
    subject: str,
    gate: str,
    reason: str,
    evidence: str,
    yes: bool,
    until: str | None,
    change: str,
    withdraw: bool,
    output: str,
) -> None:
    """Let a step past a gate or hook-NAME, only for what fails now. For a cluster or upgrade, that is its next step.

    \b
    Examples:
      upgate waive step/12 drains -m "The owner accepts the restart"
      upgate waive cluster/prod-eu drains --withdraw -m "The owner has changed their mind"
    """
    if withdraw and (until or evidence or change):
        raise BadInput("--withdraw ends a waiver at once, so it takes no --until, --evidence or --change.")
    found = _in_turn(remote, Subject.find(remote, subject, "step", "upgrade", "cluster"))
    body = {"gate": gate, "reason": reason}
    if withdraw:
        _post(remote, found, "withdraw-waiver", body, output)
        return
    evidence = evidence or _accepted(remote.get(found.path), replies.step, f"Waive {printable(gate)}?", yes=yes)
    _post(remote, found, "waive", body | {"evidence": evidence, "expires_at": until, "change_number": change}, output)


@click.command()
@click.argument("subject")
@reason_option
@with_remote
def cancel(remote: Remote, subject: str, reason: str, output: str) -> None:
    """Cancel an upgrade, a cluster's open plan or a rollout. That stops what can be stopped, and lifts no pause.

    \b
    Examples:
      upgate cancel cluster/prod-eu -m "The change was withdrawn"
      upgate cancel rollout/spring -m "The release was pulled"
    """
    found = _plan_of(remote, subject, "rollout")
    _post(remote, found, "cancel", {"reason": reason}, output)


@click.command()
@click.argument("subject")
@reason_option
@click.option("--change", default="", help="For a step: the change number, where its policy asks for one.")
@with_remote
def skip(remote: Remote, subject: str, reason: str, change: str, output: str) -> None:
    """Skip a step, or one cluster of a rollout.

    \b
    Example:
      upgate skip member/spring/edge-17 -m "The site has no power"
    """
    body = {"reason": reason} | ({"change_number": change} if change else {})
    _post(remote, Subject.find(remote, subject, "step", "member"), "skip", body, output)


@click.command()
@click.argument("subject")
@click.option("--hook", help="Run only this hook of the step again.")
@with_remote
def retry(remote: Remote, subject: str, hook: str | None, output: str) -> None:
    """Retry a failed step or hook, or a failed or skipped cluster of a rollout.

    \b
    Example:
      upgate retry member/spring/edge-17
    """
    if hook is not None:
        found = _in_turn(remote, Subject.find(remote, subject, "step", "upgrade", "cluster"))
        _post(remote, found, "retry-hook", {"hook": hook}, output)
        return
    _post(remote, Subject.find(remote, subject, "step", "member"), "retry", {}, output)


@click.command()
@click.argument("subject")
@click.option("--failed", is_flag=True, help="Report that the step failed. Give the cause with -m.")
@click.option("-m", "--message", default="", help="A note for the audit trail.")
@with_remote
def finish(remote: Remote, subject: str, failed: bool, message: str, output: str) -> None:
    """Report back on a manual step that `upgate wait --take` took.

    \b
    Examples:
      upgate finish step/12
      upgate finish step/12 --failed -m "eksctl timed out"
    """
    _post(
        remote, Subject.find(remote, subject, "step"), "finish", {"succeeded": not failed, "message": message}, output
    )


def _post(remote: Remote, found: Subject, action: str, body: Json, output: str) -> None:
    replies.emit(output, remote.post(f"{found.path}{action}/", body), replies.DETAIL[found.kind])


def _plan_of(remote: Remote, subject: str, *other_kinds: str) -> Subject:
    """Find an upgrade, by its own ID or as a cluster's open plan."""
    found = Subject.find(remote, subject, "upgrade", "cluster", *other_kinds)
    if found.kind != "cluster":
        return found
    if step_id := remote.get(found.path)["step"]:
        return Subject("upgrade", remote.get(f"steps/{step_id}/")["upgrade"])
    raise NotPossible(f"{subject} has no open plan.")


def _in_turn(remote: Remote, found: Subject) -> Subject:
    if found.kind in ("step", "wave"):
        return found
    reply = remote.get(found.path)
    if found.kind == "rollout":
        return Subject("wave", reply["wave"])
    steps = (each["id"] for each in reply.get("steps", []) if each["state"] not in ("done", "skipped"))
    if step_id := reply.get("step") or next(steps, None):
        return Subject("step", step_id)
    raise NotPossible(f"{found} has no step left to decide on.")


def _accepted(reply: Json, lines: Callable[[Json], Iterable[str]], question: str, *, yes: bool) -> str:
    click.echo("\n".join(map(printable, lines(reply))), err=True)
    confirm(question, yes=yes, remedy="Add --evidence with the digest above, or --yes.")
    return str(reply["evidence"])
