"""The rules that one cluster's upgrades follow."""

import re
import ssl
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Literal
from urllib.parse import urlsplit

import re2
from msgspec import Meta, field

from upgate.documents.settings import Name, Settings
from upgate.policy.addons import AddonRules
from upgate.policy.requirements import CHECK_GATE_PREFIX, REQUIRED
from upgate.policy.windows import Freeze, Window
from upgate.text import duration

SECRET_PREFIX = "UPGATE_CHECK_"
"""The prefix of the only environment variables that a policy may name, which keeps the server's secrets safe."""

Minutes = Annotated[float, Meta(ge=0, le=30 * 24 * 60)]
Timeout = Annotated[float, Meta(gt=0, le=20)]
Text = Annotated[str, Meta(min_length=1, max_length=4000)]
Label = Annotated[str, Meta(min_length=1, max_length=200)]
Threshold = Annotated[float, Meta(ge=-1e300, le=1e300)]


class Endpoint(Settings, frozen=True, kw_only=True):
    """An HTTP address that a policy has Upgate query, and how to authenticate to it."""

    url: Text
    token_env: str = ""
    certificate_authority: str = ""
    timeout_seconds: Timeout = 5

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not re.fullmatch(r"[!-~]+", self.url):
            raise ValueError("`url` must look like https://host/path")
        if "@" in parts.netloc or re.search(r"(token|key|secret|password)=", parts.query, re.IGNORECASE):
            raise ValueError("`url` may hold no password, token or key, since policies are shown. Use `token_env`")
        if self.token_env and not re.fullmatch(f"{SECRET_PREFIX}[A-Z0-9_]+", self.token_env):
            raise ValueError(f"`token_env` must name an environment variable that begins with {SECRET_PREFIX}")
        if self.token_env and parts.scheme != "https":
            raise ValueError("a token is sent only over TLS, so `url` must begin with https://")
        if self.certificate_authority:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=self.certificate_authority)
            except (ssl.SSLError, TypeError):
                raise ValueError("`certificate_authority` must hold PEM certificates") from None
            if "PRIVATE KEY" in self.certificate_authority:
                raise ValueError("`certificate_authority` may hold no private key, since policies are shown")


class PromqlCheck(Settings, frozen=True, kw_only=True, tag="promql"):
    query: Text
    min: Threshold | None = None
    max: Threshold | None = None
    timeout_seconds: Timeout = 5

    def __post_init__(self) -> None:
        if self.min is None and self.max is None:
            raise ValueError("give a threshold: `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so nothing could pass")


class HttpCheck(Endpoint, frozen=True, kw_only=True, tag="http"):
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    contains: str = ""


class ObjectCheck(Settings, frozen=True, kw_only=True, tag="object"):
    group: str = ""
    kind: Text
    namespace: str = ""
    name: str = ""
    labels: dict[str, str] = {}
    condition: str = ""
    field: str = ""
    equals: str | bool | int = "True"
    timeout_seconds: Timeout = 5

    def __post_init__(self) -> None:
        if bool(self.condition) == bool(self.field):
            raise ValueError("give either `condition`, such as Available, or `field`, such as status.phase")
        if self.name and self.labels:
            raise ValueError("give either `name` or `labels`")
        if not self.group and self.kind == "Secret":
            raise ValueError("Upgate does not check Secrets, since results are shown")


Check = PromqlCheck | HttpCheck | ObjectCheck

When = Literal["before", "after"]
StepKinds = Annotated[
    list[Literal["control_plane", "pool", "prepare", "operator", "repair", "manual"]], Meta(min_length=1)
]
HookMinutes = Annotated[float, Meta(gt=0, le=24 * 60)]
MaxAge = Annotated[float, Meta(ge=1, le=30 * 24 * 60)]


class JobHook(Settings, frozen=True, kw_only=True, tag="job"):
    """A Job that runs before or after steps, from the template of a CronJob that the cluster's admin owns."""

    when: When
    steps: StepKinds
    deadline_minutes: HookMinutes = 30
    max_age_minutes: MaxAge = 24 * 60
    waivable: bool = True
    namespace: str
    cron_job: str
    management_cluster: bool = False

    def __post_init__(self) -> None:
        for setting in ("namespace", "cron_job"):
            if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?", getattr(self, setting)):
                raise ValueError(f"`{setting}` must be a Kubernetes name, such as upgate-hooks")

    @property
    def runs(self) -> str:
        where = " on the management cluster" if self.management_cluster else ""
        return f"a Job from CronJob/{self.namespace}/{self.cron_job}{where}"


class WebhookHook(Endpoint, frozen=True, kw_only=True, tag="webhook"):
    """A signed request that is sent before or after steps."""

    when: When
    steps: StepKinds
    deadline_minutes: HookMinutes = 30
    max_age_minutes: MaxAge = 24 * 60
    waivable: bool = True
    secret_env: str
    timeout_seconds: Timeout = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(f"{SECRET_PREFIX}[A-Z0-9_]+", self.secret_env):
            raise ValueError(f"`secret_env` must name an environment variable that begins with {SECRET_PREFIX}")

    @property
    def runs(self) -> str:
        return f"a webhook to {self.url}"


Hook = JobHook | WebhookHook


def hook_summary(name: str, hook: Hook) -> str:
    """Return the sentence that a person approves for a hook. Stored approvals are bound to it."""
    deadline = duration(timedelta(minutes=hook.deadline_minutes))
    return f"Run the hook {name} {hook.when} this step, within {deadline}: {hook.runs}"


class AlertRules(Settings, frozen=True, kw_only=True):
    block_severities: list[Text] = field(default_factory=lambda: ["critical"])
    block: list[Text] = []
    ignore: list[Text] = []
    ignore_namespaces: list[Text] = []
    watchdog: str = "Watchdog"
    """The alert that always fires, and so proves that alerting works. Empty where there is none."""
    honor_silences: bool = False
    """True if an alert that a person has silenced only warns."""


class DrainRules(Settings, frozen=True, kw_only=True):
    error_after_minutes: Minutes = 15
    ignore_budgets: list[Text] = []


class RemediationRules(Settings, frozen=True, kw_only=True):
    pause_limit_minutes: Minutes = 10
    """How long Upgate's pause may keep a health check from repairing a node that it counts as unhealthy."""
    reboot_minutes: Minutes = 60
    """How long an update excuses a node that is down. Past this it is more likely dead than rebooting."""


class RemovedApiRules(Settings, frozen=True, kw_only=True):
    block_within_hours: Annotated[float, Meta(ge=0, le=8 * 24)] = 24
    ignore_users: list[Text] = []


class AutomaticHoldRules(Settings, frozen=True, kw_only=True):
    enabled: bool = True
    after_minutes: Minutes = 15


class GitRules(Settings, frozen=True, kw_only=True):
    merge: bool = False
    """True if Upgate merges its own pull requests, and no person does."""


class Routine(StrEnum):
    """Warnings that follow from how a cluster is set up or upgraded, and not from its health."""

    NO_ALERT_SOURCE = "no-alert-source"
    NO_API_USAGE = "no-api-usage"
    NO_HELM_ACCESS = "no-helm-access"
    UNLINKED = "unlinked"
    SAME_IMAGE = "same-image"
    PAUSED_CONTROL_PLANE = "paused-control-plane"
    HIDDEN_FLAGS = "hidden-flags"
    NO_CERTIFICATE_DATES = "no-certificate-dates"
    UNKNOWN_RELEASE = "unknown-release"
    UNKNOWN_ADDON = "unknown-addon"
    ADDON_FOLLOWS = "addon-follows"


class ApprovalRules(Settings, frozen=True, kw_only=True):
    second_person: bool = False
    forbid_own_plan: bool = False
    change_number: Annotated[str, Meta(max_length=200)] = ""
    """A pattern that an approval's change number must match. Empty where none is needed."""
    groups: list[Label] = []
    """The groups that must each have a member among a step's approvers."""
    automatic: bool = False
    accept_warnings: list[Routine] = []
    """The routine warnings that no person needs to have seen before a step starts."""

    def __post_init__(self) -> None:
        quiet = re2.Options()
        quiet.log_errors = False
        try:
            re2.compile(self.change_number, quiet)
        except re2.error:
            raise ValueError("`change_number` must be a regular expression, such as CHG[0-9]+") from None

    @property
    def by_policy(self) -> bool:
        """True if the policy itself approves steps: it is automatic, and asks for nothing that takes a person."""
        return self.automatic and not (self.second_person or self.change_number or self.groups)

    @property
    def in_words(self) -> list[str]:
        asks = {
            "Two people must approve.": self.second_person,
            "Whoever planned it may not approve.": self.forbid_own_plan,
            f"It needs a change number that matches {self.change_number}.": self.change_number,
            **{f"An approver must be in the group {group}.": True for group in self.groups},
        }
        return [words for words, applies in asks.items() if applies]


class RequiredSteps(Settings, frozen=True, kw_only=True):
    """The titles of the manual steps that every plan has before and after its own, and that nobody may skip."""

    before: list[Label] = []
    after: list[Label] = []

    @property
    def titles(self) -> list[str]:
        return [*self.before, *self.after]


class Policy(Settings, frozen=True, kw_only=True):
    max_evidence_age_seconds: Annotated[int, Meta(ge=1, le=3600)] = 90
    approval_lifetime_minutes: Annotated[int, Meta(ge=1, le=30 * 24 * 60)] = 12 * 60
    gates: dict[str, Literal["block", "warn", "required"]] = {}
    required_steps: RequiredSteps = RequiredSteps()
    soak_minutes: Minutes = 0
    step_deadline_minutes: Annotated[float, Meta(gt=0, le=30 * 24 * 60)] = 45
    approval: ApprovalRules = ApprovalRules()
    windows: Annotated[list[Window], Meta(max_length=50)] = []
    freezes: Annotated[dict[Name, Freeze], Meta(max_length=100)] = {}
    automatic_hold: AutomaticHoldRules = AutomaticHoldRules()
    drains: DrainRules = DrainRules()
    remediation: RemediationRules = RemediationRules()
    git: GitRules = GitRules()
    alerts: AlertRules = AlertRules()
    removed_apis: RemovedApiRules = RemovedApiRules()
    addons: Annotated[dict[Name, AddonRules], Meta(max_length=100)] = {}
    prometheus: Endpoint | None = None
    alertmanager: Endpoint | None = None
    silences: list[dict[str, str]] = []
    checks: dict[Name, Check] = {}
    hooks: dict[Name, Hook] = {}

    def requires(self, gate: str) -> bool:
        return self.gates.get(gate) == REQUIRED

    @property
    def required_checks(self) -> set[str]:
        """The names of the custom checks whose gates are required, whether or not they are defined."""
        gates = filter(self.requires, self.gates)
        return {gate.removeprefix(CHECK_GATE_PREFIX) for gate in gates if gate.startswith(CHECK_GATE_PREFIX)}

    @property
    def requirements(self) -> list[str]:
        """All that only an emergency overrides, in words that complete "The policy requires"."""
        return [
            *(f"the gate {gate}" for gate in self.gates if self.requires(gate)),
            *(f"the step “{title}”" for title in self.required_steps.titles),
            *(f"the hook {name}" for name, hook in self.hooks.items() if not hook.waivable),
            *(f"an approver from the group {group}" for group in self.approval.groups),
        ]
