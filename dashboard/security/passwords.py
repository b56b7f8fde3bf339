"""Checking a password, a limited number of times."""

import logging
from datetime import timedelta

from django.contrib.auth import authenticate
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from dashboard.models import PasswordAttempt, User
from dashboard.security.limits import TooMany, address_of
from upgate import words
from upgate.errors import BadInput

logger = logging.getLogger(__name__)

WINDOW = timedelta(minutes=15)
# The tightest limit is on the pair, so that a stranger's few guesses cannot lock out the person on call.
LIMITS = {("name_digest", "address"): 5, ("name_digest",): 50, ("address",): 100}


def check(request: HttpRequest, name: str, password: str) -> User | None:
    """Raises `TooMany` without looking at the password, be it right or wrong."""
    now = timezone.now()
    who = {"name_digest": salted_hmac("attempt", name, algorithm="sha256").hexdigest(), "address": address_of(request)}
    with transaction.atomic():
        PasswordAttempt.objects.filter(at__lte=now - WINDOW).delete()
        attempt = PasswordAttempt.objects.create(at=now, **who)  # First, so that guesses sent together all count.
    for keys, limit in LIMITS.items():
        others = PasswordAttempt.objects.filter(**{key: who[key] for key in keys}).exclude(pk=attempt.pk)
        if decisive := others.order_by("-at")[limit - 1 : limit].first():
            attempt.delete()
            wait = decisive.at + WINDOW - now
            raise TooMany(
                f"Too many wrong passwords. Try again in {words.duration(wait)}, or ask an admin for a sign-in link.",
                wait.total_seconds(),
            )
    user = authenticate(request, username=name, password=password)
    if not isinstance(user, User):
        logger.warning("A wrong name or password came from %s", who["address"])
        return None
    PasswordAttempt.objects.filter(**who).delete()
    return user


def confirm(request: HttpRequest, user: User, password: str) -> None:
    if check(request, user.username, password) != user:
        raise BadInput("That is not your current password. If you have lost it, ask an admin for a sign-in link.")
