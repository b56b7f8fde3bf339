import uuid

import django.contrib.auth.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import dashboard.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Cluster",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "key",
                    models.CharField(blank=True, help_text="Empty for the API server's own cluster.", max_length=400),
                ),
                ("name", models.CharField(db_index=True, max_length=400)),
                ("platform", models.CharField(max_length=30)),
                ("labels", models.JSONField(blank=True, default=dict)),
                ("read_guest_secret", models.BooleanField(default=False)),
                ("observed_at", models.DateTimeField(help_text="When the read behind its snapshot began.")),
                ("snapshot_digest", models.CharField(max_length=32)),
                ("read_error", dashboard.models.fields.ClusterText(blank=True)),
                ("owes_work", models.BooleanField(db_index=True, default=False)),
                ("next_drive_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("version", dashboard.models.fields.ClusterText(blank=True)),
                ("target_version", dashboard.models.fields.ClusterText(blank=True)),
                (
                    "attention",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (0, "Problem"),
                            (1, "Ready"),
                            (2, "Held"),
                            (3, "Moving"),
                            (4, "Warning"),
                            (5, "Quiet"),
                        ],
                        default=5,
                    ),
                ),
                ("state", models.CharField(blank=True, max_length=20)),
                ("headline", dashboard.models.fields.ClusterText(blank=True)),
                ("moving", models.BooleanField(default=False)),
                ("percent", models.PositiveSmallIntegerField(blank=True, null=True)),
                ("remaining_seconds", models.IntegerField(blank=True, null=True)),
                ("nodes", models.PositiveIntegerField(default=0)),
                ("errors", models.PositiveIntegerField(default=0)),
                ("warnings", models.PositiveIntegerField(default=0)),
                ("pauses", models.PositiveIntegerField(default=0, help_text="Those that Upgate set.")),
            ],
        ),
        migrations.CreateModel(
            name="Connection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("server", models.TextField()),
                ("sealed_credentials", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "expires_at",
                    models.DateTimeField(
                        blank=True, help_text="When its credentials stop working, if known.", null=True
                    ),
                ),
                (
                    "missing_rights",
                    models.JSONField(blank=True, default=list, encoder=dashboard.models.fields.StructEncoder),
                ),
                ("rights_error", dashboard.models.fields.ClusterText(blank=True)),
                ("rights_asked_at", models.DateTimeField(blank=True, null=True)),
                ("rights_checked_at", models.DateTimeField(blank=True, null=True)),
                ("observed_at", models.DateTimeField(blank=True, null=True)),
                ("error", dashboard.models.fields.ClusterText(blank=True)),
                ("error_code", models.CharField(blank=True, max_length=50)),
                ("failures", models.PositiveIntegerField(default=0, help_text="Polls that have failed in a row.")),
                ("next_poll_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "polling_until",
                    models.DateTimeField(blank=True, help_text="A worker's lease on the poll.", null=True),
                ),
                (
                    "viewed_until",
                    models.DateTimeField(blank=True, help_text="Someone has one of its clusters open.", null=True),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CrdCheck",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", dashboard.models.fields.ClusterText()),
                ("bundle", models.CharField(help_text="Its digest.", max_length=32)),
                ("crds", models.JSONField(encoder=dashboard.models.fields.StructEncoder)),
                ("created_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Destination",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("service", models.CharField(max_length=50)),
                ("sealed_url", models.TextField()),
                ("sealed_secret", models.TextField(blank=True, help_text="Set for a signed webhook.")),
                ("events", models.JSONField(default=list)),
                (
                    "labels",
                    models.JSONField(
                        blank=True, default=dict, help_text="It hears only of clusters that have them all."
                    ),
                ),
                ("created_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
                ("error", dashboard.models.fields.ClusterText(blank=True, help_text="Why the latest attempt failed.")),
                ("next_attempt_at", models.DateTimeField()),
                (
                    "sending_until",
                    models.DateTimeField(
                        help_text="A worker's lease, so that a dead endpoint takes one thread at most."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Document",
            fields=[
                ("digest", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Fleet",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ],
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                (
                    "source",
                    models.CharField(
                        choices=[("broker", "Broker"), ("embedded", "Embedded")],
                        max_length=10,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="PasswordAttempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(db_index=True)),
                ("name_digest", models.CharField(help_text="People type passwords into the wrong box.", max_length=64)),
                ("address", models.CharField(max_length=100)),
            ],
        ),
        migrations.CreateModel(
            name="Rollout",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=50, unique=True)),
                ("definition", models.JSONField(encoder=dashboard.models.fields.StructEncoder)),
                ("created_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
                (
                    "outcome",
                    models.CharField(
                        blank=True, choices=[("done", "Done"), ("cancelled", "Cancelled")], db_index=True, max_length=20
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("next_steer_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField()),
                (
                    "uid",
                    models.UUIDField(
                        default=uuid.uuid4, help_text="Names it in the marks that it leaves on a cluster."
                    ),
                ),
                ("definition", models.JSONField(encoder=dashboard.models.fields.StructEncoder)),
                ("started_at", models.DateTimeField(blank=True, null=True)),
                ("outcome", models.CharField(blank=True, max_length=20)),
                ("reason", dashboard.models.fields.ClusterText(blank=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("settled", models.BooleanField(default=False)),
                (
                    "errand",
                    models.CharField(
                        blank=True, help_text="Whether a manual step is taken, or reported on.", max_length=10
                    ),
                ),
                (
                    "size",
                    models.PositiveIntegerField(default=0, help_text="How many things it updated, once it is done."),
                ),
                (
                    "remembered",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        encoder=dashboard.models.fields.StructEncoder,
                        help_text="Its `vigil`.",
                    ),
                ),
                ("state", models.CharField(blank=True, db_index=True, max_length=20)),
                ("state_since", models.DateTimeField(blank=True, null=True)),
                ("waiting_for", dashboard.models.fields.ClusterText(blank=True)),
            ],
            options={
                "ordering": ["position"],
            },
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "username",
                    models.CharField(
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("viewer", "Viewer"), ("operator", "Operator"), ("admin", "Admin")],
                        default="viewer",
                        max_length=20,
                    ),
                ),
                (
                    "scope",
                    models.JSONField(blank=True, default=list, help_text="See `labels.Scope`. An admin has none."),
                ),
                ("is_active", models.BooleanField(default=True)),
                (
                    "identity",
                    models.TextField(blank=True, help_text="With single sign-on: the issuer, and its subject."),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("identity", ""), _negated=True),
                        fields=("identity",),
                        name="one_user_per_identity",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("actor", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
                ("digest", models.CharField(max_length=64)),
                ("evidence", models.JSONField(encoder=dashboard.models.fields.StructEncoder)),
                ("not_before", models.DateTimeField(blank=True, null=True)),
                ("expires_at", models.DateTimeField()),
                ("change_number", models.CharField(blank=True, max_length=100)),
                (
                    "awaits_second",
                    models.BooleanField(
                        default=False, help_text="It is the first of two signatures, and allows nothing."
                    ),
                ),
                (
                    "first_actor",
                    models.CharField(blank=True, help_text="Who signed first, where two did.", max_length=200),
                ),
                (
                    "emergency",
                    models.BooleanField(default=False, help_text="It skipped a rule, and so ends with the emergency."),
                ),
                ("lapsed_at", models.DateTimeField(blank=True, null=True)),
                ("lapse_reason", dashboard.models.fields.ClusterText(blank=True)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "step",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="approvals", to="dashboard.step"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="CurrentSnapshot",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="dashboard.cluster",
                    ),
                ),
                ("digest", models.CharField(max_length=32)),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="cluster",
            name="connection",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="clusters", to="dashboard.connection"
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="guest_connection",
            field=models.OneToOneField(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="guest_of",
                to="dashboard.connection",
            ),
        ),
        migrations.CreateModel(
            name="CrdChange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("crd", dashboard.models.fields.ClusterText()),
                ("verdict", models.CharField(max_length=20)),
                ("summary", dashboard.models.fields.ClusterText()),
                ("report", models.CharField(blank=True, help_text="Its digest on the shelf.", max_length=32)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="crd_changes", to="dashboard.cluster"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CrdResult",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("blocked", "Blocked"),
                            ("unknown", "Unknown"),
                            ("running", "Running"),
                            ("pending", "Pending"),
                            ("safe", "Safe"),
                        ],
                        db_index=True,
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("summary", dashboard.models.fields.ClusterText(blank=True)),
                ("report", models.JSONField(blank=True, encoder=dashboard.models.fields.StructEncoder, null=True)),
                ("checked_at", models.DateTimeField(blank=True, null=True)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="crd_results", to="dashboard.cluster"
                    ),
                ),
                (
                    "crd_check",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="results", to="dashboard.crdcheck"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Emergency",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("actor", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
                ("reason", models.TextField()),
                ("expires_at", models.DateTimeField(db_index=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="emergencies", to="dashboard.cluster"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("request", models.JSONField(encoder=dashboard.models.fields.StructEncoder)),
                ("placed", models.BooleanField(default=False)),
                ("stage", models.CharField(max_length=20)),
                ("detail", dashboard.models.fields.ClusterText(blank=True)),
                ("eager", models.BooleanField(default=False)),
                ("begun", models.BooleanField(default=False)),
                ("moving", models.BooleanField(default=False)),
                ("unwell", dashboard.models.fields.ClusterText(blank=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="memberships", to="dashboard.cluster"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("actor", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
                ("text", models.TextField()),
                ("closed_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notes",
                        to="dashboard.cluster",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Notification",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("event", models.CharField(max_length=20)),
                ("title", dashboard.models.fields.ClusterText()),
                ("body", dashboard.models.fields.ClusterText(blank=True)),
                ("path", models.TextField()),
                ("subject", models.JSONField(default=dict, help_text="The ids of what it is about.")),
                ("created_at", models.DateTimeField()),
                (
                    "state",
                    models.CharField(
                        choices=[("pending", "Pending"), ("sent", "Sent"), ("failed", "Failed")],
                        db_index=True,
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("sent_at", models.DateTimeField(blank=True, null=True)),
                (
                    "destination",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notifications",
                        to="dashboard.destination",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PolicyLayer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("labels", models.JSONField(blank=True, default=dict)),
                ("text", dashboard.models.fields.ClusterText(blank=True, help_text="YAML, as its author wrote it.")),
                ("changed_by", models.CharField(max_length=200)),
                ("changed_at", models.DateTimeField()),
                (
                    "cluster",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="policies",
                        to="dashboard.cluster",
                    ),
                ),
            ],
            options={
                "verbose_name": "policy",
            },
        ),
        migrations.AddField(
            model_name="cluster",
            name="step",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="dashboard.step",
            ),
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(blank=True, max_length=100)),
                ("prefix", models.CharField(help_text="How it begins, to tell it from the others.", max_length=20)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("used_at", models.DateTimeField(blank=True, help_text="To within a few minutes.", null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tokens", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Transition",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("pool", dashboard.models.fields.ClusterText()),
                ("node", dashboard.models.fields.ClusterText()),
                ("identity", dashboard.models.fields.ClusterText()),
                ("phase", models.CharField(max_length=20)),
                ("assessment", models.CharField(max_length=20)),
                ("current_config", dashboard.models.fields.ClusterText(blank=True)),
                ("desired_config", dashboard.models.fields.ClusterText(blank=True)),
                ("message", dashboard.models.fields.ClusterText(blank=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="transitions", to="dashboard.cluster"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Upgrade",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("request", models.JSONField(encoder=dashboard.models.fields.StructEncoder)),
                ("target_version", models.TextField(blank=True)),
                ("mode", models.CharField(max_length=10)),
                ("notes", models.JSONField(default=list, encoder=dashboard.models.fields.StructEncoder)),
                ("created_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[("done", "Done"), ("cancelled", "Cancelled"), ("superseded", "Superseded")],
                        max_length=20,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                (
                    "settled",
                    models.BooleanField(default=False, help_text="It has ended, and owes the cluster no more writes."),
                ),
                (
                    "told",
                    models.JSONField(
                        blank=True, default=list, help_text="Keys of the news that has been put in the outbox."
                    ),
                ),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="upgrades", to="dashboard.cluster"
                    ),
                ),
                (
                    "member",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="upgrades",
                        to="dashboard.member",
                    ),
                ),
                (
                    "planner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="step",
            name="upgrade",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="steps", to="dashboard.upgrade"
            ),
        ),
        migrations.AddField(
            model_name="member",
            name="upgrade",
            field=models.ForeignKey(
                help_text="Its latest plan.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="dashboard.upgrade",
            ),
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(db_index=True)),
                ("actor", models.CharField(max_length=200)),
                ("action", models.CharField(max_length=40)),
                ("summary", dashboard.models.fields.ClusterText()),
                ("reason", dashboard.models.fields.ClusterText(blank=True)),
                ("evidence", models.CharField(blank=True, max_length=64)),
                ("detail", models.JSONField(default=dict, encoder=dashboard.models.fields.StructEncoder)),
                ("emergency", models.BooleanField(default=False)),
                ("cluster_name", models.CharField(blank=True, max_length=400)),
                (
                    "cluster",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="audit",
                        to="dashboard.cluster",
                    ),
                ),
                (
                    "rollout",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="audit",
                        to="dashboard.rollout",
                    ),
                ),
                (
                    "step",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="audit",
                        to="dashboard.step",
                    ),
                ),
                (
                    "upgrade",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="audit",
                        to="dashboard.upgrade",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Waiver",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("actor", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
                ("gate", models.CharField(max_length=200)),
                (
                    "concern",
                    models.JSONField(
                        encoder=dashboard.models.fields.StructEncoder,
                        help_text="What was wrong when it was given, and all it covers.",
                    ),
                ),
                ("reason", models.TextField()),
                ("expires_at", models.DateTimeField()),
                (
                    "step",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="waivers", to="dashboard.step"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Wave",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField()),
                ("name", models.CharField(max_length=50)),
                ("estimated_seconds", models.PositiveBigIntegerField(help_text="As previewed, with its soak.")),
                ("opened_at", models.DateTimeField(blank=True, null=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("well_since", models.DateTimeField(blank=True, null=True)),
                ("soaked_at", models.DateTimeField(blank=True, null=True)),
                ("waiting_for", dashboard.models.fields.ClusterText(blank=True)),
                (
                    "rollout",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="waves", to="dashboard.rollout"
                    ),
                ),
            ],
            options={
                "ordering": ["position"],
            },
        ),
        migrations.AddField(
            model_name="member",
            name="wave",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="members", to="dashboard.wave"
            ),
        ),
        migrations.CreateModel(
            name="Hold",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("actor", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
                (
                    "scope",
                    models.CharField(
                        choices=[
                            ("step", "Step"),
                            ("cluster", "Cluster"),
                            ("wave", "Wave"),
                            ("rollout", "Rollout"),
                            ("fleet", "Fleet"),
                        ],
                        max_length=10,
                    ),
                ),
                ("reason", dashboard.models.fields.ClusterText()),
                ("automatic", models.BooleanField(default=False)),
                (
                    "until_window",
                    models.BooleanField(default=False, help_text="Upgate releases it when the next window opens."),
                ),
                ("released_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("released_by", models.CharField(blank=True, max_length=200)),
                (
                    "cluster",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="holds",
                        to="dashboard.cluster",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "rollout",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="holds",
                        to="dashboard.rollout",
                    ),
                ),
                (
                    "step",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="holds",
                        to="dashboard.step",
                    ),
                ),
                (
                    "wave",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="holds",
                        to="dashboard.wave",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                (
                    "depth",
                    models.PositiveIntegerField(help_text="Revisions since the last whole one: 0 for that one itself."),
                ),
                ("summary", dashboard.models.fields.ClusterText()),
                ("data", models.BinaryField()),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="revisions", to="dashboard.cluster"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["cluster", "id"], name="dashboard_r_cluster_606a9c_idx")],
            },
        ),
        migrations.CreateModel(
            name="Operation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4, help_text="Sent with the write, as an annotation.")),
                ("purpose", models.CharField(max_length=10)),
                ("key", models.TextField()),
                ("body", models.JSONField(encoder=dashboard.models.fields.StructEncoder)),
                ("object_uid", models.TextField()),
                ("resource_version", models.TextField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("sending", "Sending"),
                            ("landed", "Landed"),
                            ("fenced", "Fenced"),
                            ("refused", "Refused"),
                        ],
                        default="sending",
                        max_length=10,
                    ),
                ),
                ("error", dashboard.models.fields.ClusterText(blank=True)),
                ("claimed_at", models.DateTimeField()),
                ("lease_until", models.DateTimeField()),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                (
                    "approval",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="operations",
                        to="dashboard.approval",
                    ),
                ),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="operations", to="dashboard.cluster"
                    ),
                ),
                (
                    "step",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="operations", to="dashboard.step"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "indexes": [models.Index(fields=["cluster", "state"], name="dashboard_o_cluster_0fbb86_idx")],
            },
        ),
        migrations.AddConstraint(
            model_name="cluster",
            constraint=models.UniqueConstraint(fields=("connection", "key"), name="one_cluster_per_key"),
        ),
        migrations.AddIndex(
            model_name="transition",
            index=models.Index(fields=["cluster", "at"], name="dashboard_t_cluster_a0b631_idx"),
        ),
        migrations.AddIndex(
            model_name="transition",
            index=models.Index(fields=["cluster", "node"], name="dashboard_t_cluster_b03b54_idx"),
        ),
        migrations.AddConstraint(
            model_name="upgrade",
            constraint=models.UniqueConstraint(
                condition=models.Q(("outcome", "")), fields=("cluster",), name="one_open_upgrade"
            ),
        ),
    ]
