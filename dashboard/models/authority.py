from django.db import models

from dashboard.models.clusters import Cluster
from dashboard.models.fields import ClusterText, StructEncoder
from dashboard.models.upgrades import Step
from dashboard.models.users import User


class Fleet(models.Model):
    """One row, locked to order a fleet-wide hold against every claim of a write."""

    def __str__(self) -> str:
        return "The fleet"


class Decision(models.Model):
    user = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")
    actor = models.CharField(max_length=200)
    created_at = models.DateTimeField()

    class Meta:
        abstract = True


class Approval(Decision):
    step = models.ForeignKey(Step, models.CASCADE, related_name="approvals")
    digest = models.CharField(max_length=64)
    evidence = models.JSONField(encoder=StructEncoder)
    not_before = models.DateTimeField(null=True, blank=True)
    expires_at = models.DateTimeField()
    lapsed_at = models.DateTimeField(null=True, blank=True)
    lapse_reason = ClusterText(blank=True)

    def __str__(self) -> str:
        return f"Approval by {self.actor}"


class Hold(Decision):
    class Scope(models.TextChoices):
        STEP = "step"
        CLUSTER = "cluster"
        FLEET = "fleet"

    scope = models.CharField(max_length=10, choices=Scope)
    cluster = models.ForeignKey(Cluster, models.CASCADE, null=True, blank=True, related_name="holds")
    step = models.ForeignKey(Step, models.CASCADE, null=True, blank=True, related_name="holds")
    reason = ClusterText()
    automatic = models.BooleanField(default=False)
    released_at = models.DateTimeField(null=True, blank=True, db_index=True)
    released_by = models.CharField(max_length=200, blank=True)

    def __str__(self) -> str:
        return f"Hold on the {self.scope}"


class Waiver(Decision):
    step = models.ForeignKey(Step, models.CASCADE, related_name="waivers")
    gate = models.CharField(max_length=200)
    concern = models.JSONField(encoder=StructEncoder, help_text="What was wrong when it was given, and all it covers.")
    reason = models.TextField()
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Waiver of {self.gate}"


class Emergency(Decision):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="emergencies")
    reason = models.TextField()
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Emergency declared by {self.actor}"
