"""API tokens. Each is 256 random bits, so a plain hash protects it, and no change of the server's keys voids it."""

from datetime import timedelta
from hashlib import sha256
from secrets import token_hex

from django.utils import timezone

from dashboard.models import Token

NOTE_USE_EVERY = timedelta(minutes=5)


def new_secret() -> str:
    return f"upg_{token_hex(32)}"  # The prefix is for secret scanners.


def digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


def use(secret: str) -> Token | None:
    now = timezone.now()
    valid = Token.objects.filter(digest=digest(secret), expires_at__gt=now, user__is_active=True)
    token = valid.select_related("user").first()
    if token and (token.used_at is None or token.used_at < now - NOTE_USE_EVERY):
        Token.objects.filter(pk=token.pk).update(used_at=now)
    return token


def find(secret: str) -> Token:
    return Token.objects.get(digest=digest(secret))
