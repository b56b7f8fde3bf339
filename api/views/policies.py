"""The API of policies."""

from typing import Any

import msgspec
import yaml
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from api.schema import StructField, struct_reply
from api.views.base import IdField, Input, Resource, named
from dashboard.actions import policies
from dashboard.models import PolicyLayer, User
from dashboard.queries.voiding import PolicyPreview
from dashboard.security import access
from upgate.errors import BadInput
from upgate.policy.layers import read_layer
from upgate.policy.rules import Policy


class PolicyLayerSerializer(serializers.ModelSerializer[PolicyLayer]):
    labels = serializers.DictField(child=serializers.CharField(), read_only=True)
    rules = serializers.SerializerMethodField(help_text="Its text, parsed.")

    class Meta:
        model = PolicyLayer
        fields = ["id", "name", "cluster", "labels", "text", "rules", "changed_by", "changed_at"]

    def get_rules(self, layer: PolicyLayer) -> dict[str, Any]:
        return read_layer(layer.text)


class ClusterPolicy(serializers.Serializer[Any]):
    policies = PolicyLayerSerializer(many=True, read_only=True, help_text="Those that cover the cluster, widest first.")
    rules = StructField(Policy, help_text="The rules that result.")
    overruled = serializers.ListField(
        child=serializers.CharField(), help_text="The settings in which a requirement prevails over a narrower policy."
    )


class PolicyChange(Input):
    name = serializers.CharField(max_length=100, required=False)
    cluster = IdField(required=False, allow_null=True, help_text="The one cluster that it covers.")
    labels = serializers.DictField(
        child=serializers.CharField(allow_blank=True),
        required=False,
        help_text="Or else, labels that a cluster must all have. With neither, it covers every cluster.",
    )
    text = serializers.CharField(required=False, allow_blank=True, trim_whitespace=False, help_text="As YAML.")
    rules = serializers.DictField(required=False, help_text="Or else, as JSON.")


class NewPolicy(PolicyChange):
    name = serializers.CharField(max_length=100)


class Policies(mixins.ListModelMixin, mixins.RetrieveModelMixin, Resource[PolicyLayer]):
    """A change voids the approvals whose gates or approval rules it alters. The previews say which."""

    serializer_class = PolicyLayerSerializer

    def visible(self, user: User) -> QuerySet[PolicyLayer]:
        return access.policies(user).order_by("name")

    @extend_schema(request=NewPolicy)
    def create(self, request: Request) -> Response:
        saved = policies.save_policy(self.actor, **self._values(None, NewPolicy))
        return Response(PolicyLayerSerializer(saved).data, 201)

    @extend_schema(request=PolicyChange)
    def partial_update(self, request: Request, pk: str) -> Response:
        saved = policies.save_policy(self.actor, **self._values(self.get_object(), PolicyChange))
        return Response(PolicyLayerSerializer(saved).data)

    def destroy(self, request: Request, pk: str) -> Response:
        policies.remove_policy(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=NewPolicy, responses=struct_reply(PolicyPreview))
    @action(["post"], detail=False)
    def preview(self, request: Request) -> Response:
        """A dry run of adding this policy: the approvals that it would void."""
        return Response(msgspec.to_builtins(policies.preview_save(**self._values(None, NewPolicy))))

    @extend_schema(request=PolicyChange, responses=struct_reply(PolicyPreview))
    @action(["post"], detail=True, url_path="preview-change")
    def preview_change(self, request: Request, pk: str) -> Response:
        """A dry run of changing the policy: the approvals that it would void."""
        return Response(msgspec.to_builtins(policies.preview_save(**self._values(self.get_object(), PolicyChange))))

    @extend_schema(request=None, responses=struct_reply(PolicyPreview))
    @action(["post"], detail=True, url_path="preview-removal")
    def preview_removal(self, request: Request, pk: str) -> Response:
        """A dry run of removing the policy: the approvals that it would void."""
        return Response(msgspec.to_builtins(policies.preview_removal(self.get_object())))

    def _values(self, layer: PolicyLayer | None, serializer: type[Input]) -> dict[str, Any]:
        """Return the arguments for saving `layer` with the request's body. What the body leaves out stays as it is."""
        body = self.parse(serializer)
        if "rules" in body:
            if "text" in body:
                raise BadInput("Give the policy as `text` or as `rules`, and not as both.")
            body["text"] = yaml.safe_dump(body["rules"], sort_keys=False)
        old = layer or PolicyLayer()
        cluster_id = body.get("cluster", old.cluster_id)
        return {
            "layer": layer,
            "name": body.get("name", old.name),
            "text": body.get("text", old.text),
            "cluster": named(access.clusters(self.user), "cluster", cluster_id) if cluster_id else None,
            "labels": body.get("labels", old.labels),
        }
