"""The list of clusters, and other reads about the whole fleet."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import django_filters
from django.db.models import Case, F, IntegerField, OuterRef, Q, QuerySet, Subquery, TextField, Value, When
from django.db.models.expressions import Combinable
from django.db.models.functions import Concat, Least
from django.db.models.lookups import LessThanOrEqual

from dashboard.db import clock, prepared
from dashboard.labels import Scope, split_words
from dashboard.models import Attention, Cluster, Connection, Emergency, Hold, Proposal, Rollout, Step, User
from dashboard.models.clusters import EXPIRY_NOTICE, READ_MEANWHILE
from dashboard.security import access
from upgate import versions
from upgate.engine.step_status import State

ATTENTION = {each.name.lower(): each for each in Attention}
_STALE = "Not read lately. Check that the workers are running."


class _Override(NamedTuple):
    """What a list shows in place of the stored status, for the clusters that match `when`."""

    when: Q
    attention: Attention
    """The least attention that they need."""
    state: str
    headline: Combinable


def list_fleet(user: User, *, archived_too: bool = False) -> QuerySet[Any]:
    """Return the clusters that a user may see, most urgent first, with `urgency`, `shown_state` and `shown_headline`.

    Those add two things to the stored status: that it is stale, and any hold on a cluster that has no plan.
    """
    stale = is_stale() & Q(read_error="", archived_at=None)
    overrides = [_Override(stale, Attention.PROBLEM, "stale", Value(_STALE)), *_holds_with_no_plan()]
    visible = access.recorded_clusters(user) if archived_too else access.clusters(user)
    clusters: QuerySet[Any] = visible.annotate(
        urgency=Case(
            *(When(each.when, then=Least("attention", each.attention.value)) for each in overrides),
            default=F("attention"),
            output_field=IntegerField(),
        ),
        shown_state=_first_of([When(each.when, then=Value(each.state)) for each in overrides], F("state")),
        shown_headline=_first_of([When(each.when, then=each.headline) for each in overrides], F("headline")),
    )
    return clusters.order_by("urgency", "name", "id")


def is_stale() -> Q:
    """Match the clusters whose snapshot is older than their own policy allows."""
    now = clock.now()
    stale = Q(observed_at__gt=now + READ_MEANWHILE)
    for seconds in Cluster.objects.order_by().values_list("max_evidence_age_seconds", flat=True).distinct():
        stale |= Q(max_evidence_age_seconds=seconds, observed_at__lt=now - timedelta(seconds=seconds))
    return stale


def unconfirmed_since(held_at: Value | Subquery) -> Q:
    """Match the clusters that have not shown, since a hold was set, that nothing on them moves."""
    unread = Q(observed_at__lt=held_at) & Q(LessThanOrEqual(held_at, Value(clock.now())))
    return unread | ~Q(activity="") | Q(has_pending_writes=True)


def needing(attention: Attention) -> Q:
    """Match the clusters of one tile of the fleet page. One that is held or moving can be under several."""
    if attention is Attention.HELD:
        return Q(shown_state__in=[State.HOLDING, State.HELD])
    if attention is Attention.MOVING:
        return Q(urgency=attention) | ~Q(activity="")
    return Q(urgency=attention)


def _holds_with_no_plan() -> Iterator[_Override]:
    if _any_cluster_hold():
        on_clusters = Hold.objects.filter(released_at=None, scope=Hold.Scope.CLUSTER).order_by("id")
        identities = list(on_clusters.values_list("cluster__identity", flat=True))
        own = on_clusters.filter(cluster__identity=OuterRef("identity"))[:1]
        yield from _held(Q(identity__in=identities), Subquery(own.values("created_at")), Subquery(own.values("reason")))
    for on_fleet in fleet_holds()[:1]:
        yield from _held(Q(), Value(on_fleet.created_at), Value(on_fleet.reason))


@prepared.select
def fleet_holds() -> QuerySet[Hold]:
    return Hold.objects.filter(released_at=None, scope=Hold.Scope.FLEET).order_by("id")


@prepared.select
def _any_cluster_hold() -> QuerySet[Hold]:
    return Hold.objects.filter(released_at=None, scope=Hold.Scope.CLUSTER).only("id")[:1]


def _held(covered: Q, since: Value | Subquery, reason: Value | Subquery) -> Iterator[_Override]:
    covered &= Q(step=None, read_error="", archived_at=None)
    moving = ~Q(activity="") & covered
    failure = Concat(
        "activity", Value(" The last attempt to stop it failed: "), "write_error", output_field=TextField()
    )
    yield _Override(moving & ~Q(write_error=""), Attention.PROBLEM, State.HOLDING, failure)
    yield _Override(moving & Q(status_json__reverted__0__isnull=False), Attention.PROBLEM, State.HOLDING, F("activity"))
    yield _Override(moving, Attention.HELD, State.HOLDING, F("activity"))
    yield _Override(covered & unconfirmed_since(since), Attention.HELD, State.HOLDING, reason)
    yield _Override(covered, Attention.HELD, State.HELD, reason)


def _first_of(cases: list[When], default: F) -> Case:
    return Case(*cases, default=default, output_field=TextField())


def emergencies(user: User, now: datetime) -> list[Emergency]:
    """Return the emergencies in force on the clusters that a user may see. Mostly there is none."""
    if not (in_force := _emergencies(now)):
        return []
    visible = Emergency.objects.filter(pk__in=[each.pk for each in in_force], cluster__in=access.clusters(user))
    return list(visible.select_related("cluster"))


@prepared.select
def _emergencies(now: datetime) -> QuerySet[Emergency]:
    return Emergency.objects.filter(expires_at__gt=now).only("id")


def expiring(user: User) -> QuerySet[Connection]:
    return access.connections(user).filter(expires_at__lt=clock.now() + EXPIRY_NOTICE).order_by("expires_at")


def open_proposals(about: Step | Rollout) -> QuerySet[Proposal]:
    return about.proposals.filter(closed_at=None, expires_at__gt=clock.now()).order_by("id")


def with_labels(clusters: QuerySet[Cluster], labels: dict[str, str]) -> QuerySet[Cluster]:
    return clusters.filter(access.labelled(labels))


def unmatched(scope: Scope) -> Scope:
    """Return the entries of a scope that select no cluster of the fleet."""
    fleet = Cluster.objects.filter(archived_at=None, connection__guest_of=None)
    return [labels for labels in scope if not with_labels(fleet, labels).exists()]


def _version_rank() -> Case:
    """Return an expression that orders clusters by version, so that 4.9 comes before 4.10, and an unknown one last."""
    known = filter(versions.try_parse, Cluster.objects.order_by().values_list("version", flat=True).distinct())
    ranks = [When(version=text, then=rank) for rank, text in enumerate(sorted(known, key=versions.parse))]
    return Case(*ranks, default=len(ranks), output_field=IntegerField())


class ClusterFilter(django_filters.FilterSet):  # type: ignore[misc]
    q = django_filters.CharFilter(
        method="search", label="Words of the name, version or status, and labels as key=value"
    )
    attention = django_filters.ChoiceFilter(method="by_attention", choices=[(name, name) for name in ATTENTION])
    state = django_filters.CharFilter("shown_state")
    sort = django_filters.OrderingFilter(
        fields=[("name", "name"), ("version_rank", "version"), ("nodes", "nodes"), ("observed_at", "observed_at")]
    )

    class Meta:
        model = Cluster
        fields = ["name", "platform", "version", "connection"]

    def filter_queryset(self, clusters: QuerySet[Cluster]) -> QuerySet[Cluster]:
        """Filter the clusters and break ties in their order, or one could be on two pages and another on none."""
        if self.form.cleaned_data.get("sort"):
            clusters = clusters.alias(version_rank=_version_rank())
        found: QuerySet[Cluster] = super().filter_queryset(clusters)
        return found.order_by(*found.query.order_by, "id")

    def search(self, clusters: QuerySet[Cluster], name: str, text: str) -> QuerySet[Cluster]:
        for word in split_words(text)[:10]:
            key, equals, value = word.partition("=")
            if equals and key and not key.lstrip("-").isdigit():
                clusters = with_labels(clusters, {key: value})
            else:
                clusters = clusters.filter(
                    Q(name__icontains=word) | Q(version__contains=word) | Q(shown_headline__icontains=word)
                )
        return clusters

    def by_attention(self, clusters: QuerySet[Any], name: str, attention: str) -> QuerySet[Any]:
        return clusters.filter(needing(ATTENTION[attention]))
