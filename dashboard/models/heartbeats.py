from datetime import datetime

from django.db import models


class Heartbeat(models.Model):
    """When a scheduled task last ran, for each way that one can arrive."""

    class Source(models.TextChoices):
        BROKER = "broker"
        EMBEDDED = "embedded"

    source = models.CharField(max_length=10, choices=Source, primary_key=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Heartbeat of the {self.source} scheduler"

    @classmethod
    def record(cls, source: Source, at: datetime) -> None:
        cls.objects.bulk_create(
            [cls(source, at)], update_conflicts=True, unique_fields=["source"], update_fields=["at"]
        )
