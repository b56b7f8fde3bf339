"""Adding, changing and removing Git repositories, and setting a cluster's source. No token reaches the audit trail."""

from typing import Any

import msgspec
from django.db import IntegrityError, transaction

from dashboard.actions.validation import valid_name
from dashboard.audit import Actor, audit
from dashboard.db import clock
from dashboard.db.names import named
from dashboard.effects.base import retry_now
from dashboard.effects.pull_requests import endpoint_of, forget_effects, read_soon
from dashboard.events import FLEET, announce
from dashboard.models import Cluster, Repository, Source
from dashboard.queries.git import source_of
from dashboard.reconcile import pull_requests
from dashboard.reconcile.cluster import changing
from upgate.errors import BadInput, NotPossible
from upgate.git.address import Address
from upgate.git.source import parse_edits, valid_branch
from upgate.text import join_first

_PUBLIC = ("name", "kind", "url", "project", "certificate_authority")


def add_repository(actor: Actor, name: str, **address: str) -> Repository:
    now = clock.now()
    repository = Repository(name=_free_name(name), created_at=now, next_read_at=now, reading_until=now)
    repository.address = Address.checked(**address)
    try:
        with transaction.atomic():
            repository.save()
            audit(actor, "repository.added", f"Added the repository {_describe(repository)}")
            announce(FLEET)
    except IntegrityError:
        raise _name_taken(repository) from None
    return repository


@transaction.atomic
def change_repository(actor: Actor, repository: Repository, **changes: str) -> Repository:
    """Change some of a repository's settings. The stored token never follows it to another server."""
    repository = Repository.objects.select_for_update(no_key=True).get(pk=repository.pk)
    before = {name: getattr(repository, name) for name in _PUBLIC}
    wanted = before | changes
    name = wanted.pop("name")
    address = Address.checked(**wanted | {"token": changes.get("token") or repository.address.token})
    same_server = (address.url, address.certificate_authority) == (repository.url, repository.certificate_authority)
    if not (same_server or changes.get("token")):
        raise BadInput("Give the token again when you change `url` or `certificate_authority`.")
    if name != repository.name:
        repository.name = _free_name(name, but=repository)
    repository.address = address
    changed = [name for name in _PUBLIC if getattr(repository, name) != before[name]]
    if changed := changed + (["token"] if changes.get("token") else []):
        repository.save()
        if {"kind", "url", "project"} & set(changed):
            _forget_what_was_read(repository)
        read_soon(repository.pk)
        retry_now(endpoint_of(repository.pk))
        audit(actor, "repository.changed", f"Changed the repository {_describe(repository)}", changed=changed)
        announce(FLEET)
    return repository


@transaction.atomic
def remove_repository(actor: Actor, repository: Repository) -> None:
    if users := Cluster.objects.filter(source__repository=repository, archived_at=None).order_by("name"):
        raise NotPossible(
            f"{repository} is the source of {join_first(map(str, users))}. Change or remove their sources first.",
            code="in_use",
        )
    pull_requests.lock(repository.pk)
    audit(actor, "repository.removed", f"Removed the repository {_describe(repository)}")
    _forget_what_was_read(repository)
    repository.delete()
    announce(FLEET)


def set_source(actor: Actor, cluster: Cluster, repository: Repository, branch: str, edits: Any) -> None:
    """Say where a cluster's version is declared."""
    branch, edits = valid_branch(branch), msgspec.to_builtins(parse_edits(edits))
    with changing(cluster.pk) as cluster:
        before = source_of(cluster.pk)
        if before and (before.repository, before.branch, before.edits_json) == (repository, branch, edits):
            return
        for repository_id in sorted({repository.pk, before.repository_id if before else repository.pk}):
            pull_requests.lock(repository_id)
        columns = {"repository": repository, "branch": branch, "edits_json": edits, "changed_at": clock.now()}
        columns |= {"reading_json": None, "read_at": None}
        source, _ = Source.objects.update_or_create(cluster=cluster, defaults=columns)
        audit(actor, "source.set", f"Set the source of {cluster} to {source}", cluster, branch=branch, edits=edits)
        read_soon(repository.pk)
        if before and before.repository != repository:
            pull_requests.publish(before.repository_id)


def remove_source(actor: Actor, cluster: Cluster) -> None:
    with changing(cluster.pk) as cluster:
        if source := source_of(cluster.pk):
            audit(actor, "source.removed", f"Removed the source of {cluster}, which was {source}", cluster)
            pull_requests.lock(source.repository_id)
            source.delete()
            pull_requests.publish(source.repository_id)


def _forget_what_was_read(repository: Repository) -> None:
    """Drop all that describes the old address. A step keeps the record of its request, whose number may be reused."""
    repository.requests.filter(step=None).delete()
    repository.requests.update(repository=None)
    repository.sources.update(reading_json=None, read_at=None, changed_at=clock.now())
    forget_effects(repository.pk)


def _free_name(name: str, but: Repository | None = None) -> str:
    name = valid_name(name, "repository", "fleet")
    if (taken := named(Repository.objects.all(), name)) and taken != but:
        raise _name_taken(taken)
    return name


def _name_taken(repository: Repository) -> BadInput:
    return BadInput(f"A repository named {repository} exists. Choose another name, or change it.", code="name_taken")


def _describe(repository: Repository) -> str:
    return f"{repository}: {repository.project} at {repository.url}"
