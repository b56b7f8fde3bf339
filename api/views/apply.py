"""The API behind `upgate apply`."""

import msgspec
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.schema import struct_reply
from api.views.base import Input, Resource
from dashboard.actions import apply
from dashboard.actions.apply.results import ApplyReport
from dashboard.models import Applied, Role
from upgate import declared

MAX_DOCUMENTS = 5000


class DeclaredFiles(Input):
    documents = serializers.ListField(
        child=serializers.DictField(), max_length=MAX_DOCUMENTS, help_text="As `upgate schema` describes them."
    )
    secrets = serializers.DictField(
        child=serializers.CharField(max_length=2**20),
        required=False,
        help_text="The value of each secret that they refer to, by a key such as Connection/prod-eu/kubeconfig.",
    )
    set = serializers.RegexField(
        r"^[a-z0-9][a-z0-9-]{0,49}$",
        default="default",
        error_messages={"invalid": "Use lower-case letters, digits and dashes, 50 at most."},
    )
    prune = serializers.BooleanField(default=False, help_text="Remove what this set made and no longer declares.")
    adopt = serializers.BooleanField(default=False, help_text="Take over declared objects that it did not make.")
    dry_run = serializers.BooleanField(default=False)


class Apply(Resource[Applied]):
    serializer_class = DeclaredFiles
    roles = {"create": Role.VIEWER}  # The action asks for more, by what the documents would change.

    @extend_schema(request=DeclaredFiles, responses=struct_reply(ApplyReport))
    def create(self, request: Request) -> Response:
        """Make the configuration match these documents. If one is refused, nothing changes.

        Rollouts need an operator, and all else an admin.
        """
        body = self.parse(DeclaredFiles)
        numbered = ((f"Document {number}", each) for number, each in enumerate(body.pop("documents"), 1))
        sourced = [(source, declared.parse(document, source)) for source, document in numbered]
        declared.require_distinct(sourced)
        documents, secrets = [document for _, document in sourced], body.pop("secrets", {})
        report = apply.apply_documents(self.actor, documents, secrets, apply_set=body.pop("set"), **body)
        return Response(msgspec.to_builtins(report))
