"""The clusters that a rollout left out when it was created."""

from collections import Counter

from dashboard.models import Rollout, User
from dashboard.security import access


def left_out_of(rollout: Rollout, user: User) -> dict[str, str]:
    """Return the reason for each that the user may see."""
    kept = access.left_out(user).filter(rollout=rollout).order_by("cluster__name", "cluster")
    return by_name(list(kept.values_list("cluster", "cluster__name", "reason")))


def by_name(rows: list[tuple[int, str, str]]) -> dict[str, str]:
    """Given each cluster's ID, name and reason, key the reason by the name or, if that is shared, by `cluster/ID`."""
    namesakes = Counter(name for _, name, _ in rows)
    return {name if namesakes[name] == 1 else f"cluster/{pk}": reason for pk, name, reason in rows}
