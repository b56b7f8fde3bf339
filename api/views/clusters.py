"""The API of clusters: their snapshots, history, settings, pre-flight checks and emergencies."""

from datetime import UTC
from typing import Any

import msgspec
from django.db.models import F, QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from api.schema import StructField, struct_reply
from api.views.base import IdField, Input, Reason, Resource, named
from api.views.policies import ClusterPolicy
from api.views.repositories import NewSource, SourceSerializer, SourceToPreview
from dashboard.actions import connections, emergencies, guests, policies, repositories
from dashboard.clusters import preflight, sources
from dashboard.models import Attention, Cluster, Revision, Role, Transition, User
from dashboard.queries.fleet import ClusterFilter, list_fleet
from dashboard.queries.policies import layers_for, overruled_for, policy_for
from dashboard.queries.voiding import PolicyPreview
from dashboard.security import access
from dashboard.storage import snapshots
from upgate.documents.options import parse_options
from upgate.engine.cluster_status import ClusterStatus
from upgate.engine.drivers import list_panels
from upgate.extensions.addons.fit import AddonFit
from upgate.git.source import parse_edits, valid_branch
from upgate.labels import check_labels
from upgate.paths import targets
from upgate.plugins.gate import GateResult
from upgate.plugins.panels import Panel
from upgate.plugins.plan import Mode, PlanRequest
from upgate.snapshots.model import Snapshot


class ClusterSerializer(serializers.ModelSerializer[Cluster]):
    labels = serializers.DictField(child=serializers.CharField(), read_only=True)
    state = serializers.CharField(source="shown_state", read_only=True)
    headline = serializers.CharField(source="shown_headline", read_only=True)
    observed_at = serializers.DateTimeField(  # Looking the time zone up for each row is an eighth of a list's cost.
        read_only=True, default_timezone=UTC, help_text="When the read behind its snapshot began."
    )
    status = StructField(ClusterStatus)
    attention = serializers.SerializerMethodField()
    version = serializers.SerializerMethodField()
    target_version = serializers.SerializerMethodField()
    upgrade = serializers.IntegerField(source="upgrade_id", allow_null=True, read_only=True)
    error = serializers.CharField(source="read_error", read_only=True, help_text="Why the latest read failed.")

    class Meta:
        model = Cluster
        fields = [
            *("id", "name", "platform", "connection", "key", "labels", "guest_connection", "read_guest_secret"),
            *("observed_at", "error", "version", "target_version", "state", "attention", "headline", "upgrade", "step"),
            *("percent", "remaining_seconds", "nodes", "errors", "warnings", "pauses", "status"),
        ]
        read_only_fields = fields

    def get_attention(self, cluster: Any) -> str:
        return Attention(cluster.urgency).name.lower()

    def get_version(self, cluster: Cluster) -> str | None:
        return cluster.version or None

    def get_target_version(self, cluster: Cluster) -> str | None:
        return cluster.target_version or None


class ClusterDetail(ClusterSerializer):
    snapshot = StructField(Snapshot)
    panels = StructField(list[Panel])
    source = SourceSerializer(read_only=True, allow_null=True)  # type: ignore[assignment]

    class Meta(ClusterSerializer.Meta):
        fields = [*ClusterSerializer.Meta.fields, "snapshot", "panels", "source"]

    def to_representation(self, cluster: Any) -> dict[str, Any]:
        cluster.snapshot = snapshots.current(cluster)
        cluster.panels = list_panels(cluster.snapshot)
        return super().to_representation(cluster)


class ClusterSettings(Input):
    labels = serializers.DictField(child=serializers.CharField(allow_blank=True), required=False)
    guest_connection = IdField(required=False, allow_null=True, help_text="The connection to its own API server.")
    read_guest_secret = serializers.BooleanField(required=False, help_text="Or else, read its kubeconfig Secret.")
    source = NewSource(required=False, allow_null=True)  # type: ignore[assignment]

    def validate(self, body: dict[str, Any]) -> dict[str, Any]:
        """Refuse bad labels or a bad source before any part of the request is stored."""
        check_labels(body.get("labels", {}))
        if source := body.get("source"):
            valid_branch(source["branch"])
            parse_edits(source["edits"])
        return body


class PreflightQuery(serializers.Serializer[Any]):
    to = serializers.CharField(max_length=200, help_text=targets.FORMS)
    via = serializers.ListField(child=serializers.CharField(max_length=200), default=list, max_length=20)
    mode = serializers.ChoiceField([(mode, mode.value) for mode in Mode], default=None)
    pool_order = serializers.ListField(child=serializers.CharField(), default=list, help_text="The pools to go first.")
    options = serializers.CharField(default="", allow_blank=True, help_text="A plan's options, as YAML or JSON.")

    def plan_request(self) -> PlanRequest:
        values = dict(self.validated_data)
        options = parse_options(values.pop("options"), "options")
        return PlanRequest(target_version=values.pop("to"), options=options, **values)


class PreflightReport(serializers.Serializer[Any]):
    cluster = serializers.CharField()
    version = serializers.CharField(allow_null=True)
    target_version = serializers.CharField(allow_null=True)
    path = StructField(list[str])
    checked_at = serializers.DateTimeField()
    blocked = serializers.BooleanField()
    steps = StructField(list[str])
    notes = StructField(list[str])
    gates = StructField(list[GateResult])
    addons = StructField(list[AddonFit])


class NewLabels(Input):
    labels = serializers.DictField(child=serializers.CharField(allow_blank=True))


class EmergencyInput(Reason):
    minutes = serializers.IntegerField(default=60)


class RevisionSerializer(serializers.ModelSerializer[Revision]):
    class Meta:
        model = Revision
        fields = ["id", "at", "summary"]


class RevisionDetail(RevisionSerializer):
    snapshot = StructField(Snapshot)

    class Meta(RevisionSerializer.Meta):
        fields = [*RevisionSerializer.Meta.fields, "snapshot"]

    def to_representation(self, revision: Any) -> dict[str, Any]:
        revision.snapshot = snapshots.past(revision)
        return super().to_representation(revision)


class TransitionSerializer(serializers.ModelSerializer[Transition]):
    class Meta:
        model = Transition
        exclude = ["id", "cluster"]


class Clusters(mixins.ListModelMixin, mixins.RetrieveModelMixin, Resource[Cluster]):
    """The clusters of the fleet. Those with problems come first."""

    filterset_class: Any = ClusterFilter
    roles = {"emergency": Role.ADMIN}
    query_parameters = {"preflight": ("to", "via", "mode", "pool_order", "options"), "transitions": ("node",)}

    def visible(self, user: User) -> QuerySet[Any]:
        if getattr(self, "swagger_fake_view", False):  # The schema is built with no database.
            return Cluster.objects.none()
        clusters: QuerySet[Any] = list_fleet(user).annotate(upgrade_id=F("step__upgrade"))
        return clusters

    def get_serializer_class(self) -> type[ClusterSerializer]:
        return ClusterSerializer if self.action == "list" else ClusterDetail

    @extend_schema(request=ClusterSettings)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Set the cluster's labels or source, or choose how a managed cluster's own API server is reached."""
        cluster, body = self.get_object(), self.parse(ClusterSettings)
        if source := body.get("source"):
            source["repository"] = named(access.repositories(self.user), "source.repository", source["repository"])
        if body.keys() & {"guest_connection", "read_guest_secret"}:
            guest_id = body.get("guest_connection", cluster.guest_connection_id)
            guest = named(access.connections(self.user), "guest_connection", guest_id) if guest_id else None
            read_secret = body.get("read_guest_secret", cluster.read_guest_secret)
            guests.link_guest(self.actor, cluster, guest, read_secret=read_secret)
        if source:
            repositories.set_source(self.actor, cluster, **source)
        elif "source" in body:
            repositories.remove_source(self.actor, cluster)
        if "labels" in body:
            connections.set_labels(self.actor, cluster, body["labels"])
        return self.retrieve(request)

    @extend_schema(request=NewLabels, responses=struct_reply(PolicyPreview))
    @action(["post"], detail=True, url_path="preview-labels")
    def preview_labels(self, request: Request, pk: str) -> Response:
        """A dry run of setting the cluster's labels: the approvals that it would void."""
        return Response(msgspec.to_builtins(policies.preview_labels(self.get_object(), **self.parse(NewLabels))))

    @extend_schema(request=SourceToPreview, responses=struct_reply(sources.SourcePreview))
    @action(["post"], detail=True, url_path="preview-source")
    def preview_source(self, request: Request, pk: str) -> Response:
        """A dry run of a source: what a step to `version` would change in the real files."""
        cluster, body = self.get_object(), self.parse(SourceToPreview)
        repository = named(access.repositories(self.user), "repository", body.pop("repository"))
        return Response(msgspec.to_builtins(sources.preview(cluster, repository, **body)))

    @extend_schema(request=EmergencyInput)
    @action(["post"], detail=True)
    def emergency(self, request: Request, pk: str) -> Response:
        """Override the cluster's gates, windows and automatic holds for a limited time."""
        emergencies.declare_emergency(self.actor, self.get_object(), **self.parse(EmergencyInput))
        return self.retrieve(request)

    @extend_schema(responses={204: None})
    @emergency.mapping.delete
    def end_emergency(self, request: Request, pk: str) -> Response:
        emergencies.end_emergency(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(parameters=[PreflightQuery], responses=PreflightReport)
    @action(detail=True, filterset_class=None)
    def preflight(self, request: Request, pk: str) -> Response:
        """Check whether the cluster could be upgraded to a version now. This makes no plan and writes nothing."""
        cluster, query = self.get_object(), PreflightQuery(data=request.query_params)
        query.is_valid(raise_exception=True)
        report = preflight.check(cluster, query.plan_request())
        return Response(PreflightReport(report).data)

    @extend_schema(responses=ClusterPolicy)
    @action(detail=True, filterset_class=None)
    def policy(self, request: Request, pk: str) -> Response:
        """The policies that cover the cluster, and the rules that result."""
        cluster = self.get_object()
        layers = layers_for(cluster)
        found = {"policies": layers, "rules": policy_for(cluster, layers), "overruled": overruled_for(layers)}
        return Response(ClusterPolicy(found).data)

    @extend_schema(responses=RevisionSerializer(many=True))
    @action(detail=True, filterset_class=None)
    def snapshots(self, request: Request, pk: str) -> Response:
        """The cluster's past snapshots, newest first."""
        return self.page_of(self.get_object().revisions.defer("data").order_by("-id"), RevisionSerializer)

    @extend_schema(responses=RevisionDetail, parameters=[OpenApiParameter("snapshot", int, "path")])
    @action(detail=True, url_path="snapshots/(?P<snapshot>[0-9]{1,18})")
    def snapshot(self, request: Request, pk: str, snapshot: str) -> Response:
        return Response(RevisionDetail(get_object_or_404(self.get_object().revisions, pk=snapshot)).data)

    @extend_schema(responses=TransitionSerializer(many=True), parameters=[OpenApiParameter("node", str)])
    @action(detail=True, filterset_class=None)
    def transitions(self, request: Request, pk: str) -> Response:
        """Each change of a node's phase or config, newest first."""
        rows = self.get_object().transitions.order_by("-id")
        if node := request.query_params.get("node"):
            rows = rows.filter(node=node)
        return self.page_of(rows, TransitionSerializer)
