"""The API of holds on a step, cluster, wave, rollout or the fleet."""

import django_filters
import msgspec
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from api.schema import struct_reply
from api.views.base import IdField, Input, Reason, Resource, named
from dashboard.actions import holds
from dashboard.models import Hold, Role, User
from dashboard.queries.holds import HeldClusters, held_clusters
from dashboard.security import access
from upgate.errors import BadInput


class HoldSerializer(serializers.ModelSerializer[Hold]):
    class Meta:
        model = Hold
        exclude = ["user", "dispatched", "release_digest", "clusters_at_release"]


class NewHold(Reason):
    scope = serializers.ChoiceField(Hold.Scope.values)
    cluster = IdField(required=False, help_text="With scope `cluster`.")
    wave = IdField(required=False, help_text="With scope `wave`.")
    rollout = IdField(required=False, help_text="With scope `rollout`.")
    step = IdField(required=False, help_text="With scope `step`.")


class Release(Input):
    evidence = serializers.CharField(
        required=False, max_length=200, help_text="The step's `evidence`, for a step's hold."
    )


class HoldFilter(django_filters.FilterSet):  # type: ignore[misc]
    active = django_filters.BooleanFilter("released_at", lookup_expr="isnull")

    class Meta:
        model = Hold
        fields = ["scope", "cluster", "wave", "rollout"]


class Holds(mixins.ListModelMixin, mixins.RetrieveModelMixin, Resource[Hold]):
    serializer_class = HoldSerializer
    filterset_class = HoldFilter
    roles = dict.fromkeys(["create", "release"], Role.OPERATOR)

    def visible(self, user: User) -> QuerySet[Hold]:
        return access.holds(user).order_by("-id")

    @extend_schema(request=NewHold)
    def create(self, request: Request) -> Response:
        body = self.parse(NewHold)
        scope, reason = body.pop("scope"), body.pop("reason")
        if body.keys() != {scope} - {Hold.Scope.FLEET}:
            needs = "nothing more" if scope == Hold.Scope.FLEET else f"the id in `{scope}`, and no other"
            raise BadInput(f"A hold with scope {scope} takes a reason and {needs}.")
        if scope == Hold.Scope.STEP:
            hold = holds.hold_step(self.actor, named(access.steps(self.user), scope, body[scope]), reason)
        elif scope == Hold.Scope.CLUSTER:
            hold = holds.hold_cluster(self.actor, named(access.clusters(self.user), scope, body[scope]), reason)
        elif scope == Hold.Scope.WAVE:
            hold = holds.hold_wave(self.actor, named(access.waves(self.user), scope, body[scope]), reason)
        elif scope == Hold.Scope.ROLLOUT:
            hold = holds.hold_rollout(self.actor, named(access.rollouts(self.user), scope, body[scope]), reason)
        else:
            hold = holds.hold_fleet(self.actor, reason)
        return Response(HoldSerializer(hold).data, 201)

    @extend_schema(responses=struct_reply(HeldClusters))
    @action(["get"], detail=True)
    def clusters(self, request: Request, pk: str) -> Response:
        """List what still moves under the hold and what its release does, or did. Idle clusters are only counted."""
        hold = self.get_object()
        return Response(msgspec.to_builtins(held_clusters(hold, access.recorded_clusters(self.user))))

    @extend_schema(request=Release)
    @action(["post"], detail=True)
    def release(self, request: Request, pk: str) -> Response:
        """Release the hold. Each step that has an active approval resumes, if its gates show nothing new."""
        holds.release_hold(self.actor, self.get_object(), **self.parse(Release))
        return self.retrieve(request)
