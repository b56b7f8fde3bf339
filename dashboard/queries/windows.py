"""Says when maintenance windows and freezes let a step or a rollout's clusters start."""

from collections import defaultdict

from msgspec import Struct

from dashboard.db import clock
from dashboard.models import PolicyLayer
from dashboard.queries.policies import policy_for
from dashboard.queries.rollouts.progress import RolloutView
from dashboard.queries.steps import StepView
from upgate.policy.windows import Calendar, Closure, Period
from upgate.rollouts.scheduling import Stage


class ClusterWindows(Struct, kw_only=True):
    """The next periods in which some clusters may start a step, under their policy and their rollout's windows."""

    clusters: list[str]
    periods: list[Period]


def before_approval(step: StepView) -> Closure | None:
    """Return why a step that has no approval yet would wait if it got one now. An approved step says so itself."""
    if step.row.outcome or step.approval or step.unapproved or step.emergency_ends:
        return None
    return step.calendar.closure(step.status.context.now)


def of_rollout(rollout: RolloutView) -> list[ClusterWindows]:
    """Group a rollout's unfinished clusters by their next open periods. Those that may always start are left out."""
    layers, now = list(PolicyLayer.objects.all()), clock.now()
    groups = defaultdict(list)
    for member in rollout.members:
        policy = policy_for(member.cluster, layers)
        calendar = Calendar([policy.windows, rollout.row.spec.windows], policy.freezes)
        if calendar.limits and member.stage not in (Stage.DONE, Stage.SKIPPED, Stage.CANCELLED):
            groups[tuple(calendar.periods(now))].append(member.cluster.name)
    return [ClusterWindows(clusters=names, periods=list(periods)) for periods, names in groups.items()]
