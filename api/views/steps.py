"""The API of steps, and of every decision on one."""

from typing import Any

import msgspec
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from api.schema import StructField
from api.views.base import IdField, Input, Reason, Resource, RuledReason
from api.views.holds import HoldSerializer
from dashboard.actions import holds, hooks, manual_steps, reviews, steps
from dashboard.actions.connections import note_viewer
from dashboard.models import Approval, Operation, Role, Step, User, Waiver
from dashboard.queries import estimates, windows
from dashboard.queries.silences import StepSilences, step_silences
from dashboard.queries.step_writes import StepWrite, changes_of
from dashboard.queries.steps import StepView
from dashboard.queries.upgrades import load_step
from dashboard.queries.waivers import waiver_caveats
from dashboard.security import access
from upgate.engine.hooks import HookStatus
from upgate.engine.step_status import State
from upgate.engine.timing import Terms
from upgate.engine.version_change import VersionChange
from upgate.git.facts import ShownRequest
from upgate.kube.writes import Write
from upgate.plugins.gate import GateResult
from upgate.plugins.plan import StepKind
from upgate.policy.windows import Closure


class ApprovalSerializer(serializers.ModelSerializer[Approval]):
    evidence = serializers.CharField(source="digest")

    class Meta:
        model = Approval
        fields = [
            "id",
            "actor",
            "created_at",
            "evidence",
            "change_number",
            "awaits_second",
            "first_actor",
            "not_before",
            "not_after",
            "may_overrun",
            "confirm_again",
            "confirmed_by",
            "expires_at",
            "lapsed_at",
            "lapse_reason",
        ]


class WaiverSerializer(serializers.ModelSerializer[Waiver]):
    class Meta:
        model = Waiver
        fields = ["id", "actor", "created_at", "gate", "reason", "expires_at", "withdrawn_at", "withdrawn_by"]


class OperationSerializer(serializers.ModelSerializer[Operation]):
    id = serializers.UUIDField(source="uid")
    write = StructField(Write)

    class Meta:
        model = Operation
        fields = ["id", "purpose", "state", "write", "approval", "error", "result", "claimed_at", "finished_at"]


class StepSerializer(serializers.Serializer[StepView]):
    id = serializers.IntegerField(source="row.pk")
    upgrade = serializers.IntegerField(source="row.upgrade_id")
    cluster = serializers.IntegerField(source="row.upgrade.cluster_id")
    kind = serializers.ChoiceField(list(map(str, StepKind)), source="spec.kind")
    title = serializers.CharField(source="spec.title")
    pool = serializers.CharField(source="spec.pool", allow_null=True)
    from_version = serializers.CharField(source="spec.from_version", allow_null=True)
    to_version = serializers.CharField(source="spec.to_version", allow_null=True)
    implied_upgrade = StructField(VersionChange | None, help_text="The upgrade that a step with no version causes.")
    irreversible = serializers.CharField(source="spec.irreversible", help_text="Why it cannot be undone, if so.")
    state = serializers.ChoiceField(list(map(str, State)), source="status.state")
    waiting_for = serializers.CharField()
    waiting_reason = serializers.CharField(source="status.waiting.reason", help_text="A code for `waiting_for`.")
    reason = serializers.CharField(source="row.reason", help_text="Why it failed, or was skipped or cancelled.")
    unapproved = serializers.BooleanField(help_text="It is running, and nobody approved that here.")
    stuck = serializers.SerializerMethodField(help_text="Why it cannot finish by itself, if it cannot.")
    updated = serializers.IntegerField()
    total = serializers.IntegerField()
    evidence = serializers.CharField(source="status.evidence.digest", help_text="Send this back to approve or release.")
    observed_at = serializers.DateTimeField(source="row.upgrade.cluster.observed_at")
    gates = StructField(list[GateResult], source="status.gates")
    hooks = StructField(list[HookStatus], source="status.hooks")
    writes = StructField(list[Write])
    changes = serializers.SerializerMethodField(help_text="Each write that was or would be sent, with its diff.")
    pull_request = StructField(ShownRequest | None, help_text="The one that it opened, in Git mode.")
    hold_writes = StructField(list[Write], source="status.actions.stop")
    hold_effect = serializers.CharField(source="status.actions.hold_effect")
    in_flight = serializers.ListField(child=serializers.CharField(), source="status.actions.in_flight")
    rules = serializers.ListField(child=serializers.CharField(), source="policy.approval.in_words")
    window_closed = serializers.SerializerMethodField(help_text="Why it would wait if it were approved now.")
    misfit = serializers.SerializerMethodField(help_text="A warning, if it would outlast its window.")
    takeable = serializers.BooleanField(source="status.takeable", help_text="It is manual, and may be taken now.")
    errand = serializers.CharField(
        source="row.manual_progress", help_text="For a manual step: `taken`, and then `reported`."
    )
    silences = serializers.SerializerMethodField(help_text="What Alertmanager silences while it runs.")
    holds = HoldSerializer(many=True)
    approvals = ApprovalSerializer(many=True)
    first_signature = ApprovalSerializer(source="signature_to_complete", allow_null=True)
    waivers = WaiverSerializer(many=True)
    active_waivers = WaiverSerializer(many=True)
    waiver_caveats = serializers.SerializerMethodField(help_text="What waiving a gate leaves unfixed, by its name.")
    operations = OperationSerializer(many=True)
    started_at = serializers.DateTimeField(source="row.started_at", allow_null=True)
    converged_at = serializers.DateTimeField(
        source="row.converged_at", allow_null=True, help_text="When only hooks or a soak were left."
    )
    ended_at = serializers.DateTimeField(source="row.ended_at", allow_null=True)

    @extend_schema_field(StructField(Closure | None))
    def get_window_closed(self, step: StepView) -> Any:
        return msgspec.to_builtins(windows.before_approval(step))

    def get_misfit(self, step: StepView) -> str:
        return estimates.misfit(step)

    def get_stuck(self, step: StepView) -> str:
        return estimates.time_left(step).stuck

    @extend_schema_field(StructField(list[StepWrite]))
    def get_changes(self, step: StepView) -> object:
        return msgspec.to_builtins(changes_of(step))

    @extend_schema_field(StructField(StepSilences))
    def get_silences(self, step: StepView) -> object:
        return msgspec.to_builtins(step_silences(step))

    def get_waiver_caveats(self, step: StepView) -> dict[str, str]:
        return waiver_caveats(step)


class EvidenceSerializer(Input):
    evidence = serializers.CharField(max_length=200)


class Approve(EvidenceSerializer):
    not_before = serializers.DateTimeField(required=False, allow_null=True)
    not_after = serializers.DateTimeField(required=False, allow_null=True, help_text="Nothing starts after this.")
    may_overrun = serializers.BooleanField(
        required=False, help_text="Start a step that cannot be stopped even if it is likely to outlast its window."
    )
    change_number = serializers.CharField(required=False, allow_blank=True, max_length=100)


class ApproveReview(Approve):
    confirm_steps = serializers.ListField(
        child=IdField(), required=False, help_text="The steps at which a person must confirm again."
    )


def approval_request(body: dict[str, Any]) -> reviews.Request:
    """Return what the body of an approval asks for."""
    terms = Terms(**{name: body[name] for name in Terms.__struct_fields__ if name in body})
    return reviews.Request(body["evidence"], terms, body.get("change_number", ""), body.get("confirm_steps", ()))


class OutcomeSerializer(Input):
    succeeded = serializers.BooleanField()
    message = serializers.CharField(required=False, allow_blank=True, help_text="A failure needs one.")


class Waive(RuledReason):
    gate = serializers.CharField(max_length=200)
    expires_at = serializers.DateTimeField(required=False, allow_null=True)
    evidence = serializers.CharField(required=False, max_length=200)


class WithdrawWaiver(Reason):
    gate = serializers.CharField(max_length=200)


class RetryHook(Input):
    hook = serializers.CharField(max_length=200)


class Steps(Resource[Step]):
    serializer_class = StepSerializer  # type: ignore[assignment]
    roles = dict.fromkeys(
        ["approve", "reject", "take", "finish", "hold", "release", "waive", "withdraw_waiver", "skip", "fail", "retry"],
        Role.OPERATOR,
    ) | {"retry_hook": Role.OPERATOR}

    def visible(self, user: User) -> QuerySet[Step]:
        return access.steps(user).select_related("upgrade__cluster")

    def retrieve(self, request: Request, pk: str) -> Response:
        step = self.get_object()
        if request.method == "GET":  # A script that polls a step counts as a viewer of its cluster.
            note_viewer(step.upgrade.cluster)
        return _reply(load_step(step))

    @extend_schema(request=Approve)
    @action(["post"], detail=True)
    def approve(self, request: Request, pk: str) -> Response:
        """Approve or confirm the step, or answer 409 with `stale_evidence` or `blocked`. Repeating this acts once."""
        step, (evidence, terms, change_number, _) = self.get_object(), approval_request(self.parse(Approve))
        return _reply(steps.approve(self.actor, step, evidence, terms, change_number=change_number))

    @extend_schema(request=Reason)
    @action(["post"], detail=True)
    def reject(self, request: Request, pk: str) -> Response:
        """Reject a step that has not begun. It stays `failed` until someone retries or skips it."""
        return _reply(steps.reject(self.actor, self.get_object(), **self.parse(Reason)))

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def take(self, request: Request, pk: str) -> Response:
        """Begin a manual step. Act only on success: 409 `blocked` means not yet, and `taken` that another has it."""
        manual_steps.take(self.actor, self.get_object())
        return self.retrieve(request, pk)

    @extend_schema(request=OutcomeSerializer)
    @action(["post"], detail=True)
    def finish(self, request: Request, pk: str) -> Response:
        """Report the result of a manual step. After a success, it is done once the cluster shows its version."""
        return _reply(manual_steps.report(self.actor, self.get_object(), **self.parse(OutcomeSerializer)))

    @extend_schema(request=Reason)
    @action(["post"], detail=True)
    def hold(self, request: Request, pk: str) -> Response:
        """Hold the step. Its state is `holding` until the cluster shows that nothing moves, and then `held`."""
        holds.hold_step(self.actor, self.get_object(), **self.parse(Reason))
        return self.retrieve(request, pk)

    @extend_schema(request=EvidenceSerializer)
    @action(["post"], detail=True)
    def release(self, request: Request, pk: str) -> Response:
        """Release the step's hold, with the checks of an approval. Only a step that was approved or running resumes."""
        return _reply(holds.release_step(self.actor, self.get_object(), **self.parse(EvidenceSerializer)))

    @extend_schema(request=Waive)
    @action(["post"], detail=True)
    def waive(self, request: Request, pk: str) -> Response:
        """Waive one gate for what fails now, until `expires_at` or for a day. `hook-NAME` waives a hook's run."""
        return _reply(steps.waive(self.actor, self.get_object(), **self.parse(Waive)))

    @extend_schema(request=WithdrawWaiver)
    @action(["post"], detail=True, url_path="withdraw-waiver")
    def withdraw_waiver(self, request: Request, pk: str) -> Response:
        """Withdraw a gate's waiver. An approval that relied on it starts nothing more."""
        return _reply(steps.withdraw_waiver(self.actor, self.get_object(), **self.parse(WithdrawWaiver)))

    @extend_schema(request=RuledReason)
    @action(["post"], detail=True)
    def skip(self, request: Request, pk: str) -> Response:
        """Stop what can be stopped of the step, and move on to the next one."""
        return _reply(steps.skip(self.actor, self.get_object(), **self.parse(RuledReason)))

    @extend_schema(request=Reason)
    @action(["post"], detail=True)
    def fail(self, request: Request, pk: str) -> Response:
        """Mark the step as failed. Later steps wait until it is retried or skipped."""
        return _reply(steps.give_up(self.actor, self.get_object(), **self.parse(Reason)))

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def retry(self, request: Request, pk: str) -> Response:
        """Retry a failed step. It must pass its gates and be approved again."""
        return _reply(steps.retry(self.actor, self.get_object()))

    @extend_schema(request=RetryHook)
    @action(["post"], detail=True, url_path="retry-hook")
    def retry_hook(self, request: Request, pk: str) -> Response:
        """Run a hook again that has failed, or whose result is unknown. The step's approval covers that."""
        return _reply(hooks.retry_hook(self.actor, self.get_object(), self.parse(RetryHook)["hook"]))


def _reply(step: StepView) -> Response:
    return Response(StepSerializer(step).data)
