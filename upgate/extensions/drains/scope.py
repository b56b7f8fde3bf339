"""Which nodes a step drains, and which it warns about on behalf of later steps."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from upgate.extensions.drains.evidence import Drains
from upgate.plugins.plan import StepSpec
from upgate.plugins.step import StepContext, moves_control_plane


@dataclass(frozen=True)
class Scope:
    own: set[str]
    later: set[str]
    drains_now: bool
    drains_later: bool

    @classmethod
    def of(cls, context: StepContext) -> "Scope":
        step, section = context.step, context.snapshot.find(Drains) or Drains()
        own, later, later_steps = drained_by([step], context), set[str](), []
        if moves_control_plane(step):  # Karpenter's nodes follow the control plane with no step of their own.
            later_steps = [each for each in context.later_steps if each.rolls]
            later = (drained_by(later_steps, context) | set(section.karpenter_nodes)) - own
        nodes_unread = "Node" in context.snapshot.gaps  # A pool can then have nodes to roll, and list none.
        return cls(
            own, later, bool(own or (nodes_unread and step.rolls)), bool(later or (nodes_unread and later_steps))
        )

    def __bool__(self) -> bool:
        return self.drains_now or self.drains_later

    def __contains__(self, node: str) -> bool:
        return node in self.own or node in self.later


def drained_by(steps: list[StepSpec], context: StepContext) -> set[str]:
    """Return the names of the nodes that these steps have yet to drain."""
    never_drained = (context.snapshot.find(Drains) or Drains()).never_drained
    return {node.name for step in steps for node in context.nodes_to_roll(step)} - set(never_drained)


def is_ignored(budget: str, context: StepContext) -> bool:
    return any(fnmatchcase(budget.partition("/")[2], pattern) for pattern in context.policy.drains.ignore_budgets)
