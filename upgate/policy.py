"""The rules that one cluster's upgrades follow, and how they are read and layered."""

import difflib
import re
import ssl
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, TypeVar, get_type_hints
from urllib.parse import urlsplit

import msgspec
import msgspec.inspect
import re2
from msgspec import Meta, Struct, field

from upgate.documents import parse_documents
from upgate.errors import BadInput
from upgate.windows import Freeze, Window

SECRET_PREFIX = "UPGATE_CHECK_"
"""A policy can name only environment variables that begin so, which keeps the server's own secrets out of its reach."""

CHECK_GATE_PREFIX = "check-"
MOST_CHECKS = 20

T = TypeVar("T")

Minutes = Annotated[float, Meta(ge=0, le=30 * 24 * 60)]
Timeout = Annotated[float, Meta(gt=0, le=20)]
Text = Annotated[str, Meta(min_length=1, max_length=4000)]
Threshold = Annotated[float, Meta(ge=-1e300, le=1e300)]
Name = Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9-]{0,49}\Z")]


class Rules(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A part of a policy. `__post_init__` raises ValueError to refuse one, and never quotes a value."""


class Endpoint(Rules, frozen=True, kw_only=True):
    url: Text
    token_env: str = ""
    certificate_authority: str = ""
    timeout_seconds: Timeout = 5

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound or not re.fullmatch(r"[!-~]+", self.url):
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


class PromqlCheck(Rules, frozen=True, kw_only=True, tag="promql"):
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


class ObjectCheck(Rules, frozen=True, kw_only=True, tag="object"):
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


class AlertRules(Rules, frozen=True, kw_only=True):
    block_severities: list[Text] = field(default_factory=lambda: ["critical"])
    block: list[Text] = []
    ignore: list[Text] = []
    ignore_namespaces: list[Text] = []
    watchdog: str = "Watchdog"
    """The alert that always fires, and so proves that alerting works. Empty where there is none."""


class DrainRules(Rules, frozen=True, kw_only=True):
    error_after_minutes: Minutes = 15
    ignore_budgets: list[Text] = []


class RemovedApiRules(Rules, frozen=True, kw_only=True):
    block_within_hours: Annotated[float, Meta(ge=0, le=8 * 24)] = 24
    ignore_users: list[Text] = []


class AutomaticHoldRules(Rules, frozen=True, kw_only=True):
    enabled: bool = True
    after_minutes: Minutes = 15


class ApprovalRules(Rules, frozen=True, kw_only=True):
    second_person: bool = False
    forbid_own_plan: bool = False
    change_number: Annotated[str, Meta(max_length=200)] = ""
    """A pattern that an approval's change number must match. Empty where none is needed."""
    automatic: bool = False

    def __post_init__(self) -> None:
        quiet = re2.Options()
        quiet.log_errors = False
        try:
            re2.compile(self.change_number, quiet)
        except re2.error:
            raise ValueError("`change_number` must be a regular expression, such as CHG[0-9]+") from None

    @property
    def in_words(self) -> list[str]:
        """What they ask of an approver."""
        asks = {
            "Two people must approve.": self.second_person,
            "Whoever planned it may not approve.": self.forbid_own_plan,
            f"It needs a change number that matches {self.change_number}.": self.change_number,
        }
        return [words for words, applies in asks.items() if applies]


class Policy(Rules, frozen=True, kw_only=True):
    max_evidence_age_seconds: Annotated[int, Meta(ge=1, le=3600)] = 90
    approval_lifetime_minutes: Annotated[int, Meta(ge=1, le=30 * 24 * 60)] = 12 * 60
    gates: dict[str, Literal["block", "warn"]] = {}
    soak_minutes: Minutes = 0
    step_deadline_minutes: Annotated[float, Meta(gt=0, le=30 * 24 * 60)] = 45
    approval: ApprovalRules = ApprovalRules()
    windows: Annotated[list[Window], Meta(max_length=50)] = []
    freezes: Annotated[dict[Name, Freeze], Meta(max_length=100)] = {}
    automatic_hold: AutomaticHoldRules = AutomaticHoldRules()
    drains: DrainRules = DrainRules()
    alerts: AlertRules = AlertRules()
    removed_apis: RemovedApiRules = RemovedApiRules()
    prometheus: Endpoint | None = None
    checks: dict[Name, Check] = {}


Layer = dict[str, Any]
"""The settings that one policy states. All else comes from the layers below it, and at last from the defaults."""

# A token must never follow a URL from another layer.
_REPLACED_WHOLE = {"prometheus"}


def read_layer(text: bytes | str, source: str = "The policy") -> Layer:
    """One layer, checked, from YAML or JSON."""
    documents = parse_documents(text, source, numbers_as_text=True)
    if len(documents) > 1:
        raise BadInput(f"{source} holds {len(documents)} YAML documents. Give one.", code="bad_policy")
    layer: Layer = documents[0] if documents else {}
    rules = parse(layer, source)
    if len(rules.checks) > MOST_CHECKS:
        raise BadInput(
            f"{source} is wrong at `checks`: each look runs them, so keep to {MOST_CHECKS}.", code="bad_policy"
        )
    typed: Layer = _stated(layer, msgspec.to_builtins(rules))
    return typed


def _stated(given: Any, typed: Any) -> Any:
    """Only what was given, but with numbers where the settings take them."""
    if isinstance(given, dict) and isinstance(typed, dict):
        return {key: _stated(value, typed[key]) for key, value in given.items()}
    return int(typed) if isinstance(typed, float) and typed.is_integer() and abs(typed) < 2**53 else typed


def parse(layer: Any, source: str = "The policy") -> Policy:
    if not isinstance(layer, dict):
        raise BadInput(f"{source} must be a mapping of settings, such as `soak_minutes: 30`.", code="bad_policy")
    return convert(layer, Policy, source, "bad_policy")


def convert(document: Any, model: type[T], source: str, code: str) -> T:
    """Refuses with the place of the fault. A number may be given as its text."""
    try:
        return msgspec.convert(document, model, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"{source} {_explain(str(error), document, model)}", code=code) from None


def merge(layers: Iterable[Mapping[str, Any]]) -> Policy:
    """Later layers win. A section merges setting by setting; a list, a check or `prometheus` is replaced whole."""
    merged: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            section = isinstance(value, dict) and isinstance(merged.get(key), dict) and key not in _REPLACED_WHOLE
            merged[key] = merged[key] | value if section else value
    return parse(merged, "The combined policy")


def nearest(word: str, choices: Iterable[str]) -> str:
    """What to say of a word that is none of the choices."""
    choices = sorted(choices)
    close = difflib.get_close_matches(word, choices, 1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(choices)}."


def _explain(error: str, layer: Layer, model: Any) -> str:
    problem, _, place = error.partition(" - at `")
    if place.startswith("key"):
        return f"is wrong at `{place.rpartition('$.')[2]}: names are lower-case letters, digits and dashes."
    place = place.strip("`$.")
    if "[...]" in place:  # msgspec does not say which entry of a mapping it refused.
        section = place.partition("[...]")[0]
        place = place.replace("[...]", f".{_refused_entry(section, layer, model)}", 1)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        problem = f"there is no setting `{unknown[1][:60]}`. {nearest(unknown[1], _settings(place, layer, model))}"
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        problem = f"`{missing[1]}` is missing"
    elif choices := _choices(place):
        problem = f"it must be {choices}" if problem.startswith("Invalid") else problem
    problem = problem[0].lower() + problem[1:].rstrip(".").replace("`float`", "a number").replace("`int`", "an integer")
    problem += "" if problem.endswith("?") else "."
    return f"is wrong at `{place}`: {problem}" if place else f"is wrong: {problem}"


def _refused_entry(section: str, layer: Layer, model: Any) -> str:
    kind = get_type_hints(model, include_extras=True).get(section)
    for key, value in (layer.get(section) or {}).items() if kind else ():
        try:
            msgspec.convert({key: value}, kind, strict=False)
        except msgspec.ValidationError:
            return str(key)
    return "*"


def _choices(place: str) -> str:
    if place.startswith("gates."):
        return "block or warn"
    return "promql, http or object" if re.fullmatch(r"checks\.[^.]+\.type", place) else ""


def _settings(place: str, layer: Layer, model: Any) -> list[str]:
    """The settings that exist at this place."""
    kind: Any = msgspec.inspect.type_info(model)
    given: Any = layer
    for part in re.findall(r"[^.\[\]]+", place):
        if isinstance(kind, msgspec.inspect.StructType):
            kind, given = next(each.type for each in kind.fields if each.encode_name == part), given[part]
        elif isinstance(kind, msgspec.inspect.DictType):
            kind, given = kind.value_type, given.get(part, {})
        else:
            kind, given = kind.item_type, given[int(part)]
        if isinstance(kind, msgspec.inspect.UnionType):
            structs = [each for each in kind.types if isinstance(each, msgspec.inspect.StructType)]
            kind = next((each for each in structs if each.tag in (None, given.get("type"))), kind)
    return [each.encode_name for each in getattr(kind, "fields", ())]
