"""What the suite needs to know of a platform. A platform reads raw objects, and imports nothing of Upgate's own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from tests.live.access import Refusal


@dataclass(frozen=True)
class Settings:
    """The command's options, which `python -m tests.live --help` describes."""

    cluster: str = ""
    to: str = ""
    via: tuple = ()
    plan: dict = field(default_factory=dict)
    mode: str = "drive"
    eager_owner: bool = False
    adopt: bool = False
    workload_kubeconfig: str = ""
    holds: int = 10
    seed: int = 0
    spread: float = 10
    watch: float = 10
    patience: float = 1800
    cancel: bool = True
    blocked_drain: bool = True
    pod_image: str = ""


class Platform(ABC):
    """One cluster to upgrade. Making one writes nothing, and raises `Refusal` if the suite cannot run on it.

    Steps are the REST API's JSON. Methods that judge return a sentence for each fault, so nothing means all is well.
    """

    name = ""
    """As in `upgate rbac --platform`."""
    kinds = ()
    """The `upgate.lab.kinds.Kind`s to watch, which every `Moment` holds."""
    namespace = None
    """Where the namespaced kinds are watched. None is everywhere."""

    def __init__(self, access, settings):
        self.access, self.api, self.settings = access, access.api, settings
        self.workload = access
        """The API server that has the Nodes and Pods. If it is another one, the suite links it as the guest."""

    @classmethod
    @abstractmethod
    def found_in(cls, groups):
        """Say whether an API server with these API groups is of this platform."""

    def selector(self, kind):
        """Return the label selector for a watched kind."""
        return ""

    def is_mine(self, cluster):
        """Say whether an entry of Upgate's `clusters/` is the cluster to upgrade."""
        return cluster["platform"] == self.name

    @abstractmethod
    def describe(self, moment):
        """Return one line with the cluster's name, versions and sizes."""

    @abstractmethod
    def next_plan(self, moment):
        """Return the body of the next `POST upgrades/`, without `cluster`, or None if the cluster has arrived.

        It is asked at the start, and after each plan is done.
        """

    def plan_after_cancel(self, moment):
        """Return the plan that carries on after a cancel, which has left its pauses."""
        return self.next_plan(moment)

    @abstractmethod
    def moves(self, kind, before, after):
        """Yield (pool, what happened) for each start of work on a node that this change shows.

        A third item can give the version that the node is headed for.
        `kind` is a kind's name. `before` is None for a new object, and `after` for one that has gone.
        """

    def pool_of(self, step):
        """Return the pool that a step moves, by the name that `moves` gives it."""
        return step["pool"]

    def permits(self, step, move):
        """Say whether the approval of this step covers the move."""
        return move.pool == self.pool_of(step)

    @abstractmethod
    def in_flight(self, moment):
        """Yield the work on nodes that has begun and not ended, or that will begin whatever is paused."""

    @abstractmethod
    def unfinished(self, step, moment):
        """Yield each reason why this step is not done."""

    @abstractmethod
    def pauses(self, moment):
        """Yield each pause, and each of Upgate's marks for one."""

    @abstractmethod
    def nodes_to_drain(self, step, moment):
        """Return the names of the Nodes that this step, of kind `pool`, has yet to drain."""

    def size(self, step, moment):
        """Return about how many holds fit in this step, which is its share of them."""
        return step["total"] if step["kind"] in ("control_plane", "pool") else 0

    def start_behind_upgate(self):
        """With `--adopt`: start the upgrade as a person would with kubectl. Return the pools that may move for it."""
        raise NotImplementedError(f"The suite cannot yet try adoption on {self.name}.")

    def act_as_owner(self, upgrade):
        """In gate mode: declare whatever Git would declare by now. It is called at every look at the upgrade."""
        raise NotImplementedError(f"The suite cannot yet try gate mode on {self.name}.")

    def declared_versions(self, moment):
        """In Git mode: return the version that each pool declares. It then needs `edit_of` and `declare` too."""
        raise Refusal(f"The suite cannot yet try Git mode on {self.name}. Choose another --mode.")
