"""What all actions share: actors, locks and the audit trail."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import models, transaction
from django.db.models import QuerySet

from dashboard import clock, ledger
from dashboard.live.announce import announce, cluster_topic
from dashboard.models import AuditEntry, Cluster, Fleet, Rollout, Step, Upgrade, User
from dashboard.prepared import prepared
from upgate.authority import Evidence
from upgate.errors import BadInput
from upgate.lifecycle import Status

logger = logging.getLogger("upgate.audit")

MAX_REASON = 2000
MAX_NAME = 100


@dataclass(frozen=True)
class Actor:
    name: str
    user: User | None = None

    @classmethod
    def of(cls, user: User) -> "Actor":
        return cls(user.username, user)

    def signature(self) -> dict[str, Any]:
        """The columns that every decision has."""
        return {"actor": self.name, "user": self.user, "created_at": clock.now()}


# A username cannot hold a space or a bracket, so nobody can pass for these.
UPGATE = Actor("(Upgate)")
SHELL = Actor("(server shell)")


def lock_fleet() -> None:
    """Take this before any cluster's lock, never after."""
    Fleet.objects.select_for_update().get_or_create(pk=1)


@contextmanager
def locked(cluster_id: int, *, fleet: bool = False) -> Iterator[Cluster]:
    """A transaction that holds the cluster's row, freshly read."""
    with transaction.atomic():
        if fleet:
            lock_fleet()
        if not (found := _lock(cluster_id)):
            raise Cluster.DoesNotExist
        yield found[0]


@prepared
def _lock(cluster_id: int) -> QuerySet[Cluster]:
    return Cluster.objects.select_for_update(no_key=True).filter(pk=cluster_id)


def update(row: models.Model, **values: Any) -> bool:
    """Save those of the values that differ, and say whether any did."""
    changed = [name for name, value in values.items() if getattr(row, name) != value]
    for name in changed:
        setattr(row, name, values[name])
    row.save(update_fields=changed)
    return bool(changed)


def stated(reason: str) -> str:
    if not reason.strip():
        raise BadInput("Give a reason. The next person on call will need it.")
    if len(reason) > MAX_REASON:
        raise BadInput(f"The reason is longer than {MAX_REASON:,} characters. Shorten it, or link to the details.")
    return reason.strip()


def valid_name(name: str, what: str, example: str) -> str:
    name = name.strip()
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise BadInput(f"A {what}'s name is one line of at most {MAX_NAME} characters, such as {example}.")
    return name


def audit(
    actor: Actor,
    action: str,
    summary: str,
    about: Cluster | Upgrade | Step | Rollout | None = None,
    *,
    reason: str = "",
    seeing: Status | None = None,
    evidence: Evidence | None = None,
    **detail: Any,
) -> AuditEntry:
    step = about if isinstance(about, Step) else None
    upgrade = step.upgrade if step else about if isinstance(about, Upgrade) else None
    cluster = upgrade.cluster if upgrade else about if isinstance(about, Cluster) else None
    now = clock.now()
    if seeing:
        detail = {"step": seeing.situation.step, "gates": seeing.gates, "writes": seeing.script.start} | detail
    if cluster:
        announce(cluster_topic(cluster.pk))
    entry = AuditEntry.objects.create(
        at=now,
        actor=actor.name,
        action=action,
        summary=summary,
        reason=reason,
        evidence=(evidence or seeing.evidence).digest if seeing else "",
        detail=detail,
        emergency=bool(cluster and ledger.emergency_ends(cluster, now)),
        cluster_name=cluster.name if cluster else "",
        cluster=cluster,
        rollout=about if isinstance(about, Rollout) else None,
        upgrade=upgrade,
        step=step,
    )
    fields = {"action": action, "actor": actor.name, "cluster": entry.cluster_name, "audit_id": entry.pk}
    transaction.on_commit(lambda: logger.info("%s by %s: %r", action, actor.name, summary, extra=fields))
    return entry
