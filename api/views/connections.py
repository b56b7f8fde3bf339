from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.views.base import Input, Resource
from dashboard import access
from dashboard.actions import connections
from dashboard.models import Connection, User
from upgate.kube import kubeconfig


class ConnectionSerializer(serializers.ModelSerializer[Connection]):
    class Meta:
        model = Connection
        fields = ["id", "name", "server", "observed_at", "error", "error_code", "clusters"]
        read_only_fields = fields


class Kubeconfig(Input):
    kubeconfig = serializers.CharField(trim_whitespace=False, max_length=2**20)
    context = serializers.CharField(required=False, allow_blank=True)  # type: ignore[assignment]


class NewConnection(Kubeconfig):
    name = serializers.CharField(max_length=100)


class Connections(mixins.ListModelMixin, mixins.RetrieveModelMixin, Resource[Connection]):
    serializer_class = ConnectionSerializer

    def visible(self, user: User) -> QuerySet[Connection]:
        return access.connections(user).prefetch_related("clusters").order_by("name")

    @extend_schema(request=NewConnection)
    def create(self, request: Request) -> Response:
        """Register an API server. Its clusters appear once it has been read."""
        body = self.parse(NewConnection)
        credentials = kubeconfig.from_text(body["kubeconfig"], body.get("context"))
        return Response(
            ConnectionSerializer(connections.add_connection(self.actor, body["name"], credentials)).data, 201
        )

    @extend_schema(request=Kubeconfig)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Replace its credentials."""
        connection, body = self.get_object(), self.parse(Kubeconfig)
        connections.replace_credentials(
            self.actor, connection, kubeconfig.from_text(body["kubeconfig"], body.get("context"))
        )
        return Response(ConnectionSerializer(connection).data)

    def destroy(self, request: Request, pk: str) -> Response:
        """Forget it and its clusters. Nothing on the cluster changes, and the audit trail stays."""
        connections.remove_connection(self.actor, self.get_object())
        return Response(status=204)
