"""The `webhooks` gate."""

from collections import defaultdict
from collections.abc import Iterator

from upgate.extensions.drains.scope import drained_by
from upgate.extensions.webhooks.evidence import Risk, Webhooks
from upgate.plugins.gate import Verdict, failed, passed, unknown, warned, worst
from upgate.plugins.prediction import predictive_gate
from upgate.plugins.step import StepContext, moves_control_plane
from upgate.text import count, join_first, moment

REVIVE = "Bring the webhook back. If its product was uninstalled, delete its configuration."
SPREAD = "Run two replicas of the webhook on different nodes, under a PodDisruptionBudget."
EXEMPT = f"Exempt the webhook's own namespace in its namespaceSelector. {SPREAD}"


@predictive_gate("webhooks", Webhooks)
def webhooks(context: StepContext, found: Webhooks) -> Verdict:
    """Fail if a webhook that an upgrade must pass cannot answer, or if a drain would take it down for good."""
    alike: defaultdict[object, list[Risk]] = defaultdict(list)
    for risk in found.risks:  # One configuration often has many webhooks on one Service.
        alike[
            risk.configuration, risk.fault, risk.certain, risk.to_save, risk.ca_ends, risk.deadlocks, *risk.nodes
        ].append(risk)
    return worst(each for risks in alike.values() for each in _judge(risks, found, context)) or _all_well(found)


def _judge(risks: list[Risk], found: Webhooks, context: StepContext) -> Iterator[Verdict]:
    risk = risks[0]
    hook = f"{risk.configuration} ({join_first((each.webhook for each in risks), 2)})"
    refused = join_first(dict.fromkeys(what for each in risks for what in each.refuses), 4)
    if risk.fault:
        yield _down(risk, hook, refused, found)
    elif risk.ca_ends:
        message = f"The caBundle of {hook} expires at {moment(risk.ca_ends)}, and it will then refuse {refused}."
        yield warned(message, [risk.configuration], remedy="Renew the webhook's CA.", causes=["webhook-ca-ends"])
    else:
        yield from _drained(risk, hook, refused, context)


def _down(risk: Risk, hook: str, refused: str, found: Webhooks) -> Verdict:
    message = f"{hook} fails closed and {risk.fault}, so it {'refuses' if risk.certain else 'may refuse'} {refused}."
    objects, causes = [risk.configuration], ["webhook-down"]
    if risk.to_save:
        message += " The files do not hold enough to tell."
        return warned(message, objects, remedy=risk.to_save, causes=["not-saved"], checked=False)
    if not risk.certain:  # Its matchConditions are not evaluated.
        return warned(message, objects, remedy=REVIVE, causes=causes, checked=False)
    if found.may_be_restarting(risk.since):
        return unknown(f"{message} Its Pod may only be restarting.", objects, remedy=REVIVE, causes=causes)
    return failed(message, objects, remedy=REVIVE, causes=causes)


def _drained(risk: Risk, hook: str, refused: str, context: StepContext) -> Iterator[Verdict]:
    now = set(risk.nodes) <= drained_by([context.step], context)
    later = moves_control_plane(context.step) and set(risk.nodes) <= drained_by(context.later_steps, context)
    if not (now or later):
        return
    lost = f"{'Draining' if now else 'A later drain of'} {join_first(risk.nodes)} takes the last endpoint of {hook}"
    objects = [risk.configuration]
    if not risk.deadlocks:
        message = f"{lost}, which fails closed. Until its Pod is back, it may refuse {refused}."
        yield warned(message, objects, remedy=SPREAD, causes=["last-endpoint"], checked=risk.certain)
        return
    message = f"{lost}. It fails closed and must admit its own replacement Pod, so it may never come back."
    yield (failed if now else warned)(message, objects, remedy=EXEMPT, causes=["webhook-deadlock"])


def _all_well(found: Webhooks) -> Verdict:
    if not found.checked:
        return passed("No admission webhook that fails closed has a rule for what an upgrade does.")
    message = f"Checked {count(found.checked, 'admission webhook')} that could refuse an upgrade, and found no fault."
    if found.external:
        message += f" Upgate cannot tell whether the {found.external} with an outside address would answer."
    return passed(message)
