"""A person's decisions about a step's hooks. `dashboard.actions.steps.waive` waives one, as it does a gate."""

from dashboard.audit import Actor, audit
from dashboard.db.rows import update
from dashboard.models import Upgrade
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import load_upgrade
from dashboard.reconcile.cluster import step_decision
from upgate.engine.decisions import Concern
from upgate.engine.hooks import HookState, HookStatus
from upgate.errors import BadInput, NotPossible


@step_decision
def retry_hook(actor: Actor, view: StepView, name: str) -> None:
    """Have a hook that failed, or whose result is lost, run again under the step's approval. A repeat acts once."""
    row, hook = view.row, _find(view, name)
    retries = row.hook_retries.get(name, 0)
    is_repeat = retries > 0 and hook.state in (HookState.PENDING, HookState.RUNNING)
    if is_repeat:
        return
    if not hook.has_failed:
        raise NotPossible(f"Only a hook that has failed can be retried. {hook.in_words}", code="not_failed")
    update(row, hook_retries=row.hook_retries | {name: retries + 1})
    audit(actor, "hook.retried", f"Retrying the hook {name} of: {row}", row, reason=hook.in_words, hook=name)


def retry_failed(actor: Actor, upgrade: Upgrade) -> None:
    """Retry the hooks of a plan that are known to have failed. One whose result is lost needs a decision of its own."""
    for step in load_upgrade(upgrade).steps:
        for hook in step.status.failed_hooks:
            if hook.state is not HookState.UNKNOWN:
                retry_hook(actor, step.row, hook.name)


def concern_to_waive(view: StepView, name: str) -> Concern:
    """Return what a waiver of a hook would cover, or raise if it may not be waived."""
    hook = _find(view, name)
    if hook.state in (HookState.PASSED, HookState.NOT_RUN):
        raise NotPossible(f"There is nothing to waive. {hook.in_words}")
    if not (hook.waivable or view.emergency_ends):
        raise NotPossible(
            f"The policy of {view.row.upgrade.cluster} lets nobody waive the hook {name}. Retry it, or have an admin "
            "declare an emergency.",
            code="not_waivable",
        )
    return hook.concern


def _find(view: StepView, name: str) -> HookStatus:
    if view.row.outcome:
        raise NotPossible(f"This step has ended: it is {view.status.state}.", code="ended")
    hooks = {each.name: each for each in view.status.hooks}
    if name not in hooks:
        raise BadInput(f"This step has no hook named {name!r}. Its hooks: {', '.join(hooks) or 'none'}.")
    return hooks[name]
