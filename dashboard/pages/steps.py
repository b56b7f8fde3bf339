"""A step's page, which shows its writes and gates, and the buttons that decide on it."""

import json
from contextlib import AbstractContextManager

from django.http import HttpResponse
from django.template.response import TemplateResponse

from dashboard.actions import holds, hooks, manual_steps, steps
from dashboard.actions.connections import note_viewer
from dashboard.events import cluster_topic
from dashboard.models import Hold, Step, Waiver
from dashboard.pages import approving
from dashboard.pages.base import Live, Request, button, page, text
from dashboard.pages.evidence import explaining_changes, sorted_gates
from dashboard.queries import estimates, record, requirements, silences, windows
from dashboard.queries.approvers import Bar, barred_from_step
from dashboard.queries.fleet import open_proposals
from dashboard.queries.step_writes import changes_of
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import load_step, load_upgrade
from dashboard.queries.waivers import waiver_caveats
from dashboard.security import access
from upgate.engine.hooks import WAIVER_PREFIX
from upgate.engine.step_status import State
from upgate.errors import BadInput


@page(live=Live.PER_OPERATOR)
def detail(request: Request, pk: int) -> HttpResponse:
    row = _step(request, pk)
    note_viewer(row.upgrade.cluster)
    upgrade = load_upgrade(row.upgrade)
    step = upgrade.step(pk)
    status = step.status
    bar, caveats = barred_from_step(request.user, step, status.evidence), waiver_caveats(step)
    gates = sorted_gates(status.gates)
    context = gates | {
        "topic": cluster_topic(row.upgrade.cluster_id),
        "cluster": row.upgrade.cluster,
        "upgrade": upgrade,
        "step": step,
        "status": status,
        "spec": status.context.step,
        "actions": status.actions,
        "changes": changes_of(step),
        "silences": silences.step_silences(step),
        "barred": bar.value if bar else "",
        "may_approve": step.can_be_approved and not bar,
        "may_override": bar in (None, Bar.SIGNED),
        "may_skip": requirements.may_skip(step),
        "waivers": _waivers_by_gate(step, caveats),
        "gate_rows": [(gate, caveats.get(gate.name, "")) for gate in gates["concerns"]],
        "seen": json.dumps(status.evidence.lines),
        "time_left": estimates.time_left(step),
        "window_closed": windows.before_approval(step),
        "misfit": estimates.misfit(step),
        "releasable": any(hold.scope == Hold.Scope.STEP for hold in step.holds) and not step.can_be_approved,
        "proposals": [] if row.outcome == State.SKIPPED else open_proposals(row),
        "entries": (record.of_step(row) & access.audit(request.user)).order_by("-id")[:30],
    }
    return TemplateResponse(request, "step/detail.html", context)


@button()
def approve(request: Request, pk: int) -> str:
    step = _step(request, pk)
    if step.spec.irreversible and not (step.converged_at or text(request, "confirm")):
        raise BadInput("This step cannot be undone. Tick the box to confirm that you know, and approve again.")
    with _explaining_changes(request, step):
        evidence, change_number = text(request, "evidence"), text(request, "change_number")
        view = steps.approve(request.actor, step, evidence, approving.terms(request), change_number=change_number)
    if view.first_signature and not view.approval:
        return "Signed. Nothing starts until a second person approves the same evidence."
    if view.approval_falls_short:
        return f"Approved, but it waits for: {view.waiting_for}"
    return "Approved. The gates run once more, on a fresh read, before anything is written."


@button()
def reject(request: Request, pk: int) -> str:
    steps.reject(request.actor, _step(request, pk), text(request, "reason"))
    return "Rejected. The plan waits until someone retries or skips this step, or cancels the plan."


@button()
def take(request: Request, pk: int) -> str:
    manual_steps.take(request.actor, _step(request, pk))
    return "You have taken this step. Carry it out, and then report the result here."


@button()
def finish(request: Request, pk: int) -> str:
    manual_steps.report(request.actor, _step(request, pk), succeeded=True)
    return "Reported. The step is done once the cluster shows its result."


@button()
def hold(request: Request, pk: int) -> str:
    holds.hold_step(request.actor, _step(request, pk), text(request, "reason"))
    return "The hold is set. The step reads “held” once the cluster shows that nothing moves."


@button()
def release(request: Request, pk: int) -> str:
    step = _step(request, pk)
    with _explaining_changes(request, step):
        holds.release_step(request.actor, step, text(request, "evidence"))
    if step.holds.filter(released_at=None).exists():
        return "Released, but the step is still held: another hold was set after you opened this page."
    return "Released."


@button()
def waive(request: Request, pk: int) -> str:
    step, gate = _step(request, pk), text(request, "gate")
    with _explaining_changes(request, step):
        terms = {name: text(request, name) for name in ("evidence", "change_number")}
        view = steps.waive(request.actor, step, gate, text(request, "reason"), expires_at=None, **terms)
    if gate.startswith(WAIVER_PREFIX):
        return f"Waived {gate}, for this run of it."
    return f"Waived {gate} for a day. It covers only what fails now. {waiver_caveats(view).get(gate, '')}".strip()


@button()
def withdraw_waiver(request: Request, pk: int) -> str:
    gate = text(request, "gate")
    view = steps.withdraw_waiver(request.actor, _step(request, pk), gate, text(request, "reason"))
    still_running = " The step is still running. Hold it to stop it." if view.status.state is State.RUNNING else ""
    return f"Withdrew the waiver of {gate}.{still_running}"


@button()
def skip(request: Request, pk: int) -> str:
    steps.skip(request.actor, _step(request, pk), text(request, "reason"), change_number=text(request, "change_number"))
    return "Skipped."


@button()
def give_up(request: Request, pk: int) -> str:
    steps.give_up(request.actor, _step(request, pk), text(request, "reason"))
    return "Marked as failed. Retry it, skip it, or supersede the plan."


@button()
def retry(request: Request, pk: int) -> str:
    steps.retry(request.actor, _step(request, pk))
    return "Retrying the step. It must pass its gates and be approved again."


@button()
def retry_hook(request: Request, pk: int) -> str:
    hooks.retry_hook(request.actor, _step(request, pk), text(request, "hook"))
    return "The hook runs again, under the step's approval."


def _step(request: Request, pk: int) -> Step:
    return access.steps(request.user).select_related("upgrade__cluster").get(pk=pk)


def _waivers_by_gate(step: StepView, caveats: dict[str, str]) -> list[tuple[str, list[Waiver], str]]:
    by_gate: dict[str, list[Waiver]] = {}
    for waiver in step.active_waivers:
        by_gate.setdefault(waiver.gate, []).append(waiver)
    return [(gate, waivers, caveats.get(gate, "")) for gate, waivers in by_gate.items()]


def _explaining_changes(request: Request, step: Step) -> AbstractContextManager[None]:
    return explaining_changes(request, lambda: load_step(_step(request, step.pk)).status.evidence.lines)
