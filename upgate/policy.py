"""The rules that one cluster's upgrades follow."""

from msgspec import Struct


class Policy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    max_evidence_age_seconds: int = 90
    approval_lifetime_minutes: int = 12 * 60
